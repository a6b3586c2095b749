//! An agency's history as CSV: a row for each feed, former ones too, and each local day of the last 90.

use std::time::Duration;

use axum::extract::Path;
use itertools::Itertools;
use jiff::civil::Date;
use serde::Serialize;

use super::agency::{find, zone_of};
use crate::measure::Totals;
use crate::model::{Agency, FeedKind, Time};
use crate::store::{COARSE, FINE, WatchedFeed};
use crate::web::App;
use crate::web::answer::{Answer, attachment};

const COLUMNS: [&str; 14] = [
    "date",
    "agency",
    "name",
    "feed",
    "source",
    "uptime",
    "up_seconds",
    "down_seconds",
    "out_of_service_seconds",
    "match_rate",
    "coverage",
    "ours_seconds",
    "unknown_seconds",
    "delivered",
];

/// In the order of [`COLUMNS`].
#[derive(Serialize)]
struct Row {
    date: Date,
    names: [String; 4],
    uptime: String,
    up_seconds: i64,
    down_seconds: i64,
    out_of_service_seconds: i64,
    match_rate: String,
    coverage: String,
    ours_seconds: i64,
    unknown_seconds: i64,
    delivered: String,
}

/// Keeps a spreadsheet from running a cell as a formula.
fn as_text(cell: &str) -> String {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{cell}") } else { cell.to_owned() }
}

impl Row {
    /// `length` is how much of the day has passed.
    fn new(agency: &Agency, feed: &WatchedFeed, date: Date, length: Duration, totals: Totals) -> Self {
        let ratio = |ratio: Option<f64>| ratio.map(|ratio| format!("{ratio:.4}")).unwrap_or_default();
        Self {
            date,
            names: [agency.id.as_str(), &agency.name, feed.kind.key(), &feed.source].map(as_text),
            uptime: ratio(totals.uptime()),
            up_seconds: totals.up_ms / 1000,
            down_seconds: totals.down_ms / 1000,
            out_of_service_seconds: totals.idle_ms / 1000,
            match_rate: ratio(totals.match_rate()),
            coverage: ratio(totals.coverage()),
            ours_seconds: totals.ours_ms / 1000,
            unknown_seconds: (length.as_secs().cast_signed() - totals.known_ms() / 1000).max(0),
            delivered: ratio(totals.delivered()),
        }
    }
}

pub async fn csv(robot: App, Path(id): Path<String>) -> Answer {
    let (agency, store, now) = (find(&robot, &id)?, &robot.store, Time::now());
    let zone = zone_of(&robot, &id).await?;
    let midnight = |date: Date| {
        zone.to_timestamp(date.at(0, 0, 0, 0)).map_or(now, |time| Time::from_unix(time.as_second()))
    };
    let period = (midnight((now - Duration::from_hours(90 * 24)).date_in(&zone)), now);
    let mut rows = Vec::new();
    for feed in store.watched_feeds(Some(&id)).await?.iter().filter(|feed| feed.kind != FeedKind::Schedule) {
        // Steps as fine as any zone's offset leave each bucket its own start.
        let buckets = store.history(&feed.id, COARSE, period, FINE).await?;
        for (date, day) in &buckets.iter().chunk_by(|bucket| bucket.start.date_in(&zone)) {
            let length = now.min(midnight(crate::schedule::add_days(date, 1))).since(midnight(date));
            rows.push(Row::new(&agency, feed, date, length, day.map(|bucket| bucket.totals).sum()));
        }
    }
    let write = || {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        writer.write_record(COLUMNS)?;
        rows.iter().try_for_each(|row| writer.serialize(row))?;
        anyhow::Ok(writer.into_inner()?)
    };
    Ok(attachment("uptime.csv", "text/csv; charset=utf-8", write()?))
}
