//! Each run: its state, its vehicle, and its stops.

use itertools::Itertools;
use jiff::civil::Date;
use serde::Serialize;

use super::pairing::{Pair, run_on};
use super::query::{Subject, has_vehicle};
use super::scene::{Said, Scene};
use crate::measure::{CallStatus, Fate, TimedCall, timed_calls};
use crate::model::geo::Point;
use crate::model::{FeedKind, Reason, Time};
use crate::realtime::posix_stamp;
use crate::realtime::wire::filled;
use crate::resolve::RunKey;
use crate::schedule::TripIx;

/// With only positions to go by, a vehicle this long past the end of its run has left it.
const LATEST_VEHICLE: i64 = 90 * 60;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunState {
    Served,
    Cancelled,
    NotStarted,
    Finished,
    /// On this day.
    NotRunning,
    OnBooking,
    #[serde(untagged)]
    Lost(Reason),
}

impl std::fmt::Display for RunState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl RunState {
    pub fn is_lost(self) -> bool {
        matches!(self, Self::Lost(_))
    }

    /// Where its name does not say enough.
    pub fn meaning(self) -> Option<&'static str> {
        Some(match self {
            Self::Served | Self::Cancelled | Self::Finished => return None,
            Self::NotStarted => "it has yet to start, and the feed has nothing on it",
            Self::NotRunning => "the calendar gives the trip no run today",
            Self::OnBooking => "it only runs when someone has booked it",
            Self::Lost(Reason::NoFeed) => "the feed could not be fetched or read",
            Self::Lost(Reason::Stale) => "what the feed says of it is out of date",
            Self::Lost(Reason::Frozen) => "its vehicle has not moved at all, under fresh timestamps",
            Self::Lost(Reason::Unmatched) => {
                "it is not in the feed, which has a trip that matches no run in its place"
            }
            Self::Lost(Reason::UnknownStops) => "its predictions are for stops that cannot be found on it",
            Self::Lost(Reason::ImpossiblePlace) => "its vehicle is at an impossible place",
            Self::Lost(Reason::WholeHours) => "its predictions are out by whole hours",
            Self::Lost(Reason::WronglyCancelled) => "it is cancelled, but its vehicle is moving along it",
            Self::Lost(Reason::Timetable) => "its predictions only repeat the timetable",
            Self::Lost(Reason::NoData) => "the feed lists it with nothing usable",
            Self::Lost(Reason::Absent) => "the feed does not list it",
        })
    }
}

#[derive(Serialize)]
pub struct InspectedRun {
    pub trip_id: String,
    pub route_id: String,
    pub route_name: String,
    pub direction_id: Option<u8>,
    pub service_date: Date,
    /// By the timetable.
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
    /// The name of its last stop.
    pub destination: Option<String>,
    pub state: RunState,
    /// Whether it is under way by the timetable, and riders are waiting for it.
    #[serde(rename = "expected")]
    pub is_expected: bool,
    /// At its next stop.
    pub delay_seconds: Option<i64>,
    pub next_stop: Option<String>,
    pub vehicle: Option<String>,
    pub position: Option<Whereabouts>,
    pub stops: Vec<StopCall>,
    #[serde(skip)]
    pub(super) key: RunKey,
}

#[derive(Serialize)]
pub struct Whereabouts {
    pub latitude: f32,
    pub longitude: f32,
    pub bearing: Option<f32>,
    pub age_seconds: Option<i64>,
}

#[derive(Serialize)]
pub struct StopCall {
    pub stop_id: Option<String>,
    pub name: Option<String>,
    pub stop_sequence: Option<u32>,
    /// Of the departure; at the last stop, of the arrival.
    pub scheduled: Option<Time>,
    pub predicted: Option<Time>,
    pub delay_seconds: Option<i64>,
    pub status: CallStatus,
    #[serde(skip)]
    pub place: Option<Point>,
}

/// The first stop that the feed has the vehicle still to leave.
fn next_call(calls: &[TimedCall], now: i64) -> Option<&TimedCall> {
    calls
        .iter()
        .find(|call| call.status != CallStatus::NotOnTrip && call.predicted.is_some_and(|time| time >= now))
}

impl<'a> Scene<'a> {
    /// In order of route and start.
    pub fn runs(&self, subject: &Subject) -> Vec<InspectedRun> {
        let mut pairs = self.pairs(subject);
        match subject {
            Subject::Trip { trips, .. } => {
                let spoken_of = |pair: &Pair| pair.fate.is_some() || pair.update.or(pair.position).is_some();
                if pairs.iter().any(spoken_of) {
                    pairs.retain(spoken_of);
                } else {
                    return self.nearest_run(pairs, trips).into_iter().collect();
                }
            }
            Subject::Vehicle(name) => pairs.retain(|pair| {
                [pair.update, pair.position].iter().flatten().any(|it| has_vehicle(it.mention, name))
            }),
            Subject::Network | Subject::Route { .. } => {
                pairs.retain(|pair| pair.fate.is_some() || pair.said(self.kind).is_some())
            }
            Subject::Stop { .. } => {}
        }
        let mut runs = pairs.iter().map(|pair| self.run(pair)).collect_vec();
        if matches!(subject, Subject::Network | Subject::Route { .. }) {
            let now = self.main.at;
            let is_going = |run: &InspectedRun| {
                let has_begun = run.starts_at.is_none_or(|start| start <= now);
                let is_due = run.ends_at.is_none_or(|end| now.whole_seconds() <= end);
                has_begun && (is_due || run.state == RunState::Served)
            };
            runs.retain(is_going);
        }
        runs.sort_by_cached_key(|run| {
            (run.route_name.len(), run.route_name.clone(), run.direction_id, run.starts_at, run.key)
        });
        runs
    }

    /// Of a trip that is not under way: its run today, else the nearest, else its timetable as if it ran.
    fn nearest_run(&self, pairs: Vec<Pair<'a>>, trips: &[(usize, TripIx)]) -> Option<InspectedRun> {
        let (at, trip) = *trips.first()?;
        let schedule = &self.main.resolver.schedules[at];
        let today = schedule.today(self.main.at);
        let distance = |pair: &&Pair| {
            (pair.run.key.date != today, pair.run.span.map(|(start, _)| start.abs_diff(self.now())))
        };
        if let Some(pair) = pairs.iter().min_by_key(distance) {
            return Some(self.run(pair));
        }
        let run = run_on(at, schedule, today, schedule.origin(today), schedule.runs_of(trip).next()?);
        Some(InspectedRun { state: RunState::NotRunning, ..self.run(&Pair::bare(run)) })
    }

    fn run(&self, pair: &Pair) -> InspectedRun {
        let run = &pair.run;
        let update = pair.update.map(|said| said.mention).filter(|it| !it.relationship.is_cancelled());
        let (calls, route) = (
            timed_calls(run, update, &|id| self.defined_stops.contains(id)),
            run.schedule.route_ref(run.route()),
        );
        let vehicle =
            [pair.position, pair.update].into_iter().flatten().find_map(|said| said.mention.vehicle_id());
        // Some feeds of positions name no trips.
        let by_vehicle =
            || self.positions_by_vehicle.get(vehicle?).copied().filter(|it| it.mention.run().is_none());
        let next = next_call(&calls, self.now());
        let last_predicted = || calls.iter().rfind(|call| call.status == CallStatus::Predicted);
        let stops = calls.iter().map(|call| self.stop_call(call, Some(run.key.schedule))).collect_vec();
        InspectedRun {
            trip_id: self.text(run.id()),
            route_id: self.text(route.id.as_bytes()),
            route_name: self.text(route.name.as_bytes()),
            direction_id: run.schedule.trip(run.key.trip).direction,
            service_date: run.key.date,
            starts_at: run.span.map(|(start, _)| Time::from_unix(start)),
            ends_at: run.span.map(|(_, end)| Time::from_unix(end)),
            destination: stops
                .iter()
                .rfind(|it| it.status != CallStatus::NotOnTrip)
                .and_then(|it| it.name.clone()),
            state: self.state(pair, &calls),
            is_expected: pair.fate.is_some_and(|fate| fate != Fate::Cancelled),
            delay_seconds: next.or_else(last_predicted).and_then(|call| call.delay),
            next_stop: next
                .and_then(|call| self.stop_call(call, Some(run.key.schedule)).name)
                .or_else(|| self.stop_ahead(pair)),
            vehicle: vehicle.map(|id| self.text(id)),
            position: pair.position.or_else(by_vehicle).and_then(whereabouts),
            stops,
            key: run.key,
        }
    }

    /// The stop that its position names.
    fn stop_ahead(&self, pair: &Pair) -> Option<String> {
        let (position, schedule) = (pair.position?.mention.position?, pair.run.schedule);
        let by_sequence = || {
            let timetable = pair.run.timetable()?;
            timetable.calls[timetable.position_of(position.current_stop_sequence?)?].stop
        };
        let stop = filled(&position.stop_id).and_then(|id| schedule.stop_ids.get(id)).or_else(by_sequence)?;
        Some(self.text(schedule.stop_name(stop).as_bytes()))
    }

    /// A run that is under way has the state that it was judged to have. The others are only described.
    fn state(&self, pair: &Pair, calls: &[TimedCall]) -> RunState {
        let (now, said) = (self.now(), pair.said(self.kind));
        let (start, end) = pair.run.span.unwrap_or((now, now));
        let is_going = match self.kind {
            FeedKind::TripUpdates => next_call(calls, now).is_some(),
            _ => now <= end + LATEST_VEHICLE,
        };
        match (pair.fate, said) {
            (Some(Fate::Served), _) => RunState::Served,
            (Some(Fate::Cancelled), _) => RunState::Cancelled,
            (Some(Fate::Lost(loss)), _) => RunState::Lost(loss.reason()),
            (None, Some(said)) if said.mention.relationship.is_cancelled() => RunState::Cancelled,
            (None, Some(said)) if is_going && self.is_stale(said) => RunState::Lost(Reason::Stale),
            (None, Some(_)) if is_going => RunState::Served,
            _ if now > end => RunState::Finished,
            _ if pair.run.schedule.runs_on_booking(pair.run.key.trip) => RunState::OnBooking,
            _ if now < start => RunState::NotStarted,
            (None, Some(_)) => RunState::Lost(Reason::NoData),
            (None, None) => RunState::Lost(Reason::Absent),
        }
    }

    pub fn is_stale(&self, said: Said) -> bool {
        let limit = self.agency[said.look.feed].settings.stale_after.as_secs().cast_signed();
        let own_age = posix_stamp(said.mention.timestamp()).map(|stamp| said.look.at.unix() - stamp);
        own_age.max(said.look.age_seconds).is_some_and(|age| age > limit)
    }

    /// `own` is the schedule to look in; with none, the first that has the stop.
    pub fn stop_call(&self, call: &TimedCall, own: Option<usize>) -> StopCall {
        let mut schedules = self.schedules().filter(|(at, _)| own.is_none_or(|own| own == *at));
        let known = schedules
            .find_map(|(_, schedule)| Some((schedule, schedule.stop_ids.get(call.stop_id.as_ref()?)?)));
        StopCall {
            stop_id: call.stop_id.as_ref().map(|id| self.text(id)),
            name: known.map(|(schedule, stop)| self.agency.secrets.redact(&schedule.stop_name(stop))),
            stop_sequence: call.sequence,
            scheduled: call.scheduled.map(Time::from_unix),
            predicted: call.predicted.map(Time::from_unix),
            delay_seconds: call.delay,
            status: call.status,
            place: known.and_then(|(schedule, stop)| schedule.stop(stop).position),
        }
    }
}

pub(super) fn whereabouts(said: Said) -> Option<Whereabouts> {
    let position = said.mention.position?.position.as_ref()?;
    let point = position.point()?;
    Some(Whereabouts {
        latitude: point.lat,
        longitude: point.lon,
        bearing: position.bearing.filter(|bearing| bearing.is_finite()),
        age_seconds: posix_stamp(said.mention.timestamp())
            .map(|stamp| said.look.at.unix() - stamp)
            .or(said.look.age_seconds),
    })
}
