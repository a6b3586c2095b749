//! The fixes that would help riders most.

use itertools::Itertools;
use serde::Serialize;

use super::{LostShare, RouteCard, Summary};
use crate::measure::Figures;
use crate::model::{Agency, Reason, rounded, share};

const MOST: usize = 3;
/// Of riders' time. What costs less is not worth a meeting's.
const WORTH_FIXING: f64 = 0.002;
/// Realtime that is old or wrong still gives riders something.
const WEIGHT_OF_A_FLAW: f64 = 0.5;
/// The specification's best practice.
const FRESH_SECONDS: i64 = 90;
/// What the best feeds score; no feed can foresee everything.
const GOOD_ACCURACY: f64 = 0.9;
/// A route that delivered less has no realtime to speak of.
const UNTRACKED: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Problem {
    /// Where runs cannot be counted.
    Downtime,
    UntrackedRoutes,
    OldData,
    Inaccurate,
    GhostRuns,
    #[serde(untagged)]
    Lost(Reason),
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Fix {
    pub problem: Problem,
    /// Of the run time, the time, the predictions or the runs, as fits the problem.
    pub share: f64,
    /// The ids of the routes that it is about, if it is about some.
    pub routes: Vec<String>,
}

/// The part of the absent runs that is on routes which the feed leaves out altogether.
fn untracked(lost: &[LostShare], routes: &[RouteCard]) -> Option<Fix> {
    let lost_to = |reason| lost.iter().find(|it| it.reason == Some(reason)).map_or(0.0, |it| it.share);
    let dark =
        routes.iter().filter(|route| route.delivered.is_some_and(|share| share < UNTRACKED)).collect_vec();
    let expected: i64 = routes.iter().map(|route| route.expected_seconds).sum();
    let part = share(dark.iter().map(|route| route.lost_seconds).sum::<i64>(), expected)?;
    // While the whole feed failed, their runs were lost to that like any others.
    let while_working = part * (1.0 - lost_to(Reason::NoFeed) - lost_to(Reason::Stale));
    let share = while_working.clamp(0.0, lost_to(Reason::Absent));
    let fix = Fix {
        problem: Problem::UntrackedRoutes,
        share,
        routes: dark.iter().map(|it| it.id.clone()).collect(),
    };
    (dark.len() < routes.len()).then_some(fix)
}

pub(super) fn fixes(
    agency: &Agency,
    figures: &Figures,
    summary: &Summary,
    lost: &[LostShare],
    routes: &[RouteCard],
) -> Vec<Fix> {
    let fix = |problem, share| Fix { problem, share, routes: Vec::new() };
    let untracked = untracked(lost, routes);
    // Each with what it costs riders.
    let mut candidates = Vec::new();
    for (reason, mut share) in lost.iter().filter_map(|it| Some((it.reason?, it.share))) {
        if reason == Reason::Absent {
            share -= untracked.as_ref().map_or(0.0, |it| it.share);
        }
        candidates.push((share, fix(Problem::Lost(reason), share)));
    }
    candidates.extend(untracked.map(|fix| (fix.share, fix)));
    let (delivered, uptime) = (summary.availability.delivered, summary.availability.uptime);
    if let (None, Some(uptime)) = (delivered, uptime) {
        candidates.push((1.0 - uptime, fix(Problem::Downtime, 1.0 - uptime)));
    }
    let reach = delivered.unwrap_or(1.0);
    // Beyond `stale_after`, old data is already among the losses.
    let feed = agency.feeds.iter().find(|feed| feed.kind.carries_trips());
    let stale_seconds = feed.map(|feed| feed.settings.stale_after.as_secs().cast_signed());
    if let Some(old) = stale_seconds.and_then(|stale| figures.ages.share_between(FRESH_SECONDS, stale)) {
        // A freeze passes through those ages on its way.
        if summary.age_p90_seconds.is_some_and(|age| age > FRESH_SECONDS) && old > 0.1 {
            candidates.push((old * reach * WEIGHT_OF_A_FLAW, fix(Problem::OldData, old)));
        }
    }
    if let Some(score) = summary.accuracy {
        let cost = (GOOD_ACCURACY - score) * reach * WEIGHT_OF_A_FLAW;
        candidates.push((cost, fix(Problem::Inaccurate, 1.0 - score)));
    }
    if let Some(ghosts) = summary.ghost_share {
        candidates.push((ghosts * reach * WEIGHT_OF_A_FLAW, fix(Problem::GhostRuns, ghosts)));
    }
    candidates.retain(|(cost, _)| *cost >= WORTH_FIXING);
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let best = candidates.into_iter().take(MOST);
    best.map(|(_, fix)| Fix { share: rounded(Some(fix.share)).unwrap_or(0.0), ..fix }).collect()
}
