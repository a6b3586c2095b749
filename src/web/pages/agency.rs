//! One agency: its feeds over time, their findings, its schedules and its subscribers.

use std::sync::Arc;

use axum::extract::{Path, Query};
use itertools::Itertools;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::{Value, json};

use super::chart::Axis;
use super::views::{agency_standing, ago, clock, explained, incident_row, standing};
use crate::measure::{RouteCoverage, Totals};
use crate::model::text::{percent, seconds, span};
use crate::model::{Agency, Episode, Feed, FeedKind, Incident, Time, share};
use crate::notify::{Consent, Ledger};
use crate::robot::Robot;
use crate::store::{
    Bucket, COARSE, DayFigures, FINE, FeedDetail, FeedStatus, IncidentFilter, IncidentRecord,
};
use crate::watch::{Level, SavedState, Version};
use crate::web::App;
use crate::web::answer::{Answer, Refusal, render};

#[derive(Clone, Copy, Default, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Range {
    #[default]
    Day,
    Week,
    #[serde(rename = "90d")]
    Quarter,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Options {
    range: Range,
}

impl Range {
    /// With the width of the stored buckets to read.
    fn axis(self, now: Time) -> (Axis, i64) {
        let (days, step, width) = match self {
            Self::Day => (1, FINE, FINE),
            Self::Week => (7, COARSE, COARSE),
            Self::Quarter => (90, 12 * COARSE, COARSE),
        };
        let end = (now.unix() / step + 1) * step;
        (Axis { from: Time::from_unix(end - days * 86_400), to: Time::from_unix(end), step }, width)
    }
}

pub fn find(robot: &Robot, id: &str) -> Result<Arc<Agency>, Refusal> {
    robot.setup().config.agency(id).cloned().ok_or_else(|| Refusal::not_found("agency"))
}

pub fn zone_of<'a>(agency: &Agency, states: impl Iterator<Item = &'a SavedState>) -> TimeZone {
    let mut versions = states.flat_map(|state| &state.versions);
    versions
        .find(|it| it.zone.is_some())
        .map(Version::time_zone)
        .or(agency.timezone.clone())
        .unwrap_or(TimeZone::UTC)
}

fn charts(axis: &Axis, feed: &Feed, buckets: &[Bucket], cases: &[IncidentRecord], now: Time) -> Value {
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
    json!({ "list": charts, "idle": axis.idle_bands(buckets), "incidents": bands, "uptime": all.uptime(), "ours": ours })
}

/// The routes that lost the most run time, and the rules that had findings for longest.
fn period_view(figures: &DayFigures, detail: &FeedDetail) -> Value {
    const SHOWN: usize = 5;
    let name = |id: &String| {
        detail.routes.iter().find(|it| it.route.id == *id).map_or(id.clone(), |it| it.route.name.clone())
    };
    let losing = figures.routes.iter().filter(|(_, time)| time.served_ms < time.expected_ms);
    let routes = losing.sorted_by_key(|(_, time)| time.served_ms - time.expected_ms).take(SHOWN);
    let rules = figures
        .rules
        .iter()
        .sorted_by_key(|(_, time)| std::cmp::Reverse((time.critical_ms, time.found_ms)))
        .take(SHOWN);
    json!({
        "routes": routes.map(|(id, time)| json!({ "name": name(id), "served": share(time.served_ms, time.expected_ms) })).collect::<Vec<_>>(),
        "rules": rules.map(|(rule, time)| json!({ "rule": rule, "lasted": seconds(time.found_ms / 1000) })).collect::<Vec<_>>(),
    })
}

fn feed_view(feed: &Feed, status: Option<&FeedStatus>, detail: &FeedDetail, now: Time) -> Value {
    const DELAYS: [&str; 7] = ["early", "on time", "1–3", "3–5", "5–10", "10–20", "20+"];
    let tallest = detail.delays.iter().copied().max().filter(|count| *count > 0);
    let bar = |(label, count): (&&str, &u32)| {
        Some(
            json!({ "label": label, "count": count, "height": u64::from(*count) * 100 / u64::from(tallest?) }),
        )
    };
    let routes = detail.routes.iter().sorted_by_key(|it| {
        (std::cmp::Reverse(it.running - it.covered), it.route.name.len(), &it.route.name)
    });
    let route = |it: &RouteCoverage| json!({ "name": it.route.name, "running": it.running, "covered": it.covered, "share": share(it.covered, it.running) });
    let skipped =
        detail.skipped.iter().map(|(rule, reason)| (reason, rule)).into_group_map().into_iter().sorted();
    let is_escalated = status.is_some_and(|status| status.level == Level::Escalated);
    json!({
        "kind": feed.kind.to_string(),
        "source": feed.source.shown,
        "standing": standing(status, now),
        "polled": status.map(|status| ago(status.polled_at, now)),
        "is_escalated": is_escalated,
        "interval": span(if is_escalated { feed.settings.escalated_interval } else { feed.settings.interval }),
        "audited": detail.audited,
        "findings": detail.findings.iter().map(explained).collect::<Vec<_>>(),
        "skipped": skipped.map(|(reason, rules)| json!({ "reason": reason, "rules": rules })).collect::<Vec<_>>(),
        "routes": routes.take(400).map(route).collect::<Vec<_>>(),
        "delays": DELAYS.iter().zip(&detail.delays).filter_map(bar).collect::<Vec<_>>(),
    })
}

fn version_view(version: &Version, now: Time) -> Value {
    let role = match version.in_force {
        true => "in force",
        false if version.is_upcoming(now) => "upcoming",
        false => "previous",
    };
    let Version { hash, label, trips, first_day, last_day, .. } = version;
    json!({ "role": role, "hash": hash, "label": label, "trips": trips, "first": first_day, "last": last_day, "downloaded": clock(version.downloaded_at) })
}

fn recipient_view(agency: &Agency, address: &String, audience: &Ledger) -> Value {
    let subscription =
        audience.subscriptions.get(&(agency.id.clone(), address.clone())).cloned().unwrap_or_default();
    let state = match subscription.consent {
        _ if audience.suspended.contains(address) => "suspended: the mail server refuses this address",
        Some(Consent::Unsubscribed) => "unsubscribed",
        Some(Consent::Subscribed) => "subscribed",
        _ if agency.subscribers.contains(address) => "subscribed in feeds.yaml",
        Some(Consent::Invited) => "contact, invited once",
        Some(Consent::InvitedOnFile) | None => "contact, not yet mailed",
    };
    json!({ "address": address, "state": state, "preferences": subscription.preferences })
}

pub async fn show(robot: App, Path(id): Path<String>, Query(options): Query<Options>) -> Answer {
    let (agency, store, now) = (find(&robot, &id)?, &robot.store, Time::now());
    let (axis, width) = options.range.axis(now);
    let (only, filter) = (
        Some(id.as_str()),
        IncidentFilter { agency: Some(&id), page: Some((0, 300)), ..IncidentFilter::open_since(axis.from) },
    );
    let (statuses, details, states, cases, silences, audience) = tokio::try_join!(
        store.statuses(only),
        store.details(only),
        store.states(only),
        store.cases(&filter),
        store.silences(now),
        store.audience()
    )?;
    let (zone, no_detail) = (zone_of(&agency, states.values()), FeedDetail::default());
    let (mut feeds, mut schedules) = (Vec::new(), Vec::new());
    for feed in &agency.feeds {
        let detail = details.get(&feed.id).unwrap_or(&no_detail);
        let mut view = feed_view(feed, statuses.get(&feed.id), detail, now);
        if feed.kind == FeedKind::Schedule {
            let versions = states.get(&feed.id).into_iter().flat_map(|state| state.versions.iter().rev());
            view["versions"] = versions.map(|version| version_view(version, now)).collect();
            schedules.push(view);
        } else {
            let buckets = store.history(&feed.id, width, (axis.from, axis.to), axis.step).await?;
            view["charts"] = charts(&axis, feed, &buckets, &cases, now);
            view["period"] = period_view(
                &store.days(&feed.id, axis.from.date_in(&zone), now.date_in(&zone)).await?,
                detail,
            );
            feeds.push(view);
        }
    }
    let tick = |part: f64| {
        let pattern = if matches!(options.range, Range::Day) { "%H:%M" } else { "%-d %b" };
        (axis.from + axis.to.since(axis.from).mul_f64(part)).in_zone(&zone).strftime(pattern).to_string()
    };
    let config = &robot.setup().config;
    let values = json!({
        "agency": { "id": agency.id, "name": agency.name, "users": agency.users, "partner": agency.partner },
        "standing": agency_standing(&agency, &statuses, now),
        "range": options.range,
        "zone": zone.iana_name().unwrap_or("UTC"),
        "ticks": [tick(0.0), tick(0.5), "now"],
        "feeds": feeds,
        "schedules": schedules,
        "incidents": cases.iter().take(20).map(|case| incident_row(config, case, &silences, now)).collect::<Vec<_>>(),
        "more_incidents": cases.len().saturating_sub(20),
        "recipients": agency.subscribers.iter().chain(&agency.contacts).unique().map(|it| recipient_view(&agency, it, &audience)).collect::<Vec<_>>(),
    });
    render(&robot, "agency", 1, values)
}
