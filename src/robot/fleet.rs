//! Keeping one poller running for each configured agency.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use tokio::time::Instant;

use super::poller::Poller;
use super::polling::Polling;
use super::{Role, lock};
use crate::config::Config;
use crate::model::text::counted;
use crate::model::{AgencyId, Ending, FeedId, FeedKind, Incident, Time};
use crate::store::{FeedStatus, IncidentFilter};
use crate::watch::SavedState;

pub(super) struct Fleet {
    pub polling: Arc<Polling>,
    pollers: Mutex<HashMap<AgencyId, Arc<Poller>>>,
}

struct Stored {
    states: HashMap<FeedId, SavedState>,
    statuses: HashMap<FeedId, FeedStatus>,
    incidents: HashMap<AgencyId, Vec<Incident>>,
}

impl Fleet {
    pub fn new(polling: Polling) -> Self {
        Self { polling: Arc::new(polling), pollers: Mutex::default() }
    }

    /// Writes what has been found, and polls the feeds that someone has asked about.
    pub async fn flush(&self) -> Result<()> {
        for feed in self.polling.writer.flush(&self.polling.term).await? {
            self.poll_now(&feed);
        }
        Ok(())
    }

    pub fn pollers(&self) -> Vec<Arc<Poller>> {
        lock(&self.pollers).values().cloned().collect()
    }

    pub fn poller(&self, agency: &str) -> Option<Arc<Poller>> {
        lock(&self.pollers).get(agency).cloned()
    }

    fn poll_now(&self, feed: &FeedId) {
        self.poller(feed.agency()).into_iter().for_each(|poller| poller.poll_now(feed));
    }

    pub async fn stop_all(&self) {
        self.stop_unless(|_| false).await;
    }

    /// Returns those that it stopped.
    async fn stop_unless(&self, keep: impl Fn(&Poller) -> bool) -> Vec<Arc<Poller>> {
        let stopping: Vec<_> =
            lock(&self.pollers).extract_if(|_, poller| !keep(poller)).map(|(_, poller)| poller).collect();
        futures_util::future::join_all(stopping.iter().map(|poller| poller.stop())).await;
        stopping
    }

    /// Stores what the stopped pollers knew, and reads what the new ones need.
    async fn exchange_with_store(&self, config: &Config, now: Time) -> Result<Stored> {
        let term = &self.polling.term;
        let store = &term.robot.store;
        self.flush().await?;
        let mut tx = store.lead(&term.holder, now).await?;
        let has_old_history = tx.add_feeds(config, now).await?;
        tx.commit().await?;
        if has_old_history {
            store.sum_up_old_days(config).await?;
        }
        let recent = store.incidents(&IncidentFilter::open_since(now - Duration::from_hours(1))).await?;
        Ok(Stored {
            states: store.states(None).await?,
            statuses: store.statuses(None).await?,
            incidents: recent.into_iter().into_group_map_by(|incident| incident.agency.clone()),
        })
    }

    /// Agencies that have not changed are left running. The others restart from what is stored; while the store is
    /// away, they go on as they were.
    async fn match_configuration(&self, config: &Config) -> Result<()> {
        let polling = &self.polling;
        let wanted: HashMap<_, _> = config.agencies.iter().map(|agency| (&agency.id, agency)).collect();
        self.flush().await?;
        let is_unchanged = |poller: &Poller| {
            wanted.get(&poller.agency.id).is_some_and(|agency| agency.watches_like(&poller.agency))
        };
        let (stopped, now) = (self.stop_unless(is_unchanged).await, Time::now());
        let Stored { states, statuses, mut incidents } = match self.exchange_with_store(config, now).await {
            Ok(stored) => stored,
            Err(error) => {
                lock(&self.pollers).extend(stopped.iter().map(|it| (it.agency.id.clone(), it.resumed())));
                return Err(error);
            }
        };
        drop(stopped);

        polling.polls.forget_the_unused();
        polling.downloads.forget_the_unused();
        polling.fetcher.configure(config);
        lock(&polling.hosts).configure(&config.agencies);

        let is_new = |id: &AgencyId| self.poller(id).is_none();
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
            let poller = Poller::start(polling, agency, &states, &statuses, own, first_poll);
            lock(&self.pollers).insert(agency.id.clone(), poller);
        }
        for mut incident in
            incidents.into_values().flatten().filter(|it| it.is_open() && !wanted.contains_key(&it.agency))
        {
            incident.end(Ending::Unwatched, now);
            lock(&polling.writer.backlog).add_incident(incident);
        }
        let feeds = config.feeds().filter(|(_, feed)| feed.kind != FeedKind::Schedule).count();
        tracing::info!(
            "watching {} of {} {}",
            counted(feeds, "realtime feed"),
            wanted.len(),
            if wanted.len() == 1 { "agency" } else { "agencies" }
        );
        self.flush().await
    }
}

pub(super) async fn follow_configuration(fleet: Arc<Fleet>) {
    let term = &fleet.polling.term;
    let mut setups = term.robot.setup.subscribe();
    loop {
        let setup = Arc::clone(&setups.borrow_and_update());
        match fleet.match_configuration(&setup.config).await {
            Ok(()) => {
                lock(&term.robot.health).role = Role::Leading;
                term.has_started.cancel();
                term.has_news.notify_one();
                setups.changed().await.ok();
            }
            Err(error) => {
                let what = match term.has_started.is_cancelled() {
                    true => "The changed configuration waits for the database",
                    false => "The stored state cannot be read",
                };
                term.robot.own_failure(what, error);
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        }
    }
}
