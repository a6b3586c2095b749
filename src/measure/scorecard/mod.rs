//! An agency's figures for a period. Every command, page, digest and file that gives them has them from here.
//! docs/scorecards.md defines each.

mod details;
mod fixes;
mod history;
mod period;
mod summary;

use itertools::Itertools;
use jiff::civil::Date;
use serde::Serialize;

pub use details::{Day, Details, FeedCard, HorizonCard, IncidentCard, LostShare, RouteCard};
pub use fixes::{Fix, Problem};
pub use history::{FeedHistory, History};
pub use period::{AskedPeriod, Period, Window};
pub use summary::{Availability, Summary, TargetResult};

use self::summary::{Scale, accuracy_of};
use crate::model::text::whole_thousandths;
use crate::model::{Agency, AgencyId, FeedKind, Metric, Target, rounded};

/// Among fewer, a place would say too much about each of the others.
const FEWEST_PEERS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// One row of a table.
    Brief,
    Full,
}

#[derive(Clone, Debug, Serialize)]
pub struct Scorecard {
    pub agency: AgencyId,
    pub name: String,
    /// With the agency's own offset. `to` is the moment after the last that counts.
    pub from: String,
    pub to: String,
    pub first_day: Date,
    pub last_day: Date,
    pub timezone: String,
    /// The kind of feed that the figures are of.
    pub kind: FeedKind,
    #[serde(flatten)]
    pub summary: Summary,
    /// Whether a feed of that kind has failed ever since it was first polled, so that the fault may be in our address.
    pub never_passed: bool,
    pub targets: Vec<TargetResult>,
    /// The share of the other agencies, in percent, that delivered no more.
    pub percentile: Option<usize>,
    /// Absent when nothing is known of the period before.
    pub previous: Option<Previous>,
    #[serde(flatten)]
    pub details: Option<Details>,
    #[serde(skip)]
    pub window: Window,
}

#[derive(Clone, Debug, Serialize)]
pub struct Previous {
    pub first_day: Date,
    pub last_day: Date,
    #[serde(flatten)]
    pub summary: Summary,
}

/// What each agency delivered, of those for which that is known.
pub type Peers = [(AgencyId, f64)];

fn summary_of(kind: FeedKind, history: &History) -> Summary {
    let figures = history.figures_of(kind);
    let incidents = history.own_incidents().filter(|incident| incident.kind == kind).collect_vec();
    let accuracy = accuracy_of(history.feeds_of(kind));
    Summary::of(&figures, Scale::pooling(&figures), &accuracy, &incidents, &history.window)
}

fn percentile(agency: &AgencyId, delivered: f64, peers: &Peers) -> Option<usize> {
    let others = peers.iter().filter(|(other, _)| other != agency).map(|(_, share)| rounded(Some(*share)));
    let (count, no_better) =
        (others.clone().count(), others.filter(|share| *share <= Some(delivered)).count());
    (count >= FEWEST_PEERS).then(|| no_better * 100 / count)
}

impl Scorecard {
    /// `before` is the history of the period before.
    pub fn of(
        agency: &Agency,
        history: &History,
        before: Option<&History>,
        peers: &Peers,
        depth: Depth,
    ) -> Self {
        let (kind, window) = (agency.main_kind(), &history.window);
        let summary = summary_of(kind, history);
        let first_feed = agency.feeds.iter().find(|feed| feed.kind == kind);
        let targets = first_feed.map_or(&Target::USUAL[..], |feed| &feed.settings.targets);
        // Alerts need not change for days.
        let is_age = |metric| matches!(metric, Metric::AgeP50Seconds | Metric::AgeP90Seconds);
        let targets =
            targets.iter().filter(|it| kind.carries_trips() || !is_age(it.metric)).cloned().collect_vec();
        let never_passed =
            history.own_incidents().any(|it| it.kind == kind && it.is_open() && !it.proof.has_passed);
        let mut details = (depth == Depth::Full).then(|| Details::of(agency, history, &summary));
        if never_passed && let Some(details) = &mut details {
            details.fixes.clear();
        }
        let ranked = if never_passed { None } else { summary.availability.delivered };
        let previous = before.map(|before| Previous {
            first_day: before.window.period.first,
            last_day: before.window.period.last,
            summary: summary_of(kind, before),
        });
        Self {
            agency: agency.id.clone(),
            name: agency.name.clone(),
            from: window.from.with_offset(&window.zone),
            to: window.to.with_offset(&window.zone),
            first_day: window.period.first,
            last_day: window.period.last,
            timezone: window.zone.iana_name().unwrap_or("UTC").to_owned(),
            kind,
            never_passed,
            targets: summary.against(&targets),
            percentile: ranked.and_then(|own| percentile(&agency.id, own, peers)),
            previous: previous.filter(|previous| previous.summary.availability.is_known()),
            details,
            summary,
            window: window.clone(),
        }
    }

    /// The figure that the agency is known by, unless that may be of the wrong address.
    pub fn headline(&self) -> Option<(Metric, f64)> {
        if self.never_passed { None } else { self.summary.availability.headline() }
    }

    /// The targets that were met, and those that could be judged.
    pub fn targets_met(&self) -> (usize, usize) {
        let judged = self.targets.iter().filter_map(|target| target.met);
        (judged.clone().filter(|met| *met).count(), judged.count())
    }

    /// [`Self::change`], between the two figures as people are shown them.
    pub fn change_in_points(&self) -> Option<f64> {
        let before = self.previous.as_ref()?.summary.availability.delivered?;
        Some((whole_thousandths(self.summary.availability.delivered?) - whole_thousandths(before)) / 10.0)
    }

    /// Of `delivered`, since the period before.
    pub fn change(&self) -> Option<f64> {
        let before = self.previous.as_ref()?.summary.availability.delivered?;
        rounded(Some(self.summary.availability.delivered? - before))
    }
}
