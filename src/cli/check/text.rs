//! A check's results for a terminal: worst first, and short even when a feed is noisy.

use itertools::Itertools;

use super::results::{FeedResult, Results};
use crate::cli::style;
use crate::model::text::counted;
use crate::model::{Blame, Finding, Severity, Skipped, Status};

/// With more feeds than this, those that pass are only counted.
const LISTED: usize = 20;
const ERRORS_SHOWN: usize = 6;

pub(super) fn write(results: &Results, verbose: bool) -> String {
    let is_listed = |feed: &&FeedResult| {
        verbose || feed.status != Status::Pass || feed.excused || results.feeds.len() <= LISTED
    };
    let mut blocks: Vec<_> = results
        .worst_first()
        .into_iter()
        .filter(is_listed)
        .map(|feed| block(feed, results.fail_on, verbose))
        .collect();
    let level = style::severity(if results.cautions_fail { Severity::Error } else { Severity::Warning });
    let cautions =
        results.cautions.iter().map(|it| format!("{level} {}: {}", style::bold(&it.agency), it.message));
    blocks.extend((!results.cautions.is_empty()).then(|| cautions.into_iter().join("\n")));
    let has_findings = results.feeds.iter().any(|feed| !feed.row.judgement.findings.is_empty());
    let hint = if has_findings && !verbose {
        style::dim("\n--verbose shows everything, and `feedwatch explain RULE` says what a rule means.")
    } else {
        String::new()
    };
    blocks.push(format!("{} {}{hint}", style::status(results.status()), results.summary()));
    blocks.join("\n\n")
}

fn block(feed: &FeedResult, fail_on: Severity, verbose: bool) -> String {
    let judgement = &feed.row.judgement;
    let mut lines = vec![format!(
        "{} {}  {}",
        style::status(feed.status),
        style::bold(feed.name()),
        style::dim(&feed.row.feed().source.shown)
    )];
    lines.extend(feed.objection.as_ref().map(style::bad));
    lines.extend(Some(feed.facts().join(" · ")).filter(|facts| !facts.is_empty()));
    lines.extend(
        (feed.status == Status::Inconclusive).then(|| format!("not judged: {}", feed.why_inconclusive())),
    );
    let is_shown = |(position, finding): &(usize, &Finding)| {
        verbose
            || finding.severity >= fail_on
            || (finding.severity == Severity::Error && *position < ERRORS_SHOWN)
    };
    let (shown, folded): (Vec<_>, Vec<_>) = judgement.findings.iter().enumerate().partition(is_shown);
    shown.into_iter().for_each(|(_, finding)| describe(finding, verbose, &mut lines));
    for (severity, findings) in &folded.into_iter().chunk_by(|(_, finding)| finding.severity) {
        let rules: Vec<_> = findings.map(|(_, finding)| finding.rule.as_str()).collect();
        let noun = if severity == Severity::Error { "more error" } else { "warning" };
        lines.push(style::dim(format!("{}: {}", counted(rules.len(), noun), rules.join(", "))));
    }
    // That a single check has no earlier poll to compare with goes without saying.
    let skipped = judgement.skipped.iter().filter(|it| verbose || it.reason != Skipped::NO_PREVIOUS_POLL);
    for (reason, rules) in skipped.map(|it| (it.reason, &it.rule)).into_group_map().into_iter().sorted() {
        let names =
            if verbose || rules.len() <= 2 { rules.iter().join(", ") } else { counted(rules.len(), "rule") };
        lines.push(style::dim(format!("skipped {names}: {reason}")));
    }
    lines.join("\n  ")
}

fn describe(finding: &Finding, verbose: bool, lines: &mut Vec<String>) {
    let ours = if finding.blame == Blame::Operator { " (our side, not the agency's)" } else { "" };
    lines.push(format!(
        "{} {}{ours}: {}",
        style::severity(finding.severity),
        style::bold(&finding.rule),
        finding.message
    ));
    let examples = if verbose {
        usize::MAX
    } else if finding.is_critical() {
        3
    } else {
        1
    };
    let mut details = Vec::new();
    match finding.cause.zip(finding.diagnosis.as_ref()).filter(|_| verbose || finding.is_critical()) {
        Some((cause, diagnosis)) => {
            let explains = if diagnosis.explains > 0 {
                format!(" explains {}", counted(diagnosis.explains, "id"))
            } else {
                String::new()
            };
            details.push(format!("cause: {cause}{explains}. {}", diagnosis.who_fixes));
            let pairs = diagnosis.pairs.iter().take(examples);
            details.extend(pairs.map(|it| {
                format!(
                    "feed {}{}",
                    it.realtime,
                    it.schedule.iter().map(|id| format!("  ->  schedule {id}")).join("")
                )
            }));
            if diagnosis.pairs.iter().all(|pair| pair.schedule.is_none()) && !diagnosis.expected.is_empty() {
                details.push(format!(
                    "expected now, for example: {}",
                    diagnosis.expected.iter().take(examples).join(", ")
                ));
            }
            details.extend(
                diagnosis
                    .setting
                    .iter()
                    .map(|setting| format!("if that is by design, set on the feed: {setting}")),
            );
        }
        None => details
            .extend(finding.examples.iter().take(examples).filter(|it| *it != "header").map(style::dim)),
    }
    if finding.is_critical() && !finding.routes.is_empty() {
        let names: Vec<_> = finding.routes.iter().map(|route| &route.name).unique().collect();
        let more = if names.len() > 10 { format!(" and {} more", names.len() - 10) } else { String::new() };
        details.push(format!("routes: {}{more}", names.iter().take(10).join(", ")));
    }
    lines.extend(details.into_iter().map(|detail| format!("  {detail}")));
}
