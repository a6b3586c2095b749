//! Things worth one report that are not incidents.

use jiff::civil::Date;

use super::{AgencyId, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// Notices with the same key are reported once.
    pub key: String,
    pub at: Time,
    pub topic: Topic,
    /// The agency's.
    pub zone: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Topic {
    /// For the agency: a schedule has been published ahead of time.
    ScheduleChange { agency: AgencyId, date: Date, ids_lost: usize, ids_today: usize, covers_today: bool },
    /// For ops: the robot itself is in trouble.
    OwnFailure { what: String, detail: String },
}

impl Notice {
    /// At most one a day for each `what`.
    pub fn own_failure(what: impl Into<String>, detail: impl std::fmt::Display, at: Time) -> Self {
        let (what, detail) = (what.into(), super::text::printable(&detail.to_string(), 1000));
        let key = format!("{} {}", at.format_utc("%F"), super::short_hash(&what, 16));
        Self { key, at, zone: None, topic: Topic::OwnFailure { what, detail } }
    }
}
