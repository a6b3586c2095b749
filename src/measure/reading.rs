//! What one feed's latest poll says of each run. It owns its data, so that the agency's other feeds can use it.

use std::time::Duration;

use foldhash::{HashMap, HashMapExt, HashSet};

use super::closures::Closures;
use super::positions::{self, Move, Track};
use super::predictions::{self, Prediction, whole_hours};
use crate::model::{FeedKind, Lasting, Loss, Time, fingerprint};
use crate::realtime::{Relationship, posix_stamp};
use crate::resolve::{Footing, Mention, Observation, Resolution, Resolver, Run, RunKey};
use crate::schedule::{RouteIx, TripIx};

const MINUTE: i64 = 60;
/// A vehicle this far past the end of its run is no longer just late.
const LATEST: i64 = 90 * MINUTE;

/// A route, with the position of its schedule.
pub(super) type RouteKey = (usize, RouteIx);

#[derive(Default)]
pub struct Reading {
    /// When the feed was last polled, and when that last gave a snapshot.
    pub polled_at: Time,
    pub read_at: Time,
    /// When its content was made, by its own word.
    pub(super) made_at: Time,
    /// What has happened to every run: the poll failed, or the snapshot is stale.
    pub blanket: Option<Loss>,
    pub(super) runs: HashMap<RunKey, RunReading>,
    /// The runs of a trip with frequencies are interchangeable, so they are listed by trip, the served ones first.
    pub(super) repeats: HashMap<(usize, TripIx), Vec<RunReading>>,
    /// Each with the end of its run.
    pub(super) cancelled: HashMap<RunKey, i64>,
    pub(super) closures: Closures,
    pub(super) moves: HashMap<RunKey, Move>,
    /// Served runs that are not among those under way by the timetable: late ones, and ones named ambiguously.
    pub(super) stand_ins: Vec<RouteKey>,
    pub(super) strays: Vec<Stray>,
    /// Whether most entities name a route and no run.
    pub names_routes_only: bool,
    /// Vehicles that are still on a run well after its scheduled end.
    pub overdue_vehicles: usize,
    /// The runs that were believed to be very late, which tells a delay that has grown from one that has jumped.
    really_late: usize,
    tracks: HashMap<u64, Track>,
    pub(super) predictions: Option<Lasting<u64>>,
}

#[derive(Clone, Copy)]
pub(super) enum RunReading {
    Served(Tracking),
    /// With the time from which it has been so, where the data itself tells.
    Lost(Loss, Option<Time>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tracking {
    Live,
    ExactlyOnTime,
    /// Exactly on time, and with no vehicle.
    Bare,
}

impl RunReading {
    pub fn is_served(self) -> bool {
        matches!(self, Self::Served(_))
    }
}

/// A live trip that matches no run.
#[derive(Clone, Copy)]
pub(super) struct Stray {
    pub loss: Loss,
    pub route: Option<RouteKey>,
    pub is_foreign: bool,
}

/// What reading a snapshot takes.
pub struct SnapshotReader<'a> {
    pub kind: FeedKind,
    pub resolver: &'a Resolver,
    pub stale_after: Duration,
    pub defines_stop: &'a dyn Fn(&[u8]) -> bool,
    /// From the agency's positions.
    pub overdue_vehicles: usize,
}

/// One mention of a run, before it is compared with the others.
struct Entry<'a> {
    mention: &'a Mention<'a>,
    run: &'a Run<'a>,
    reading: RunReading,
    deviation: Option<i64>,
    /// Whether it has some way still to go.
    is_going: bool,
}

impl Reading {
    /// After a failed poll, what was known of cancellations, closures and moving vehicles still holds.
    pub fn failed(self, now: Time) -> Self {
        let Self { read_at, cancelled, closures, moves, really_late, tracks, predictions, .. } = self;
        let blanket = Some(Loss::NoFeed);
        Self {
            polled_at: now,
            read_at,
            blanket,
            cancelled,
            closures,
            moves,
            really_late,
            tracks,
            predictions,
            ..Self::default()
        }
    }

    /// Whether there was no snapshot, or only a stale one.
    pub fn has_failed(&self) -> bool {
        self.blanket.is_some()
    }

    pub fn has_foreign_trips(&self) -> bool {
        self.strays.iter().any(|stray| stray.is_foreign)
    }
}

impl SnapshotReader<'_> {
    pub fn read(&self, observation: &Observation, before: Reading) -> Reading {
        let now = observation.at;
        let is_stale = self.kind.carries_trips() && observation.is_older_than(self.stale_after);
        let mut reading = Reading {
            polled_at: now,
            read_at: now,
            made_at: Time::from_unix(now.unix() - observation.age.map_or(0, |age| age.seconds.max(0))),
            blanket: is_stale.then_some(Loss::StaleFeed),
            // Some feeds drop a cancellation before the run would have ended.
            cancelled: before.cancelled.into_iter().filter(|(_, end)| *end >= now.unix()).collect(),
            closures: Closures::read(observation, self.resolver, before.closures),
            tracks: HashMap::with_capacity(before.tracks.len()),
            ..Reading::default()
        };
        let mut entries = Vec::with_capacity(observation.mentions.len());
        let (mut nameless, mut described, mut predictions) = (0, 0, 0u64);
        for mention in &observation.mentions {
            let is_own_kind = mention.kind() == self.kind;
            let entry = match mention.run() {
                Some(run) if mention.update.is_some() => self.read_update(mention, run, &mut reading),
                Some(run) => self.read_position(mention, run, &before.tracks, &mut reading),
                None => None,
            };
            if !is_own_kind {
                continue;
            }
            entries.extend(entry);
            if mention.run().is_none() {
                self.read_stray(mention, &mut reading);
            }
            if mention.run().is_some() || mention.has_descriptor() {
                described += 1;
                nameless += usize::from(matches!(mention.resolution, Resolution::Partial));
            }
            if mention.update.is_some() {
                predictions = predictions
                    .wrapping_add(fingerprint((mention.trip_id(), mention.entity.prediction_mark())));
            }
        }
        reading.names_routes_only = nameless * 2 > described;
        if self.kind == FeedKind::TripUpdates {
            reading.predictions = Some(Lasting::after(before.predictions, predictions, now));
            reading.really_late = self.find_whole_hours_late(&mut entries, before.really_late);
        }
        if !is_stale {
            enter(&entries, &mut reading);
        }
        reading
    }

    fn old_stamp(&self, mention: &Mention, now: Time) -> Option<Time> {
        posix_stamp(mention.timestamp())
            .filter(|stamp| *stamp < (now - self.stale_after).unix())
            .map(Time::from_unix)
    }

    fn read_update<'a>(
        &self,
        mention: &'a Mention<'a>,
        run: &'a Run<'a>,
        reading: &mut Reading,
    ) -> Option<Entry<'a>> {
        let now = reading.polled_at;
        let (start, end) = run.span?;
        let prediction = if mention.relationship.is_cancelled() {
            Prediction::Cancelled
        } else if (start - 30 * MINUTE..=end + LATEST).contains(&now.unix()) {
            predictions::read(mention, run, self.defines_stop, now.unix())
        } else {
            Prediction::Missing(Loss::Absent)
        };
        let mut entry = Entry {
            mention,
            run,
            reading: RunReading::Lost(Loss::NoData, None),
            deviation: None,
            is_going: false,
        };
        if matches!(prediction, Prediction::Cancelled) {
            reading.cancelled.insert(timetabled(run), end);
            return None;
        } else if !reading.cancelled.is_empty() {
            reading.cancelled.remove(&timetabled(run));
        }
        entry.reading = match (prediction, self.old_stamp(mention, now)) {
            (Prediction::Cancelled | Prediction::Missing(Loss::Absent), _) => return None,
            (Prediction::Missing(loss), _) => RunReading::Lost(loss, None),
            (Prediction::Given(_), Some(stamp)) => RunReading::Lost(Loss::OldData, Some(stamp)),
            (Prediction::Given(forecast), None) => {
                entry.deviation = forecast.deviation;
                entry.is_going = forecast.horizon >= now.unix();
                // Nothing runs an hour early, or half a day late. No time zone is 15 hours off.
                let is_out = forecast
                    .deviation
                    .is_some_and(|it| it > 12 * 60 * MINUTE || matches!(whole_hours(it), Some(-14..0)));
                let has_vehicle = mention.update.is_some_and(|update| update.vehicle.is_some());
                match forecast.is_exactly_on_time {
                    _ if is_out => RunReading::Lost(Loss::WholeHours, None),
                    _ if forecast.horizon < (now - self.stale_after).unix() => {
                        RunReading::Lost(Loss::OldData, None)
                    }
                    true if has_vehicle => RunReading::Served(Tracking::ExactlyOnTime),
                    true => RunReading::Served(Tracking::Bare),
                    false => RunReading::Served(Tracking::Live),
                }
            }
        };
        Some(entry)
    }

    fn read_position<'a>(
        &self,
        mention: &'a Mention<'a>,
        run: &'a Run<'a>,
        tracks: &HashMap<u64, Track>,
        reading: &mut Reading,
    ) -> Option<Entry<'a>> {
        let now = reading.polled_at;
        let (_, end) = run.span?;
        let place = positions::place(mention.position?, &self.resolver.schedules);
        let mut state = match (place, self.old_stamp(mention, now)) {
            (_, Some(stamp)) => RunReading::Lost(Loss::OldData, Some(stamp)),
            (Err(loss), None) => RunReading::Lost(loss, None),
            (Ok(_), None) => RunReading::Served(Tracking::Live),
        };
        if let Ok(Some(point)) = place {
            let vehicle = fingerprint(mention.vehicle_id().or(mention.trip_id()));
            let track = Track::after(tracks.get(&vehicle), point, now);
            reading.tracks.insert(vehicle, track);
            let has_stood = |since: Time| now.since(since) >= self.stale_after;
            if state.is_served()
                && has_stood(track.still_since)
                && has_stood(positions::may_wait_until(run, point, now))
            {
                state = RunReading::Lost(Loss::Frozen, Some(track.still_since));
            } else if state.is_served()
                && let Some(last_move) = track.recent_move(now)
            {
                reading.moves.insert(run.key, last_move);
            }
        }
        if mention.relationship.is_cancelled() {
            reading.cancelled.insert(timetabled(run), end);
        }
        if state.is_served() && (end + 15 * MINUTE..end + 2 * LATEST).contains(&now.unix()) {
            reading.overdue_vehicles += 1;
        }
        Some(Entry { mention, run, reading: state, deviation: None, is_going: true })
    }

    fn read_stray(&self, mention: &Mention, reading: &mut Reading) {
        let now = reading.polled_at;
        let loss = match mention.resolution {
            _ if mention.relationship.is_cancelled() => return,
            Resolution::UnknownId => Some(Loss::UnknownId),
            Resolution::NotRunning(run) if run.schedule.covers(now) => Some(Loss::NotRunning),
            Resolution::Extra if mention.relationship != Relationship::Duplicated => Some(Loss::Added),
            Resolution::Ambiguous => None,
            _ => return,
        };
        if !mention.is_live(self.stale_after, now) {
            return;
        }
        let route = mention.scheduled_route(self.resolver);
        let Some(loss) = loss else { return reading.stand_ins.extend(route) };
        match (loss == Loss::UnknownId).then(|| mention.footing(&self.resolver.schedules, now)) {
            Some(Footing::LapsedSchedule) => {}
            footing => {
                reading.strays.push(Stray { loss, route, is_foreign: footing == Some(Footing::Foreign) })
            }
        }
    }

    /// Vehicles can really be an hour late, but not several to the minute, nor all at once, nor while the positions
    /// show none of them overdue. Returns how many runs are really very late.
    fn find_whole_hours_late(&self, entries: &mut [Entry], really_late_before: usize) -> usize {
        let deviation = |entry: &Entry| if entry.reading.is_served() { entry.deviation } else { None };
        // Some time zones are off by a half hour as well.
        let is_an_offset = |seconds: i64| {
            whole_hours(seconds).is_some()
                || whole_hours(seconds - 30 * MINUTE).is_some_and(|hours| hours >= 3)
        };
        let is_out = |entry: &Entry| deviation(entry).is_some_and(is_an_offset);
        let predicted = entries.iter().filter_map(deviation).count();
        let out = entries.iter().filter(|entry| is_out(entry)).count();
        let very_late = entries.iter().filter_map(deviation).filter(|it| *it > 20 * MINUTE).count();
        let others = very_late.saturating_sub(out);
        let are_several = out >= 3 || (out == 2 && predicted == 2);
        let stand_out = others * 4 <= out || out * 2 > predicted;
        let have_grown = really_late_before * 4 >= very_late * 3;
        if !are_several || !stand_out || have_grown || self.overdue_vehicles * 3 >= out {
            return very_late;
        }
        for entry in entries.iter_mut().filter(|entry| is_out(entry)) {
            entry.reading = RunReading::Lost(Loss::WholeHours, None);
        }
        others
    }
}

/// A run that keeps a headway may start at any time, and stands for the nearest that the timetable implies.
fn timetabled(run: &Run) -> RunKey {
    let nearest = |start: i32| {
        let window = run.frequencies().iter().find(|it| !it.exact && (it.start..it.end).contains(&start))?;
        let last = (window.end - 1 - window.start) / window.headway;
        let nth = (start - window.start).saturating_add(window.headway / 2) / window.headway;
        Some(window.start + nth.min(last) * window.headway)
    };
    RunKey { start: run.key.start.map(|start| nearest(start).unwrap_or(start)), ..run.key }
}

/// Files each entry under its run. Of two for one run, a served one wins.
fn enter(entries: &[Entry], reading: &mut Reading) {
    let now = reading.polled_at.unix();
    let mut instances = HashSet::default();
    reading.runs.reserve(entries.len());
    for entry in entries {
        let (key, Some((start, end))) = (entry.run.key, entry.run.span) else { continue };
        if now > end {
            let is_late = entry.reading.is_served() && entry.is_going && now <= end + LATEST;
            if is_late && reading.runs.insert(key, entry.reading).is_none() {
                reading.stand_ins.push((key.schedule, entry.run.route()));
            }
        } else if entry.run.frequencies().is_empty() {
            let known = reading.runs.entry(key).or_insert(entry.reading);
            if !known.is_served() {
                *known = entry.reading;
            }
        } else if now >= start - 5 * MINUTE {
            let vehicle = if key.start.is_none() { entry.mention.vehicle_id() } else { None };
            if instances.insert((key, vehicle)) {
                reading.repeats.entry((key.schedule, key.trip)).or_default().push(entry.reading);
            }
        }
    }
    for repeats in reading.repeats.values_mut() {
        repeats.sort_by_key(|it| !it.is_served());
    }
}
