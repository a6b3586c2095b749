//! The trip updates and vehicle positions of a snapshot, each resolved once.

use std::sync::LazyLock;

use super::{Claim, Resolution, Resolver, Run};
use crate::model::text::lossy;
use crate::model::{FeedKind, RouteRef, Time};
use crate::realtime::wire::{TripDescriptor, TripUpdate, VehiclePosition, filled};
use crate::realtime::{Entity, Relationship, Snapshot, vehicle_id};
use crate::schedule::RouteIx;

/// One trip update or one vehicle position.
pub struct Mention<'a> {
    pub entity: &'a Entity,
    /// Exactly one of `update` and `position` is present.
    pub update: Option<&'a TripUpdate>,
    pub position: Option<&'a VehiclePosition>,
    /// Empty where the entity has none.
    pub descriptor: &'a TripDescriptor,
    pub relationship: Relationship,
    pub resolution: Resolution<'a>,
}

static NO_DESCRIPTOR: LazyLock<TripDescriptor> = LazyLock::new(TripDescriptor::default);

fn predicts_a_later_day(entity: &Entity, run: &Run) -> bool {
    let first_time =
        entity.stop_updates().flatten().find_map(|it| it.events().find_map(|event| event.posix_time()));
    first_time.zip(run.span).is_some_and(|(time, (_, end))| time > end + 12 * 3600)
}

impl Resolver {
    pub fn mentions<'a>(&'a self, snapshot: &'a Snapshot, now: Time) -> Vec<Mention<'a>> {
        let clock = self.clock(now);
        let mut mentions = Vec::with_capacity(snapshot.entities.len());
        for entity in snapshot.entities.iter().filter(|entity| !entity.is_deleted()) {
            let update =
                entity.message.trip_update.as_deref().map(|update| (Some(update), None, &update.trip));
            let position =
                entity.message.vehicle.as_deref().map(|position| (None, Some(position), &position.trip));
            for (update, position, descriptor) in update.into_iter().chain(position) {
                let descriptor = descriptor.as_ref().unwrap_or(&NO_DESCRIPTOR);
                let claim = Claim::of(descriptor);
                let mut resolution = self.resolve(descriptor, claim, position.is_some(), &clock);
                if resolution
                    .run()
                    .is_some_and(|run| run.dated_a_day_late && predicts_a_later_day(entity, run))
                {
                    let claim = Claim { is_date_certain: true, ..claim };
                    resolution = self.resolve(descriptor, claim, position.is_some(), &clock);
                }
                let relationship = descriptor.relationship();
                mentions.push(Mention { entity, update, position, descriptor, relationship, resolution });
            }
        }
        mentions
    }
}

impl<'a> Mention<'a> {
    /// The kind of feed that it belongs in.
    pub fn kind(&self) -> FeedKind {
        if self.update.is_some() { FeedKind::TripUpdates } else { FeedKind::VehiclePositions }
    }

    pub fn trip_id(&self) -> Option<&'a [u8]> {
        self.descriptor.named_trip()
    }

    pub fn vehicle_id(&self) -> Option<&'a [u8]> {
        vehicle_id(self.update.map(|it| &it.vehicle).or(self.position.map(|it| &it.vehicle))?)
    }

    pub fn timestamp(&self) -> Option<u64> {
        self.update.and_then(|it| it.timestamp).or(self.position.and_then(|it| it.timestamp))
    }

    pub fn has_descriptor(&self) -> bool {
        *self.descriptor != *NO_DESCRIPTOR
    }

    pub fn run(&self) -> Option<&Run<'a>> {
        self.resolution.run()
    }

    /// The id, if it is one that must be in trips.txt.
    pub fn checked_id(&self) -> Option<&'a [u8]> {
        self.trip_id()
            .filter(|_| !matches!(self.resolution, Resolution::Extra | Resolution::UnknownRelationship))
    }

    /// Whether riders lose a prediction or a position when this cannot be matched.
    pub fn serves_riders(&self) -> bool {
        !self.relationship.is_cancelled() && self.relationship != Relationship::Unscheduled
    }

    /// The route that it names, or that its trip is on, with the position of that schedule.
    pub fn scheduled_route(&self, resolver: &Resolver) -> Option<(usize, RouteIx)> {
        if let Some(run) = self.resolution.trip() {
            return Some((run.key.schedule, run.route()));
        }
        let id = filled(&self.descriptor.route_id)?;
        resolver
            .schedules
            .iter()
            .enumerate()
            .find_map(|(at, schedule)| Some((at, schedule.route_ids.get(id)?)))
    }

    /// Whether it holds a prediction, a position or a cancellation.
    pub fn informs(&self) -> bool {
        let Some(update) = self.update else { return true };

        self.relationship.is_cancelled() || update.delay.is_some() || self.entity.has_data_for_a_stop()
    }

    /// Its route as riders know it, from the schedule where possible.
    pub fn route(&self, resolver: &Resolver) -> Option<RouteRef> {
        if let Some((at, route)) = self.scheduled_route(resolver) {
            return Some(resolver.schedules[at].route_ref(route)).filter(|route| !route.id.is_empty());
        }
        let id = filled(&self.descriptor.route_id)?;
        Some(RouteRef { id: lossy(id).into(), name: lossy(id).into() })
    }

    /// Names it in an example.
    pub fn label(&self) -> String {
        let vehicle = self.vehicle_id().filter(|_| self.position.is_some());
        match (vehicle, self.trip_id()) {
            (Some(vehicle), Some(trip)) => format!("vehicle {} on trip {}", lossy(vehicle), lossy(trip)),
            (Some(vehicle), None) => format!("vehicle {}", lossy(vehicle)),
            (None, Some(trip)) => format!("trip {}", lossy(trip)),
            (None, None) => {
                format!("entity {}", lossy(filled(&self.entity.message.id).unwrap_or(b"without an id")))
            }
        }
    }
}
