//! Feeds that make the same request take turns at it: whichever asks hands the result to the rest.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::Notify;

use crate::model::lock;

/// `S` is what one request carries over to the next, and `T` is its result.
pub(super) struct Sharing<S, T>(Mutex<HashMap<u64, Weak<Group<S, T>>>>);

struct Group<S, T> {
    turn: tokio::sync::Mutex<S>,
    inboxes: Mutex<Vec<Weak<Inbox<T>>>>,
}

struct Inbox<T> {
    latest: Mutex<Option<T>>,
    filled: Notify,
}

pub(super) struct Sharer<S, T> {
    group: Arc<Group<S, T>>,
    inbox: Arc<Inbox<T>>,
}

impl<S, T> Default for Sharing<S, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<S: Default, T> Sharing<S, T> {
    pub fn join(&self, key: u64) -> Sharer<S, T> {
        let mut groups = lock(&self.0);
        let group = groups.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            Arc::new(Group { turn: tokio::sync::Mutex::default(), inboxes: Mutex::default() })
        });
        groups.insert(key, Arc::downgrade(&group));
        let inbox = Arc::new(Inbox { latest: Mutex::new(None), filled: Notify::new() });
        lock(&group.inboxes).push(Arc::downgrade(&inbox));
        Sharer { group, inbox }
    }

    pub fn forget_the_unused(&self) {
        lock(&self.0).retain(|_, group| group.strong_count() > 0);
    }
}

impl<S, T: Clone> Sharer<S, T> {
    /// Waits for a result that another has got.
    pub async fn handed_over(&self) -> T {
        loop {
            if let Some(result) = lock(&self.inbox.latest).take() {
                return result;
            }
            self.inbox.filled.notified().await;
        }
    }

    /// The result of another's request that was under way, if it `will_do`; otherwise that of our own.
    pub async fn get<F: Future<Output = (S, T)>>(
        &self,
        will_do: impl FnOnce(&T) -> bool,
        request: impl FnOnce(S) -> F,
    ) -> T
    where
        S: Default,
    {
        let mut carried = self.group.turn.lock().await;
        if let Some(result) = lock(&self.inbox.latest).take().filter(will_do) {
            return result;
        }
        // Boxed, so that a sleeping feed does not hold a request's worth of memory.
        let (next, result) = Box::pin(request(std::mem::take(&mut carried))).await;
        *carried = next;
        let mut inboxes = lock(&self.group.inboxes);
        inboxes.retain(|inbox| inbox.strong_count() > 0);
        for inbox in inboxes.iter().filter_map(Weak::upgrade).filter(|inbox| !Arc::ptr_eq(inbox, &self.inbox))
        {
            *lock(&inbox.latest) = Some(result.clone());
            inbox.filled.notify_one();
        }
        result
    }
}
