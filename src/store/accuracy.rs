//! Counts of predictions, by hour and by route. The predictions themselves are not stored.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::Result;
use itertools::Itertools;
use sqlx::{AssertSqlSafe, Row};

use super::sums::{Summed, day_number};
use super::{FeedNumber, Store, Tx};
use crate::measure::accuracy::{Counts, Measured, Sums};
use crate::measure::scorecard::Period;
use crate::model::{FeedId, Time};

static ADD_HOUR: LazyLock<String> = LazyLock::new(|| Counts::upsert("accuracy_hours", 4, "feed, start"));
static ADD_DAY: LazyLock<String> = LazyLock::new(|| Counts::upsert("accuracy_days", 2, "feed, day"));
static ADD_ROUTE: LazyLock<String> =
    LazyLock::new(|| Counts::upsert("accuracy_routes", 3, "feed, day, route"));
static SUMS: LazyLock<String> = LazyLock::new(Counts::sums);

const OF_AGENCY: &str = "feed IN (SELECT number FROM feeds WHERE agency = $1)";
/// Every hour that overlaps the period.
const IN_PERIOD: &str = "start > $2 - 3600 AND start < $3";

impl Tx {
    pub async fn add_accuracy(&mut self, feed: FeedNumber, measured: &Measured) -> Result<()> {
        let values = |counts: Counts| counts.values().into_iter();
        for (hour, counts) in &measured.hours {
            let query = sqlx::query(ADD_HOUR.as_str()).bind(feed.0).bind(hour.start.unix());
            let query = query.bind(day_number(hour.date)).bind(i64::from(hour.hour));
            values(*counts).fold(query, |query, value| query.bind(value)).execute(self.sql()).await?;
            self.add_to_day(ADD_DAY.as_str(), feed, hour.date, *counts).await?;
        }
        for ((date, route), counts) in &measured.routes {
            let query =
                sqlx::query(ADD_ROUTE.as_str()).bind(feed.0).bind(day_number(*date)).bind(route.as_ref());
            values(*counts).fold(query, |query, value| query.bind(value)).execute(self.sql()).await?;
        }
        for (ended_at, trip) in &measured.ghosts {
            let query = sqlx::query(
                "INSERT INTO ghost_runs VALUES ($1, $2, $3) ON CONFLICT (feed, ended_at, trip) DO NOTHING",
            );
            query.bind(feed.0).bind(ended_at.unix()).bind(trip).execute(self.sql()).await?;
        }
        Ok(())
    }
}

impl Store {
    /// Over all feeds that the agency has had. Routes are counted over every day that the period touches.
    pub async fn accuracy(&self, agency: &str, (from, to): (Time, Time)) -> Result<Sums> {
        let rows = async |sql: String| {
            sqlx::query(AssertSqlSafe(sql))
                .bind(agency)
                .bind(from.unix())
                .bind(to.unix())
                .fetch_all(self.sql())
                .await
        };
        let (mut sums, hours) =
            (Sums::default(), format!("FROM accuracy_hours WHERE {OF_AGENCY} AND {IN_PERIOD}"));
        for row in rows(format!("SELECT hour, {} {hours} GROUP BY hour", *SUMS)).await? {
            sums.by_hour_of_day.insert(row.try_get::<i64, _>(0)?.try_into()?, Counts::read(&row)?);
        }
        let routes = format!(
            "SELECT route, {} FROM accuracy_routes WHERE {OF_AGENCY} AND day IN (SELECT day {hours}) GROUP BY route",
            *SUMS
        );
        for row in rows(routes).await? {
            sums.by_route.insert(row.try_get(0)?, Counts::read(&row)?);
        }
        let ghosts = format!(
            "SELECT trip FROM ghost_runs WHERE {OF_AGENCY} AND ended_at >= $2 AND ended_at < $3 ORDER BY ended_at DESC, trip DESC LIMIT {}",
            Sums::MOST_GHOST_IDS
        );
        sums.ghost_ids = rows(ghosts).await?.iter().rev().map(|row| row.try_get(0)).try_collect()?;
        Ok(sums)
    }

    pub(super) async fn accuracy_by_route(
        &self,
        feed: &FeedId,
        period: Period,
    ) -> Result<Vec<(String, Counts)>> {
        let sql = format!(
            "SELECT route, {} FROM accuracy_routes WHERE feed = $1 AND day BETWEEN $2 AND $3 GROUP BY route",
            *SUMS
        );
        let query = sqlx::query(AssertSqlSafe(sql)).bind(FeedNumber::of(feed).0);
        let rows =
            query.bind(day_number(period.first)).bind(day_number(period.last)).fetch_all(self.sql()).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, Counts::read(row)?))).collect()
    }

    /// The totals of each agency that has any.
    pub async fn accuracy_since(&self, from: Time) -> Result<HashMap<String, Counts>> {
        // CROSS JOIN makes SQLite take the feeds first, and so use the primary key.
        let sql = format!(
            "SELECT agency, {} FROM feeds CROSS JOIN accuracy_hours WHERE feed = number AND start >= $1 GROUP BY agency",
            *SUMS
        );
        let rows = sqlx::query(AssertSqlSafe(sql)).bind(from.unix()).fetch_all(self.sql()).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, Counts::read(row)?))).collect()
    }
}
