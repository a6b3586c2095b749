//! An agency's accuracy over a period, as `replay`, the API and the agency page give it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::{Counts, FEWEST_RUNS, HORIZONS, Measured};
use crate::model::{Agency, AgencyId, FeedKind, rounded};

/// The counts of a period, over all of an agency's feeds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sums {
    pub by_hour_of_day: BTreeMap<i8, Counts>,
    pub by_route: BTreeMap<String, Counts>,
    /// The latest, oldest first.
    pub ghost_ids: Vec<String>,
}

impl Sums {
    pub const MOST_GHOST_IDS: usize = 1000;

    pub fn add(&mut self, measured: Measured) {
        for (hour, counts) in measured.hours {
            *self.by_hour_of_day.entry(hour.hour).or_default() += counts;
        }
        for ((_, route), counts) in measured.routes {
            *self.by_route.entry(route.to_string()).or_default() += counts;
        }
        self.ghost_ids.extend(measured.ghosts.into_iter().map(|(_, id)| id));
        self.ghost_ids.drain(..self.ghost_ids.len().saturating_sub(Self::MOST_GHOST_IDS));
    }

    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.by_hour_of_day.values().for_each(|counts| total += *counts);
        total
    }
}

#[derive(Debug, Serialize)]
pub struct AccuracyReport {
    pub agency: AgencyId,
    pub score: Option<f64>,
    /// Why there is no score.
    pub not_measured: Option<&'static str>,
    pub self_score: Option<f64>,
    pub unobserved: Option<f64>,
    pub runs: i64,
    pub predictions: i64,
    pub buckets: Vec<BucketReport>,
    /// Worst first, and those with no score last.
    pub routes: Vec<RouteReport>,
    pub hours: Vec<HourReport>,
    pub ghost_runs: Option<GhostRuns>,
}

#[derive(Debug, Serialize)]
pub struct BucketReport {
    pub from_seconds: i64,
    pub to_seconds: i64,
    pub predictions: i64,
    pub accurate: i64,
    /// The mean of predicted less actual time, so above zero when vehicles come before they are said to.
    pub bias_seconds: Option<f64>,
    pub spread_seconds: Option<f64>,
}

impl BucketReport {
    pub fn minutes(&self) -> String {
        format!("{} to {} min", self.from_seconds / 60, self.to_seconds / 60)
    }

    /// When vehicles came on average, against their predicted times.
    pub fn vehicles_came(&self) -> String {
        let bias = self.bias_seconds.unwrap_or(0.0);
        if bias == 0.0 {
            return "as predicted".to_owned();
        }
        format!("{} s {}", bias.abs(), if bias > 0.0 { "sooner" } else { "later" })
    }
}

#[derive(Debug, Serialize)]
pub struct RouteReport {
    pub id: String,
    pub score: Option<f64>,
    pub predictions: i64,
    pub runs: i64,
}

#[derive(Debug, Serialize)]
pub struct HourReport {
    pub hour: i8,
    pub score: Option<f64>,
    pub predictions: i64,
}

#[derive(Debug, Serialize)]
pub struct GhostRuns {
    pub count: i64,
    pub of: i64,
    pub trip_ids: Vec<String>,
}

fn why_not_measured(agency: &Agency, total: &Counts) -> &'static str {
    let of_kind = |kind| agency.feeds.iter().filter(move |feed| feed.kind == kind);
    if of_kind(FeedKind::TripUpdates).next().is_none() {
        "there is no trip updates feed, so there are no predictions"
    } else if of_kind(FeedKind::TripUpdates).all(|feed| !feed.settings.measure_accuracy) {
        "`measure_accuracy` is off"
    } else if of_kind(FeedKind::VehiclePositions).next().is_none() {
        "there is no vehicle positions feed, and only positions can show when a vehicle really arrived"
    } else if total.runs == 0 && total.self_runs >= FEWEST_RUNS {
        "the positions showed no arrival; they need the predictions' trip ids, vehicle ids that stay the same, and STOPPED_AT or a schedule to place them on"
    } else {
        "too few runs have been seen to arrive"
    }
}

impl AccuracyReport {
    pub fn of(agency: &Agency, sums: Sums) -> Self {
        let total = sums.total();
        let has_positions =
            total.runs > 0 || agency.feeds.iter().any(|feed| feed.kind == FeedKind::VehiclePositions);
        let if_enough =
            |seconds: Option<f64>| if total.runs >= FEWEST_RUNS { seconds.map(f64::round) } else { None };
        let buckets = HORIZONS.iter().zip(&total.horizons).map(|(horizon, counts)| BucketReport {
            from_seconds: horizon.from,
            to_seconds: horizon.until,
            predictions: counts.predictions,
            accurate: counts.accurate,
            bias_seconds: if_enough(counts.bias()),
            spread_seconds: if_enough(counts.spread()),
        });
        let routes = sums.by_route.into_iter().filter(|(id, counts)| !id.is_empty() && counts.runs > 0);
        let routes = routes.map(|(id, counts)| RouteReport {
            id,
            score: rounded(counts.score()),
            predictions: counts.predictions(),
            runs: counts.runs,
        });
        let worst_first = |it: &RouteReport| {
            (it.score.map_or(i64::MAX, |score| (score * 1e4) as i64), Reverse(it.predictions))
        };
        let hours = sums.by_hour_of_day.iter().filter(|(_, counts)| counts.predictions() > 0);
        Self {
            agency: agency.id.clone(),
            score: rounded(total.score()),
            not_measured: total.score().is_none().then(|| why_not_measured(agency, &total)),
            self_score: rounded(total.self_score()),
            unobserved: if has_positions { rounded(total.unobserved_share()) } else { None },
            runs: total.runs,
            predictions: total.predictions(),
            buckets: buckets.collect(),
            routes: routes.sorted_by_key(worst_first).collect(),
            hours: hours
                .map(|(hour, counts)| HourReport {
                    hour: *hour,
                    score: rounded(counts.score()),
                    predictions: counts.predictions(),
                })
                .collect(),
            ghost_runs: has_positions.then_some(GhostRuns {
                count: total.ghosts,
                of: total.whole_runs,
                trip_ids: sums.ghost_ids,
            }),
        }
    }
}
