//! Static GTFS in; a compact, immutable index out.

mod archive;
mod calendar;
mod day;
mod ids;
mod load;
mod meter;
mod shapes;
mod stop_times;
mod table;

use std::sync::{Mutex, OnceLock};

use itertools::Itertools;
use jiff::civil::Date;
use jiff::tz::TimeZone;

pub use archive::{Archive, LoadError};
pub use calendar::{Calendar, parse_date};
pub use day::{DayRun, ServiceDay, add_days};
pub use ids::{Ids, RouteIx, ServiceIx, ShapeIx, StopIx, TripIx};
pub use load::{LoadOptions, load};
pub use stop_times::{Call, CallTimes, Timetable, format_clock, parse_clock};
pub use table::{Table, TableReport};

use crate::model::RouteRef;
use crate::model::geo::{Area, Point};
use crate::model::text::{lossy, printable};

/// One loaded version of static GTFS.
pub struct Schedule {
    /// Identifies the content, whatever its packaging.
    pub hash: String,
    /// `feed_version`, a label that publishers often forget to change.
    pub label: Option<String>,
    /// `feed_start_date`.
    pub declared_start: Option<Date>,
    /// `feed_end_date`.
    pub declared_end: Option<Date>,
    /// That of the first agency.
    pub zone: Option<TimeZone>,
    /// The specification allows one zone, but some datasets give each agency its own.
    other_zones: Vec<TimeZone>,
    pub agency_ids: Ids<u32>,
    pub route_ids: Ids<RouteIx>,
    pub stop_ids: Ids<StopIx>,
    pub trip_ids: Ids<TripIx>,
    pub shape_ids: Ids<ShapeIx>,
    pub calendar: Calendar,
    pub area: Option<Area>,
    /// Oddities that cost nothing, such as a repeated id.
    pub notes: Vec<String>,
    tables: [TableReport; Table::ALL.len()],
    routes: Vec<Route>,
    stops: Vec<Stop>,
    stop_names: Ids<u32>,
    trips: Vec<Trip>,
    /// Sorted by trip.
    frequencies: Vec<Frequency>,
    timetables: stop_times::Timetables,
    shapes: Vec<Box<[Point]>>,
    days: Mutex<day::Cache>,
    /// Sorted by route and first departure; built when a feed first names a trip that way.
    by_start: OnceLock<Vec<TripIx>>,
    stops_by_route: OnceLock<Vec<(RouteIx, Vec<StopIx>)>>,
}

#[derive(Clone, Debug, Default)]
pub struct Route {
    /// The short name, or else the long one.
    pub name: Box<str>,
    pub long_name: Box<str>,
    pub route_type: Option<u16>,
    /// Absent where routes.txt does not say, as it need not with one agency.
    pub agency: Option<u32>,
    /// Its place in `other_zones`, unless it keeps the schedule's own.
    other_zone: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stop {
    name: Option<u32>,
    pub position: Option<Point>,
    pub parent: Option<StopIx>,
    /// A station, entrance or node: somewhere that no vehicle stops.
    pub is_structure: bool,
    /// False for an id that only other rows mention.
    pub listed: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Trip {
    pub route: RouteIx,
    /// Absent when trips.txt does not say, or says two things.
    pub service: Option<ServiceIx>,
    pub shape: Option<ShapeIx>,
    /// Equal for trips that one vehicle runs in turn.
    pub block: Option<std::num::NonZeroU32>,
    pub direction: Option<u8>,
}

/// A window in which a trip repeats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frequency {
    pub trip: TripIx,
    pub start: i32,
    pub end: i32,
    /// Above zero.
    pub headway: i32,
    pub exact: bool,
}

impl Frequency {
    /// Whether a run can start at this time: on the grid, or anywhere in a window without exact times.
    pub fn admits(&self, time: i32) -> bool {
        (self.start..self.end).contains(&time) && (!self.exact || (time - self.start) % self.headway == 0)
    }
}

impl Schedule {
    pub fn trip(&self, trip: TripIx) -> &Trip {
        &self.trips[trip.index()]
    }

    pub fn trips(&self) -> impl Iterator<Item = (TripIx, &Trip)> {
        self.trips.iter().enumerate().map(|(index, trip)| (TripIx::from(index as u32), trip))
    }

    pub fn route(&self, route: RouteIx) -> &Route {
        &self.routes[route.index()]
    }

    pub fn route_ref(&self, route: RouteIx) -> RouteRef {
        let id = lossy(self.route_ids.name(route)).into_owned();
        let name = &self.route(route).name;
        RouteRef { name: if name.is_empty() { id.clone() } else { name.to_string() }, id }
    }

    pub fn stop(&self, stop: StopIx) -> &Stop {
        &self.stops[stop.index()]
    }

    /// What riders call it, or else its id.
    pub fn stop_name(&self, stop: StopIx) -> String {
        let name = self.stop(stop).name.map_or(self.stop_ids.name(stop), |name| self.stop_names.name(name));
        printable(&lossy(name), 80)
    }

    /// Whether two stops are the same, or belong to one station.
    pub fn same_place(&self, a: StopIx, b: StopIx) -> bool {
        a == b || self.stop(a).parent.unwrap_or(a) == self.stop(b).parent.unwrap_or(b)
    }

    /// Absent when the trip has no stop times, or some of them could not be read.
    pub fn timetable(&self, trip: TripIx) -> Option<Timetable<'_>> {
        self.timetables.get(trip)
    }

    /// Flex, or no stop with regular pickup: nobody waits for it without having booked.
    pub fn runs_on_booking(&self, trip: TripIx) -> bool {
        self.timetables.runs_on_booking(trip)
    }

    pub fn frequencies(&self, trip: TripIx) -> &[Frequency] {
        let from = self.frequencies.partition_point(|frequency| frequency.trip < trip);
        let length = self.frequencies[from..].partition_point(|frequency| frequency.trip == trip);
        &self.frequencies[from..from + length]
    }

    /// The trips of a route that have a departure at `start`, on whichever days they run.
    pub fn trips_starting(&self, route: RouteIx, start: i32) -> impl Iterator<Item = TripIx> {
        // Trips with frequencies sort first within their route, as they have no one start.
        let key = |trip: &TripIx| {
            let first =
                self.timetable(*trip).and_then(|timetable| timetable.span()).map_or(i32::MAX, |span| span.0);
            (self.trip(*trip).route, self.frequencies(*trip).is_empty().then_some(first))
        };
        let sorted = self.by_start.get_or_init(|| {
            let mut trips: Vec<_> = self.trips().map(|(trip, _)| trip).collect();
            trips.sort_by_cached_key(key);
            trips
        });
        let with_key = move |wanted| {
            let from = sorted.partition_point(|trip| key(trip) < wanted);
            sorted[from..].iter().copied().take_while(move |trip| key(trip) == wanted)
        };
        let repeating = with_key((route, None))
            .filter(move |trip| self.frequencies(*trip).iter().any(|it| it.admits(start)));
        with_key((route, Some(start))).chain(repeating)
    }

    /// The stops that each route serves; built when an alert first lists several stops.
    pub fn stops_by_route(&self) -> &[(RouteIx, Vec<StopIx>)] {
        self.stops_by_route.get_or_init(|| {
            let timetables =
                self.trips().filter_map(|(trip, details)| Some((details.route, self.timetable(trip)?)));
            let patterns = timetables.unique_by(|(route, timetable)| (*route, timetable.pattern()));
            let calls = patterns
                .flat_map(|(route, it)| it.calls.iter().filter_map(move |call| Some((route, call.stop?))));
            calls.unique().into_group_map().into_iter().sorted().collect()
        })
    }

    pub fn shape(&self, trip: TripIx) -> Option<&[Point]> {
        let shape = self.shapes.get(self.trip(trip).shape?.index())?;
        (shape.len() > 1).then_some(shape)
    }

    pub fn table(&self, table: Table) -> &TableReport {
        &self.tables[table as usize]
    }

    pub fn trips_with_times(&self) -> usize {
        self.timetables.timed_trips()
    }

    /// Whether the calendars can be trusted to say that a trip does not run.
    pub fn has_calendar(&self) -> bool {
        let [weekly, dated] = [Table::Calendar, Table::CalendarDates].map(|table| self.table(table));
        self.calendar.span().is_some() && weekly.unreadable + dated.unreadable == 0
    }

    /// False only when the calendars say for certain that the trip has no run on that date.
    pub fn may_run_on(&self, trip: TripIx, date: Date) -> bool {
        self.trip(trip).service.is_none_or(|service| self.calendar.runs_on(service, date))
            || !self.has_calendar()
    }

    /// Why it cannot be said which runs are under way, if it cannot.
    pub fn timetable_gap(&self) -> Option<&'static str> {
        if self.zone.is_none() {
            Some("the schedule has no time zone")
        } else if !self.has_calendar() {
            Some("the schedule's calendar is missing or partly unreadable")
        } else if self.trips_with_times() * 2 < self.trips.len() {
            Some("most of the schedule's trips have no stop times")
        } else {
            None
        }
    }

    pub fn zone_or_utc(&self) -> &TimeZone {
        static UTC: TimeZone = TimeZone::UTC;
        self.zone.as_ref().unwrap_or(&UTC)
    }
}

impl std::fmt::Debug for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Schedule({})", self.hash)
    }
}
