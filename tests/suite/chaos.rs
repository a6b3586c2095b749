//! The binary under a seeded mix of kills, mail and database faults, and outages of its own network.

use std::time::Instant;

use feedwatch::demo::chance;
use nix::sys::signal::Signal;

use crate::support::mailroom::Mailroom;
use crate::support::relay::{Line, Relay};
use crate::support::services::Postgres;
use crate::support::*;

const AGENCIES: usize = 8;
/// The first this many break for good, the last of them during the mishap that is left in place.
const BREAKING: usize = 4;
const ROUNDS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Kill,
    Restart,
    MailAway,
    MailRefused,
    DatabaseAway,
    DatabaseSilent,
    NetworkCut,
    NetworkSilent,
}

use Mishap::*;
const MISHAPS: [Mishap; 8] =
    [Kill, Restart, MailAway, MailRefused, DatabaseAway, DatabaseSilent, NetworkCut, NetworkSilent];

struct World {
    scratch: Scratch,
    city: City,
    servers: Vec<Server>,
    feed_lines: Vec<Relay>,
    room: Mailroom,
    mail_line: Relay,
    database_line: Relay,
    robot: Option<Robot>,
    _postgres: Postgres,
}

fn address(agency: usize) -> String {
    format!("it@a{agency}.example")
}

impl World {
    fn new() -> Self {
        let (postgres, room, city) = (Postgres::start(), Mailroom::start(), City::always_running("C", 2));
        let servers: Vec<_> = (0..AGENCIES).map(|_| Server::start()).collect();
        let feed_lines: Vec<_> = servers.iter().map(|server| Relay::to(server.port)).collect();
        let (mail_line, database_line) = (Relay::to(room.port), Relay::to(postgres.port));
        let mut yaml = format!(
            "database: postgres://feedwatch@127.0.0.1:{}/postgres\nlease: 3s\nweb: {{ listen: '127.0.0.1:0' }}\n{OPS}\n\
             mail: {{ smtp: 'smtp://127.0.0.1:{}', from: robot@app.example, group_wait: 1s }}\n\
             defaults: {{ interval: 1s, escalated_interval: 500ms, timeout: 2s, schedule_timeout: 2s, open_after: 3s }}\nagencies:\n",
            database_line.port, mail_line.port
        );
        for (agency, (server, line)) in servers.iter().zip(&feed_lines).enumerate() {
            server.serve("/gtfs.zip", Reply::ok(city.schedule()));
            server.live(&city, "");
            let (origin, reader) = (format!("http://127.0.0.1:{}", line.port), address(agency));
            yaml += &format!(
                "  - {{ id: a{agency}, subscribers: {reader}, schedule: '{origin}/gtfs.zip', trip_updates: '{origin}/tu' }}\n"
            );
        }
        let scratch = Scratch::new();
        let robot = Robot::start(scratch.write("feeds.yaml", yaml));
        robot.await_passing();
        Self {
            scratch,
            city,
            servers,
            feed_lines,
            room,
            mail_line,
            database_line,
            robot: Some(robot),
            _postgres: postgres,
        }
    }

    fn break_agency(&self, agency: usize) {
        let server = &self.servers[agency];
        match agency % 3 {
            0 => server.serve("/tu", Reply::status(503)),
            1 => server.live(&self.city, "x:"),
            _ => server.raw("/tu", |_, _| {}),
        };
    }

    fn set_network(&self, line: Line) {
        self.feed_lines.iter().chain([&self.mail_line]).for_each(|relay| relay.set(line));
    }

    fn cause(&mut self, mishap: Mishap) {
        match mishap {
            Kill | Restart => {
                self.robot
                    .take()
                    .map(|robot| robot.stop(if mishap == Kill { Signal::SIGKILL } else { Signal::SIGTERM }));
            }
            MailAway => self.mail_line.set(Line::Cut),
            MailRefused => {
                self.room.answer(|command, _| (command == "RCPT").then_some("550 5.4.5 Quota exceeded"))
            }
            DatabaseAway => self.database_line.set(Line::Cut),
            DatabaseSilent => self.database_line.set(Line::Silent),
            NetworkCut => self.set_network(Line::Cut),
            NetworkSilent => self.set_network(Line::Silent),
        }
    }

    fn mend(&mut self) {
        self.set_network(Line::Open);
        self.database_line.set(Line::Open);
        self.room.accept_all();
        self.robot.get_or_insert_with(|| Robot::start(&self.scratch));
    }

    fn unreported(&self) -> Vec<usize> {
        (0..BREAKING).filter(|agency| self.room.mail_to(&address(*agency)).is_empty()).collect()
    }

    fn health(&self) -> String {
        self.robot.as_ref().unwrap().get("/healthz").text.trim().to_owned()
    }
}

/// The limit only turns a hang into a failure.
fn await_for_minutes(what: &str, mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < Duration::from_mins(8), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(500));
    }
}

/// `sign` is what /healthz must come to say while the `lasting` mishap is left in place.
fn play(seed: u64, lasting: Mishap, sign: &str) {
    let (mut world, mut kills, mut story) = (World::new(), 0, Vec::new());
    for round in 0..ROUNDS {
        let draw = |purpose: u8| chance((seed, round, purpose));
        if round % 4 == 1 {
            world.break_agency(round / 4);
        }
        for purpose in 0..1 + u8::from(draw(9) < 0.4) {
            let mishap = MISHAPS[(draw(purpose) * MISHAPS.len() as f64) as usize];
            // A third would fail /healthz by itself, and so prove nothing about the rest.
            kills += usize::from(mishap == Kill);
            if mishap != Kill || kills < 3 {
                world.cause(mishap);
                story.push(mishap);
            }
        }
        std::thread::sleep(Duration::from_secs_f64(0.5 + 7.0 * draw(7)));
        world.mend();
        std::thread::sleep(Duration::from_secs_f64(4.0 * draw(8)));
    }
    println!("seed {seed}: {story:?}, and then {lasting:?} for good");
    await_for_minutes("the robot to lead", || {
        world.health() != "ok: standing by" && world.health() != "polling has not started"
    });
    world.cause(lasting);
    world.break_agency(BREAKING - 1);
    await_for_minutes("/healthz to fail", || world.health() == sign);
    if lasting == DatabaseSilent {
        let mut of_the_database =
            || world.room.mail_to(OPS_ADDRESS).iter().any(|it| it.subject.contains("database cannot"));
        await_for_minutes("word to ops", &mut of_the_database);
    }
    std::thread::sleep(Duration::from_secs(5));
    assert!(world.unreported().contains(&(BREAKING - 1)) && !world.health().starts_with("ok"), "seed {seed}");

    world.mend();
    await_for_minutes("every fault to be reported", || world.unreported().is_empty());
    for agency in BREAKING..AGENCIES {
        let subjects: Vec<_> =
            world.room.mail_to(&address(agency)).into_iter().map(|mail| mail.subject).collect();
        assert!(subjects.is_empty(), "seed {seed}: a{agency} was healthy, and got {subjects:?}");
    }
}

#[test]
#[ignore = "needs PostgreSQL, and takes minutes"]
fn every_lasting_fault_is_reported_or_fails_healthz_and_no_healthy_agency_is_mailed() {
    let first = std::env::var("FEEDWATCH_CHAOS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (no_mail, no_store) = ("mail cannot leave", "the store has stalled");
    let endings =
        [(MailAway, no_mail), (MailRefused, no_mail), (NetworkCut, no_mail), (DatabaseSilent, no_store)];
    std::thread::scope(|scope| {
        for (seed, (lasting, sign)) in (first..).zip(endings) {
            scope.spawn(move || play(seed, lasting, sign));
        }
    });
}
