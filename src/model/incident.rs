//! A lasting fault of one feed.

use std::cmp::Ordering;
use std::time::Duration;

use itertools::Itertools;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{AgencyId, Blame, Cause, Doubt, FeedId, FeedKind, Finding, IncidentId, RouteRef, RuleId, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Incident {
    pub id: IncidentId,
    pub agency: AgencyId,
    pub feed: FeedId,
    pub kind: FeedKind,
    pub source: String,
    pub zone: Option<String>,
    pub blame: Blame,
    /// The root cause, as last seen.
    pub finding: Finding,
    /// Every rule that has been its root cause. All must be clear before it closes.
    pub faults: Vec<RuleId>,
    /// When it last got a root cause that it had not had before.
    pub changed_at: Time,
    pub state: IncidentState,
    /// The latest episode, and those before it, oldest first.
    pub episode: Episode,
    pub earlier_episodes: Vec<Episode>,
    pub close_after: Duration,
    pub impact: Impact,
    pub proof: Proof,
    pub timeline: Vec<Milestone>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IncidentState {
    Failing,
    Recovering,
    /// Neither: night, say.
    Undecided,
    Ended {
        at: Time,
        ending: Ending,
    },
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

/// One unbroken stretch of an incident.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Episode {
    /// When riders began to lose.
    pub began: Time,
    pub opened_at: Time,
    /// The latest poll that showed either the fault or its absence.
    pub last_judged_at: Time,
    /// When the clean polls began.
    pub recovered_at: Option<Time>,
    /// The time for which it was seen down, up to `last_judged_at`.
    pub down: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Impact {
    pub users: u64,
    pub partner: bool,
    /// The share of runs that were lost, at the worst moment.
    pub share: f64,
    pub worsened_at: Time,
    /// The share of users affected at the worst moment, and at the latest poll.
    pub riders: f64,
    pub riders_now: f64,
}

/// What a report to the agency would rest on.
#[derive(Clone, Debug, PartialEq)]
pub struct Proof {
    pub seen_in_service: bool,
    /// Whether the feed has ever passed. If not, the fault may be our typo.
    pub has_passed: bool,
    pub doubt: Option<Doubt>,
    /// The time of the poll that the evidence is from, and the schedules that it was judged against.
    pub at: Time,
    pub schedules: Vec<ScheduleRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScheduleRef {
    pub hash: String,
    pub label: Option<String>,
    /// The mark of the agency's secrets at the time.
    #[serde(skip)]
    pub secrets: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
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
    rule: &'a RuleId,
    cause: Option<Cause>,
    blame: Blame,
    message: &'a str,
    routes: &'a [RouteRef],
    share: f64,
    riders_affected: u64,
    riders_affected_now: u64,
    rank: u64,
    since: Time,
    opened_at: Time,
    closed_at: Option<Time>,
    ending: Option<Ending>,
    down_seconds: u64,
    relapses: usize,
    episodes: Vec<EpisodeOutline>,
}

#[derive(Serialize)]
struct EpisodeOutline {
    since: Time,
    opened_at: Time,
    recovered_at: Option<Time>,
    down_seconds: u64,
}

impl Incident {
    /// An open incident is stored about this often, so its figures lag by no more.
    pub const REFRESHED_EVERY: Duration = Duration::from_mins(1);

    pub fn outline(&self) -> Outline<'_> {
        let episode = |episode: &Episode| EpisodeOutline {
            since: episode.began.whole_seconds(),
            opened_at: episode.opened_at.whole_seconds(),
            recovered_at: episode.recovered_at.map(Time::whole_seconds),
            down_seconds: episode.down.as_secs(),
        };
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
            share: self.impact.share,
            riders_affected: self.riders_affected(),
            riders_affected_now: self.riders_affected_now(),
            rank: self.rank(),
            since: self.began().whole_seconds(),
            opened_at: self.opened_at().whole_seconds(),
            closed_at: self.closed_at().map(Time::whole_seconds),
            ending: self.ending(),
            down_seconds: self.seen_down().as_secs(),
            relapses: self.earlier_episodes.len(),
            episodes: self.episodes().map(episode).collect(),
        }
    }

    /// Oldest first.
    pub fn episodes(&self) -> impl Iterator<Item = &Episode> {
        self.earlier_episodes.iter().chain([&self.episode])
    }

    fn first_episode(&self) -> &Episode {
        self.earlier_episodes.first().unwrap_or(&self.episode)
    }

    pub fn began(&self) -> Time {
        self.first_episode().began
    }

    pub fn opened_at(&self) -> Time {
        self.first_episode().opened_at
    }

    /// When it last came back, or got a new root cause.
    pub fn renewed_at(&self) -> Time {
        self.episode.opened_at.max(self.changed_at)
    }

    /// The sum of `measure` over agencies, each of which counts its worst feed.
    pub fn total<'a>(incidents: impl IntoIterator<Item = &'a Self>, measure: fn(&Self) -> u64) -> u64 {
        incidents.into_iter().map(|it| (&it.agency, measure(it))).into_grouping_map().max().values().sum()
    }

    pub fn closed_at(&self) -> Option<Time> {
        match self.state {
            IncidentState::Ended { at, .. } => Some(at),
            _ => None,
        }
    }

    pub fn ending(&self) -> Option<Ending> {
        match self.state {
            IncidentState::Ended { ending, .. } => Some(ending),
            _ => None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.closed_at().is_none()
    }

    fn seen_down(&self) -> Duration {
        self.episodes().map(|episode| episode.down).sum()
    }

    /// The time for which it was seen down. A fault that is still being seen runs on to `now`.
    pub fn lasted(&self, now: Time) -> Duration {
        let unstored = now.since(self.episode.last_judged_at);
        let is_being_seen = self.state == IncidentState::Failing
            && self.finding.recurring.is_none()
            && unstored <= Self::REFRESHED_EVERY * 3;
        if is_being_seen { self.seen_down() + unstored } else { self.seen_down() }
    }

    pub fn riders_affected(&self) -> u64 {
        (self.impact.users as f64 * self.impact.riders).round() as u64
    }

    pub fn riders_affected_now(&self) -> u64 {
        (self.impact.users as f64 * self.impact.riders_now).round() as u64
    }

    /// Orders every list and report, and the outbox.
    pub fn rank(&self) -> u64 {
        self.riders_affected().saturating_mul(if self.impact.partner { 10 } else { 1 })
    }

    /// Sorts the highest rank first; among equals the larger share, then the older.
    pub fn by_rank(a: &Self, b: &Self) -> Ordering {
        b.rank()
            .cmp(&a.rank())
            .then(b.impact.share.total_cmp(&a.impact.share))
            .then((a.began(), &a.feed).cmp(&(b.began(), &b.feed)))
    }

    pub fn time_zone(&self) -> TimeZone {
        self.zone.as_deref().and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC)
    }

    pub fn end(&mut self, ending: Ending, now: Time) {
        self.state = IncidentState::Ended { at: now, ending };
        self.impact.riders_now = 0.0;
        let what = match ending {
            Ending::Fixed => "Fixed",
            Ending::Unwatched => "No longer watched",
            Ending::Reassigned => "Ended: the fault turned out to be the agency's",
        };
        self.log(now, what);
    }

    pub fn log(&mut self, at: Time, what: impl Into<String>) {
        // The beginning and the latest events are the ones that matter.
        if self.timeline.len() >= 40 {
            self.timeline.remove(2);
        }
        self.timeline.push(Milestone { at, what: what.into() });
    }
}
