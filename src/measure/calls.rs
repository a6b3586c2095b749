//! A run stop by stop: the timetable beside the times that an app would work out from its trip update.

use bytes::Bytes;
use serde::Serialize;

use super::predictions::Trip;
use crate::realtime::StopRelationship;
use crate::realtime::wire::{StopTimeEvent, StopTimeUpdate};
use crate::resolve::{Mention, Run};
use crate::schedule::Timetable;

/// Its times are Unix seconds, of the departure; at the last stop, of the arrival.
#[derive(Clone, Debug)]
pub struct TimedCall {
    pub stop_id: Option<Bytes>,
    pub sequence: Option<u32>,
    pub scheduled: Option<i64>,
    pub predicted: Option<i64>,
    pub delay: Option<i64>,
    pub status: CallStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallStatus {
    /// The feed says nothing that reaches this stop.
    Timetable,
    Predicted,
    /// The delay at an earlier stop, or of the whole trip, holds here too.
    Carried,
    Skipped,
    NoData,
    /// The feed names a stop that cannot be found on the trip.
    NotOnTrip,
}

/// Each call's arrival and departure, for a run that starts at `start`. Stops with no times are spaced evenly.
fn due_times(timetable: Timetable, start: i64) -> Vec<Option<[i64; 2]>> {
    let first = timetable.span().map_or(0, |(first, _)| first);
    let stated = |call: usize| {
        let times = timetable.times(call);
        let both = [times.arrival.or(times.departure)?, times.departure.or(times.arrival)?];
        Some(both.map(|time| start + i64::from(time - first)))
    };
    let mut times: Vec<_> = (0..timetable.calls.len()).map(stated).collect();
    let known: Vec<_> =
        times.iter().enumerate().filter_map(|(call, times)| Some((call, (*times)?))).collect();
    for &[(before, [_, leaves]), (after, [arrives, _])] in known.array_windows() {
        for (step, time) in (1..).zip(&mut times[before + 1..after]) {
            *time = Some([leaves + (arrives - leaves) * step / (after - before) as i64; 2]);
        }
    }
    times
}

fn is_telling(event: &&StopTimeEvent) -> bool {
    event.posix_time().is_some() || event.delay.is_some()
}

fn stated_call(update: &StopTimeUpdate) -> TimedCall {
    let event = [&update.departure, &update.arrival].into_iter().flatten().find(is_telling);
    let status = match update.relationship() {
        StopRelationship::Skipped => CallStatus::Skipped,
        _ if update.is_served() && event.is_some() => CallStatus::Predicted,
        _ => CallStatus::NoData,
    };
    let event = if status == CallStatus::Predicted { event } else { None };
    TimedCall {
        stop_id: update.stop_id.clone().filter(|id| !id.is_empty()),
        sequence: update.stop_sequence,
        scheduled: None,
        predicted: event.and_then(StopTimeEvent::posix_time),
        delay: event.and_then(|event| event.delay).map(i64::from),
        status,
    }
}

/// The stop updates as they stand, where there is no timetable to set them in.
pub fn stated_calls(mention: &Mention) -> Vec<TimedCall> {
    if mention.update.is_none() {
        return Vec::new();
    }
    mention.entity.stop_updates().flatten().map(|update| stated_call(&update)).collect()
}

/// The delay that an update gives. A time counts for more than a delay, as the specification has it.
fn delay_in(update: &StopTimeUpdate, [arrival, departure]: [i64; 2], is_last: bool) -> Option<i64> {
    let mut events = [(&update.departure, departure), (&update.arrival, arrival)];
    if is_last {
        events.reverse();
    }
    let delay = |(event, due): (&Option<StopTimeEvent>, i64)| {
        let event = event.as_ref()?;
        event.posix_time().map(|time| time - due).or(event.delay.map(i64::from))
    };
    events.into_iter().find_map(delay)
}

/// `defines_stop` knows the stops that realtime feeds define.
pub fn timed_calls(
    run: &Run,
    update: Option<&Mention>,
    defines_stop: &dyn Fn(&[u8]) -> bool,
) -> Vec<TimedCall> {
    let trip = update.map(|mention| Trip::of(mention, run, defines_stop));
    let timetable = trip.as_ref().map_or(run.timetable(), |trip| trip.timetable);
    let (Some(timetable), Some((start, _))) = (timetable, run.span) else {
        return update.map(stated_calls).unwrap_or_default();
    };
    let (mut updates, mut strays) = (vec![None; timetable.calls.len()], Vec::new());
    for stop_update in update.iter().flat_map(|mention| mention.entity.stop_updates().flatten()) {
        let time = stop_update.events().find_map(StopTimeEvent::posix_time);
        match trip.as_ref().map(|trip| trip.locate(&stop_update, time)) {
            Some(Ok(Some(call))) => updates[call] = Some(stop_update),
            _ => strays.push(TimedCall { status: CallStatus::NotOnTrip, ..stated_call(&stop_update) }),
        }
    }
    // Beside stop updates, the delay of the whole trip would only be laid on stops that it has passed.
    let has_updates = updates.iter().any(Option::is_some);
    let mut carried = if has_updates { None } else { update.and_then(|it| it.update?.delay).map(i64::from) };
    let mut calls = Vec::with_capacity(updates.len() + strays.len());
    for (call, due) in due_times(timetable, start).into_iter().enumerate() {
        let (stated, is_last) = (updates[call].as_ref().map(stated_call), call + 1 == updates.len());
        let status = match stated.as_ref().map(|stated| stated.status) {
            Some(status) => status,
            None if carried.is_some() => CallStatus::Carried,
            None => CallStatus::Timetable,
        };
        match (status, &updates[call]) {
            (CallStatus::Predicted, Some(update)) => {
                carried = due.and_then(|due| delay_in(update, due, is_last))
            }
            (CallStatus::NoData, _) => carried = None,
            _ => {}
        }
        let scheduled = due.map(|[arrival, departure]| if is_last { arrival } else { departure });
        let delay = if status == CallStatus::Skipped { None } else { carried };
        calls.push(TimedCall {
            stop_id: timetable.calls[call]
                .stop
                .map(|stop| Bytes::copy_from_slice(run.schedule.stop_ids.name(stop))),
            sequence: Some(timetable.calls[call].sequence),
            predicted: scheduled
                .zip(delay)
                .map(|(due, delay)| due + delay)
                .or(stated.and_then(|it| it.predicted)),
            scheduled,
            // A run that keeps a headway has no timetable to be late against.
            delay: if run.keeps_headway() { None } else { delay },
            status,
        });
    }
    calls.append(&mut strays);
    calls
}
