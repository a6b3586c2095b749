//! One vehicle position on its own, and against the map.

use foldhash::HashSet;

use super::*;
use crate::model::geo::{Plane, Point};
use crate::realtime::wire::VehiclePosition;

pub(super) fn point(position: &VehiclePosition) -> Option<Point> {
    position.position.as_ref()?.point()
}

fn route_type(trip: &Audit) -> Option<u16> {
    let run = trip.resolution.trip()?;
    run.schedule.route(run.route()).route_type
}

pub(super) fn is_on_rails(trip: &Mention) -> bool {
    let kind = trip.resolution.trip().and_then(|run| run.schedule.route(run.route()).route_type);
    matches!(kind, Some(0..=2 | 12 | 100..200 | 300..700 | 900..1000))
}

/// The most that the trip's mode can do, in metres a second.
pub(super) fn top_speed(trip: &Audit) -> f64 {
    match route_type(trip) {
        Some(0 | 3 | 4 | 11 | 200..300 | 700..1100 | 1200..1300) => 40.0,
        Some(1 | 12 | 400..700) => 45.0,
        Some(5..=7 | 1300..1500) => 20.0,
        Some(1100..1200) => 300.0,
        _ => 100.0,
    }
}

pub static BAD_COORDINATES: Rule = Rule {
    name: "bad-coordinates",
    codes: &["E026"],
    fault: "the coordinates are missing or impossible",
    about: "Latitude or longitude is absent, out of range or not a number, or both are 0. Apps cannot draw the vehicle.",
    fix: "Send WGS-84 degrees, and leave position out when there is no fix.",
    differs: Some("(0, 0) is reported here, rather than as outside the service area."),
    explains: &[Loss::BadCoordinates],
    checks: &[Check::Position(|_, _, vehicle| {
        let position = vehicle.position.as_ref().filter(|position| position.point().is_none())?;
        Some(
            [position.latitude, position.longitude]
                .map(|it| it.map_or("none".to_owned(), |it| it.to_string()))
                .join(", "),
        )
    })],
    ..ERROR
};

pub static BAD_BEARING: Rule = Rule {
    name: "bad-bearing",
    codes: &["E027"],
    fault: "the bearing is outside 0 to 360",
    about: "Apps point the vehicle the wrong way.",
    fix: "Send degrees clockwise from north, or leave bearing out.",
    checks: &[Check::Position(|_, _, vehicle| {
        vehicle.position.as_ref()?.bearing.filter(|it| !(0.0..=360.0).contains(it)).map(|it| it.to_string())
    })],
    ..ERROR
};

pub static IMPLAUSIBLE_SPEED: Rule = Rule {
    name: "implausible-speed",
    codes: &["W004"],
    fault: "the speed is negative, or too high for the mode",
    about: "The limits are 40 m/s for buses, trams and ferries, 45 for metros, 20 for cable modes, and 100 for trains and unknown modes.",
    fix: "Send metres per second, not km/h or mph.",
    differs: Some("The limit depends on the mode, rather than being 26 m/s for all."),
    checks: &[Check::Position(|_, trip, vehicle| {
        vehicle
            .position
            .as_ref()?
            .speed
            .filter(|it| !(0.0..=top_speed(trip)).contains(&f64::from(*it)))
            .map(|it| format!("{it} m/s"))
    })],
    ..WARNING
};

fn metres_outside(context: &SnapshotContext, point: Point) -> Option<f64> {
    let nearest =
        context.schedules().iter().filter_map(|it| Some(it.area?.metres_to(point))).min_by(f64::total_cmp);
    nearest.filter(|metres| *metres > 1609.0)
}

pub static OUTSIDE_SERVICE_AREA: Rule = Rule {
    name: "outside-service-area",
    codes: &["E028"],
    fault: "the vehicle is outside the service area",
    about: "A vehicle on a trip is more than 1,609 m outside the box around all stops and shapes.",
    fix: "Check for swapped or mis-signed coordinates.",
    differs: Some("Vehicles with no trip, which may be at a distant depot, are exempt."),
    explains: &[Loss::FarAway],
    rests_on_schedule: Dependence::Wholly,
    needs: &[Need::Stops],
    checks: &[Check::Position(|context, trip, vehicle| {
        metres_outside(context, point(vehicle).filter(|_| trip.has_descriptor())?)
            .map(|metres| format!("by {:.1} km", metres / 1000.0))
    })],
    ..ERROR
};

pub static OFF_SHAPE: Rule = Rule {
    name: "off-shape",
    codes: &["E029", "P015"],
    fault: "the vehicle is more than 200 m from its trip's shape",
    about: "The vehicle is on a detour that riders have not been told of, or on the wrong trip.",
    fix: "Publish a DETOUR alert or trip modifications, or correct shapes.txt.",
    differs: Some(
        "A warning, as the 200 m come from the best practices. True metres at any latitude. Silent in a run's first and \
         last 5 minutes, and for detours announced in any of the agency's feeds.",
    ),
    needs: &[Need::Shapes],
    checks: &[Check::Position(|context, trip, vehicle| {
        let run = trip.run().filter(|run| run.span.is_none() || run.is_mid_run(context.now()))?;
        let (shape, point) = (run.schedule.shape(run.key.trip)?, point(vehicle)?);
        let plane = Plane::around(point);
        let mut nearest = f64::INFINITY;
        for segment in shape.windows(2) {
            nearest = nearest.min(plane.metres_to_segment(segment[0], segment[1]));
            if nearest <= 200.0 {
                return None;
            }
        }
        let is_excused =
            trip.descriptor.modified_trip.is_some() || context.gist().any(|gist| gist.detours(run));
        (!is_excused && metres_outside(context, point).is_none()).then(|| format!("{nearest:.0} m away"))
    })],
    ..WARNING
};

pub static DUPLICATE_VEHICLE_ID: Rule = Rule {
    name: "duplicate-vehicle-id",
    codes: &["E052"],
    fault: "an earlier position has the same vehicle id",
    about: "Riders see the vehicle jump between two places, or one of two vehicles vanish.",
    fix: "Send one position for each vehicle, under an id of its own.",
    checks: &[Check::Snapshot(Scope::Positions, |context| {
        let mut seen = HashSet::with_capacity_and_hasher(context.mentions.len(), Default::default());
        let positions = context.mentions.iter().filter(|mention| mention.position.is_some());
        DUPLICATE_VEHICLE_ID.over(context.settings(), "vehicles", positions, |it| {
            (!seen.insert(it.vehicle_id()?)).then(|| it.label())
        })
    })],
    ..ERROR
};

pub static BAD_CARRIAGES: Rule = Rule {
    name: "bad-carriages",
    codes: &["S051", "S052"],
    fault: "the carriages are misnumbered or share an id",
    about: "Carriages must be numbered 1, 2, 3 in the order listed. Apps discard all of a vehicle's carriage details otherwise.",
    fix: "List every carriage from the front, each with its own id.",
    checks: &[Check::Position(|_, _, vehicle| {
        let carriages = Some(&vehicle.multi_carriage_details).filter(|it| !it.is_empty())?;
        first_of([
            (
                carriages.iter().zip(1..).any(|(it, number)| it.carriage_sequence != Some(number)),
                "carriage_sequence is out of step",
            ),
            (!carriages.iter().filter_map(|it| filled(&it.id)).all_unique(), "an id is repeated"),
        ])
    })],
    ..ERROR
};
