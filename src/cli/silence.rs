//! `feedwatch silence`

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::{open_store, print};
use crate::config::{Config, parse_duration};
use crate::model::text::{counted, printable};
use crate::model::{FeedKind, Time, random_token};
use crate::notify::Silence;
use crate::store::Store;

#[derive(clap::Args)]
#[command(after_help = "\
Incidents still open and close, and whoever has been told of one still hears that it is fixed.

Examples:
  feedwatch silence metro --for 4h --reason 'planned migration'
  feedwatch silence metro --lift")]
pub struct Options {
    /// An agency's id or an incident's; the silences in force are listed without one
    target: Option<String>,
    /// How long, such as 4h or 2d
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, requires_all = ["target", "reason"], group = "change")]
    length: Option<Duration>,
    /// Or until when, as Unix seconds or RFC 3339
    #[arg(long, value_name = "TIME", requires_all = ["target", "reason"], group = "change")]
    until: Option<Time>,
    /// Why, for the others on call
    #[arg(long)]
    reason: Option<String>,
    /// Only this kind of the agency's feeds
    #[arg(long, value_name = "KIND")]
    feed: Option<FeedKind>,
    /// End the target's silences
    #[arg(long, requires = "target", group = "change")]
    lift: bool,
}

pub(super) fn describe(silence: &Silence) -> String {
    let part = silence
        .incident
        .as_ref()
        .map(|id| format!(" incident {id}"))
        .or(silence.kind.map(|kind| format!(" {kind}")));
    format!(
        "{}{} is silenced until {}: {}",
        silence.agency,
        part.unwrap_or_default(),
        silence.until,
        silence.reason
    )
}

pub async fn run(options: Options, file: &Path) -> Result<()> {
    // A silence may be set before the robot's first run.
    let config = Config::load(file)?;
    if options.target.as_ref().is_some_and(|id| config.agency(id).is_some())
        && !config.database_is_unset
        && !Store::exists(&config)
    {
        Store::open_as_it_is(&config).await?.close().await;
    }
    let ((config, store), now) = (open_store(file).await?, Time::now());
    let in_force = store.silences(now).await?;
    let Some(target) = options.target else {
        return print(if in_force.is_empty() {
            "Nothing is silenced.".to_owned()
        } else {
            in_force.iter().map(describe).join("\n")
        });
    };
    let (agency, incident) = match store.case(&target).await?.filter(|_| config.agency(&target).is_none()) {
        Some(case) => (case.incident.agency, Some(case.incident.id)),
        None => (config.find_agency(&target)?.id.clone(), None),
    };
    if options.lift {
        let is_meant = |it: &&Silence| {
            it.agency == agency
                && (incident.is_none() || it.incident == incident)
                && (options.feed.is_none() || it.kind == options.feed)
        };
        let lifted: Vec<_> = in_force.iter().filter(is_meant).collect();
        for silence in &lifted {
            store.lift_silence(&silence.id).await?;
        }
        return print(format!("Lifted {}.", counted(lifted.len(), "silence")));
    }
    let until = options
        .until
        .or(options.length.map(|length| now + length))
        .context("say how long with --for or --until, and why with --reason")?;
    anyhow::ensure!(until > now, "that silence would already be over");
    let silence = Silence {
        id: random_token(),
        agency,
        kind: options.feed,
        incident,
        until,
        reason: printable(&options.reason.unwrap_or_default(), 500),
    };
    store.add_silence(&silence).await?;
    print(describe(&silence))
}
