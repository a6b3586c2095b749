//! What is usual for one feed. This is what the robot learns, and keeps across restarts.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::measure::{RouteTally, Tally};
use crate::model::Loss;

/// Shares are averaged over about this long.
const MEMORY_SECONDS: f64 = 86_400.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Baseline {
    /// Until it has, a fault may be our typo.
    pub has_passed: bool,
    pub most_entities: usize,
    /// Set while the feed has been stale since a time when the agency was in service.
    pub stale_in_service: bool,
    /// Whether it carries other agencies' trips beside ours.
    pub has_foreign_trips: bool,
    /// From format 1, which counted any entity as realtime. Until a poll has been learnt from, what the feed
    /// has always got wrong must not pass for a new loss.
    pub is_inherited: bool,
    pub routes: BTreeMap<String, RouteBaseline>,
    /// How much has been seen: the hours of every run added up.
    pub run_hours: f64,
    pub watched_seconds: f64,
    /// The share of the runs on tracked routes that each reason usually loses.
    pub losses: BTreeMap<Loss, f64>,
}

/// Shares of one route's runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RouteBaseline {
    pub served: f64,
    /// Exactly on time with a vehicle, and without one.
    pub on_time: f64,
    pub bare: f64,
    pub watched_seconds: f64,
}

/// From this share of its runs, a route is one that the feed sets out to serve.
pub(super) const TRACKED: f64 = 0.2;

fn follow(average: &mut f64, value: f64, weight: f64) {
    *average += (value - *average) * weight;
}

impl Baseline {
    pub fn tracks(&self, route: &str) -> bool {
        self.routes.get(route).is_some_and(|route| route.served >= TRACKED)
    }

    pub fn knows_routes(&self) -> bool {
        self.routes.values().any(|route| route.served >= TRACKED)
    }

    pub(super) fn usually_loses(&self, loss: Loss) -> f64 {
        self.losses.get(&loss).copied().unwrap_or(0.0)
    }

    /// Takes in a poll at which nothing was amiss, and which stands for `lasted` of time.
    pub(super) fn learn(&mut self, tally: &Tally, lasted: Duration) {
        let seconds = lasted.as_secs_f64().clamp(0.001, 300.0);
        let serves_any = tally.routes.iter().any(|route| route.served_by_this_feed > 0);
        self.is_inherited &= !serves_any;
        for route in tally.routes.iter().filter(|route| route.judged() > 0) {
            // Only beside served routes does an unserved one show that it is not this feed's.
            if serves_any || self.tracks(&route.route.id) {
                self.learn_route(route, seconds);
            }
        }
        let tracked: Vec<_> = tally.routes.iter().filter(|route| self.tracks(&route.route.id)).collect();
        let runs = tracked.iter().map(|route| route.judged()).sum::<usize>() as f64;
        if runs > 0.0 {
            self.run_hours += runs * seconds / 3600.0;
            self.watched_seconds = (self.watched_seconds + seconds).min(MEMORY_SECONDS);
            for loss in Loss::ALL {
                let lost: usize = tracked.iter().map(|route| route.lost_for_certain(loss)).sum();
                if lost > 0 || self.losses.contains_key(&loss) {
                    follow(
                        self.losses.entry(loss).or_default(),
                        lost as f64 / runs,
                        seconds / self.watched_seconds,
                    );
                }
            }
        }
    }

    fn learn_route(&mut self, tally: &RouteTally, seconds: f64) {
        if !self.routes.contains_key(&tally.route.id) {
            self.routes.insert(tally.route.id.clone(), RouteBaseline::default());
        }
        let Some(route) = self.routes.get_mut(&tally.route.id) else { return };
        let runs = tally.judged() as f64;
        // A route that another feed has taken over is no longer this one's, from now on.
        if tally.served_by_this_feed == 0 && runs - tally.served as f64 <= route.served * runs / 4.0 {
            *route = RouteBaseline::default();
            return;
        }
        route.watched_seconds = (route.watched_seconds + seconds).min(MEMORY_SECONDS);
        let weight = seconds / route.watched_seconds;
        follow(&mut route.served, tally.served_by_this_feed as f64 / runs, weight);
        follow(&mut route.on_time, tally.on_time as f64 / runs, weight);
        follow(&mut route.bare, tally.bare as f64 / runs, weight);
    }

    pub(super) fn keep_routes(&mut self, in_schedule: impl Fn(&str) -> bool) {
        self.routes.retain(|id, _| in_schedule(id));
    }
}
