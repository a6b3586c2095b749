//! The pure middle. One `Watch` for each agency takes events and returns effects; it does no I/O and
//! reads no clock, so `check`, `run` and `replay` all judge alike.

mod hosts;
mod incident;
mod lane;
mod pace;
mod realtime;
mod schedules;
mod shelf;
mod tracker;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use hosts::{Hosts, Surroundings};
pub use incident::{Ending, Incident, Milestone, Outline, Phase, ScheduleRef};
pub use pace::Level;
pub use shelf::Version;

use crate::model::{Agency, Failure, FeedKind, Notice, Poll, Time, Validators};
use crate::rules::{Habits, Judgement, Peers};
use crate::schedule::Schedule;

/// Feeds are named by their position in the agency's list.
pub enum Event {
    Polled {
        feed: usize,
        poll: Poll,
    },
    ScheduleFetched {
        feed: usize,
        outcome: Result<Download, Failure>,
    },
    /// The answer to [`Effect::LoadVersion`]; no schedule means that the copy is gone or damaged.
    VersionLoaded {
        feed: usize,
        hash: String,
        schedule: Option<Arc<Schedule>>,
    },
    /// We were not watching for a while, or the clock jumped.
    Interrupted,
}

pub struct Download {
    /// Absent when it is the version that was downloaded last.
    pub schedule: Option<Arc<Schedule>>,
    pub validators: Validators,
}

pub enum Effect {
    Judged(Box<Judged>),
    LevelChanged {
        feed: usize,
        level: Level,
        reason: String,
    },
    /// Poll this feed, or download this schedule, without waiting for its turn.
    FetchNow {
        feed: usize,
    },
    LoadVersion {
        feed: usize,
        hash: String,
    },
    Incident(Box<Incident>, Option<Evidence>),
    Notice(Notice),
    /// Something that must survive a restart has changed.
    Save {
        feed: usize,
        memory: Box<Memory>,
    },
}

pub struct Judged {
    pub feed: usize,
    pub at: Time,
    pub judgement: Judgement,
    pub level: Level,
    /// How much watched time this verdict stands for.
    pub lasted: Duration,
    /// Absent for a schedule.
    pub took: Option<Duration>,
}

/// What shows an incident, with secrets masked.
pub struct Evidence {
    pub response: Option<Bytes>,
    pub ids: Vec<String>,
}

/// What is kept of one feed across restarts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub habits: Habits,
    pub errors: pace::UsualErrors,
    /// Oldest first.
    pub versions: Vec<Version>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Continuous,
    /// One poll of each feed, every trip audited.
    OneOff,
}

pub struct Watch {
    agency: Arc<Agency>,
    mode: Mode,
    /// One for each schedule feed. Those come first among an agency's feeds.
    shelves: Vec<shelf::Shelf>,
    /// One for each of the remaining feeds.
    feeds: Vec<realtime::FeedWatch>,
    /// One for each feed of either kind.
    trackers: Vec<tracker::Tracker>,
    peers: Peers,
    clock_in_doubt: bool,
}

impl Watch {
    pub fn new(agency: Arc<Agency>, mode: Mode) -> Self {
        let (schedules, realtime): (Vec<_>, Vec<_>) =
            agency.feeds.iter().partition(|it| it.kind == FeedKind::Schedule);
        Self {
            shelves: schedules.iter().map(|_| shelf::Shelf::default()).collect(),
            feeds: realtime.into_iter().map(realtime::FeedWatch::new).collect(),
            trackers: agency.feeds.iter().map(|_| tracker::Tracker::default()).collect(),
            peers: Peers::default(),
            clock_in_doubt: false,
            agency,
            mode,
        }
    }

    pub fn agency(&self) -> &Arc<Agency> {
        &self.agency
    }

    /// Takes up where an earlier watch left off. `incidents` are the agency's open and lately closed ones.
    pub fn restore(
        &mut self,
        memories: impl Fn(usize) -> Option<Memory>,
        incidents: Vec<Incident>,
        now: Time,
    ) -> Vec<Effect> {
        let mut effects = Vec::new();
        for (feed, memory) in (0..self.agency.feeds.len()).filter_map(|feed| Some((feed, memories(feed)?))) {
            match feed.checked_sub(self.shelves.len()) {
                None => self.shelves[feed].restore(memory, feed, now, &mut effects),
                Some(position) => self.feeds[position].restore(memory),
            }
        }
        for mut incident in incidents {
            match self.agency.feeds.iter().position(|feed| feed.id == incident.feed) {
                Some(feed) => self.trackers[feed].restore(incident, &self.agency, feed, now, &mut effects),
                None if incident.is_open() => {
                    incident.end(Ending::Unwatched, now);
                    effects.push(Effect::Incident(Box::new(incident), None));
                }
                None => {}
            }
        }
        effects
    }

    pub fn memory(&self, feed: usize) -> Memory {
        match feed.checked_sub(self.shelves.len()) {
            None => self.shelves[feed].memory(),
            Some(position) => self.feeds[position].memory(),
        }
    }

    pub fn handle(&mut self, event: Event, around: Surroundings, now: Time) -> Vec<Effect> {
        let mut effects = Vec::new();
        match event {
            Event::Polled { feed, poll } => {
                self.clock_in_doubt = around.clock_error.is_some();
                self.choose_versions(now, &mut effects);
                self.judge_poll(feed, &poll, around, &mut effects);
            }
            Event::ScheduleFetched { feed, outcome } => {
                self.shelves[feed].fetched(outcome, feed, now, &mut effects);
                self.choose_versions(now, &mut effects);
                let waiting = self.trackers.iter().enumerate().skip(self.shelves.len());
                let waiting = waiting.filter(|(_, tracker)| tracker.awaits_download());
                effects.extend(waiting.map(|(feed, _)| Effect::FetchNow { feed }));
            }
            Event::VersionLoaded { feed, hash, schedule } => {
                self.shelves[feed].loaded(&hash, schedule, feed, &mut effects);
                self.choose_versions(now, &mut effects);
            }
            Event::Interrupted => {
                self.feeds.iter_mut().for_each(realtime::FeedWatch::interrupt);
                self.trackers.iter_mut().for_each(tracker::Tracker::interrupt);
                self.shelves.iter_mut().for_each(|shelf| shelf.interrupt(now));
                return effects;
            }
        }
        self.judge_schedules(around, now, &mut effects);
        effects
    }

    /// How long after one fetch of this feed the next is due.
    pub fn interval(&self, feed: usize) -> Duration {
        let settings = &self.agency.feeds[feed].settings;
        match feed.checked_sub(self.shelves.len()) {
            Some(position) => self.feeds[position].pace.interval(settings),
            None => {
                // A new schedule is a likely cure, and must be seen before anyone is reminded.
                let is_wanted = self.trackers.iter().any(tracker::Tracker::hinges_on_schedule);
                self.shelves[feed].interval(settings.schedule_interval, is_wanted)
            }
        }
    }

    pub fn level(&self, feed: usize) -> Level {
        feed.checked_sub(self.shelves.len()).map_or(Level::Calm, |position| self.feeds[position].pace.level())
    }

    /// The version of a schedule that was downloaded last.
    pub fn published(&self, feed: usize) -> Option<&Version> {
        self.shelves.get(feed)?.versions().last()
    }

    pub fn schedule(&self, feed: usize) -> Option<&Arc<Schedule>> {
        self.shelves.get(feed)?.in_force()
    }

    /// The incident that a critical finding would open, for a preview of its report.
    pub fn preview(&self, judged: &Judged) -> Option<Incident> {
        let finding = judged.judgement.critical(crate::model::Blame::Agency)?;
        let context = self.context(judged.feed, &judged.judgement, None, judged.at);
        Some(Incident {
            seen_in_service: true,
            had_passed: true,
            ..Incident::open(&context, finding, judged.at)
        })
    }

    fn context<'a>(
        &self,
        feed: usize,
        judgement: &'a Judgement,
        body: Option<&'a Bytes>,
        now: Time,
    ) -> tracker::Context<'a> {
        let habits = feed.checked_sub(self.shelves.len()).map(|position| &self.feeds[position].habits);
        let schedules: Vec<_> = self.shelves.iter().filter_map(|shelf| shelf.in_force().cloned()).collect();
        let attempts = self.shelves.iter().map(shelf::Shelf::last_attempt);
        tracker::Context {
            agency: Arc::clone(&self.agency),
            position: feed,
            judgement,
            body,
            now,
            has_passed: habits.map_or_else(|| self.shelves[feed].has_passed, |habits| habits.has_passed),
            most_entities: habits.map_or(0, |habits| habits.most_entities),
            schedule_loading: self.shelves.iter().any(shelf::Shelf::is_loading),
            schedules,
            downloads: attempts.collect(),
        }
    }
}
