//! Getting what the watches have found into the store.

use std::sync::Mutex;

use anyhow::Result;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Backlog;
use super::term::Term;
use crate::model::{FeedId, Time, lock};

#[derive(Default)]
pub(super) struct Writer {
    pub backlog: Mutex<Backlog>,
    pub has_urgent_writes: Notify,
    flushing: tokio::sync::Mutex<()>,
}

impl Writer {
    /// Writes the backlog, which also renews the lease. What fails to be written stays in it.
    /// Returns the feeds that someone has asked to have checked again.
    pub async fn flush(&self, term: &Term) -> Result<Vec<FeedId>> {
        let (robot, _alone) = (&term.robot, self.flushing.lock().await);
        if robot.store.restore_if_vanished().await? {
            robot.own_failure(
                "The database file was deleted",
                "It has been written out again from memory, with nothing lost.",
            );
        }
        let mut batch =
            Unwritten { backlog: &self.backlog, batch: Some(std::mem::take(&mut *lock(&self.backlog))) };
        let notices = lock(&robot.notices).clone();
        let now = Time::now();
        let mut tx = robot.store.lead(&term.holder, now).await?;
        if let Some(batch) = &batch.batch {
            batch.write(&mut tx, now).await?;
        }
        for notice in &notices {
            tx.add_notice(notice).await?;
        }
        let unreadable = robot.store.take_unreadable();
        for row in &unreadable {
            tx.set_aside(row, now).await?;
        }
        let rechecks = tx.take_rechecks().await?;
        tx.commit().await?;
        lock(&robot.notices).drain(..notices.len());
        lock(&robot.health).store_reached_at = Instant::now();
        if batch.batch.take().is_some_and(|written| written.has_news())
            || !notices.is_empty()
            || !unreadable.is_empty()
        {
            term.has_news.notify_one();
        }
        Ok(rechecks)
    }
}

/// Puts a batch back into the backlog unless it was written, even if the writing is cancelled.
struct Unwritten<'a> {
    backlog: &'a Mutex<Backlog>,
    batch: Option<Backlog>,
}

impl Drop for Unwritten<'_> {
    fn drop(&mut self) {
        if let Some(older) = self.batch.take() {
            let mut backlog = lock(self.backlog);
            let newer = std::mem::replace(&mut *backlog, older);
            backlog.append(newer);
        }
    }
}
