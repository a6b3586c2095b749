//! The reporter in virtual time: the same planning, with nothing stored or sent.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::config::Config;
use crate::model::{AgencyId, Incident, IncidentId, Time};
use crate::notify::{Ledger, Party, Report, ReportKind, plan};
use crate::watch::Effect;

/// A report that would have been queued.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sent {
    pub at: Time,
    pub to: Party,
    #[serde(rename = "type")]
    pub kind: ReportKind,
    pub agency: Option<AgencyId>,
    pub address: String,
    pub incidents: Vec<IncidentId>,
}

/// Stands in for the store and the reporter.
pub struct VirtualReporter<'a> {
    config: &'a Config,
    pub ledger: Ledger,
    /// Each in its latest state, by id.
    pub incidents: BTreeMap<IncidentId, Incident>,
    pub reports: Vec<Sent>,
    /// The last reason for which each incident's report waited, while it did.
    pub waiting: BTreeMap<IncidentId, String>,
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
            self.ledger.outages.extend(plan.outages);
            self.ledger.silences.extend(plan.silences);
            for report in &plan.reports {
                (self.on_report)(report);
                self.ledger.apply(report, report.changes(&self.ledger, &self.reports.len().to_string()));
                let incidents: Vec<_> = report.items.iter().map(|item| item.incident.id.clone()).collect();
                let (agency, to) = (report.recipient.agency.clone(), report.recipient.party());
                if to == Party::Agency {
                    self.waiting.retain(|id, _| !incidents.contains(id));
                }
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
        let Ledger { incidents, told, outages, silences, .. } = &mut self.ledger;
        silences.retain(|silence| now < silence.until);
        let before = incidents.len();
        incidents.retain(|_, incident| {
            incident.closed_at().is_none_or(|at| now.since(at) < Ledger::CLOSING_IS_NEWS)
        });
        if incidents.len() < before {
            told.retain(|(id, _), _| incidents.contains_key(id));
            outages.retain(|id, _| incidents.contains_key(id));
        }
    }
}
