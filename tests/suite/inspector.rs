//! `feedwatch inspect`, and the same on the dashboard.

use feedwatch::schedule::format_clock;

use crate::support::*;

fn inspect_in(gtfs: &Gtfs, entities: Vec<FeedEntity>, more: &[&str]) -> Ran {
    let (updates, others): (Vec<_>, Vec<_>) = entities.into_iter().partition(|it| it.trip_update.is_some());
    let (positions, alerts): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| it.vehicle.is_some());
    let scratch = Scratch::new();
    for (name, entities) in [("tu.pb", updates), ("vp.pb", positions), ("alerts.pb", alerts)] {
        scratch.write(name, message(NOW, entities).bytes());
    }
    let feeds = format!(
        "inspect --schedule gtfs.zip --trip-updates tu.pb --vehicle-positions vp.pb --alerts alerts.pb --at {NOW}"
    );
    scratch.write("gtfs.zip", gtfs.zip()).run_with(&[&feeds.split(' ').collect::<Vec<_>>(), more].concat())
}

fn named_town() -> Gtfs {
    let stops = "stop_id,stop_name,stop_lat,stop_lon,location_type,parent_station
s1,Depot,45.01,-75,0,\ns2,Mill Road,45.02,-75,0,\ns3,Mill Pond,45.03,-75,0,\ns4,Market,45.04,-75,0,
s5,Library,45.05,-75,0,\ns6,Gare quai 1,45.06,-75,0,station\nstation,Gare Élysée,45.06,-75,1,\n";
    Gtfs::town()
        .with("stops.txt", stops)
        .with("routes.txt", "route_id,route_short_name,route_long_name,route_type\nA,1,Harbour Line,3\nB,12,Hill Line,3\nR,Rail,,2\n")
}

fn inspect(entities: Vec<FeedEntity>, more: &[&str]) -> Value {
    inspect_in(&named_town(), entities, &[more, &["--format", "json"]].concat()).exits(0).json()
}

/// The values of some fields, for each item of a list.
fn columns(list: &Value, fields: &[&str]) -> Vec<String> {
    let cell = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| fields.iter().map(|field| cell(&item[field])).collect::<Vec<_>>().join(" "))
        .collect()
}

/// So many seconds late from s4 on.
fn late(trip: &str, seconds: i32) -> FeedEntity {
    let at_s4 = StopTimeUpdate { stop_id: text("s4"), arrival: delay(seconds), ..Default::default() };
    update(trip).body(|it| it.stop_time_update = vec![at_s4])
}

fn troubled_route() -> Vec<FeedEntity> {
    let no_service = alert(|it| {
        it.effect = Some(1);
        it.informed_entity =
            vec![EntitySelector { trip: Some(Box::new(descriptor("a7"))), ..Default::default() }];
    });
    let route_a = [
        late("a0", 90),
        late("a1", -20),
        update("a2").marked(Relationship::Canceled),
        update("a3").stamped(NOW - HOUR),
        update("a4").stops(|it| it.schedule_relationship = Some(2)),
        update("a5").stops(|it| it.stop_id = text("nowhere")),
        late("a8", 5),
        late("a9", 5),
        vehicle("a0"),
        no_service,
    ];
    route_a.into_iter().chain((0..10).map(|number| late(&format!("b{number}"), 30))).collect()
}

#[test]
fn a_route_lists_each_run_with_its_vehicle_and_delay_or_why_it_is_not_served() {
    let route = inspect(troubled_route(), &["--route", "A"]);
    let expected = [
        "a0 A served 90 bus-a0",
        "a1 A served -20 bus-a1",
        "a2 A cancelled null",
        "a3 A stale",
        "a4 A no-data null",
        "a5 A unknown-stops null",
        "a6 A absent null null",
        "a7 A cancelled null null",
        "a8 A served 5",
        "a9 A served 5",
    ];
    let runs = columns(&route["runs"], &["trip_id", "route_id", "state", "delay_seconds", "vehicle"]);
    assert!(
        runs.len() == 10 && runs.iter().zip(expected).all(|(run, start)| run.starts_with(start)),
        "{runs:#?}"
    );
    assert_eq!(route["runs"][0]["position"]["latitude"], 45.039);
    assert_eq!(columns(&route["routes"], &["expected", "served", "cancelled"]), ["8 4 2"]);
    insta::assert_snapshot!(inspect_in(&named_town(), troubled_route(), &["--route", "1"]).stdout);
}

#[test]
fn the_whole_network_agrees_with_check_and_lists_what_matches_no_run() {
    let entities = || {
        let renamed = update("x:a6").trip(|it| it.route_id = text("A"));
        [troubled_route(), vec![renamed, update("extra").marked(Relationship::New)]].concat()
    };
    let network = inspect(entities(), &[]);
    let served = Rig::town()
        .sent(Alerts, entities())
        .updates(entities())
        .judgement(TripUpdates)
        .served
        .clone()
        .unwrap();
    let states = columns(&network["runs"], &["state"]);
    let count = |state: &str| states.iter().filter(|it| *it == state).count();
    assert_eq!((count("served"), states.len() - count("cancelled")), (served.served, served.expected));
    assert!(
        served.lost.iter().all(|(reason, runs)| count(&reason.to_string()) == *runs)
            && count("unmatched") == 1
    );
    assert_eq!(columns(&network["unmatched"], &["trip_id", "reason"]), ["x:a6 unknown-id", "extra added"]);
    assert_eq!(columns(&inspect(entities(), &["--route", "B"])["unmatched"], &["trip_id"]), ["extra"]);
    assert_eq!(inspect(entities(), &["--trip", "x:a6"])["unmatched"][0]["stops"][0]["name"], "Market");
}

#[test]
fn a_trip_carries_a_delay_on_past_a_skipped_stop_and_not_past_no_data() {
    let stop = |id: &str, arrival, relationship| StopTimeUpdate {
        stop_id: text(id),
        arrival,
        schedule_relationship: Some(relationship),
        ..Default::default()
    };
    let updates = vec![
        stop("s2", event(local("2027-01-06 08:14")), 0),
        stop("s3", None, 1),
        stop("s5", None, 2),
        stop("aside", delay(1), 0),
    ];
    let trip = inspect(vec![update("a0").body(|it| it.stop_time_update = updates)], &["--trip", "a0"]);
    let expected = [
        "s1 2027-01-06T13:00:00Z null timetable",
        "s2 2027-01-06T13:12:00Z 2027-01-06T13:14:00Z predicted",
        "s3 2027-01-06T13:24:00Z null skipped",
        "s4 2027-01-06T13:36:00Z 2027-01-06T13:38:00Z carried",
        "s5 2027-01-06T13:48:00Z null no-data",
        "s6 2027-01-06T14:00:00Z null timetable",
        "aside null null not-on-trip",
    ];
    assert_eq!(
        columns(&trip["runs"][0]["stops"], &["stop_id", "scheduled", "predicted", "status"]),
        expected
    );
    assert_eq!(columns(&trip["runs"], &["delay_seconds", "next_stop"]), ["120 Market"]);
}

#[test]
fn a_trip_that_is_not_under_way_says_so_and_one_that_is_late_is_still_listed() {
    let gtfs = named_town()
        .trip("early", "A", "daily", 7 * 3600)
        .trip("later", "A", "daily", 12 * 3600)
        .trip("sat", "A", "saturday", 8 * 3600);
    let states = |entities, subject: [&str; 2]| {
        columns(
            &inspect_in(&gtfs, entities, &[subject[0], subject[1], "--format", "json"]).json()["runs"],
            &["trip_id", "state", "expected"],
        )
    };
    for (trip, state) in [("early", "finished"), ("later", "not-started"), ("sat", "not-running")] {
        assert_eq!(states(all_updates(), ["--trip", trip]), [format!("{trip} {state} false")]);
    }
    let with = |entity| [all_updates(), vec![entity]].concat();
    assert_eq!(states(with(late("early", 2400)), ["--route", "A"])[0], "early served false");
    assert_eq!(states(with(late("early", 60)), ["--route", "A"]).len(), 10);
    assert_eq!(states(all_updates(), ["--vehicle", "bus-b3"]), ["b3 served true"]);
}

#[test]
fn a_stop_shows_the_departures_that_a_rider_would_see_in_their_order() {
    let extra = update("extra").marked(Relationship::New);
    let stop = inspect([troubled_route(), vec![extra]].concat(), &["--stop", "market"]);
    let departures = columns(&stop["departures"], &["trip_id", "shown_as", "time"]);
    let others = departures
        .iter()
        .filter(|it| !it.starts_with('b'))
        .map(|it| it.replace("2027-01-06T13:", "").replace('Z', ""));
    let expected = [
        "extra live 36:00",
        "a1 live 36:40",
        "a0 live 37:30",
        "a2 cancelled 38:00",
        "a3 timetable 39:00",
        "a4 timetable 40:00",
        "a5 timetable 41:00",
        "a6 timetable 42:00",
        "a7 cancelled 43:00",
        "a8 live 44:05",
        "a9 live 45:05",
    ];
    assert_eq!(others.collect::<Vec<_>>(), expected);
    assert_eq!(stop["runs"].as_array().unwrap().len(), 20);
    let tomorrow = &inspect(all_updates(), &["--stop", "Depot"])["departures"];
    assert_eq!(columns(tomorrow, &["time", "state"])[0], "2027-01-07T13:00:00Z not-started");
}

#[test]
fn a_stop_that_is_skipped_or_already_passed_is_no_departure_and_a_cancelled_twin_hides_nothing() {
    let skip = StopTimeUpdate { stop_id: text("s4"), schedule_relationship: Some(1), ..Default::default() };
    let early = StopTimeUpdate { stop_id: text("s5"), arrival: delay(-900), ..Default::default() };
    let entities = vec![
        update("a0").body(|it| it.stop_time_update = vec![skip]),
        update("a1").body(|it| it.stop_time_update = vec![early]),
        update("a2").marked(Relationship::Canceled),
        late("twin", 30),
    ];
    let gtfs = named_town().trip("twin", "A", "daily", 8 * 3600 + 120);
    let stop = inspect_in(&gtfs, entities, &["--stop", "market", "--format", "json"]).json();
    let mut departures = columns(&stop["departures"], &["trip_id", "shown_as"]);
    departures.retain(|it| !it.starts_with('b'));
    assert_eq!(departures[..3], ["a0 skipped", "twin live", "a3 timetable"]);
}

#[test]
fn routes_and_stops_are_found_by_name_and_a_doubt_or_a_typo_is_named() {
    for (flag, typed, subject) in [
        ("--route", "12", "Route 12, Hill Line"),
        ("--route", " harbour line ", "Route 1, Harbour Line"),
        ("--stop", "pond", "Stop Mill Pond"),
        ("--stop", "GARE ÉLYSÉE", "Stop Gare Élysée"),
    ] {
        assert_eq!(inspect(all_updates(), &[flag, typed])["subject"], subject);
    }
    assert_eq!(inspect(all_updates(), &["--stop", "station"])["departures"][0]["stop_id"], "s6");
    for (flag, typed, advice) in [
        ("--stop", "Mill", "Mill Road (s2), Mill Pond (s3)"),
        ("--stop", "Libary", "did you mean `library`?"),
        ("--route", "2", "no route in the schedule or the feeds is called `2`"),
        ("--trip", "zz", "no trip"),
        ("--vehicle", "zz", "no vehicle"),
    ] {
        assert_has(inspect_in(&named_town(), all_updates(), &[flag, typed]).exits(2).stderr, advice);
    }
}

#[test]
fn of_a_trip_with_frequencies_the_run_that_the_feed_leaves_out_is_the_absent_one() {
    let starts = (46..=51).map(|tens| format_clock(tens * 600)).filter(|start| start != "08:00:00");
    let entities = starts.map(|start| {
        let at_the_end = StopTimeUpdate { stop_id: text("s6"), arrival: delay(45), ..Default::default() };
        update("exact").starting(&start).body(|it| it.stop_time_update = vec![at_the_end])
    });
    let trip = inspect_in(
        &named_town().with_frequencies(),
        entities.collect(),
        &["--trip", "exact", "--format", "json"],
    )
    .json();
    let runs = columns(&trip["runs"], &["starts_at", "state", "delay_seconds"]);
    assert_eq!(runs.len(), 6);
    assert_eq!(
        runs.iter().filter(|it| !it.ends_with("served 45")).collect::<Vec<_>>(),
        ["2027-01-06T13:00:00Z absent null"]
    );
}

#[test]
fn raw_gives_every_field_by_name_keeps_unknown_ones_and_hides_a_key() {
    // A vehicle's occupancy (9), which no rule reads, and an extension (1001).
    let position = [
        prost::Message::encode_to_vec(&*vehicle("hunter2-key").vehicle.unwrap()),
        vec![0x48, 5, 0xc8, 0x3e, 7],
    ]
    .concat();
    let entity = [vec![0x22, position.len() as u8], position].concat();
    let body =
        [message(NOW, [late("a0", -20)]).bytes().to_vec(), vec![0x12, entity.len() as u8], entity].concat();
    let server = Server::start();
    let url = server.serve("/tu", Reply::ok(body));
    let scratch = Scratch::new().with_variable("KEY", "hunter2-key");
    let ran = scratch
        .run_with(&["inspect", "--trip-updates", &url, "--header", "x-api-key: ${KEY}", "--raw"])
        .exits(0);
    let feed = ran.json();
    assert_eq!(
        feed["header"],
        json!({ "gtfs_realtime_version": "2.0", "incrementality": "FULL_DATASET", "timestamp": NOW })
    );
    assert_eq!(
        feed["entity"][0]["trip_update"]["stop_time_update"],
        json!([{ "arrival": { "delay": -20 }, "stop_id": "s4" }])
    );
    let vehicle = &feed["entity"][1]["vehicle"];
    assert_eq!(
        json!([vehicle["occupancy_status"], vehicle["field_1001"], vehicle["position"]["latitude"]]),
        json!(["FULL", [7], 45.039])
    );
    assert_lacks(ran.stdout, "hunter2");
    let listed = scratch.run_with(&[
        "inspect",
        "--trip-updates",
        &url,
        "--header",
        "x-api-key: ${KEY}",
        "--format",
        "json",
    ]);
    assert_lacks(listed.exits(0).stdout, "hunter2");
}

#[tokio::test]
async fn a_recording_is_looked_into_as_of_any_of_its_moments() {
    let town = days::Town::in_zone("America/Panama");
    let (day, is_down) = (town.last_week(), |at| (2 * HOUR..3 * HOUR).contains(&at));
    let answer =
        |now, at| if is_down(at) { Some(rig::down()) } else { (at < 4 * HOUR).then(|| town.healthy(now))? };
    let scratch = town.play(day, day, answer).await;
    let at = |seconds: i64| {
        scratch.run(&format!(
            "inspect --archive archive --route 3 --format json --at {}",
            town.midnight(day) + seconds
        ))
    };
    assert_eq!(columns(&at(2 * HOUR - 30).json()["runs"], &["state"]), ["served"; 3]);
    assert_eq!(columns(&at(2 * HOUR + 330).json()["runs"], &["state"]), ["no-feed"; 3]);
    assert_has(at(6 * HOUR).exits(2).stderr, "the last before it is at");
    assert_has(at(-HOUR).exits(2).stderr, "the first after it is at");
}

#[test]
fn each_route_of_the_agency_page_leads_to_its_runs_a_map_and_a_chart_with_nothing_remote() {
    let stage = Stage::usual();
    let city = stage.city.clone();
    let url =
        stage.server.on("/vp", move |_| Reply::ok(city.snapshot(VehiclePositions, Time::now()).bytes()));
    stage.scratch.write("feeds.yaml", stage.yaml("", &format!("vehicle_positions: {url}")));
    let robot = stage.start();
    eventually("the routes", || {
        robot.get("/agencies/town").text.contains("agencies/town/inspect?route=C2").then_some(())
    });
    let page = robot.get("/agencies/town/inspect?route=C2");
    let runs = &robot.get("/api/v1/inspect?agency=town&route=C2").json()["runs"];
    assert_eq!((page.status, &runs[1]["route_id"]), (200, &json!("C2")));
    for part in [
        runs[1]["trip_id"].as_str().unwrap(),
        "class=\"shape\" d=\"M",
        "class=\"vehicle served\"",
        "class=\"predicted\" d=\"M",
    ] {
        assert_has(&page.text, part);
    }
    ["NaN", "src=", "href=\"http"].iter().for_each(|part| assert_lacks(&page.text, part));

    stage.rename("<b>");
    let page = eventually("the new ids", || {
        Some(robot.get("/agencies/town/inspect?route=C2").text).filter(|it| it.contains("unknown-id"))
    });
    assert_has(&page, "&lt;b&gt;C_");
    assert_lacks(&page, "<b>C_");
    let statuses = [
        "/agencies/town/inspect?route=zz",
        "/agencies/x/inspect",
        "/api/v1/inspect",
        "/agencies/town/inspect?route=&stop=",
    ];
    assert_eq!(statuses.map(|path| robot.get(path).status), [404, 404, 400, 200]);
}
