//! `feedwatch run`

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::feeds::Feeds;
use crate::config::{parse_listen, process_environment};
use crate::model::{FeedKind, Secret};
use crate::robot::{self, Robot};
use crate::web;

#[derive(clap::Args)]
#[command(after_help = "\
The configuration is read again when it changes, and on SIGHUP. SIGINT and SIGTERM stop the robot cleanly.
With feeds on the command line there is no file. The dashboard's password is then FEEDWATCH_PASSWORD, if that is set.

Examples:
  feedwatch run
  feedwatch run --schedule gtfs.zip --trip-updates https://transit.example/tu.pb --listen 127.0.0.1:9000
  feedwatch run --config /etc/feedwatch/feeds.yaml --record archive --log-format json")]
pub struct Options {
    /// Keep every poll and schedule version here, for `replay`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Where the dashboard listens, in place of `web.listen`
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = parse_listen)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    feeds: Feeds,
}

pub async fn run(options: Options, file: &Path) -> Result<()> {
    let mut config = options.feeds.config(file)?;
    config.require_variables(file, |agency| agency.is_none())?;
    config.web.listen = options.listen.unwrap_or(config.web.listen);
    if options.feeds.are_given() {
        anyhow::ensure!(
            config.feeds().any(|(_, feed)| feed.kind != FeedKind::Schedule),
            "there is nothing to watch; add --trip-updates, --vehicle-positions or --alerts"
        );
        config.web.password = process_environment("FEEDWATCH_PASSWORD").map(Secret::new);
    }
    if config.mail.smtp.is_none() {
        tracing::info!(
            "`mail.smtp` is not set, so reports are written to {}",
            config.data_dir.join("outbox").display()
        );
    }
    let listen = config.web.listen;
    let config_file = (!options.feeds.are_given()).then(|| file.to_owned());
    let robot =
        Robot::open(config, robot::Options { config_file, listen: options.listen, record: options.record })
            .await?;
    let stop = stop_on_signal(&robot)?;
    web::serve(robot, web::bind(listen).await?, stop).await?;
    tracing::info!("stopped");
    Ok(())
}

#[cfg(unix)]
pub(super) fn stop_on_signal(robot: &Arc<Robot>) -> Result<CancellationToken> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate, mut hangup) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let (stop, robot) = (CancellationToken::new(), Arc::clone(robot));
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = hangup.recv() => robot.reload.notify_one(),
                _ = interrupt.recv() => return drop(guard),
                _ = terminate.recv() => return drop(guard),
            }
        }
    });
    Ok(stop)
}

#[cfg(not(unix))]
pub(super) fn stop_on_signal(_: &Arc<Robot>) -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move { (tokio::signal::ctrl_c().await, drop(guard)) });
    Ok(stop)
}
