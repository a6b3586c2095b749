//! One incident: what happened, what shows it, who was told, and what ops can do about it.

use axum::extract::Path;
use axum::http::header;
use axum::response::{Html, IntoResponse};
use itertools::Itertools;
use serde::Serialize;

use super::views::{Explained, IncidentRow, clock, explained, incident_row};
use crate::model::text::printable;
use crate::model::{ScheduleRef, Time};
use crate::notify::Deed;
use crate::render::Outgoing;
use crate::robot::{Robot, timeline};
use crate::store::{IncidentFilter, IncidentRecord, ReportRow};
use crate::web::answer::{Answer, Refusal, render};
use crate::web::{App, evidence};

#[derive(Serialize)]
struct IncidentPage<'a> {
    incident: IncidentRow<'a>,
    outage: &'a str,
    other_agencies: usize,
    is_in_review: bool,
    is_discarded: bool,
    source: &'a str,
    share: f64,
    relapses: usize,
    finding: Explained<'a>,
    schedules: &'a [ScheduleRef],
    timeline: Vec<Moment>,
    reports: Vec<SentReport<'a>>,
    evidence: evidence::Files,
    recheck: Option<&'a str>,
}

#[derive(Serialize)]
pub(super) struct Moment {
    pub at: String,
    pub what: String,
}

#[derive(Serialize)]
struct SentReport<'a> {
    row: &'a ReportRow,
    at: String,
}

pub async fn find(robot: &Robot, id: &str) -> Result<IncidentRecord, Refusal> {
    robot.store.case(id).await?.ok_or_else(|| Refusal::not_found("incident"))
}

pub async fn show(robot: App, Path(id): Path<String>, uri: axum::http::Uri) -> Answer {
    let (case, store, now) = (find(&robot, &id).await?, &robot.store, Time::now());
    let incident = &case.incident;
    let (reports, silences, evidence) =
        tokio::try_join!(store.reports_on(&id), store.silences(now), evidence::describe(&robot, incident))?;
    let own = timeline(store, &case, now).await?.into_iter().map(|it| (it.at, it.what));
    let sent = reports.iter().map(|it| (it.at, format!("Report to {}: {}", it.address, it.kind)));
    let timeline = own.chain(sent).sorted_by_key(|(at, _)| at.unix());
    let companions =
        store.incidents(&IncidentFilter { with: Some(&id), ..IncidentFilter::default() }).await?;
    let is_in_review = incident.is_open()
        && super::review::queue(&robot).await?.iter().any(|it| it.incident.id == incident.id);
    let setup = robot.setup();
    let view = IncidentPage {
        incident: incident_row(&setup.config, &case, &silences, now),
        outage: case.outage(),
        other_agencies: companions
            .iter()
            .map(|it| &it.agency)
            .filter(|it| **it != incident.agency)
            .unique()
            .count(),
        is_in_review,
        is_discarded: case.handling.review(incident).is_some_and(|it| it.deed == Deed::Discard),
        source: &incident.source,
        share: incident.impact.share,
        relapses: incident.earlier_episodes.len(),
        finding: explained(&incident.finding),
        schedules: &incident.proof.schedules,
        timeline: timeline.map(|(at, what)| Moment { at: clock(at), what }).collect::<Vec<_>>(),
        reports: reports.iter().map(|it| SentReport { row: it, at: clock(it.at) }).collect::<Vec<_>>(),
        evidence,
        recheck: uri.query().and_then(|query| query.strip_prefix("recheck=")),
    };
    render(&robot, "incident", 1, view)
}

pub fn field(form: &[u8], name: &str) -> Option<String> {
    let value = url::form_urlencoded::parse(form).find(|(key, _)| key == name)?.1;
    Some(printable(value.trim(), 2000)).filter(|value| !value.is_empty())
}

/// A report as it was sent.
pub async fn report(robot: App, Path(id): Path<String>) -> Answer {
    as_a_page(robot.store.report(&id).await?.ok_or_else(|| Refusal::not_found("report"))?)
}

pub(super) fn as_a_page(report: Outgoing) -> Answer {
    if report.html.is_empty() {
        return Ok(report.text.into_response());
    }
    Ok((
        [(
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
        )],
        Html(report.html),
    )
        .into_response())
}
