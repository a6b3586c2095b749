//! From a descriptor to a run: every legitimate way of naming a trip must pass.

use Relationship::*;

use crate::support::*;

fn by_start(route: &str, date: &str, start: &str) -> FeedEntity {
    update("x")
        .on(date)
        .starting(start)
        .trip(|it| (it.trip_id, it.route_id, it.direction_id) = (None, text(route), Some(0)))
}

/// A town whose only trip is `t`.
fn only(service: &str, start: i32) -> Gtfs {
    let header = |table: String| table.lines().next().unwrap().to_owned() + "\n";
    Gtfs::town().edit("trips.txt", header).edit("stop_times.txt", header).trip("t", "A", service, start)
}

#[track_caller]
fn assert_covers(gtfs: &Gtfs, now: i64, entity: FeedEntity) -> Rig {
    let rig = Rig::at(now, gtfs).updates([entity.at(now)]);
    rig.assert_no_errors();
    assert_eq!(rig.coverage(), Some((1, 1)));
    rig
}

#[test]
fn unknown_ids_are_critical_from_five_percent_and_the_minimum() {
    let town = (0..80).fold(Gtfs::town(), |town, n| town.trip(&format!("c{n}"), "A", "daily", 8 * 3600));
    let with = |known: usize, unknown: usize| {
        let ids = (0..known).map(|n| format!("c{n}")).chain((0..unknown).map(|n| format!("?{n}?")));
        Rig::new(&town).updates(ids.map(|id| update(&id))).severity("unknown-trip").unwrap()
    };
    assert_eq!(
        [with(76, 4), with(77, 4), with(5, 3), with(5, 2)],
        [Severity::Critical, Severity::Error, Severity::Critical, Severity::Error]
    );
}

#[test]
fn the_minimum_is_the_peak_of_an_agency_with_one_bus() {
    assert_eq!(Rig::new(&only("daily", 8 * 3600)).updates([update("wrong")]).critical(), ["unknown-trip"]);
}

#[test]
fn cancelled_and_unscheduled_ids_are_reported_but_cost_nothing() {
    let unknown = [Canceled, Deleted, Unscheduled]
        .into_iter()
        .zip(["x", "y", "z"])
        .map(|(kind, id)| update(id).marked(kind));
    let rig = Rig::town().updates(all_updates().into_iter().chain(unknown));
    assert_eq!((rig.counts(TripUpdates), rig.severity("unknown-trip")), ((23, 3), Some(Severity::Error)));
}

#[test]
fn added_and_new_trips_stay_out_of_the_match_rate_but_their_number_shows() {
    let rig = Rig::town().vehicles([vehicle("x").marked(Added), vehicle("y").marked(New), vehicle("a1")]);
    rig.assert_no_errors();
    assert_eq!(
        (rig.counts(VehiclePositions), rig.judgement(VehiclePositions).trips.as_ref().unwrap().extra),
        ((1, 0), 2)
    );
}

#[test]
fn a_duplicated_trip_has_its_own_id_and_start_and_may_copy_another_days_trip() {
    let copy = update("sat").marked(Duplicated).properties(|it| {
        (it.trip_id, it.start_date, it.start_time) = (text("copy"), text("20270106"), text("08:30:00"))
    });
    let gtfs = Gtfs::town().trip("sat", "A", "saturday", 8 * 3600);
    let rig = Rig::new(&gtfs)
        .updates([copy.starting("08:30:00"), update("a1")])
        .vehicles([vehicle("copy").marked(Duplicated)]);
    rig.assert_no_errors();
    assert_eq!(
        (rig.counts(TripUpdates), rig.counts(VehiclePositions), rig.coverage()),
        ((2, 0), (0, 0), Some((20, 1)))
    );
}

#[test]
fn route_direction_and_start_stand_in_for_an_id_but_do_not_excuse_a_wrong_one() {
    let gtfs = only("daily", 8 * 3600);
    assert_covers(&gtfs, NOW, by_start("A", "20270106", "08:00:00"))
        .vehicles([vehicle("t").bus(|it| it.trip = None)])
        .assert_no_errors();
    let wrong = by_start("A", "20270106", "08:00:00").trip(|it| it.trip_id = text("wrong"));
    assert_eq!(Rig::new(&gtfs).updates([wrong]).critical(), ["unknown-trip"]);
}

#[test]
fn two_trips_with_one_start_are_ambiguous_not_unknown() {
    let rig = Rig::new(&only("daily", 8 * 3600).trip("u", "A", "daily", 8 * 3600))
        .updates([by_start("A", "20270106", "08:00:00")]);
    rig.assert_no_errors();
    assert!(rig.finding("trip-ambiguous").is_some());
}

#[test]
fn a_detoured_trip_matches_by_affected_trip_id() {
    let selector = ModifiedTripSelector {
        modifications_id: text("m"),
        affected_trip_id: text("t"),
        ..Default::default()
    };
    let modified = update("m")
        .trip(|it| (it.trip_id, it.route_id, it.modified_trip) = (None, text("A"), Some(Box::new(selector))));
    let rig = assert_covers(&only("daily", 8 * 3600), NOW, modified.clone()).updates([modified, update("t")]);
    rig.assert_no_errors();
    assert_eq!(rig.counts(TripUpdates), (1, 0));
}

#[test]
fn an_after_midnight_trip_belongs_to_the_day_before_even_when_clocks_change() {
    let gtfs = only("saturday", 25 * 3600 + 600);
    for night in ["2027-01-10T01:15-05:00", "2027-03-14T01:15-05:00", "2027-11-07T01:15-04:00"] {
        assert_covers(&gtfs, night.parse::<Time>().unwrap().unix(), update("t"));
    }
}

#[test]
fn times_count_from_noon_minus_twelve_hours() {
    assert_covers(&only("daily", 8 * 3600), local("2027-03-14 08:05"), update("t"));
    assert_covers(&only("daily", 8 * 3600), local("2027-11-07 08:05"), update("t"));
}

#[test]
fn with_no_start_date_the_date_is_the_agencys_not_utcs() {
    for (zone, now, start) in [
        ("America/Los_Angeles", "2027-01-08T18:00-08:00", 17),
        ("Pacific/Auckland", "2027-01-11T08:00+13:00", 7),
    ] {
        let gtfs =
            only("weekday", start * 3600 + 1800).edit("agency.txt", |it| it.replace("America/Toronto", zone));
        assert_covers(&gtfs, now.parse::<Time>().unwrap().unix(), update("t"));
    }
}

#[test]
fn a_run_at_25_10_sent_as_01_10_of_the_next_date_is_the_same_run_with_a_warning() {
    for (service, entity) in
        [("saturday", update("t")), ("daily", update("t")), ("saturday", by_start("A", "", ""))]
    {
        let rig = assert_covers(
            &only(service, 25 * 3600 + 600),
            local("2027-01-10 01:15"),
            entity.on("20270110").starting("01:10:00"),
        );
        assert_eq!(rig.severity("start-date-not-service-date"), Some(Severity::Warning));
    }
}

#[test]
fn a_time_of_49_00_is_legal() {
    assert_covers(
        &only("saturday", 49 * 3600),
        local("2027-01-11 01:15"),
        update("t").on("20270109").starting("49:00:00"),
    );
}

#[test]
fn a_90_second_headway_and_an_off_grid_start_are_legal() {
    let repeating = |exact| {
        only("daily", 0).with(
            "frequencies.txt",
            format!("trip_id,start_time,end_time,headway_secs,exact_times\nt,08:00:00,08:06:00,90,{exact}\n"),
        )
    };
    let run = |start: &str| {
        vehicle("t")
            .on("20270106")
            .starting(start)
            .bus(|it| it.vehicle.as_mut().unwrap().id = text(start))
            .with(|it| it.id = text(start))
    };
    let exact = Rig::new(&repeating(1)).vehicles([run("08:01:30"), run("08:04:30")]);
    let loose = Rig::new(&repeating(0))
        .vehicles([run("08:01:07").marked(Unscheduled), run("08:03:41").marked(Unscheduled)]);
    for rig in [exact, loose] {
        rig.assert_no_errors();
        assert_eq!(
            rig.judgement(VehiclePositions).coverage.as_ref().map(|it| (it.running, it.covered)),
            Some((4, 2))
        );
    }
}

#[test]
fn a_weekday_trip_with_sundays_date_is_not_running_but_may_be_cancelled() {
    let sunday = local("2027-01-10 08:35");
    let rig = |entity: FeedEntity| Rig::at(sunday, &only("weekday", 8 * 3600)).updates([entity.at(sunday)]);
    assert_eq!(rig(update("t").on("20270110")).critical(), ["trip-not-running"]);
    assert_eq!(rig(update("t")).critical(), ["trip-not-running"]);
    rig(update("t").on("20270111").marked(Canceled)).assert_no_errors();
}

#[test]
fn calendar_dates_add_and_remove_runs() {
    let excepted = |service: &str, kind| {
        only(service, 8 * 3600).with(
            "calendar_dates.txt",
            format!("service_id,date,exception_type\n{service},20270106,{kind}\n"),
        )
    };
    assert_covers(&excepted("saturday", 1), NOW, update("t").on("20270106"));
    assert_eq!(
        Rig::new(&excepted("daily", 2)).updates([update("t").on("20270106")]).critical(),
        ["trip-not-running"]
    );
}

#[test]
fn a_start_date_one_day_off_is_named_as_that() {
    let saturday = local("2027-01-09 08:35");
    let rig =
        Rig::at(saturday, &only("saturday", 8 * 3600)).updates([update("t").on("20270110").at(saturday)]);
    assert_has(&rig.finding("trip-not-running").unwrap().message, "one day off");
}

#[test]
fn an_unknown_relationship_or_field_is_skipped_and_not_read_as_scheduled() {
    let message =
        message(NOW, [update("strange").trip(|it| it.schedule_relationship = Some(99)), update("a1")])
            .bytes();
    let rig = Rig::town().got(TripUpdates, Ok([&message[..], b"\xca\x3e\x02hi"].concat().into()));
    rig.assert_no_errors();
    assert_eq!(rig.counts(TripUpdates), (1, 0));
}

#[test]
fn a_bad_entity_costs_only_itself() {
    let odd =
        [update("a1").with(|it| it.id = None), update("a2").with(|it| it.id = Some(b"\xff"[..].into()))];
    let rig = Rig::town()
        .got(TripUpdates, Ok([&message(NOW, odd).bytes()[..], b"\x12\x03\x1a\x05\x0a"].concat().into()));
    assert_eq!(rig.counts(TripUpdates), (2, 0));
    assert_eq!(
        rig.rules_from(Severity::Error),
        ["invalid-utf8", "malformed-entity", "required-field-missing"]
    );
}

#[test]
fn an_agency_with_several_schedules_matches_against_all() {
    let mut rig =
        Rig::configured(rig::config("\n    schedule: [bus.zip, rail.zip]\n    trip_updates: tu.pb"), NOW)
            .publishing(Gtfs::town().load());
    rig.publisher.published.insert(1, Ok(only("daily", 8 * 3600).load()));
    rig.refresh(1);
    let rig = rig.updates(all_updates().into_iter().chain([update("t")]));
    rig.assert_no_errors();
    assert_eq!((rig.counts(TripUpdates), rig.coverage()), ((21, 0), Some((21, 21))));
}

#[test]
fn trips_txt_alone_is_enough_to_match_ids() {
    let rig = Rig::new(&Gtfs::default().with("trips.txt", "trip_id\na1\n"))
        .updates(["a1", "x", "y", "z"].map(update));
    assert_eq!((rig.counts(TripUpdates), rig.coverage()), ((4, 3), None));
    assert_eq!(rig.rules_from(Severity::Error), ["schedule-incomplete", "unknown-trip"]);
}

#[test]
fn spaces_round_an_id_match_only_where_the_schedule_has_them_too() {
    let padded = |id: &str| format!(" {id}  ");
    let rig = Rig::new(&Gtfs::town().renamed(padded)).updates(updates_named(padded));
    assert_eq!((rig.counts(TripUpdates), rig.coverage()), ((20, 0), Some((20, 20))));
    let rig = Rig::town().updates(updates_named(padded));
    assert_eq!(rig.finding("unknown-trip").unwrap().cause, Some(Cause::IdFormat));
}

#[test]
fn each_agency_of_a_dataset_runs_in_its_own_time_zone() {
    let gtfs = Gtfs::town()
        .plus("agency.txt", "east,Asia/Tokyo\n")
        .with("routes.txt", "route_id,agency_id\nA,town\nB,east\n");
    let tokyo_morning = "2027-01-07T08:35+09:00".parse::<Time>().unwrap().unix();
    let line = |route: &str, now| {
        let updates = (0..10).map(|number| update(&format!("{route}{number}")).at(now));
        Rig::at(now, &gtfs).updates(updates).coverage()
    };
    assert_eq!([line("a", NOW), line("b", tokyo_morning)], [Some((10, 10)); 2]);
    assert_eq!(line("b", NOW), Some((10, 0)));
}

#[test]
fn tomorrows_night_run_rightly_dated_is_not_taken_for_tonights() {
    for (start, now) in [(23 * 3600 + 1800, "2027-01-06 23:50"), (24 * 3600 + 600, "2027-01-07 00:20")] {
        let now = local(now);
        let tomorrows = update("t").on("20270107").at(now + DAY).stamped(now);
        let rig = Rig::at(now, &only("daily", start)).updates([tomorrows]);
        assert_eq!((rig.coverage(), rig.finding("start-date-not-service-date")), (Some((1, 0)), None));
    }
}

#[test]
fn one_run_is_sent_twice_whether_or_not_both_updates_are_dated() {
    let twice =
        |date| Rig::town().updates([update("a1"), update("a1").on(date).with(|it| it.id = text("again"))]);
    assert_eq!(twice("20270106").severity("duplicate-trip-update"), Some(Severity::Error));
    assert_eq!(twice("20270107").severity("duplicate-trip-update"), None);
}

#[test]
fn added_may_share_a_scheduled_id_only_beside_its_duplicated_twin() {
    let added = || update("a2").marked(Added).with(|it| it.id = text("added"));
    let twin = update("a2").marked(Duplicated).properties(|it| {
        (it.trip_id, it.start_date, it.start_time) = (text("copy"), text("20270106"), text("08:30:00"))
    });
    assert!(Rig::town().updates([added()]).finding("extra-trip-id-taken").is_some());
    assert!(Rig::town().updates([added(), twin]).finding("extra-trip-id-taken").is_none());
}

#[test]
fn what_is_left_of_a_cancelled_trips_stop_updates_is_no_error() {
    let blank = || update("a1").stop(|it| it.arrival = Some(StopTimeEvent::default()));
    assert!(Rig::town().updates([blank()]).finding("event-without-time").is_some());
    assert!(Rig::town().updates([blank().marked(Canceled)]).finding("event-without-time").is_none());
}
