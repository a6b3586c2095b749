//! Transitland's DMFR files, in which operators say which feeds belong together.

use serde_json::Value;

use super::{Key, Record};
use crate::model::FeedKind;

pub(super) struct Operator {
    pub id: String,
    pub name: Option<String>,
    pub feeds: Vec<String>,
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
    Operator {
        id: text(&operator["onestop_id"]).unwrap_or_default(),
        name: text(&operator["name"]),
        feeds: within.into_iter().chain(feeds).collect(),
    }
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
                Some("replace_url") => Key::WholeAddress,
                Some(_) => Key::Unusable("it needs a way of signing in that we do not know"),
            },
            key_info: text(&authorization["info_url"]),
            is_dmfr: true,
            id,
            ..Record::default()
        })
    };
    items(&file["feeds"]).filter_map(record).collect()
}
