//! One agency: its feeds over time, their findings, its schedules and its subscribers.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query};
use itertools::Itertools;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::{Value, json};

use super::App;
use super::chart::Axis;
use super::page::{Answer, Refusal, attachment, render};
use super::views::{agency_standing, ago, clock, explained, incident_row, standing};
use crate::model::text::{percent, seconds, span};
use crate::model::{Agency, Feed, FeedKind, Time, Totals, share};
use crate::report::{Consent, Ledger};
use crate::robot::Robot;
use crate::store::{Bucket, COARSE, Case, FINE, FeedDetail, FeedStatus, IncidentFilter, Series};
use crate::watch::{Level, Memory, Version};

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
pub(super) struct Options {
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

fn find(robot: &Robot, id: &str) -> Result<Arc<Agency>, Refusal> {
    robot.setup().config.agency(id).cloned().ok_or_else(|| Refusal::not_found("agency"))
}

fn zone_of<'a>(agency: &Agency, memories: impl Iterator<Item = &'a Memory>) -> TimeZone {
    let mut versions = memories.flat_map(|memory| &memory.versions);
    versions
        .find(|it| it.zone.is_some())
        .map(Version::time_zone)
        .or(agency.timezone.clone())
        .unwrap_or(TimeZone::UTC)
}

fn charts(axis: &Axis, feed: &Feed, buckets: &[Bucket], cases: &[Case], now: Time) -> Value {
    let mut charts =
        vec![axis.chart("Age of data", buckets, Totals::mean_age, 60.0, |age| seconds(age.round() as i64))];
    if feed.kind.carries_trips() {
        charts.push(axis.chart("Trip ids matched", buckets, Totals::match_rate, 1.0, percent));
        charts.push(axis.chart("Running trips covered", buckets, Totals::coverage, 1.0, percent));
    }
    charts.push(axis.chart("Response time", buckets, Totals::mean_response_ms, 100.0, |millis| {
        format!("{millis:.0} ms")
    }));
    let incidents = cases.iter().map(|case| &case.incident).filter(|it| it.feed == feed.id);
    let bands: Vec<_> = incidents
        .map(|it| {
            axis.band(if it.episode == 0 { it.since } else { it.opened_at }, it.closed_at.unwrap_or(now))
        })
        .collect();
    let mut all = Totals::default();
    buckets.iter().for_each(|bucket| all += bucket.totals);
    json!({ "list": charts, "idle": axis.idle_bands(buckets), "incidents": bands, "uptime": all.uptime() })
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
    let route = |it: &crate::resolve::RouteCoverage| json!({ "name": it.route.name, "running": it.running, "covered": it.covered, "share": share(it.covered, it.running) });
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

pub(super) async fn show(robot: App, Path(id): Path<String>, Query(options): Query<Options>) -> Answer {
    let (agency, store, now) = (find(&robot, &id)?, &robot.store, Time::now());
    let (axis, width) = options.range.axis(now);
    let (only, filter) = (
        Some(id.as_str()),
        IncidentFilter { agency: Some(&id), page: Some((0, 300)), ..IncidentFilter::open_since(axis.from) },
    );
    let (statuses, details, memories, cases, silences, audience) = tokio::try_join!(
        store.statuses(only),
        store.details(only),
        store.memories(only),
        store.cases(&filter),
        store.silences(now),
        store.audience()
    )?;
    let (mut feeds, mut schedules) = (Vec::new(), Vec::new());
    for feed in &agency.feeds {
        let mut view = feed_view(
            feed,
            statuses.get(&feed.id),
            details.get(&feed.id).unwrap_or(&FeedDetail::default()),
            now,
        );
        if feed.kind == FeedKind::Schedule {
            let versions = memories.get(&feed.id).into_iter().flat_map(|memory| memory.versions.iter().rev());
            view["versions"] = versions.map(|version| version_view(version, now)).collect();
            schedules.push(view);
        } else {
            let buckets =
                store.history(Series::of(&agency, feed), width, (axis.from, axis.to), axis.step).await?;
            view["charts"] = charts(&axis, feed, &buckets, &cases, now);
            feeds.push(view);
        }
    }
    let zone = zone_of(&agency, memories.values());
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

/// Keeps a spreadsheet from running a cell as a formula.
fn as_text(cell: &str) -> String {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{cell}") } else { cell.to_owned() }
}

/// A row for each feed and local day of the last 90.
pub(super) async fn uptime(robot: App, Path(id): Path<String>) -> Answer {
    let (agency, store, now) = (find(&robot, &id)?, &robot.store, Time::now());
    let zone = zone_of(&agency, store.memories(Some(&id)).await?.values());
    let mut rows = vec!["date,agency,name,feed,source,uptime,up_seconds,down_seconds,out_of_service_seconds,match_rate,coverage".split(',').map(str::to_owned).collect::<Vec<_>>()];
    for feed in agency.feeds.iter().filter(|feed| feed.kind != FeedKind::Schedule) {
        let period = (Time::from_unix(now.unix() / COARSE * COARSE) - Duration::from_hours(90 * 24), now);
        let buckets = store.history(Series::of(&agency, feed), COARSE, period, COARSE).await?;
        for (date, day) in &buckets.iter().chunk_by(|bucket| bucket.start.date_in(&zone)) {
            let mut totals = Totals::default();
            day.for_each(|bucket| totals += bucket.totals);
            let ratio = |ratio: Option<f64>| ratio.map(|ratio| format!("{ratio:.4}")).unwrap_or_default();
            let names = [agency.id.as_str(), &agency.name, feed.kind.key(), &feed.source.shown].map(as_text);
            let times =
                [totals.up_ms, totals.down_ms, totals.idle_ms].map(|millis| (millis / 1000).to_string());
            rows.push(
                [
                    &[date.to_string()][..],
                    &names,
                    &[ratio(totals.uptime())],
                    &times,
                    &[ratio(totals.match_rate()), ratio(totals.coverage())],
                ]
                .concat(),
            );
        }
    }
    let write = || {
        let mut writer = csv::Writer::from_writer(Vec::new());
        rows.iter().try_for_each(|row| writer.write_record(row))?;
        anyhow::Ok(writer.into_inner()?)
    };
    Ok(attachment("uptime.csv", "text/csv; charset=utf-8", write()?))
}
