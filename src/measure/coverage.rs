//! How many of the runs under way one snapshot mentions at all, usably or not.

use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use crate::model::{RouteRef, Time};
use crate::resolve::{Mention, RunKey};
use crate::schedule::{RouteIx, Schedule};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Coverage {
    /// Runs between their first departure and last arrival.
    pub running: usize,
    /// Those with a prediction, a position or a cancellation.
    pub covered: usize,
    /// Routes with a run under way, in the schedule's order.
    pub routes: Vec<RouteCoverage>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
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
                let vehicle = if run.key.start.is_none() { mention.vehicle_id() } else { None };
                let instance = (run.key.start, vehicle);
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
