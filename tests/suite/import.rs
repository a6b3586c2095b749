//! `feedwatch import`

use crate::support::*;

fn mobility_database() -> Scratch {
    let scratch = Scratch::new();
    let schedule = |id: u32, provider: &str, country: &str| {
        json!({ "mdb_source_id": id, "data_type": "gtfs", "provider": provider, "location": { "country_code": country }, "feed_contact_email": "gtfs@north.example",
                "urls": { "direct_download": format!("https://files.example/{id}.zip") } })
    };
    let realtime = |id: u32, kinds: &[&str], reference: &str, urls: Value| json!({ "mdb_source_id": id, "data_type": "gtfs-rt", "entity_type": kinds, "provider": format!("Provider {id}"), "static_reference": [reference], "urls": urls });
    let mut moved = schedule(1, "Old North", "CA");
    (moved["status"], moved["redirect"]) = (json!("deprecated"), json!([{ "id": "2" }]));
    let mut retired = realtime(14, &["sa"], "2", json!({ "direct_download": "https://north.example/old" }));
    retired["status"] = json!("deprecated");
    let records = [
        moved,
        schedule(2, "Réseau \"Nord\": bus\n  - id: x", "CA"),
        schedule(3, "South Lines", "US"),
        realtime(
            11,
            &["tu", "vp"],
            "1",
            json!({ "direct_download": "https://north.example/rt?format=pb", "authentication_type": 1, "api_key_parameter_name": "apikey" }),
        ),
        realtime(
            12,
            &["tu"],
            "mdb-3",
            json!({ "direct_download": "https://south.example/tu", "authentication_type": 2, "api_key_parameter_name": "x-key", "authentication_info_url": "https://south.example/keys" }),
        ),
        realtime(
            13,
            &["vp"],
            "tld-9",
            json!({ "direct_download": "https://lone.example/vp?token=published" }),
        ),
        retired,
    ];
    records
        .iter()
        .enumerate()
        .for_each(|(at, record)| _ = scratch.write(&format!("catalog/{at}.json"), record.to_string()));
    scratch
}

#[track_caller]
pub fn imported(scratch: &Scratch, arguments: &str) -> Ran {
    let ran = scratch.run(&format!("import {arguments}")).exits(0);
    scratch.write("feeds.yaml", &ran.stdout).run("lint").exits(0);
    ran
}

#[test]
fn the_mobility_database_is_paired_through_redirects_with_keys_as_variables_and_nobody_to_mail() {
    let ran = imported(&mobility_database(), "catalog");
    insta::assert_snapshot!(ran.stdout + "\n" + &ran.stderr);
}

#[test]
fn filters_go_by_country_or_name() {
    let count = |filter| {
        imported(&mobility_database(), &format!("catalog {filter}")).stdout.matches("\n  - id:").count()
    };
    assert_eq!(["", "--country us", "--country US,CA", "--name réseau"].map(count), [3, 1, 2, 1]);
}

#[test]
fn the_csv_export_is_read_by_its_header_however_it_was_saved() {
    let csv = "provider,id,data_type,entity_type,static_reference,urls.direct_download\nNorth,mdb-2,gtfs,,,https://files.example/2.zip\nNorth,mdb-11,gtfs_rt,tu|sa,mdb-2,https://north.example/rt\n";
    let import =
        |content: String| imported(Scratch::new().write("feeds_v2.csv", content), "feeds_v2.csv").stdout;
    assert_has(
        import(csv.into()),
        "schedule: \"https://files.example/2.zip\"\n    trip_updates: \"https://north.example/rt\"\n    alerts:",
    );
    assert_eq!(
        import(format!("\u{feff}Export\r\n\r\n{};;\r\n", csv.replace(',', " ;").replace('\n', "\r\n"))),
        import(csv.into())
    );
}

#[test]
fn dmfr_feeds_are_paired_through_operators_across_files() {
    let scratch = Scratch::new();
    let operator = json!({ "name": "Coast Transit", "associated_feeds": [{ "feed_onestop_id": "f-coast~rt" }, { "feed_onestop_id": "f-rail" }] });
    let schedules = json!({ "feeds": [
        { "id": "f-bus", "urls": { "static_current": "https://coast.example/all.zip#bus.zip" }, "operators": [operator] },
        { "id": "f-rail", "urls": { "static_current": "https://coast.example/rail.zip?#" } },
        { "id": "f-secret~rt", "urls": { "realtime_alerts": "https://secret.example/" }, "authorization": { "type": "replace_url" } },
        { "id": "f-both", "urls": { "static_current": "https://both.example/{}/gtfs.zip", "realtime_alerts": "https://both.example/{}/a" }, "authorization": { "type": "path_segment" } },
    ] });
    let realtime = json!({ "feeds": [{ "id": "f-coast~rt", "urls": { "realtime_trip_updates": "https://511.example/tu" }, "authorization": { "type": "basic_auth" } }] });
    let ran = imported(
        scratch
            .write("atlas/a.dmfr.json", schedules.to_string())
            .write("atlas/b.dmfr.json", realtime.to_string()),
        "atlas",
    );
    insta::assert_snapshot!(ran.stdout + "\n" + &ran.stderr);
}

#[test]
fn each_dmfr_feed_gets_its_own_schedule_and_a_shared_one_is_named_for_itself() {
    let url = |id: &str| format!("https://feeds.example/{}", id.replace('~', "/"));
    let schedules = [
        "f-c2-state~north",
        "f-state~south",
        "f-nation",
        "f-9q-hill~bus",
        "f-9q-hill~rail",
        "f-r6-cabcompany~ferrycompany~harbourlines~andmore",
    ];
    let realtime = [
        "f-c2-state~north~rt",
        "f-state~south~rt",
        "f-hill~rt",
        "f-hillco~rail~rt",
        "f-metro~bus~rt",
        "f-metro~boat~rt",
    ];
    let feeds = [(schedules, "static_current"), (realtime, "realtime_trip_updates")]
        .map(|(ids, kind)| ids.map(|id| json!({ "id": id, "urls": { kind: url(id) } })));
    let operator = |name: &str, feeds: &[&[&str]]| {
        let feeds: Vec<_> = feeds.concat().iter().map(|id| json!({ "feed_onestop_id": id })).collect();
        json!({ "name": name, "associated_feeds": feeds })
    };
    let operators = [
        operator("State Transit", &[&schedules[..3], &realtime[..2]]),
        operator("Hill Lines", &[&schedules[3..5], &realtime[2..4]]),
        operator("Cab Pty Ltd", &[&schedules[5..], &realtime[4..5]]),
        operator("Ferry Co", &[&schedules[5..], &realtime[5..]]),
    ];
    let scratch = Scratch::new();
    scratch.write("a.dmfr.json", json!({ "feeds": feeds.concat(), "operators": operators }).to_string());
    imported(&scratch, "a.dmfr.json");
    let config = feedwatch::config::Config::load(&scratch.path("feeds.yaml")).unwrap();
    let described = config.agencies.iter().map(|agency| {
        let paths: Vec<_> = agency.feeds.iter().map(|feed| feed.source.shown.replace(&url(""), "")).collect();
        format!("{}: {}", agency.name, paths.join(" "))
    });
    let expected = [
        "Hill Lines Bus: f-9q-hill/bus f-hill/rt",
        "Hill Lines Rail: f-9q-hill/rail f-hillco/rail/rt",
        "Metro: f-r6-cabcompany/ferrycompany/harbourlines/andmore f-metro/boat/rt f-metro/bus/rt",
        "State Transit North: f-c2-state/north f-c2-state/north/rt",
        "State Transit South: f-state/south f-state/south/rt",
    ];
    assert_eq!(described.collect::<Vec<_>>(), expected);
}

#[test]
fn user_counts_come_from_a_spreadsheet_and_an_ambiguous_one_is_refused() {
    let scratch = mobility_database();
    let tables = [
        "id,users\nsouth-lines,12000\n",
        "\u{feff}Riders, 2027\r\n\r\nName ;Users\r\nSOUTH LINES;12 000\r\n;\r\n",
        "users\tid\n\"12,000\"\t3\n5\tnobody\n",
    ];
    for table in tables {
        assert_has(
            imported(scratch.write("users.csv", table), "catalog --users users.csv").stdout,
            "name: \"South Lines\"\n    users: 12000\n",
        );
    }
    for (table, cause) in [
        ("id,users\r\n\r\n3,12.000\r\n", "users.csv line 3: \"12.000\""),
        ("id,users\n3,12,000\n", "line 2 has more cells"),
        ("3,12000\n", "no header row"),
    ] {
        assert_has(
            scratch.write("users.csv", table).run("import catalog --users users.csv").exits(2).stderr,
            cause,
        );
    }
}
