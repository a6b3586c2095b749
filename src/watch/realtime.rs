//! From a poll to its outcome: observe, read each run, weigh the losses, run the rules, and settle.

use std::sync::Arc;
use std::time::Duration;

use super::facts::PollFacts;
use super::harm::Weighing;
use super::{Effect, Judged, Level, Mode, Polled, Watch};
use crate::diagnose::OtherVersion;
use crate::measure::{AgencyReadings, Losses, Service, SnapshotReader};
use crate::model::{FeedKind, Sample, Time, fingerprint};
use crate::realtime::{Snapshot, Undecodable, decode};
use crate::resolve::{AgeBasis, Mention, Observation, Resolution, Resolver};
use crate::rules::{Judgement, PollContext, judge};

/// What a lost position costs riders while they have predictions, and what a lost alerts feed does.
const POSITIONS_WEIGHT: f64 = 0.25;
const ALERTS_WEIGHT: f64 = 0.1;

/// One poll on its way to an outcome.
struct Step<'a> {
    /// The feed's place among the realtime ones.
    slot: usize,
    polled: &'a Polled,
    resolver: &'a Resolver,
    decoded: Option<&'a Result<Snapshot, Undecodable>>,
    observation: Option<Observation<'a>>,
}

impl Watch {
    /// What each of these polls says is read before any of them is judged, since each bears on the others.
    pub(super) fn judge_polls(&mut self, polls: &[Polled], effects: &mut Vec<Effect>) {
        let slot_of = |polled: &Polled| self.feeds.iter().position(|feed| feed.index == polled.feed);
        let decoded: Vec<_> = polls
            .iter()
            .filter_map(|polled| {
                let slot = slot_of(polled)?;
                Some((
                    slot,
                    polled,
                    Arc::clone(&self.feeds[slot].resolver),
                    polled.poll.outcome.as_ref().ok().map(decode),
                ))
            })
            .collect();
        let mut steps = Vec::new();
        for (slot, polled, resolver, decoded) in &decoded {
            let observation = match (&polled.poll.outcome, decoded) {
                (Ok(body), Some(Ok(snapshot))) => Some(Observation::new(
                    snapshot,
                    body,
                    resolver,
                    self.feeds[*slot].content,
                    polled.poll.at,
                )),
                _ => None,
            };
            steps.push(Step { slot: *slot, polled, resolver, decoded: decoded.as_ref(), observation });
        }
        // Whether predictions are really late, the positions tell; the rules for positions read the predictions.
        steps.sort_by_key(|step| self.agency[step.polled.feed].kind == FeedKind::VehiclePositions);
        for step in steps.iter().rev() {
            self.read(step);
        }
        for step in &steps {
            self.follow_runs(step.polled, step.observation.as_ref());
            self.judge_poll(step, effects);
        }
    }

    fn read(&mut self, step: &Step) {
        let (feed, now) = (&self.agency[step.polled.feed], step.polled.poll.at);
        let is_recent =
            |other: &&super::FeedWatch| now.since(other.reading.polled_at) <= feed.settings.longest_gap();
        let overdue_vehicles =
            self.feeds.iter().filter(is_recent).map(|other| other.reading.overdue_vehicles).sum();
        let watch = &mut self.feeds[step.slot];
        let before = std::mem::take(&mut watch.reading);
        let Some(observation) = &step.observation else {
            watch.reading = before.failed(now);
            return;
        };
        let defines_stop =
            |id: &[u8]| observation.defined_stops.contains(id) || self.sibling_feeds.define_stop(id);
        let reader = SnapshotReader {
            kind: feed.kind,
            resolver: step.resolver,
            stale_after: feed.settings.stale_after,
            defines_stop: &defines_stop,
            overdue_vehicles,
        };
        watch.reading = reader.read(observation, before);
        watch.content = Some(observation.content);
    }

    /// Nothing without a timetable, or a clock to read it by.
    fn weigh(&mut self, step: &Step, lasted: Duration) -> Option<(Service, Losses)> {
        let (feed, now) = (&self.agency[step.polled.feed], step.polled.poll.at);
        let schedules = &step.resolver.schedules;
        let has_timetable = self.schedule_gap(now).is_none()
            && schedules.iter().filter(|it| it.covers(now)).all(|it| it.timetable_gap().is_none());
        if !has_timetable || step.polled.health.clock_error.is_some() {
            return None;
        }
        let mut peaks = std::mem::take(&mut self.feeds[step.slot].peaks);
        let mut suspicions = std::mem::take(&mut self.feeds[step.slot].suspicions);
        let watch = &self.feeds[step.slot];
        let siblings = || self.siblings(step.slot);
        let has_reported = |other: &&super::FeedWatch| {
            now.since(other.reading.polled_at) <= self.agency[other.index].settings.longest_gap()
        };
        let readings = AgencyReadings {
            kind: feed.kind,
            own: &watch.reading,
            siblings: siblings().filter(has_reported).map(|it| &it.reading).collect(),
            all: self.feeds.iter().map(|it| &it.reading).collect(),
            lists_runs: self.gives_looks,
        };
        let versions: Vec<_> = self.schedules.iter().flat_map(|it| it.versions.other_versions(now)).collect();
        let weighing = Weighing {
            feed,
            reading: &watch.reading,
            baseline: &watch.baseline,
            siblings: siblings().map(|it| &it.baseline).collect(),
            siblings_have_reported: readings.siblings.len() == siblings().count(),
            has_entities: step.observation.as_ref().is_some_and(|it| it.entities_of(feed.kind) > 0),
            lists_every_run: self.lists_every_run(step),
            usually_names_routes_only: watch.usually_names_routes_only(),
            is_between_versions: step
                .observation
                .as_ref()
                .is_some_and(|it| follows_another_version(it, step.resolver, &versions)),
            idle_until: watch.idle_until,
            is_failing: watch.incidents.count.any.is_some_and(|streak| streak.last_poll > watch.idle_until),
            lasted,
            now,
        };
        let weighed = weighing.weigh(readings.tally(schedules, now), schedules, &mut peaks, &mut suspicions);
        self.feeds[step.slot].peaks = peaks;
        self.feeds[step.slot].suspicions = suspicions;
        Some(weighed)
    }

    fn lists_every_run(&self, step: &Step) -> bool {
        let feed = &self.agency[step.polled.feed];
        feed.kind.carries_trips()
            && !feed.settings.only_deviations
            && !step.observation.as_ref().is_some_and(Observation::is_differential)
    }

    fn run_rules(&mut self, step: &Step, service: Option<Service>, losses: Option<&Losses>) -> Judgement {
        let (feed, now) = (&self.agency[step.polled.feed], step.polled.poll.at);
        let (schedule_gap, schedule_loading) = (self.schedule_gap(now), self.is_loading());
        let versions: Vec<_> = self.schedules.iter().flat_map(|it| it.versions.other_versions(now)).collect();
        let watch = &mut self.feeds[step.slot];
        // A first full audit shows which errors are usual; an incident can only close on full audits.
        let audits_all = self.mode == Mode::OneOff
            || watch.pace.level() == Level::Escalated
            || watch.incidents.open().next().is_some()
            || !watch.errors.has_baseline;
        let setting = PollContext {
            feed,
            poll: &step.polled.poll,
            decoded: step.decoded,
            observation: step.observation.as_ref(),
            resolver: step.resolver,
            schedule_gap,
            schedule_loading,
            has_schedule_feed: !self.schedules.is_empty(),
            versions: &versions,
            service,
            losses,
            accuracy: watch.accuracy.judge(&mut watch.follower.slots, now),
            was_stale_in_service: watch.baseline.stale_in_service,
            clock_error: step.polled.health.clock_error,
            one_off: self.mode == Mode::OneOff,
            sample: match feed.settings.sample {
                Sample::Trips(count) if !audits_all => Some(count),
                _ => None,
            },
            secrets: &self.agency.secrets,
        };
        let is_trouble = |judgement: &Judgement| watch.errors.troubles(judgement, now).next().is_some();
        judge(&setting, &mut watch.past, &mut self.sibling_feeds, is_trouble)
    }

    fn judge_poll(&mut self, step: &Step, effects: &mut Vec<Effect>) {
        let agency = Arc::clone(&self.agency);
        let Polled { feed: index, poll, health } = step.polled;
        let (feed, now) = (&agency[*index], poll.at);
        let lasted = self.feeds[step.slot].note_poll(feed, now);
        let (service, weighed) = self.weigh(step, lasted).unzip();
        let losses = if self.lists_every_run(step) { weighed.as_ref() } else { None };
        let mut judgement = self.run_rules(step, service, losses);
        if let Some(observation) = &step.observation {
            self.follow_early(observation, step.resolver, now);
        }

        let (in_force, downloads, schedule_loading) = (self.in_force(), self.downloads(), self.is_loading());
        let weight = self.weight_of(feed.kind);
        let watch = &mut self.feeds[step.slot];
        if step.observation.as_ref().is_some_and(Observation::is_differential)
            || (judgement.in_service == Some(true) && watch.usually_names_routes_only())
        {
            watch.partial_at = Some(now);
        }
        let has_learnt = watch.learn(&judgement, losses, lasted, now);
        watch.errors.note(&judgement, schedule_loading, now);
        if let Some(reason) = watch.pace.note(watch.errors.troubles(&judgement, now), poll, now) {
            effects.push(Effect::LevelChanged { feed: *index, level: watch.pace.level(), reason });
        }
        if let Some(age) = judgement.age_seconds {
            watch.newest_data = watch.newest_data.max(Time::from_unix(now.unix() - age));
        }
        // A feed that goes back in time was good until the newest data that it gave.
        let is_stale = judgement.findings.iter().any(|finding| finding.data_time.is_some());
        let harmless_until =
            if is_stale { watch.idle_until.max(watch.newest_data) } else { watch.idle_until };
        let facts = PollFacts {
            agency: &agency,
            index: *index,
            mode: self.mode,
            now,
            lasted,
            watching_since: watch.watching_since,
            harmless_until,
            body: poll.outcome.as_ref().ok(),
            losses,
            in_service: judgement.in_service,

            portion: 1.0,
            weight,
            network: health.network,
            has_clock_error: health.clock_error.is_some(),
            has_passed: watch.baseline.has_passed,
            most_entities: watch.baseline.most_entities,
            schedule_loading,
            schedules: &in_force,
            downloads: &downloads,
        };
        let was_counting = watch.incidents.count.any.is_some();
        let outcome = watch.incidents.settle(&mut judgement, &facts, effects);
        watch.note_outcome(&outcome, &judgement, now);

        if outcome.fault.as_ref().is_some_and(|fault| {
            fault.finding.collapse.is_none()
                && fault.harm.share > 0.0
                && watch.incidents.confirmed().is_some()
        }) {
            watch.accuracy.excuse(now);
        }
        effects.extend(watch.accuracy_if_due(fingerprint(&feed.id), lasted, now));

        let is_counting = outcome.fault.is_some() && watch.incidents.open().next().is_none();
        let has_ended_count = was_counting && outcome.fault.is_none();
        // With no timestamps, only what is stored can show after a restart that the content has stood still.
        let is_standing = step.observation.as_ref().and_then(|it| it.age).is_some_and(|age| {
            age.basis == AgeBasis::LastChange
                && (1..=lasted.as_secs().cast_signed() + 1).contains(&age.seconds)
        });
        if watch.is_due_for_saving(has_learnt || is_counting || has_ended_count || is_standing, now) {
            effects.push(Effect::Save { feed: *index, state: Box::new(watch.saved()) });
        }
        let mut judged =
            Judged::new(&facts, &watch.incidents, judgement, outcome, watch.pace.level(), Some(poll.took));
        judged.look =
            self.gives_looks.then(|| Box::new(self.look(step.slot, poll, &judged, weighed.as_ref())));
        judged.runs = weighed.and_then(|losses| self.count_runs(step.slot, losses));
        effects.push(Effect::Judged(Box::new(judged)));
    }

    fn weight_of(&self, kind: FeedKind) -> f64 {
        let has_predictions = || {
            self.feeds.iter().any(|it| self.agency[it.index].kind == FeedKind::TripUpdates && it.is_serving)
        };
        match kind {
            FeedKind::Alerts => ALERTS_WEIGHT,
            FeedKind::VehiclePositions if has_predictions() => POSITIONS_WEIGHT,
            _ => 1.0,
        }
    }

    /// A feed may use a newly published schedule before its feed_start_date, if its calendar covers today.
    fn follow_early(&mut self, observation: &Observation, resolver: &Resolver, now: Time) {
        let named =
            || observation.mentions.iter().filter_map(|mention| Some((mention, mention.checked_id()?)));
        for schedule in &mut self.schedules {
            let fits_better = |ids: &crate::diagnose::TripIdSet| {
                let gained =
                    named().filter(|(it, id)| is_unknown(it) && ids.contains(resolver.rewritten(id))).count();
                let lost = || {
                    named()
                        .filter(|(it, id)| !is_unknown(it) && !ids.contains(resolver.rewritten(id)))
                        .count()
                };
                gained > 0 && gained > lost()
            };
            schedule.versions.follow_early(fits_better, now);
        }
    }
}

fn is_unknown(mention: &Mention) -> bool {
    matches!(mention.resolution, Resolution::UnknownId)
}

/// Whether a twentieth or more of the feed's trips are of a version that it may follow for now.
fn follows_another_version(
    observation: &Observation,
    resolver: &Resolver,
    versions: &[OtherVersion],
) -> bool {
    let allowed: Vec<_> = versions.iter().filter(|version| version.may_be_followed(observation.at)).collect();
    let follows = |mention: &&Mention| {
        is_unknown(mention) && allowed.iter().any(|version| version.holds(mention, resolver))
    };
    !allowed.is_empty()
        && observation.mentions.iter().filter(follows).count() * 20 > observation.mentions.len()
}
