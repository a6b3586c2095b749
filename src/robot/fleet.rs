//! Keeping one poller running for each configured agency.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use tokio::time::Instant;

use super::leader::Leader;
use super::lock;
use super::poller::Poller;
use crate::config::Config;
use crate::model::text::counted;
use crate::model::{Ending, FeedId, FeedKind, Time};
use crate::store::IncidentFilter;

#[derive(Default)]
pub(super) struct Fleet(Mutex<HashMap<String, Arc<Poller>>>);

impl Fleet {
    pub fn pollers(&self) -> Vec<Arc<Poller>> {
        lock(&self.0).values().cloned().collect()
    }

    pub fn poller(&self, agency: &str) -> Option<Arc<Poller>> {
        lock(&self.0).get(agency).cloned()
    }

    pub fn poll_now(&self, feed: &FeedId) {
        let agency = feed.as_str().split('/').next().unwrap_or_default();
        self.poller(agency).into_iter().for_each(|poller| poller.poll_now(feed));
    }

    pub async fn stop_all(&self, leader: &Leader) {
        self.stop_unless(leader, |_| false).await;
    }

    async fn stop_unless(&self, leader: &Leader, keep: impl Fn(&Poller) -> bool) {
        let stopping: Vec<_> =
            lock(&self.0).extract_if(|_, poller| !keep(poller)).map(|(_, poller)| poller).collect();
        futures_util::future::join_all(stopping.iter().map(|poller| poller.stop(leader))).await;
    }

    /// Agencies that have not changed are left running. The others restart from what is stored.
    async fn match_configuration(&self, leader: &Arc<Leader>, config: &Config) -> Result<()> {
        let wanted: HashMap<_, _> = config.agencies.iter().map(|agency| (&agency.id, agency)).collect();
        self.stop_unless(leader, |poller| {
            wanted.get(&poller.agency.id).is_some_and(|agency| agency.watches_like(&poller.agency))
        })
        .await;
        leader.flush().await?;
        let (store, now) = (&leader.robot.store, Time::now());
        let mut tx = store.lead(&leader.holder, now).await?;
        tx.add_feeds(config, now).await?;
        tx.commit().await?;
        let (states, statuses) = (store.states(None).await?, store.statuses(None).await?);
        let recent = store.incidents(&IncidentFilter::open_since(now - Duration::from_hours(1))).await?;
        let mut incidents = recent.into_iter().into_group_map_by(|incident| incident.agency.clone());

        leader.fetcher.configure(config);
        lock(&leader.hosts).configure(&config.agencies);

        let is_new = |id: &String| self.poller(id).is_none();
        let starting: Vec<_> = config
            .agencies
            .iter()
            .filter(|it| is_new(&it.id))
            .sorted_by_key(|it| std::cmp::Reverse(it.users))
            .collect();
        let start = Instant::now();
        for (position, agency) in starting.iter().enumerate() {
            // A few feeds start at once; thousands spread over their whole interval.
            let first_poll = |interval: Duration| {
                start
                    + interval
                        .min(Duration::from_millis(50) * starting.len() as u32)
                        .mul_f64(position as f64 / starting.len() as f64)
            };
            let own = incidents.remove(&agency.id).unwrap_or_default();
            let poller = Poller::start(leader, agency, &states, &statuses, own, first_poll);
            lock(&self.0).insert(agency.id.clone(), poller);
        }
        for mut incident in
            incidents.into_values().flatten().filter(|it| it.is_open() && !wanted.contains_key(&it.agency))
        {
            incident.end(Ending::Unwatched, now);
            lock(&leader.backlog).add_incident(incident);
        }
        let feeds = config.feeds().filter(|(_, feed)| feed.kind != FeedKind::Schedule).count();
        tracing::info!(
            "watching {} of {} {}",
            counted(feeds, "realtime feed"),
            wanted.len(),
            if wanted.len() == 1 { "agency" } else { "agencies" }
        );
        leader.flush().await
    }
}

pub(super) async fn follow_configuration(leader: Arc<Leader>) {
    let mut setups = leader.robot.setup.subscribe();
    loop {
        let setup = Arc::clone(&setups.borrow_and_update());
        match leader.fleet.match_configuration(&leader, &setup.config).await {
            Ok(()) => {
                leader.has_started.cancel();
                leader.has_news.notify_one();
                setups.changed().await.ok();
            }
            Err(error) => {
                leader.robot.own_failure("The stored state cannot be read", error);
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        }
    }
}
