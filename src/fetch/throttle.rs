//! Being a good guest: `rate_limits`, Retry-After, and few requests at once to each origin.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use url::{Origin, Url};

use crate::config::{Rate, rate_for};
use crate::model::text::span;
use crate::model::{Failure, FailureKind, Feed, fingerprint, lock};

/// Places for one origin's prompt feeds, and for its slow feeds and schedules.
const PLACES: [usize; 2] = [8, 4];
/// A request gives up its place after this long, so that hung feeds cannot hold them all.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// Wait as long as the limits ask, and spread requests evenly.
    Robot,
    /// Use a limit's whole allowance at once, and give up rather than wait long.
    OneOff,
}

pub(super) struct Throttle {
    patience: Patience,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    limits: BTreeMap<String, Rate>,
    /// For each limit, the times given to its latest requests, in order.
    slots: HashMap<String, std::collections::VecDeque<Instant>>,
    keys_paused_until: HashMap<u64, Instant>,
    /// By what is asked for.
    feeds_paused_until: HashMap<u64, Instant>,
    places: HashMap<Origin, [Arc<Semaphore>; 2]>,
}

/// Feeds that share a key share its quota. A keyless feed answers for itself, so that one feed's
/// Retry-After does not blind us to all the others on its host.
fn quota_of(feed: &Feed, url: &Url) -> u64 {
    match feed.source.has_key() {
        true => fingerprint((url.origin(), &feed.source.secrets)),
        false => feed.source.request_key(),
    }
}

impl Throttle {
    pub fn new(patience: Patience) -> Self {
        Self { patience, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn set_limits(&self, limits: BTreeMap<String, Rate>) {
        self.state().limits = limits;
    }

    /// After a 429: nothing more is asked with this feed's key.
    pub fn pause_key(&self, feed: &Feed, url: &Url, length: Duration) {
        self.state().keys_paused_until.insert(quota_of(feed, url), Instant::now() + length);
    }

    pub fn pause_left(&self, feed: &Feed, url: &Url) -> Duration {
        let until = self.state().keys_paused_until.get(&quota_of(feed, url)).copied();
        until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    pub fn pause_feed(&self, feed: &Feed, length: Duration) {
        self.state().feeds_paused_until.insert(feed.source.request_key(), Instant::now() + length);
    }

    /// Books a request against the host's limit, and says when it may go. No window of the limit's
    /// length ever holds more than its number of requests.
    pub fn book(&self, url: &Url) -> Instant {
        let state = &mut *self.state();
        let now = Instant::now();
        let Some((host, rate)) = rate_for(&state.limits, url) else { return now };
        let slots = state.slots.entry(host.clone()).or_default();
        let nth_last = |n: u32| slots.len().checked_sub(n as usize).map(|at| slots[at]);
        // The margin covers the time that a request takes to arrive.
        let window = rate.per.mul_f64(1.02);
        let burst = (rate.requests / 10).clamp(1, 4);
        let evenly = nth_last(burst)
            .filter(|_| self.patience == Patience::Robot)
            .map(|at| at + window * burst / rate.requests);
        let slot = [nth_last(rate.requests).map(|at| at + window), evenly, slots.back().copied()]
            .into_iter()
            .flatten()
            .fold(now, Instant::max);
        slots.push_back(slot);
        while slots.len() > rate.requests as usize || slots.front().is_some_and(|at| *at + window < now) {
            slots.pop_front();
        }
        slot
    }

    pub async fn wait_for_allowance(&self, feed: &Feed, url: &Url) -> Result<(), Failure> {
        let wait = async |until: Instant, cause: &str| match until.saturating_duration_since(Instant::now()) {
            Duration::ZERO => Ok(()),
            wait if self.patience == Patience::OneOff && wait > Duration::from_secs(30) => {
                Err(FailureKind::Withheld.because(format!("{cause} allows no request for {}", span(wait))))
            }
            _ => {
                tokio::time::sleep_until(until).await;
                Ok(())
            }
        };
        let pause = || {
            self.state()
                .keys_paused_until
                .get(&quota_of(feed, url))
                .copied()
                .filter(|until| *until > Instant::now())
        };
        let own_pause = self.state().feeds_paused_until.remove(&feed.source.request_key());
        if let Some(until) = own_pause {
            wait(until, "the server's Retry-After").await?;
        }
        loop {
            while let Some(until) = pause() {
                // The robot does not wait in silence: each poll that it cannot make has an outcome.
                let left = until.saturating_duration_since(Instant::now());
                if self.patience == Patience::Robot && left > feed.settings.interval {
                    return Err(FailureKind::Paused.because(format!(
                        "after an HTTP 429, the server asks us to wait for another {}",
                        span(left)
                    )));
                }
                wait(until, "the server's Retry-After").await?;
            }
            wait(self.book(url), "`rate_limits`").await?;
            if pause().is_none() {
                return Ok(());
            }
        }
    }

    pub async fn take_place(&self, url: &Url, is_slow: bool) -> Option<OwnedSemaphorePermit> {
        let fresh = || PLACES.map(|places| Arc::new(Semaphore::new(places)));
        let lane =
            Arc::clone(&self.state().places.entry(url.origin()).or_insert_with(fresh)[usize::from(is_slow)]);
        lane.acquire_owned().await.ok()
    }
}

/// Does `work`, holding `place` for no longer than `patience`.
pub async fn holding<T>(place: impl Sized, patience: Duration, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(result) = tokio::time::timeout(patience, &mut work).await {
        return result;
    }
    drop(place);
    work.await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn no_hour_holds_more_requests_than_the_limit_and_none_waits_long() {
        let throttle = Throttle::new(Patience::Robot);
        throttle.set_limits(
            [("api.example".to_owned(), Rate { requests: 60, per: Duration::from_hours(1) })].into(),
        );
        let url = "https://api.example/feed".parse().unwrap();
        let slots: Vec<_> = (0..200).map(|_| throttle.book(&url)).collect();
        assert!(slots.windows(61).all(|window| window[60] - window[0] > Duration::from_hours(1)));
        assert!(slots.windows(2).all(|pair| pair[1] - pair[0] < Duration::from_mins(7)));
        assert_eq!(throttle.book(&"https://other.example/".parse().unwrap()), Instant::now());
    }
}
