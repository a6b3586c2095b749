//! The runs of one poll, as history may count them against the agency.

use super::{FeedWatch, Watch};
use crate::measure::{Losses, RouteTally};
use crate::model::{Loss, Reason, RouteRef, State};

pub struct CountedRuns {
    pub routes: Vec<RouteRuns>,
    /// In the order of [`Reason::ALL`].
    pub lost: [u32; Reason::ALL.len()],
    /// The expected runs that a current snapshot could have mentioned, and those that one did.
    pub coverage: (u32, u32),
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
    /// The agency's other feeds of the same kind.
    pub(super) fn siblings(&self, slot: usize) -> impl Iterator<Item = &FeedWatch> {
        let own = self.feeds[slot].index;
        self.feeds
            .iter()
            .filter(move |it| it.index != own && self.agency[it.index].kind == self.agency[own].kind)
    }

    /// Whether a feed that may serve the other runs is hidden by a fault of ours, or has yet to be polled.
    pub(super) fn has_hidden_sibling(&self, slot: usize) -> bool {
        self.siblings(slot).any(|it| {
            let silence = self.feeds[slot].reading.polled_at.since(it.reading.polled_at);
            matches!(it.state, State::Ours | State::Unconfirmed)
                || silence > self.agency[it.index].settings.longest_gap()
        })
    }

    pub(super) fn count_runs(&self, slot: usize, mut losses: Losses) -> Option<CountedRuns> {
        let siblings = || self.siblings(slot);
        let is_partial = self.feeds[slot].is_partial() || siblings().any(FeedWatch::is_partial);
        if losses.not_judged_because.is_some() || is_partial || self.has_hidden_sibling(slot) {
            return None;
        }
        for sibling in siblings() {
            let tracks = |route: &RouteTally| sibling.baseline.tracks(&route.route.id);
            losses.tally.leave_out_unseen(tracks);
            losses.tally.charge_strays(&sibling.reading, false, tracks);
        }
        // The runs of a feed that has failed are absent from all the others.
        let absence = siblings().find_map(|it| it.reading.blanket).unwrap_or(Loss::Absent);
        let mut counted = CountedRuns { routes: Vec::new(), lost: Default::default(), coverage: (0, 0) };
        for tally in losses.tally.routes {
            let (expected, served) = (tally.expected as u32, tally.served as u32);
            let (mut at_a_standstill, mut unseen, mut unmentioned) = (0, 0, 0);
            for (loss, runs) in tally.lost.iter() {
                let (loss, runs) = (if loss == Loss::Absent { absence } else { loss }, runs as u32);
                counted.lost[loss.reason() as usize] += runs;
                if loss.reason().is_standstill() {
                    at_a_standstill += runs;
                }
                if matches!(loss, Loss::NoFeed | Loss::StaleFeed) {
                    unseen += runs;
                } else if matches!(loss.reason(), Reason::Absent | Reason::Unmatched | Reason::NoData) {
                    unmentioned += runs;
                }
            }
            counted.coverage.0 += expected - unseen;
            counted.coverage.1 += expected - unseen - unmentioned;
            counted.routes.push(RouteRuns { route: tally.route, expected, served, at_a_standstill });
        }
        Some(counted)
    }
}
