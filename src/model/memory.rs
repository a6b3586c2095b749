//! One budget for the memory that outside input can take: responses, bodies kept for a 304, and schedule loads.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::{limits, lock};

pub static BUDGET: Budget = Budget::new(limits::MEMORY_BYTES);

/// Whoever holds memory may be waiting for the very work that asks for more. So one waiter may overdraw this often.
const OVERDRAFT_EVERY: Duration = Duration::from_secs(30);

/// What memory is wanted for. Each may only fill the budget so far, which leaves room for those after it.
#[derive(Clone, Copy)]
pub enum Use {
    /// A response that is still coming in, and can go to disk instead.
    Arriving,
    Loading,
    /// A whole response, which is let go once it is judged.
    Judging,
}

pub struct Budget {
    size: u64,
    state: Mutex<State>,
    freed: Notify,
}

struct State {
    used: u64,
    /// The part of `used` that is bodies kept for a 304.
    kept: u64,
    overdrawn_at: Option<Instant>,
}

/// Bytes of the budget, which are given back when it is dropped.
pub struct Share {
    budget: &'static Budget,
    bytes: u64,
}

/// Permission to keep a body whose share is already taken.
pub struct Kept {
    budget: &'static Budget,
    bytes: u64,
}

impl Budget {
    pub const fn new(size: u64) -> Self {
        let state = State { used: 0, kept: 0, overdrawn_at: None };
        Self { size, state: Mutex::new(state), freed: Notify::const_new() }
    }

    fn ceiling(&self, purpose: Use) -> u64 {
        match purpose {
            Use::Arriving => self.size / 2,
            Use::Loading => self.size / 4 * 3,
            Use::Judging => self.size,
        }
    }

    pub fn empty_share(&'static self) -> Share {
        Share { budget: self, bytes: 0 }
    }

    /// Waits until there is room. A small request does not queue behind a large one.
    pub async fn take(&'static self, bytes: u64, purpose: Use) -> Share {
        let (mut share, started) = (self.empty_share(), Instant::now());
        loop {
            let freed = self.freed.notified();
            if share.try_grow(bytes, purpose) {
                return share;
            } else if self.allows_overdraft(started) {
                share.resize(bytes);
                return share;
            }
            tokio::time::timeout(Duration::from_secs(1), freed).await.ok();
        }
    }

    fn allows_overdraft(&self, waiting_since: Instant) -> bool {
        let mut state = lock(&self.state);
        let since = state.overdrawn_at.map_or(waiting_since, |at| at.max(waiting_since));
        let is_allowed = since.elapsed() >= OVERDRAFT_EVERY;
        if is_allowed {
            state.overdrawn_at = Some(Instant::now());
        }
        is_allowed
    }

    /// Kept bodies get an eighth of the budget. A feed that finds no room simply asks unconditionally.
    pub fn keep(&'static self, bytes: u64) -> Option<Kept> {
        let mut state = lock(&self.state);
        if state.kept + bytes > self.size / 8 {
            return None;
        }
        state.kept += bytes;
        Some(Kept { budget: self, bytes })
    }
}

impl Share {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn try_grow(&mut self, more: u64, purpose: Use) -> bool {
        let mut state = lock(&self.budget.state);
        let has_room = state.used + more <= self.budget.ceiling(purpose);
        if has_room {
            state.used += more;
            self.bytes += more;
        }
        has_room
    }

    /// For work that cannot wait: the others then make way.
    pub fn resize(&mut self, bytes: u64) {
        let mut state = lock(&self.budget.state);
        state.used = state.used - self.bytes + bytes;
        drop(state);
        if bytes < self.bytes {
            self.budget.freed.notify_waiters();
        }
        self.bytes = bytes;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        lock(&self.budget.state).kept -= self.bytes;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn arriving_responses_leave_room_for_whole_ones_and_a_small_one_passes_a_large_one() {
        static BUDGET: Budget = Budget::new(800);
        let mut arriving = BUDGET.empty_share();
        assert!(arriving.try_grow(400, Use::Arriving) && !arriving.try_grow(1, Use::Arriving));
        let first = BUDGET.take(300, Use::Judging).now_or_never().unwrap();
        let mut second = Box::pin(BUDGET.take(300, Use::Judging));
        assert!((&mut second).now_or_never().is_none());
        assert!(BUDGET.take(50, Use::Judging).now_or_never().is_some());
        drop(first);
        assert!(second.now_or_never().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn memory_that_is_never_given_back_slows_waiters_and_does_not_stop_them() {
        static BUDGET: Budget = Budget::new(800);
        let (_held, started) = (BUDGET.take(800, Use::Judging).await, Instant::now());
        let _both = tokio::join!(BUDGET.take(1, Use::Judging), BUDGET.take(1, Use::Judging));
        assert_eq!(started.elapsed(), 2 * OVERDRAFT_EVERY);
    }

    #[test]
    fn only_so_much_is_kept() {
        static BUDGET: Budget = Budget::new(800);
        let first = BUDGET.keep(60);
        assert!(first.is_some() && BUDGET.keep(60).is_none());
        drop(first);
        assert!(BUDGET.keep(60).is_some());
    }
}
