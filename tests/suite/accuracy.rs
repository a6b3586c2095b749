//! The accuracy of whole fleets: the figures, and ghost runs.

use feedwatch::demo::chance;

use crate::support::*;

pub fn lifelike() -> City {
    City { is_lifelike: true, ..day_city(3) }
}

/// Moves each trip's predicted times by what `by` gives for it.
pub fn shifted(mut snapshot: FeedMessage, by: impl Fn(&TripUpdate) -> i64) -> FeedMessage {
    for update in snapshot.entity.iter_mut().filter_map(|entity| entity.trip_update.as_mut()) {
        let shift = by(update);
        for stop in &mut update.stop_time_update {
            for event in stop.arrival.iter_mut().chain(&mut stop.departure) {
                *event = StopTimeEvent { time: event.time.map(|time| time + shift), ..Default::default() };
            }
        }
    }
    snapshot
}

pub fn timetable_only(snapshot: FeedMessage) -> FeedMessage {
    shifted(snapshot, |update| {
        -i64::from(update.stop_time_update[0].arrival.as_ref().unwrap().delay.unwrap())
    })
}

/// The city as it was at `their_time`, published as if that were now.
pub fn behind(city: &City, kind: FeedKind, their_time: i64, now: Time) -> FeedMessage {
    let mut snapshot = city.snapshot(kind, Time::from_unix(their_time));
    let stamp = Some(now.unix().unsigned_abs());
    snapshot.header.as_mut().unwrap().timestamp = stamp;
    for entity in &mut snapshot.entity {
        entity.trip_update.iter_mut().for_each(|it| it.timestamp = stamp);
        entity.vehicle.iter_mut().for_each(|it| it.timestamp = stamp);
    }
    snapshot
}

/// The positions name their route, and no trip.
fn without_trip(mut entity: FeedEntity) -> FeedEntity {
    for trip in entity.vehicle.iter_mut().filter_map(|it| it.trip.as_mut()) {
        *trip = TripDescriptor { route_id: trip.route_id.take(), ..Default::default() };
    }
    entity
}

fn without_vehicle(mut entity: FeedEntity) -> FeedEntity {
    entity.vehicle.iter_mut().for_each(|it| it.vehicle = None);
    entity
}

pub fn tracked_for_an_hour() -> Rig {
    let (city, mut rig) = (lifelike(), Rig::city(&lifelike(), NOW));
    rig.run_both(HOUR, MINUTE, |kind, now| city.snapshot(kind, now));
    rig
}

#[test]
fn a_feed_that_only_repeats_the_timetable_scores_well_against_itself_and_badly_against_arrivals() {
    let (city, mut rig) = (lifelike(), Rig::city(&lifelike(), NOW));
    rig.run_both(HOUR, MINUTE, |kind, now| timetable_only(city.snapshot(kind, now)));
    let (bare, tracking) = (rig.accuracy(), tracked_for_an_hour().accuracy());
    assert_eq!(bare.self_score, Some(1.0));
    assert!(
        bare.score < Some(0.7) && tracking.score > Some(0.8),
        "{:?} and {:?}",
        bare.score,
        tracking.score
    );
    assert_eq!(tracking.hours.iter().map(|it| it.hour).collect::<Vec<_>>(), [8, 9]);
    assert_eq!(tracking.routes.iter().map(|it| it.predictions).sum::<i64>(), tracking.predictions);
}

#[test]
fn without_positions_or_on_a_few_runs_there_is_no_score_and_the_reason_is_given() {
    let city = lifelike();
    let config = rig::config("\n    schedule: gtfs.zip\n    trip_updates: tu.pb");
    let mut rig = Rig::configured(config, NOW).publishing(gtfs::load(&city.schedule(), None).unwrap());
    rig.run_healthy(&city, HOUR);
    let report = rig.accuracy();
    assert!(
        report.self_score.is_some()
            && report.ghost_runs.is_none()
            && (report.score, report.unobserved) == (None, None)
    );
    assert_has(report.not_measured.unwrap(), "no vehicle positions feed");

    let sparse = City { routes: 1, departures: 16, ..lifelike() };
    let mut rig = Rig::city(&sparse, NOW);
    rig.run_both(HOUR, MINUTE, |kind, now| sparse.snapshot(kind, now));
    let report = rig.accuracy();
    assert!(report.predictions > 100 && report.score.is_none() && report.buckets[0].bias_seconds.is_none());
}

#[test]
fn a_large_feed_that_lists_runs_only_once_they_have_started_is_sampled_throughout() {
    let city = City { routes: 150, stops_per_route: 20, ..lifelike() };
    let started = city.snapshot(TripUpdates, Time::from_unix(NOW)).entity.len();
    let mut rig = Rig::city(&city, NOW);
    rig.run_both(50 * MINUTE, 2 * MINUTE, |kind, now| city.snapshot(kind, now));
    // Each run lasts under 25 minutes, so there have been three sets of them.
    let runs = rig.accuracy().runs;
    assert!(started > 700 && (1200..1650).contains(&runs), "{runs} runs, with {started} at once");
}

#[test]
fn polls_that_come_more_often_weigh_no_more() {
    let predictions = |every| {
        let (city, mut rig) = (lifelike(), Rig::city(&lifelike(), NOW));
        rig.run_both(40 * MINUTE, every, |kind, now| city.snapshot(kind, now));
        rig.accuracy().predictions as f64
    };
    assert!((predictions(15) / predictions(60) - 1.0).abs() < 0.08);
}

/// The ghosts of two hours in which `hides` keeps vehicles out of the positions.
fn ghosts(hides: impl Fn(&TripDescriptor, i64) -> bool) -> (Vec<String>, i64) {
    ghosts_with_positions(|city, now| {
        let mut entities = city.snapshot(VehiclePositions, now).entity;
        entities.retain(|it| !hides(it.vehicle.as_ref().unwrap().trip.as_ref().unwrap(), now.unix()));
        entities
    })
}

/// Each run is predicted from before its start.
fn ghosts_with_positions(positions: impl Fn(&City, Time) -> Vec<FeedEntity>) -> (Vec<String>, i64) {
    let (city, mut rig) = (day_city(3), Rig::city(&day_city(3), NOW));
    rig.run_both(2 * HOUR, MINUTE, |kind, now| {
        let mut snapshot = city.snapshot(kind, now);
        if kind == VehiclePositions {
            snapshot.entity = positions(&city, now);
        } else {
            let mut coming = city.snapshot(kind, now + Duration::from_mins(7)).entity;
            coming.retain(|it| snapshot.entity.iter().all(|own| own.id != it.id));
            snapshot.entity.extend(coming);
        }
        snapshot
    });
    let ghosts = rig.accuracy().ghost_runs.unwrap();
    (ghosts.trip_ids, ghosts.of)
}

#[test]
fn a_run_with_no_vehicle_is_a_ghost_unless_its_route_is_untracked_or_all_positions_are_missing() {
    let is_hidden = |id: &[u8]| chance(id) < 0.2;
    let (found, of) = ghosts(|trip, _| is_hidden(trip.trip_id.as_ref().unwrap()));
    assert!(found.len() >= 3 && found.iter().all(|id| is_hidden(id.as_bytes())), "{found:?}");
    assert_eq!(ghosts(|_, _| false), (Vec::new(), of));
    assert_eq!(ghosts(|trip, _| trip.route_id == text("C2")).0, [""; 0]);
    assert_eq!(ghosts(|_, now| (NOW + 20 * MINUTE..NOW + 100 * MINUTE).contains(&now)).0, [""; 0]);
}

#[test]
fn a_bus_that_names_no_trip_or_sets_out_after_its_predicted_end_is_no_ghost() {
    let is_odd = |it: &FeedEntity| chance(&it.vehicle.as_ref().unwrap().trip.as_ref().unwrap().trip_id) < 0.2;
    let unnamed = ghosts_with_positions(|city, now| {
        let entities = city.snapshot(VehiclePositions, now).entity.into_iter();
        entities.map(|it| if is_odd(&it) { without_trip(it) } else { it }).map(without_vehicle).collect()
    });
    assert_eq!(unnamed.0, [""; 0]);

    let late_by = |seconds: i64| {
        ghosts_with_positions(|city, now| {
            let on_time = city.snapshot(VehiclePositions, now).entity.into_iter().filter(|it| !is_odd(it));
            let late =
                behind(city, VehiclePositions, now.unix() - seconds, now).entity.into_iter().filter(is_odd);
            on_time.chain(late).map(without_vehicle).collect()
        })
    };
    assert!(late_by(80 * MINUTE).0.len() < late_by(3 * HOUR).0.len());
}

#[test]
fn polls_on_the_minute_and_between_count_alike() {
    let score_with_bad_polls_at = |second| {
        let (city, mut rig) = (lifelike(), Rig::city(&lifelike(), NOW));
        rig.run_both(30 * MINUTE, 30, |kind, now| {
            shifted(city.snapshot(kind, now), |_| if now.unix() % 60 == second { 600 } else { 0 })
        });
        rig.accuracy().score.unwrap()
    };
    for score in [0, 30].map(score_with_bad_polls_at) {
        assert!((0.25..0.65).contains(&score), "{score}");
    }
}

#[test]
fn replay_the_api_the_page_and_the_metrics_give_the_same_figures() {
    let stage = Stage::usual();
    let yaml = stage.yaml("", &format!("vehicle_positions: {}", stage.server.url("/vp")));
    let config =
        feedwatch::config::Config::load(&stage.scratch.write("feeds.yaml", yaml).path("feeds.yaml")).unwrap();
    let (city, start) = (City { is_lifelike: true, ..stage.city.clone() }, Time::now().unix() - 2 * HOUR);
    stage.scratch.write("gtfs.zip", city.schedule());
    let mut usual_pace =
        rig::config("\n    schedule: gtfs.zip\n    trip_updates: tu\n    vehicle_positions: vp").clone();
    std::sync::Arc::make_mut(&mut usual_pace.agencies[0]).feeds[1].id =
        config.agencies[0].feeds[1].id.clone();
    let mut rig = Rig::configured(Box::leak(Box::new(usual_pace)), start)
        .publishing(gtfs::load(&city.schedule(), None).unwrap());
    rig.run_both(HOUR, MINUTE, |kind, now| {
        let snapshot = city.snapshot(kind, now);
        stage.scratch.write(&format!("{}/{}.pb", kind.key(), now.unix()), snapshot.bytes());
        snapshot
    });
    rig.now -= MINUTE;
    rig.accuracy();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (store, now) = (feedwatch::store::Store::open(&config).await.unwrap(), Time::now());
        store.take_lease(&store.lease().await.unwrap(), "me", now).await.unwrap();
        let mut tx = store.lead("me", now).await.unwrap();
        rig.take_backlog().write(&mut tx, now).await.unwrap();
        tx.commit().await.unwrap();
    });
    let command =
        "replay --schedule gtfs.zip --trip-updates trip_updates --vehicle-positions vehicle_positions";
    let mut replayed = stage.scratch.run(&format!("{command} --format json")).json()["accuracy"][0].clone();
    replayed["agency"] = "town".into();
    let score = replayed["score"].as_f64().unwrap();
    let robot = Robot::start(&stage.scratch);
    eventually("the robot to lead", || robot.leads().then_some(()));
    assert_eq!(
        robot.get("/api/v1/accuracy?agency=town&from=2020-01-01&to=2098-01-01").json()["accuracy"][0],
        replayed
    );
    let percent = feedwatch::model::text::percent(score);
    assert_has(stage.scratch.run(command).stdout, &format!(": {percent}, from "));
    assert_has(robot.get("/agencies/town").text, &format!("{percent}</b> accurate"));
    let metrics = robot.get("/metrics").text;
    let gauge = metrics
        .lines()
        .find_map(|line| line.strip_prefix("feedwatch_accuracy_ratio{agency=\"town\"} "))
        .unwrap();
    assert!((gauge.parse::<f64>().unwrap() - score).abs() < 1e-4);
    let statuses = ["agency=nowhere", "from=yesterday", "to=2020-01-01"]
        .map(|query| robot.get(&format!("/api/v1/accuracy?{query}")));
    assert_eq!(statuses.each_ref().map(|page| page.status), [404, 400, 200]);
    assert!(statuses[2].json()["accuracy"][0]["score"].is_null());
}
