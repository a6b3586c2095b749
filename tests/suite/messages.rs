//! What people read. With FEEDWATCH_KEEP_HTML set to a folder, each mail's HTML is also written there.

use std::sync::{Arc, mpsc};

use feedwatch::config::Config;
use feedwatch::deliver::to_mime;
use feedwatch::measure::scorecard::{Depth, FeedHistory, History, Period, Scorecard, Window};
use feedwatch::measure::{Figures, Totals};
use feedwatch::model::{Notice, Reason, RuleId};
use feedwatch::notify::{Channel, Item, News, Recipient, Report};
use feedwatch::render::{AgencyDigest, Digest, Outgoing, Renderer, Templates};
use feedwatch::rules::Rule;
use jiff::civil::date;

use crate::support::process::Mail;
use crate::support::rig::{FEEDS, config, down};
use crate::support::*;

const LINKED: &str = "web: { public_url: 'https://feeds.app.example' }\n";

fn print(config: &Config, report: &Report) -> Outgoing {
    Renderer { config, templates: &Templates::load(None).unwrap() }.report(report).unwrap().outgoing
}

/// Every report of a mismatch that opens, is left, gets worse and is fixed; then of a schedule published early.
fn story(config: &'static Config) -> Vec<Report> {
    let serve = |bad: &'static str| {
        move |now: Time| {
            let entity = |id: &String| {
                update(&if id.as_str() < bad { format!("avl:{id}") } else { id.clone() })
                    .trip(|it| it.route_id = text(id[..1].to_uppercase()))
                    .at(now.unix())
            };
            Ok(message(now.unix(), town_trips().iter().map(entity)).bytes())
        }
    };
    let gtfs = Gtfs::town().with("feed_info.txt", "feed_version\nwinter-3\n");
    let (mut rig, (sender, reports)) =
        (Rig::configured(config, NOW - 24 * MINUTE).publishing(gtfs.load()), mpsc::channel());
    rig.reporter.on_report = Box::new(move |report| sender.send(report.clone()).unwrap());
    for (bad, minutes) in [("", 1), ("a8", 26), ("z", 6), ("", 8)] {
        rig.run(minutes * MINUTE, serve(bad));
    }
    rig.publishing(gtfs.dated("20270111", "20270630").renamed(|id| id.replace('a', "c")).load())
        .run(1, serve(""));
    reports.try_iter().collect()
}

fn pick<'a>(reports: &'a [Report], address: &str, kind: &str) -> &'a Report {
    reports
        .iter()
        .find(|it| it.recipient.address.starts_with(address) && it.kind().to_string() == kind)
        .unwrap()
}

fn without_tokens(text: &str) -> String {
    let is_token = |part: &str| part.len() == 32 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    text.split(|it: char| !it.is_ascii_alphanumeric())
        .filter(|part| is_token(part))
        .fold(text.to_owned(), |text, token| text.replace(token, "TOKEN"))
}

#[track_caller]
fn snapshot(name: &str, outgoing: &Outgoing) {
    if let Ok(folder) = std::env::var("FEEDWATCH_KEEP_HTML") {
        std::fs::write(format!("{folder}/{name}.html"), &outgoing.html).unwrap();
    }
    insta::assert_snapshot!(
        name,
        without_tokens(&format!("Subject: {}\n\n{}", outgoing.subject, outgoing.text))
    );
}

#[test]
fn each_kind_of_report_in_each_language() {
    for language in ["en", "fr"] {
        let config = config(&format!(
            "{FEEDS}    partner: true\n    contacts: office@town.example\n    language: {language}\n{LINKED}"
        ));
        let reports = story(config);
        for kind in ["opened", "reminder", "worse", "closed", "notice"] {
            snapshot(&format!("{language}-{kind}"), &print(config, pick(&reports, "data", kind)));
        }
        snapshot(&format!("{language}-invitation"), &print(config, pick(&reports, "office", "opened")));
    }
}

#[test]
fn the_html_has_no_remote_content() {
    let config = config(&format!("{FEEDS}{LINKED}"));
    let html = print(config, pick(&story(config), "data", "opened")).html;
    ["<img", "src=", "url(", "<link"].iter().for_each(|remote| assert_lacks(&html, remote));
    insta::assert_snapshot!(without_tokens(&html));
}

#[test]
fn with_no_public_url_there_is_no_link_and_the_mail_says_to_reply() {
    let config = config(&format!("{FEEDS}    contacts: office@town.example"));
    let outgoing = print(config, pick(&story(config), "office", "opened"));
    assert_lacks(&outgoing.html, "href");
    assert_has(&outgoing.text, "To subscribe, reply to this message.");
    assert_eq!(outgoing.unsubscribe, None);
}

#[test]
fn every_critical_rule_of_an_agencys_has_its_own_words_in_each_language() {
    let templates = Templates::load(None).unwrap();
    for rule in Rule::all().filter(|rule| (rule.severity, rule.blame) == (Severity::Critical, Blame::Agency))
    {
        for name in ["en/problem", "en/saw", "fr/problem", "fr/saw"]
            .map(|family| format!("email/{family}.{}", rule.name))
        {
            assert!(templates.has(&name), "{name}");
        }
    }
}

/// A report to ops on an outage of each agency.
fn outages(config: &'static Config, channel: Channel, address: &str) -> Report {
    let item = |agency: &Arc<feedwatch::model::Agency>| {
        let mut rig = Rig::configured(
            Box::leak(Box::new(Config { agencies: vec![Arc::clone(agency)], ..config.clone() })),
            NOW,
        );
        rig.run(2 * MINUTE, |_| down());
        Item { incident: rig.incidents().remove(0), news: News::Opened, earlier: None }
    };
    let recipient = Recipient { agency: None, address: address.to_owned(), channel };
    let items: Vec<_> = config.agencies.iter().map(item).collect();
    let incidents = items.iter().map(|item| (item.incident.id.clone(), item.incident.clone())).collect();
    let ledger = feedwatch::notify::Ledger { incidents, ..Default::default() };
    let mut planned = feedwatch::notify::plan(config, &ledger, Time::from_unix(NOW + 120)).reports;
    Report { recipient, items, ..planned.pop().unwrap() }
}

#[test]
fn ops_get_everything_ranked_with_one_hosts_agencies_folded() {
    let hosted: String = (1..=4)
        .map(|n| {
            format!("\n  - {{ id: hosted-{n}, users: {n}0000, trip_updates: 'https://vendor.example/{n}' }}")
        })
        .collect();
    let config = config(&format!(
        "\n    trip_updates: https://town.example/tu.pb{hosted}\n  - {{ id: small, users: 6000, partner: true, trip_updates: tu.pb }}\n{LINKED}"
    ));
    let mut report = outages(config, Channel::Smtp, "ops@app.example");
    snapshot("ops-opened", &print(config, &report));
    (report.items, report.notices) =
        (Vec::new(), vec![Notice::own_failure("The database cannot be written", "disk full", report.at)]);
    snapshot("ops-failure", &print(config, &report));
}

#[test]
fn ops_are_shown_the_setting_for_an_affix_and_the_agency_is_not() {
    let config = config(FEEDS);
    let reports = story(config);
    assert_has(
        print(config, pick(&reports, "ops", "opened")).text,
        r#"rewrite: { realtime: { after_first: ":" } }"#,
    );
    assert_lacks(print(config, pick(&reports, "data", "opened")).text, "rewrite");
}

#[test]
fn webhooks_are_valid_json_within_each_services_limit() {
    let with_agencies = |count| {
        let hooks = ["json", "slack", "telegram"]
            .map(|format| format!("{{ url: 'https://hooks.example/?chat_id=1', format: {format} }}"))
            .join(", ");
        let agencies: String = (0..count).map(|n| format!("\n  - {{ id: a{n}, name: '<!channel> \"A\" & 🚌', trip_updates: 'https://host{n}.example/' }}")).collect();
        let config = Box::leak(Box::new(
            Config::parse(
                &format!("ops: {{ webhooks: [{hooks}] }}\nagencies:{agencies}"),
                "".as_ref(),
                &|_| None,
            )
            .unwrap(),
        ));
        [0, 1, 2]
            .map(|at| print(config, &outages(config, Channel::Webhook, &config.ops.webhooks[at].name)).text)
    };
    insta::assert_snapshot!(without_tokens(&with_agencies(1).concat()));
    let [generic, slack, telegram] =
        with_agencies(80).map(|body| serde_json::from_str::<Value>(&body).unwrap());
    let length = |body: &Value| body["text"].as_str().unwrap().encode_utf16().count();
    assert!(length(&slack) <= 4000 && length(&telegram) <= 4096 && length(&generic) > 4096);
    assert_eq!(generic["incidents"].as_array().unwrap().len(), 80);
}

#[test]
fn digests_count_unwatched_time_as_unknown() {
    for (name, language, to_agency) in
        [("en-digest", "en", true), ("fr-digest", "fr", true), ("ops-digest", "en", false)]
    {
        let config = config(&format!("{FEEDS}    language: {language}\n{LINKED}"));
        let hours = |count: i64| count * HOUR * 1000;
        let totals = Totals {
            up_ms: hours(99),
            down_ms: hours(1),
            idle_ms: hours(26),
            checked_ms: 1000,
            matched_ms: 987,
            running_ms: 500,
            covered_ms: 451,
            expected_ms: 500,
            served_ms: 440,
            ..Totals::default()
        };
        let mut figures = Figures {
            totals,
            portion_ms: totals.watched_ms(),
            counted_ms: totals.up_ms,
            ..Figures::default()
        };
        figures.lost_ms[Reason::Absent as usize] = 60;
        figures.ages.add(12, hours(100));
        let (town, to) = (&config.agencies[0], Time::from_unix(local("2027-01-11 08:00")));
        let (feed, period) = (&town.feeds[1], Period::ending(date(2027, 1, 10), 7));
        let history = History {
            window: Window::up_to(to, period, day_city(1).zone),
            feeds: vec![FeedHistory {
                figures,
                ..FeedHistory::empty(feed.id.clone(), feed.kind, String::new())
            }],
            route_accuracy: Default::default(),
            incidents: vec![pick(&story(config), "data", "closed").items[0].incident.clone()],
        };
        let agency = AgencyDigest {
            agency: Arc::clone(town),
            scorecard: Scorecard::of(town, &history, None, &[], Depth::Full),
            link: Some("https://feeds.app.example/scorecard".to_owned()),
            incidents: history.incidents,
            expires: Some(date(2027, 1, 15)),
            errors: vec![RuleId::of("times-go-backwards")],
        };
        let digest = Digest { period, zone: day_city(1).zone, agencies: vec![agency] };
        let recipient = Recipient {
            agency: to_agency.then(|| "town".to_owned().into()),
            address: "data@town.example".into(),
            channel: Channel::Smtp,
        };
        snapshot(
            name,
            &Renderer { config, templates: &Templates::load(None).unwrap() }
                .digest(&digest, &recipient, to)
                .unwrap()
                .outgoing,
        );
    }
}

#[test]
fn ids_and_names_with_html_line_breaks_or_nul_arrive_as_text() {
    let yaml = format!(
        "agencies:\n  - id: a\n    name: \"<i>Town</i>\\r\\nBcc: x@evil.example\\0\"\n    subscribers: data@town.example{FEEDS}"
    );
    let config = Box::leak(Box::new(Config::parse(&yaml, "".as_ref(), &|_| None).unwrap()));
    let (mut rig, (sender, reports)) =
        (Rig::configured(config, NOW).publishing(Gtfs::town().load()), mpsc::channel());
    rig.reporter.on_report = Box::new(move |report| sender.send(report.clone()).unwrap());
    rig.run(3 * MINUTE, |now| {
        Ok(message(now.unix(), updates_named(|id| format!("<script>{{{{ 7 * 7 }}}}\r\n\0{id}"))).bytes())
    });
    let mail =
        Mail::parse(&to_mime(&config.mail, &print(config, &reports.recv().unwrap())).unwrap().formatted());
    assert!(mail.header("Bcc").is_empty() && !mail.raw.contains('\0') && !mail.text.contains('\0'));
    assert_has(&mail.subject, r"<i>Town</i>\r\nBcc:");
    assert_has(&mail.text, r"<script>{{ 7 * 7 }}\r\n\u{0}a0");
    ["<script>", "<i>"].iter().for_each(|tag| assert_lacks(&mail.html, tag));
}

#[test]
fn a_template_can_be_replaced_and_a_broken_one_falls_back_and_is_noted() {
    let config = config(FEEDS);
    let reports = story(config);
    let with = |file: &str, content: &str| {
        let scratch = Scratch::new();
        let templates = Templates::load(Some(&scratch.write(file, content).path(""))).unwrap();
        (
            Renderer { config, templates: &templates }
                .report(pick(&reports, "data", "opened"))
                .unwrap()
                .outgoing
                .text,
            templates.take_problem().is_some(),
        )
    };
    let (reworded, is_broken) = with("email/en/phrases.txt", "label.riders = Passengers see");
    assert!(reworded.starts_with("Passengers see: ") && !is_broken);
    for broken in ["{% if %}", "{{ no_such_value }}"] {
        let (text, is_broken) = with("email/message.txt", broken);
        assert!(text.starts_with("Riders see: ") && is_broken);
    }
}
