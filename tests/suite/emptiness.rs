//! Empty and partial feeds.

use crate::support::rig::config;
use crate::support::*;

fn only_routes(city: &City, now: Time, keep: impl Fn(&[u8]) -> bool) -> rig::Answer {
    let mut snapshot = city.snapshot(TripUpdates, now);
    snapshot.entity.retain(|it| {
        keep(it.trip_update.as_ref().unwrap().trip.as_ref().unwrap().route_id.as_ref().unwrap())
    });
    Ok(snapshot.bytes())
}

#[test]
fn no_content_is_inconclusive_before_the_first_bus_and_critical_after() {
    let at = |time| Rig::at(local(time), &Gtfs::town()).got(TripUpdates, Ok("".into()));
    assert_eq!(at("2027-01-06 04:00").judgement(TripUpdates).status(Severity::Warning), Status::Inconclusive);
    assert_eq!(at("2027-01-06 08:09").critical(), [""; 0], "no run is ten minutes through yet");
    assert_eq!(at("2027-01-06 08:12").critical(), ["empty"]);
}

#[test]
fn an_alerts_feed_with_only_a_header_passes() {
    assert_eq!(Rig::town().sent(Alerts, []).judgement(Alerts).status(Severity::Warning), Status::Pass);
}

#[test]
fn a_fresh_header_over_nothing_is_empty_unless_the_feed_lists_only_deviations() {
    assert_eq!(Rig::town().vehicles([]).rules_from(Severity::Warning), ["empty"]);
    let by_design =
        config("\n    schedule: gtfs.zip\n    trip_updates: { url: tu.pb, only_deviations: true }");
    let rig = Rig::configured(by_design, NOW).publishing(Gtfs::town().load()).updates([]);
    assert_eq!((rig.judgement(TripUpdates).status(Severity::Warning), rig.coverage()), (Status::Pass, None));
}

#[test]
fn a_differential_feed_is_judged_for_age_but_not_for_coverage() {
    let differential = |at| {
        let mut message = message(at, [entity("gone").with(|it| it.is_deleted = Some(true))]);
        message.header.as_mut().unwrap().incrementality = Some(1);
        Rig::town().got(TripUpdates, Ok(message.bytes()))
    };
    differential(NOW).assert_no_errors();
    assert_eq!((differential(NOW).coverage(), differential(NOW - HOUR).critical()), (None, vec!["stale"]));
}

#[test]
fn a_perfect_match_rate_can_hide_low_coverage_and_cancellations_count_as_covered() {
    let no_data =
        update("a3").stops(|it| (it.schedule_relationship, it.arrival, it.departure) = (Some(2), None, None));
    let rig = Rig::town().updates([update("a1"), update("a2").marked(Relationship::Canceled), no_data]);
    assert_eq!(
        (rig.counts(TripUpdates), rig.coverage(), rig.severity("low-coverage")),
        ((3, 0), Some((20, 2)), Some(Severity::Warning))
    );
}

#[test]
fn sudden_drops_that_come_back_are_one_incident() {
    let city = day_city(6);
    let mut rig = Rig::city(&city, NOW);
    for _ in 0..3 {
        rig.run_healthy(&city, 25 * MINUTE);
        rig.run(4 * MINUTE, |now| only_routes(&city, now, |route| route == b"C1"));
    }
    rig.run_healthy(&city, 30 * MINUTE);
    assert_eq!(rig.story(), ["low-coverage agency closed"]);
}

#[test]
fn a_feed_that_has_always_covered_a_third_of_the_network_is_not_low() {
    let city = day_city(6);
    let mut rig = Rig::city(&city, NOW);
    rig.run(HOUR, |now| only_routes(&city, now, |route| route <= &b"C2"[..]));
    assert_eq!((rig.story().len(), rig.finding("low-coverage")), (0, None));
}

#[test]
fn a_usually_covered_route_that_goes_dark_opens_an_incident_after_15_minutes_even_after_a_restart() {
    let city = day_city(4);
    let mut rig = Rig::city(&city, NOW);
    rig.run_healthy(&city, 30 * MINUTE);
    rig.restart(rig.config);
    rig.run(14 * MINUTE, |now| only_routes(&city, now, |route| route != b"C3"));
    assert_eq!(rig.story(), [""; 0]);
    rig.run(3 * HOUR, |now| only_routes(&city, now, |route| route != b"C3"));
    assert_eq!(rig.story(), ["low-coverage agency open"], "learning must stop during an incident");
    assert_eq!(rig.incidents()[0].finding.routes.iter().map(|route| &route.name).collect::<Vec<_>>(), ["3"]);
}

#[test]
fn a_shuttle_that_has_run_untracked_beside_served_routes_does_not_make_a_feed_empty() {
    let shuttle = |town: Gtfs, n: i32| town.trip(&format!("shuttle{n}"), "R", "daily", 20 * 3600 + n * 60);
    let evenings_only = (0..5).fold(Gtfs::town(), shuttle);
    let mornings_too = evenings_only.clone().trip("early", "R", "daily", 8 * 3600);
    let evening = |rig: Rig| rig.later(12 * HOUR).updates([]).severity("empty");
    assert_eq!(evening(Rig::new(&mornings_too)), Some(Severity::Critical));
    assert_eq!(evening(Rig::new(&evenings_only).updates(all_updates())), Some(Severity::Critical));
    assert_eq!(evening(Rig::new(&mornings_too).updates(all_updates())), None);
}

#[test]
fn a_holiday_with_no_service_is_no_incident() {
    let city = City { holidays: vec![jiff::civil::date(2027, 1, 7)], ..day_city(1) };
    let mut rig = Rig::city(&city, local("2027-01-06 21:00"));
    let last_update = Time::from_unix(local("2027-01-06 23:00"));
    // The producer stops for the holiday, and leaves its last file behind.
    rig.run(32 * HOUR, |now| Ok(city.snapshot(TripUpdates, now.min(last_update)).bytes()));
    rig.run_healthy(&city, 3 * HOUR);
    assert_eq!(rig.story(), [""; 0]);
}

#[test]
fn while_the_schedule_loads_the_rules_that_need_it_are_skipped() {
    let rig = Rig::configured(config(rig::FEEDS), NOW)
        .got(TripUpdates, Ok(message(NOW - HOUR, [update("x")]).bytes()));
    assert_eq!(
        (rig.critical().len(), rig.judgement(TripUpdates).status(Severity::Critical)),
        (0, Status::Inconclusive)
    );
}
