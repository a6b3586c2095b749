//! History on disk, and the pages that show it.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use feedwatch::config::Config;
use feedwatch::measure::{Figures, Totals};
use feedwatch::model::{FeedKind, Time};
use feedwatch::store::{FINE, FeedNumber, Store};
use feedwatch::watch::NewHistory;
use sqlx::{AssertSqlSafe, Connection};
use tokio::runtime::Runtime;

use crate::measure::row;

/// Writes the first feed's history as the robot would, and copies it to the other feeds.
pub fn fill_history(folder: &Path, days: i64) -> Result<()> {
    let (config, now) = (Config::load(&folder.join("feeds.yaml"))?, Time::now());
    let realtime = config.feeds().filter(|(_, feed)| feed.kind != FeedKind::Schedule);
    let numbers: Vec<_> = realtime.map(|(_, feed)| FeedNumber::of(&feed.id)).collect();
    let each_millisecond = Totals {
        up_ms: 1,
        answered_ms: 1,
        response_weighted: 150,
        aged_ms: 1,
        age_weighted: 13,
        checked_ms: 340,
        matched_ms: 339,
        running_ms: 350,
        covered_ms: 330,
        expected_ms: 350,
        served_ms: 328,
        ..Totals::default()
    };
    let totals = Totals { polls: 5, ..each_millisecond.held_for(FINE * 1000) };
    Runtime::new()?.block_on(async {
        let store = Store::open(&config).await?;
        store.take_lease(&store.lease().await?, "bench", now).await?;
        let mut tx = store.lead("bench", now).await?;
        let mut history = NewHistory::in_zone(jiff::tz::TimeZone::UTC);
        for step in (0..days * 86_400 / FINE).rev() {
            let start = Time::from_unix((now.unix() / FINE - step) * FINE);
            history.add(start, Figures { totals, ..Figures::default() });
        }
        tx.add_history(numbers[0], &history).await?;
        tx.commit().await?;
        store.prune_if_due("bench", now).await?;
        store.close().await;
        let url = format!("sqlite://{}", config.data_dir.join("feedwatch.db").display());
        let mut database = sqlx::SqliteConnection::connect(&url).await?;
        let copy = format!(
            "INSERT INTO history SELECT width, $1, start, {} FROM history WHERE width IN (300, 3600) AND feed = $2",
            Totals::FIELDS.join(", ")
        );
        for other in &numbers[1..] {
            sqlx::query(AssertSqlSafe(copy.as_str())).bind(other.0).bind(numbers[0].0).execute(&mut database).await?;
        }
        Ok(database.close().await?)
    })
}

pub fn a_year_of_history(folder: &Path) -> Result<()> {
    const FEEDS: u64 = 100;
    let agencies: String = (0..FEEDS).map(|n| format!("- {{ id: a{n}, trip_updates: {n}.pb }}\n")).collect();
    std::fs::write(folder.join("feeds.yaml"), format!("agencies:\n{agencies}"))?;
    fill_history(folder, 365)?;
    let bytes = folder.join("data/feedwatch.db").metadata()?.len();
    row("A year of history", format!("{:.2} MB a feed", (bytes / FEEDS) as f64 / 1e6));
    Ok(())
}

pub struct Dashboard {
    address: String,
    client: reqwest::Client,
    runtime: Runtime,
}

impl Dashboard {
    pub fn new(address: String) -> Result<Self> {
        Ok(Self { address, client: reqwest::Client::builder().no_proxy().build()?, runtime: Runtime::new()? })
    }

    pub fn get(&self, path: &str) -> Result<String> {
        let request = self.client.get(format!("{}{path}", self.address));
        self.runtime.block_on(async { Ok(request.send().await?.error_for_status()?.text().await?) })
    }

    pub fn time_every_page(&self) -> Result<()> {
        let incidents: serde_json::Value = serde_json::from_str(&self.get("/api/v1/incidents")?)?;
        let incident = incidents["incidents"][0]["id"].as_str().context("no incident has opened")?;
        let paths = [
            "/",
            "/agencies/A1x",
            "/agencies/A1x?range=90d",
            "/agencies/A1x/uptime.csv",
            "/incidents/ID",
            "/api/v1/feeds?limit=1000",
            "/api/v1/incidents?limit=1000",
            "/api/v1/status",
            "/metrics",
        ];
        let mut medians = Vec::new();
        for path in paths {
            let time = |started: Instant| self.get(&path.replace("ID", incident)).map(|_| started.elapsed());
            let mut times = (0..9).map(|_| time(Instant::now())).collect::<Result<Vec<_>>>()?;
            times.sort();
            medians.push(format!("`{path}` {} ms", times[4].as_millis()));
        }
        row(
            &format!("Pages, with 90 days of history and {} incidents", incidents["total"]),
            medians.join(", "),
        );
        Ok(())
    }
}
