//! Each feed's latest verdict, and what was learnt about it.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use sqlx::AssertSqlSafe;

use super::stored::{self, Body};
use super::unreadable::JsonColumn;
use super::{Store, Tx};
use crate::measure::{RouteCoverage, Totals};
use crate::model::{Blame, FeedId, Finding, RouteRef, RuleId, State, Status, Time, share};
use crate::watch::{Level, SavedState};

/// Small, because lists read one for every feed.
#[derive(Clone, Debug, PartialEq)]
pub struct FeedStatus {
    pub polled_at: Time,
    /// After this, the verdict is no longer current.
    pub good_until: Time,
    pub state: State,
    pub status: Status,
    pub level: Level,
    /// The critical root cause.
    pub fault: Option<CurrentFault>,
    pub in_service: Option<bool>,
    pub age_seconds: Option<i64>,
    pub response_ms: Option<u64>,
    /// Checked and unknown ids.
    pub trips: Option<(usize, usize)>,
    /// Running and covered runs.
    pub coverage: Option<(usize, usize)>,
    /// Expected and served runs.
    pub served: Option<(usize, usize)>,
    pub errors: usize,
    pub warnings: usize,
    pub strip: Strip,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CurrentFault {
    pub rule: RuleId,
    pub blame: Blame,
    /// As in [`crate::model::Harm`].
    pub share: f64,
    pub routes: Vec<RouteRef>,
    /// When riders began to lose, once the fault has lasted long enough to be an incident of the agency's.
    pub incident_since: Option<Time>,
}

impl FeedStatus {
    pub fn served_share(&self) -> Option<f64> {
        self.served.and_then(|(expected, served)| share(served, expected))
    }

    pub fn match_rate(&self) -> Option<f64> {
        self.trips.and_then(|(checked, unknown)| share(checked.saturating_sub(unknown), checked))
    }

    pub fn coverage_share(&self) -> Option<f64> {
        self.coverage.and_then(|(running, covered)| share(covered, running))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FeedDetail {
    pub findings: Vec<Finding>,
    /// Rules and reasons.
    pub skipped: Vec<(RuleId, String)>,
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
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Strip {
    /// The latest hour, counted from 1970.
    pub(super) hour: i64,
    pub(super) down_ms: i64,
    pub(super) cells: String,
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
    async fn by_feed<B: Body>(
        &self,
        place: JsonColumn,
        agency: Option<&str>,
    ) -> Result<HashMap<FeedId, B::Live>> {
        // An agency's feed ids start with its own id and a slash.
        let prefix = agency.map(|id| format!("{id}/")).unwrap_or_default();
        let sql = format!(
            "SELECT feed, CAST(body AS TEXT) FROM {} WHERE substr(feed, 1, length($1)) = $1",
            place.table()
        );
        let rows: Vec<(String, String)> =
            sqlx::query_as(AssertSqlSafe(sql)).bind(prefix).fetch_all(self.sql()).await?;
        let read = |(feed, body): (String, String)| {
            self.read::<B>(place, &feed, &body).map(|live| (feed.into(), live))
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    /// Of one agency, or of all. Likewise the next two.
    pub async fn states(&self, agency: Option<&str>) -> Result<HashMap<FeedId, SavedState>> {
        self.by_feed::<stored::feed::State>(JsonColumn::State, agency).await
    }

    pub async fn statuses(&self, agency: Option<&str>) -> Result<HashMap<FeedId, FeedStatus>> {
        self.by_feed::<stored::feed::Status>(JsonColumn::Status, agency).await
    }

    pub async fn details(&self, agency: Option<&str>) -> Result<HashMap<FeedId, FeedDetail>> {
        self.by_feed::<stored::feed::Detail>(JsonColumn::Detail, agency).await
    }

    /// Asks the leader to poll a feed now. Returns false if that was already asked within the last minute.
    pub async fn ask_recheck(&self, feed: &FeedId, now: Time) -> Result<bool> {
        let sql = "INSERT INTO rechecks VALUES ($1, $2, 1) ON CONFLICT (feed) DO UPDATE SET asked_at = $2, pending = 1 \
                   WHERE abs(rechecks.asked_at - $2) >= 60000";
        Ok(sqlx::query(sql).bind(feed.as_str()).bind(now.millis()).execute(self.sql()).await?.rows_affected()
            == 1)
    }
}

impl Tx {
    /// Many rows to a statement, since each statement is a round trip.
    async fn put_by_feed<B: Body>(
        &mut self,
        place: JsonColumn,
        rows: &HashMap<FeedId, B::Live>,
        now: Time,
    ) -> Result<()> {
        let (table, rows): (_, Vec<_>) = (place.table(), rows.iter().collect());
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
                query = query.bind(feed.as_str()).bind(stored::encode::<B>(row)?);
            }
            query.execute(self.sql()).await?;
        }
        Ok(())
    }

    pub async fn put_states(&mut self, states: &HashMap<FeedId, SavedState>, now: Time) -> Result<()> {
        self.put_by_feed::<stored::feed::State>(JsonColumn::State, states, now).await
    }

    pub async fn put_statuses(&mut self, statuses: &HashMap<FeedId, FeedStatus>, now: Time) -> Result<()> {
        self.put_by_feed::<stored::feed::Status>(JsonColumn::Status, statuses, now).await
    }

    pub async fn put_details(&mut self, details: &HashMap<FeedId, FeedDetail>, now: Time) -> Result<()> {
        self.put_by_feed::<stored::feed::Detail>(JsonColumn::Detail, details, now).await
    }

    pub async fn take_rechecks(&mut self) -> Result<Vec<FeedId>> {
        let query = sqlx::query_scalar("UPDATE rechecks SET pending = 0 WHERE pending = 1 RETURNING feed");
        Ok(query.fetch_all(self.sql()).await?.into_iter().map(|feed: String| feed.into()).collect())
    }
}
