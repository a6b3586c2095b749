//! The `inaccurate` incident: what opens it, what must not, and what its report says.

use feedwatch::demo::chance;
use feedwatch::render::{Renderer, Templates};

use crate::accuracy::{behind, lifelike, shifted, timetable_only, tracked_for_an_hour};
use crate::support::*;

/// After a good hour, the predictions are out by so many seconds for most of another.
pub fn turning_out_by(seconds: i64) -> Rig {
    let (city, mut rig) = (lifelike(), tracked_for_an_hour());
    rig.run_both(55 * MINUTE, MINUTE, |kind, now| shifted(city.snapshot(kind, now), |_| seconds));
    rig
}

/// After the first hour, every vehicle moves at two fifths of its speed.
fn snow_delay(now: Time) -> i64 {
    (now.unix() - NOW - HOUR) * 3 / 5
}

/// The feed carries on `percent` of the delay.
fn in_snow(city: &City, kind: FeedKind, now: Time, percent: i64) -> FeedMessage {
    shifted(behind(city, kind, now.unix() - snow_delay(now), now), |_| snow_delay(now) * percent / 100)
}

fn causes_of_inaccuracy(rig: &Rig) -> Vec<Option<Cause>> {
    let incidents = rig.incidents().into_iter();
    incidents
        .filter(|it| it.faults.iter().any(|rule| rule.as_str() == "inaccurate"))
        .map(|it| it.finding.cause)
        .collect()
}

#[test]
fn a_collapse_is_reported_within_the_hour_with_its_cause_and_closes_when_it_is_over() {
    for (seconds, cause) in [(150, Cause::Late), (-360, Cause::Early)] {
        let mut rig = turning_out_by(seconds);
        let [incident] = rig.incidents().try_into().unwrap();
        assert_eq!((incident.finding.rule.as_str(), incident.finding.cause), ("inaccurate", Some(cause)));
        assert_eq!(rig.reports("agency").len(), 1);
        assert!((0..=15 * MINUTE).contains(&(incident.began().unix() - NOW - HOUR)));
        rig.restart(rig.config);
        let city = lifelike();
        rig.run_both(HOUR, MINUTE, |kind, now| city.snapshot(kind, now));
        assert_eq!(rig.incidents().iter().map(|it| it.ending()).collect::<Vec<_>>(), [Some(Ending::Fixed)]);
    }
}

#[test]
fn a_small_agency_keeps_its_cause_through_a_slow_recovery() {
    let city = City { routes: 1, ..lifelike() };
    let mut rig = Rig::city(&city, NOW);
    for seconds in [0, 150, 0] {
        rig.run_both(HOUR, MINUTE, |kind, now| shifted(city.snapshot(kind, now), |_| seconds));
    }
    assert_eq!(causes_of_inaccuracy(&rig), [Some(Cause::Late)]);
    assert_eq!(rig.incidents()[0].ending(), Some(Ending::Fixed));
}

#[test]
fn times_that_are_too_late_only_near_the_stop_are_a_collapse_though_half_the_score_is_left() {
    let rig = turning_out_by(65);
    let [incident] = rig.incidents().try_into().unwrap();
    let collapse = incident.finding.collapse.unwrap();
    assert_eq!(incident.finding.cause, Some(Cause::Late));
    assert!(collapse.score > collapse.usual_score / 2.0, "{collapse:?}");
    assert_eq!(turning_out_by(30).incidents().len(), 0);
}

#[test]
fn times_that_are_thrown_about_are_erratic() {
    let (city, mut rig) = (lifelike(), tracked_for_an_hour());
    let throw = |update: &TripUpdate| {
        (chance((&update.trip.as_ref().unwrap().trip_id, update.timestamp)) * 1200.0) as i64 - 600
    };
    rig.run_both(55 * MINUTE, MINUTE, |kind, now| shifted(city.snapshot(kind, now), throw));
    assert_eq!(rig.incidents().iter().map(|it| it.finding.cause).collect::<Vec<_>>(), [Some(Cause::Erratic)]);
}

#[test]
fn a_feed_that_was_always_poor_and_a_short_lapse_open_nothing() {
    let city = lifelike();
    let mut poor = Rig::city(&city, NOW);
    poor.run_both(3 * HOUR, MINUTE, |kind, now| shifted(city.snapshot(kind, now), |_| 150));
    let mut lapse = tracked_for_an_hour();
    lapse.run_both(15 * MINUTE, MINUTE, |kind, now| shifted(city.snapshot(kind, now), |_| 300));
    lapse.run_both(HOUR, MINUTE, |kind, now| city.snapshot(kind, now));
    assert_eq!((poor.incidents().len(), lapse.incidents().len()), (0, 0));
}

#[test]
fn snow_opens_nothing_however_the_feed_predicts() {
    let city = lifelike();
    for percent in [100, 70] {
        let mut snow = tracked_for_an_hour();
        snow.run_both(70 * MINUTE, MINUTE, |kind, now| in_snow(&city, kind, now, percent));
        assert_eq!(causes_of_inaccuracy(&snow), []);
        assert!(
            snow.accuracy().hours.last().unwrap().score < Some(0.45),
            "the snow did spoil the predictions"
        );
    }
    let mut blind = Rig::city(&city, NOW);
    blind.run_both(HOUR, MINUTE, |kind, now| timetable_only(city.snapshot(kind, now)));
    blind.run_both(70 * MINUTE, MINUTE, |kind, now| {
        timetable_only(behind(&city, kind, now.unix() - snow_delay(now), now))
    });
    assert_eq!(causes_of_inaccuracy(&blind), []);
}

#[test]
fn positions_that_begin_to_lag_are_not_held_against_the_predictions() {
    let (city, mut rig) = (lifelike(), tracked_for_an_hour());
    let lag = |kind| if kind == VehiclePositions { 300 } else { 0 };
    rig.run_both(70 * MINUTE, MINUTE, |kind, now| behind(&city, kind, now.unix() - lag(kind), now));
    assert_eq!(causes_of_inaccuracy(&rig), []);
    assert!(rig.accuracy().hours.last().unwrap().score < Some(0.2));
}

#[test]
fn the_report_gives_predictions_that_a_data_manager_can_follow() {
    let rig = turning_out_by(180);
    let mut ledger = feedwatch::notify::Ledger::default();
    ledger.incidents.extend(rig.incidents().into_iter().map(|it| (it.id.clone(), it)));
    for language in ["en", "fr"] {
        let config = rig::config(&format!("{}    language: {language}", rig::FEEDS));
        let report = feedwatch::notify::plan(config, &ledger, Time::from_unix(rig.now)).reports.remove(0);
        let mail =
            Renderer { config, templates: &Templates::load(None).unwrap() }.report(&report).unwrap().outgoing;
        if let Ok(folder) = std::env::var("FEEDWATCH_KEEP_HTML") {
            std::fs::write(format!("{folder}/inaccurate-{language}.html"), &mail.html).unwrap();
        }
        insta::assert_snapshot!(
            format!("inaccurate_{language}"),
            format!("{}\n\n{}", mail.subject, mail.text)
        );
    }
}
