//! Emptying the outbox: the largest audience first, and each recipient's reports in order.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::term::Term;
use crate::config::Config;
use crate::deliver::{Obstacle, Undelivered, deliver};
use crate::model::{Notice, Time};
use crate::notify::ReportKind;
use crate::render::Outgoing;
use crate::store::{LeaseLost, Store};

const GIVE_UP_AFTER: Duration = Duration::from_hours(48);
const LONGEST_BACKOFF: Duration = Duration::from_mins(10);
/// Slack and Telegram each take about one message a second, and Telegram's groups 20 a minute.
const WEBHOOK_SPACING: Duration = Duration::from_secs(3);

/// Makes one attempt at the oldest report of each recipient, where that is due. Returns how many went.
pub async fn send_due(
    store: &Store,
    holder: &str,
    config: &Config,
    webhooks: bool,
    now: Time,
    stop: &CancellationToken,
) -> Result<usize> {
    let queued = store.queued(webhooks).await?;
    // A report that waits behind another lends it its rank.
    let ranks: HashMap<_, _> = queued.iter().map(|it| (&it.recipient, it.rank)).into_grouping_map().max();
    // A time that is hours ahead was set before the clock went back.
    let is_due = |at: Time| at <= now || at > now + Duration::from_hours(2);
    let heads = queued.iter().unique_by(|it| &it.recipient).filter(|it| is_due(it.next_attempt_at));
    let due: Vec<_> = heads.sorted_by_key(|it| std::cmp::Reverse(ranks[&it.recipient])).collect();
    let mut sent = 0;
    for entry in due {
        let Some(outgoing) = store.report(&entry.id).await? else { continue };
        let mut tx = store.lead(holder, now).await?;
        if stop.is_cancelled() || !tx.begin_attempt(&entry.id).await? {
            continue;
        }
        tx.commit().await?;
        let outcome = deliver(config, &outgoing, stop).await;
        // What has been sent must be recorded, or it would be sent again.
        while let Err(error) = record(store, holder, &outgoing, &outcome, entry.attempts + 1, now).await {
            if error.is::<LeaseLost>() || stop.is_cancelled() {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let (to, subject) = (&outgoing.recipient.address, &outgoing.subject);
        match outcome {
            Ok(place) => {
                sent += 1;
                tracing::info!("report to {to}: \"{subject}\"");
                tracing::debug!("that report: {place}");
            }
            Err(failure) => {
                tracing::warn!("report to {to} not delivered: {failure}");
                if failure.obstacle == Obstacle::Channel {
                    break;
                }
            }
        }
    }
    Ok(sent)
}

async fn record(
    store: &Store,
    holder: &str,
    outgoing: &Outgoing,
    outcome: &Result<String, Undelivered>,
    attempts: i64,
    now: Time,
) -> Result<()> {
    let (mut tx, to) = (store.lead(holder, now).await?, &outgoing.recipient.address);
    match outcome {
        Ok(place) => tx.mark_sent(&outgoing.id, place).await?,
        Err(failure) if failure.obstacle == Obstacle::Address => {
            tx.mark_failed(outgoing, &failure.detail).await?;
            tx.suspend(to, &failure.detail, now).await?;
            let detail = format!(
                "{failure}. It gets no more reports. Correct it, or lift this with `feedwatch test-mail {to}`."
            );
            tx.add_notice(&Notice::own_failure(
                format!("{to} is refused for good, and is suspended"),
                detail,
                now,
            ))
            .await?;
        }
        // Attempts are counted too, so that a jump of the clock cannot empty the outbox.
        Err(failure) if now.since(outgoing.at) > GIVE_UP_AFTER && attempts > 20 => {
            tx.mark_failed(outgoing, &failure.detail).await?;
            let detail =
                format!("\"{}\" to {to} could not be delivered in two days: {failure}", outgoing.subject);
            if outgoing.kind != ReportKind::Notice {
                tx.add_notice(&Notice::own_failure("A report was given up", detail, now)).await?;
            }
        }
        Err(failure) => {
            let backoff = Duration::from_secs_f64(1.5f64.powi(attempts.min(30) as i32)).min(LONGEST_BACKOFF);
            let asked = if let Obstacle::Later(wait) = failure.obstacle { wait } else { Duration::ZERO };
            tx.retry_at(&outgoing.id, now + backoff.max(asked), &failure.detail).await?;
            // Ops may be reachable another way.
            if attempts == 12 && outgoing.kind != ReportKind::Notice {
                tx.add_notice(&Notice::own_failure(
                    "Reports are not getting through",
                    format!("To {to}: {failure}"),
                    now,
                ))
                .await?;
            }
        }
    }
    tx.commit().await
}

/// Mail and webhooks each have a task, so that neither holds up the other.
pub(super) async fn run(term: Arc<Term>, webhooks: bool) {
    let (robot, stop) = (&term.robot, &term.has_ended);
    let has_outgoing = if webhooks { &term.has_webhooks } else { &term.has_mail };
    while !stop.is_cancelled() {
        let outcome =
            send_due(&robot.store, &term.holder, &robot.setup().config, webhooks, Time::now(), stop).await;
        let wait_for_more = tokio::time::timeout(Duration::from_secs(1), has_outgoing.notified());
        match outcome {
            Ok(1..) if webhooks => drop(stop.run_until_cancelled(tokio::time::sleep(WEBHOOK_SPACING)).await),
            Ok(1..) => {}
            other => {
                other.inspect_err(|error| tracing::debug!("the outbox cannot be read: {error:#}")).ok();
                stop.run_until_cancelled(wait_for_more).await;
            }
        }
    }
}
