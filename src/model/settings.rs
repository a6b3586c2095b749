//! The timings and thresholds in force for one feed.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use super::{RuleId, Severity, Target};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub interval: Duration,
    pub escalated_interval: Duration,
    pub schedule_interval: Duration,
    pub timeout: Duration,
    pub schedule_timeout: Duration,
    /// In bytes.
    pub schedule_memory: u64,
    pub sample: Sample,
    pub stale_after: Duration,
    pub open_after: Duration,
    pub close_after: Duration,
    /// Of checked ids, for `unknown-trip` and `trip-not-running`.
    pub trip_threshold: f64,
    /// Of audited stop updates, for `unknown-stop` and `not-posix-time`.
    pub stop_threshold: f64,
    /// Of entities, for `stale-entities`.
    pub stale_threshold: f64,
    /// Of the feed's usual coverage, for `low-coverage`.
    pub coverage_threshold: f64,
    /// Of an hour, for `unreliable`.
    pub unreliable_threshold: f64,
    pub minimum_trips: u32,
    pub only_deviations: bool,
    pub measure_accuracy: bool,
    pub rules: BTreeMap<RuleId, RuleSetting>,
    pub targets: Vec<Target>,
    /// The most that a finding keeps. Only a report that is to list them all raises it.
    pub examples: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(60),
            escalated_interval: Duration::from_secs(15),
            schedule_interval: Duration::from_hours(1),
            timeout: Duration::from_secs(20),
            schedule_timeout: Duration::from_mins(10),
            schedule_memory: super::limits::SCHEDULE_MEMORY_BYTES,
            sample: Sample::Trips(20),
            stale_after: Duration::from_mins(10),
            open_after: Duration::from_secs(90),
            close_after: Duration::from_mins(5),
            trip_threshold: 0.05,
            stop_threshold: 0.2,
            stale_threshold: 0.9,
            coverage_threshold: 0.5,
            unreliable_threshold: 0.2,
            minimum_trips: 3,
            only_deviations: false,
            measure_accuracy: true,
            rules: BTreeMap::new(),
            targets: Target::USUAL.into(),
            examples: 5,
        }
    }
}

impl Settings {
    pub fn mutes(&self, rule: &RuleId) -> bool {
        self.rules.get(rule) == Some(&RuleSetting::Off)
    }

    /// Whether the rule is muted or lowered, so that it opens nothing.
    pub fn excuses(&self, rule: &RuleId) -> bool {
        self.rules.get(rule).is_some_and(|setting| *setting != RuleSetting::Critical)
    }

    /// Between two polls that are further apart than this, we were not watching.
    pub fn longest_gap(&self) -> Duration {
        (self.interval * 3).max(Duration::from_mins(10)) + self.timeout
    }
}

/// How many trips a calm poll audits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sample {
    Trips(usize),
    All,
}

impl FromStr for Sample {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(trips @ 1..) => Ok(Self::Trips(trips)),
            _ if text.eq_ignore_ascii_case("all") => Ok(Self::All),
            _ => Err("expected a number of trips above 0, or `all`".to_owned()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RuleSetting {
    Off,
    Warning,
    Error,
    Critical,
}

impl RuleSetting {
    pub const WORDS: [(&str, Self); 4] = [
        ("off", Self::Off),
        ("warning", Self::Warning),
        ("error", Self::Error),
        ("critical", Self::Critical),
    ];

    pub fn word(self) -> &'static str {
        Self::WORDS[self as usize].0
    }

    pub fn severity(self) -> Option<Severity> {
        match self {
            Self::Off => None,
            Self::Warning => Some(Severity::Warning),
            Self::Error => Some(Severity::Error),
            Self::Critical => Some(Severity::Critical),
        }
    }
}
