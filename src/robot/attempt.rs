//! One attempt at one message: its clearance, its delivery, and the record of how that went.

use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::deliver::{Obstacle, Undelivered, deliver};
use crate::model::text::span;
use crate::model::{Notice, Time};
use crate::notify::{Channel, Clearance, Letter};
use crate::render::Outgoing;
use crate::store::{LeaseLost, Queued, Store, Tx};

const LONGEST_BACKOFF: Duration = Duration::from_mins(10);
/// While the server takes nothing at all. Shorter, so that mail flows soon after it is back.
pub(super) const LONGEST_CHANNEL_BACKOFF: Duration = Duration::from_mins(1);
/// A silence can be lifted, and a limit raised, at any time.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_hours(7 * 24);

pub(super) enum Attempted {
    Sent,
    /// It waits, or has been withdrawn.
    NotTried,
    GivenUp,
    Failed(Undelivered),
}

pub(super) struct Attempt<'a> {
    pub store: &'a Store,
    pub holder: &'a str,
    pub config: &'a Config,
    pub stop: &'a CancellationToken,
    pub clock: &'a (dyn Fn() -> Time + Sync),
}

pub(super) fn backoff(failures: i64) -> Duration {
    Duration::from_secs_f64(1.5f64.powi(failures.min(30) as i32))
}

/// How long, and over how many attempts, a message is tried. Attempts count so that a jump of the clock cannot empty
/// the outbox. A post to a chat or a pager is soon stale, and what is still open is then written afresh.
fn patience(channel: Channel) -> (Duration, i64) {
    match channel {
        Channel::Webhook => (Duration::from_hours(1), 1),
        Channel::Smtp | Channel::File => (Duration::from_hours(48), 20),
    }
}

impl Attempt<'_> {
    async fn lead(&self) -> Result<Tx> {
        self.store.lead(self.holder, (self.clock)()).await
    }

    pub async fn make(&self, entry: &Queued) -> Result<Attempted> {
        let Some(outgoing) = self.store.report(&entry.id).await? else { return Ok(Attempted::NotTried) };
        if let Some(instead) = self.begin(&outgoing, entry.attempts).await? {
            return Ok(instead);
        }
        let outcome = deliver(self.config, &outgoing, self.stop).await;
        // What has been sent must be recorded, or it would be sent again.
        let mut tries_while_stopping = 0;
        while let Err(error) = self.record(&outgoing, &outcome, entry.attempts + 1).await {
            tries_while_stopping += u32::from(self.stop.is_cancelled());
            if error.is::<LeaseLost>() || tries_while_stopping > 10 {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let (to, subject) = (&outgoing.recipient.address, &outgoing.subject);
        Ok(match outcome {
            Ok(place) => {
                tracing::info!("report to {to}: \"{subject}\"");
                tracing::debug!("that report: {place}");
                Attempted::Sent
            }
            Err(failure) => {
                tracing::warn!("report to {to} not delivered: {failure}");
                Attempted::Failed(failure)
            }
        })
    }

    /// Nothing if the message is to go now.
    async fn begin(&self, outgoing: &Outgoing, attempts: i64) -> Result<Option<Attempted>> {
        let (Outgoing { recipient, kind, envelope, .. }, now) = (outgoing, (self.clock)());
        let ledger = self.store.ledger_of(recipient, now).await?;
        let spent = ledger.spent.get(&recipient.allowance_key()).map_or(&[][..], Vec::as_slice);
        let clearance =
            Letter { recipient, kind: *kind, envelope }.clearance(self.config, &ledger, spent, now);
        // The pager may have taken it though it did not say so, and then it must be resolved in its turn.
        let may_have_paged = attempts > 0 && self.config.ops.is_pager(&recipient.address);
        let clearance = if may_have_paged { Clearance::Go } else { clearance };
        let mut tx = self.lead().await?;
        if self.stop.is_cancelled() || !tx.is_queued(&outgoing.id).await? {
            return Ok(Some(Attempted::NotTried));
        }
        let (age, (longest, fewest_attempts)) = (now.since(outgoing.at), patience(recipient.channel));
        let mut instead = Some(Attempted::NotTried);
        match clearance {
            Clearance::Go if age > longest && attempts >= fewest_attempts => {
                self.give_up(&mut tx, outgoing, longest).await?;
                instead = Some(Attempted::GivenUp);
            }
            Clearance::Go => {
                tx.begin_attempt(&outgoing.id).await?;
                instead = None;
            }
            Clearance::Wait { until, reason } if !kind.is_about_incidents() && age < LONGEST_WAIT => {
                tx.retry_at(&outgoing.id, until.min(now + ASK_AGAIN_AFTER), reason).await?
            }
            // A report on incidents would be out of date by the time it could go.
            Clearance::Wait { reason, .. } | Clearance::Never(reason) => {
                tracing::info!("report to {} withdrawn: {reason}", recipient.address);
                tx.withdraw(outgoing, false, reason).await?
            }
        }
        tx.commit().await?;
        Ok(instead)
    }

    async fn give_up(&self, tx: &mut Tx, outgoing: &Outgoing, after: Duration) -> Result<()> {
        let outcome = format!("it could not be delivered in {}", span(after));
        tx.withdraw(outgoing, true, &outcome).await?;
        let what = format!("A report to {} was given up", outgoing.recipient.address);
        self.tell_ops(tx, outgoing, what, &outcome).await
    }

    /// There is one such notice a day for each address, so one that fails in its turn brings no more.
    async fn tell_ops(&self, tx: &mut Tx, outgoing: &Outgoing, what: String, why: &str) -> Result<()> {
        let detail = format!("\"{}\": {why}", outgoing.subject);
        tx.add_notice(&Notice::own_failure(what, detail, (self.clock)())).await
    }

    async fn record(
        &self,
        outgoing: &Outgoing,
        outcome: &Result<String, Undelivered>,
        attempts: i64,
    ) -> Result<()> {
        let (mut tx, to, now) = (self.lead().await?, &outgoing.recipient.address, (self.clock)());
        let failure = match outcome {
            Ok(place) => {
                tx.mark_sent(outgoing, place, now).await?;
                return tx.commit().await;
            }
            Err(failure) => failure,
        };
        match failure.obstacle {
            Obstacle::Address if outgoing.recipient.agency.is_some() => {
                tx.withdraw(outgoing, true, &failure.detail).await?;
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
            Obstacle::Address | Obstacle::Message => {
                tx.mark_refused(outgoing, &failure.detail).await?;
                self.tell_ops(&mut tx, outgoing, format!("A report to {to} was refused"), &failure.detail)
                    .await?;
            }
            Obstacle::Channel => {
                tx.retry_at(
                    &outgoing.id,
                    now + backoff(attempts).min(LONGEST_CHANNEL_BACKOFF),
                    &failure.detail,
                )
                .await?
            }
            Obstacle::Later(asked) => {
                tx.retry_at(
                    &outgoing.id,
                    now + backoff(attempts).min(LONGEST_BACKOFF).max(asked),
                    &failure.detail,
                )
                .await?
            }
        }
        tx.commit().await
    }
}
