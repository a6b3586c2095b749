//! Whether a position shows riders their vehicle, and whether that vehicle moves.

use std::sync::Arc;

use crate::model::geo::{Plane, Point};
use crate::model::{Loss, Time};
use crate::realtime::wire::{VehiclePosition, filled};
use crate::resolve::Run;
use crate::schedule::{Schedule, TripIx};

/// No detour or depot is this far outside the box round a network.
const FAR_AWAY_METRES: f64 = 25_000.0;
/// More than a parked vehicle's fixes wander.
const MOVED_METRES: f64 = 100.0;
const MOVING_FOR_SECONDS: u64 = 300;
/// Roads stray this far from the straight lines between stops.
const CORRIDOR_METRES: f64 = 500.0;

/// The vehicle's coordinates, if it has any. A train may be placed by its stop alone.
pub(super) fn place(position: &VehiclePosition, schedules: &[Arc<Schedule>]) -> Result<Option<Point>, Loss> {
    let names_a_stop = position.current_stop_sequence.is_some() || filled(&position.stop_id).is_some();
    let Some(coordinates) = &position.position else {
        return if names_a_stop { Ok(None) } else { Err(Loss::NoData) };
    };
    let point = coordinates.point().ok_or(Loss::BadCoordinates)?;
    let is_near =
        |schedule: &Arc<Schedule>| schedule.area.is_none_or(|area| area.metres_to(point) <= FAR_AWAY_METRES);
    if schedules.iter().any(is_near) { Ok(Some(point)) } else { Err(Loss::FarAway) }
}

/// A vehicle is not frozen while it waits: at its first stop, for up to an hour, or for a timetabled dwell.
pub(super) fn may_wait_until(run: &Run, point: Point, now: Time) -> Time {
    let start = run.span.map_or(0, |(start, _)| start);
    let Some((timetable, (first, _))) = run.timetable().and_then(|it| Some((it, it.span()?))) else {
        return Time::from_unix(start);
    };
    let first_stop = timetable.calls.first().and_then(|call| run.schedule.stop(call.stop?).position);
    let is_at_first_stop = first_stop.is_some_and(|stop| stop.metres_to(point) <= 2.0 * MOVED_METRES);
    let mut until = if is_at_first_stop { start + 3600 } else { start };
    let moment = |clock: i32| start + i64::from(clock - first);
    for times in (0..timetable.calls.len()).map(|call| timetable.times(call)) {
        if let (Some(arrival), Some(departure)) = (times.arrival, times.departure)
            && departure - arrival >= 120
            && moment(arrival) <= now.unix()
        {
            until = until.max(moment(departure));
        }
    }
    Time::from_unix(until)
}

/// One vehicle, from poll to poll.
#[derive(Clone, Copy)]
pub(super) struct Track {
    point: Point,
    /// Since when its coordinates have been exactly these.
    pub still_since: Time,
    /// Where its last real move ended, or where it was first seen.
    anchor: Point,
    last_move: Option<(Move, Time)>,
}

#[derive(Clone, Copy)]
pub(super) struct Move {
    from: Point,
    to: Point,
}

impl Track {
    pub fn after(before: Option<&Self>, point: Point, now: Time) -> Self {
        let Some(&before) = before else {
            return Self { point, still_since: now, anchor: point, last_move: None };
        };
        if before.point == point {
            return before;
        }
        let mut track = Self { point, still_since: now, ..before };
        if before.anchor.metres_to(point) > MOVED_METRES {
            track.last_move = Some((Move { from: before.anchor, to: point }, now));
            track.anchor = point;
        }
        track
    }

    pub fn recent_move(&self, now: Time) -> Option<Move> {
        let (last, at) = self.last_move?;
        (now.since(at).as_secs() <= MOVING_FOR_SECONDS).then_some(last)
    }
}

impl Move {
    /// Whether it goes forwards on the trip's path, and not back to the depot.
    pub fn is_along(self, schedule: &Schedule, trip: TripIx) -> bool {
        let calls = schedule.timetable(trip).map_or(&[][..], |timetable| timetable.calls);
        let stops: Vec<_> = calls.iter().filter_map(|call| schedule.stop(call.stop?).position).collect();
        let path = schedule.shape(trip).unwrap_or(&stops);
        let here = Plane::around(self.to);
        path.windows(2).any(|leg| {
            let nears_its_end = self.to.metres_to(leg[1]) < self.from.metres_to(leg[1]);
            nears_its_end && here.metres_to_segment(leg[0], leg[1]) <= CORRIDOR_METRES
        })
    }
}
