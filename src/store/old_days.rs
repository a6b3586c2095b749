//! Formats before 4 kept hours, and no days. This adds the hours up, in each agency's time zone.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::deadline::MIGRATION;
use super::{COARSE, FINE, FeedNumber, Store, WatchedFeed};
use crate::config::Config;
use crate::measure::Figures;
use crate::model::Time;

impl Store {
    /// Takes each feed that has hours and no days in a transaction of its own, so it can be stopped and run again.
    pub async fn sum_up_old_days(&self, config: &Config) -> Result<()> {
        let zones = self.zones(config, None).await?;
        for feed in self.watched_feeds(None).await? {
            let number = FeedNumber::of(&feed.id);
            let has_days = || sqlx::query("SELECT 1 FROM feed_days WHERE feed = $1 LIMIT 1").bind(number.0);
            if has_days().fetch_optional(self.sql()).await?.is_some() {
                continue;
            }
            let days = self.days_from_hours(&feed, config, &zones.of(&feed.agency)).await?;
            let mut tx = self.begin(MIGRATION).await?;
            // Of two robots that start together, the second waits here and then has nothing to do.
            sqlx::query("UPDATE format SET version = version").execute(tx.sql()).await?;
            if has_days().fetch_optional(tx.sql()).await?.is_none() {
                for (date, figures) in days {
                    tx.add_figures(number, date, figures).await?;
                }
            }
            tx.commit().await?;
        }
        Ok(())
    }

    async fn days_from_hours(
        &self,
        feed: &WatchedFeed,
        config: &Config,
        zone: &TimeZone,
    ) -> Result<BTreeMap<Date, Figures>> {
        let configured = config.agency(&feed.agency).into_iter().flat_map(|agency| &agency.feeds);
        let feeds_of_kind = configured.filter(|it| it.kind == feed.kind).count().max(1) as i64;
        let mut days = BTreeMap::<_, Figures>::new();
        // Steps as fine as any zone's offset leave each hour its own start.
        for hour in self.history(&feed.id, COARSE, (Time::default(), Time::from_unix(i64::MAX)), FINE).await?
        {
            let totals = hour.totals;
            *days.entry(hour.start.date_in(zone)).or_default() += Figures {
                totals,
                portion_ms: totals.watched_ms() / feeds_of_kind,
                counted_ms: if totals.expected_ms > 0 { totals.up_ms + totals.down_ms } else { 0 },
                ..Figures::default()
            };
        }
        Ok(days)
    }
}
