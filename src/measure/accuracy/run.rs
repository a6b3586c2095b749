//! One followed run: what the feed has lately said of its stops, and when its vehicle reached them.

use std::num::NonZeroU32;
use std::sync::Arc;

use super::counts::{Comparison, Counts, FURTHEST};
use super::forecast::{self, Said};
use super::path::Path;
use super::vehicle::Vehicle;
use super::waiting::Waiting;
use crate::measure::predictions::Trip;
use crate::model::fingerprint;
use crate::realtime::wire::{Text, filled};
use crate::resolve::Mention;

/// Predictions are kept this far ahead. A stop that the feed puts further off is hardly reached in a quarter of an hour.
const LOOK_AHEAD: i64 = 25 * 60;
/// An arrival may be known only some fixes later.
const KEPT_FOR: i64 = FURTHEST + 4 * 60;
const MOST_STOPS: usize = 500;

#[derive(Clone, Copy, Default)]
pub(super) struct Stop {
    /// In Unix seconds, as is the next.
    pub arrival: Option<NonZeroU32>,
    last_predicted: Option<NonZeroU32>,
    pub is_first: bool,
    is_skipped: bool,
}

/// How the feeds name a stop of a run that has no timetable.
#[derive(Clone, Copy)]
pub(super) struct StopName {
    sequence: Option<u32>,
    id: Option<u64>,
}

impl StopName {
    pub fn of(sequence: Option<u32>, id: &Text) -> Self {
        Self { sequence, id: filled(id).map(fingerprint) }
    }

    fn matches(self, other: Self) -> bool {
        let (ids, sequences) = (self.id.zip(other.id), self.sequence.zip(other.sequence));
        let agrees = ids.is_none_or(|(a, b)| a == b) && sequences.is_none_or(|(a, b)| a == b);
        agrees && (ids.is_some() || sequences.is_some())
    }
}

pub(super) enum Course {
    /// Its stops are the timetable's calls.
    Timetabled { path: Arc<Path>, start: Option<i64> },
    /// Its stops are those that the feed has named, in order of appearance.
    Stated(Vec<StopName>),
}

impl Course {
    pub fn has_the_stops_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Timetabled { path, .. }, Self::Timetabled { path: other, .. }) => {
                path.identity == other.identity
            }
            (Self::Stated(_), Self::Stated(_)) => true,
            _ => false,
        }
    }
}

pub(super) struct FollowedRun {
    pub trip_id: Box<str>,
    pub route: Arc<str>,
    pub course: Course,
    pub stops: Vec<Stop>,
    pub vehicle: Vehicle,
    waiting: Waiting,
    /// The vehicle that the predictions name.
    pub named_vehicle: Option<u64>,
    pub active_at: i64,
    /// Its first predicted time, if it was followed from before then; and its last, as last predicted.
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub forecast_at: i64,
    /// Two trip updates or two vehicles claim it, so nothing can be said.
    pub is_contested: bool,
    has_been_scored: bool,
    has_been_compared: bool,
}

pub(super) fn stamp(time: i64) -> Option<NonZeroU32> {
    u32::try_from(time).ok()?.try_into().ok()
}

fn unix(stamp: Option<NonZeroU32>) -> Option<i64> {
    stamp.map(|time| time.get().into())
}

impl FollowedRun {
    pub fn new(trip_id: String, route: Arc<str>, course: Course, now: i64) -> Self {
        let mut stops = Vec::new();
        if let Course::Timetabled { path, .. } = &course {
            stops.resize(path.stops.len(), Stop::default());
            stops[0].is_first = true;
        }
        Self {
            trip_id: trip_id.into(),
            route,
            course,
            stops,
            vehicle: Vehicle::default(),
            waiting: Waiting::default(),
            named_vehicle: None,
            active_at: now,
            start: None,
            end: None,
            forecast_at: 0,
            is_contested: false,
            has_been_scored: false,
            has_been_compared: false,
        }
    }

    /// The stop that a position names, of a run with no timetable: the first such that has not been reached.
    pub fn stated_stop(&self, name: StopName) -> Option<usize> {
        let Course::Stated(names) = &self.course else { return None };
        names.iter().zip(&self.stops).position(|(known, stop)| known.matches(name) && stop.arrival.is_none())
    }

    /// Takes in a trip update. `trip` must be there if the run is timetabled.
    pub fn hear(
        &mut self,
        mention: &Mention,
        trip: Option<&Trip>,
        now: i64,
        scratch: &mut Vec<(usize, i64)>,
    ) {
        let (is_new, stops) = (self.forecast_at == 0, &mut self.stops);
        let (calls, mut furthest, mut is_whole) = (stops.len(), None, true);
        scratch.clear();
        let mut take = |stops: &mut Vec<Stop>, position: usize, said: Said| {
            let stop = &mut stops[position];
            stop.is_skipped = said == Said::Skipped || (stop.is_skipped && said == Said::Nothing);
            let Said::At(time) = said else { return true };
            if stop.arrival.is_none() && !stop.is_first {
                is_whole = time <= *furthest.get_or_insert(time.max(now) + LOOK_AHEAD);
            }
            stop.last_predicted = stamp(time);
            scratch.extend(is_whole.then_some((position, time)));
            is_whole
        };
        match (&mut self.course, trip) {
            (Course::Timetabled { .. }, Some(trip)) => {
                forecast::by_timetable(mention, trip, calls, |call, said| take(stops, call, said))
            }
            (Course::Timetabled { .. }, None) => return,
            (Course::Stated(names), _) => {
                let mut after = 0;
                for (place, update) in mention.entity.stop_updates().flatten().enumerate().take(MOST_STOPS) {
                    let name = StopName::of(update.stop_sequence, &update.stop_id);
                    let known = (after..names.len()).find(|position| names[*position].matches(name));
                    let position = match known {
                        Some(position) => position,
                        None if names.len() < MOST_STOPS && name.matches(name) => {
                            names.push(name);
                            stops.push(Stop::default());
                            names.len() - 1
                        }
                        None => continue,
                    };
                    after = known.map_or(after, |position| position + 1);
                    stops[position].is_first |= forecast::is_first_stop(&update, place == 0);
                    if !take(stops, position, forecast::as_stated(&update)) {
                        break;
                    }
                }
            }
        }
        let Some((first, last)) = scratch.first().zip(scratch.last()) else { return };
        if is_new {
            self.start = match self.course {
                Course::Timetabled { start: Some(start), .. } => Some(start),
                _ => self.stops[first.0].is_first.then_some(first.1),
            }
            .filter(|start| now <= *start);
        }
        self.end = is_whole.then_some(last.1);
        self.forecast_at = now;
        if last.1 >= now {
            self.active_at = now;
        }
        scratch.retain(|(stop, _)| !self.stops[*stop].is_first && self.stops[*stop].arrival.is_none());
        self.waiting.add(now, scratch);
    }

    /// The last stop before this one that it was seen to reach, and when.
    pub fn arrival_before(&self, stop: usize) -> Option<(usize, i64)> {
        (0..stop).rev().find_map(|earlier| Some((earlier, unix(self.stops[earlier].arrival)?)))
    }

    /// Every prediction of an arrival that has just become known.
    pub fn comparisons(&self, stop: usize, actual: i64) -> impl Iterator<Item = Comparison> {
        let is_scored = !self.is_contested && !self.stops[stop].is_skipped;
        let predictions = self.waiting.of(stop).take_while(move |_| is_scored);
        predictions.map(move |(said_at, predicted)| Comparison { said_at, predicted, actual })
    }

    /// So that each run is counted once.
    pub fn count_once(&mut self, counts: &mut Counts) {
        if counts.predictions() > 0 && !std::mem::replace(&mut self.has_been_scored, true) {
            counts.runs += 1;
        }
    }

    /// Lets go of the oldest forecast if its time is up, or if `is_over`. Gives when it was made, and what is only
    /// known by now: how it compares with the feed's last word, and which of its arrivals were never seen.
    pub fn settle_oldest(&mut self, now: i64, is_over: bool) -> Option<(i64, Counts)> {
        let (said_at, predictions) =
            self.waiting.take_before(if is_over { i64::MAX } else { now - KEPT_FOR })?;
        let mut counts = Counts::default();
        for (position, predicted) in predictions {
            let stop = &self.stops[position];
            let Some(last_word) = unix(stop.last_predicted).filter(|time| *time <= now && !stop.is_skipped)
            else {
                continue;
            };
            if let Some((place, is_accurate)) = (Comparison { said_at, predicted, actual: last_word }).grade()
            {
                counts.horizons[place].self_predictions += 1;
                counts.horizons[place].self_accurate += i64::from(is_accurate);
            }
            let is_still_to_come =
                stop.arrival.is_none() && self.vehicle.is_on_its_way_to(&self.course, position, now);
            if (0..FURTHEST).contains(&(predicted - said_at)) && !is_still_to_come {
                counts.near += 1;
                counts.unobserved += i64::from(stop.arrival.is_none() || self.is_contested);
            }
        }
        if counts.near > 0 && !std::mem::replace(&mut self.has_been_compared, true) {
            counts.self_runs += 1;
        }
        Some((said_at, counts))
    }
}
