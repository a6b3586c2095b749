//! The header, and the form of entities whatever their kind.

use foldhash::HashSet;

use super::*;
use crate::realtime::wire::FeedEntity;
use crate::realtime::{Relationship, StopRelationship, stamp};

pub static UNKNOWN_VERSION: Rule = Rule {
    name: "unknown-version",
    codes: &["E038"],
    fault: "gtfs_realtime_version is neither 1.0 nor 2.0",
    about: "The header names no version, or one that does not exist. Strict consumers refuse the message.",
    fix: "Set gtfs_realtime_version to \"2.0\".",
    checks: &[Check::Header(|_, header| match filled(&header.gtfs_realtime_version) {
        Some(b"1.0" | b"2.0") => None,
        other => Some(format!("\"{}\"", lossy(other.unwrap_or_default()))),
    })],
    ..ERROR
};

pub static OLD_VERSION: Rule = Rule {
    name: "old-version",
    codes: &["P001"],
    fault: "the feed declares version 1.0",
    about: "Version 1.0 requires too few fields for consumers to rely on.",
    fix: "Meet the requirements of version 2.0, and declare it.",
    checks: &[Check::Header(|_, header| flag(filled(&header.gtfs_realtime_version) == Some(b"1.0")))],
    ..WARNING
};

pub static HEADER_TIMESTAMP_MISSING: Rule = Rule {
    name: "header-timestamp-missing",
    codes: &["E048"],
    fault: "the header has no timestamp",
    about: "A version 2.0 header has no time, or 0. Apps cannot tell whether the feed is alive.",
    fix: "Set the header's timestamp to the moment when the feed is made.",
    checks: &[Check::Header(|_, header| flag(!header.is_version_one() && stamp(header.timestamp).is_none()))],
    ..ERROR
};

pub static TIMESTAMP_MISSING: Rule = Rule {
    name: "timestamp-missing",
    codes: &["W001"],
    fault: "there is no timestamp",
    about: "A trip update, a position or a version 1.0 header does not say when it was measured, so old data passes for new.",
    fix: "Set each timestamp to the moment of measurement.",
    differs: Some("Cancelled trips, which measure nothing, are exempt."),
    checks: &[
        Check::Trip(|_, trip| flag(stamp(trip.timestamp()).is_none() && !trip.relationship.is_cancelled())),
        Check::Header(|_, header| flag(header.is_version_one() && stamp(header.timestamp).is_none())),
    ],
    ..WARNING
};

pub static INCREMENTALITY_MISSING: Rule = Rule {
    name: "incrementality-missing",
    codes: &["E049"],
    fault: "the header does not state its incrementality",
    about: "Version 2.0 requires the field. Consumers assume FULL_DATASET.",
    fix: "Set incrementality to FULL_DATASET.",
    checks: &[Check::Header(|_, header| flag(!header.is_version_one() && header.incrementality.is_none()))],
    ..ERROR
};

pub static DIFFERENTIAL_FEED: Rule = Rule {
    name: "differential-feed",
    fault: "the feed is DIFFERENTIAL, which the specification leaves undefined",
    about: "Most consumers do not support this mode. Emptiness and coverage cannot be judged in it.",
    fix: "Publish a FULL_DATASET feed.",
    checks: &[Check::Header(|_, header| flag(header.is_differential()))],
    ..WARNING
};

pub static DELETED_IN_FULL_DATASET: Rule = Rule {
    name: "deleted-in-full-dataset",
    codes: &["E039"],
    fault: "is_deleted is true in a full dataset",
    about: "Deletion has a meaning only in DIFFERENTIAL feeds. Some consumers will show the entity, and some will not.",
    fix: "Leave the entity out.",
    differs: Some("An explicit false, which many libraries write, is harmless and passes."),
    checks: &[Check::Entity(|context, entity| {
        flag(
            entity.is_deleted == Some(true)
                && !context.snapshot.header.as_ref().is_some_and(|it| it.is_differential()),
        )
    })],
    ..ERROR
};

pub static MALFORMED_ENTITY: Rule = Rule {
    name: "malformed-entity",
    fault: "the entity does not decode",
    about: "We read the other entities, but most consumers drop the whole message.",
    fix: "Write the feed with a protobuf library and the current gtfs-realtime.proto.",
    checks: &[Check::Snapshot(Scope::Any, |context| match context.snapshot.undecodable.as_slice() {
        [] => Verdict::Pass,
        bad => {
            let examples = bad.iter().map(|position| format!("entity number {position}"));
            MALFORMED_ENTITY
                .counted(
                    context.settings(),
                    bad.len(),
                    bad.len() + context.snapshot.entities.len(),
                    "entities",
                    examples,
                )
                .into()
        }
    })],
    ..ERROR
};

pub static HEADER_MISSING: Rule = Rule {
    name: "header-missing",
    fault: "the message has entities but no header",
    about: "The header is a required field, so most consumers drop the whole message.",
    fix: "Begin the message with a FeedHeader.",
    checks: &[Check::Snapshot(Scope::Any, |context| match context.snapshot.header {
        None if !context.snapshot.entities.is_empty() => HEADER_MISSING.finding(HEADER_MISSING.fault).into(),
        _ => Verdict::Pass,
    })],
    ..ERROR
};

pub static REQUIRED_FIELD_MISSING: Rule = Rule {
    name: "required-field-missing",
    fault: "a required field is missing or malformed",
    about: "An entity has no id, a trip update no trip, or a stop update does not decode. We read the rest, but most \
            consumers drop the whole message.",
    fix: "Fill in every field that gtfs-realtime.proto marks as required.",
    checks: &[
        Check::Entity(|_, entity| {
            first_of([
                (entity.id.is_none(), "no id"),
                (entity.trip_update.as_ref().is_some_and(|update| update.trip.is_none()), "no trip"),
            ])
        }),
        Check::Update(|_, trip| first_of([(trip.malformed_visits > 0, "a stop update does not decode")])),
    ],
    ..ERROR
};

fn is_garbled(text: Option<&[u8]>) -> bool {
    text.is_some_and(|text| !text.is_ascii() && str::from_utf8(text).is_err())
}

pub static INVALID_UTF8: Rule = Rule {
    name: "invalid-utf8",
    fault: "a string is not UTF-8",
    about: "We compare ids as bytes and go on, but many protobuf libraries drop the whole message.",
    fix: "Encode all text as UTF-8.",
    checks: &[
        Check::Trip(|_, trip| {
            let vehicle = trip
                .update
                .and_then(|it| it.vehicle.as_ref())
                .or(trip.position.and_then(|it| it.vehicle.as_ref()));
            let label = vehicle.and_then(|vehicle| filled(&vehicle.label));
            let texts = [
                trip.trip_id(),
                trip.vehicle_id(),
                label,
                filled(&trip.descriptor.route_id),
                filled(&trip.entity.message.id),
            ];
            let unmatched = trip.visits.iter().filter(|visit| visit.call.is_none());
            flag(
                texts.into_iter().chain(unmatched.map(|visit| filled(&visit.update.stop_id))).any(is_garbled),
            )
        }),
        Check::Alert(|_, alert| {
            flag(alert.texts().flat_map(|it| &it.translation).any(|it| is_garbled(filled(&it.text))))
        }),
    ],
    ..ERROR
};

fn payloads(entity: &FeedEntity) -> usize {
    let FeedEntity { trip_update, vehicle, alert, shape, stop, trip_modifications, .. } = entity;
    let present = [
        trip_update.is_some(),
        vehicle.is_some(),
        alert.is_some(),
        shape.is_some(),
        stop.is_some(),
        trip_modifications.is_some(),
    ];
    present.into_iter().filter(|present| *present).count()
}

pub static ENTITY_PAYLOAD_COUNT: Rule = Rule {
    name: "entity-payload-count",
    codes: &["S001"],
    fault: "the entity does not hold exactly one thing",
    about: "An entity should hold one trip update, position, alert, shape, stop or modification. Consumers may read only the first.",
    fix: "Give each its own entity.",
    checks: &[Check::Entity(|_, entity| {
        let count = payloads(entity);
        (count != 1 && entity.is_deleted != Some(true)).then(|| format!("it holds {count}"))
    })],
    ..WARNING
};

pub static DUPLICATE_ENTITY_ID: Rule = Rule {
    name: "duplicate-entity-id",
    codes: &["S002"],
    fault: "an earlier entity has the same id",
    about: "Consumers that index entities by id keep only one of them.",
    fix: "Make entity ids unique within the feed.",
    checks: &[Check::Snapshot(Scope::Any, |context| {
        let mut seen = HashSet::with_capacity_and_hasher(context.snapshot.entities.len(), Default::default());
        let ids = context.entities().filter_map(|entity| filled(&entity.id));
        DUPLICATE_ENTITY_ID.over(context.settings(), "entities", ids, |id| {
            (!seen.insert(id)).then(|| format!("entity {}", lossy(id)))
        })
    })],
    ..ERROR
};

pub static UNKNOWN_RELATIONSHIP: Rule = Rule {
    name: "unknown-relationship",
    fault: "schedule_relationship has a value that the specification does not define",
    about: "Most consumers read it as SCHEDULED. We leave such trips out of the match rate.",
    fix: "Use a value from the current specification.",
    checks: &[
        Check::Trip(|_, trip| {
            trip.descriptor
                .schedule_relationship
                .filter(|_| trip.relationship == Relationship::Unknown)
                .map(|it| it.to_string())
        }),
        each_stop!(|_, visit| visit.update.relationship() == StopRelationship::Unknown),
    ],
    ..WARNING
};
