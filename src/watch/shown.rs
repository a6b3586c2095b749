//! What one poll showed, and what that adds to history for as long as it holds.

use std::sync::Arc;

use super::Judged;
use super::counted_runs::RouteRuns;
use crate::measure::{Breakdown, Figures};
use crate::model::{Reason, RouteRef, RuleId, State, share};

/// A stamp from years ago must not overflow the sums.
const OLDEST_AGE_SECONDS: i64 = 7 * 86_400;

#[derive(Clone, Default)]
pub(super) struct Shown {
    response_ms: Option<u32>,
    age_seconds: Option<u32>,
    /// Checked and matched ids.
    trips: (u32, u32),
    /// Running and covered runs.
    coverage: (u32, u32),
    /// None where runs could not be counted.
    routes: Vec<RouteRuns<Arc<RouteRef>>>,
    lost: [u32; Reason::ALL.len()],
    /// Each with whether its finding was critical.
    rules: Vec<(RuleId, bool)>,
}

impl Shown {
    /// `keep` gives the form in which a route is held.
    pub fn of(judged: &mut Judged, mut keep: impl FnMut(RouteRef) -> Arc<RouteRef>) -> Self {
        let judgement = &judged.judgement;
        let mut shown = Self::default();
        if judgement.has_snapshot {
            shown.response_ms = judged.took.and_then(|took| took.as_millis().try_into().ok());
        }
        if judged.outcome.state == State::OutOfService {
            return shown;
        }
        shown.age_seconds = judgement.data_age_seconds.map(|age| age.min(OLDEST_AGE_SECONDS) as u32);
        if let Some(trips) = &judgement.trips {
            shown.trips = (trips.checked as u32, trips.checked.saturating_sub(trips.unknown) as u32);
        }
        shown.rules = judgement.findings.iter().map(|it| (it.rule.clone(), it.is_critical())).collect();
        if let Some(runs) = judged.runs.take() {
            shown.lost = runs.lost;
            shown.coverage = runs.coverage;
            shown.routes.reserve_exact(runs.routes.len());
            for RouteRuns { route, expected, served, at_a_standstill } in runs.routes {
                shown.routes.push(RouteRuns { route: keep(route), expected, served, at_a_standstill });
            }
        }
        shown
    }

    /// Negative `millis` take it back. Likewise the next.
    pub fn add_to(&self, figures: &mut Figures, millis: i64) {
        let held = |count: u32| i64::from(count) * millis;
        let totals = &mut figures.totals;
        if let Some(response) = self.response_ms {
            totals.answered_ms += millis;
            totals.response_weighted += held(response);
        }
        if let Some(age) = self.age_seconds {
            totals.aged_ms += millis;
            totals.age_weighted += held(age);
            figures.ages.add(age.into(), millis);
        }
        totals.checked_ms += held(self.trips.0);
        totals.matched_ms += held(self.trips.1);
        totals.running_ms += held(self.coverage.0);
        totals.covered_ms += held(self.coverage.1);
        if !self.routes.is_empty() {
            figures.counted_ms += millis;
            totals.expected_ms += held(self.routes.iter().map(|it| it.expected).sum());
            totals.served_ms += held(self.routes.iter().map(|it| it.served).sum());
            figures.lost_ms.iter_mut().zip(self.lost).for_each(|(sum, runs)| *sum += held(runs));
        }
    }

    pub fn add_to_breakdown(&self, breakdown: &mut Breakdown, millis: i64) {
        for runs in &self.routes {
            let time = match breakdown.routes.get_mut(&runs.route.id) {
                Some(time) => time,
                None => breakdown.routes.entry(runs.route.id.clone()).or_default(),
            };
            time.name.clone_from(&runs.route.name);
            time.expected_ms += i64::from(runs.expected) * millis;
            time.served_ms += i64::from(runs.served) * millis;
        }
        for (rule, is_critical) in &self.rules {
            let time = breakdown.rules.entry(rule.clone()).or_default();
            time.found_ms += millis;
            time.critical_ms += i64::from(*is_critical) * millis;
        }
    }

    /// Runs that stand still look served for some minutes. This takes them as lost in the share that `later` shows.
    pub fn learn_of_standstill(&mut self, later: &Self) {
        let standing_share = |routes: &[RouteRuns<Arc<RouteRef>>]| {
            let standing: u32 = routes.iter().map(|it| it.at_a_standstill).sum();
            share(standing, standing + routes.iter().map(|it| it.served).sum::<u32>())
        };
        let Some(overall) = standing_share(&later.routes) else { return };
        let is_frozen = later.lost[Reason::Frozen as usize] > later.lost[Reason::Stale as usize];
        let reason = if is_frozen { Reason::Frozen } else { Reason::Stale };
        for runs in &mut self.routes {
            let same_route = later.routes.iter().find(|it| it.route.id == runs.route.id);
            let part = same_route.and_then(|it| standing_share(std::slice::from_ref(it))).unwrap_or(overall);
            let standing = (f64::from(runs.served + runs.at_a_standstill) * part).round() as u32;
            let newly = standing.saturating_sub(runs.at_a_standstill);
            runs.served -= newly;
            runs.at_a_standstill += newly;
            self.lost[reason as usize] += newly;
        }
        // A feed that has stopped as a whole cannot list the runs that have begun since.
        if later.lost[Reason::Absent as usize] == 0 {
            self.lost[reason as usize] += std::mem::take(&mut self.lost[Reason::Absent as usize]);
        }
    }
}
