//! The counts that are stored, and the figures that follow from them.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;

use jiff::civil::Date;

use crate::model::{Time, share};

/// One of the benchmark's four ranges of time to the actual arrival, in seconds.
pub struct Horizon {
    pub from: i64,
    pub until: i64,
    /// How much before and after the predicted time the vehicle may come.
    pub early: i64,
    pub late: i64,
}

pub const HORIZONS: [Horizon; 4] = [
    Horizon { from: 0, until: 180, early: 30, late: 90 },
    Horizon { from: 180, until: 360, early: 60, late: 150 },
    Horizon { from: 360, until: 600, early: 60, late: 210 },
    Horizon { from: 600, until: 900, early: 90, late: 270 },
];
pub(super) const FURTHEST: i64 = HORIZONS[3].until;

/// A figure that rests on less is not given.
pub const FEWEST_RUNS: i64 = 5;
const FEWEST_PREDICTIONS: i64 = 10;

/// One prediction beside what happened, in Unix seconds.
#[derive(Clone, Copy)]
pub(super) struct Comparison {
    pub said_at: i64,
    pub predicted: i64,
    pub actual: i64,
}

impl Comparison {
    /// Above zero when the vehicle came before the predicted time.
    pub fn error(self) -> i64 {
        self.predicted - self.actual
    }

    /// Its place in [`HORIZONS`], and whether it was accurate.
    pub fn grade(self) -> Option<(usize, bool)> {
        let lead = self.actual - self.said_at;
        let place = HORIZONS.iter().position(|it| (it.from..it.until).contains(&lead))?;
        Some((place, (-HORIZONS[place].late..=HORIZONS[place].early).contains(&self.error())))
    }
}

/// For each prediction, if there are enough of them.
fn mean_of_enough(sum: i64, predictions: i64) -> Option<f64> {
    (predictions >= FEWEST_PREDICTIONS).then(|| sum as f64 / predictions as f64)
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HorizonCounts {
    pub predictions: i64,
    pub accurate: i64,
    /// In seconds, each cut off at a quarter of an hour so that a few wild ones do not drown the rest.
    pub error_sum: i64,
    pub error_squares: i64,
    /// Against the feed's own last prediction.
    pub self_predictions: i64,
    pub self_accurate: i64,
}

impl HorizonCounts {
    pub fn accurate_share(&self) -> Option<f64> {
        mean_of_enough(self.accurate, self.predictions)
    }

    pub fn bias(&self) -> Option<f64> {
        mean_of_enough(self.error_sum, self.predictions)
    }

    /// The standard deviation.
    pub fn spread(&self) -> Option<f64> {
        self.bias()
            .map(|bias| (self.error_squares as f64 / self.predictions as f64 - bias * bias).max(0.0).sqrt())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub horizons: [HorizonCounts; 4],
    /// Those with a scored prediction, and with one that was compared with the last.
    pub runs: i64,
    pub self_runs: i64,
    /// Predictions for the next quarter of an hour, and those whose arrival was never seen.
    pub near: i64,
    pub unobserved: i64,
    /// Runs that were followed from end to end, and those that were never seen as a vehicle.
    pub whole_runs: i64,
    pub ghosts: i64,
}

impl Counts {
    /// The store's columns, in the order of [`Self::values_mut`].
    pub fn columns() -> Vec<String> {
        let names =
            ["predictions", "accurate", "error_sum", "error_squares", "self_predictions", "self_accurate"];
        let by_horizon =
            HORIZONS.iter().flat_map(|horizon| names.map(|name| format!("{name}_{}", horizon.from)));
        by_horizon
            .chain(["runs", "self_runs", "near", "unobserved", "whole_runs", "ghosts"].map(str::to_owned))
            .collect()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut i64> {
        let Self { horizons, runs, self_runs, near, unobserved, whole_runs, ghosts } = self;
        let by_horizon = horizons.iter_mut().flat_map(|it| {
            let HorizonCounts {
                predictions,
                accurate,
                error_sum,
                error_squares,
                self_predictions,
                self_accurate,
            } = it;
            [predictions, accurate, error_sum, error_squares, self_predictions, self_accurate]
        });
        by_horizon.chain([runs, self_runs, near, unobserved, whole_runs, ghosts])
    }

    /// Returns whether it was accurate, unless it is outside the benchmark.
    pub(super) fn add_arrival(&mut self, comparison: Comparison) -> Option<bool> {
        let (place, is_accurate) = comparison.grade()?;
        let (horizon, error) = (&mut self.horizons[place], comparison.error().clamp(-FURTHEST, FURTHEST));
        horizon.predictions += 1;
        horizon.accurate += i64::from(is_accurate);
        horizon.error_sum += error;
        horizon.error_squares += error * error;
        Some(is_accurate)
    }

    pub fn predictions(&self) -> i64 {
        self.horizons.iter().map(|it| it.predictions).sum()
    }

    /// Over all horizons.
    pub fn bias(&self) -> Option<f64> {
        mean_of_enough(self.horizons.iter().map(|it| it.error_sum).sum(), self.predictions())
    }

    fn mean_of(&self, runs: i64, of: impl Fn(&HorizonCounts) -> Option<f64>) -> Option<f64> {
        let sum: Option<f64> = self.horizons.iter().map(of).sum();
        (runs >= FEWEST_RUNS).then_some(sum? / HORIZONS.len() as f64)
    }

    pub fn score(&self) -> Option<f64> {
        self.mean_of(self.runs, HorizonCounts::accurate_share)
    }

    pub fn self_score(&self) -> Option<f64> {
        self.mean_of(self.self_runs, |it| mean_of_enough(it.self_accurate, it.self_predictions))
    }

    pub fn unobserved_share(&self) -> Option<f64> {
        if self.self_runs >= FEWEST_RUNS { share(self.unobserved, self.near) } else { None }
    }

    pub fn ghost_share(&self) -> Option<f64> {
        if self.whole_runs >= FEWEST_RUNS { share(self.ghosts, self.whole_runs) } else { None }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, mut other: Self) {
        self.values_mut().zip(other.values_mut()).for_each(|(sum, value)| *sum += *value);
    }
}

/// One of the agency's own hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LocalHour {
    pub start: Time,
    pub date: Date,
    pub hour: i8,
}

/// What has been counted and not yet handed on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    pub hours: BTreeMap<LocalHour, Counts>,
    /// By date and route id.
    pub routes: BTreeMap<(Date, Arc<str>), Counts>,
    /// When each ended, and its trip id.
    pub ghosts: Vec<(Time, String)>,
}

impl Measured {
    pub fn is_empty(&self) -> bool {
        self.hours.is_empty() && self.routes.is_empty()
    }
}
