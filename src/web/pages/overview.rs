//! What is hurting most riders right now, and who has been told.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use axum::extract::Query;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::views::{IncidentRow, Standing, Statuses, agency_standing, ago, incident_row, outage_row};
use crate::model::{Agency, Blame, FeedKind, Incident, Time, Topic};
use crate::store::{Hour, IncidentFilter, IncidentRecord};
use crate::web::App;
use crate::web::answer::{Answer, render};

const PER_PAGE: usize = 100;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Search {
    q: String,
    /// `trouble`, `unacknowledged` or `partners`; all if anything else.
    show: String,
    page: usize,
}

#[derive(Serialize)]
struct Overview<'a> {
    search: &'a Search,
    is_filtered: bool,
    riders: u64,
    open: usize,
    untold: usize,
    healthy: usize,
    total: usize,
    theirs: Vec<IncidentRow<'a>>,
    ours: Vec<IncidentRow<'a>>,
    failures: Vec<OwnFailure<'a>>,
    agencies: Vec<AgencyRow<'a>>,
    page: usize,
    pages: usize,
    previous: Option<String>,
    next: Option<String>,
    updated: String,
    leaderless: bool,
    has_smtp: bool,
}

#[derive(Serialize)]
struct OwnFailure<'a> {
    what: &'a str,
    detail: &'a str,
    ago: String,
}

#[derive(Serialize)]
struct AgencyRow<'a> {
    id: &'a str,
    name: &'a str,
    users: u64,
    partner: bool,
    standing: Standing,
    hours: [Hour; 24],
    bad_hours: usize,
    age: Option<i64>,
    match_rate: Option<f64>,
    coverage: Option<f64>,
    served: Option<f64>,
}

fn agency_row<'a>(agency: &'a Agency, standing: Standing, statuses: &Statuses, now: Time) -> AgencyRow<'a> {
    let realtime = agency.feeds.iter().filter(|feed| feed.kind != FeedKind::Schedule);
    let all: Vec<_> = realtime.filter_map(|feed| Some((feed.kind, statuses.get(&feed.id)?))).collect();
    let hours = all
        .iter()
        .map(|(_, it)| it.strip.hours(now))
        .fold([Hour::Unknown; 24], |worst, hours| std::array::from_fn(|at| worst[at].max(hours[at])));
    let current = || {
        all.iter().filter(|(kind, it)| kind.carries_trips() && now <= it.good_until).map(|(_, status)| status)
    };
    AgencyRow {
        id: &agency.id,
        name: &agency.name,
        users: agency.users,
        partner: agency.partner,
        standing,
        hours,
        bad_hours: hours.iter().filter(|hour| **hour >= Hour::Dip).count(),
        age: current().filter_map(|it| it.age_seconds).max(),
        match_rate: current().filter_map(|it| it.match_rate()).reduce(f64::min),
        coverage: current().filter_map(|it| it.coverage_share()).reduce(f64::max),
        served: current().filter_map(|it| it.served_share()).reduce(f64::max),
    }
}

/// An outage of several agencies is one row, and any other incident is its own. Ranked, as `cases` are.
fn in_rows<'a>(cases: &[&'a IncidentRecord]) -> Vec<Vec<&'a IncidentRecord>> {
    let mut by_outage = cases.iter().copied().into_group_map_by(|case| case.outage());
    by_outage.retain(|_, group| !group.iter().map(|case| &case.incident.agency).all_equal());
    let row = |case: &&'a IncidentRecord| match by_outage.get(case.outage()) {
        Some(group) => (group[0].incident.id == case.incident.id).then(|| group.clone()),
        None => Some(vec![*case]),
    };
    let rank =
        |row: &Vec<&IncidentRecord>| Incident::total(row.iter().map(|case| &case.incident), Incident::rank);
    cases.iter().filter_map(row).sorted_by_cached_key(|row| Reverse(rank(row))).collect()
}

pub async fn show(robot: App, Query(search): Query<Search>) -> Answer {
    let (setup, store, now, open) = (robot.setup(), &robot.store, Time::now(), IncidentFilter::open());
    let config = &setup.config;
    let (cases, statuses, silences, notices, lease) = tokio::try_join!(
        store.cases(&open),
        store.statuses(None),
        store.silences(now),
        store.notices_since(now - Duration::from_hours(24)),
        store.lease()
    )?;

    let wanted = search.q.trim().to_lowercase();
    let is_named = |agency: &Agency| {
        agency.id.to_lowercase().contains(&wanted) || agency.name.to_lowercase().contains(&wanted)
    };
    let acknowledged: HashSet<_> =
        cases.iter().filter(|it| it.any_acknowledgement().is_some()).map(|it| it.outage()).collect();
    let passes = |case: &&IncidentRecord| {
        let incident = &case.incident;
        let is_found = wanted.is_empty()
            || incident.finding.rule.as_str().contains(&wanted)
            || incident.source.to_lowercase().contains(&wanted)
            || config.agency(&incident.agency).is_some_and(|it| is_named(it));
        is_found
            && (search.show != "partners" || incident.impact.partner)
            && (search.show != "unacknowledged" || !acknowledged.contains(case.outage()))
    };
    let shown: Vec<_> = cases.iter().filter(passes).collect();
    let troubled: HashSet<_> = shown.iter().map(|case| &case.incident.agency).collect();
    let (ours, theirs): (Vec<_>, Vec<_>) =
        in_rows(&shown).into_iter().partition(|row| row[0].incident.blame == Blame::Operator);

    let standings: Vec<_> =
        config.agencies.iter().map(|agency| (agency, agency_standing(agency, &statuses, now))).collect();
    let listed = standings.iter().filter(|(agency, standing)| match search.show.as_str() {
        _ if troubled.contains(&agency.id) => true,
        "trouble" => is_named(agency) && *standing >= Standing::Unknown,
        "partners" => is_named(agency) && agency.partner,
        show => is_named(agency) && show != "unacknowledged",
    });
    let listed: Vec<_> = listed
        .sorted_by_key(|(agency, standing)| {
            (Reverse(Some(*standing).filter(|it| *it >= Standing::Unconfirmed)), Reverse(agency.users))
        })
        .collect();

    let pages = listed.len().max(theirs.len()).max(ours.len()).div_ceil(PER_PAGE).max(1);
    let page = search.page.clamp(1, pages);
    let skip = (page - 1) * PER_PAGE;
    let rows = |cases: Vec<Vec<_>>| {
        cases
            .into_iter()
            .skip(skip)
            .take(PER_PAGE)
            .map(|row| match row[..] {
                [case] => incident_row(config, case, &silences, now),
                _ => outage_row(config, &row, &silences, now),
            })
            .collect::<Vec<_>>()
    };
    let page_link = |page: usize| {
        url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("q", &search.q), ("show", &search.show), ("page", &page.to_string())])
            .finish()
    };
    let failures = notices.iter().filter_map(|notice| match &notice.topic {
        Topic::OwnFailure { what, detail } => Some(OwnFailure { what, detail, ago: ago(notice.at, now) }),
        Topic::ScheduleChange { .. } => None,
    });
    let agencies_fault = || cases.iter().map(|case| &case.incident).filter(|it| it.blame == Blame::Agency);
    let view = Overview {
        search: &search,
        is_filtered: !wanted.is_empty() || !search.show.is_empty(),
        riders: Incident::total(agencies_fault(), Incident::riders_affected_now),
        open: agencies_fault().count(),
        untold: cases.iter().filter(|case| case.reason_to_wait().is_some()).count(),
        healthy: standings.iter().filter(|(_, standing)| *standing <= Standing::Healthy).count(),
        total: standings.len(),
        theirs: rows(theirs),
        ours: rows(ours),
        failures: failures.take(5).collect::<Vec<_>>(),
        agencies: listed
            .iter()
            .skip(skip)
            .take(PER_PAGE)
            .map(|(agency, standing)| agency_row(agency, *standing, &statuses, now))
            .collect::<Vec<_>>(),
        page,
        pages,
        previous: (page > 1).then(|| page_link(page - 1)),
        next: (page < pages).then(|| page_link(page + 1)),
        updated: now.format_utc("%H:%M:%S UTC"),
        leaderless: now.since(lease.beat_at) > config.lease.max(Duration::from_secs(30)),
        has_smtp: config.mail.smtp.is_some(),
    };
    render(&robot, "overview", 0, view)
}
