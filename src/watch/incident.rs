//! A lasting critical fault of one feed.

use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::tracker::Context;
use crate::model::{Agency, Blame, Cause, Feed, FeedId, FeedKind, Finding, RouteRef, Time, short_hash};
use crate::rules::named;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: String,
    pub agency: String,
    pub feed: FeedId,
    pub kind: FeedKind,
    pub source: String,
    pub blame: Blame,
    /// The root cause, as last seen.
    pub finding: Finding,
    /// Every rule that has been its root cause. All must be clear before it closes.
    pub faults: Vec<String>,
    /// When the fault of this episode was first seen.
    pub since: Time,
    pub opened_at: Time,
    /// Counts relapses, from 0.
    pub episode: u32,
    pub episode_opened_at: Time,
    pub phase: Phase,
    /// False from a restart until the fault is seen again.
    pub verified: bool,
    pub last_judged_at: Time,
    /// When the clean polls began.
    pub recovered_at: Option<Time>,
    pub closed_at: Option<Time>,
    pub ending: Option<Ending>,
    pub close_after: Duration,
    /// The share of trips that lost realtime, at the worst moment.
    pub share: f64,
    pub worsened_at: Time,
    pub users: u64,
    pub partner: bool,
    pub seen_in_service: bool,
    /// Whether the feed had ever passed before. If not, the fault may be our typo.
    pub had_passed: bool,
    pub schedules: Vec<ScheduleRef>,
    pub zone: Option<String>,
    /// The time of the poll that the evidence is from.
    pub evidence_at: Time,
    pub timeline: Vec<Milestone>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Failing,
    Recovering,
    /// Neither: night, say.
    Unjudged,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Fixed,
    /// The feed was removed, the rule muted, or nothing could be judged for a week.
    #[serde(rename = "no-longer-watched")]
    Unwatched,
    /// What we took for our fault turned out to be the agency's.
    Reassigned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleRef {
    pub hash: String,
    pub label: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Milestone {
    pub at: Time,
    pub what: String,
}

/// An incident as the API, webhooks and `--format json` give it.
#[derive(Serialize)]
pub struct Outline<'a> {
    id: &'a str,
    agency: &'a str,
    kind: FeedKind,
    source: &'a str,
    rule: &'a str,
    cause: Option<Cause>,
    blame: Blame,
    message: &'a str,
    routes: &'a [RouteRef],
    share: f64,
    riders_affected: u64,
    rank: u64,
    since: Time,
    opened_at: Time,
    closed_at: Option<Time>,
    ending: Option<Ending>,
    relapses: u32,
}

impl Incident {
    pub fn outline(&self) -> Outline<'_> {
        Outline {
            id: &self.id,
            agency: &self.agency,
            kind: self.kind,
            source: &self.source,
            rule: &self.finding.rule,
            cause: self.finding.cause,
            blame: self.blame,
            message: &self.finding.message,
            routes: &self.finding.routes,
            share: self.share,
            riders_affected: self.riders_affected(),
            rank: self.rank(),
            since: self.since.whole_seconds(),
            opened_at: self.opened_at.whole_seconds(),
            closed_at: self.closed_at.map(Time::whole_seconds),
            ending: self.ending,
            relapses: self.episode,
        }
    }

    pub(super) fn open(context: &Context, finding: &Finding, since: Time) -> Self {
        let (feed, now) = (context.feed(), context.now);
        let zone =
            context.schedules.iter().find_map(|it| it.zone.as_ref()).or(context.agency.timezone.as_ref());
        let mut incident = Self {
            id: short_hash(format!("{} {} {}", feed.id, finding.blame, now.millis()), 12),
            agency: context.agency.id.clone(),
            feed: feed.id.clone(),
            kind: feed.kind,
            source: feed.source.shown.clone(),
            blame: finding.blame,
            finding: finding.clone(),
            faults: vec![finding.rule.clone()],
            since,
            opened_at: now,
            episode: 0,
            episode_opened_at: now,
            phase: Phase::Failing,
            verified: true,
            last_judged_at: now,
            recovered_at: None,
            closed_at: None,
            ending: None,
            close_after: feed.settings.close_after,
            share: finding.share,
            worsened_at: now,
            users: feed.users,
            partner: context.agency.partner,
            seen_in_service: false,
            had_passed: context.has_passed,
            schedules: context.schedule_refs(),
            zone: zone.and_then(TimeZone::iana_name).map(str::to_owned),
            evidence_at: now,
            timeline: Vec::new(),
        };
        incident.log(since, "First seen");
        incident.log(now, format!("Opened: {}", finding.message));
        incident
    }

    pub fn is_open(&self) -> bool {
        self.closed_at.is_none()
    }

    /// False for the faults that rest on the feed's history, which a single check does not have.
    pub fn shows_in_one_poll(&self) -> bool {
        ![named::UNRELIABLE.name, named::LOW_COVERAGE.name].contains(&self.finding.rule.as_str())
    }

    pub fn riders_affected(&self) -> u64 {
        let weight = if self.kind == FeedKind::Alerts { 0.1 } else { 1.0 };
        (self.users as f64 * self.share * weight).round() as u64
    }

    /// Orders every list and report, and the outbox.
    pub fn rank(&self) -> u64 {
        self.riders_affected().saturating_mul(if self.partner { 10 } else { 1 })
    }

    /// Sorts the highest rank first; among equals the larger share, then the older.
    pub fn by_rank(a: &Self, b: &Self) -> std::cmp::Ordering {
        b.rank()
            .cmp(&a.rank())
            .then(b.share.total_cmp(&a.share))
            .then((a.since, &a.feed).cmp(&(b.since, &b.feed)))
    }

    /// When riders began to lose realtime. A stale feed had stopped before we called it stale.
    pub fn began(&self) -> Time {
        self.finding.data_time.map_or(self.since, |time| time.min(self.since))
    }

    /// From the first sight of the fault to the first clean poll, or to `now`.
    pub fn lasted(&self, now: Time) -> Duration {
        self.closed_at.map_or(now, |closed| self.recovered_at.unwrap_or(closed)).since(self.since)
    }

    pub fn time_zone(&self) -> TimeZone {
        self.zone.as_deref().and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC)
    }

    pub fn end(&mut self, ending: Ending, now: Time) {
        (self.closed_at, self.ending) = (Some(now), Some(ending));
        let what = match ending {
            Ending::Fixed => "Fixed",
            Ending::Unwatched => "No longer watched",
            Ending::Reassigned => "Ended: the fault turned out to be the agency's",
        };
        self.log(now, what);
    }

    pub(super) fn follow_configuration(&mut self, agency: &Agency, feed: &Feed) {
        (self.users, self.partner) = (feed.users, agency.partner);
    }

    pub(super) fn log(&mut self, at: Time, what: impl Into<String>) {
        // The beginning and the latest events are the ones that matter.
        if self.timeline.len() >= 40 {
            self.timeline.remove(2);
        }
        self.timeline.push(Milestone { at, what: what.into() });
    }
}
