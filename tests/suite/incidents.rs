//! Sampling levels, and when incidents open and close.

use feedwatch::watch::{Event, Level};

use crate::support::rig::{FEEDS, config, down};
use crate::support::*;

fn healthy(routes: u32) -> (City, Rig) {
    let city = day_city(routes);
    let mut rig = Rig::city(&city, NOW);
    rig.run_healthy(&city, 5 * MINUTE);
    (city, rig)
}

#[test]
fn a_calm_poll_audits_a_sample_and_trouble_audits_that_same_snapshot_in_full() {
    let (city, mut rig) = healthy(8);
    assert_eq!((rig.level(), rig.judgement(TripUpdates).audited), (Level::Calm, 20));
    rig.run_renamed(&city, 0.3, 1);
    assert_eq!(
        (rig.level(), rig.judgement(TripUpdates).audited_all, rig.watch.interval(FeedIndex(1)).as_secs()),
        (Level::Escalated, true, 15)
    );
    rig.run_healthy(&city, 3 * MINUTE);
    assert_eq!((rig.level(), rig.judgement(TripUpdates).audited), (Level::Calm, 20));
}

#[test]
fn every_trip_gets_its_turn_and_is_followed_for_a_few_polls() {
    let rig = || {
        Rig::configured(config(&format!("{FEEDS}    sample: 4")), NOW)
            .publishing(Gtfs::town().load())
            .updates(all_updates())
    };
    // A warning marks the audited trips without raising the level.
    let (mut rig, mut samples) = (rig(), Vec::new());
    for _ in 0..17 {
        rig = rig.later(1).updates(all_updates().into_iter().map(|it| it.stamped(0)));
        samples.push(
            rig.finding("timestamp-missing")
                .unwrap()
                .examples
                .iter()
                .cloned()
                .collect::<std::collections::BTreeSet<_>>(),
        );
    }
    assert_eq!(samples.iter().flatten().collect::<std::collections::BTreeSet<_>>().len(), 20);
    assert!(samples[2] == samples[3] && samples[3] == samples[4] && samples[4].is_disjoint(&samples[5]));
}

#[test]
fn an_error_escalates_only_while_it_is_unusual() {
    let flawed = |now: Time| {
        Ok(message(
            now.unix(),
            all_updates()
                .into_iter()
                .map(|it| it.at(now.unix()).stop(|it| (it.arrival, it.departure) = (None, None))),
        )
        .bytes())
    };
    let mut always = Rig::town();
    always.run(5 * MINUTE, flawed);
    assert_eq!(always.level(), Level::Calm);
    let mut lately = Rig::town().updates(all_updates());
    lately.run(5 * MINUTE, flawed);
    assert_eq!(lately.level(), Level::Escalated);
    lately.run(27 * MINUTE, flawed);
    assert_eq!(lately.level(), Level::Calm);
}

#[test]
fn an_unchanged_fault_steps_down_after_30_minutes_and_a_429_always_wins() {
    let (_, mut rig) = healthy(1);
    rig.run(29 * MINUTE, |_| down());
    assert_eq!(rig.level(), Level::Escalated);
    rig.run(2 * MINUTE, |_| down());
    assert_eq!(rig.level(), Level::Calm);

    let (_, mut rig) = healthy(1);
    rig.run(1, |_| down());
    rig.run(20 * MINUTE, |_| Err(FailureKind::RateLimited.because("HTTP 429")));
    assert!(rig.watch.interval(FeedIndex(1)) > Duration::from_secs(60));
    assert_eq!((rig.story(), rig.reports("agency").len()), (vec!["rate-limited operator open".into()], 0));
}

#[test]
fn an_incident_opens_after_90_seconds_and_closes_after_5_clean_minutes() {
    let (city, mut rig) = healthy(1);
    rig.run(90, |_| down());
    assert_eq!(rig.story(), [""; 0]);
    rig.run(1, |_| down());
    rig.run_healthy(&city, 4 * MINUTE + 30);
    assert_eq!(rig.story(), ["unreachable agency open"]);
    rig.run_healthy(&city, 3 * MINUTE);
    assert_eq!(
        (rig.story(), rig.reports("agency")),
        (vec!["unreachable agency closed".into()], vec!["opened", "closed"])
    );
}

#[test]
fn two_polls_are_not_enough_however_far_apart() {
    let rig = Rig::town().got(TripUpdates, down()).later(300).got(TripUpdates, down());
    assert_eq!(rig.story(), [""; 0]);
    assert_eq!(rig.later(1).got(TripUpdates, down()).story(), ["unreachable agency open"]);
}

#[test]
fn a_mismatch_from_the_evening_to_the_next_morning_is_one_incident() {
    let city = day_city(1);
    let mut rig = Rig::city(&city, local("2027-01-06 20:00"));
    rig.run_renamed(&city, 1.0, 5 * HOUR);
    // The server sleeps for a while, then wakes with nothing to say: neither is recovery.
    rig.run(2 * HOUR, |_| down());
    rig.run_renamed(&city, 1.0, 5 * HOUR);
    assert_eq!(rig.story(), ["unknown-trip agency open"]);
    rig.run_healthy(&city, 15 * MINUTE);
    assert_eq!((rig.story().len(), rig.reports("agency")), (1, vec!["opened", "closed"]));
}

#[test]
fn a_feed_that_flaps_for_two_hours_is_one_incident() {
    for (bad, good) in [(1, 1), (3, 3), (2, 7), (10, 10), (5, 25)] {
        let (city, mut rig) = healthy(1);
        while rig.now < NOW + 2 * HOUR {
            rig.run(bad * MINUTE, |_| down());
            rig.run_healthy(&city, good * MINUTE);
        }
        rig.run_healthy(&city, 2 * HOUR);
        assert_eq!(
            rig.incidents().iter().map(|it| it.ending()).collect::<Vec<_>>(),
            [Some(Ending::Fixed)],
            "{bad} bad, {good} good"
        );
        assert!(rig.reports("agency").len() <= 8, "{bad} bad, {good} good: {:?}", rig.reports("agency"));
    }
}

#[test]
fn one_truncated_response_in_200_is_no_incident() {
    let ((city, mut rig), mut polls) = (healthy(1), 0..);
    rig.run(10 * HOUR, |now| {
        let body = city.snapshot(TripUpdates, now).bytes();
        Ok(if polls.next().unwrap() % 200 == 7 { body.slice(..body.len() - 9) } else { body })
    });
    assert_eq!(rig.story(), [""; 0]);
}

#[test]
fn the_root_cause_may_change_within_one_incident_but_a_blip_does_not_change_it() {
    let (city, mut rig) = healthy(4);
    rig.run_renamed(&city, 0.3, 10 * MINUTE);
    rig.run(30, |_| down());
    rig.run_renamed(&city, 0.3, 10 * MINUTE);
    assert!(rig.story() == ["unknown-trip agency open"] && rig.incidents()[0].impact.share < 0.7);
    rig.run(10 * MINUTE, |_| down());
    assert_eq!(
        (rig.story(), rig.incidents()[0].riders_affected()),
        (vec!["unreachable agency open".into()], 50_000)
    );
}

#[test]
fn an_incident_stays_open_above_half_its_threshold_and_while_its_routes_are_not_running() {
    let gtfs =
        (0..80).fold(Gtfs::town(), |town, n| town.trip(&format!("c{n}"), "R", "daily", 8 * 3600 + 1200));
    let serve = |bad: usize| {
        move |now: Time| {
            let unknown = (0..bad).map(|n| update(&format!("?{n}")).trip(|it| it.route_id = text("A")));
            Ok(message(
                now.unix(),
                (0..80)
                    .map(|n| update(&format!("c{n}")))
                    .chain(all_updates())
                    .chain(unknown)
                    .map(|it| it.at(now.unix())),
            )
            .bytes())
        }
    };
    let mut rig = Rig::new(&gtfs);
    rig.run(3 * MINUTE, serve(9));
    rig.run(32 * MINUTE, serve(4));
    // Route A's last run has ended by now.
    rig.run(9 * MINUTE, serve(0));
    assert_eq!(rig.story(), ["unknown-trip agency open"]);
}

#[test]
fn a_server_that_sleeps_at_night_troubles_nobody_unless_it_oversleeps() {
    let city = day_city(1);
    let asleep_for = |hours| {
        let mut rig = Rig::city(&city, local("2027-01-06 21:00"));
        rig.run_healthy(&city, 4 * HOUR);
        rig.run(hours * HOUR, |_| down());
        rig.run_healthy(&city, 3 * HOUR);
        assert_eq!(rig.story(), ["unreachable agency closed"]);
        rig
    };
    let punctual = asleep_for(4);
    assert_eq!(punctual.reporter.reports, []);
    assert_has(punctual.reporter.waiting.values().next().unwrap(), "outside service hours");
    let late = asleep_for(6);
    assert_eq!(late.reports("agency"), ["opened", "closed"]);
    assert!(late.reporter.reports[0].at.unix() > local("2027-01-07 06:00"));
}

#[test]
fn removing_the_feed_muting_the_rule_or_a_week_of_skipped_verdicts_is_never_a_fix() {
    let endings: [&dyn Fn(&mut Rig); 3] = [
        &|rig| rig.restart(config(&FEEDS.replace("tu.pb", "moved.pb"))),
        &|rig| rig.restart(config(&format!("{FEEDS}    mute: unknown-trip"))),
        &|rig| {
            for _ in 0..8 {
                rig.now = rig.now / DAY * DAY + DAY + 8 * HOUR;
                rig.run(1, |now| Ok(message(now.unix(), []).bytes()));
            }
        },
    ];
    for end in endings {
        let (city, mut rig) = healthy(1);
        rig.run_renamed(&city, 1.0, 10 * MINUTE);
        end(&mut rig);
        rig.run_healthy(&city, 10 * MINUTE);
        assert_eq!(
            (rig.incidents()[0].ending(), rig.reports("agency")),
            (Some(Ending::Unwatched), vec!["opened"])
        );
    }
}

#[test]
fn a_restart_continues_the_incident_and_repeats_nothing() {
    let (city, mut rig) = healthy(1);
    rig.run(5 * MINUTE, |_| down());
    rig.restart(rig.config);
    rig.run(5 * MINUTE, |_| down());
    rig.run_healthy(&city, 10 * MINUTE);
    assert_eq!((rig.story().len(), rig.reports("agency")), (1, vec!["opened", "closed"]));
}

#[test]
fn after_a_jump_of_the_clock_a_fault_must_be_seen_afresh() {
    for jump in [5 * HOUR, -2 * HOUR] {
        let (city, mut rig) = healthy(1);
        rig.run(30, |_| down());
        rig.now += jump;
        rig.handle(Event::Interrupted);
        rig.run(30, |_| down());
        rig.run_healthy(&city, 10 * MINUTE);
        assert_eq!(rig.story(), [""; 0]);
    }
}
