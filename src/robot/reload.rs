//! Taking up a changed feeds.yaml. A bad file is reported, and the old configuration goes on.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use itertools::Itertools;

use super::{Robot, Setup};
use crate::config::Config;

const AGENCIES_NAMED: usize = 5;

fn stamp(file: &Path) -> Option<(SystemTime, u64)> {
    std::fs::metadata(file).ok().and_then(|it| Some((it.modified().ok()?, it.len())))
}

pub(super) async fn watch_file(robot: Arc<Robot>) {
    let Some(file) = robot.options.config_file.clone() else { return };
    let (mut loaded, mut seen) = (stamp(&file), stamp(&file));
    loop {
        let is_asked =
            tokio::time::timeout(Duration::from_millis(500), robot.reload.notified()).await.is_ok();
        // An editor may still be writing a file that has only just changed.
        let has_settled = std::mem::replace(&mut seen, stamp(&file)) == seen;
        if is_asked || (has_settled && seen != loaded) {
            loaded = seen;
            let (file, listen, current) = (file.clone(), robot.options.listen, robot.setup());
            match tokio::task::spawn_blocking(move || read(&file, listen, &current.config))
                .await
                .unwrap_or_else(|panic| Err(panic.into()))
            {
                Ok(setup) => {
                    tracing::info!("the configuration was reloaded");
                    robot.setup.send_replace(Arc::new(setup));
                    tell_of_unset_variables(&robot);
                }
                Err(error) => {
                    // Each distinct mistake is news, even on one day.
                    let detail = format!("{error:#}").lines().take(5).collect::<Vec<_>>().join(" | ");
                    let what = format!(
                        "The changed configuration is refused, and the old one goes on ({})",
                        crate::model::short_hash(&detail, 4)
                    );
                    robot.own_failure(&what, detail);
                }
            }
        }
    }
}

/// One notice for each variable. Its feeds are not polled, and the others are.
pub(super) fn tell_of_unset_variables(robot: &Robot) {
    let config = &robot.setup().config;
    let needs =
        config.unset.iter().filter_map(|(agency, mistake)| Some((&mistake.message, agency.as_ref()?)));
    for (message, agencies) in needs.unique().into_group_map().into_iter().sorted() {
        let more =
            agencies.len().checked_sub(AGENCIES_NAMED + 1).map(|left| format!(" and {} more", left + 1));
        let names = agencies.iter().take(AGENCIES_NAMED).join(", ") + &more.unwrap_or_default();
        let detail =
            format!("The feeds of {names} that need it are not watched. Set it, and restart the robot.");
        robot.own_failure(&message.replacen("the", "The", 1), detail);
    }
}

fn read(file: &Path, listen: Option<SocketAddr>, current: &Config) -> Result<Setup> {
    let mut config = Config::load(file)?;
    config.require_variables(file, |agency| agency.is_none())?;
    config.web.listen = listen.unwrap_or(config.web.listen);
    let fixed = |it: &Config| (it.data_dir.clone(), it.database.clone(), it.web.listen, it.lease);
    anyhow::ensure!(
        fixed(&config) == fixed(current),
        "`data_dir`, `database`, `lease` and `web.listen` can only change with a restart"
    );
    Setup::new(config)
}
