//! When a run's vehicle reached its stops, from its positions alone. What is in doubt is left unobserved.

use super::path::Path;
use super::progress::{LONGEST_GAP, Progress, Stretch};
use super::run::{Course, FollowedRun, StopName, stamp};
use crate::model::fingerprint;
use crate::model::geo::Point;
use crate::realtime::STOPPED_AT;
use crate::realtime::wire::{VehiclePosition, filled};
use crate::resolve::Mention;

/// A vehicle has arrived this many metres before the stop, so that noise cannot keep a standing one short of it.
const ARRIVES_BEFORE: f32 = 20.0;
/// A vehicle that is so far ahead of the timetable is still on its previous trip, over the same streets.
const EARLIEST_SECONDS: f32 = 15.0 * 60.0;
/// Two vehicles that are further apart are not the cars of one train.
const ONE_TRAIN_METRES: f64 = 400.0;

#[derive(Default)]
pub(super) struct Vehicle {
    id: Option<u64>,
    /// The poll at which it was last seen, where it was, and the time that it gave.
    pub seen_at: Option<i64>,
    point: Option<Point>,
    fix_time: i64,
    /// The stop that it was then said to stand at.
    stood_at: Option<usize>,
    along: Option<f32>,
    progress: Progress,
    /// For how long sound positions have shown no vehicle for a run that was under way.
    pub missing_for: i64,
    /// The vehicle that the predictions name is about, though not on this run.
    pub is_elsewhere: bool,
}

/// One position of a run's vehicle.
pub(super) struct Sighting<'a> {
    pub mention: &'a Mention<'a>,
    pub position: &'a VehiclePosition,
    pub time: i64,
    pub now: i64,
    /// Some feeds say STOPPED_AT of every vehicle, wherever it is.
    pub trusts_status: bool,
}

impl Vehicle {
    pub fn is_on_its_way_to(&self, course: &Course, stop: usize, now: i64) -> bool {
        let Course::Timetabled { path, .. } = course else { return false };
        now - self.fix_time <= LONGEST_GAP && self.along.is_some_and(|along| along < path.stops[stop].along)
    }
}

impl Sighting<'_> {
    fn stands_at(&self, run: &FollowedRun) -> Option<usize> {
        let position = self.position;
        if position.current_status != Some(STOPPED_AT) || !self.trusts_status {
            return None;
        } else if let Course::Stated(_) = run.course {
            return run.stated_stop(StopName::of(position.current_stop_sequence, &position.stop_id));
        }
        let scheduled = self.mention.run()?;
        let (schedule, timetable) = (scheduled.schedule, scheduled.timetable()?);
        let by_sequence = position.current_stop_sequence.and_then(|sequence| timetable.position_of(sequence));
        let call = match filled(&position.stop_id) {
            None => by_sequence,
            Some(id) => {
                let stop = schedule.stop_ids.get(id)?;
                let is_it = |call: &usize| {
                    timetable.calls[*call].stop.is_some_and(|it| schedule.same_place(it, stop))
                };
                let only_visit =
                    || itertools::Itertools::exactly_one((0..timetable.calls.len()).filter(is_it)).ok();
                by_sequence.filter(is_it).or_else(only_visit)
            }
        };
        call.filter(|call| *call < run.stops.len())
    }
}

impl FollowedRun {
    /// Returns the stops that it shows to have been reached, each with the time.
    pub fn sight(&mut self, sighting: &Sighting) -> Vec<(usize, i64)> {
        let Sighting { time, now, .. } = *sighting;
        let (id, point) = (
            sighting.mention.vehicle_id().map(fingerprint),
            sighting.position.position.as_ref().and_then(|it| it.point()),
        );
        let vehicle = &mut self.vehicle;
        let is_apart = vehicle.point.zip(point).is_some_and(|(a, b)| a.metres_to(b) > ONE_TRAIN_METRES);
        if vehicle.seen_at == Some(now) {
            self.is_contested |= is_apart && vehicle.id != id;
            return Vec::new();
        } else if vehicle.id != id {
            // Another vehicle has taken over, and we do not know from where.
            *vehicle = Vehicle { id, ..Vehicle::default() };
        }
        let was_just_seen = vehicle.seen_at.replace(now).is_some_and(|at| now - at <= LONGEST_GAP);
        vehicle.point = point;
        if time <= vehicle.fix_time {
            return Vec::new();
        }
        vehicle.fix_time = time;
        let stands_at = sighting.stands_at(self);
        let has_just_stopped =
            std::mem::replace(&mut self.vehicle.stood_at, stands_at) != stands_at && was_just_seen;
        let mut arrivals = Vec::new();
        match (&self.course, point) {
            (Course::Timetabled { path, start }, Some(point)) => {
                let (stop, elapsed) =
                    (stands_at.map(|stop| path.stops[stop].along), start.map(|start| time - start));
                for stretch in self.vehicle.progress.advance(path, point, time, stop, elapsed) {
                    self.vehicle.along = Some(stretch.to.along);
                    arrivals.extend(crossings(path, &stretch, *start));
                }
            }
            _ if has_just_stopped => arrivals.extend(stands_at.map(|stop| (stop, time))),
            _ => {}
        }
        arrivals.retain(|(stop, time)| {
            let stop = &mut self.stops[*stop];
            let is_new = stop.arrival.is_none() && !stop.is_first;
            stop.arrival = stop.arrival.or(stamp(*time));
            is_new
        });
        if !arrivals.is_empty() {
            self.active_at = now;
        }
        arrivals
    }
}

/// How much of a stretch's time had passed at `mark`. Speed changes from link to link, and timetables are rounded to
/// the minute, so this is halfway between what an even speed and the timetable's speeds would give.
fn part_of_the_time(path: &Path, from: f32, mark: f32, to: f32) -> f32 {
    let by_distance = (mark - from) / (to - from);
    let [at_start, at_mark, at_end] = [from, mark, to].map(|along| path.usual_time(along));
    let by_timetable =
        if at_end - at_start > 1.0 { (at_mark - at_start) / (at_end - at_start) } else { by_distance };
    (by_distance + by_timetable) / 2.0
}

/// The stops that were reached on a stretch.
fn crossings(
    path: &Path,
    &Stretch { from, to }: &Stretch,
    start: Option<i64>,
) -> impl Iterator<Item = (usize, i64)> {
    let first = path.stops.partition_point(|stop| stop.along - ARRIVES_BEFORE <= from.along);
    let reached = path
        .stops
        .iter()
        .enumerate()
        .skip(first)
        .take_while(move |(_, stop)| stop.along - ARRIVES_BEFORE <= to.along);
    reached.filter(|(_, stop)| stop.is_on_path).filter_map(move |(position, stop)| {
        let part = part_of_the_time(path, from.along, stop.along - ARRIVES_BEFORE, to.along);
        let time = from.time + ((to.time - from.time) as f32 * part).round() as i64;
        let is_this_trip = start.is_none_or(|start| {
            let elapsed = (time - start) as f32;
            elapsed >= -180.0 && elapsed >= path.usual_time(stop.along) - EARLIEST_SECONDS
        });
        is_this_trip.then_some((position, time))
    })
}
