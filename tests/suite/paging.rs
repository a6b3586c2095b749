//! What pagers and chats are sent.

use std::sync::{Arc, Mutex};

use feedwatch::model::Ending;
use feedwatch::notify::Channel;
use feedwatch::notify::ReportKind::{Opened, Reminder};
use feedwatch::render::{Renderer, Templates};

use crate::outages::Fleet;
use crate::support::server::free_port;
use crate::support::services::{Daemon, await_port};
use crate::support::*;

/// The bodies that one webhook gets while `play` runs.
fn posted(format: &str, host: fn(usize) -> String, play: impl FnOnce(&mut Fleet)) -> Vec<Value> {
    let hook = format!("{{ name: hook, url: 'https://hook.example/?chat_id=1', format: {format} }}");
    let mut fleet =
        Fleet::new("web: { public_url: 'https://feeds.example' }", &hook, host, "name: '[a](b) *Town*'");
    let (bodies, config, templates) =
        (Arc::new(Mutex::new(Vec::new())), fleet.config, Templates::load(None).unwrap());
    let kept = Arc::clone(&bodies);
    fleet.reporter.on_report = Box::new(move |report| {
        if report.recipient.channel == Channel::Webhook {
            let text = Renderer { config, templates: &templates }.report(report).unwrap().outgoing.text;
            kept.lock().unwrap().push(serde_json::from_str(&text).unwrap());
        }
    });
    play(&mut fleet);
    bodies.lock().unwrap().clone()
}

fn an_outage(fleet: &mut Fleet) {
    for incident in [0, 1].map(|agency| fleet.fail(agency, 0)) {
        fleet.end(incident, Ending::Fixed, 10);
    }
    fleet.sent_to("hook", 15);
}

#[test]
fn pagerduty_gets_a_trigger_and_a_resolve_with_one_key() {
    let [trigger, resolve] = &posted("pagerduty, routing_key: key", |_| "rt.example".into(), an_outage)[..]
    else {
        panic!()
    };
    let payload = &trigger["payload"];
    assert_eq!(
        json!([trigger["event_action"], payload["summary"], payload["severity"], payload["source"]]),
        json!([
            "trigger",
            "2 agencies on rt.example: unreachable (200,000 riders)",
            "critical",
            "rt.example"
        ])
    );
    assert_eq!(*resolve, json!({ "event_action": "resolve", "dedup_key": trigger["dedup_key"] }));
    assert!(trigger["routing_key"].is_null(), "the key is never stored");
}

#[test]
fn teams_gets_an_adaptive_card_in_which_names_are_no_markup() {
    let bodies = posted("teams", |_| "rt.example".into(), an_outage);
    let card = &bodies[0]["attachments"][0];
    assert_eq!(
        json!([bodies.len(), bodies[0]["type"], card["contentType"], card["content"]["type"]]),
        json!([2, "message", "application/vnd.microsoft.card.adaptive", "AdaptiveCard"])
    );
    let blocks = card["content"]["body"].as_array().unwrap();
    assert!(blocks.len() > 3 && blocks.iter().all(|block| block["inlines"][0]["type"] == "TextRun"));
    assert_has(card.to_string(), "[a](b) *Town*");
}

#[test]
fn a_chat_has_all_the_news_before_the_cut_however_much_was_open() {
    for format in ["slack", "telegram", "teams"] {
        let bodies = posted(
            format,
            |n| format!("host{n}.example"),
            |fleet| {
                (0..54).for_each(|agency| drop(fleet.fail(agency, if agency < 35 { 0 } else { 5 })));
                fleet.sent_to("hook", 10);
            },
        );
        let body = bodies[1].to_string();
        assert!(body.matches("[New]").count() == 19 && body.len() < 20_000, "{body}");
    }
}

#[test]
fn alertmanager_is_told_again_before_it_would_forget() {
    posted(
        "alertmanager",
        |_| "rt.example".into(),
        |fleet| {
            fleet.fail(0, 0);
            assert_eq!(fleet.sent_to("hook", 150), [(0, Opened, 1), (60, Reminder, 1), (120, Reminder, 1)]);
        },
    );
}

#[test]
fn a_webhook_gets_its_headers_and_its_secrets_are_not_shown() {
    let hook = Server::start();
    let url = hook.serve("/hook", Reply::status(400).body("bad token sesame-header"));
    let ops = format!(
        "ops: {{ webhooks: [{{ name: desk, url: '{url}', headers: {{ Authorization: sesame-header }} }}] }}"
    );
    let stage = Stage::new(&ops, "");
    let robot = stage.start();
    stage.rename("x:");
    robot.await_log("report to desk not delivered");
    assert_eq!(hook.requests("/hook")[0].header("authorization"), "sesame-header");
    assert_lacks(robot.log(), "sesame-header");
}

#[test]
fn a_trigger_in_doubt_outlasts_a_silence_and_a_refused_resolve_is_tried_again() {
    let pager = Server::start();
    let url = pager.serve("/page", Reply::status(504));
    let stage = Stage::new(
        &format!("ops: {{ webhooks: [{{ url: '{url}', format: pagerduty, routing_key: the-key }}] }}"),
        "",
    );
    let _robot = stage.start();
    let sent = |action: &str| {
        pager.requests("/page").iter().filter(|it| it.body.contains(&format!("\"{action}\""))).count()
    };
    stage.rename("x:");
    eventually("a trigger", || (sent("trigger") > 0).then_some(()));
    stage.scratch.run("silence town --for 1h --reason works").exits(0);
    pager.on("/page", |request| Reply::status(if request.body.contains("\"resolve\"") { 404 } else { 202 }));
    stage.mend();
    eventually("a second resolve", || (sent("resolve") > 1).then_some(()));
}

#[test]
#[ignore = "needs prometheus-alertmanager"]
fn an_incident_fires_and_resolves_in_a_real_alertmanager() {
    let (scratch, receiver, port) = (Scratch::new(), Server::start(), free_port());
    let route = "route: { receiver: test, group_wait: 0s, group_interval: 1s }";
    let url = receiver.serve("/alerts", Reply::ok(""));
    scratch.write(
        "alertmanager.yml",
        format!("{route}\nreceivers: [{{ name: test, webhook_configs: [{{ url: '{url}' }}] }}]"),
    );
    let mut command = scratch.command("prometheus-alertmanager");
    command.args([
        "--config.file=alertmanager.yml",
        "--storage.path=data",
        "--cluster.listen-address=",
        "--log.level=error",
    ]);
    let _daemon = Daemon(command.arg(format!("--web.listen-address=127.0.0.1:{port}")).spawn().unwrap());
    await_port(port);
    let stage = Stage::new(
        &format!(
            "ops: {{ webhooks: [{{ url: 'http://127.0.0.1:{port}/api/v2/alerts', format: alertmanager }}] }}"
        ),
        "",
    );
    let robot = stage.start();
    let await_alert = |status: &str| {
        let notified = || {
            receiver
                .requests("/alerts")
                .into_iter()
                .map(|it| serde_json::from_str::<Value>(&it.body).unwrap())
        };
        eventually(status, || notified().find(|it| it["status"] == status))["alerts"].clone()
    };
    stage.rename("x:");
    let firing = await_alert("firing");
    assert_eq!(firing[0]["labels"]["incident"], robot.await_incident()["id"]);
    assert_has(firing[0]["annotations"]["summary"].as_str().unwrap(), "town, trip updates: unknown-trip");
    stage.mend();
    assert_eq!(await_alert("resolved")[0]["fingerprint"], firing[0]["fingerprint"]);
}
