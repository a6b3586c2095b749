//! Starting the tasks that only the leader runs, and the beat that keeps it the leader.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::fleet::{self, Fleet};
use super::polling::Polling;
use super::term::Term;
use super::{Robot, jobs, reporter, sender};
use crate::model::text::span;
use crate::model::{Notice, Time};
use crate::notify::{Ledger, plan};
use crate::store::LeaseLost;

pub(super) fn beat_interval(lease: Duration) -> Duration {
    (lease / 6).min(Duration::from_secs(1))
}

pub(super) async fn lead(robot: Arc<Robot>, holder: String, stop: &CancellationToken) {
    let term = Arc::new(Term::new(robot, holder, stop));
    let fleet = Arc::new(Fleet::new(Polling::new(Arc::clone(&term))));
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

    tokio::select! {
        () = keep_beating(&term, &fleet) => {}
        Some(Err(panic)) = tasks.join_next() => {
            term.robot.own_failure("A task of the robot crashed, and the robot restarted its work", panic);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    term.has_ended.cancel();
    let wind_down = async {
        fleet.stop_all().await;
        fleet.flush().await?;
        tokio::time::timeout(Duration::from_secs(3), async { while tasks.join_next().await.is_some() {} })
            .await
            .ok();
        term.robot.store.release_lease(&term.holder).await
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

/// Each flush renews the lease.
async fn keep_beating(term: &Term, fleet: &Fleet) {
    let mut failing: Option<(Instant, bool)> = None;
    while !term.has_ended.is_cancelled() {
        match fleet.flush().await {
            Ok(()) => failing = None,
            Err(error) if error.is::<LeaseLost>() => return tracing::warn!("{error}; standing by"),
            Err(error) => {
                let (since, has_alerted) = failing.get_or_insert_with(|| (Instant::now(), false));
                let detail =
                    format!("{error:#}. Polling goes on, and results are held in memory until it is back.");
                let notice = term.robot.own_failure("The database cannot be written", detail);
                if since.elapsed() > Duration::from_secs(20)
                    && !term.robot.store.is_shared()
                    && !std::mem::replace(has_alerted, true)
                {
                    tracing::error!("the database has been failing for {}", span(since.elapsed()));
                    tell_ops_directly(&term.robot, notice).await;
                }
            }
        }
        let pause = tokio::time::timeout(
            beat_interval(term.robot.setup().config.lease),
            fleet.polling.writer.has_urgent_writes.notified(),
        );
        term.has_ended.run_until_cancelled(pause).await;
    }
}

/// Tells ops without the outbox, which is in the database that has failed.
async fn tell_ops_directly(robot: &Robot, notice: Notice) {
    let setup = robot.setup();
    for report in
        plan(&setup.config, &Ledger { notices: vec![notice], ..Ledger::default() }, Time::now()).reports
    {
        let sent = async {
            anyhow::Ok(
                crate::deliver::deliver(
                    &setup.config,
                    &setup.renderer().report(&report)?.outgoing,
                    &Default::default(),
                )
                .await?,
            )
        };
        if let Err(error) = sent.await {
            tracing::error!("nor could {} be told: {error:#}", report.recipient.address);
        }
    }
}
