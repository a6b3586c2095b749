//! A check's results as one page that can be sent to an agency: every finding in plain words, with its fix.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::results::{FeedResult, Results};
use crate::model::text::{counted, percent, seconds, thousands};
use crate::model::{Blame, Diagnosis, FeedKind, Finding, Severity, Skipped, Status, Time, share};
use crate::render::Templates;
use crate::rules::Rule;

/// Of one finding. With more, the page could no longer be sent by mail.
pub(super) const MOST_EXAMPLES: usize = 1000;

#[derive(Serialize)]
struct Report<'a> {
    agencies: Vec<AgencyReport<'a>>,
    at: String,
    version: &'static str,
}

#[derive(Serialize)]
struct AgencyReport<'a> {
    name: &'a str,
    verdict: String,
    grade: &'static str,
    feeds: Vec<FeedReport<'a>>,
}

#[derive(Serialize)]
struct FeedReport<'a> {
    kind: String,
    source: &'a str,
    standing: String,
    grade: &'static str,
    facts: Vec<String>,
    findings: Vec<FindingReport<'a>>,
    not_checked: Vec<String>,
}

#[derive(Serialize)]
struct FindingReport<'a> {
    rule: &'a str,
    codes: &'a [String],
    severity: Severity,
    is_ours: bool,
    message: &'a str,
    /// Split at each backtick, so that every second part is code.
    about: Vec<&'a str>,
    fix: Vec<&'a str>,
    routes: Vec<&'a String>,
    diagnosis: Option<&'a Diagnosis>,
    /// Whether the diagnosis gives the schedule's id for each of its bad ones.
    has_pairs: bool,
    examples: Vec<&'a String>,
    /// When there are more cases than examples.
    of_cases: Option<usize>,
}

fn finding_report(finding: &Finding) -> FindingReport<'_> {
    let rule = Rule::of(&finding.rule);
    let adds_something =
        |it: &&String| *it != "header" && (finding.examples.len() > 1 || !finding.message.ends_with(*it));
    let examples = finding.examples.iter().filter(adds_something).collect_vec();
    FindingReport {
        rule: finding.rule.as_str(),
        codes: &finding.codes,
        severity: finding.severity,
        is_ours: finding.blame == Blame::Operator,
        message: &finding.message,
        about: rule.iter().flat_map(|rule| rule.in_short.unwrap_or(rule.about).split('`')).collect(),
        fix: rule.iter().flat_map(|rule| rule.fix.split('`')).collect(),
        routes: finding.routes.iter().map(|route| &route.name).unique().collect(),
        diagnosis: finding.diagnosis.as_ref(),
        has_pairs: finding
            .diagnosis
            .as_ref()
            .is_some_and(|it| !it.pairs.is_empty() && it.pairs.iter().all(|pair| pair.schedule.is_some())),
        of_cases: (examples.len() == MOST_EXAMPLES && finding.count > MOST_EXAMPLES).then_some(finding.count),
        examples,
    }
}

fn facts(feed: &FeedResult) -> Vec<String> {
    let (judgement, number) = (&feed.row.judgement, |count: usize| thousands(count as u64));
    let version = feed.row.version.as_ref().map(|it| {
        let dates = it.first_day.zip(it.last_day).map(|(first, last)| format!(", from {first} to {last}"));
        format!("It has {}{}.", counted(it.trips, "trip"), dates.unwrap_or_default())
    });
    let matched = judgement.trips.as_ref().filter(|it| it.checked > 0).map(|it| {
        format!(
            "{} of its {} are in the schedule.",
            number(it.checked.saturating_sub(it.unknown)),
            counted(it.checked, "trip id")
        )
    });
    let served = judgement.served.as_ref().and_then(|it| {
        let part = percent(share(it.served, it.expected)?);
        Some(format!(
            "Riders have usable realtime for {} of the {} under way ({part}).",
            number(it.served),
            counted(it.expected, "trip")
        ))
    });
    let facts = [
        version,
        judgement.age_seconds.map(|age| format!("The data was {} old.", seconds(age))),
        matched,
        served,
        (judgement.in_service == Some(false)).then(|| "Little or no service was running.".to_owned()),
        (feed.status == Status::Inconclusive)
            .then(|| format!("It could not be judged: {}.", feed.why_inconclusive())),
    ];
    facts.into_iter().flatten().collect()
}

/// The agency's findings by severity, in words.
fn tally<'a>(findings: impl Iterator<Item = &'a Finding>) -> Option<String> {
    let counts = findings.filter(|it| it.blame == Blame::Agency).counts_by(|finding| finding.severity as u8);
    let kinds = [
        (Severity::Critical, "critical problem"),
        (Severity::Error, "error"),
        (Severity::Warning, "warning"),
    ];
    let mut parts = kinds
        .iter()
        .filter_map(|(severity, noun)| Some(counted(*counts.get(&(*severity as u8))?, noun)))
        .collect_vec();
    let last = parts.pop()?;
    Some(if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) })
}

fn grade<'a>(feeds: impl Iterator<Item = &'a FeedResult> + Clone) -> &'static str {
    let findings = feeds.clone().flat_map(|feed| &feed.row.judgement.findings);
    let worst = findings.clone().filter(|it| it.blame == Blame::Agency).map(|it| it.severity).max();
    let is_unjudged = findings.clone().any(Finding::is_critical)
        || feeds.clone().any(|it| it.status == Status::Inconclusive);
    match worst {
        Some(Severity::Critical) => "poor",
        _ if is_unjudged => "unknown",
        Some(Severity::Error) => "fair",
        _ => "good",
    }
}

fn feed_report(feed: &FeedResult) -> FeedReport<'_> {
    let (judgement, grade) = (&feed.row.judgement, grade(std::iter::once(feed)));
    let skipped = judgement.skipped.iter().filter(|it| it.reason != Skipped::NO_PREVIOUS_POLL);
    let skipped = skipped.map(|it| (it.reason, &it.rule)).into_group_map().into_iter().sorted();
    let nothing = if grade == "unknown" { "Could not be judged" } else { "Nothing to fix" };
    FeedReport {
        kind: feed.row.feed().kind.to_string(),
        source: &feed.row.feed().source.shown,
        standing: tally(judgement.findings.iter()).unwrap_or(nothing.to_owned()),
        grade,
        facts: facts(feed),
        findings: judgement.findings.iter().map(finding_report).collect(),
        not_checked: skipped
            .map(|(reason, rules)| format!("Because {reason}: {}.", rules.iter().join(", ")))
            .collect(),
    }
}

fn agency_report(feeds: &[FeedResult]) -> AgencyReport<'_> {
    let (grade, found) = (grade(feeds.iter()), tally(feeds.iter().flat_map(|it| &it.row.judgement.findings)));
    let has_realtime = feeds.iter().any(|feed| feed.row.feed().kind != FeedKind::Schedule);
    let opening = match grade {
        "poor" => "Apps cannot rely on these feeds yet.",
        "unknown" => "Not everything could be judged; the reasons are below.",
        "fair" if has_realtime => "Apps can read these feeds, but will get some of it wrong.",
        _ if has_realtime => "Apps can use these feeds.",
        _ => "The schedule can be read.",
    };
    let rest = match found {
        Some(found) => format!(" We found {found}; each is explained below, with its fix."),
        None if grade == "good" => " We found nothing to fix.".to_owned(),
        None => String::new(),
    };
    AgencyReport {
        name: &feeds[0].row.agency.name,
        verdict: format!("{opening}{rest}"),
        grade,
        feeds: feeds.iter().map(feed_report).collect(),
    }
}

pub(super) fn write(results: &Results, templates: &Templates, at: Time) -> Result<String> {
    let agencies = results.feeds.chunk_by(|a, b| a.row.agency.id == b.row.agency.id).map(agency_report);
    let report = Report {
        agencies: agencies.collect(),
        at: at.format_utc("%-d %B %Y at %H:%M UTC"),
        version: env!("CARGO_PKG_VERSION"),
    };
    templates.render("web/check.html", &report)
}
