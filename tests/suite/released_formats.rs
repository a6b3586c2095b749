//! What a released version stored opens whole. tests/fixtures/format-1/README.md says what is in it.

use feedwatch::config::Config;
use feedwatch::store::{COARSE, Store};
use sqlx::Connection;

use crate::support::services::Postgres;
use crate::support::*;

const FIXTURE: &str = "tests/fixtures/format-1";
const OPEN_INCIDENT: &str = "64c8dbd0a0d9";
const CLOSED_INCIDENT: &str = "43c24c842151";

/// A copy of the fixture, configured so that nothing is polled twice, pruned or sent.
fn old_installation(more_settings: &str) -> Scratch {
    let scratch = Scratch::new().with_variable("PASSWORD", "open-sesame");
    for entry in walkdir::WalkDir::new(FIXTURE).into_iter().flatten().filter(|it| it.file_type().is_file()) {
        let name = entry.path().strip_prefix(FIXTURE).unwrap();
        scratch.write(name.to_str().unwrap(), std::fs::read(entry.path()).unwrap());
    }
    let yaml = scratch.read("feeds.yaml").replace("127.0.0.1:18480", "127.0.0.1:0").replace(
        "interval: 2s, escalated_interval: 1s, open_after: 2s",
        "interval: 1h, escalated_interval: 1h",
    );
    scratch.write("feeds.yaml", yaml + more_settings);
    scratch
}

async fn sqlite(scratch: &Scratch) -> sqlx::SqliteConnection {
    let url = format!("sqlite://{}", scratch.path("data/feedwatch.db").display());
    sqlx::SqliteConnection::connect(&url).await.unwrap()
}

/// The path of every link that was mailed.
async fn mailed_links(scratch: &Scratch) -> Vec<String> {
    let sql = "SELECT '/t/' || json_extract(body, '$.action') || '/' || token FROM links";
    sqlx::query_scalar(sql).fetch_all(&mut sqlite(scratch).await).await.unwrap()
}

fn assert_opens_whole(robot: &Robot, links: &[String]) {
    let open = robot.get(&format!("/api/v1/incidents/{OPEN_INCIDENT}")).json();
    assert_eq!(
        json!([open["rule"], open["cause"], open["riders_affected"], open["since"], open["closed_at"]]),
        json!(["unknown-trip", "id-affix", 9000, "2027-01-02T15:13:21Z", null])
    );
    assert_eq!(open["acknowledged"]["by"], "ops@app.example");
    assert_eq!(
        open["finding"]["diagnosis"]["pairs"][0],
        json!({ "realtime": "old:N860", "schedule": "N860" })
    );
    assert_eq!(
        json!([open["told"][0]["to"], open["told"][1], open["waiting"]]),
        json!(["ops", null, "the report is in the outbox"])
    );
    let queued = open["reports"].as_array().unwrap().iter().find(|it| it["state"] == "queued").unwrap();
    assert_has(robot.get(&format!("/reports/{}", queued["id"].as_str().unwrap())).text, "old:N860");
    assert_has(robot.get(&format!("/evidence/{OPEN_INCIDENT}/ids.txt")).text, "old:S900");
    assert_has(robot.get(&format!("/evidence/{OPEN_INCIDENT}/response.pb")).text, "old:S900");

    let closed = robot.get(&format!("/api/v1/incidents/{CLOSED_INCIDENT}")).json();
    assert_eq!(
        json!([closed["rule"], closed["ending"], closed["relapses"], closed["riders_affected"]]),
        json!(["unreachable", "fixed", 1, 40000])
    );
    assert_eq!([&closed["timeline"], &closed["reports"]].map(|it| it.as_array().unwrap().len()), [5, 15]);

    let page = robot.get("/agencies/quay").text;
    for state in ["office@quay.example</td><td>subscribed<", "left@quay.example</td><td>unsubscribed<"] {
        assert_has(&page, state);
    }
    for part in ["contact, invited once", "suspended", "routes North, S", "39eaa0c1888f53f0"] {
        assert_has(&page, part);
    }
    assert_eq!(links.len(), 51);
    for link in links {
        assert_eq!(robot.get(link).status, 200, "{link}");
    }
}

/// Asks the store, since a page shows only the last 90 days.
async fn assert_history_is_kept(scratch: &Scratch) {
    let variables = |_: &str| Some("open-sesame".to_owned());
    let config = Config::parse(&scratch.read("feeds.yaml"), &scratch.path("feeds.yaml"), &variables).unwrap();
    let store = Store::open(&config).await.unwrap();
    let moor = config.feeds().find(|(agency, feed)| agency.id.as_str() == "moor" && feed.kind == TripUpdates);
    let hour = (Time::from_unix(1_798_902_000), Time::from_unix(1_798_902_000 + HOUR));
    let totals = store.history(&moor.unwrap().1.id, COARSE, hour, HOUR).await.unwrap()[0].totals;
    assert_eq!((totals.polls, totals.up_ms, totals.down_ms), (33, 41_977, 11_013));
    assert!((totals.match_rate().unwrap() - 132.0 / 198.0).abs() < 0.001);
    let that_day = |zone: &_| feedwatch::measure::scorecard::Period::ending(hour.0.date_in(zone), 1);
    let card =
        store.scorecard(&config, moor.unwrap().0, that_day, hour.1).await.unwrap().summary.availability;
    assert_eq!((card.up_seconds, card.down_seconds, card.match_rate), (42, 11, Some(0.6667)));
    store.close().await;
}

#[tokio::test]
async fn only_run_upgrades_a_database() {
    let scratch = old_installation("");
    for command in ["status", "silence"] {
        assert_has(scratch.run(command).exits(2).stderr, "`feedwatch run`, which upgrades it");
    }
    let tables = "SELECT COUNT(*) FROM sqlite_master WHERE name = 'episodes'";
    assert_eq!(sqlx::query_scalar::<_, i64>(tables).fetch_one(&mut sqlite(&scratch).await).await.unwrap(), 0);
}

#[tokio::test]
async fn a_damaged_row_is_set_aside_and_the_rest_is_upgraded() {
    let scratch = old_installation("");
    let damage = sqlx::query("UPDATE incidents SET body = '{\"id\": 7' WHERE id = $1").bind(CLOSED_INCIDENT);
    damage.execute(&mut sqlite(&scratch).await).await.unwrap();
    let robot = Robot::start(&scratch);
    assert_eq!(robot.get(&format!("/api/v1/incidents/{OPEN_INCIDENT}")).json()["rule"], "unknown-trip");
    let kept = sqlx::query_scalar::<_, String>("SELECT content FROM set_aside");
    assert_eq!(kept.fetch_all(&mut sqlite(&scratch).await).await.unwrap(), ["{\"id\": 7"]);
    assert_has(robot.get("/").text, "cannot be read");
}

#[tokio::test]
async fn a_sqlite_database_opens_whole() {
    let scratch = old_installation("");
    let links = mailed_links(&scratch).await;
    assert_history_is_kept(&scratch).await;
    assert_opens_whole(&Robot::start(&scratch), &links);
    assert_has(scratch.run("silence").exits(0).stdout, "quay alerts is silenced until 2099-01-01T00:00:00Z");
}

/// Fills an empty PostgreSQL database as the released version would have: its migration, then its rows.
async fn copy_to_postgres(scratch: &Scratch, url: &str) {
    use sqlx::{AssertSqlSafe, Row, TypeInfo, ValueRef};

    scratch.write("released/0001_initial.sql", include_str!("../../migrations/0001_initial.sql"));
    let mut from = sqlite(scratch).await;
    let mut to = sqlx::PgConnection::connect(url).await.unwrap();
    sqlx::migrate::Migrator::new(scratch.path("released")).await.unwrap().run(&mut to).await.unwrap();
    let tables =
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN ('lease', '_sqlx_migrations')";
    for table in sqlx::query_scalar::<_, String>(tables).fetch_all(&mut from).await.unwrap() {
        for row in
            sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch_all(&mut from).await.unwrap()
        {
            let literal = |column: usize| {
                let value = row.try_get_raw(column).unwrap();
                match value.type_info().name() {
                    _ if value.is_null() => "NULL".to_owned(),
                    "INTEGER" => row.get::<i64, _>(column).to_string(),
                    "BLOB" => format!("'\\x{}'", hex::encode(row.get::<Vec<u8>, _>(column))),
                    _ => format!("'{}'", row.get::<String, _>(column).replace('\'', "''")),
                }
            };
            let values: Vec<_> = (0..row.len()).map(literal).collect();
            let insert = format!("INSERT INTO {table} VALUES ({})", values.join(", "));
            sqlx::raw_sql(AssertSqlSafe(insert)).execute(&mut to).await.unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_postgresql_database_opens_whole() {
    let postgres = Postgres::start();
    let scratch = old_installation(&format!("database: {}\n", postgres.url()));
    copy_to_postgres(&scratch, &postgres.url()).await;
    assert_history_is_kept(&scratch).await;
    assert_opens_whole(&Robot::start(&scratch), &mailed_links(&scratch).await);
    assert_has(scratch.run("silence").exits(0).stdout, "quay alerts is silenced until 2099-01-01T00:00:00Z");
}

#[test]
fn a_recording_replays_whole() {
    let scratch = old_installation("");
    scratch.write("feeds.yaml", std::fs::read(format!("{FIXTURE}/feeds.yaml")).unwrap());
    let result = scratch.run("replay recording --format json").exits(0).json();
    let story = |it: &Value| json!([it["agency"], it["rule"], it["relapses"], it["ending"]]);
    assert_eq!(result["polls"], 71);
    assert_eq!(
        result["incidents"].as_array().unwrap().iter().map(story).collect::<Vec<_>>(),
        [json!(["quay", "unreachable", 1, "fixed"]), json!(["moor", "unknown-trip", 0, null])]
    );
}
