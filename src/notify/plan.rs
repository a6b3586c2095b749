//! The decision to send: a pure function of the ledger and the time, which also says why it waits.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Channel, Consent, Ledger, Preferences, Recipient, Told};
use crate::config::{Config, Mail};
use crate::model::{Agency, Blame, Doubt, Ending, Incident, IncidentId, IncidentState, Notice, Time, Topic};

const NEVER_PASSED: &str = "the feed has never passed, so the fault may be in our configuration";

pub(super) const DAY: Duration = Duration::from_hours(24);

#[derive(Default)]
pub struct Plan {
    pub reports: Vec<Report>,
    /// For each open incident that its agency has not heard of, the reason.
    pub waiting: BTreeMap<IncidentId, String>,
    /// The keys of the notices that are dealt with.
    pub notices_done: Vec<String>,
    /// When to plan again if nothing changes.
    pub next: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub at: Time,
    pub recipient: Recipient,
    /// The news, ranked.
    pub items: Vec<Item>,
    /// The recipient's other open incidents, ranked.
    pub also_open: Vec<Incident>,
    pub notices: Vec<Notice>,
    /// A contact's one report, which asks whether they want more.
    pub invites: bool,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub incident: Incident,
    pub news: News,
    pub earlier: Option<Told>,
}

/// The most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum News {
    Opened,
    /// It has a new root cause.
    Changed,
    Worse,
    Closed,
    Reminder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReportKind {
    Opened,
    Changed,
    Worse,
    Closed,
    Reminder,
    Notice,
    Digest,
    Test,
}

impl std::fmt::Display for ReportKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl From<News> for ReportKind {
    fn from(news: News) -> Self {
        match news {
            News::Opened => Self::Opened,
            News::Changed => Self::Changed,
            News::Worse => Self::Worse,
            News::Closed => Self::Closed,
            News::Reminder => Self::Reminder,
        }
    }
}

impl Report {
    /// The item that the subject is about.
    pub fn lead(&self) -> Option<&Item> {
        self.items.iter().min_by_key(|item| item.news)
    }

    pub fn kind(&self) -> ReportKind {
        self.lead().map_or(ReportKind::Notice, |item| item.news.into())
    }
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
    let addressee = |address: &String, channel, preferences, is_stranger| {
        let recipient =
            Recipient { agency: agency.map(|it| it.id.clone()), address: address.clone(), channel };
        (!ledger.suspended.contains(address)).then_some(Addressee { recipient, preferences, is_stranger })
    };
    let Some(agency) = agency else {
        let emails = config.ops.emails.iter().map(|address| (address, channel));
        let all = emails.chain(config.ops.webhooks.iter().map(|webhook| (&webhook.name, Channel::Webhook)));
        return all
            .filter_map(|(address, channel)| addressee(address, channel, Preferences::usual(true), false))
            .collect();
    };
    let listed = agency.subscribers.iter().chain(&agency.contacts).unique();
    let consenting = |address: &String| {
        let subscription =
            ledger.subscriptions.get(&(agency.id.clone(), address.clone())).cloned().unwrap_or_default();
        let is_stranger = match subscription.consent {
            Some(Consent::Unsubscribed) => return None,
            Some(Consent::Subscribed) => false,
            _ if agency.subscribers.contains(address) => false,
            None => true,
            Some(Consent::InvitedOnFile) if channel == Channel::Smtp => true,
            Some(Consent::Invited | Consent::InvitedOnFile) => return None,
        };
        addressee(
            address,
            channel,
            subscription.preferences.unwrap_or(Preferences::usual(agency.digest)),
            is_stranger,
        )
    };
    listed.filter_map(consenting).collect()
}

/// From `first_reminder` at a rank of 100,000 to 72 times that at 100, evenly on a log scale.
fn first_reminder(mail: &Mail, rank: u64) -> Duration {
    let lowness = (5.0 - (rank.max(1) as f64).log10()).clamp(0.0, 3.0) / 3.0;
    mail.first_reminder.mul_f64(72f64.powf(lowness))
}

pub fn plan(config: &Config, ledger: &Ledger, now: Time) -> Plan {
    let mut planner = Planner { config, ledger, now, plan: Plan::default() };
    let ranked: Vec<_> = ledger.incidents.values().sorted_by(|a, b| Incident::by_rank(a, b)).collect();
    let (own_failures, changes): (Vec<_>, Vec<_>) =
        ledger.notices.iter().partition(|it| matches!(it.topic, Topic::OwnFailure { .. }));
    let theirs = ranked.iter().copied().filter(|incident| incident.blame == Blame::Agency);
    let mut by_agency = theirs.into_group_map_by(|incident| incident.agency.as_str());

    for agency in &config.agencies {
        if by_agency.is_empty() && changes.is_empty() {
            break;
        }
        let incidents = by_agency.remove(agency.id.as_str()).unwrap_or_default();
        let is_theirs =
            |it: &&Notice| matches!(&it.topic, Topic::ScheduleChange { agency: id, .. } if *id == agency.id);
        let notices: Vec<_> = changes.iter().copied().filter(is_theirs).collect();
        if !incidents.is_empty() || !notices.is_empty() {
            planner.tell_agency(agency, &incidents, &notices);
        }
    }
    for addressee in addressees(config, ledger, None) {
        planner.tell(&addressee, &ranked, config.ops.daily_limit);
        planner.pass_on(&addressee, &own_failures, config.ops.daily_limit);
    }
    planner.plan.notices_done = ledger.notices.iter().map(|notice| notice.key.clone()).collect();
    planner.plan
}

struct Planner<'a> {
    config: &'a Config,
    ledger: &'a Ledger,
    now: Time,
    plan: Plan,
}

impl Planner<'_> {
    fn wake_at(&mut self, time: Time) {
        self.plan.next = Some(self.plan.next.map_or(time, |next| next.min(time)));
    }

    fn tell_agency(&mut self, agency: &Agency, incidents: &[&Incident], notices: &[&Notice]) {
        let addressees = addressees(self.config, self.ledger, Some(agency));
        let limit = self.config.mail.daily_limit;
        let mut delay = None;
        for addressee in &addressees {
            delay = self.tell(addressee, incidents, limit).or(delay);
            if !addressee.is_stranger {
                self.pass_on(addressee, notices, limit);
            }
        }
        for incident in incidents.iter().filter(|incident| incident.is_open()) {
            let about_it = self
                .ledger
                .told
                .range((incident.id.clone(), String::new())..)
                .take_while(|((id, _), _)| *id == incident.id);
            let has_heard =
                about_it.into_iter().any(|(_, told)| told.recipient.agency.is_some() && !told.ended);
            let is_hearing =
                |report: &Report| report.items.iter().any(|item| item.incident.id == incident.id);
            if has_heard || self.plan.reports.iter().rev().take(2 * addressees.len()).any(is_hearing) {
                continue;
            }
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
        let ops = &self.config.ops;
        if ops.emails.is_empty() && ops.webhooks.is_empty() {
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
            return (following.is_some()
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
        let (news, ready) = match following {
            None => (News::Opened, incident.episode.opened_at + mail.group_wait),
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
            Some(told) => (
                News::Reminder,
                told.at + first_reminder(mail, incident.rank()).saturating_mul(1 << told.reminders.min(20)),
            ),
        };
        Some((news, told.map_or(ready, |told| ready.max(told.at + mail.min_gap))))
    }

    /// When the reader's daily limit next leaves room.
    fn room_at(&self, addressee: &Addressee, limit: u32) -> Time {
        if addressee.recipient.channel == Channel::Webhook {
            return Time::default();
        }
        let sent = self.ledger.sent.get(&addressee.recipient.key());
        sent.and_then(|times| times.iter().rev().nth(limit as usize - 1))
            .map_or(Time::default(), |at| *at + DAY)
    }

    /// Plans the reader's report, if one is due. Returns the reason for any delay that is worth naming.
    fn tell(&mut self, addressee: &Addressee, incidents: &[&Incident], limit: u32) -> Option<&'static str> {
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
        let (due, room_at) = (due?, self.room_at(addressee, limit));
        if now < due.max(room_at) {
            self.wake_at(due.max(room_at));
            return (now < room_at).then_some("the recipient has had the day's limit of reports");
        }
        if !addressee.preferences.allows_hour(now.in_zone(&items.first()?.0.time_zone()).hour()) {
            self.wake_at(now + Duration::from_mins(1));
            return Some("outside the hours that the subscriber chose");
        }
        self.plan.reports.push(Report {
            at: now,
            recipient: addressee.recipient.clone(),
            items: items
                .into_iter()
                .map(|(it, news, told)| Item { incident: it.clone(), news, earlier: told.cloned() })
                .collect(),
            also_open: also_open.into_iter().cloned().collect(),
            notices: Vec::new(),
            invites: addressee.is_stranger,
        });
        None
    }

    fn pass_on(&mut self, addressee: &Addressee, notices: &[&Notice], limit: u32) {
        if !notices.is_empty() && self.room_at(addressee, limit) <= self.now {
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
