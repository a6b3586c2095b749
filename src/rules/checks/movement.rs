//! A trip or vehicle compared with itself in the poll before.

use super::positions::{point, top_speed};
use super::*;
use crate::model::fingerprint;
use crate::model::geo::{Plane, Point};
use crate::realtime::posix_stamp;

/// GPS error, and the slack of a simplified shape.
const JITTER_METRES: f64 = 300.0;

/// The least and the greatest distance along `shape` at which it passes near `point`. On a loop or an
/// out-and-back shape the two lie far apart, and nothing can be concluded.
fn progress(shape: &[Point], point: Point) -> Option<(f64, f64)> {
    let plane = Plane::around(point);
    let (mut along, mut range) = (0.0, None::<(f64, f64)>);
    for segment in shape.windows(2) {
        if plane.metres_to_segment(segment[0], segment[1]) <= 100.0 {
            let here = along + segment[0].metres_to(point);
            range = Some((range.map_or(here, |range| range.0), here));
        }
        along += segment[0].metres_to(segment[1]);
    }
    range
}

pub static VEHICLE_MOVED_BACKWARDS: Rule = Rule {
    name: "vehicle-moved-backwards",
    fault: "the vehicle went backwards along its trip",
    about: "In mid-run it is two or more stops, or 300 m of shape, behind where it was. Usually it is signed in to the \
            trip in the other direction. Loops, out-and-back shapes and layovers do not count.",
    fix: "Check how vehicles are assigned to trips.",
    needs: &[Need::Timetable, Need::PreviousPoll],
    checks: &[Check::Position(|context, trip, vehicle| {
        let run = trip.run().filter(|run| run.is_mid_run(context.now()) && !trip.keeps_headway)?;
        let before = context.past.sighting(trip).filter(|it| it.run == Some(run.key))?;
        if before.time.zip(posix_stamp(vehicle.timestamp)).is_some_and(|(then, now)| now <= then) {
            return None;
        }
        let timetable = trip.timetable?;
        if let Some((from, to)) = before.sequence.zip(vehicle.current_stop_sequence) {
            let (was, is) = (timetable.position_of(from)?, timetable.position_of(to)?);
            // A late vehicle on its way to the start, or one that has finished, is not on the trip.
            return (is + 2 <= was && is > 0 && was + 1 < timetable.calls.len())
                .then(|| format!("from stop_sequence {from} to {to}"));
        }
        let shape = run.schedule.shape(run.key.trip)?;
        let lost = progress(shape, before.point?)?.0 - progress(shape, point(vehicle)?)?.1;
        (lost > JITTER_METRES).then(|| format!("by {lost:.0} m"))
    })],
    ..WARNING
};

pub static VEHICLE_JUMPED: Rule = Rule {
    name: "vehicle-jumped",
    fault: "the vehicle moved faster than its mode can",
    about: "Between two of its own timestamps it covered more than the limit of `implausible-speed` allows, plus 300 m for GPS error.",
    fix: "Filter bad fixes, and check that two vehicles do not share an id.",
    needs: &[Need::PreviousPoll],
    checks: &[Check::Position(|context, trip, vehicle| {
        let before = context.past.sighting(trip)?;
        let elapsed = Some(posix_stamp(vehicle.timestamp)? - before.time?).filter(|elapsed| *elapsed > 0)?;
        let metres = before.point?.metres_to(point(vehicle)?);
        (metres - JITTER_METRES > top_speed(trip) * elapsed as f64)
            .then(|| format!("{metres:.0} m in {}", seconds(elapsed)))
    })],
    ..WARNING
};

pub static POSITIONS_FROZEN: Rule = Rule {
    name: "positions-frozen",
    fault: "timestamps advance, but the vehicle does not move",
    about: "At least the minimum of vehicles on runs under way have had the very same coordinates for `stale_after`. \
            The feed looks alive, and is not.",
    fix: "Stamp each position with the time of its measurement, and restart its source.",
    explains: &[Loss::Frozen],
    needs_history: true,
    needs: &[Need::Timetable, Need::PreviousPoll, Need::Fresh],
    follows: &[&freshness::STALE_ENTITIES],
    checks: &[Check::Snapshot(Scope::Positions, |context| match POSITIONS_FROZEN.over_lost_runs(context) {
        // After a restart, vehicles that are still frozen have not yet been seen to stand for long.
        Verdict::Pass if context.losses.is_some_and(|losses| losses.tally.moving == 0) => Verdict::Undecided,
        verdict => verdict,
    })],
    ..ERROR
};

pub static UNSTABLE_IDS: Rule = Rule {
    name: "unstable-ids",
    codes: &["P002", "P003"],
    fault: "an id changed in mid-run",
    about: "The entity id, or a trip update's vehicle id, is not what it was a poll ago. Apps lose track of the vehicle.",
    fix: "Derive entity ids from the trip or the vehicle, not from a counter or the time.",
    needs: &[Need::Timetable, Need::PreviousPoll],
    checks: &[Check::Trip(|context, trip| {
        let run = trip.run().filter(|run| run.is_mid_run(context.now()))?;
        let before = context.past.sighting(trip).filter(|it| it.run == Some(run.key))?;
        first_of([
            (before.entity_id != fingerprint(&trip.entity.message.id), "the entity id"),
            (
                before.vehicle_id.zip(trip.vehicle_id()).is_some_and(|(was, is)| was != fingerprint(is)),
                "the vehicle id",
            ),
        ])
    })],
    ..WARNING
};
