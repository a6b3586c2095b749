//! Everything that a rule may look at.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use foldhash::HashSet;

use super::peers::News;
use super::{Habits, Past, Peers};
use crate::diagnose::{Conclusion, OtherVersion};
use crate::model::{Feed, FeedKind, Poll, Redactor, Settings, Time, fingerprint};
use crate::realtime::wire::{FeedEntity, filled};
use crate::realtime::{Snapshot, Undecodable, posix_stamp};
use crate::resolve::{Coverage, Mention, Resolver, Service};
use crate::rules::Need;
use crate::schedule::{Schedule, Table};

/// A poll and its circumstances.
pub struct Setting<'a> {
    pub feed: &'a Feed,
    pub poll: &'a Poll,
    /// Absent when the fetch failed.
    pub snapshot: Option<Result<Snapshot, Undecodable>>,
    pub resolver: &'a Resolver,
    /// Why there is no schedule to judge against, if there is none.
    pub schedule_gap: Option<&'static str>,
    pub schedule_loading: bool,
    pub has_schedule_feed: bool,
    pub versions: &'a [OtherVersion<'a>],
    /// Absent without a timetable.
    pub service: Option<Service>,
    pub habits: &'a Habits,
    /// Whether the agency has other feeds of this kind, among which its routes are split.
    pub has_siblings: bool,
    /// Many hosts began to fail when this one did.
    pub network_down: bool,
    /// How far other clocks are ahead of ours, when ours seems to be the wrong one.
    pub clock_error: Option<i64>,
    /// A single check, with no history and no next poll.
    pub one_off: bool,
    /// How many trips to audit; all if absent.
    pub sample: Option<usize>,
    pub secrets: &'a Redactor,
}

impl Setting<'_> {
    pub fn now(&self) -> Time {
        self.poll.at
    }

    pub fn settings(&self) -> &Settings {
        &self.feed.settings
    }

    pub fn schedules(&self) -> &[Arc<Schedule>] {
        &self.resolver.schedules
    }

    pub fn minimum(&self) -> usize {
        self.service.map_or(self.settings().minimum_trips as usize, |service| service.minimum)
    }

    pub fn out_of_service(&self) -> bool {
        self.service.is_some_and(|service| !service.in_service)
    }
}

/// What the age of a snapshot was measured from.
#[derive(Clone, Copy, PartialEq)]
pub enum AgeBasis {
    Header,
    NewestEntity,
    LastChange,
}

/// A snapshot in its setting.
pub struct Scene<'a> {
    setting: &'a Setting<'a>,
    pub snapshot: &'a Snapshot,
    pub mentions: &'a [Mention<'a>],
    pub past: &'a Past,
    pub peers: &'a Peers,
    pub header_time: Option<i64>,
    /// In seconds; negative when the feed's clock is ahead.
    pub age: Option<(i64, AgeBasis)>,
    pub coverage: Option<Coverage>,
    pub content: u64,
    /// The audited trips that have times, and those whose times are all long past.
    pub(in crate::rules) timed_trips: std::cell::Cell<(usize, usize)>,
    /// The diagnosis made for this snapshot, with the fingerprint of the ids that it is about.
    pub(in crate::rules) conclusion: RefCell<Option<(u64, Conclusion)>>,
    checked_ids: OnceCell<usize>,
    own_news: OnceCell<News>,
    defined: OnceCell<[HashSet<&'a [u8]>; 2]>,
}

impl<'a> std::ops::Deref for Scene<'a> {
    type Target = Setting<'a>;
    fn deref(&self) -> &Setting<'a> {
        self.setting
    }
}

impl<'a> Scene<'a> {
    pub(super) fn new(
        setting: &'a Setting<'a>,
        snapshot: &'a Snapshot,
        body: &[u8],
        mentions: &'a [Mention<'a>],
        past: &'a Past,
        peers: &'a Peers,
    ) -> Self {
        let now = setting.now().unix();
        let content = fingerprint(body);
        let header_time = snapshot.header.as_ref().and_then(|header| posix_stamp(header.timestamp));
        // Some feeds stamp vehicles that have yet to start with their coming departure.
        let entity_times = mentions.iter().filter_map(|mention| posix_stamp(mention.timestamp()));
        let newest = || entity_times.filter(|time| *time <= now + 60).max();
        let dated = (header_time.map(|time| (time, AgeBasis::Header)))
            .or_else(|| Some((newest()?, AgeBasis::NewestEntity)))
            .or_else(|| Some((past.unchanged_since(content, setting.now())?.unix(), AgeBasis::LastChange)));
        let mut scene = Self {
            setting,
            snapshot,
            mentions,
            past,
            peers,
            header_time,
            age: dated.map(|(time, basis)| (now - time, basis)),
            coverage: None,
            content,
            timed_trips: Default::default(),
            conclusion: RefCell::default(),
            checked_ids: OnceCell::new(),
            own_news: OnceCell::new(),
            defined: OnceCell::new(),
        };
        if setting.feed.kind.carries_trips() && setting.service.is_some() && !scene.is_partial_by_design() {
            scene.coverage = Some(Coverage::measure(setting.schedules(), mentions, setting.now()));
        }
        scene
    }

    /// Whether leaving out a running trip is normal for this feed.
    pub fn is_partial_by_design(&self) -> bool {
        self.settings().only_deviations
            || self.snapshot.header.as_ref().is_some_and(|it| it.is_differential())
    }

    pub fn stale_after(&self) -> i64 {
        i64::try_from(self.settings().stale_after.as_secs()).unwrap_or(i64::MAX)
    }

    pub fn is_old(&self) -> bool {
        self.feed.kind != FeedKind::Alerts && self.age.is_some_and(|(age, _)| age > self.stale_after())
    }

    pub fn entities(&self) -> impl Iterator<Item = &'a FeedEntity> + use<'a> {
        self.snapshot.entities.iter().map(|entity| &entity.message)
    }

    /// A set with room for one item from each mention, so that it need not grow.
    pub(in crate::rules) fn set_of<T: std::hash::Hash + Eq>(
        &self,
        items: impl Iterator<Item = T>,
    ) -> HashSet<T> {
        let mut set = HashSet::with_capacity_and_hasher(self.mentions.len(), Default::default());
        set.extend(items);
        set
    }

    /// How many distinct ids must be in trips.txt.
    pub fn checked_ids(&self) -> usize {
        *self
            .checked_ids
            .get_or_init(|| self.set_of(self.mentions.iter().filter_map(Mention::checked_id)).len())
    }

    /// How many entities are of the kind that the feed's key promises.
    pub fn entities_of_kind(&self) -> usize {
        match self.feed.kind {
            FeedKind::TripUpdates => self.mentions.iter().filter(|it| it.update.is_some()).count(),
            FeedKind::VehiclePositions => self.mentions.iter().filter(|it| it.position.is_some()).count(),
            _ => self.entities().filter(|entity| entity.alert.is_some()).count(),
        }
    }

    /// What this snapshot, and recent ones from the agency's other feeds, say that positions must agree with.
    pub(in crate::rules) fn news(&self) -> impl Iterator<Item = &News> {
        let own = self.own_news.get_or_init(|| News::from(self, &Default::default()));
        std::iter::once(own).chain(self.peers.besides(self.feed))
    }

    fn defined(&self) -> &[HashSet<&'a [u8]>; 2] {
        self.defined.get_or_init(|| {
            let stops = self.entities().filter_map(|entity| filled(&entity.stop.as_ref()?.stop_id));
            let shapes = self.entities().filter_map(|entity| filled(&entity.shape.as_ref()?.shape_id));
            [stops.collect(), shapes.collect()]
        })
    }

    pub fn scheduled_stop(&self, id: &[u8]) -> Option<&crate::schedule::Stop> {
        self.schedules().iter().find_map(|schedule| Some(schedule.stop(schedule.stop_ids.get(id)?)))
    }

    pub fn is_scheduled_shape(&self, id: &[u8]) -> bool {
        self.schedules().iter().any(|schedule| schedule.shape_ids.get(id).is_some())
    }

    /// Whether the schedule, or a Stop entity in any of the agency's feeds, defines this stop.
    pub fn knows_stop(&self, id: &[u8]) -> bool {
        self.scheduled_stop(id).is_some() || self.defined()[0].contains(id) || self.peers.define_stop(id)
    }

    pub fn knows_shape(&self, id: &[u8]) -> bool {
        self.is_scheduled_shape(id) || self.defined()[1].contains(id)
    }

    pub fn knows_route(&self, id: &[u8]) -> bool {
        self.schedules().iter().any(|schedule| schedule.route_ids.get(id).is_some())
    }

    pub fn knows_trip(&self, id: &[u8]) -> bool {
        self.resolver.trips_named(id).next().is_some()
    }

    /// Why a need is not met, if it is not.
    pub(super) fn lacks(&self, need: Need) -> Option<&'static str> {
        let table = |table: Table, reason| {
            self.schedule_gap.or(self
                .schedules()
                .iter()
                .any(|it| !it.table(table).is_whole())
                .then_some(reason))
        };
        let absent = |table: Table, reason| {
            self.schedule_gap.or(self
                .schedules()
                .iter()
                .all(|it| it.table(table).rows == 0)
                .then_some(reason))
        };
        match need {
            Need::Schedule => self.schedule_gap,
            Need::Routes => table(Table::Routes, "the schedule's routes.txt is missing or partly unreadable"),
            Need::Stops => table(Table::Stops, "the schedule's stops.txt is missing or partly unreadable"),
            Need::StopTimes => absent(Table::StopTimes, "the schedule has no stop_times.txt"),
            Need::Shapes => absent(Table::Shapes, "the schedule has no shapes.txt"),
            Need::Timetable => {
                self.schedule_gap.or_else(|| self.schedules().iter().find_map(|it| it.timetable_gap()))
            }
            Need::Clock => self.clock_error.map(|_| "our own clock is in doubt"),
            Need::Fresh => self.is_old().then_some("the snapshot is too old to say"),
            Need::Past => self.past.is_blank().then_some("it compares successive polls"),
        }
    }
}
