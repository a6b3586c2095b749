//! What is usual for a feed's accuracy, and for the running of its vehicles. Older counts fade.

use crate::measure::accuracy::{Counts, FEWEST_RUNS, HORIZONS, Running, Slot};

/// A week of service, in slots.
const MEMORY: f64 = 7.0 * 18.0 * 12.0;
/// Half an hour, in slots.
const SHORT_MEMORY: f64 = 6.0;
/// Between stops, vehicles take this share of their usual time when the roads are as usual.
const USUAL_PACE: std::ops::Range<f64> = 0.85..1.2;
/// A fleet's mean lateness wanders by this many seconds from one half hour to the next.
const LATENESS_WANDERS: f64 = 75.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsualAccuracy {
    /// For each horizon, the accurate predictions and all of them.
    pub horizons: Vec<(f64, f64)>,
    pub on_timetable: f64,
    pub slots: f64,
    pub most_runs: usize,
    /// Seconds that vehicles took between stops, and that the timetable gave them.
    pub driven: f64,
    pub timetabled: f64,
    /// Vehicles' mean lateness in seconds, over the long memory and the short.
    pub lateness: f64,
    pub recent_lateness: f64,
}

impl UsualAccuracy {
    pub(super) fn learn(&mut self, slot: &Slot, weight: f64) {
        let add = |sum: &mut f64, value: i64| *sum += (value as f64 - *sum / MEMORY) * weight;
        self.horizons.resize(HORIZONS.len(), (0.0, 0.0));
        for ((accurate, all), counts) in self.horizons.iter_mut().zip(&slot.counts.horizons) {
            add(accurate, counts.accurate);
            add(all, counts.predictions);
        }
        add(&mut self.on_timetable, slot.on_timetable);
        add(&mut self.slots, 1);
        add(&mut self.driven, slot.running.driven);
        add(&mut self.timetabled, slot.running.timetabled);
        if let Some(lateness) = slot.running.mean_lateness() {
            self.lateness += (lateness - self.lateness) * weight / self.slots;
            self.recent_lateness += (lateness - self.recent_lateness) * weight / self.slots.min(SHORT_MEMORY);
        }
    }

    fn shares(&self) -> impl Iterator<Item = f64> {
        self.horizons.iter().map(|(accurate, all)| accurate / all.max(1.0))
    }

    /// Nothing until enough has been seen, or if there is not far to fall.
    pub(super) fn score(&self) -> Option<f64> {
        let is_known = self.slots > SHORT_MEMORY - 0.5 && self.most_runs >= FEWEST_RUNS as usize;
        let score = self.shares().sum::<f64>() / HORIZONS.len() as f64;
        (is_known && score >= 0.5).then_some(score)
    }

    /// The score of so many horizons, from the nearest on, as a share of the usual. Any with few predictions is left out.
    pub(super) fn ratio(&self, counts: &Counts, horizons: usize) -> Option<f64> {
        let (mut now, mut usually) = (0.0, 0.0);
        for (usual, horizon) in self.shares().zip(&counts.horizons).take(horizons) {
            if let Some(share) = horizon.accurate_share() {
                now += share;
                usually += usual;
            }
        }
        (usually > 0.0).then(|| now / usually)
    }

    pub(super) fn repeats_the_timetable(&self) -> bool {
        self.on_timetable * 2.0 >= self.horizons.iter().map(|(_, all)| all).sum()
    }

    pub(super) fn is_off_pace(&self, running: &Running) -> bool {
        let usual = if self.timetabled > 0.0 { self.driven / self.timetabled } else { 1.0 };
        running.pace().is_some_and(|pace| !USUAL_PACE.contains(&(pace / usual)))
    }

    /// Whether vehicles have become so much later, or earlier, that it accounts for half of the predictions' `bias`.
    pub(super) fn lateness_explains(&self, lateness: f64, bias: f64) -> bool {
        let shift = if bias < 0.0 {
            // Delays can build up for hours before predictions suffer.
            lateness - self.recent_lateness.min(self.lateness)
        } else {
            self.recent_lateness - lateness
        };
        shift >= LATENESS_WANDERS.max(bias.abs() / 2.0)
    }
}
