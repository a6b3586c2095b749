//! One incident: what happened, what shows it, who was told, and what ops can do about it.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect};
use itertools::Itertools;
use serde::Serialize;

use super::views::{Explained, IncidentRow, clock, explained, incident_row};
use crate::config::parse_duration;
use crate::model::text::printable;
use crate::model::{ScheduleRef, Time, random_token};
use crate::notify::{Acknowledgement, Silence};
use crate::robot::Robot;
use crate::store::{IncidentRecord, ReportRow};
use crate::web::answer::{Answer, Refusal, render};
use crate::web::{App, evidence};

#[derive(Serialize)]
struct IncidentPage<'a> {
    incident: IncidentRow<'a>,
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
struct Moment {
    at: String,
    what: String,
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
    let own = incident.timeline.iter().map(|it| (it.at, it.what.clone()));
    let sent = reports.iter().map(|it| (it.at, format!("Report to {}: {}", it.address, it.kind)));
    let acknowledged = case.acknowledgement.iter().map(|it| (it.at, format!("Acknowledged by {}", it.by)));
    let timeline = own.chain(sent).chain(acknowledged).sorted_by_key(|(at, _)| at.unix());
    let setup = robot.setup();
    let view = IncidentPage {
        incident: incident_row(&setup.config, &case, &silences, now),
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
    Some(printable(value.trim(), 500)).filter(|value| !value.is_empty())
}

pub async fn act(robot: App, Path((id, action)): Path<(String, String)>, form: axum::body::Bytes) -> Answer {
    let (incident, store, now) = (find(&robot, &id).await?.incident, &robot.store, Time::now());
    if !incident.is_open() {
        return Err(Refusal(StatusCode::CONFLICT, "This incident has ended.".to_owned()));
    }
    let mut query = "";
    match action.as_str() {
        "acknowledge" => {
            store
                .acknowledge(
                    &id,
                    &Acknowledgement { at: now, by: field(&form, "by").unwrap_or_else(|| "ops".to_owned()) },
                )
                .await?
        }
        "silence" => {
            let length =
                parse_duration(&field(&form, "for").unwrap_or_default()).map_err(Refusal::bad_request)?;
            let reason =
                field(&form, "reason").ok_or_else(|| Refusal::bad_request("A silence needs a reason."))?;
            store
                .add_silence(&Silence {
                    id: random_token(),
                    agency: incident.agency,
                    kind: None,
                    incident: Some(incident.id.clone()),
                    until: now + length,
                    reason,
                })
                .await?;
        }
        "unsilence" => {
            for silence in store.silences(now).await?.iter().filter(|silence| silence.covers(&incident, now))
            {
                store.lift_silence(&silence.id).await?;
            }
        }
        "recheck" => {
            query = if store.ask_recheck(&incident.feed, now).await? {
                "?recheck=asked"
            } else {
                "?recheck=limited"
            }
        }
        _ => return Err(Refusal::not_found("action")),
    }
    Ok(Redirect::to(&format!("../{}{query}", incident.id)).into_response())
}

/// A report as it was sent.
pub async fn report(robot: App, Path(id): Path<String>) -> Answer {
    let report = robot.store.report(&id).await?.ok_or_else(|| Refusal::not_found("report"))?;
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
