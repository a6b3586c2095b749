//! Properties of the parsers and the state machines, on seeded random input.

use std::path::Path;

use feedwatch::config::Config;
use feedwatch::inspect::{Inspection, Query};
use feedwatch::realtime::Raw;
use feedwatch::realtime::decode;
use feedwatch::schedule::{format_clock, parse_clock};
use feedwatch::watch::{Effect, Event};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::rig::down;
use crate::support::*;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(2027),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn spoil(bytes: &[u8], edits: &[(Index, u8)]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    edits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
    bytes
}

fn edits(bytes: impl Strategy<Value = u8>) -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec((any::<Index>(), bytes), 1..6)
}

/// Every run under way is listed, and every view of them can be put into words.
fn assert_can_be_inspected(gtfs: &Gtfs, body: bytes::Bytes, trip: &str) {
    let mut rig = Rig::new(gtfs);
    rig.watch.give_looks(true);
    let poll = feedwatch::model::Poll::instant(Time::from_unix(NOW), Ok(body));
    let effects = rig.watch.handle(Event::polled(FeedIndex(1), poll, rig.health), Time::from_unix(NOW));
    let Some(Effect::Judged(judged)) = effects.into_iter().find(|it| matches!(it, Effect::Judged(_))) else {
        panic!()
    };
    let looks = [judged.look.unwrap().into()];
    for query in
        [Query::Network, Query::Route("A".into()), Query::Stop("s5".into()), Query::Trip(trip.into())]
    {
        let inspection = Inspection::of(rig.watch.agency(), &looks, &query).unwrap();
        assert!(!inspection.listings(&query).is_empty());
        if let (Query::Network, Some(served)) = (&query, &judged.judgement.served) {
            assert_eq!(inspection.served().1, served.expected);
        }
    }
}

fn extreme() -> impl Strategy<Value = i64> {
    select(vec![
        i64::MIN,
        i64::MAX,
        -1,
        0,
        1,
        NOW,
        i32::MAX.into(),
        i32::MIN.into(),
        u32::MAX.into(),
        4_102_444_799,
    ])
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_clock_time_survives_writing_and_reading(seconds in 0..1000 * 3600) {
        prop_assert_eq!(parse_clock(format_clock(seconds).as_bytes()), Some(seconds));
    }

    #[test]
    fn decoding_piece_by_piece_gives_what_was_encoded(trips in prop::collection::vec(("\\PC{0,12}", any::<i64>()), 0..6)) {
        let sent = message(NOW, trips.iter().flat_map(|(id, time)| [update(id).stop(|it| it.arrival = event(*time)), vehicle(id)]));
        let snapshot = decode(&sent.bytes()).unwrap();
        let whole = |entity: &feedwatch::realtime::Entity| {
            entity.message.clone().with(|it| it.trip_update.iter_mut().for_each(|it| it.stop_time_update = entity.stop_updates().flatten().collect()))
        };
        prop_assert_eq!(FeedMessage { entity: snapshot.entities.iter().map(whole).collect(), header: snapshot.header }, sent);
    }

    #[test]
    fn a_message_cut_anywhere_is_refused_or_is_a_whole_prefix(cut in any::<Index>()) {
        let body = message(NOW, all_updates()).bytes();
        let body = body.slice(..1 + cut.index(body.len() - 1));
        if let Ok(snapshot) = decode(&body) {
            prop_assert_eq!(message(NOW, all_updates().into_iter().take(snapshot.entities.len())).bytes(), body);
        }
    }

    #[test]
    fn damaged_bytes_always_end_in_a_judgement(edits in edits(any::<u8>())) {
        let body = spoil(&message(NOW, [update("a1").on("20270106").starting("08:01:00"), vehicle("a1"), alert(|_| {})]).bytes(), &edits);
        let raw = serde_json::to_string(&Raw::feed(&body, &Default::default())).unwrap();
        prop_assert!(serde_json::from_str::<Value>(&raw).unwrap().is_object());
        assert_can_be_inspected(&Gtfs::town(), body.clone().into(), "a1");
        let rig = Rig::town().got(TripUpdates, Ok(body.into()));
        prop_assert!(rig.judgement(TripUpdates).has_snapshot || rig.critical() == ["unparsable"]);
    }

    #[test]
    fn values_at_the_ends_of_their_types_give_findings_that_can_be_stored(
        [header, stamp, time, number] in prop::array::uniform4(extreme()),
        float in select(vec![f32::NAN, f32::INFINITY, f32::MIN, 90.0, -180.0, 0.0]),
        date in select(vec!["00000101", "99991231", "20270106"]),
        trip in select(vec!["a1", "exact", "loose", "unknown"]),
    ) {
        let prediction = Some(StopTimeEvent { time: Some(time), delay: Some(number as i32), scheduled_time: Some(time) });
        let entities = [
            update(trip).stop(|it| (it.stop_sequence, it.arrival, it.departure) = (Some(number as u32), prediction, delay(number as i32))),
            vehicle(trip).bus(|it| it.current_stop_sequence = Some(number as u32)).position(|it| (it.latitude, it.speed, it.bearing) = (Some(float), Some(float), Some(float))),
        ];
        let body = message(header, entities.map(|it| it.stamped(stamp).on(date).starting("999:59:59"))).bytes();
        assert_can_be_inspected(&Gtfs::town().with_frequencies(), body.clone(), trip);
        let rig = Rig::new(&Gtfs::town().with_frequencies()).updates(all_updates()).later(30).got(TripUpdates, Ok(body.clone())).later(30).got(TripUpdates, Ok(body));
        for finding in &rig.judgement(TripUpdates).findings {
            prop_assert!((0.0..=1.0).contains(&finding.share) && finding.count <= finding.of, "{finding:?}");
        }
    }

    #[test]
    fn damage_to_one_table_never_stops_the_rest_from_loading(
        table in select(vec!["agency.txt", "routes.txt", "stops.txt", "stop_times.txt", "calendar.txt", "frequencies.txt", "shapes.txt"]),
        edits in edits(select(b",\"\n\r :0-9\xff\0".to_vec())),
    ) {
        let gtfs = Gtfs::town().with_frequencies();
        let rig = Rig::new(&gtfs.clone().with(table, spoil(&gtfs.0[table], &edits))).updates(all_updates());
        prop_assert_eq!(rig.counts(TripUpdates), (20, 0));
    }

    #[test]
    fn a_damaged_configuration_loads_or_has_a_mistake_with_a_line(edits in edits(select(b":-{}[]&*$#\"' \n\t0".to_vec()))) {
        let text = String::from_utf8_lossy(&spoil(include_bytes!("../../feeds.yaml"), &edits)).into_owned();
        if let Err(mistakes) = Config::parse(&text, Path::new("feeds.yaml"), &|_| None) {
            prop_assert!(!mistakes.list.is_empty() && mistakes.list.iter().all(|mistake| mistake.at.line > 0));
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn runs_that_go_untracked_at_random_never_open_an_incident(routes in 1..6u32, share in 0.0..0.3, salt in "[a-z]{6}") {
        let city = City { stops_per_route: 16, ..day_city(routes) };
        let mut rig = Rig::city(&city, NOW - 2 * HOUR);
        rig.run(6 * HOUR, |now| {
            let mut snapshot = city.snapshot(TripUpdates, now);
            snapshot.entity.retain(|it| !mishap::is_among(it, share, &salt));
            Ok(snapshot.bytes())
        });
        prop_assert_eq!(rig.reports("agency"), [""; 0], "{:?}", rig.incidents());
    }

    #[test]
    fn an_incident_is_down_for_the_time_that_its_feed_failed(spells in prop::collection::vec((2..30i64, 1..40i64), 1..5)) {
        let city = City { departures: 48, ..day_city(2) };
        let mut rig = Rig::city(&city, NOW);
        let mut failed = 0;
        for (bad, good) in spells {
            rig.run_healthy(&city, good * MINUTE);
            let began = rig.now;
            rig.run(bad * MINUTE, |_| down());
            failed += rig.now - began;
        }
        rig.run_healthy(&city, MINUTE);
        let seen: Duration = rig.incidents().iter().map(|it| it.lasted(Time::from_unix(rig.now))).sum();
        prop_assert_eq!(seen.as_secs() as i64, failed);
    }


    #[test]
    fn whatever_a_feed_does_its_reports_tell_a_coherent_story(spells in prop::collection::vec((0..5, 1..25i64), 1..10)) {
        let city = City { departures: 48, ..day_city(2) };
        let mut rig = Rig::city(&city, NOW);
        for (kind, minutes) in spells.into_iter().chain([(0, 300)]) {
            match kind {
                0 => rig.run_healthy(&city, minutes * MINUTE),
                1 => rig.run_renamed(&city, 1.0, minutes * MINUTE),
                2 => rig.run(minutes * MINUTE, |_| down()),
                3 => rig.run(minutes * MINUTE, |_| Err(FailureKind::Denied.because("HTTP 403"))),
                _ => rig.restart(rig.config),
            }
            let incidents = rig.incidents();
            prop_assert!([Blame::Agency, Blame::Operator].iter().all(|blame| incidents.iter().filter(|it| it.is_open() && it.blame == *blame).count() <= 1));
        }
        for incident in rig.incidents() {
            prop_assert_eq!(incident.ending(), Some(Ending::Fixed));
            let theirs: Vec<_> = rig.reporter.reports.iter().filter(|it| it.to == feedwatch::notify::Party::Agency && it.incidents.contains(&incident.id)).collect();
            prop_assert!(incident.blame == Blame::Agency || theirs.is_empty());
            prop_assert!(theirs.first().is_none_or(|first| first.kind == ReportKind::Opened));
            for pair in theirs.windows(2) {
                prop_assert_eq!(pair[0].kind == ReportKind::Closed, pair[1].kind == ReportKind::Opened);
                prop_assert!(pair[1].kind == ReportKind::Closed || pair[1].at.since(pair[0].at) >= Duration::from_mins(5));
            }
        }
    }
}
