//! Counting the memory that a load holds, so that a small zip cannot swell without bound.

use std::cell::{Cell, RefCell};

use super::table::BadRow;
use super::{Ids, LoadError};
use crate::model::limits::{self, mebibytes};
use crate::model::memory::{BUDGET, Share};

/// What a pool spends on an id besides its bytes, with the row that it stands for.
const BYTES_BESIDE_AN_ID: usize = 48;
/// The budget is told in steps of this size.
const STEP: u64 = 1 << 20;

pub(super) struct Meter {
    held: Cell<u64>,
    limit: u64,
    share: RefCell<Share>,
}

impl Meter {
    pub fn new(limit: u64) -> Self {
        Self { held: Cell::new(0), limit, share: RefCell::new(BUDGET.empty_share()) }
    }

    pub fn add(&self, bytes: usize) {
        self.held.set(self.held.get() + bytes as u64);
    }

    pub fn release(&self, bytes: usize) {
        self.held.set(self.held.get().saturating_sub(bytes as u64));
    }

    pub fn intern<Ix: From<u32> + Into<u32>>(&self, ids: &mut Ids<Ix>, id: &[u8]) -> Result<Ix, BadRow> {
        if id.len() > limits::ID_BYTES {
            // An unclosed quote that has swallowed many lines costs its row, like any other.
            return Err(if id.contains(&b'\n') {
                BadRow::malformed("an id", id, "one line")
            } else {
                BadRow::LongId
            });
        }
        let before = ids.len();
        let index = ids.intern(id);
        if ids.len() > before {
            self.add(id.len() + BYTES_BESIDE_AN_ID);
        }
        Ok(index)
    }

    /// Called after each row.
    #[inline]
    pub fn check(&self) -> Result<(), LoadError> {
        if self.held.get() <= self.share.borrow().bytes() { Ok(()) } else { self.grow() }
    }

    #[cold]
    fn grow(&self) -> Result<(), LoadError> {
        if self.held.get() > self.limit {
            let limit = mebibytes(self.limit);
            return Err(LoadError::TooLarge(format!(
                "the schedule needs more than {limit} (`schedule_memory`)"
            )));
        }
        self.share.borrow_mut().resize((self.held.get() + STEP).min(self.limit));
        Ok(())
    }
}
