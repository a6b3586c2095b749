//! Everything that the decision to send rests on.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{News, Report};
use crate::model::{FeedKind, Harm, Incident, Notice, Time};

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// Open ones, and closed ones whose end someone has yet to hear.
    pub incidents: BTreeMap<String, Incident>,
    pub acknowledgements: BTreeMap<String, Acknowledgement>,
    /// By incident and recipient key.
    pub told: BTreeMap<(String, String), Told>,
    /// By agency and address.
    pub subscriptions: BTreeMap<(String, String), Subscription>,
    pub suspended: BTreeSet<String>,
    pub silences: Vec<Silence>,
    /// When each recipient key had its reports of the last day, oldest first.
    pub sent: BTreeMap<String, Vec<Time>>,
    /// Not yet reported.
    pub notices: Vec<Notice>,
    /// In a replay, which may well begin with the fault: a feed need not have passed first.
    pub trusts_unproven_feeds: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Smtp,
    /// A .eml file, which reaches nobody.
    File,
    Webhook,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recipient {
    /// Absent for ops.
    pub agency: Option<String>,
    /// For a webhook, its name.
    pub address: String,
    pub channel: Channel,
}

impl Recipient {
    /// What went to a file has not been told to the person, so the channel is part of the key.
    pub fn key(&self) -> String {
        format!("{:?}/{}/{}", self.channel, self.agency.as_deref().unwrap_or_default(), self.address)
    }
}

/// The last that one recipient heard of one incident.
#[derive(Clone, Debug, PartialEq)]
pub struct Told {
    pub recipient: Recipient,
    pub at: Time,
    pub share: f64,
    pub reminders: u32,
    pub ended: bool,
    /// The Message-IDs of the first and the latest report.
    pub thread: String,
    pub latest: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Acknowledgement {
    pub at: Time,
    pub by: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subscription {
    pub consent: Option<Consent>,
    /// Absent until they choose.
    pub preferences: Option<Preferences>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Consent {
    /// Has had the one report that asks.
    Invited,
    /// That report only went to a file.
    InvitedOnFile,
    Subscribed,
    Unsubscribed,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Preferences {
    pub incidents: bool,
    pub digests: bool,
    /// Ids or names; all routes if empty.
    pub routes: Vec<String>,
    /// From and until, in the agency's local hours; any time if absent.
    pub hours: Option<(i8, i8)>,
}

impl Preferences {
    pub fn usual(digests: bool) -> Self {
        Self { incidents: true, digests, routes: Vec::new(), hours: None }
    }

    /// A fault of the whole feed concerns every route.
    pub fn concerns(&self, incident: &Incident) -> bool {
        let hit = &incident.finding.routes;
        let is_hit =
            |chosen: &String| hit.iter().any(|it| it.id == *chosen || it.name.eq_ignore_ascii_case(chosen));
        self.incidents
            && (self.routes.is_empty()
                || hit.is_empty()
                || incident.impact.share >= Harm::EVERYWHERE
                || self.routes.iter().any(is_hit))
    }

    pub fn allows_hour(&self, hour: i8) -> bool {
        self.hours.is_none_or(|(from, until)| {
            if from < until { (from..until).contains(&hour) } else { !(until..from).contains(&hour) }
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Silence {
    pub id: String,
    pub agency: String,
    /// Narrows it to one kind of feed.
    pub kind: Option<FeedKind>,
    /// Narrows it to one incident.
    pub incident: Option<String>,
    pub until: Time,
    pub reason: String,
}

impl Silence {
    pub fn covers(&self, incident: &Incident, now: Time) -> bool {
        now < self.until
            && self.agency == incident.agency
            && self.kind.is_none_or(|kind| kind == incident.kind)
            && self.incident.as_ref().is_none_or(|id| *id == incident.id)
    }
}

impl Report {
    /// What its recipient will have heard of each incident, once it is sent as `message_id`.
    pub fn told(&self, message_id: &str) -> impl Iterator<Item = (&str, Told)> {
        self.items.iter().map(move |item| {
            let earlier = item.earlier.as_ref();
            let told = Told {
                recipient: self.recipient.clone(),
                at: self.at,
                share: earlier
                    .filter(|_| item.news == News::Reminder)
                    .map_or(item.incident.impact.share, |it| it.share),
                reminders: earlier.filter(|_| item.news == News::Reminder).map_or(0, |it| it.reminders + 1),
                ended: item.news == News::Closed,
                thread: earlier.map_or(message_id, |it| &it.thread).to_owned(),
                latest: message_id.to_owned(),
            };
            (item.incident.id.as_str(), told)
        })
    }

    /// The incidents whose acknowledgement no longer holds: they are worse than was acknowledged, back, or another fault.
    pub fn unacknowledges<'a>(&'a self, ledger: &'a Ledger) -> impl Iterator<Item = &'a str> {
        let outdates = |item: &&super::Item| {
            let acknowledged = ledger.acknowledgements.get(&item.incident.id);
            acknowledged.is_some_and(|it| {
                item.news == News::Worse
                    || it.at < item.incident.episode.opened_at.max(item.incident.changed_at)
            })
        };
        self.items.iter().filter(outdates).map(|item| item.incident.id.as_str())
    }

    /// The recipient's consent after an invitation.
    pub fn invitation(&self) -> Option<(&str, Consent)> {
        let consent =
            if self.recipient.channel == Channel::File { Consent::InvitedOnFile } else { Consent::Invited };
        Some((self.recipient.agency.as_deref().filter(|_| self.invites)?, consent))
    }
}

impl Ledger {
    /// After this long, that an incident was fixed is no longer news.
    pub const CLOSING_IS_NEWS: std::time::Duration = std::time::Duration::from_hours(48);

    /// What the store does for the robot, for runs in virtual time.
    pub fn record(&mut self, report: &Report, message_id: &str) {
        let key = report.recipient.key();
        for id in report.unacknowledges(self).map(str::to_owned).collect::<Vec<_>>() {
            self.acknowledgements.remove(&id);
        }
        self.told.extend(
            report.told(message_id).map(|(incident, told)| ((incident.to_owned(), key.clone()), told)),
        );
        if let Some((agency, consent)) = report.invitation() {
            self.subscriptions
                .entry((agency.to_owned(), report.recipient.address.clone()))
                .or_default()
                .consent = Some(consent);
        }
        let times = self.sent.entry(key).or_default();
        times.retain(|at| report.at.since(*at) < super::plan::DAY);
        times.push(report.at);
    }
}
