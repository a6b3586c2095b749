//! Ghost runs: predicted to their end and never seen as a vehicle, while their route's other runs were.

use std::sync::Arc;

use foldhash::HashMap;

use super::run::FollowedRun;

/// A rural route may have no other run for hours.
const OTHER_RUN_WITHIN: i64 = 3 * 3600;
/// A run that leaves very late is no ghost, so the verdict waits this long after its predicted end.
const MAY_STILL_COME: i64 = 90 * 60;
const MOST_WAITING: usize = 1000;

/// A run that was followed from end to end.
pub(super) struct WholeRun {
    pub ended_at: i64,
    pub route: Arc<str>,
    /// Its trip id, if no vehicle was seen.
    pub ghost: Option<Box<str>>,
}

#[derive(Default)]
pub(super) struct Ghosts {
    route_seen_at: HashMap<Arc<str>, i64>,
    /// Unseen runs that may still come, or whose route has yet to show a vehicle.
    waiting: HashMap<u64, WholeRun>,
}

impl Ghosts {
    pub fn note_vehicle(&mut self, route: &Arc<str>, now: i64) {
        self.route_seen_at.insert(Arc::clone(route), now);
    }

    /// A vehicle is on a run that had been given up.
    pub fn note_latecomer(&mut self, key: u64) {
        if let Some(run) = self.waiting.get_mut(&key) {
            run.ghost = None;
        }
    }

    /// Gives the run back if it was seen. `spacing` is the time between the forecasts that were taken.
    pub fn end(&mut self, key: u64, run: FollowedRun, spacing: i64, now: i64) -> Option<WholeRun> {
        let (start, ended_at) = (run.start?, run.end.filter(|end| *end <= now)?);
        if run.vehicle.seen_at.is_some() {
            self.note_vehicle(&run.route, now);
            return Some(WholeRun { ended_at, route: run.route, ghost: None });
        }
        let was_predicted_to_its_end = run.forecast_at + spacing + 120 >= ended_at;
        let was_looked_for = run.vehicle.missing_for > 0 && run.vehicle.missing_for * 2 >= ended_at - start;
        let is_ghost =
            was_predicted_to_its_end && was_looked_for && !run.vehicle.is_elsewhere && !run.is_contested;
        if is_ghost && self.waiting.len() < MOST_WAITING {
            self.waiting.insert(key, WholeRun { ended_at, route: run.route, ghost: Some(run.trip_id) });
        }
        None
    }

    /// Those that have had their time, if their route has been seen. On one that never is, there may be no tracking.
    pub fn take_settled(&mut self, now: i64, is_the_end: bool) -> Vec<WholeRun> {
        let is_settled = |run: &WholeRun| {
            (is_the_end || now - run.ended_at >= MAY_STILL_COME)
                && self.route_seen_at.get(&run.route).is_some_and(|at| *at >= run.ended_at - OTHER_RUN_WITHIN)
        };
        let settled = self.waiting.extract_if(|_, run| is_settled(run)).map(|(_, run)| run).collect();
        self.waiting.retain(|_, run| now - run.ended_at < OTHER_RUN_WITHIN);
        self.route_seen_at.retain(|_, at| now - *at < 2 * OTHER_RUN_WITHIN);
        settled
    }
}
