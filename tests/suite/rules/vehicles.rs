//! Positions: on their own, across polls, and beside trip updates.

use super::*;

fn placed(lat: f32, lon: f32) -> FeedEntity {
    vehicle("a1").position(|it| (it.latitude, it.longitude) = (Some(lat), Some(lon)))
}

fn moving_at(trip: &str, speed: f32) -> Rig {
    one_in(
        &Gtfs::town().trip("train", "R", "daily", 8 * 3600),
        vehicle(trip).position(|it| it.speed = Some(speed)),
    )
}

fn carriages(numbers: [u32; 2]) -> Rig {
    one(vehicle("a1").bus(|it| {
        it.multi_carriage_details =
            numbers.map(|n| CarriageDetails { id: None, carriage_sequence: Some(n) }).into()
    }))
}

fn moved(gtfs: &Gtfs, from: FeedEntity, to: FeedEntity) -> Rig {
    one_in(gtfs, from).later(60).vehicles([to.stamped(NOW + 60)])
}

fn at_sequence(sequence: u32) -> FeedEntity {
    vehicle("a1").bus(|it| it.current_stop_sequence = Some(sequence))
}

fn at_latitude(lat: f32) -> FeedEntity {
    placed(lat, -75.0).bus(|it| it.current_stop_sequence = None)
}

fn fleet_after_ten_minutes(step: f32) -> Rig {
    let fleet = |at, step: f32| {
        ["a1", "a2", "a3"].map(|id| vehicle(id).stamped(at).position(|it| it.latitude = Some(45.039 + step)))
    };
    Rig::town().vehicles(fleet(NOW, 0.0)).later(600).vehicles(fleet(NOW + 600, step))
}

fn run_by(entity: FeedEntity, bus: &str) -> FeedEntity {
    let id = Some(VehicleDescriptor { id: text(bus), label: None });
    if entity.vehicle.is_some() {
        entity.bus(|it| it.vehicle = id)
    } else {
        entity.body(|it| it.vehicle = id)
    }
}

fn both(
    updates: impl IntoIterator<Item = FeedEntity>,
    vehicles: impl IntoIterator<Item = FeedEntity>,
) -> Rig {
    Rig::new(&Gtfs::town().trip("next", "A", "daily", 9 * 3600 + 600))
        .updates(updates)
        .later(20)
        .vehicles(vehicles)
}

fn trains_or_buses(route: &str) -> Rig {
    let gtfs = Gtfs::town().trip("x", route, "daily", 8 * 3600).trip("y", route, "daily", 8 * 3600);
    Rig::new(&gtfs).updates([run_by(update("x"), "one"), run_by(update("y"), "one")])
}

cases! {
    bad_coordinates: one(placed(f32::NAN, -75.0)), one(placed(90.0, 180.0));
    bad_bearing: one(vehicle("a1").position(|it| it.bearing = Some(-1.0))), one(vehicle("a1").position(|it| it.bearing = Some(360.0)));
    implausible_speed: moving_at("a1", 60.0), moving_at("train", 60.0);
    outside_service_area: one(placed(45.08, -75.0)), one(placed(45.07, -75.0));
    off_shape: one(placed(45.04, -75.0027)), one(placed(45.04, -75.0024));
    duplicate_vehicle_id: Rig::town().vehicles([vehicle("a1"), run_by(vehicle("a2"), "bus-a1")]), Rig::town().vehicles([vehicle("a1"), run_by(vehicle("a1"), "second-unit")]);
    bad_carriages: carriages([1, 3]), carriages([1, 2]);

    vehicle_moved_backwards: moved(&Gtfs::town(), at_sequence(4), at_sequence(2)), moved(&Gtfs::town(), at_sequence(4), at_sequence(3));
    vehicle_jumped: moved(&Gtfs::town(), at_latitude(45.02), at_latitude(45.05)), moved(&Gtfs::town(), at_latitude(45.02), at_latitude(45.04));
    positions_frozen: fleet_after_ten_minutes(0.0), fleet_after_ten_minutes(0.0001);
    unstable_ids: moved(&Gtfs::town(), vehicle("a1"), vehicle("a1").with(|it| it.id = text("7"))),
        moved(&Gtfs::town(), vehicle("a1"), run_by(vehicle("a2"), "bus-a1"));

    pairing_mismatch: both([update("a1")], [run_by(vehicle("a1"), "other")]), both([update("a1")], [run_by(vehicle("a1"), "second-unit"), vehicle("a1")]);
    missing_from_other_feed: both([update("a1"), update("a2")], [vehicle("a1")]), both([update("a1"), update("b1")], [vehicle("a1")]);
    prediction_contradicts_position: both([update("a1")], [at_sequence(6)]), both([update("a1")], [at_sequence(5)]);
    vehicle_on_two_trips: trains_or_buses("A"), trains_or_buses("R");
}

#[test]
fn predictions_for_a_vehicles_next_trip_need_no_position() {
    let rig =
        both([update("a1"), run_by(update("next").at(NOW + HOUR).stamped(NOW), "bus-a1")], [vehicle("a1")]);
    assert_eq!(rig.rules_from(Severity::Warning), ["low-coverage"]);
}

#[test]
fn going_south_is_backwards_unless_the_shape_comes_back_or_it_is_jitter() {
    let out_and_back = Gtfs::town().plus("shapes.txt", "north,45.01,-75,3\n");
    let is_backwards = |gtfs, to| {
        moved(gtfs, at_latitude(45.04), at_latitude(to)).finding("vehicle-moved-backwards").is_some()
    };
    let town = Gtfs::town();
    assert_eq!(
        [is_backwards(&town, 45.03), is_backwards(&town, 45.039), is_backwards(&out_and_back, 45.03)],
        [true, false, false]
    );
}

#[test]
fn a_detour_in_the_alerts_feed_excuses_a_vehicle_off_its_shape() {
    let rig = Rig::town().sent(Alerts, [alert(|it| it.effect = Some(4))]).vehicles([placed(45.04, -75.01)]);
    assert_eq!(rig.finding("off-shape"), None);
}
