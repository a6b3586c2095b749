//! Three robots on one PostgreSQL.

use std::collections::HashSet;

use nix::sys::signal::Signal;

use crate::support::services::{Postgres, Smtp};
use crate::support::*;

fn take_leader(robots: &mut Vec<Robot>) -> Robot {
    let position = eventually("a leader", || robots.iter().position(Robot::leads));
    robots.remove(position)
}

#[test]
#[ignore = "needs PostgreSQL and aiosmtpd"]
fn the_watch_outlives_a_killed_leader_a_paused_one_and_a_restart_of_postgresql() {
    let (postgres, smtp) = (Postgres::start(), Smtp::start());
    let top = format!(
        "database: {}\nlease: 3s\nmail: {{ smtp: 'smtp://127.0.0.1:{}', from: robot@app.example, group_wait: 0s }}\n{OPS}",
        postgres.url(),
        smtp.port
    );
    let stage = Stage::new(&top, SUBSCRIBER);
    let folders = [(); 3].map(|()| Scratch::new());
    let mut robots: Vec<_> = folders
        .iter()
        .map(|folder| Robot::start(folder.write("feeds.yaml", stage.yaml(&top, SUBSCRIBER))))
        .collect();
    let first = take_leader(&mut robots);
    assert!(!robots.iter().any(Robot::leads));
    robots[0].await_passing();
    let (inspector, leaders_port) = ("/agencies/town/inspect?route=C1", format!("127.0.0.1:{}", first.port));
    assert_has(robots[0].get(inspector).text, &leaders_port);
    assert_has(first.get(inspector).text, "expected runs served");
    assert_eq!(robots[0].get("/agencies/town/scorecard").status, 200);
    stage.rename("x:");
    smtp.await_mail(AGENCY_ADDRESS, "");
    let incident = robots[0].await_incident()["id"].as_str().unwrap().to_owned();
    assert_eq!(robots[1].get(&format!("/evidence/{incident}/response.pb")).status, 200);
    // From here on, the schedule can only come from the database.
    stage.server.serve("/gtfs.zip", Reply::status(503));

    first.stop(Signal::SIGKILL);
    let second = take_leader(&mut robots);
    stage.await_polls(10);
    second.signal(Signal::SIGSTOP);
    let third = take_leader(&mut robots);
    stage.await_polls(10);
    second.signal(Signal::SIGCONT);
    second.await_log("another robot has taken the lead");

    postgres.control("restart");
    stage.await_polls(10);
    stage.mend();
    smtp.await_mail(AGENCY_ADDRESS, "Fixed");
    let incidents = third.incidents();
    assert_eq!((incidents.len(), &incidents[0]["id"]), (1, &json!(incident)));
    assert_eq!(smtp.mail_to(AGENCY_ADDRESS).len(), 2);
    let to_ops = smtp.mail_to(OPS_ADDRESS);
    assert_eq!(to_ops.iter().map(|mail| &mail.subject).collect::<HashSet<_>>().len(), to_ops.len());
}
