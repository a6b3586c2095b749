//! GET /api/v1/accuracy

use std::time::Duration;

use axum::Json;
use axum::extract::Query;
use axum::response::IntoResponse;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::measure::accuracy::AccuracyReport;
use crate::model::Time;
use crate::schedule::add_days;
use crate::web::App;
use crate::web::answer::{Answer, Refusal};
use crate::web::pages::agency::{find, zone_of};

const USUAL_PERIOD: Duration = Duration::from_hours(7 * 24);

#[derive(Deserialize)]
pub struct Options {
    agency: Option<String>,
    from: Option<String>,
    to: Option<String>,
}

#[derive(Serialize)]
struct Response {
    accuracy: Vec<AccuracyReport>,
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// A date is the agency's own, and stands for the start of the day that is `days_on` from it.
fn moment(text: &str, zone: &TimeZone, days_on: i64) -> Result<Time, Refusal> {
    let by_date = || {
        let date = Date::strptime("%Y-%m-%d", text).ok()?;
        Some(Time::from_unix(zone.to_timestamp(add_days(date, days_on).at(0, 0, 0, 0)).ok()?.as_second()))
    };
    // The plus of an offset that was not escaped arrives as a space.
    by_date().or_else(|| text.replace(' ', "+").parse().ok()).ok_or_else(|| {
        Refusal::bad_request(
            "`from` and `to` are dates such as 2027-01-06, or times such as 2027-01-06T08:00:00Z.",
        )
    })
}

pub async fn show(robot: App, Query(options): Query<Options>) -> Answer {
    let agencies = match given(&options.agency) {
        Some(id) => vec![find(&robot, id)?],
        None => robot.setup().config.agencies.clone(),
    };
    let mut accuracy = Vec::new();
    for agency in &agencies {
        let zone = zone_of(&robot, &agency.id).await?;
        let to = given(&options.to).map_or(Ok(Time::now()), |text| moment(text, &zone, 1))?;
        let from = given(&options.from).map_or(Ok(to - USUAL_PERIOD), |text| moment(text, &zone, 0))?;
        if from > to && given(&options.to).is_some() {
            return Err(Refusal::bad_request("`from` is after `to`."));
        }
        accuracy.push(AccuracyReport::of(agency, robot.store.accuracy(&agency.id, (from, to)).await?));
    }
    Ok(Json(Response { accuracy }).into_response())
}
