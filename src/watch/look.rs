//! One poll kept whole, with what became of each run, for someone who is looking into the feed.

use std::sync::Arc;

use bytes::Bytes;
use jiff::tz::TimeZone;

use super::{Judged, Watch};
use crate::measure::{ListedRun, Losses};
use crate::model::{FeedIndex, Poll, Time};
use crate::resolve::Resolver;

pub struct Look {
    pub feed: FeedIndex,
    pub at: Time,
    pub zone: TimeZone,
    /// Absent when the fetch failed.
    pub body: Option<Bytes>,
    pub resolver: Arc<Resolver>,
    pub age_seconds: Option<i64>,
    /// Its critical finding, in words.
    pub problem: Option<String>,
    /// Those under way; absent without a timetable.
    pub runs: Option<Vec<ListedRun>>,
    /// Why there are no runs, or why one that is absent says nothing against the feed.
    pub caveat: Option<&'static str>,
}

impl Watch {
    /// From now on, each judged poll of a realtime feed comes with a [`Look`], or no longer does.
    pub fn give_looks(&mut self, is_wanted: bool) {
        self.gives_looks = is_wanted;
    }

    pub(super) fn look(&self, slot: usize, poll: &Poll, judged: &Judged, losses: Option<&Losses>) -> Look {
        let critical = judged.judgement.findings.iter().find(|finding| finding.is_critical());
        let resolver = &self.feeds[slot].resolver;
        let no_timetable = || {
            let in_schedule = || resolver.schedules.iter().find_map(|schedule| schedule.timetable_gap());
            self.schedule_gap(poll.at).or_else(in_schedule).or(Some("our clock is in doubt"))
        };
        let hidden =
            self.has_hidden_sibling(slot).then_some("we cannot see another of the agency's feeds just now");
        Look {
            feed: judged.feed,
            at: poll.at,
            zone: self.zone(),
            // A copy, since the response holds a part of the memory for polls.
            body: poll.outcome.as_deref().ok().map(Bytes::copy_from_slice),
            resolver: Arc::clone(resolver),
            age_seconds: judged.judgement.age_seconds,
            problem: critical.map(|finding| finding.message.clone()),
            runs: losses.and_then(|losses| losses.tally.listed_runs()),
            caveat: losses.map_or_else(no_timetable, |losses| losses.not_judged_because.or(hidden)),
        }
    }
}
