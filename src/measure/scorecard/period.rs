//! The days that a scorecard is for.

use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::model::Time;
use crate::schedule::add_days;

/// No history is kept for longer.
const LONGEST_DAYS: i64 = 400;
const USUAL_DAYS: i64 = 30;

/// An agency's own dates, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Period {
    pub first: Date,
    pub last: Date,
}

impl Period {
    pub fn month_of(date: Date) -> Self {
        Self { first: date.first_of_month(), last: date.last_of_month() }
    }

    pub fn ending(last: Date, days: i64) -> Self {
        Self { first: add_days(last, 1 - days), last }
    }

    fn length(self) -> i64 {
        self.last.duration_since(self.first).as_hours() / 24 + 1
    }

    pub fn days(self) -> impl Iterator<Item = Date> {
        (0..self.length()).map(move |offset| add_days(self.first, offset))
    }

    pub fn is_a_month(self) -> bool {
        self == Self::month_of(self.first)
    }

    /// As many days just before it; for a month, the month before.
    pub fn before(self) -> Self {
        let last = add_days(self.first, -1);
        if self.is_a_month() { Self::month_of(last) } else { Self::ending(last, self.length()) }
    }
}

/// A period as someone asks for it. Which days that means can depend on an agency's date today.
#[derive(Clone, Copy, Debug, Default)]
pub struct AskedPeriod {
    first: Option<Date>,
    last: Option<Date>,
}

fn parse_day(text: &str) -> Option<Date> {
    Date::strptime("%Y-%m-%d", text).ok().filter(|date| (1971..=8999).contains(&date.year()))
}

impl AskedPeriod {
    /// An empty value is the same as none, since forms send those.
    pub fn parse(month: Option<&str>, from: Option<&str>, to: Option<&str>) -> Result<Self, String> {
        let [month, from, to] = [month, from, to].map(|it| it.map(str::trim).filter(|text| !text.is_empty()));
        if let Some(month) = month {
            if from.is_some() || to.is_some() {
                return Err("give either a month, or a first and a last day".to_owned());
            }
            let first = parse_day(&format!("{month}-01")).ok_or("a month is written like 2027-01")?;
            return Ok(Self { first: Some(first), last: Some(first.last_of_month()) });
        }
        let day = |text: &str| {
            parse_day(text).ok_or("a day is written like 2027-01-31, and must be in the calendar".to_owned())
        };
        let (first, last) = (from.map(day).transpose()?, to.map(day).transpose()?);
        if first.zip(last).is_some_and(|(first, last)| first > last) {
            return Err("the first day is after the last".to_owned());
        }
        Ok(Self { first, last })
    }

    pub fn on(self, today: Date) -> Period {
        let last = self.last.unwrap_or(today.max(self.first.unwrap_or(today)));
        let Some(first) = self.first else { return Period::ending(last, USUAL_DAYS) };
        let period = Period { first, last };
        if period.length() <= LONGEST_DAYS {
            return period;
        }
        let last = last.min(today.max(first));
        Period { first: first.max(Period::ending(last, LONGEST_DAYS).first), last }
    }
}

/// A period, and the part of it that could have been watched.
#[derive(Clone, Debug)]
pub struct Window {
    pub period: Period,
    pub zone: TimeZone,
    pub from: Time,
    pub to: Time,
}

fn start_of(date: Date, zone: &TimeZone) -> Time {
    Time::from_unix(zone.to_timestamp(date.at(0, 0, 0, 0)).map_or(0, |time| time.as_second()))
}

impl Window {
    pub fn up_to(now: Time, period: Period, zone: TimeZone) -> Self {
        let (from, end) = (start_of(period.first, &zone), start_of(add_days(period.last, 1), &zone));
        Self { period, zone, from, to: now.clamp(from, end.max(from)) }
    }

    pub fn between(from: Time, to: Time, zone: TimeZone) -> Self {
        // What ends at midnight has nothing of the day that then begins.
        let last = from.max(Time::from_millis(to.millis() - 1)).date_in(&zone);
        Self { period: Period { first: from.date_in(&zone), last }, zone, from, to }
    }

    pub fn length_ms(&self) -> i64 {
        (self.to.millis() - self.from.millis()).max(0)
    }

    /// Each of its days that has begun, with the milliseconds of it that are inside.
    pub fn days(&self) -> impl Iterator<Item = (Date, i64)> {
        let inside = |date: Date| {
            let from = start_of(date, &self.zone).max(self.from);
            let to = start_of(add_days(date, 1), &self.zone).min(self.to);
            (from < to).then(|| (date, to.millis() - from.millis()))
        };
        self.period.days().filter_map(inside)
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    fn asked(month: &str, from: &str, to: &str) -> Result<String, String> {
        let period = AskedPeriod::parse(Some(month), Some(from), Some(to))?.on(date(2027, 3, 10));
        Ok(format!("{} {}", period.first, period.last))
    }

    #[test]
    fn what_is_left_out_is_filled_in_from_today() {
        assert_eq!(asked("", "", "").unwrap(), "2027-02-09 2027-03-10");
        assert_eq!(asked("2027-02", "", "").unwrap(), "2027-02-01 2027-02-28");
        assert_eq!(asked("", "2027-03-01", "").unwrap(), "2027-03-01 2027-03-10");
        assert_eq!(asked("", "", "2027-01-30").unwrap(), "2027-01-01 2027-01-30");
    }

    #[test]
    fn a_period_longer_than_history_is_cut_to_what_is_kept() {
        assert_eq!(asked("", "2000-01-01", "2099-12-31").unwrap(), "2026-02-04 2027-03-10");
    }

    #[test]
    fn what_is_no_period_is_refused() {
        let cases = [
            ["2027-13", "", ""],
            ["27-01", "", ""],
            ["2027-01", "2027-01-01", ""],
            ["", "2027-02-30", ""],
            ["", "01/02/2027", ""],
            ["", "2027-01-02", "2027-01-01"],
        ];
        for [month, from, to] in cases {
            assert!(asked(month, from, to).is_err(), "{month} {from} {to}");
        }
    }

    #[test]
    fn a_month_is_compared_with_the_month_before_and_other_periods_with_as_many_days() {
        assert_eq!(Period::month_of(date(2027, 3, 9)).before(), Period::month_of(date(2027, 2, 1)));
        assert_eq!(Period::ending(date(2027, 3, 9), 7).before(), Period::ending(date(2027, 3, 2), 7));
    }
}
