//! A first run: with no file, or with secrets that have yet to be set.

use crate::support::*;

#[test]
fn an_agency_watches_its_own_feed_with_one_command_and_no_file() {
    let (stage, scratch) = (Stage::usual(), Scratch::new());
    let mut command = scratch.command(env!("CARGO_BIN_EXE_feedwatch"));
    command.args(["run", "--listen", "127.0.0.1:0", "--schedule", &stage.server.url("/gtfs.zip")]);
    command.args(["--trip-updates", &stage.server.url("/tu")]);
    for setting in ["interval: 300ms", "escalated_interval: 100ms", "open_after: 200ms"] {
        command.args(["--set", setting]);
    }
    let robot = Robot::start_with(&scratch, &mut command);
    robot.await_passing();
    stage.rename("x:");
    assert_eq!(robot.await_incident()["rule"], "unknown-trip");
    assert_has(scratch.run("run --schedule gtfs.zip").exits(2).stderr, "nothing to watch");
}

#[test]
fn an_unset_secret_stops_only_its_own_feeds_and_ops_hear_once_of_each_variable() {
    let stage = Stage::usual();
    let keyed = |n| {
        let url = stage.server.url("/keyed");
        format!(
            "  - {{ id: k{n}, subscribers: k@town.example, trip_updates: '{url}/{n}?key=${{KEY_{}}}' }}\n",
            n % 2
        )
    };
    stage.scratch.write("feeds.yaml", stage.yaml(OPS, SUBSCRIBER) + &(0..14).map(keyed).collect::<String>());
    let robot = Robot::start(&stage.scratch);
    let mail = stage.await_mail(OPS_ADDRESS, "is not set");
    stage.await_polls(10);
    assert_has(&mail.text, "The feeds of k0, k2, k4, k6, k8 and 2 more that need it are not watched");
    assert_eq!(
        (mail.text.matches("is not set").count(), robot.log().matches("KEY_0 is not set").count()),
        (2, 1)
    );
    assert!(stage.server.requests("/keyed").is_empty() && robot.incidents().is_empty());
    assert_eq!(stage.scratch.mail().len(), 1);

    let scratch = Scratch::new();
    scratch.write("feeds.yaml", "web: { password: '${PASSWORD}' }\nagencies: [{ id: a, alerts: a.pb }]");
    assert_has(scratch.run("run").exits(2).stderr, "PASSWORD is not set");
}

#[test]
fn lint_warns_of_a_key_over_http_and_still_passes() {
    let feeds = [
        "http://a.example/?key=${KEY}",
        "https://a.example/?key=${KEY}",
        "http://a.example/",
        "http://localhost/?key=${KEY}",
    ];
    let scratch = Scratch::new();
    scratch.write("feeds.yaml", format!("agencies:\n- id: a\n  alerts:\n  - {}\n", feeds.join("\n  - ")));
    assert_has(scratch.run("lint").exits(0).stdout, "feeds.yaml:4:5: warning: a key is sent over http://");
    assert_eq!(scratch.run("lint --format json").json()["warnings"].as_array().unwrap().len(), 1);
    assert_has(scratch.run("lint --format github").stdout, "::warning file=feeds.yaml,line=4");
}
