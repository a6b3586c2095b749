//! `feedwatch silence`

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;

use super::actions::Actor;
use super::{open_store, print};
use crate::config::{Config, parse_duration};
use crate::model::address::HostPattern;
use crate::model::text::counted;
use crate::model::{FeedKind, Time};
use crate::notify::Silence;
use crate::robot::{Desk, SilenceRequest};
use crate::store::Store;

#[derive(clap::Args)]
#[command(after_help = "\
Incidents still open and close, and whoever has been told of one still hears that it is fixed.

Examples:
  feedwatch silence metro --for 4h --reason 'planned migration'
  feedwatch silence --host rt.vendor.example --from 2027-02-07T02:00:00Z --for 2h --reason upgrade
  feedwatch silence metro --for 2d --agency-only --reason 'they know'
  feedwatch silence metro --lift")]
pub struct Options {
    /// An agency's id or an incident's; without one or a host, the silences are listed
    #[arg(group = "scope")]
    target: Option<String>,
    /// Every feed on this host, such as rt.example.org or *.example.org
    #[arg(long, group = "scope")]
    host: Option<HostPattern>,
    /// When it starts, as Unix seconds or RFC 3339; by default now
    #[arg(long, value_name = "TIME", requires = "change")]
    from: Option<Time>,
    /// How long, such as 4h or 2d
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, requires_all = ["scope", "reason"], group = "change")]
    length: Option<Duration>,
    /// Or until when
    #[arg(long, value_name = "TIME", requires_all = ["scope", "reason"], group = "change")]
    until: Option<Time>,
    /// Why, for the others on call
    #[arg(long)]
    reason: Option<String>,
    /// Only this kind of feed
    #[arg(long, value_name = "KIND")]
    feed: Option<FeedKind>,
    /// Hold back only the mail to agencies and vendors; ops still hear
    #[arg(long)]
    agency_only: bool,
    /// End the silences of the target or the host, those to come too
    #[arg(long, requires = "scope", group = "change")]
    lift: bool,
    #[command(flatten)]
    actor: Actor,
}

pub(super) fn describe(silence: &Silence, now: Time) -> String {
    let from = if silence.from > now { format!(" from {}", silence.from) } else { String::new() };
    let but = if silence.agency_only { ", except to ops" } else { "" };
    format!("{} is silenced{from} until {}{but}: {}", silence.scope(), silence.until, silence.reason)
}

pub async fn run(options: Options, file: &Path) -> Result<()> {
    // A silence may be set before the robot's first run.
    let config = Config::load(file)?;
    let is_known =
        options.host.is_some() || options.target.as_ref().is_some_and(|id| config.agency(id).is_some());
    if is_known && !config.database_is_unset && !Store::exists(&config) {
        Store::open_as_it_is(&config).await?.close().await;
    }
    let ((config, store), now) = (open_store(file).await?, Time::now());
    if options.target.is_none() && options.host.is_none() {
        let all = store.silences(now).await?.iter().map(|silence| describe(silence, now)).join("\n");
        return print(if all.is_empty() { "Nothing is silenced." } else { &all });
    }
    let desk = Desk::new(&store, &config, options.actor.by.as_deref(), now);
    let Options { target, host, from, length, until, agency_only, .. } = options;
    let reason = options.reason.unwrap_or_default();
    let request =
        SilenceRequest { target, host, kind: options.feed, from, until, length, agency_only, reason };
    if options.lift {
        return print(format!("Lifted {}.", counted(desk.lift_within(&request).await?, "silence")));
    }
    anyhow::ensure!(
        length.is_some() || until.is_some(),
        "say how long with --for or --until, and why with --reason"
    );
    print(describe(&desk.silence(request).await?, now))
}
