//! /metrics and /healthz: watching the watcher.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::App;
use super::answer::Answer;
use crate::measure::accuracy::Counts;
use crate::model::{FeedKind, State, Time};
use crate::robot::Role;
use crate::store::{FeedStatus, IncidentFilter};

pub(super) async fn health(robot: App) -> Response {
    match robot.problem() {
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")).into_response(),
        None => {
            if robot.role() == Role::Leading { "ok: leading\n" } else { "ok: standing by\n" }.into_response()
        }
    }
}

/// Label values are ids and our own words, which need no escaping.
type Gauges<const N: usize> = Family<[(&'static str, String); N], Gauge<f64, AtomicU64>>;

type Measure = fn(&FeedStatus) -> Option<f64>;
const FEED_GAUGES: [(&str, &str, Measure); 8] = [
    ("feed_age_seconds", "Age of the latest snapshot on arrival", |it| it.age_seconds.map(|age| age as f64)),
    ("match_ratio", "Share of checked trip ids that are in the schedule", FeedStatus::match_rate),
    ("coverage_ratio", "Share of runs under way that have realtime", FeedStatus::coverage_share),
    ("served_ratio", "Share of expected runs that have usable realtime", FeedStatus::served_share),
    ("feed_down", "Whether the latest outcome is down, by the agency's fault", |it| {
        Some(u8::from(it.state == State::Down).into())
    }),
    ("feed_ours", "Whether the latest outcome is a fault of our own", |it| {
        Some(u8::from(it.state == State::Ours).into())
    }),
    ("feed_critical", "Whether the latest poll had a critical finding", |it| {
        Some(u8::from(it.fault.is_some()).into())
    }),
    ("feed_escalated", "Whether sampling is escalated", |it| {
        Some(u8::from(it.level == crate::watch::Level::Escalated).into())
    }),
];

type Figure = fn(&Counts) -> Option<f64>;
const ACCURACY_GAUGES: [(&str, &str, Figure); 3] = [
    ("accuracy_ratio", "The ETA Accuracy Benchmark's score over the last day", Counts::score),
    ("unobserved_ratio", "Share of the last day's predictions whose arrival was never seen", |it| {
        if it.runs > 0 { it.unobserved_share() } else { None }
    }),
    ("ghost_ratio", "Share of the last day's runs that were predicted and never seen", Counts::ghost_share),
];

pub(super) async fn metrics(robot: App) -> Answer {
    let (setup, store, now, open) = (robot.setup(), &robot.store, Time::now(), IncidentFilter::open());
    let (statuses, incidents, depth) =
        tokio::try_join!(store.statuses(None), store.incidents(&open), store.outbox_depth())?;
    let mut registry = Registry::with_prefix("feedwatch");
    robot.metrics.register(&mut registry);

    let realtime = setup.config.feeds().filter(|(_, feed)| feed.kind != FeedKind::Schedule);
    let current: Vec<_> = realtime
        .filter_map(|(agency, feed)| {
            Some((agency, feed, statuses.get(&feed.id).filter(|it| now <= it.good_until)?))
        })
        .collect();
    for (name, help, measure) in FEED_GAUGES {
        let gauges = Gauges::default();
        for (agency, feed, value) in
            current.iter().filter_map(|(agency, feed, status)| Some((agency, feed, measure(status)?)))
        {
            gauges
                .get_or_create(&[
                    ("agency", agency.id.to_string()),
                    ("kind", feed.kind.key().to_owned()),
                    ("n", feed.ordinal.to_string()),
                ])
                .set(value);
        }
        registry.register(name, help, gauges);
    }
    let accuracy = store.accuracy_since(now - Duration::from_hours(24)).await?;
    for (name, help, figure) in ACCURACY_GAUGES {
        let gauges = Gauges::default();
        for agency in &setup.config.agencies {
            if let Some(value) = accuracy.get(agency.id.as_str()).and_then(figure) {
                gauges.get_or_create(&[("agency", agency.id.to_string())]).set(value);
            }
        }
        registry.register(name, help, gauges);
    }
    let (riders, counts) = (Gauges::default(), Gauges::default());
    for blame in ["agency", "operator"] {
        counts.get_or_create(&[("blame", blame.to_owned())]).set(0.0);
    }
    for incident in &incidents {
        let gauge = riders.get_or_create_owned(&[
            ("agency", incident.agency.to_string()),
            ("blame", incident.blame.to_string()),
        ]);
        gauge.set(gauge.get().max(incident.riders_affected() as f64));
        counts.get_or_create(&[("blame", incident.blame.to_string())]).inc();
    }
    registry.register("riders_affected", "Riders affected by an agency's worst open incident", riders);
    registry.register("open_incidents", "Open incidents", counts);
    for (name, help, value) in [
        ("outbox_depth", "Reports waiting to be sent", depth),
        (
            "leader",
            "Whether this process leads",
            matches!(robot.role(), Role::TakingOver | Role::Leading).into(),
        ),
    ] {
        let gauge: Gauge = Gauge::default();
        gauge.set(value);
        registry.register(name, help, gauge);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(anyhow::Error::from)?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], classic(&text)).into_response())
}

/// The encoder writes OpenMetrics, where a counter's HELP and TYPE lines lack the `_total` of its samples.
/// Every scraper reads the classic format, and promtool reads no other.
fn classic(open_metrics: &str) -> String {
    open_metrics.replace(" feedwatch_polls ", " feedwatch_polls_total ").replace("# EOF\n", "")
}
