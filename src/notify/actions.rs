//! What people have done about an incident. It is only ever added to, and the present state is read from it.

use serde::{Deserialize, Serialize};

use super::Acknowledgement;
use crate::model::{Incident, Time};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub at: Time,
    pub by: String,
    pub deed: Deed,
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Deed {
    /// By ops, as are the next five.
    Acknowledge,
    Unacknowledge,
    Note,
    Send,
    Discard,
    Recheck,
    AgencyAcknowledge,
    VendorAcknowledge,
    /// It got worse, came back or changed, so every acknowledgement is void.
    Lapse,
}

impl std::fmt::Display for Deed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Entry {
    pub fn in_words(&self) -> String {
        let Self { by, note, .. } = self;
        let what = match self.deed {
            Deed::Acknowledge => format!("Acknowledged by {by}"),
            Deed::Unacknowledge => format!("{by} undid the acknowledgement"),
            Deed::Note => format!("Note by {by}"),
            Deed::Send => format!("{by} released the report"),
            Deed::Discard => format!("{by} discarded the report"),
            Deed::Recheck => format!("{by} asked for a poll"),
            Deed::AgencyAcknowledge => format!("Acknowledged for the agency by {by}"),
            Deed::VendorAcknowledge => format!("Acknowledged for the vendor by {by}"),
            Deed::Lapse => "No longer acknowledged, since there is news".to_owned(),
        };
        if note.is_empty() { what } else { format!("{what}: {note}") }
    }
}

/// Where an incident's entries leave it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handling {
    pub by_ops: Option<Acknowledgement>,
    pub by_vendor: Option<Acknowledgement>,
    /// The latest Send or Discard.
    review: Option<Entry>,
}

impl Handling {
    /// `entries` come oldest first.
    pub fn of(entries: &[Entry]) -> Self {
        let mut handling = Self::default();
        entries.iter().for_each(|entry| handling.enter(entry));
        handling
    }

    pub fn enter(&mut self, entry: &Entry) {
        let acknowledgement = || Some(Acknowledgement { at: entry.at, by: entry.by.clone() });
        match entry.deed {
            Deed::Acknowledge => self.by_ops = acknowledgement(),
            Deed::Unacknowledge => self.by_ops = None,
            Deed::VendorAcknowledge => self.by_vendor = acknowledgement(),
            Deed::Lapse => self.lapse(),
            Deed::Send | Deed::Discard => self.review = Some(entry.clone()),
            Deed::Note | Deed::Recheck | Deed::AgencyAcknowledge => {}
        }
    }

    pub(super) fn lapse(&mut self) {
        self.by_ops = None;
        self.by_vendor = None;
    }

    /// What ops decided of the fault as it is now. A relapse or a new cause is another matter.
    pub fn review(&self, incident: &Incident) -> Option<&Entry> {
        self.review.as_ref().filter(|entry| entry.at >= incident.renewed_at())
    }
}
