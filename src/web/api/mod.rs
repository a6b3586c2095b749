//! The JSON API under /api/v1.

mod status;

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{Agency, Feed, Time};
use crate::store::{FeedStatus, IncidentFilter, IncidentRecord};
use crate::web::App;
use crate::web::answer::Answer;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Open,
    Closed,
    All,
}

#[derive(Deserialize)]
pub(super) struct Options {
    agency: Option<String>,
    state: Option<State>,
    limit: Option<u32>,
    offset: Option<u32>,
}

impl Options {
    fn window(&self) -> (usize, usize) {
        (self.offset.unwrap_or(0) as usize, self.limit.unwrap_or(100).clamp(1, 1000) as usize)
    }

    fn admits(&self, agency: &Agency) -> bool {
        self.agency.as_ref().is_none_or(|id| id == agency.id.as_str())
    }

    fn page(&self, name: &str, items: Vec<Value>, total: usize) -> Answer {
        let (offset, limit) = self.window();
        let mut page = json!({ "total": total, "offset": offset, "limit": limit, "next_offset": Some(offset + limit).filter(|next| *next < total) });
        page[name] = items.into();
        Ok(Json(page).into_response())
    }
}

pub fn feed_json(agency: &Agency, feed: &Feed, status: Option<&FeedStatus>, now: Time) -> Value {
    let current = status.filter(|status| now <= status.good_until);
    json!({
        "id": feed.id,
        "agency": agency.id,
        "kind": feed.kind,
        "source": feed.source.shown,
        "polled_at": status.map(|it| it.polled_at),
        "status": current.map(|it| it.status),
        "outcome": current.map(|it| it.state),
        "level": current.map(|it| it.level),
        "rule": current.and_then(|it| Some(&it.fault.as_ref()?.rule)),
        "in_service": current.and_then(|it| it.in_service),
        "age_seconds": current.and_then(|it| it.age_seconds),
        "response_ms": current.and_then(|it| it.response_ms),
        "trips": current.and_then(|it| it.trips).map(|(checked, unknown)| json!({ "checked": checked, "unknown": unknown })),
        "coverage": current.and_then(|it| it.coverage).map(|(running, covered)| json!({ "running": running, "covered": covered })),
        "served": current.and_then(|it| it.served).map(|(expected, served)| json!({ "expected": expected, "served": served })),
        "errors": current.map(|it| it.errors),
        "warnings": current.map(|it| it.warnings),
    })
}

pub fn case_json(case: &IncidentRecord) -> Value {
    let mut value = json!(case.incident.outline());
    let told = case.told.iter().map(|it| json!({ "to": if it.recipient.agency.is_some() { "agency" } else { "ops" }, "address": it.recipient.address, "at": it.at }));
    (value["told"], value["waiting"], value["acknowledged"]) =
        (told.collect(), json!(case.waiting), json!(case.acknowledgement));
    value
}

pub(super) async fn feeds(robot: App, Query(options): Query<Options>) -> Answer {
    let (setup, statuses, now) = (robot.setup(), robot.store.statuses(None).await?, Time::now());
    let all: Vec<_> = setup.config.feeds().filter(|(agency, _)| options.admits(agency)).collect();
    let (offset, limit) = options.window();
    let items = all
        .iter()
        .skip(offset)
        .take(limit)
        .map(|(agency, feed)| feed_json(agency, feed, statuses.get(&feed.id), now));
    options.page("feeds", items.collect(), all.len())
}

pub(super) async fn incidents(robot: App, Query(options): Query<Options>) -> Answer {
    let open = match options.state.unwrap_or(State::All) {
        State::Open => Some(true),
        State::Closed => Some(false),
        State::All => None,
    };
    let filter = IncidentFilter {
        agency: options.agency.as_deref(),
        open,
        page: Some(options.window()),
        ..IncidentFilter::default()
    };
    let (cases, total) = tokio::try_join!(robot.store.cases(&filter), robot.store.count_incidents(&filter))?;
    options.page("incidents", cases.iter().map(case_json).collect(), total as usize)
}

pub(super) async fn incident(robot: App, Path(id): Path<String>) -> Answer {
    let case = crate::web::pages::incident::find(&robot, &id).await?;
    let mut value = case_json(&case);
    (value["finding"], value["timeline"]) = (json!(case.incident.finding), json!(case.incident.timeline));
    value["reports"] = json!(robot.store.reports_on(&id).await?);
    Ok(Json(value).into_response())
}

pub(super) async fn status(robot: App, Query(options): Query<Options>) -> Answer {
    let (setup, statuses, now) = (
        robot.setup(),
        robot.store.statuses(options.agency.as_deref().filter(|id| !id.contains('\0'))).await?,
        Time::now(),
    );
    let admitted = setup.config.agencies.iter().filter(|agency| options.admits(agency));
    let agencies: Vec<_> = admitted.map(|agency| status::AgencyStatus::of(agency, &statuses, now)).collect();
    Ok(Json(json!({ "at": now, "agencies": agencies })).into_response())
}
