//! Reports, and everything about who gets them. A field that format 1 lacked has a default.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Body, Stored};
use crate::model::{self, AgencyId, FeedKind, IncidentId, Time};
use crate::notify::{self, Channel, Consent, ReportKind};
use crate::render::{self, Action};

stored!(Recipient for notify::Recipient { agency: Option<AgencyId>, address: String, channel: Channel });
stored!(Told for notify::Told {
    recipient: Recipient,
    at: Time,
    share: f64,
    reminders: u32,
    ended: bool,
    #[serde(default)]
    was_refused: bool,
    thread: String,
    latest: String,
});
stored!(Acknowledgement for notify::Acknowledgement { at: Time, by: String });
stored!(Preferences for notify::Preferences {
    incidents: bool, digests: bool, #[serde(default)] cadence: crate::model::Cadence, routes: Vec<String>,
    hours: Option<(i8, i8)>,
});
stored!(Silence for notify::Silence {
    id: String,
    agency: Option<AgencyId>,
    host: Option<model::address::HostPattern>,
    kind: Option<FeedKind>,
    incident: Option<IncidentId>,
    #[serde(default)]
    from: Time,
    until: Time,
    #[serde(default)]
    agency_only: bool,
    reason: String,
    #[serde(default)]
    by: String,
    lifted: Option<Acknowledgement>,
});
stored!(Link for render::Link { token: String, action: Action, recipient: Recipient, incident: Option<IncidentId> });
stored!(Outgoing for render::Outgoing {
    id: String,
    at: Time,
    recipient: Recipient,
    kind: ReportKind,
    rank: u64,
    subject: String,
    text: String,
    html: String,
    references: Vec<String>,
    unsubscribe: Option<String>,
    #[serde(default)]
    envelope: Envelope,
});
stored!(Subject for notify::Subject { agency: AgencyId, kind: Option<FeedKind>, incident: Option<IncidentId>, host: Option<String> });
stored!(#[derive(Default)] Envelope for notify::Envelope {
    subjects: Vec<Subject>,
    zone: Option<String>,
    invites: bool,
    #[serde(default)]
    unreviewed: Vec<AgencyId>,
    earlier: Vec<(IncidentId, Told)>,
});
stored!(Notice for model::Notice { key: String, at: Time, topic: Topic, zone: Option<String> });

macro_rules! first_version {
    ($($body:ty),*) => {$(
        impl Body for $body {
            const VERSION: u32 = 1;
        }
    )*};
}
first_version!(Told, Acknowledgement, Preferences, Silence, Link, Outgoing, Notice);

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Topic {
    ScheduleChange { agency: AgencyId, date: Date, ids_lost: usize, ids_today: usize, covers_today: bool },
    OwnFailure { what: String, detail: String },
}

impl Stored for Topic {
    type Live = model::Topic;

    fn of(live: &model::Topic) -> Self {
        match live.clone() {
            model::Topic::ScheduleChange { agency, date, ids_lost, ids_today, covers_today } => {
                Self::ScheduleChange { agency, date, ids_lost, ids_today, covers_today }
            }
            model::Topic::OwnFailure { what, detail } => Self::OwnFailure { what, detail },
        }
    }

    fn live(self) -> model::Topic {
        match self {
            Self::ScheduleChange { agency, date, ids_lost, ids_today, covers_today } => {
                model::Topic::ScheduleChange { agency, date, ids_lost, ids_today, covers_today }
            }
            Self::OwnFailure { what, detail } => model::Topic::OwnFailure { what, detail },
        }
    }
}

/// As in the `consent` column.
pub fn consent_text(consent: Consent) -> &'static str {
    match consent {
        Consent::Invited => r#""invited""#,
        Consent::InvitedOnFile => r#""invited_on_file""#,
        Consent::Subscribed => r#""subscribed""#,
        Consent::Unsubscribed => r#""unsubscribed""#,
    }
}

pub fn parse_consent(text: &str) -> anyhow::Result<Consent> {
    let all = [Consent::Invited, Consent::InvitedOnFile, Consent::Subscribed, Consent::Unsubscribed];
    all.into_iter()
        .find(|consent| consent_text(*consent) == text)
        .ok_or_else(|| anyhow::anyhow!("it is no kind of consent"))
}
