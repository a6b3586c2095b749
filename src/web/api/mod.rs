//! The JSON API under /api/v1.

pub(super) mod accuracy;
mod responses;
pub(super) mod scorecards;
mod status;

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::IntoResponse;
use serde::Deserialize;

pub use self::responses::{FeedResponse, IncidentResponse};
use self::responses::{IncidentInFull, Items, Page};
use crate::model::{Agency, Time};
use crate::store::IncidentFilter;
use crate::web::App;
use crate::web::answer::Answer;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Openness {
    Open,
    Closed,
    All,
}

#[derive(Deserialize)]
pub(super) struct Options {
    agency: Option<String>,
    state: Option<Openness>,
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

    fn page(&self, items: Items, total: usize) -> Answer {
        let (offset, limit) = self.window();
        let next_offset = Some(offset + limit).filter(|next| *next < total);
        Ok(Json(Page { total, offset, limit, next_offset, items }).into_response())
    }
}

pub(super) async fn feeds(robot: App, Query(options): Query<Options>) -> Answer {
    let (setup, statuses, now) = (robot.setup(), robot.store.statuses(None).await?, Time::now());
    let all: Vec<_> = setup.config.feeds().filter(|(agency, _)| options.admits(agency)).collect();
    let (offset, limit) = options.window();
    let items = all
        .iter()
        .skip(offset)
        .take(limit)
        .map(|(agency, feed)| FeedResponse::of(agency, feed, statuses.get(&feed.id), now));
    options.page(Items::Feeds(items.collect()), all.len())
}

pub(super) async fn incidents(robot: App, Query(options): Query<Options>) -> Answer {
    let open = match options.state.unwrap_or(Openness::All) {
        Openness::Open => Some(true),
        Openness::Closed => Some(false),
        Openness::All => None,
    };
    let filter = IncidentFilter {
        agency: options.agency.as_deref(),
        open,
        page: Some(options.window()),
        ..IncidentFilter::default()
    };
    let (cases, total) = tokio::try_join!(robot.store.cases(&filter), robot.store.count_incidents(&filter))?;
    options.page(Items::Incidents(cases.iter().map(IncidentResponse::of).collect()), total as usize)
}

pub(super) async fn incident(robot: App, Path(id): Path<String>) -> Answer {
    let case = crate::web::pages::incident::find(&robot, &id).await?;
    let response = IncidentInFull {
        incident: IncidentResponse::of(&case),
        finding: &case.incident.finding,
        timeline: &case.incident.timeline,
        reports: robot.store.reports_on(&id).await?,
    };
    Ok(Json(response).into_response())
}

pub(super) async fn status(robot: App, Query(options): Query<Options>) -> Answer {
    let (setup, statuses, now) = (
        robot.setup(),
        robot.store.statuses(options.agency.as_deref().filter(|id| !id.contains('\0'))).await?,
        Time::now(),
    );
    let admitted = setup.config.agencies.iter().filter(|agency| options.admits(agency));
    let agencies: Vec<_> = admitted.map(|agency| status::AgencyStatus::of(agency, &statuses, now)).collect();
    Ok(Json(status::StatusResponse { at: now, agencies }).into_response())
}
