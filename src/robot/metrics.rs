//! What this process counts for Prometheus. Figures about feeds come from the store instead.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::model::{Agency, Feed, Poll};

pub struct Metrics {
    polls: Family<[(&'static str, String); 3], Counter>,
    lateness: Family<[(&'static str, &'static str); 1], Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            polls: Family::default(),
            lateness: Family::new_with_constructor(|| Histogram::new([0.01, 0.1, 0.5, 1.0, 5.0, 30.0])),
        }
    }
}

impl Metrics {
    pub(super) fn count_poll(&self, agency: &Agency, feed: &Feed, poll: &Poll) {
        let labels = [
            ("agency", agency.id.to_string()),
            ("kind", feed.kind.key().to_owned()),
            ("outcome", poll.ending()),
        ];
        self.polls.get_or_create(&labels).inc();
    }

    pub(super) fn note_lateness(&self, late: Duration, was_slow: bool) {
        self.lateness
            .get_or_create(&[("feeds", if was_slow { "slow" } else { "prompt" })])
            .observe(late.as_secs_f64());
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("polls", "Realtime polls, by outcome", self.polls.clone());
        registry.register(
            "poll_lateness_seconds",
            "How long after it was due each poll began, not counting waits for rate limits",
            self.lateness.clone(),
        );
    }
}
