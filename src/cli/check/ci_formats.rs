//! A check's results for CI services. Text from feeds is escaped for each.

use std::path::Path;

use itertools::Itertools;

use super::gate::Caution;
use super::results::{FeedResult, Results};
use crate::config::{Config, Spot};
use crate::model::{Finding, Severity, Status};

fn in_full(finding: &Finding) -> String {
    let cause = finding.cause.map(|cause| format!(" (cause: {cause})")).unwrap_or_default();
    let examples = finding.examples.iter().take(3).join("; ");
    format!(
        "{} {}: {}{cause}{}{examples}",
        finding.severity,
        finding.rule,
        finding.message,
        if examples.is_empty() { "" } else { ". For example: " }
    )
}

fn failures(feed: &FeedResult, fail_on: Severity) -> impl Iterator<Item = &Finding> {
    feed.row.judgement.findings.iter().filter(move |finding| finding.severity >= fail_on)
}

fn reasons(feed: &FeedResult, fail_on: Severity) -> impl Iterator<Item = String> {
    feed.objection.iter().cloned().chain(failures(feed, fail_on).map(in_full))
}

/// A GitHub Actions workflow command.
pub fn annotation(level: &str, place: Option<(&Path, Spot)>, title: &str, message: &str) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let place = place.map(|(file, at)| {
        format!("file={},line={},col={},", property(&file.to_string_lossy()), at.line, at.column)
    });
    format!("::{level} {}title={}::{}", place.unwrap_or_default(), property(title), data(message))
}

pub(super) fn github(results: &Results, config: &Config, file: &Path) -> String {
    let mut lines = Vec::new();
    for feed in results.worst_first() {
        let place = config.spots.get(&feed.row.feed().id).map(|at| (file, *at));
        let mut annotate = |level, message: &str| lines.push(annotation(level, place, &feed.name(), message));
        match feed.status {
            Status::Fail => reasons(feed, results.fail_on).for_each(|reason| annotate("error", &reason)),
            Status::Inconclusive => {
                annotate("warning", &format!("inconclusive: {}", feed.why_inconclusive()))
            }
            Status::Pass if feed.excused => {
                failures(feed, results.fail_on).for_each(|finding| {
                    annotate("notice", &format!("also under the base file: {}", in_full(finding)))
                });
            }
            Status::Pass => {}
        }
    }
    for caution in &results.cautions {
        let place = caution.feed.as_ref().and_then(|id| config.spots.get(id)).map(|at| (file, *at));
        let level = if results.cautions_fail { "error" } else { "warning" };
        lines.push(annotation(level, place, &caution.agency, &caution.message));
    }
    lines.push(format!("{}: {}", results.status(), results.summary()));
    lines.join("\n")
}

pub(super) fn junit(results: &Results, strict: bool) -> String {
    let xml = |text: &str| {
        let text =
            text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
        text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
    };
    let element = |feed: &FeedResult| match feed.status {
        Status::Pass => None,
        Status::Inconclusive => Some((if strict { "failure" } else { "skipped" }, feed.why_inconclusive())),
        Status::Fail => Some(("failure", reasons(feed, results.fail_on).join(" | "))),
    };
    let of_caution = if strict { "failure" } else { "skipped" };
    let count = |wanted| {
        let cautions = if wanted == of_caution { results.cautions.len() } else { 0 };
        cautions
            + results
                .feeds
                .iter()
                .filter(|feed| element(feed).is_some_and(|(name, _)| name == wanted))
                .count()
    };
    let counts = format!(
        r#"tests="{}" failures="{}" errors="0" skipped="{}""#,
        results.feeds.len() + results.cautions.len(),
        count("failure"),
        count("skipped")
    );
    let case = |feed: &FeedResult| {
        let name = xml(&format!("{} {}", feed.row.feed().kind.key(), feed.row.feed().source.shown));
        let verdict = element(feed)
            .map(|(name, message)| format!("<{name} message=\"{}\"/>", xml(&message)))
            .unwrap_or_default();
        let output =
            feed.facts().into_iter().chain(feed.row.judgement.findings.iter().map(in_full)).join("\n");
        format!(
            "    <testcase classname=\"{}\" name=\"{name}\">{verdict}<system-out>{}</system-out></testcase>\n",
            xml(&feed.row.agency.id),
            xml(&output)
        )
    };
    let caution = |it: &Caution| {
        let (agency, message) = (xml(&it.agency), xml(&it.message));
        format!(
            "    <testcase classname=\"{agency}\" name=\"{message}\"><{of_caution} message=\"{message}\"/></testcase>\n"
        )
    };
    let cases: String = results.feeds.iter().map(case).chain(results.cautions.iter().map(caution)).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite name=\"feedwatch\" {counts}>\n{cases}  </testsuite>\n</testsuites>"
    )
}

pub(super) fn markdown(results: &Results) -> String {
    // In a code span nothing is markup, a link or a mention; only the span's own and the table's marks matter.
    let code = |text: &str| {
        format!(
            "`{}`",
            text.replace('`', "'")
                .replace('\\', "\u{29f5}")
                .replace('|', "\\|")
                .replace('<', "‹")
                .replace('>', "›")
        )
    };
    let row = |feed: &FeedResult| {
        let details = match feed.status {
            Status::Inconclusive => code(&feed.why_inconclusive()),
            _ => reasons(feed, results.fail_on)
                .map(|reason| code(&reason))
                .chain([feed.facts().join(", ")])
                .filter(|it| !it.is_empty())
                .join("<br>"),
        };
        format!(
            "| {} | {} | {} | {details} |\n",
            feed.status,
            code(&feed.row.agency.id),
            feed.row.feed().kind
        )
    };
    // GitHub refuses a job summary of over 1 MiB.
    let listed: String = results
        .worst_first()
        .into_iter()
        .filter(|feed| feed.status != Status::Pass || feed.excused || results.feeds.len() <= 50)
        .take(300)
        .map(row)
        .collect();
    let head =
        if listed.is_empty() { "" } else { "| Status | Agency | Feed | Details |\n|---|---|---|---|\n" };
    let cautions = results
        .cautions
        .iter()
        .take(300)
        .map(|it| format!("\n- {}: {}", code(&it.agency), it.message))
        .join("");
    format!("### feedwatch: {}\n\n{}.\n\n{head}{listed}{cautions}", results.status(), results.summary())
}
