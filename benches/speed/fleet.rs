//! The real binary against many agencies.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::agencies::{Agencies, Running};
use crate::history;
use crate::measure::{FEEDWATCH, cost, row};
use crate::pages::Dashboard;

const WINDOW: Duration = Duration::from_secs(60);

pub fn check_and_lint(folder: &Path) -> Result<()> {
    let agencies = Agencies::start(800, 50, 200)?;
    fs::write(folder.join("feeds.yaml"), &agencies.yaml)?;
    row(
        "`check` of 800 agencies of 1,000 trips, 200 ms of latency",
        cost(folder, FEEDWATCH, "check --strict", 1, 0)?,
    );
    let entry = |n| {
        let feeds = ["schedule", "trip_updates", "vehicle_positions", "alerts"];
        format!(
            "- id: a{n}\n{}",
            feeds.map(|key| format!("  {key}: https://a{n}.example/{key}?key=${{KEY}}\n")).concat()
        )
    };
    fs::write(folder.join("feeds.yaml"), format!("agencies:\n{}", (0..2500).map(entry).collect::<String>()))?;
    row("`lint` of 10,000 feeds", cost(folder, FEEDWATCH, "lint", 5, 0)?);
    Ok(())
}

pub struct Robot {
    process: Running,
    pub dashboard: Dashboard,
}

impl Robot {
    /// Returns once every schedule is loaded and every feed has been judged against its own.
    pub fn start(folder: &Path, feeds: usize) -> Result<Self> {
        let (started, log) = (Instant::now(), folder.join("log"));
        let mut command = Command::new(FEEDWATCH);
        command.arg("run").current_dir(folder).env("NO_PROXY", "*").stderr(fs::File::create(&log)?);
        let process = Running(command.spawn()?);
        let patience = || (0..200).inspect(|_| sleep(Duration::from_secs(3)));
        let address = |_| {
            Some(fs::read_to_string(&log).ok()?.split_once("dashboard on ")?.1.lines().next()?.to_owned())
        };
        let dashboard = Dashboard::new(patience().find_map(address).context("the robot did not start")?)?;
        let is_ready = |_| {
            dashboard.get("/metrics").is_ok_and(|it| it.matches("\nfeedwatch_match_ratio").count() == feeds)
        };
        ensure!(patience().any(is_ready), "not every feed was judged");
        row(
            &format!("`run`: from nothing to {feeds} feeds judged"),
            format!("{} s", started.elapsed().as_secs()),
        );
        Ok(Self { process, dashboard })
    }

    fn field(&self, file: &str, pick: impl Fn(&str) -> Option<&str>) -> Result<f64> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.process.0.id()))?;
        Ok(pick(&text).context("/proc has another layout")?.parse()?)
    }

    /// CPU seconds, polls of feeds that answer, and those of them that began within a second.
    fn counters(&self) -> Result<[f64; 3]> {
        let metrics = self.dashboard.get("/metrics")?;
        let polls = |bound: &str| {
            let is_it =
                |line: &&str| line.contains("lateness") && line.contains("prompt") && line.contains(bound);
            metrics
                .lines()
                .find(is_it)
                .and_then(|line| line.rsplit(' ').next()?.parse().ok())
                .context("no lateness")
        };
        let ticks = |nth| self.field("stat", |stat| stat.split(' ').nth(nth));
        Ok([(ticks(13)? + ticks(14)?) / 100.0, polls("le=\"+Inf\"")?, polls("le=\"1.0\"")?])
    }

    fn observe(&self, work: &str) -> Result<()> {
        let (before, started) = (self.counters()?, Instant::now());
        sleep(WINDOW);
        let after = self.counters()?;
        let [cpu, polls, punctual] = std::array::from_fn(|nth| after[nth] - before[nth]);
        let peak =
            self.field("status", |status| status.split_once("VmHWM:")?.1.split_whitespace().next())? / 1024.0;
        let (cores, share) = (cpu / started.elapsed().as_secs_f64(), 100.0 * punctual / polls);
        row(
            work,
            format!("{cores:.2} of a core, {peak:.0} MiB; {share:.1}% of {polls} polls within 1 s of due"),
        );
        Ok(())
    }
}

pub fn configure(folder: &Path, count: usize) -> Result<Agencies> {
    let agencies = Agencies::start(count, 100, 0)?;
    let top =
        "web: { listen: '127.0.0.1:0' }\nops: { emails: [ops@app.example] }\ndefaults: { interval: 30s }\n";
    fs::write(folder.join("feeds.yaml"), top.to_owned() + &agencies.yaml)?;
    Ok(agencies)
}

pub fn two_thousand(folder: &Path) -> Result<()> {
    let mut agencies = configure(folder, 1000)?;
    history::fill(folder, 90)?;
    let robot = Robot::start(folder, 2000)?;
    robot.observe("`run`: 1,000 agencies of 2,000 trips, 2,000 feeds, every 30 s")?;
    agencies.hang_a_tenth_and_rename_a_tenth()?;
    robot.observe("The rest, as a tenth start to hang and a tenth escalate")?;
    sleep(WINDOW);
    robot.observe("The rest, as those incidents open and are reported")?;
    robot.dashboard.time_every_page()?;
    row("`status` of that fleet", cost(folder, FEEDWATCH, "status", 3, 0)?);
    Ok(())
}

pub fn ten_thousand(folder: &Path) -> Result<()> {
    let _agencies = configure(folder, 5000)?;
    Robot::start(folder, 10_000)?.observe("`run`: 5,000 such agencies, 10,000 feeds")
}
