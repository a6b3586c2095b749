//! Streaming the columns that we need from one GTFS table. A bad row costs that row.

use std::fmt;
use std::io::{self, Read};

use csv::{ByteRecord, ReaderBuilder};

use super::meter::Meter;
use super::{Archive, LoadError};
use crate::model::limits;
use crate::model::text::{lossy, printable, thousands};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Agency,
    Routes,
    Stops,
    Trips,
    StopTimes,
    Calendar,
    CalendarDates,
    Frequencies,
    Shapes,
    FeedInfo,
}

impl Table {
    pub const ALL: [(Self, &'static str); 10] = [
        (Self::Agency, "agency.txt"),
        (Self::Routes, "routes.txt"),
        (Self::Stops, "stops.txt"),
        (Self::Trips, "trips.txt"),
        (Self::StopTimes, "stop_times.txt"),
        (Self::Calendar, "calendar.txt"),
        (Self::CalendarDates, "calendar_dates.txt"),
        (Self::Frequencies, "frequencies.txt"),
        (Self::Shapes, "shapes.txt"),
        (Self::FeedInfo, "feed_info.txt"),
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, known)| name.eq_ignore_ascii_case(known)).map(|(table, _)| *table)
    }

    fn most_rows(self) -> u64 {
        match self {
            Self::StopTimes | Self::Shapes => limits::LONG_TABLE_ROWS,
            _ => limits::TABLE_ROWS,
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::ALL[*self as usize].1)
    }
}

/// How the reading of one table went.
#[derive(Clone, Debug, Default)]
pub struct TableReport {
    /// Whether the file is in the archive, if only as an empty one.
    pub is_present: bool,
    /// Whether spaces surround some cell of the first column read, which is the id in a table that has one.
    pub has_padded_ids: bool,
    pub rows: usize,
    pub unreadable: usize,
    /// The first few unreadable rows, each with file, line and cause.
    pub problems: Vec<String>,
}

impl TableReport {
    /// Whether an id that is absent from this table is certainly absent from the schedule.
    pub fn is_whole(&self) -> bool {
        self.rows > 0 && self.unreadable == 0
    }

    fn reject(&mut self, table: Table, line: u64, cause: &dyn fmt::Display) {
        self.unreadable += 1;
        if self.problems.len() < 100 {
            self.problems.push(format!("{table} line {line}: {cause}"));
        }
    }
}

/// Why a row could not be used.
pub(super) enum BadRow {
    Missing(&'static str),
    Malformed { column: &'static str, value: String, expected: &'static str },
    LongId,
}

impl BadRow {
    pub fn malformed(column: &'static str, value: &[u8], expected: &'static str) -> Self {
        match value {
            [] => Self::Missing(column),
            _ => Self::Malformed { column, value: printable(&lossy(value), 40), expected },
        }
    }
}

impl fmt::Display for BadRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LongId => write!(f, "an id has more than {} bytes", thousands(limits::ID_BYTES as u64)),
            Self::Missing(column) => write!(f, "{column} is empty"),
            Self::Malformed { column, value, expected } => {
                write!(f, "{column} is \"{value}\"; expected {expected}")
            }
        }
    }
}

pub(super) fn required<'a>(column: &'static str, value: &'a [u8]) -> Result<&'a [u8], BadRow> {
    if value.is_empty() { Err(BadRow::Missing(column)) } else { Ok(value) }
}

/// A whole number, also as spreadsheets write one (`3.0`).
pub(super) fn whole_number(text: &[u8]) -> Option<u32> {
    let digits = text.strip_suffix(b".0").unwrap_or(text);
    let push = |number: u32, byte: &u8| number.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?);
    digits.iter().try_fold(0, push).filter(|_| !digits.is_empty())
}

/// Counts the bytes read since the last row ended, so that an endless row cannot fill memory.
struct Metered<'a, R> {
    inner: R,
    in_row: u64,
    progress: &'a dyn Fn(u64),
}

const BUFFER_BYTES: usize = 64 * 1024;

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.in_row > limits::ROW_BYTES + BUFFER_BYTES as u64 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let length = self.inner.read(buffer)?;
        self.in_row += length as u64;
        (self.progress)(length as u64);
        Ok(length)
    }
}

/// Reads the tables of one archive, and keeps a report on each.
pub(super) struct Tables<'a> {
    pub archive: &'a mut Archive,
    pub progress: &'a dyn Fn(u64),
    pub meter: &'a Meter,
    pub reports: [TableReport; Table::ALL.len()],
}

impl Tables<'_> {
    /// Hands each row's `columns` to `take`, trimmed. The first `needed` columns must be in the header;
    /// the others, and the missing cells of a short row, read as empty.
    pub fn read<const N: usize>(
        &mut self,
        table: Table,
        columns: [&'static str; N],
        needed: usize,
        mut take: impl FnMut([&[u8]; N]) -> Result<(), BadRow>,
    ) -> Result<(), LoadError> {
        let Some(inner) = self.archive.read(table)? else { return Ok(()) };
        let report = &mut self.reports[table as usize];
        report.is_present = true;
        let has_ids = matches!(table, Table::Routes | Table::Stops | Table::Trips);
        let input = Metered { inner, in_row: 0, progress: self.progress };
        let mut reader = csv_builder().from_reader(input);
        let mut record = ByteRecord::new();
        let mut layout: Option<Layout<N>> = None;
        loop {
            let line_before = reader.position().line();
            match reader.read_byte_record(&mut record).map_err(csv::Error::into_kind) {
                Ok(true) => reader.get_mut().in_row = 0,
                Ok(false) => return Ok(()),
                Err(csv::ErrorKind::Io(error)) if error.kind() != io::ErrorKind::FileTooLarge => {
                    return Err(error.into());
                }
                Err(_) => {
                    let size = limits::mebibytes(limits::ROW_BYTES);
                    let row = format!(
                        "{table} line {line_before} starts a row of more than {size} (an unclosed quote?)"
                    );
                    return Err(LoadError::TooLarge(row));
                }
            }
            let Some(layout) = &layout else {
                if is_blank(&record) {
                    continue;
                }
                match Layout::from_header(&record, &columns, needed, reader.position().line() > line_before) {
                    Ok(found) => layout = Some(found),
                    Err(cause) => {
                        report.reject(table, line_before, &cause);
                        return Ok(());
                    }
                }
                continue;
            };
            // The reader has counted a row's own LF, unless a CR comes before it.
            let last_line = reader.position().line() - u64::from(layout.ends_with_lf);
            let mut long_id_at = None;
            let mut row = |record: &ByteRecord, line: u64, report: &mut TableReport| {
                match take(layout.cells(record)) {
                    Err(_) if is_blank(record) => return,
                    Err(BadRow::LongId) => long_id_at = Some(line),
                    _ if layout.overflows(record) => {
                        report.reject(table, line, &"more cells than the header has (an unquoted comma?)");
                    }
                    Err(cause) => report.reject(table, line, &cause),
                    Ok(()) => {}
                }
                report.rows += 1;
                report.has_padded_ids |= has_ids && layout.pads_first_cell(record);
            };
            match memchr::memchr(b'\n', record.as_slice()).and_then(|_| layout.swallowed_rows(&record)) {
                None => row(&record, last_line.max(line_before), report),
                Some(rows) => {
                    let inner_breaks = memchr::memchr_iter(b'\n', record.as_slice()).count() as u64;
                    let first = last_line.saturating_sub(inner_breaks).max(line_before);
                    report.reject(table, first, &"a quote is opened and not closed");
                    rows.iter().zip(first + 1..).for_each(|(record, line)| row(record, line, report));
                }
            }
            if let Some(line) = long_id_at {
                return Err(LoadError::TooLarge(format!("{table} line {line}: {}", BadRow::LongId)));
            }
            self.meter.check()?;
            if report.rows as u64 > table.most_rows() {
                return Err(LoadError::TooLarge(format!(
                    "{table} has more than {} rows",
                    thousands(table.most_rows())
                )));
            }
        }
    }
}

fn csv_builder() -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).buffer_capacity(BUFFER_BYTES);
    builder
}

fn is_blank(record: &ByteRecord) -> bool {
    record.as_slice().trim_ascii().is_empty()
}

/// Where the wanted columns are.
struct Layout<const N: usize> {
    positions: [usize; N],
    width: usize,
    ends_with_lf: bool,
}

impl<const N: usize> Layout<N> {
    fn from_header(
        header: &ByteRecord,
        columns: &[&str; N],
        needed: usize,
        ends_with_lf: bool,
    ) -> Result<Self, String> {
        let find =
            |column: &str| header.iter().position(|name| unpad(name).eq_ignore_ascii_case(column.as_bytes()));
        if let Some(missing) = columns[..needed].iter().find(|column| find(column).is_none()) {
            let text = header.as_slice();
            return Err(match header.len() {
                _ if text.contains(&0) => "the file is UTF-16 or binary; save it as UTF-8".to_owned(),
                1 if text.iter().any(|byte| b";\t|".contains(byte)) => {
                    "cells are separated by semicolons, tabs or bars; GTFS needs commas".to_owned()
                }
                _ => format!(
                    "no {missing} column; the first row must name the columns, but starts with \"{}\"",
                    printable(&lossy(&header[0]), 40)
                ),
            });
        }
        Ok(Self {
            positions: columns.map(|column| find(column).unwrap_or(usize::MAX)),
            width: header.len(),
            ends_with_lf,
        })
    }

    fn cells<'r>(&self, record: &'r ByteRecord) -> [&'r [u8]; N] {
        let mut cells = [&[][..]; N];
        for (cell, position) in cells.iter_mut().zip(self.positions) {
            *cell = match record.get(position).unwrap_or_default() {
                plain @ ([b'!'..=u8::MAX] | [b'!'..=u8::MAX, .., b'!'..=u8::MAX]) => plain,
                other => unpad(other),
            };
        }
        cells
    }

    fn pads_first_cell(&self, record: &ByteRecord) -> bool {
        let cell = self.positions.first().and_then(|position| record.get(*position)).unwrap_or_default();
        cell.trim_ascii().len() < cell.len()
    }

    fn overflows(&self, record: &ByteRecord) -> bool {
        record.len() > self.width && record.iter().skip(self.width).any(|cell| !cell.trim_ascii().is_empty())
    }

    /// The rows that a stray opening quote has pulled into one cell. A cell that merely holds a line
    /// break does not continue with a whole row's worth of commas.
    fn swallowed_rows(&self, record: &ByteRecord) -> Option<Vec<ByteRecord>> {
        let text = record.iter().collect::<Vec<_>>().join(&b',');
        let rest = &text[memchr::memchr(b'\n', &text)? + 1..];
        let rows: Vec<_> =
            csv_builder().quoting(false).from_reader(rest).into_byte_records().flatten().collect();
        let inside_cells = record.iter().filter(|cell| cell.contains(&b'\n')).flatten();
        let commas = inside_cells.filter(|byte| **byte == b',').count();
        (rows.first()?.len() >= self.width && commas + 1 >= self.width).then_some(rows)
    }
}

/// Drops padding, and the quotes that padding hid from the CSV reader (`a, "b"`).
fn unpad(cell: &[u8]) -> &[u8] {
    match (cell.first(), cell.trim_ascii()) {
        (Some(b' '), [b'"', quoted @ .., b'"']) => quoted,
        (_, trimmed) => trimmed,
    }
}
