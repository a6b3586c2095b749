//! The pure middle. One `Watch` for each agency takes events and returns effects; it does no I/O and
//! reads no clock, so `check`, `run` and `replay` all judge alike.

mod accuracy;
mod baseline;
mod blame;
mod clocks;
mod collapse;
mod count;
mod counted_runs;
mod events;
mod facts;
mod harm;
mod history_log;
mod hosts;
mod lifecycle;
mod look;
mod pace;
mod realtime;
mod realtime_feed;
mod recovery;
mod schedule_feed;
mod schedules;
mod settlement;
mod shown;
mod suspicion;
mod usual_accuracy;
mod versions;

use std::sync::Arc;
use std::time::Duration;

pub use baseline::{Baseline, RouteBaseline};
pub use collapse::AccuracySlump;
pub use count::{Count, Spell, Streak};
pub use events::{Download, Effect, Event, Evidence, Judged, Polled, SavedState};
pub use history_log::{HistoryLog, NewHistory};
pub use hosts::{HostHealth, Hosts, Network, Symptom};
pub use look::Look;
pub use pace::{Level, UsualErrors};
use realtime_feed::FeedWatch;
use schedule_feed::ScheduleWatch;
use settlement::FeedIncidents;
pub use suspicion::{DarkRoute, Slump, Suspicions};
pub use usual_accuracy::UsualAccuracy;
pub use versions::Version;

use crate::model::{Agency, Ending, FeedIndex, FeedKind, Incident, Time};
use crate::rules::SiblingFeeds;
use crate::schedule::Schedule;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Continuous,
    /// One poll of each feed, every trip audited.
    OneOff,
}

pub struct Watch {
    agency: Arc<Agency>,
    mode: Mode,
    schedules: Vec<ScheduleWatch>,
    feeds: Vec<FeedWatch>,
    sibling_feeds: SiblingFeeds,
    /// As of the latest download, and the latest poll.
    network: Network,
    clock_in_doubt: bool,
    gives_looks: bool,
}

impl Watch {
    pub fn new(agency: Arc<Agency>, mode: Mode) -> Self {
        let (schedules, realtime): (Vec<_>, Vec<_>) =
            agency.indexed_feeds().partition(|(_, it)| it.kind == FeedKind::Schedule);
        Self {
            schedules: schedules.into_iter().map(|(index, _)| ScheduleWatch::new(&agency, index)).collect(),
            feeds: realtime.into_iter().map(|(index, feed)| FeedWatch::new(index, feed)).collect(),
            sibling_feeds: SiblingFeeds::default(),
            network: Network::Sound,
            clock_in_doubt: false,
            gives_looks: false,
            agency,
            mode,
        }
    }

    pub fn agency(&self) -> &Arc<Agency> {
        &self.agency
    }

    fn schedule_feed(&self, feed: FeedIndex) -> Option<&ScheduleWatch> {
        self.schedules.iter().find(|it| it.index == feed)
    }

    fn realtime_feed(&self, feed: FeedIndex) -> Option<&FeedWatch> {
        self.feeds.iter().find(|it| it.index == feed)
    }

    fn incidents(&self) -> impl Iterator<Item = &FeedIncidents> {
        self.schedules.iter().map(|it| &it.incidents).chain(self.feeds.iter().map(|it| &it.incidents))
    }

    /// Takes up where an earlier watch left off. `incidents` are the agency's open and lately closed ones.
    pub fn restore(
        &mut self,
        saved: impl Fn(FeedIndex) -> Option<SavedState>,
        incidents: Vec<Incident>,
        now: Time,
    ) -> Vec<Effect> {
        let (agency, mut effects) = (&self.agency, Vec::new());
        let saved = |feed: FeedIndex| {
            let mut state = saved(feed)?;
            // After a long break, a fault must be seen afresh.
            let is_recent = |it: Streak| {
                it.last_poll <= now && now.since(it.last_poll) <= agency[feed].settings.longest_gap()
            };
            if !state.count.any.is_some_and(is_recent) {
                state.count.note_clean_poll();
            }
            Some(state)
        };
        for watch in &mut self.schedules {
            let Some(state) = saved(watch.index) else { continue };
            watch.has_passed = state.baseline.has_passed;
            watch.incidents.count = state.count;
            watch.versions.restore(state.versions, now, &mut effects);
        }
        for watch in &mut self.feeds {
            saved(watch.index).into_iter().for_each(|state| watch.restore(state));
        }
        for mut incident in incidents {
            let schedules = self.schedules.iter_mut().map(|it| (it.index, &mut it.incidents));
            let mut all = schedules.chain(self.feeds.iter_mut().map(|it| (it.index, &mut it.incidents)));
            let changed = match all.find(|(index, _)| agency[*index].id == incident.feed) {
                Some((index, own)) => own.restore(incident, agency, &agency[index], now),
                None if incident.is_open() => {
                    incident.end(Ending::Unwatched, now);
                    Some(incident)
                }
                None => None,
            };
            effects.extend(changed.map(|incident| Effect::Incident(Box::new(incident), None)));
        }
        effects
    }

    /// Everything that a later watch needs, as effects.
    pub fn save(&self) -> Vec<Effect> {
        let schedules = self.schedules.iter().map(|it| (it.index, it.saved()));
        let states = schedules.chain(self.feeds.iter().map(|it| (it.index, it.saved())));
        let incidents = self
            .incidents()
            .flat_map(FeedIncidents::open)
            .map(|it| Effect::Incident(Box::new(it.clone()), None));
        states.map(|(feed, state)| Effect::Save { feed, state: Box::new(state) }).chain(incidents).collect()
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Effect> {
        let mut effects = Vec::new();
        match event {
            Event::Polled(polls) => {
                self.clock_in_doubt = polls.iter().any(|polled| polled.health.clock_error.is_some());
                self.choose_versions(now, &mut effects);
                self.judge_polls(&polls, &mut effects);
            }
            Event::ScheduleFetched { feed, outcome, network } => {
                self.network = network;
                if let Some(watch) = self.schedules.iter_mut().find(|it| it.index == feed) {
                    watch.fetched(outcome, now);
                }
                self.choose_versions(now, &mut effects);
                let waiting = self.feeds.iter().filter(|it| it.incidents.awaits_download());
                effects.extend(waiting.map(|it| Effect::FetchNow { feed: it.index }));
                // A conditional download was already under way when a fault asked for a fresh one.
                if self.awaits_fresh_download(feed) {
                    effects.push(Effect::FetchNow { feed });
                }
            }
            Event::VersionLoaded { feed, hash, schedule } => {
                if let Some(watch) = self.schedules.iter_mut().find(|it| it.index == feed) {
                    if schedule.is_none() {
                        watch.lose_copy();
                        effects.push(Effect::FetchNow { feed });
                    }
                    watch.versions.loaded(&hash, schedule);
                }
                self.choose_versions(now, &mut effects);
            }
            Event::Interrupted => {
                self.feeds.iter_mut().for_each(|feed| feed.interrupt(now));
                self.schedules.iter_mut().for_each(|schedule| schedule.interrupt(now));
                return effects;
            }
        }
        self.judge_schedules(now, &mut effects);
        effects
    }

    fn awaits_fresh_download(&self, feed: FeedIndex) -> bool {
        let last = self.schedule_feed(feed).and_then(|it| it.downloads.last_afresh).map(|attempt| attempt.at);
        self.incidents().filter_map(FeedIncidents::download_asked_at).any(|asked| last < Some(asked))
    }

    /// Whether the next download of a schedule must not rest on a 304, which a new file with an old date also gets.
    pub fn wants_fresh_download(&self, feed: FeedIndex, now: Time) -> bool {
        let last = self.schedule_feed(feed).and_then(|it| it.downloads.last_afresh);
        let is_due = last.is_none_or(|it| {
            !it.succeeded || now.since(it.at) >= self.agency[feed].settings.schedule_interval
        });
        self.awaits_fresh_download(feed)
            || (is_due && self.incidents().any(FeedIncidents::hinges_on_schedule))
    }

    /// How long after one fetch of this feed the next is due.
    pub fn interval(&self, feed: FeedIndex) -> Duration {
        let settings = &self.agency[feed].settings;
        match (self.realtime_feed(feed), self.schedule_feed(feed)) {
            (Some(watch), _) => watch.pace.interval(settings),
            // A new schedule is a likely cure, and must be seen before anyone is reminded.
            (_, Some(watch)) => watch.downloads.interval(
                settings.schedule_interval,
                self.incidents().any(FeedIncidents::hinges_on_schedule),
            ),
            (None, None) => settings.interval,
        }
    }

    pub fn level(&self, feed: FeedIndex) -> Level {
        self.realtime_feed(feed).map_or(Level::Calm, |watch| watch.pace.level())
    }

    /// The version of a schedule that was downloaded last.
    pub fn published(&self, feed: FeedIndex) -> Option<&Version> {
        self.schedule_feed(feed)?.versions.all().last()
    }

    pub fn schedule(&self, feed: FeedIndex) -> Option<&Arc<Schedule>> {
        self.schedule_feed(feed)?.versions.in_force()
    }
}
