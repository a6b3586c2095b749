//! Many agencies, each with its own schedule, served on many ports by another process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use feedwatch::demo::{City, Condition, Simulated, serve};
use feedwatch::model::FeedKind;
use rayon::prelude::*;

use crate::measure::this_program;

const AGENCIES_ON_A_PORT: usize = 25;

/// Prints each agency's entry for feeds.yaml, and serves until its input ends. A line of input breaks a fifth.
pub fn as_child(count: usize, departures: u32, latency_ms: u64) -> Result<()> {
    let city = |number| City { departures, ..City::new(&format!("A{number}x"), 5) };
    let latency = Duration::from_millis(latency_ms);
    let agencies: Vec<_> =
        (0..count).into_par_iter().map(|number| Simulated::new(city(number), latency)).collect();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    for neighbours in agencies.chunks(AGENCIES_ON_A_PORT) {
        let address = runtime.block_on(serve(neighbours))?;
        for agency in neighbours {
            let kinds = [FeedKind::Schedule, FeedKind::TripUpdates, FeedKind::VehiclePositions];
            let feeds =
                kinds.map(|kind| format!("{}: '{}'", kind.key(), agency.url(address, kind))).join(", ");
            println!(
                "- {{ id: {0}, users: 1000, subscribers: [it@{0}.example], {feeds} }}",
                agency.city.code
            );
        }
    }
    for _ in std::io::stdin().lines() {
        agencies.iter().step_by(10).for_each(|agency| agency.set(Condition::Hung));
        agencies
            .iter()
            .skip(1)
            .step_by(10)
            .for_each(|agency| agency.set(Condition::Renamed("x:".to_owned(), 1.0)));
    }
    Ok(())
}

/// Killed when dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub struct Agencies {
    server: Running,
    pub yaml: String,
}

impl Agencies {
    /// Each agency has 20 trips for each of its `departures`.
    pub fn start(count: usize, departures: usize, latency_ms: usize) -> Result<Self> {
        let mut command = Command::new(this_program()?);
        command.arg("child:serve").args([count, departures, latency_ms].map(|number| number.to_string()));
        let mut server = Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let lines = BufReader::new(server.0.stdout.take().context("no output")?).lines().take(count);
        Ok(Self {
            server,
            yaml: format!("agencies:\n{}\n", lines.collect::<Result<Vec<_>, _>>()?.join("\n")),
        })
    }

    pub fn hang_a_tenth_and_rename_a_tenth(&mut self) -> Result<()> {
        Ok(writeln!(self.server.0.stdin.as_mut().context("no input")?)?)
    }
}
