//! A simulated agency's realtime feeds at any instant.

use bytes::Bytes;
use jiff::civil::Date;

use super::city::{City, SECONDS_BETWEEN_STOPS, Trip, chance};
use crate::model::{FeedKind, Time};
use crate::realtime::wire::*;
use crate::schedule::{add_days, format_clock};

/// A run that is under way.
struct Run {
    trip: Trip,
    date: Date,
    /// The Unix time from which its scheduled times count.
    origin: i64,
    delay: i32,
}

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
            let earliest =
                number_at(clock - last_call as i32 * SECONDS_BETWEEN_STOPS - 400).saturating_sub(1);
            for (route, direction) in self.lines() {
                for number in earliest..self.departures_on(service).min(number_at(clock + 120) + 1) {
                    let trip = Trip { route, direction, service, number };
                    let delay = (chance((&self.code, trip)).powi(3) * 330.0) as i32 - 30;
                    if (self.time_at(trip, 0)..self.time_at(trip, last_call)).contains(&(clock - delay)) {
                        runs.push(Run { trip, date, origin, delay });
                    }
                }
            }
        }
        runs
    }

    fn entity(&self, kind: FeedKind, run: &Run, now: Time) -> FeedEntity {
        let Run { trip, delay, .. } = *run;
        let time_at = |call| run.origin + i64::from(self.time_at(trip, call) + delay);
        let next = (1..self.stops_per_route).find(|call| time_at(*call) > now.unix()).unwrap_or(1);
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
            let left = (time_at(next) - now.unix()) as f64 / (time_at(next) - time_at(next - 1)) as f64;
            let (lat, lon) = self.place(trip.route, trip.direction, f64::from(next) - left);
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
