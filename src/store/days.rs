//! Each feed's figures for each of its agency's own days: in all, by route and by rule.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use anyhow::Result;
use jiff::civil::Date;
use sqlx::Row;

use super::sums::{Summed, date_of, day_number};
use super::{FeedNumber, Store, Tx};
use crate::measure::scorecard::Period;
use crate::measure::{Breakdown, Figures, RouteTime, RuleTime};
use crate::model::FeedId;

static ADD: LazyLock<String> = LazyLock::new(|| Figures::upsert("feed_days", 2, "feed, day"));
static READ: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT day, {} FROM feed_days WHERE feed = $1 AND day BETWEEN $2 AND $3",
        Figures::columns().join(", ")
    )
});

/// No more of a feed's figures than `delivered` takes, all of which are in one index.
#[derive(Clone, Copy, Default)]
struct Delivery(Figures);

impl std::ops::AddAssign for Delivery {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Summed for Delivery {
    fn columns() -> Vec<String> {
        ["up_ms", "down_ms", "counted_ms", "expected_ms", "served_ms"].map(str::to_owned).into()
    }

    fn values_mut(&mut self) -> impl Iterator<Item = &mut i64> {
        let Figures { totals, counted_ms, .. } = &mut self.0;
        [&mut totals.up_ms, &mut totals.down_ms, counted_ms, &mut totals.expected_ms, &mut totals.served_ms]
            .into_iter()
    }
}

impl Tx {
    pub(super) async fn add_figures(&mut self, feed: FeedNumber, date: Date, figures: Figures) -> Result<()> {
        self.add_to_day(ADD.as_str(), feed, date, figures).await
    }

    pub(super) async fn add_breakdown(
        &mut self,
        feed: FeedNumber,
        date: Date,
        breakdown: &Breakdown,
    ) -> Result<()> {
        for (route, time) in &breakdown.routes {
            let sql = "INSERT INTO route_days VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (feed, day, route) DO UPDATE \
                       SET expected_ms = route_days.expected_ms + $4, served_ms = route_days.served_ms + $5, name = $6";
            let query = sqlx::query(sql).bind(feed.0).bind(day_number(date)).bind(route);
            query.bind(time.expected_ms).bind(time.served_ms).bind(&time.name).execute(self.sql()).await?;
        }
        for (rule, time) in &breakdown.rules {
            let sql = "INSERT INTO rule_days VALUES ($1, $2, $3, $4, $5) ON CONFLICT (feed, day, rule) \
                       DO UPDATE SET found_ms = rule_days.found_ms + $4, critical_ms = rule_days.critical_ms + $5";
            let query = sqlx::query(sql).bind(feed.0).bind(day_number(date)).bind(rule.as_str());
            query.bind(time.found_ms).bind(time.critical_ms).execute(self.sql()).await?;
        }
        Ok(())
    }
}

impl Store {
    pub(super) async fn days(&self, feed: &FeedId, period: Period) -> Result<BTreeMap<Date, Figures>> {
        let query = sqlx::query(READ.as_str()).bind(FeedNumber::of(feed).0);
        let rows =
            query.bind(day_number(period.first)).bind(day_number(period.last)).fetch_all(self.sql()).await?;
        rows.iter().map(|row| Ok((date_of(row.try_get(0)?)?, Figures::read(row)?))).collect()
    }

    /// Figures that are only good for [`Figures::delivered`].
    pub(super) async fn delivery_by_feed(
        &self,
        feeds: &[FeedNumber],
        period: Period,
    ) -> Result<HashMap<FeedNumber, Figures>> {
        let sums = self.sums_by_feed::<Delivery>("feed_days", feeds, period).await?;
        Ok(sums.into_iter().map(|(feed, delivery)| (feed, delivery.0)).collect())
    }

    pub(super) async fn was_ever_up(&self, feed: &FeedId) -> Result<bool> {
        let query = sqlx::query("SELECT 1 FROM feed_days WHERE feed = $1 AND up_ms > 0 LIMIT 1");
        Ok(query.bind(FeedNumber::of(feed).0).fetch_optional(self.sql()).await?.is_some())
    }

    /// The sums over the days from `first` to `last`.
    pub async fn breakdown(&self, feed: &FeedId, first: Date, last: Date) -> Result<Breakdown> {
        let (feed, first, last) = (FeedNumber::of(feed).0, day_number(first), day_number(last));
        let mut breakdown = Breakdown::default();
        let routes = sqlx::query_as(
            "SELECT route, MAX(name), CAST(SUM(expected_ms) AS BIGINT), CAST(SUM(served_ms) AS BIGINT) \
             FROM route_days WHERE feed = $1 AND day BETWEEN $2 AND $3 GROUP BY route",
        );
        for (id, name, expected_ms, served_ms) in
            routes.bind(feed).bind(first).bind(last).fetch_all(self.sql()).await?
        {
            breakdown.routes.insert(id, RouteTime { name, expected_ms, served_ms });
        }
        let rules = sqlx::query_as::<_, (String, i64, i64)>(
            "SELECT rule, CAST(SUM(found_ms) AS BIGINT), CAST(SUM(critical_ms) AS BIGINT) FROM rule_days \
             WHERE feed = $1 AND day BETWEEN $2 AND $3 GROUP BY rule",
        );
        for (rule, found_ms, critical_ms) in
            rules.bind(feed).bind(first).bind(last).fetch_all(self.sql()).await?
        {
            breakdown.rules.insert(rule.into(), RuleTime { found_ms, critical_ms });
        }
        Ok(breakdown)
    }
}
