//! The runs under way at an instant: whether the agency is in service, and how many runs a feed covers.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Mention, RunKey};
use crate::model::{RouteRef, Time};
use crate::schedule::{RouteIx, Schedule, ServiceDay, add_days};

/// Says of a route id whether its runs count.
pub type RouteFilter<'a> = &'a dyn Fn(&[u8]) -> bool;

/// Each day's peak on the routes that count. Replace it when those, or the schedules, change.
#[derive(Default)]
pub struct Peaks {
    by_day: BTreeMap<(Date, usize), usize>,
    minimum: Option<(Date, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Service {
    pub in_service: bool,
    /// The fewest trips on which a verdict can rest.
    pub minimum: usize,
}

impl Peaks {
    /// The schedules must all have timetables. `most` is the configured minimum.
    pub fn service(
        &mut self,
        schedules: &[Arc<Schedule>],
        counts: RouteFilter,
        most: usize,
        now: Time,
    ) -> Service {
        let (mut settled, mut peak) = (0, 0);
        for (at, schedule) in schedules.iter().enumerate() {
            let counted: Vec<_> = schedule.route_ids.iter().map(|(_, id)| counts(id)).collect();
            let mut own_peak = 0;
            for day in schedule.days_at(now) {
                let runs = day.under_way(now).filter(|run| counted[schedule.trip(run.trip).route.index()]);
                let count = runs.filter(|run| day.origin + i64::from(run.settled_at()) <= now.unix()).count();
                if count > 0 {
                    settled += count;
                    own_peak = own_peak.max(self.peak(schedule, at, &day, counts));
                }
            }
            peak += own_peak;
        }
        let minimum = self.minimum(schedules, counts, most, now);
        Service { in_service: settled >= minimum && settled * 10 >= peak, minimum }
    }

    fn peak(&mut self, schedule: &Schedule, at: usize, day: &ServiceDay, counts: RouteFilter) -> usize {
        if self.by_day.len() > 64 {
            self.by_day.clear();
        }
        let measure = || schedule.peak(day, |route| counts(schedule.route_ids.name(route)));
        *self.by_day.entry((day.date, at)).or_insert_with(measure)
    }

    /// Looks a week ahead, so that a thin Sunday does not lower the bar.
    fn minimum(&mut self, schedules: &[Arc<Schedule>], counts: RouteFilter, most: usize, now: Time) -> usize {
        let Some(today) = schedules.first().map(|schedule| schedule.today(now)) else { return most };
        if let Some((_, minimum)) = self.minimum.filter(|(date, _)| *date == today) {
            return minimum;
        }
        let mut highest = 0;
        for date in (0..7).map(|offset| add_days(today, offset)) {
            let peak_of = |(at, schedule): (usize, &Arc<Schedule>)| {
                let at_hand = schedule.days_at(now).into_iter().find(|day| day.date == date);
                self.peak(
                    schedule,
                    at,
                    &at_hand.unwrap_or_else(|| Arc::new(schedule.service_day(date))),
                    counts,
                )
            };
            highest = highest.max(schedules.iter().enumerate().map(peak_of).sum());
            if highest >= most {
                break;
            }
        }
        self.minimum.insert((today, if highest == 0 { most } else { highest.min(most) })).1
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// Runs between their first departure and last arrival.
    pub running: usize,
    /// Those with a prediction, a position or a cancellation.
    pub covered: usize,
    /// Routes with a run under way, in the schedule's order.
    pub routes: Vec<RouteCoverage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteCoverage {
    #[serde(flatten)]
    pub route: RouteRef,
    pub running: usize,
    pub covered: usize,
}

impl Coverage {
    pub fn measure(schedules: &[Arc<Schedule>], mentions: &[Mention], now: Time) -> Self {
        // Runs of a trip with frequencies are interchangeable: each live one covers one under way.
        let mut live: HashMap<RunKey, foldhash::HashSet<_>> = HashMap::default();
        let mut single = foldhash::HashSet::with_capacity_and_hasher(mentions.len(), Default::default());
        for (mention, run) in
            mentions.iter().filter_map(|it| Some((it, it.run()?))).filter(|(it, _)| it.informs())
        {
            if run.frequencies().is_empty() {
                single.insert(run.key);
            } else {
                let instance = (run.key.start, mention.vehicle_id().filter(|_| run.key.start.is_none()));
                live.entry(RunKey { start: None, ..run.key }).or_default().insert(instance);
            }
        }
        let mut repeating: HashMap<_, _> =
            live.into_iter().map(|(key, instances)| (key, instances.len())).collect();

        let mut coverage = Self::default();
        for (at, schedule) in schedules.iter().enumerate() {
            let mut routes = vec![(0, 0); schedule.route_ids.len()];
            for day in schedule.days_at(now) {
                for run in day.under_way(now) {
                    let key = RunKey { schedule: at, trip: run.trip, date: day.date, start: None };
                    let covered = single.contains(&key)
                        || repeating.get_mut(&key).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
                    let counts = &mut routes[schedule.trip(run.trip).route.index()];
                    *counts = (counts.0 + 1, counts.1 + usize::from(covered));
                }
            }
            for (route, (running, covered)) in
                (0..).map(RouteIx::from).zip(routes).filter(|(_, counts)| counts.0 > 0)
            {
                coverage.running += running;
                coverage.covered += covered;
                coverage.routes.push(RouteCoverage { route: schedule.route_ref(route), running, covered });
            }
        }
        coverage
    }
}
