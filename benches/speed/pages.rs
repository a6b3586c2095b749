//! Timing the pages of a running robot.

use std::time::Instant;

use anyhow::{Context, Result};
use tokio::runtime::Runtime;

use crate::measure::row;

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

    /// The median of so many requests, in milliseconds.
    pub fn time(&self, path: &str, requests: usize) -> Result<u128> {
        let time = |started: Instant| self.get(path).map(|_| started.elapsed().as_millis());
        let mut times = (0..requests).map(|_| time(Instant::now())).collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok(times[requests / 2])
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
        let median = |path: &str| Ok(format!("`{path}` {} ms", self.time(&path.replace("ID", incident), 9)?));
        row(
            &format!("Pages, with 90 days of history and {} incidents", incidents["total"]),
            paths.into_iter().map(median).collect::<Result<Vec<_>>>()?.join(", "),
        );
        Ok(())
    }
}
