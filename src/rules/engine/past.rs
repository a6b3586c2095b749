//! What one feed's earlier polls left behind, and whose turn it is to be audited.

use std::time::Duration;

use foldhash::HashMap;

use super::{Audit, Scene};
use crate::diagnose::Conclusion;
use crate::model::geo::Point;
use crate::model::{Time, fingerprint};
use crate::realtime::posix_stamp;
use crate::resolve::{Mention, RunKey};

/// A sample is followed for this many polls, so that rules can compare a trip with itself.
const POLLS_PER_SAMPLE: u8 = 3;

#[derive(Default)]
pub struct Past {
    last: Option<Recollection>,
    /// Trips lie on a ring of hashes; the sample is those next after the cursor.
    cursor: u64,
    polls_of_sample: u8,
}

/// A value, and since when it has been the same.
#[derive(Clone, Copy)]
pub(in crate::rules) struct Lasting<T> {
    pub value: T,
    pub since: Time,
}

impl<T: PartialEq> Lasting<T> {
    fn after(earlier: Option<Self>, value: T, now: Time) -> Self {
        earlier.filter(|earlier| earlier.value == value).unwrap_or(Self { value, since: now })
    }
}

pub(in crate::rules) struct Recollection {
    pub header_time: Lasting<Option<i64>>,
    pub content: Lasting<u64>,
    pub positions: Lasting<u64>,
    sightings: HashMap<u64, Sighting>,
    conclusion: Option<(Lasting<u64>, Conclusion)>,
}

/// An audited trip update or position, as it was.
#[derive(Clone, Copy)]
pub(in crate::rules) struct Sighting {
    pub entity_id: u64,
    pub vehicle_id: Option<u64>,
    pub run: Option<RunKey>,
    pub time: Option<i64>,
    pub point: Option<Point>,
    pub sequence: Option<u32>,
}

impl Sighting {
    /// Positions are followed by vehicle, and updates by trip. A trip that repeats is told apart by vehicle.
    fn key(audit: &Audit) -> Option<u64> {
        let repeats = audit.run().is_some_and(|run| !run.frequencies().is_empty());
        Some(match audit.position {
            Some(_) => fingerprint(audit.vehicle_id()?),
            None if repeats => fingerprint((audit.trip_id()?, audit.vehicle_id()?)),
            None => fingerprint((audit.run()?.key, audit.descriptor.modified_trip.is_some())),
        })
    }

    pub(super) fn of(audit: &Audit) -> Option<(u64, Self)> {
        let sighting = Self {
            entity_id: fingerprint(&audit.entity.message.id),
            vehicle_id: audit.vehicle_id().map(fingerprint),
            run: audit.run().map(|run| run.key),
            time: posix_stamp(audit.timestamp()),
            point: audit.position.and_then(|it| it.position.as_ref()?.point()),
            sequence: audit.position.and_then(|it| it.current_stop_sequence),
        };
        Some((Self::key(audit)?, sighting))
    }
}

impl Recollection {
    pub(super) fn from(scene: &Scene, sightings: HashMap<u64, Sighting>) -> Self {
        let (last, now) = (scene.past.last.as_ref(), scene.now());
        let kept = last.and_then(|last| last.conclusion.clone());
        let made =
            scene.conclusion.take().map(|(ids, conclusion)| (Lasting { value: ids, since: now }, conclusion));
        Self {
            header_time: Lasting::after(last.map(|it| it.header_time), scene.header_time, now),
            content: Lasting::after(last.map(|it| it.content), scene.content, now),
            positions: Lasting::after(last.map(|it| it.positions), scene.positions(), now),
            sightings,
            conclusion: made.or(kept),
        }
    }
}

impl Scene<'_> {
    /// A fingerprint of where the vehicles are, in whatever order they are listed.
    pub(in crate::rules) fn positions(&self) -> u64 {
        let points = self.mentions.iter().filter_map(|it| it.position?.position.as_ref()?.point());
        points.map(|point| fingerprint((point.lat.to_bits(), point.lon.to_bits()))).fold(0, u64::wrapping_add)
    }
}

impl Past {
    pub fn starting_at(cursor: u64) -> Self {
        Self { cursor, ..Self::default() }
    }

    pub fn is_blank(&self) -> bool {
        self.last.is_none()
    }

    pub fn forget(&mut self) {
        self.last = None;
    }

    /// Drops what refers to the schedule, which has changed.
    pub fn forget_runs(&mut self) {
        if let Some(last) = &mut self.last {
            last.sightings.clear();
            last.conclusion = None;
        }
    }

    pub(in crate::rules) fn last(&self) -> Option<&Recollection> {
        self.last.as_ref()
    }

    /// When the content last changed. Unknown on a first poll.
    pub(super) fn unchanged_since(&self, content: u64, now: Time) -> Option<Time> {
        Some(Lasting::after(Some(self.last.as_ref()?.content), content, now).since)
    }

    pub(in crate::rules) fn sighting(&self, audit: &Audit) -> Option<&Sighting> {
        self.last.as_ref()?.sightings.get(&Sighting::key(audit)?)
    }

    /// The latest diagnosis, if it is about these very ids or is younger than `good_for`.
    pub(in crate::rules) fn conclusion(
        &self,
        ids: u64,
        now: Time,
        good_for: Duration,
    ) -> Option<&Conclusion> {
        let (about, conclusion) = self.last.as_ref()?.conclusion.as_ref()?;
        (about.value == ids || now.since(about.since) < good_for).then_some(conclusion)
    }

    fn turn(&self, mention: &Mention) -> u64 {
        let name = mention.trip_id().or(mention.vehicle_id()).or(mention.entity.message.id.as_deref());
        fingerprint((name, mention.descriptor.named_time())).wrapping_sub(self.cursor)
    }

    pub(super) fn choose<'a>(
        &self,
        mentions: &'a [Mention<'a>],
        sample: Option<usize>,
    ) -> Vec<&'a Mention<'a>> {
        let Some(size) = sample.filter(|size| *size < mentions.len()) else {
            return mentions.iter().collect();
        };
        let mut queue: Vec<_> =
            mentions.iter().enumerate().map(|(at, mention)| (self.turn(mention), at)).collect();
        queue.select_nth_unstable(size);
        queue[..size].iter().map(|(_, at)| &mentions[*at]).collect()
    }

    pub(super) fn remember(
        &mut self,
        recollection: Recollection,
        mentions: &[Mention],
        sample: Option<usize>,
    ) {
        self.last = Some(recollection);
        self.polls_of_sample = (self.polls_of_sample + 1) % POLLS_PER_SAMPLE;
        if self.polls_of_sample == 0 && sample.is_some() {
            let farthest = self.choose(mentions, sample).into_iter().map(|mention| self.turn(mention)).max();
            self.cursor = self.cursor.wrapping_add(farthest.unwrap_or(0)).wrapping_add(1);
        }
    }
}
