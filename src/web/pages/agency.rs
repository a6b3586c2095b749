//! One agency: its feeds over time, their findings, its schedules and its subscribers.

use std::sync::Arc;

use axum::extract::{Path, Query};
use itertools::Itertools;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::accuracy::{AccuracyView, accuracy_view};
use super::chart::Axis;
use super::feed::{Charts, FeedView, Period, VersionView, charts, feed_view, period_view, version_view};
use super::views::{IncidentRow, Standing, agency_standing, incident_row};
use crate::measure::accuracy::AccuracyReport;
use crate::model::{Agency, FeedKind, Time};
use crate::notify::{Consent, Ledger, Preferences};
use crate::robot::Robot;
use crate::store::{COARSE, FINE, FeedDetail, IncidentFilter};
use crate::web::App;
use crate::web::answer::{Answer, Refusal, render};

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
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

pub async fn zone_of(robot: &Robot, agency: &str) -> anyhow::Result<TimeZone> {
    Ok(robot.store.zones(&robot.setup().config, Some(agency)).await?.of(agency))
}

#[derive(Serialize)]
struct AgencyPage<'a> {
    agency: Heading<'a>,
    standing: Standing,
    range: Range,
    zone: &'a str,
    ticks: [String; 3],
    accuracy: Option<AccuracyView>,
    feeds: Vec<RealtimeView<'a>>,
    schedules: Vec<ScheduleView<'a>>,
    incidents: Vec<IncidentRow<'a>>,
    more_incidents: usize,
    recipients: Vec<RecipientView<'a>>,
}

#[derive(Serialize)]
struct Heading<'a> {
    id: &'a str,
    name: &'a str,
    users: u64,
    partner: bool,
}

#[derive(Serialize)]
struct RealtimeView<'a> {
    #[serde(flatten)]
    feed: FeedView<'a>,
    charts: Charts,
    period: Period,
}

#[derive(Serialize)]
struct ScheduleView<'a> {
    #[serde(flatten)]
    feed: FeedView<'a>,
    versions: Vec<VersionView<'a>>,
}

#[derive(Serialize)]
struct RecipientView<'a> {
    address: &'a str,
    state: &'static str,
    preferences: Option<Preferences>,
}

fn recipient_view<'a>(agency: &Agency, address: &'a String, audience: &Ledger) -> RecipientView<'a> {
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
    RecipientView { address, state, preferences: subscription.preferences }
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
    let (zone, no_detail) = (zone_of(&robot, &id).await?, FeedDetail::default());
    let (mut feeds, mut schedules) = (Vec::new(), Vec::new());
    for feed in &agency.feeds {
        let detail = details.get(&feed.id).unwrap_or(&no_detail);
        let view = feed_view(feed, statuses.get(&feed.id), detail, now);
        if feed.kind == FeedKind::Schedule {
            let versions = states.get(&feed.id).into_iter().flat_map(|state| state.versions.iter().rev());
            schedules.push(ScheduleView {
                feed: view,
                versions: versions.map(|it| version_view(it, now)).collect(),
            });
        } else {
            let buckets = store.history(&feed.id, width, (axis.from, axis.to), axis.step).await?;
            let days = store.breakdown(&feed.id, axis.from.date_in(&zone), now.date_in(&zone)).await?;
            feeds.push(RealtimeView {
                feed: view,
                charts: charts(&axis, feed, &buckets, &cases, now),
                period: period_view(&days),
            });
        }
    }
    let tick = |part: f64| {
        let pattern = if matches!(options.range, Range::Day) { "%H:%M" } else { "%-d %b" };
        (axis.from + axis.to.since(axis.from).mul_f64(part)).in_zone(&zone).strftime(pattern).to_string()
    };
    let mut accuracy = None;
    if agency.feeds.iter().any(|feed| feed.kind == FeedKind::TripUpdates) {
        let report = AccuracyReport::of(&agency, store.accuracy(&id, (axis.from, axis.to)).await?);
        accuracy = Some(accuracy_view(report, details.values()));
    }
    let config = &robot.setup().config;
    let view = AgencyPage {
        agency: Heading { id: &agency.id, name: &agency.name, users: agency.users, partner: agency.partner },
        standing: agency_standing(&agency, &statuses, now),
        range: options.range,
        zone: zone.iana_name().unwrap_or("UTC"),
        ticks: [tick(0.0), tick(0.5), "now".to_owned()],
        accuracy,
        feeds,
        schedules,
        incidents: cases
            .iter()
            .take(20)
            .map(|case| incident_row(config, case, &silences, now))
            .collect::<Vec<_>>(),
        more_incidents: cases.len().saturating_sub(20),
        recipients: agency
            .subscribers
            .iter()
            .chain(&agency.contacts)
            .unique()
            .map(|it| recipient_view(&agency, it, &audience))
            .collect::<Vec<_>>(),
    };
    render(&robot, "agency", 1, view)
}
