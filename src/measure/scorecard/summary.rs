//! The figures that an agency, each of its feeds and each of its days have alike.

use itertools::Itertools;
use serde::Serialize;

use super::{FeedHistory, Window};
use crate::measure::Figures;
use crate::measure::accuracy::Counts;
use crate::model::{Ending, Incident, Metric, Target, rounded, share};

/// What became of a stretch of time.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Availability {
    /// All that is not known to have been out of service: up, down and unknown.
    pub service_seconds: i64,
    pub unknown_seconds: i64,
    pub down_seconds: i64,
    pub up_seconds: i64,
    pub out_of_service_seconds: i64,
    /// The part of the unknown time that was lost to faults of our own.
    pub ours_seconds: i64,
    pub uptime: Option<f64>,
    pub delivered: Option<f64>,
    pub match_rate: Option<f64>,
    pub coverage: Option<f64>,
}

/// How the times of several feeds are made one.
#[derive(Clone, Copy)]
pub(super) struct Scale(f64);

impl Scale {
    pub const ONE_FEED: Self = Self(1.0);

    /// Feeds that ran side by side are averaged, and those that followed each other are added.
    pub fn pooling(figures: &Figures) -> Self {
        Self(share(figures.portion_ms, figures.totals.watched_ms()).unwrap_or(1.0))
    }

    pub fn seconds(self, millis: i64) -> i64 {
        (millis as f64 * self.0 / 1000.0).round() as i64
    }
}

impl Availability {
    pub(super) fn of(figures: &Figures, scale: Scale, length_ms: i64) -> Self {
        let totals = &figures.totals;
        let [up_seconds, down_seconds, out_of_service_seconds, ours_seconds] =
            [totals.up_ms, totals.down_ms, totals.idle_ms, totals.ours_ms]
                .map(|millis| scale.seconds(millis));
        let unknown_seconds = (Scale::ONE_FEED.seconds(length_ms) - scale.seconds(totals.known_ms())).max(0);
        Self {
            service_seconds: up_seconds + down_seconds + unknown_seconds,
            unknown_seconds,
            down_seconds,
            up_seconds,
            out_of_service_seconds,
            ours_seconds,
            uptime: rounded(totals.uptime()),
            delivered: rounded(figures.delivered()),
            match_rate: rounded(totals.match_rate()),
            coverage: rounded(totals.coverage()),
        }
    }

    /// Whether any of the time was judged.
    pub fn is_known(&self) -> bool {
        self.uptime.is_some() || self.out_of_service_seconds > 0
    }

    /// Of the whole stretch.
    pub fn unknown_share(&self) -> f64 {
        share(self.unknown_seconds, self.service_seconds + self.out_of_service_seconds).unwrap_or(1.0)
    }

    /// `delivered`, or where runs cannot be counted, `uptime`.
    pub fn headline(&self) -> Option<(Metric, f64)> {
        let delivered = self.delivered.map(|share| (Metric::Delivered, share));
        delivered.or(self.uptime.map(|share| (Metric::Uptime, share)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub availability: Availability,
    pub age_p50_seconds: Option<i64>,
    pub age_p90_seconds: Option<i64>,
    pub accuracy: Option<f64>,
    pub ghost_share: Option<f64>,
    pub incidents: usize,
    pub median_repair_seconds: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TargetResult {
    pub name: Metric,
    pub target: f64,
    /// Both are absent when the figure is unknown.
    pub value: Option<f64>,
    pub met: Option<bool>,
}

/// Of the incidents that were fixed by the end of the window.
fn median_repair(incidents: &[&Incident], window: &Window) -> Option<u64> {
    let was_fixed = |it: &&&Incident| {
        it.ending() == Some(Ending::Fixed) && it.episode.recovered_at.or(it.closed_at()) <= Some(window.to)
    };
    let repairs =
        incidents.iter().filter(was_fixed).map(|it| it.lasted(window.to).as_secs()).sorted().collect_vec();
    Some(repairs.get(repairs.len() / 2)?.midpoint(repairs[(repairs.len() - 1) / 2]))
}

pub(super) fn accuracy_of<'a>(feeds: impl Iterator<Item = &'a FeedHistory>) -> Counts {
    let mut accuracy = Counts::default();
    feeds.for_each(|feed| accuracy += feed.accuracy);
    accuracy
}

impl Summary {
    pub(super) fn of(
        figures: &Figures,
        scale: Scale,
        accuracy: &Counts,
        incidents: &[&Incident],
        window: &Window,
    ) -> Self {
        Self {
            availability: Availability::of(figures, scale, window.length_ms()),
            age_p50_seconds: figures.ages.quantile(0.5),
            age_p90_seconds: figures.ages.quantile(0.9),
            accuracy: rounded(accuracy.score()),
            ghost_share: rounded(accuracy.ghost_share()),
            incidents: incidents.len(),
            median_repair_seconds: median_repair(incidents, window),
        }
    }

    pub fn value(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Delivered => self.availability.delivered,
            Metric::Uptime => self.availability.uptime,
            Metric::MatchRate => self.availability.match_rate,
            Metric::Coverage => self.availability.coverage,
            Metric::AgeP50Seconds => self.age_p50_seconds.map(|seconds| seconds as f64),
            Metric::AgeP90Seconds => self.age_p90_seconds.map(|seconds| seconds as f64),
            Metric::Accuracy => self.accuracy,
            Metric::GhostShare => self.ghost_share,
            Metric::Incidents => {
                (self.availability.is_known() || self.incidents > 0).then_some(self.incidents as f64)
            }
            Metric::MedianRepairSeconds => self.median_repair_seconds.map(|seconds| seconds as f64),
        }
    }

    pub(super) fn against(&self, targets: &[Target]) -> Vec<TargetResult> {
        let result = |target: &Target| {
            let value = self.value(target.metric);
            let met = value.map(|value| target.is_met_by(value));
            TargetResult { name: target.metric, target: target.limit, value, met }
        };
        targets.iter().map(result).collect()
    }
}
