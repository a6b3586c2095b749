//! When a saved poll was made, by the name of its file.

use crate::model::Time;

/// The time in a file's name: ISO 8601 with `:` or `-`, in UTC unless it says otherwise; or Unix time.
pub(super) fn time_in_name(name: &str) -> Option<Time> {
    let iso_at = |start: usize| {
        // A dash before the year would be read as its sign.
        let text =
            name.get(start..start + 19).filter(|text| text.starts_with(|it: char| it.is_ascii_digit()))?;
        let rest = name.get(start + 19..)?;
        let civil = jiff::civil::DateTime::strptime(
            "%Y-%m-%dT%H-%M-%S",
            text.replace(':', "-").replacen(['_', ' '], "T", 1),
        )
        .ok()?;
        let rest = rest
            .strip_prefix('.')
            .map_or(rest, |fraction| fraction.trim_start_matches(|it: char| it.is_ascii_digit()));
        let two_digits =
            |from: usize| rest.get(from..from + 2)?.parse::<u8>().ok().filter(|it| *it < 60).map(i64::from);
        let offset = match rest.as_bytes() {
            [sign @ (b'+' | b'-'), _, _, b':' | b'-', ..] | [sign @ b'+', ..] => {
                let minutes = two_digits(4)
                    .filter(|_| !rest.as_bytes()[3].is_ascii_digit())
                    .or(two_digits(3))
                    .unwrap_or(0);
                (two_digits(1)? * 3600 + minutes * 60) * if *sign == b'+' { 1 } else { -1 }
            }
            _ => 0,
        };
        Some(Time::from_unix(jiff::tz::TimeZone::UTC.to_timestamp(civil).ok()?.as_second() - offset))
    };
    let unix = |digits: &str| match (digits.len(), digits.parse().ok()?) {
        (10, seconds) if crate::realtime::is_posix(seconds) => Some(Time::from_unix(seconds)),
        (13, millis) if crate::realtime::is_posix(millis / 1000) => Some(Time::from_millis(millis)),
        _ => None,
    };
    (0..name.len()).find_map(iso_at).or_else(|| name.rsplit(|it: char| !it.is_ascii_digit()).find_map(unix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_time_in_a_name_is_read() {
        let names = [
            "1799071380.pb",
            "tu-7-1799071380000",
            "tu-2027-01-04T14-03-00Z.pb",
            "2027-01-04T14:03:00.pb",
            "é2027-01-04T15:03:00+01:00.pb",
            "2027-01-04T09-03-00-05-00.pb",
        ];
        for name in names {
            assert_eq!(time_in_name(name), Some(Time::from_unix(1_799_071_380)), "{name}");
        }
        assert_eq!(time_in_name("poll-0001.pb"), None);
    }
}
