//! Starting the tasks that only the leader runs, and the beat that keeps it the leader.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::fleet::{self, Fleet};
use super::polling::Polling;
use super::term::Term;
use super::{Robot, jobs, reporter, sender};
use crate::deliver::{LAST_REPLY_WITHIN, Obstacle, deliver};
use crate::model::text::span;
use crate::model::{Notice, Time, lock};
use crate::notify::{Ledger, Report, plan};
use crate::store::LeaseLost;

const TELL_DIRECTLY_AFTER: Duration = Duration::from_secs(20);

pub(super) fn beat_interval(lease: Duration) -> Duration {
    (lease / 6).min(Duration::from_secs(1))
}

#[derive(PartialEq)]
pub(super) enum End {
    /// It was told to stop, or another robot has the lease.
    Orderly,
    Crashed,
}

pub(super) async fn lead(robot: Arc<Robot>, holder: String, stop: &CancellationToken) -> End {
    let term = Arc::new(Term::new(robot, holder, stop));
    let fleet = Arc::new(Fleet::new(Polling::new(Arc::clone(&term))));
    *lock(&term.robot.fleet) = Arc::downgrade(&fleet);
    if term.robot.store.is_shared() {
        tracing::info!("now leading");
    }
    let mut tasks = JoinSet::new();
    let until_the_end = |task| term.has_ended.clone().run_until_cancelled_owned(task);
    let endless: [std::pin::Pin<Box<dyn Future<Output = ()> + Send>>; 4] = [
        Box::pin(fleet::follow_configuration(Arc::clone(&fleet))),
        Box::pin(reporter::run(Arc::clone(&term))),
        Box::pin(jobs::watch_over(Arc::clone(&term), Arc::clone(&fleet))),
        Box::pin(jobs::beat_heart(Arc::clone(&term))),
    ];
    for task in endless.map(until_the_end) {
        tasks.spawn(async { task.await.unwrap_or_default() });
    }
    // These end by themselves, so that a message in flight is finished and recorded.
    tasks.spawn(jobs::run_calendar(Arc::clone(&term), Arc::clone(&fleet)));
    tasks.spawn(sender::run(Arc::clone(&term), false));
    tasks.spawn(sender::run(Arc::clone(&term), true));

    let end = tokio::select! {
        () = keep_beating(&term, &fleet) => End::Orderly,
        Some(Err(panic)) = tasks.join_next() => {
            term.robot.own_failure("A task of the robot crashed, and the robot restarted its work", panic);
            tokio::time::sleep(Duration::from_secs(1)).await;
            End::Crashed
        }
    };
    term.has_ended.cancel();
    wind_down(&term, &fleet, tasks).await;
    end
}

async fn wind_down(term: &Term, fleet: &Fleet, mut tasks: JoinSet<()>) {
    let last_flush = async {
        fleet.stop_all().await;
        fleet.flush().await
    };
    match timeout(Duration::from_secs(20), last_flush).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Err(error) if !error.is::<LeaseLost>() => {
            tracing::error!("the last results could not be stored: {error:#}")
        }
        _ => {}
    }
    // The lease is kept up meanwhile, or a standby would send what is in flight again.
    let beating = async {
        for round in 0.. {
            tokio::time::sleep(beat_interval(term.robot.setup().config.lease)).await;
            if round == 2 {
                tracing::info!("waiting for the answer to a report that is in flight");
            }
            fleet.flush().await.ok();
        }
    };
    let all_ended = async { while tasks.join_next().await.is_some() {} };
    tokio::select! {
        _ = timeout(LAST_REPLY_WITHIN + Duration::from_secs(5), all_ended) => {}
        () = beating => {}
    }
    timeout(Duration::from_secs(3), term.robot.store.release_lease(&term.holder)).await.ok();
}

/// Each flush renews the lease.
async fn keep_beating(term: &Term, fleet: &Fleet) {
    let mut alarm = None;
    while !term.has_ended.is_cancelled() {
        let began = Instant::now();
        match fleet.flush().await {
            Ok(()) => alarm = None,
            Err(error) if error.is::<LeaseLost>() => return tracing::warn!("{error}; standing by"),
            Err(error) => {
                let detail =
                    format!("{error:#}. Polling goes on, and results are held in memory until it is back.");
                let notice = term.robot.own_failure("The database cannot be written", detail);
                alarm.get_or_insert_with(|| {
                    let telling =
                        tell_ops_directly(Arc::clone(&term.robot), notice, began + TELL_DIRECTLY_AFTER);
                    AbortOnDropHandle::new(tokio::spawn(telling))
                });
            }
        }
        let pause = timeout(
            beat_interval(term.robot.setup().config.lease),
            fleet.polling.writer.has_urgent_writes.notified(),
        );
        term.has_ended.run_until_cancelled(pause).await;
    }
}

/// Tells ops without the outbox, which is in the database that has failed. Each is tried until they have it.
async fn tell_ops_directly(robot: Arc<Robot>, notice: Notice, at: Instant) {
    tokio::time::sleep_until(at).await;
    tracing::error!("the database has been failing for {}", span(TELL_DIRECTLY_AFTER));
    let setup = robot.setup();
    let tell = async |report: Report| {
        let outgoing = setup.renderer().report(&report)?.outgoing;
        while let Err(failure) = deliver(&setup.config, &outgoing, &CancellationToken::new()).await {
            tracing::error!("nor could {} be told: {failure}", report.recipient.address);
            if matches!(failure.obstacle, Obstacle::Address | Obstacle::Message) {
                break;
            }
            tokio::time::sleep(Duration::from_secs(30)).await;
        }
        anyhow::Ok(())
    };
    let ledger = Ledger { notices: vec![notice], ..Ledger::default() };
    let reports = plan(&setup.config, &ledger, Time::now()).reports;
    for error in join_all(reports.into_iter().map(&tell)).await.into_iter().filter_map(Result::err) {
        tracing::error!("nor could ops be told: {error:#}");
    }
}
