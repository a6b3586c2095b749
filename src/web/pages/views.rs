//! The values that several pages show in the same way.

use itertools::Itertools;
use serde::Serialize;

use crate::config::Config;
use crate::model::text::span;
use crate::model::{
    Agency, Blame, Cause, Diagnosis, Ending, FeedKind, Finding, Incident, IncidentState, RuleId, Severity,
    State, Time,
};
use crate::notify::{Party, Silence};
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
    told_vendor: Vec<&'a str>,
    /// For a row that stands for several agencies' incidents.
    outage: Option<OutageOfRow<'a>>,
    waiting: Option<&'a str>,
    acknowledged: Option<Acknowledged<'a>>,
    silence: Option<Silenced<'a>>,
}

#[derive(Serialize)]
struct OutageOfRow<'a> {
    id: &'a str,
    provider: &'a str,
    /// Their names, by rank.
    agencies: Vec<&'a str>,
    agencies_told: usize,
}

#[derive(Serialize)]
struct Acknowledged<'a> {
    by: &'a str,
    is_by_ops: bool,
    ago: String,
}

#[derive(Serialize)]
struct Silenced<'a> {
    until: String,
    reason: &'a str,
    agency_only: bool,
    /// What else it holds, if it is not the incident's own.
    scope: Option<String>,
}

/// One row for `cases`, which are ranked and of one outage.
pub fn outage_row<'a>(
    config: &'a Config,
    cases: &[&'a IncidentRecord],
    silences: &'a [Silence],
    now: Time,
) -> IncidentRow<'a> {
    let mut rows = cases.iter().map(|case| incident_row(config, case, silences, now)).collect_vec();
    let incidents = || cases.iter().map(|case| &case.incident);
    let outage = OutageOfRow {
        id: cases[0].outage(),
        provider: config
            .vendors
            .provider(&cases[0].incident.feed)
            .map_or("one host", |provider| provider.name()),
        agencies: rows.iter().unique_by(|row| row.agency).map(|row| row.name).collect(),
        agencies_told: rows
            .iter()
            .filter(|row| !row.told_agency.is_empty())
            .unique_by(|row| row.agency)
            .count(),
    };
    let is_all_silenced = rows.iter().all(|row| row.silence.is_some() || !row.open);
    IncidentRow {
        outage: Some(outage),
        riders: Incident::total(incidents(), Incident::riders_affected),
        riders_now: Incident::total(incidents(), Incident::riders_affected_now),
        told_vendor: rows.iter().flat_map(|row| &row.told_vendor).copied().unique().collect(),
        told_ops: rows.iter().flat_map(|row| &row.told_ops).copied().unique().collect(),
        waiting: rows.iter().find_map(|row| row.waiting),
        acknowledged: rows
            .iter_mut()
            .filter_map(|row| row.acknowledged.take())
            .min_by_key(|it| !it.is_by_ops),
        silence: if is_all_silenced { rows[0].silence.take() } else { None },
        ..rows.swap_remove(0)
    }
}

pub fn incident_row<'a>(
    config: &'a Config,
    case: &'a IncidentRecord,
    silences: &'a [Silence],
    now: Time,
) -> IncidentRow<'a> {
    let incident = &case.incident;
    let told = |party: Party| {
        let told = case.heard().filter(|it| it.recipient.party() == party);
        told.map(|it| it.recipient.address.as_str()).unique().collect::<Vec<_>>()
    };
    IncidentRow {
        id: &incident.id,
        agency: &incident.agency,
        name: config.name_of(&incident.agency),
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
        told_agency: told(Party::Agency),
        told_ops: told(Party::Ops),
        told_vendor: told(Party::Vendor),
        outage: None,
        waiting: case.reason_to_wait(),
        acknowledged: case.any_acknowledgement().map(|it| Acknowledged {
            by: &it.by,
            is_by_ops: case.handling.by_ops.is_some(),
            ago: ago(it.at, now),
        }),
        silence: silences.iter().find(|it| it.covers(incident, now)).map(|it| Silenced {
            until: clock(it.until),
            reason: &it.reason,
            agency_only: it.agency_only,
            scope: it.incident.is_none().then(|| it.scope()),
        }),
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
