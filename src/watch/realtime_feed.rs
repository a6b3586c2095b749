//! One realtime feed: what is kept from poll to poll, and what is learnt.

use std::sync::Arc;
use std::time::Duration;

use super::SavedState;
use super::baseline::Baseline;
use super::collapse::AccuracyWatch;
use super::pace::{Pace, UsualErrors};
use super::settlement::FeedIncidents;
use super::suspicion::Suspicions;
use crate::measure::accuracy::Follower;
use crate::measure::{Losses, Peaks, Reading};
use crate::model::text::lossy;
use crate::model::{Blame, Feed, FeedIndex, Outcome, State, Time, fingerprint};
use crate::resolve::{Content, Resolver};
use crate::rules::{Judgement, PollMemory, named};
use crate::schedule::Schedule;

const SAVE_EVERY: Duration = Duration::from_mins(15);
/// While something is being added up that a restart must not lose.
const SAVE_SUSPICIONS_EVERY: Duration = Duration::from_mins(2);

/// A feed that does not list its runs may do so now and then, which does not make it one that does.
const STAYS_PARTIAL_FOR: Duration = Duration::from_hours(2);

pub(super) struct FeedWatch {
    pub index: FeedIndex,
    pub resolver: Arc<Resolver>,
    pub baseline: Baseline,
    pub errors: UsualErrors,
    pub suspicions: Suspicions,
    pub incidents: FeedIncidents,
    pub pace: Pace,
    pub peaks: Peaks,
    pub past: PollMemory,
    pub reading: Reading,
    pub follower: Follower,
    pub accuracy: AccuracyWatch,
    pub content: Option<Content>,
    /// Whether riders had most of what it usually serves, at its latest poll.
    pub is_serving: bool,
    /// Of its latest poll.
    pub state: State,
    /// The latest poll out of service, and the time of the newest data so far.
    pub idle_until: Time,
    pub newest_data: Time,
    pub watching_since: Time,
    /// The latest snapshot that was DIFFERENTIAL, or named only routes with no history of naming trips.
    pub partial_at: Option<Time>,
    last_poll: Option<Time>,
    last_save: Time,
}

impl FeedWatch {
    pub fn new(index: FeedIndex, feed: &Feed) -> Self {
        Self {
            index,
            resolver: Arc::new(Resolver::new(Vec::new(), feed.rewrite.as_ref())),
            baseline: Baseline::default(),
            errors: UsualErrors::default(),
            suspicions: Suspicions::default(),
            incidents: FeedIncidents::default(),
            pace: Pace::default(),
            peaks: Peaks::default(),
            past: PollMemory::starting_at(fingerprint(&feed.id)),
            reading: Reading::default(),
            follower: Follower::default(),
            accuracy: AccuracyWatch::default(),
            content: None,
            is_serving: false,
            state: State::Unknown,
            idle_until: Time::default(),
            newest_data: Time::default(),
            watching_since: Time::default(),
            partial_at: None,
            last_poll: None,
            last_save: Time::default(),
        }
    }

    pub fn restore(&mut self, saved: SavedState) {
        self.baseline = saved.baseline;
        self.errors = saved.errors;
        self.accuracy.usual = saved.accuracy;
        self.accuracy.slump = saved.accuracy_slump;
        self.suspicions = saved.suspicions;
        self.incidents.count = saved.count;
        self.content = saved.content.map(|fingerprint| Content { fingerprint, has_changed: false });
    }

    pub fn saved(&self) -> SavedState {
        SavedState {
            baseline: self.baseline.clone(),
            errors: self.errors.clone(),
            accuracy: self.accuracy.usual.clone(),
            accuracy_slump: self.accuracy.slump,
            suspicions: self.suspicions.clone(),
            count: self.incidents.count.clone(),
            content: self.content.map(|content| content.fingerprint),
            versions: Vec::new(),
        }
    }

    pub fn interrupt(&mut self, now: Time) {
        self.past.forget();
        self.follower.forget();
        self.accuracy.excuse(now);
        self.reading = Reading::default();
        self.content = None;
        self.suspicions.rest(Time::from_unix(i64::MAX));
        self.incidents.interrupt();
        self.pace = Pace::default();
        self.idle_until = self.idle_until.min(now);
        self.newest_data = self.newest_data.min(now);
        self.last_poll = None;
    }

    pub fn use_schedules(&mut self, feed: &Feed, schedules: Vec<Arc<Schedule>>, is_complete: bool) {
        if is_complete {
            let routes = schedules.iter().flat_map(|schedule| schedule.route_ids.iter());
            let known: foldhash::HashSet<_> = routes.map(|(_, id)| lossy(id)).collect();
            self.baseline.keep_routes(|id| known.contains(id));
            self.suspicions.dark_routes.retain(|id, _| known.contains(id.as_str()));
        }
        if !self.resolver.schedules.is_empty() {
            self.accuracy.excuse(self.last_poll.unwrap_or_default());
        }
        self.resolver = Arc::new(Resolver::new(schedules, feed.rewrite.as_ref()));
        self.peaks = Peaks::default();
        self.reading = Reading::default();
        self.past.forget_runs();
    }

    /// Whether its runs cannot be counted. A failed poll changes nothing.
    pub fn is_partial(&self) -> bool {
        self.partial_at.is_some_and(|at| self.reading.read_at.since(at) < STAYS_PARTIAL_FOR)
    }

    /// Whether its latest snapshot names only routes, as is its habit.
    pub fn usually_names_routes_only(&self) -> bool {
        self.reading.names_routes_only && (!self.baseline.knows_routes() || self.is_partial())
    }

    /// Returns the watched time since the poll before. Beyond a few missed polls, we were not watching.
    pub fn note_poll(&mut self, feed: &Feed, now: Time) -> Duration {
        let longest = feed.settings.longest_gap().max(self.pace.interval(&feed.settings) * 3);
        match self.last_poll.replace(now).map(|last| now.since(last)) {
            Some(gap) if gap <= longest => gap,
            _ => {
                self.watching_since = now;
                Duration::ZERO
            }
        }
    }

    /// Returns whether something changed that must not wait for the next routine save.
    pub fn learn(
        &mut self,
        judgement: &Judgement,
        losses: Option<&Losses>,
        lasted: Duration,
        now: Time,
    ) -> bool {
        let baseline = &mut self.baseline;
        let before = (baseline.has_passed, baseline.stale_in_service, baseline.knows_routes());
        let serves_runs =
            losses.is_some_and(|losses| losses.served_by_this_feed() > 0 && losses.excess.is_none());
        // Other agencies' trips beside our own do not put the pairing in doubt.
        let has_passed = judgement.conclusive
            && judgement.critical(Blame::Agency).is_none()
            && (serves_runs || !judgement.has_critical());
        baseline.has_passed |= has_passed;
        baseline.most_entities = baseline.most_entities.max(judgement.entities);
        if [&named::STALE, &named::STALE_ENTITIES].iter().any(|rule| judgement.found(rule).is_some()) {
            baseline.stale_in_service = true;
        } else if judgement.clear.contains(&named::STALE.id()) {
            baseline.stale_in_service = false;
        }
        for (id, dark) in self.suspicions.dark_routes.iter().filter(|(_, dark)| dark.is_confirmed) {
            baseline.routes.entry(id.clone()).or_default().served = dark.usually_served;
        }
        if let Some(losses) = losses.filter(|it| it.teaches && !self.suspicions.is_slumping(now))
            && (has_passed || !judgement.has_critical())
        {
            baseline.has_foreign_trips |= serves_runs && self.reading.has_foreign_trips();
            baseline.learn(&losses.tally, lasted);
        }
        before != (baseline.has_passed, baseline.stale_in_service, baseline.knows_routes())
    }

    pub fn note_outcome(&mut self, outcome: &Outcome, judgement: &Judgement, now: Time) {
        self.is_serving = match (&outcome.fault, outcome.state) {
            (Some(fault), State::Down | State::Unconfirmed | State::Ours) => {
                judgement.has_snapshot && fault.harm.share < 0.5
            }
            (_, state) => state == State::Up,
        };
        self.state = outcome.state;
        if outcome.state == State::OutOfService {
            self.idle_until = now;
        }
    }

    pub fn is_due_for_saving(&mut self, has_news: bool, now: Time) -> bool {
        let is_adding_up = self.suspicions.slump.is_some()
            || self.suspicions.dark_routes.values().any(|it| it.most_at_once > 1);
        let every = if is_adding_up { SAVE_SUSPICIONS_EVERY } else { SAVE_EVERY };
        let is_due = has_news || now.since(self.last_save) >= every;
        if is_due {
            self.last_save = now;
        }
        is_due
    }
}
