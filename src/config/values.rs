//! Single values: durations, shares, addresses, and `${NAME}`.

use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::file::Text;
use super::{Mistake, Reader};
use crate::model::Redactor;

const LONGEST: Duration = Duration::from_hours(366 * 24);

/// `90s`, `1h30m`, `500ms`, `2 days`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let span: jiff::Span = match text.trim() {
        "0" => return Ok(Duration::ZERO),
        number if number.parse::<f64>().is_ok() => {
            return Err(format!("a duration needs a unit, such as {number}s or {number}m"));
        }
        text => text.to_lowercase().parse().map_err(|_| "expected a duration such as 90s, 5m or 1h30m")?,
    };
    let duration =
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok().and_then(|it| it.try_into().ok());
    duration.filter(|it| *it <= LONGEST).ok_or_else(|| "expected a duration from 0 to 366 days".to_owned())
}

/// Digits, perhaps in groups of three. A point is refused: 1.200 could be either of two numbers.
pub fn parse_count(text: &str) -> Option<u64> {
    let groups: Vec<_> = text.split([',', '_', ' ', '\'', '\u{a0}', '\u{202f}']).collect();
    let is_grouped = groups.len() == 1
        || ((1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|it| it.len() == 3));
    groups.concat().parse().ok().filter(|_| is_grouped)
}

pub(super) fn parse_share(text: &str) -> Result<f64, String> {
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse::<f64>().map(|percent| percent / 100.0),
        None => text.parse(),
    };
    share
        .ok()
        .filter(|share| *share > 0.0 && *share <= 1.0)
        .ok_or_else(|| "expected a share such as 5% or 0.05".to_owned())
}

/// In bytes. MB is taken for MiB, as people mean it of memory.
pub(super) fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let mebibytes = match (number.trim().parse::<f64>(), unit) {
        (Ok(number), "m" | "mb" | "mib") => number,
        (Ok(number), "g" | "gb" | "gib") => number * 1024.0,
        _ => 0.0,
    };
    if mebibytes < 1.0 {
        return Err("expected a size such as 512MiB or 2GiB".to_owned());
    }
    Ok((mebibytes as u64).saturating_mul(1 << 20))
}

pub(super) fn parse_zone(text: &str) -> Result<TimeZone, String> {
    TimeZone::get(text).map_err(|_| "expected a time zone such as America/Toronto".to_owned())
}

pub(super) fn parse_mailbox(text: &str) -> Result<lettre::message::Mailbox, String> {
    let advice = "expected one address, such as data@example.org or Name <data@example.org>";
    text.parse().map_err(|_| advice.to_owned())
}

/// The bare address in lower case, which is how recipients are told apart.
pub fn parse_address(text: &str) -> Result<String, String> {
    Ok(parse_mailbox(text.strip_prefix("mailto:").unwrap_or(text))?.email.to_string().to_lowercase())
}

/// Text with its variables filled in.
pub(super) struct Expanded {
    /// With a stand-in for each variable that is not set.
    pub text: String,
    pub variables: Vec<String>,
    pub unset: Option<String>,
}

impl Reader<'_> {
    /// Parses a value in which `${NAME}` has no place.
    pub(super) fn parse<T>(
        &mut self,
        value: &Option<Text>,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let value = value.as_ref()?;
        parse(&value.text).map_err(|problem| self.mistake(value.at, problem)).ok()
    }

    pub(super) fn duration(&mut self, value: &Option<Text>, least: Duration) -> Option<Duration> {
        let too_short = || format!("expected at least {}", crate::model::text::span(least));
        self.parse(value, |text| Some(parse_duration(text)?).filter(|it| *it >= least).ok_or_else(too_short))
    }

    /// Parses a value after filling in its variables. Gives nothing if one is not set.
    pub(super) fn expanded<T>(
        &mut self,
        value: &Text,
        secrets: &mut Redactor,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let expanded = self.expand(value, secrets);
        expanded.unset.is_none().then_some(())?;
        parse(&expanded.text).map_err(|problem| self.mistake(value.at, secrets.redact(&problem))).ok()
    }

    pub(super) fn path(&mut self, value: &Option<Text>) -> Option<PathBuf> {
        let folder = self.folder;
        self.expanded(value.as_ref()?, &mut Redactor::default(), |text| Ok(folder.join(text)))
    }

    pub(super) fn expand(&mut self, value: &Text, secrets: &mut Redactor) -> Expanded {
        let mut expanded = Expanded { text: String::new(), variables: Vec::new(), unset: None };
        let mut rest = value.text.as_str();
        while let Some((before, after)) = rest.split_once("${") {
            expanded.text += before;
            let is_name = |name: &str| {
                !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
            };
            let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
                self.mistake(value.at, "a variable is written ${NAME}, with letters, digits and _ in NAME");
                expanded.unset = Some(String::new());
                return expanded;
            };
            match (self.environment)(name) {
                Some(found) => {
                    secrets.add(&found);
                    expanded.text += &fit_into_url(&expanded.text, &found, after);
                }
                None => {
                    let mistake =
                        Mistake::new(value.at, format!("the environment variable {name} is not set"));
                    self.unset.push((self.agency.clone(), mistake));
                    expanded.unset.get_or_insert_with(|| name.to_owned());
                    expanded.text += if expanded.text.is_empty() && !after.starts_with(':') {
                        "https://unset.invalid"
                    } else {
                        "1"
                    };
                }
            }
            expanded.variables.push(name.to_owned());
            rest = after;
        }
        expanded.text += rest;
        expanded
    }
}

/// Escapes a variable that is a query value or a password in a URL, unless it is escaped already.
fn fit_into_url(before: &str, value: &str, after: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let Some((_, since_scheme)) = before.split_once("://") else { return value.to_owned() };
    let is_query_value = since_scheme.contains('?') && since_scheme.ends_with('=');
    let is_password = !since_scheme.contains('/') && since_scheme.ends_with(':') && after.starts_with('@');
    let is_escaped = percent_decode_str(value).decode_utf8().is_ok_and(|decoded| decoded != value);
    if (is_query_value || is_password) && !is_escaped {
        utf8_percent_encode(value, RESERVED).to_string()
    } else {
        value.to_owned()
    }
}
