//! The values that several pages show in the same way.

use itertools::Itertools;
use serde::Serialize;

use crate::config::Config;
use crate::model::text::span;
use crate::model::{
    Agency, Blame, Cause, Diagnosis, Ending, FeedKind, Finding, IncidentState, RuleId, Severity, State, Time,
};
use crate::notify::Silence;
use crate::rules::Rule;
use crate::store::{FeedStatus, IncidentRecord};

pub fn clock(time: Time) -> String {
    time.format_utc("%-d %b %H:%M:%S UTC")
}

pub fn ago(time: Time, now: Time) -> String {
    span(std::time::Duration::from_secs(now.since(time).as_secs()))
}

#[derive(Serialize)]
pub struct IncidentRow<'a> {
    id: &'a str,
    agency: &'a str,
    name: &'a str,
    kind: String,
    rule: &'a RuleId,
    cause: Option<Cause>,
    message: &'a str,
    riders: u64,
    riders_now: u64,
    partner: bool,
    ours: bool,
    lasted: String,
    since: String,
    open: bool,
    state: &'static str,
    told_agency: Vec<&'a str>,
    told_ops: Vec<&'a str>,
    waiting: Option<&'a str>,
    acknowledged: Option<Acknowledged<'a>>,
    silence: Option<Silenced<'a>>,
}

#[derive(Serialize)]
struct Acknowledged<'a> {
    by: &'a str,
    ago: String,
}

#[derive(Serialize)]
struct Silenced<'a> {
    until: String,
    reason: &'a str,
}

pub fn incident_row<'a>(
    config: &'a Config,
    case: &'a IncidentRecord,
    silences: &'a [Silence],
    now: Time,
) -> IncidentRow<'a> {
    let incident = &case.incident;
    let told = |to_agency: bool| {
        let told = case.heard().filter(|it| it.recipient.agency.is_some() == to_agency);
        told.map(|it| it.recipient.address.as_str()).unique().collect::<Vec<_>>()
    };
    IncidentRow {
        id: &incident.id,
        agency: &incident.agency,
        name: config.agency(&incident.agency).map_or(incident.agency.as_str(), |agency| &agency.name),
        kind: incident.kind.to_string(),
        rule: &incident.finding.rule,
        cause: incident.finding.cause,
        message: &incident.finding.message,
        riders: incident.riders_affected(),
        riders_now: incident.riders_affected_now(),
        partner: incident.impact.partner,
        ours: incident.blame == Blame::Operator,
        lasted: span(std::time::Duration::from_secs(incident.lasted(now).as_secs())),
        since: clock(incident.began()),
        open: incident.is_open(),
        state: match incident.state {
            IncidentState::Ended { ending: Ending::Fixed, .. } => "fixed",
            IncidentState::Ended { ending: Ending::Reassigned, .. } => "reassigned",
            IncidentState::Ended { ending: Ending::Unwatched, .. } => "no longer watched",
            IncidentState::Failing => "failing",
            IncidentState::Recovering => "recovering",
            IncidentState::Undecided => "not yet recovered",
        },
        told_agency: told(true),
        told_ops: told(false),
        waiting: case.waiting.as_deref(),
        acknowledged: case
            .acknowledgement
            .as_ref()
            .map(|it| Acknowledged { by: &it.by, ago: ago(it.at, now) }),
        silence: silences
            .iter()
            .find(|it| it.covers(incident, now))
            .map(|it| Silenced { until: clock(it.until), reason: &it.reason }),
    }
}

#[derive(Serialize)]
pub struct Explained<'a> {
    rule: &'a RuleId,
    codes: &'a [String],
    severity: Severity,
    message: &'a str,
    examples: &'a [String],
    cause: Option<Cause>,
    diagnosis: &'a Option<Diagnosis>,
    routes: Vec<&'a String>,
    about: Option<String>,
    fix: Option<String>,
}

/// A finding with its rule's explanation.
pub fn explained(finding: &Finding) -> Explained<'_> {
    let rule = Rule::of(&finding.rule);
    Explained {
        rule: &finding.rule,
        codes: &finding.codes,
        severity: finding.severity,
        message: &finding.message,
        examples: &finding.examples,
        cause: finding.cause,
        diagnosis: &finding.diagnosis,
        routes: finding.routes.iter().map(|route| &route.name).unique().take(40).collect::<Vec<_>>(),
        about: rule.map(|rule| rule.about.replace('`', "")),
        fix: rule.map(|rule| rule.fix.replace('`', "")),
    }
}

/// How a feed or an agency stands. The later kinds outweigh the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Idle,
    Healthy,
    Unknown,
    Unconfirmed,
    Ours,
    Failing,
}

pub fn standing(status: Option<&FeedStatus>, now: Time) -> Standing {
    let Some(status) = status.filter(|status| now <= status.good_until) else { return Standing::Unknown };
    match (status.state, status.fault.as_ref().map(|fault| fault.blame)) {
        (State::Unconfirmed, _) => Standing::Unconfirmed,
        (_, Some(Blame::Operator)) => Standing::Ours,
        (State::OutOfService, _) => Standing::Idle,
        (_, Some(Blame::Agency)) => Standing::Failing,
        (State::Up, None) => Standing::Healthy,
        (_, None) => Standing::Unknown,
    }
}

pub type Statuses = std::collections::HashMap<crate::model::FeedId, FeedStatus>;

/// Alerts and the schedule count only when they fail: their passing says nothing of realtime.
pub fn agency_standing(agency: &Agency, statuses: &Statuses, now: Time) -> Standing {
    let has_trips = agency.feeds.iter().any(|feed| feed.kind.carries_trips());
    let standings = agency.feeds.iter().map(|feed| (feed.kind, standing(statuses.get(&feed.id), now)));
    let counts = |(kind, standing): &(FeedKind, Standing)| {
        *standing >= Standing::Unconfirmed
            || kind.carries_trips()
            || (!has_trips && *kind == FeedKind::Alerts)
    };
    standings.filter(counts).map(|(_, standing)| standing).max().unwrap_or(Standing::Unknown)
}
