//! Transitland's DMFR files, in which operators say which feeds belong together.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Key, Record};
use crate::model::FeedKind;

pub(super) struct Operator {
    name: Option<String>,
    feeds: Vec<String>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

/// An operator inside a feed is associated with that feed without saying so.
fn operator(operator: &Value, within: Option<String>) -> Operator {
    let feeds = items(&operator["associated_feeds"]).filter_map(|feed| text(&feed["feed_onestop_id"]));
    Operator { name: text(&operator["name"]), feeds: within.into_iter().chain(feeds).collect() }
}

pub(super) fn read(file: &Value, operators: &mut Vec<Operator>) -> Vec<Record> {
    const URLS: [&str; 4] =
        ["static_current", "realtime_trip_updates", "realtime_vehicle_positions", "realtime_alerts"];
    operators.extend(items(&file["operators"]).map(|it| operator(it, None)));
    let record = |feed: &Value| {
        let id = text(&feed["id"])?;
        operators.extend(items(&feed["operators"]).map(|it| operator(it, Some(id.clone()))));
        let authorization = &feed["authorization"];
        Some(Record {
            name: text(&feed["name"]).unwrap_or_default(),
            urls: FeedKind::ALL
                .into_iter()
                .zip(URLS)
                .filter_map(|(kind, name)| Some((kind, text(&feed["urls"][name])?)))
                .collect(),
            key: match authorization["type"].as_str() {
                None => Key::None,
                Some("query_param") => Key::named(Key::Query, authorization["param_name"].as_str()),
                Some("header") => Key::named(Key::Header, authorization["param_name"].as_str()),
                Some("basic_auth") => Key::Basic,
                Some("path_segment") => Key::PathSegment,
                Some(_) => Key::Unusable("its real address is secret, and comes with the key"),
            },
            key_info: text(&authorization["info_url"]),
            // Some schedule records carry realtime addresses too.
            schedules: vec![id.clone()],
            id,
            ..Record::default()
        })
    };
    items(&file["feeds"]).filter_map(record).collect()
}

/// Gives each feed its operators' schedules, and a name if it has none. Operators reach across files.
pub(super) fn pair(records: &mut BTreeMap<String, Record>, operators: &[Operator]) {
    for operator in operators {
        for id in &operator.feeds {
            let Some(record) = records.get_mut(id) else { continue };
            record.schedules.extend(operator.feeds.iter().cloned());
            if record.name.is_empty() {
                record.name = operator.name.clone().unwrap_or_default();
            }
        }
    }
    for record in records.values_mut().filter(|record| record.name.is_empty()) {
        record.name = record.id.trim_start_matches("f-").trim_end_matches("~rt").replace('~', " ");
    }
}
