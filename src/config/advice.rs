//! Mistakes that only show when feeds are compared with each other.

use std::collections::{BTreeMap, HashMap};

use super::{Config, Mistake, Reader, rate_for};
use crate::model::address::is_private_host;
use crate::model::{Feed, FeedKind};

/// Some agencies offer no HTTPS, so this is no mistake.
pub(super) fn keys_in_clear(config: &Config) -> Vec<Mistake> {
    let warning = |feed: &Feed| {
        let url: url::Url = feed.source.shown.parse().ok()?;
        let message = "a key is sent over http://, where anyone on the way can read it; use https:// if the server has it";
        (url.scheme() == "http" && feed.source.has_key() && !is_private_host(&url))
            .then(|| Mistake::new(config.spots.get(&feed.id).copied().unwrap_or_default(), message))
    };
    config.feeds().filter_map(|(_, feed)| warning(feed)).collect()
}

impl Reader<'_> {
    pub(super) fn advise(&mut self, config: &Config) {
        let spot = |feed: &Feed| config.spots.get(&feed.id).copied().unwrap_or_default();
        let mut first_uses: HashMap<_, &Feed> = HashMap::new();
        let mut hourly_use: BTreeMap<_, (f64, _)> = BTreeMap::new();
        for (_, feed) in config.feeds() {
            // Agencies may share a schedule, and one address may carry several kinds of entity.
            let headers: Vec<_> = feed.source.headers.iter().collect();
            let first = *first_uses
                .entry((feed.kind, &feed.source.shown, headers, &feed.source.variables))
                .or_insert(feed);
            if first.id != feed.id && feed.kind != FeedKind::Schedule {
                let message = format!(
                    "duplicate URL, also on line {}; it would be polled and reported twice",
                    spot(first).line
                );
                self.advice.push(Mistake::new(spot(feed), message));
            }
            let origin =
                feed.source.origin.as_ref().and_then(|origin| origin.ascii_serialization().parse().ok());
            if let Some((host, rate)) = origin.and_then(|url| rate_for(&config.rate_limits, &url)) {
                let interval = if feed.kind == FeedKind::Schedule {
                    feed.settings.schedule_interval
                } else {
                    feed.settings.interval
                };
                hourly_use.entry(host).or_insert((0.0, (rate, spot(feed)))).0 +=
                    3600.0 / interval.as_secs_f64();
            }
        }
        for (host, (needed, (rate, at))) in hourly_use {
            let allowed = f64::from(rate.requests) * 3600.0 / rate.per.as_secs_f64();
            if needed > allowed + 1e-6 {
                let message = format!(
                    "the feeds on {host} need {needed:.0} requests an hour, but `rate_limits` allows {allowed:.0}; lengthen their `interval`"
                );
                self.advice.push(Mistake::new(at, message));
            }
        }
    }
}
