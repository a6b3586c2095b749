//! The last hour's arrivals, five minutes at a time, with what it takes to say why predictions were wrong.

use foldhash::HashMap;

use super::counts::{Comparison, Counts};
use crate::model::{Time, WrongPrediction};

pub const SLOT_SECONDS: i64 = 300;

#[derive(Clone, Debug, Default)]
pub struct Slot {
    pub start: Time,
    pub counts: Counts,
    /// For each run, its accurate predictions less its wrong ones.
    pub runs: HashMap<u64, i32>,
    /// Predictions that were the timetable's time to the second, and that were out by whole hours.
    pub on_timetable: i64,
    pub out_by_hours: i64,
    /// One that was too late, and one that was too early.
    pub examples: [Option<WrongPrediction>; 2],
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
        let error = comparison.error();
        self.on_timetable += i64::from(due == Some(comparison.predicted));
        self.out_by_hours += i64::from(error.abs() > 1800 && (error.abs() + 600) % 3600 <= 1200);
        // A few minutes ahead, as when a rider decides whether to leave.
        let is_telling = (180..600).contains(&(comparison.actual - comparison.said_at)) && error.abs() >= 90;
        if !is_accurate && is_telling {
            self.examples[usize::from(error < 0)].get_or_insert_with(describe);
        }
    }
}
