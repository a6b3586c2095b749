//! One realtime feed: judging each poll, and learning what is usual.

use std::sync::Arc;
use std::time::Duration;

use super::pace::{Pace, UsualErrors};
use super::{Effect, Judged, Level, Memory, Mode, Surroundings, Watch};
use crate::model::text::lossy;
use crate::model::{Blame, Feed, Poll, Sample, Severity, Status, Time, fingerprint};
use crate::realtime::decode;
use crate::resolve::{Peaks, Resolver, Service};
use crate::rules::{Habits, Judgement, Past, Setting, judge, named};
use crate::schedule::Schedule;

const SAVE_EVERY: Duration = Duration::from_mins(15);

pub(super) struct FeedWatch {
    pub habits: Habits,
    pub pace: Pace,
    errors: UsualErrors,
    past: Past,
    resolver: Resolver,
    /// With the fingerprint of the routes that they count.
    peaks: (u64, Peaks),
    last_poll: Option<Time>,
    last_save: Time,
}

impl FeedWatch {
    pub fn new(feed: &Feed) -> Self {
        Self {
            habits: Habits::default(),
            pace: Pace::default(),
            errors: UsualErrors::default(),
            past: Past::starting_at(fingerprint(&feed.id)),
            resolver: Resolver::new(Vec::new(), feed.rewrite.as_ref()),
            peaks: Default::default(),
            last_poll: None,
            last_save: Time::default(),
        }
    }

    pub fn restore(&mut self, memory: Memory) {
        (self.habits, self.errors) = (memory.habits, memory.errors);
    }

    pub fn memory(&self) -> Memory {
        Memory { habits: self.habits.clone(), errors: self.errors.clone(), versions: Vec::new() }
    }

    pub fn interrupt(&mut self) {
        self.past.forget();
        self.habits.note_silences(&Default::default(), Time::default());
        self.pace = Pace::default();
        self.last_poll = None;
    }

    pub fn use_schedules(&mut self, feed: &Feed, schedules: Vec<Arc<Schedule>>, is_complete: bool) {
        if is_complete {
            let routes = schedules.iter().flat_map(|schedule| schedule.route_ids.iter());
            let known: foldhash::HashSet<_> = routes.map(|(_, id)| lossy(id)).collect();
            self.habits.keep_routes(|id| known.contains(id));
        }
        self.resolver = Resolver::new(schedules, feed.rewrite.as_ref());
        self.peaks = Default::default();
        self.past.forget_runs();
    }

    fn service(&mut self, feed: &Feed, now: Time) -> Service {
        let counted =
            self.habits.covered_routes().map_or(0, |routes| routes.fold(1, |sum, id| fingerprint((sum, id))));
        if self.peaks.0 != counted {
            self.peaks = (counted, Peaks::default());
        }
        let counts = |id: &[u8]| counted == 0 || self.habits.counts_route(&lossy(id));
        self.peaks.1.service(&self.resolver.schedules, &counts, feed.settings.minimum_trips as usize, now)
    }

    /// Returns whether something changed that must not wait for the next routine save.
    fn learn(&mut self, judgement: &Judgement, lasted: Duration, in_incident: bool, now: Time) -> bool {
        let habits = &mut self.habits;
        let before = (habits.has_passed, habits.stale_in_service, habits.knows_routes());
        let passed = judgement.status(Severity::Critical) == Status::Pass;
        habits.has_passed |= passed;
        habits.most_entities = habits.most_entities.max(judgement.entities);
        let staleness = [named::STALE.name, named::STALE_ENTITIES.name];
        if judgement.findings.iter().any(|finding| staleness.contains(&finding.rule.as_str())) {
            habits.stale_in_service = true;
        } else if judgement.clear.contains(&named::STALE.name) {
            habits.stale_in_service = false;
        }
        if let Some(coverage) = &judgement.coverage {
            habits.note_silences(coverage, now);
            // A hole left by ids that are tolerated for now is nothing to get used to.
            let is_typical = !judgement
                .findings
                .iter()
                .any(|it| it.rule == named::UNKNOWN_TRIP.name && it.severity == Severity::Warning);
            if passed && is_typical && !in_incident {
                habits.learn(coverage, lasted, judgement.in_service == Some(true), now);
            }
        }
        before != (habits.has_passed, habits.stale_in_service, habits.knows_routes())
    }
}

impl Watch {
    /// Why realtime cannot be judged against the schedule now, if it cannot.
    fn schedule_gap(&self, now: Time) -> Option<&'static str> {
        if self.shelves.is_empty() {
            return Some("no schedule is configured");
        }
        self.shelves.iter().find_map(|shelf| match shelf.in_force() {
            _ if shelf.is_loading() => Some("the schedule is still loading"),
            None => Some("the schedule is unavailable"),
            Some(schedule) => (!schedule.covers(now)).then_some("the schedule does not cover today"),
        })
    }

    pub(super) fn judge_poll(
        &mut self,
        position: usize,
        poll: &Poll,
        around: Surroundings,
        effects: &mut Vec<Effect>,
    ) {
        let agency = Arc::clone(&self.agency);
        let (feed, now) = (&agency.feeds[position], poll.at);
        let schedule_gap = self.schedule_gap(now);
        let versions: Vec<_> = self.shelves.iter().flat_map(|shelf| shelf.other_versions(now)).collect();
        let in_incident = self.trackers[position].is_open(Blame::Agency);
        let watch = &mut self.feeds[position - self.shelves.len()];
        let has_timetable =
            schedule_gap.is_none() && watch.resolver.schedules.iter().all(|it| it.timetable_gap().is_none());
        let service = (has_timetable && around.clock_error.is_none()).then(|| watch.service(feed, now));

        // A first full audit shows which errors are usual; an incident can only close on full audits.
        let audits_all = self.mode == Mode::OneOff
            || watch.pace.level() == Level::Escalated
            || self.trackers[position].is_open(Blame::Operator)
            || in_incident
            || !watch.errors.has_baseline;
        let setting = Setting {
            feed,
            poll,
            snapshot: poll.outcome.as_ref().ok().map(decode),
            resolver: &watch.resolver,
            schedule_gap,
            schedule_loading: self.shelves.iter().any(|shelf| shelf.is_loading()),
            has_schedule_feed: !self.shelves.is_empty(),
            versions: &versions,
            service,
            habits: &watch.habits,
            has_siblings: agency.feeds.iter().filter(|other| other.kind == feed.kind).count() > 1,
            network_down: around.network_down,
            clock_error: around.clock_error,
            one_off: self.mode == Mode::OneOff,
            sample: match feed.settings.sample {
                Sample::Trips(count) if !audits_all => Some(count),
                _ => None,
            },
            secrets: &agency.secrets,
        };
        let is_trouble = |judgement: &Judgement| watch.errors.troubles(judgement, now).next().is_some();
        let mut judgement = judge(&setting, &mut watch.past, &mut self.peers, is_trouble);
        let is_loading = setting.schedule_loading;
        drop(setting);

        let interval = watch.pace.interval(&feed.settings);
        let gap = watch.last_poll.replace(now).map(|last| now.since(last));
        // Beyond a few missed polls, we were not watching.
        let lasted = gap
            .filter(|gap| *gap <= (interval * 3).max(Duration::from_mins(10)) + poll.took)
            .unwrap_or_default();
        let must_save = watch.learn(&judgement, lasted, in_incident, now);
        watch.errors.note(&judgement, is_loading, now);
        if let Some(reason) = watch.pace.note(watch.errors.troubles(&judgement, now), poll, now) {
            effects.push(Effect::LevelChanged { feed: position, level: watch.pace.level(), reason });
        }
        if must_save || now.since(watch.last_save) >= SAVE_EVERY {
            watch.last_save = now;
            effects.push(Effect::Save { feed: position, memory: Box::new(watch.memory()) });
        }
        let level = watch.pace.level();

        self.trackers[position].weigh_reliability(
            &mut judgement,
            &feed.settings,
            lasted,
            around.network_down,
            now,
        );
        let context = self.context(position, &judgement, poll.outcome.as_ref().ok(), now);
        self.trackers[position].note(&context, lasted, effects);
        effects.push(Effect::Judged(Box::new(Judged {
            feed: position,
            at: now,
            judgement,
            level,
            lasted,
            took: Some(poll.took),
        })));
    }
}
