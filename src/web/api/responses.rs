//! The shapes of the API's answers, which `status --format json` shares.

use serde::Serialize;

use crate::model::{
    Agency, AgencyId, Feed, FeedId, FeedKind, Finding, Milestone, Outline, RuleId, State, Status, Time,
};
use crate::notify::{Acknowledgement, Party, Told};
use crate::store::{FeedStatus, IncidentRecord, ReportRow};
use crate::watch::Level;

#[derive(Serialize)]
pub struct FeedResponse<'a> {
    id: &'a FeedId,
    agency: &'a AgencyId,
    kind: FeedKind,
    source: &'a str,
    polled_at: Option<Time>,
    /// From here on, nothing once the latest poll is too old to speak for now.
    status: Option<Status>,
    outcome: Option<State>,
    level: Option<Level>,
    rule: Option<&'a RuleId>,
    in_service: Option<bool>,
    age_seconds: Option<i64>,
    response_ms: Option<u64>,
    trips: Option<Trips>,
    coverage: Option<Coverage>,
    served: Option<Served>,
    errors: Option<usize>,
    warnings: Option<usize>,
}

#[derive(Serialize)]
struct Trips {
    checked: usize,
    unknown: usize,
}

#[derive(Serialize)]
struct Coverage {
    running: usize,
    covered: usize,
}

#[derive(Serialize)]
struct Served {
    expected: usize,
    served: usize,
}

impl<'a> FeedResponse<'a> {
    pub fn of(agency: &'a Agency, feed: &'a Feed, status: Option<&'a FeedStatus>, now: Time) -> Self {
        let current = status.filter(|status| now <= status.good_until);
        Self {
            id: &feed.id,
            agency: &agency.id,
            kind: feed.kind,
            source: &feed.source.shown,
            polled_at: status.map(|it| it.polled_at),
            status: current.map(|it| it.status),
            outcome: current.map(|it| it.state),
            level: current.map(|it| it.level),
            rule: current.and_then(|it| Some(&it.fault.as_ref()?.rule)),
            in_service: current.and_then(|it| it.in_service),
            age_seconds: current.and_then(|it| it.age_seconds),
            response_ms: current.and_then(|it| it.response_ms),
            trips: current.and_then(|it| it.trips).map(|(checked, unknown)| Trips { checked, unknown }),
            coverage: current
                .and_then(|it| it.coverage)
                .map(|(running, covered)| Coverage { running, covered }),
            served: current.and_then(|it| it.served).map(|(expected, served)| Served { expected, served }),
            errors: current.map(|it| it.errors),
            warnings: current.map(|it| it.warnings),
        }
    }
}

#[derive(Serialize)]
pub struct IncidentResponse<'a> {
    #[serde(flatten)]
    outline: Outline<'a>,
    told: Vec<Hearer<'a>>,
    waiting: Option<&'a str>,
    acknowledged: Option<&'a Acknowledgement>,
    acknowledged_by: Acknowledgements<'a>,
    outage: &'a str,
}

#[derive(Serialize)]
struct Acknowledgements<'a> {
    ops: &'a Option<Acknowledgement>,
    agency: &'a Option<Acknowledgement>,
    vendor: &'a Option<Acknowledgement>,
}

#[derive(Serialize)]
struct Hearer<'a> {
    to: Party,
    address: &'a str,
    at: Time,
}

impl<'a> IncidentResponse<'a> {
    pub fn of(record: &'a IncidentRecord) -> Self {
        let hearer = |told: &'a Told| Hearer {
            to: told.recipient.party(),
            address: &told.recipient.address,
            at: told.at,
        };
        Self {
            outline: record.incident.outline(),
            told: record.heard().map(hearer).collect(),
            waiting: record.reason_to_wait(),
            acknowledged: record.any_acknowledgement(),
            acknowledged_by: Acknowledgements {
                ops: &record.handling.by_ops,
                agency: &record.acknowledgement,
                vendor: &record.handling.by_vendor,
            },
            outage: record.outage(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct IncidentInFull<'a> {
    #[serde(flatten)]
    pub incident: IncidentResponse<'a>,
    pub finding: &'a Finding,
    pub timeline: &'a [Milestone],
    pub reports: Vec<ReportRow>,
}

#[derive(Serialize)]
pub(super) struct Page<'a> {
    pub total: usize,
    pub offset: usize,
    pub limit: usize,
    pub next_offset: Option<usize>,
    #[serde(flatten)]
    pub items: Items<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Items<'a> {
    Feeds(Vec<FeedResponse<'a>>),
    Incidents(Vec<IncidentResponse<'a>>),
}
