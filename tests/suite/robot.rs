//! `feedwatch run` and the commands that work beside it.

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn it_stops_cleanly_on_either_signal_and_repeats_nothing_when_started_again() {
    let stage = Stage::usual();
    let robot = stage.start();
    stage.rename("x:");
    stage.await_mail(AGENCY_ADDRESS, "");
    assert_eq!(robot.stop(Signal::SIGINT), Some(0));
    let robot = Robot::start(&stage.scratch);
    stage.await_polls(6);
    stage.mend();
    stage.await_mail(AGENCY_ADDRESS, "Fixed");
    assert_eq!((robot.incidents().len(), stage.mail_to(AGENCY_ADDRESS).len()), (1, 2));
    assert_eq!(robot.stop(Signal::SIGTERM), Some(0));
}

#[test]
fn a_second_robot_on_one_sqlite_file_is_refused() {
    let stage = Stage::usual();
    let _first = stage.start();
    assert_has(stage.scratch.run("run").exits(2).stderr, "another feedwatch robot is already running");
}

#[test]
fn a_reload_keeps_incidents_refuses_a_bad_file_and_never_calls_a_removed_feed_fixed() {
    let stage = Stage::usual();
    let robot = stage.start();
    stage.rename("x:");
    stage.await_mail(AGENCY_ADDRESS, "");
    let other = format!("  - {{ id: other, alerts: '{}' }}\n", stage.server.serve("/alerts", Reply::ok("")));
    stage.scratch.write("feeds.yaml", stage.yaml(OPS, SUBSCRIBER) + &other);
    robot.signal(Signal::SIGHUP);
    eventually("the new feed's poll", || stage.server.requests("/alerts").pop());
    assert!(robot.await_incident()["closed_at"].is_null());

    stage.scratch.write("feeds.yaml", stage.yaml(OPS, "subscriber: [a@town.example]"));
    assert_has(stage.await_mail(OPS_ADDRESS, "configuration is refused").text, "subscribers");
    stage.await_polls(2);

    stage
        .scratch
        .write("feeds.yaml", stage.yaml(OPS, "").split("  - id").next().unwrap().to_owned() + &other);
    eventually("the end", || (robot.await_incident()["ending"] == "no-longer-watched").then_some(()));
    assert_eq!(robot.stop(Signal::SIGTERM), Some(0));
    assert_eq!(stage.mail_to(AGENCY_ADDRESS).len(), 1);
}

#[test]
fn a_silence_holds_reports_back_until_it_is_lifted_and_status_says_so() {
    let stage = Stage::usual();
    assert_has(stage.scratch.run("status").exits(2).stderr, "no robot has run");
    let robot = stage.start();
    stage.scratch.run("silence town --for 2h --reason migration").exits(0);
    stage.scratch.run("silence twon --for 2h --reason typo").exits(2);
    stage.rename("x:");
    eventually("a held report", || robot.incidents().first()?["waiting"].as_str().map(drop));
    let status = stage.scratch.run("status").exits(0).stdout;
    assert_has(&status, "unknown-trip");
    assert_has(&status, "migration");
    assert_eq!(stage.scratch.mail().len(), 0);
    stage.scratch.run("silence town --lift").exits(0);
    stage.await_mail(AGENCY_ADDRESS, "");
}

#[test]
fn webhooks_get_their_own_formats_and_are_tried_again_and_the_heartbeat_beats() {
    let hooks = Server::start();
    let [generic, slack, telegram, beat] =
        ["/json", "/slack", "/telegram", "/beat"].map(|path| hooks.serve(path, Reply::ok("ok")));
    hooks.serve("/json", Reply::status(503));
    let list = format!(
        "{{ url: '{generic}' }}, {{ url: '{slack}', format: slack }}, {{ url: '{telegram}', format: telegram, chat_id: 42 }}"
    );
    let stage =
        Stage::new(&format!("ops: {{ heartbeat: '{beat}', webhooks: [{list}] }}"), "name: <!channel>");
    let _robot = stage.start();
    stage.rename("x:");
    let body = |path, nth: usize| {
        serde_json::from_str::<Value>(&eventually(path, || hooks.requests(path).get(nth).cloned()).body)
            .unwrap()
    };
    assert_eq!(body("/json", 0)["incidents"][0]["rule"], "unknown-trip");
    hooks.serve("/json", Reply::ok(""));
    assert_eq!(body("/json", 1)["id"], body("/json", 0)["id"]);
    assert_has(body("/slack", 0)["text"].as_str().unwrap(), "&lt;!channel&gt;");
    assert_eq!(body("/telegram", 0)["chat_id"], "42");
    assert_eq!(hooks.requests("/slack")[0].method, "POST");
    assert_eq!(hooks.requests("/beat").len(), 1);
}

#[test]
fn a_hung_feed_delays_no_other_on_its_origin() {
    let stage = Stage::usual();
    let hung = (0..30)
        .map(|n| format!("  - {{ id: h{n}, timeout: 5m, alerts: '{}?{n}' }}\n", stage.server.hang("/hung")));
    stage.scratch.write("feeds.yaml", stage.yaml("", "") + &hung.collect::<String>());
    let _robot = Robot::start(&stage.scratch);
    eventually("many to hang", || stage.server.requests("/hung").get(12).map(drop));
    stage.await_polls(3);
}

#[test]
fn logs_are_json_on_request() {
    let mut stage = Stage::usual();
    stage.scratch = stage.scratch.with_variable("FEEDWATCH_LOG_FORMAT", "json");
    let robot = stage.start();
    assert!(
        robot.log().lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["message"].is_string())
    );
}
