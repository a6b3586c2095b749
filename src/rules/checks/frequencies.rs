//! Trips that frequencies.txt repeats.

use super::*;
use crate::realtime::{Relationship, StopRelationship};
use crate::schedule::{Frequency, format_clock, parse_clock};

pub static HEADWAY_TRIP_UNDATED: Rule = Rule {
    name: "headway-trip-undated",
    codes: &["E006"],
    fault: "a repeating trip lacks its start_date or start_time",
    about: "The id of a trip in frequencies.txt names many runs, so apps cannot tell which is meant.",
    fix: "Send trip_id, start_date and start_time.",
    differs: Some("Covers exact_times=1 too, as the specification does, and counts an entity once."),
    needs: &[Need::Schedule],
    checks: &[Check::Trip(|_, trip| {
        trip.run().filter(|run| !run.frequencies().is_empty())?;
        first_of([
            (trip.descriptor.named_time().is_none(), "no start_time"),
            (trip.descriptor.named_date().is_none(), "no start_date"),
        ])
    })],
    ..ERROR
};

pub static HEADWAY_TRIP_SCHEDULED: Rule = Rule {
    name: "headway-trip-scheduled",
    codes: &["E013", "S007"],
    fault: "a trip that keeps a headway is marked SCHEDULED",
    about: "A trip with exact_times=0 has no timetable to be on or off, nor can it be DUPLICATED.",
    fix: "Mark the trip and its stop updates UNSCHEDULED.",
    differs: Some("Such a trip may be cancelled."),
    needs: &[Need::Schedule],
    checks: &[Check::Trip(|_, trip| {
        let is_stated = trip.descriptor.schedule_relationship.is_some();
        let on_trip =
            is_stated && matches!(trip.relationship, Relationship::Scheduled | Relationship::Duplicated);
        let on_stop = || {
            trip.visits
                .iter()
                .any(|it| it.update.schedule_relationship == Some(StopRelationship::Scheduled as i32))
        };
        flag(trip.keeps_headway && (on_trip || on_stop()))
    })],
    ..ERROR
};

pub static UNSCHEDULED_MISUSED: Rule = Rule {
    name: "unscheduled-misused",
    codes: &["S008", "S009", "S010"],
    fault: "UNSCHEDULED is used inconsistently",
    about: "UNSCHEDULED is for trips with exact_times=0, and goes on the trip and on all the stops that it serves, or on neither.",
    fix: "Mark both, or for an extra trip use NEW.",
    checks: &[Check::Trip(|_, trip| {
        let on_trip = trip.relationship == Relationship::Unscheduled;
        let has_stop = |wanted| trip.visits.iter().any(|visit| visit.update.relationship() == wanted);
        first_of([
            (on_trip && trip.run().is_some() && !trip.keeps_headway, "the trip has a timetable"),
            (on_trip && has_stop(StopRelationship::Scheduled), "on the trip but not on its stops"),
            (!on_trip && has_stop(StopRelationship::Unscheduled), "on a stop but not on the trip"),
        ])
    })],
    ..ERROR
};

fn off_grid(windows: &[Frequency], start: Option<i32>) -> Flaw {
    let start = start.filter(|_| !windows.is_empty() && windows.iter().all(|window| window.exact))?;
    (!windows.iter().any(|window| window.admits(start)))
        .then(|| format!("start_time {}", format_clock(start)))
}

pub static START_OFF_HEADWAY: Rule = Rule {
    name: "start-off-headway",
    codes: &["E019", "P011"],
    fault: "start_time is not one of the trip's departures",
    about: "With exact_times=1, runs start a whole number of headways after a window opens. Apps cannot match any other time.",
    fix: "Send the scheduled start, and put the lateness in the stop updates.",
    differs: Some("Compares times, not text, so it does not flag valid starts in vehicle positions."),
    needs: &[Need::Schedule],
    checks: &[
        Check::Trip(|_, trip| trip.run().and_then(|run| off_grid(run.frequencies(), run.key.start))),
        Check::Selector(|context, selector| {
            let descriptor = selector.trip.as_ref()?;
            let (at, trip) = context.resolver.trips_named(descriptor.named_trip()?).next()?;
            off_grid(context.schedules()[at].frequencies(trip), parse_clock(descriptor.named_time()?))
        }),
    ],
    ..ERROR
};

pub static HEADWAY_TRIP_WITHOUT_VEHICLE: Rule = Rule {
    name: "headway-trip-without-vehicle",
    codes: &["W005"],
    fault: "a trip that keeps a headway has no vehicle id",
    about: "Several vehicles run such a trip at once, and apps cannot tell them apart.",
    fix: "Send vehicle.id.",
    needs: &[Need::Schedule],
    checks: &[Check::Trip(|_, trip| flag(trip.keeps_headway && trip.vehicle_id().is_none()))],
    ..WARNING
};

pub static DELAY_ON_HEADWAY_TRIP: Rule = Rule {
    name: "delay-on-headway-trip",
    codes: &["P013"],
    fault: "a delay is given on a trip that keeps a headway",
    about: "With exact_times=0 there is no scheduled time to add the delay to.",
    fix: "Send absolute times only.",
    needs: &[Need::Schedule],
    checks: &[Check::Update(|_, trip| {
        flag(
            trip.keeps_headway
                && trip.visits.iter().flat_map(|it| it.update.events()).any(|event| event.delay.is_some()),
        )
    })],
    ..WARNING
};

pub static HEADWAY_START_SHIFTED: Rule = Rule {
    name: "headway-start-shifted",
    codes: &["S021"],
    fault: "the run's start_time changed between polls",
    about: "One vehicle's start_time on a repeating trip moved by less than half the trip's length. It is part of the \
            run's name, so apps see a new run each time.",
    fix: "Keep the first start_time, and put the change in the stop updates.",
    needs: &[Need::Schedule, Need::PreviousPoll],
    checks: &[Check::Trip(|context, trip| {
        let run = trip.run().filter(|_| trip.keeps_headway)?;
        let before = context.past.sighting(trip)?.run.filter(|before| before.trip == run.key.trip)?;
        let (shift, (start, end)) = (i64::from(run.key.start? - before.start?), run.span?);
        (shift != 0 && shift.abs() * 2 < end - start).then(|| format!("by {}", seconds(shift)))
    })],
    ..WARNING
};
