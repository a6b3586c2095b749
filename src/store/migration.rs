//! Bringing a database to the current format. Only the robot does so.

use anyhow::Result;

use super::Store;
use super::deadline::{MIGRATION, within};
use crate::config::Config;
use crate::model::Time;

const FORMAT: i64 = 5;

impl Store {
    async fn has_table(&self, name: &str) -> Result<bool> {
        let sql = if self.is_shared() {
            "SELECT COUNT(*) FROM information_schema.tables WHERE table_name = $1 AND table_schema = current_schema()"
        } else {
            "SELECT COUNT(*) FROM sqlite_master WHERE name = $1"
        };
        Ok(sqlx::query_scalar::<_, i64>(sql).bind(name).fetch_one(self.sql()).await? > 0)
    }

    /// Nothing for a database with no tables yet.
    async fn format(&self) -> Result<Option<i64>> {
        if !self.has_table("format").await? {
            return Ok(self.has_table("lease").await?.then_some(1));
        }
        let format = sqlx::query_scalar("SELECT version FROM format").fetch_one(self.sql()).await?;
        anyhow::ensure!(
            format <= FORMAT,
            "the database has format {format}, from a later feedwatch than this one"
        );
        Ok(Some(format))
    }

    pub(super) async fn require_current_format(&self, config: &Config) -> Result<()> {
        match self.format().await? {
            None => self.migrate(config).await,
            Some(FORMAT) => Ok(()),
            Some(old) => anyhow::bail!(
                "the database has format {old}, and this feedwatch reads format {FORMAT}; \
                 restart the robot with this version's `feedwatch run`, which upgrades it"
            ),
        }
    }

    /// The tables change first, and then their rows in steps that can be taken again, so a kill at any point loses nothing.
    pub(super) async fn migrate(&self, config: &Config) -> Result<()> {
        if let Some(old) = self.format().await?.filter(|format| *format < FORMAT) {
            tracing::info!(
                "upgrading the database from format {old} to {FORMAT}; with much history this takes a while"
            );
        }
        within(MIGRATION, async { Ok(sqlx::migrate!().run(&self.pool()).await?) }).await?;
        if self.format().await? == Some(FORMAT) {
            return Ok(());
        }
        let (mut tx, now) = (self.begin(MIGRATION).await?, Time::now());
        // Of two robots that start together, the second waits here and then has nothing to do.
        let claim = sqlx::query("UPDATE format SET version = 2 WHERE version = 1");
        if claim.execute(tx.sql()).await?.rows_affected() == 1 {
            tx.convert_format_1(now).await?;
            tx.add_feeds(config, now).await?;
        }
        if sqlx::query("UPDATE format SET version = 3 WHERE version = 2")
            .execute(tx.sql())
            .await?
            .rows_affected()
            == 1
        {
            tx.lift_wrong_suspensions().await?;
        }
        tx.commit().await?;
        if self.format().await? == Some(3) {
            self.sum_up_old_days(config).await?;
        }
        sqlx::query("UPDATE format SET version = 5").execute(self.sql()).await?;
        Ok(())
    }
}
