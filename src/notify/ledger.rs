//! Everything that the decision to send rests on.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Handling, Item, News, Report, Silence};
use crate::model::{AgencyId, Cadence, Harm, Incident, IncidentId, Notice, Time};

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// Open ones, and closed ones whose end someone has yet to hear.
    pub incidents: BTreeMap<IncidentId, Incident>,
    /// Each incident's, once it has been placed.
    pub outages: BTreeMap<IncidentId, IncidentId>,
    /// Those of agencies.
    pub acknowledgements: BTreeMap<IncidentId, Acknowledgement>,
    pub handling: BTreeMap<IncidentId, Handling>,
    /// By incident and recipient key.
    pub told: BTreeMap<(IncidentId, String), Told>,
    /// By agency and address.
    pub subscriptions: BTreeMap<(AgencyId, String), Subscription>,
    pub suspended: BTreeSet<String>,
    /// All that have yet to run out, lifted or not.
    pub silences: Vec<Silence>,
    /// When each recipient key had its reports of the last day, oldest first.
    pub sent: BTreeMap<String, Vec<Time>>,
    /// The same by [`Recipient::allowance_key`].
    pub spent: BTreeMap<String, Vec<Time>>,
    /// The recipient keys that have something in the outbox.
    pub queued: BTreeSet<String>,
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
    /// Absent for ops. It may be [a vendor's](AgencyId::of_vendor).
    pub agency: Option<AgencyId>,
    /// For a webhook, its name.
    pub address: String,
    pub channel: Channel,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Party {
    Ops,
    Agency,
    Vendor,
}

impl std::fmt::Display for Party {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Recipient {
    pub fn party(&self) -> Party {
        match &self.agency {
            None => Party::Ops,
            Some(id) if id.vendor().is_some() => Party::Vendor,
            Some(_) => Party::Agency,
        }
    }

    /// What went to a file has not been told to the person, so the channel is part of the key.
    pub fn key(&self) -> String {
        format!("{:?}/{}/{}", self.channel, self.agency.as_deref().unwrap_or_default(), self.address)
    }

    /// An address has one daily limit across all its agencies, and another if it is also ops'.
    pub fn allowance_key(&self) -> String {
        Self::allowance_of(&self.key())
    }

    pub fn allowance_of(key: &str) -> String {
        let mut parts = key.splitn(3, '/');
        let [channel, agency, address] = [(); 3].map(|()| parts.next().unwrap_or_default());
        format!("{channel}/{}/{address}", if agency.is_empty() { "ops" } else { "agencies" })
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
    /// The first report was refused for good, so they have heard nothing yet.
    pub was_refused: bool,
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
    pub cadence: Cadence,
    /// Ids or names; all routes if empty.
    pub routes: Vec<String>,
    /// From and until, in the agency's local hours; any time if absent.
    pub hours: Option<(i8, i8)>,
}

impl Preferences {
    pub fn usual(digest: Option<Cadence>) -> Self {
        let cadence = digest.unwrap_or_default();
        Self { incidents: true, digests: digest.is_some(), cadence, routes: Vec::new(), hours: None }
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

impl Consent {
    /// Once a contact's one report has arrived this way.
    pub fn after_invitation(channel: Channel) -> Self {
        if channel == Channel::File { Self::InvitedOnFile } else { Self::Invited }
    }
}

/// What queueing a report changes. The store and the virtual reporter each apply it to their own ledger.
#[derive(Default)]
pub struct Changes {
    /// What the recipient will have heard of each incident.
    pub told: Vec<(IncidentId, Told)>,
    /// The incidents that are worse than was acknowledged, back, or another fault.
    pub unacknowledged: Vec<IncidentId>,
}

impl Report {
    /// Once it is sent as `message_id`.
    pub fn changes(&self, ledger: &Ledger, message_id: &str) -> Changes {
        let mut changes = Changes::default();
        for item in &self.items {
            let incident = &item.incident;
            changes.told.push((incident.id.clone(), self.told(item, message_id)));
            let mut all = [Party::Ops, Party::Agency, Party::Vendor]
                .into_iter()
                .filter_map(|it| ledger.acknowledgement(incident, it));
            if all.any(|it| item.news == News::Worse || it.at < incident.renewed_at()) {
                changes.unacknowledged.push(incident.id.clone());
            }
        }
        changes
    }

    fn told(&self, item: &Item, message_id: &str) -> Told {
        let mut told = Told {
            recipient: self.recipient.clone(),
            at: self.at,
            share: item.incident.impact.share,
            reminders: 0,
            ended: item.news == News::Closed,
            was_refused: false,
            thread: item
                .earlier
                .as_ref()
                .filter(|it| !it.was_refused)
                .map_or(message_id, |it| &it.thread)
                .to_owned(),
            latest: message_id.to_owned(),
        };
        if let (News::Reminder, Some(earlier)) = (item.news, &item.earlier) {
            told.share = earlier.share;
            told.reminders = earlier.reminders + 1;
        } else if let Some(refused) = item.earlier.as_ref().filter(|earlier| earlier.was_refused) {
            told.reminders = refused.reminders + 1;
        }
        told
    }
}

impl Ledger {
    /// After this long, that an incident was fixed is no longer news.
    pub const CLOSING_IS_NEWS: std::time::Duration = std::time::Duration::from_hours(48);

    pub fn outage_of<'a>(&'a self, incident: &'a Incident) -> &'a IncidentId {
        self.outages.get(&incident.id).unwrap_or(&incident.id)
    }

    pub fn acknowledgement(&self, incident: &Incident, party: Party) -> Option<&Acknowledgement> {
        match party {
            Party::Agency => self.acknowledgements.get(&incident.id),
            Party::Ops => self.handling.get(&incident.id)?.by_ops.as_ref(),
            Party::Vendor => self.handling.get(&incident.id)?.by_vendor.as_ref(),
        }
    }

    pub(super) fn told_of<'a>(&'a self, incident: &'a Incident) -> impl Iterator<Item = &'a Told> {
        let from_it = self.told.range((incident.id.clone(), String::new())..);
        from_it.take_while(|((id, _), _)| *id == incident.id).map(|(_, told)| told)
    }

    /// What the recipient with this key last heard, unless that was its end.
    pub(super) fn following(&self, incident: &Incident, key: &str) -> Option<&Told> {
        self.told.get(&(incident.id.clone(), key.to_owned())).filter(|told| !told.ended)
    }

    /// As if the report were queued and delivered at once.
    pub fn apply(&mut self, report: &Report, changes: Changes) {
        let key = report.recipient.key();
        for id in &changes.unacknowledged {
            self.acknowledgements.remove(id);
            self.handling.entry(id.clone()).and_modify(Handling::lapse);
        }
        self.told.extend(changes.told.into_iter().map(|(incident, told)| ((incident, key.clone()), told)));
        if let Some(agency) = report.recipient.agency.clone()
            && report.invites
        {
            let subscription =
                self.subscriptions.entry((agency, report.recipient.address.clone())).or_default();
            subscription.consent = Some(Consent::after_invitation(report.recipient.channel));
        }
        let spent = self.spent.entry(report.recipient.allowance_key()).or_default();
        for times in [self.sent.entry(key).or_default(), spent] {
            times.retain(|at| report.at.since(*at) < super::clearance::DAY);
            times.push(report.at);
        }
    }
}
