//! Each feed's latest verdict, and what was learnt about it.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;

use super::{Store, Tx, from_json, to_json};
use crate::model::{Blame, FeedId, Finding, Status, Time, Totals, share};
use crate::resolve::RouteCoverage;
use crate::watch::{Level, Memory};

/// Small, because lists read one for every feed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FeedStatus {
    pub polled_at: Time,
    /// After this, the verdict is no longer current.
    pub good_until: Time,
    pub status: Status,
    pub level: Level,
    /// The critical root cause.
    pub fault: Option<(String, Blame)>,
    pub in_service: Option<bool>,
    pub age_seconds: Option<i64>,
    pub response_ms: Option<u64>,
    /// Checked and unknown ids.
    pub trips: Option<(usize, usize)>,
    /// Running and covered runs.
    pub coverage: Option<(usize, usize)>,
    pub errors: usize,
    pub warnings: usize,
    pub strip: Strip,
}

impl FeedStatus {
    pub fn match_rate(&self) -> Option<f64> {
        self.trips.and_then(|(checked, unknown)| share(checked.saturating_sub(unknown), checked))
    }

    pub fn coverage_share(&self) -> Option<f64> {
        self.coverage.and_then(|(running, covered)| share(covered, running))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeedDetail {
    pub findings: Vec<Finding>,
    /// Rules and reasons.
    pub skipped: Vec<(String, String)>,
    pub routes: Vec<RouteCoverage>,
    pub delays: Vec<u32>,
    pub audited: usize,
}

/// How one hour went. The later kinds outweigh the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Hour {
    Unknown,
    Idle,
    Up,
    /// Down for more than a blip.
    Dip,
    /// Down for a quarter of an hour or more.
    Down,
}

/// The last 24 hours, a digit for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Strip {
    /// The latest hour, counted from 1970.
    hour: i64,
    down_ms: i64,
    cells: String,
}

impl Strip {
    /// Oldest first, ending with the hour that `now` is in.
    pub fn hours(&self, now: Time) -> [Hour; 24] {
        let shift = now.unix() / 3600 - self.hour;
        std::array::from_fn(|position| {
            let cell =
                usize::try_from(position as i64 + shift).ok().and_then(|at| self.cells.as_bytes().get(at));
            let kinds = [Hour::Unknown, Hour::Idle, Hour::Up, Hour::Dip, Hour::Down];
            kinds.into_iter().find(|kind| cell == Some(&(b'0' + *kind as u8))).unwrap_or(Hour::Unknown)
        })
    }

    pub fn add(&mut self, poll: &Totals, blip: Duration, now: Time) {
        let mut hours = self.hours(now);
        let is_same_hour = std::mem::replace(&mut self.hour, now.unix() / 3600) == now.unix() / 3600;
        self.down_ms = poll.down_ms + if is_same_hour { self.down_ms } else { 0 };
        hours[23] = hours[23].max(match self.down_ms {
            900_000.. => Hour::Down,
            down if down.unsigned_abs() as u128 > blip.as_millis() => Hour::Dip,
            _ if poll.up_ms > 0 => Hour::Up,
            _ if poll.idle_ms > 0 => Hour::Idle,
            _ => Hour::Unknown,
        });
        self.cells = hours.iter().map(|hour| char::from(b'0' + *hour as u8)).collect();
    }
}

impl Store {
    async fn by_feed<T: DeserializeOwned>(
        &self,
        table: &str,
        agency: Option<&str>,
    ) -> Result<HashMap<FeedId, T>> {
        // An agency's feed ids start with its own id and a slash.
        let prefix = agency.map(|id| format!("{id}/")).unwrap_or_default();
        let sql = format!("SELECT feed, body FROM {table} WHERE substr(feed, 1, length($1)) = $1");
        let rows: Vec<(String, String)> =
            sqlx::query_as(AssertSqlSafe(sql)).bind(prefix).fetch_all(&self.pool()).await?;
        rows.into_iter().map(|(feed, body)| Ok((FeedId::from(feed), from_json(&body)?))).collect()
    }

    /// Of one agency, or of all. Likewise the next two.
    pub async fn memories(&self, agency: Option<&str>) -> Result<HashMap<FeedId, Memory>> {
        self.by_feed("memories", agency).await
    }

    pub async fn statuses(&self, agency: Option<&str>) -> Result<HashMap<FeedId, FeedStatus>> {
        self.by_feed("statuses", agency).await
    }

    pub async fn details(&self, agency: Option<&str>) -> Result<HashMap<FeedId, FeedDetail>> {
        self.by_feed("details", agency).await
    }

    /// Asks the leader to poll a feed now. Returns false if that was already asked within the last minute.
    pub async fn ask_recheck(&self, feed: &FeedId, now: Time) -> Result<bool> {
        let sql = "INSERT INTO rechecks VALUES ($1, $2, 1) ON CONFLICT (feed) DO UPDATE SET asked_at = $2, pending = 1 \
                   WHERE abs(rechecks.asked_at - $2) >= 60000";
        Ok(sqlx::query(sql)
            .bind(feed.as_str())
            .bind(now.millis())
            .execute(&self.pool())
            .await?
            .rows_affected()
            == 1)
    }
}

impl Tx {
    /// Many rows to a statement, since each statement is a round trip.
    async fn put_by_feed<T: Serialize>(
        &mut self,
        table: &str,
        rows: &HashMap<FeedId, T>,
        now: Time,
    ) -> Result<()> {
        let rows: Vec<_> = rows.iter().collect();
        // Only two sizes of statement, so that both stay prepared.
        let (full, rest) = rows.as_chunks::<16>();
        for chunk in full.iter().map(|chunk| chunk.as_slice()).chain(rest.chunks(1)).collect::<Vec<_>>() {
            let values =
                (1..=chunk.len()).map(|row| format!("(${}, $1, ${})", 2 * row, 2 * row + 1)).join(", ");
            let sql = format!(
                "INSERT INTO {table} VALUES {values} ON CONFLICT (feed) DO UPDATE SET updated_at = $1, body = excluded.body"
            );
            let mut query = sqlx::query(AssertSqlSafe(sql)).bind(now.millis());
            for (feed, row) in chunk {
                query = query.bind(feed.as_str()).bind(to_json(row)?);
            }
            query.execute(&mut *self.0).await?;
        }
        Ok(())
    }

    pub async fn put_memories(&mut self, memories: &HashMap<FeedId, Memory>, now: Time) -> Result<()> {
        self.put_by_feed("memories", memories, now).await
    }

    pub async fn put_statuses(&mut self, statuses: &HashMap<FeedId, FeedStatus>, now: Time) -> Result<()> {
        self.put_by_feed("statuses", statuses, now).await
    }

    pub async fn put_details(&mut self, details: &HashMap<FeedId, FeedDetail>, now: Time) -> Result<()> {
        self.put_by_feed("details", details, now).await
    }

    pub async fn take_rechecks(&mut self) -> Result<Vec<FeedId>> {
        let query = sqlx::query_scalar("UPDATE rechecks SET pending = 0 WHERE pending = 1 RETURNING feed");
        Ok(query.fetch_all(&mut *self.0).await?.into_iter().map(|feed: String| feed.into()).collect())
    }
}
