//! What the robot keeps within bounds: connections, guesses, requests, memory and files.

use std::io::Write;
use std::net::TcpStream;

use crate::support::*;

const PROTECTED: &str = "web: { listen: '127.0.0.1:0', password: open-sesame }";

#[test]
fn idle_clients_take_neither_the_files_that_polls_need_nor_the_place_of_healthz() {
    let stage = Stage::usual();
    let mut command = stage.scratch.command("sh");
    command.args(["-c", "ulimit -n 128; exec \"$0\" run", env!("CARGO_BIN_EXE_feedwatch")]);
    let robot = Robot::start_with(&stage.scratch, &mut command);
    robot.await_passing();
    let _idle: Vec<_> = (0..200).map(|_| TcpStream::connect(("127.0.0.1", robot.port)).unwrap()).collect();
    stage.await_polls(5);
    assert_eq!((robot.get("/healthz").status, robot.incidents().len()), (200, 0));
}

#[test]
#[ignore = "takes half a minute"]
fn a_request_that_is_never_finished_is_dropped() {
    let stage = Stage::usual();
    let robot = stage.start();
    let mut client = TcpStream::connect(("127.0.0.1", robot.port)).unwrap();
    client.write_all(b"GET / HTTP/1.1\r\nHo").unwrap();
    client.set_read_timeout(Some(Duration::from_mins(2))).unwrap();
    assert_eq!(std::io::Read::read(&mut client, &mut [0]).unwrap(), 0);
}

#[test]
fn a_flood_of_wrong_passwords_is_logged_once_and_turned_away() {
    let stage = Stage::new(PROTECTED, "");
    let robot = stage.start();
    let guess = || {
        let mut client = TcpStream::connect(("127.0.0.1", robot.port)).unwrap();
        client
            .write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer wrong\r\n\r\n")
            .unwrap();
        client
    };
    let clients: Vec<_> = (0..100).map(|_| guess()).collect();
    let is_turned_away = |mut client: &TcpStream| {
        let mut start = [0; 12];
        std::io::Read::read_exact(&mut client, &mut start).unwrap();
        start.ends_with(b"429")
    };
    assert!(clients.iter().rev().any(is_turned_away));
    assert_eq!(robot.log().matches("wrong password from 127.0.0.1").count(), 1);
    assert_eq!(robot.get("/healthz").status, 200);
}

#[test]
fn agencies_with_the_same_addresses_share_each_request_and_all_hear_of_a_fault() {
    let stage = Stage::usual();
    let (schedule, updates) = (stage.server.url("/gtfs.zip"), stage.server.url("/tu"));
    let agency = |n| {
        format!(
            "  - {{ id: a{n}, subscribers: it@a{n}.example, schedule: '{schedule}', trip_updates: '{updates}' }}\n"
        )
    };
    stage.scratch.write(
        "feeds.yaml",
        format!("{}agencies:\n{}", process::BRISK, (0..8).map(agency).collect::<String>()),
    );
    stage.scratch.run("check").exits(0);
    assert_eq!(stage.server.requests("/").len(), 2);

    let robot = stage.start();
    stage.rename("x:");
    for n in 0..8 {
        stage.await_mail(&format!("it@a{n}.example"), "");
    }
    let metrics = robot.get("/metrics").text;
    let counts = metrics.lines().filter(|line| line.starts_with("feedwatch_polls_total"));
    let judged: usize = counts.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum();
    assert!(stage.server.requests("/tu").len() * 4 < judged, "{judged} polls were judged");
    assert!(stage.server.requests("/gtfs.zip").len() < 8);
}

#[test]
fn a_long_id_and_a_schedule_that_swells_are_refused_as_our_limits() {
    let check = |gtfs: Gtfs, more: &str| {
        let scratch = Scratch::new();
        scratch.write("gtfs.zip", gtfs.zip());
        scratch.run_with(&["check", "--schedule", "gtfs.zip", "--at", &NOW.to_string(), "--set", more]).stdout
    };
    let with_id = |bytes| Gtfs::town().plus("routes.txt", format!("{},N,3\n", "x".repeat(bytes)));
    assert_has(check(with_id(1024), "sample: 20"), "PASS");
    assert_has(check(with_id(1025), "sample: 20"), "routes.txt line 5: an id has more than 1,024 bytes");
    let swollen =
        || Gtfs::town().plus("routes.txt", (0..3000).map(|n| format!("{n:0>900},N,3\n")).collect::<String>());
    assert_has(check(swollen(), "schedule_memory: 2MiB"), "more than 2 MiB (`schedule_memory`)");
    assert_has(check(swollen(), "schedule_memory: 4MiB"), "PASS");
}

#[test]
#[ignore = "needs a release build"]
fn many_large_responses_at_once_are_all_read_within_the_budget() {
    let mut body = message(NOW, []).bytes().to_vec();
    prost::encoding::bytes::encode(1000, &vec![0u8; 100 << 20], &mut body);
    let response = std::sync::Arc::new(Reply::ok(body).header("ETag", "\"1\"").bytes());
    let agency = |n| {
        let response = std::sync::Arc::clone(&response);
        let url = Server::start().raw("/alerts", move |_, stream| {
            for part in response.chunks(10 << 20) {
                stream.write_all(part).ok();
                std::thread::sleep(Duration::from_millis(300));
            }
        });
        format!("  - {{ id: a{n}, alerts: '{url}' }}\n")
    };
    let (scratch, top) =
        (Scratch::new(), "web: { listen: '127.0.0.1:0' }\ndefaults: { timeout: 2m, interval: 1h }");
    scratch.write("feeds.yaml", format!("{top}\nagencies:\n{}", (0..20).map(agency).collect::<String>()));
    let robot = Robot::start(&scratch);
    eventually("every poll", || {
        (robot.get("/metrics").text.matches(r#"outcome="ok""#).count() == 20).then_some(())
    });
    println!("twenty responses of 100 MiB: a peak of {} MiB", robot.peak_mebibytes());
    assert!(robot.peak_mebibytes() < 1024);
}

#[test]
fn old_mail_files_and_recordings_are_deleted_only_when_retention_says_so() {
    let names =
        ["data/outbox/old.eml", "archive/old.polls", "archive/schedules/old.zip", "data/outbox/notes.txt"];
    let left_with = |setting: &str| {
        let stage = Stage::new(setting, "");
        for name in names {
            let file =
                std::fs::File::options().append(true).open(stage.scratch.write(name, "").path(name)).unwrap();
            file.set_modified((Time::now() - Duration::from_hours(10 * 24)).into()).unwrap();
        }
        let mut command = stage.scratch.command(env!("CARGO_BIN_EXE_feedwatch"));
        let _robot = Robot::start_with(&stage.scratch, command.args(["run", "--record", "archive"]));
        if !setting.is_empty() {
            eventually("the clearing", || (!stage.scratch.path(names[2]).exists()).then_some(()));
        }
        stage.await_polls(4);
        names.map(|name| stage.scratch.path(name).exists())
    };
    assert_eq!(left_with(""), [true; 4]);
    assert_eq!(left_with("retention: { outbox: 11d, recordings: 9d }"), [true, false, false, true]);
    assert_eq!(left_with("retention: { outbox: 9d, recordings: 9d }"), [false, false, false, true]);
}
