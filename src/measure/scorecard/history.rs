//! What a scorecard is made from. The store reads it, and `replay` adds it up in memory.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::civil::Date;

use super::Window;
use crate::measure::accuracy::Counts;
use crate::measure::{Breakdown, Figures};
use crate::model::{Blame, Doubt, Episode, FeedId, FeedKind, Incident};

/// One agency's, over one window.
#[derive(Clone)]
pub struct History {
    pub window: Window,
    /// Its realtime feeds, former ones too.
    pub feeds: Vec<FeedHistory>,
    /// By route id.
    pub route_accuracy: BTreeMap<String, Counts>,
    /// Any that may bear on the window.
    pub incidents: Vec<Incident>,
}

#[derive(Clone)]
pub struct FeedHistory {
    pub id: FeedId,
    pub kind: FeedKind,
    pub source: String,
    pub figures: Figures,
    pub accuracy: Counts,
    /// Empty for a brief scorecard, as is the next.
    pub days: BTreeMap<Date, Figures>,
    pub breakdown: Breakdown,
}

impl FeedHistory {
    pub fn empty(id: FeedId, kind: FeedKind, source: String) -> Self {
        let (figures, accuracy, days, breakdown) = Default::default();
        Self { id, kind, source, figures, accuracy, days, breakdown }
    }
}

impl History {
    /// Several agencies' as one, for those of their feeds that `is_kept`. Routes are left out, since their ids collide.
    pub fn pooled(window: Window, parts: Vec<History>, is_kept: impl Fn(&FeedId) -> bool) -> Self {
        let (mut feeds, mut incidents) = (Vec::new(), Vec::new());
        for part in parts {
            // Its address may be our typo.
            let is_unproven = |feed: &FeedId| {
                part.incidents.iter().any(|it| it.feed == *feed && it.is_open() && !it.proof.has_passed)
            };
            let counts = |feed: &FeedId| is_kept(feed) && !is_unproven(feed);
            feeds.extend(part.feeds.iter().filter(|feed| counts(&feed.id)).cloned());
            incidents.extend(part.incidents.iter().filter(|it| counts(&it.feed)).cloned());
        }
        let agencies =
            feeds.iter().map(|feed| (feed.kind, feed.id.agency())).unique().counts_by(|(kind, _)| kind);
        for feed in &mut feeds {
            feed.breakdown = Breakdown::default();
            for figures in feed.days.values_mut().chain([&mut feed.figures]) {
                figures.portion_ms /= agencies[&feed.kind] as i64;
            }
        }
        Self { window, feeds, route_accuracy: BTreeMap::new(), incidents }
    }

    pub(super) fn feeds_of(&self, kind: FeedKind) -> impl Iterator<Item = &FeedHistory> + Clone {
        self.feeds.iter().filter(move |feed| feed.kind == kind)
    }

    pub fn figures_of(&self, kind: FeedKind) -> Figures {
        self.feeds_of(kind).map(|feed| feed.figures).sum()
    }

    /// Those that were beyond doubt the agency's, and cost riders something during the window.
    pub(super) fn own_incidents(&self) -> impl Iterator<Item = &Incident> + Clone {
        self.incidents.iter().filter(|incident| {
            let is_inside = |episode: &Episode| {
                let end = episode.recovered_at.or(incident.closed_at());
                episode.opened_at <= self.window.to && end.is_none_or(|end| end > self.window.from)
            };
            incident.blame == Blame::Agency
                && incident.proof.seen_in_service
                && incident.proof.doubt != Some(Doubt::NoWitness)
                && self.window.length_ms() > 0
                && incident.episodes().any(is_inside)
        })
    }
}
