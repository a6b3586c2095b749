//! The files that show an incident, for ops and for the holder of an evidence link.

use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Path;
use futures_util::stream;
use serde::Serialize;
use tokio_util::io::ReaderStream;

use super::App;
use super::answer::{Answer, Refusal, attachment};
use crate::model::{FeedKind, FindingKind, Incident, Redactor, ScheduleRef, Time};
use crate::render::{reproduction, shows_in_one_poll};
use crate::robot::Robot;
use crate::rules::named;
use crate::store::{Attachment, EvidenceReader};

#[derive(Serialize)]
pub(super) struct Files {
    files: Vec<File>,
    at: Time,
    command: Option<String>,
}

#[derive(Serialize)]
struct File {
    name: String,
    what: &'static str,
}

/// Version 0.1.0 kept pages that a keyed server sent in place of its feed. They may hide the key.
fn may_hide_a_key(robot: &Robot, incident: &Incident) -> bool {
    let setup = robot.setup();
    let feed = setup.config.feeds().find(|(_, feed)| feed.id == incident.feed);
    let is_page = incident.finding.kind.is_some_and(|kind| kind != FindingKind::Truncated)
        || incident.finding.rule == named::ACCESS_DENIED.id();
    is_page && feed.is_none_or(|(_, feed)| !feed.source.secrets.is_empty())
}

async fn is_offered(robot: &Robot, incident: &Incident, name: &str) -> anyhow::Result<bool> {
    let is_withheld = name == Attachment::RESPONSE && may_hide_a_key(robot, incident);
    Ok(!is_withheld && robot.store.has_evidence(&incident.id, name).await?)
}

/// The file to offer for a schedule. Of an agency with secrets, that is only its tables, once they are seen not to
/// hold any. If the secrets have since changed, or the agency has left, we no longer know what to look for.
async fn schedule_file(
    robot: &Arc<Robot>,
    incident: &Incident,
    schedule: &ScheduleRef,
) -> anyhow::Result<Option<PathBuf>> {
    let Some(agency) = robot.setup().config.agency(&incident.agency).cloned() else { return Ok(None) };
    let hash = schedule.hash.as_str();
    let had_other_secrets = schedule
        .secrets
        .as_ref()
        .is_some_and(|mark| *mark != agency.secrets.mark() && *mark != Redactor::default().mark());
    if had_other_secrets || !robot.cache.bring(hash, &robot.store).await? {
        return Ok(None);
    } else if agency.secrets.is_empty() {
        return Ok(Some(robot.cache.path(hash)));
    }
    let (robot, hash) = (Arc::clone(robot), hash.to_owned());
    let search = move || match robot.cache.is_clean(&hash, &agency.secrets).unwrap_or(false) {
        true => Ok(Some(robot.cache.tables_alone(&hash)?)),
        false => Ok(None),
    };
    tokio::task::spawn_blocking(search).await?
}

/// The files that are still kept, and the command that judges them offline.
pub(super) async fn describe(robot: &Arc<Robot>, incident: &Incident) -> anyhow::Result<Files> {
    let mut files = Vec::new();
    for (name, what) in [(Attachment::RESPONSE, "response"), (Attachment::IDS, "ids")] {
        if is_offered(robot, incident, name).await? {
            files.push(File { name: name.to_owned(), what });
        }
    }
    let mut is_whole = files.first().is_some_and(|file| file.name == Attachment::RESPONSE)
        || (incident.kind == FeedKind::Schedule && !incident.proof.schedules.is_empty());
    for schedule @ ScheduleRef { hash, .. } in &incident.proof.schedules {
        let is_kept = schedule_file(robot, incident, schedule).await?.is_some();
        files.extend(is_kept.then(|| File { name: format!("schedule-{hash}.zip"), what: "schedule" }));
        is_whole &= is_kept;
    }
    let can_reproduce = is_whole && shows_in_one_poll(incident);
    let agency = if can_reproduce { robot.setup().config.agency(&incident.agency).cloned() } else { None };
    Ok(Files {
        files,
        at: incident.proof.at.whole_seconds(),
        command: agency.and_then(|agency| reproduction(&agency, incident, true)),
    })
}

pub(super) async fn download(robot: &Arc<Robot>, incident: &Incident, file: &str) -> Answer {
    let gone = || Refusal::not_found("file, or it is no longer kept");
    if let Some(name) = [Attachment::RESPONSE, Attachment::IDS].into_iter().find(|name| *name == file) {
        if !is_offered(robot, incident, name).await? {
            return Err(gone());
        }
        let start = (Arc::clone(robot), EvidenceReader::new(&incident.id, name));
        let pieces = stream::try_unfold(start, async |(robot, mut reader)| {
            let piece = robot.store.read_evidence(&mut reader).await?;
            anyhow::Ok(piece.map(|piece| (piece, (robot, reader))))
        });
        return Ok(attachment(name, "application/octet-stream", Body::from_stream(pieces)));
    }
    let schedule = incident
        .proof
        .schedules
        .iter()
        .find(|it| format!("schedule-{}.zip", it.hash) == file)
        .ok_or_else(gone)?;
    let path = schedule_file(robot, incident, schedule).await?.ok_or_else(gone)?;
    let zip = tokio::fs::File::open(path).await.map_err(|_| gone())?;
    Ok(attachment(file, "application/zip", Body::from_stream(ReaderStream::new(zip))))
}

pub(super) async fn for_ops(robot: App, Path((id, file)): Path<(String, String)>) -> Answer {
    download(&robot, &super::pages::incident::find(&robot, &id).await?.incident, &file).await
}
