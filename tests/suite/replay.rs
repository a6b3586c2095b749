//! `feedwatch replay`, and the archives that `run --record` writes.

use nix::sys::signal::Signal;

use crate::support::process::BRISK;
use crate::support::*;

#[test]
fn a_folder_of_polls_gives_the_incidents_and_reports_that_would_have_followed() {
    let (city, scratch) = (day_city(1), Scratch::new());
    scratch.write("gtfs.zip", city.schedule()).write("polls/.DS_Store", "junk");
    for minute in 0..40 {
        let now = Time::from_unix(NOW + minute * MINUTE);
        let content = if (5..25).contains(&minute) { Time::from_unix(NOW + 4 * MINUTE) } else { now };
        let name = [
            format!("tu-{}.pb", now.unix()),
            format!("{}.pb", now.format_utc("%Y-%m-%dT%H-%M-%SZ")),
            format!("poll{minute}"),
        ][minute as usize % 3]
            .clone();
        scratch.write(&format!("polls/{name}"), city.snapshot(TripUpdates, content).bytes());
        if name.starts_with("poll") {
            std::fs::File::options()
                .write(true)
                .open(scratch.path(&format!("polls/{name}")))
                .unwrap()
                .set_modified(now.into())
                .unwrap();
        }
    }
    let result = scratch
        .run("replay --schedule gtfs.zip --trip-updates polls --sample all --format json")
        .exits(0)
        .json();
    let incident = ["kind", "rule", "opened_at", "closed_at"].map(|key| result["incidents"][0][key].clone());
    assert_eq!(
        (&result["polls"], json!(incident)),
        (&json!(40), json!(["trip_updates", "stale", "2027-01-06T13:52:00Z", "2027-01-06T14:05:00Z"]))
    );
    let reports: Vec<_> = result["reports"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["at"], it["to"], it["type"]]))
        .collect();
    assert_eq!(
        reports,
        [
            json!(["2027-01-06T13:52:30Z", "agency", "opened"]),
            json!(["2027-01-06T14:05:30Z", "agency", "closed"])
        ]
    );
}

#[test]
fn a_recording_shows_what_another_configuration_would_have_sent() {
    let (city, server, scratch) = (City::always_running("C", 4), Server::start(), Scratch::new());
    let (zip, tu) = (server.serve("/gtfs.zip", Reply::ok(city.schedule())), server.live(&city, "x:"));
    let agencies = format!(
        "agencies: [{{ id: town, subscribers: [it@town.example], schedule: '{zip}', trip_updates: {{ url: '{tu}' }} }}]"
    );
    scratch.write("feeds.yaml", format!("{BRISK}{agencies}"));
    scratch.write(
        "new.yaml",
        format!(
            "{BRISK}{}",
            agencies.replace("{ url", "{ rewrite: { realtime: { strip_prefix: 'x:' } }, url")
        ),
    );
    let robot = Robot::start_with(
        &scratch,
        scratch.command(env!("CARGO_BIN_EXE_feedwatch")).args(["run", "--record", "archive"]),
    );
    robot.await_log("opened, unknown-trip");
    let before = server.requests("/tu").len();
    eventually("more polls", || (server.requests("/tu").len() > before + 12).then_some(()));
    server.serve("/tu", Reply::status(500));
    robot.await_log("changed, unreachable");
    let before = server.requests("/tu").len();
    eventually("more polls", || (server.requests("/tu").len() > before + 12).then_some(()));
    robot.stop(Signal::SIGKILL);
    let requests = server.requests("/").len();

    let as_run = scratch.run("replay archive").exits(0).stdout;
    assert_has(as_run, "1 incident");
    let opened_at = |file: &str| {
        let result = scratch.run(&format!("replay archive --config {file} --format json")).json();
        assert_eq!(result["incidents"][0]["rule"], "unreachable");
        result["incidents"][0]["opened_at"].as_str().unwrap().parse::<Time>().unwrap()
    };
    assert!(
        opened_at("new.yaml") > opened_at("feeds.yaml"),
        "under the rewrite, only the outage is reported"
    );
    assert_eq!(server.requests("/").len(), requests);
}

#[test]
fn the_text_tells_the_story_and_says_when_polls_are_too_far_apart() {
    let replay = |minutes_apart: i64| {
        let (city, scratch) = (day_city(2), Scratch::new());
        scratch.write("gtfs.zip", city.schedule());
        for nth in 0..24 {
            let now = Time::from_unix(NOW + nth * minutes_apart * MINUTE);
            let snapshot = city.snapshot(TripUpdates, now);
            let body = match nth {
                3..8 => "<html>".into(),
                8..14 => snapshot.renamed("x:", 1.0).bytes(),
                _ => snapshot.bytes(),
            };
            scratch.write(&format!("polls/{}.pb", now.unix()), body);
        }
        scratch.run("replay --schedule gtfs.zip --trip-updates polls").exits(0).stdout
    };
    insta::assert_snapshot!(replay(1));
    assert_has(replay(20), "cannot close an incident");
}
