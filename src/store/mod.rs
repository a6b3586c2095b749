//! All SQL. One set of statements serves SQLite and PostgreSQL.

mod accuracy;
mod actions;
mod audience;
mod days;
mod deadline;
mod feeds;
mod files;
mod format_1;
mod history;
mod incidents;
mod lease;
mod migration;
mod old_days;
mod outbox;
mod renaming;
mod retention;
mod schedule_cache;
mod scorecards;
mod shares;
mod stored;
mod sums;
mod unreadable;
mod zones;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, Result};
use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyPool, AssertSqlSafe, Connection, Executor};

pub use feeds::{CurrentFault, FeedDetail, FeedStatus, Hour, Strip};
pub use files::{Attachment, EvidenceReader};
pub use history::{Bucket, COARSE, FINE, FeedNumber, WatchedFeed};
pub use incidents::{IncidentFilter, IncidentRecord};
pub use lease::{Lease, LeaseLost};
pub use outbox::{Queued, ReportRow};
pub use retention::Pruned;
pub use schedule_cache::ScheduleCache;
pub use shares::Share;
pub use zones::Zones;

use self::deadline::{Sql, within};
use crate::config::Config;

pub struct Store {
    pool: RwLock<AnyPool>,
    /// Absent on PostgreSQL.
    file: Option<PathBuf>,
    unreadable: Mutex<unreadable::Waiting>,
}

/// A transaction of the leader's, which began by proving that it still leads.
pub struct Tx {
    inner: sqlx::Transaction<'static, Any>,
    /// For each statement.
    deadline: Duration,
}

impl Tx {
    fn sql(&mut self) -> Sql<'_> {
        Sql::Transaction(&mut self.inner, self.deadline)
    }

    pub async fn commit(self) -> Result<()> {
        Ok(within(self.deadline, self.inner.commit()).await?)
    }
}

const SQLITE_FILE: &str = "feedwatch.db";

impl Store {
    /// Opens the configured database for the robot, creating or upgrading it as needed. An error holds no secret.
    pub async fn open(config: &Config) -> Result<Self> {
        let opening = async {
            let store = Self::connect(config).await?;
            store.migrate(config).await.context("cannot bring the database up to date")?;
            Ok(store)
        };
        opening.await.map_err(|error| redacted(config, error))
    }

    /// The same for any other command, which must not change the format under a robot that is running.
    pub async fn open_as_it_is(config: &Config) -> Result<Self> {
        let opening = async {
            let store = Self::connect(config).await?;
            store.require_current_format(config).await?;
            Ok(store)
        };
        opening.await.map_err(|error| redacted(config, error))
    }

    async fn connect(config: &Config) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let (pool, file) = match &config.database {
            Some(url) => (
                connect_postgres(url.expose(), config.lease).await.context("cannot connect to PostgreSQL")?,
                None,
            ),
            None => {
                let file = config.data_dir.join(SQLITE_FILE);
                let pool =
                    connect_sqlite(&file).await.with_context(|| format!("cannot open {}", file.display()))?;
                (pool, Some(file))
            }
        };
        Ok(Self { pool: RwLock::new(pool), file, unreadable: Mutex::default() })
    }

    /// Whether a robot has ever run with this configuration, as far as can be told without connecting.
    pub fn exists(config: &Config) -> bool {
        config.database.is_some() || config.data_dir.join(SQLITE_FILE).exists()
    }

    /// Whether other machines use it too.
    pub fn is_shared(&self) -> bool {
        self.file.is_none()
    }

    fn pool(&self) -> AnyPool {
        self.pool.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn sql(&self) -> Sql<'static> {
        Sql::Pool(self.pool())
    }

    async fn begin(&self, deadline: Duration) -> Result<Tx> {
        Ok(Tx { inner: within(deadline, self.pool().begin()).await?, deadline })
    }

    /// SQLite goes on writing to a file that has been deleted, and all is lost at exit. This writes the
    /// database out again from the connections that still hold it. Returns whether it had to.
    pub async fn restore_if_vanished(&self) -> Result<bool> {
        let Some(file) = self.file.as_ref().filter(|file| matches!(file.try_exists(), Ok(false))) else {
            return Ok(false);
        };
        let beside = |suffix: &str| file.with_file_name(format!("{SQLITE_FILE}{suffix}"));
        let (old, copy) = (self.pool(), beside("-restored"));
        std::fs::create_dir_all(file.parent().unwrap_or(Path::new(".")))?;
        std::fs::remove_file(&copy).ok();
        // Holding every connection keeps writes from landing after the copy.
        let mut held = Vec::new();
        for _ in 0..old.size().max(1) {
            held.push(old.acquire().await?);
        }
        sqlx::query("VACUUM INTO $1")
            .bind(copy.to_string_lossy().into_owned())
            .execute(&mut *held[0])
            .await?;
        let closed = old.close();
        drop(held);
        closed.await;
        for leftover in ["-wal", "-shm"] {
            std::fs::remove_file(beside(leftover)).ok();
        }
        std::fs::rename(&copy, file)?;
        let pool = connect_sqlite(file).await?;
        *self.pool.write().unwrap_or_else(PoisonError::into_inner) = pool;
        Ok(true)
    }

    pub async fn close(&self) {
        self.pool().close().await;
    }
}

async fn connect_sqlite(file: &Path) -> Result<AnyPool> {
    const CONNECTIONS: u32 = 3;
    let file = std::path::absolute(file)?;
    std::fs::create_dir_all(file.parent().unwrap_or(Path::new(".")))?;
    let path = url::Url::from_file_path(&file).ok().context("the path cannot be used")?;
    let setup = "PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216";
    // Connections are kept for good: they are the only way back to a file that has been deleted.
    let options = AnyPoolOptions::new()
        .max_connections(CONNECTIONS)
        .idle_timeout(None)
        .max_lifetime(None)
        .test_before_acquire(false);
    connect(options, &format!("sqlite://{}?mode=rwc", path.path()), setup.to_owned()).await
}

async fn connect_postgres(url: &str, lease: Duration) -> Result<AnyPool> {
    // A leader that is paused inside a transaction would otherwise hold the lease's row for ever.
    let setup = format!(
        "SET idle_in_transaction_session_timeout = {0}; SET lock_timeout = {0}; SET client_min_messages = warning",
        lease.as_millis() / 2
    );
    // The pool's own pings have no deadline, so silent connections would fill it.
    let options = AnyPoolOptions::new()
        .max_connections(8)
        .test_before_acquire(false)
        .before_acquire(|connection, _| Box::pin(answers(connection)))
        .after_release(|connection, _| Box::pin(answers(connection)));
    connect(options, url, setup).await
}

async fn answers(connection: &mut sqlx::AnyConnection) -> sqlx::Result<bool> {
    within(deadline::PING, connection.ping()).await.map(|()| true)
}

async fn connect(options: AnyPoolOptions, url: &str, setup: String) -> Result<AnyPool> {
    let options = options.acquire_timeout(Duration::from_secs(8)).after_connect(move |connection, _| {
        let setup = AssertSqlSafe(setup.clone());
        Box::pin(async move { connection.execute(setup).await.map(drop) })
    });
    Ok(options.connect(url).await?)
}

fn redacted(config: &Config, error: anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!(config.secrets.redact(&format!("{error:#}")))
}

fn as_bigint(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}
