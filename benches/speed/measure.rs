//! CPU time and peak memory.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};

pub const FEEDWATCH: &str = env!("CARGO_BIN_EXE_feedwatch");

#[derive(Serialize, Deserialize)]
pub struct Cost {
    pub cpu: f64,
    pub wall: f64,
    pub mebibytes: i64,
    code: Option<i32>,
}

impl std::fmt::Display for Cost {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:.2} s of CPU, {:.2} s in all, {} MiB", self.cpu, self.wall, self.mebibytes)
    }
}

pub fn row(work: &str, measured: impl std::fmt::Display) {
    println!("| {work} | {measured} |");
}

pub fn cpu_seconds(who: UsageWho) -> Result<f64> {
    let usage = getrusage(who)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// The kernel gives one peak for all of a process's children, so each gets a parent of its own.
pub fn as_child(program: &str, arguments: &[&str]) -> Result<()> {
    let started = Instant::now();
    let code = Command::new(program).args(arguments).stdout(Stdio::null()).status()?.code();
    let (wall, mebibytes) =
        (started.elapsed().as_secs_f64(), getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() / 1024);
    let cost = Cost { cpu: cpu_seconds(UsageWho::RUSAGE_CHILDREN)?, wall, mebibytes, code };
    Ok(serde_json::to_writer(std::io::stdout(), &cost)?)
}

pub fn this_program() -> Result<String> {
    Ok(std::env::current_exe()?.display().to_string())
}

/// The median of some runs by CPU time. A run that does not end with `code` did other work than was meant.
pub fn cost(folder: &Path, program: &str, arguments: &str, runs: usize, code: i32) -> Result<Cost> {
    let mut costs = Vec::new();
    for _ in 0..runs {
        let mut command = Command::new(this_program()?);
        command.current_dir(folder).env("NO_PROXY", "*").args(["child:measure", program]);
        let output = command.args(arguments.split(' ')).output()?;
        let said = String::from_utf8_lossy(&output.stderr).into_owned();
        let cost: Cost = serde_json::from_slice(&output.stdout).context(said.clone())?;
        ensure!(cost.code == Some(code), "{program} {arguments} ended with {:?}: {said}", cost.code);
        costs.push(cost);
    }
    costs.sort_by(|a, b| a.cpu.total_cmp(&b.cpu));
    Ok(costs.swap_remove(runs / 2))
}
