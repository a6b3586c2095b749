//! The ways in which a simulated agency's feed goes wrong.

use feedwatch::demo::chance;

use super::rig::{Answer, down};
use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Status,
    NoAnswer,
    ErrorPage,
    /// The same snapshot again and again.
    Frozen,
    /// The same entities under a fresh header.
    OldEntities,
    Empty,
    /// This share of the trip ids gets a prefix.
    Renamed(f64),
    /// This share of the runs is left out.
    Thinned(f64),
    /// The first so many routes are left out.
    RoutesVanish(u32),
    /// The ids of trips that run at the weekend.
    WrongDay,
    StopsRenumbered,
    NoData,
    /// By these seconds.
    Shifted(i64),
    BareTimetable,
    Cancelled,
    NullIsland,
    AxesSwapped,
    /// Under fresh timestamps.
    VehiclesStandStill,
}

/// Whether a run is among `share` of them, the same ones each time.
pub fn is_among(entity: &FeedEntity, share: f64, salt: &str) -> bool {
    chance((&descriptor_of(entity).trip_id, salt)) < share
}

/// Counting from 1.
pub fn route_number(entity: &FeedEntity) -> u32 {
    let id = String::from_utf8_lossy(descriptor_of(entity).route_id.as_deref().unwrap()).into_owned();
    id.trim_start_matches(char::is_alphabetic).parse().unwrap()
}

pub fn descriptor_of(entity: &FeedEntity) -> &TripDescriptor {
    let of_update = entity.trip_update.as_ref().map(|it| &it.trip);
    of_update.or(entity.vehicle.as_ref().map(|it| &it.trip)).unwrap().as_ref().unwrap()
}

/// Moves every prediction by what `seconds` makes of its delay.
pub fn delayed(entity: FeedEntity, seconds: impl Fn(i32) -> i64) -> FeedEntity {
    entity.stops(|stop| {
        for event in stop.arrival.iter_mut().chain(&mut stop.departure) {
            let by = seconds(event.delay.unwrap());
            event.time = event.time.map(|time| time + by);
            event.delay = event.delay.map(|delay| delay + by as i32);
        }
    })
}

pub fn cancelled(entity: FeedEntity) -> FeedEntity {
    entity.marked(Relationship::Canceled).body(|it| it.stop_time_update.clear())
}

impl Mishap {
    /// What a feed answers at `now` when this began at `since`. `healthy` gives its faultless snapshots.
    pub fn answer(self, healthy: impl Fn(Time) -> FeedMessage, since: Time, now: Time) -> Answer {
        let mut message = healthy(now);
        match self {
            Self::Status => return down(),
            Self::NoAnswer => return Err(FailureKind::Timeout.because("no answer in 10 s")),
            Self::ErrorPage => return Ok("<html>Back soon</html>".into()),
            Self::Frozen => message = healthy(since),
            Self::OldEntities => message.entity = healthy(since).entity,
            Self::VehiclesStandStill => {
                message.entity = healthy(since).entity.into_iter().map(|it| it.stamped(now.unix())).collect();
            }
            Self::WrongDay => {
                let to_saturday = (12 - i64::from(now.in_zone(&day_city(1).zone).weekday() as i8) + 1) % 7;
                let weekend = healthy(Time::from_unix(now.unix() + to_saturday * DAY)).entity;
                let today = |it: FeedEntity| {
                    let it = it.trip(|it| it.start_date = None).stamped(now.unix());
                    it.with(|it| {
                        let stops = it.trip_update.iter_mut().flat_map(|it| &mut it.stop_time_update);
                        let events = stops.flat_map(|it| it.arrival.iter_mut().chain(&mut it.departure));
                        events.flat_map(|it| &mut it.time).for_each(|time| *time -= to_saturday * DAY);
                    })
                };
                message.entity = weekend.into_iter().map(today).collect();
            }
            Self::Renamed(share) => message = message.renamed("avl:", share),
            _ => message.entity = message.entity.into_iter().filter_map(|it| self.spoil(it)).collect(),
        }
        Ok(message.bytes())
    }

    pub fn spoil(self, entity: FeedEntity) -> Option<FeedEntity> {
        Some(match self {
            Self::Empty => return None,
            Self::Thinned(share) if is_among(&entity, share, "thinned") => return None,
            Self::RoutesVanish(count) if route_number(&entity) <= count => return None,
            Self::StopsRenumbered => entity.stops(|stop| {
                stop.stop_sequence = None;
                stop.stop_id = stop.stop_id.as_ref().map(|id| [b"9".as_slice(), id].concat().into());
            }),
            Self::NoData => entity.stops(|stop| {
                stop.arrival = None;
                stop.departure = None;
                stop.schedule_relationship = Some(2);
            }),
            Self::Shifted(seconds) => delayed(entity, |_| seconds),
            Self::BareTimetable => delayed(entity, |delay| -i64::from(delay)).body(|it| it.vehicle = None),
            Self::Cancelled => cancelled(entity),
            Self::NullIsland => entity.position(|it| {
                it.latitude = Some(0.0);
                it.longitude = Some(0.0);
            }),
            Self::AxesSwapped => entity.position(|it| std::mem::swap(&mut it.latitude, &mut it.longitude)),
            _ => entity,
        })
    }
}
