//! What goes into a watch, and what comes out.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::tz::TimeZone;

use super::counted_runs::CountedRuns;
use super::facts::PollFacts;
use super::settlement::{FeedIncidents, preview};
use super::{
    AccuracySlump, Baseline, Count, HostHealth, Level, Look, Mode, Network, Suspicions, UsualAccuracy,
    UsualErrors, Version,
};
use crate::measure::accuracy::Measured;
use crate::model::{Blame, Failure, FeedIndex, Incident, Lasting, Notice, Outcome, Poll, Time, Validators};
use crate::rules::Judgement;
use crate::schedule::Schedule;

pub enum Event {
    /// One poll, or several that were made together.
    Polled(Vec<Polled>),
    ScheduleFetched {
        feed: FeedIndex,
        outcome: Result<Download, Failure>,
        network: Network,
    },
    /// The answer to [`Effect::LoadVersion`]; no schedule means that the copy is gone or damaged.
    VersionLoaded {
        feed: FeedIndex,
        hash: String,
        schedule: Option<Arc<Schedule>>,
    },
    /// We were not watching for a while, or the clock jumped.
    Interrupted,
}

impl Event {
    pub fn polled(feed: FeedIndex, poll: Poll, health: HostHealth) -> Self {
        Self::Polled(vec![Polled { feed, poll, health }])
    }

    /// A schedule that was read whole, with nothing known of the network.
    pub fn schedule_read(feed: FeedIndex, outcome: Result<Option<Arc<Schedule>>, Failure>) -> Self {
        let outcome =
            outcome.map(|schedule| Download { schedule, validators: Validators::default(), is_afresh: true });
        Self::ScheduleFetched { feed, outcome, network: Network::Sound }
    }
}

pub struct Polled {
    pub feed: FeedIndex,
    pub poll: Poll,
    pub health: HostHealth,
}

pub struct Download {
    /// Absent when it is the version that was downloaded last.
    pub schedule: Option<Arc<Schedule>>,
    pub validators: Validators,
    /// Whether the request was unconditional.
    pub is_afresh: bool,
}

pub enum Effect {
    Judged(Box<Judged>),
    LevelChanged {
        feed: FeedIndex,
        level: Level,
        reason: String,
    },
    /// Poll this feed, or download this schedule, without waiting for its turn.
    FetchNow {
        feed: FeedIndex,
    },
    LoadVersion {
        feed: FeedIndex,
        hash: String,
    },
    Incident(Box<Incident>, Option<Evidence>),
    Notice(Notice),
    /// To be added to the accuracy of a feed of predictions.
    Measured {
        feed: FeedIndex,
        counts: Measured,
    },
    /// Something that must survive a restart has changed.
    Save {
        feed: FeedIndex,
        state: Box<SavedState>,
    },
}

pub struct Judged {
    pub feed: FeedIndex,
    pub at: Time,
    pub outcome: Outcome,
    /// The findings and figures behind the outcome.
    pub judgement: Judgement,
    /// Absent where they cannot be counted fairly.
    pub runs: Option<CountedRuns>,
    /// Only while looks are asked for.
    pub look: Option<Box<Look>>,
    /// When riders began to lose, if an incident of the agency's is open and beyond doubt.
    pub incident_since: Option<Time>,
    /// In a one-off check, the incident that would open were the fault to last.
    pub preview: Option<Box<Incident>>,
    pub level: Level,
    /// The watched time since the poll before.
    pub lasted: Duration,
    /// Absent for a schedule.
    pub took: Option<Duration>,
    pub zone: Option<TimeZone>,
}

impl Judged {
    pub(super) fn new(
        facts: &PollFacts,
        incidents: &FeedIncidents,
        judgement: Judgement,
        outcome: Outcome,
        level: Level,
        took: Option<Duration>,
    ) -> Self {
        let theirs = outcome
            .fault
            .as_ref()
            .filter(|fault| fault.blame() == Blame::Agency && facts.mode == Mode::OneOff);
        Self {
            feed: facts.index,
            at: facts.now,
            preview: theirs.map(|fault| Box::new(preview(fault, facts))),
            incident_since: incidents.confirmed().map(|incident| incident.episode.began),
            outcome,
            judgement,
            runs: None,
            look: None,
            level,
            lasted: facts.lasted,
            took,
            zone: facts.zone().cloned(),
        }
    }
}

/// What shows an incident, with secrets masked.
pub struct Evidence {
    pub response: Option<Bytes>,
    pub ids: Vec<String>,
}

/// What is kept of one feed across restarts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SavedState {
    pub baseline: Baseline,
    pub errors: UsualErrors,
    pub suspicions: Suspicions,
    pub count: Count,
    pub accuracy: UsualAccuracy,
    pub accuracy_slump: Option<AccuracySlump>,
    /// The fingerprint of its latest bytes.
    pub content: Option<Lasting<u64>>,
    /// Oldest first.
    pub versions: Vec<Version>,
}
