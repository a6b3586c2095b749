//! One feed on its agency's page.

use itertools::Itertools;
use serde::Serialize;

use super::chart::{Axis, Band, Chart};
use super::views::{Explained, Standing, ago, clock, explained, standing};
use crate::measure::{Breakdown, RouteCoverage, Totals};
use crate::model::text::{percent, seconds, span};
use crate::model::{Episode, Feed, Incident, RuleId, Time, share};
use crate::store::{Bucket, FeedDetail, FeedStatus, IncidentRecord};
use crate::watch::{Level, Version};

#[derive(Serialize)]
pub(super) struct FeedView<'a> {
    kind: String,
    source: &'a str,
    standing: Standing,
    polled: Option<String>,
    is_escalated: bool,
    interval: String,
    audited: usize,
    findings: Vec<Explained<'a>>,
    skipped: Vec<SkippedRules<'a>>,
    routes: Vec<RouteNow<'a>>,
    delays: Vec<DelayBar>,
}

#[derive(Serialize)]
struct SkippedRules<'a> {
    reason: &'a str,
    rules: Vec<&'a RuleId>,
}

#[derive(Serialize)]
struct RouteNow<'a> {
    id: &'a str,
    name: &'a str,
    running: usize,
    covered: usize,
    share: Option<f64>,
}

#[derive(Serialize)]
struct DelayBar {
    label: &'static str,
    count: u32,
    height: u64,
}

#[derive(Serialize)]
pub(super) struct Charts {
    list: Vec<Chart>,
    idle: Vec<Band>,
    incidents: Vec<Band>,
    uptime: Option<f64>,
    ours: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Period {
    routes: Vec<RouteOverPeriod>,
    rules: Vec<RuleOverPeriod>,
}

#[derive(Serialize)]
struct RouteOverPeriod {
    id: String,
    name: String,
    served: Option<f64>,
}

#[derive(Serialize)]
struct RuleOverPeriod {
    rule: RuleId,
    lasted: String,
}

#[derive(Serialize)]
pub(super) struct VersionView<'a> {
    role: &'static str,
    hash: &'a str,
    label: &'a Option<String>,
    trips: usize,
    first: Option<jiff::civil::Date>,
    last: Option<jiff::civil::Date>,
    downloaded: String,
}

pub(super) fn charts(
    axis: &Axis,
    feed: &Feed,
    buckets: &[Bucket],
    cases: &[IncidentRecord],
    now: Time,
) -> Charts {
    let mut charts =
        vec![axis.chart("Age of data", buckets, Totals::mean_age, 60.0, |age| seconds(age.round() as i64))];
    if feed.kind.carries_trips() {
        charts.push(axis.chart("Trip ids matched", buckets, Totals::match_rate, 1.0, percent));
        charts.push(axis.chart("Running trips covered", buckets, Totals::coverage, 1.0, percent));
        charts.push(axis.chart("Expected runs served", buckets, Totals::delivered, 1.0, percent));
    }
    charts.push(axis.chart("Response time", buckets, Totals::mean_response_ms, 100.0, |millis| {
        format!("{millis:.0} ms")
    }));
    let incidents = cases.iter().map(|case| &case.incident).filter(|it| it.feed == feed.id);
    let band = |incident: &Incident, episode: &Episode| {
        let end = episode.recovered_at.or(incident.closed_at()).unwrap_or(now);
        (end > axis.from).then(|| axis.band(episode.began, end))
    };
    let bands: Vec<_> = incidents
        .flat_map(|incident| incident.episodes().filter_map(|episode| band(incident, episode)))
        .collect();
    let all: Totals = buckets.iter().map(|bucket| bucket.totals).sum();
    let ours = (all.ours_ms >= 1000).then(|| seconds(all.ours_ms / 1000));
    Charts { list: charts, idle: axis.idle_bands(buckets), incidents: bands, uptime: all.uptime(), ours }
}

/// The routes that lost the most run time, and the rules that had findings for longest.
pub(super) fn period_view(figures: &Breakdown) -> Period {
    const SHOWN: usize = 5;
    let losing = figures.routes.iter().filter(|(_, time)| time.served_ms < time.expected_ms);
    let routes = losing.sorted_by_key(|(_, time)| time.served_ms - time.expected_ms).take(SHOWN);
    let rules = figures
        .rules
        .iter()
        .sorted_by_key(|(_, time)| std::cmp::Reverse((time.critical_ms, time.found_ms)))
        .take(SHOWN);
    Period {
        routes: routes
            .map(|(id, time)| RouteOverPeriod {
                id: id.clone(),
                name: if time.name.is_empty() { id.clone() } else { time.name.clone() },
                served: share(time.served_ms, time.expected_ms),
            })
            .collect::<Vec<_>>(),
        rules: rules
            .map(|(rule, time)| RuleOverPeriod { rule: rule.clone(), lasted: seconds(time.found_ms / 1000) })
            .collect::<Vec<_>>(),
    }
}

pub(super) fn feed_view<'a>(
    feed: &'a Feed,
    status: Option<&FeedStatus>,
    detail: &'a FeedDetail,
    now: Time,
) -> FeedView<'a> {
    const DELAYS: [&str; 7] = ["early", "on time", "1–3", "3–5", "5–10", "10–20", "20+"];
    let tallest = detail.delays.iter().copied().max().filter(|count| *count > 0);
    let bar = |(label, count): (&&'static str, &u32)| {
        Some(DelayBar { label, count: *count, height: u64::from(*count) * 100 / u64::from(tallest?) })
    };
    let routes = detail.routes.iter().sorted_by_key(|it| {
        (std::cmp::Reverse(it.running - it.covered), it.route.name.len(), &it.route.name)
    });
    let route = |it: &'a RouteCoverage| RouteNow {
        id: &it.route.id,
        name: &it.route.name,
        running: it.running,
        covered: it.covered,
        share: share(it.covered, it.running),
    };
    let skipped =
        detail.skipped.iter().map(|(rule, reason)| (reason, rule)).into_group_map().into_iter().sorted();
    let is_escalated = status.is_some_and(|status| status.level == Level::Escalated);
    FeedView {
        kind: feed.kind.to_string(),
        source: &feed.source.shown,
        standing: standing(status, now),
        polled: status.map(|status| ago(status.polled_at, now)),
        is_escalated,
        interval: span(if is_escalated { feed.settings.escalated_interval } else { feed.settings.interval }),
        audited: detail.audited,
        findings: detail.findings.iter().map(explained).collect::<Vec<_>>(),
        skipped: skipped.map(|(reason, rules)| SkippedRules { reason, rules }).collect::<Vec<_>>(),
        routes: routes.take(400).map(route).collect::<Vec<_>>(),
        delays: DELAYS.iter().zip(&detail.delays).filter_map(bar).collect::<Vec<_>>(),
    }
}

pub(super) fn version_view(version: &Version, now: Time) -> VersionView<'_> {
    let role = match version.in_force {
        true => "in force",
        false if version.is_upcoming(now) => "upcoming",
        false => "previous",
    };
    let Version { hash, label, trips, first_day, last_day, .. } = version;
    VersionView {
        role,
        hash,
        label,
        trips: *trips,
        first: *first_day,
        last: *last_day,
        downloaded: clock(version.downloaded_at),
    }
}
