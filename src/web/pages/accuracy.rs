//! The agency page's section on whether the predictions were right.

use serde::Serialize;

use crate::measure::accuracy::AccuracyReport;
use crate::model::share;
use crate::store::FeedDetail;

const ROUTES_SHOWN: usize = 24;
const GHOSTS_SHOWN: usize = 5;

#[derive(Serialize)]
pub(super) struct AccuracyView {
    report: AccuracyReport,
    horizons: Vec<HorizonRow>,
    routes: Vec<RouteBar>,
    latest_ghosts: Vec<String>,
}

#[derive(Serialize)]
struct HorizonRow {
    minutes: String,
    accurate: Option<f64>,
    vehicles_came: String,
    spread: String,
}

#[derive(Serialize)]
struct RouteBar {
    id: String,
    name: String,
    score: f64,
}

pub(super) fn accuracy_view<'a>(
    report: AccuracyReport,
    details: impl Iterator<Item = &'a FeedDetail> + Clone,
) -> AccuracyView {
    let horizons = report.buckets.iter().map(|bucket| HorizonRow {
        minutes: bucket.minutes(),
        accurate: share(bucket.accurate, bucket.predictions),
        vehicles_came: bucket.vehicles_came(),
        spread: format!("± {} s", bucket.spread_seconds.unwrap_or(0.0)),
    });
    let name = |id: &String| {
        let mut known = details.clone().flat_map(|detail| &detail.routes);
        known.find(|it| it.route.id == *id).map_or(id, |it| &it.route.name).clone()
    };
    let routes = report.routes.iter().filter_map(|route| {
        Some(RouteBar { id: route.id.clone(), score: route.score?, name: name(&route.id) })
    });
    let ghosts = report.ghost_runs.iter().flat_map(|ghosts| ghosts.trip_ids.iter().rev());
    AccuracyView {
        horizons: horizons.collect(),
        routes: routes.take(ROUTES_SHOWN).collect(),
        latest_ghosts: ghosts.take(GHOSTS_SHOWN).cloned().collect(),
        report,
    }
}
