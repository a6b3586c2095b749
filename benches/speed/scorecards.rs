//! Scorecards over a year of history, and the inspector on a metro, while the robot runs.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use feedwatch::demo::{City, Simulated, serve};
use feedwatch::measure::scorecard::Period;
use feedwatch::model::{FeedKind, Time};
use jiff::tz::TimeZone;

use crate::cold::metropolis;
use crate::fleet::{Robot, configure};
use crate::history::{self, ROUTES};
use crate::measure::{FEEDWATCH, cost, row};

pub fn a_year_of_history(folder: &Path) -> Result<()> {
    let _agencies = configure(folder, 1000)?;
    history::fill(folder, 365)?;
    let bytes = folder.join("data/feedwatch.db").metadata()?.len();
    row(
        &format!("A year of history for 2,000 feeds, of {ROUTES} routes each"),
        format!("{:.2} MB a feed", bytes as f64 / 2e9),
    );
    let (robot, today) = (Robot::start(folder, 2000)?, Time::now().date_in(&TimeZone::UTC));
    let (month, year) =
        (Period::month_of(today).before().first.strftime("%Y-%m"), Period::ending(today, 365).first);
    let periods = [
        ("30 days", String::new()),
        ("a month", format!("month={month}")),
        ("a year", format!("from={year}")),
    ];
    for (work, path) in
        [("One scorecard's page", "/agencies/A1x/scorecard"), ("The table of all 1,000", "/scorecards")]
    {
        let time = |(name, query): &(&str, String)| {
            Ok(format!("{name} {} ms", robot.dashboard.time(&format!("{path}?{query}"), 9)?))
        };
        row(work, periods.iter().map(time).collect::<Result<Vec<_>>>()?.join(", "));
    }
    row("All 1,000 in full, as JSON", format!("{} ms", robot.dashboard.time("/api/v1/scorecards", 3)?));
    row("`scorecard` of one agency", cost(folder, FEEDWATCH, "scorecard A1x", 5, 0)?);
    row("`scorecard` of all, as CSV", cost(folder, FEEDWATCH, "scorecard --format csv", 3, 0)?);
    Ok(())
}

pub fn metro_inspector(folder: &Path) -> Result<()> {
    // Wherever it is now the middle of the day.
    let hours_behind = Time::now().unix() / 3600 % 24 - 12;
    let city = City { zone: TimeZone::get(&format!("Etc/GMT{hours_behind:+}"))?, ..metropolis(250) };
    let runs = city.snapshot(FeedKind::TripUpdates, Time::now()).entity.len();
    let (metro, runtime) = ([Simulated::new(city, Duration::ZERO)], tokio::runtime::Runtime::new()?);
    let address = runtime.block_on(serve(&metro))?;
    let kinds = [FeedKind::Schedule, FeedKind::TripUpdates, FeedKind::VehiclePositions];
    let feeds = kinds.map(|kind| format!("{}: '{}'", kind.key(), metro[0].url(address, kind))).join(", ");
    let yaml = format!(
        "web: {{ listen: '127.0.0.1:0' }}\ndefaults: {{ interval: 10s }}\nagencies: [{{ id: M, {feeds} }}]"
    );
    fs::write(folder.join("feeds.yaml"), yaml)?;
    let robot = Robot::start(folder, 2)?;
    let time =
        |query: &str, requests| robot.dashboard.time(&format!("/agencies/M/inspect?{query}"), requests);
    row(
        &format!("The inspector's pages, on a metro with {runs} runs under way"),
        format!(
            "a route {} ms with the polls of a first look, then {} ms; a stop {} ms; all routes {} ms",
            time("route=M12", 1)?,
            time("route=M13", 9)?,
            time("stop=M10100", 9)?,
            time("", 9)?
        ),
    );
    Ok(())
}
