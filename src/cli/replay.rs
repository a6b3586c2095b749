//! `feedwatch replay`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::feeds::Feeds;
use super::{TextOrJson, print, style};
use crate::model::text::{counted, span, thousands};
use crate::model::{FeedKind, Sample};
use crate::robot::check::{Checker, byte_bar};
use crate::robot::replay::Replay;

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
        Some(archive) => replay.archive(archive, &progress)?,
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
    let incidents: Vec<_> =
        replay.rehearsal.incidents.values().sorted_by_key(|it| (it.opened_at, &it.feed)).collect();
    let (reports, waiting) = (&replay.rehearsal.reports, &replay.rehearsal.waiting);
    if options.format == TextOrJson::Json {
        let outlines: Vec<_> = incidents.iter().map(|incident| incident.outline()).collect();
        return print(format!(
            "{:#}",
            json!({ "polls": replay.polls, "incidents": outlines, "reports": reports })
        ));
    }
    let period = replay.period.map(|(first, last)| format!(" from {first} to {last}")).unwrap_or_default();
    let mut lines = vec![format!(
        "{}{period}: {}, {}",
        counted(replay.polls, "poll"),
        counted(incidents.len(), "incident"),
        counted(reports.len(), "report")
    )];
    for incident in incidents {
        let ending = incident.closed_at.map_or("still open at the end".to_owned(), |at| {
            format!("closed at {at} after {}", span(incident.lasted(at)))
        });
        let (finding, riders) = (&incident.finding, thousands(incident.riders_affected()));
        lines.push(format!(
            "\n{} {} {}: {}",
            incident.opened_at,
            incident.agency,
            incident.kind,
            style::bad(&finding.rule)
        ));
        lines.push(format!("  {}\n  blame: {}; {riders} riders; {ending}", finding.message, incident.blame));
        let own = reports.iter().filter(|report| report.incidents.contains(&incident.id));
        lines.extend(own.map(|it| format!("  {} report to {} ({}): {}", it.at, it.to, it.address, it.kind)));
        lines.extend(waiting.get(&incident.id).map(|reason| format!("  no report to the agency: {reason}")));
    }
    let notices = reports.iter().filter(|report| report.incidents.is_empty());
    lines.extend(notices.map(|it| format!("\n{} notice to {} ({})", it.at, it.to, it.address)));
    print(lines.join("\n"))
}
