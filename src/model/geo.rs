//! Distances on the ground, in metres at any latitude and across the antimeridian.

use itertools::Itertools;

const METRES_PER_DEGREE: f64 = 111_195.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub lat: f32,
    pub lon: f32,
}

impl Point {
    /// Refuses impossible coordinates, and (0, 0), which is how devices say "no fix".
    pub fn new(lat: f32, lon: f32) -> Option<Self> {
        (lat.abs() <= 90.0 && lon.abs() <= 180.0 && (lat, lon) != (0.0, 0.0)).then_some(Self { lat, lon })
    }

    pub fn metres_to(self, other: Point) -> f64 {
        let (east, north) = Plane::around(self).offset(other);
        east.hypot(north)
    }
}

/// A flat map centred on one point: accurate nearby, which is where the thresholds lie.
pub struct Plane {
    centre: Point,
    metres_per_degree_east: f64,
}

fn degrees_east(from: f32, to: f32) -> f64 {
    match f64::from(to) - f64::from(from) {
        degrees if degrees > 180.0 => degrees - 360.0,
        degrees if degrees < -180.0 => degrees + 360.0,
        degrees => degrees,
    }
}

impl Plane {
    pub fn around(centre: Point) -> Self {
        Self { centre, metres_per_degree_east: METRES_PER_DEGREE * f64::from(centre.lat).to_radians().cos() }
    }

    /// Metres east and north of the centre.
    pub fn offset(&self, point: Point) -> (f64, f64) {
        let north = (f64::from(point.lat) - f64::from(self.centre.lat)) * METRES_PER_DEGREE;
        (degrees_east(self.centre.lon, point.lon) * self.metres_per_degree_east, north)
    }

    /// From the centre to the nearest point of a segment.
    pub fn metres_to_segment(&self, from: Point, to: Point) -> f64 {
        distance_to_segment((0.0, 0.0), self.offset(from), self.offset(to))
    }
}

fn distance_to_segment(point: (f64, f64), from: (f64, f64), to: (f64, f64)) -> f64 {
    let (dx, dy) = (to.0 - from.0, to.1 - from.1);
    let (px, py) = (point.0 - from.0, point.1 - from.1);
    let length_squared = dx * dx + dy * dy;
    let along =
        if length_squared > 0.0 { ((px * dx + py * dy) / length_squared).clamp(0.0, 1.0) } else { 0.0 };
    ((px - along * dx).powi(2) + (py - along * dy).powi(2)).sqrt()
}

/// Douglas-Peucker: the points needed to stay within `tolerance` metres of `line`.
pub fn simplify(line: &[Point], tolerance: f64) -> Vec<Point> {
    // Working in stretches keeps the worst case linear.
    const STRETCH: usize = 256;
    let mut kept: Vec<Point> = line.first().copied().into_iter().collect();
    let last = line.len().saturating_sub(1);
    let mut pending: Vec<_> =
        (0..last).step_by(STRETCH).map(|at| (at, last.min(at + STRETCH))).rev().collect();
    while let Some((from, to)) = pending.pop() {
        let plane = Plane::around(line[from]);
        let end = plane.offset(line[to]);
        let farthest = (from + 1..to)
            .map(|at| (distance_to_segment(plane.offset(line[at]), (0.0, 0.0), end), at))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        match farthest {
            Some((metres, at)) if metres > tolerance => pending.extend([(at, to), (from, at)]),
            _ => kept.push(line[to]),
        }
    }
    kept
}

/// The box around some points, held relative to the first so that it can span the antimeridian.
#[derive(Clone, Copy, Debug)]
pub struct Area {
    anchor: Point,
    south: f32,
    north: f32,
    west: f64,
    east: f64,
}

impl Area {
    pub fn around(points: impl Iterator<Item = Point> + Clone) -> Option<Self> {
        let anchor = points.clone().next()?;
        // Two passes, because a single fold over all four bounds crashes the optimiser of Rust 1.95.
        let (south, north) = points.clone().map(|point| point.lat).minmax().into_option()?;
        let (west, east) = points.map(|point| degrees_east(anchor.lon, point.lon)).minmax().into_option()?;
        Some(Self { anchor, south, north, west, east })
    }

    /// Zero for a point inside.
    pub fn metres_to(&self, point: Point) -> f64 {
        let east = degrees_east(self.anchor.lon, point.lon).clamp(self.west, self.east);
        point.metres_to(Point {
            lat: point.lat.clamp(self.south, self.north),
            lon: self.anchor.lon + east as f32,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(lat: f32, lon: f32) -> Point {
        Point { lat, lon }
    }

    #[test]
    fn a_degree_east_is_half_as_far_at_sixty_north() {
        assert!((at(60.0, 10.0).metres_to(at(60.0, 10.01)) - 556.0).abs() < 2.0);
        assert!((at(0.0, 10.0).metres_to(at(0.0, 10.01)) - 1112.0).abs() < 2.0);
    }

    #[test]
    fn the_antimeridian_is_no_barrier() {
        let area = Area::around([at(-17.0, 179.9), at(-16.0, -179.9)].into_iter()).unwrap();
        assert!(area.metres_to(at(-16.5, -179.95)) < 5.0);
        assert!(area.metres_to(at(-16.5, 179.0)) > 90_000.0);
    }

    #[test]
    fn simplifying_keeps_the_turn_of_an_out_and_back_line() {
        let line: Vec<_> =
            (0..=20).map(|step: i8| at(45.0 + f32::from(10 - (step - 10).abs()) / 1e3, 7.0)).collect();
        assert_eq!(simplify(&line, 10.0), [line[0], line[10], line[20]]);
    }
}
