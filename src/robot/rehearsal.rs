//! The robot in virtual time: the same watches and the same planning, with nothing stored or sent.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::Serialize;

use crate::config::Config;
use crate::model::{Failure, FeedIndex, Incident, Time};
use crate::notify::{Ledger, Report, ReportKind, plan};
use crate::schedule::Schedule;
use crate::watch::{Effect, Event, Watch};

/// Stands in for one agency's schedule servers and for our disk.
pub trait Schedules {
    fn download(&mut self, feed: FeedIndex, now: Time) -> Result<Arc<Schedule>, Failure>;
    fn load(&mut self, feed: FeedIndex, hash: &str) -> Option<Arc<Schedule>>;
}

/// The event of downloading a schedule now.
pub fn download(watch: &Watch, schedules: &mut dyn Schedules, feed: FeedIndex, now: Time) -> Event {
    let is_new =
        |schedule: &Arc<Schedule>| watch.published(feed).is_none_or(|version| version.hash != schedule.hash);
    Event::schedule_read(feed, schedules.download(feed, now).map(|it| Some(it).filter(is_new)))
}

/// Handles an event, and at once whatever the watch then asks of `schedules`. Returns the other effects.
pub fn play(watch: &mut Watch, schedules: &mut dyn Schedules, event: Event, now: Time) -> Vec<Effect> {
    let (mut events, mut rest) = (VecDeque::from([event]), Vec::new());
    // A version that cannot be loaded is downloaded again, which must not go on for ever.
    for _ in 0..32 {
        let Some(event) = events.pop_front() else { break };
        for effect in watch.handle(event, now) {
            match effect {
                Effect::LoadVersion { feed, hash } => events.push_back(Event::VersionLoaded {
                    feed,
                    schedule: schedules.load(feed, &hash),
                    hash,
                }),
                Effect::FetchNow { feed }
                    if watch.agency()[feed].kind == crate::model::FeedKind::Schedule =>
                {
                    events.push_back(download(watch, schedules, feed, now));
                }
                other => rest.push(other),
            }
        }
    }
    rest
}

/// A report that would have been queued.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sent {
    pub at: Time,
    /// `agency` or `ops`.
    pub to: &'static str,
    #[serde(rename = "type")]
    pub kind: ReportKind,
    pub agency: Option<String>,
    pub address: String,
    pub incidents: Vec<String>,
}

/// Stands in for the store and the reporter.
pub struct VirtualReporter<'a> {
    config: &'a Config,
    pub ledger: Ledger,
    /// Each in its latest state, by id.
    pub incidents: BTreeMap<String, Incident>,
    pub reports: Vec<Sent>,
    /// The last reason for which each incident's report waited, while it did.
    pub waiting: BTreeMap<String, String>,
    next_plan: Option<Time>,
    /// Told of each report, for rendering it.
    pub on_report: Box<dyn FnMut(&Report) + Send + 'a>,
}

impl<'a> VirtualReporter<'a> {
    pub fn new(config: &'a Config) -> Self {
        let (ledger, incidents, reports, waiting) = Default::default();
        Self { config, ledger, incidents, reports, waiting, next_plan: None, on_report: Box::new(|_| {}) }
    }

    /// Takes in what happened at `now`, after sending what was due before.
    pub fn absorb(&mut self, effects: impl IntoIterator<Item = Effect>, now: Time) {
        self.advance(now);
        for effect in effects {
            match effect {
                Effect::Incident(incident, _) => {
                    self.incidents.insert(incident.id.clone(), (*incident).clone());
                    self.ledger.incidents.insert(incident.id.clone(), *incident);
                }
                Effect::Notice(notice) => self.ledger.notices.push(notice),
                _ => continue,
            }
            self.next_plan = Some(now);
        }
    }

    /// Sends what falls due up to `until`.
    pub fn advance(&mut self, until: Time) {
        while let Some(now) = self.next_plan.filter(|next| *next <= until) {
            let plan = plan(self.config, &self.ledger, now);
            for report in &plan.reports {
                (self.on_report)(report);
                self.ledger.record(report, &self.reports.len().to_string());
                let incidents: Vec<_> = report.items.iter().map(|item| item.incident.id.clone()).collect();
                let agency = report.recipient.agency.clone();
                if agency.is_some() {
                    self.waiting.retain(|id, _| !incidents.contains(id));
                }
                let to = if agency.is_some() { "agency" } else { "ops" };
                self.reports.push(Sent {
                    at: now,
                    to,
                    kind: report.kind(),
                    agency,
                    address: report.recipient.address.clone(),
                    incidents,
                });
            }
            self.waiting.extend(plan.waiting);
            self.ledger.notices.clear();
            self.forget_the_past(now);
            // A report starts the clock of its reminder.
            self.next_plan = if plan.reports.is_empty() {
                plan.next
            } else {
                Some(now + std::time::Duration::from_millis(1))
            };
        }
    }

    fn forget_the_past(&mut self, now: Time) {
        let Ledger { incidents, told, .. } = &mut self.ledger;
        let before = incidents.len();
        incidents.retain(|_, incident| {
            incident.closed_at().is_none_or(|at| now.since(at) < Ledger::CLOSING_IS_NEWS)
        });
        if incidents.len() < before {
            told.retain(|(id, _), _| incidents.contains_key(id));
        }
    }
}
