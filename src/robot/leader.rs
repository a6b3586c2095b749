//! One term as leader: the tasks that only the leader runs, and the beat that keeps it so.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::fleet::Fleet;
use super::priority_semaphore::PrioritySemaphore;
use super::witness::Witnesses;
use super::{Backlog, Robot, jobs, lock, reporter, sender};
use crate::fetch::{Fetcher, Patience};
use crate::model::text::span;
use crate::model::{Time, cores};
use crate::notify::{Ledger, plan};
use crate::replay::Recorder;
use crate::store::LeaseLost;
use crate::watch::Hosts;

pub(super) struct Leader {
    pub robot: Arc<Robot>,
    pub holder: String,
    /// Cancelled when the term ends.
    pub term: CancellationToken,
    /// Cancelled once the stored incidents have been taken up, before which nothing may be reported.
    pub has_started: CancellationToken,
    pub fleet: Fleet,
    pub fetcher: Fetcher,
    pub hosts: Mutex<Hosts>,
    pub witnesses: Witnesses,
    pub backlog: Mutex<Backlog>,
    pub recorder: Option<Recorder>,
    /// Bounds the polls being judged at once, and with them the threads.
    pub judging: Semaphore,
    pub downloading: PrioritySemaphore,
    pub loading: PrioritySemaphore,
    pub has_urgent_writes: Notify,
    pub has_news: Notify,
    /// For mail, and for webhooks.
    pub has_outgoing: [Notify; 2],
    flushing: tokio::sync::Mutex<()>,
}

pub(super) fn beat_interval(lease: Duration) -> Duration {
    (lease / 6).min(Duration::from_secs(1))
}

pub(super) async fn lead(robot: Arc<Robot>, holder: String, stop: &CancellationToken) {
    let leader = Arc::new(Leader {
        holder,
        term: stop.child_token(),
        has_started: CancellationToken::new(),
        fleet: Fleet::default(),
        fetcher: Fetcher::new(&robot.setup().config, Patience::Robot),
        hosts: Mutex::default(),
        witnesses: Witnesses::default(),
        backlog: Mutex::default(),
        recorder: robot.options.record.clone().map(Recorder::new),
        judging: Semaphore::new(cores() * 2),
        downloading: PrioritySemaphore::new(16),
        // One core stays free for polls.
        loading: PrioritySemaphore::new((cores() - 1).clamp(1, 4)),
        has_urgent_writes: Notify::new(),
        has_news: Notify::new(),
        has_outgoing: Default::default(),
        flushing: Default::default(),
        robot,
    });
    if leader.robot.store.is_shared() {
        tracing::info!("now leading");
    }
    let mut tasks = JoinSet::new();
    let until_the_end = |task| leader.term.clone().run_until_cancelled_owned(task);
    let endless: [std::pin::Pin<Box<dyn Future<Output = ()> + Send>>; 4] = [
        Box::pin(super::fleet::follow_configuration(Arc::clone(&leader))),
        Box::pin(reporter::run(Arc::clone(&leader))),
        Box::pin(jobs::watch_over(Arc::clone(&leader))),
        Box::pin(jobs::beat_heart(Arc::clone(&leader))),
    ];
    for task in endless.map(until_the_end) {
        tasks.spawn(async { task.await.unwrap_or_default() });
    }
    // These end by themselves, so that a message in flight is finished and recorded.
    tasks.spawn(jobs::run_calendar(Arc::clone(&leader)));
    tasks.spawn(sender::run(Arc::clone(&leader), false));
    tasks.spawn(sender::run(Arc::clone(&leader), true));

    tokio::select! {
        () = leader.keep_beating() => {}
        Some(Err(panic)) = tasks.join_next() => {
            leader.robot.own_failure("A task of the robot crashed, and the robot restarted its work", panic);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    leader.term.cancel();
    let wind_down = async {
        leader.fleet.stop_all(&leader).await;
        leader.flush().await?;
        tokio::time::timeout(Duration::from_secs(3), async { while tasks.join_next().await.is_some() {} })
            .await
            .ok();
        leader.robot.store.release_lease(&leader.holder).await
    };
    match tokio::time::timeout(Duration::from_secs(20), wind_down)
        .await
        .unwrap_or_else(|elapsed| Err(elapsed.into()))
    {
        Err(error) if !error.is::<LeaseLost>() => {
            tracing::error!("the last results could not be stored: {error:#}")
        }
        _ => {}
    }
}

impl Leader {
    /// Writes the backlog, which also renews the lease. What fails to be written stays in it.
    pub async fn flush(&self) -> Result<()> {
        let (robot, _alone) = (&self.robot, self.flushing.lock().await);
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
        let mut tx = robot.store.lead(&self.holder, now).await?;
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
            self.has_news.notify_one();
        }
        rechecks.iter().for_each(|feed| self.fleet.poll_now(feed));
        Ok(())
    }

    async fn keep_beating(&self) {
        let mut failing: Option<(Instant, bool)> = None;
        while !self.term.is_cancelled() {
            match self.flush().await {
                Ok(()) => failing = None,
                Err(error) if error.is::<LeaseLost>() => return tracing::warn!("{error}; standing by"),
                Err(error) => {
                    let (since, has_alerted) = failing.get_or_insert_with(|| (Instant::now(), false));
                    let detail = format!(
                        "{error:#}. Polling goes on, and results are held in memory until it is back."
                    );
                    let notice = self.robot.own_failure("The database cannot be written", detail);
                    if since.elapsed() > Duration::from_secs(20)
                        && !self.robot.store.is_shared()
                        && !std::mem::replace(has_alerted, true)
                    {
                        tracing::error!("the database has been failing for {}", span(since.elapsed()));
                        self.alert_directly(notice).await;
                    }
                }
            }
            let pause = tokio::time::timeout(
                beat_interval(self.robot.setup().config.lease),
                self.has_urgent_writes.notified(),
            );
            self.term.run_until_cancelled(pause).await;
        }
    }

    /// Tells ops without the outbox, which is in the database that has failed.
    async fn alert_directly(&self, notice: crate::model::Notice) {
        let setup = self.robot.setup();
        for report in
            plan(&setup.config, &Ledger { notices: vec![notice], ..Ledger::default() }, Time::now()).reports
        {
            let sent = async {
                anyhow::Ok(
                    crate::deliver::deliver(&setup.config, &setup.renderer().report(&report)?.outgoing)
                        .await?,
                )
            };
            if let Err(error) = sent.await {
                tracing::error!("nor could {} be told: {error:#}", report.recipient.address);
            }
        }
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
