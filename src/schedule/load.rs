//! Building the index from an archive's tables.

use std::num::NonZeroU32;
use std::sync::Mutex;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::calendar::{coded, date_cell};
use super::meter::Meter;
use super::stop_times::clock_cell;
use super::table::{BadRow, Tables, required, whole_number};
use super::{
    Archive, Calendar, Frequency, Ids, LoadError, Route, RouteIx, Schedule, ServiceIx, ShapeIx, Stop, StopIx,
    Table, Trip, TripIx, shapes, stop_times,
};
use crate::model::geo::Area;
use crate::model::text::{counted, lossy, printable, thousands};
use crate::model::{Agency, Feed, limits};

#[derive(Clone, Debug)]
pub struct LoadOptions {
    /// Stands in where agency.txt gives none.
    pub zone: Option<TimeZone>,
    /// The most bytes that the load may hold.
    pub memory: u64,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self { zone: None, memory: limits::SCHEDULE_MEMORY_BYTES }
    }
}

impl LoadOptions {
    pub fn of(agency: &Agency, feed: &Feed) -> Self {
        Self { zone: agency.timezone.clone(), memory: feed.settings.schedule_memory }
    }
}

/// Loads a schedule, telling `progress` of each run of decompressed bytes.
pub fn load(
    archive: &mut Archive,
    options: &LoadOptions,
    progress: &dyn Fn(u64),
) -> Result<Schedule, LoadError> {
    let hash = archive.hash.clone();
    let mut notes: Vec<_> = archive
        .subfolder
        .iter()
        .map(|folder| format!("the files are in {folder}, not at the root of the zip"))
        .collect();
    let mut tables =
        Tables { archive, progress, meter: &Meter::new(options.memory), reports: Default::default() };

    let agencies = read_agencies(&mut tables)?;
    let FeedInfo { label, declared_start, declared_end } = read_feed_info(&mut tables)?;
    let (mut route_ids, mut routes) = read_routes(&mut tables, &agencies)?;
    let TripTable { mut trip_ids, trips, service_ids, mut shape_ids } =
        read_trips(&mut tables, &mut route_ids, &mut notes)?;
    let mut stop_names = Ids::default();
    let (mut stop_ids, mut stops) = read_stops(&mut tables, &mut stop_names)?;
    let timetables = stop_times::read(&mut tables, &trip_ids, &mut stop_ids)?;
    let calendar = Calendar::read(&mut tables, &service_ids, trips.iter().filter_map(|trip| trip.service))?;
    let frequencies = read_frequencies(&mut tables, &trip_ids)?;
    let shapes = shapes::read(&mut tables, &mut shape_ids)?;

    routes.resize(route_ids.len(), Route::default());
    stops.resize(stop_ids.len(), Stop::default());
    trip_ids.shrink();
    stop_ids.shrink();
    stop_names.shrink();
    let pads = |table: Table| tables.reports[table as usize].has_padded_ids;
    route_ids.accept_padding(pads(Table::Routes));
    stop_ids.accept_padding(pads(Table::Stops));
    trip_ids.accept_padding(pads(Table::Trips));
    let area =
        Area::around(stops.iter().filter_map(|stop| stop.position).chain(shapes.iter().flatten().copied()));
    let mut schedule = Schedule {
        hash,
        label,
        declared_start,
        declared_end,
        zone: agencies.zones.first().or(options.zone.as_ref()).cloned(),
        other_zones: agencies.zones.into_iter().skip(1).collect(),
        agency_ids: agencies.ids,
        route_ids,
        stop_ids,
        trip_ids,
        shape_ids,
        calendar,
        area,
        notes,
        tables: tables.reports,
        routes,
        stops,
        stop_names,
        trips,
        frequencies,
        timetables,
        shapes,
        days: Mutex::default(),
        by_start: Default::default(),
        stops_by_route: Default::default(),
    };
    let latest =
        schedule.trips().flat_map(|(trip, _)| schedule.runs_of(trip)).map(|run| run.end).max().unwrap_or(0);
    // The extra hour is for the days that clocks change.
    let reach = i64::from(latest + 3600) / 86_400 + i64::from(!schedule.other_zones.is_empty());
    schedule.days = Mutex::new(super::day::Cache::reaching(reach));
    Ok(schedule)
}

#[derive(Default)]
struct AgencyTable {
    ids: Ids<u32>,
    /// Distinct, in order of appearance.
    zones: Vec<TimeZone>,
    /// For each id, the position of its zone.
    zone_of: foldhash::HashMap<u32, usize>,
}

fn read_agencies(tables: &mut Tables) -> Result<AgencyTable, LoadError> {
    let (mut table, meter) = (AgencyTable::default(), tables.meter);
    tables.read(Table::Agency, ["agency_timezone", "agency_id"], 1, |[name, id]| {
        let agency = (!id.is_empty()).then(|| meter.intern(&mut table.ids, id)).transpose()?;
        let zone = TimeZone::get(&lossy(name))
            .map_err(|_| BadRow::malformed("agency_timezone", name, "a zone such as America/Toronto"))?;
        let position = table.zones.iter().position(|known| *known == zone).unwrap_or_else(|| {
            table.zones.push(zone);
            table.zones.len() - 1
        });
        table.zone_of.extend(agency.map(|agency| (agency, position)));
        Ok(())
    })?;
    Ok(table)
}

#[derive(Default)]
struct FeedInfo {
    label: Option<String>,
    declared_start: Option<Date>,
    declared_end: Option<Date>,
}

fn read_feed_info(tables: &mut Tables) -> Result<FeedInfo, LoadError> {
    let mut info = FeedInfo::default();
    let columns = ["feed_version", "feed_start_date", "feed_end_date"];
    tables.read(Table::FeedInfo, columns, 0, |[version, start, end]| {
        if !version.is_empty() {
            info.label = Some(printable(&lossy(version), 80));
        }
        if !start.is_empty() {
            info.declared_start = Some(date_cell("feed_start_date", start)?);
        }
        if !end.is_empty() {
            info.declared_end = Some(date_cell("feed_end_date", end)?);
        }
        Ok(())
    })?;
    Ok(info)
}

fn read_routes(tables: &mut Tables, agencies: &AgencyTable) -> Result<(Ids<RouteIx>, Vec<Route>), LoadError> {
    let (mut ids, mut routes) = (Ids::<RouteIx>::default(), Vec::new());
    let meter = tables.meter;
    let columns = ["route_id", "route_short_name", "route_long_name", "route_type", "agency_id"];
    tables.read(Table::Routes, columns, 1, |[id, short_name, long_name, route_type, agency]| {
        if meter.intern(&mut ids, required("route_id", id)?)?.index() == routes.len() {
            meter.add(size_of::<Route>() + (short_name.len() + 2 * long_name.len()).min(840));
            let agency = agencies.ids.get(agency);
            routes.push(Route {
                name: printable(&lossy(if short_name.is_empty() { long_name } else { short_name }), 60)
                    .into(),
                long_name: printable(&lossy(long_name), 80).into(),
                route_type: whole_number(route_type).and_then(|it| it.try_into().ok()),
                agency,
                other_zone: agency.and_then(|agency| agencies.zone_of.get(&agency)?.checked_sub(1)),
            });
        }
        Ok(())
    })?;
    Ok((ids, routes))
}

fn read_stops(tables: &mut Tables, names: &mut Ids<u32>) -> Result<(Ids<StopIx>, Vec<Stop>), LoadError> {
    let (mut ids, mut stops) = (Ids::<StopIx>::default(), Vec::new());
    let meter = tables.meter;
    let columns = ["stop_id", "stop_lat", "stop_lon", "location_type", "parent_station", "stop_name"];
    tables.read(Table::Stops, columns, 1, |[id, lat, lon, location_type, parent, name]| {
        let stop = meter.intern(&mut ids, required("stop_id", id)?)?;
        let parent = (!parent.is_empty()).then(|| meter.intern(&mut ids, parent)).transpose()?;
        stops.resize(ids.len(), Stop::default());
        let is_structure = whole_number(location_type).is_some_and(|kind| kind != 0);
        let name = &name[..name.len().min(limits::ID_BYTES)];
        let name = (!name.is_empty()).then(|| meter.intern(names, name)).transpose()?;
        stops[stop.index()] =
            Stop { name, position: shapes::coordinates(lat, lon), parent, is_structure, listed: true };
        Ok(())
    })?;
    Ok((ids, stops))
}

#[derive(Default)]
struct TripTable {
    trip_ids: Ids<TripIx>,
    trips: Vec<Trip>,
    service_ids: Ids<ServiceIx>,
    shape_ids: Ids<ShapeIx>,
}

fn read_trips(
    tables: &mut Tables,
    route_ids: &mut Ids<RouteIx>,
    notes: &mut Vec<String>,
) -> Result<TripTable, LoadError> {
    let mut table = TripTable::default();
    let (mut blocks, meter) = (Ids::<u32>::default(), tables.meter);
    let (mut repeats, mut first_repeat) = (0, None);
    let columns = ["trip_id", "route_id", "service_id", "direction_id", "block_id", "shape_id"];
    tables.read(Table::Trips, columns, 1, |[id, route, service, direction, block, shape]| {
        let id = required("trip_id", id)?;
        let route = meter.intern(route_ids, route)?;
        let service =
            (!service.is_empty()).then(|| meter.intern(&mut table.service_ids, service)).transpose()?;
        let shape = (!shape.is_empty()).then(|| meter.intern(&mut table.shape_ids, shape)).transpose()?;
        let block = (!block.is_empty()).then(|| meter.intern(&mut blocks, block)).transpose()?;
        // Last, since each id here must get its row.
        let trip = meter.intern(&mut table.trip_ids, id)?;
        if let Some(first) = table.trips.get_mut(trip.index()) {
            repeats += 1;
            first_repeat.get_or_insert(trip);
            // Two rows that disagree leave it open which days the trip runs.
            first.service = first.service.filter(|first| Some(*first) == service);
            return Ok(());
        }
        table.trips.push(Trip {
            route,
            service,
            shape,
            block: block.map(|block| NonZeroU32::MIN.saturating_add(block)),
            direction: whole_number(direction).and_then(|direction| direction.try_into().ok()),
        });
        Ok(())
    })?;
    if table.trips.is_empty() {
        let problem = tables.reports[Table::Trips as usize].problems.first().cloned();
        return Err(LoadError::Invalid(problem.unwrap_or_else(|| "trips.txt has no trips".to_owned())));
    }
    if let Some(trip) = first_repeat {
        let id = lossy(table.trip_ids.name(trip));
        notes.push(format!("trips.txt repeats an id in {}, first {id}", counted(repeats, "row")));
    }
    table.trips.shrink_to_fit();
    Ok(table)
}

fn read_frequencies(tables: &mut Tables, trip_ids: &Ids<TripIx>) -> Result<Vec<Frequency>, LoadError> {
    let (mut frequencies, mut runs, meter) = (Vec::new(), 0, tables.meter);
    let columns = ["trip_id", "start_time", "end_time", "headway_secs", "exact_times"];
    tables.read(Table::Frequencies, columns, 4, |[id, start, end, headway, exact]| {
        let Some(trip) = trip_ids.get(required("trip_id", id)?) else { return Ok(()) };
        let (start, end) = (clock_cell("start_time", start)?, clock_cell("end_time", end)?);
        let headway = whole_number(headway)
            .and_then(|seconds| i32::try_from(seconds).ok().filter(|seconds| *seconds > 0))
            .ok_or_else(|| BadRow::malformed("headway_secs", headway, "a number of seconds above 0"))?;
        let exact = matches!(coded(exact), Some(gtfs_structures::ExactTimes::ScheduleBased));
        runs += usize::try_from((end - start) / headway + 1).unwrap_or(0);
        meter.add(size_of::<Frequency>());
        frequencies.push(Frequency { trip, start, end, headway, exact });
        Ok(())
    })?;
    if runs > limits::FREQUENCY_RUNS {
        return Err(LoadError::TooLarge(format!("frequencies.txt makes {} runs", thousands(runs as u64))));
    }
    frequencies.sort_by_key(|frequency| (frequency.trip, frequency.start));
    Ok(frequencies)
}
