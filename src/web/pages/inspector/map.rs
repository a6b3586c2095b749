//! A route's shapes, stops and vehicles, laid out for SVG. North is up.

use itertools::Itertools;
use serde::Serialize;

use super::{Spot, line};
use crate::inspect::{Inspection, StopCall, Whereabouts};
use crate::measure::CallStatus;
use crate::model::geo::{Plane, Point};
use crate::model::text::{printable, seconds};

const WIDTH: f64 = 460.0;
const TALLEST: f64 = 460.0;
const LOWEST: f64 = 160.0;
const MARGIN: f64 = 36.0;
/// So that one stop, or one vehicle, is not blown up without end.
const LEAST_METRES: f64 = 500.0;

#[derive(Serialize)]
pub(super) struct Map {
    width: f64,
    height: f64,
    lines: Vec<String>,
    stops: Vec<StopDot>,
    vehicles: Vec<VehicleDot>,
    /// Vehicles that are too far from the route to be drawn.
    outside: usize,
    scale_length: f64,
    scale_label: String,
}

#[derive(Serialize)]
struct StopDot {
    at: Spot,
    name: String,
    /// For the end of a line.
    label: Option<Label>,
}

#[derive(Serialize)]
struct Label {
    text: String,
    anchor: &'static str,
}

#[derive(Serialize)]
struct VehicleDot {
    at: Spot,
    bearing: Option<f32>,
    /// `served`, `lost` or `unmatched`.
    class: &'static str,
    label: Option<String>,
    description: String,
    trip: Option<String>,
}

struct Projection {
    plane: Plane,
    /// The middle of the drawing, in metres east and north.
    middle: (f64, f64),
    units_per_metre: f64,
    height: f64,
}

impl Projection {
    fn around(points: &[Point]) -> Option<Self> {
        let plane = Plane::around(*points.first()?);
        let (west, east) = points.iter().map(|point| plane.offset(*point).0).minmax().into_option()?;
        let (south, north) = points.iter().map(|point| plane.offset(*point).1).minmax().into_option()?;
        let fit = |room: f64, metres: f64| (room - 2.0 * MARGIN) / metres.max(LEAST_METRES);
        let units_per_metre = fit(WIDTH, east - west).min(fit(TALLEST, north - south));
        let height = ((north - south) * units_per_metre + 2.0 * MARGIN).max(LOWEST).round();
        Some(Self { plane, middle: (west.midpoint(east), south.midpoint(north)), units_per_metre, height })
    }

    fn spot(&self, point: Point) -> Spot {
        let (east, north) = self.plane.offset(point);
        let from_middle = |metres: f64, middle: f64| (metres - middle) * self.units_per_metre;
        Spot::new(
            WIDTH / 2.0 + from_middle(east, self.middle.0),
            self.height / 2.0 - from_middle(north, self.middle.1),
        )
    }

    fn holds(&self, spot: Spot) -> bool {
        (0.0..=WIDTH).contains(&spot.x) && (0.0..=self.height).contains(&spot.y)
    }

    /// A round distance of up to a quarter of the width.
    fn scale(&self) -> (f64, String) {
        let most = WIDTH / 4.0 / self.units_per_metre;
        let power = 10f64.powf(most.log10().floor());
        let metres = [5.0, 2.0].into_iter().map(|it| it * power).find(|it| *it <= most).unwrap_or(power);
        let label = if metres >= 1000.0 { format!("{} km", metres / 1000.0) } else { format!("{metres} m") };
        ((metres * self.units_per_metre).round(), label)
    }
}

/// Whether two labels of this width would overlap.
fn is_within(a: Spot, b: Spot, width: f64) -> bool {
    (a.y - b.y).abs() < 14.0 && (a.x - b.x).abs() < width
}

fn point_of(position: &Whereabouts) -> Point {
    Point { lat: position.latitude, lon: position.longitude }
}

fn stops(inspection: &Inspection, projection: &Projection) -> Vec<StopDot> {
    let on_trip = |call: &&StopCall| call.status != CallStatus::NotOnTrip;
    let ends =
        inspection.runs.iter().flat_map(|run| [run.stops.first(), run.stops.iter().rfind(on_trip)]).flatten();
    let all = inspection.runs.iter().flat_map(|run| &run.stops).filter(on_trip);
    let mut dots: Vec<StopDot> = Vec::new();
    for (call, is_end) in
        ends.map(|call| (call, true)).chain(all.map(|call| (call, false))).unique_by(|it| &it.0.stop_id)
    {
        let (Some(place), Some(name)) = (call.place, &call.name) else { continue };
        let at = projection.spot(place);
        let is_in_the_way = |other: &StopDot| other.label.is_some() && is_within(other.at, at, 170.0);
        let anchor = ["start", "middle", "end"][(at.x / WIDTH * 3.0).clamp(0.0, 2.0) as usize];
        let label =
            (is_end && !dots.iter().any(is_in_the_way)).then(|| Label { text: printable(name, 28), anchor });
        dots.push(StopDot { at, name: name.clone(), label });
    }
    dots
}

fn vehicles(inspection: &Inspection, projection: &Projection) -> Vec<VehicleDot> {
    let of_runs = inspection.runs.iter().map(|run| {
        let class = if run.state.is_lost() { "lost" } else { "served" };
        (&run.position, &run.vehicle, Some(&run.trip_id), class, run.state.to_string())
    });
    let unmatched = inspection
        .unmatched
        .iter()
        .map(|it| (&it.position, &it.vehicle, it.trip_id.as_ref(), "unmatched", it.reason.to_owned()));
    let all = of_runs.chain(unmatched);
    let mut dots: Vec<VehicleDot> = Vec::new();
    for (position, vehicle, trip, class, state) in all {
        let Some(position) = position else { continue };
        let parts = [
            vehicle.as_ref().map(|id| format!("Vehicle {id}")),
            trip.map(|id| format!("trip {id}")),
            Some(state),
            position.age_seconds.map(|age| format!("{} old", seconds(age))),
        ];
        let at = projection.spot(point_of(position));
        let has_room = !dots.iter().any(|other| other.label.is_some() && is_within(other.at, at, 60.0));
        dots.push(VehicleDot {
            at,
            bearing: position.bearing,
            class,
            label: if has_room { vehicle.as_ref().map(|id| printable(id, 10)) } else { None },
            description: parts.into_iter().flatten().join(", "),
            trip: trip.cloned(),
        });
    }
    dots
}

impl Map {
    /// Nothing where neither the schedule nor the feeds give any place.
    pub fn of(inspection: &Inspection) -> Option<Self> {
        let mut frame = inspection.paths.concat();
        if frame.is_empty() {
            let of_runs = inspection.runs.iter().map(|run| &run.position);
            frame.extend(
                of_runs.chain(inspection.unmatched.iter().map(|it| &it.position)).flatten().map(point_of),
            );
        }
        let projection = Projection::around(&frame)?;
        let (inside, outside): (Vec<_>, Vec<_>) =
            vehicles(inspection, &projection).into_iter().partition(|vehicle| projection.holds(vehicle.at));
        let (scale_length, scale_label) = projection.scale();
        let lines =
            inspection.paths.iter().map(|path| line(path.iter().map(|point| projection.spot(*point))));
        Some(Self {
            width: WIDTH,
            height: projection.height,
            lines: lines.unique().collect(),
            stops: stops(inspection, &projection),
            vehicles: inside,
            outside: outside.len(),
            scale_length,
            scale_label,
        })
    }
}
