//! One agency's history, added up in memory as the store would.

use std::collections::BTreeMap;

use crate::measure::accuracy::{Counts, Measured};
use crate::measure::scorecard::{FeedHistory, History, Window};
use crate::model::{Agency, FeedIndex, FeedKind, Incident};
use crate::watch::{HistoryLog, Judged, NewHistory};

pub(super) struct VirtualHistory {
    /// One for each feed.
    feeds: Vec<(HistoryLog, FeedHistory)>,
    route_accuracy: BTreeMap<String, Counts>,
}

fn add(history: &mut FeedHistory, new: NewHistory) {
    for (date, figures) in new.days {
        history.figures += *figures;
        *history.days.entry(date).or_default() += *figures;
    }
    new.breakdowns.values().for_each(|breakdown| history.breakdown += breakdown);
}

impl VirtualHistory {
    pub fn new(agency: &Agency) -> Self {
        let feeds = agency.feeds.iter().map(|feed| {
            (
                HistoryLog::new(agency, feed),
                FeedHistory::empty(feed.id.clone(), feed.kind, feed.source.shown.clone()),
            )
        });
        Self { feeds: feeds.collect(), route_accuracy: BTreeMap::new() }
    }

    pub fn enter(&mut self, agency: &Agency, judged: &mut Judged) {
        let (log, history) = &mut self.feeds[judged.feed.0];
        if history.kind != FeedKind::Schedule {
            log.enter(judged, &agency.secrets);
            log.take_if_due(judged.at).into_iter().for_each(|new| add(history, new));
        }
    }

    pub fn add_accuracy(&mut self, feed: FeedIndex, measured: &Measured) {
        measured.hours.values().for_each(|counts| self.feeds[feed.0].1.accuracy += *counts);
        for ((_, route), counts) in &measured.routes {
            *self.route_accuracy.entry(route.to_string()).or_default() += *counts;
        }
    }

    pub fn finish(self, window: Window, incidents: Vec<Incident>) -> History {
        let realtime = self.feeds.into_iter().filter(|(_, history)| history.kind != FeedKind::Schedule);
        let feeds = realtime.map(|(mut log, mut history)| {
            add(&mut history, log.take_all());
            history
        });
        History { window, feeds: feeds.collect(), route_accuracy: self.route_accuracy, incidents }
    }
}
