//! Realtime messages for `Gtfs::town()` at `NOW`: faultless, until a test changes one thing.

use super::*;

pub fn message(at: i64, entities: impl IntoIterator<Item = FeedEntity>) -> FeedMessage {
    let header = FeedHeader {
        gtfs_realtime_version: text("2.0"),
        incrementality: Some(0),
        timestamp: Some(at as u64),
        feed_version: None,
    };
    FeedMessage { header: Some(header), entity: entities.into_iter().collect() }
}

pub fn descriptor(trip: &str) -> TripDescriptor {
    TripDescriptor { trip_id: text(trip), schedule_relationship: Some(0), ..Default::default() }
}

fn bus(trip: &str) -> Option<VehicleDescriptor> {
    Some(VehicleDescriptor { id: text(format!("bus-{trip}")), label: None })
}

pub fn event(time: i64) -> Option<StopTimeEvent> {
    Some(StopTimeEvent { time: Some(time), ..Default::default() })
}

pub fn delay(seconds: i32) -> Option<StopTimeEvent> {
    Some(StopTimeEvent { delay: Some(seconds), ..Default::default() })
}

pub fn entity(id: &str) -> FeedEntity {
    FeedEntity { id: text(id), ..Default::default() }
}

/// Predictions for s4, s5 and s6.
pub fn update(trip: &str) -> FeedEntity {
    let stop = |n: u32| {
        let time = event(NOW + 60 + i64::from(n - 4) * 720);
        StopTimeUpdate {
            stop_sequence: Some(n),
            stop_id: text(format!("s{n}")),
            arrival: time.clone(),
            departure: time,
            schedule_relationship: Some(0),
            ..Default::default()
        }
    };
    let update = TripUpdate {
        trip: Some(descriptor(trip)),
        vehicle: bus(trip),
        timestamp: Some(NOW as u64),
        stop_time_update: (4..=6).map(stop).collect(),
        ..Default::default()
    };
    FeedEntity { trip_update: Some(Box::new(update)), ..entity(&format!("update-{trip}")) }
}

/// On the way to s4.
pub fn vehicle(trip: &str) -> FeedEntity {
    let position =
        Position { latitude: Some(45.039), longitude: Some(-75.0), bearing: Some(0.0), speed: Some(5.0) };
    let vehicle = VehiclePosition {
        trip: Some(descriptor(trip)),
        vehicle: bus(trip),
        timestamp: Some(NOW as u64),
        position: Some(position),
        current_stop_sequence: Some(4),
        ..Default::default()
    };
    FeedEntity { vehicle: Some(Box::new(vehicle)), ..entity(&format!("vehicle-{trip}")) }
}

pub fn words(content: &str) -> Option<TranslatedString> {
    Some(TranslatedString { translation: vec![Translation { text: text(content), language: None }] })
}

/// About route A.
pub fn alert(change: impl FnOnce(&mut Alert)) -> FeedEntity {
    let selector = EntitySelector { route_id: text("A"), ..Default::default() };
    let mut alert = Alert {
        informed_entity: vec![selector],
        header_text: words("Roadworks"),
        description_text: words("Allow more time"),
        ..Default::default()
    };
    change(&mut alert);
    FeedEntity { alert: Some(Box::new(alert)), ..entity("alert") }
}

/// The ids of the town's twenty trips.
pub fn town_trips() -> Vec<String> {
    ["a", "b"].into_iter().flat_map(|route| (0..10).map(move |number| format!("{route}{number}"))).collect()
}

/// Updates for all twenty, under the ids that `rename` makes.
pub fn updates_named(rename: impl Fn(&str) -> String) -> Vec<FeedEntity> {
    town_trips().iter().map(|id| update(&rename(id))).collect()
}

pub fn all_updates() -> Vec<FeedEntity> {
    updates_named(str::to_owned)
}

pub trait Changes: Sized {
    fn with(self, change: impl FnOnce(&mut FeedEntity)) -> FeedEntity;

    fn trip(self, change: impl FnOnce(&mut TripDescriptor)) -> FeedEntity {
        self.with(|it| {
            change(
                it.trip_update
                    .as_mut()
                    .map(|it| &mut it.trip)
                    .or(it.vehicle.as_mut().map(|it| &mut it.trip))
                    .unwrap()
                    .as_mut()
                    .unwrap(),
            )
        })
    }

    fn marked(self, relationship: Relationship) -> FeedEntity {
        self.trip(|it| it.schedule_relationship = Some(relationship as i32))
    }

    fn on(self, date: &str) -> FeedEntity {
        self.trip(|it| it.start_date = text(date))
    }

    fn starting(self, time: &str) -> FeedEntity {
        self.trip(|it| it.start_time = text(time))
    }

    fn body(self, change: impl FnOnce(&mut TripUpdate)) -> FeedEntity {
        self.with(|it| change(it.trip_update.as_mut().unwrap()))
    }

    /// Changes the update for s5.
    fn stop(self, change: impl FnOnce(&mut StopTimeUpdate)) -> FeedEntity {
        self.body(|it| change(&mut it.stop_time_update[1]))
    }

    fn stops(self, change: impl FnMut(&mut StopTimeUpdate)) -> FeedEntity {
        self.body(|it| it.stop_time_update.iter_mut().for_each(change))
    }

    fn properties(self, change: impl FnOnce(&mut TripProperties)) -> FeedEntity {
        self.body(|it| change(it.trip_properties.get_or_insert_default()))
    }

    fn bus(self, change: impl FnOnce(&mut VehiclePosition)) -> FeedEntity {
        self.with(|it| change(it.vehicle.as_mut().unwrap()))
    }

    fn position(self, change: impl FnOnce(&mut Position)) -> FeedEntity {
        self.bus(|it| change(it.position.as_mut().unwrap()))
    }

    fn stamped(self, time: i64) -> FeedEntity {
        self.with(|it| {
            *it.trip_update
                .as_mut()
                .map(|it| &mut it.timestamp)
                .or(it.vehicle.as_mut().map(|it| &mut it.timestamp))
                .unwrap() = Some(time as u64)
        })
    }

    /// Moves its timestamp and predictions from `NOW` to `time`.
    fn at(self, time: i64) -> FeedEntity {
        let shift = |event: &mut Option<StopTimeEvent>| {
            event.iter_mut().flat_map(|it| &mut it.time).for_each(|it| *it += time - NOW)
        };
        self.stamped(time).with(|it| {
            for stop in it.trip_update.iter_mut().flat_map(|it| &mut it.stop_time_update) {
                shift(&mut stop.arrival);
                shift(&mut stop.departure);
            }
        })
    }
}

impl Changes for FeedEntity {
    fn with(mut self, change: impl FnOnce(&mut FeedEntity)) -> FeedEntity {
        change(&mut self);
        self
    }
}
