//! What a rule saw wrong in one poll.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Redactor, RuleId, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
    Critical,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Blame {
    Agency,
    Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Fail,
    Inconclusive,
}

/// Why trip ids do not match or name trips that do not run, or how predictions are wrong. On a tie the first wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    PreviousSchedule,
    UpcomingSchedule,
    IdFormat,
    IdAffix,
    Renumbered,
    SomeRoutes,
    WrongSchedule,
    /// A twin of the trip does run today.
    WrongDay,
    /// The trip runs now, but under the date before or after.
    WrongDate,
    NoService,
    Unexplained,
    /// The predicted times are later than the arrivals.
    Late,
    Early,
    WholeHours,
    Timetable,
    Erratic,
}

/// Which kind of a rule's fault a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    // How a fetch failed.
    Dns,
    Connection,
    Tls,
    Timeout,
    Redirect,
    Status,
    Denied,
    RateLimited,
    NotASchedule,
    TooLarge,
    Local,
    Withheld,
    // What came in place of a feed.
    Html,
    Xml,
    Json,
    Text,
    Gzip,
    Zip,
    Truncated,
    Garbage,
    /// A stale feed that still advances.
    Behind,
    DateOffByOne,
    // What a feed that lacks runs has instead.
    NoData,
    Added,
    OtherTrips,
}

/// Displays a unit enum under its JSON name.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_serialized!(
    Severity,
    Blame,
    Status,
    Cause,
    FindingKind,
    super::State,
    super::Ending,
    super::Reason,
    super::Metric
);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub rule: RuleId,
    pub codes: Vec<String>,
    pub severity: Severity,
    pub blame: Blame,
    pub count: usize,
    /// How many things were checked.
    pub of: usize,
    pub cause: Option<Cause>,
    pub message: String,
    pub examples: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<FindingKind>,
    /// For `unreliable`, the rule that keeps failing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recurring: Option<RuleId>,
    /// When a stale feed was last fresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_time: Option<Time>,
    /// The day on which a schedule starts or ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date: Option<jiff::civil::Date>,
    /// The share of trips that lost realtime.
    pub share: f64,
    /// The routes hit, worst first; none for a fault of the whole feed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<RouteRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collapse: Option<Collapse>,
    /// Every affected id, sorted. Kept with the evidence.
    #[serde(skip)]
    pub ids: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RouteRef {
    pub id: String,
    /// What riders call it.
    pub name: String,
}

impl RouteRef {
    /// In one list. Enough for any one city's outage, and a bound on what is stored.
    pub const MOST: usize = 500;

    pub fn cleaned(&self, secrets: &Redactor) -> Self {
        Self { id: secrets.clean(&self.id, 200), name: secrets.clean(&self.name, 200) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    /// How many ids the cause explains.
    pub explains: usize,
    pub pairs: Vec<IdPair>,
    /// The lowest and highest of the bad ids.
    pub range: (String, String),
    /// Some ids that the schedule expects now, and the feed lacks.
    pub expected: Vec<String>,
    pub who_fixes: String,
    /// The `rewrite` setting under which the ids would match.
    pub setting: Option<String>,
}

/// How far a feed's accuracy has fallen.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Collapse {
    pub since: Time,
    pub score: f64,
    pub usual_score: f64,
    pub examples: Vec<WrongPrediction>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WrongPrediction {
    pub said_at: Time,
    /// By the names that riders know, as is the stop.
    pub route: String,
    pub trip_id: String,
    pub stop: String,
    pub predicted: Time,
    pub came_at: Time,
}

/// A bad id beside the one that was expected, where that is known.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct IdPair {
    pub realtime: String,
    pub schedule: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Skipped {
    pub rule: RuleId,
    pub reason: &'static str,
}

impl Skipped {
    pub const NO_PREVIOUS_POLL: &str = "it compares successive polls";
}

impl Finding {
    pub fn is_critical(&self) -> bool {
        self.severity == Severity::Critical
    }

    /// The rule that is at the bottom of it: its own, or the one that keeps recurring.
    pub fn underlying_rule(&self) -> &RuleId {
        self.recurring.as_ref().unwrap_or(&self.rule)
    }

    /// Makes everything that came from the feed fit to show and store.
    pub fn clean(&mut self, secrets: &Redactor) {
        const LONGEST_ID: usize = 200;
        self.message = secrets.clean(&self.message, 1000);
        let routes = self.routes.iter_mut().flat_map(|route| [&mut route.id, &mut route.name]);
        let diagnosed = self.diagnosis.iter_mut().flat_map(|diagnosis| {
            let pairs = diagnosis.pairs.iter_mut();
            pairs
                .flat_map(|pair| std::iter::once(&mut pair.realtime).chain(&mut pair.schedule))
                .chain([&mut diagnosis.range.0, &mut diagnosis.range.1])
                .chain(&mut diagnosis.expected)
                .chain(&mut diagnosis.setting)
        });
        for text in self.examples.iter_mut().chain(&mut self.ids).chain(routes).chain(diagnosed) {
            *text = secrets.clean(text, LONGEST_ID);
        }
    }
}
