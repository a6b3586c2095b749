//! stop_times.txt, folded into stop patterns and timings that trips share.

use super::ids::Pool;
use super::table::{BadRow, Tables, required, whole_number};
use super::{Ids, LoadError, StopIx, Table, TripIx};

/// One visit of a trip to a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// Absent where a GTFS-Flex trip serves an area.
    pub stop: Option<StopIx>,
    pub sequence: u32,
}

/// Seconds from the start of the service day.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallTimes {
    pub arrival: Option<i32>,
    pub departure: Option<i32>,
}

const NO_TIME: i32 = i32::MIN;

/// The stops and times of one trip.
#[derive(Clone, Copy)]
pub struct Timetable<'a> {
    /// In order of sequence.
    pub calls: &'a [Call],
    offsets: &'a [[i32; 2]],
    entry: &'a Entry,
    /// Whether some stop is called at twice.
    pub loops: bool,
}

impl Timetable<'_> {
    pub fn times(&self, call: usize) -> CallTimes {
        let [arrival, departure] =
            self.offsets[call].map(|it| (it != NO_TIME).then(|| self.entry.start + it));
        CallTimes { arrival, departure }
    }

    /// The first departure and the last arrival.
    pub fn span(&self) -> Option<(i32, i32)> {
        (self.entry.end != NO_TIME).then_some((self.entry.start, self.entry.end))
    }

    pub fn position_of(&self, sequence: u32) -> Option<usize> {
        // Most trips number their stops one by one.
        let guess = sequence.wrapping_sub(self.calls.first()?.sequence) as usize;
        match self.calls.get(guess) {
            Some(call) if call.sequence == sequence => Some(guess),
            _ => self.calls.binary_search_by_key(&sequence, |call| call.sequence).ok(),
        }
    }

    /// Equal for trips with the same stops.
    pub fn pattern(&self) -> u32 {
        self.entry.pattern
    }
}

#[derive(Clone, Copy)]
struct Entry {
    pattern: u32,
    timing: u32,
    start: i32,
    end: i32,
}

#[derive(Default)]
pub(super) struct Timetables {
    entries: Vec<Option<Entry>>,
    patterns: Pool<Call, u32>,
    pattern_loops: Vec<bool>,
    timings: Pool<[i32; 2], u32>,
    timed_trips: usize,
    /// For each trip, whether it has stop times and none is a regular pickup at a stop.
    on_booking: Vec<bool>,
}

#[derive(Clone, Copy)]
struct Row {
    trip: TripIx,
    call: Call,
    times: [i32; 2],
}

/// A row that waits to be folded, and the copy that folding makes.
const ROW_BYTES: usize = size_of::<Row>() + size_of::<Call>();

impl Timetables {
    fn for_trips(count: usize) -> Self {
        Self { entries: vec![None; count], ..Self::default() }
    }

    pub fn get(&self, trip: TripIx) -> Option<Timetable<'_>> {
        let entry = self.entries.get(trip.index())?.as_ref()?;
        Some(Timetable {
            calls: self.patterns.name(entry.pattern),
            offsets: self.timings.name(entry.timing),
            entry,
            loops: self.pattern_loops[entry.pattern as usize],
        })
    }

    pub fn runs_on_booking(&self, trip: TripIx) -> bool {
        self.on_booking.get(trip.index()).is_some_and(|on_booking| *on_booking)
    }

    /// Flex trips are counted too: they have windows in place of times.
    pub fn timed_trips(&self) -> usize {
        self.timed_trips
    }

    fn bytes(&self) -> usize {
        self.patterns.bytes() + self.timings.bytes()
    }

    /// Stores the rows of one trip, and empties `rows`.
    fn insert(&mut self, rows: &mut Vec<Row>) {
        let Some(trip) = rows.first().map(|row| row.trip) else { return };
        rows.sort_by_key(|row| row.call.sequence);
        rows.dedup_by_key(|row| row.call.sequence);
        let known = |time: &i32| *time != NO_TIME;
        let start = rows.iter().find_map(|row| row.times.into_iter().rev().find(known));
        let end = rows.iter().rev().find_map(|row| row.times.into_iter().find(known)).max(start);
        let start = start.unwrap_or(0);
        let calls: Vec<_> = rows.iter().map(|row| row.call).collect();
        let offset = |time: i32| if known(&time) { time - start } else { NO_TIME };
        let offsets: Vec<_> = rows.drain(..).map(|row| row.times.map(offset)).collect();
        let pattern = self.patterns.intern(&calls);
        if pattern as usize == self.pattern_loops.len() {
            let mut stops = calls.iter().filter_map(|call| call.stop);
            self.pattern_loops.push(!itertools::Itertools::all_unique(&mut stops));
        }
        let timing = self.timings.intern(&offsets);
        self.entries[trip.index()] = Some(Entry { pattern, timing, start, end: end.unwrap_or(NO_TIME) });
    }

    /// A copy with `strays` joined to the rows that their trips already have.
    fn merged(&self, mut strays: Vec<Row>) -> Self {
        strays.sort_unstable_by_key(|row| row.trip);
        let mut strays = strays.into_iter().peekable();
        let mut merged = Self::for_trips(self.entries.len());
        let mut rows = Vec::new();
        for trip in (0..self.entries.len() as u32).map(TripIx::from) {
            if let Some(timetable) = self.get(trip) {
                rows.extend(timetable.calls.iter().enumerate().map(|(position, &call)| {
                    let CallTimes { arrival, departure } = timetable.times(position);
                    Row { trip, call, times: [arrival, departure].map(|time| time.unwrap_or(NO_TIME)) }
                }));
            }
            rows.extend(std::iter::from_fn(|| strays.next_if(|row| row.trip == trip)));
            merged.insert(&mut rows);
        }
        merged
    }
}

/// Rows that come grouped by trip are folded as they arrive; only the rest are held until the end.
pub(super) fn read(
    tables: &mut Tables,
    trip_ids: &Ids<TripIx>,
    stop_ids: &mut Ids<StopIx>,
) -> Result<Timetables, LoadError> {
    let mut timetables = Timetables::for_trips(trip_ids.len());
    let (mut group, mut strays, mut usual_stops) = (Vec::<Row>::new(), Vec::new(), Vec::new());
    let mut damaged = vec![false; trip_ids.len()];
    let mut previous: Option<(TripIx, &[u8])> = None;
    let mut has_regular_pickup = vec![false; trip_ids.len()];
    let meter = tables.meter;
    let columns = ["trip_id", "stop_sequence", "stop_id", "arrival_time", "departure_time", "pickup_type"];
    tables.read(
        Table::StopTimes,
        columns,
        2,
        |[trip_id, sequence, stop_id, arrival, departure, pickup]| {
            let trip = match previous {
                Some((trip, id)) if id == trip_id => trip,
                // Rows of a trip that trips.txt lacks are of no use to any rule.
                _ => match trip_ids.get(required("trip_id", trip_id)?) {
                    Some(trip) => previous.insert((trip, trip_ids.name(trip))).0,
                    None => return Ok(()),
                },
            };
            let (sequence, times) =
                parse_row(sequence, arrival, departure).inspect_err(|_| damaged[trip.index()] = true)?;
            let is_regular = &mut has_regular_pickup[trip.index()];
            *is_regular =
                *is_regular || (!stop_id.is_empty() && !matches!(whole_number(pickup), Some(1..=3)));
            if group.first().is_some_and(|first| first.trip != trip) {
                usual_stops.clear();
                usual_stops.extend(group.iter().map(|row| row.call.stop));
                let before = timetables.bytes();
                meter.release(group.len() * ROW_BYTES);
                timetables.insert(&mut group);
                meter.add(timetables.bytes() - before);
            }
            // Most trips call where the one before did, and comparing an id is quicker than looking it up.
            let usual =
                usual_stops.get(group.len()).copied().flatten().filter(|it| stop_ids.name(*it) == stop_id);
            let stop = match usual {
                None if !stop_id.is_empty() => Some(meter.intern(stop_ids, stop_id)?),
                _ => usual,
            };
            meter.add(ROW_BYTES);
            let is_stray = group.is_empty() && timetables.entries[trip.index()].is_some();
            if is_stray { &mut strays } else { &mut group }.push(Row {
                trip,
                call: Call { stop, sequence },
                times,
            });
            Ok(())
        },
    )?;
    timetables.insert(&mut group);
    if !strays.is_empty() {
        timetables = timetables.merged(strays);
    }
    for (entry, _) in timetables.entries.iter_mut().zip(damaged).filter(|(_, damaged)| *damaged) {
        *entry = None;
    }
    let trips = || timetables.entries.iter().zip(&has_regular_pickup);
    timetables.on_booking = trips().map(|(entry, is_regular)| entry.is_some() && !is_regular).collect();
    timetables.timed_trips = trips()
        .filter(|(entry, is_regular)| entry.is_some_and(|it| it.end != NO_TIME || !**is_regular))
        .count();
    timetables.patterns.shrink();
    timetables.timings.shrink();
    Ok(timetables)
}

fn parse_row(sequence: &[u8], arrival: &[u8], departure: &[u8]) -> Result<(u32, [i32; 2]), BadRow> {
    let time = |column, text: &[u8]| if text.is_empty() { Ok(NO_TIME) } else { clock_cell(column, text) };
    let sequence = whole_number(sequence)
        .ok_or_else(|| BadRow::malformed("stop_sequence", sequence, "a whole number"))?;
    Ok((sequence, [time("arrival_time", arrival)?, time("departure_time", departure)?]))
}

/// A time in a table, where spreadsheets may have dropped the seconds.
#[inline]
pub(super) fn clock_cell(column: &'static str, text: &[u8]) -> Result<i32, BadRow> {
    parse_clock(text).map_or_else(|| clock_without_seconds(column, text), Ok)
}

#[cold]
fn clock_without_seconds(column: &'static str, text: &[u8]) -> Result<i32, BadRow> {
    parse_clock(&[text, b":00"].concat()).ok_or_else(|| BadRow::malformed(column, text, "HH:MM:SS"))
}

/// `H:MM:SS`, with up to three digits of hours, as seconds.
#[inline]
pub fn parse_clock(text: &[u8]) -> Option<i32> {
    let [hours @ .., b':', m1 @ b'0'..=b'5', m2 @ b'0'..=b'9', b':', s1 @ b'0'..=b'5', s2 @ b'0'..=b'9'] =
        text
    else {
        return None;
    };
    let digit = |byte: &u8| i32::from(byte - b'0');
    let hours = match hours {
        [h1 @ b'0'..=b'9', h2 @ b'0'..=b'9'] => digit(h1) * 10 + digit(h2),
        [_] | [_, _, _] if hours.iter().all(u8::is_ascii_digit) => {
            hours.iter().fold(0, |sum, h| sum * 10 + digit(h))
        }
        _ => return None,
    };
    Some(hours * 3600 + (digit(m1) * 10 + digit(m2)) * 60 + digit(s1) * 10 + digit(s2))
}

pub fn format_clock(seconds: i32) -> String {
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
