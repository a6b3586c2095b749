//! Making outside text and plain figures fit for people.

use std::borrow::Cow;
use std::time::Duration;

/// Bytes from a feed, for display. Ids are compared as bytes, never in this form.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// One line with control and direction characters spelt out, cut to `longest` characters.
pub fn printable(text: &str, longest: usize) -> String {
    let mut line = String::new();
    for (position, character) in text.chars().enumerate() {
        if position == longest {
            line.push('…');
            break;
        }
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// A duration in its two largest units: `45 s`, `12 min`, `3 h 5 min`, `2 d 4 h`.
pub fn span(duration: Duration) -> String {
    let pair = |large, large_unit, small, small_unit| match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    };
    match duration.as_secs() {
        0 if !duration.is_zero() => format!("{} ms", duration.as_millis()),
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => pair(seconds / 3600, "h", seconds / 60 % 60, "min"),
        seconds => pair(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}

/// The size of a signed number of seconds, as [`span`] writes it.
pub fn seconds(seconds: i64) -> String {
    span(Duration::from_secs(seconds.unsigned_abs()))
}

/// `1234567` as `1,234,567`.
pub fn thousands(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 trip`, `2 trips`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(count as u64), if count == 1 { "" } else { "s" })
}

/// A share as a whole percentage that reads 0% or 100% only when it is exactly that.
pub fn percent(share: f64) -> String {
    let rounded = (share * 100.0).round();
    format!("{}%", if share > 0.0 && share < 1.0 { rounded.clamp(1.0, 99.0) } else { rounded })
}

/// To a tenth of a percent, and never rounded up: not to 100%, nor to a target that was missed.
pub fn precise_percent(share: f64) -> String {
    format!("{}%", whole_thousandths(share) / 10.0)
}

pub fn whole_thousandths(share: f64) -> f64 {
    (share * 1000.0 + 1e-9).floor()
}

/// Keeps a spreadsheet from running a cell as a formula.
pub fn spreadsheet_text(cell: &str) -> String {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{cell}") } else { cell.to_owned() }
}

/// The candidate that `typed` most likely meant.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&typed, candidate), candidate))
        .filter(|(likeness, _)| *likeness > 0.82)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("a\r\n\0\u{1b}[2J\u{202e}é", 99), r"a\r\n\u{0}\u{1b}[2J\u{202e}é");
        assert_eq!(printable("abcdef", 3), "abc…");
    }

    #[test]
    fn nearly_all_is_not_all() {
        assert_eq!([0.0, 0.001, 0.999, 1.0].map(percent), ["0%", "1%", "99%", "100%"]);
    }

    #[test]
    fn spans_use_their_two_largest_units() {
        assert_eq!([45, 720, 11_100, 187_200].map(seconds), ["45 s", "12 min", "3 h 5 min", "2 d 4 h"]);
    }
}
