//! GET /api/v1/scorecards

use axum::Json;
use axum::extract::Query;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};

use crate::measure::scorecard::{Depth, Scorecard};
use crate::model::Time;
use crate::web::App;
use crate::web::answer::Answer;
use crate::web::pages::agency::find;
use crate::web::pages::scorecard::vendors_card;
use crate::web::period::PeriodQuery;

#[derive(Deserialize)]
pub struct Options {
    agency: Option<String>,
    vendor: Option<String>,
    #[serde(default)]
    brief: bool,
}

#[derive(Serialize)]
struct Response {
    scorecards: Vec<Scorecard>,
}

pub async fn show(robot: App, Query(options): Query<Options>, Query(period): Query<PeriodQuery>) -> Answer {
    if let Some(id) = &options.vendor {
        return Ok(
            Json(Response { scorecards: vec![vendors_card(&robot, id, &period).await?] }).into_response()
        );
    }
    let (setup, now) = (robot.setup(), Time::now());
    let agencies = match options.agency.as_deref().filter(|id| !id.is_empty()) {
        Some(id) => vec![find(&robot, id)?],
        None => setup.config.agencies.clone(),
    };
    let depth = if options.brief { Depth::Brief } else { Depth::Full };
    let scorecards = robot.store.scorecards(&setup.config, &agencies, period.read(now)?, depth, now).await?;
    Ok(Json(Response { scorecards }).into_response())
}
