//! The JSON API under /api/v1.

pub(super) mod accuracy;
mod responses;
pub(super) mod scorecards;
mod status;

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;

pub use self::responses::{FeedResponse, IncidentResponse};
use self::responses::{IncidentInFull, Items, Page};
use crate::model::{Agency, Time, short_hash};
use crate::robot::Robot;
use crate::store::IncidentFilter;
use crate::web::App;
use crate::web::answer::{Answer, Refusal};
use crate::web::pages::agency::find;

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

    fn agency(&self) -> Option<&str> {
        self.agency.as_deref().filter(|id| !id.is_empty())
    }

    /// A mistyped id must not pass for an agency with nothing wrong.
    fn agencies(&self, robot: &Robot) -> Result<Vec<Arc<Agency>>, Refusal> {
        Ok(match self.agency() {
            Some(id) => vec![find(robot, id)?],
            None => robot.setup().config.agencies.clone(),
        })
    }

    fn page(&self, items: Items, total: usize) -> Answer {
        let (offset, limit) = self.window();
        let next_offset = Some(offset + limit).filter(|next| *next < total);
        Ok(Json(Page { total, offset, limit, next_offset, items }).into_response())
    }
}

pub(super) async fn feeds(robot: App, Query(options): Query<Options>) -> Answer {
    let (agencies, statuses, now) =
        (options.agencies(&robot)?, robot.store.statuses(None).await?, Time::now());
    let all: Vec<_> = agencies.iter().flat_map(|it| it.feeds.iter().map(move |feed| (it, feed))).collect();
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
        agency: options.agency(),
        open,
        page: Some(options.window()),
        ..IncidentFilter::default()
    };
    let (cases, total) = tokio::try_join!(robot.store.cases(&filter), robot.store.count_incidents(&filter))?;
    // An agency that has left the configuration is still known by its incidents.
    let ever = IncidentFilter { agency: options.agency(), ..IncidentFilter::default() };
    if total == 0 && robot.store.count_incidents(&ever).await? == 0 {
        options.agencies(&robot)?;
    }
    options.page(Items::Incidents(cases.iter().map(IncidentResponse::of).collect()), total as usize)
}

pub(super) async fn incident(robot: App, Path(id): Path<String>) -> Answer {
    let case = crate::web::pages::incident::find(&robot, &id).await?;
    let response = IncidentInFull {
        incident: IncidentResponse::of(&case),
        finding: &case.incident.finding,
        timeline: &crate::robot::timeline(&robot.store, &case, Time::now()).await?,
        reports: robot.store.reports_on(&id).await?,
    };
    Ok(Json(response).into_response())
}

pub(super) async fn status(robot: App, Query(options): Query<Options>, headers: HeaderMap) -> Answer {
    let (asked, now) = (options.agencies(&robot)?, Time::now());
    let statuses = robot.store.statuses(options.agency()).await?;
    let agencies: Vec<_> =
        asked.iter().map(|agency| status::AgencyStatus::of(agency, &statuses, now)).collect();
    // Weak, since `at` is left out of it.
    let tag = format!("\"{}\"", short_hash(serde_json::to_vec(&agencies).map_err(anyhow::Error::from)?, 16));
    let known = headers.get_all(header::IF_NONE_MATCH).iter().filter_map(|value| value.to_str().ok());
    let caching =
        [(header::ETAG, format!("W/{tag}")), (header::CACHE_CONTROL, "private, no-cache".to_owned())];
    if known.into_iter().any(|tags| tags.contains(&tag) || tags == "*") {
        return Ok((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    Ok((caching, Json(status::StatusResponse { at: now, agencies })).into_response())
}
