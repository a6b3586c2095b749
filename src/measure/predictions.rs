//! Whether a trip update gives riders a prediction. Only as many stop updates are decoded as it takes to tell.

use crate::model::Loss;
use crate::realtime::StopRelationship;
use crate::realtime::wire::{StopTimeUpdate, filled};
use crate::resolve::{Mention, Run};
use crate::schedule::Timetable;

const HOUR: i64 = 3600;
/// Stops that must be exactly on time for a trip to count as only repeating the timetable.
const STOPS_TO_ECHO: usize = 3;

pub(super) enum Prediction {
    Given(Forecast),
    /// Every remaining stop is skipped.
    Cancelled,
    Missing(Loss),
}

#[derive(Clone, Copy)]
pub(super) struct Forecast {
    /// Seconds behind the timetable at the next stop, where that can be told.
    pub deviation: Option<i64>,
    /// The last moment that it speaks of. A delay carries on to the end of the trip.
    pub horizon: i64,
    pub is_exactly_on_time: bool,
}

/// The whole hours by which a deviation is out, if what is left is a vehicle's ordinary lateness.
pub fn whole_hours(deviation: i64) -> Option<i64> {
    let hours = deviation.saturating_add(5 * 60).div_euclid(HOUR);
    (hours != 0 && deviation - hours * HOUR <= 10 * 60).then_some(hours)
}

/// `defines_stop` knows the stops that realtime feeds define.
pub(super) fn read(
    mention: &Mention,
    run: &Run,
    defines_stop: &dyn Fn(&[u8]) -> bool,
    now: i64,
) -> Prediction {
    let trip = Trip::of(mention, run, defines_stop);
    let (mut latest, mut latest_time) = (None::<Forecast>, 0);
    let (mut loss, mut skips_to_the_end) = (Loss::NoData, false);
    let mut updates = mention.entity.stop_updates().flatten();
    for update in updates.by_ref() {
        skips_to_the_end = update.relationship() == StopRelationship::Skipped && trip.is_last_stop(&update);
        if update.relationship() == StopRelationship::NoData {
            // That ends the carrying on of an earlier delay.
            latest = latest.map(|forecast| Forecast { horizon: latest_time, ..forecast });
            continue;
        }
        match trip.time_at(&update, now) {
            Err(reason) => loss = loss.min(reason),
            Ok(StopTime { predicted, due }) => {
                let deviation = due.map(|due| predicted - due);
                let at_the_end = run.span.zip(deviation).map(|((_, end), deviation)| end + deviation);
                let horizon = at_the_end.unwrap_or(predicted).max(predicted);
                latest = Some(Forecast { deviation, horizon, is_exactly_on_time: deviation == Some(0) });
                latest_time = predicted;
                if predicted.max(due.unwrap_or(0)) >= now {
                    break;
                }
            }
        }
    }
    match (latest, mention.update.and_then(|update| update.delay)) {
        (Some(mut forecast), _) => {
            let mut later =
                updates.filter_map(|update| trip.time_at(&update, now).ok()).take(STOPS_TO_ECHO - 1);
            forecast.is_exactly_on_time =
                forecast.is_exactly_on_time && later.all(|it| it.due == Some(it.predicted));
            Prediction::Given(forecast)
        }
        (None, _) if skips_to_the_end && loss == Loss::NoData => Prediction::Cancelled,
        (None, Some(delay)) if loss == Loss::NoData => Prediction::Given(Forecast {
            deviation: Some(delay.into()),
            horizon: run.span.map_or(now, |(_, end)| end + i64::from(delay)),
            is_exactly_on_time: delay == 0,
        }),
        (None, _) => Prediction::Missing(loss),
    }
}

pub(super) struct Trip<'a> {
    run: &'a Run<'a>,
    /// Absent when the update lists stops of its own.
    pub timetable: Option<Timetable<'a>>,
    defines_stop: &'a dyn Fn(&[u8]) -> bool,
}

struct StopTime {
    predicted: i64,
    due: Option<i64>,
}

impl<'a> Trip<'a> {
    pub fn of(mention: &Mention, run: &'a Run<'a>, defines_stop: &'a dyn Fn(&[u8]) -> bool) -> Self {
        let follows_schedule =
            !mention.relationship.defines_stops() && mention.descriptor.modified_trip.is_none();
        Self { run, timetable: if follows_schedule { run.timetable() } else { None }, defines_stop }
    }

    /// The place of an update that comes after those before `next`. Most are for that very call.
    pub fn locate_from(&self, update: &StopTimeUpdate, time: Option<i64>, next: usize) -> Option<usize> {
        let stop = self.timetable?.calls.get(next)?.stop;
        let is_next = next > 0
            && stop
                .is_some_and(|stop| filled(&update.stop_id) == Some(self.run.schedule.stop_ids.name(stop)));
        if is_next { Some(next) } else { self.locate(update, time).ok()?.filter(|call| *call >= next) }
    }

    fn time_at(&self, update: &StopTimeUpdate, now: i64) -> Result<StopTime, Loss> {
        if !update.is_served() {
            return Err(Loss::NoData);
        }
        let arrival =
            update.arrival.as_ref().filter(|event| event.posix_time().is_some() || event.delay.is_some());
        let event = arrival.or(update.departure.as_ref());
        let (time, delay) = event.map_or((None, None), |event| (event.posix_time(), event.delay));
        if time.is_none() && delay.is_none() {
            let has_other_unit = update.events().any(|event| event.stated_time().is_some());
            return Err(if has_other_unit { Loss::BadTimes } else { Loss::NoData });
        }
        let call = self.locate(update, time)?;
        let due = call.and_then(|call| self.due(call, arrival.is_some()));
        let by_delay = due.zip(delay).map(|(due, delay)| due + i64::from(delay));
        // A delay at a stop with no time of its own still tells riders something.
        Ok(StopTime { predicted: time.or(by_delay).unwrap_or(now), due })
    }

    /// The update's place in the timetable. A stop id counts for more than a sequence, which is often miscounted.
    pub fn locate(&self, update: &StopTimeUpdate, time: Option<i64>) -> Result<Option<usize>, Loss> {
        let Some(timetable) = self.timetable else { return Ok(None) };
        let schedule = self.run.schedule;
        let by_sequence = update.stop_sequence.and_then(|sequence| timetable.position_of(sequence));
        let Some(id) = filled(&update.stop_id) else {
            let loss = if update.stop_sequence.is_some() { Loss::UnknownSequence } else { Loss::NoData };
            return by_sequence.map(Some).ok_or(loss);
        };
        let stop_at = |call: usize| timetable.calls[call].stop;
        if by_sequence.and_then(stop_at).is_some_and(|stop| schedule.stop_ids.name(stop) == id) {
            return Ok(by_sequence);
        }
        let Some(stop) = schedule.stop_ids.get(id) else {
            return if (self.defines_stop)(id) { Ok(by_sequence) } else { Err(Loss::UnknownStop) };
        };
        let calls = (0..timetable.calls.len())
            .filter(|call| stop_at(*call).is_some_and(|it| schedule.same_place(it, stop)));
        // On a loop, the visit that the time fits.
        let misfit =
            |call: &usize| self.due(*call, true).zip(time).map_or(0, |(due, time)| due.abs_diff(time));
        calls.min_by_key(misfit).or(by_sequence).map(Some).ok_or(Loss::StopOffTrip)
    }

    /// A call's time by the timetable, in Unix seconds. A run that repeats has none unless it says which it is.
    pub fn due(&self, call: usize, is_arrival: bool) -> Option<i64> {
        let (timetable, run) = (self.timetable?, self.run);
        if run.keeps_headway() || (run.key.start.is_none() && !run.frequencies().is_empty()) {
            return None;
        }
        let times = timetable.times(call);
        let time =
            if is_arrival { times.arrival.or(times.departure) } else { times.departure.or(times.arrival) };
        Some(run.span?.0 + i64::from(time? - timetable.span()?.0))
    }

    fn is_last_stop(&self, update: &StopTimeUpdate) -> bool {
        let end = self.run.span.map(|(_, end)| end);
        self.timetable.is_none_or(|timetable| self.locate(update, end) == Ok(Some(timetable.calls.len() - 1)))
    }
}
