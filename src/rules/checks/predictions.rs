//! The times in stop updates.

use super::*;
use crate::realtime::wire::StopTimeEvent;
use crate::realtime::{Relationship, StopRelationship};

/// How long after the previous stop's last time this stop's first time comes.
fn travel_time(trip: &Audit, visit: &Visit) -> Option<i64> {
    let first = visit.update.events().find_map(StopTimeEvent::posix_time)?;
    (visit.update.is_served() && !trip.relationship.is_cancelled()).then_some(first - visit.earlier_time?)
}

fn scheduled_travel_time(trip: &Audit, visit: &Visit) -> Option<i32> {
    let (from, to) = (trip.scheduled_times(trip.before(visit)?)?, trip.scheduled_times(visit)?);
    Some(to.arrival.or(to.departure)? - from.departure.or(from.arrival)?)
}

pub static TIMES_GO_BACKWARDS: Rule = Rule {
    name: "times-go-backwards",
    codes: &["E022"],
    fault: "the time is earlier than at the stop before",
    about: "The vehicle would arrive before it has left. Trip planners often discard the whole update.",
    fix: "Keep predictions rising along the trip, also where measured and estimated times meet.",
    differs: Some(
        "Counts a stop once, not up to four times; leaves equal times to `times-equal`; ignores skipped stops.",
    ),
    checks: &[each_stop!(|trip, visit| travel_time(trip, visit).is_some_and(|time| time < 0))],
    ..ERROR
};

pub static TIMES_EQUAL: Rule = Rule {
    name: "times-equal",
    codes: &["E022"],
    fault: "the time is the same as at the stop before",
    about: "Best practice asks for rising times. A finding needs a tenth of the stop updates, and at least three; stops \
            that the timetable too puts at one time do not count.",
    least_share: 0.1,
    fix: "Predict to the second.",
    differs: Some("A warning, not an error."),
    checks: &[each_stop!(
        |trip, visit| travel_time(trip, visit) == Some(0) && scheduled_travel_time(trip, visit) != Some(0)
    )],
    ..WARNING
};

pub static DEPARTURE_BEFORE_ARRIVAL: Rule = Rule {
    name: "departure-before-arrival",
    codes: &["E025"],
    fault: "the departure is before the arrival",
    about: "Trip planners often discard the whole update.",
    fix: "Never predict a departure earlier than the arrival at the same stop.",
    checks: &[each_stop!(|_, visit| {
        let time = |event: &Option<StopTimeEvent>| event.as_ref()?.posix_time();
        time(&visit.update.departure)
            .zip(time(&visit.update.arrival))
            .is_some_and(|(departure, arrival)| departure < arrival)
    })],
    ..ERROR
};

pub static NO_DATA_WITH_PREDICTION: Rule = Rule {
    name: "no-data-with-prediction",
    codes: &["E042"],
    fault: "a NO_DATA stop has a prediction",
    about: "Some apps will show the time as live, and some will not.",
    fix: "Leave out arrival and departure, or mark the stop SCHEDULED.",
    differs: Some(
        "Counts a stop once, and allows the scheduled times that NEW and REPLACEMENT trips must give.",
    ),
    checks: &[each_stop!(|trip, Visit { update, .. }| {
        update.relationship() == StopRelationship::NoData
            && update.events().any(|event| event.predicts() || !trip.relationship.defines_stops())
    })],
    ..ERROR
};

pub static STOP_WITHOUT_PREDICTION: Rule = Rule {
    name: "stop-without-prediction",
    codes: &["E043", "S005"],
    fault: "there is neither arrival nor departure",
    about: "The stop is to be served, but the update predicts nothing. This includes one that only gives occupancy.",
    fix: "Send an arrival or a departure, or mark the stop NO_DATA.",
    differs: Some("Cancelled trips, whose stop updates are ignored, are exempt."),
    checks: &[each_stop!(|trip, Visit { update, .. }| {
        update.events().next().is_none() && update.is_served() && !trip.relationship.is_cancelled()
    })],
    ..ERROR
};

pub static EVENT_WITHOUT_TIME: Rule = Rule {
    name: "event-without-time",
    codes: &["E044"],
    fault: "an arrival or departure has neither time nor delay",
    about: "Some apps read the missing delay as \"on time\".",
    fix: "Send time or delay, or leave the event out.",
    differs: Some(
        "Counts a stop once, takes a time of 0 as absent, exempts cancelled trips, and leaves NO_DATA stops to `no-data-with-prediction`.",
    ),
    checks: &[each_stop!(|trip, Visit { update, .. }| {
        update.events().any(|event| !event.predicts())
            && update.is_served()
            && !trip.relationship.is_cancelled()
    })],
    ..ERROR
};

pub static DELAY_WITHOUT_SCHEDULED_TIME: Rule = Rule {
    name: "delay-without-scheduled-time",
    codes: &["E046"],
    fault: "only a delay is given, where the schedule has no time to add it to",
    about: "Each app interpolates differently, so riders see different times.",
    fix: "Send an absolute time, or fill in the times in stop_times.txt.",
    differs: Some("Counts a stop once."),
    needs: &[Need::StopTimes],
    checks: &[each_stop!(|trip, visit| {
        let only_delay =
            visit.update.events().any(|event| event.stated_time().is_none() && event.delay.is_some());
        only_delay
            && trip.scheduled_times(visit).is_some_and(|times| times.arrival.or(times.departure).is_none())
    })],
    ..ERROR
};

pub static DWELL_WITH_ONE_TIME: Rule = Rule {
    name: "dwell-with-one-time",
    codes: &["S006"],
    fault: "one time is predicted where the schedule has two",
    about: "The vehicle is scheduled to wait at this stop, so apps must guess the other time.",
    fix: "Send both arrival and departure.",
    needs: &[Need::StopTimes],
    checks: &[each_stop!(|trip, visit| {
        let is_mid_trip =
            || trip.timetable.zip(visit.call).is_some_and(|(it, call)| call > 0 && call + 1 < it.calls.len());
        let waits = || {
            trip.scheduled_times(visit)
                .and_then(|it| it.arrival.zip(it.departure))
                .is_some_and(|(a, d)| a < d)
        };
        // The first update may be for the stop where the vehicle stands.
        visit.update.arrival.is_some() != visit.update.departure.is_some()
            && visit.position > 0
            && is_mid_trip()
            && waits()
    })],
    ..WARNING
};

pub static SCHEDULED_TIME_FORBIDDEN: Rule = Rule {
    name: "scheduled-time-forbidden",
    codes: &["S004"],
    fault: "scheduled_time is set on an ordinary trip",
    about: "Only NEW, REPLACEMENT and DUPLICATED trips may bring scheduled times of their own.",
    fix: "Leave scheduled_time out.",
    checks: &[Check::Update(|_, trip| {
        let is_allowed = trip.relationship.defines_stops() || trip.relationship == Relationship::Duplicated;
        flag(
            !is_allowed
                && trip
                    .visits
                    .iter()
                    .any(|it| it.update.events().any(|event| event.scheduled_time.is_some())),
        )
    })],
    ..ERROR
};

pub static NO_FUTURE_PREDICTION: Rule = Rule {
    name: "no-future-prediction",
    codes: &["P008"],
    fault: "the trip is under way, but all its times are past",
    about: "The update stops short of the trip's last stop, and its latest time is over 2 minutes ago. Riders down the line get nothing fresh.",
    fix: "Predict at least the next stop.",
    needs: &[Need::Timetable, Need::Clock, Need::Fresh],
    follows: &[&freshness::STALE_ENTITIES],
    checks: &[Check::Update(|context, trip| {
        let last =
            trip.visits.last().filter(|_| trip.run().is_some_and(|run| run.is_mid_run(context.now())))?;
        let past = context.now().unix() - trip.horizon()?;
        (past > 120 && last.call? + 1 < trip.timetable?.calls.len())
            .then(|| format!("the latest was {} ago", seconds(past)))
    })],
    ..WARNING
};
