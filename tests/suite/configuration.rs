//! feeds.yaml, and `lint`.

use std::path::Path;

use feedwatch::config::{Config, SmtpSecurity};
use feedwatch::model::{Place, Sample};

use crate::support::*;

fn parse(yaml: &str) -> Config {
    Config::parse(yaml, Path::new("etc/feeds.yaml"), &|name| (name == "KEY").then(|| "a+b/c=&d".to_owned()))
        .unwrap()
}

const MINIMAL: &str = "agencies:\n  - id: a\n    trip_updates: tu.pb\n";

#[test]
fn a_feed_overrides_its_agency_which_overrides_the_defaults() {
    let config = parse(
        "defaults: { interval: 2m, sample: all, timeout: 5s }\nagencies:\n  - { id: a, users: 10, interval: 1h 30m, trip_updates: [one.pb, { url: two.pb, users: 3, sample: 7 }] }",
    );
    let gist = |feed: &feedwatch::model::Feed| {
        (feed.settings.interval.as_secs(), feed.settings.timeout.as_secs(), feed.settings.sample, feed.users)
    };
    assert_eq!(
        config.agencies[0].feeds.iter().map(gist).collect::<Vec<_>>(),
        [(5400, 5, Sample::All, 10), (5400, 5, Sample::Trips(7), 3)]
    );
}

#[test]
fn relative_paths_start_from_the_files_folder() {
    let config = parse(MINIMAL);
    assert_eq!(
        (config.data_dir.as_path(), &config.agencies[0].feeds[0].source.place),
        (Path::new("etc/data"), &Place::Path("etc/tu.pb".into()))
    );
}

#[test]
fn a_file_as_windows_and_people_write_it_means_the_same() {
    let typed = "\u{feff}---\r\nagencies:  \r\n- &first\r\n  id: 007\r\n  users: 120,000\r\n  partner: Yes\r\n  contacts: Data <Data@Town.example>\r\n  interval: 2 Minutes\r\n  alerts: a.pb\r\n\r\n- <<: *first\r\n  id: no\r\n";
    let config = parse(typed);
    assert_eq!(config.agencies.iter().map(|agency| agency.id.as_str()).collect::<Vec<_>>(), ["007", "no"]);
    let second = &config.agencies[1];
    assert_eq!(
        (
            second.users,
            second.partner,
            second.contacts[0].as_str(),
            second.feeds[0].settings.interval.as_secs()
        ),
        (120_000, true, "data@town.example", 120)
    );
}

#[test]
fn a_variable_is_escaped_to_fit_its_url_and_no_secret_is_ever_shown() {
    let config = parse(
        "agencies: [{ id: a, alerts: 'https://me:hunter22@t.example/a?apiKey=${KEY}&token=written-out&v=2' }]",
    );
    let source = &config.agencies[0].feeds[0].source;
    assert_eq!(source.url().unwrap().query(), Some("apiKey=a%2Bb%2Fc%3D%26d&token=written-out&v=2"));
    assert_eq!(source.shown, "https://me:***@t.example/a?apiKey=${KEY}&token=***&v=2");
    ["hunter22", "written-out", "a%2Bb", "a+b"]
        .iter()
        .for_each(|secret| assert_lacks(format!("{config:?}"), secret));
}

#[test]
fn an_smtp_password_always_needs_tls() {
    let security = |url: &str| {
        Config::parse(&format!("mail: {{ smtp: '{url}' }}\n{MINIMAL}"), Path::new(""), &|_| None)
            .ok()
            .map(|it| it.mail.smtp.unwrap().security)
    };
    assert_eq!(security("smtp://me:secret@127.0.0.1:25"), Some(SmtpSecurity::StartTls));
    assert_eq!(security("smtp://me:secret@mail.example?tls=opportunistic"), Some(SmtpSecurity::StartTls));
    assert_eq!(security("smtp://me:secret@mail.example?tls=none"), None);
}

#[test]
fn lint_gives_every_mistake_at_once_with_its_place_and_likely_fix() {
    let yaml = "\
web: { listen: everywhere, password: hunter22 }
rate_limits: { api.example: 60/h, other.example: lots }
defaults:
  intervall: 30s
  timeout: 20
  mute: [unknown-trips]
agencies:
  - id: metro
    users: 1.200
    contacts: [not-an-address]
    trip_updates: https://api.example/tu?api_key=sesame99
    vehicle_positions: { url: 'https://api.example/vp', headers: { x-api-key: sesame99 } }
  - id: metro
    trip-updates: www.example.org/tu.pb
    partner: maybe
  - id: third
    vehicle_positions: { url: 'https://api.example/vp', headers: { x-api-key: sesame99 } }
    alerts: ftp://example.org/alerts
  - name: Nameless
    alerts: example.org/alerts
";
    let ran = Scratch::new().write("feeds.yaml", yaml).run("lint").exits(1);
    assert_lacks(&ran.stdout, "sesame99");
    insta::assert_snapshot!(ran.stdout);
}

#[test]
fn a_syntax_error_never_quotes_its_line_or_its_neighbours() {
    for (line, hint) in [
        ("\tx: sesame99", "not tabs"),
        ("web:\n  password:\u{a0}sesame99", "no-break space"),
        ("web: { password: ${A}sesame99 }", "put quotes"),
        ("web:\n  password:sesame99\n  listen: x", "not valid YAML"),
    ] {
        let ran = Scratch::new()
            .write("feeds.yaml", format!("database: postgres://me:sesame99@db/x\n{MINIMAL}{line}\n"))
            .run("check")
            .exits(2);
        assert_has(&ran.stderr, hint);
        assert_lacks(&ran.stderr, "sesame99");
    }
}

#[test]
fn lint_needs_no_secrets_but_run_needs_those_of_the_robot_itself() {
    let scratch = Scratch::new();
    scratch.write("feeds.yaml", "mail: { smtp: '${SMTP_URL}', from: a@b.example }\nagencies:\n  - id: a\n    alerts: ${BASE}/a?key=${A_KEY}\n");
    scratch.run("lint").exits(0);
    assert_has(
        scratch.run("run").exits(2).stderr,
        "feeds.yaml:1:15: the environment variable SMTP_URL is not set",
    );
    assert!(!scratch.path("data").exists());
}

#[test]
fn the_schema_describes_the_same_keys_and_forbids_others() {
    let schema = Scratch::new().run("schema").json();
    let agency = &schema["definitions"]["Agency"];
    assert_eq!((&agency["additionalProperties"], &agency["required"]), (&json!(false), &json!(["id"])));
    assert!(agency["properties"]["escalated_interval"]["description"].is_string());
}
