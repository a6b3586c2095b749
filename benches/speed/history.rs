//! A store that is filled as if the robot had been running for a long time.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use feedwatch::config::Config;
use feedwatch::measure::accuracy::{Counts, HorizonCounts, LocalHour, Measured};
use feedwatch::measure::{Figures, RouteTime, RuleTime, Totals};
use feedwatch::model::{Agency, Ending, FailureKind, FeedIndex, FeedKind, Incident, Poll, RuleId, Time};
use feedwatch::store::{FINE, FeedNumber, Store};
use feedwatch::watch::{Effect, Event, Mode, NewHistory, Watch};
use jiff::tz::TimeZone;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
use tokio::runtime::Runtime;

pub const ROUTES: usize = 10;
const DAYS_BETWEEN_INCIDENTS: usize = 15;

fn five_minutes(step: i64) -> Figures {
    let each_millisecond = Totals {
        up_ms: 1,
        answered_ms: 1,
        response_weighted: 150,
        aged_ms: 1,
        age_weighted: 13,
        checked_ms: 340,
        matched_ms: 339,
        running_ms: 350,
        covered_ms: 330,
        expected_ms: 350,
        served_ms: 328,
        ..Totals::default()
    };
    let millis = FINE * 1000;
    let totals = Totals { polls: 5, ..each_millisecond.held_for(millis) };
    let mut figures = Figures { totals, portion_ms: millis, counted_ms: millis, ..Figures::default() };
    figures.lost_ms.fill(2 * millis);
    figures.ages.add(step % 100, millis);
    figures
}

fn of_one_feed(days: i64, now: Time) -> (NewHistory, Measured) {
    let (mut history, mut measured) = (NewHistory::in_zone(TimeZone::UTC), Measured::default());
    let horizon = HorizonCounts {
        predictions: 2000,
        accurate: 1700,
        error_sum: 40_000,
        error_squares: 9_000_000,
        self_predictions: 2100,
        self_accurate: 1900,
    };
    let counts = Counts {
        horizons: [horizon; 4],
        runs: 200,
        self_runs: 200,
        near: 9000,
        unobserved: 400,
        whole_runs: 190,
        ghosts: 2,
    };
    for step in 0..days * 86_400 / FINE {
        let start = Time::from_unix((now.unix() / FINE - step) * FINE);
        history.add(start, five_minutes(step));
        if start.unix() % 3600 == 0 {
            let (date, hour) = (start.date_in(&TimeZone::UTC), (start.unix() / 3600 % 24) as i8);
            measured.hours.insert(LocalHour { start, date, hour }, counts);
        }
    }
    for date in history.days.keys() {
        let breakdown = history.breakdowns.entry(*date).or_default();
        for number in 0..ROUTES {
            let time =
                RouteTime { name: number.to_string(), expected_ms: 3_000_000_000, served_ms: 2_800_000_000 };
            breakdown.routes.insert(format!("route-{number}"), time);
            measured.routes.insert((*date, format!("route-{number}").into()), counts);
        }
        for rule in ["timestamp-missing", "times-go-backwards"] {
            breakdown.rules.insert(RuleId::of(rule), RuleTime { found_ms: 60_000_000, critical_ms: 0 });
        }
    }
    (history, measured)
}

/// Half an hour in which the first realtime feed was down.
fn outage(agency: &Arc<Agency>, at: Time) -> Result<Incident> {
    let poll = Poll::instant(at, Err(FailureKind::Status(503).because("HTTP 503")));
    let effects = Watch::new(Arc::clone(agency), Mode::OneOff)
        .handle(Event::polled(FeedIndex(1), poll, Default::default()), at);
    let preview = |effect| if let Effect::Judged(judged) = effect { judged.preview } else { None };
    let mut incident = *effects.into_iter().find_map(preview).context("no incident would open")?;
    incident.episode.down = Duration::from_mins(30);
    incident.end(Ending::Fixed, at + incident.episode.down);
    Ok(incident)
}

/// The first feed's rows become every feed's. Those of days lie in order of day, as the robot leaves them.
async fn copy_to_the_others(file: &Path, first: FeedNumber) -> Result<()> {
    let mut database = SqliteConnection::connect(&format!("sqlite://{}", file.display())).await?;
    sqlx::query("PRAGMA journal_mode = OFF; PRAGMA cache_size = -1000000").execute(&mut database).await?;
    for table in [
        "history",
        "accuracy_hours",
        "feed_days",
        "accuracy_days",
        "route_days",
        "accuracy_routes",
        "rule_days",
    ] {
        let columns = sqlx::query_scalar(
            "SELECT group_concat(iif(name = 'feed', 'number', name)) FROM pragma_table_info($1)",
        );
        let columns: String = columns.bind(table).fetch_one(&mut database).await?;
        let kinds =
            if table.starts_with("accuracy") { "kind = 'trip_updates'" } else { "kind <> 'schedule'" };
        let join = if ["history", "accuracy_hours"].contains(&table) {
            "others CROSS JOIN own"
        } else {
            "own CROSS JOIN others"
        };
        let copy = format!(
            "CREATE TEMP TABLE own AS SELECT * FROM {table} WHERE feed = {0};
             CREATE TEMP TABLE others AS SELECT number FROM feeds WHERE number <> {0} AND {kinds};
             INSERT INTO {table} SELECT {columns} FROM {join};
             DROP TABLE own; DROP TABLE others",
            first.0
        );
        sqlx::raw_sql(AssertSqlSafe(copy)).execute(&mut database).await?;
    }
    Ok(database.close().await?)
}

/// For agencies that each have a schedule, and then trip updates.
pub fn fill(folder: &Path, days: i64) -> Result<()> {
    let (config, now) = (Config::load(&folder.join("feeds.yaml"))?, Time::now());
    let (_, first) =
        config.feeds().find(|(_, feed)| feed.kind == FeedKind::TripUpdates).context("no feed")?;
    let ((history, measured), first) = (of_one_feed(days, now), FeedNumber::of(&first.id));
    Runtime::new()?.block_on(async {
        let store = Store::open(&config).await?;
        store.take_lease(&store.lease().await?, "bench", now).await?;
        let mut tx = store.lead("bench", now).await?;
        tx.add_feeds(&config, now).await?;
        tx.add_history(first, &history).await?;
        tx.add_accuracy(first, &measured).await?;
        for day in (1..days.unsigned_abs()).rev().step_by(DAYS_BETWEEN_INCIDENTS) {
            for agency in &config.agencies {
                tx.put_incident(&outage(agency, now - Duration::from_hours(24 * day))?).await?;
            }
        }
        tx.commit().await?;
        store.prune_if_due("bench", now).await?;
        store.release_lease("bench").await?;
        store.close().await;
        copy_to_the_others(&config.data_dir.join("feedwatch.db"), first).await
    })
}
