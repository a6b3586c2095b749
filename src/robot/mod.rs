//! The robot: the watches driven in real time, with the store, the reporter and the senders.

mod attempt;
mod backlog;
mod deliveries;
mod desk;
mod digests;
mod feed_log;
mod fleet;
mod health;
mod jobs;
mod leader;
mod looks;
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
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use backlog::Backlog;
pub use desk::{Declined, Desk, SilenceRequest, timeline};
pub use digests::queue_digests;
pub use feed_log::FeedLog;
pub use health::Role;
pub use looks::LatestLooks;
pub use metrics::Metrics;
pub use reporter::{Queuing, queue_reports};
pub use sender::send_due;

use self::health::Health;
use crate::config::Config;
use crate::model::{Notice, Time, lock};
use crate::render::{Renderer, Templates};
use crate::store::{ScheduleCache, Store};

const UNCLEAN_START: &str = "The robot that led before this one crashed, was killed or fell silent. Nothing was watched \
    meanwhile. If nobody did that, look at its log, and at whether it ran out of memory.";

const MOST_PENDING_NOTICES: usize = 1000;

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
    /// Takes the place of that file's `web.listen`.
    pub listen: Option<std::net::SocketAddr>,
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
    /// Where its pages are, in words.
    pub address: OnceLock<String>,
    /// While it leads.
    fleet: Mutex<Weak<fleet::Fleet>>,
    setup: watch::Sender<Arc<Setup>>,
    options: Options,
    health: Mutex<Health>,
    /// Our own failures, until the store has them.
    notices: Mutex<Vec<Notice>>,
    _lock: std::fs::File,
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
            address: OnceLock::new(),
            fleet: Mutex::default(),
            setup: watch::Sender::new(Arc::new(Setup::new(config)?)),
            options,
            health: Mutex::new(Health::starting()),
            notices: Mutex::default(),
            _lock: lock,
        }))
    }

    pub fn setup(&self) -> Arc<Setup> {
        Arc::clone(&self.setup.borrow())
    }

    pub fn role(&self) -> Role {
        lock(&self.health).role
    }

    /// Why the robot is not doing its job, if it is not.
    pub fn problem(&self) -> Option<&'static str> {
        lock(&self.health).problem(&self.setup().config.ops)
    }

    /// Logs a failure of our own, and has ops told of it once a day.
    pub fn own_failure(&self, what: &str, detail: impl std::fmt::Display) -> Notice {
        let detail = self.setup().config.secrets.clean(&format!("{detail:#}"), 1000);
        let notice = Notice::own_failure(what, &detail, Time::now());
        let mut pending = lock(&self.notices);
        if pending.len() < MOST_PENDING_NOTICES && pending.iter().all(|other| other.key != notice.key) {
            tracing::error!("{what}: {detail}");
            pending.push(notice.clone());
        }
        notice
    }

    /// Leads whenever it can, until told to stop.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        reload::tell_of_unset_variables(&self);
        let reloading = tokio::spawn(reload::watch_file(Arc::clone(&self)));
        let (mut own_last, mut has_crashed) = (String::new(), false);
        while let Some((holder, predecessor)) = stop.run_until_cancelled(self.wait_for_lease()).await {
            lock(&self.health).role = Role::TakingOver;
            // A robot that stops cleanly gives the lease back.
            let was_abandoned = ![String::new(), own_last, holder.clone()].contains(&predecessor);
            if was_abandoned {
                self.own_failure("The robot did not stop cleanly", UNCLEAN_START);
            }
            if was_abandoned || has_crashed {
                self.count_unclean_start(&holder).await;
            }
            has_crashed =
                leader::lead(Arc::clone(&self), holder.clone(), &stop).await == leader::End::Crashed;
            own_last = holder;
            lock(&self.health).end_term();
        }
        reloading.abort();
    }

    async fn count_unclean_start(&self, holder: &str) {
        let (now, within) = (Time::now(), Duration::from_mins(15));
        let count = async {
            let mut tx = self.store.lead(holder, now).await?;
            let count = tx.add_unclean_start(now - within, now).await?;
            // At once, in case this start is over before the first beat.
            let notices = lock(&self.notices).clone();
            for notice in notices {
                tx.add_notice(&notice).await?;
            }
            tx.commit().await.map(|()| count)
        };
        if let Ok(count @ 3..) = count.await {
            lock(&self.health).on_probation_until = Some(Instant::now() + Duration::from_mins(5));
            let detail =
                format!("{count} unclean starts in 15 minutes. /healthz fails until it has stayed up for 5.");
            self.own_failure("The robot keeps restarting", detail);
        }
    }

    /// Returns the name under which we now hold the lease, and the name that it was held under before, if any.
    async fn wait_for_lease(&self) -> (String, String) {
        let holder = crate::model::random_token();
        let mut unchanged: Option<(i64, Instant)> = None;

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
                let is_taken = is_free && self.store.take_lease(&lease, &holder, Time::now()).await?;
                if is_taken {
                    self.store
                        .set_leaders_address(&holder, self.address.get().map_or("", String::as_str))
                        .await?;
                }
                anyhow::Ok(is_taken.then_some(lease.holder))
            };
            match attempt.await {
                Ok(Some(predecessor)) => return (holder, predecessor),
                Ok(None) => {
                    if std::mem::replace(&mut lock(&self.health).role, Role::StandingBy) != Role::StandingBy {
                        tracing::info!("standing by: another robot leads");
                    }
                }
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
