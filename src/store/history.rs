//! History as time buckets: five minutes for the last two days, an hour for a good year.

use std::sync::LazyLock;

use anyhow::Result;
use itertools::Itertools;
use jiff::tz::TimeZone;
use sqlx::{AssertSqlSafe, Row};

use super::{Store, Tx, stored};
use crate::config::Config;
use crate::measure::Totals;
use crate::model::{FeedId, FeedKind, Time, short_hash};

/// The two widths of bucket, in seconds.
pub const FINE: i64 = 300;
pub const COARSE: i64 = 3600;

/// Stands for a feed in the tables of history, which have millions of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FeedNumber(pub i64);

impl FeedNumber {
    pub fn of(feed: &FeedId) -> Self {
        Self::hash_of(feed.as_str())
    }

    fn hash_of(text: &str) -> Self {
        Self(i64::from_str_radix(&short_hash(text, 15), 16).unwrap_or_default())
    }
}

/// A feed that is watched, or once was.
pub struct WatchedFeed {
    pub id: FeedId,
    pub kind: FeedKind,
    pub source: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    pub start: Time,
    pub totals: Totals,
}

static ADD: LazyLock<String> = LazyLock::new(|| {
    let values = (4..4 + Totals::FIELDS.len()).map(|position| format!("${position}")).join(", ");
    let sums =
        Totals::FIELDS.iter().map(|field| format!("{field} = history.{field} + excluded.{field}")).join(", ");
    format!(
        "INSERT INTO history (width, feed, start, {}) VALUES ({FINE}, $1, $2, {values}), ({COARSE}, $1, $3, {values}) \
         ON CONFLICT (width, feed, start) DO UPDATE SET {sums}",
        Totals::FIELDS.join(", ")
    )
});

static READ: LazyLock<String> = LazyLock::new(|| {
    let sums = Totals::FIELDS.iter().map(|field| format!("CAST(SUM({field}) AS BIGINT)")).join(", ");
    format!(
        "SELECT (start - $3) / $5, {sums} FROM history WHERE width = $1 AND feed = $2 AND start >= $3 AND start < $4 GROUP BY 1 ORDER BY 1"
    )
});

impl Tx {
    /// Enters the configured feeds that are new. Each takes over what format 1 kept for its place in its list.
    pub async fn add_feeds(&mut self, config: &Config, now: Time) -> Result<()> {
        self.inherit_subscriptions(config).await?;
        let known: Vec<i64> = sqlx::query_scalar("SELECT number FROM feeds").fetch_all(self.sql()).await?;
        let known: std::collections::HashSet<_> = known.into_iter().map(FeedNumber).collect();
        for (agency, feed) in config.feeds().filter(|(_, feed)| !known.contains(&FeedNumber::of(&feed.id))) {
            let number = FeedNumber::of(&feed.id);
            sqlx::query("INSERT INTO feeds VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (number) DO NOTHING")
                .bind(number.0)
                .bind(feed.id.as_str())
                .bind(agency.id.as_str())
                .bind(feed.kind.key())
                .bind(&feed.source.shown)
                .bind(now.millis())
                .execute(self.sql())
                .await?;
            let place = FeedNumber::hash_of(&format!("{}/{}/{}", agency.id, feed.kind.key(), feed.ordinal));
            let adopt = sqlx::query("UPDATE history SET feed = $1 WHERE width IN (300, 3600) AND feed = $2");
            adopt.bind(number.0).bind(place.0).execute(self.sql()).await?;
        }
        Ok(())
    }

    /// Hours begin with the agency's own, so that its days are whole buckets in a half-hour zone too.
    pub async fn add_history(&mut self, feed: FeedNumber, bucket: &Bucket, zone: &TimeZone) -> Result<()> {
        let start = bucket.start.unix() / FINE * FINE;
        let into_hour = (start + i64::from(bucket.start.in_zone(zone).offset().seconds())).rem_euclid(COARSE);
        let query = sqlx::query(ADD.as_str()).bind(feed.0).bind(start).bind(start - into_hour);
        bucket
            .totals
            .values()
            .into_iter()
            .fold(query, |query, value| query.bind(value))
            .execute(self.sql())
            .await?;
        Ok(())
    }
}

impl Store {
    /// An agency's feeds, those that have left the configuration too, oldest first.
    pub async fn feeds_of(&self, agency: &str) -> Result<Vec<WatchedFeed>> {
        let query = sqlx::query_as(
            "SELECT id, kind, source FROM feeds WHERE agency = $1 ORDER BY added_at, kind, source",
        );
        let rows: Vec<(String, String, String)> = query.bind(agency).fetch_all(self.sql()).await?;
        let feed = |(id, kind, source): (String, String, String)| {
            Some(WatchedFeed { id: id.into(), kind: stored::word(&kind).ok()?, source })
        };
        Ok(rows.into_iter().filter_map(feed).collect())
    }

    /// The buckets of `width` that start from `from` up to `to`, summed in steps of `step` seconds.
    pub async fn history(
        &self,
        feed: &FeedId,
        width: i64,
        (from, to): (Time, Time),
        step: i64,
    ) -> Result<Vec<Bucket>> {
        let query = sqlx::query(AssertSqlSafe(READ.as_str()))
            .bind(width)
            .bind(FeedNumber::of(feed).0)
            .bind(from.unix())
            .bind(to.unix())
            .bind(step);
        let bucket = |row: sqlx::any::AnyRow| {
            let mut values = [0; Totals::FIELDS.len()];
            for (position, value) in values.iter_mut().enumerate() {
                *value = row.try_get(position + 1)?;
            }
            let start = Time::from_unix(from.unix() + row.try_get::<i64, _>(0)? * step);
            Ok(Bucket { start, totals: Totals::from_values(values) })
        };
        query.fetch_all(self.sql()).await?.into_iter().map(bucket).collect()
    }

    /// The sum over a period, from the finest buckets that are still kept for it.
    pub async fn totals(&self, feed: &FeedId, (from, to): (Time, Time)) -> Result<Totals> {
        let width = if to.since(from).as_secs() <= 30 * 3600 { FINE } else { COARSE };
        Ok(self
            .history(feed, width, (from, to), i64::from(i32::MAX))
            .await?
            .first()
            .map(|it| it.totals)
            .unwrap_or_default())
    }
}
