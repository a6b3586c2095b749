//! The runs of one poll, as history may count them against the agency.

use super::{FeedWatch, Watch};
use crate::measure::Losses;
use crate::model::{Loss, Reason, RouteRef, State};

pub struct CountedRuns {
    pub routes: Vec<RouteRuns>,
    /// In the order of [`Reason::ALL`].
    pub lost: [u32; Reason::ALL.len()],
}

/// One route's expected runs, over all the agency's feeds of one kind.
#[derive(Clone)]
pub struct RouteRuns<Route = RouteRef> {
    pub route: Route,
    pub expected: u32,
    pub served: u32,
    /// Those that are stale or frozen.
    pub at_a_standstill: u32,
}

impl Watch {
    /// Nothing while a feed that serves the other runs is hidden by a fault of ours, or has yet to be polled.
    pub(super) fn count_runs(&self, slot: usize, losses: Losses) -> Option<CountedRuns> {
        let own = &self.feeds[slot];
        let is_sibling = |it: &&FeedWatch| {
            it.index != own.index && self.agency[it.index].kind == self.agency[own.index].kind
        };
        let siblings = || self.feeds.iter().filter(is_sibling);
        let is_hidden = |it: &FeedWatch| {
            let silence = own.reading.polled_at.since(it.reading.polled_at);
            matches!(it.state, State::Ours | State::Unconfirmed)
                || silence > self.agency[it.index].settings.longest_gap()
        };
        if losses.not_judged_because.is_some() || siblings().any(is_hidden) {
            return None;
        }
        // The runs of a feed that has failed are absent from all the others.
        let absence = siblings().find_map(|it| it.reading.blanket).unwrap_or(Loss::Absent);
        let mut counted = CountedRuns { routes: Vec::new(), lost: Default::default() };
        for tally in losses.tally.routes {
            let mut at_a_standstill = 0;
            for (loss, runs) in tally.lost.iter() {
                let reason = if loss == Loss::Absent { absence.reason() } else { loss.reason() };
                counted.lost[reason as usize] += runs as u32;
                if reason.is_standstill() {
                    at_a_standstill += runs as u32;
                }
            }
            let (expected, served) = (tally.expected as u32, tally.served as u32);
            counted.routes.push(RouteRuns { route: tally.route, expected, served, at_a_standstill });
        }
        Some(counted)
    }
}
