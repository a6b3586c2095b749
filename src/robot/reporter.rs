//! Putting the reports that are due into the outbox.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::health::Trouble;
use super::term::Term;
use crate::model::{Time, lock};
use crate::notify::plan;
use crate::render::Renderer;
use crate::store::{LeaseLost, Store};

/// Other processes change subscriptions and silences without telling us.
const LOOK_EVERY: Duration = Duration::from_secs(5);

pub struct Queuing {
    pub queued: usize,
    /// When the next report may be due.
    pub next: Option<Time>,
    pub ops_are_at_limit: bool,
}

pub async fn queue_reports(
    store: &Store,
    holder: &str,
    renderer: Renderer<'_>,
    now: Time,
) -> Result<Queuing> {
    let (ledger, known_reasons) = store.ledger(now).await?;
    let plan = plan(renderer.config, &ledger, now);
    let reasons = ledger.incidents.keys().map(|id| (id, plan.waiting.get(id)));
    let changed: Vec<_> = reasons.filter(|(id, reason)| known_reasons.get(*id) != *reason).collect();
    let adds_nothing = plan.outages.is_empty() && plan.silences.is_empty();
    if plan.reports.is_empty() && changed.is_empty() && plan.notices_done.is_empty() && adds_nothing {
        return Ok(Queuing { queued: 0, next: plan.next, ops_are_at_limit: plan.ops_are_at_limit });
    }
    let printed = plan.reports.iter().map(|report| renderer.report(report)).collect::<Result<Vec<_>>>()?;
    let mut tx = store.lead(holder, now).await?;
    for (incident, outage) in &plan.outages {
        tx.set_outage(incident, outage).await?;
    }
    for silence in &plan.silences {
        tx.add_silence(silence).await?;
    }
    for (report, printed) in plan.reports.iter().zip(&printed) {
        tx.enqueue_with(printed, &report.changes(&ledger, &printed.outgoing.id)).await?;
    }
    for key in &plan.notices_done {
        tx.mark_notice_reported(key).await?;
    }
    for (id, reason) in &changed {
        tx.set_waiting(id, reason.map(String::as_str)).await?;
    }
    tx.commit().await?;
    for (incident, reason) in changed.iter().filter_map(|(id, reason)| ledger.incidents.get(*id).zip(*reason))
    {
        tracing::info!("{} {}: the agency's report waits: {reason}", incident.agency, incident.kind);
    }
    Ok(Queuing { queued: printed.len(), next: plan.next, ops_are_at_limit: plan.ops_are_at_limit })
}

pub(super) async fn run(term: Arc<Term>) {
    let robot = &term.robot;
    term.has_started.cancelled().await;
    loop {
        let (setup, started) = (robot.setup(), Instant::now());
        let mut pause = LOOK_EVERY;
        let queued = queue_reports(&robot.store, &term.holder, setup.renderer(), Time::now()).await;
        lock(&robot.health).note(Trouble::Reporter, queued.is_err());
        match queued {
            Ok(Queuing { queued, next, ops_are_at_limit }) => {
                lock(&robot.health).note(Trouble::OpsAtLimit, ops_are_at_limit);
                pause = next.map_or(pause, |next| next.since(Time::now()).min(pause));
                if queued > 0 {
                    term.has_mail.notify_one();
                    term.has_webhooks.notify_one();
                }
            }
            Err(error) if error.is::<LeaseLost>() => {}
            Err(error) => drop(robot.own_failure("Reports cannot be queued", error)),
        }
        if let Some(problem) = setup.templates.take_problem() {
            robot.own_failure("A template in templates_dir is broken, so the built-in one is used", problem);
        }
        // With a thousand incidents astir, planning must not take over the machine.
        let rest = (started.elapsed() * 20).clamp(Duration::from_millis(20), LOOK_EVERY);
        tokio::time::sleep(rest).await;
        tokio::time::timeout(pause.saturating_sub(rest), term.has_news.notified()).await.ok();
    }
}
