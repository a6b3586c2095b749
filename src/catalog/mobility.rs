//! The Mobility Database: a JSON file for each source, or its CSV export.

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;

use super::sheet::Sheet;
use super::{Key, Record};
use crate::model::FeedKind;

/// A bare number is the repository's spelling of `mdb-<number>`.
fn full_id(id: &str) -> String {
    let id = id.trim().trim_end_matches(".0");
    if id.bytes().all(|byte| byte.is_ascii_digit()) { format!("mdb-{id}") } else { id.to_owned() }
}

/// `field` takes the CSV's column names, and gives lists joined by `|`.
fn record(field: impl Fn(&[&str]) -> Option<String>) -> Result<Record> {
    let list = |name| {
        field(&[name])
            .unwrap_or_default()
            .split(['|', ','])
            .map(|it| it.trim().to_owned())
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
    };
    let id = field(&["id", "mdb_source_id"]).context("not a Mobility Database record or a DMFR file")?;
    let url = field(&["urls.direct_download"]).unwrap_or_default();
    let realtime_kind = |code: &String| match code.to_lowercase().as_str() {
        "tu" => Some(FeedKind::TripUpdates),
        "vp" => Some(FeedKind::VehiclePositions),
        "sa" => Some(FeedKind::Alerts),
        _ => None,
    };
    let mut retired = field(&["status"])
        .map(|status| status.to_lowercase())
        .filter(|it| it != "active")
        .map(|it| format!("its status is {it}"));
    let kinds: Vec<_> = match field(&["data_type"])
        .context("not a Mobility Database record or a DMFR file")?
        .to_lowercase()
        .as_str()
    {
        "gtfs" => vec![FeedKind::Schedule],
        "gtfs-rt" | "gtfs_rt" => {
            match list("entity_type").iter().filter_map(realtime_kind).unique().collect::<Vec<_>>() {
                kinds if kinds.is_empty() => {
                    retired.get_or_insert("it has no entity_type of tu, vp or sa".to_owned());
                    vec![FeedKind::TripUpdates]
                }
                kinds => kinds,
            }
        }
        _ => Vec::new(),
    };
    let key_name = field(&["urls.api_key_parameter_name"]);
    let provider = field(&["provider"]).unwrap_or_else(|| full_id(&id));
    Ok(Record {
        id: full_id(&id),
        name: field(&["name"])
            .filter(|_| kinds == [FeedKind::Schedule])
            .map_or(provider.clone(), |name| format!("{provider} {name}")),
        country: field(&["location.country_code"]),
        contact: field(&["feed_contact_email"]),
        urls: kinds.into_iter().map(|kind| (kind, url.clone())).collect(),
        key: match field(&["urls.authentication_type"]).as_deref().map(|code| code.trim_end_matches(".0")) {
            None | Some("0") => Key::None,
            Some("1") => Key::named(Key::Query, key_name.as_deref()),
            Some("2") => Key::named(Key::Header, key_name.as_deref()),
            Some(_) => Key::Unusable("it needs a way of signing in that the catalog does not describe"),
        },
        key_info: field(&["urls.authentication_info", "urls.authentication_info_url"]),
        schedules: list("static_reference").iter().map(|id| full_id(id)).collect(),
        retired,
        successors: list("redirect.id").iter().map(|id| full_id(id)).collect(),
        ..Record::default()
    })
}

/// The values at a dotted path, through any lists on the way.
fn values_at(value: &Value, path: &str, into: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| values_at(item, path, into)),
        Value::Object(_) if !path.is_empty() => {
            let (key, rest) = path.split_once('.').unwrap_or((path, ""));
            values_at(&value[key], rest, into);
        }
        Value::String(text) if path.is_empty() => into.push(text.trim().to_owned()),
        Value::Number(number) if path.is_empty() => into.push(number.to_string()),
        _ => {}
    }
}

pub(super) fn from_json(source: &Value) -> Result<Record> {
    let joined = |path: &&str| {
        let mut values = Vec::new();
        values_at(source, path, &mut values);
        Some(values.join("|")).filter(|text| !text.is_empty())
    };
    record(|names| names.iter().find_map(joined))
}

pub(super) fn from_csv(bytes: &[u8]) -> Result<Vec<Record>> {
    let sheet = Sheet::read(bytes, &[&["id", "mdb_source_id"], &["data_type"], &["urls.direct_download"]])?;
    let row = |(line, row): &(usize, csv::ByteRecord)| {
        record(|names| sheet.cell(row, names))
            .ok()
            .with_context(|| format!("line {line} has no id or no data_type"))
    };
    sheet.rows.iter().map(row).collect()
}
