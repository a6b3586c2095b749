//! From a trip descriptor to a dated run, or to the reason why there is none.

mod dating;
mod mention;
mod observation;
mod stray;

use std::sync::Arc;

use itertools::Itertools;
use jiff::civil::Date;

use dating::Claim;
pub use dating::Clock;
pub use mention::Mention;
pub use observation::{Age, AgeBasis, Content, Observation};
pub use stray::Footing;

use crate::model::{Rewrite, Time, fingerprint};
use crate::realtime::Relationship;
use crate::realtime::wire::{TripDescriptor, filled};
use crate::schedule::{Frequency, RouteIx, Schedule, Timetable, TripIx};

/// One trip on one service date.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    pub schedule: &'a Schedule,
    pub key: RunKey,
    /// The feed gave the calendar date of an after-midnight run in place of its service date.
    pub dated_a_day_late: bool,
    /// First departure and last arrival in Unix time, where the schedule says.
    pub span: Option<(i64, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunKey {
    /// The position of its schedule among the agency's.
    pub schedule: usize,
    pub trip: TripIx,
    pub date: Date,
    /// For a trip with frequencies.
    pub start: Option<i32>,
}

/// In one write, because every run is hashed several times on every poll.
impl std::hash::Hash for RunKey {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        let day = i32::from(self.date.year()) * 512
            + i32::from(self.date.month()) * 32
            + i32::from(self.date.day());
        let parts = [self.schedule as u32, self.trip.into(), day as u32, self.start.unwrap_or(-1) as u32];
        state.write_u128(parts.into_iter().fold(0, |packed, part| packed << 32 | u128::from(part)));
    }
}

impl<'a> Run<'a> {
    pub fn id(&self) -> &'a [u8] {
        self.schedule.trip_ids.name(self.key.trip)
    }

    pub fn route(&self) -> RouteIx {
        self.schedule.trip(self.key.trip).route
    }

    pub fn is_on_route(&self, id: &[u8]) -> bool {
        self.schedule.route_ids.get(id) == Some(self.route())
    }

    pub fn timetable(&self) -> Option<Timetable<'a>> {
        self.schedule.timetable(self.key.trip)
    }

    pub fn frequencies(&self) -> &'a [Frequency] {
        self.schedule.frequencies(self.key.trip)
    }

    /// A trip with exact_times 0, which keeps a headway and has no timetable to be late against.
    pub fn keeps_headway(&self) -> bool {
        let windows = self.frequencies();
        !windows.is_empty() && windows.iter().all(|window| !window.exact)
    }

    /// Far enough from both ends that no layover or handover explains an oddity.
    pub fn is_mid_run(&self, now: Time) -> bool {
        self.span.is_some_and(|(start, end)| (start + 300..end - 300).contains(&now.unix()))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Resolution<'a> {
    Run(Run<'a>),
    /// The trip exists, but has no run on that date.
    NotRunning(Run<'a>),
    /// The original that a DUPLICATED trip copies, which need not run that day.
    Original(Run<'a>),
    /// Not in the schedule by design: ADDED, NEW, or the position of a duplicate.
    Extra,
    UnknownId,
    /// No id, and several runs fit the route, direction and start.
    Ambiguous,
    /// No id, and no run fits the route, direction and start.
    NoSuchStart,
    /// Too little to name a run, which is legal for a vehicle.
    Partial,
    UnknownRelationship,
    NoSchedule,
}

impl<'a> Resolution<'a> {
    /// The scheduled trip that is named, whether or not it runs.
    pub fn trip(&self) -> Option<&Run<'a>> {
        match self {
            Self::Run(run) | Self::NotRunning(run) | Self::Original(run) => Some(run),
            _ => None,
        }
    }

    pub fn run(&self) -> Option<&Run<'a>> {
        match self {
            Self::Run(run) => Some(run),
            _ => None,
        }
    }
}

/// An agency's schedules as one feed sees them, through its id rewrite.
#[derive(Default)]
pub struct Resolver {
    pub schedules: Vec<Arc<Schedule>>,
    rewrite: Rewrite,
    /// The schedules' trips by the fingerprint of their trimmed ids, sorted.
    aliases: Vec<(u64, usize, TripIx)>,
}

impl Resolver {
    pub fn new(schedules: Vec<Arc<Schedule>>, rewrite: Option<&Rewrite>) -> Self {
        let rewrite = rewrite.cloned().unwrap_or_default();
        let mut aliases = Vec::new();
        for (position, schedule) in schedules.iter().enumerate().filter(|_| !rewrite.schedule.is_empty()) {
            let alias = |(trip, id)| (fingerprint(rewrite.schedule.apply(id)), position, trip);
            aliases.extend(schedule.trip_ids.iter().map(alias));
        }
        aliases.sort_unstable();
        Self { schedules, rewrite, aliases }
    }

    /// A realtime id as the schedule would spell it.
    pub fn rewritten<'i>(&self, id: &'i [u8]) -> &'i [u8] {
        self.rewrite.realtime.apply(id)
    }

    /// The trips that a realtime id can mean, each with the position of its schedule.
    pub fn trips_named(&self, id: &[u8]) -> impl Iterator<Item = (usize, TripIx)> {
        let id = self.rewritten(id);
        let exact =
            self.schedules.iter().enumerate().filter_map(move |(at, it)| Some((at, it.trip_ids.get(id)?)));
        let wanted = if self.aliases.is_empty() { 0 } else { fingerprint(id) };
        let from = self.aliases.partition_point(|alias| alias.0 < wanted);
        exact.chain(
            self.aliases[from..].iter().take_while(move |alias| alias.0 == wanted).map(|it| (it.1, it.2)),
        )
    }

    fn resolve(
        &self,
        descriptor: &TripDescriptor,
        claim: Claim,
        in_position: bool,
        clock: &Clock,
    ) -> Resolution<'_> {
        match descriptor.relationship() {
            Relationship::Unknown => return Resolution::UnknownRelationship,
            Relationship::Added | Relationship::New => return Resolution::Extra,
            Relationship::Duplicated if in_position => return Resolution::Extra,
            _ if self.schedules.is_empty() => return Resolution::NoSchedule,
            _ => {}
        }
        let Some(id) = descriptor.named_trip() else { return self.resolve_by_start(descriptor, clock) };
        let on_named_route = |run: &Run| filled(&descriptor.route_id).is_some_and(|id| run.is_on_route(id));
        let candidates =
            self.trips_named(id).map(|(at, trip)| clock.date(&self.schedules[at], at, trip, claim));
        let rank =
            |(run, runs): &(Run, bool)| (!on_named_route(run), !runs, dating::distance(run.span, clock.now));
        match candidates.reduce(|best, next| if rank(&next) < rank(&best) { next } else { best }) {
            None => Resolution::UnknownId,
            Some((run, _)) if descriptor.relationship() == Relationship::Duplicated => {
                Resolution::Original(run)
            }
            Some((run, true)) => Resolution::Run(run),
            Some((run, false)) => Resolution::NotRunning(run),
        }
    }

    /// Resolves by route, direction and start time alone, whatever id the descriptor has.
    pub fn resolve_by_start(&self, descriptor: &TripDescriptor, clock: &Clock) -> Resolution<'_> {
        let claim = Claim::of(descriptor);
        let (Some(route), Some(start)) = (filled(&descriptor.route_id), claim.start) else {
            return Resolution::Partial;
        };
        let mut runs = Vec::new();
        for (at, schedule) in self.schedules.iter().enumerate() {
            let Some(route) = schedule.route_ids.get(route) else { continue };
            let heads_that_way = |trip: &TripIx| {
                let directions = schedule.trip(*trip).direction.zip(descriptor.direction_id);
                directions.is_none_or(|(scheduled, stated)| u32::from(scheduled) == stated)
            };
            // 25:10 is often sent as 01:10, with either date.
            let trips =
                [start, start + 86_400].into_iter().flat_map(|start| schedule.trips_starting(route, start));
            let dated = trips.filter(heads_that_way).map(|trip| clock.date(schedule, at, trip, claim));
            let fits = |run: &Run| {
                let is_as_stated =
                    run.timetable().and_then(|it| it.span()).is_some_and(|span| span.0 == start);
                is_as_stated
                    || !run.frequencies().is_empty()
                    || dating::distance(run.span, clock.now) < 21_600
            };
            runs.extend(dated.filter(|(run, runs)| *runs && fits(run)).map(|(run, _)| run));
        }
        // Runs that share a start time on different days are not rivals.
        let nearest = runs.into_iter().min_set_by_key(|run| dating::distance(run.span, clock.now) / 43_200);
        match nearest.as_slice() {
            [] => Resolution::NoSuchStart,
            [run] => Resolution::Run(*run),
            _ => Resolution::Ambiguous,
        }
    }

    pub fn clock(&self, now: Time) -> Clock {
        Clock::new(&self.schedules, now)
    }
}
