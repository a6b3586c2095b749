//! Fetching, the schedule, freshness and the message.

use feedwatch::model::Poll;
use feedwatch::watch::HostHealth;

use super::*;
use crate::support::rig::{FEEDS, config, down};

fn failed(kind: FailureKind) -> Rig {
    Rig::town().got(TripUpdates, Err(kind.because("it failed")))
}

fn header(change: impl FnOnce(&mut FeedHeader)) -> Rig {
    let mut message = message(NOW, [update("a1")]);
    change(message.header.as_mut().unwrap());
    Rig::town().got(TripUpdates, Ok(message.bytes()))
}

fn aged(seconds: i64) -> Rig {
    Rig::town().got(TripUpdates, Ok(message(NOW - seconds, [update("a1").stamped(NOW - seconds)]).bytes()))
}

/// A second poll `gap` seconds later, with its header at `stamp` and an update for `trip`.
fn then(gap: i64, stamp: i64, trip: &str) -> Rig {
    one(update("a1").stamped(NOW - 60))
        .later(gap)
        .got(TripUpdates, Ok(message(NOW + stamp, [update(trip).stamped(NOW - 60)]).bytes()))
}

fn taking(seconds: u64) -> Rig {
    Rig::town().polled(
        TripUpdates,
        Poll {
            took: Duration::from_secs(seconds),
            ..Poll::instant(Time::from_unix(NOW), Ok(message(NOW, all_updates()).bytes()))
        },
    )
}

fn failing_every(nth: usize) -> Rig {
    let (city, mut polls) = (day_city(1), 0..);
    let mut rig = Rig::city(&city, NOW);
    rig.run(HOUR, |now| {
        if polls.next().unwrap() % nth == 1 { down() } else { Ok(city.snapshot(TripUpdates, now).bytes()) }
    });
    rig
}

fn dated(first: &str, last: &str) -> Rig {
    Rig::new(&Gtfs::town().dated(first, last))
}

/// calendar.txt has lost its rows.
fn emptied(calendar_dates: &str) -> Rig {
    Rig::new(&Gtfs::town().with("calendar.txt", "").with("calendar_dates.txt", calendar_dates))
}

fn followed_by(next: Gtfs) -> Rig {
    Rig::town().publishing(next.load())
}

fn with_entities_aged(seconds: i64, count: usize) -> Rig {
    Rig::town().vehicles(
        town_trips()
            .iter()
            .enumerate()
            .map(|(at, id)| vehicle(id).stamped(if at < count { NOW - seconds } else { NOW })),
    )
}

fn with_bytes(extra: &[u8]) -> Rig {
    Rig::town().got(TripUpdates, Ok([&message(NOW, [update("a1")]).bytes(), extra].concat().into()))
}

cases! {
    our_clock: { let mut rig = Rig::town(); rig.health = HostHealth { clock_error: Some(3600), ..Default::default() }; rig.updates(all_updates()) }, aged(3600);
    unreachable: failed(FailureKind::Timeout), failed(FailureKind::Denied);
    access_denied: failed(FailureKind::Denied), Rig::town().got(TripUpdates, Ok("bad key".into()));
    rate_limited: failed(FailureKind::RateLimited), failed(FailureKind::Status(503));
    unparsable: Rig::town().got(TripUpdates, Ok("<html>".into())), Rig::town().got(TripUpdates, Ok("".into()));
    not_fetched: failed(FailureKind::Withheld), failed(FailureKind::Local);
    slow_response: taking(6), taking(5);
    unreliable: failing_every(3), failing_every(20);

    schedule_unavailable: { let mut rig = Rig::configured(config(FEEDS), NOW); rig.publisher.published.insert(0, Err(down().unwrap_err())); rig.refresh(0); rig }, Rig::town();
    schedule_without_service: emptied(""), emptied("service_id,date,exception_type\ndaily,20270107,1\n");
    schedule_expired: dated("20260101", "20270105"), dated("20260101", "20270106");
    schedule_not_started: dated("20270107", "20271231"), dated("20270106", "20271231");
    schedule_expiring: dated("20260101", "20270112"), dated("20260101", "20270113");
    schedule_not_current: followed_by(Gtfs::town().dated("20270111", "20271231")), followed_by(Gtfs::town().dated("20270106", "20271231"));
    schedule_ids_changing: followed_by(Gtfs::town().dated("20270111", "20271231").renamed(|id| format!("{id}x"))), followed_by(Gtfs::town().dated("20270111", "20271231"));
    schedule_incomplete: Rig::new(&Gtfs::town().without("stops.txt")), Rig::new(&Gtfs::town().without("shapes.txt"));
    schedule_unreadable_rows: Rig::new(&Gtfs::town().plus("stop_times.txt", "a1,soon,soon,s1,9\n")), Rig::new(&Gtfs::town().plus("stop_times.txt", "a1,,,s1,9\n"));
    schedule_irregular: Rig::new(&Gtfs::town().plus("trips.txt", "A,daily,a1\n")), Rig::new(&Gtfs::town().plus("trips.txt", "A,daily,a11\n"));

    stale: aged(601), aged(600);
    empty: Rig::town().updates([vehicle("a1")]), one(update("a1"));
    stale_entities: with_entities_aged(601, 11), with_entities_aged(601, 10);
    not_posix_time: one(update("a1").stop(|it| it.departure = event(NOW * 1000))), one(update("a1").stop(|it| it.departure = event(2_100_000_000)));
    old_header: aged(66), aged(65);
    old_position: with_entities_aged(91, 7), with_entities_aged(91, 6);
    future_timestamp: aged(-61), aged(-60);
    entity_newer_than_header: one(update("a1").stamped(NOW + 3)), one(update("a1").stamped(NOW + 2));
    content_changed_same_timestamp: then(15, 0, "a2"), then(15, 0, "a1");
    timestamp_went_back: then(15, -31, "a1"), then(15, -10, "a1");
    slow_refresh: then(31, 0, "a1"), then(60, 55, "a1");

    unknown_version: header(|it| it.gtfs_realtime_version = text("2")), header(|it| it.gtfs_realtime_version = text("1.0"));
    old_version: header(|it| it.gtfs_realtime_version = text("1.0")), header(|_| {});
    header_timestamp_missing: header(|it| it.timestamp = Some(0)), header(|it| (it.timestamp, it.gtfs_realtime_version) = (None, text("1.0")));
    timestamp_missing: one(update("a1").stamped(0)), one(update("a1").stamped(0).marked(Relationship::Canceled));
    incrementality_missing: header(|it| it.incrementality = None), header(|it| (it.incrementality, it.gtfs_realtime_version) = (None, text("1.0")));
    differential_feed: header(|it| it.incrementality = Some(1)), header(|it| it.incrementality = None);
    deleted_in_full_dataset: one(update("a1").with(|it| it.is_deleted = Some(true))), one(update("a1").with(|it| it.is_deleted = Some(false)));
    malformed_entity: with_bytes(b"\x12\x03\x1a\x05\x0a"), with_bytes(b"\x12\x03\x0a\x01x");
    header_missing: Rig::town().got(TripUpdates, Ok(FeedMessage { header: None, entity: all_updates() }.bytes())), Rig::town().got(TripUpdates, Ok("".into()));
    required_field_missing: one(update("a1").body(|it| it.trip = None)), one(vehicle("a1").bus(|it| it.trip = None));
    invalid_utf8: one(update("a1").with(|it| it.id = Some(b"caf\xe9"[..].into()))), one(update("a1").with(|it| it.id = text("café")));
    entity_payload_count: one(entity("bare")), one(entity("gone").with(|it| it.is_deleted = Some(true)));
    duplicate_entity_id: Rig::town().updates([update("a1"), update("a2").with(|it| it.id = text("update-a1"))]), Rig::town().updates([update("a1"), vehicle("a1")]);
    unknown_relationship: one(update("a1").trip(|it| it.schedule_relationship = Some(4))), one(update("a1").marked(Relationship::Deleted));
}
