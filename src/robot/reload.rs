//! Taking up a changed feeds.yaml. A bad file is reported, and the old configuration goes on.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::{Robot, Setup};
use crate::config::Config;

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
            let (file, current) = (file.clone(), robot.setup());
            match tokio::task::spawn_blocking(move || read(&file, &current.config))
                .await
                .unwrap_or_else(|panic| Err(panic.into()))
            {
                Ok(setup) => {
                    tracing::info!("the configuration was reloaded");
                    robot.setup.send_replace(Arc::new(setup));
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

fn read(file: &Path, current: &Config) -> Result<Setup> {
    let config = Config::load(file)?;
    config.require_variables(file, |_| true)?;
    let fixed = |it: &Config| (it.data_dir.clone(), it.database.clone(), it.web.listen, it.lease);
    anyhow::ensure!(
        fixed(&config) == fixed(current),
        "`data_dir`, `database`, `lease` and `web.listen` can only change with a restart"
    );
    Setup::new(config)
}
