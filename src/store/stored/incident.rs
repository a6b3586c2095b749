//! An incident, less what has columns and the episodes, which have a table.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Body, Millis, Stored};
use crate::model::{self, Blame, Cause, FeedKind, FindingKind, RuleId, Severity, Time};

stored!(Route for model::RouteRef { id: String, name: String });
stored!(IdPair for model::IdPair { realtime: String, schedule: Option<String> });
stored!(Diagnosis for model::Diagnosis {
    explains: usize,
    pairs: Vec<IdPair>,
    range: (String, String),
    expected: Vec<String>,
    who_fixes: String,
    setting: Option<String>,
});
stored!(WrongPrediction for model::WrongPrediction {
    said_at: Time,
    route: String,
    trip_id: String,
    stop: String,
    predicted: Time,
    came_at: Time,
});
stored!(Collapse for model::Collapse { since: Time, score: f64, usual_score: f64, examples: Vec<WrongPrediction> });
stored!(Finding for model::Finding {
    rule: RuleId,
    codes: Vec<String>,
    severity: Severity,
    blame: Blame,
    count: usize,
    of: usize,
    cause: Option<Cause>,
    message: String,
    examples: Vec<String>,
    kind: Option<FindingKind>,
    recurring: Option<RuleId>,
    data_time: Option<Time>,
    date: Option<Date>,
    share: f64,
    routes: Vec<Route>,
    diagnosis: Option<Diagnosis>,
    collapse: Option<Collapse>,
} unstored { ids });
stored!(Impact for model::Impact { users: u64, partner: bool, share: f64, worsened_at: Time, riders: f64, riders_now: f64 });
stored!(ScheduleRef for model::ScheduleRef { hash: String, label: Option<String>, secrets: Option<String> });
stored!(Proof for model::Proof {
    seen_in_service: bool,
    has_passed: bool,
    doubt: Option<Doubt>,
    at: Time,
    schedules: Vec<ScheduleRef>,
});
stored!(Milestone for model::Milestone { at: Time, what: String });
stored!(Incident for IncidentBody {
    kind: FeedKind,
    source: String,
    zone: Option<String>,
    finding: Finding,
    faults: Vec<RuleId>,
    changed_at: Time,
    is_failing: bool,
    is_recovering: bool,
    close_after: Millis,
    impact: Impact,
    proof: Proof,
    timeline: Vec<Milestone>,
});

impl Body for Incident {
    const VERSION: u32 = 2;
}

/// The fields of [`model::Incident`] that its body holds.
pub struct IncidentBody {
    pub kind: FeedKind,
    pub source: String,
    pub zone: Option<String>,
    pub finding: model::Finding,
    pub faults: Vec<RuleId>,
    pub changed_at: Time,
    pub is_failing: bool,
    pub is_recovering: bool,
    pub close_after: std::time::Duration,
    pub impact: model::Impact,
    pub proof: model::Proof,
    pub timeline: Vec<model::Milestone>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    OurCopy,
    OurNetwork,
    NoWitness,
    Restarted,
}

impl Stored for Doubt {
    type Live = model::Doubt;

    fn of(live: &model::Doubt) -> Self {
        match live {
            model::Doubt::OurCopy => Self::OurCopy,
            model::Doubt::OurNetwork => Self::OurNetwork,
            model::Doubt::NoWitness => Self::NoWitness,
            model::Doubt::Restarted => Self::Restarted,
        }
    }

    fn live(self) -> model::Doubt {
        match self {
            Self::OurCopy => model::Doubt::OurCopy,
            Self::OurNetwork => model::Doubt::OurNetwork,
            Self::NoWitness => model::Doubt::NoWitness,
            Self::Restarted => model::Doubt::Restarted,
        }
    }
}
