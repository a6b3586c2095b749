//! Each agency's time zone, as known without loading its schedule.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use jiff::tz::TimeZone;

use super::Store;
use crate::config::Config;
use crate::model::FeedKind;

pub struct Zones(HashMap<String, TimeZone>);

impl Zones {
    pub fn of(&self, agency: &str) -> TimeZone {
        self.0.get(agency).cloned().unwrap_or(TimeZone::UTC)
    }
}

impl Store {
    /// Of one agency, or of all: that of its first schedule to have one, or else its `timezone`.
    pub async fn zones(&self, config: &Config, agency: Option<&str>) -> Result<Zones> {
        let (states, mut zones) = (self.states(agency).await?, HashMap::new());
        let configured =
            config.feeds().filter(|(_, feed)| feed.kind == FeedKind::Schedule).map(|(_, feed)| &feed.id);
        // An agency that has left the configuration still has its states for a while.
        for feed in configured.chain(states.keys().sorted()) {
            let mut versions = states.get(feed).into_iter().flat_map(|state| state.versions.iter().rev());
            if let Some(version) = versions.find(|version| version.zone.is_some()) {
                zones.entry(feed.agency().to_owned()).or_insert_with(|| version.time_zone());
            }
        }
        for agency in &config.agencies {
            if let Some(zone) = &agency.timezone {
                zones.entry(agency.id.to_string()).or_insert_with(|| zone.clone());
            }
        }
        Ok(Zones(zones))
    }
}
