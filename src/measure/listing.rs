//! The runs of a tally one by one, for someone who is looking into a feed.

use super::Tally;
use crate::model::Loss;
use crate::resolve::RunKey;
use crate::schedule::RouteIx;

/// A run that is under way by the timetable.
#[derive(Clone, Copy, Debug)]
pub struct ListedRun {
    /// Of the first of its twins.
    pub key: RunKey,
    pub fate: Fate,
    pub(super) route: RouteIx,
    pub(super) is_exactly_on_time: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Served,
    /// By a trip update, or by a NO_SERVICE alert.
    Cancelled,
    Lost(Loss),
}

impl Tally {
    /// Some losses are only found for a route as a whole. This lays them on the runs that they fit.
    pub fn listed_runs(&self) -> Option<Vec<ListedRun>> {
        let mut runs = self.listed.clone()?;
        runs.sort_by_key(|run| (run.key.schedule, run.route));
        for runs in runs.chunk_by_mut(|a, b| (a.key.schedule, a.route) == (b.key.schedule, b.route)) {
            let key = (runs[0].key.schedule, runs[0].route);
            let Ok(at) = self.routes.binary_search_by_key(&key, |route| route.key) else { continue };
            for (loss, count) in self.routes[at].lost.iter() {
                let fits = |run: &&mut ListedRun| match loss {
                    Loss::OldData => run.fate == Fate::Served,
                    Loss::Timetable => run.fate == Fate::Served && run.is_exactly_on_time,
                    _ => run.fate == Fate::Lost(Loss::Absent),
                };
                let unplaced =
                    count.saturating_sub(runs.iter().filter(|run| run.fate == Fate::Lost(loss)).count());
                runs.iter_mut().filter(fits).take(unplaced).for_each(|run| run.fate = Fate::Lost(loss));
            }
        }
        Some(runs)
    }
}
