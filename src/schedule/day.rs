//! Service days: the runs of one date, in the agency's time zone.

use std::sync::Arc;

use jiff::Span;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::{RouteIx, Schedule, TripIx};
use crate::model::{Time, lock};

pub fn add_days(date: Date, days: i64) -> Date {
    Span::new().try_days(days).map_or(date, |span| date.saturating_add(span))
}

/// Noon minus twelve hours, which is not midnight on the days that clocks change.
fn origin_in(zone: &TimeZone, date: Date) -> i64 {
    let noon = zone.to_timestamp(date.at(12, 0, 0, 0));
    noon.map_or(i64::MAX / 2, |noon| noon.as_second() - 12 * 3600)
}

/// One run, with its times in seconds from the start of its service day.
#[derive(Clone, Copy, Debug)]
pub struct DayRun {
    pub trip: TripIx,
    pub start: i32,
    pub end: i32,
}

impl DayRun {
    /// Ten minutes or half-way through: by then a working feed has noticed the run.
    pub fn settled_at(&self) -> i32 {
        self.start + ((self.end - self.start) / 2).min(600)
    }
}

pub struct ServiceDay {
    pub date: Date,
    /// The Unix time from which the day's times count.
    pub origin: i64,
    /// Sorted by start, with twins side by side.
    pub runs: Vec<DayRun>,
    longest: i32,
}

impl ServiceDay {
    /// The runs between their first departure and last arrival.
    pub fn under_way(&self, now: Time) -> impl Iterator<Item = &DayRun> {
        let clock = now.unix() - self.origin;
        self.started_lately(now).iter().filter(move |run| clock <= i64::from(run.end))
    }

    /// Those under way, among others that have ended.
    pub fn started_lately(&self, now: Time) -> &[DayRun] {
        let clock = now.unix() - self.origin;
        let from = self.runs.partition_point(|run| i64::from(run.start + self.longest) < clock);
        let until = self.runs.partition_point(|run| i64::from(run.start) <= clock);
        &self.runs[from..until]
    }
}

/// The days lately asked for.
#[derive(Default)]
pub(super) struct Cache {
    days: Vec<Arc<ServiceDay>>,
    /// How many days after its service date a run can still be under way.
    reach: i64,
}

impl Cache {
    pub fn reaching(reach: i64) -> Self {
        Self { days: Vec::new(), reach }
    }
}

impl Schedule {
    pub fn origin(&self, date: Date) -> i64 {
        origin_in(self.zone_or_utc(), date)
    }

    /// How much later than [`Self::origin`] a trip's own day begins, in its agency's zone.
    pub fn zone_shift(&self, trip: TripIx, date: Date) -> i32 {
        let Some(zone) = self.route(self.trip(trip).route).other_zone else { return 0 };
        i32::try_from(origin_in(&self.other_zones[zone], date) - self.origin(date)).unwrap_or(0)
    }

    pub fn today(&self, now: Time) -> Date {
        now.date_in(self.zone_or_utc())
    }

    /// The service days that can have runs under way at `now`, latest first.
    pub fn days_at(&self, now: Time) -> Vec<Arc<ServiceDay>> {
        let today = self.today(now);
        // On the night that clocks go forward, tomorrow's times count from 23:00.
        let latest = i64::from(self.origin(add_days(today, 1)) <= now.unix() || !self.other_zones.is_empty());
        let mut cache = lock(&self.days);
        let dates = (-cache.reach..=latest).rev().map(|offset| add_days(today, offset));
        let day = |date| match cache.days.iter().find(|day| day.date == date) {
            Some(day) => Arc::clone(day),
            None => Arc::new(self.service_day(date)),
        };
        cache.days = dates.map(day).collect();
        cache.days.clone()
    }

    pub fn service_day(&self, date: Date) -> ServiceDay {
        let mut runs = Vec::new();
        let mut verdicts = foldhash::HashMap::default();
        for (trip, details) in self.trips() {
            let Some(service) = details.service else { continue };
            if *verdicts.entry(service).or_insert_with(|| self.calendar.runs_on(service, date)) {
                let shift = self.zone_shift(trip, date);
                runs.extend(self.runs_of(trip).map(|run| DayRun {
                    start: run.start + shift,
                    end: run.end + shift,
                    ..run
                }));
            }
        }
        // Of twins, the first stands for both, so it must be the same trip at every headway.
        runs.sort_unstable_by(|a, b| {
            let by_line = || self.line(a).cmp(&self.line(b));
            (a.start, a.end).cmp(&(b.start, b.end)).then_with(by_line).then(a.trip.cmp(&b.trip))
        });
        runs.shrink_to_fit();
        let longest = runs.iter().map(|run| run.end - run.start).max().unwrap_or(0);
        ServiceDay { date, origin: self.origin(date), runs, longest }
    }

    /// The runs that a trip makes on a day when it runs: one, or one for each headway.
    pub fn runs_of(&self, trip: TripIx) -> impl Iterator<Item = DayRun> {
        self.timetable(trip).and_then(|timetable| timetable.span()).into_iter().flat_map(
            move |(first, last)| {
                let windows = self.frequencies(trip);
                let repeats = windows
                    .iter()
                    .flat_map(|it| (it.start..it.end).step_by(it.headway.unsigned_abs() as usize));
                let starts = repeats.chain(windows.is_empty().then_some(first));
                starts.map(move |start| DayRun { trip, start, end: start + (last - first) })
            },
        )
    }

    fn line(&self, run: &DayRun) -> (RouteIx, Option<u32>, bool) {
        let pattern = self.timetable(run.trip).map(|timetable| timetable.pattern());
        (self.trip(run.trip).route, pattern, self.runs_on_booking(run.trip))
    }

    /// Whether riders see one run: the same route, stops and times under two ids.
    pub fn are_twins(&self, a: &DayRun, b: &DayRun) -> bool {
        (a.start, a.end) == (b.start, b.end) && self.line(a) == self.line(b)
    }

    /// The most runs of `day` that are under way at once, on the routes that count.
    pub fn peak(&self, day: &ServiceDay, counts: impl Fn(RouteIx) -> bool) -> usize {
        let distinct = day.runs.chunk_by(|a, b| self.are_twins(a, b)).map(|twins| twins[0]);
        let runs =
            distinct.filter(|run| counts(self.trip(run.trip).route) && !self.runs_on_booking(run.trip));
        let (starts, mut ends): (Vec<_>, Vec<_>) = runs.map(|run| (run.start, run.end)).unzip();
        ends.sort_unstable();
        // A run that ends as the next begins is one vehicle, not two.
        let under_way = |(earlier, start): (usize, &i32)| {
            (earlier + 1).saturating_sub(ends.partition_point(|end| end <= start)).max(1)
        };
        starts.iter().enumerate().map(under_way).max().unwrap_or(0)
    }

    /// The dates that it speaks for. Where feed_info.txt reaches beyond the calendar, the specification
    /// takes that to say that there is no service on the days between.
    pub fn dates(&self) -> Option<(Date, Date)> {
        if !self.has_calendar() {
            return None;
        }
        let (first, last) = self.calendar.span()?;
        Some((first.min(self.declared_start.unwrap_or(first)), last.max(self.declared_end.unwrap_or(last))))
    }

    /// Whether the schedule speaks for `now`. Without a calendar, nothing says that it does not.
    pub fn covers(&self, now: Time) -> bool {
        let Some((first, last)) = self.dates() else { return true };
        let today = self.today(now);
        // Without a time zone the local date could be a day either way.
        let slack = i64::from(self.zone.is_none());
        (add_days(first, -slack)..=add_days(last, slack)).contains(&today)
            || today > last && self.days_at(now).iter().any(|day| day.under_way(now).next().is_some())
    }
}
