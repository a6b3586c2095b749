//! `feedwatch replay`

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::feeds::Feeds;
use super::{TextOrJson, print, style};
use crate::check::{Checker, byte_bar};
use crate::config::Config;
use crate::model::text::{counted, span, thousands};
use crate::model::{Agency, Feed, FeedKind, Incident, RuleId, Sample};
use crate::replay::{FeedSummary, Replay, RuleSummary};

#[derive(clap::Args)]
#[command(after_help = "\
Here each realtime option names a folder. Each file in it is one poll, made at the time in its name (Unix seconds, or
ISO 8601), else at its modification time. Nothing is stored or sent.

Examples:
  feedwatch replay --config new.yaml archive
  feedwatch replay --schedule gtfs.zip --trip-updates polls --format json")]
pub struct Options {
    /// An archive that `run --record` wrote
    archive: Option<PathBuf>,
    /// Trips to audit in a calm poll, or `all`
    #[arg(long, value_name = "N")]
    sample: Option<Sample>,
    /// How the result is written
    #[arg(long, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    feeds: Feeds,
}

pub async fn run(options: Options, file: &Path) -> Result<()> {
    anyhow::ensure!(
        options.archive.is_some() != options.feeds.are_given(),
        "name either an archive, or folders of polls with --trip-updates and the like"
    );
    let mut config = options.feeds.config(file)?;
    if let Some(sample) = options.sample {
        let feeds = config.agencies.iter_mut().flat_map(|agency| &mut Arc::make_mut(agency).feeds);
        feeds.for_each(|feed| Arc::make_mut(&mut feed.settings).sample = sample);
    }
    let (mut replay, progress) = (Replay::new(&config), byte_bar("Replaying".to_owned()));
    match &options.archive {
        Some(archive) => replay.recording(archive, &progress)?,
        None => {
            let (checker, mut schedules) = (Checker::new(&config, None, None), Vec::new());
            for (agency, feed) in config.feeds().filter(|(_, feed)| feed.kind == FeedKind::Schedule) {
                schedules.push(
                    checker
                        .schedule(agency, feed)
                        .await
                        .map_err(|failure| anyhow::anyhow!("{}: {failure}", feed.source.shown))?,
                );
            }
            replay.folders(schedules, &progress)?;
        }
    }
    progress.finish_and_clear();
    if replay.unmatched > 0 {
        tracing::warn!(
            "{} of feeds that this configuration lacks were passed over",
            counted(replay.unmatched, "poll")
        );
    }
    print(match options.format {
        TextOrJson::Json => format!("{:#}", as_json(&replay, &config)),
        TextOrJson::Text => as_text(&replay, &config),
    })
}

fn incidents<'a>(replay: &'a Replay) -> Vec<&'a Incident> {
    replay.reporter.incidents.values().sorted_by_key(|it| (it.opened_at(), &it.feed)).collect()
}

/// The feeds that were polled.
fn feeds<'a>(
    replay: &'a Replay,
    config: &'a Config,
) -> impl Iterator<Item = (&'a Agency, &'a Feed, &'a FeedSummary)> {
    let all = config.feeds().zip(replay.summaries.iter().flatten());
    all.filter(|(_, summary)| summary.polls > 0).map(|((agency, feed), summary)| (&**agency, feed, summary))
}

fn as_json(replay: &Replay, config: &Config) -> Value {
    let outlines: Vec<_> = incidents(replay).into_iter().map(Incident::outline).collect();
    let feed = |(agency, feed, summary): (&Agency, &Feed, &FeedSummary)| {
        let finding = |(rule, it): (&RuleId, &RuleSummary)| json!({ "rule": rule, "severity": it.severity, "polls": it.polls, "message": it.message });
        json!({
            "agency": agency.id,
            "kind": feed.kind,
            "source": feed.source.shown,
            "polls": summary.polls,
            "polls_too_far_apart": summary.far_apart,
            "findings": worst_first(summary).map(finding).collect::<Vec<_>>(),
        })
    };
    let feeds: Vec<_> = feeds(replay, config).map(feed).collect();
    json!({ "polls": replay.polls, "incidents": outlines, "reports": replay.reporter.reports, "feeds": feeds, "accuracy": replay.accuracy, "scorecards": replay.scorecards })
}

fn worst_first(summary: &FeedSummary) -> impl Iterator<Item = (&RuleId, &RuleSummary)> {
    summary.findings.iter().sorted_by_key(|(_, it)| Reverse((it.severity, it.polls)))
}

fn as_text(replay: &Replay, config: &Config) -> String {
    let (incidents, reports) = (incidents(replay), &replay.reporter.reports);
    let period = replay.period.map(|(first, last)| format!(" from {first} to {last}")).unwrap_or_default();
    let mut lines = vec![format!(
        "{}{period}: {}, {}",
        counted(replay.polls, "poll"),
        counted(incidents.len(), "incident"),
        counted(reports.len(), "report")
    )];
    let far_apart: usize = feeds(replay, config).map(|(.., summary)| summary.far_apart).sum();
    if far_apart > 0 {
        lines.push(format!(
            "{} came more than 10 minutes, and three times `interval`, after the one before. Such time is not watched: \
             it adds nothing to a duration, and cannot close an incident. A longer `interval` makes it count.",
            counted(far_apart, "poll")
        ));
    }
    for incident in incidents {
        lines.extend(incident_lines(incident, replay));
    }
    let notices = reports.iter().filter(|report| report.incidents.is_empty());
    lines.extend(notices.map(|it| format!("\n{} notice to {} ({})", it.at, it.to, it.address)));
    let known = replay.scorecards.iter().filter(|card| card.summary.availability.uptime.is_some());
    lines.extend(known.map(super::scorecard::in_two_lines));
    for report in &replay.accuracy {
        let predicts = |(agency, feed, _): (&Agency, &Feed, _)| {
            agency.id == report.agency && feed.kind == FeedKind::TripUpdates
        };
        if feeds(replay, config).any(predicts) {
            lines.extend(super::accuracy::lines(report));
        }
    }
    for (agency, feed, summary) in feeds(replay, config).filter(|(.., summary)| !summary.findings.is_empty())
    {
        lines.push(format!("\n{}", style::bold(format!("Findings of {} {}", agency.id, feed.kind))));
        for (rule, it) in worst_first(summary) {
            let how_often = match feed.kind {
                FeedKind::Schedule => String::new(),
                _ => format!(" in {} of {}", thousands(it.polls as u64), counted(summary.polls, "poll")),
            };
            lines.push(format!("  {:9}{rule}{how_often}; last: {}", it.severity.to_string(), it.message));
        }
    }
    lines.join("\n")
}

/// Its story in order of time, so that each root cause stands beside the moment at which it was seen.
fn incident_lines(incident: &Incident, replay: &Replay) -> Vec<String> {
    let down = span(incident.lasted(incident.episode.last_judged_at));
    let ending = if incident.is_open() { "still open at the end" } else { "closed" };
    let riders = match incident.impact.users {
        0 => String::new(),
        _ => format!("{} riders; ", thousands(incident.riders_affected())),
    };
    let mut lines = vec![
        format!(
            "\n{} {}: {}",
            incident.agency,
            incident.kind,
            style::bad(incident.faults.iter().join(", then "))
        ),
        format!("  blame: {}; {riders}seen down for {down}; {ending}", incident.blame),
    ];
    let reports = replay.reporter.reports.iter().filter(|report| report.incidents.contains(&incident.id));
    let sent = reports.map(|it| (it.at, format!("Report to {} ({}): {}", it.to, it.address, it.kind)));
    let story =
        incident.timeline.iter().map(|it| (it.at, it.what.clone())).chain(sent).sorted_by_key(|(at, _)| *at);
    lines.extend(story.map(|(at, what)| format!("  {at} {what}")));
    lines.extend(
        replay
            .reporter
            .waiting
            .get(&incident.id)
            .map(|reason| format!("  no report to the agency: {reason}")),
    );
    lines
}
