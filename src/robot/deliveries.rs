//! Whether reports are getting out: which addresses are stuck, when ops must hear, and when nobody can.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use itertools::Itertools;
use tokio::time::Instant;

use super::attempt::Attempted;
use crate::config::Ops;
use crate::deliver::Obstacle;
use crate::store::Queued;

/// Ops are told first. If that gets through, one stuck address is no longer a fault of the whole robot.
const TELL_AFTER: Duration = Duration::from_secs(75);
const UNHEALTHY_AFTER: Duration = Duration::from_secs(100);
const NEWS_EVERY: Duration = Duration::from_mins(1);
/// So many stuck mailboxes are our fault, though others get their mail.
const MANY: usize = 3;

#[derive(Default)]
pub(super) struct Deliveries {
    /// By address: those whose latest attempt has not succeeded, or not yet.
    stuck: BTreeMap<String, Stuck>,
    mail_accepted_at: Option<Instant>,
    told_at: Option<Instant>,
}

struct Stuck {
    since: Instant,
    /// The message that failed last, or is under way.
    report: String,
    is_webhook: bool,
    obstacle: Option<Obstacle>,
    detail: String,
    has_been_named: bool,
}

impl Stuck {
    /// Nothing is left in the outbox to show it, so this lasts until a message gets through.
    fn is_refused(&self) -> bool {
        matches!(self.obstacle, Some(Obstacle::Address | Obstacle::Message))
    }
}

impl Deliveries {
    pub fn begin(&mut self, entry: &Queued, is_webhook: bool) {
        self.stuck.entry(entry.address.clone()).or_insert_with(|| Stuck {
            since: Instant::now(),
            report: entry.id.clone(),
            is_webhook,
            obstacle: None,
            detail: "no answer yet".to_owned(),
            has_been_named: false,
        });
    }

    pub fn end(&mut self, entry: &Queued, attempted: anyhow::Result<Attempted>, has_ops: bool) {
        let Some(mut stuck) = self.stuck.remove(&entry.address) else { return };
        match attempted {
            Ok(Attempted::Sent) if stuck.is_webhook => return,
            Ok(Attempted::Sent) => {
                self.mail_accepted_at = Some(Instant::now());
                return;
            }
            Ok(Attempted::GivenUp) => stuck.obstacle = Some(Obstacle::Message),
            Ok(Attempted::NotTried) if stuck.report == entry.id => return,
            Ok(Attempted::NotTried) => {}
            Ok(Attempted::Failed(failure)) => {
                if failure.obstacle == Obstacle::Channel && self.mail_accepted_at > Some(stuck.since) {
                    stuck.since = Instant::now();
                }
                stuck.report.clone_from(&entry.id);
                stuck.obstacle = Some(failure.obstacle);
                stuck.detail = failure.detail;
            }
            Err(_) => stuck.detail = "the outbox cannot be updated".to_owned(),
        }
        // Ops get a notice of each refusal; if they cannot, they are stuck themselves.
        if !(stuck.is_refused() && has_ops && entry.is_to_agency()) {
            self.stuck.insert(entry.address.clone(), stuck);
        }
    }

    /// Forgets the addresses for which nothing is being tried any more.
    pub fn keep_only(&mut self, queued: &[Queued], webhooks: bool) {
        let waiting: HashSet<_> = queued.iter().map(|it| &it.id).collect();
        self.stuck
            .retain(|_, it| it.is_webhook != webhooks || it.is_refused() || waiting.contains(&it.report));
    }

    /// A notice for ops, if some address has been stuck for long and they have not had its name.
    pub fn take_news(&mut self) -> Option<(String, String)> {
        if self.told_at.is_some_and(|at| at.elapsed() < NEWS_EVERY) {
            return None;
        }
        let is_news = |it: &Stuck| !it.has_been_named && !it.is_refused() && it.since.elapsed() >= TELL_AFTER;
        let mut news: Vec<_> = self.stuck.iter_mut().filter(|(_, it)| is_news(it)).collect();
        let what = match news.first()? {
            (_, Stuck { obstacle: Some(Obstacle::Channel), .. }) => "Mail is not getting through".to_owned(),
            (address, _) => format!("Reports to {address} are not getting through"),
        };
        let detail =
            news.iter().take(5).map(|(address, it)| format!("To {address}: {}.", it.detail)).join(" ");
        news.iter_mut().for_each(|(_, it)| it.has_been_named = true);
        self.told_at = Some(Instant::now());
        Some((what, format!("{detail} They are tried again.")))
    }

    pub fn problem(&self, ops: &Ops) -> Option<&'static str> {
        let is_lasting = |it: &&Stuck| it.since.elapsed() >= UNHEALTHY_AFTER;
        // Of a refusal, ops get a notice, unless there are none.
        let counts = |it: &&Stuck| !it.is_webhook && (!it.is_refused() || ops.addresses().next().is_none());
        let mail = || self.stuck.values().filter(counts).filter(is_lasting);
        let mut of_ops = ops.addresses().map(|address| self.stuck.get(address).filter(is_lasting)).peekable();
        if mail().any(|it| self.mail_accepted_at < Some(it.since)) || mail().count() >= MANY {
            Some("mail cannot leave")
        } else {
            (of_ops.peek().is_some() && of_ops.all(|stuck| stuck.is_some()))
                .then_some("no report can reach ops")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::deliver::Undelivered;
    use crate::model::Time;
    use crate::notify::ReportKind;

    const OPS: &str = "ops@app.example";
    const LATER: Option<Obstacle> = Some(Obstacle::Later(Duration::ZERO));

    fn attempt(deliveries: &mut Deliveries, address: &str, obstacle: Option<Obstacle>) {
        let entry = Queued {
            id: String::new(),
            recipient: format!("Smtp/{}/{address}", if address == OPS { "" } else { "town" }),
            address: address.to_owned(),
            kind: ReportKind::Opened,
            rank: 0,
            attempts: 0,
            next_attempt_at: Time::default(),
        };
        deliveries.begin(&entry, false);
        let failed = |obstacle| Attempted::Failed(Undelivered { obstacle, detail: "no".to_owned() });
        deliveries.end(&entry, Ok(obstacle.map_or(Attempted::Sent, failed)), true);
    }

    /// The problem some minutes after these attempts, which are a second apart.
    async fn problem_after(attempts: &[(&str, Option<Obstacle>)]) -> Option<&'static str> {
        let yaml = format!("ops: {{ emails: {OPS} }}\nagencies: [{{ id: town, alerts: a.pb }}]");
        let ops = Config::parse(&yaml, "feeds.yaml".as_ref(), &|_| None).unwrap().ops;
        let mut deliveries = Deliveries::default();
        for (address, obstacle) in attempts {
            attempt(&mut deliveries, address, *obstacle);
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        assert_eq!(deliveries.problem(&ops), None, "a moment's failure is none");
        tokio::time::advance(UNHEALTHY_AFTER).await;
        deliveries.problem(&ops)
    }

    #[tokio::test(start_paused = true)]
    async fn the_robot_is_unhealthy_when_mail_cannot_leave_or_ops_cannot_be_told() {
        let (no_mail, no_ops) = (Some("mail cannot leave"), Some("no report can reach ops"));
        assert_eq!(problem_after(&[(OPS, None), ("a@", Some(Obstacle::Channel))]).await, no_mail);
        assert_eq!(problem_after(&[("a@", LATER), (OPS, None)]).await, None);
        assert_eq!(
            problem_after(&[("a@", LATER), (OPS, None), ("a@", Some(Obstacle::Channel))]).await,
            no_mail
        );
        assert_eq!(problem_after(&[("a@", LATER), ("b@", LATER), ("c@", LATER), (OPS, None)]).await, no_mail);
        assert_eq!(problem_after(&[(OPS, Some(Obstacle::Address)), ("a@", None)]).await, no_ops);
        assert_eq!(problem_after(&[(OPS, Some(Obstacle::Message)), (OPS, None)]).await, None);
        assert_eq!(problem_after(&[("a@", Some(Obstacle::Message))]).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn ops_hear_once_of_an_address_that_stays_stuck() {
        let mut deliveries = Deliveries::default();
        attempt(&mut deliveries, "a@town.example", LATER);
        assert_eq!(deliveries.take_news(), None);
        tokio::time::advance(TELL_AFTER).await;
        assert_eq!(deliveries.take_news().unwrap().0, "Reports to a@town.example are not getting through");
        tokio::time::advance(TELL_AFTER).await;
        assert_eq!(deliveries.take_news(), None);
    }
}
