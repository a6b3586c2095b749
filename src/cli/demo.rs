//! `feedwatch demo`

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use itertools::Itertools;
use tracing_subscriber::fmt::format::Writer;

use super::{print, style};
use crate::config::Config;
use crate::demo::Story;
use crate::robot::{self, Robot};
use crate::web;

#[derive(clap::Args)]
#[command(after_help = "\
On a terminal it stays up afterwards, for a look at the dashboard, until Ctrl-C.

Example:
  feedwatch demo --listen 127.0.0.1:8080")]
pub struct Options {
    /// Where the dashboard listens; port 0 takes any that is free
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Make the demo's folder, with its emails, in here rather than among the temporary files
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

pub async fn run(options: Options) -> Result<()> {
    anyhow::ensure!(
        options.listen.ip().is_loopback(),
        "the demo has no password, so it listens on loopback only"
    );
    let parent = options.dir.unwrap_or_else(std::env::temp_dir);
    let folder = std::fs::create_dir_all(&parent)
        .and_then(|()| tempfile::Builder::new().prefix("feedwatch-demo-").tempdir_in(&parent));
    let folder = folder.with_context(|| format!("cannot make a folder in {}", parent.display()))?.keep();
    let (story, file, listener) =
        (Story::prepare().await?, folder.join("feeds.yaml"), web::bind(options.listen).await?);
    std::fs::write(&file, &story.yaml)?;
    let (mut config, dashboard) = (Config::load(&file)?, format!("http://{}", listener.local_addr()?));
    // Set after loading, so that the mail has links while the dashboard needs no password.
    config.web.public_url = Some(dashboard.clone());
    config.data_dir = folder.clone();

    let started = Instant::now();
    let clock = move || style::dim(format!("{:4.1} s", started.elapsed().as_secs_f64()));
    let stamp = Stamp(Box::new(clock));
    tracing_subscriber::fmt()
        .with_env_filter("feedwatch=info")
        .with_timer(stamp)
        .with_level(false)
        .with_target(false)
        .with_ansi(false)
        .with_writer(anstream::stdout)
        .log_internal_errors(false)
        .init();
    print(style::bold(
        "Five simulated agencies are running on loopback, and the real robot is watching them.",
    ))?;

    let robot = Robot::open(config, robot::Options::default()).await?;
    story.store_the_past(&robot.setup().config, &robot.store).await?;
    let stop = super::run::stop_on_signal(&robot)?;
    let serving = tokio::spawn(web::serve(Arc::clone(&robot), listener, stop.clone()));
    let narrate = |line: &str| drop(print(format!("\n{} {}", clock(), style::bold(line))));
    if let Some(played) = stop.run_until_cancelled(story.play(&robot.store, narrate)).await {
        played?;
        let outbox = folder.join("outbox");
        let names = std::fs::read_dir(&outbox)?
            .flatten()
            .map(|entry| format!("  {}", entry.file_name().display()))
            .sorted()
            .join("\n");
        print(format!(
            "\n{}\n{names}",
            style::bold(format!("The emails are in {} and open in any mail program:", outbox.display()))
        ))?;
        if std::io::stdout().is_terminal() {
            print(format!(
                "\nThe dashboard, with the same emails, is at {} until you press Ctrl-C.",
                style::bold(dashboard)
            ))?;
            stop.cancelled().await;
        }
    }
    stop.cancel();
    serving.await?
}

/// Starts each of the robot's lines.
struct Stamp(Box<dyn Fn() -> String + Send + Sync>);

impl tracing_subscriber::fmt::time::FormatTime for Stamp {
    fn format_time(&self, writer: &mut Writer<'_>) -> std::fmt::Result {
        write!(writer, "{}  ", self.0())
    }
}
