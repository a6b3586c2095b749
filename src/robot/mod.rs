//! The robot: the watches driven in real time, with the store, the reporter and the senders.

mod backlog;
mod digests;
mod feed_log;
mod fleet;
mod history_log;
mod jobs;
mod leader;
mod metrics;
mod old_files;
mod poller;
mod polling;
mod polls;
mod priority_semaphore;
mod reload;
mod reporter;
mod schedules;
mod sender;
mod sharing;
mod term;
mod witness;
mod writer;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use backlog::Backlog;
pub use digests::queue_digests;
pub use feed_log::FeedLog;
pub use metrics::Metrics;
pub use reporter::queue_reports;
pub use sender::send_due;

use crate::config::Config;
use crate::model::{Notice, Time, lock};
use crate::render::{Renderer, Templates};
use crate::store::{ScheduleCache, Store};

/// What a reload replaces.
pub struct Setup {
    pub config: Config,
    pub templates: Templates,
}

impl Setup {
    pub fn new(config: Config) -> Result<Self> {
        Ok(Self { templates: Templates::load(config.templates_dir.as_deref())?, config })
    }

    pub fn renderer(&self) -> Renderer<'_> {
        Renderer { config: &self.config, templates: &self.templates }
    }
}

#[derive(Default)]
pub struct Options {
    /// The file to watch for changes.
    pub config_file: Option<PathBuf>,
    /// Where to keep an archive of every poll.
    pub record: Option<PathBuf>,
}

/// One process, whether it leads or stands by.
pub struct Robot {
    pub store: Store,
    pub cache: ScheduleCache,
    pub metrics: Metrics,
    /// Makes the configuration be read again.
    pub reload: Notify,
    setup: watch::Sender<Arc<Setup>>,
    options: Options,
    health: Mutex<Health>,
    /// Our own failures, until the store has them.
    notices: Mutex<Vec<Notice>>,
    _lock: std::fs::File,
}

#[derive(Clone, Copy)]
pub struct Health {
    pub is_leader: bool,
    store_reached_at: Instant,
    poller_stalled: bool,
}

impl Health {
    pub fn problem(&self) -> Option<&'static str> {
        if self.store_reached_at.elapsed() > Duration::from_secs(15) {
            Some("the store has stalled")
        } else {
            self.poller_stalled.then_some("the poller has stalled")
        }
    }
}

impl Robot {
    pub async fn open(config: Config, options: Options) -> Result<Arc<Self>> {
        let folder = &config.data_dir;
        let lock = std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::File::create(folder.join("feedwatch.lock")));
        let lock = lock.with_context(|| format!("cannot write to the data folder {}", folder.display()))?;
        if let Err(std::fs::TryLockError::WouldBlock) = lock.try_lock() {
            anyhow::bail!(
                "another feedwatch robot is already running on {}; stop it, or give this one its own `data_dir` \
                 (for a standby, set `database` to PostgreSQL in both)",
                folder.display()
            );
        }
        let store = Store::open(&config).await?;
        Ok(Arc::new(Self {
            store,
            cache: ScheduleCache::new(folder.join("schedules")),
            metrics: Metrics::default(),
            reload: Notify::new(),
            setup: watch::Sender::new(Arc::new(Setup::new(config)?)),
            options,
            health: Mutex::new(Health {
                is_leader: false,
                store_reached_at: Instant::now(),
                poller_stalled: false,
            }),
            notices: Mutex::default(),
            _lock: lock,
        }))
    }

    pub fn setup(&self) -> Arc<Setup> {
        Arc::clone(&self.setup.borrow())
    }

    pub fn health(&self) -> Health {
        *lock(&self.health)
    }

    /// Logs a failure of our own, and has ops told of it once a day.
    pub fn own_failure(&self, what: &str, detail: impl std::fmt::Display) -> Notice {
        let detail = self.setup().config.secrets.clean(&format!("{detail:#}"), 1000);
        let notice = Notice::own_failure(what, &detail, Time::now());
        let mut pending = lock(&self.notices);
        if pending.len() < 100 && pending.iter().all(|other| other.key != notice.key) {
            tracing::error!("{what}: {detail}");
            pending.push(notice.clone());
        }
        notice
    }

    /// Leads whenever it can, until told to stop.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let reloading = tokio::spawn(reload::watch_file(Arc::clone(&self)));
        while let Some(holder) = stop.run_until_cancelled(self.wait_for_lease()).await {
            lock(&self.health).is_leader = true;
            leader::lead(Arc::clone(&self), holder, &stop).await;
            lock(&self.health).is_leader = false;
        }
        reloading.abort();
    }

    /// Returns the name under which we now hold the lease.
    async fn wait_for_lease(&self) -> String {
        let holder = crate::model::random_token();
        let mut unchanged: Option<(i64, Instant)> = None;
        let mut has_said = false;
        loop {
            let length = self.setup().config.lease;
            let attempt = async {
                let lease = self.store.lease().await?;
                lock(&self.health).store_reached_at = Instant::now();
                let (_, since) = *unchanged.insert(
                    unchanged.filter(|(beat, _)| *beat == lease.beat).unwrap_or((lease.beat, Instant::now())),
                );
                // On SQLite, the lock on the data folder already shows that we are alone.
                let is_free = !self.store.is_shared()
                    || lease.holder.is_empty()
                    || lease.holder == holder
                    || since.elapsed() > length;
                anyhow::Ok(is_free && self.store.take_lease(&lease, &holder, Time::now()).await?)
            };
            match attempt.await {
                Ok(true) => return holder,
                Ok(false) if !std::mem::replace(&mut has_said, true) => {
                    tracing::info!("standing by: another robot leads")
                }
                Ok(false) => {}
                Err(error) => {
                    // The leader could not beat either, so its silence proves nothing.
                    unchanged = None;
                    tracing::warn!(
                        "cannot read the lease: {}",
                        self.setup().config.secrets.redact(&format!("{error:#}"))
                    );
                }
            }
            tokio::time::sleep(leader::beat_interval(length)).await;
        }
    }
}
