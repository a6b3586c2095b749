//! What one feed's earlier polls left behind, and whose turn it is to be audited.

use std::time::Duration;

use foldhash::HashMap;

use super::{Audit, SnapshotContext};
use crate::diagnose::Conclusion;
use crate::model::geo::Point;
use crate::model::{Lasting, Time, fingerprint};
use crate::realtime::posix_stamp;
use crate::resolve::{Mention, RunKey};

/// A sample is followed for this many polls, so that rules can compare a trip with itself.
const POLLS_PER_SAMPLE: u8 = 3;

#[derive(Default)]
pub struct PollMemory {
    last: Option<PreviousPoll>,
    /// Trips lie on a ring of hashes; the sample is those next after the cursor.
    cursor: u64,
    polls_of_sample: u8,
}

pub(in crate::rules) struct PreviousPoll {
    pub header_time: Lasting<Option<i64>>,
    header_advanced_at: Option<Time>,
    pub content: u64,
    audited_entities: HashMap<u64, AuditedEntity>,
    /// With the fingerprint of the ids that it is about.
    conclusion: Option<(Lasting<u64>, Conclusion)>,
}

/// An audited trip update or position, as it was.
#[derive(Clone, Copy)]
pub(in crate::rules) struct AuditedEntity {
    pub entity_id: u64,
    pub vehicle_id: Option<u64>,
    pub run: Option<RunKey>,
    pub time: Option<i64>,
    pub point: Option<Point>,
    pub sequence: Option<u32>,
}

impl AuditedEntity {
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

impl PreviousPoll {
    pub(super) fn from(context: &SnapshotContext, audited_entities: HashMap<u64, AuditedEntity>) -> Self {
        let (last, now) = (context.past.last.as_ref(), context.now());
        Self {
            header_time: Lasting::after(last.map(|it| it.header_time), context.header_time, now),
            header_advanced_at: context.past.header_advanced_at(context.header_time, now),
            content: context.observation.content.fingerprint.value,
            audited_entities,
            conclusion: context.diagnosed.zip(context.conclusion.clone()),
        }
    }
}

impl PollMemory {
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
            last.audited_entities.clear();
            last.conclusion = None;
        }
    }

    pub(in crate::rules) fn last(&self) -> Option<&PreviousPoll> {
        self.last.as_ref()
    }

    /// When the header's time was last seen to move forwards.
    pub(in crate::rules) fn header_advanced_at(&self, header_time: Option<i64>, now: Time) -> Option<Time> {
        let last = self.last.as_ref()?;
        if header_time? > last.header_time.value? { Some(now) } else { last.header_advanced_at }
    }

    pub(in crate::rules) fn sighting(&self, audit: &Audit) -> Option<&AuditedEntity> {
        self.last.as_ref()?.audited_entities.get(&AuditedEntity::key(audit)?)
    }

    /// The latest diagnosis, if it is about these very ids or is younger than `good_for`.
    pub(super) fn conclusion(
        &self,
        ids: u64,
        now: Time,
        good_for: Duration,
    ) -> Option<&(Lasting<u64>, Conclusion)> {
        let kept = self.last.as_ref()?.conclusion.as_ref();
        kept.filter(|(about, _)| about.value == ids || now.since(about.since) < good_for)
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
        previous_poll: PreviousPoll,
        mentions: &[Mention],
        sample: Option<usize>,
    ) {
        self.last = Some(previous_poll);
        self.polls_of_sample = (self.polls_of_sample + 1) % POLLS_PER_SAMPLE;
        if self.polls_of_sample == 0 && sample.is_some() {
            let farthest = self.choose(mentions, sample).into_iter().map(|mention| self.turn(mention)).max();
            self.cursor = self.cursor.wrapping_add(farthest.unwrap_or(0)).wrapping_add(1);
        }
    }
}
