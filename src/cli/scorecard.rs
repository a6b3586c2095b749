//! `feedwatch scorecard`

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use jiff::tz::TimeZone;
use serde_json::json;

use super::table::table;
use super::{open_store, print, style};
use crate::measure::scorecard::{AskedPeriod, Depth, Scorecard};
use crate::model::Time;
use crate::model::text::{counted, precise_percent, seconds};
use crate::render::{CardView, FigureRow, Renderer, Templates, scorecards_csv};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
    Html,
}

#[derive(clap::Args)]
#[command(after_help = "\
Dates are each agency's own. Without any, the period is the last 30 days, today included.

Examples:
  feedwatch scorecard
  feedwatch scorecard metro --month 2027-01 --format html > metro.html
  feedwatch scorecard --from 2027-01-01 --to 2027-03-31 --format csv")]
pub struct Options {
    /// Only these agencies, by id; as text, each is then given in full
    #[arg(value_name = "AGENCY")]
    agencies: Vec<String>,
    /// A vendor's, of all the feeds that it provides
    #[arg(long, value_name = "ID", conflicts_with = "agencies")]
    vendor: Option<String>,
    /// A calendar month, such as 2027-01
    #[arg(long, value_name = "MONTH", conflicts_with_all = ["from", "to"])]
    month: Option<String>,
    /// The first day, such as 2027-01-04
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
    /// The last day, which is included
    #[arg(long, value_name = "DATE")]
    to: Option<String>,
    /// How the result is written
    #[arg(long, default_value = "text")]
    format: Format,
    /// Such as en or fr; by default HTML is in the agency's own, and text in English
    #[arg(long)]
    language: Option<String>,
}

pub async fn run(options: Options, file: &Path) -> Result<()> {
    let asked = AskedPeriod::parse(options.month.as_deref(), options.from.as_deref(), options.to.as_deref())
        .map_err(anyhow::Error::msg)?;
    let ((config, store), now) = (open_store(file).await?, Time::now());
    let (templates, language) =
        (Templates::load(config.templates_dir.as_deref())?, options.language.as_deref());
    anyhow::ensure!(
        language.is_none_or(|language| templates.speaks(language)),
        "--language takes en, fr, or a language that `templates_dir` has under email/"
    );
    let agencies = match options.agencies.as_slice() {
        [] => config.agencies.clone(),
        ids => ids.iter().unique().map(|id| config.find_agency(id).cloned()).try_collect()?,
    };
    let is_table = options.format == Format::Text
        && options.agencies.is_empty()
        && options.vendor.is_none()
        && agencies.len() != 1;
    let depth = if is_table || options.format == Format::Csv { Depth::Brief } else { Depth::Full };
    let period_in = |zone: &TimeZone| asked.on(now.date_in(zone));
    let cards = match &options.vendor {
        Some(id) => {
            let vendor = config.vendors.get(id).with_context(|| format!("no vendor has the id `{id}`"))?;
            vec![
                store
                    .vendor_scorecard(&config, vendor, period_in, now)
                    .await?
                    .context("the vendor provides no feed")?,
            ]
        }
        None => store.scorecards(&config, &agencies, period_in, depth, now).await?,
    };
    let renderer = Renderer { config: &config, templates: &templates };
    print(match options.format {
        Format::Json => format!("{:#}", json!({ "scorecards": cards })),
        Format::Csv => scorecards_csv(&cards)?,
        Format::Html => renderer.scorecard_file(&cards, language)?,
        Format::Text if is_table => all_agencies(&cards),
        Format::Text => {
            cards.iter().map(|card| in_full(&renderer.card_view(card, language.or(Some("en"))))).join("\n\n")
        }
    })
}

fn missed(card: &Scorecard) -> String {
    card.targets.iter().filter(|target| target.met == Some(false)).map(|target| target.name).join(", ")
}

/// Worst first.
fn all_agencies(cards: &[Scorecard]) -> String {
    let Some(first) = cards.first() else { return "feeds.yaml lists no agency.".to_owned() };
    let percent = |share: Option<f64>| share.map_or("–".to_owned(), precise_percent);
    let row = |card: &Scorecard| {
        let (summary, availability) = (&card.summary, &card.summary.availability);
        vec![
            card.agency.to_string(),
            percent(availability.delivered),
            percent(availability.uptime),
            summary.age_p90_seconds.map_or("–".to_owned(), seconds),
            percent(summary.accuracy),
            summary.incidents.to_string(),
            precise_percent(availability.unknown_share()),
            style::bad(missed(card)),
        ]
    };
    let headline = |card: &Scorecard| card.summary.availability.headline().map_or(2.0, |(_, share)| share);
    let rows = cards.iter().sorted_by(|a, b| headline(a).total_cmp(&headline(b))).map(row).collect_vec();
    let headings = [
        "Agency",
        ">Delivered",
        ">Uptime",
        ">Age p90",
        ">Accuracy",
        ">Incidents",
        ">Unknown",
        "Targets missed",
    ];
    format!(
        "{}\n{}\n{}",
        style::bold(format!("Scorecards from {} to {}", first.first_day, first.last_day)),
        table(&headings, &rows).join("\n"),
        style::dim("Name an agency to see its whole scorecard.")
    )
}

/// For `replay`.
pub(super) fn in_two_lines(card: &Scorecard) -> String {
    let (summary, availability) = (&card.summary, &card.summary.availability);
    let figures = [
        availability.delivered.map(|share| format!("{} delivered", precise_percent(share))),
        availability.uptime.map(|share| format!("{} uptime", precise_percent(share))),
        Some(format!("down for {}", seconds(availability.down_seconds))),
        Some(format!("unknown for {}", seconds(availability.unknown_seconds))),
        summary.age_p50_seconds.map(|age| format!("typically {} old", seconds(age))),
        Some(counted(summary.incidents, "incident")),
        Some(missed(card)).filter(|names| !names.is_empty()).map(|names| format!("missed: {names}")),
    ];
    let heading = style::bold(format!("Scorecard of {} {}", card.agency, card.kind));
    format!("\n{heading}\n  {}", figures.into_iter().flatten().join(" · "))
}

fn in_full(card: &CardView) -> String {
    let word = |key: &str| card.words.get(key).map_or("", String::as_str);
    let right = |key: &str| format!(">{}", word(key));
    let mut lines = vec![format!("{} · {} · {}", style::bold(&card.name), card.period, card.zone)];
    lines.extend(
        [Some(&card.verdict), card.change.as_ref(), card.place.as_ref(), card.unknown_time.as_ref()]
            .into_iter()
            .flatten()
            .cloned(),
    );
    let mut section = |heading: &str, body: Vec<String>| {
        if !body.is_empty() {
            lines.push(format!("\n{}", style::bold(word(heading))));
            lines.extend(body);
        }
    };
    if card.is_known {
        let figure = |row: &FigureRow| {
            let result = match row.result {
                Some("missed") => style::bad(word("missed")),
                result => result.map_or("", word).to_owned(),
            };
            let [before, target] = [&row.before, &row.target].map(|text| text.clone().unwrap_or_default());
            vec![row.label.clone(), row.value.clone(), before, target, result]
        };
        let rows = card.figures.iter().map(figure).collect_vec();
        section("figures", table(&["", &right("now"), &right("before"), &right("target"), ""], &rows));
    }
    for (heading, bars) in [("losses", &card.parts), ("horizons", &card.horizons)] {
        section(
            heading,
            table(&["", ">"], &bars.iter().map(|it| vec![it.label.clone(), it.figure.clone()]).collect_vec()),
        );
    }
    section(
        "fixes",
        (1..)
            .zip(&card.fixes)
            .map(|(nth, fix)| format!("  {nth}. {}\n     {}", fix.title, fix.detail))
            .collect(),
    );
    let routes = card.routes.iter().map(|it| {
        vec![it.name.clone(), it.delivered.clone(), it.lost.clone(), it.accuracy.clone().unwrap_or_default()]
    });
    section(
        "routes",
        table(
            &[word("route"), &right("delivered"), &right("lost_time"), &right("accuracy")],
            &routes.collect_vec(),
        ),
    );
    let incidents =
        card.incidents.iter().map(|it| vec![it.since.clone(), it.problem.clone(), it.repair.clone()]);
    section(
        "incidents",
        [table(&["", "", ""], &incidents.collect_vec()), card.more_incidents.iter().cloned().collect()]
            .concat(),
    );
    if card.is_known && card.feeds.len() > 1 {
        let feeds = card.feeds.iter().map(|it| {
            vec![
                it.kind.clone(),
                it.delivered.clone(),
                it.uptime.clone(),
                it.age.clone(),
                style::dim(&it.source),
            ]
        });
        section(
            "feeds",
            table(&["", &right("delivered"), &right("uptime"), &right("age"), ""], &feeds.collect_vec()),
        );
    }
    lines.join("\n")
}
