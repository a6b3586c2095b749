//! A simulated agency's realtime feeds at any instant.

use bytes::Bytes;
use jiff::civil::Date;

use super::city::{City, SECONDS_BETWEEN_STOPS, Trip, chance};
use crate::model::{FeedKind, Time};
use crate::realtime::STOPPED_AT;
use crate::realtime::wire::*;
use crate::schedule::{add_days, format_clock};

/// A run that is under way.
struct Run {
    trip: Trip,
    date: Date,
    /// The Unix time from which its scheduled times count.
    origin: i64,
    /// The call that it is heading for, or standing at.
    next: u32,
    is_standing: bool,
    /// How many stops along its line it is, and its seconds behind the timetable there.
    progress: f64,
    delay: i32,
}

/// The most that a lifelike run loses or gains on its way.
const MOST_DRIFT: i32 = 600;

pub fn text(text: impl Into<String>) -> Text {
    Some(Bytes::from(text.into()))
}

impl City {
    fn runs(&self, now: Time) -> Vec<Run> {
        let (today, last_call) = (now.date_in(&self.zone), self.stops_per_route - 1);
        let mut runs = Vec::new();
        for (date, service) in
            [add_days(today, -1), today].into_iter().filter_map(|date| Some((date, self.service_on(date)?)))
        {
            let origin =
                self.zone.to_timestamp(date.at(12, 0, 0, 0)).map_or(0, |noon| noon.as_second()) - 12 * 3600;
            let clock = (now.unix() - origin) as i32;
            let number_at =
                |clock: i32| (f64::from(clock - self.hours.0 * 3600) / self.headway(service)) as u32;
            let earliest = number_at(clock - last_call as i32 * SECONDS_BETWEEN_STOPS - 400 - MOST_DRIFT)
                .saturating_sub(1);
            for (route, direction) in self.lines() {
                for number in earliest..self.departures_on(service).min(number_at(clock + 120) + 1) {
                    let trip = Trip { route, direction, service, number };
                    runs.extend(self.run(trip, date, origin, clock));
                }
            }
        }
        runs
    }

    /// Drives a trip up to `clock`, in seconds into its service day. Nothing if it is not then under way.
    fn run(&self, trip: Trip, date: Date, origin: i64, clock: i32) -> Option<Run> {
        let first_delay = (chance((&self.code, trip)).powi(3) * 330.0) as i32 - 30;
        let (mut left_at, mut drift, mut traffic) = (self.time_at(trip, 0) + first_delay, 0, 0.0);
        if clock < left_at {
            return None;
        }
        for next in 1..self.stops_per_route {
            let mut dwell = 0;
            if self.is_lifelike {
                let luck = |purpose: u8| chance((&self.code, trip, next, purpose));
                // Some routes are harder to predict than others.
                let unrest = 20.0 + 35.0 * chance((&self.code, trip.route, "unrest"));
                traffic = 0.8 * traffic + (luck(0) - 0.48) * unrest;
                drift = (drift + (traffic as i32).max(-25)).clamp(-90, MOST_DRIFT);
                dwell = if luck(1) < 0.5 { 8 + (luck(2) * 20.0) as i32 } else { 0 };
            }
            let arrives_at = (self.time_at(trip, next) + first_delay + drift).max(left_at + 1);
            if clock < arrives_at + dwell {
                let part = (f64::from(clock - left_at) / f64::from(arrives_at - left_at)).min(1.0);
                let (due_before, due) = (self.time_at(trip, next - 1), self.time_at(trip, next));
                let delay = clock - due_before - (f64::from(due - due_before) * part).round() as i32;
                let (delay, progress) =
                    (if self.is_lifelike { delay } else { first_delay }, f64::from(next - 1) + part);
                return Some(Run {
                    trip,
                    date,
                    origin,
                    next,
                    is_standing: clock >= arrives_at,
                    progress,
                    delay,
                });
            }
            left_at = arrives_at + dwell;
        }
        None
    }

    fn entity(&self, kind: FeedKind, run: &Run, now: Time) -> FeedEntity {
        let Run { trip, delay, next, .. } = *run;
        let time_at = |call| run.origin + i64::from(self.time_at(trip, call) + delay);
        let descriptor = Some(TripDescriptor {
            trip_id: text(self.trip_id(trip)),
            route_id: text(self.route_id(trip.route)),
            direction_id: Some(trip.direction),
            start_time: text(format_clock(self.time_at(trip, 0))),
            start_date: text(run.date.strftime("%Y%m%d").to_string()),
            schedule_relationship: Some(0),
            modified_trip: None,
        });
        let vehicle = Some(VehicleDescriptor { id: text(format!("bus-{}", self.serial(trip))), label: None });
        let timestamp = Some(now.unix().unsigned_abs());
        let mut entity =
            FeedEntity { id: text(format!("{}-{}", kind.key(), self.serial(trip))), ..FeedEntity::default() };
        if kind == FeedKind::TripUpdates {
            let update = |call: u32| {
                let event = Some(StopTimeEvent {
                    delay: Some(delay),
                    time: Some(time_at(call)),
                    scheduled_time: None,
                });
                let stop_id = text(self.stop_id(trip.route, trip.direction, call));
                StopTimeUpdate {
                    stop_sequence: Some(call + 1),
                    stop_id,
                    arrival: event.clone(),
                    departure: event,
                    schedule_relationship: Some(0),
                    ..Default::default()
                }
            };
            let stop_time_update = (next..self.stops_per_route).map(update).collect();
            entity.trip_update = Some(Box::new(TripUpdate {
                trip: descriptor,
                vehicle,
                timestamp,
                stop_time_update,
                ..Default::default()
            }));
        } else {
            let (mut lat, lon) = self.place(trip.route, trip.direction, run.progress);
            if self.is_lifelike {
                // Up to 10 m of noise.
                lat += (chance((trip, now.unix())) - 0.5) * 2e-4;
            }
            entity.vehicle = Some(Box::new(VehiclePosition {
                trip: descriptor,
                vehicle,
                timestamp,
                position: Some(Position {
                    latitude: Some(lat as f32),
                    longitude: Some(lon as f32),
                    bearing: Some(90.0),
                    speed: Some(5.5),
                }),
                current_stop_sequence: Some(next + 1),
                current_status: run.is_standing.then_some(STOPPED_AT),
                stop_id: text(self.stop_id(trip.route, trip.direction, next)),
                ..Default::default()
            }));
        }
        entity
    }

    /// A faultless snapshot. An alerts feed has nothing to say.
    pub fn snapshot(&self, kind: FeedKind, now: Time) -> FeedMessage {
        let header = FeedHeader {
            gtfs_realtime_version: text("2.0"),
            incrementality: Some(0),
            timestamp: Some(now.unix().unsigned_abs()),
            feed_version: None,
        };
        let runs = if kind.carries_trips() { self.runs(now) } else { Vec::new() };
        FeedMessage {
            header: Some(header),
            entity: runs.iter().map(|run| self.entity(kind, run, now)).collect(),
        }
    }
}

impl FeedMessage {
    pub fn descriptors(&mut self) -> impl Iterator<Item = &mut TripDescriptor> {
        self.entity.iter_mut().filter_map(|entity| match (&mut entity.trip_update, &mut entity.vehicle) {
            (Some(update), _) => update.trip.as_mut(),
            (_, Some(vehicle)) => vehicle.trip.as_mut(),
            _ => None,
        })
    }

    /// Puts `prefix` before about `share` of the trip ids, the same ones each time.
    pub fn renamed(mut self, prefix: &str, share: f64) -> Self {
        for descriptor in self.descriptors().filter(|descriptor| chance(&descriptor.trip_id) < share) {
            descriptor.trip_id =
                descriptor.trip_id.as_ref().map(|id| [prefix.as_bytes(), id].concat().into());
        }
        self
    }

    pub fn bytes(&self) -> Bytes {
        prost::Message::encode_to_vec(self).into()
    }
}
