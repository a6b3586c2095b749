//! The fields of a trip descriptor, on their own and against the schedule.

use foldhash::HashSet;

use super::*;
use crate::realtime::Relationship;
use crate::realtime::wire::TripDescriptor;
use crate::resolve::Resolution;
use crate::schedule::{format_clock, parse_clock, parse_date};

pub static UNKNOWN_ROUTE: Rule = Rule {
    name: "unknown-route",
    codes: &["E004"],
    fault: "the route id is not in the schedule",
    about: "Apps cannot say which line the trip or alert belongs to.",
    fix: "Use the route_id of routes.txt, not the route's name.",
    differs: Some("Alert selectors are checked too."),
    needs: &[Need::Routes],
    follows: &[&matching::UNKNOWN_TRIP],
    checks: &[
        Check::Trip(|context, trip| unknown_route(context, filled(&trip.descriptor.route_id))),
        Check::Selector(|context, selector| unknown_route(context, filled(&selector.route_id))),
    ],
    ..ERROR
};

fn unknown_route(context: &SnapshotContext, id: Option<&[u8]>) -> Flaw {
    id.filter(|id| !context.knows_route(id)).map(|id| format!("route_id {}", lossy(id)))
}

/// The route that a trip is scheduled on, when `stated` is another route of the schedule.
pub(super) fn other_route(context: &SnapshotContext, trip: Option<&[u8]>, stated: Option<&[u8]>) -> Flaw {
    let stated = stated?;
    let mut scheduled = None;
    for (at, trip) in context.resolver.trips_named(trip?) {
        let schedule = &context.schedules()[at];
        let route = schedule.trip(trip).route;
        if schedule.route_ids.get(stated) == Some(route) || schedule.route_ids.name(route).is_empty() {
            return None;
        }
        scheduled = Some(schedule.route_ids.name(route));
    }
    let scheduled = scheduled.filter(|_| context.knows_route(stated))?;
    Some(format!("route_id {}, scheduled on {}", lossy(stated), lossy(scheduled)))
}

fn route_mismatch(context: &SnapshotContext, descriptor: &TripDescriptor) -> Flaw {
    other_route(context, descriptor.named_trip(), filled(&descriptor.route_id))
}

pub static ROUTE_MISMATCH: Rule = Rule {
    name: "route-mismatch",
    codes: &["E035"],
    fault: "the trip is scheduled on another route",
    about: "The descriptor's route_id exists, but trips.txt puts the trip on a different one. Often the id has been reused.",
    fix: "Send the route_id that trips.txt gives the trip.",
    needs: &[Need::Schedule],
    checks: &[
        Check::Trip(|context, trip| {
            let run = trip.resolution.trip()?;
            let agrees = run.is_on_route(filled(&trip.descriptor.route_id)?);
            if agrees { None } else { route_mismatch(context, trip.descriptor) }
        }),
        Check::Selector(|context, selector| route_mismatch(context, selector.trip.as_ref()?)),
    ],
    ..ERROR
};

pub static DIRECTION_MISMATCH: Rule = Rule {
    name: "direction-mismatch",
    codes: &["E024"],
    fault: "direction_id is not the schedule's",
    about: "Consumers that check the direction discard the entity.",
    fix: "Send the direction_id of trips.txt, which is 0 or 1.",
    differs: Some("Silent when the schedule gives no direction, unless the value is above 1."),
    needs: &[Need::Schedule],
    checks: &[Check::Trip(|_, trip| {
        let (stated, run) = trip.descriptor.direction_id.zip(trip.resolution.trip())?;
        let agrees = run
            .schedule
            .trip(run.key.trip)
            .direction
            .map_or(stated <= 1, |scheduled| u32::from(scheduled) == stated);
        (!agrees).then(|| format!("direction_id {stated}"))
    })],
    ..ERROR
};

pub static BAD_START_TIME: Rule = Rule {
    name: "bad-start-time",
    codes: &["E020"],
    fault: "start_time is not HH:MM:SS",
    about: "Consumers cannot use the field, and may discard the entity.",
    fix: "Write it as in stop_times.txt, such as 07:05:00 or 25:15:00.",
    differs: Some("Hours above 29 are legal, and an empty string is taken as absent."),
    checks: &[Check::Trip(|_, trip| {
        trip.descriptor.named_time().filter(|it| parse_clock(it).is_none()).map(quoted)
    })],
    ..ERROR
};

pub static BAD_START_DATE: Rule = Rule {
    name: "bad-start-date",
    codes: &["E021"],
    fault: "start_date is not YYYYMMDD",
    about: "Consumers cannot tell which day's run is meant, and may discard the entity.",
    fix: "Write the service date as eight digits, such as 20270104.",
    differs: Some("An empty string is taken as absent."),
    checks: &[Check::Trip(|_, trip| {
        trip.descriptor.named_date().filter(|it| parse_date(it).is_none()).map(quoted)
    })],
    ..ERROR
};

pub static START_TIME_MISMATCH: Rule = Rule {
    name: "start-time-mismatch",
    codes: &["E023"],
    fault: "start_time is not the trip's scheduled start",
    about: "For a trip without frequencies, start_time must be left out or be the schedule's. Some consumers discard the entity.",
    fix: "Send the first departure_time of stop_times.txt, not the actual departure.",
    differs: Some("Compares times, not text, and accepts the first departure as well as the first arrival."),
    needs: &[Need::StopTimes],
    checks: &[Check::Trip(|_, trip| {
        let run = trip.run().filter(|run| run.frequencies().is_empty())?;
        let (stated, first) = (parse_clock(trip.descriptor.named_time()?)?, trip.timetable?.times(0));
        let scheduled = first.departure.or(first.arrival)?;
        // The 24 hours of a run that is dated a day late are the next rule's business.
        let is_it = |time: i32| time == stated || (run.dated_a_day_late && time == stated + 86_400);
        (!first.arrival.into_iter().chain(first.departure).any(is_it))
            .then(|| format!("{}, scheduled {}", format_clock(stated), format_clock(scheduled)))
    })],
    ..ERROR
};

pub static START_DATE_NOT_SERVICE_DATE: Rule = Rule {
    name: "start-date-not-service-date",
    fault: "an after-midnight run is dated by the calendar, not by its service day",
    about: "A run at 25:10 on one date is sent under the next date. We match it; many apps do not.",
    fix: "Keep the service date, and let start_time pass 24:00:00.",
    needs: &[Need::Schedule],
    checks: &[Check::Trip(|_, trip| {
        trip.run()
            .filter(|run| run.dated_a_day_late)
            .map(|run| format!("its service date is {}", run.key.date))
    })],
    ..WARNING
};

pub static TRIP_ID_MISSING: Rule = Rule {
    name: "trip-id-missing",
    codes: &["W006"],
    fault: "the trip descriptor has no trip_id",
    about: "Naming a trip by route, direction and start is legal, but many consumers match by id alone.",
    fix: "Send trip_id.",
    differs: Some(
        "A modified_trip selector counts as an id, and a vehicle with an empty descriptor is exempt.",
    ),
    checks: &[
        Check::Trip(|_, trip| {
            flag(trip.trip_id().is_none() && (trip.update.is_some() || trip.has_descriptor()))
        }),
        Check::Selector(|_, selector| flag(selector.trip.as_ref()?.named_trip().is_none())),
    ],
    ..WARNING
};

pub static TRIP_UNIDENTIFIED: Rule = Rule {
    name: "trip-unidentified",
    fault: "with no trip_id, the descriptor names no run",
    about: "A trip update without an id must give a route, direction, start time and date that a scheduled run has. \
            Apps discard it otherwise.",
    fix: "Send trip_id.",
    needs: &[Need::Timetable],
    checks: &[Check::Update(|_, trip| match trip.resolution {
        Resolution::NoSuchStart if trip.relationship != Relationship::Unscheduled => {
            Some("no run starts then".to_owned())
        }
        Resolution::Partial => Some("route_id or start_time is missing".to_owned()),
        _ => None,
    })],
    ..ERROR
};

pub static TRIP_AMBIGUOUS: Rule = Rule {
    name: "trip-ambiguous",
    fault: "with no trip_id, the descriptor fits several runs",
    about: "Two trips share the route, direction and start time, so apps may attach the realtime to the wrong one.",
    fix: "Send trip_id.",
    needs: &[Need::Timetable],
    checks: &[Check::Trip(|_, trip| flag(matches!(trip.resolution, Resolution::Ambiguous)))],
    ..WARNING
};

pub static DUPLICATE_TRIP_UPDATE: Rule = Rule {
    name: "duplicate-trip-update",
    codes: &["S003"],
    fault: "an earlier update is for the same run",
    about: "There may be one update for each run. Apps show whichever they read last.",
    fix: "Merge them. For an extra vehicle on the trip, use DUPLICATED.",
    checks: &[Check::Snapshot(Scope::Trips, |context| {
        let mut runs = HashSet::with_capacity_and_hasher(context.mentions.len(), Default::default());
        let mut seen = HashSet::default();
        // Copies share their original's id, and an ADDED twin of a NEW trip is the advised migration.
        let is_plain = |it: &&Mention| {
            it.update.is_some() && it.relationship != Relationship::Duplicated && it.trip_id().is_some()
        };
        DUPLICATE_TRIP_UPDATE.over(
            context.settings(),
            "trip updates",
            context.mentions.iter().filter(is_plain),
            |mention| {
                let it = mention.descriptor;
                let kind = (it.modified_trip.is_some(), mention.relationship == Relationship::Added);
                let is_new = match mention.run().filter(|run| run.frequencies().is_empty()) {
                    Some(run) => runs.insert((run.key, kind)),
                    None => seen.insert((it.named_trip(), it.named_date(), it.named_time(), kind)),
                };
                (!is_new).then(|| mention.label())
            },
        )
    })],
    ..ERROR
};

pub static RELATIONSHIP_UNSTATED: Rule = Rule {
    name: "relationship-unstated",
    codes: &["W009"],
    fault: "schedule_relationship is left to its default",
    about: "The default, SCHEDULED, is legal; stating it shows that the producer can say otherwise.",
    fix: "Set schedule_relationship on trips and stop updates.",
    differs: Some(
        "Counts an entity once, and leaves out alerts, where the specification says that the field is ignored.",
    ),
    checks: &[Check::Trip(|_, trip| {
        first_of([
            (trip.descriptor.schedule_relationship.is_none() && trip.has_descriptor(), "on the trip"),
            (
                trip.visits.iter().any(|visit| visit.update.schedule_relationship.is_none()),
                "on a stop update",
            ),
        ])
    })],
    ..WARNING
};

pub static VEHICLE_ID_MISSING: Rule = Rule {
    name: "vehicle-id-missing",
    codes: &["W002"],
    fault: "there is no vehicle id",
    about: "Apps cannot follow the vehicle from one poll or trip to the next.",
    fix: "Send a stable vehicle.id.",
    differs: Some("Cancelled trips, and updates for runs that have not started, need no vehicle."),
    checks: &[Check::Trip(|context, trip| {
        let is_ahead = trip.update.is_some()
            && trip.run().and_then(|run| run.span).is_some_and(|(start, _)| start > context.now().unix());
        flag(trip.vehicle_id().is_none() && !trip.relationship.is_cancelled() && !is_ahead)
    })],
    ..WARNING
};
