//! Ghost runs: predicted to their end and never seen as a vehicle, while their route's other runs were.

use std::sync::Arc;

use foldhash::HashMap;

use super::run::FollowedRun;

/// A rural route may have no other run for hours.
const OTHER_RUN_WITHIN: i64 = 3 * 3600;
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
    /// Unseen runs whose route has yet to show a vehicle.
    waiting: Vec<WholeRun>,
}

impl Ghosts {
    pub fn note_vehicle(&mut self, route: &Arc<str>, now: i64) {
        match self.route_seen_at.get_mut(route) {
            Some(at) => *at = now,
            None => drop(self.route_seen_at.insert(Arc::clone(route), now)),
        }
    }

    /// Gives the run back if it was seen. `spacing` is the time between the forecasts that were taken.
    pub fn end(&mut self, run: FollowedRun, spacing: i64, now: i64) -> Option<WholeRun> {
        let (start, ended_at) = (run.start?, run.end.filter(|end| *end <= now)?);
        if run.vehicle.seen_at.is_some() {
            return Some(WholeRun { ended_at, route: run.route, ghost: None });
        }
        let was_predicted_to_its_end = run.forecast_at + spacing + 120 >= ended_at;
        let was_looked_for = run.vehicle.missing_for > 0 && run.vehicle.missing_for * 2 >= ended_at - start;
        let is_ghost =
            was_predicted_to_its_end && was_looked_for && !run.vehicle.is_elsewhere && !run.is_contested;
        if is_ghost && self.waiting.len() < MOST_WAITING {
            self.waiting.push(WholeRun { ended_at, route: run.route, ghost: Some(run.trip_id) });
        }
        None
    }

    /// The ghosts whose route has been seen. On a route that never is, there may simply be no tracking.
    pub fn take_confirmed(&mut self, now: i64) -> Vec<WholeRun> {
        let is_confirmed = |run: &mut WholeRun| {
            self.route_seen_at.get(&run.route).is_some_and(|at| *at >= run.ended_at - OTHER_RUN_WITHIN)
        };
        let confirmed = self.waiting.extract_if(.., is_confirmed).collect();
        self.waiting.retain(|run| now - run.ended_at < OTHER_RUN_WITHIN);
        self.route_seen_at.retain(|_, at| now - *at < 2 * OTHER_RUN_WITHIN);
        confirmed
    }
}
