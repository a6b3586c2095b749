//! Choosing the service date of a run, when the feed gives none or gives the wrong one.

use std::sync::Arc;

use jiff::civil::Date;

use super::{Run, RunKey};
use crate::model::Time;
use crate::realtime::wire::TripDescriptor;
use crate::schedule::{Schedule, TripIx, add_days, parse_clock, parse_date};

const DAY: i32 = 86_400;
const HOUR: i64 = 3600;
/// Feeds keep finished trips and preview coming ones, but not from this far away.
const FARTHEST_UNDATED: i64 = 18 * HOUR;

/// What a descriptor says about when its run is.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub date: Option<Date>,
    pub start: Option<i32>,
    /// The date is not to be taken for a day late: the run is cancelled, or its times bear the date out.
    pub is_date_certain: bool,
}

impl Claim {
    pub fn of(descriptor: &TripDescriptor) -> Self {
        Self {
            date: descriptor.named_date().and_then(parse_date),
            start: descriptor.named_time().and_then(parse_clock),
            is_date_certain: descriptor.relationship().is_cancelled(),
        }
    }
}

/// The service days around one instant in each schedule's zone, worked out once for a snapshot.
pub struct Clock {
    pub(super) now: i64,
    /// For each schedule, dates and their origins: today first.
    days: Vec<[(Date, i64); 5]>,
}

/// How many seconds `now` lies outside a span.
pub(super) fn distance(span: Option<(i64, i64)>, now: i64) -> i64 {
    span.map_or(0, |(start, end)| (start - now).max(now - end).max(0))
}

impl Clock {
    pub(super) fn new(schedules: &[Arc<Schedule>], now: Time) -> Self {
        let days = |schedule: &Arc<Schedule>| {
            let today = schedule.today(now);
            [0, -1, 1, -2, -3].map(|offset| add_days(today, offset)).map(|date| (date, schedule.origin(date)))
        };
        Self { now: now.unix(), days: schedules.iter().map(days).collect() }
    }

    /// The run of `trip` that a claim most plausibly means, and whether the calendar has it.
    pub(super) fn date<'a>(
        &self,
        schedule: &'a Schedule,
        at: usize,
        trip: TripIx,
        claim: Claim,
    ) -> (Run<'a>, bool) {
        let days = &self.days[at];
        let (today, midnight) = days[0];
        let windows = schedule.frequencies(trip);
        let start = claim.start.filter(|_| !windows.is_empty());
        let scheduled = schedule.timetable(trip).and_then(|timetable| timetable.span());
        let times =
            scheduled.filter(|_| schedule.zone.is_some()).map(|(first, last)| match (start, windows) {
                (Some(start), _) => (start, start + (last - first)),
                (None, [opening, .., closing] | [opening @ closing]) => {
                    (opening.start, closing.end + (last - first))
                }
                (None, []) => (first, last),
            });
        let on = |date: Date, dated_a_day_late: bool| {
            let origin =
                days.iter().find(|day| day.0 == date).map_or_else(|| schedule.origin(date), |day| day.1)
                    + i64::from(schedule.zone_shift(trip, date));
            let span = times.map(|(start, end)| (origin + i64::from(start), origin + i64::from(end)));
            Run { schedule, key: RunKey { schedule: at, trip, date, start }, dated_a_day_late, span }
        };
        let runs_on = |date| schedule.may_run_on(trip, date);
        let away = |run: &Run| distance(run.span, self.now);

        let Some(stated) = claim.date else {
            let reach = if times.is_some() {
                5
            } else if schedule.zone.is_some() {
                2
            } else {
                3
            };
            let running = days[..reach].iter().filter(|day| runs_on(day.0)).map(|day| on(day.0, false));
            return match running.min_by_key(away) {
                Some(run) if away(&run) <= FARTHEST_UNDATED || runs_on(today) => (run, true),
                _ => (on(today, false), false),
            };
        };
        let as_stated = on(stated, false);
        let stated_runs = runs_on(stated);
        if stated_runs && (claim.is_date_certain || away(&as_stated) < 12 * HOUR) {
            return (as_stated, true);
        }
        let may_pass_midnight = match times {
            // Before midnight, only a run that starts after it can bear tomorrow's date by mistake.
            Some((start, _)) if stated > today && windows.is_empty() => start >= DAY,
            Some((_, end)) => end >= DAY || windows.iter().any(|window| window.end > DAY),
            None => self.now - midnight < 6 * HOUR || schedule.zone.is_none(),
        };
        let eve = add_days(stated, -1);
        if may_pass_midnight && runs_on(eve) {
            let mut earlier = on(eve, true);
            if start.is_some_and(|start| start < DAY) {
                // The start time, too, was counted from the later midnight.
                earlier.key.start = start.map(|start| start + DAY);
                earlier.span = as_stated.span;
            }
            if !stated_runs || away(&earlier) < 6 * HOUR {
                return (earlier, true);
            }
        }
        (as_stated, stated_runs)
    }
}
