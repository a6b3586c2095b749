//! Which stop a stop update is for, and whether the updates are in order.

use super::*;
use crate::realtime::Relationship;
use crate::rules::engine::StopMatch;

pub static NO_STOP_UPDATES: Rule = Rule {
    name: "no-stop-updates",
    codes: &["E041"],
    fault: "the update has no stop updates",
    about: "The update predicts nothing, so riders see timetable times.",
    fix: "Send at least one stop update, or leave the trip out.",
    differs: Some("DELETED and DUPLICATED trips are exempt, as well as CANCELED ones."),
    checks: &[Check::Update(|_, trip| {
        let is_exempt = trip.relationship.is_cancelled()
            || matches!(trip.relationship, Relationship::Duplicated | Relationship::Unknown);
        flag(trip.entity.stop_update_count == 0 && !is_exempt)
    })],
    ..ERROR
};

pub static STOP_UNIDENTIFIED: Rule = Rule {
    name: "stop-unidentified",
    codes: &["E040"],
    fault: "there is neither stop_id nor stop_sequence",
    about: "Apps cannot tell which stop the prediction is for.",
    fix: "Send stop_sequence, and preferably stop_id too.",
    checks: &[each_stop!(|_, visit| {
        visit.stop == StopMatch::Unnamed && visit.update.stop_sequence.is_none()
    })],
    ..ERROR
};

pub static STOPS_OUT_OF_ORDER: Rule = Rule {
    name: "stops-out-of-order",
    codes: &["E002"],
    fault: "the stop updates are not in the trip's order",
    about: "Order is judged by stop_sequence or, without it, by the timetable. Apps carry a delay forward from one \
            update to the next, so disorder gives wrong times.",
    fix: "Sort the updates by stop_sequence.",
    differs: Some(
        "A repeated sequence is only `repeated-sequence`, and an extra stop only `stop-not-on-trip`.",
    ),
    checks: &[Check::Update(|_, trip| {
        let sequence = |visit: &Visit| {
            visit
                .update
                .stop_sequence
                .or_else(|| Some(trip.timetable.filter(|it| !it.loops)?.calls[visit.call?].sequence))
        };
        let (before, after) =
            trip.visits.iter().filter_map(sequence).tuple_windows().find(|(before, after)| after < before)?;
        Some(format!("stop_sequence {after} follows {before}"))
    })],
    ..ERROR
};

pub static REPEATED_SEQUENCE: Rule = Rule {
    name: "repeated-sequence",
    codes: &["E036"],
    fault: "the update before has the same stop_sequence",
    about: "Apps cannot tell which of the two predictions holds.",
    fix: "Send one update for each stop_sequence, with both arrival and departure in it.",
    checks: &[each_stop!(|trip, visit| {
        visit.update.stop_sequence.is_some()
            && trip.before(visit).is_some_and(|it| it.update.stop_sequence == visit.update.stop_sequence)
    })],
    ..ERROR
};

pub static REPEATED_STOP: Rule = Rule {
    name: "repeated-stop",
    codes: &["E037"],
    fault: "the update before has the same stop_id",
    about: "Riders may see the vehicle arrive twice.",
    fix: "Send one update for the stop, with both arrival and departure in it.",
    differs: Some("Silent where the timetable itself calls at the stop twice in a row."),
    checks: &[each_stop!(|trip, visit| {
        trip.before(visit).is_some_and(|before| {
            let as_scheduled =
                [before.stop, visit.stop] == [StopMatch::Scheduled; 2] && before.call != visit.call;
            !as_scheduled && visit.stop != StopMatch::Unnamed && before.update.stop_id == visit.update.stop_id
        })
    })],
    ..ERROR
};

pub static LOOP_WITHOUT_SEQUENCE: Rule = Rule {
    name: "loop-without-sequence",
    codes: &["E009"],
    fault: "a stop that the trip visits twice has no stop_sequence",
    about: "Apps cannot tell which visit the prediction is for.",
    fix: "Send stop_sequence.",
    differs: Some("Only updates for the revisited stop need a sequence, as the specification says."),
    needs: &[Need::StopTimes],
    checks: &[Check::Update(|_, trip| {
        let calls = trip.timetable.filter(|timetable| timetable.loops)?.calls;
        let visits = calls.iter().map(|call| call.stop).counts();
        let unsequenced = trip.visits.iter().filter(|visit| visit.update.stop_sequence.is_none());
        let visit = unsequenced
            .into_iter()
            .find(|visit| visit.call.is_some_and(|call| visits[&calls[call].stop] > 1))?;
        filled(&visit.update.stop_id).map(|id| format!("stop_id {}", lossy(id)))
    })],
    ..ERROR
};

pub static UNKNOWN_SEQUENCE: Rule = Rule {
    name: "unknown-sequence",
    codes: &["E051"],
    fault: "the trip has no such stop_sequence",
    about: "Apps discard the prediction, or the whole update.",
    fix: "Copy stop_sequence from stop_times.txt; do not count the stops.",
    differs: Some(
        "Goes on to check the trip's later updates. NEW, REPLACEMENT and modified trips are exempt.",
    ),
    explains: &[Loss::UnknownSequence],
    rests_on_schedule: Dependence::Wholly,
    needs: &[Need::StopTimes],
    checks: &[each_stop!(|trip, visit| {
        visit.call.is_none() && visit.update.stop_sequence.is_some() && trip.timetable.is_some()
    })],
    ..ERROR
};

pub static STOP_SEQUENCE_MISMATCH: Rule = Rule {
    name: "stop-sequence-mismatch",
    codes: &["E045"],
    fault: "the schedule has another stop at that stop_sequence",
    about: "Riders may see the prediction at the wrong stop.",
    fix: "Take both fields from the same row of stop_times.txt. For a change of stop, use assigned_stop_id.",
    differs: Some(
        "Accepts an assigned stop, and another platform of the same station. An unknown stop is only `unknown-stop`.",
    ),
    needs: &[Need::StopTimes],
    checks: &[each_stop!(|trip, visit| {
        let has_own_stop = || {
            trip.timetable
                .zip(visit.call)
                .is_some_and(|(timetable, call)| timetable.calls[call].stop.is_some())
        };
        visit.stop == StopMatch::Other && visit.update.assigned_stop().is_none() && has_own_stop()
    })],
    ..ERROR
};

pub static STOP_NOT_ON_TRIP: Rule = Rule {
    name: "stop-not-on-trip",
    fault: "an extra stop, which the trip does not call at",
    about: "The stop exists, but is not in this trip's stop times. Apps discard the prediction.",
    fix: "For a changed route, use a REPLACEMENT trip or trip modifications.",
    explains: &[Loss::StopOffTrip],
    rests_on_schedule: Dependence::Wholly,
    needs: &[Need::StopTimes],
    checks: &[each_stop!(|trip, visit| {
        visit.stop == StopMatch::Other && visit.update.stop_sequence.is_none() && trip.timetable.is_some()
    })],
    ..ERROR
};

pub static STOP_IS_STATION: Rule = Rule {
    name: "stop-is-station",
    codes: &["E015"],
    fault: "the stop id names a station, entrance or node",
    about: "Vehicles call at platforms, so apps find no departure to attach the prediction to.",
    fix: "Send the id of the platform: a stop with location_type 0.",
    needs: &[Need::Stops],
    checks: &[
        each_stop!(|_, visit| visit.stop == StopMatch::Structure),
        Check::Position(|context, _, position| {
            filled(&position.stop_id)
                .filter(|id| context.scheduled_stop(id).is_some_and(|it| it.is_structure))
                .map(quoted)
        }),
    ],
    ..ERROR
};

pub static BAD_STOP_ASSIGNMENT: Rule = Rule {
    name: "bad-stop-assignment",
    codes: &["S011", "S012"],
    fault: "assigned_stop_id is not usable",
    about: "An assigned stop must exist, come with a stop_sequence, and agree with stop_id if that is sent. Riders may wait at the wrong platform.",
    fix: "Send stop_sequence and assigned_stop_id, and leave stop_id out.",
    needs: &[Need::Stops],
    checks: &[Check::Update(|context, trip| {
        trip.visits.iter().find_map(|Visit { update, .. }| {
            let assigned = update.assigned_stop()?;
            first_of([
                (!context.knows_stop(assigned), "the stop is not in the schedule"),
                (update.stop_sequence.is_none(), "no stop_sequence"),
                (filled(&update.stop_id).is_some_and(|id| id != assigned), "stop_id names another stop"),
            ])
        })
    })],
    ..ERROR
};

pub static IDLESS_UPDATE_INCOMPLETE: Rule = Rule {
    name: "idless-update-incomplete",
    codes: &["S018", "S019"],
    fault: "an update with no trip_id lacks stop ids or absolute times",
    about: "Without a trip id, sequences and delays have nothing to refer to.",
    fix: "Send trip_id; or stop_id and time in every stop update.",
    checks: &[Check::Update(|_, trip| {
        let only_delay =
            |visit: &Visit| visit.update.events().any(|it| it.delay.is_some() && it.stated_time().is_none());
        flag(
            trip.trip_id().is_none()
                && trip.visits.iter().any(|visit| visit.stop == StopMatch::Unnamed || only_delay(visit)),
        )
    })],
    ..ERROR
};
