//! The dashboard, the API, the metrics, and the pages behind the links in mail.

mod access;
mod actions;
mod answer;
mod api;
mod connections;
mod evidence;
mod guesses;
mod links;
mod monitoring;
mod pages;
mod period;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::DefaultBodyLimit;
use axum::routing::{delete, get, post};
use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use api::{FeedResponse, IncidentResponse};

use self::pages::{agency, incident, inspector, outage, overview, review, scorecard, scorecards};
use crate::model::limits;
use crate::robot::Robot;

type App = axum::extract::State<Arc<Robot>>;

fn router(robot: Arc<Robot>) -> Router {
    // Anything that is not listed as open below, an unknown path included, passes the guard.
    let guarded = Router::new()
        .route("/", get(overview::show))
        .route("/agencies/{id}", get(agency::show))
        .route("/agencies/{id}/uptime.csv", get(scorecard::uptime_csv))
        .route("/agencies/{id}/inspect", get(inspector::show))
        .route("/agencies/{id}/scorecard", get(scorecard::show))
        .route("/agencies/{id}/scorecard.html", get(scorecard::file))
        .route("/agencies/{id}/shares", post(scorecard::share))
        .route("/agencies/{id}/shares/revoke", post(scorecard::revoke))
        .route("/scorecards", get(scorecards::show))
        .route("/scorecards.csv", get(scorecards::csv))
        .route("/incidents/{id}", get(incident::show))
        .route("/incidents/{id}/{action}", post(actions::on_incident_page))
        .route("/outages/{id}", get(outage::show))
        .route("/outages/{id}/{action}", post(actions::on_outage_page))
        .route("/review", get(review::show))
        .route("/review/{id}/{nth}", get(review::report))
        .route("/vendors/{id}/scorecard", get(scorecard::of_vendor))
        .route("/evidence/{id}/{file}", get(evidence::for_ops))
        .route("/reports/{id}", get(incident::report))
        .route("/api/v1/accuracy", get(api::accuracy::show))
        .route("/api/v1/feeds", get(api::feeds))
        .route("/api/v1/incidents", get(api::incidents))
        .route("/api/v1/incidents/{id}", get(api::incident))
        .route("/api/v1/incidents/{id}/{action}", post(actions::on_incident))
        .route("/api/v1/outages/{id}/{action}", post(actions::on_outage))
        .route("/api/v1/review", get(review::json))
        .route("/api/v1/silences", get(actions::silences).post(actions::add_silence))
        .route("/api/v1/silences/{id}", delete(actions::lift_silence))
        .route("/api/v1/inspect", get(inspector::json))
        .route("/api/v1/scorecards", get(api::scorecards::show))
        .route("/api/v1/status", get(api::status))
        .route("/metrics", get(monitoring::metrics))
        .fallback(async || answer::Refusal::not_found("page"))
        .layer(middleware::from_fn_with_state((Arc::clone(&robot), Arc::default()), access::guard));
    Router::new()
        .route("/healthz", get(monitoring::health))
        .route("/t/{action}/{token}", get(links::show).post(links::act))
        .route("/t/{action}/{token}/{file}", get(links::download))
        .route("/s/{token}", get(links::share::show))
        .route("/s/{token}/badge.svg", get(links::share::badge))
        .merge(guarded)
        .layer(DefaultBodyLimit::max(limits::REQUEST_BODY_BYTES))
        .layer(middleware::map_response(access::harden))
        .with_state(robot)
}

pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| {
        format!("cannot listen on {address}; choose a free port with --listen or `web.listen`")
    })
}

/// Runs the robot and serves its pages until told to stop.
pub async fn serve(robot: Arc<Robot>, listener: TcpListener, stop: CancellationToken) -> Result<()> {
    let web = &robot.setup().config.web;
    if web.is_exposed() && web.password.is_none() {
        tracing::warn!(
            "the dashboard, API and metrics are refused until `web.password` is set; links in mail work"
        );
    }
    let (address, machine) = (listener.local_addr()?, hostname::get().unwrap_or_default());
    tracing::info!("dashboard on http://{address}");
    robot.address.get_or_init(|| format!("on the machine {}, listening on {address}", machine.display()));
    let server = tokio::spawn(connections::accept(listener, router(Arc::clone(&robot))));
    Arc::clone(&robot).run(stop).await;
    server.abort();
    tokio::time::timeout(std::time::Duration::from_secs(2), robot.store.close()).await.ok();
    Ok(())
}
