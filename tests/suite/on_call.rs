//! Review, acknowledgements, notes and silences, from the dashboard, the API and the terminal.

use crate::support::*;

fn in_review() -> (Stage, Robot, String) {
    let stage = Stage::new(&format!("{OPS}\nmail: {{ group_wait: 0s, agencies: review }}"), SUBSCRIBER);
    let robot = stage.start();
    stage.rename("x:");
    assert_has(stage.await_mail(OPS_ADDRESS, "New").text, "1 report to review");
    let id = robot.await_incident()["id"].as_str().unwrap().to_owned();
    (stage, robot, id)
}

fn timeline(robot: &Robot, id: &str) -> String {
    robot.get(&format!("/api/v1/incidents/{id}")).json()["timeline"].to_string()
}

#[test]
fn a_waiting_report_is_shown_as_it_would_go_and_goes_once_it_is_sent() {
    let (stage, robot, id) = in_review();
    assert_has(stage.scratch.run("send").stdout, "each first report waits for review");
    let (page, shown) = (robot.get("/review").text, stage.scratch.run(&format!("send {id} --show")).stdout);
    assert_has(robot.get(&format!("/review/{id}/0")).text, "do not match the schedule");
    assert!(stage.mail_to(AGENCY_ADDRESS).is_empty());
    assert_eq!(robot.post(&format!("/incidents/{id}/send"), "by=night+shift&back=review").status, 303);
    let mail = stage.await_mail(AGENCY_ADDRESS, "");
    [page, shown].iter().for_each(|text| assert_has(text, &mail.subject));
    assert_has(timeline(&robot, &id), "night shift released the report");
    assert_has(stage.scratch.run(&format!("send {id}")).exits(2).stderr, "no report on it is waiting");
    stage.mend();
    stage.await_mail(AGENCY_ADDRESS, "Fixed");
}

#[test]
fn a_discarded_report_never_goes_and_ops_still_hear_the_end() {
    let (stage, robot, id) = in_review();
    stage.scratch.run(&format!("send {id} --discard --by lead")).exits(0);
    eventually("the reason", || {
        (robot.await_incident()["waiting"] == "lead discarded the report").then_some(())
    });
    assert_has(robot.get("/review").text, "Nothing is waiting");
    stage.mend();
    stage.await_mail(OPS_ADDRESS, "Fixed");
    assert!(stage.mail_to(AGENCY_ADDRESS).is_empty());
}

#[test]
fn every_action_and_silence_stays_in_the_timeline_whichever_way_it_was_done() {
    let (stage, robot, id) = in_review();
    let api = |method, path: &str, body: Value| {
        robot.request(method, &format!("/api/v1/{path}"), &[], &body.to_string())
    };
    let act = |action, body| api("POST", &format!("incidents/{id}/{action}"), body).status;
    assert_eq!(act("acknowledge", json!({ "by": "day shift", "note": "on it" })), 200);
    assert_eq!(robot.await_incident()["acknowledged_by"]["ops"]["by"], "day shift");
    assert_has(robot.get(&format!("/incidents/{id}")).text, "Undo the acknowledgement");
    stage.scratch.run(&format!("acknowledge {id} --undo --by lead")).exits(0);
    assert!(robot.await_incident()["acknowledged"].is_null());
    let refusals = [
        act("unacknowledge", json!({})),
        act("note", json!({})),
        act("note", json!({ "text": "a" })),
        act("x", json!({})),
    ];
    assert_eq!(refusals, [409, 400, 400, 404]);
    let silence =
        api("POST", "silences", json!({ "host": "127.0.0.1", "for": "1h", "reason": "works", "by": "lead" }))
            .json();
    assert_has(stage.scratch.run("silence").stdout, "host 127.0.0.1 is silenced until");
    assert_eq!(
        api("DELETE", &format!("silences/{}", silence["id"].as_str().unwrap()), json!({})).status,
        200
    );
    assert_eq!(
        api("POST", "silences", json!({ "host": "typo.example", "for": "1h", "reason": "a" })).status,
        404
    );
    stage.scratch.run("silence town --from 2099-01-01T00:00:00Z --for 1h --reason later").exits(0);
    stage.scratch.run(&format!("recheck {id} --by lead")).exits(0);
    stage.mend();
    stage.await_mail(OPS_ADDRESS, "Fixed");
    stage.scratch.run_with(&["note", &id, "it was <their> export", "--by", "lead"]).exits(0);
    for text in [timeline(&robot, &id), stage.scratch.run(&format!("timeline {id}")).stdout] {
        for part in [
            "Acknowledged by day shift: on it",
            "lead undid the acknowledgement",
            "Silenced by lead (host 127.0.0.1)",
            "ops ended the silence",
            "lead asked for a poll",
            "Note by lead: it was <their> export",
        ] {
            assert_has(&text, part);
        }
        assert_lacks(&text, "later");
    }
    assert_has(robot.get(&format!("/incidents/{id}")).text, "it was &lt;their&gt; export");
}

#[test]
fn nobody_is_said_to_be_told_until_the_server_has_accepted_the_report() {
    let room = mailroom::Mailroom::start();
    room.answer(|command, _| (command == "RCPT").then_some("451 later"));
    let stage = Stage::new(&room.setting(""), SUBSCRIBER);
    let robot = stage.start();
    stage.rename("x:");
    eventually("the outbox", || {
        (robot.await_incident()["waiting"] == "the report is in the outbox").then_some(())
    });
    assert_eq!(robot.await_incident()["told"], json!([]));
    room.accept_all();
    eventually("it to be told", || (robot.await_incident()["told"][0]["to"] == "agency").then_some(()));
}

#[test]
fn switching_to_review_takes_a_first_report_back_out_of_the_outbox() {
    let room = mailroom::Mailroom::start();
    room.answer(|command, _| (command == "RCPT").then_some("451 later"));
    let stage = Stage::new(&room.setting(""), SUBSCRIBER);
    let robot = stage.start();
    let await_reason =
        |reason: &str| eventually(reason, || (robot.await_incident()["waiting"] == reason).then_some(()));
    stage.rename("x:");
    await_reason("the report is in the outbox");
    stage.scratch.write("feeds.yaml", stage.yaml(&room.setting("agencies: review"), SUBSCRIBER));
    await_reason("each first report waits for review");
    assert_has(stage.scratch.run("status").stdout, "0 reports in the outbox");
}
