//! The last hour's arrivals, five minutes at a time, with what it takes to say why predictions were wrong.

use std::ops::AddAssign;

use foldhash::HashMap;

use super::counts::{Comparison, Counts, HORIZONS};
use crate::model::{Time, WrongPrediction};

pub const SLOT_SECONDS: i64 = 300;

/// A run's accurate predictions less its wrong ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Balance {
    overall: i64,
    nearest_horizon: i64,
}

impl Balance {
    pub(super) fn of(counts: &Counts) -> Self {
        let balances = counts.horizons.map(|it| 2 * it.accurate - it.predictions);
        Self { overall: balances.iter().sum(), nearest_horizon: balances[0] }
    }

    pub fn is_mostly_wrong(self) -> bool {
        self.overall < 0 || self.nearest_horizon < 0
    }
}

impl AddAssign for Balance {
    fn add_assign(&mut self, other: Self) {
        self.overall += other.overall;
        self.nearest_horizon += other.nearest_horizon;
    }
}

/// How vehicles kept to the timetable, whatever was predicted. In seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Running {
    arrivals: i64,
    lateness: i64,
    /// From the previous arrival that was seen.
    pub driven: i64,
    pub timetabled: i64,
}

/// When a vehicle reached a stop, and when it was due to.
#[derive(Clone, Copy)]
pub(super) struct TimedArrival {
    pub actual: i64,
    pub due: i64,
}

impl Running {
    pub(super) fn note(&mut self, arrival: TimedArrival, previous: Option<TimedArrival>) {
        self.arrivals += 1;
        self.lateness += (arrival.actual - arrival.due).clamp(-3600, 3600);
        if let Some(previous) = previous {
            self.driven += arrival.actual - previous.actual;
            self.timetabled += arrival.due - previous.due;
        }
    }

    pub fn mean_lateness(&self) -> Option<f64> {
        (self.arrivals > 0).then(|| self.lateness as f64 / self.arrivals as f64)
    }

    /// The time taken between stops, as a share of the timetable's.
    pub fn pace(&self) -> Option<f64> {
        (self.timetabled > 0).then(|| self.driven as f64 / self.timetabled as f64)
    }
}

impl AddAssign for Running {
    fn add_assign(&mut self, other: Self) {
        self.arrivals += other.arrivals;
        self.lateness += other.lateness;
        self.driven += other.driven;
        self.timetabled += other.timetabled;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Slot {
    pub start: Time,
    pub counts: Counts,
    pub runs: HashMap<u64, Balance>,
    pub running: Running,
    /// Predictions in the nearest horizon that were for after the arrival.
    pub nearest_too_late: i64,
    /// Predictions that were the timetable's time to the second, and that were out by whole hours.
    pub on_timetable: i64,
    pub out_by_hours: i64,
    pub example_too_late: Option<WrongPrediction>,
    pub example_too_early: Option<WrongPrediction>,
}

impl Slot {
    /// `describe` is only asked for the few that are kept as examples.
    pub(super) fn note(
        &mut self,
        comparison: Comparison,
        is_accurate: bool,
        due: Option<i64>,
        describe: impl FnOnce() -> WrongPrediction,
    ) {
        let (error, lead) = (comparison.error(), comparison.actual - comparison.said_at);
        self.nearest_too_late += i64::from(lead < HORIZONS[0].until && error > 0);
        self.on_timetable += i64::from(due == Some(comparison.predicted));
        self.out_by_hours += i64::from(error.abs() > 1800 && (error.abs() + 600) % 3600 <= 1200);
        // A few minutes ahead, as when a rider decides whether to leave.
        let is_telling = (180..600).contains(&lead) && error.abs() >= 90;
        if !is_accurate && is_telling {
            let example = if error > 0 { &mut self.example_too_late } else { &mut self.example_too_early };
            example.get_or_insert_with(describe);
        }
    }
}
