//! Emptying the outbox: the largest audience first, and each recipient's reports in order.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::attempt::{Attempt, Attempted, LONGEST_CHANNEL_BACKOFF, backoff};
use super::health::Trouble;
use super::term::Term;
use crate::config::Config;
use crate::deliver::Obstacle;
use crate::model::{Time, lock};
use crate::store::{LeaseLost, Queued, Store};

/// Slack and Telegram each take about one message a second, and Telegram's groups 20 a minute.
const WEBHOOK_SPACING: Duration = Duration::from_secs(3);
/// Messages go one at a time, since servers limit connections, but none waits longer than this for the one before.
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_AT_ONCE: usize = 64;

/// The messages whose turn it is, highest rank first. Notices and digests stand in no line.
fn due(queued: &[Queued], now: Time) -> Vec<&Queued> {
    // A report that waits behind another lends it its rank.
    let ranks: HashMap<_, _> = queued.iter().map(|it| (&it.recipient, it.rank)).into_grouping_map().max();
    // A time that is hours ahead was set before the clock went back.
    let is_due = |at: Time| at <= now || at > now + Duration::from_hours(2);
    let heads =
        queued.iter().unique_by(|it| if it.kind.is_about_incidents() { &it.recipient } else { &it.id });
    heads
        .filter(|it| is_due(it.next_attempt_at))
        .sorted_by_key(|it| std::cmp::Reverse(ranks[&it.recipient]))
        .collect()
}

/// One round in virtual time: an attempt at each message that is due. Returns how many went.
pub async fn send_due(
    store: &Store,
    holder: &str,
    config: &Config,
    webhooks: bool,
    now: Time,
    stop: &CancellationToken,
) -> Result<usize> {
    let (attempt, mut sent) = (Attempt { store, holder, config, stop, clock: &|| now }, 0);
    for entry in due(&store.queued(webhooks).await?, now) {
        sent += usize::from(matches!(attempt.make(entry).await?, Attempted::Sent));
    }
    Ok(sent)
}

struct Sender {
    term: Arc<Term>,
    webhooks: bool,
    attempts: JoinSet<(Queued, Result<Attempted>)>,
    /// The addresses with an attempt under way.
    busy: HashSet<String>,
    /// Attempts in a row that the server took nothing from, and when to try it again.
    channel_failures: i64,
    paused_until: Instant,
    has_sent: bool,
}

impl Sender {
    fn start(&mut self, entry: &Queued) {
        let (term, entry) = (Arc::clone(&self.term), entry.clone());
        self.busy.insert(entry.address.clone());
        lock(&term.robot.health).deliveries.begin(&entry, self.webhooks);
        self.attempts.spawn(async move {
            let (robot, holder, stop) = (&term.robot, &term.holder, &term.has_ended);
            let attempt = Attempt {
                store: &robot.store,
                holder,
                config: &robot.setup().config,
                stop,
                clock: &Time::now,
            };
            let attempted = attempt.make(&entry).await;
            (entry, attempted)
        });
    }

    /// Waits for any attempt to end. Returns false if none is under way.
    async fn finish_one(&mut self) -> bool {
        let Some(joined) = self.attempts.join_next().await else { return false };
        let (entry, attempted) = joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        self.busy.remove(&entry.address);
        let robot = &self.term.robot;
        match &attempted {
            Ok(Attempted::Sent) => {
                self.has_sent = true;
                self.channel_failures = 0;
            }
            Ok(Attempted::Failed(failure)) if failure.obstacle == Obstacle::Channel => {
                self.channel_failures += 1;
                self.paused_until =
                    Instant::now() + backoff(self.channel_failures - 1).min(LONGEST_CHANNEL_BACKOFF);
            }
            // The report may have to be planned again.
            Ok(Attempted::NotTried | Attempted::GivenUp) if entry.kind.is_about_incidents() => {
                self.term.has_news.notify_one()
            }
            Ok(_) => {}
            Err(error) => tracing::debug!("the outbox cannot be updated: {error:#}"),
        }
        let has_ops = robot.setup().config.ops.addresses().next().is_some();
        lock(&robot.health).deliveries.end(&entry, attempted, has_ops);
        true
    }

    async fn round(&mut self) -> Result<()> {
        let mut passed_over = self.busy.clone();
        let queued = self.term.robot.store.queued(self.webhooks).await?;
        lock(&self.term.robot.health).deliveries.keep_only(&queued, self.webhooks);
        let mut due = due(&queued, Time::now());
        if self.channel_failures > 0 {
            // What looks like the server's trouble may be one recipient's, so each gets a turn.
            due.sort_by_key(|entry| entry.next_attempt_at);
        }
        for entry in due {
            let must_wait = self.paused_until > Instant::now() || self.attempts.len() >= MOST_AT_ONCE;
            if must_wait || self.term.has_ended.is_cancelled() {
                break;
            } else if passed_over.insert(entry.address.clone()) {
                self.start(entry);
                let its_end =
                    async { while self.busy.contains(&entry.address) && self.finish_one().await {} };
                tokio::time::timeout(PATIENCE, its_end).await.ok();
            }
        }
        Ok(())
    }

    /// Until there may be more to do.
    async fn rest(&mut self) {
        let term = Arc::clone(&self.term);
        let has_outgoing = if self.webhooks { &term.has_webhooks } else { &term.has_mail };
        match std::mem::take(&mut self.has_sent) {
            true if self.webhooks => {
                term.has_ended.run_until_cancelled(tokio::time::sleep(WEBHOOK_SPACING)).await;
            }
            true => {}
            false => tokio::select! {
                true = self.finish_one() => {}
                () = has_outgoing.notified() => {}
                () = term.has_ended.cancelled() => {}
                () = tokio::time::sleep(Duration::from_secs(1)) => {}
            },
        }
    }
}

/// Mail and webhooks each have a task, so that neither holds up the other.
pub(super) async fn run(term: Arc<Term>, webhooks: bool) {
    let mut sender = Sender {
        term: Arc::clone(&term),
        webhooks,
        attempts: JoinSet::new(),
        busy: HashSet::new(),
        channel_failures: 0,
        paused_until: Instant::now(),
        has_sent: false,
    };
    let trouble = if webhooks { Trouble::WebhookOutbox } else { Trouble::MailOutbox };
    while !term.has_ended.is_cancelled() {
        let round = sender.round().await;
        lock(&term.robot.health).note(trouble, round.is_err_and(|error| !error.is::<LeaseLost>()));
        let news = lock(&term.robot.health).deliveries.take_news();
        if let Some((what, detail)) = news {
            term.robot.own_failure(&what, detail);
        }
        sender.rest().await;
    }
    while sender.finish_one().await {}
}
