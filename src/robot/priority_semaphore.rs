//! A semaphore that lets the largest agency through first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use super::lock;

pub(super) struct PrioritySemaphore(Arc<Mutex<State>>);

struct State {
    free: usize,
    /// By priority, then by arrival.
    waiting: BTreeMap<(Reverse<u64>, u64), oneshot::Sender<Pass>>,
    arrivals: u64,
}

/// Frees its place when dropped.
pub(super) struct Pass(Option<Arc<Mutex<State>>>);

impl PrioritySemaphore {
    pub fn new(places: usize) -> Self {
        Self(Arc::new(Mutex::new(State { free: places, waiting: BTreeMap::new(), arrivals: 0 })))
    }

    pub async fn enter(&self, priority: u64) -> Pass {
        let (sender, receiver) = oneshot::channel();
        {
            let state = &mut *lock(&self.0);
            if state.free > 0 {
                state.free -= 1;
                return Pass(Some(Arc::clone(&self.0)));
            }
            state.arrivals += 1;
            state.waiting.insert((Reverse(priority), state.arrivals), sender);
        }
        receiver.await.unwrap_or(Pass(None))
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let Some(shared) = self.0.take() else { return };
        let mut state = lock(&shared);
        while let Some((_, next)) = state.waiting.pop_first() {
            match next.send(Pass(Some(Arc::clone(&shared)))) {
                Ok(()) => return,
                // That waiter has gone; its pass must not free the place a second time.
                Err(mut unused) => unused.0 = None,
            }
        }
        state.free += 1;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;
    use futures_util::stream::FuturesUnordered;

    use super::*;

    #[tokio::test]
    async fn the_largest_goes_first_and_a_waiter_that_left_blocks_nobody() {
        let gate = &PrioritySemaphore::new(1);
        let first = gate.enter(0).await;
        assert!(futures_util::poll!(Box::pin(gate.enter(99))).is_pending());
        let mut waiters: FuturesUnordered<_> =
            [5, 50, 20].map(|users| async move { (gate.enter(users).await, users).1 }).into_iter().collect();
        assert!(futures_util::poll!(waiters.next()).is_pending());
        drop(first);
        assert_eq!(waiters.collect::<Vec<_>>().await, [50, 20, 5]);
    }
}
