//! What is usual for one feed. This is what the robot learns, and keeps across restarts.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::Time;
use crate::resolve::{Coverage, RouteCoverage};

/// Coverage is averaged over about this long.
const MEMORY_SECONDS: f64 = 86_400.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    /// Until it has, a fault may be our typo.
    pub has_passed: bool,
    pub most_entities: usize,
    /// Set while the feed has been stale since a time when the agency was in service.
    pub stale_in_service: bool,
    routes: BTreeMap<String, RouteHabit>,
    /// Whether `routes` was seen during real service, and not just at night.
    seen_in_service: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct RouteHabit {
    /// The share of its runs that are covered.
    level: f64,
    watched_seconds: f64,
    /// Since when it has had several runs under way and none covered.
    #[serde(skip)]
    silent_since: Option<Time>,
}

impl RouteHabit {
    fn is_covered(&self) -> bool {
        self.level >= 0.2
    }

    fn is_dependable(&self) -> bool {
        self.level >= 0.5 && self.watched_seconds >= 600.0
    }
}

fn is_silent(route: &RouteCoverage) -> bool {
    route.running >= 3 && route.covered == 0
}

impl Habits {
    pub fn knows_routes(&self) -> bool {
        self.seen_in_service && self.routes.values().any(RouteHabit::is_covered)
    }

    /// The routes whose runs count towards being in service, once that is known.
    pub fn covered_routes(&self) -> Option<impl Iterator<Item = &str>> {
        let covered = self.routes.iter().filter(|(_, habit)| habit.is_covered());
        self.knows_routes().then(|| covered.map(|(id, _)| id.as_str()))
    }

    pub fn counts_route(&self, id: &str) -> bool {
        self.routes.get(id).is_some_and(RouteHabit::is_covered)
    }

    /// How many of a route's runs would be covered at its usual level.
    pub fn expected(&self, route: &RouteCoverage) -> f64 {
        self.routes.get(&route.route.id).map_or(0.0, |habit| habit.level * route.running as f64)
    }

    /// For how long a usually covered route has had several runs and none covered.
    pub fn silence(&self, route: &RouteCoverage, now: Time) -> Option<Duration> {
        let habit =
            self.routes.get(&route.route.id).filter(|habit| habit.is_dependable() && is_silent(route))?;
        Some(now.since(habit.silent_since.unwrap_or(now)))
    }

    pub fn note_silences(&mut self, coverage: &Coverage, now: Time) {
        let silent: foldhash::HashSet<_> =
            coverage.routes.iter().filter(|it| is_silent(it)).map(|it| &it.route.id).collect();
        for (id, habit) in &mut self.routes {
            habit.silent_since = silent.contains(id).then(|| habit.silent_since.unwrap_or(now));
        }
    }

    /// Takes in a healthy snapshot that stands for `lasted` of time.
    pub fn learn(&mut self, coverage: &Coverage, lasted: Duration, in_service: bool, now: Time) {
        self.seen_in_service |= in_service && coverage.covered > 0;
        for route in &coverage.routes {
            // A route that has just gone silent must not teach us that silence is usual.
            if self.silence(route, now).is_some_and(|silence| silence < Duration::from_hours(1)) {
                continue;
            }
            let habit = self.routes.entry(route.route.id.clone()).or_default();
            let weight = lasted.as_secs_f64().clamp(0.001, 300.0);
            habit.watched_seconds = (habit.watched_seconds + weight).min(MEMORY_SECONDS);
            habit.level +=
                (route.covered as f64 / route.running as f64 - habit.level) * weight / habit.watched_seconds;
        }
    }

    pub fn keep_routes(&mut self, in_schedule: impl Fn(&str) -> bool) {
        self.routes.retain(|id, _| in_schedule(id));
    }
}
