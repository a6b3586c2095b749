//! Following the runs of one feed of predictions, from poll to poll.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;

use super::counts::{Comparison, Counts, LocalHour, Measured};
use super::ghosts::{Ghosts, WholeRun};
use super::progress::LONGEST_GAP;
use super::recent::{Balance, SLOT_SECONDS, Slot, TimedArrival};
use super::run::{Course, FollowedRun};
use super::sample::{self, Paths, Sample, Stage};
use super::vehicle::Sighting;
use crate::measure::predictions::Trip;
use crate::model::text::lossy;
use crate::model::{Redactor, Time, WrongPrediction, fingerprint};
use crate::realtime::wire::filled;
use crate::realtime::{STOPPED_AT, posix_stamp};
use crate::resolve::{Mention, Observation};

/// Those under way, about to start, and just ended.
const MOST_FOLLOWED: usize = 1500;
/// A run with no coming prediction and no new arrival for this long is over.
const OVER_AFTER: i64 = 20 * 60;

/// What a poll is read in.
pub struct Surroundings<'a> {
    pub zone: &'a TimeZone,
    pub secrets: &'a Redactor,
    /// Of the feed of predictions.
    pub interval: Duration,
    /// Of the feed that was polled.
    pub stale_after: Duration,
}

#[derive(Default)]
pub struct Follower {
    runs: HashMap<u64, Followed>,
    paths: Paths,
    ghosts: Ghosts,
    predictions_heard_at: i64,
    sample: Sample,
    has_seen_one_in_transit: bool,
    positions_seen_at: i64,
    latest_hour: Option<LocalHour>,
    pub measured: Measured,
    /// By the time at which their arrivals became known, oldest first.
    pub slots: Vec<Slot>,
}

struct Followed {
    run: FollowedRun,
    /// The version of the schedule that its course was last checked against.
    version: Option<u64>,
}

impl Surroundings<'_> {
    fn is_stale(&self, mention: &Mention, now: i64) -> bool {
        posix_stamp(mention.timestamp())
            .is_some_and(|time| now - time > self.stale_after.as_secs().cast_signed())
    }
}

impl Follower {
    /// After a jump of the clock.
    pub fn forget(&mut self) {
        *self = Self { measured: std::mem::take(&mut self.measured), ..Self::default() };
    }

    fn count(&mut self, time: i64, route: &Arc<str>, counts: Counts, zone: &TimeZone) {
        let is_in = |hour: &LocalHour| (0..3600).contains(&(time - hour.start.unix()));
        let hour = self.latest_hour.filter(is_in).unwrap_or_else(|| {
            let local = Time::from_unix(time).in_zone(zone);
            let start = Time::from_unix(time - i64::from(local.minute()) * 60 - i64::from(local.second()));
            LocalHour { start, date: local.date(), hour: local.hour() }
        });
        self.latest_hour = Some(hour);
        *self.measured.hours.entry(hour).or_default() += counts;
        *self.measured.routes.entry((hour.date, Arc::clone(route))).or_default() += counts;
    }

    pub fn hear_predictions(&mut self, observation: &Observation, around: &Surroundings) {
        let now = observation.at.unix();
        if now <= self.predictions_heard_at {
            return;
        }
        // After a day's outage, today's runs must not be taken for those that were left behind.
        if now - std::mem::replace(&mut self.predictions_heard_at, now) > OVER_AFTER {
            self.settle(now, false, around);
        }
        let updates =
            observation.mentions.iter().filter(|it| it.update.is_some() && !sample::is_another_day(it, now));
        let updates: Vec<_> =
            updates.filter_map(|it| Some((it, sample::run_key(it)?, sample::stage(it, now)))).collect();
        self.sample.note(updates.iter().filter(|(.., stage)| *stage == Some(Stage::UnderWay)).count());
        let (spacing, mut scratch) = (self.sample.spacing(around.interval), Vec::new());
        for (mention, key, stage) in updates {
            if mention.relationship.is_cancelled() {
                self.runs.remove(&key);
                continue;
            }
            let is_taken = match self.runs.get(&key) {
                Some(followed) => {
                    let heard_at = followed.run.forecast_at;
                    heard_at == now || sample::is_due(key, heard_at, now, spacing)
                }
                None => stage.is_some() && self.runs.len() < MOST_FOLLOWED && self.sample.draws(mention, key),
            };
            if is_taken && !around.is_stale(mention, now) {
                self.hear(mention, key, now, around, &mut scratch);
            }
        }
        self.settle(now, false, around);
    }

    fn hear(
        &mut self,
        mention: &Mention,
        key: u64,
        now: i64,
        around: &Surroundings,
        scratch: &mut Vec<(usize, i64)>,
    ) {
        let trip = mention.run().map(|run| Trip::of(mention, run, &|_| false));
        let timetabled = mention.run().zip(trip.as_ref().and_then(|trip| trip.timetable));
        let version = timetabled.map(|(run, _)| sample::version_of(run.schedule));
        let mut begin = || {
            let course = timetabled.and_then(|(run, timetable)| {
                let start = trip.as_ref().and_then(|trip| trip.due(0, false));
                Some(Course::Timetabled { path: self.paths.of(run, timetable)?, start })
            });
            let route = mention
                .run()
                .map(|run| run.schedule.route_ids.name(run.route()))
                .or(filled(&mention.descriptor.route_id));
            let [trip_id, route] = [sample::trip_id(mention), route]
                .map(|id| around.secrets.clean(&lossy(id.unwrap_or_default()), 200));
            let course = course.unwrap_or(Course::Stated(Vec::new()));
            Followed { run: FollowedRun::new(trip_id, route.into(), course, now), version }
        };
        let followed = match self.runs.entry(key) {
            Entry::Vacant(entry) => entry.insert(begin()),
            Entry::Occupied(entry) => entry.into_mut(),
        };
        if followed.version != version {
            let fresh = begin();
            if !fresh.run.course.has_the_stops_of(&followed.run.course) {
                *followed = fresh;
            }
            followed.version = version;
        }
        let run = &mut followed.run;
        if run.forecast_at == now {
            run.is_contested = true;
            return;
        }
        run.named_vehicle = mention.vehicle_id().map(fingerprint).or(run.named_vehicle);
        run.hear(mention, trip.as_ref(), now, scratch);
    }

    /// `is_sound` says whether all of the agency's feeds of positions are up, so that a missing vehicle means something.
    pub fn see_positions(&mut self, observation: &Observation, is_sound: bool, around: &Surroundings) {
        let now = observation.at.unix();
        let positions =
            || observation.mentions.iter().filter_map(|mention| Some((mention, mention.position?)));
        self.has_seen_one_in_transit =
            self.has_seen_one_in_transit || positions().any(|(_, it)| it.current_status != Some(STOPPED_AT));
        for (mention, position) in positions() {
            let Some(key) = sample::run_key(mention) else { continue };
            self.ghosts.note_latecomer(key);
            let Some(Followed { run, .. }) = self.runs.get_mut(&key) else { continue };
            let time = posix_stamp(position.timestamp).or(observation.header_time).unwrap_or(now);
            if run.vehicle.seen_at.is_none() {
                self.ghosts.note_vehicle(&run.route, now);
            }
            // One with a wrong clock is still there, though it cannot time an arrival.
            let time = if time > now + 60 || around.is_stale(mention, now) { 0 } else { time };
            let arrivals = run.sight(&Sighting {
                mention,
                position,
                time,
                now,
                trusts_status: self.has_seen_one_in_transit,
            });
            if !arrivals.is_empty() {
                self.score(key, &arrivals, mention, now, around);
            }
        }
        let lasted = now - std::mem::replace(&mut self.positions_seen_at, now);
        if is_sound {
            self.note_the_missing(observation, lasted.clamp(0, 2 * LONGEST_GAP));
        }
    }

    fn score(
        &mut self,
        key: u64,
        arrivals: &[(usize, i64)],
        mention: &Mention,
        now: i64,
        around: &Surroundings,
    ) {
        let start = Time::from_unix(now - now.rem_euclid(SLOT_SECONDS));
        if self.slots.last().is_none_or(|slot| slot.start < start) {
            self.slots.push(Slot { start, ..Slot::default() });
        }
        let Some((Followed { run, .. }, slot)) = self.runs.get_mut(&key).zip(self.slots.last_mut()) else {
            return;
        };
        let is_timetabled = matches!(run.course, Course::Timetabled { .. });
        let scheduled = if is_timetabled { mention.run() } else { None };
        let trip = scheduled.map(|scheduled| Trip::of(mention, scheduled, &|_| false));
        let mut counts = Counts::default();
        for &(stop, actual) in arrivals {
            let trip = trip.as_ref().filter(|trip| trip.timetable.is_some_and(|it| stop < it.calls.len()));
            let due_at = |stop| trip?.due(stop, true);
            let due = due_at(stop);
            if let Some(due) = due {
                let previous = run
                    .arrival_before(stop)
                    .and_then(|(stop, actual)| Some(TimedArrival { actual, due: due_at(stop)? }));
                slot.running.note(TimedArrival { actual, due }, previous);
            }
            for comparison in run.comparisons(stop, actual) {
                let Some(is_accurate) = counts.add_arrival(comparison) else { continue };
                let call = trip.is_some().then_some(stop);
                slot.note(comparison, is_accurate, due, || {
                    describe(comparison, run, mention, call, around.secrets)
                });
            }
        }
        if counts.predictions() > 0 {
            slot.counts += counts;
            *slot.runs.entry(key).or_default() += Balance::of(&counts);
            run.count_once(&mut counts);
            let route = Arc::clone(&run.route);
            self.count(now, &route, counts, around.zone);
        }
    }

    fn note_the_missing(&mut self, observation: &Observation, lasted: i64) {
        let now = observation.at.unix();
        let is_under_way = |run: &FollowedRun| {
            run.start.is_none_or(|start| start <= now) && run.end.is_none_or(|end| now <= end)
        };
        let mut under_way: Vec<_> =
            self.runs.values_mut().map(|it| &mut it.run).filter(|run| is_under_way(run)).collect();
        let seen = under_way.iter().filter(|run| run.vehicle.seen_at == Some(now)).count();
        // When hardly any is seen, it is the positions that are missing, not the vehicles.
        if under_way.len() >= 3 && seen * 5 < under_way.len() {
            return;
        }
        under_way.retain(|run| run.vehicle.seen_at.is_none());
        if under_way.is_empty() {
            return;
        }
        let positions = || observation.mentions.iter().filter(|it| it.position.is_some());
        let mut vehicles = HashSet::default();
        if under_way.iter().any(|run| run.named_vehicle.is_some()) {
            vehicles.extend(positions().filter_map(Mention::vehicle_id).map(fingerprint));
        }
        let routes_with_strays: HashSet<_> = positions()
            .filter(|it| sample::trip_id(it).is_none())
            .filter_map(|it| filled(&it.descriptor.route_id))
            .collect();
        for run in under_way {
            // A vehicle on its route that names no known trip may well be its own.
            if !routes_with_strays.contains(run.route.as_bytes()) {
                run.vehicle.missing_for += lasted;
            }
            run.vehicle.is_elsewhere |= run.named_vehicle.is_some_and(|id| vehicles.contains(&id));
        }
    }

    /// Counts what can be counted of the runs so far, as at the end of a replay.
    pub fn finish(&mut self, now: Time, around: &Surroundings) {
        self.settle(now.unix(), true, around);
    }

    fn settle(&mut self, now: i64, is_the_end: bool, around: &Surroundings) {
        let is_over = |run: &FollowedRun| is_the_end || now - run.active_at > OVER_AFTER;
        let mut settled = Vec::new();
        for Followed { run, .. } in self.runs.values_mut() {
            while let Some((at, counts)) = run.settle_oldest(now, is_over(run)) {
                settled.push((at, Arc::clone(&run.route), counts));
            }
        }
        for (at, route, counts) in settled {
            self.count(at, &route, counts, around.zone);
        }
        let spacing = self.sample.spacing(around.interval);
        let over = self.runs.extract_if(|_, followed| is_over(&followed.run));
        let mut whole: Vec<_> =
            over.filter_map(|(key, it)| self.ghosts.end(key, it.run, spacing, now)).collect();
        whole.append(&mut self.ghosts.take_settled(now, is_the_end));
        whole.sort_by(|a, b| (a.ended_at, &a.ghost).cmp(&(b.ended_at, &b.ghost)));
        for WholeRun { ended_at, route, ghost } in whole {
            let counts = Counts { whole_runs: 1, ghosts: ghost.is_some().into(), ..Counts::default() };
            self.count(ended_at, &route, counts, around.zone);
            self.measured.ghosts.extend(ghost.map(|id| (Time::from_unix(ended_at), id.into())));
        }
        self.paths.forget_the_unused();
    }
}

/// `call` is the stop's place in the timetable. Without one, the vehicle stands at the stop that it names.
fn describe(
    comparison: Comparison,
    run: &FollowedRun,
    mention: &Mention,
    call: Option<usize>,
    secrets: &Redactor,
) -> WrongPrediction {
    let scheduled = mention.run();
    let by_call = scheduled
        .zip(call)
        .and_then(|(run, call)| Some(run.schedule.stop_name(run.timetable()?.calls[call].stop?)));
    let by_id = || mention.position.and_then(|it| filled(&it.stop_id)).map(|id| lossy(id).into_owned());
    WrongPrediction {
        said_at: Time::from_unix(comparison.said_at),
        route: secrets.clean(
            &scheduled.map_or_else(|| run.route.to_string(), |it| it.schedule.route_ref(it.route()).name),
            80,
        ),
        trip_id: run.trip_id.to_string(),
        stop: secrets.clean(&by_call.or_else(by_id).unwrap_or_else(|| "?".to_owned()), 80),
        predicted: Time::from_unix(comparison.predicted),
        came_at: Time::from_unix(comparison.actual),
    }
}
