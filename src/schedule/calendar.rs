//! Which services run on which dates.

use csv::ByteRecord;
use jiff::civil::Date;
use serde::de::DeserializeOwned;

use super::table::{BadRow, Tables, required, whole_number};
use super::{Ids, LoadError, ServiceIx, Table, add_days};

#[derive(Default)]
pub struct Calendar {
    services: Vec<Service>,
    span: Option<(Date, Date)>,
}

#[derive(Clone, Default)]
struct Service {
    weeks: Vec<Week>,
    /// Sorted by date; true adds the date and false removes it.
    exceptions: Vec<(Date, bool)>,
    trips: usize,
}

#[derive(Clone)]
struct Week {
    /// Monday first.
    days: [bool; 7],
    first: Date,
    last: Date,
}

fn weekday(date: Date) -> usize {
    date.weekday().to_monday_zero_offset().unsigned_abs().into()
}

impl Service {
    fn runs_on(&self, date: Date) -> bool {
        match self.exceptions.binary_search_by_key(&date, |(date, _)| *date) {
            Ok(position) => self.exceptions[position].1,
            Err(_) => self
                .weeks
                .iter()
                .any(|week| (week.first..=week.last).contains(&date) && week.days[weekday(date)]),
        }
    }
}

impl Calendar {
    pub fn runs_on(&self, service: ServiceIx, date: Date) -> bool {
        self.services.get(service.index()).is_some_and(|service| service.runs_on(date))
    }

    pub fn trips_on(&self, date: Date) -> usize {
        self.services.iter().filter(|service| service.runs_on(date)).map(|service| service.trips).sum()
    }

    /// How many trips have a service with no day at all.
    pub fn trips_without_days(&self) -> usize {
        let has_days = |service: &Service| {
            service.weeks.iter().any(|week| week.days.contains(&true) && week.first <= week.last)
                || service.exceptions.iter().any(|(_, adds)| *adds)
        };
        self.services.iter().filter(|service| !has_days(service)).map(|service| service.trips).sum()
    }

    /// The first and last dates with service.
    pub fn span(&self) -> Option<(Date, Date)> {
        self.span
    }

    /// The first date, from a week before `published`, with a real day's service. A new schedule often
    /// holds a few trips that began long before the rest.
    pub fn takes_effect(&self, published: Date) -> Option<Date> {
        let (first, _) = self.span?;
        let from = first.max(add_days(published, -7));
        let days: Vec<_> = (0..67).map(|offset| self.trips_on(add_days(from, offset))).collect();
        let busiest = *days.iter().max()?;
        let quiet_days = days.iter().position(|trips| trips * 10 >= busiest)?;
        // Days with no trips at all are a weekend or a holiday, not a remnant of something else.
        let is_remnant = days[..quiet_days].iter().any(|trips| *trips > 0);
        Some(if is_remnant { add_days(from, quiet_days as i64) } else { first })
    }

    pub(super) fn read(
        tables: &mut Tables,
        ids: &Ids<ServiceIx>,
        trips: impl Iterator<Item = ServiceIx>,
    ) -> Result<Self, LoadError> {
        let mut services = vec![Service::default(); ids.len()];
        trips.for_each(|service| services[service.index()].trips += 1);
        let meter = tables.meter;
        tables.read(Table::Calendar, WEEK_COLUMNS, WEEK_COLUMNS.len(), |cells| {
            let service = ids.get(required("service_id", cells[0])?);
            let week = parse_week(cells)?;
            meter.add(size_of_val(&week));
            service.into_iter().for_each(|service| services[service.index()].weeks.push(week.clone()));
            Ok(())
        })?;
        tables.read(
            Table::CalendarDates,
            EXCEPTION_COLUMNS,
            EXCEPTION_COLUMNS.len(),
            |[id, date, kind]| {
                let service = ids.get(required("service_id", id)?);
                let exception = (date_cell("date", date)?, adds_service(kind)?);
                meter.add(size_of_val(&exception));
                service.into_iter().for_each(|service| services[service.index()].exceptions.push(exception));
                Ok(())
            },
        )?;
        for service in &mut services {
            // Where a date is both added and removed, the trip may run: that reading accuses nobody.
            service.exceptions.sort_by_key(|&(date, adds)| (date, !adds));
            service.exceptions.dedup_by_key(|(date, _)| *date);
            service.exceptions.shrink_to_fit();
        }
        Ok(Self { span: span_of(&services), services })
    }
}

/// Stretched over neighbouring weekdays that never have service: a weekday schedule that ends on a
/// Friday has not expired on the Saturday.
fn span_of(services: &[Service]) -> Option<(Date, Date)> {
    let mut served = [false; 7];
    let mut ends = Vec::new();
    for service in services {
        for week in service.weeks.iter().filter(|week| week.days.contains(&true)) {
            served.iter_mut().zip(week.days).for_each(|(served, runs)| *served |= runs);
            ends.extend([week.first, week.last]);
        }
        for &(date, _) in service.exceptions.iter().filter(|(_, adds)| *adds) {
            served[weekday(date)] = true;
            ends.push(date);
        }
    }
    let stretch = |end: Date, step: i64| {
        let idle = (1..=2).take_while(|days| !served[weekday(add_days(end, days * step))]).count();
        add_days(end, idle as i64 * step)
    };
    let (first, last) = (*ends.iter().min()?, *ends.iter().max()?);
    // A schedule shorter than a week says nothing of the days that it leaves out.
    Some(if add_days(first, 6) < last { (stretch(first, -1), stretch(last, 1)) } else { (first, last) })
}

const WEEK_COLUMNS: [&str; 10] = [
    "service_id",
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
    "start_date",
    "end_date",
];
const EXCEPTION_COLUMNS: [&str; 3] = ["service_id", "date", "exception_type"];

/// Reads one cell as a gtfs-structures type, which holds the specification's codes.
pub(super) fn coded<T: DeserializeOwned>(cell: &[u8]) -> Option<T> {
    ByteRecord::from(vec![whole_number(cell)?.to_string()]).deserialize(None).ok()
}

fn adds_service(cell: &[u8]) -> Result<bool, BadRow> {
    let exception = coded(cell).ok_or_else(|| BadRow::malformed("exception_type", cell, "1 or 2"))?;
    Ok(matches!(exception, gtfs_structures::Exception::Added))
}

fn parse_week(cells: [&[u8]; 10]) -> Result<Week, BadRow> {
    let mut days = [false; 7];
    for (day, runs) in days.iter_mut().enumerate() {
        *runs = match whole_number(cells[day + 1]) {
            Some(flag @ (0 | 1)) => flag == 1,
            _ => return Err(BadRow::malformed(WEEK_COLUMNS[day + 1], cells[day + 1], "0 or 1")),
        };
    }
    Ok(Week { days, first: date_cell("start_date", cells[8])?, last: date_cell("end_date", cells[9])? })
}

/// A date in a table. Year-first spellings are unambiguous; 01/02/2027 is not, and is refused.
pub(super) fn date_cell(column: &'static str, text: &[u8]) -> Result<Date, BadRow> {
    match *text {
        [y1, y2, y3, y4, b'-' | b'/' | b'.', m1, m2, b'-' | b'/' | b'.', d1, d2] => {
            parse_date(&[y1, y2, y3, y4, m1, m2, d1, d2])
        }
        _ => parse_date(text.strip_suffix(b".0").unwrap_or(text)),
    }
    .ok_or_else(|| BadRow::malformed(column, text, "YYYYMMDD"))
}

/// `YYYYMMDD`.
pub fn parse_date(text: &[u8]) -> Option<Date> {
    let digits = <&[u8; 8]>::try_from(text).ok().filter(|digits| digits.iter().all(u8::is_ascii_digit))?;
    let number = digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
    Date::new((number / 10_000) as i16, (number / 100 % 100) as i8, (number % 100) as i8).ok()
}
