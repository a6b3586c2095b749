//! Forgetting, so that the data folder stays bounded.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;
use sqlx::AssertSqlSafe;

use super::sums::{day_number, month_number};
use super::{COARSE, FINE, IncidentFilter, Store};
use crate::model::{Time, limits};

const fn days(count: u64) -> Duration {
    Duration::from_hours(count * 24)
}

/// After an incident closes.
const EVIDENCE_KEPT: Duration = days(14);

pub struct Pruned {
    /// The time that ages were counted from.
    pub horizon: Time,
    /// The hashes of the schedules that are still needed.
    pub needed: HashSet<String>,
}

impl Store {
    /// Once an hour, deletes what is too old.
    pub async fn prune_if_due(&self, holder: &str, now: Time) -> Result<Option<Pruned>> {
        let jobs = self.jobs().await?;
        if jobs.get("prune").is_some_and(|last| *last <= now && now.since(*last) < Duration::from_hours(1)) {
            return Ok(None);
        }
        // The horizon advances by a day at a time at most, so that a wrong clock cannot wipe the history.
        let horizon = jobs.get("prune-horizon").map_or(now, |last| now.min(*last + days(1)));
        let needed = self.prune(holder, horizon, now).await?;
        let mut tx = self.lead(holder, now).await?;
        tx.set_job("prune", now).await?;
        tx.set_job("prune-horizon", horizon).await?;
        tx.commit().await.map(|()| Some(Pruned { horizon, needed }))
    }

    async fn prune(&self, holder: &str, horizon: Time, now: Time) -> Result<HashSet<String>> {
        let before = |age: Duration| (horizon - age).millis();
        let statements = [
            format!("DELETE FROM incidents WHERE closed_at < {}", before(days(400))),
            format!("DELETE FROM reports WHERE created_at < {} AND state <> 'queued'", before(days(90))),
            "DELETE FROM report_incidents WHERE NOT EXISTS (SELECT 1 FROM reports WHERE id = report)"
                .to_owned(),
            "DELETE FROM told WHERE NOT EXISTS (SELECT 1 FROM incidents WHERE id = incident)".to_owned(),
            "DELETE FROM episodes WHERE NOT EXISTS (SELECT 1 FROM incidents WHERE id = incident)".to_owned(),
            format!("DELETE FROM links WHERE created_at < {}", before(days(400))),
            format!("DELETE FROM notices WHERE created_at < {}", before(days(400))),
            "DELETE FROM actions WHERE NOT EXISTS (SELECT 1 FROM incidents WHERE id = incident)".to_owned(),
            // A silence is in the timeline of each incident that it held.
            format!(
                "DELETE FROM silences WHERE ends_at < {0} AND NOT EXISTS (SELECT 1 FROM incidents WHERE opened_at < ends_at)",
                before(days(400))
            ),
            format!("DELETE FROM rechecks WHERE asked_at < {}", before(days(1))),
        ];
        // Rows of feeds that left the configuration; one that comes back within the month keeps what was learnt.
        let unwatched = ["statuses", "details", "states"].map(|table| {
            format!("DELETE FROM {table} WHERE updated_at < {0} AND feed NOT IN (SELECT feed FROM statuses WHERE updated_at >= {0})", before(days(30)))
        });
        for statement in statements.into_iter().chain(unwatched) {
            self.delete(holder, statement, now).await?;
        }
        for (width, kept) in [(FINE, days(2)), (COARSE, days(400))] {
            let is_old = format!("start < {}", (horizon - kept).unix());
            self.prune_by_feed(holder, &format!("history WHERE width = {width} AND"), &is_old, now).await?;
        }
        let oldest = (horizon - days(400)).date_in(&TimeZone::UTC);
        // The numbers of months have six digits, and those of days eight.
        let is_old_day = format!("day BETWEEN 1000000 AND {}", day_number(oldest) - 1);
        for is_old in [is_old_day, format!("day < {}", month_number(oldest))] {
            for rows in ["feed_days WHERE", "accuracy_days WHERE"] {
                self.prune_by_feed(holder, rows, &is_old, now).await?;
            }
        }
        let is_old = format!("day < {}", day_number(oldest));
        for rows in ["route_days WHERE", "rule_days WHERE", "accuracy_hours WHERE", "accuracy_routes WHERE"] {
            self.prune_by_feed(holder, rows, &is_old, now).await?;
        }
        self.prune_by_feed(
            holder,
            "ghost_runs WHERE",
            &format!("ended_at < {}", (horizon - days(90)).unix()),
            now,
        )
        .await?;
        self.prune_files(holder, horizon, now).await
    }

    async fn delete(&self, holder: &str, statement: String, now: Time) -> Result<()> {
        let mut tx = self.lead(holder, now).await?;
        sqlx::query(AssertSqlSafe(statement)).persistent(false).execute(tx.sql()).await?;
        tx.commit().await
    }

    /// Feed by feed along the primary key, in short transactions: these tables are large.
    async fn prune_by_feed(&self, holder: &str, rows: &str, is_old: &str, now: Time) -> Result<()> {
        let next = format!("SELECT feed FROM {rows} feed > $1 ORDER BY feed LIMIT 1");
        let delete = format!("DELETE FROM {rows} feed = $1 AND {is_old}");
        let mut after = -1i64;
        loop {
            let mut tx = self.lead(holder, now).await?;
            for _ in 0..200 {
                let next = sqlx::query_scalar(AssertSqlSafe(next.as_str())).bind(after);
                let Some(feed) = next.fetch_optional(tx.sql()).await? else { return tx.commit().await };
                sqlx::query(AssertSqlSafe(delete.as_str())).bind(feed).execute(tx.sql()).await?;
                after = feed;
            }
            tx.commit().await?;
        }
    }

    async fn prune_files(&self, holder: &str, horizon: Time, now: Time) -> Result<HashSet<String>> {
        let recent = self.incidents(&IncidentFilter::open_since(horizon - EVIDENCE_KEPT)).await?;
        let incidents: HashSet<_> = recent.iter().map(|incident| incident.id.as_str()).collect();
        let versions = self
            .states(None)
            .await?
            .into_values()
            .flat_map(|state| state.versions)
            .map(|version| version.hash);
        let needed: HashSet<_> = recent
            .iter()
            .flat_map(|it| &it.proof.schedules)
            .map(|it| it.hash.clone())
            .chain(versions)
            .collect();

        let mut tx = self.lead(holder, now).await?;
        let files: Vec<(String, i64, i64)> =
            sqlx::query_as("SELECT name, created_at, bytes FROM files ORDER BY created_at DESC")
                .fetch_all(tx.sql())
                .await?;
        let mut evidence_bytes = 0;
        for (name, created_at, bytes) in files {
            // A file can be stored a moment before what refers to it.
            let is_new = now.since(Time::from_millis(created_at)) < Duration::from_hours(1);
            let keep = match name.split('/').collect::<Vec<_>>()[..] {
                ["schedule", hash] => is_new || needed.contains(hash),
                ["evidence", incident, _] if is_new || incidents.contains(incident) => {
                    evidence_bytes += bytes.unsigned_abs();
                    evidence_bytes <= limits::ALL_EVIDENCE_BYTES
                }
                _ => false,
            };
            if !keep {
                tx.delete_file(&name).await?;
            }
        }
        tx.commit().await?;
        Ok(needed)
    }
}
