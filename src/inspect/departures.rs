//! The departures that a rider at a stop would see.

use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;

use super::scene::Scene;
use super::{InspectedRun, RunState, StopCall, Unmatched};
use crate::measure::CallStatus;
use crate::model::{Reason, Time};

/// All within this time are given, but no fewer and no more than the next two.
const SOON: Duration = Duration::from_mins(60);
const FEWEST: usize = 5;
const MOST: usize = 40;
/// A vehicle that is due stays on the board for a moment.
const JUST_GONE: Duration = Duration::from_secs(30);

#[derive(Serialize)]
pub struct Departure {
    pub time: Time,
    /// `live`, `timetable`, `cancelled` or `skipped`.
    pub shown_as: &'static str,
    pub scheduled: Option<Time>,
    pub delay_seconds: Option<i64>,
    pub stop_id: Option<String>,
    pub trip_id: Option<String>,
    pub route_name: Option<String>,
    pub destination: Option<String>,
    /// Of its run; absent for an extra trip.
    pub state: Option<RunState>,
    /// Whether the trip ends here.
    pub ends_here: bool,
    /// Its place among the runs.
    #[serde(skip)]
    run: Option<usize>,
}

fn of_run(nth: usize, run: &InspectedRun, call: &StopCall, ends_here: bool) -> Option<Departure> {
    let (shown_as, time) = match (run.state, call.status, call.predicted) {
        (RunState::Cancelled | RunState::Lost(Reason::WronglyCancelled), ..) => {
            ("cancelled", call.scheduled?)
        }
        (state, CallStatus::Skipped, _) if state != RunState::Lost(Reason::Stale) => {
            ("skipped", call.scheduled?)
        }
        (RunState::Served, _, Some(predicted)) => ("live", predicted),
        _ => ("timetable", call.scheduled?),
    };
    Some(Departure {
        time,
        shown_as,
        scheduled: call.scheduled,
        delay_seconds: if shown_as == "live" { call.delay_seconds } else { None },
        stop_id: call.stop_id.clone(),
        trip_id: Some(run.trip_id.clone()),
        route_name: Some(run.route_name.clone()),
        destination: run.destination.clone(),
        state: Some(run.state),
        ends_here,
        run: Some(nth),
    })
}

fn of_extra(extra: &Unmatched, call: &StopCall, ends_here: bool) -> Option<Departure> {
    Some(Departure {
        time: call.predicted?,
        shown_as: "live",
        scheduled: None,
        delay_seconds: call.delay_seconds,
        stop_id: call.stop_id.clone(),
        trip_id: extra.trip_id.clone(),
        route_name: extra.route_name.clone(),
        destination: extra.stops.last().and_then(|last| last.name.clone().or(last.stop_id.clone())),
        state: None,
        ends_here,
        run: None,
    })
}

/// Whether the first of these calls has no prediction, and the vehicle is due at a later one by then.
fn is_left_behind(calls: &[&StopCall]) -> bool {
    let next_predicted = calls.iter().find_map(|call| call.predicted);
    calls[0].predicted.is_none()
        && next_predicted.zip(calls[0].scheduled).is_some_and(|(next, own)| next <= own)
}

/// Leaves in `runs` only those that the departures are of, in their order.
pub(super) fn choose(
    scene: &Scene,
    ids: &[Vec<u8>],
    runs: &mut Vec<InspectedRun>,
    unmatched: &[Unmatched],
) -> Vec<Departure> {
    let (ids, now) = (ids.iter().map(|id| Some(scene.text(id))).collect_vec(), scene.main.at);
    let mut all = Vec::new();
    for (nth, run) in runs.iter().enumerate().filter(|(_, run)| run.state != RunState::OnBooking) {
        let calls = run.stops.iter().filter(|call| call.status != CallStatus::NotOnTrip).collect_vec();
        let here = calls.iter().enumerate().filter(|(_, call)| ids.contains(&call.stop_id));
        let to_come =
            here.filter(|(call, _)| run.state != RunState::Served || !is_left_behind(&calls[*call..]));
        all.extend(to_come.filter_map(|(call, it)| of_run(nth, run, it, call + 1 == calls.len())));
    }
    for extra in unmatched.iter().filter(|it| it.is_shown_to_riders) {
        let here = extra.stops.iter().enumerate().filter(|(_, call)| ids.contains(&call.stop_id));
        all.extend(
            here.filter_map(|(call, it)| of_extra(extra, it, call > 0 && call + 1 == extra.stops.len())),
        );
    }
    all.retain(|it| it.time + JUST_GONE >= now);
    // Where nothing leaves, what arrives is all that there is to see.
    if all.iter().any(|it| !it.ends_here) {
        all.retain(|it| !it.ends_here);
    }
    all.sort_by_key(|it| it.time);
    all.truncate(all.partition_point(|it| it.time <= now + SOON).clamp(FEWEST, MOST));
    let mut unchosen = std::mem::take(runs).into_iter().map(Some).collect_vec();
    runs.extend(all.iter().filter_map(|it| unchosen[it.run?].take()));
    all
}
