//! Noticing that a feed's accuracy has collapsed: half an hour far below what is usual for it, while its vehicles run
//! as usual.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;

use super::UsualAccuracy;
use crate::measure::accuracy::{Balance, Counts, FEWEST_RUNS, HORIZONS, Running, SLOT_SECONDS, Slot};
use crate::model::{Cause, Collapse, Time, WrongPrediction};
use crate::rules::{Accuracy, Collapsed};

const HALF_AN_HOUR: Duration = Duration::from_mins(30);
/// A prediction is scored up to this long after it was made.
const AFTERMATH: Duration = Duration::from_mins(20);
const SLOTS_KEPT: usize = 12;
/// Below this share of the usual, a slump begins; from the next, it is over.
const COLLAPSED: f64 = 0.5;
const RECOVERED: f64 = 0.65;
/// With fewer, ten good minutes may be luck.
const FEWEST_RUNS_TO_RECOVER_QUICKLY: i64 = 15;
/// Times that are too late in the last minutes make riders miss the vehicle, however good the rest. They alone are
/// a collapse below this share of the usual.
const COLLAPSED_AT_THE_STOP: f64 = 1.0 / 3.0;
/// What a poor slot teaches, so that a collapse does not wear down its own baseline.
const WEIGHT_OF_A_POOR_SLOT: f64 = 0.1;
/// A mean error of fewer seconds leans to neither side.
const SLIGHT_BIAS: f64 = 30.0;

/// A time far below the usual accuracy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AccuracySlump {
    pub since: Time,
    /// It has been called a fault.
    pub is_confirmed: bool,
}

/// Some slots added up.
#[derive(Default)]
struct Window {
    counts: Counts,
    running: Running,
    wrong_runs: usize,
    nearest_too_late: i64,
    on_timetable: i64,
    out_by_hours: i64,
    /// In a third of the slots or more, vehicles were much slower or faster than usual.
    is_often_off_pace: bool,
}

#[derive(Default)]
pub(super) struct AccuracyWatch {
    pub usual: UsualAccuracy,
    pub slump: Option<AccuracySlump>,
    /// Whole ones, oldest first.
    slots: VecDeque<Slot>,
    /// Slots that start before this hold predictions from a time that is not to be judged.
    excused_until: Time,
    verdict: Accuracy,
}

impl AccuracyWatch {
    /// Another fault, or a change of schedule, spoils predictions for a while.
    pub fn excuse(&mut self, now: Time) {
        self.excused_until = now + AFTERMATH;
        self.start_afresh();
        self.verdict = Accuracy::Unknown;
    }

    fn start_afresh(&mut self) {
        self.slump.take_if(|slump| !slump.is_confirmed);
        self.slots.clear();
    }

    /// Takes the slots that are whole.
    pub fn judge(&mut self, slots: &mut Vec<Slot>, now: Time) -> &Accuracy {
        let whole = slots.partition_point(|slot| slot.start.unix() + SLOT_SECONDS <= now.unix());
        for slot in slots.drain(..whole) {
            if slot.start >= self.excused_until && slot.counts.predictions() > 0 {
                self.add(slot);
            }
        }
        if self.slots.back().is_none_or(|latest| now.since(latest.start) > AFTERMATH) {
            self.verdict = Accuracy::Unknown;
        }
        &self.verdict
    }

    fn window(&self, from: Time) -> Window {
        let (mut window, mut runs) = (Window::default(), HashMap::<u64, Balance>::default());
        let slots = || self.slots.iter().filter(|slot| slot.start >= from);
        for slot in slots() {
            window.counts += slot.counts;
            window.running += slot.running;
            window.nearest_too_late += slot.nearest_too_late;
            window.on_timetable += slot.on_timetable;
            window.out_by_hours += slot.out_by_hours;
            slot.runs.iter().for_each(|(run, balance)| *runs.entry(*run).or_default() += *balance);
        }
        window.counts.runs = runs.len() as i64;
        window.wrong_runs = runs.values().filter(|balance| balance.is_mostly_wrong()).count();
        window.is_often_off_pace =
            slots().filter(|slot| self.usual.is_off_pace(&slot.running)).count() * 3 >= slots().count();
        window
    }

    /// The nearest horizon's share of the usual, if its times are too late; scaled to be compared with [`COLLAPSED`].
    fn level_at_the_stop(&self, counts: &Counts) -> Option<f64> {
        if counts.horizons[0].bias()? <= HORIZONS[0].early as f64 {
            return None;
        }
        Some(self.usual.ratio(counts, 1)? * COLLAPSED / COLLAPSED_AT_THE_STOP)
    }

    /// That or the whole score's share, whichever is lower. Nothing while there is no usual score.
    fn level(&self, counts: &Counts) -> Option<f64> {
        let overall = self.usual.score().and(self.usual.ratio(counts, HORIZONS.len()))?;
        Some(self.level_at_the_stop(counts).map_or(overall, |it| it.min(overall)))
    }

    fn add(&mut self, slot: Slot) {
        let (start, end) = (slot.start, slot.start + Duration::from_secs(SLOT_SECONDS.unsigned_abs()));
        if self.slots.back().is_some_and(|latest| start.since(latest.start) > HALF_AN_HOUR) {
            self.start_afresh();
        }
        let level = self.level(&slot.counts).unwrap_or(1.0);
        if level < COLLAPSED {
            self.slump.get_or_insert(AccuracySlump { since: start, is_confirmed: false });
        }
        if self.slump.is_none() {
            self.usual.learn(&slot, if level < RECOVERED { WEIGHT_OF_A_POOR_SLOT } else { 1.0 });
        }
        self.slots.push_back(slot);
        if self.slots.len() > SLOTS_KEPT {
            self.slots.pop_front();
        }
        let Some(slump) = self.slump else {
            let runs = self.window(Time::default()).counts.runs as usize;
            self.usual.most_runs = self.usual.most_runs.max(runs);
            self.verdict = Accuracy::Usual;
            return;
        };
        let mut lately = self.window(slump.since.max(end - Duration::from_mins(10)));
        if slump.is_confirmed && lately.counts.runs < FEWEST_RUNS_TO_RECOVER_QUICKLY {
            lately = self.window(end - HALF_AN_HOUR);
        }
        if self.level(&lately.counts).is_some_and(|level| level >= RECOVERED) {
            self.slump = None;
            self.verdict = Accuracy::Usual;
        } else if end.since(slump.since) < HALF_AN_HOUR {
            self.verdict = Accuracy::Unknown;
        } else if !slump.is_confirmed || level < RECOVERED {
            // The good slots of a recovery would blur the cause, so they leave the verdict as it is.
            self.verdict = self.weigh(slump, end).map_or(Accuracy::Unknown, Accuracy::Collapsed);
        }
    }

    fn weigh(&mut self, slump: AccuracySlump, end: Time) -> Option<Collapsed> {
        // A small agency may need the whole hour to show enough runs.
        let windows = [end - HALF_AN_HOUR, slump.since].map(|from| self.window(from));
        let window = windows.into_iter().find(|window| window.wrong_runs >= FEWEST_RUNS as usize)?;
        let (score, usual_score, cause) = (window.counts.score()?, self.usual.score()?, cause_of(&window));
        if !slump.is_confirmed {
            if self.is_the_running(cause, &window) {
                self.slump = Some(AccuracySlump { since: end, ..slump });
                return None;
            }
            let is_missed_at_the_stop = cause == Cause::Late
                && self.level_at_the_stop(&window.counts).is_some_and(|level| level < COLLAPSED);
            if score >= usual_score * COLLAPSED && !is_missed_at_the_stop {
                return None;
            }
            self.slump = Some(AccuracySlump { is_confirmed: true, ..slump });
        }
        let examples = self.examples(cause, slump.since);
        Some(Collapsed {
            collapse: Collapse { since: slump.since, score, usual_score, examples },
            cause,
            wrong_runs: window.wrong_runs,
            runs: window.counts.runs as usize,
        })
    }

    /// The latest that show the cause.
    fn examples(&self, cause: Cause, since: Time) -> Vec<WrongPrediction> {
        let slots = self.slots.iter().rev().filter(|slot| slot.start >= since);
        let examples = slots.flat_map(|slot| match cause {
            Cause::Late => [&slot.example_too_late, &None],
            Cause::Early => [&slot.example_too_early, &None],
            _ => [&slot.example_too_late, &slot.example_too_early],
        });
        examples.flatten().take(3).cloned().collect()
    }

    /// Whether it is the vehicles that have changed and not the predictions: in snow, in catching up afterwards, on
    /// empty roads, or only seemingly, because their positions have begun to lag.
    fn is_the_running(&self, cause: Cause, window: &Window) -> bool {
        let bias = window.counts.bias().unwrap_or(0.0);
        match (cause, window.running.mean_lateness()) {
            (Cause::WholeHours, _) => false,
            (Cause::Timetable, _) => self.usual.repeats_the_timetable(),
            // Snow and the catching up after it can cancel out over half an hour.
            (Cause::Erratic, Some(_)) if window.is_often_off_pace => true,
            (_, Some(lateness)) => {
                self.usual.is_off_pace(&window.running)
                    || (bias.abs() >= SLIGHT_BIAS && self.usual.lateness_explains(lateness, bias))
            }
            // With no timetable, vehicles that come after their predicted times may always be in snow.
            (_, None) => bias <= -SLIGHT_BIAS,
        }
    }
}

fn cause_of(window: &Window) -> Cause {
    // Further ahead, the ordinary spread of errors hides which way they lean.
    let (all, nearest) = (window.counts.predictions(), window.counts.horizons[0].predictions);
    if window.out_by_hours * 2 >= all {
        Cause::WholeHours
    } else if window.on_timetable * 2 >= all {
        Cause::Timetable
    } else if window.nearest_too_late * 4 >= nearest * 3 {
        Cause::Late
    } else if window.nearest_too_late * 4 <= nearest {
        Cause::Early
    } else {
        Cause::Erratic
    }
}
