//! The values that several pages show in the same way.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use crate::config::Config;
use crate::model::text::span;
use crate::model::{Agency, Blame, FeedKind, Finding, Status, Time};
use crate::report::Silence;
use crate::rules::Rule;
use crate::store::{Case, FeedStatus};
use crate::watch::{Ending, Phase};

pub(super) fn clock(time: Time) -> String {
    time.format_utc("%-d %b %H:%M:%S UTC")
}

pub(super) fn ago(time: Time, now: Time) -> String {
    span(std::time::Duration::from_secs(now.since(time).as_secs()))
}

pub(super) fn incident_row(config: &Config, case: &Case, silences: &[Silence], now: Time) -> Value {
    let incident = &case.incident;
    let told = |to_agency: bool| {
        let told = case.told.iter().filter(|it| it.recipient.agency.is_some() == to_agency);
        told.map(|it| it.recipient.address.as_str()).unique().collect::<Vec<_>>()
    };
    json!({
        "id": incident.id,
        "agency": incident.agency,
        "name": config.agency(&incident.agency).map_or(&incident.agency, |agency| &agency.name),
        "kind": incident.kind.to_string(),
        "rule": incident.finding.rule,
        "cause": incident.finding.cause,
        "message": incident.finding.message,
        "riders": incident.riders_affected(),
        "partner": incident.partner,
        "ours": incident.blame == Blame::Operator,
        "lasted": span(std::time::Duration::from_secs(incident.lasted(now).as_secs())),
        "since": clock(incident.since),
        "open": incident.is_open(),
        "state": match (incident.ending, incident.phase) {
            (Some(Ending::Fixed), _) => "fixed",
            (Some(_), _) => "no longer watched",
            (None, Phase::Failing) => "failing",
            (None, Phase::Recovering) => "recovering",
            (None, Phase::Unjudged) => "not yet recovered",
        },
        "told_agency": told(true),
        "told_ops": told(false),
        "waiting": case.waiting,
        "acknowledged": case.acknowledgement.as_ref().map(|it| json!({ "by": it.by, "ago": ago(it.at, now) })),
        "silence": silences.iter().find(|it| it.covers(incident, now)).map(|it| json!({ "until": clock(it.until), "reason": it.reason })),
    })
}

/// A finding with its rule's explanation.
pub(super) fn explained(finding: &Finding) -> Value {
    let rule = Rule::all().find(|rule| rule.name == finding.rule);
    json!({
        "rule": finding.rule,
        "codes": finding.codes,
        "severity": finding.severity,
        "message": finding.message,
        "examples": finding.examples,
        "cause": finding.cause,
        "diagnosis": finding.diagnosis,
        "routes": finding.routes.iter().map(|route| &route.name).unique().take(40).collect::<Vec<_>>(),
        "about": rule.map(|rule| rule.about.replace('`', "")),
        "fix": rule.map(|rule| rule.fix.replace('`', "")),
    })
}

/// How a feed or an agency stands. The later kinds outweigh the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Standing {
    Idle,
    Healthy,
    Unknown,
    Ours,
    Failing,
}

pub(super) fn standing(status: Option<&FeedStatus>, now: Time) -> Standing {
    match status.filter(|status| now <= status.good_until) {
        None => Standing::Unknown,
        Some(FeedStatus { fault: Some((_, Blame::Agency)), .. }) => Standing::Failing,
        Some(FeedStatus { fault: Some(_), .. }) => Standing::Ours,
        Some(FeedStatus { in_service: Some(false), .. }) => Standing::Idle,
        Some(FeedStatus { status: Status::Pass, .. }) => Standing::Healthy,
        Some(_) => Standing::Unknown,
    }
}

pub(super) type Statuses = std::collections::HashMap<crate::model::FeedId, FeedStatus>;

/// Alerts and the schedule count only when they fail: their passing says nothing of realtime.
pub(super) fn agency_standing(agency: &Agency, statuses: &Statuses, now: Time) -> Standing {
    let has_trips = agency.feeds.iter().any(|feed| feed.kind.carries_trips());
    let standings = agency.feeds.iter().map(|feed| (feed.kind, standing(statuses.get(&feed.id), now)));
    let counts = |(kind, standing): &(FeedKind, Standing)| {
        *standing >= Standing::Ours || kind.carries_trips() || (!has_trips && *kind == FeedKind::Alerts)
    };
    standings.filter(counts).map(|(_, standing)| standing).max().unwrap_or(Standing::Unknown)
}
