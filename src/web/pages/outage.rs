//! An outage: the incidents that opened together with one provider.

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use itertools::Itertools;
use serde::Serialize;

use super::incident::Moment;
use super::views::{IncidentRow, clock, incident_row, outage_row};
use crate::model::Time;
use crate::robot::timeline;
use crate::store::IncidentFilter;
use crate::web::App;
use crate::web::answer::{Answer, Refusal, render};

#[derive(Serialize)]
struct OutagePage<'a> {
    incident: IncidentRow<'a>,
    vendor: Option<&'a str>,
    in_review: usize,
    incidents: Vec<IncidentRow<'a>>,
    timeline: Vec<Moment>,
}

pub async fn show(robot: App, Path(id): Path<String>) -> Answer {
    let (setup, store, now) = (robot.setup(), &robot.store, Time::now());
    let filter = IncidentFilter { with: Some(&id), ..IncidentFilter::default() };
    let (cases, silences, queue) =
        tokio::try_join!(store.cases(&filter), store.silences(now), super::review::queue(&robot))?;
    let first = cases.first().ok_or_else(|| Refusal::not_found("outage"))?;
    if cases.iter().map(|case| &case.incident.agency).all_equal() {
        return Ok(Redirect::to(&format!("../incidents/{}", first.incident.id)).into_response());
    }
    // What was done to them all is said once.
    let done = cases.iter().flat_map(|case| &case.entries).map(|entry| (entry.at, entry.in_words()));
    let of_first = timeline(store, first, now).await?.into_iter().map(|it| (it.at, it.what));
    let moments = of_first.chain(done).sorted_by_key(|(at, _)| *at).unique();
    let view = OutagePage {
        incident: outage_row(&setup.config, &cases.iter().collect_vec(), &silences, now),
        vendor: setup.config.vendors.of_feed(&first.incident.feed).map(|vendor| vendor.id.as_str()),
        in_review: queue
            .iter()
            .filter(|it| cases.iter().any(|case| case.incident.id == it.incident.id))
            .count(),
        incidents: cases.iter().map(|case| incident_row(&setup.config, case, &silences, now)).collect(),
        timeline: moments.map(|(at, what)| Moment { at: clock(at), what }).collect(),
    };
    render(&robot, "outage", 1, view)
}
