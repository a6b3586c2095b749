//! An incident lasts for as long as it was seen down, and its reports say what is new.

use feedwatch::notify::Acknowledgement;

use crate::support::mishap::Mishap;
use crate::support::rig::down;
use crate::support::*;

fn healthy() -> (City, Rig) {
    let city = day_city(3);
    let mut rig = Rig::city(&city, NOW - 10 * MINUTE);
    rig.run_healthy(&city, 10 * MINUTE);
    (city, rig)
}

/// Of the only incident, to the nearest minute.
#[track_caller]
fn minutes_down(rig: &Rig) -> u64 {
    let [incident] = rig.incidents().try_into().unwrap();
    (incident.lasted(Time::from_unix(rig.now)).as_secs() + 30) / 60
}

#[test]
fn a_relapse_adds_its_time_to_that_of_the_first_episode() {
    let (city, mut rig) = healthy();
    for (bad, good) in [(25, 20), (12, 30)] {
        rig.run(bad * MINUTE, |_| down());
        rig.run_healthy(&city, good * MINUTE);
    }
    assert_eq!((minutes_down(&rig), rig.incidents()[0].episodes().count()), (37, 2));
    assert_eq!(rig.incidents()[0].began().unix(), NOW);
}

#[test]
fn a_frozen_feed_counts_from_the_freeze() {
    let (city, mut rig) = healthy();
    let since = Time::from_unix(rig.now);
    rig.run(24 * MINUTE, |now| Mishap::Frozen.answer(|at| city.snapshot(TripUpdates, at), since, now));
    rig.run_healthy(&city, 10 * MINUTE);
    assert_eq!((minutes_down(&rig), rig.incidents()[0].began()), (24, since));
}

#[test]
fn the_time_for_which_the_robot_was_stopped_is_not_counted() {
    let (city, mut rig) = healthy();
    rig.run(12 * MINUTE, |_| down());
    rig.now += 4 * HOUR;
    rig.restart(rig.config);
    rig.run(6 * MINUTE, |_| down());
    rig.run_healthy(&city, 10 * MINUTE);
    assert_eq!(minutes_down(&rig), 18);
}

#[test]
fn a_new_root_cause_is_told_even_after_an_acknowledgement_and_an_old_one_is_not() {
    let (city, mut rig) = healthy();
    rig.run(10 * MINUTE, |_| down());
    let acknowledgement = Acknowledgement { at: Time::from_unix(rig.now), by: AGENCY_ADDRESS.into() };
    rig.reporter.ledger.acknowledgements.insert(rig.incidents()[0].id.clone(), acknowledgement);
    rig.run(10 * MINUTE, |_| down());
    rig.run_renamed(&city, 1.0, 10 * MINUTE);
    assert_eq!(rig.reports("agency"), ["opened", "changed"]);
    rig.run(10 * MINUTE, |_| down());
    assert_eq!(rig.reports("agency"), ["opened", "changed"]);
}

#[test]
fn only_a_fault_that_has_happened_before_can_be_back() {
    let (city, mut rig) = healthy();
    rig.run(10 * MINUTE, |_| down());
    rig.run_healthy(&city, 15 * MINUTE);
    rig.run_renamed(&city, 1.0, 10 * MINUTE);
    assert_eq!(rig.story(), ["unreachable agency closed", "unknown-trip agency open"]);
    assert_eq!(rig.incidents()[1].earlier_episodes, []);
}
