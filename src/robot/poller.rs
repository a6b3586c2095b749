//! Driving one agency's watch in real time: a task for each feed, so that none can delay another.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::tz::TimeZone;
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::polling::Polling;
use super::{Backlog, FeedLog, lock, polls, schedules};
use crate::model::text::{span, thousands};
use crate::model::{Agency, Ending, FeedId, FeedIndex, FeedKind, Incident, Sample, Time};
use crate::store::FeedStatus;
use crate::watch::{Effect, Event, Level, Mode, SavedState, Version, Watch};

pub(super) struct Poller {
    pub agency: Arc<Agency>,
    pub polling: Arc<Polling>,
    state: Arc<Mutex<Watching>>,
    /// One for each feed.
    feeds: Vec<FeedHandle>,
    /// Cancelled once a schedule has loaded or failed.
    pub schedule_settled: CancellationToken,
    zone: Mutex<Option<TimeZone>>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

struct Watching {
    watch: Watch,
    logs: Vec<FeedLog>,
}

pub(super) struct FeedHandle {
    pub fetch_now: Notify,
    /// The hashes of the versions to load, for a schedule.
    loads: mpsc::UnboundedSender<String>,
    /// What the watch last said, so that async threads never wait for its lock.
    pace: Mutex<(Duration, Level)>,
    /// When its task must have moved on; never, while it fetches under a deadline of its own.
    pub expected_by: Mutex<Option<Instant>>,
}

impl FeedHandle {
    pub fn interval(&self) -> Duration {
        lock(&self.pace).0
    }

    pub fn level(&self) -> Level {
        lock(&self.pace).1
    }
}

impl Poller {
    /// `first_poll` is given a feed's interval.
    pub fn start(
        polling: &Arc<Polling>,
        agency: &Arc<Agency>,
        states: &HashMap<FeedId, SavedState>,
        statuses: &HashMap<FeedId, FeedStatus>,
        incidents: Vec<Incident>,
        first_poll: impl Fn(Duration) -> Instant,
    ) -> Arc<Self> {
        let mut watch = Watch::new(Arc::clone(agency), Mode::Continuous);
        let effects = watch.restore(|feed| states.get(&agency[feed].id).cloned(), incidents, Time::now());
        let logs =
            agency.feeds.iter().map(|feed| FeedLog::new(agency, feed, statuses.get(&feed.id))).collect();
        let state = Arc::new(Mutex::new(Watching { watch, logs }));
        let versions =
            |feed: &FeedId| states.get(feed).map(|state| state.versions.clone()).unwrap_or_default();
        Self::spawn(polling, agency, state, effects, versions, first_poll)
    }

    /// After a stop, goes on with what it knew.
    pub fn resumed(&self) -> Arc<Self> {
        let (state, now) = (Arc::clone(&self.state), Instant::now());
        Self::spawn(&self.polling, &self.agency, state, Vec::new(), |_| Vec::new(), |interval| now + interval)
    }

    fn spawn(
        polling: &Arc<Polling>,
        agency: &Arc<Agency>,
        state: Arc<Mutex<Watching>>,
        effects: Vec<Effect>,
        stored_versions: impl Fn(&FeedId) -> Vec<Version>,
        first_poll: impl Fn(Duration) -> Instant,
    ) -> Arc<Self> {
        let handle = |_| {
            let (loads, requests) = mpsc::unbounded_channel();
            (
                FeedHandle {
                    fetch_now: Notify::new(),
                    loads,
                    pace: Mutex::default(),
                    expected_by: Mutex::default(),
                },
                requests,
            )
        };
        let (feeds, load_requests): (Vec<_>, Vec<_>) = agency.feeds.iter().map(handle).unzip();
        let poller = Arc::new(Self {
            agency: Arc::clone(agency),
            polling: Arc::clone(polling),
            state,
            feeds,
            schedule_settled: CancellationToken::new(),
            zone: Mutex::default(),
            stopping: polling.term.has_ended.child_token(),
            tasks: TaskTracker::new(),
        });
        poller.apply(&mut lock(&poller.state), effects, false);
        for ((position, feed), requests) in agency.indexed_feeds().zip(load_requests) {
            let (own, stopping) = (Arc::clone(&poller), poller.stopping.clone());
            if feed.kind == FeedKind::Schedule {
                let stored = stored_versions(&feed.id);
                poller.tasks.spawn(stopping.run_until_cancelled_owned(Box::pin(schedules::keep_fresh(
                    own,
                    position,
                    stored,
                    requests,
                    polling.downloads.join(feed.sharing_key()),
                ))));
            } else {
                poller.tasks.spawn(stopping.run_until_cancelled_owned(Box::pin(polls::keep_polling(
                    own,
                    position,
                    first_poll(feed.settings.interval),
                    polling.polls.join(feed.sharing_key()),
                ))));
            }
        }
        poller.tasks.close();
        poller
    }

    /// Hands all that it knows to the backlog.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.wait().await;
        let Watching { watch, logs } = &mut *lock(&self.state);
        let mut backlog = lock(&self.polling.writer.backlog);
        for effect in watch.hand_on_accuracy().into_iter().chain(watch.save()) {
            backlog.absorb(&self.agency, logs, effect);
        }
        backlog.drain(logs);
    }

    pub fn handle_of(&self, feed: FeedIndex) -> &FeedHandle {
        &self.feeds[feed.0]
    }

    pub fn poll_now(&self, id: &FeedId) {
        // A new schedule may be the fix that is being asked about.
        let concerned = self
            .agency
            .feeds
            .iter()
            .zip(&self.feeds)
            .filter(|(feed, _)| feed.id == *id || feed.kind == FeedKind::Schedule);
        concerned.for_each(|(_, handle)| handle.fetch_now.notify_one());
    }

    /// The time zone of its schedule.
    pub fn zone(&self) -> Option<TimeZone> {
        lock(&self.zone).clone()
    }

    pub fn has_stalled(&self) -> bool {
        self.feeds.iter().any(|feed| lock(&feed.expected_by).is_some_and(|by| by < Instant::now()))
    }

    /// Reads the watch, away from the async threads.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Watch) -> T + Send + 'static,
    ) -> Option<T> {
        let poller = Arc::clone(self);
        tokio::task::spawn_blocking(move || read(&lock(&poller.state).watch)).await.ok()
    }

    /// Gives an event to the watch, away from the async threads, and carries out its effects.
    pub async fn handle(self: &Arc<Self>, event: Event, now: Time) {
        let _turn = self.polling.judging.acquire().await;
        let poller = Arc::clone(self);
        let work = move || {
            let robot = &poller.polling.term.robot;
            if let (Some(recorder), Event::Polled(polls)) = (&poller.polling.recorder, &event)
                && let Err(error) =
                    polls.iter().try_for_each(|it| recorder.record_poll(&poller.agency, it.feed, &it.poll))
            {
                robot.own_failure("The recording cannot be written", error);
            }
            let mut state = lock(&poller.state);
            state.watch.give_looks(poller.polling.looks.are_wanted(&poller.agency));
            match contain(|| state.watch.handle(event, now)) {
                Ok(effects) => poller.apply(&mut state, effects, true),
                Err(panic) => {
                    let what =
                        format!("A bug in feedwatch keeps a poll of {} from being judged", poller.agency.id);
                    robot.own_failure(&what, poller.agency.secrets.redact(&panic));
                }
            }
        };
        self.tasks.spawn_blocking(work).await.ok();
    }

    fn apply(&self, state: &mut Watching, effects: Vec<Effect>, is_live: bool) {
        for (position, handle) in (0..).map(FeedIndex).zip(&self.feeds) {
            *lock(&handle.pace) = (state.watch.interval(position), state.watch.level(position));
        }
        *lock(&self.zone) =
            state.watch.published(FeedIndex(0)).filter(|it| it.zone.is_some()).map(Version::time_zone);
        // Gathered apart first: compressing evidence must not hold up other agencies.
        let mut backlog = Backlog::default();
        for mut effect in effects {
            if let Effect::Incident(incident, evidence) = &effect {
                self.log_incident(incident, evidence.is_some());
            } else if let Effect::Judged(judged) = &mut effect
                && let Some(look) = judged.look.take()
            {
                self.polling.looks.keep(&self.agency, *look);
            }
            match backlog.absorb(&self.agency, &mut state.logs, effect) {
                Some(Effect::FetchNow { feed }) => self.handle_of(feed).fetch_now.notify_one(),
                Some(Effect::LoadVersion { feed, hash }) => drop(self.handle_of(feed).loads.send(hash)),
                Some(Effect::LevelChanged { feed, level, reason }) => self.log_level(feed, level, &reason),
                _ => {}
            }
        }
        let is_urgent = backlog.has_news() && is_live;
        lock(&self.polling.writer.backlog).append(backlog);
        if is_urgent {
            self.polling.writer.has_urgent_writes.notify_one();
        }
    }

    fn log_level(&self, position: FeedIndex, level: Level, reason: &str) {
        let (agency, feed) = (&self.agency.id, &self.agency[position]);
        let (kind, every) = (feed.kind, span(self.handle_of(position).interval()));
        match (level, feed.settings.sample) {
            (Level::Escalated, _) => tracing::info!(
                "{agency} {kind}: escalated ({reason}); polling every {every}, auditing every trip"
            ),
            (Level::Calm, Sample::Trips(count)) => tracing::info!(
                "{agency} {kind}: calm ({reason}); polling every {every}, sampling {count} trips"
            ),
            (Level::Calm, Sample::All) => {
                tracing::info!("{agency} {kind}: calm ({reason}); polling every {every}")
            }
        }
    }

    fn log_incident(&self, incident: &Incident, is_new_fault: bool) {
        let Incident { agency, kind, id, finding, blame, .. } = incident;
        match incident.ending() {
            Some(Ending::Fixed) => tracing::info!(
                "{agency} {kind}: incident {id} closed after {}",
                span(incident.lasted(Time::now()))
            ),
            Some(Ending::Reassigned) => {
                tracing::info!("{agency} {kind}: incident {id} ended; the blame has moved")
            }
            Some(Ending::Unwatched) => {
                tracing::info!("{agency} {kind}: incident {id} ended; it is no longer watched")
            }
            None if is_new_fault => {
                let change =
                    if incident.proof.at == incident.episode.opened_at { "opened" } else { "changed" };
                let riders = thousands(incident.riders_affected());
                tracing::warn!(
                    "{agency} {kind}: incident {id} {change}, {} (blame: {blame}, {riders} riders): {}",
                    finding.rule,
                    finding.message
                );
            }
            None => {}
        }
    }
}

/// Turns a panic into its message, so that a bug in one rule costs one poll.
pub(super) fn contain<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        text.unwrap_or("a panic").to_owned()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_its_message() {
        assert_eq!(super::contain(|| -> u8 { panic!("rule {} broke", 7) }), Err("rule 7 broke".to_owned()));
    }
}
