//! Trips that depart from the schedule: added, new, duplicated, replaced and cancelled.

use super::*;
use crate::model::fingerprint;
use crate::realtime::wire::TripProperties;
use crate::realtime::{Relationship, StopRelationship};
use crate::schedule::{parse_clock, parse_date};

fn properties<'a>(trip: &Audit<'a>) -> Option<&'a TripProperties> {
    trip.update?.trip_properties.as_deref()
}

pub static EXTRA_TRIP_ID_TAKEN: Rule = Rule {
    name: "extra-trip-id-taken",
    codes: &["E016", "S015"],
    fault: "an extra trip has the id of a scheduled one",
    about: "An ADDED or NEW trip, or the copy that a DUPLICATED trip makes, reuses an id from trips.txt. Apps may \
            overwrite the scheduled trip.",
    fix: "Give the extra trip an id of its own.",
    differs: Some(
        "Covers NEW and DUPLICATED trips too, and allows ADDED beside DUPLICATED under one id, as the specification's guide to migrating does.",
    ),
    needs: &[Need::Schedule],
    checks: &[Check::Trip(|context, trip| {
        let id = match trip.relationship {
            Relationship::Added | Relationship::New => trip.trip_id(),
            Relationship::Duplicated => filled(&properties(trip)?.trip_id),
            _ => None,
        };
        let is_its_twin = |it: &Mention| it.relationship == Relationship::Duplicated && it.trip_id() == id;
        let is_migrating =
            || trip.relationship == Relationship::Added && context.mentions.iter().any(is_its_twin);
        flag(context.knows_trip(id?) && !is_migrating())
    })],
    ..ERROR
};

pub static ADDED_IS_DEPRECATED: Rule = Rule {
    name: "added-is-deprecated",
    codes: &["S024"],
    fault: "the trip is ADDED, which is deprecated",
    about: "What ADDED means was never specified, so apps treat it differently. Such trips are left out of the match rate.",
    fix: "Use NEW, or DUPLICATED for a copy of a scheduled trip.",
    checks: &[Check::Trip(|_, trip| flag(trip.relationship == Relationship::Added))],
    ..WARNING
};

pub static NEW_TRIP_INCOMPLETE: Rule = Rule {
    name: "new-trip-incomplete",
    codes: &["S017"],
    fault: "a NEW or REPLACEMENT trip does not define itself",
    about: "Such a trip stands apart from stop_times.txt. It needs an id, a route if NEW, and for every stop an id, a \
            sequence, an arrival and a departure in absolute time; a NEW trip has no schedule for a delay to refer to.",
    fix: "Send the whole journey.",
    checks: &[Check::Update(|_, trip| {
        trip.relationship.defines_stops().then_some(())?;
        let is_new = trip.relationship == Relationship::New;
        let any_stop = |lacks: fn(&Visit) -> bool| trip.visits.iter().any(lacks);
        first_of([
            (trip.trip_id().is_none(), "no trip_id"),
            (is_new && filled(&trip.descriptor.route_id).is_none(), "no route_id"),
            (
                any_stop(|it| it.update.stop_sequence.is_none() || filled(&it.update.stop_id).is_none()),
                "a stop lacks its id or sequence",
            ),
            (
                any_stop(|it| {
                    it.update.relationship() != StopRelationship::Skipped && it.update.events().count() < 2
                }),
                "a stop lacks its arrival or departure",
            ),
            (
                any_stop(|it| {
                    it.update.is_served() && it.update.events().any(|event| event.stated_time().is_none())
                }),
                "a stop lacks an absolute time",
            ),
            (is_new && trip.update?.delay.is_some(), "the trip has a delay"),
        ])
    })],
    ..ERROR
};

pub static NEW_TRIP_UNDESCRIBED: Rule = Rule {
    name: "new-trip-undescribed",
    codes: &["P009", "P010"],
    fault: "a NEW or REPLACEMENT trip lacks what riders look for",
    about: "Without a headsign or scheduled times, apps cannot say where the trip goes or whether it is late.",
    fix: "Send trip_properties.trip_headsign, and scheduled_time at timepoints.",
    checks: &[Check::Update(|_, trip| {
        trip.relationship.defines_stops().then_some(())?;
        let has_headsign = properties(trip).is_some_and(|it| filled(&it.trip_headsign).is_some());
        first_of([
            (trip.relationship == Relationship::New && !has_headsign, "no headsign"),
            (
                trip.visits.iter().flat_map(|it| it.update.events()).all(|it| it.scheduled_time.is_none()),
                "no scheduled_time",
            ),
        ])
    })],
    ..WARNING
};

pub static TRIP_PROPERTIES_MISUSED: Rule = Rule {
    name: "trip-properties-misused",
    codes: &["S013", "S014"],
    fault: "trip_properties do not fit the trip's relationship",
    about: "A DUPLICATED trip must give its copy an id, a date and a start time; no other trip may. Apps discard a copy without them.",
    fix: "Set trip_properties.trip_id, start_date and start_time on DUPLICATED trips only.",
    checks: &[Check::Update(|_, trip| {
        let [id, date, time] = properties(trip)
            .map_or([None; 3], |it| [&it.trip_id, &it.start_date, &it.start_time].map(filled));
        match trip.relationship {
            Relationship::Duplicated => first_of([
                (id.is_none(), "no trip_id for the copy"),
                (date.and_then(parse_date).is_none(), "no valid start_date for the copy"),
                (time.and_then(parse_clock).is_none(), "no valid start_time for the copy"),
            ]),
            _ => first_of([(id.or(date).or(time).is_some(), "the trip is not DUPLICATED")]),
        }
    })],
    ..ERROR
};

pub static DUPLICATE_WITHOUT_UPDATE: Rule = Rule {
    name: "duplicate-without-update",
    codes: &["S020"],
    fault: "no trip update creates this DUPLICATED trip",
    about: "The position of a copy carries the copy's id, which a trip update must define. Apps cannot place the vehicle otherwise.",
    fix: "Use the update's trip_properties.trip_id as the position's trip_id.",
    checks: &[Check::Position(|context, trip, _| {
        let id = fingerprint(trip.trip_id().filter(|_| trip.relationship == Relationship::Duplicated)?);
        let has_updates = context.gist().any(|gist| gist.has_recent_updates(context.now()));
        flag(has_updates && !context.gist().any(|gist| gist.duplicates.contains(&id)))
    })],
    ..WARNING
};

pub static UNKNOWN_SHAPE: Rule = Rule {
    name: "unknown-shape",
    codes: &["S016", "S044"],
    fault: "the shape id is defined nowhere",
    about: "A trip's properties or a modification name a shape that is neither in shapes.txt nor in this feed, so apps cannot draw the detour.",
    fix: "Add a Shape entity, and refer to its shape_id rather than its entity id.",
    needs: &[Need::Shapes],
    checks: &[Check::Entity(|context, entity| {
        let of_update = entity.trip_update.iter().flat_map(|it| &it.trip_properties).map(|it| &it.shape_id);
        let of_modification =
            entity.trip_modifications.iter().flat_map(|it| &it.selected_trips).map(|it| &it.shape_id);
        of_update.chain(of_modification).filter_map(filled).find(|id| !context.knows_shape(id)).map(quoted)
    })],
    ..ERROR
};

pub static ALL_STOPS_SKIPPED: Rule = Rule {
    name: "all-stops-skipped",
    codes: &["P007"],
    fault: "every stop is skipped, but the trip is not cancelled",
    about: "Apps do not tell riders that the trip is cancelled.",
    fix: "Mark the trip CANCELED.",
    needs: &[Need::StopTimes],
    checks: &[Check::Update(|_, trip| {
        let is_whole =
            trip.relationship == Relationship::Scheduled && trip.visits.len() >= trip.timetable?.calls.len();
        flag(
            is_whole
                && trip.visits.iter().all(|visit| visit.update.relationship() == StopRelationship::Skipped),
        )
    })],
    ..WARNING
};

pub static CANCELLATION_WITHOUT_ALERT: Rule = Rule {
    name: "cancellation-without-alert",
    codes: &["P006"],
    fault: "cancelled on several days, with no alert to say why",
    about: "A trip is cancelled on more than one date, and no NO_SERVICE alert names it or its route. Judged only where we also watch the agency's alerts.",
    fix: "Publish a NO_SERVICE alert for those trips and dates.",
    needs: &[Need::Schedule],
    checks: &[Check::Snapshot(Scope::Trips, |context| {
        let cancelled = context.mentions.iter().filter(|it| it.relationship == Relationship::Canceled);
        let by_trip =
            cancelled.filter_map(Mention::run).sorted_by_key(|run| run.key).chunk_by(|run| run.id());
        CANCELLATION_WITHOUT_ALERT.over(
            context.settings(),
            "cancelled trips",
            by_trip.into_iter(),
            |(id, runs)| {
                let runs: Vec<_> = runs.dedup_by(|a, b| a.key.date == b.key.date).collect();
                let unexplained = || {
                    context.gist().any(|it| it.from_alerts_feed)
                        && !context.gist().any(|it| it.suspends(runs[0]))
                };
                (runs.len() > 1 && unexplained()).then(|| format!("trip {}", lossy(id)))
            },
        )
    })],
    ..WARNING
};
