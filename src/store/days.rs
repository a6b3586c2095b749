//! Each feed's figures by route and by rule, for each of its agency's own days.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;

use super::{FeedNumber, Store, Tx};
use crate::model::{FeedId, RuleId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DayFigures {
    /// By route id.
    pub routes: BTreeMap<String, RouteTime>,
    pub rules: BTreeMap<RuleId, RuleTime>,
}

/// The milliseconds of every run added up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RouteTime {
    pub expected_ms: i64,
    pub served_ms: i64,
}

/// For how long a rule had a finding, and a critical one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RuleTime {
    pub found_ms: i64,
    pub critical_ms: i64,
}

pub(super) fn day_number(date: Date) -> i64 {
    i64::from(date.year()) * 10_000 + i64::from(date.month()) * 100 + i64::from(date.day())
}

impl Tx {
    pub async fn add_day(&mut self, feed: FeedNumber, date: Date, figures: &DayFigures) -> Result<()> {
        for (route, time) in &figures.routes {
            let sql = "INSERT INTO route_days VALUES ($1, $2, $3, $4, $5) ON CONFLICT (feed, day, route) \
                       DO UPDATE SET expected_ms = route_days.expected_ms + $4, served_ms = route_days.served_ms + $5";
            let query = sqlx::query(sql).bind(feed.0).bind(day_number(date)).bind(route);
            query.bind(time.expected_ms).bind(time.served_ms).execute(self.sql()).await?;
        }
        for (rule, time) in &figures.rules {
            let sql = "INSERT INTO rule_days VALUES ($1, $2, $3, $4, $5) ON CONFLICT (feed, day, rule) \
                       DO UPDATE SET found_ms = rule_days.found_ms + $4, critical_ms = rule_days.critical_ms + $5";
            let query = sqlx::query(sql).bind(feed.0).bind(day_number(date)).bind(rule.as_str());
            query.bind(time.found_ms).bind(time.critical_ms).execute(self.sql()).await?;
        }
        Ok(())
    }
}

impl Store {
    /// The sums over the days from `first` to `last`.
    pub async fn days(&self, feed: &FeedId, first: Date, last: Date) -> Result<DayFigures> {
        let sums = async |sql: &'static str| -> Result<Vec<(String, i64, i64)>> {
            let query = sqlx::query_as(sql)
                .bind(FeedNumber::of(feed).0)
                .bind(day_number(first))
                .bind(day_number(last));
            Ok(query.fetch_all(self.sql()).await?)
        };
        let routes = sums(
            "SELECT route, CAST(SUM(expected_ms) AS BIGINT), CAST(SUM(served_ms) AS BIGINT) FROM route_days \
             WHERE feed = $1 AND day BETWEEN $2 AND $3 GROUP BY route",
        );
        let rules = sums(
            "SELECT rule, CAST(SUM(found_ms) AS BIGINT), CAST(SUM(critical_ms) AS BIGINT) FROM rule_days \
             WHERE feed = $1 AND day BETWEEN $2 AND $3 GROUP BY rule",
        );
        let route = |(id, expected_ms, served_ms)| (id, RouteTime { expected_ms, served_ms });
        let rule =
            |(name, found_ms, critical_ms): (String, _, _)| (name.into(), RuleTime { found_ms, critical_ms });
        Ok(DayFigures {
            routes: routes.await?.into_iter().map(route).collect(),
            rules: rules.await?.into_iter().map(rule).collect(),
        })
    }
}
