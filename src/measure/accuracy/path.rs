//! A trip's way over the ground, with how far along it each stop is. Distances are in metres.
//! It is searched from its start: a path is seldom in the cache, where that is quicker than halving.

use crate::model::fingerprint;
use crate::model::geo::{Plane, Point};
use crate::schedule::{Schedule, Timetable, TripIx};

/// A fix may be this far from a shape: its noise, the width of the road, and the shape's own error.
const BESIDE_A_SHAPE: f32 = 60.0;
/// Roads stray this far from the straight line between two stops, or a third of its length.
const BESIDE_A_LINE: f32 = 150.0;
/// A stop further than this from the shape cannot be placed on it.
const STOP_BESIDE: f32 = 100.0;
/// Places this close along the path are one.
pub(super) const SAME_PLACE: f32 = 30.0;
/// Placing the stops takes time and memory for each pair of a stop and a segment.
const MOST_PAIRS: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Vertex {
    east: f32,
    north: f32,
    along: f32,
}

#[derive(Clone, Copy)]
pub(super) struct PlacedStop {
    pub along: f32,
    /// Seconds after the trip's start, by the timetable that the path was first made for.
    usual_time: f32,
    /// False for one that is far from the shape, or has no coordinates.
    pub is_on_path: bool,
}

/// Where a fix may be.
#[derive(Clone, Copy)]
pub(super) struct Projection {
    pub along: f32,
    /// Its distance from the path, as a share of what is allowed.
    pub misfit: f32,
}

pub(super) struct Path {
    plane: Plane,
    vertices: Box<[Vertex]>,
    /// One for each call.
    pub stops: Box<[PlacedStop]>,
    follows_shape: bool,
    /// In metres a second.
    pub top_speed: f32,
    /// Equal for the same stops along the same line, in any version of the schedule.
    pub identity: u64,
}

type Offset = (f32, f32);

fn offset(plane: &Plane, point: Point) -> Offset {
    let (east, north) = plane.offset(point);
    (east as f32, north as f32)
}

fn vertices(points: impl Iterator<Item = Offset>) -> Box<[Vertex]> {
    let mut line: Vec<Vertex> = Vec::new();
    for (east, north) in points {
        let along = line.last().map_or(0.0, |last| last.along + (east - last.east).hypot(north - last.north));
        if line.last().is_none_or(|last| along > last.along) {
            line.push(Vertex { east, north, along });
        }
    }
    line.into()
}

/// How far along a segment its nearest point is, from 0 to 1, and the distance to that.
fn nearest(from: Vertex, to: Vertex, (east, north): Offset) -> (f32, f32) {
    let (dx, dy, px, py) = (to.east - from.east, to.north - from.north, east - from.east, north - from.north);
    let part = ((px * dx + py * dy) / (dx * dx + dy * dy)).clamp(0.0, 1.0);
    (part, ((px - part * dx).powi(2) + (py - part * dy).powi(2)).sqrt())
}

fn between(from: f32, to: f32, part: f32) -> f32 {
    from + (to - from) * part
}

/// The nearest points that keep the stops in order, so that each visit of a loop or a spur gets its own.
/// Each comes with its stop's distance from the line.
fn place_in_order(line: &[Vertex], stops: &[Offset]) -> Vec<(f32, f32)> {
    let segments = line.len() - 1;
    let at = |stop: Offset, segment: usize| {
        let (part, distance) = nearest(line[segment], line[segment + 1], stop);
        (between(line[segment].along, line[segment + 1].along, part), distance)
    };
    // For each segment: the least sum of distances with the latest stop on it, and where on it that stop is.
    let mut best = vec![(0.0f32, 0.0f32); segments];
    let mut came_from = Vec::with_capacity(stops.len() * segments);
    for stop in stops {
        let mut earlier = (f32::INFINITY, 0);
        for (segment, entry) in best.iter_mut().enumerate() {
            let ((along, distance), (sum, previous_along)) = (at(*stop, segment), *entry);
            let staying = (sum + (previous_along - along).max(0.0), segment);
            let (least, from) = if staying.0 < earlier.0 { staying } else { earlier };
            if sum < earlier.0 {
                earlier = (sum, segment);
            }
            *entry = (least + distance, along);
            came_from.push(from as u32);
        }
    }
    let mut segment = (0..segments).min_by(|a, b| best[*a].0.total_cmp(&best[*b].0)).unwrap_or(0);
    let mut places = vec![(0.0, 0.0); stops.len()];
    for (position, stop) in stops.iter().enumerate().rev() {
        places[position] = at(*stop, segment);
        segment = came_from[position * segments + segment] as usize;
    }
    places
}

impl Path {
    /// Along the trip's shape, or from stop to stop if it has none that its stops lie on.
    pub fn of(schedule: &Schedule, trip: TripIx, timetable: Timetable) -> Option<Self> {
        let points: Vec<_> = timetable.calls.iter().map(|call| schedule.stop(call.stop?).position).collect();
        let plane = Plane::around(points.iter().flatten().next().copied()?);
        let known: Vec<_> = points.iter().flatten().map(|point| offset(&plane, *point)).collect();
        let laid_on = |line: Box<[Vertex]>| {
            let is_feasible = line.len() > 1 && line.len() * known.len() <= MOST_PAIRS;
            let places = if is_feasible { place_in_order(&line, &known) } else { Vec::new() };
            let placed = places.iter().filter(|(_, distance)| *distance <= STOP_BESIDE).count();
            (placed * 4 >= known.len() * 3).then_some((line, places))
        };
        let shape = schedule
            .shape(trip)
            .and_then(|shape| laid_on(vertices(shape.iter().map(|it| offset(&plane, *it)))));
        let follows_shape = shape.is_some();
        let (vertices, places) = shape.or_else(|| laid_on(vertices(known.iter().copied())))?;

        let (mut places, start) = (places.into_iter(), timetable.span().map_or(0, |(start, _)| start));
        let mut last = PlacedStop { along: 0.0, usual_time: 0.0, is_on_path: false };
        let mut stops = Vec::with_capacity(points.len());
        for (call, point) in points.iter().enumerate() {
            let place = if point.is_some() { places.next() } else { None };
            let time = timetable.times(call).arrival.map_or(0.0, |time| (time - start) as f32);
            last = PlacedStop {
                along: place.map_or(last.along, |(along, _)| along.max(last.along)),
                usual_time: time.max(last.usual_time),
                is_on_path: place.is_some_and(|(_, distance)| distance <= STOP_BESIDE),
            };
            stops.push(last);
        }
        let route_type = schedule.route(schedule.trip(trip).route).route_type;
        let ids: Vec<_> =
            timetable.calls.iter().map(|call| Some(schedule.stop_ids.name(call.stop?))).collect();
        Some(Self {
            identity: fingerprint((ids, stops.iter().map(|stop| stop.along as i64).collect::<Vec<_>>())),
            top_speed: if matches!(route_type, Some(2 | 100..200)) { 100.0 } else { 40.0 },
            stops: stops.into(),
            plane,
            vertices,
            follows_shape,
        })
    }

    /// Each place between `from` and `until` where the path comes nearest to the point, and near enough.
    pub fn project(&self, point: Point, (from, until): (f32, f32)) -> Vec<Projection> {
        let (point, line) = (offset(&self.plane, point), &self.vertices);
        let first = line.iter().take_while(|vertex| vertex.along < from).count().saturating_sub(1);
        let (mut found, mut was_approaching) = (Vec::<Projection>::new(), true);
        for segment in (first..line.len() - 1).take_while(|segment| line[*segment].along <= until) {
            let (start, end) = (line[segment], line[segment + 1]);
            let (part, distance) = nearest(start, end, point);
            let is_nearest = match part {
                0.0 => was_approaching,
                1.0 => segment == line.len() - 2,
                _ => true,
            };
            was_approaching = part == 1.0;
            let allowed = if self.follows_shape {
                BESIDE_A_SHAPE
            } else {
                BESIDE_A_LINE.max((end.along - start.along) / 3.0)
            };
            if !is_nearest || distance > allowed {
                continue;
            }
            let place =
                Projection { along: between(start.along, end.along, part), misfit: distance / allowed };
            match found.last_mut() {
                Some(last) if place.along - last.along < SAME_PLACE => {
                    if place.misfit < last.misfit {
                        *last = place;
                    }
                }
                _ => found.push(place),
            }
        }
        found
    }

    /// Seconds after the trip's start at which a vehicle is usually here.
    pub fn usual_time(&self, along: f32) -> f32 {
        let next = self.stops.iter().take_while(|stop| stop.along <= along).count();
        match (self.stops.get(next.wrapping_sub(1)), self.stops.get(next)) {
            (Some(from), Some(to)) => {
                between(from.usual_time, to.usual_time, (along - from.along) / (to.along - from.along))
            }
            (Some(stop), None) | (None, Some(stop)) => stop.usual_time,
            (None, None) => 0.0,
        }
    }
}
