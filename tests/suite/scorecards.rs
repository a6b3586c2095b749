//! Days whose truth is known. Every interface must give the same scorecard for them, and that must be the truth.

use feedwatch::config::Config;
use feedwatch::model::text::precise_percent;
use feedwatch::robot::{Setup, queue_digests, send_due};
use feedwatch::schedule::add_days;
use feedwatch::store::Store;
use jiff::civil::Date;

use crate::support::days::Town;
use crate::support::rig::{Answer, down};
use crate::support::*;

/// The one row of a CSV file that has `key` in its first column.
fn row_of(csv: &str, key: &str) -> Value {
    let mut lines = csv.lines().map(|line| line.split(','));
    let names = lines.next().unwrap();
    let cells = lines.find(|cells| cells.clone().next() == Some(key)).unwrap();
    names
        .zip(cells)
        .map(|(name, cell)| (name, cell.parse().map_or(json!(cell), |it: f64| json!(it))))
        .collect()
}

#[track_caller]
fn assert_row_agrees(row: &Value, card: &Value) {
    let shared = row.as_object().unwrap().iter().filter(|(name, _)| card[name].is_number());
    assert!(shared.clone().count() >= 6, "{row}");
    for (name, cell) in shared {
        assert_eq!(cell.as_f64(), card[name].as_f64(), "{name}");
    }
}

async fn digest(scratch: &Scratch, town: &Town, first: Date, last: Date) -> Mail {
    let setup = Setup::new(Config::load(&scratch.path("feeds.yaml")).unwrap()).unwrap();
    let store = Store::open(&setup.config).await.unwrap();
    let [before, due] =
        [first, add_days(last, 1)].map(|date| Time::from_unix(town.midnight(date) + 10 * HOUR));
    store.take_lease(&store.lease().await.unwrap(), "me", before).await.unwrap();
    for now in [before, due] {
        queue_digests(&store, "me", setup.renderer(), |_| town.zone.clone(), now).await.unwrap();
    }
    send_due(&store, "me", &setup.config, false, due, &Default::default()).await.unwrap();
    store.release_lease("me").await.unwrap();
    store.close().await;
    scratch.mail().remove(0)
}

/// Plays the days, and returns the scorecard once every interface is seen to agree on it.
async fn scorecard(
    town: &Town,
    first: Date,
    last: Date,
    answer: impl FnMut(i64, i64) -> Option<Answer>,
) -> Value {
    let scratch = town.play(first, last, answer).await;
    let command = |format: &str| {
        scratch.run(&format!("scorecard town --from {first} --to {last} --format {format}")).exits(0)
    };
    let card = command("json").json()["scorecards"][0].clone();

    let replayed = scratch.run("replay archive --format json").json()["scorecards"][0].clone();
    let without_ids = |mut card: Value| {
        card["incident_list"].as_array_mut().unwrap().iter_mut().for_each(|it| it["id"] = Value::Null);
        card
    };
    assert_eq!(without_ids(replayed), without_ids(card.clone()));
    assert_row_agrees(&row_of(&command("csv").stdout, "town"), &card);

    let digest = digest(&scratch, town, first, last).await;
    let (robot, period) = (Robot::start(&scratch), format!("from={first}&to={last}"));
    assert_eq!(robot.get(&format!("/api/v1/scorecards?{period}")).json()["scorecards"][0], card);
    assert_row_agrees(&row_of(&robot.get(&format!("/scorecards.csv?{period}")).text, "town"), &card);
    if first == town.last_week() {
        assert_row_agrees(
            &row_of(&robot.get("/agencies/town/uptime.csv").text, &first.to_string()),
            &card["days"][0],
        );
    }
    let link = scratch.run("share town").stdout.trim().split_once("/s/").unwrap().1.to_owned();
    let pages =
        ["/agencies/town/scorecard", "/agencies/town/scorecard.html", "/scorecards", &format!("/s/{link}")];
    let pages = pages.map(|path| robot.get(&format!("{path}?{period}")).text);
    for text in
        pages.into_iter().chain([command("text").stdout, command("html").stdout, digest.text, digest.html])
    {
        for name in ["delivered", "uptime", "match_rate", "coverage"] {
            assert_has(&text, &precise_percent(card[name].as_f64().unwrap()));
        }
        assert_has(&text, &feedwatch::model::text::seconds(card["age_p90_seconds"].as_i64().unwrap()));
    }
    card
}

async fn one_day(town: &Town, answer: impl FnMut(i64, i64) -> Option<Answer>) -> Value {
    scorecard(town, town.last_week(), town.last_week(), answer).await
}

/// Seconds may be out by one poll, and shares by as much of the period.
#[track_caller]
fn assert_true(card: &Value, truth: Value) {
    for (name, expected) in truth.as_object().unwrap() {
        let found = card.pointer(&format!("/{}", name.replace('.', "/"))).unwrap_or(&Value::Null);
        let tolerance = match expected {
            Value::Number(number) if number.is_f64() => 0.001,
            Value::Number(_) if name.ends_with("_seconds") && !name.starts_with("age") => 60.0,
            _ => {
                assert_eq!(found, expected, "{name} in {card:#}");
                continue;
            }
        };
        let is_near =
            found.as_f64().is_some_and(|found| (found - expected.as_f64().unwrap()).abs() <= tolerance);
        assert!(is_near, "{name} is {found}, not {expected}, in {card:#}");
    }
}

fn during(seconds: i64, from_hour: i64, minutes: i64) -> bool {
    (from_hour * HOUR..from_hour * HOUR + minutes * MINUTE).contains(&seconds)
}

/// The share of a day that is left without these minutes.
fn all_but(minutes: f64) -> f64 {
    1.0 - minutes / 1440.0
}

#[tokio::test]
async fn a_relapse_is_one_incident_with_the_time_of_both_episodes() {
    let town = Town::in_zone("America/Panama");
    let is_down = |at| during(at, 9, 25) || during(at - 45 * MINUTE, 9, 12) || during(at, 15, 10);
    let card = one_day(&town, |now, at| if is_down(at) { Some(down()) } else { town.healthy(now) }).await;
    let truth = json!({
        "service_seconds": DAY, "unknown_seconds": 0, "down_seconds": 47 * MINUTE,
        "uptime": all_but(47.0), "delivered": all_but(47.0), "match_rate": 1.0, "coverage": 1.0,
        "age_p50_seconds": 10, "age_p90_seconds": 10, "accuracy": null, "ghost_share": null,
        "incidents": 2, "median_repair_seconds": (37 + 10) * MINUTE / 2,
        "incident_list.0.episodes": 2, "incident_list.0.down_seconds": 37 * MINUTE,
        "lost.0.reason": "no-feed", "lost.0.share": 47.0 / 1440.0, "lost.1": null, "fixes.0.problem": "no-feed",
        "routes.3.delivered": all_but(47.0), "routes.3.expected_seconds": card["routes"][0]["expected_seconds"],
        "feeds.0.down_seconds": 47 * MINUTE, "days.0.down_seconds": 47 * MINUTE,
        "targets.0.name": "uptime", "targets.0.target": 0.99, "targets.0.met": false, "targets.1.met": true,
        "percentile": null, "previous": null,
    });
    assert_true(&card, truth);
}

#[tokio::test]
async fn a_freeze_costs_riders_from_the_freeze_and_not_from_when_it_showed() {
    let town = Town::in_zone("America/Panama");
    let frozen = town.midnight(town.last_week()) + 9 * HOUR;
    let card = one_day(&town, |now, at| town.healthy(if during(at, 9, 40) { frozen } else { now })).await;
    let truth = json!({
        "down_seconds": 40 * MINUTE, "uptime": all_but(40.0), "delivered": all_but(40.0), "incidents": 1,
        "median_repair_seconds": 40 * MINUTE, "age_p50_seconds": 10, "age_p90_seconds": 10,
        "lost.0.reason": "stale", "lost.1": null, "fixes.0.problem": "stale", "fixes.1": null,
        "routes.0.delivered": all_but(40.0),
    });
    assert_true(&card, truth);
}

#[tokio::test]
async fn the_escalated_polls_of_renamed_ids_weigh_no_more_than_their_time() {
    let (town, mut polls) = (Town::in_zone("America/Panama"), 0);
    let card = one_day(&town, |now, at| {
        polls += i64::from(during(at, 9, 120));
        Some(Ok(town.snapshot(now).renamed("x:", f64::from(u8::from(during(at, 9, 120)))).bytes()))
    });
    let rest = all_but(120.0);
    let truth = json!({
        "down_seconds": 2 * HOUR, "uptime": rest, "delivered": rest, "match_rate": rest, "coverage": rest,
        "incidents": 1, "lost.0.reason": "unmatched", "lost.0.share": 1.0 - rest, "routes.0.delivered": rest,
    });
    assert_true(&card.await, truth);
    assert!(polls > 200, "only {polls} polls, so it did not escalate");
}

#[tokio::test]
async fn three_unwatched_hours_are_unknown_and_neither_up_nor_down() {
    let town = Town::in_zone("America/Panama");
    let card = one_day(&town, |now, at| match at {
        _ if during(at, 2, 180) => None,
        _ if during(at, 9, 63) => Some(down()),
        _ => town.healthy(now),
    });
    let truth = json!({
        "service_seconds": DAY, "unknown_seconds": 3 * HOUR, "down_seconds": 63 * MINUTE,
        "uptime": 0.95, "delivered": 0.95, "days.0.unknown_seconds": 3 * HOUR,
    });
    assert_true(&card.await, truth);
}

#[tokio::test]
async fn a_feed_that_is_always_eight_minutes_old_is_up_and_misses_its_target() {
    let town = Town::in_zone("America/Panama");
    let card = one_day(&town, |now, _| Some(Ok(town.snapshot(now - 8 * MINUTE).bytes()))).await;
    let truth = json!({
        "uptime": 1.0, "delivered": 1.0, "age_p50_seconds": 480, "age_p90_seconds": 480, "incidents": 0,
        "median_repair_seconds": null, "targets.0.met": true, "targets.1.name": "age_p90_seconds",
        "targets.1.met": false, "fixes.0.problem": "old-data", "fixes.0.share": 1.0,
    });
    assert_true(&card, truth);
}

#[tokio::test]
async fn a_feed_with_one_line_in_four_is_up_and_delivers_a_quarter() {
    let town = Town::in_zone("America/Panama");
    let card = one_day(&town, |now, _| {
        let mut snapshot = town.snapshot(now);
        snapshot.entity.retain(|entity| mishap::descriptor_of(entity).route_id == text("B"));
        Some(Ok(snapshot.bytes()))
    });
    let truth = json!({
        "uptime": 1.0, "delivered": 0.25, "coverage": 0.25, "match_rate": 1.0, "incidents": 0,
        "lost.0.reason": "absent", "lost.0.share": 0.75,
        "fixes.0.problem": "untracked-routes", "fixes.0.routes": ["A", "C", "D"], "fixes.1": null,
        "routes.0.name": "1", "routes.0.delivered": 0.0, "routes.3.name": "2", "routes.3.delivered": 1.0,
    });
    assert_true(&card.await, truth);
}

#[tokio::test]
async fn in_a_half_hour_zone_an_outage_over_midnight_is_split_at_the_agencys_own() {
    let town = Town::in_zone("Asia/Kolkata");
    let (first, is_down) = (town.last_week(), |at| during(at + 10 * MINUTE, 24, 30));
    let card = scorecard(&town, first, add_days(first, 1), |now, at| {
        if is_down(at) { Some(down()) } else { town.healthy(now) }
    });
    let truth = json!({
        "from": format!("{first}T00:00:00+05:30"), "service_seconds": 2 * DAY, "unknown_seconds": 0,
        "days.0.down_seconds": 10 * MINUTE, "days.0.delivered": all_but(10.0),
        "days.1.down_seconds": 20 * MINUTE, "days.1.delivered": all_but(20.0), "incidents": 1,
    });
    assert_true(&card.await, truth);
}

#[tokio::test]
async fn a_day_on_which_the_clocks_change_has_its_own_length_and_nothing_unknown() {
    let town = Town { hours: (6, 22), ..Town::in_zone("America/Toronto") };
    let length = |date: Date| town.midnight(add_days(date, 1)) - town.midnight(date);
    let changes = (0..370).map(|back| add_days(town.last_week(), -back)).filter(|date| length(*date) != DAY);
    let mut lengths = Vec::new();
    for date in changes.take(2) {
        let card =
            scorecard(
                &town,
                date,
                date,
                |now, at| if during(at, 12, 30) { Some(down()) } else { town.healthy(now) },
            )
            .await;
        // In service from when the first runs are well under way, at 06:10, until the last end at 22:40.
        let service = 16 * HOUR + 30 * MINUTE;
        let truth = json!({
            "service_seconds": service, "out_of_service_seconds": length(date) - service, "unknown_seconds": 0,
            "down_seconds": 30 * MINUTE, "uptime": 1.0 - 1800.0 / service as f64, "incidents": 1, "days.1": null,
        });
        assert_true(&card, truth);
        lengths.push(length(date) / HOUR);
    }
    lengths.sort();
    assert_eq!(lengths, [23, 25]);
}
