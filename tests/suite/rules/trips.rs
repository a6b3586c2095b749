//! Trip descriptors, frequencies and extra trips.

use Relationship::*;

use super::*;
use crate::collapse::turning_out_by;

fn repeating(entity: FeedEntity) -> Rig {
    one_in(&Gtfs::town().with_frequencies(), entity)
}

fn loose(start: &str) -> FeedEntity {
    update("loose")
        .on("20270106")
        .starting(start)
        .marked(Unscheduled)
        .stops(|it| it.schedule_relationship = Some(3))
}

fn by_start(start: &str) -> FeedEntity {
    update("a1")
        .on("20270106")
        .starting(start)
        .trip(|it| (it.trip_id, it.route_id, it.direction_id) = (None, text("A"), Some(0)))
}

fn weekend(entity: FeedEntity) -> Rig {
    one_in(&Gtfs::town().trip("sat", "A", "saturday", 8 * 3600), entity)
}

fn owl(date: &str) -> Rig {
    let now = local("2027-01-07 01:40");
    Rig::at(now, &Gtfs::town().trip("owl", "A", "daily", 25 * 3600 + 600))
        .updates([update("owl").on(date).at(now)])
}

fn new_trip() -> FeedEntity {
    let scheduled = |it: &mut StopTimeUpdate| it.arrival.as_mut().unwrap().scheduled_time = Some(NOW);
    update("extra")
        .marked(New)
        .trip(|it| it.route_id = text("A"))
        .properties(|it| it.trip_headsign = text("North"))
        .stops(scheduled)
}

fn copy(id: &str) -> FeedEntity {
    update("a1").marked(Duplicated).properties(|it| {
        (it.trip_id, it.start_date, it.start_time) = (text(id), text("20270106"), text("08:31:00"))
    })
}

fn skipping(from: u32) -> FeedEntity {
    let skipped =
        |n| StopTimeUpdate { stop_sequence: Some(n), schedule_relationship: Some(1), ..Default::default() };
    update("a1").body(|it| it.stop_time_update = (from..=6).map(skipped).collect())
}

fn cancelled_twice(effect: i32) -> Rig {
    let days = ["20270106", "20270107"].map(|date| update("a1").marked(Canceled).on(date));
    Rig::town().sent(Alerts, [alert(|it| it.effect = Some(effect))]).updates(days)
}

fn modified() -> FeedEntity {
    let selector = ModifiedTripSelector {
        modifications_id: text("detour"),
        affected_trip_id: text("a1"),
        ..Default::default()
    };
    update("a1").trip(|it| (it.trip_id, it.modified_trip) = (None, Some(Box::new(selector))))
}

/// A vehicle that moves on along `a1` to `a9`, while the trip updates cancel the first so many of those.
fn cancelling(count: usize) -> Rig {
    let trips = || (1..=9).map(|n| format!("a{n}"));
    let vehicles = |north: f32| trips().map(move |id| vehicle(&id).position(|it| it.latitude = Some(north)));
    let updates = trips()
        .enumerate()
        .map(|(nth, id)| if nth < count { mishap::cancelled(update(&id)) } else { update(&id) });
    Rig::town()
        .updates(all_updates())
        .vehicles(vehicles(45.032))
        .later(30)
        .vehicles(vehicles(45.036))
        .updates(updates)
}

/// An hour of live predictions, and then this share of the runs only repeats the timetable.
fn echoing(share: f64) -> Rig {
    let city = day_city(4);
    let mut rig = Rig::city(&city, NOW);
    rig.run_healthy(&city, HOUR);
    let echo = |it| {
        if mishap::is_among(&it, share, "echo") { mishap::Mishap::BareTimetable.spoil(it) } else { Some(it) }
    };
    let live = city.snapshot(TripUpdates, Time::from_unix(rig.now)).entity;
    rig.updates(live.into_iter().filter_map(echo))
}

cases! {
    out_by_hours: one(update("a1").at(NOW - HOUR).stamped(NOW)), one(update("a1").at(NOW - HOUR / 2).stamped(NOW));
    cancelled_but_running: cancelling(3), cancelling(2);
    timetable_only: echoing(0.4), echoing(0.03);
    inaccurate: turning_out_by(150), turning_out_by(30);
    unknown_trip: one(update("zz")), one(new_trip());
    trip_not_running: weekend(update("sat").on("20270106")), weekend(update("sat").on("20270109"));
    low_coverage: Rig::town().updates(all_updates().into_iter().take(9)), Rig::town().updates(all_updates().into_iter().take(10));
    unknown_route: one(update("a1").trip(|it| it.route_id = text("1"))), one(update("a1").trip(|it| it.route_id = text("")));
    route_mismatch: one(update("a1").trip(|it| it.route_id = text("B"))), one(update("a1").trip(|it| it.route_id = text("A")));
    direction_mismatch: one(update("a1").trip(|it| it.direction_id = Some(1))),
        one_in(&Gtfs::town().edit("trips.txt", |it| it.replace(",0,north", ",,north")), update("a1").trip(|it| it.direction_id = Some(1)));
    bad_start_time: one(update("a1").starting("08:01")), one(update("a1").starting("49:00:00"));
    bad_start_date: one(update("a1").on("20270230")), one(update("a1").on("20270106"));
    start_time_mismatch: one(update("a1").starting("08:02:00")), one(update("a1").starting("8:01:00"));
    start_date_not_service_date: owl("20270107"), owl("20270106");
    trip_id_missing: one(by_start("08:01:00")), one(modified());
    trip_unidentified: one(by_start("08:01:30")), one(by_start("08:01:00"));
    trip_ambiguous: one_in(&Gtfs::town().trip("twin", "A", "daily", 8 * 3600 + 60), by_start("08:01:00")),
        one_in(&Gtfs::town().trip("twin", "A", "saturday", 8 * 3600 + 60), by_start("08:01:00"));
    duplicate_trip_update: Rig::town().updates([update("a1"), update("a1")]), Rig::town().updates([update("a1"), modified(), copy("a1b")]);
    relationship_unstated: one(update("a1").stop(|it| it.schedule_relationship = None)), one(vehicle("a1").bus(|it| it.trip = None));
    vehicle_id_missing: one(update("a1").body(|it| it.vehicle = None)), one(update("a1").on("20270107").body(|it| it.vehicle = None));

    headway_trip_undated: repeating(update("exact").on("20270106")), repeating(loose("08:03:00"));
    headway_trip_scheduled: repeating(loose("08:00:00").marked(Scheduled)), repeating(loose("08:00:00").marked(Canceled));
    unscheduled_misused: one(update("a1").marked(Unscheduled)), repeating(loose("08:00:00"));
    start_off_headway: repeating(vehicle("exact").on("20270106").starting("08:13:00")), repeating(vehicle("exact").on("20270106").starting("8:10:00"));
    headway_trip_without_vehicle: repeating(loose("08:00:00").body(|it| it.vehicle = None)), repeating(update("exact").body(|it| it.vehicle = None));
    delay_on_headway_trip: repeating(loose("08:00:00").stop(|it| it.arrival = delay(5))), repeating(update("exact").stop(|it| it.arrival = delay(5)));
    headway_start_shifted: repeating(loose("08:00:00")).later(15).updates([loose("08:02:00")]), repeating(loose("07:35:00")).later(15).updates([loose("08:35:00")]);

    extra_trip_id_taken: one(copy("a2")), one(copy("a1b"));
    added_is_deprecated: one(update("extra").marked(Added)), one(new_trip());
    new_trip_incomplete: one(new_trip().stop(|it| it.departure = None)), one(new_trip());
    new_trip_undescribed: one(new_trip().properties(|it| it.trip_headsign = None)), one(new_trip());
    trip_properties_misused: one(update("a1").marked(Duplicated)), one(copy("a1b"));
    duplicate_without_update: Rig::town().updates([update("a2"), copy("a1b")]).vehicles([vehicle("a1c").marked(Duplicated)]),
        Rig::town().updates([update("a2"), copy("a1b")]).vehicles([vehicle("a1b").marked(Duplicated)]);
    unknown_shape: one(update("a1").properties(|it| it.shape_id = text("south"))), one(update("a1").properties(|it| it.shape_id = text("north")));
    all_stops_skipped: one(skipping(1)), one(skipping(2));
    cancellation_without_alert: cancelled_twice(7), cancelled_twice(1);
    modified_trip_mixed: one(modified().trip(|it| it.route_id = text("A"))), one(modified());
}
