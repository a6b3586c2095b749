//! The latest polls of the agencies that someone is inspecting. Keeping them for all would cost a snapshot a feed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::Robot;
use crate::model::{Agency, FeedIndex, lock};
use crate::watch::Look;

const KEPT_FOR: Duration = Duration::from_mins(10);
const MOST_AGENCIES: usize = 16;
/// For the polls that a first look asks for.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Looks {
    /// The one that was asked for last comes last.
    held: Mutex<Vec<Held>>,
    has_changed: Notify,
}

struct Held {
    agency: Arc<Agency>,
    asked_at: Instant,
    looks: BTreeMap<FeedIndex, Arc<Look>>,
}

pub struct LatestLooks {
    /// As it is being watched, which can lag a reload.
    pub agency: Arc<Agency>,
    pub looks: Vec<Arc<Look>>,
    /// Whether every feed that lists trips has been polled.
    pub is_complete: bool,
}

impl Looks {
    pub fn are_wanted(&self, agency: &Arc<Agency>) -> bool {
        let mut held = lock(&self.held);
        held.retain(|it| it.asked_at.elapsed() < KEPT_FOR);
        held.iter().any(|it| Arc::ptr_eq(&it.agency, agency))
    }

    pub fn keep(&self, agency: &Arc<Agency>, look: Look) {
        if let Some(held) = lock(&self.held).iter_mut().find(|it| Arc::ptr_eq(&it.agency, agency)) {
            held.looks.insert(look.feed, Arc::new(look));
        }
        self.has_changed.notify_waiters();
    }

    /// Returns whether nobody was looking before.
    fn ask_for(&self, agency: &Arc<Agency>) -> bool {
        let mut held = lock(&self.held);
        let earlier = held.extract_if(.., |it| Arc::ptr_eq(&it.agency, agency)).next();
        let is_new = earlier.is_none();
        let looks = earlier.map(|it| it.looks).unwrap_or_default();
        held.push(Held { agency: Arc::clone(agency), asked_at: Instant::now(), looks });
        if held.len() > MOST_AGENCIES {
            held.remove(0);
        }
        is_new
    }

    fn of(&self, agency: &Arc<Agency>) -> LatestLooks {
        let held = lock(&self.held);
        let own = held.iter().filter(|it| Arc::ptr_eq(&it.agency, agency)).flat_map(|it| it.looks.values());
        let looks: Vec<_> = own.filter(|look| agency[look.feed].kind.carries_trips()).cloned().collect();
        let is_complete = looks.len() == agency.feeds.iter().filter(|feed| feed.kind.carries_trips()).count();
        LatestLooks { agency: Arc::clone(agency), looks, is_complete }
    }
}

impl Robot {
    /// Nothing unless this robot is polling the agency. The first look in a while polls its feeds at once.
    pub async fn latest_looks(&self, agency: &str) -> Option<LatestLooks> {
        let poller = lock(&self.fleet).upgrade()?.poller(agency)?;
        let (looks, agency) = (&poller.polling.looks, &poller.agency);
        if looks.ask_for(agency) {
            let feeds = agency.indexed_feeds().filter(|(_, feed)| feed.kind.carries_trips());
            feeds.for_each(|(index, _)| poller.handle_of(index).fetch_now.notify_one());
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            let change = looks.has_changed.notified();
            let latest = looks.of(agency);
            if latest.is_complete || tokio::time::timeout_at(deadline, change).await.is_err() {
                return Some(latest);
            }
        }
    }
}
