//! The JSON API under /api/v1.

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::IntoResponse;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::App;
use super::page::Answer;
use super::views::{Standing, agency_standing};
use crate::model::{Agency, Blame, Feed, FeedKind, Time};
use crate::rules::named;
use crate::store::{Case, FeedStatus, IncidentFilter};
use crate::watch::{Incident, Phase};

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
        self.agency.as_ref().is_none_or(|id| *id == agency.id)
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
        "level": current.map(|it| it.level),
        "rule": current.and_then(|it| Some(&it.fault.as_ref()?.0)),
        "in_service": current.and_then(|it| it.in_service),
        "age_seconds": current.and_then(|it| it.age_seconds),
        "response_ms": current.and_then(|it| it.response_ms),
        "trips": current.and_then(|it| it.trips).map(|(checked, unknown)| json!({ "checked": checked, "unknown": unknown })),
        "coverage": current.and_then(|it| it.coverage).map(|(running, covered)| json!({ "running": running, "covered": covered })),
        "errors": current.map(|it| it.errors),
        "warnings": current.map(|it| it.warnings),
    })
}

pub fn case_json(case: &Case) -> Value {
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
    let case = super::incident::find(&robot, &id).await?;
    let mut value = case_json(&case);
    (value["finding"], value["timeline"]) = (json!(case.incident.finding), json!(case.incident.timeline));
    value["reports"] = json!(robot.store.reports_on(&id).await?);
    Ok(Json(value).into_response())
}

/// Our own faults say nothing of what riders see, and a schedule that cannot be downloaded is still in their apps.
fn hurts_riders(incident: &Incident) -> bool {
    let is_realtime = incident.kind.carries_trips()
        || (incident.kind == FeedKind::Schedule && incident.finding.rule != named::SCHEDULE_UNAVAILABLE.name);
    is_realtime
        && incident.blame == Blame::Agency
        && incident.seen_in_service
        && incident.phase != Phase::Recovering
}

pub(super) async fn status(robot: App, Query(options): Query<Options>) -> Answer {
    let (setup, store, now, open) = (robot.setup(), &robot.store, Time::now(), IncidentFilter::open());
    let (incidents, statuses) = tokio::try_join!(store.incidents(&open), store.statuses(None))?;
    let hurting =
        incidents.iter().filter(|it| hurts_riders(it)).into_group_map_by(|incident| &incident.agency);
    let agency = |agency: &std::sync::Arc<Agency>| {
        let incidents = hurting.get(&agency.id).map_or(&[][..], Vec::as_slice);
        let all_routes = incidents.iter().any(|it| it.finding.routes.is_empty() || it.finding.share >= 0.9);
        let routes = incidents.iter().flat_map(|it| &it.finding.routes).unique_by(|route| &route.id);
        let realtime = match agency_standing(agency, &statuses, now) {
            _ if all_routes => "down",
            _ if !incidents.is_empty() => "partial",
            Standing::Unknown | Standing::Ours => "unknown",
            _ => "up",
        };
        json!({
            "id": agency.id,
            "realtime": realtime,
            "warn": !incidents.is_empty(),
            "all_routes": all_routes,
            "routes": routes.map(|route| json!({ "id": route.id, "name": route.name, "warn": true })).collect::<Vec<_>>(),
            "feeds": incidents.iter().map(|incident| incident.kind).unique().collect::<Vec<_>>(),
            "since": incidents.iter().map(|incident| incident.began()).min(),
        })
    };
    let agencies: Vec<_> = setup.config.agencies.iter().filter(|it| options.admits(it)).map(agency).collect();
    Ok(Json(json!({ "at": now, "agencies": agencies })).into_response())
}
