//! `feedwatch status`

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::{TextOrJson, open_store, print, style};
use crate::model::text::{counted, percent, seconds, span, thousands};
use crate::model::{State, Status, Time};
use crate::store::{FeedStatus, IncidentFilter, IncidentRecord};
use crate::watch::Level;
use crate::web::{FeedResponse, IncidentResponse};

/// With more feeds than this, those that pass are only counted.
const LISTED: usize = 40;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  feedwatch status\n  feedwatch status metro --format json")]
pub struct Options {
    /// Only this agency
    agency: Option<String>,
    /// How the result is written
    #[arg(long, default_value = "text")]
    format: TextOrJson,
}

fn incident_lines(case: &IncidentRecord, now: Time) -> String {
    let incident = &case.incident;
    let told = case.heard().map(|told| &told.recipient.address).unique().join(", ");
    let notes = [
        Some(incident.finding.message.clone()),
        (*case.outage() != incident.id).then(|| format!("in one outage with incident {}", case.outage())),
        Some(format!(
            "incident {}; blame: {}; told: {}",
            incident.id,
            incident.blame,
            if told.is_empty() { "nobody" } else { &told }
        )),
        case.reason_to_wait().map(|reason| format!("the agency has not been told: {reason}")),
        case.any_acknowledgement().map(|it| format!("acknowledged by {} at {}", it.by, it.at)),
    ];
    let (riders, rule) = (thousands(incident.riders_affected()), style::bad(&incident.finding.rule));
    let notes = notes.into_iter().flatten().join(&format!("\n{:19}", ""));
    format!(
        "{riders:>10} riders  {} {}: {rule} for {}\n{:19}{notes}",
        incident.agency,
        incident.kind,
        span(incident.lasted(now)),
        ""
    )
}

fn feed_facts(status: &FeedStatus) -> String {
    let facts = [
        Some(style::status(status.status)),
        status.fault.as_ref().map(|fault| fault.rule.to_string()),
        (status.state == State::Ours).then(|| "our fault".to_owned()),
        (status.state == State::Unconfirmed).then(|| "unconfirmed".to_owned()),
        (status.level == Level::Escalated).then(|| "escalated".to_owned()),
        (status.in_service == Some(false)).then(|| "out of service".to_owned()),
        status.age_seconds.map(|age| format!("age {}", seconds(age))),
        status.match_rate().map(|rate| format!("{} matched", percent(rate))),
        status.served_share().map(|share| format!("{} served", percent(share))),
    ];
    facts.into_iter().flatten().join("  ")
}

pub async fn run(options: &Options, file: &Path) -> Result<()> {
    let ((config, store), now, only) = (open_store(file).await?, Time::now(), options.agency.as_deref());
    only.map(|id| config.find_agency(id)).transpose()?;
    let cases = store.cases(&IncidentFilter { agency: only, ..IncidentFilter::open() }).await?;
    let (statuses, lease, outbox, silences) = (
        store.statuses(only).await?,
        store.lease().await?,
        store.outbox_depth().await?,
        store.silences(now).await?,
    );
    let is_running = !lease.holder.is_empty() && now.since(lease.beat_at) < config.lease;
    let feeds: Vec<_> =
        config.feeds().filter(|(agency, _)| only.is_none_or(|id| id == agency.id.as_str())).collect();
    if options.format == TextOrJson::Json {
        let feeds: Vec<_> = feeds
            .iter()
            .map(|(agency, feed)| FeedResponse::of(agency, feed, statuses.get(&feed.id), now))
            .collect();
        let incidents: Vec<_> = cases.iter().map(IncidentResponse::of).collect();
        return print(format!(
            "{:#}",
            json!({ "running": is_running, "outbox": outbox, "incidents": incidents, "silences": silences, "feeds": feeds })
        ));
    }
    let robot = if is_running {
        "The robot is running".to_owned()
    } else {
        style::bad(format!("The robot is not running; it was last seen at {}", lease.beat_at))
    };
    let mut lines = vec![
        format!("{robot}. {} in the outbox.", counted(outbox as usize, "report")),
        format!("\n{}", style::bold(counted(cases.len(), "open incident"))),
    ];
    lines.extend(cases.iter().map(|case| incident_lines(case, now)));
    lines.extend(silences.iter().map(|silence| format!("  {}", super::silence::describe(silence, now))));
    lines.push(format!("\n{}", style::bold(counted(feeds.len(), "feed"))));
    let width = feeds.iter().map(|(agency, _)| agency.id.chars().count()).max().unwrap_or(0);
    let mut passing = 0;
    for (agency, feed) in &feeds {
        let facts = match statuses.get(&feed.id) {
            None => "not polled yet".to_owned(),
            Some(status) if now > status.good_until => format!("not polled since {}", status.polled_at),
            Some(status) if status.status == Status::Pass && feeds.len() > LISTED => {
                passing += 1;
                continue;
            }
            Some(status) => feed_facts(status),
        };
        lines.push(format!("  {:width$}  {:17}  {facts}", agency.id, feed.kind));
    }
    lines.extend(
        (passing > 0).then(|| format!("  {} pass; name an agency to see its feeds", thousands(passing))),
    );
    print(lines.join("\n"))
}
