//! A trip update's arrival times as riders get them: its times, its delays, and delays carried on to later stops.

use crate::measure::predictions::Trip;
use crate::realtime::StopRelationship;
use crate::realtime::wire::{StopTimeEvent, StopTimeUpdate};
use crate::resolve::Mention;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Said {
    At(i64),
    Skipped,
    Nothing,
}

/// Gives `take` each call in turn, for as long as it returns true.
pub(super) fn by_timetable(
    mention: &Mention,
    trip: &Trip,
    calls: usize,
    mut take: impl FnMut(usize, Said) -> bool,
) {
    let mut carried = mention.update.and_then(|update| update.delay).map(i64::from);
    let delayed = |call, delay: Option<i64>| delay.and_then(|delay| Some(trip.due(call, true)? + delay));
    let mut next = 0;
    for update in mention.entity.stop_updates().flatten() {
        let time = update.events().find_map(StopTimeEvent::posix_time);
        let Some(call) = trip.locate_from(&update, time, next) else { continue };
        if carried.is_some()
            && !(next..call).all(|call| take(call, delayed(call, carried).map_or(Said::Nothing, Said::At)))
        {
            return;
        }
        next = call + 1;
        let said = match update.relationship() {
            StopRelationship::Skipped => Said::Skipped,
            StopRelationship::NoData | StopRelationship::Unknown => {
                carried = None;
                Said::Nothing
            }
            StopRelationship::Scheduled | StopRelationship::Unscheduled => {
                let (arrival, departure) = (update.arrival.as_ref(), update.departure.as_ref());
                let delay_of = |event: Option<&StopTimeEvent>, is_arrival| match event?.posix_time() {
                    Some(time) => Some(time - trip.due(call, is_arrival)?),
                    None => event?.delay.map(i64::from),
                };
                let (on_arrival, on_departure) = (delay_of(arrival, true), delay_of(departure, false));
                carried = on_departure.or(on_arrival).or(carried);
                let stated = |event: Option<&StopTimeEvent>| event?.posix_time();
                let time = stated(arrival)
                    .or_else(|| delayed(call, on_arrival.or(on_departure)))
                    .or(stated(departure));
                time.or_else(|| delayed(call, carried)).map_or(Said::Nothing, Said::At)
            }
        };
        if !take(call, said) {
            return;
        }
    }
    if carried.is_some() {
        (next..calls).all(|call| take(call, delayed(call, carried).map_or(Said::Nothing, Said::At)));
    }
}

/// With no timetable, only stated times count.
pub(super) fn as_stated(update: &StopTimeUpdate) -> Said {
    match update.relationship() {
        StopRelationship::Skipped => Said::Skipped,
        _ if update.is_served() => {
            update.events().find_map(StopTimeEvent::posix_time).map_or(Said::Nothing, Said::At)
        }
        _ => Said::Nothing,
    }
}

/// With no timetable to ask: it is numbered so, or it leads the list and has only a departure.
pub(super) fn is_first_stop(update: &StopTimeUpdate, is_leading: bool) -> bool {
    let predicts = |event: &Option<StopTimeEvent>| event.as_ref().is_some_and(StopTimeEvent::predicts);
    matches!(update.stop_sequence, Some(0 | 1))
        || (is_leading && predicts(&update.departure) && !predicts(&update.arrival))
}
