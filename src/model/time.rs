//! Instants. The wall clock is read here and nowhere else.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Milliseconds since 1970, held within the years 1970 to 9000 so that no arithmetic can overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

const LAST_MILLISECOND: i64 = 221_845_392_000_000;

impl Time {
    #[expect(clippy::disallowed_methods)]
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(0, LAST_MILLISECOND))
    }

    pub fn from_unix(seconds: i64) -> Self {
        Self::from_millis(seconds.saturating_mul(1000))
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    pub fn unix(self) -> i64 {
        self.0 / 1000
    }

    pub fn whole_seconds(self) -> Self {
        Self::from_unix(self.unix())
    }

    /// The time that has passed since `earlier`; zero if that lies ahead.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis((self.0 - earlier.0).max(0).unsigned_abs())
    }

    pub fn in_zone(self, zone: &TimeZone) -> ZonedDateTime {
        Timestamp::from_millisecond(self.0).unwrap_or_default().to_zoned_datetime(zone.clone())
    }

    pub fn date_in(self, zone: &TimeZone) -> Date {
        self.in_zone(zone).date()
    }

    /// RFC 3339, as a clock in that zone reads.
    pub fn with_offset(self, zone: &TimeZone) -> String {
        self.in_zone(zone).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
    }

    pub fn format_utc(self, pattern: &str) -> String {
        self.in_zone(&TimeZone::UTC).strftime(pattern).to_string()
    }
}

fn whole_millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self::from_millis(whole_millis(time.duration_since(UNIX_EPOCH).unwrap_or_default()))
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        UNIX_EPOCH + time.since(Time::default())
    }
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, duration: Duration) -> Time {
        Self::from_millis(self.0.saturating_add(whole_millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;
    fn sub(self, duration: Duration) -> Time {
        Self::from_millis(self.0.saturating_sub(whole_millis(duration)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Timestamp::from_second(self.unix()).unwrap_or_default().fmt(f)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let millis = match text.parse::<i64>() {
            Ok(seconds) => seconds.checked_mul(1000),
            Err(_) => text.parse::<Timestamp>().ok().map(Timestamp::as_millisecond),
        };
        millis
            .filter(|millis| (0..=LAST_MILLISECOND).contains(millis))
            .map(Self)
            .ok_or_else(|| "expected Unix seconds or a time such as 2027-01-04T14:03:00Z".to_owned())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Timestamp::from_millisecond(self.0).unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_name_the_same_instant() {
        assert_eq!("1799071380".parse(), "2027-01-04T15:03:00+01:00".parse::<Time>());
        assert_eq!(Time::from_unix(1_799_071_380).to_string(), "2027-01-04T14:03:00Z");
    }

    #[test]
    fn milliseconds_given_as_seconds_are_refused() {
        assert!("1799071380000".parse::<Time>().is_err());
    }

    #[test]
    fn arithmetic_stops_at_the_ends() {
        assert_eq!(Time::from_unix(i64::MAX) + Duration::MAX, Time(LAST_MILLISECOND));
        assert_eq!(Time::from_unix(i64::MIN) - Duration::MAX, Time(0));
    }
}
