//! Whether a message may leave now: consent, silences, chosen hours and the daily limit, for every kind alike.
//! The planner asks before it writes a report, and the sender asks again before each attempt.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::{Channel, Consent, Ledger, Party, Preferences, Recipient, ReportKind, Told};
use crate::config::Config;
use crate::model::address::shown_host;
use crate::model::{Agency, AgencyId, AgencyMail, Cadence, FeedKind, Incident, IncidentId, Time};

pub(super) const DAY: Duration = Duration::from_hours(24);

pub(super) const MAIL_IS_OFF: &str = "mail to the agency is off";

/// What is known of a message besides its words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Envelope {
    /// What a silence would hold it for. Word that an incident is fixed has none.
    pub subjects: Vec<Subject>,
    /// The zone of the recipient's chosen hours.
    pub zone: Option<String>,
    /// Whether it is a contact's one report.
    pub invites: bool,
    /// The agencies on which it is a first report that ops have not released.
    pub unreviewed: Vec<AgencyId>,
    /// What the recipient had heard before, which holds again if the message is withdrawn.
    pub earlier: Vec<(IncidentId, Told)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub agency: AgencyId,
    pub kind: Option<FeedKind>,
    pub incident: Option<IncidentId>,
    pub host: Option<String>,
}

impl Subject {
    pub fn whole(agency: AgencyId) -> Self {
        Self { agency, kind: None, incident: None, host: None }
    }

    pub fn of(incident: &Incident) -> Self {
        Self {
            agency: incident.agency.clone(),
            kind: Some(incident.kind),
            incident: Some(incident.id.clone()),
            host: shown_host(&incident.source),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Clearance {
    Go,
    Wait { until: Time, reason: &'static str },
    Never(&'static str),
}

/// Where a recipient stands with us.
pub(super) enum Standing {
    Subscriber(Preferences),
    /// A contact who has not been asked yet.
    Stranger(Preferences),
    /// A contact who was asked, and has not subscribed.
    Asked,
    Barred(&'static str),
}

/// `configured` is the recipient's agency, if it still is.
pub(super) fn standing(
    config: &Config,
    ledger: &Ledger,
    configured: Option<&Agency>,
    recipient: &Recipient,
) -> Standing {
    let Recipient { agency, address, channel } = recipient;
    let unlisted = Standing::Barred("the recipient is no longer in the configuration");
    if *channel == Channel::Smtp && config.mail.smtp.is_none() {
        return Standing::Barred("`mail.smtp` is no longer set");
    }
    let Some(id) = agency else {
        // Ops are never suspended: nobody would be left to tell.
        let is_listed = config.ops.addresses().any(|it| it == address);
        let digests = config.ops.webhook(address).is_none_or(|webhook| webhook.takes_digests());
        return if is_listed {
            Standing::Subscriber(Preferences::usual(digests.then_some(Cadence::Weekly)))
        } else {
            unlisted
        };
    };
    let (subscribers, contacts, digest) =
        match (configured, id.vendor().and_then(|id| config.vendors.get(id))) {
            (Some(agency), _) if agency.mail == AgencyMail::Off => return Standing::Barred(MAIL_IS_OFF),
            (Some(agency), _) => (&agency.subscribers, agency.contacts.as_slice(), agency.digest),
            (None, Some(vendor)) => (&vendor.subscribers, &[][..], None),
            (None, None) => return unlisted,
        };
    let subscription = ledger.subscriptions.get(&(id.clone(), address.clone())).cloned().unwrap_or_default();
    let preferences = subscription.preferences.unwrap_or(Preferences::usual(digest));
    match subscription.consent {
        _ if !subscribers.contains(address) && !contacts.contains(address) => unlisted,
        _ if ledger.suspended.contains(address) => Standing::Barred("the address is suspended"),
        Some(Consent::Unsubscribed) => Standing::Barred("unsubscribed"),
        Some(Consent::Subscribed) => Standing::Subscriber(preferences),
        _ if subscribers.contains(address) => Standing::Subscriber(preferences),
        None => Standing::Stranger(preferences),
        Some(Consent::InvitedOnFile) if *channel == Channel::Smtp => Standing::Stranger(preferences),
        Some(Consent::Invited | Consent::InvitedOnFile) => Standing::Asked,
    }
}

/// A message, as far as its clearance goes.
pub struct Letter<'a> {
    pub recipient: &'a Recipient,
    pub kind: ReportKind,
    pub envelope: &'a Envelope,
}

impl Letter<'_> {
    /// `spent` has the times of the address's other messages of the last day, oldest first.
    pub fn clearance(&self, config: &Config, ledger: &Ledger, spent: &[Time], now: Time) -> Clearance {
        let agency = self.recipient.agency.as_ref().and_then(|id| config.agency(id));
        let preferences = match standing(config, ledger, agency.map(|it| &**it), self.recipient) {
            Standing::Barred(reason) => return Clearance::Never(reason),
            Standing::Subscriber(preferences) => preferences,
            Standing::Stranger(preferences) if self.envelope.invites => preferences,
            // Format 1 counted a contact as asked once the report was queued, and stored no envelope.
            Standing::Asked if self.envelope.zone.is_none() && self.kind == ReportKind::Opened => {
                Preferences::usual(None)
            }
            Standing::Stranger(_) | Standing::Asked => {
                return Clearance::Never("the contact has not subscribed");
            }
        };
        let is_wanted = match self.kind {
            ReportKind::Digest => preferences.digests,
            ReportKind::Notice | ReportKind::Test => true,
            _ => preferences.incidents,
        };
        if !is_wanted {
            return Clearance::Never("the subscriber no longer wants this kind of mail");
        }
        let mut unreviewed = self.envelope.unreviewed.iter().filter_map(|id| config.agency(id));
        if unreviewed.any(|agency| agency.mail != AgencyMail::On) {
            return Clearance::Never("first reports no longer go by themselves");
        }
        let binding =
            ledger.silences.iter().filter(|it| !(it.agency_only && self.recipient.party() == Party::Ops));
        let mut in_force = binding.filter(|it| it.is_in_force(now));
        if let Some(silence) =
            in_force.find(|it| self.envelope.subjects.iter().any(|subject| it.is_about(subject)))
        {
            return Clearance::Wait { until: silence.until, reason: "silenced" };
        }
        if let Some(until) = room_at(config, self.recipient, spent).filter(|at| now < *at) {
            return Clearance::Wait { until, reason: "the recipient has had the day's limit of reports" };
        }
        let zone = self.envelope.zone.as_deref().and_then(|name| TimeZone::get(name).ok());
        if zone.is_some_and(|zone| !preferences.allows_hour(now.in_zone(&zone).hour())) {
            let until = now + Duration::from_mins(1);
            return Clearance::Wait { until, reason: "outside the hours that the subscriber chose" };
        }
        Clearance::Go
    }
}

/// When the daily limit next leaves room, if it has been reached.
pub(super) fn room_at(config: &Config, recipient: &Recipient, spent: &[Time]) -> Option<Time> {
    let limit = match recipient {
        Recipient { channel: Channel::Webhook, .. } => return None,
        Recipient { agency: Some(_), .. } => config.mail.daily_limit,
        Recipient { agency: None, .. } => config.ops.daily_limit,
    };
    spent.iter().rev().nth(limit as usize - 1).map(|at| *at + DAY)
}
