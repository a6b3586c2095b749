//! Time across and the line's stops down: each run by the timetable, and as it is predicted.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use super::{Spot, line};
use crate::inspect::{InspectedRun, Inspection, RunState, StopCall};
use crate::measure::CallStatus;
use crate::model::Time;
use crate::model::text::printable;

const WIDTH: f64 = 620.0;
const HEIGHT: f64 = 270.0;
/// The edges of the plot.
const LEFT: f64 = 150.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = HEIGHT - 8.0;
const BETWEEN_LABELS: f64 = 15.0;
/// One for each direction and branch.
const MOST_CHARTS: usize = 4;

#[derive(Serialize)]
pub(super) struct Chart {
    title: String,
    width: f64,
    height: f64,
    left: f64,
    top: f64,
    now: f64,
    stops: Vec<Tick>,
    times: Vec<Tick>,
    runs: Vec<RunLines>,
}

#[derive(Serialize)]
struct Tick {
    at: f64,
    label: String,
}

#[derive(Serialize)]
struct RunLines {
    trip: String,
    state: RunState,
    is_lost: bool,
    timetable: String,
    predicted: String,
}

fn calls(run: &InspectedRun) -> Vec<&StopCall> {
    run.stops.iter().filter(|call| call.status != CallStatus::NotOnTrip).collect()
}

/// The stops of the longest run, and how far down each is, from 0 to 1.
struct Axis<'a>(Vec<(&'a StopCall, f64)>);

impl<'a> Axis<'a> {
    /// By distance, or evenly where a stop has no place.
    fn along(run: &'a InspectedRun) -> Self {
        let calls = calls(run);
        let legs: Option<Vec<f64>> =
            calls.array_windows().map(|[a, b]| Some(a.place?.metres_to(b.place?))).collect();
        let legs = legs.filter(|legs| legs.iter().sum::<f64>() > 0.0).unwrap_or(vec![1.0; calls.len() - 1]);
        let (length, mut travelled, mut stops) = (legs.iter().sum::<f64>(), 0.0, Vec::new());
        for (call, leg) in calls.into_iter().zip([0.0].into_iter().chain(legs)) {
            travelled += leg;
            stops.push((call, travelled / length));
        }
        Self(stops)
    }

    /// Those of a run's stops that it has, in the same order. Nothing unless that is most of them.
    fn place<'r>(&self, run: &'r InspectedRun) -> Option<Vec<(&'r StopCall, f64)>> {
        let (own, mut next, mut placed) = (calls(run), 0, Vec::new());
        for &call in &own {
            let is_same = |(stop, _): &(&StopCall, f64)| {
                stop.stop_id == call.stop_id || (stop.name.is_some() && stop.name == call.name)
            };
            if let Some(found) = self.0[next..].iter().position(is_same) {
                placed.push((call, self.0[next + found].1));
                next += found + 1;
            }
        }
        (placed.len() >= 2 && placed.len() * 2 > own.len()).then_some(placed)
    }

    fn ticks(&self) -> Vec<Tick> {
        let mut ticks: Vec<Tick> = Vec::new();
        for (nth, (call, along)) in self.0.iter().enumerate() {
            let (at, is_last) = (y(*along).round(), nth + 1 == self.0.len());
            let has_room = ticks
                .last()
                .is_none_or(|above| at - above.at >= BETWEEN_LABELS && BOTTOM - at >= BETWEEN_LABELS);
            if has_room || is_last {
                ticks.push(Tick { at, label: printable(name_of(call), 22) });
            }
        }
        ticks
    }
}

fn name_of(call: &StopCall) -> &str {
    call.name.as_deref().or(call.stop_id.as_deref()).unwrap_or_default()
}

fn y(along: f64) -> f64 {
    TOP + along * (BOTTOM - TOP)
}

/// The stretch of time that is drawn, in Unix seconds.
struct Span {
    from: i64,
    to: i64,
}

impl Span {
    /// All of the timetable's times and now, and predictions as far as half as much again.
    fn of(inspection: &Inspection) -> Self {
        let calls = || inspection.runs.iter().flat_map(|run| &run.stops);
        let now = inspection.at.unix();
        let scheduled = calls().filter_map(|call| call.scheduled).map(Time::unix).chain([now]);
        let (from, to) = scheduled.minmax().into_option().unwrap_or((now, now));
        let latest = calls().filter_map(|call| call.predicted).map(Time::unix).max().unwrap_or(to);
        Self { from: from - 120, to: latest.clamp(to, to + (to - from) / 2) + 120 }
    }

    fn x(&self, time: Time) -> f64 {
        LEFT + (time.unix() - self.from) as f64 / (self.to - self.from) as f64 * (WIDTH - LEFT)
    }

    fn ticks(&self, inspection: &Inspection) -> Vec<Tick> {
        let steps = [5, 10, 15, 30, 60, 120, 240, 480].map(|minutes| minutes * 60);
        let step = steps.into_iter().find(|step| (self.to - self.from) / step < 8).unwrap_or(86_400);
        let offset = i64::from(inspection.at.in_zone(&inspection.zone).offset().seconds());
        let first = self.from + (-self.from - offset).rem_euclid(step);
        let tick = |time: Time| Tick {
            at: self.x(time).round(),
            label: time.in_zone(&inspection.zone).strftime("%H:%M").to_string(),
        };
        let ticks = (first..self.to).step_by(step as usize).take(8).map(Time::from_unix).map(tick);
        ticks.filter(|tick| tick.at < WIDTH - 16.0).collect()
    }
}

pub(super) fn charts(inspection: &Inspection) -> Vec<Chart> {
    let span = Span::of(inspection);
    let drawable =
        inspection.runs.iter().filter(|run| calls(run).len() >= 2 && run.state != RunState::Cancelled);
    let mut left = drawable.sorted_by_key(|run| Reverse(run.stops.len())).collect_vec();
    let mut charts = Vec::new();
    while charts.len() < MOST_CHARTS && !left.is_empty() {
        let (axis, direction, mut runs) = (Axis::along(left[0]), left[0].direction_id, Vec::new());
        left.retain(|run| {
            let placed = if run.direction_id == direction { axis.place(run) } else { None };
            let Some(placed) = placed else { return true };
            let by = |time: fn(&StopCall) -> Option<Time>| {
                line(
                    placed.iter().filter_map(|(call, along)| Some(Spot::new(span.x(time(call)?), y(*along)))),
                )
            };
            runs.push(RunLines {
                trip: run.trip_id.clone(),
                state: run.state,
                is_lost: run.state.is_lost(),
                timetable: by(|call| call.scheduled),
                predicted: by(|call| call.predicted),
            });
            false
        });
        charts.push(Chart {
            title: format!("Towards {}", axis.0.last().map_or("", |(call, _)| name_of(call))),
            width: WIDTH,
            height: HEIGHT,
            left: LEFT,
            top: TOP,
            now: span.x(inspection.at).round(),
            stops: axis.ticks(),
            times: span.ticks(inspection),
            runs,
        });
    }
    charts
}
