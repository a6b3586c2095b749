//! What an agency's feeds say that the rules for its other feeds need to know.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::Audit;
use crate::model::{Feed, FeedId, FeedKind, Time, fingerprint};
use crate::realtime::wire::filled;
use crate::realtime::{DETOUR, NO_SERVICE, Relationship};
use crate::resolve::{Observation, Run, RunKey};

/// Trip updates older than this say nothing about where vehicles are now.
const UPDATES_GOOD_FOR: Duration = Duration::from_secs(150);

#[derive(Default)]
pub struct SiblingFeeds(Vec<(FeedId, SnapshotGist)>);

/// The gist of one snapshot.
#[derive(Default)]
pub(in crate::rules) struct SnapshotGist {
    /// When its content was true.
    as_of: Time,
    pub from_alerts_feed: bool,
    pub updates: HashMap<RunKey, UpdateFacts>,
    /// Fingerprints of ids from here on.
    detoured: HashSet<u64>,
    suspended: HashSet<u64>,
    pub duplicates: HashSet<u64>,
    pub replaced: HashSet<u64>,
    stops: HashSet<u64>,
}

#[derive(Clone, Copy)]
pub(in crate::rules) struct UpdateFacts {
    pub vehicle: Option<u64>,
    pub mid_run: bool,
    pub next_prediction: Option<NextPrediction>,
}

/// A stop that a trip is predicted not to reach for some minutes.
#[derive(Clone, Copy)]
pub(in crate::rules) struct NextPrediction {
    pub sequence: u32,
    pub time: i64,
}

impl NextPrediction {
    pub const MARGIN: i64 = 300;

    pub(super) fn of(audit: &Audit, now: Time) -> Option<(RunKey, Self)> {
        let (run, timetable) = (audit.run()?, audit.timetable?);
        let ahead =
            |visit| Some((visit, audit.predicted(visit).filter(|time| *time > now.unix() + Self::MARGIN)?));
        let (visit, time) = audit.visits.iter().find_map(ahead)?;
        Some((run.key, Self { sequence: timetable.calls[visit.call?].sequence, time }))
    }
}

fn trip_mark(id: &[u8]) -> u64 {
    fingerprint(("trip", id))
}

fn route_mark(id: &[u8]) -> u64 {
    fingerprint(("route", id))
}

fn marks(run: &Run) -> [u64; 2] {
    [trip_mark(run.id()), route_mark(run.schedule.route_ids.name(run.route()))]
}

impl SnapshotGist {
    pub(super) fn of(observation: &Observation, kind: FeedKind) -> Self {
        let now = observation.at;
        let age = Duration::from_secs(observation.age.map_or(0, |age| age.seconds.max(0).unsigned_abs()));
        let mut gist =
            Self { as_of: now - age, from_alerts_feed: kind == FeedKind::Alerts, ..Self::default() };
        gist.updates.reserve(observation.entities_of(FeedKind::TripUpdates));
        for (mention, update) in observation.mentions.iter().filter_map(|it| Some((it, it.update?))) {
            let properties = update.trip_properties.as_deref();
            let is_replaced = mention.relationship == Relationship::Replacement;
            if is_replaced
                || mention.descriptor.modified_trip.is_some()
                || properties.is_some_and(|it| it.shape_id.is_some())
            {
                gist.detoured.extend(mention.trip_id().map(trip_mark));
            }
            gist.replaced.extend(mention.trip_id().filter(|_| is_replaced).map(fingerprint));
            gist.duplicates.extend(properties.and_then(|it| filled(&it.trip_id)).map(fingerprint));
            if let Some(run) = mention.run().filter(|_| !mention.relationship.is_cancelled()) {
                let vehicle = mention.vehicle_id().map(fingerprint);
                gist.updates.insert(
                    run.key,
                    UpdateFacts { vehicle, mid_run: run.is_mid_run(now), next_prediction: None },
                );
            }
        }
        for entity in observation.entities() {
            gist.stops.extend(entity.stop.as_ref().and_then(|stop| filled(&stop.stop_id)).map(fingerprint));
            let selections = entity.trip_modifications.iter().flat_map(|it| &it.selected_trips);
            gist.detoured.extend(selections.flat_map(|it| &it.trip_ids).map(|id| trip_mark(id)));
            let (alert, marked) = match entity.alert.as_deref() {
                Some(alert) if alert.effect == Some(DETOUR) && alert.is_active_at(now.unix()) => {
                    (alert, &mut gist.detoured)
                }
                Some(alert) if alert.effect == Some(NO_SERVICE) => (alert, &mut gist.suspended),
                _ => continue,
            };
            for selector in &alert.informed_entity {
                let trip = selector.trip.as_deref();
                let route = filled(&selector.route_id).or(trip.and_then(|trip| filled(&trip.route_id)));
                marked
                    .extend(trip.and_then(|trip| trip.named_trip()).map(trip_mark).or(route.map(route_mark)));
            }
        }
        gist
    }

    pub(super) fn with_next_predictions(
        mut self,
        next_predictions: &HashMap<RunKey, NextPrediction>,
    ) -> Self {
        for (run, next_prediction) in next_predictions {
            self.updates.entry(*run).and_modify(|facts| facts.next_prediction = Some(*next_prediction));
        }
        self
    }

    pub fn has_recent_updates(&self, now: Time) -> bool {
        !self.updates.is_empty() && now.since(self.as_of) <= UPDATES_GOOD_FOR
    }

    pub fn detours(&self, run: &Run) -> bool {
        !self.detoured.is_empty() && marks(run).iter().any(|mark| self.detoured.contains(mark))
    }

    pub fn suspends(&self, run: &Run) -> bool {
        marks(run).iter().any(|mark| self.suspended.contains(mark))
    }
}

impl SiblingFeeds {
    pub(super) fn record(&mut self, feed: &Feed, gist: SnapshotGist) {
        self.0.retain(|(id, _)| *id != feed.id);
        self.0.push((feed.id.clone(), gist));
    }

    pub(super) fn besides(&self, feed: &Feed) -> impl Iterator<Item = &SnapshotGist> {
        self.0.iter().filter(|(id, _)| *id != feed.id).map(|(_, gist)| gist)
    }

    pub fn define_stop(&self, id: &[u8]) -> bool {
        self.0.iter().any(|(_, gist)| gist.stops.contains(&fingerprint(id)))
    }

    /// Drops what refers to the schedule, which has changed.
    pub fn forget_runs(&mut self) {
        self.0.iter_mut().for_each(|(_, gist)| gist.updates.clear());
    }
}
