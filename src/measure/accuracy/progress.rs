//! Following a vehicle along its path, always forwards. Where the path passes a place twice, every reading of the
//! fixes is kept until later ones rule it out, and only what all readings agree on is given out.

use super::path::{Path, Projection, SAME_PLACE};
use crate::model::geo::Point;

/// Between fixes that are further apart, too much may have happened.
pub(super) const LONGEST_GAP: i64 = 160;
/// Noise can put a standing vehicle this far back.
const SLIP_METRES: f32 = 50.0;
/// Costs are negative logarithms of likelihood. A reading that is this much dearer than the best is dropped.
const RULED_OUT: f32 = 6.0;
/// Two pasts that lead to one place, and are closer in cost than this, leave the way there unknown.
const TOO_CLOSE_TO_CALL: f32 = 1.0;
const MOST_READINGS: usize = 6;
const MOST_UNDECIDED: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Fix {
    pub time: i64,
    pub along: f32,
}

/// From one fix that is beyond doubt to the next.
pub(super) struct Stretch {
    pub from: Fix,
    pub to: Fix,
}

#[derive(Clone)]
struct Reading {
    cost: f32,
    along: f32,
    /// For each undecided fix; none where it cannot be told.
    trail: Vec<Option<f32>>,
}

#[derive(Default)]
pub(super) struct Progress {
    decided: Option<Fix>,
    undecided_times: Vec<i64>,
    /// Cheapest first.
    readings: Vec<Reading>,
    latest_time: i64,
}

fn cost_of_misfit(place: Projection) -> f32 {
    8.0 * place.misfit * place.misfit
}

impl Progress {
    /// `stop` is where the feed says that the vehicle stands, and `elapsed` the seconds since the trip was due to start.
    pub fn advance(
        &mut self,
        path: &Path,
        point: Point,
        time: i64,
        stop: Option<f32>,
        elapsed: Option<i64>,
    ) -> Vec<Stretch> {
        let places_within = |range| {
            let places = path.project(point, range);
            match stop.filter(|stop| places.iter().any(|place| (place.along - stop).abs() <= SLIP_METRES)) {
                Some(along) => vec![Projection { along, misfit: 0.0 }],
                None => places,
            }
        };
        let seconds = time - std::mem::replace(&mut self.latest_time, time);
        let mut readings = Vec::new();
        if seconds <= LONGEST_GAP && !self.readings.is_empty() {
            let reach = path.top_speed * seconds as f32 + SLIP_METRES;
            let alongs = || self.readings.iter().map(|reading| reading.along);
            let range =
                (alongs().fold(f32::MAX, f32::min) - SLIP_METRES, alongs().fold(0.0, f32::max) + reach);
            readings.extend(
                places_within(range)
                    .into_iter()
                    .filter_map(|place| self.extended(path, place, seconds, reach)),
            );
        }
        if readings.is_empty() {
            // A detour, a gap or a jump: what lies between is not known.
            *self = Self { latest_time: time, ..Self::default() };
            let first = |place: Projection| {
                let lateness = elapsed.map_or(0.0, |elapsed| elapsed as f32 - path.usual_time(place.along));
                let cost = cost_of_misfit(place) + (lateness.abs() / 600.0).min(RULED_OUT / 2.0);
                Reading { cost, along: place.along, trail: vec![Some(place.along)] }
            };
            readings.extend(places_within((0.0, f32::MAX)).into_iter().map(first));
        }
        readings.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let Some(best) = readings.first().map(|reading| reading.cost) else { return Vec::new() };
        readings.iter_mut().for_each(|reading| reading.cost -= best);
        readings.retain(|reading| reading.cost < RULED_OUT);
        readings.truncate(MOST_READINGS);
        self.readings = readings;
        self.undecided_times.push(time);
        self.decide()
    }

    /// The likeliest way to have come to `place`, if there is any.
    fn extended(&self, path: &Path, place: Projection, seconds: i64, reach: f32) -> Option<Reading> {
        let cost_from = |earlier: &Reading| {
            let usual = path.usual_time(place.along) - path.usual_time(earlier.along);
            let haste = (usual - seconds as f32).abs() / (30.0 + seconds as f32 / 2.0);
            earlier.cost + cost_of_misfit(place) + haste.min(RULED_OUT / 2.0)
        };
        let possible =
            || self.readings.iter().filter(|it| (-SLIP_METRES..=reach).contains(&(place.along - it.along)));
        let best = possible().min_by(|a, b| cost_from(a).total_cmp(&cost_from(b)))?;
        let (cost, mut trail) = (cost_from(best), best.trail.clone());
        for rival in possible().filter(|rival| cost_from(rival) < cost + TOO_CLOSE_TO_CALL) {
            for (own, other) in trail.iter_mut().zip(&rival.trail) {
                if !agree(*own, *other) {
                    *own = None;
                }
            }
        }
        trail.push(Some(place.along));
        Some(Reading { cost, along: place.along, trail })
    }

    fn decide(&mut self) -> Vec<Stretch> {
        let mut stretches = Vec::new();
        while let Some(&time) = self.undecided_times.first() {
            let along = self.readings[0].trail[0];
            let is_agreed = self.readings.iter().all(|reading| agree(reading.trail[0], along));
            if !is_agreed && self.undecided_times.len() <= MOST_UNDECIDED {
                break;
            }
            self.undecided_times.remove(0);
            for reading in &mut self.readings {
                reading.trail.remove(0);
            }
            if let (true, Some(along)) = (is_agreed, along) {
                let to = Fix { time, along };
                let from = self.decided.replace(to).filter(|from| time - from.time <= LONGEST_GAP);
                stretches.extend(from.map(|from| Stretch { from, to }));
            }
        }
        stretches
    }
}

fn agree(a: Option<f32>, b: Option<f32>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => (a - b).abs() <= SAME_PLACE,
        _ => a.is_none() && b.is_none(),
    }
}
