//! Telling our own network and clock from an agency's fault.

use feedwatch::config::Config;
use feedwatch::model::Poll;
use feedwatch::watch::{HostHealth, Hosts, Network, Symptom};

use crate::support::rig::{config, down};
use crate::support::*;

/// An agency for each URL.
fn watching(urls: impl IntoIterator<Item = String>) -> &'static Config {
    let entry = |(n, url)| match n {
        0 => format!("\n    trip_updates: '{url}'"),
        _ => format!("\n  - {{ id: a{n}, trip_updates: '{url}' }}"),
    };
    config(&urls.into_iter().enumerate().map(entry).collect::<String>())
}

fn hosts(count: usize) -> &'static Config {
    watching((0..count).map(|n| format!("https://host{n}.example/tu")))
}

fn answered(now: Time) -> Poll {
    Poll { server_time: Some(now), ..Poll::instant(now, Ok(message(now.unix(), []).bytes())) }
}

fn unanswered(now: Time) -> Poll {
    Poll::instant(now, Err(FailureKind::Timeout.because("no answer")))
}

/// The first feed's health after one sound round of polls and then some more, a minute apart.
fn health_after(config: &Config, rounds: i64, poll: impl Fn(usize, Time) -> Poll) -> HostHealth {
    let mut hosts = Hosts::of(&config.agencies);
    for round in 0..=rounds {
        let now = Time::from_unix(NOW + round * MINUTE);
        for (position, (_, feed)) in config.feeds().enumerate() {
            hosts.observe(feed, &if round == 0 { answered(now) } else { poll(position, now) });
        }
    }
    hosts.health(&config.agencies[0].feeds[0])
}

/// Of ten hosts, the first `count` answer as `odd` does.
fn health_when(count: usize, odd: impl Fn(Time) -> Poll) -> HostHealth {
    health_after(hosts(10), 2, |position, now| if position < count { odd(now) } else { answered(now) })
}

#[test]
fn when_all_feeds_shift_together_the_clock_is_ours_but_not_when_a_few_do_or_all_freeze() {
    let shifted = |now: Time| Poll::instant(now, Ok(message(now.unix() - HOUR, []).bytes()));
    assert_eq!([10, 2].map(|count| health_when(count, shifted).clock_error), [Some(-HOUR), None]);
    let frozen = |now| Poll::instant(now, Ok(message(NOW - HOUR, []).bytes()));
    assert_eq!(health_when(10, frozen).clock_error, None);
}

#[test]
fn the_network_is_ours_when_nearly_all_hosts_fail_and_not_when_a_vendors_few_do() {
    let page = |now| Poll::instant(now, Ok("<html>Blocked by policy</html>".into()));
    for failing in [unanswered as fn(Time) -> Poll, page, |now| Poll::instant(now, down())] {
        assert_eq!(health_when(8, failing).network, Network::Faulty(Symptom::AllFail));
        assert_eq!(health_when(7, failing).network, Network::Sound);
    }
}

#[test]
fn a_failure_to_connect_needs_a_witness_and_a_status_does_not() {
    let alone = |poll: &dyn Fn(Time) -> Poll| health_after(hosts(1), 3, |_, now| poll(now)).network;
    assert_eq!(alone(&unanswered), Network::NoWitness);
    assert_eq!(alone(&|now| Poll { witness: Some(true), ..unanswered(now) }), Network::Sound);
    assert_eq!(
        alone(&|now| Poll { witness: Some(false), ..unanswered(now) }),
        Network::Faulty(Symptom::NothingAnswers)
    );
    assert_eq!(alone(&|now| Poll::instant(now, down())), Network::Sound);
}

#[test]
fn a_host_on_loopback_is_no_witness_for_a_public_one() {
    let beside = |other: &str| {
        let config = watching(["https://host0.example/tu".to_owned(), other.to_owned()]);
        health_after(config, 3, |position, now| if position == 0 { unanswered(now) } else { answered(now) })
    };
    assert_eq!(beside("http://127.0.0.1:9/tu").network, Network::NoWitness);
    assert_eq!(beside("https://host1.example/tu").network, Network::Sound);
}

#[test]
fn requests_that_every_host_loses_are_ours_but_a_dead_feed_among_them_is_not() {
    let losing = |first_is_dead: bool| {
        health_after(hosts(6), 30, |position, now| {
            let round = (now.unix() - NOW) / MINUTE;
            let is_lost = (round + position as i64) % 3 == 0 || (first_is_dead && position == 0);
            if is_lost { unanswered(now) } else { answered(now) }
        })
    };
    assert_eq!(losing(false).network, Network::Faulty(Symptom::EvenLosses));
    assert_eq!(losing(true).network, Network::Sound);
}

#[test]
fn a_few_hung_feeds_on_each_of_many_hosts_that_otherwise_answer_are_not_our_network() {
    let config = watching((0..24).map(|n| format!("https://host{}.example/{n}", n % 4)));
    let hung = |count: usize| {
        health_after(
            config,
            12,
            |position, now| if position < count { unanswered(now) } else { answered(now) },
        )
    };
    assert_eq!(hung(12).network, Network::Sound);
    assert_eq!(hung(24).network, Network::Faulty(Symptom::AllFail));
}

#[test]
fn our_clock_and_our_network_go_to_ops_alone() {
    let city = day_city(1);
    let mut rig = Rig::city(&city, NOW);
    rig.health.clock_error = Some(-HOUR);
    rig.run(20 * MINUTE, |now| Ok(city.snapshot(TripUpdates, now - Duration::from_hours(1)).bytes()));
    assert_eq!(rig.story(), ["our-clock operator open"]);
    rig.health = HostHealth { network: Network::Faulty(Symptom::AllFail), clock_error: None };
    rig.run(20 * MINUTE, |_| down());
    assert_eq!((rig.story(), rig.reports("agency").len()), (vec!["unreachable operator open".into()], 0));
    assert_eq!(rig.outcome(TripUpdates).state, State::Ours);
}

#[test]
fn with_no_witness_the_agencys_report_waits_until_one_answers() {
    let city = day_city(1);
    let mut rig = Rig::city(&city, NOW);
    rig.run_healthy(&city, 5 * MINUTE);
    rig.health.network = Network::NoWitness;
    rig.run(20 * MINUTE, |now| unanswered(now).outcome);
    assert_eq!((rig.reports("ops").len(), rig.reports("agency").len()), (1, 0));
    rig.health.network = Network::Sound;
    rig.run(2 * MINUTE, |now| unanswered(now).outcome);
    assert_eq!(rig.reports("agency"), ["opened"]);
}

#[test]
fn a_fault_that_outlasts_our_own_outage_becomes_the_agencys() {
    let city = day_city(1);
    let mut rig = Rig::city(&city, NOW);
    rig.run_healthy(&city, 5 * MINUTE);
    rig.health.network = Network::Faulty(Symptom::AllFail);
    rig.run(10 * MINUTE, |_| down());
    rig.health.network = Network::Sound;
    rig.run(5 * MINUTE, |_| down());
    assert_eq!(rig.story(), ["unreachable operator closed", "unreachable agency open"]);
    assert!(rig.incidents()[1].lasted(Time::from_unix(rig.now)) <= Duration::from_mins(5));
}

#[test]
fn answers_that_alternate_between_ours_and_theirs_still_open_an_incident() {
    let city = day_city(1);
    let (mut rig, mut turns) = (Rig::city(&city, NOW), 0..);
    rig.run_healthy(&city, 5 * MINUTE);
    rig.run(6 * MINUTE, |_| match turns.next().unwrap() % 2 {
        0 => down(),
        _ => Err(FailureKind::Denied.because("HTTP 403")),
    });
    assert!(rig.incidents().iter().any(|it| it.is_open()), "{:?}", rig.story());
}

#[test]
fn the_count_towards_an_incident_survives_a_crash_every_poll_or_two() {
    let city = day_city(3);
    let faults: [&dyn Fn(&mut Rig); 2] =
        [&|rig| rig.run(1, |_| down()), &|rig| rig.run_renamed(&city, 1.0, 20)];
    for live_briefly in faults {
        let mut rig = Rig::city(&city, NOW);
        rig.run_healthy(&city, 5 * MINUTE);
        while rig.now < NOW + 9 * MINUTE {
            live_briefly(&mut rig);
            rig.crash(rig.config);
        }
        assert_eq!(rig.incidents().iter().map(|it| it.blame).collect::<Vec<_>>(), [Blame::Agency]);
    }
}
