//! What a scorecard counts against an agency, whom it is compared with, and how it is asked for.

use feedwatch::config::Config;
use feedwatch::measure::scorecard::{Depth, Period};
use feedwatch::measure::{Figures, Totals};
use feedwatch::model::Feed;
use feedwatch::robot::Backlog;
use feedwatch::store::{FeedNumber, Store};
use feedwatch::watch::NewHistory;
use jiff::civil::date;
use jiff::tz::TimeZone;

use crate::support::rig::{Answer, down};
use crate::support::*;

/// A store, and a configuration that can change.
pub struct Books {
    pub scratch: Scratch,
    pub config: &'static Config,
    store: Store,
}

impl Books {
    pub async fn open(yaml: &str) -> Self {
        let scratch = Scratch::new();
        let config =
            Box::leak(Box::new(Config::load(&scratch.write("feeds.yaml", yaml).path("feeds.yaml")).unwrap()));
        Self { store: Store::open(config).await.unwrap(), config, scratch }
    }

    fn configure(&mut self, yaml: &str) {
        self.config = Box::leak(Box::new(
            Config::load(&self.scratch.write("feeds.yaml", yaml).path("feeds.yaml")).unwrap(),
        ));
    }

    async fn write(&self, backlog: Backlog, history: Vec<(&Feed, NewHistory)>) {
        let now = Time::from_unix(NOW);
        self.store.take_lease(&self.store.lease().await.unwrap(), "me", now).await.unwrap();
        let mut tx = self.store.lead("me", now).await.unwrap();
        tx.add_feeds(self.config, now).await.unwrap();
        backlog.write(&mut tx, now).await.unwrap();
        for (feed, history) in history {
            tx.add_history(FeedNumber::of(&feed.id), &history).await.unwrap();
        }
        tx.commit().await.unwrap();
        self.store.release_lease("me").await.unwrap();
    }

    async fn keep(&self, rig: &mut Rig) {
        let mut backlog = rig.take_backlog();
        rig.incidents().into_iter().for_each(|incident| backlog.add_incident(incident));
        self.write(backlog, Vec::new()).await;
    }

    /// Gives an agency's first feed an hour in which it delivered so many percent.
    pub async fn deliver(&self, agency: usize, at: i64, percent: i64) {
        let totals = Totals { up_ms: 1, expected_ms: 100, served_ms: percent, ..Totals::default() }
            .held_for(HOUR * 1000);
        let mut history = NewHistory::in_zone(TimeZone::UTC);
        let figures =
            Figures { totals, portion_ms: totals.up_ms, counted_ms: totals.up_ms, ..Figures::default() };
        history.add(Time::from_unix(at), figures);
        self.write(Backlog::default(), vec![(&self.config.agencies[agency].feeds[0], history)]).await;
    }

    async fn cards(&self, period: Period, depth: Depth) -> Value {
        let now = Time::from_unix(NOW + 100 * DAY);
        json!(
            self.store.scorecards(self.config, &self.config.agencies, |_| period, depth, now).await.unwrap()
        )
    }

    async fn january(&self) -> Value {
        self.cards(Period::month_of(date(2027, 1, 1)), Depth::Full).await[0].take()
    }
}

fn agencies(count: usize) -> String {
    format!(
        "agencies:\n{}",
        (0..count).map(|n| format!("- {{ id: a{n}, trip_updates: {n}.pb }}\n")).collect::<String>()
    )
}

#[tokio::test]
async fn a_place_is_given_only_among_ten_others_whose_figures_are_known() {
    let books = Books::open(&agencies(12)).await;
    for agency in 0..10 {
        books.deliver(agency, NOW, if agency == 0 { 85 } else { 80 + agency as i64 }).await;
    }
    assert_eq!(books.january().await["percentile"], Value::Null);
    books.deliver(10, NOW, 100).await;
    assert_eq!(books.january().await["percentile"], 50, "81 to 85 are no better, and 86 to 100 are");
    let table = books.cards(Period::month_of(date(2027, 1, 1)), Depth::Brief).await;
    assert_eq!(
        [0, 1, 10, 11].map(|nth| table[nth]["percentile"].as_u64()),
        [Some(50), Some(0), Some(100), None]
    );
}

#[tokio::test]
async fn a_long_period_is_the_sum_of_its_days_and_is_set_beside_the_one_before() {
    let books = Books::open(&agencies(1)).await;
    let days = [
        ("2026-12-30", 10),
        ("2026-12-31", 60),
        ("2027-01-15", 70),
        ("2027-02-28", 80),
        ("2027-03-01", 90),
        ("2027-03-02", 0),
    ];
    for (day, percent) in days {
        books.deliver(0, local(&format!("{day} 09:00")), percent).await;
    }
    let card =
        &books.cards(Period { first: date(2026, 12, 31), last: date(2027, 3, 1) }, Depth::Full).await[0];
    assert_eq!(
        json!([card["delivered"], card["up_seconds"], card["previous"]["delivered"]]),
        json!([0.75, 4 * HOUR, 0.1])
    );
    assert_eq!(card["days"].as_array().unwrap().len(), 61);
    assert_eq!(card["lost"], json!([{ "reason": null, "share": 0.25 }]));
}

const TWO_FEEDS: &str = "agencies:
  - { id: town, timezone: America/Toronto, schedule: gtfs.zip, trip_updates: [one.pb, two.pb] }";

/// Two hours in which each of two feeds has one route. The second is given half an hour of `fault`.
async fn with_two_feeds(fault: impl Fn() -> Answer) -> Value {
    let (books, town) = (Books::open(TWO_FEEDS).await, days::Town::in_zone("America/Toronto"));
    let mut rig = Rig::configured(books.config, NOW).publishing(town.gtfs().load());
    for minute in 0..=120 {
        for (feed, routes) in [(2, ["C", "D"]), (1, ["A", "B"])] {
            let mut snapshot = town.snapshot(rig.now);
            snapshot
                .entity
                .retain(|entity| routes.map(text).contains(&mishap::descriptor_of(entity).route_id));
            let is_failing = feed == 2 && (60..90).contains(&minute);
            rig.poll_feed(FeedIndex(feed), if is_failing { fault() } else { Ok(snapshot.bytes()) });
        }
        rig.now += MINUTE;
    }
    books.keep(&mut rig).await;
    books.january().await
}

#[tokio::test]
async fn the_outage_of_one_of_two_feeds_loses_its_own_runs_under_its_own_reason() {
    let card = with_two_feeds(down).await;
    assert_eq!(
        json!([card["up_seconds"], card["down_seconds"], card["uptime"]]),
        json!([105 * 60, 15 * 60, 0.875])
    );
    assert!((card["delivered"].as_f64().unwrap() - 0.875).abs() < 0.003, "{}", card["delivered"]);
    assert_eq!(card["coverage"], 1.0, "of the two together");
    assert_eq!(json!([card["lost"][0]["reason"], card["lost"][1]]), json!(["no-feed", null]));
    assert_eq!([0, 1].map(|feed| card["feeds"][feed]["down_seconds"].as_i64()), [Some(0), Some(30 * 60)]);
}

#[tokio::test]
async fn runs_that_our_own_fault_hides_are_not_missing_from_the_other_feed() {
    let card = with_two_feeds(|| Err(FailureKind::Denied.because("HTTP 401"))).await;
    assert_eq!(
        json!([card["delivered"], card["uptime"], card["incidents"], card["lost"]]),
        json!([1.0, 1.0, 0, []])
    );
    assert_eq!(json!([card["ours_seconds"], card["incident_list"]]), json!([15 * 60, []]));
}

#[tokio::test]
async fn a_feed_that_moved_keeps_its_time_but_an_address_that_never_worked_is_not_held_against_the_agency() {
    let yaml =
        |address: &str| format!("agencies: [{{ id: town, schedule: gtfs.zip, trip_updates: {address} }}]");
    let (mut books, city) = (Books::open(&yaml("typo.pb")).await, day_city(2));
    for (hour, address, minutes_down) in [(0, "typo.pb", 60), (1, "old.pb", 12), (2, "new.pb", 0)] {
        books.configure(&yaml(address));
        let mut rig = Rig::configured(books.config, NOW + hour * HOUR)
            .publishing(gtfs::load(&city.schedule(), None).unwrap());
        for minute in 0..=60 {
            let is_down = minutes_down == 60 || (20..20 + minutes_down).contains(&minute);
            rig.poll(
                TripUpdates,
                if is_down {
                    down()
                } else {
                    Ok(city.snapshot(TripUpdates, Time::from_unix(rig.now)).bytes())
                },
            );
            rig.now += MINUTE;
        }
        books.keep(&mut rig).await;
    }
    let card = books.january().await;
    assert_eq!(
        json!([card["up_seconds"], card["down_seconds"], card["incidents"]]),
        json!([108 * 60, 12 * 60, 1])
    );
    assert_eq!(json!([card["feeds"][1]["is_watched"], card["feeds"][2]]), json!([false, null]));
}

#[tokio::test]
async fn a_feed_whose_runs_cannot_be_counted_has_no_delivered_even_after_an_outage() {
    let books = Books::open("agencies: [{ id: town, schedule: gtfs.zip, trip_updates: tu.pb }]").await;
    let city = day_city(2);
    let mut rig = Rig::configured(books.config, NOW).publishing(gtfs::load(&city.schedule(), None).unwrap());
    let differential = |now| {
        let mut snapshot = city.snapshot(TripUpdates, now);
        snapshot.header.as_mut().unwrap().incrementality = Some(1);
        snapshot.entity.truncate(1);
        Ok(snapshot.bytes())
    };
    rig.run(30 * MINUTE, differential);
    rig.run_healthy(&city, MINUTE);
    rig.run(3 * HOUR, |_| down());
    rig.run(30 * MINUTE, differential);
    books.keep(&mut rig).await;
    let card = books.january().await;
    assert_eq!(
        json!([card["delivered"], card["routes"], card["fixes"][0]["problem"]]),
        json!([null, [], "downtime"])
    );
}

/// The card of a city whose trip updates are played by `play`.
async fn card_after(play: impl FnOnce(&mut Rig, &City)) -> Value {
    let books = Books::open("agencies: [{ id: town, schedule: gtfs.zip, trip_updates: tu.pb }]").await;
    let city = day_city(2);
    let mut rig = Rig::configured(books.config, NOW).publishing(gtfs::load(&city.schedule(), None).unwrap());
    play(&mut rig, &city);
    books.keep(&mut rig).await;
    books.january().await
}

#[tokio::test]
async fn a_feed_that_names_only_routes_is_not_held_to_the_one_poll_at_which_it_named_trips() {
    let card = card_after(|rig, city| {
        let routes_only = |now| {
            let mut snapshot = city.snapshot(TripUpdates, now);
            let nameless = |entity: FeedEntity| {
                entity.trip(|it| *it = TripDescriptor { route_id: it.route_id.take(), ..Default::default() })
            };
            snapshot.entity = snapshot.entity.into_iter().map(nameless).collect();
            Ok(snapshot.bytes())
        };
        rig.run(30 * MINUTE, routes_only);
        rig.run_healthy(city, MINUTE);
        rig.run(3 * HOUR, routes_only);
    })
    .await;
    assert_eq!(json!([card["uptime"], card["delivered"], card["coverage"]]), json!([1.0, null, null]));
}

#[tokio::test]
async fn a_fresh_header_over_old_entities_does_not_hide_their_age() {
    let card = card_after(|rig, city| {
        rig.run(HOUR, |now| {
            let entities = city.snapshot(TripUpdates, now).entity.into_iter();
            Ok(message(now.unix(), entities.map(|it| it.stamped(now.unix() - 480))).bytes())
        })
    })
    .await;
    assert_eq!(json!([card["age_p50_seconds"], card["fixes"][0]["problem"]]), json!([480, "old-data"]));
}

#[tokio::test]
async fn an_address_that_has_yet_to_work_gets_no_headline_and_no_advice() {
    let books = Books::open("agencies: [{ id: town, trip_updates: tu.pb }]").await;
    let mut rig = Rig::configured(books.config, Time::now().unix() - 2 * HOUR);
    rig.run(HOUR, |_| down());
    books.keep(&mut rig).await;
    let card = &books.scratch.run("scorecard --format json").json()["scorecards"][0];
    assert_eq!(json!([card["never_passed"], card["fixes"]]), json!([true, []]));
    let text = books.scratch.run("scorecard town").exits(0).stdout;
    assert_has(&text, "has not worked since we began to watch it");
}

#[tokio::test]
async fn the_poll_before_a_strike_is_read_of_costs_nothing() {
    let books =
        Books::open("agencies: [{ id: town, schedule: gtfs.zip, trip_updates: tu.pb, alerts: a.pb }]").await;
    let town = days::Town::in_zone("America/Toronto");
    let mut rig = Rig::configured(books.config, NOW).publishing(town.gtfs().load());
    let strike = alert(|it| {
        it.effect = Some(1);
        it.informed_entity = vec![EntitySelector { agency_id: text("town"), ..Default::default() }];
    });
    for minute in 0..90 {
        let (updates, alerts) = if minute < 60 {
            (town.snapshot(rig.now).entity, vec![])
        } else {
            (vec![], vec![strike.clone()])
        };
        rig = rig.updates(updates).sent(Alerts, alerts).later(MINUTE);
    }
    books.keep(&mut rig).await;
    let card = books.january().await;
    assert_eq!(json!([card["down_seconds"], card["delivered"], card["up_seconds"]]), json!([0, 1.0, HOUR]));
}

#[tokio::test]
async fn accuracy_is_that_of_the_report_on_it() {
    let mut rig = crate::collapse::turning_out_by(150);
    let report = json!(rig.accuracy());
    let books = Books::open(&format!("agencies:\n  - id: town{}", rig::FEEDS)).await;
    books.keep(&mut rig).await;
    let card = books.january().await;
    assert!(report["score"].is_number());
    assert_eq!(card["accuracy"], report["score"]);
    assert_eq!(card["horizons"][3]["predictions"], report["buckets"][3]["predictions"]);
    let route = card["routes"].as_array().unwrap().iter().find(|it| it["id"] == report["routes"][0]["id"]);
    assert_eq!(route.unwrap()["accuracy"], report["routes"][0]["score"]);
}

#[tokio::test]
async fn targets_are_inherited_and_replaced_as_a_whole() {
    let yaml = "targets: california
agencies:
  - { id: a, trip_updates: a.pb }
  - { id: b, trip_updates: b.pb, targets: { delivered: 99.9%, median_repair_seconds: 2h, incidents: 0 } }";
    let books = Books::open(yaml).await;
    books.deliver(1, NOW, 99).await;
    let cards = books.cards(Period::month_of(date(2027, 1, 1)), Depth::Brief).await;
    let targets = |card: &Value| -> Value {
        card["targets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["name"], it["target"], it["met"]]))
            .collect()
    };
    let california = json!([
        ["uptime", 0.99, null],
        ["age_p90_seconds", 90.0, null],
        ["age_p50_seconds", 20.0, null],
        ["coverage", 1.0, null]
    ]);
    assert_eq!(targets(&cards[0]), california);
    assert_eq!(
        targets(&cards[1]),
        json!([
            ["delivered", 0.999, false],
            ["incidents", 0.0, true],
            ["median_repair_seconds", 7200.0, null]
        ])
    );
}

#[test]
fn a_mistake_in_targets_or_in_a_period_is_named() {
    let scratch = Scratch::new();
    scratch.write("feeds.yaml", format!("targets: {{ uptme: 99%, coverage: 95 }}\n{}", agencies(1)));
    let lint = scratch.run("lint").exits(1);
    ["did you mean `uptime`?", "expected a share such as"]
        .iter()
        .for_each(|part| assert_has(&lint.stdout, part));
    assert_has(scratch.run("scorecard --month January").exits(2).stderr, "like 2027-01");
    assert_has(scratch.run("scorecard --from 2027-02-01 --to 2027-01-01").exits(2).stderr, "after the last");
}

#[tokio::test]
async fn a_name_stays_text_in_the_page_and_the_csv_and_the_file_needs_nothing_else() {
    let books =
        Books::open("agencies: [{ id: a, name: '=<script>x</script>', language: fr, trip_updates: a.pb }]")
            .await;
    books.deliver(0, Time::now().unix() - DAY, 90).await;
    assert_has(books.scratch.run("scorecard --format csv").stdout, "a,'=<script>");
    let page = books.scratch.run("scorecard a --format html").exits(0).stdout;
    ["<script", "src=", "http"].iter().for_each(|part| assert_lacks(&page, part));
    ["lang=\"fr\"", "Temps réel fourni"].iter().for_each(|part| assert_has(&page, part));
}

#[test]
fn every_phrase_of_the_scorecard_has_its_french() {
    let keys = |language: &str| {
        let file = std::fs::read_to_string(format!("templates/email/{language}/scorecard.txt")).unwrap();
        file.lines().filter_map(|line| Some(line.split_once(" = ")?.0.to_owned())).collect::<Vec<_>>()
    };
    assert_eq!(keys("en"), keys("fr"));
    for reason in feedwatch::model::Reason::ALL {
        for family in ["reason", "weakness", "fix", "fix_detail"] {
            assert!(keys("en").contains(&format!("{family}.{reason}")), "{family}.{reason}");
        }
    }
}
