//! Who leads. No two machines' clocks are compared: a standby watches the beat by its own.

use anyhow::Result;

use super::{Store, Tx};
use crate::model::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    /// Empty when nobody leads.
    pub holder: String,
    pub beat: i64,
    /// By the holder's clock; only for showing.
    pub beat_at: Time,
    /// Where the pages of the latest holder are, in words.
    pub address: String,
}

#[derive(Debug, thiserror::Error)]
#[error("another robot has taken the lead")]
pub struct LeaseLost;

impl Store {
    pub async fn lease(&self) -> Result<Lease> {
        let (holder, beat, beat_at, address) =
            sqlx::query_as("SELECT holder, beat, beat_at, address FROM lease").fetch_one(self.sql()).await?;
        Ok(Lease { holder, beat, beat_at: Time::from_millis(beat_at), address })
    }

    /// Succeeds only if the lease has not beaten since it was `seen`.
    pub async fn take_lease(&self, seen: &Lease, holder: &str, now: Time) -> Result<bool> {
        let query =
            sqlx::query("UPDATE lease SET holder = $1, beat = beat + 1, beat_at = $2 WHERE beat = $3");
        Ok(query.bind(holder).bind(now.millis()).bind(seen.beat).execute(self.sql()).await?.rows_affected()
            == 1)
    }

    pub async fn set_leaders_address(&self, holder: &str, address: &str) -> Result<()> {
        sqlx::query("UPDATE lease SET address = $1 WHERE holder = $2")
            .bind(address)
            .bind(holder)
            .execute(self.sql())
            .await?;
        Ok(())
    }

    pub async fn release_lease(&self, holder: &str) -> Result<()> {
        sqlx::query("UPDATE lease SET holder = '', beat = beat + 1 WHERE holder = $1")
            .bind(holder)
            .execute(self.sql())
            .await?;
        Ok(())
    }

    /// Begins a transaction by renewing the lease, whose row then stays locked until it ends. So no
    /// write can land after another robot has taken over; this fails with [`LeaseLost`] instead.
    pub async fn lead(&self, holder: &str, now: Time) -> Result<Tx> {
        let mut tx = self.begin(super::deadline::QUERY).await?;
        let renewal = sqlx::query("UPDATE lease SET beat = beat + 1, beat_at = $1 WHERE holder = $2");
        match renewal.bind(now.millis()).bind(holder).execute(tx.sql()).await?.rows_affected() {
            0 => Err(LeaseLost.into()),
            _ => Ok(tx),
        }
    }
}

impl Tx {
    /// Returns how many there have been since `from`, with this one.
    pub async fn add_unclean_start(&mut self, from: Time, now: Time) -> Result<i64> {
        let forget = sqlx::query("DELETE FROM unclean_starts WHERE started_at < $1 OR started_at > $2");
        forget.bind(from.millis()).bind(now.millis()).execute(self.sql()).await?;
        sqlx::query("INSERT INTO unclean_starts VALUES ($1)").bind(now.millis()).execute(self.sql()).await?;
        Ok(sqlx::query_scalar("SELECT COUNT(*) FROM unclean_starts").fetch_one(self.sql()).await?)
    }
}
