//! The decision to send: a pure function of the ledger and the time, which also says why it waits.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;

use super::clearance::{Standing, room_at, standing};
use super::{Channel, Clearance, Item, Ledger, Letter, News, Preferences, Recipient, Report, Told};
use crate::config::{Config, Mail};
use crate::model::{Agency, Blame, Doubt, Ending, Incident, IncidentId, IncidentState, Notice, Time, Topic};

const NEVER_PASSED: &str = "the feed has never passed, so the fault may be in our configuration";

#[derive(Default)]
pub struct Plan {
    pub reports: Vec<Report>,
    /// For each open incident that its agency has not heard of, the reason.
    pub waiting: BTreeMap<IncidentId, String>,
    /// The keys of the notices that are dealt with.
    pub notices_done: Vec<String>,
    /// Whether the daily limit keeps everything from every one of ops.
    pub ops_are_at_limit: bool,
    /// When to plan again if nothing changes.
    pub next: Option<Time>,
}

/// Someone who may be written to.
pub struct Addressee {
    pub recipient: Recipient,
    pub preferences: Preferences,
    /// A contact who has not been asked yet.
    pub is_stranger: bool,
}

/// The readers of one agency's reports, or of ops'.
pub fn addressees(config: &Config, ledger: &Ledger, agency: Option<&Agency>) -> Vec<Addressee> {
    let channel = if config.mail.smtp.is_some() { Channel::Smtp } else { Channel::File };
    let listed: Vec<_> = match agency {
        Some(agency) => {
            agency.subscribers.iter().chain(&agency.contacts).unique().map(|it| (it, channel)).collect()
        }
        None => {
            let webhooks = config.ops.webhooks.iter().map(|webhook| (&webhook.name, Channel::Webhook));
            config.ops.emails.iter().map(|address| (address, channel)).chain(webhooks).collect()
        }
    };
    let addressee = |(address, channel): (&String, Channel)| {
        let recipient =
            Recipient { agency: agency.map(|it| it.id.clone()), address: address.clone(), channel };
        match standing(config, ledger, agency, &recipient) {
            Standing::Subscriber(preferences) => {
                Some(Addressee { recipient, preferences, is_stranger: false })
            }
            // Their one report is on its way.
            Standing::Stranger(_) if ledger.queued.contains(&recipient.key()) => None,
            Standing::Stranger(preferences) => Some(Addressee { recipient, preferences, is_stranger: true }),
            Standing::Asked | Standing::Barred(_) => None,
        }
    };
    listed.into_iter().filter_map(addressee).collect()
}

/// From `first_reminder` at a rank of 100,000 to 72 times that at 100, evenly on a log scale.
fn first_reminder(mail: &Mail, rank: u64) -> Duration {
    let lowness = (5.0 - (rank.max(1) as f64).log10()).clamp(0.0, 3.0) / 3.0;
    mail.first_reminder.mul_f64(72f64.powf(lowness))
}

pub fn plan(config: &Config, ledger: &Ledger, now: Time) -> Plan {
    let mut planner = Planner { config, ledger, now, spent: ledger.spent.clone(), plan: Plan::default() };
    let ranked: Vec<_> = ledger.incidents.values().sorted_by(|a, b| Incident::by_rank(a, b)).collect();
    let (own_failures, changes): (Vec<_>, Vec<_>) =
        ledger.notices.iter().partition(|it| matches!(it.topic, Topic::OwnFailure { .. }));
    let theirs = ranked.iter().copied().filter(|incident| incident.blame == Blame::Agency);
    let mut by_agency = theirs.into_group_map_by(|incident| incident.agency.as_str());

    // An address that serves several agencies spends its daily limit on the most riders.
    let rank = |agency: &Agency| by_agency.get(agency.id.as_str()).map(|incidents| incidents[0].rank());
    let concerned = config.agencies.iter().filter(|agency| !changes.is_empty() || rank(agency).is_some());
    for agency in concerned.sorted_by_key(|agency| std::cmp::Reverse(rank(agency))) {
        let incidents = by_agency.remove(agency.id.as_str()).unwrap_or_default();
        let is_theirs =
            |it: &&Notice| matches!(&it.topic, Topic::ScheduleChange { agency: id, .. } if *id == agency.id);
        let notices: Vec<_> = changes.iter().copied().filter(is_theirs).collect();
        if !incidents.is_empty() || !notices.is_empty() {
            planner.tell_agency(agency, &incidents, &notices);
        }
    }
    let ops = addressees(config, ledger, None);
    let is_at_limit = |it: &Addressee| {
        let spent = ledger.spent.get(&it.recipient.allowance_key());
        spent.and_then(|spent| room_at(config, &it.recipient, spent)).is_some_and(|at| now < at)
    };
    planner.plan.ops_are_at_limit = !ops.is_empty() && ops.iter().all(is_at_limit);
    for addressee in ops {
        planner.tell(&addressee, &ranked);
        planner.pass_on(&addressee, &own_failures);
    }
    planner.plan.notices_done = ledger.notices.iter().map(|notice| notice.key.clone()).collect();
    planner.plan
}

struct Planner<'a> {
    config: &'a Config,
    ledger: &'a Ledger,
    now: Time,
    /// As in the ledger, with the reports planned so far.
    spent: BTreeMap<String, Vec<Time>>,
    plan: Plan,
}

impl Planner<'_> {
    fn wake_at(&mut self, time: Time) {
        self.plan.next = Some(self.plan.next.map_or(time, |next| next.min(time)));
    }

    fn tell_agency(&mut self, agency: &Agency, incidents: &[&Incident], notices: &[&Notice]) {
        let addressees = addressees(self.config, self.ledger, Some(agency));

        let mut delay = None;
        for addressee in &addressees {
            delay = self.tell(addressee, incidents).or(delay);
            if !addressee.is_stranger {
                self.pass_on(addressee, notices);
            }
        }
        for incident in incidents.iter().filter(|incident| incident.is_open()) {
            let about_it = self
                .ledger
                .told
                .range((incident.id.clone(), String::new())..)
                .take_while(|((id, _), _)| *id == incident.id);
            let has_heard = about_it
                .into_iter()
                .any(|(_, told)| told.recipient.agency.is_some() && !told.ended && !told.was_refused);
            let is_hearing =
                |report: &Report| report.items.iter().any(|item| item.incident.id == incident.id);
            if has_heard || self.plan.reports.iter().rev().take(2 * addressees.len()).any(is_hearing) {
                continue;
            }
            let was_refused = addressees.iter().any(|it| {
                self.ledger
                    .told
                    .get(&(incident.id.clone(), it.recipient.key()))
                    .is_some_and(|told| told.was_refused)
            });
            let reason = self
                .hold(incident)
                .or_else(|| self.hold_for_ops(incident).map(str::to_owned))
                .unwrap_or_else(|| {
                    if agency.contacts.is_empty() && agency.subscribers.is_empty() {
                    "the agency has no contacts or subscribers"
                } else if addressees.is_empty() {
                    "no recipient: each contact has had their one report, has unsubscribed, or is suspended"
                } else if !incident.proof.has_passed && addressees.iter().all(|addressee| addressee.is_stranger) {
                    NEVER_PASSED
                } else if !addressees.iter().any(|addressee| addressee.preferences.concerns(incident)) {
                    "no subscriber has chosen these routes, or incidents at all"
                } else if was_refused {
                    "the mail server refused the report; another follows when a reminder is due"
                } else {
                    delay.unwrap_or("other incidents may follow in a moment")
                }
                .to_owned()
                });
            self.plan.waiting.insert(incident.id.clone(), reason);
        }
    }

    /// Why nobody is to hear of an open incident for now.
    fn hold(&mut self, incident: &Incident) -> Option<String> {
        if let Some(silence) = self.ledger.silences.iter().find(|silence| silence.covers(incident, self.now))
        {
            self.wake_at(silence.until);
            Some(format!("silenced until {}: {}", silence.until, silence.reason))
        } else if !incident.proof.seen_in_service {
            Some("the fault has only been seen outside service hours".to_owned())
        } else {
            match incident.proof.doubt? {
                Doubt::Restarted => Some("the fault has not been seen since the robot restarted".to_owned()),
                Doubt::OurNetwork | Doubt::OurCopy => {
                    Some("a fault of our own keeps this one from being confirmed".to_owned())
                }
                Doubt::NoWitness => None,
            }
        }
    }

    /// Why ops must look at an incident before its agency hears of it. With no ops, there is nobody to wait for.
    fn hold_for_ops(&self, incident: &Incident) -> Option<&'static str> {
        if self.config.ops.addresses().next().is_none() {
            None
        } else if incident.proof.doubt == Some(Doubt::NoWitness) {
            Some("nothing can show that our own network works; set `connectivity_check`")
        } else {
            (!incident.proof.has_passed && !self.ledger.trusts_unproven_feeds).then_some(NEVER_PASSED)
        }
    }

    /// What there is to say to a reader about an incident, and from when it may be said.
    fn news(
        &mut self,
        addressee: &Addressee,
        incident: &Incident,
        told: Option<&Told>,
    ) -> Option<(News, Time)> {
        let mail = &self.config.mail;
        let following = told.filter(|told| !told.ended);
        if let Some(closed_at) = incident.closed_at() {
            return (following.is_some_and(|told| !told.was_refused)
                && !addressee.is_stranger
                && incident.ending() == Some(Ending::Fixed)
                && addressee.preferences.incidents)
                .then_some((News::Closed, closed_at + mail.group_wait));
        }
        if !addressee.preferences.concerns(incident)
            || (addressee.is_stranger && !incident.proof.has_passed)
            || (addressee.recipient.agency.is_some()
                && following.is_none()
                && self.hold_for_ops(incident).is_some())
            || self.hold(incident).is_some()
        {
            return None;
        }
        let next_reminder = |told: &Told| {
            told.at + first_reminder(mail, incident.rank()).saturating_mul(1 << told.reminders.min(20))
        };
        let (news, ready) = match following {
            None => (News::Opened, incident.episode.opened_at + mail.group_wait),
            Some(told) if told.was_refused => (News::Opened, next_reminder(told)),
            Some(told) if incident.changed_at > told.at && incident.state == IncidentState::Failing => {
                (News::Changed, incident.changed_at + mail.group_wait)
            }
            Some(told) if incident.impact.share >= 2.0 * told.share && incident.impact.share > 0.0 => {
                (News::Worse, incident.impact.worsened_at + mail.group_wait)
            }
            Some(_)
                if incident.state != IncidentState::Failing
                    || self.ledger.acknowledgements.contains_key(&incident.id) =>
            {
                return None;
            }
            Some(told) => (News::Reminder, next_reminder(told)),
        };
        Some((news, told.map_or(ready, |told| ready.max(told.at + mail.min_gap))))
    }

    /// Plans the reader's report, if one is due. Returns the reason for any delay that is worth naming.
    fn tell(&mut self, addressee: &Addressee, incidents: &[&Incident]) -> Option<&'static str> {
        let (key, now, mail) = (addressee.recipient.key(), self.now, &self.config.mail);
        let last_sent = self.ledger.sent.get(&key).and_then(|times| times.last().copied());
        let (mut items, mut also_open, mut due) = (Vec::new(), Vec::new(), None::<Time>);
        for &incident in incidents {
            let told = self.ledger.told.get(&(incident.id.clone(), key.clone()));
            let news = self.news(addressee, incident, told);
            if let Some((news, ready)) = news {
                // Reminders of many incidents must not add up to a stream.
                let alone = match last_sent {
                    Some(last) if news == News::Reminder => ready.max(last + mail.first_reminder),
                    _ => ready,
                };
                due = Some(due.map_or(alone, |due| due.min(alone)));
            }
            let may_join = |(news, ready): &(News, Time)| match news {
                News::Reminder => *ready <= now,
                News::Opened if told.is_some_and(|told| told.was_refused) => *ready <= now,
                _ => *news == News::Closed || told.is_none_or(|told| told.at + mail.min_gap <= now),
            };
            match news.filter(may_join) {
                Some((news, _)) => items.push((incident, news, told)),
                None if incident.is_open() && told.is_some_and(|told| !told.ended) => {
                    also_open.push(incident)
                }
                None => {}
            }
        }
        if now < due? {
            self.wake_at(due?);
            return None;
        } else if items.is_empty() {
            return None;
        }
        let report = Report {
            at: now,
            recipient: addressee.recipient.clone(),
            items: items
                .into_iter()
                .map(|(it, news, told)| Item { incident: it.clone(), news, earlier: told.cloned() })
                .collect(),
            also_open: also_open.into_iter().cloned().collect(),
            notices: Vec::new(),
            invites: addressee.is_stranger,
        };
        let spent = self.spent.entry(report.recipient.allowance_key()).or_default();
        let letter =
            Letter { recipient: &report.recipient, kind: report.kind(), envelope: &report.envelope() };
        match letter.clearance(self.config, self.ledger, spent, now) {
            Clearance::Go => {
                spent.push(now);
                self.plan.reports.push(report);
                None
            }
            Clearance::Wait { until, reason } => {
                self.wake_at(until);
                Some(reason)
            }
            Clearance::Never(reason) => Some(reason),
        }
    }

    /// A notice does not go out of date, so it is queued at once, and waits in the outbox if it must.
    fn pass_on(&mut self, addressee: &Addressee, notices: &[&Notice]) {
        if !notices.is_empty() {
            self.plan.reports.push(Report {
                at: self.now,
                recipient: addressee.recipient.clone(),
                items: Vec::new(),
                also_open: Vec::new(),
                notices: notices.iter().copied().cloned().collect(),
                invites: false,
            });
        }
    }
}
