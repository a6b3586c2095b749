//! `feedwatch check`, as CI calls it.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::process::Mail;
use crate::support::*;

fn town_with(entities: impl IntoIterator<Item = FeedEntity>) -> Scratch {
    let scratch = Scratch::new();
    scratch
        .write("gtfs.zip", Gtfs::town().zip())
        .write("tu.pb", message(NOW - 12, entities.into_iter().map(|it| it.stamped(NOW - 12))).bytes());
    scratch.write("feeds.yaml", "agencies:\n  - id: town\n    schedule: gtfs.zip\n    trip_updates: tu.pb\n");
    scratch
}

fn check(scratch: &Scratch, more: &str) -> Ran {
    scratch.run(&format!("check --at {NOW} {more}"))
}

fn renamed() -> Vec<FeedEntity> {
    updates_named(|id| if id < "a4" { format!("avl:{id}") } else { id.to_owned() })
}

#[test]
fn json_has_a_row_for_each_feed_and_null_for_what_cannot_be_computed() {
    let json = check(&town_with(renamed()), "--format json").exits(1).json();
    let [schedule, updates] = json["feeds"].as_array().unwrap().as_slice() else { panic!("{json}") };
    assert_eq!(
        (&json["status"], &schedule["kind"], &schedule["status"], &schedule["trips"]),
        (&json!("fail"), &json!("schedule"), &json!("pass"), &Value::Null)
    );
    assert_eq!(
        updates["trips"],
        json!({ "checked": 20, "unknown": 4, "unknown_ids": ["avl:a0", "avl:a1", "avl:a2", "avl:a3"], "extra": 0 })
    );
    assert_eq!((&updates["age_seconds"], &updates["coverage"]["covered"]), (&json!(12), &json!(16)));
    let finding = ["rule", "codes", "severity", "blame", "count", "of", "cause"]
        .map(|key| updates["findings"][0][key].clone());
    assert_eq!(json!(finding), json!(["unknown-trip", ["E003"], "critical", "agency", 4, 20, "id-affix"]));
    let alone = check(&town_with(renamed()), "--trip-updates tu.pb --format json").exits(0).json();
    assert_eq!((&alone["feeds"][0]["trips"], &alone["feeds"][0]["coverage"]), (&Value::Null, &Value::Null));
}

#[test]
fn text_puts_the_worst_first_and_folds_warnings() {
    let noisy = renamed().into_iter().map(|it| {
        it.body(|it| it.vehicle = None)
            .stop(|it| (it.schedule_relationship, it.departure) = (None, event(NOW)))
    });
    let scratch = town_with(noisy);
    insta::assert_snapshot!(check(&scratch, "").stdout);
    assert_has(check(&scratch, "--verbose").stdout, "warning vehicle-id-missing: 20 of 20");
}

#[test]
fn exit_codes_follow_fail_on_and_two_means_it_could_not_run() {
    let flawed = town_with(all_updates().into_iter().map(|it| it.stop(|it| it.departure = event(NOW))));
    check(&flawed, "").exits(0);
    check(&flawed, "--fail-on error").exits(1);
    assert_has(check(&flawed, "twon").exits(2).stderr, "did you mean `town`?");
    check(&flawed, "--config missing.yaml").exits(2);
    assert!(!flawed.path("data").exists());
}

#[test]
fn an_empty_feed_at_night_is_inconclusive_which_only_strict_fails() {
    let scratch = town_with([]);
    let at_night = format!("check --at {} --format json", NOW + 18 * HOUR);
    assert_eq!(scratch.run(&at_night).exits(0).json()["status"], "inconclusive");
    scratch.run(&format!("{at_night} --strict")).exits(1);
}

#[test]
fn bus_realtime_paired_with_the_rail_schedule_fails() {
    let scratch = town_with([]);
    scratch.write("tu.pb", day_city(2).snapshot(TripUpdates, Time::from_unix(NOW)).bytes());
    assert_has(check(&scratch, "").exits(1).stdout, "wrong-schedule");
}

#[test]
fn a_transient_error_is_tried_again_and_a_429_is_inconclusive() {
    let (server, scratch, calls) = (Server::start(), Scratch::new(), AtomicUsize::new(0));
    let url = server.on("/tu", move |_| {
        if calls.fetch_add(1, Ordering::SeqCst) == 0 {
            Reply::status(502)
        } else {
            Reply::ok(message(NOW, all_updates()).bytes())
        }
    });
    check(&scratch, &format!("--trip-updates {url}")).exits(0);
    let json = check(
        &scratch,
        &format!("--trip-updates {} --format json", server.serve("/busy", Reply::status(429))),
    )
    .exits(0)
    .json();
    assert_eq!(
        (&json["status"], &json["feeds"][0]["findings"][0]["severity"]),
        (&json!("inconclusive"), &json!("warning"))
    );
    check(&scratch, &format!("--trip-updates {}", server.url("/gone"))).exits(1);
    assert_eq!(["/tu", "/busy", "/gone"].map(|path| server.requests(path).len()), [2, 1, 1]);
}

#[test]
fn schedules_are_cached_between_runs_or_not_downloaded_at_all() {
    let (server, scratch) = (Server::start(), town_with(renamed()));
    let zip = server.on("/gtfs.zip", |it| {
        if it.header("if-none-match") == "v1" {
            Reply::status(304)
        } else {
            Reply::ok(Gtfs::town().zip()).header("ETag", "v1")
        }
    });
    let feeds = format!("--schedule {zip} --trip-updates tu.pb");
    check(&scratch, &format!("{feeds} --reachable-only --strict")).exits(0);
    let cached =
        || assert_has(check(&scratch, &format!("{feeds} --cache cache")).exits(1).stdout, "4 unknown");
    cached();
    cached();
    let copies = std::fs::read_dir(scratch.path("cache"))
        .unwrap()
        .flatten()
        .map(|it| it.path())
        .filter(|it| it.extension().unwrap() == "zip");
    copies.for_each(|copy| std::fs::write(copy, "damaged").unwrap());
    cached();
    assert_eq!(
        server.requests("/").iter().map(|it| it.header("if-none-match")).collect::<Vec<_>>(),
        ["", "v1", "v1", ""]
    );
}

#[test]
fn an_unset_secret_stops_the_check_unless_that_is_allowed() {
    let (server, scratch) = (Server::start(), Scratch::new().with_variable("WITHHELD", ""));
    scratch.write(
        "feeds.yaml",
        format!(
            "mail: {{ smtp: '${{UNUSED}}' }}\nagencies: [{{ id: a, alerts: '{}?key=${{WITHHELD}}' }}]",
            server.url("/a")
        ),
    );
    assert_lacks(scratch.run("check").exits(2).stderr, "UNUSED");
    assert_has(scratch.run("check --allow-missing-secrets").exits(0).stdout, "INCONCLUSIVE");
    assert!(server.requests("/").is_empty());
}

/// Checks a change of agency `a`'s feed, beside an agency that has not changed.
fn change(server: &Server, old: &str, new: &str, more: &str) -> Ran {
    let scratch = town_with([]).with_variable("KEY", "sesame99").with_variable("OTHER", "hunter22");
    let file = |feed| {
        format!(
            "agencies:\n  - {{ id: same, alerts: '{}' }}\n  - id: a\n    schedule: gtfs.zip\n    trip_updates: {feed}\n",
            server.url("/same")
        )
    };
    scratch.write("old/base.yaml", file(old)).write("feeds.yaml", file(new));
    let ran = check(&scratch, &format!("--base old/base.yaml {more}"));
    assert!(server.requests("/same").is_empty());
    ran
}

#[test]
fn against_a_base_only_what_is_worse_fails() {
    let server = Server::start();
    let [good, bad, worse] =
        [("/good", all_updates()), ("/bad", renamed()), ("/worse", updates_named(|id| format!("avl:{id}")))]
            .map(|(path, it)| server.serve(path, Reply::ok(message(NOW, it).bytes())));
    assert_has(change(&server, &bad, &bad, "").exits(0).stdout, "no feed to check");
    assert_has(
        change(&server, &bad, &format!("{bad}?v=2"), "--allow-private").exits(0).stdout,
        "no worse than under the base",
    );
    change(&server, &good, &bad, "--allow-private").exits(1);
    change(&server, &bad, &worse, "--allow-private").exits(1);
}

#[test]
fn a_new_address_that_does_not_work_fails_whatever_the_old_one_did() {
    let server = Server::start();
    let old = server.serve("/old", Reply::status(503));
    for (path, reply) in [("/a", Reply::status(404)), ("/b", Reply::status(401)), ("/c", Reply::ok("<html>"))]
    {
        let ran = change(&server, &old, &server.serve(path, reply), "--allow-private").exits(1);
        assert_has(ran.stdout, "the new address does not work");
    }
    change(&server, &old, &server.serve("/busy", Reply::status(429)), "--allow-private").exits(0);
    change(&server, &old, &format!("{{ url: '{old}', timeout: 9s }}"), "").exits(0);
}

#[test]
fn a_new_address_that_serves_far_fewer_runs_fails_in_every_format() {
    let server = Server::start();
    let [all, most, few] = [20, 16, 5].map(|runs| {
        server.serve(
            &format!("/{runs}.pb"),
            Reply::ok(message(NOW, all_updates().into_iter().take(runs)).bytes()),
        )
    });
    for format in ["text", "json", "junit", "github", "markdown"] {
        let ran = change(&server, &all, &few, &format!("--allow-private --format {format}")).exits(1);
        assert_has(ran.stdout, "serves 5 runs, where the old one serves 20");
    }
    change(&server, &all, &format!("{{ url: '{few}', minimum_trips: 1000 }}"), "--allow-private").exits(1);
    change(&server, &all, &most, "--allow-private").exits(0);
    change(&server, &few, &all, "--allow-private").exits(0);
}

#[test]
fn a_change_by_which_less_is_watched_is_said_and_fails_only_under_strict() {
    let scratch = town_with(all_updates());
    let file = |agency: &str| format!("agencies: [{{ id: a, trip_updates: tu.pb, {agency} }}]");
    scratch.write("base.yaml", file("schedule: gtfs.zip, mute: [slow-response]"));
    for (agency, words) in [
        ("mute: [slow-response]", "its schedule is removed"),
        ("schedule: gtfs.zip, mute: [slow-response, stale]", "`stale` is muted"),
        ("schedule: gtfs.zip, open_after: 300d", "`open_after` is loosened"),
        ("schedule: gtfs.zip, maintenance: [{ cron: '0 2 * * *', for: 1h }]", "new `maintenance`"),
        ("schedule: gtfs.zip, severity: { empty: warning }", "`empty` is lowered to warning"),
    ] {
        scratch.write("feeds.yaml", file(agency));
        for format in ["text", "json", "junit", "github", "markdown"] {
            let output = check(&scratch, &format!("--base base.yaml --format {format}")).exits(0).stdout;
            assert_has(&output, words);
            assert_lacks(&output, "`slow-response` is");
        }
        assert_eq!(
            check(&scratch, "--base base.yaml --strict --format json").exits(1).json()["status"],
            "fail"
        );
    }
    scratch.write("feeds.yaml", file("schedule: gtfs.zip"));
    check(&scratch, "--base base.yaml --strict").exits(0);
}

#[test]
fn a_changed_origin_receives_no_secret_and_a_trusted_one_no_new_secret() {
    let (trusted, stranger) = (Server::start(), Server::start());
    let keyed = |url: String, name: &str| format!("{{ url: '{url}', headers: {{ x-key: '${{{name}}}' }} }}");
    let old = keyed(trusted.url("/old"), "KEY");
    for new in [keyed(stranger.url("/new"), "KEY"), keyed(trusted.url("/new"), "OTHER")] {
        assert_eq!(
            change(&trusted, &old, &new, "--allow-private --format json").exits(0).json()["status"],
            "inconclusive"
        );
    }
    assert!(stranger.requests("/").is_empty() && trusted.requests("/").is_empty());
    change(&trusted, &old, &keyed(trusted.url("/new"), "KEY"), "--allow-private");
    assert_eq!(trusted.requests("/new")[0].header("x-key"), "sesame99");
}

#[test]
fn a_changed_feed_may_not_name_a_local_file_or_a_private_address() {
    let server = Server::start();
    for new in ["tu.pb".to_owned(), server.url("/new"), server.url("/new").replace("127.0.0.1", "localhost")]
    {
        assert_has(
            change(&server, &server.url("/old"), &new, "").exits(2).stderr,
            "feeds.yaml:5:19: a changed feed may not name",
        );
    }
    assert!(server.requests("/").is_empty());
}

#[test]
fn hostile_ids_stay_text_in_every_format() {
    let scratch = town_with(updates_named(|id| format!("<b>&|`%\n::error::\u{1b}[2J{id}")));
    for format in ["text", "junit", "github", "markdown"] {
        let output = check(&scratch, &format!("--format {format}")).exits(1).stdout;
        assert!(
            !output.contains('\u{1b}')
                && output.lines().all(|line| !line.trim_start().starts_with("::error::")),
            "{output}"
        );
        insta::assert_snapshot!(format, output);
    }
}

#[test]
fn preview_mail_writes_what_the_agency_would_get() {
    let scratch = town_with(renamed());
    check(&scratch, "--preview-mail preview").exits(1);
    let [mail] = Mail::in_folder(&scratch.path("preview")).try_into().unwrap();
    assert_has(mail.text, "avl:a0 -> a0");
}

#[test]
fn explain_takes_a_name_or_a_code_and_completions_know_the_commands() {
    let scratch = Scratch::new();
    assert_eq!(scratch.run("explain e003").exits(0).stdout, scratch.run("explain unknown-trip").stdout);
    assert_has(scratch.run("explain stail").exits(2).stderr, "did you mean `stale`?");
    assert_has(scratch.run("completions bash").exits(0).stdout, "test-mail");
}

#[test]
fn colour_is_for_terminals_and_no_color_wins() {
    let scratch = town_with(renamed()).with_variable("CLICOLOR_FORCE", "1");
    assert_has(check(&scratch, "").stdout, "\u{1b}[");
    assert_lacks(check(&scratch.with_variable("NO_COLOR", "1"), "").stdout, "\u{1b}[");
}

#[test]
fn the_html_report_explains_every_finding_of_a_feed_that_passes_with_all_its_examples_as_text() {
    let flawed =
        |id: &String| update(id).trip(|it| it.route_id = text("<img src=x>")).body(|it| it.vehicle = None);
    let scratch = Scratch::new();
    scratch
        .write("gtfs.zip", Gtfs::town().zip())
        .write("tu.pb", message(NOW, town_trips().iter().map(flawed)).bytes());
    let check = |format: &str| {
        scratch
            .run(&format!("check --schedule gtfs.zip --trip-updates tu.pb --at {NOW} --format {format}"))
            .exits(0)
    };
    let (page, json) = (check("html").stdout, check("json").json());
    let findings = json["feeds"][1]["findings"].as_array().unwrap();
    assert_eq!(
        findings.iter().map(|it| it["rule"].as_str().unwrap()).collect::<Vec<_>>(),
        ["unknown-route", "vehicle-id-missing"]
    );
    assert_eq!(findings[0]["examples"].as_array().unwrap().len(), 5);
    assert_has(&page, "but will get some of it wrong. We found 1 error and 1 warning");
    assert_has(&page, "Use the route_id of routes.txt");
    for id in town_trips() {
        assert_has(&page, &format!("trip {id}: route_id &lt;img src=x&gt;"));
    }
    ["<img", "<script", "PASS"].iter().for_each(|part| assert_lacks(&page, part));
}

#[test]
fn the_html_report_does_not_lay_our_fault_on_the_agency_or_speak_of_our_settings() {
    let server = Server::start();
    let url = server.serve("/tu", Reply::status(401));
    let page = Scratch::new().run(&format!("check --trip-updates {url} --format html")).exits(1).stdout;
    ["Not everything could be judged", "On our side"].iter().for_each(|part| assert_has(&page, part));
    assert_lacks(&page, "critical problem");
    for rule in
        feedwatch::rules::Rule::all().filter(|rule| rule.blame == Blame::Agency && !rule.needs_history)
    {
        for jargon in ["_threshold", "stale_after", "the minimum"] {
            assert_lacks(rule.in_short.unwrap_or(rule.about), jargon);
        }
    }
}
