//! Feeds that are named on the command line, in place of a configuration file.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use crate::config::{Config, process_environment};
use crate::model::FeedKind;

#[derive(clap::Args)]
#[command(next_help_heading = "Feeds, in place of --config")]
pub struct Feeds {
    /// A GTFS zip or folder, as a path or URL; each of these four can be repeated
    #[arg(long, value_name = "SOURCE")]
    schedule: Vec<String>,
    /// A trip updates feed
    #[arg(long, value_name = "SOURCE")]
    trip_updates: Vec<String>,
    /// A vehicle positions feed
    #[arg(long, value_name = "SOURCE")]
    vehicle_positions: Vec<String>,
    /// A service alerts feed
    #[arg(long, value_name = "SOURCE")]
    alerts: Vec<String>,
    /// A header to send for each, such as 'x-api-key: ${KEY}'
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Any setting that a feed can have in feeds.yaml, such as 'stale_after: 5m'
    #[arg(long, value_name = "KEY: VALUE")]
    set: Vec<String>,
}

impl Feeds {
    pub fn are_given(&self) -> bool {
        self.lists().iter().any(|list| !list.is_empty())
    }

    fn lists(&self) -> [&Vec<String>; 4] {
        [&self.schedule, &self.trip_updates, &self.vehicle_positions, &self.alerts]
    }

    /// One agency with one subscriber, or the file if no feed is given.
    pub fn config(&self, file: &Path) -> Result<Config> {
        if !self.are_given() {
            anyhow::ensure!(
                self.header.is_empty() && self.set.is_empty(),
                "--header and --set go with feeds that are named on the command line"
            );
            return Config::load(file);
        }
        let quoted = |text: &str| Value::from(text.trim()).to_string();
        let header = |header: &String| {
            header.split_once(':').map(|(name, value)| format!("{}: {}", quoted(name), quoted(value)))
        };
        let headers: Option<Vec<_>> = self.header.iter().map(header).collect();
        let headers = headers.ok_or_else(|| anyhow::anyhow!("--header takes 'NAME: VALUE'"))?.join(", ");
        let settings: String =
            self.set.iter().map(|setting| format!("\n        {}", setting.trim())).collect();
        let mut yaml = "agencies:\n  - id: agency\n    name: Your agency\n    subscribers: [subscriber@agency.example]\n".to_owned();
        for (kind, list) in FeedKind::ALL.iter().zip(self.lists()).filter(|(_, list)| !list.is_empty()) {
            yaml += &format!("    {}:\n", kind.key());
            yaml.extend(list.iter().map(|source| {
                format!("      - url: {}\n        headers: {{ {headers} }}{settings}\n", quoted(source))
            }));
        }
        // A schedule may be checked by itself, which a configuration has no use for.
        let is_bare = self.lists()[1..].iter().all(|list| list.is_empty());
        yaml += if is_bare { "    alerts: none\n" } else { "" };
        let messages = |list: Vec<crate::config::Mistake>| {
            anyhow::anyhow!(list.into_iter().map(|mistake| mistake.message).unique().join("\n"))
        };
        let mut config = Config::parse(&yaml, Path::new(""), &process_environment)
            .map_err(|mistakes| messages(mistakes.list))?;
        config.require_variables(Path::new(""), |_| true).map_err(|mistakes| messages(mistakes.list))?;
        for agency in config.agencies.iter_mut().filter(|_| is_bare) {
            std::sync::Arc::make_mut(agency).feeds.pop();
        }
        config.spots.clear();
        Ok(config)
    }
}
