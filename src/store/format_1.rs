//! Converting the bodies that format 1 stored. These shapes are those of feedwatch 0.1.0, and never change.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::AssertSqlSafe;

use super::Tx;
use super::feeds::{CurrentFault, FeedDetail, FeedStatus};
use super::stored::{self, Body, Stored};
use super::unreadable::{JsonColumn, Unreadable};
use crate::measure::RouteCoverage;
use crate::model::{
    Blame, Doubt, Ending, Episode, FeedId, FeedKind, Finding, Harm, Impact, Incident, IncidentState, Proof,
    RouteRef, RuleId, State, Status, Time,
};
use crate::watch::{Baseline, Level, RouteBaseline, SavedState};

impl Tx {
    /// A row that cannot be read is set aside.
    pub(super) async fn convert_format_1(&mut self, now: Time) -> Result<()> {
        self.convert_feed_rows::<_, stored::feed::State>(JsonColumn::State, state, now).await?;
        self.convert_feed_rows::<_, stored::feed::Status>(JsonColumn::Status, status, now).await?;
        self.convert_feed_rows::<_, stored::feed::Detail>(JsonColumn::Detail, detail, now).await?;
        let mut after = String::new();
        loop {
            let page = sqlx::query_as(
                "SELECT id, CAST(body AS TEXT) FROM incidents WHERE id > $1 ORDER BY id LIMIT 500",
            );
            let rows: Vec<(String, String)> = page.bind(&after).fetch_all(self.sql()).await?;
            let Some((last, _)) = rows.last() else { return Ok(()) };
            after.clone_from(last);
            for (id, body) in rows {
                if let Some(incident) = self.convert(JsonColumn::Incident, id, body, incident, now).await? {
                    self.put_incident(&incident).await?;
                }
            }
        }
    }

    async fn convert_feed_rows<Old: DeserializeOwned, New: Body>(
        &mut self,
        place: JsonColumn,
        convert: fn(Old) -> Result<New::Live>,
        now: Time,
    ) -> Result<()> {
        let all = format!("SELECT feed, CAST(body AS TEXT) FROM {}", place.table());
        let rows: Vec<(String, String)> = sqlx::query_as(AssertSqlSafe(all)).fetch_all(self.sql()).await?;
        for (feed, body) in rows {
            if let Some(live) = self.convert(place, feed.clone(), body, convert, now).await? {
                let update = format!("UPDATE {} SET body = $1 WHERE feed = $2", place.table());
                sqlx::query(AssertSqlSafe(update))
                    .bind(stored::encode::<New>(&live)?)
                    .bind(feed)
                    .execute(self.sql())
                    .await?;
            }
        }
        Ok(())
    }

    async fn convert<Old: DeserializeOwned, New>(
        &mut self,
        place: JsonColumn,
        name: String,
        content: String,
        convert: fn(Old) -> Result<New>,
        now: Time,
    ) -> Result<Option<New>> {
        match serde_json::from_str(&content).map_err(Into::into).and_then(convert) {
            Ok(new) => Ok(Some(new)),
            Err(error) => {
                self.set_aside(&Unreadable { place, name, content, problem: format!("{error:#}") }, now)
                    .await?;
                Ok(None)
            }
        }
    }
}

type Object = serde_json::Map<String, Value>;

/// Format 1 left out an empty list of routes, and named the rule behind `unreliable` in `kind`.
fn finding(mut old: Object) -> Result<Finding> {
    old.entry("routes").or_insert(Value::Array(Vec::new()));
    let rule = old.get("rule").and_then(Value::as_str).unwrap_or_default().to_owned();
    if rule == "unreliable" {
        let recurring = old.remove("kind").unwrap_or_default();
        old.insert("recurring".to_owned(), recurring);
    } else if ["schedule-expiring", "schedule-expired", "schedule-not-started"].contains(&rule.as_str()) {
        let date = old.get("examples").and_then(|examples| examples.get(0)).cloned().unwrap_or_default();
        old.insert("date".to_owned(), date);
    }
    Ok(serde_json::from_value::<stored::incident::Finding>(old.into())?.live())
}

#[derive(Deserialize)]
struct Memory {
    habits: Habits,
    errors: stored::feed::UsualErrors,
    versions: Vec<Object>,
}

#[derive(Deserialize)]
struct Habits {
    has_passed: bool,
    most_entities: usize,
    stale_in_service: bool,
    routes: BTreeMap<String, RouteHabit>,
}

#[derive(Deserialize)]
struct RouteHabit {
    level: f64,
    watched_seconds: f64,
}

fn state(old: Memory) -> Result<SavedState> {
    // Its levels say which routes are served, and give way to what the first polls show.
    let route = |habit: RouteHabit| RouteBaseline {
        served: habit.level,
        on_time: 0.0,
        bare: 0.0,
        watched_seconds: habit.watched_seconds.min(0.001),
    };
    let baseline = Baseline {
        has_passed: old.habits.has_passed,
        most_entities: old.habits.most_entities,
        stale_in_service: old.habits.stale_in_service,
        is_inherited: !old.habits.routes.is_empty(),
        routes: old.habits.routes.into_iter().map(|(id, habit)| (id, route(habit))).collect(),
        ..Baseline::default()
    };
    let version = |mut old: Object| {
        old.insert("is_followed".to_owned(), false.into());
        Ok(serde_json::from_value::<stored::feed::Version>(old.into())?.live())
    };
    let versions = old.versions.into_iter().map(version).collect::<Result<_>>()?;
    Ok(SavedState { baseline, errors: old.errors.live(), versions, ..SavedState::default() })
}

#[derive(Deserialize)]
struct OldStatus {
    polled_at: Time,
    good_until: Time,
    status: Status,
    level: Level,
    fault: Option<(RuleId, Blame)>,
    in_service: Option<bool>,
    age_seconds: Option<i64>,
    response_ms: Option<u64>,
    trips: Option<(usize, usize)>,
    coverage: Option<(usize, usize)>,
    errors: usize,
    warnings: usize,
    strip: stored::feed::Strip,
}

fn status(old: OldStatus) -> Result<FeedStatus> {
    let state = match &old.fault {
        _ if old.in_service == Some(false) => State::OutOfService,
        Some((_, Blame::Agency)) => State::Down,
        Some((_, Blame::Operator)) => State::Ours,
        None if old.status == Status::Pass => State::Up,
        None => State::Unknown,
    };
    let fault = |(rule, blame)| CurrentFault {
        rule,
        blame,
        share: Harm::EVERYWHERE,
        routes: Vec::new(),
        incident_since: None,
    };
    Ok(FeedStatus {
        polled_at: old.polled_at,
        good_until: old.good_until,
        state,
        status: old.status,
        level: old.level,
        fault: old.fault.map(fault),
        in_service: old.in_service,
        age_seconds: old.age_seconds,
        response_ms: old.response_ms,
        trips: old.trips,
        coverage: old.coverage,
        served: None,
        errors: old.errors,
        warnings: old.warnings,
        strip: old.strip.live(),
    })
}

#[derive(Deserialize)]
struct OldDetail {
    findings: Vec<Object>,
    skipped: Vec<(RuleId, String)>,
    routes: Vec<OldRouteCoverage>,
    delays: Vec<u32>,
    audited: usize,
}

#[derive(Deserialize)]
struct OldRouteCoverage {
    id: String,
    name: String,
    running: usize,
    covered: usize,
}

fn detail(old: OldDetail) -> Result<FeedDetail> {
    let route = |it: OldRouteCoverage| RouteCoverage {
        route: RouteRef { id: it.id, name: it.name },
        running: it.running,
        covered: it.covered,
    };
    Ok(FeedDetail {
        findings: old.findings.into_iter().map(finding).collect::<Result<_>>()?,
        skipped: old.skipped,
        routes: old.routes.into_iter().map(route).collect(),
        delays: old.delays,
        audited: old.audited,
    })
}

#[derive(Deserialize)]
struct OldIncident {
    id: String,
    agency: String,
    feed: FeedId,
    kind: FeedKind,
    source: String,
    blame: Blame,
    finding: Object,
    faults: Vec<RuleId>,
    /// Of the latest episode.
    since: Time,
    opened_at: Time,
    /// Counts relapses, from 0.
    episode: u16,
    episode_opened_at: Time,
    last_judged_at: Time,
    recovered_at: Option<Time>,
    closed_at: Option<Time>,
    ending: Option<Ending>,
    close_after: Duration,
    share: f64,
    worsened_at: Time,
    users: u64,
    partner: bool,
    seen_in_service: bool,
    had_passed: bool,
    schedules: Vec<stored::incident::ScheduleRef>,
    zone: Option<String>,
    evidence_at: Time,
    timeline: Vec<stored::incident::Milestone>,
}

impl OldIncident {
    /// Only the timeline told of these. Each closed after half the clean time of the next.
    fn earlier_episodes(&self) -> Vec<Episode> {
        let times = |wanted: fn(&str) -> bool| {
            self.timeline.iter().filter(move |it| wanted(&it.what)).map(|it| it.at)
        };
        let first_seen = times(|what| what == "First seen").next().unwrap_or(self.opened_at);
        let mut openings =
            std::iter::once(self.opened_at).chain(times(|what| what.starts_with("Relapsed: ")));
        let episode = |number: u16| {
            let opened_at = openings.next().unwrap_or(self.episode_opened_at);
            let began = if number == 0 { first_seen } else { opened_at };
            let closed_at = times(|what| what == "Fixed").find(|at| *at >= opened_at).unwrap_or(opened_at);
            let recovered_at = (closed_at
                - self.close_after / 2u32.pow(u32::from(self.episode - number).min(6)))
            .max(opened_at);
            Episode {
                began,
                opened_at,
                last_judged_at: closed_at,
                recovered_at: Some(recovered_at),
                down: recovered_at.since(began),
            }
        };
        (0..self.episode).map(episode).collect()
    }
}

fn incident(old: OldIncident) -> Result<Incident> {
    let earlier_episodes = old.earlier_episodes();
    let ended =
        old.closed_at.map(|at| IncidentState::Ended { at, ending: old.ending.unwrap_or(Ending::Unwatched) });
    let riders = old.share * if old.kind == FeedKind::Alerts { 0.1 } else { 1.0 };
    let down_until = old.recovered_at.or(old.closed_at).unwrap_or(old.last_judged_at);
    Ok(Incident {
        id: old.id.into(),
        agency: old.agency.into(),
        feed: old.feed,
        kind: old.kind,
        source: old.source,
        zone: old.zone,
        blame: old.blame,
        finding: finding(old.finding)?,
        faults: old.faults,
        changed_at: old.opened_at,
        state: ended.unwrap_or(IncidentState::Undecided),
        episode: Episode {
            began: old.since,
            opened_at: old.episode_opened_at,
            last_judged_at: old.last_judged_at,
            recovered_at: old.recovered_at,
            down: down_until.since(old.since),
        },
        earlier_episodes,
        close_after: old.close_after,
        impact: Impact {
            users: old.users,
            partner: old.partner,
            share: old.share,
            worsened_at: old.worsened_at,
            riders,
            riders_now: if ended.is_some() || old.recovered_at.is_some() { 0.0 } else { riders },
        },
        proof: Proof {
            seen_in_service: old.seen_in_service,
            has_passed: old.had_passed,
            doubt: ended.is_none().then_some(Doubt::Restarted),
            at: old.evidence_at,
            schedules: old.schedules.live(),
        },
        timeline: old.timeline.live(),
    })
}
