//! History as time buckets: five minutes for the last two days, an hour for a good year.

use std::sync::LazyLock;

use anyhow::Result;
use itertools::Itertools;
use jiff::tz::TimeZone;
use sqlx::{AssertSqlSafe, Row};

use super::{Store, Tx, stored};
use crate::config::Config;
use crate::measure::Totals;
use crate::model::{Agency, AgencyId, Feed, FeedId, FeedKind, Time, short_hash};
use crate::watch::NewHistory;

/// The two widths of bucket, in seconds.
pub const FINE: i64 = Totals::BUCKET_SECONDS;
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
    pub agency: AgencyId,
    pub kind: FeedKind,
    pub source: String,
}

impl WatchedFeed {
    pub(super) fn of(agency: &Agency, feed: &Feed) -> Self {
        Self {
            id: feed.id.clone(),
            agency: agency.id.clone(),
            kind: feed.kind,
            source: feed.source.shown.clone(),
        }
    }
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
    /// Returns whether any did, in which case [`Store::sum_up_old_days`] is to follow.
    pub async fn add_feeds(&mut self, config: &Config, now: Time) -> Result<bool> {
        let mut adopted = 0;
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
            adopted += adopt.bind(number.0).bind(place.0).execute(self.sql()).await?.rows_affected();
        }
        Ok(adopted > 0)
    }

    pub async fn add_history(&mut self, feed: FeedNumber, history: &NewHistory) -> Result<()> {
        for (start, totals) in &history.buckets {
            self.add_bucket(feed, *start, *totals, &history.zone).await?;
        }
        for (date, figures) in &history.days {
            self.add_figures(feed, *date, **figures).await?;
        }
        for (date, breakdown) in &history.breakdowns {
            self.add_breakdown(feed, *date, breakdown).await?;
        }
        Ok(())
    }

    /// Hours begin with the agency's own, so that its days are whole buckets in a half-hour zone too.
    async fn add_bucket(
        &mut self,
        feed: FeedNumber,
        start: Time,
        totals: Totals,
        zone: &TimeZone,
    ) -> Result<()> {
        let into_hour = (start.unix() + i64::from(start.in_zone(zone).offset().seconds())).rem_euclid(COARSE);
        let query = sqlx::query(ADD.as_str()).bind(feed.0).bind(start.unix()).bind(start.unix() - into_hour);
        totals.values().into_iter().fold(query, |query, value| query.bind(value)).execute(self.sql()).await?;
        Ok(())
    }
}

impl Store {
    /// The realtime feeds of one agency or of all, oldest first, with those that have left the configuration.
    pub async fn watched_feeds(&self, agency: Option<&str>) -> Result<Vec<WatchedFeed>> {
        let sql = format!(
            "SELECT id, agency, kind, source FROM feeds WHERE {} AND kind <> 'schedule' ORDER BY added_at, kind, source",
            if agency.is_some() { "agency = $1" } else { "$1 = ''" }
        );
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(agency.unwrap_or_default());
        let feed = |(id, agency, kind, source): (String, String, String, String)| {
            Some(WatchedFeed {
                id: id.into(),
                agency: agency.into(),
                kind: stored::word(&kind).ok()?,
                source,
            })
        };
        Ok(query.fetch_all(self.sql()).await?.into_iter().filter_map(feed).collect())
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
}
