//! Everything that a rule may look at.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::sibling_feeds::SnapshotGist;
use super::{PollMemory, SiblingFeeds};
use crate::diagnose::{Conclusion, Mismatch, OtherVersion, diagnose};
use crate::measure::{Coverage, Losses, Service};
use crate::model::{
    Cause, Collapse, Feed, FeedKind, Lasting, Poll, Redactor, Settings, Skipped, Time, fingerprint, share,
};
use crate::realtime::wire::FeedEntity;
use crate::realtime::{Snapshot, Undecodable};
use crate::resolve::{Mention, Observation, Resolution, Resolver};
use crate::rules::Need;
use crate::schedule::{Schedule, Table};

/// How a feed's predictions have lately compared with what is usual for it.
#[derive(Default)]
pub enum Accuracy {
    #[default]
    Unknown,
    Usual,
    Collapsed(Collapsed),
}

pub struct Collapsed {
    pub collapse: Collapse,
    pub cause: Cause,
    /// Those whose predictions were mostly wrong, of all that were scored.
    pub wrong_runs: usize,
    pub runs: usize,
}

/// A poll and its circumstances.
pub struct PollContext<'a> {
    pub feed: &'a Feed,
    pub poll: &'a Poll,
    /// Absent when the fetch failed.
    pub decoded: Option<&'a Result<Snapshot, Undecodable>>,
    /// Absent also when it did not decode.
    pub observation: Option<&'a Observation<'a>>,
    pub resolver: &'a Resolver,
    /// Why there is no schedule to judge against, if there is none.
    pub schedule_gap: Option<&'static str>,
    pub schedule_loading: bool,
    pub has_schedule_feed: bool,
    pub versions: &'a [OtherVersion<'a>],
    /// Absent without a timetable.
    pub service: Option<Service>,
    /// Absent also for alerts, and for a feed that does not set out to list every running trip.
    pub losses: Option<&'a Losses>,
    pub accuracy: &'a Accuracy,
    /// Whether the feed has been stale since a time when the agency was in service.
    pub was_stale_in_service: bool,
    /// How far other clocks are ahead of ours, when ours seems to be the wrong one.
    pub clock_error: Option<i64>,
    /// A single check, with no history and no next poll.
    pub one_off: bool,
    /// How many trips to audit; all if absent.
    pub sample: Option<usize>,
    pub secrets: &'a Redactor,
}

impl PollContext<'_> {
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

/// A snapshot in its setting.
pub struct SnapshotContext<'a> {
    setting: &'a PollContext<'a>,
    pub observation: &'a Observation<'a>,
    pub snapshot: &'a Snapshot,
    pub mentions: &'a [Mention<'a>],
    pub header_time: Option<i64>,
    pub past: &'a PollMemory,
    pub sibling_feeds: &'a SiblingFeeds,
    pub coverage: Option<Coverage>,
    /// One mention for each id that the schedule lacks, and why it does.
    pub(in crate::rules) unknown_trips: Vec<&'a Mention<'a>>,
    pub(in crate::rules) conclusion: Option<Conclusion>,
    /// The fingerprint of the ids that the conclusion was drawn from, and when that was.
    pub(super) diagnosed: Option<Lasting<u64>>,
    pub(super) own_gist: SnapshotGist,
}

impl<'a> std::ops::Deref for SnapshotContext<'a> {
    type Target = PollContext<'a>;
    fn deref(&self) -> &PollContext<'a> {
        self.setting
    }
}

impl<'a> SnapshotContext<'a> {
    pub(super) fn new(
        setting: &'a PollContext<'a>,
        observation: &'a Observation<'a>,
        past: &'a PollMemory,
        sibling_feeds: &'a SiblingFeeds,
    ) -> Self {
        let mentions = &observation.mentions;
        let mut context = Self {
            setting,
            observation,
            snapshot: observation.snapshot,
            mentions,
            header_time: observation.header_time,
            past,
            sibling_feeds,
            coverage: setting.losses.map(|_| Coverage::measure(setting.schedules(), mentions, setting.now())),
            unknown_trips: Vec::new(),
            conclusion: None,
            diagnosed: None,
            own_gist: SnapshotGist::of(observation, setting.feed.kind),
        };
        context.unknown_trips =
            context.distinct(|mention| matches!(mention.resolution, Resolution::UnknownId));
        if !context.unknown_trips.is_empty() && context.schedule_gap.is_none() {
            context.diagnose();
        }
        context
    }

    /// Diagnosing reads the whole schedule, so a fault that riders hardly feel keeps its diagnosis for a while.
    fn diagnose(&mut self) {
        let (unknown, now) = (&self.unknown_trips, self.now());
        let ids = fingerprint(unknown.iter().map(|mention| mention.trip_id()).collect::<Vec<_>>());
        let costly = unknown.iter().filter(|mention| !mention.relationship.is_cancelled()).count();
        let is_serious = costly >= self.minimum()
            && share(costly, self.checked_ids()) >= Some(self.settings().trip_threshold / 2.0);
        let good_for = if is_serious { Duration::ZERO } else { Duration::from_mins(10) };
        let (about, mut conclusion) =
            self.past.conclusion(ids, now, good_for).cloned().unwrap_or_else(|| {
                let case = Mismatch {
                    unknown,
                    mentions: self.mentions,
                    resolver: self.resolver,
                    versions: self.versions,
                    now,
                };
                (Lasting { value: ids, since: now }, diagnose(&case))
            });
        conclusion.diagnosis.explains = conclusion.diagnosis.explains.min(unknown.len());
        self.diagnosed = Some(about);
        self.conclusion = Some(conclusion);
    }

    /// One mention for each distinct id among those chosen, sorted by id; one that costs riders, if any does.
    pub(in crate::rules) fn distinct(&self, chosen: impl Fn(&Mention) -> bool) -> Vec<&'a Mention<'a>> {
        let mut mentions: Vec<_> =
            self.mentions.iter().filter(|it| chosen(it) && it.trip_id().is_some()).collect();
        mentions
            .sort_by_key(|mention| (mention.trip_id(), !mention.serves_riders(), mention.update.is_none()));
        mentions.dedup_by_key(|mention| mention.trip_id());
        mentions
    }

    pub fn follows_an_allowed_version(&self, mention: &Mention) -> bool {
        self.versions
            .iter()
            .any(|version| version.may_be_followed(self.now()) && version.holds(mention, self.resolver))
    }

    /// Whether leaving out a running trip is normal for this feed.
    pub fn is_partial_by_design(&self) -> bool {
        self.settings().only_deviations || self.observation.is_differential()
    }

    pub fn stale_after(&self) -> i64 {
        i64::try_from(self.settings().stale_after.as_secs()).unwrap_or(i64::MAX)
    }

    pub fn is_old(&self) -> bool {
        self.feed.kind != FeedKind::Alerts && self.observation.is_older_than(self.settings().stale_after)
    }

    pub fn entities(&self) -> impl Iterator<Item = &'a FeedEntity> + use<'a> {
        self.observation.entities()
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
        self.observation.checked_ids
    }

    /// How many entities are of the kind that the feed's key promises.
    pub fn entities_of_kind(&self) -> usize {
        self.observation.entities_of(self.feed.kind)
    }

    /// What this snapshot, and recent ones from the agency's other feeds, say that positions must agree with.
    pub(in crate::rules) fn gist(&self) -> impl Iterator<Item = &SnapshotGist> {
        std::iter::once(&self.own_gist).chain(self.sibling_feeds.besides(self.feed))
    }

    pub fn scheduled_stop(&self, id: &[u8]) -> Option<&crate::schedule::Stop> {
        self.schedules().iter().find_map(|schedule| Some(schedule.stop(schedule.stop_ids.get(id)?)))
    }

    pub fn is_scheduled_shape(&self, id: &[u8]) -> bool {
        self.schedules().iter().any(|schedule| schedule.shape_ids.get(id).is_some())
    }

    /// Whether the schedule, or a Stop entity in any of the agency's feeds, defines this stop.
    pub fn knows_stop(&self, id: &[u8]) -> bool {
        self.scheduled_stop(id).is_some()
            || self.observation.defined_stops.contains(id)
            || self.sibling_feeds.define_stop(id)
    }

    pub fn knows_shape(&self, id: &[u8]) -> bool {
        self.is_scheduled_shape(id) || self.observation.defined_shapes.contains(id)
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
                let current = || self.schedules().iter().filter(|schedule| schedule.covers(self.now()));
                self.schedule_gap.or_else(|| current().find_map(|schedule| schedule.timetable_gap()))
            }
            Need::Clock => self.clock_error.map(|_| "our own clock is in doubt"),
            Need::Fresh => self.is_old().then_some("the snapshot is too old to say"),
            Need::PreviousPoll => self.past.is_blank().then_some(Skipped::NO_PREVIOUS_POLL),
        }
    }
}
