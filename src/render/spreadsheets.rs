//! Scorecards as CSV.

use anyhow::Result;
use itertools::Itertools;

use crate::measure::scorecard::{Day, FeedCard, Scorecard};
use crate::model::text::spreadsheet_text;

/// A column's name, and its cell in a row.
type Column<Row> = (&'static str, fn(Row) -> String);

fn ratio(share: Option<f64>) -> String {
    share.map(|share| format!("{share:.4}")).unwrap_or_default()
}

fn number(number: Option<impl ToString>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

fn write<Row: Copy>(columns: &[Column<Row>], rows: impl Iterator<Item = Row>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|(name, _)| name))?;
    for row in rows {
        writer.write_record(columns.iter().map(|(_, cell)| cell(row)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A row for each agency.
pub fn scorecards_csv(cards: &[Scorecard]) -> Result<String> {
    let columns: [Column<&Scorecard>; 23] = [
        ("agency", |card| spreadsheet_text(&card.agency)),
        ("name", |card| spreadsheet_text(&card.name)),
        ("from", |card| card.from.clone()),
        ("to", |card| card.to.clone()),
        ("kind", |card| card.kind.key().to_owned()),
        ("delivered", |card| ratio(card.summary.availability.delivered)),
        ("uptime", |card| ratio(card.summary.availability.uptime)),
        ("service_seconds", |card| card.summary.availability.service_seconds.to_string()),
        ("unknown_seconds", |card| card.summary.availability.unknown_seconds.to_string()),
        ("down_seconds", |card| card.summary.availability.down_seconds.to_string()),
        ("match_rate", |card| ratio(card.summary.availability.match_rate)),
        ("coverage", |card| ratio(card.summary.availability.coverage)),
        ("age_p50_seconds", |card| number(card.summary.age_p50_seconds)),
        ("age_p90_seconds", |card| number(card.summary.age_p90_seconds)),
        ("accuracy", |card| ratio(card.summary.accuracy)),
        ("ghost_share", |card| ratio(card.summary.ghost_share)),
        ("incidents", |card| card.summary.incidents.to_string()),
        ("median_repair_seconds", |card| number(card.summary.median_repair_seconds)),
        ("targets_met", |card| card.targets_met().0.to_string()),
        ("targets_judged", |card| card.targets_met().1.to_string()),
        ("missed", |card| card.targets.iter().filter(|it| it.met == Some(false)).map(|it| it.name).join(" ")),
        ("percentile", |card| number(card.percentile)),
        ("delivered_change", |card| ratio(card.change())),
    ];
    write(&columns, cards.iter())
}

/// A row for each feed, and each day on which it was watched.
pub fn days_csv(card: &Scorecard) -> Result<String> {
    let columns: [Column<(&Scorecard, &FeedCard, &Day)>; 14] = [
        ("date", |(_, _, day)| day.date.to_string()),
        ("agency", |(card, ..)| spreadsheet_text(&card.agency)),
        ("name", |(card, ..)| spreadsheet_text(&card.name)),
        ("feed", |(_, feed, _)| feed.kind.key().to_owned()),
        ("source", |(_, feed, _)| spreadsheet_text(&feed.source)),
        ("uptime", |(_, _, day)| ratio(day.availability.uptime)),
        ("up_seconds", |(_, _, day)| day.availability.up_seconds.to_string()),
        ("down_seconds", |(_, _, day)| day.availability.down_seconds.to_string()),
        ("out_of_service_seconds", |(_, _, day)| day.availability.out_of_service_seconds.to_string()),
        ("match_rate", |(_, _, day)| ratio(day.availability.match_rate)),
        ("coverage", |(_, _, day)| ratio(day.availability.coverage)),
        ("ours_seconds", |(_, _, day)| day.availability.ours_seconds.to_string()),
        ("unknown_seconds", |(_, _, day)| day.availability.unknown_seconds.to_string()),
        ("delivered", |(_, _, day)| ratio(day.availability.delivered)),
    ];
    let feeds = card.details.iter().flat_map(|details| &details.feeds);
    write(&columns, feeds.flat_map(|feed| feed.days.iter().map(move |day| (card, feed, day))))
}
