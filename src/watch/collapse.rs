//! Noticing that a feed's accuracy has collapsed: half an hour at under half of what is usual for it.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;

use crate::measure::accuracy::{Counts, FEWEST_RUNS, HorizonCounts, SLOT_SECONDS, Slot};
use crate::model::{Cause, Collapse, Time, share};
use crate::rules::{Accuracy, Collapsed};

const HALF_AN_HOUR: Duration = Duration::from_mins(30);
/// A prediction is scored up to this long after it was made.
const AFTERMATH: Duration = Duration::from_mins(20);
const SLOTS_KEPT: usize = 12;
/// A week of service, in slots.
const MEMORY: f64 = 7.0 * 18.0 * 12.0;
/// Below this share of the usual, a slump begins; from the next, it is over.
const COLLAPSED: f64 = 0.5;
const RECOVERED: f64 = 0.65;

/// What is usual for a feed's accuracy. Older counts fade.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsualAccuracy {
    /// For each horizon, the accurate predictions and all of them.
    pub horizons: Vec<(f64, f64)>,
    pub on_timetable: f64,
    pub slots: f64,
    pub most_runs: usize,
    /// Since when it has been far below that, and whether that has been called a fault.
    pub slump: Option<(Time, bool)>,
}

impl UsualAccuracy {
    fn learn(&mut self, slot: &Slot) {
        const FADE: f64 = 1.0 - 1.0 / MEMORY;
        self.horizons.resize(slot.counts.horizons.len(), (0.0, 0.0));
        for ((accurate, all), counts) in self.horizons.iter_mut().zip(&slot.counts.horizons) {
            *accurate = *accurate * FADE + counts.accurate as f64;
            *all = *all * FADE + counts.predictions as f64;
        }
        self.on_timetable = self.on_timetable * FADE + slot.on_timetable as f64;
        self.slots = self.slots * FADE + 1.0;
    }

    fn shares(&self) -> impl Iterator<Item = f64> {
        self.horizons.iter().map(|(accurate, all)| accurate / all.max(1.0))
    }

    /// Nothing until enough has been seen, or if there is not far to fall.
    fn score(&self) -> Option<f64> {
        let is_known = self.slots > 5.5 && self.most_runs >= FEWEST_RUNS as usize;
        let score = self.shares().sum::<f64>() / self.horizons.len().max(1) as f64;
        (is_known && score >= 0.5).then_some(score)
    }

    /// The accurate predictions, as a share of those that would usually be.
    fn ratio(&self, counts: &Counts) -> Option<f64> {
        let expected: f64 =
            self.shares().zip(&counts.horizons).map(|(share, it)| share * it.predictions as f64).sum();
        (expected >= 10.0)
            .then(|| counts.horizons.iter().map(|it| it.accurate).sum::<i64>() as f64 / expected)
    }

    fn repeats_the_timetable(&self) -> bool {
        self.on_timetable * 2.0 >= self.horizons.iter().map(|(_, all)| all).sum()
    }
}

/// Some slots added up.
#[derive(Default)]
struct Window {
    counts: Counts,
    wrong_runs: usize,
    on_timetable: i64,
    out_by_hours: i64,
}

#[derive(Default)]
pub(super) struct AccuracyWatch {
    pub usual: UsualAccuracy,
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
        self.usual.slump.take_if(|(_, is_confirmed)| !*is_confirmed);
        self.slots.clear();
        self.verdict = Accuracy::Unknown;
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
        let (mut window, mut runs) = (Window::default(), HashMap::<u64, i32>::default());
        for slot in self.slots.iter().filter(|slot| slot.start >= from) {
            window.counts += slot.counts;
            window.on_timetable += slot.on_timetable;
            window.out_by_hours += slot.out_by_hours;
            slot.runs.iter().for_each(|(run, balance)| *runs.entry(*run).or_default() += balance);
        }
        window.counts.runs = runs.len() as i64;
        window.wrong_runs = runs.values().filter(|balance| **balance < 0).count();
        window
    }

    fn add(&mut self, slot: Slot) {
        let (start, end) = (slot.start, slot.start + Duration::from_secs(SLOT_SECONDS.unsigned_abs()));
        let is_low =
            self.usual.score().is_some() && self.usual.ratio(&slot.counts).is_some_and(|it| it < COLLAPSED);
        if self.slots.back().is_some_and(|latest| start.since(latest.start) > HALF_AN_HOUR) {
            self.usual.slump.take_if(|(_, is_confirmed)| !*is_confirmed);
            self.slots.clear();
        }
        self.slots.push_back(slot);
        if self.slots.len() > SLOTS_KEPT {
            self.slots.pop_front();
        }
        if is_low {
            self.usual.slump.get_or_insert((start, false));
        }
        let Some((since, is_confirmed)) = self.usual.slump else {
            self.usual.most_runs =
                self.usual.most_runs.max(self.window(Time::default()).counts.runs as usize);
            self.slots.back().into_iter().for_each(|slot| self.usual.learn(slot));
            self.verdict = Accuracy::Usual;
            return;
        };
        let lately = self.window(since.max(end - Duration::from_mins(10)));
        self.verdict = match self.usual.ratio(&lately.counts) {
            Some(ratio) if ratio >= RECOVERED => {
                self.usual.slump = None;
                Accuracy::Usual
            }
            _ if end.since(since) >= HALF_AN_HOUR => self.weigh(since, is_confirmed, end),
            _ => Accuracy::Unknown,
        };
    }

    fn weigh(&mut self, since: Time, is_confirmed: bool, end: Time) -> Accuracy {
        // A small agency may need the whole hour to show enough runs.
        let windows = [end - HALF_AN_HOUR, since].map(|from| self.window(from));
        let enough = windows.into_iter().find(|window| window.wrong_runs >= FEWEST_RUNS as usize);
        let Some((window, usual_score)) = enough.zip(self.usual.score()) else { return Accuracy::Unknown };
        let Some(score) = window.counts.score() else { return Accuracy::Unknown };
        let cause = cause_of(&window);
        if !is_confirmed && (score >= usual_score * COLLAPSED || self.is_the_weather(cause, &window)) {
            return Accuracy::Unknown;
        }
        self.usual.slump = Some((since, true));
        let sides = match cause {
            Cause::Late => 0..1,
            Cause::Early => 1..2,
            _ => 0..2,
        };
        let examples = self
            .slots
            .iter()
            .rev()
            .filter(|slot| slot.start >= since)
            .flat_map(|slot| &slot.examples[sides.clone()]);
        let collapse =
            Collapse { since, score, usual_score, examples: examples.flatten().take(3).cloned().collect() };
        Accuracy::Collapsed(Collapsed {
            collapse,
            cause,
            wrong_runs: window.wrong_runs,
            runs: window.counts.runs as usize,
        })
    }

    /// Snow makes vehicles come after their predicted time. A feed that still tracks them is often right in the last
    /// minutes all the same, and one that never tracked them has not changed.
    fn is_the_weather(&self, cause: Cause, window: &Window) -> bool {
        let nearest = &window.counts.horizons[0];
        let nearest_holds =
            share(nearest.accurate, nearest.predictions) >= self.usual.shares().next().map(|it| it / 4.0);
        let come_after = window.counts.horizons.iter().map(|it| it.error_sum).sum::<i64>() < 0;
        match cause {
            Cause::Timetable => self.usual.repeats_the_timetable(),
            Cause::Early | Cause::Erratic => {
                come_after && (nearest_holds || self.usual.repeats_the_timetable())
            }
            _ => false,
        }
    }
}

fn cause_of(window: &Window) -> Cause {
    let (all, mut errors) = (window.counts.predictions(), HorizonCounts::default());
    for horizon in &window.counts.horizons {
        errors.predictions += horizon.predictions;
        errors.error_sum += horizon.error_sum;
        errors.error_squares += horizon.error_squares;
    }
    match errors.bias().zip(errors.spread()) {
        _ if window.out_by_hours * 2 >= all => Cause::WholeHours,
        _ if window.on_timetable * 2 >= all => Cause::Timetable,
        Some((bias, spread)) if bias >= spread * 0.75 => Cause::Late,
        Some((bias, spread)) if -bias >= spread * 0.75 => Cause::Early,
        _ => Cause::Erratic,
    }
}
