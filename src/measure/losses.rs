//! One poll's losses, set against what is usual for the feed.

use super::Tally;
use crate::model::{Loss, RouteRef, Time};

pub struct Losses {
    pub tally: Tally,
    /// Set when clearly more runs are lost than is usual.
    pub excess: Option<Excess>,
    /// Why no excess is looked for, if none is.
    pub not_judged_because: Option<&'static str>,
    /// The kinds of unmatched trip that have taken the place of at least the minimum of usually served runs.
    pub displacing: Vec<Loss>,
    /// Whether nothing is amiss, nor under suspicion.
    pub is_normal: bool,
    /// Whether the poll shows what is usual, if no rule objects.
    pub teaches: bool,
    pub has_baseline: bool,
    /// In thin service, until enough runs have gone by with none served.
    pub rests_on_too_few_runs: bool,
    /// Whether the agency's other feeds serve every run that this one usually does.
    pub is_covered_elsewhere: bool,
    /// Of the agency's usually served runs: those that are this feed's to serve, and those that it has lost.
    pub portion: f64,
    pub share: f64,
    /// The routes that are losing, worst first.
    pub routes: Vec<RouteRef>,
}

#[derive(Clone, Copy, Debug)]
pub struct Excess {
    /// The reason that lost the most runs.
    pub loss: Loss,
    pub extent: Extent,
    /// How many more runs are lost than is usual.
    pub runs: usize,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    /// The feed serves no run.
    Everything,
    Widespread,
    /// A few routes have none served.
    Routes,
}

impl Losses {
    pub fn lost_to(&self, loss: Loss) -> usize {
        self.tally.routes.iter().map(|route| route.lost[loss]).sum()
    }

    pub fn served_by_this_feed(&self) -> usize {
        self.tally.routes.iter().map(|route| route.served_by_this_feed).sum()
    }

    pub fn expected(&self) -> usize {
        self.tally.routes.iter().map(|route| route.expected).sum()
    }
}
