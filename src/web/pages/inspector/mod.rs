//! The inspector: an agency's latest polls beside its timetable, as a page and as JSON.

mod map;
mod time_distance;

use axum::Json;
use axum::extract::{Path, Query as UrlQuery};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::map::Map;
use self::time_distance::{Chart, charts};
use super::agency::find;
use crate::inspect::{Inspection, NotFound, Query};
use crate::render::Listing;
use crate::robot::{LatestLooks, Robot, Role};
use crate::web::App;
use crate::web::answer::{Answer, Refusal, render};

#[derive(Deserialize)]
pub struct Options {
    agency: Option<String>,
    route: Option<String>,
    trip: Option<String>,
    stop: Option<String>,
    vehicle: Option<String>,
}

impl Options {
    fn query(&self) -> Query {
        Query::first_of([&self.route, &self.trip, &self.stop, &self.vehicle].map(Option::as_deref))
    }
}

#[derive(Default, Serialize)]
struct InspectorPage<'a> {
    id: &'a str,
    name: &'a str,
    subject: Option<&'a str>,
    /// Why there is nothing to show.
    problem: Option<String>,
    /// Whether a poll is still to come, so that the page is worth loading again.
    is_waiting: bool,
    moment: Option<String>,
    note: Option<String>,
    feeds: Vec<FeedLine<'a>>,
    listings: Vec<Listing>,
    map: Option<Map>,
    charts: Vec<Chart>,
}

#[derive(Serialize)]
struct FeedLine<'a> {
    facts: String,
    problem: Option<&'a str>,
}

/// Only the robot that polls has the snapshots.
async fn not_polling(robot: &Robot) -> Result<Refusal, Refusal> {
    let lease = robot.store.lease().await?;
    let leads_itself = Some(&lease.address) == robot.address.get() && robot.role() != Role::StandingBy;
    let message = if lease.holder.is_empty() || lease.address.is_empty() || leads_itself {
        "No robot is polling this agency yet. Try again in a moment.".to_owned()
    } else {
        format!(
            "This robot is standing by. The inspector is served by the one that leads, {}.",
            lease.address
        )
    };
    Ok(Refusal(StatusCode::SERVICE_UNAVAILABLE, message))
}

/// With whether every feed is in it.
async fn inspect(robot: &Robot, id: &str, query: Query) -> Result<(Inspection, bool), Refusal> {
    let Some(LatestLooks { agency, looks, is_complete }) = robot.latest_looks(id).await else {
        return Err(not_polling(robot).await?);
    };
    let work = tokio::task::spawn_blocking(move || Inspection::of(&agency, &looks, &query));
    match work.await.map_err(anyhow::Error::from)? {
        Ok(inspection) => Ok((inspection, is_complete)),
        Err(NotFound::NoFeed) if !is_complete => Err(Refusal(
            StatusCode::SERVICE_UNAVAILABLE,
            "The feeds are being polled, and have not answered yet.".to_owned(),
        )),
        Err(problem @ NotFound::Ambiguous { .. }) => {
            Err(Refusal(StatusCode::BAD_REQUEST, problem.to_string()))
        }
        Err(problem) => Err(Refusal(StatusCode::NOT_FOUND, problem.to_string())),
    }
}

pub async fn json(robot: App, UrlQuery(options): UrlQuery<Options>) -> Answer {
    let id = options.agency.as_deref().ok_or_else(|| Refusal::bad_request("Name an `agency`."))?;
    let (inspection, _) = inspect(&robot, &find(&robot, id)?.id, options.query()).await?;
    Ok(Json(inspection).into_response())
}

pub async fn show(robot: App, Path(id): Path<String>, UrlQuery(options): UrlQuery<Options>) -> Answer {
    let (agency, query) = (find(&robot, &id)?, options.query());
    let page = InspectorPage { id: &agency.id, name: &agency.name, ..InspectorPage::default() };
    let (inspection, is_complete) = match inspect(&robot, &id, query.clone()).await {
        Ok(found) => found,
        Err(Refusal(status, problem)) => {
            let is_waiting = status == StatusCode::SERVICE_UNAVAILABLE;
            let mut response =
                render(&robot, "inspector", 2, InspectorPage { problem: Some(problem), is_waiting, ..page })?;
            *response.status_mut() = status;
            return Ok(response);
        }
    };
    let is_drawn = !matches!(query, Query::Network | Query::Stop(_));
    let feeds = inspection
        .feeds
        .iter()
        .map(|feed| FeedLine { facts: feed.in_words(), problem: feed.problem.as_deref() });
    let view = InspectorPage {
        subject: inspection.subject.as_deref(),
        is_waiting: !is_complete,
        moment: Some(inspection.moment()),
        note: inspection.note(),
        feeds: feeds.collect(),
        listings: inspection.listings(&query),
        map: if is_drawn { Map::of(&inspection) } else { None },
        charts: if is_drawn { charts(&inspection) } else { Vec::new() },
        ..page
    };
    render(&robot, "inspector", 2, view)
}

/// A place in a drawing, to a tenth of a unit.
#[derive(Clone, Copy, PartialEq, Serialize)]
struct Spot {
    x: f64,
    y: f64,
}

impl Spot {
    fn new(x: f64, y: f64) -> Self {
        Self { x: (x * 10.0).round() / 10.0, y: (y * 10.0).round() / 10.0 }
    }
}

/// An SVG path through the spots.
fn line(spots: impl IntoIterator<Item = Spot>) -> String {
    let steps = spots.into_iter().dedup().map(|spot| format!("{} {}", spot.x, spot.y)).join("L");
    if steps.is_empty() { steps } else { format!("M{steps}") }
}
