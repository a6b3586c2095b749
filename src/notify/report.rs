//! What one message has to say.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Envelope, Outage, Recipient, Subject, Told};
use crate::model::{AgencyId, FeedKind, Incident, IncidentId, Notice, Time, Topic};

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
    /// For each of its incidents that is known to be in one.
    pub outages: BTreeMap<IncidentId, Outage>,
    /// The Message-IDs that began and last continued the thread, where the news is of a further incident of an outage.
    pub follows: Vec<String>,
    /// For ops: the incidents whose reports wait for them.
    pub in_review: BTreeSet<IncidentId>,
    /// For anyone else: the agencies on which it is a first report that ops have not released.
    pub unreviewed: Vec<AgencyId>,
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

impl ReportKind {
    /// Such reports follow one another, and are planned afresh if they are withdrawn.
    pub fn is_about_incidents(self) -> bool {
        !matches!(self, Self::Notice | Self::Digest | Self::Test)
    }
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
    pub fn new(at: Time, recipient: Recipient, items: Vec<Item>) -> Self {
        let (also_open, notices, outages, follows, in_review, unreviewed) = Default::default();
        Self {
            at,
            recipient,
            items,
            also_open,
            notices,
            invites: false,
            outages,
            follows,
            in_review,
            unreviewed,
        }
    }

    /// Its outage, if another agency is in that too.
    pub fn shared_outage(&self, incident: &Incident) -> Option<&Outage> {
        self.outages.get(&incident.id).filter(|outage| outage.is_shared())
    }

    /// The item that the subject is about.
    pub fn lead(&self) -> Option<&Item> {
        self.items.iter().min_by_key(|item| item.news)
    }

    pub fn kind(&self) -> ReportKind {
        self.lead().map_or(ReportKind::Notice, |item| item.news.into())
    }

    pub fn envelope(&self) -> Envelope {
        let incidents = self.items.iter().filter(|item| item.news != News::Closed).map(|item| &item.incident);
        let schedules = self.notices.iter().filter_map(|notice| match &notice.topic {
            Topic::ScheduleChange { agency, .. } => {
                Some(Subject { kind: Some(FeedKind::Schedule), ..Subject::whole(agency.clone()) })
            }
            Topic::OwnFailure { .. } => None,
        });
        let zone = match self.items.first() {
            Some(item) => item.incident.zone.clone(),
            None => self.notices.iter().find_map(|notice| notice.zone.clone()),
        };
        Envelope {
            subjects: incidents.map(Subject::of).chain(schedules).collect(),
            zone: Some(zone.unwrap_or_else(|| "UTC".to_owned())),
            invites: self.invites,
            unreviewed: self.unreviewed.clone(),
            earlier: self
                .items
                .iter()
                .filter_map(|it| Some((it.incident.id.clone(), it.earlier.clone()?)))
                .collect(),
        }
    }
}
