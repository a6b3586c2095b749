//! `feedwatch send`, `acknowledge`, `note`, `recheck` and `timeline`: the dashboard's buttons, from a terminal.

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::table::table;
use super::{open_store, print, style};
use crate::model::Time;
use crate::model::text::{counted, thousands};
use crate::notify::{Deed, Waiting, waiting};
use crate::robot::{Desk, Setup};

#[derive(clap::Args)]
pub struct Actor {
    /// Your name, for the timeline
    #[arg(long, value_name = "NAME", env = "USER", hide_env_values = true)]
    pub by: Option<String>,
}

#[derive(clap::Args)]
pub struct Target {
    /// An incident's id, as `status` gives it
    incident: String,
    /// For every incident of its outage
    #[arg(long)]
    outage: bool,
    #[command(flatten)]
    actor: Actor,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  feedwatch send
  feedwatch send 2634737eafe0 --show
  feedwatch send 2634737eafe0 --outage
  feedwatch send 2634737eafe0 --discard")]
pub struct Send {
    /// An incident's id; without one, the waiting reports are listed
    incident: Option<String>,
    /// Print the reports as they would go, and send nothing
    #[arg(long, requires = "incident", conflicts_with_all = ["discard", "outage"])]
    show: bool,
    /// Drop the report; ops go on hearing of the incident
    #[arg(long, requires = "incident")]
    discard: bool,
    /// For every incident of its outage
    #[arg(long, requires = "incident")]
    outage: bool,
    #[command(flatten)]
    actor: Actor,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  feedwatch acknowledge 2634737eafe0 --note 'called their vendor'")]
pub struct Acknowledge {
    #[command(flatten)]
    target: Target,
    /// Take the acknowledgement back
    #[arg(long)]
    undo: bool,
    /// For the timeline
    #[arg(long)]
    note: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  feedwatch note 2634737eafe0 'they expect a fix by noon'")]
pub struct Note {
    #[command(flatten)]
    target: Target,
    /// The note
    text: String,
}

async fn act(target: &Target, deed: Deed, note: &str, done: &str, file: &Path) -> Result<()> {
    let (config, store) = open_store(file).await?;
    let desk = Desk::new(&store, &config, target.actor.by.as_deref(), Time::now());
    let count = desk.act(&target.incident, deed, note, target.outage).await?;
    print(format!("{done} {}.", counted(count, "incident")))
}

fn list(queue: &[Waiting]) -> String {
    let row = |it: &Waiting| {
        let (incident, to) =
            (&it.incident, it.reports.iter().map(|report| &report.recipient.address).join(", "));
        let fault = format!("{} {}: {}", incident.agency, incident.kind, incident.finding.rule);
        vec![
            incident.id.to_string(),
            thousands(incident.riders_affected()),
            fault,
            to,
            style::dim(&it.reason),
        ]
    };
    match queue {
        [] => "No report is waiting for review.".to_owned(),
        _ => table(
            &["Incident", ">Riders", "Fault", "To", "Why it waits"],
            &queue.iter().map(row).collect_vec(),
        )
        .join("\n"),
    }
}

pub async fn send(options: Send, file: &Path) -> Result<()> {
    let Send { incident, show, discard, outage, actor } = options;
    if !show && let Some(incident) = incident {
        let (deed, done) = if discard {
            (Deed::Discard, "Discarded the report on")
        } else {
            (Deed::Send, "The robot will send the report on")
        };
        return act(&Target { incident, outage, actor }, deed, "", done, file).await;
    }
    let ((config, store), now) = (open_store(file).await?, Time::now());
    let queue = waiting(&config, &store.ledger(now).await?.0, now);
    let Some(id) = incident else { return print(list(&queue)) };
    let asked = queue
        .iter()
        .find(|it| it.incident.id.as_str() == id)
        .context("no report on that incident is waiting for review")?;
    let setup = Setup::new(config)?;
    for report in &asked.reports {
        let mail = setup.renderer().report(report)?.outgoing;
        print(format!(
            "{}\n\n{}",
            style::bold(format!("To: {}\nSubject: {}", mail.recipient.address, mail.subject)),
            mail.text
        ))?;
    }
    Ok(())
}

pub async fn acknowledge(options: &Acknowledge, file: &Path) -> Result<()> {
    let (deed, done) = if options.undo {
        (Deed::Unacknowledge, "Undid the acknowledgement of")
    } else {
        (Deed::Acknowledge, "Acknowledged")
    };
    act(&options.target, deed, options.note.as_deref().unwrap_or_default(), done, file).await
}

pub async fn note(options: &Note, file: &Path) -> Result<()> {
    act(&options.target, Deed::Note, &options.text, "Added the note to", file).await
}

pub async fn recheck(target: &Target, file: &Path) -> Result<()> {
    act(target, Deed::Recheck, "", "Asked for a poll for", file).await
}

pub async fn timeline(id: &str, file: &Path) -> Result<()> {
    let (_, store) = open_store(file).await?;
    let case = store.case(id).await?.with_context(|| format!("no incident has the id `{id}`"))?;
    let milestones = crate::robot::timeline(&store, &case, Time::now()).await?;
    print(
        milestones
            .iter()
            .map(|it| format!("{}  {}", style::dim(it.at.whole_seconds().to_string()), it.what))
            .join("\n"),
    )
}
