//! The binary, a loopback feed and a real SMTP server.

use std::collections::HashSet;

use feedwatch::demo::chance;
use nix::sys::signal::Signal;

use crate::support::authority::Authority;
use crate::support::services::Smtp;
use crate::support::*;

fn mail_setting(smtp: &Smtp, more: &str) -> String {
    format!(
        "mail: {{ smtp: 'smtp://127.0.0.1:{}', from: robot@app.example, group_wait: 0s, {more} }}",
        smtp.port
    )
}

#[test]
#[ignore = "needs aiosmtpd"]
fn renamed_ids_raise_the_poll_rate_and_bring_one_mail_and_recovery_one_more() {
    let smtp = Smtp::start();
    let pace = "defaults: { interval: 1s, escalated_interval: 100ms, open_after: 1s, close_after: 1s }";
    let stage = Stage::new(&format!("{}\n{pace}", mail_setting(&smtp, "")), SUBSCRIBER);
    let typical_gap = || {
        stage.await_polls(5);
        let polls = stage.server.requests("/tu");
        polls[polls.len() - 1].at - polls[polls.len() - 4].at
    };
    let robot = stage.start();
    let calm = typical_gap();
    assert_eq!(smtp.mail_to(AGENCY_ADDRESS).len(), 0);

    stage.rename("avl:");
    let opened = smtp.await_mail(AGENCY_ADDRESS, "");
    assert_has(&opened.text, "avl:C_");
    assert_has(robot.log(), "escalated");
    assert!(typical_gap() < calm);

    robot.stop(Signal::SIGKILL);
    let _robot = Robot::start(&stage.scratch);
    stage.await_polls(15);
    stage.mend();
    let fixed = smtp.await_mail(AGENCY_ADDRESS, "Fixed after");
    assert_eq!(fixed.header("In-Reply-To"), opened.header("Message-ID"));
    assert_eq!(smtp.mail_to(AGENCY_ADDRESS).len(), 2);
}

#[test]
#[ignore = "needs aiosmtpd"]
fn a_contact_subscribes_is_reminded_acknowledges_hears_the_end_and_unsubscribes() {
    let smtp = Smtp::start();
    let web = "web: { listen: '127.0.0.1:0', public_url: 'https://feeds.example', password: open-sesame }";
    let top = format!("{web}\n{OPS}\n{}", mail_setting(&smtp, "min_gap: 500ms, first_reminder: 1s"));
    let stage = Stage::new(&top, "contacts: [data@town.example]\n    partner: true");
    let robot = stage.start();
    let received = || smtp.mail_to(AGENCY_ADDRESS);
    let scan = |mail: &Mail| mail.links().iter().for_each(|link| assert_eq!(robot.get(link).status, 200));
    let ops_hear = |subject: &str, times: usize| {
        let count = || smtp.mail_to(OPS_ADDRESS).iter().filter(|it| it.subject.contains(subject)).count();
        eventually(subject, || (count() >= times).then_some(()))
    };

    stage.rename("x:");
    let first = smtp.await_mail(AGENCY_ADDRESS, "");
    assert_eq!(first.header("Auto-Submitted"), "auto-generated");
    scan(&first);
    ops_hear("", 3);
    assert_eq!(received().len(), 1, "opening links subscribes nobody");
    assert!(robot.await_incident()["acknowledged"].is_null());

    assert_eq!(robot.post(&first.link("subscribe"), "").status, 200);
    let reminder = smtp.await_mail(AGENCY_ADDRESS, "Reminder");
    assert_eq!(reminder.header("In-Reply-To"), first.header("Message-ID"));
    scan(&reminder);
    assert!(robot.await_incident()["acknowledged"].is_null());
    robot.post(&reminder.link("acknowledge"), "");
    assert_eq!(robot.await_incident()["acknowledged"]["by"], AGENCY_ADDRESS);
    assert_eq!([0; 2].map(|_| robot.post(&reminder.link("recheck"), "").status), [200, 429]);
    robot.post(&reminder.link("preferences"), "incidents=on&routes=1,+2&from=0&until=0");
    assert_has(robot.get(&reminder.link("preferences")).text, "value=\"1, 2\"");

    stage.mend();
    let fixed = smtp.await_mail(AGENCY_ADDRESS, "Fixed after");
    assert_eq!(fixed.header("List-Unsubscribe-Post"), "List-Unsubscribe=One-Click");
    let address = fixed.header("List-Unsubscribe");
    let path = address.strip_prefix("<https://feeds.example").unwrap().split('>').next().unwrap();
    assert_eq!(robot.post(path, "List-Unsubscribe=One-Click").status, 200);
    smtp.await_mail(OPS_ADDRESS, "ixed");
    let (before, ops_before) = (received().len(), smtp.mail_to(OPS_ADDRESS).len());
    stage.rename("y:");
    ops_hear("", ops_before + 2);
    assert_eq!(received().len(), before);
}

#[test]
#[ignore = "needs aiosmtpd"]
fn every_report_arrives_though_smtp_is_down_and_the_robot_is_killed_at_random() {
    let mut smtp = Smtp::stopped();
    let addresses: Vec<_> = (0..25).map(|number| format!("reader{number}@town.example")).collect();
    let stage = Stage::new(&mail_setting(&smtp, ""), &format!("subscribers: [{}]", addresses.join(", ")));
    let robot = stage.start();
    stage.rename("x:");
    robot.await_log("not delivered");
    drop(robot);
    const KILLS: usize = 14;
    for round in 0..KILLS {
        match round {
            2 => smtp.resume(),
            7 => stage.mend(),
            _ => {}
        }
        let _robot = Robot::start(&stage.scratch);
        std::thread::sleep(Duration::from_secs_f64(chance(round).powi(3)));
    }
    let _robot = Robot::start(&stage.scratch);
    let mut messages = 0;
    for address in &addresses {
        smtp.await_mail(address, "Fixed");
        let mail = smtp.mail_to(address);
        assert_eq!(mail.iter().map(|it| it.header("Message-ID")).collect::<HashSet<_>>().len(), 2);
        messages += mail.len();
    }
    assert!(messages <= 2 * addresses.len() + KILLS, "only a message in flight may repeat");
}

#[test]
#[ignore = "needs aiosmtpd"]
fn a_permanent_refusal_suspends_the_address_and_tells_ops() {
    let smtp = Smtp::start();
    let top = format!("{OPS}\n{}", mail_setting(&smtp, ""));
    let stage = Stage::new(&top, "subscribers: [nobody@town.example, data@town.example]");
    let robot = stage.start();
    stage.rename("x:");
    assert_has(smtp.await_mail(OPS_ADDRESS, "nobody@town.example").text, "No such user");
    stage.mend();
    smtp.await_mail(AGENCY_ADDRESS, "Fixed");
    assert_eq!(robot.log().matches("not delivered").count(), 1);
    stage.scratch.run("test-mail nobody@town.example").exits(2);
    stage.scratch.run("test-mail me@app.example").exits(0);
    smtp.await_mail("me@app.example", "test message");
}

#[test]
#[ignore = "needs aiosmtpd"]
fn a_password_is_never_sent_to_a_server_without_tls() {
    let smtp = Smtp::start();
    let stage = Stage::new(&mail_setting(&smtp, "").replace("smtp://", "smtp://me:hunter22@"), "");
    assert_has(stage.scratch.run("test-mail me@app.example").exits(2).stderr, "STARTTLS");
    assert_eq!(smtp.mail_to("me@app.example").len(), 0);
}

#[test]
#[ignore = "needs aiosmtpd"]
fn mail_goes_over_starttls_and_tls_with_a_login_and_only_to_a_server_that_we_trust() {
    let authority = Authority::new();
    let trusted = authority.trusting("intermediate.pem");
    for scheme in ["smtp", "smtps"] {
        let smtp = Smtp::guarded(scheme, &authority);
        let with = |password: &str, more: &str| {
            let setting =
                mail_setting(&smtp, more).replace("smtp://", &format!("{scheme}://robot:{password}@"));
            Stage::new(&setting, SUBSCRIBER)
        };
        let refusal = |stage: Stage| stage.scratch.run("test-mail me@app.example").exits(2).stderr;
        assert_has(refusal(with("p%40ss%20word", "")), "UnknownIssuer");
        assert_has(refusal(with("guessed", &trusted)), "535");
        let stage = with("p%40ss%20word", &trusted);
        let _robot = stage.start();
        stage.rename("x:");
        smtp.await_mail(AGENCY_ADDRESS, "");
        assert_eq!(smtp.mail_to("me@app.example").len(), 0);
    }
}
