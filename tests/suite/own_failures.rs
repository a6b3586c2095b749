//! When the robot itself fails, ops hear, agencies do not, and nothing is lost.

use nix::sys::signal::Signal;
use sqlx::{Connection, Executor};

use crate::support::*;

#[test]
fn a_database_that_is_deleted_is_written_out_again_whole() {
    let stage = Stage::usual();
    let robot = stage.start();
    stage.rename("x:");
    stage.await_mail(AGENCY_ADDRESS, "");
    std::fs::remove_file(stage.scratch.path("data/feedwatch.db")).unwrap();
    stage.await_mail(OPS_ADDRESS, "database file was deleted");
    robot.stop(Signal::SIGTERM);
    let robot = Robot::start(&stage.scratch);
    stage.await_polls(6);
    assert_eq!((robot.incidents().len(), stage.mail_to(AGENCY_ADDRESS).len()), (1, 1));
}

#[tokio::test]
async fn an_incident_found_while_the_database_is_locked_is_reported_afterwards() {
    let stage = Stage::usual();
    let robot = stage.start();
    let url = format!("sqlite://{}", stage.scratch.path("data/feedwatch.db").display());
    let mut intruder = sqlx::SqliteConnection::connect(&url).await.unwrap();
    intruder.execute("BEGIN IMMEDIATE").await.unwrap();
    stage.rename("x:");
    robot.await_log("The database cannot be written");
    stage.await_polls(3);
    intruder.close().await.unwrap();
    stage.await_mail(OPS_ADDRESS, "database cannot be written");
    assert_lacks(stage.await_mail(AGENCY_ADDRESS, "").text, "database");
    assert_eq!(stage.mail_to(AGENCY_ADDRESS).len(), 1);
}

#[test]
fn a_damaged_schedule_cache_is_downloaded_again() {
    let stage = Stage::usual();
    stage.start().stop(Signal::SIGTERM);
    let copy =
        std::fs::read_dir(stage.scratch.path("data/schedules")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&copy).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 64].fill(0);
    std::fs::write(&copy, bytes).unwrap();
    let robot = Robot::start(&stage.scratch);
    stage.await_mail(OPS_ADDRESS, "Our own failure");
    eventually("a new download", || stage.server.requests("/gtfs.zip").get(1).map(drop));
    stage.await_polls(4);
    assert_eq!((robot.incidents().len(), stage.mail_to(AGENCY_ADDRESS).len()), (0, 0));
    stage.rename("x:");
    assert_eq!(robot.await_incident()["cause"], "id-affix");
}

#[test]
fn a_schedule_that_we_cannot_store_is_our_fault() {
    let stage = Stage::usual();
    // A file in the folder's place fails every write, as a full disk does.
    stage.scratch.write("data/schedules", "");
    let robot = Robot::start(&stage.scratch);
    stage.await_mail(OPS_ADDRESS, "");
    stage.await_polls(4);
    assert!(robot.incidents().iter().all(|incident| incident["blame"] == "operator"));
    assert_eq!(stage.mail_to(AGENCY_ADDRESS).len(), 0);
}

#[test]
fn a_template_override_that_breaks_gives_way_to_the_built_in_one() {
    let stage = Stage::new(&format!("{OPS}\ntemplates_dir: mine"), SUBSCRIBER);
    stage.scratch.write("mine/email/message.html", "{{ no_such.value }}");
    let _robot = stage.start();
    stage.rename("x:");
    assert_has(stage.await_mail(AGENCY_ADDRESS, "").html, "x:C_");
    stage.await_mail(OPS_ADDRESS, "template");
}

#[tokio::test]
async fn rows_that_cannot_be_read_are_set_aside_and_stop_neither_polls_nor_mail() {
    let stage = Stage::usual();
    stage.start().stop(Signal::SIGTERM);
    let url = format!("sqlite://{}", stage.scratch.path("data/feedwatch.db").display());
    let mut database = sqlx::SqliteConnection::connect(&url).await.unwrap();
    let damage = "UPDATE states SET body = '{\"v\": 99}'; UPDATE statuses SET body = 'not JSON'; \
        INSERT INTO reports VALUES ('r', 0, 'File//ops@app.example', 'ops@app.example', '', 0, 9999999, 'opened', \
        'subject', 'queued', 0, 0, '', '[]', NULL)";
    database.execute(damage).await.unwrap();
    let _robot = stage.start();
    stage.rename("x:");
    stage.await_mail(AGENCY_ADDRESS, "");
    eventually("ops to hear of both", || {
        let told: String = stage.mail_to(OPS_ADDRESS).into_iter().map(|mail| mail.text).collect();
        (told.contains("states.body") && told.contains("reports.body")).then_some(())
    });
    let kept = sqlx::query_scalar::<_, String>("SELECT content FROM set_aside WHERE place = 'reports.body'");
    assert_eq!(kept.fetch_all(&mut database).await.unwrap(), ["[]"]);
}

#[test]
fn a_feed_that_hangs_up_is_the_agencys_fault_only_while_the_connectivity_check_answers() {
    let told_when = |witness_is_up: bool| {
        let witness = Server::start();
        let url = witness.serve("/up", Reply::ok("fine"));
        let stage = Stage::new(&format!("{OPS}\nconnectivity_check: {url}"), SUBSCRIBER);
        let robot = stage.start();
        if !witness_is_up {
            witness.raw("/up", |_, _| {});
        }
        stage.server.raw("/tu", |_, _| {});
        robot.await_incident()["blame"].clone()
    };
    assert_eq!([true, false].map(told_when), ["agency", "operator"]);
}

#[test]
fn ops_hear_of_a_kill_and_three_in_a_row_fail_healthz_and_stop_the_heartbeat() {
    let pulse = Server::start();
    let ops =
        format!("ops: {{ emails: [ops@app.example], heartbeat: '{}' }}", pulse.serve("/beat", Reply::ok("")));
    let stage = Stage::new(&ops, SUBSCRIBER);
    for kills in 0..3 {
        let robot = Robot::start(&stage.scratch);
        eventually("a heartbeat", || (robot.leads() && pulse.requests("/beat").len() > kills).then_some(()));
        if kills == 1 {
            stage.await_mail(OPS_ADDRESS, "did not stop cleanly");
        }
    }
    let robot = Robot::start(&stage.scratch);
    stage.await_mail(OPS_ADDRESS, "keeps restarting");
    stage.await_polls(3);
    assert_eq!((robot.get("/healthz").status, pulse.requests("/beat").len()), (503, 3));
}

#[tokio::test]
async fn healthz_fails_while_what_is_stored_cannot_be_taken_up() {
    let stage = Stage::usual();
    stage.start().stop(Signal::SIGTERM);
    let url = format!("sqlite://{}", stage.scratch.path("data/feedwatch.db").display());
    sqlx::SqliteConnection::connect(&url).await.unwrap().execute("DROP TABLE episodes").await.unwrap();
    let robot = Robot::start(&stage.scratch);
    robot.await_log("The stored state cannot be read");
    let health = robot.get("/healthz");
    assert_eq!((health.status, health.text.trim()), (503, "polling has not started"));
}

#[tokio::test]
async fn a_reload_that_the_database_cannot_follow_leaves_the_old_polls_running() {
    let stage = Stage::usual();
    let robot = stage.start();
    let url = format!("sqlite://{}", stage.scratch.path("data/feedwatch.db").display());
    let mut database = sqlx::SqliteConnection::connect(&url).await.unwrap();
    database.execute("ALTER TABLE feeds RENAME TO elsewhere").await.unwrap();
    stage.scratch.write("feeds.yaml", stage.yaml(OPS, &format!("{SUBSCRIBER}\n    stale_after: 9m")));
    robot.await_log("The changed configuration waits for the database");
    stage.await_polls(3);
    database.execute("ALTER TABLE elsewhere RENAME TO feeds").await.unwrap();
    stage.rename("x:");
    stage.await_mail(AGENCY_ADDRESS, "");
}
