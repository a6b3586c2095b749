//! Every agency's scorecard, as a table that can be sorted and as CSV.

use axum::extract::Query;
use serde::{Deserialize, Serialize};

use crate::measure::scorecard::{Depth, Scorecard};
use crate::model::text::{precise_percent, seconds, thousands};
use crate::model::{Agency, Metric, Time, Unit};
use crate::render::{Locale, scorecards_csv};
use crate::web::App;
use crate::web::answer::{Answer, Refusal, attachment, render};
use crate::web::period::{NavLink, PeriodQuery, period_links};

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Name,
    Users,
    Figure(Metric),
    Change,
    Unknown,
}

/// Each with its name in an address, and its heading.
const COLUMNS: [(Column, &str, &str); 12] = [
    (Column::Name, "name", "Agency"),
    (Column::Users, "users", "Users"),
    (Column::Figure(Metric::Delivered), "delivered", "Delivered"),
    (Column::Change, "change", "Change"),
    (Column::Figure(Metric::Uptime), "uptime", "Uptime"),
    (Column::Figure(Metric::MatchRate), "match_rate", "Matched"),
    (Column::Figure(Metric::Coverage), "coverage", "Covered"),
    (Column::Figure(Metric::AgeP90Seconds), "age_p90_seconds", "Age p90"),
    (Column::Figure(Metric::Accuracy), "accuracy", "Accuracy"),
    (Column::Figure(Metric::Incidents), "incidents", "Incidents"),
    (Column::Figure(Metric::MedianRepairSeconds), "median_repair_seconds", "Repair"),
    (Column::Unknown, "unknown", "Unknown"),
];

impl Column {
    fn value(self, agency: &Agency, card: &Scorecard) -> Option<f64> {
        match self {
            Self::Name => None,
            Self::Users => Some(agency.users as f64),
            Self::Figure(metric) => card.summary.value(metric),
            Self::Change => card.change_in_points(),
            Self::Unknown => Some(card.summary.availability.unknown_share()),
        }
    }

    fn write(self, value: f64) -> String {
        match self {
            Self::Change if value != 0.0 => format!("{value:+}"),
            Self::Unknown => precise_percent(value),
            Self::Figure(metric) if metric.unit() == Unit::Share => precise_percent(value),
            Self::Figure(metric) if metric.unit() == Unit::Seconds => seconds(value as i64),
            _ => thousands(value as u64),
        }
    }

    /// So that a first click brings the worst, or the largest, to the top.
    fn starts_ascending(self) -> bool {
        matches!(self, Self::Name | Self::Change) || matches!(self, Self::Figure(it) if it.is_better_higher())
    }
}

#[derive(Deserialize)]
pub struct Sorting {
    sort: Option<String>,
    #[serde(default)]
    reverse: bool,
}

#[derive(Serialize)]
struct TablePage<'a> {
    period: String,
    query: String,
    links: Vec<NavLink>,
    columns: Vec<Heading>,
    rows: Vec<Row<'a>>,
    /// The id and the name of each.
    vendors: Vec<[&'a str; 2]>,
}

#[derive(Serialize)]
struct Heading {
    label: &'static str,
    query: String,
    order: Option<&'static str>,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    name: &'a str,
    cells: Vec<Cell>,
}

#[derive(Serialize)]
struct Cell {
    text: String,
    is_missed: bool,
}

fn row<'a>(agency: &'a Agency, card: &Scorecard) -> Row<'a> {
    let cell = |(column, ..): &(Column, _, _)| Cell {
        text: column.value(agency, card).map_or("–".to_owned(), |value| column.write(value)),
        is_missed: card.targets.iter().any(|it| Column::Figure(it.name) == *column && it.met == Some(false)),
    };
    Row { id: &agency.id, name: &agency.name, cells: COLUMNS[1..].iter().map(cell).collect() }
}

/// What is unknown comes last either way.
fn sort(rows: &mut [(&Agency, &Scorecard)], column: Column, is_ascending: bool) {
    rows.sort_by_cached_key(|(agency, _)| agency.name.to_lowercase());
    if column == Column::Name && !is_ascending {
        rows.reverse();
    }
    let key = |(agency, card): &(&Agency, &Scorecard)| {
        column.value(agency, card).map_or(f64::INFINITY, |value| if is_ascending { value } else { -value })
    };
    rows.sort_by(|a, b| key(a).total_cmp(&key(b)));
}

pub async fn show(robot: App, Query(period): Query<PeriodQuery>, Query(sorting): Query<Sorting>) -> Answer {
    let (setup, now, query) = (robot.setup(), Time::now(), period.query());
    let (config, period_in) = (&setup.config, period.read(now)?);
    let sorted_by = sorting.sort.as_deref().unwrap_or("delivered");
    let (sorted_by, ..) = *COLUMNS
        .iter()
        .find(|(_, name, _)| *name == sorted_by)
        .ok_or_else(|| Refusal::bad_request("The table has no such column."))?;
    let cards = robot.store.scorecards(config, &config.agencies, period_in, Depth::Brief, now).await?;
    let mut rows: Vec<_> = config.agencies.iter().map(|agency| &**agency).zip(&cards).collect();
    let is_ascending = sorted_by.starts_ascending() != sorting.reverse;
    sort(&mut rows, sorted_by, is_ascending);
    let heading = |(column, name, label)| Heading {
        label,
        query: format!("sort={name}&reverse={}&{query}", column == sorted_by && !sorting.reverse),
        order: (column == sorted_by).then_some(if is_ascending { "ascending" } else { "descending" }),
    };
    let (locale, zone) = (Locale { templates: &setup.templates, language: "en" }, &config.ops.timezone);
    let view = TablePage {
        period: locale.period(period_in(zone)),
        links: period_links(locale, period_in(zone), now.date_in(zone), ""),
        columns: COLUMNS.into_iter().map(heading).collect(),
        rows: rows.into_iter().map(|(agency, card)| row(agency, card)).collect(),
        vendors: config.vendors.list.iter().map(|it| [it.id.as_str(), &it.name]).collect(),
        query,
    };
    render(&robot, "scorecards", 0, view)
}

pub async fn csv(robot: App, Query(period): Query<PeriodQuery>) -> Answer {
    let (config, now) = (&robot.setup().config, Time::now());
    let cards =
        robot.store.scorecards(config, &config.agencies, period.read(now)?, Depth::Brief, now).await?;
    Ok(attachment("scorecards.csv", "text/csv; charset=utf-8", scorecards_csv(&cards)?))
}
