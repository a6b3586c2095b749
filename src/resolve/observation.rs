//! One snapshot, decoded and resolved once. The measures and the rules both read this.

use foldhash::HashSet;

use super::{Mention, Resolver};
use crate::model::{FeedKind, Lasting, Time, fingerprint};
use crate::realtime::wire::{FeedEntity, filled};
use crate::realtime::{Snapshot, posix_stamp};

pub struct Observation<'a> {
    pub at: Time,
    pub snapshot: &'a Snapshot,
    pub mentions: Vec<Mention<'a>>,
    pub header_time: Option<i64>,
    pub content: Content,
    pub age: Option<Age>,
    /// How many distinct ids must be in trips.txt.
    pub checked_ids: usize,
    /// The ids of its Stop and Shape entities.
    pub defined_stops: HashSet<&'a [u8]>,
    pub defined_shapes: HashSet<&'a [u8]>,
}

/// How a feed's bytes have changed from poll to poll.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Content {
    pub fingerprint: Lasting<u64>,
    /// Whether they were ever seen to change. Until then they may be far older than our first sight of them.
    pub has_changed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Age {
    /// Negative when the feed's clock is ahead.
    pub seconds: i64,
    pub basis: AgeBasis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AgeBasis {
    Header,
    Entities,
    LastChange,
}

/// A timestamp no further ahead than this is taken to be right.
const CLOCK_SLACK: i64 = 60;
/// Some producers stamp a trip only when its delay changes, which among this many it soon does.
const FEWEST_STAMPS: usize = 5;

impl<'a> Observation<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        body: &[u8],
        resolver: &'a Resolver,
        before: Option<Content>,
        at: Time,
    ) -> Self {
        let mentions = resolver.mentions(snapshot, at);
        let fingerprint = Lasting::after(before.map(|it| it.fingerprint), fingerprint(body), at);
        let has_changed = before.is_some_and(|it| it.has_changed || it.fingerprint != fingerprint);
        let mut ids = HashSet::with_capacity_and_hasher(mentions.len(), Default::default());
        ids.extend(mentions.iter().filter_map(Mention::checked_id));
        let entities = || snapshot.entities.iter().map(|entity| &entity.message);
        let mut observation = Self {
            at,
            snapshot,
            header_time: snapshot.header.as_ref().and_then(|header| posix_stamp(header.timestamp)),
            content: Content { fingerprint, has_changed },
            age: None,
            checked_ids: ids.len(),
            defined_stops: entities().filter_map(|entity| filled(&entity.stop.as_ref()?.stop_id)).collect(),
            defined_shapes: entities()
                .filter_map(|entity| filled(&entity.shape.as_ref()?.shape_id))
                .collect(),
            mentions,
        };
        observation.age = observation.measure_age(before.is_some());
        observation
    }

    fn measure_age(&self, has_earlier_poll: bool) -> Option<Age> {
        let unchanged = self.at.since(self.content.fingerprint.since).as_secs().cast_signed();
        let by_content = Age { seconds: unchanged, basis: AgeBasis::LastChange };
        match self.stated_age() {
            // Bytes that have not changed are old, whatever a clock that is ahead says.
            Some(stated) if unchanged > stated.seconds.max(0) + CLOCK_SLACK => Some(by_content),
            Some(stated) if unchanged > 0 && stated.seconds < -CLOCK_SLACK => Some(by_content),
            Some(stated) => Some(stated),
            None => has_earlier_poll.then_some(by_content),
        }
    }

    fn stamps(&self) -> impl Iterator<Item = i64> {
        let all = self.mentions.iter().filter_map(|mention| posix_stamp(mention.timestamp()));
        // Some feeds stamp vehicles that have yet to start with their coming departure.
        all.filter(|time| *time <= self.at.unix() + CLOCK_SLACK)
    }

    /// How old the data is for riders. A server may stamp each answer afresh, or by a clock that is ahead, and then
    /// the newest entity tells.
    pub fn data_age_seconds(&self) -> Option<i64> {
        let stated = self.age?.seconds;
        let are_stamped = self.stamps().count() >= self.mentions.len().max(FEWEST_STAMPS);
        let newest = self.stamps().max().map(|time| (self.at.unix() - time).max(0));
        match newest {
            _ if stated < -CLOCK_SLACK => newest,
            Some(newest) if are_stamped && newest > stated + CLOCK_SLACK => Some(newest),
            _ => Some(stated.max(0)),
        }
    }

    fn stated_age(&self) -> Option<Age> {
        let (now, stamps) = (self.at.unix(), || self.stamps());
        let by_entity = |time: i64| Age { seconds: now - time, basis: AgeBasis::Entities };
        let Some(header) = self.header_time else { return stamps().max().map(by_entity) };
        // When most entities are well ahead of the header, it is the header's clock that is wrong.
        let is_newer = |time: &i64| *time > header + CLOCK_SLACK;
        if now - header > CLOCK_SLACK && stamps().filter(is_newer).count() * 2 > stamps().count() {
            return stamps().max().map(by_entity);
        }
        Some(Age { seconds: now - header, basis: AgeBasis::Header })
    }

    pub fn is_older_than(&self, limit: std::time::Duration) -> bool {
        self.age.is_some_and(|age| u64::try_from(age.seconds).is_ok_and(|age| age > limit.as_secs()))
    }

    pub fn is_differential(&self) -> bool {
        self.snapshot.header.as_ref().is_some_and(|header| header.is_differential())
    }

    pub fn entities(&self) -> impl Iterator<Item = &'a FeedEntity> + use<'a> {
        self.snapshot.entities.iter().map(|entity| &entity.message)
    }

    pub fn entities_of(&self, kind: FeedKind) -> usize {
        match kind {
            FeedKind::TripUpdates | FeedKind::VehiclePositions => {
                self.mentions.iter().filter(|mention| mention.kind() == kind).count()
            }
            FeedKind::Alerts | FeedKind::Schedule => self.entities().filter(|it| it.alert.is_some()).count(),
        }
    }
}
