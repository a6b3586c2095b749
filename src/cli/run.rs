//! `feedwatch run`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::robot::{self, Robot};
use crate::web;

#[derive(clap::Args)]
#[command(after_help = "\
The configuration is read again when it changes, and on SIGHUP. SIGINT and SIGTERM stop the robot cleanly.

Examples:
  feedwatch run
  feedwatch run --config /etc/feedwatch/feeds.yaml --record archive --log-format json")]
pub struct Options {
    /// Keep every poll and schedule version here, for `replay`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
}

pub async fn run(options: Options, file: &Path) -> Result<()> {
    let config = Config::load(file)?;
    config.require_variables(file, |_| true)?;
    if config.mail.smtp.is_none() {
        tracing::info!(
            "`mail.smtp` is not set, so reports are written to {}",
            config.data_dir.join("outbox").display()
        );
    }
    let listen = config.web.listen;
    let robot =
        Robot::open(config, robot::Options { config_file: Some(file.to_owned()), record: options.record })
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
