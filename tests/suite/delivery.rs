//! The binary, and mail servers and webhooks that refuse, hang or dawdle.

use nix::sys::signal::Signal;

use crate::support::mailroom::Mailroom;
use crate::support::*;

fn staged(room: &Mailroom, agency: &str) -> Stage {
    Stage::new(&format!("{OPS}\n{}", room.setting("min_gap: 0s")), agency)
}

#[test]
fn a_refusal_that_is_about_us_suspends_nobody() {
    let room = Mailroom::start();
    room.answer(|command, _| (command == "RCPT").then_some("550 Relay denied"));
    let stage = staged(&room, SUBSCRIBER);
    let robot = stage.start();
    stage.rename("x:");
    for address in [AGENCY_ADDRESS, OPS_ADDRESS] {
        robot.await_log(&format!("report to {address} not delivered"));
    }
    room.accept_all();
    room.await_mail(AGENCY_ADDRESS, "");
    room.await_mail(OPS_ADDRESS, "");
}

#[test]
fn ops_are_tried_again_with_the_next_report_though_their_mailbox_was_unknown() {
    let room = Mailroom::start();
    room.answer(|command, to| (command == "RCPT" && to == OPS_ADDRESS).then_some("550 5.1.1 User unknown"));
    let stage = staged(&room, SUBSCRIBER);
    let robot = stage.start();
    stage.rename("x:");
    eventually("the report and the notice to fail", || {
        robot.log().match_indices("not delivered").nth(1).map(drop)
    });
    room.accept_all();
    stage.scratch.write("feeds.yaml", "agencies: 3");
    room.await_mail(OPS_ADDRESS, "configuration is refused");
}

#[test]
fn a_refused_message_is_offered_once_ops_hear_why_and_its_reader_hears_of_no_end() {
    let room = Mailroom::start();
    room.answer(|command, to| {
        (command == "." && to == AGENCY_ADDRESS).then_some("554 5.7.1 Looks like spam")
    });
    let stage = staged(&room, SUBSCRIBER);
    let robot = stage.start();
    stage.rename("x:");
    assert_has(room.await_mail(OPS_ADDRESS, "was refused").text, "Looks like spam");
    assert_lacks(robot.await_incident()["told"].to_string(), AGENCY_ADDRESS);
    room.accept_all();
    stage.mend();
    room.await_mail(OPS_ADDRESS, "ixed");
    stage.await_polls(3);
    assert_eq!(room.offered_to(AGENCY_ADDRESS), 1);
}

#[test]
fn a_recipient_who_hangs_delays_no_other_nor_a_stop() {
    let room = Mailroom::start();
    room.answer(|command, to| {
        if command == "RCPT" && to == "hangs@town.example" {
            std::thread::sleep(Duration::from_hours(1));
        }
        None
    });
    let stage = staged(&room, "subscribers: [hangs@town.example, data@town.example]");
    let robot = stage.start();
    stage.rename("x:");
    room.await_mail(AGENCY_ADDRESS, "");
    stage.mend();
    room.await_mail(AGENCY_ADDRESS, "Fixed");
    assert_eq!(robot.stop(Signal::SIGTERM), Some(0));
}

#[test]
fn a_clean_stop_waits_for_a_slow_server_and_repeats_nothing() {
    let room = Mailroom::start();
    room.answer(|command, to| {
        if command == "." && to == AGENCY_ADDRESS {
            std::thread::sleep(Duration::from_secs(5));
        }
        None
    });
    let stage = staged(&room, SUBSCRIBER);
    let robot = stage.start();
    stage.rename("x:");
    eventually("the content", || (room.offered_to(AGENCY_ADDRESS) == 1).then_some(()));
    robot.stop(Signal::SIGTERM);
    room.accept_all();
    stage.mend();
    let _robot = Robot::start(&stage.scratch);
    room.await_mail(AGENCY_ADDRESS, "Fixed");
    assert_eq!(room.offered_to(AGENCY_ADDRESS), 2);
    assert!(room.mail_to(OPS_ADDRESS).iter().all(|mail| !mail.subject.contains("cleanly")));
}

#[test]
fn a_contact_is_still_to_be_invited_until_the_report_is_delivered() {
    let room = Mailroom::start();
    room.answer(|command, _| (command == "RCPT").then_some("451 Not now"));
    let stage = staged(&room, "contacts: [data@town.example]");
    let robot = stage.start();
    stage.rename("x:");
    robot.await_log("report to data@town.example not delivered");
    assert_has(robot.get("/agencies/town").text, "contact, not yet mailed");
    room.accept_all();
    eventually("the invitation", || robot.get("/agencies/town").text.contains("invited once").then_some(()));
    assert_eq!(room.offered_to(AGENCY_ADDRESS), 1);
}

#[test]
fn unsubscribing_holds_under_a_new_agency_id_whether_it_came_before_or_after() {
    let web = "web: { listen: '127.0.0.1:0', public_url: 'https://feeds.example', password: open-sesame }";
    let readers = "subscribers: [data@town.example, before@town.example, after@town.example]";
    let stage = Stage::new(web, readers);
    let robot = stage.start();
    stage.rename("x:");
    let [before, after] =
        ["before", "after"].map(|name| stage.await_mail(&format!("{name}@town.example"), ""));
    robot.post(&before.link("unsubscribe"), "");
    stage.mend();
    stage.await_mail("after@town.example", "Fixed");
    stage.scratch.write("feeds.yaml", stage.yaml(web, readers).replace("id: town", "id: town-transit"));
    eventually("the new id", || robot.get("/api/v1/feeds").text.contains("town-transit").then_some(()));
    robot.await_passing();
    robot.post(&after.link("unsubscribe"), "");
    stage.rename("y:");
    eventually("the second report", || stage.mail_to(AGENCY_ADDRESS).get(2).map(drop));
    stage.await_polls(5);
    assert_eq!([before, after].map(|mail| stage.mail_to(&mail.to).len()), [1, 2]);
}

#[test]
fn a_webhooks_refusal_is_not_retried_and_ops_are_mailed_its_explanation() {
    let chat = Server::start();
    let url = chat.serve("/hook", Reply::status(410).body("channel_is_archived"));
    let stage =
        Stage::new(&format!("ops: {{ emails: [ops@app.example], webhooks: [{{ url: '{url}' }}] }}"), "");
    let _robot = stage.start();
    stage.rename("x:");
    assert_has(stage.await_mail(OPS_ADDRESS, "was refused").text, "channel_is_archived");
    eventually("the notice", || chat.requests("/hook").get(1).map(drop));
    assert_has(&chat.requests("/hook")[1].body, r#""notice""#);
}

#[test]
fn the_mail_server_is_greeted_with_the_configured_name() {
    let room = Mailroom::start();
    Stage::new(&room.setting("ehlo_name: robot.app.example"), "")
        .scratch
        .run("test-mail me@app.example")
        .exits(0);
    assert_eq!(room.greetings(), ["robot.app.example"]);
}

#[test]
fn recipients_for_whom_the_server_hangs_up_do_not_keep_the_others_from_their_turn() {
    let room = Mailroom::start();
    room.answer(|command, to| (command == "RCPT" && to.starts_with("bad")).then_some("421 Closing"));
    let stage = staged(&room, "subscribers: [bad1@town.example, bad2@town.example, data@town.example]");
    let _robot = stage.start();
    stage.rename("x:");
    room.await_mail(AGENCY_ADDRESS, "");
    room.await_mail(OPS_ADDRESS, "");
}

#[test]
fn healthz_fails_once_ops_have_had_their_daily_limit() {
    let stage = Stage::new("ops: { emails: [ops@app.example], daily_limit: 1 }", "");
    let robot = stage.start();
    assert_eq!(robot.get("/healthz").status, 200);
    stage.rename("x:");
    eventually("/healthz to fail", || robot.get("/healthz").text.contains("the day's limit").then_some(()));
}
