//! Freshness and clocks.

use crate::support::rig::config;
use crate::support::*;

fn unscheduled() -> Rig {
    Rig::configured(config("\n    trip_updates: tu.pb"), NOW)
}

#[test]
fn old_vehicles_under_a_fresh_header_are_stale_entities_but_one_parked_bus_is_not() {
    let fleet = |parked: usize| {
        town_trips()
            .into_iter()
            .enumerate()
            .map(move |(at, id)| vehicle(&id).stamped(if at < parked { NOW - 1200 } else { NOW }))
    };
    assert_eq!(Rig::town().vehicles(fleet(20)).critical(), ["stale-entities"]);
    Rig::town().vehicles(fleet(1)).assert_no_errors();
}

#[test]
fn a_depot_full_of_parked_buses_does_not_condemn_the_fleet_at_work() {
    let parked =
        (0..300).map(|n| vehicle(&format!("parked{n}")).bus(|it| it.trip = None).stamped(NOW - HOUR));
    Rig::town().vehicles(parked.chain(town_trips().iter().map(|id| vehicle(id)))).assert_no_errors();
}

#[test]
fn yesterdays_predictions_under_fresh_timestamps_are_stale_entities() {
    let yesterdays = all_updates().into_iter().map(|entity| entity.at(NOW - DAY).stamped(NOW));
    assert_eq!(Rig::town().updates(yesterdays).critical(), ["stale-entities"]);
}

#[test]
fn a_delay_at_an_early_stop_still_speaks_for_the_rest_of_the_trip() {
    let first_stop = StopTimeUpdate {
        stop_sequence: Some(1),
        departure: delay(30),
        schedule_relationship: Some(0),
        ..Default::default()
    };
    Rig::town()
        .updates(
            all_updates().into_iter().map(|it| it.body(|it| it.stop_time_update = vec![first_stop.clone()])),
        )
        .assert_no_errors();
}

#[test]
fn an_alerts_feed_is_aged_by_its_header_and_an_old_one_is_only_advice() {
    let month_long = || {
        alert(|it| {
            it.active_period =
                vec![TimeRange { start: Some((NOW - 30 * DAY) as u64), end: Some(32_503_680_000) }]
        })
    };
    let aged = |seconds| Rig::town().got(Alerts, Ok(message(NOW - seconds, [month_long()]).bytes()));
    assert_eq!(aged(300).rules_from(Severity::Warning), [""; 0]);
    aged(DAY).assert_no_errors();
    assert_eq!(aged(DAY).rules_from(Severity::Warning), ["old-header"]);
}

#[test]
fn a_header_a_little_ahead_of_our_clock_has_age_zero() {
    let rig = Rig::town().got(TripUpdates, Ok(message(NOW + 25, all_updates()).bytes()));
    assert_eq!(
        (rig.judgement(TripUpdates).age_seconds, rig.rules_from(Severity::Warning).len()),
        (Some(0), 0)
    );
}

#[test]
fn small_steps_back_are_quiet_but_a_node_that_stays_stale_is_reported() {
    let city = day_city(1);
    let behind_balancer = |lag: u64| {
        let (mut rig, mut lags) = (Rig::city(&city, NOW), [0, lag].into_iter().cycle());
        rig.run(HOUR, |now| {
            Ok(city.snapshot(TripUpdates, now - Duration::from_secs(lags.next().unwrap())).bytes())
        });
        rig.story()
    };
    assert_eq!(behind_balancer(70), [""; 0]);
    assert_eq!(behind_balancer(3600), ["unreliable agency open"]);
}

#[test]
fn identical_bytes_still_age_even_with_no_timestamp_anywhere() {
    let mut rig = unscheduled();
    let frozen = message(0, [update("a1").stamped(0)]).bytes();
    rig.run(MINUTE, |_| Ok(frozen.clone()));
    assert_eq!(rig.judgement(TripUpdates).age_seconds, None);
    rig.run(14 * MINUTE, |_| Ok(frozen.clone()));
    assert_eq!(rig.story(), ["stale agency open"]);
}

#[test]
fn a_header_time_of_zero_is_absent_and_the_newest_entity_stands_in() {
    let rig = unscheduled().got(
        TripUpdates,
        Ok(message(0, [update("a1").stamped(NOW - 900), update("a2").stamped(NOW - 12)]).bytes()),
    );
    assert_eq!(
        (rig.judgement(TripUpdates).age_seconds, rig.rules_from(Severity::Error)),
        (Some(12), vec!["header-timestamp-missing"])
    );
}

#[test]
fn milliseconds_are_named_and_never_taken_for_fresh() {
    let rig = Rig::town()
        .updates(all_updates().into_iter().map(|it| it.stop(|it| it.departure = event(NOW * 1000))));
    assert_eq!(rig.critical(), ["not-posix-time"]);
    assert_has(&rig.finding("not-posix-time").unwrap().examples[0], "milliseconds");
    assert_eq!(
        unscheduled()
            .got(TripUpdates, Ok(message(NOW * 1000, [update("a1").stamped(NOW - HOUR)]).bytes()))
            .critical(),
        ["stale"]
    );
}

#[test]
fn local_time_written_as_unix_time_is_named_with_its_offset() {
    let local_time = NOW - 5 * HOUR - 7;
    let entities = all_updates().into_iter().map(|it| it.stamped(local_time));
    let rig = Rig::town().got(TripUpdates, Ok(message(local_time, entities).bytes()));
    assert_has(&rig.finding("stale").unwrap().message, "an offset of 5 h suggests local time");
    let helsinki = Gtfs::town().edit("agency.txt", |it| it.replace("America/Toronto", "Europe/Helsinki"));
    let rig = Rig::new(&helsinki).got(TripUpdates, Ok(message(NOW + 2 * HOUR, all_updates()).bytes()));
    assert_has(&rig.finding("future-timestamp").unwrap().examples[0], "an offset of 2 h");
}

#[test]
fn staleness_is_skipped_at_night_unless_it_began_in_service() {
    let city = day_city(1);
    let frozen_from = |time| {
        let (mut rig, since) = (Rig::city(&city, local("2027-01-06 21:00")), Time::from_unix(local(time)));
        rig.run(5 * HOUR, |now| Ok(city.snapshot(TripUpdates, now.min(since)).bytes()));
        rig.severity("stale")
    };
    assert_eq!(
        (frozen_from("2027-01-06 21:15"), frozen_from("2027-01-06 22:40")),
        (Some(Severity::Critical), None)
    );
}
