//! The files that show an incident, for ops and for the holder of an evidence link.

use axum::body::Body;
use axum::extract::Path;
use serde::Serialize;
use tokio_util::io::ReaderStream;

use super::App;
use super::answer::{Answer, Refusal, attachment};
use crate::model::{FeedKind, Incident, Time};
use crate::render::{reproduction, shows_in_one_poll};
use crate::robot::Robot;
use crate::store::Attachment;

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

/// The files that are still kept, and the command that judges them offline.
pub(super) async fn describe(robot: &Robot, incident: &Incident) -> anyhow::Result<Files> {
    let mut files = Vec::new();
    for (name, what) in [(Attachment::RESPONSE, "response"), (Attachment::IDS, "ids")] {
        if robot.store.has_evidence(&incident.id, name).await? {
            files.push(File { name: name.to_owned(), what });
        }
    }
    let mut is_whole = files.first().is_some_and(|file| file.name == Attachment::RESPONSE)
        || (incident.kind == FeedKind::Schedule && !incident.proof.schedules.is_empty());
    for hash in incident.proof.schedules.iter().map(|schedule| &schedule.hash) {
        let is_kept = robot.cache.path(hash).exists() || robot.store.has_schedule(hash).await?;
        files.extend(is_kept.then(|| File { name: format!("schedule-{hash}.zip"), what: "schedule" }));
        is_whole &= is_kept;
    }
    let agency = robot
        .setup()
        .config
        .agency(&incident.agency)
        .cloned()
        .filter(|_| is_whole && shows_in_one_poll(incident));
    Ok(Files {
        files,
        at: incident.proof.at.whole_seconds(),
        command: agency.and_then(|agency| reproduction(&agency, incident, true)),
    })
}

pub(super) async fn download(robot: &Robot, incident: &Incident, file: &str) -> Answer {
    let gone = || Refusal::not_found("file, or it is no longer kept");
    if let Some(name) = [Attachment::RESPONSE, Attachment::IDS].into_iter().find(|name| *name == file) {
        return Ok(attachment(
            name,
            "application/octet-stream",
            robot.store.evidence(&incident.id, name).await?.ok_or_else(gone)?,
        ));
    }
    let schedule = incident
        .proof
        .schedules
        .iter()
        .find(|it| format!("schedule-{}.zip", it.hash) == file)
        .ok_or_else(gone)?;
    robot.cache.bring(&schedule.hash, &robot.store).await?;
    let zip = tokio::fs::File::open(robot.cache.path(&schedule.hash)).await.map_err(|_| gone())?;
    Ok(attachment(file, "application/zip", Body::from_stream(ReaderStream::new(zip))))
}

pub(super) async fn for_ops(robot: App, Path((id, file)): Path<(String, String)>) -> Answer {
    download(&robot, &super::pages::incident::find(&robot, &id).await?.incident, &file).await
}
