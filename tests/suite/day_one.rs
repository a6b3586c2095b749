//! An ops team's first day with three hundred agencies, through the real binary.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use itertools::Itertools;

use crate::support::*;

const VENDOR: &str = "noc@acme.example";

/// Agencies 0 to 59 have addresses that never worked, and 60 to 99 are Acme's, which `is_down` stops.
fn fleet(is_down: &Arc<AtomicBool>, pager: &str) -> String {
    let (hosts, acme) = ([(); 20].map(|()| Server::start()), Server::start());
    let fresh = || Reply::ok(message(Time::now().unix(), [update("a0")]).bytes());
    hosts.iter().for_each(|host| drop(host.on("/tu", move |_| fresh())));
    let is_down = Arc::clone(is_down);
    acme.on("/tu", move |_| if is_down.load(Ordering::Relaxed) { Reply::status(503) } else { fresh() });
    let agency = |n: usize| {
        let (url, users, more) = match n {
            ..60 => (hosts[n % 20].url("/moved"), 500, String::new()),
            60..100 => (acme.url("/tu"), 5000 + n, format!(", {VENDOR}")),
            _ => (hosts[n % 20].url("/tu"), 1000, String::new()),
        };
        format!(
            "  - {{ id: a{n}, name: Town {n:03}, users: {users}, trip_updates: '{url}?{n}', \
             subscribers: [a{n}@town.example{more}], contacts: [c{n}@town.example] }}\n"
        )
    };
    format!(
        "web: {{ listen: '127.0.0.1:0' }}
mail: {{ group_wait: 1s, organisation: Example App }}
defaults: {{ interval: 3s, escalated_interval: 1s, open_after: 1s, close_after: 1s }}
ops:
  emails: [{OPS_ADDRESS}]
  webhooks: [{{ name: pager, url: '{pager}', format: pagerduty, routing_key: key-of-the-pager, min_riders: 50000 }}]
vendors: [{{ id: acme, name: Acme AVL, hosts: ['127.0.0.1:{}'], subscribers: [{VENDOR}] }}]
agencies:\n{}",
        acme.port,
        (0..300).map(agency).collect::<String>()
    )
}

#[test]
fn nobody_is_mailed_unreviewed_and_a_vendors_outage_is_one_row_one_thread_and_one_page() {
    let (scratch, pager, is_down) = (Scratch::new(), Server::start(), Arc::new(AtomicBool::new(false)));
    scratch.write("feeds.yaml", fleet(&is_down, &pager.serve("/v2/enqueue", Reply::status(202))));
    let robot = Robot::start(&scratch);
    let mail_to = |address: &str| scratch.mail().into_iter().filter(|mail| mail.to == address).collect_vec();
    let open = || {
        robot.get("/api/v1/incidents?state=open&limit=1000").json()["incidents"].as_array().unwrap().clone()
    };
    let waiting = || robot.get("/api/v1/review").json()["waiting"].as_array().unwrap().clone();
    let pages = || {
        pager.requests("/").iter().map(|it| serde_json::from_str::<Value>(&it.body).unwrap()).collect_vec()
    };

    eventually("60 reports to wait", || (waiting().len() == 60).then_some(()));
    eventually("ops to be told", || {
        mail_to(OPS_ADDRESS).iter().any(|it| it.text.contains("to review")).then_some(())
    });
    let feeds = || robot.get("/api/v1/feeds?limit=1000").json()["feeds"].as_array().unwrap().clone();
    eventually("the rest to pass", || {
        (feeds().iter().filter(|it| it["status"] == "pass").count() == 240).then_some(())
    });
    assert!(scratch.mail().iter().all(|mail| mail.to == OPS_ADDRESS) && pages().is_empty());

    is_down.store(true, Ordering::Relaxed);
    let is_told = |it: &&Value| it["told"].as_array().unwrap().iter().any(|told| told["to"] == "agency");
    eventually("Acme's agencies to be told", || (open().iter().filter(is_told).count() == 40).then_some(()));
    let outage = open()
        .iter()
        .filter(is_told)
        .map(|it| it["outage"].as_str().unwrap().to_owned())
        .all_equal_value()
        .unwrap();
    assert_eq!(robot.get("/").text.matches("40 agencies on Acme AVL").count(), 1);
    assert_has(robot.get(&format!("/outages/{outage}")).text, "Town 099");
    let theirs = &mail_to("a99@town.example")[0].text;
    ["Other customers of Acme AVL", "From Example App."].iter().for_each(|part| assert_has(theirs, part));
    assert_eq!(theirs.matches("Town 0").count(), theirs.matches("Town 099").count());
    assert_eq!(
        robot.request("POST", &format!("/api/v1/incidents/{outage}/acknowledge"), &[], "").json()["count"],
        40
    );

    is_down.store(false, Ordering::Relaxed);
    eventually("the page to be resolved", || (pages().len() >= 2).then_some(()));
    eventually("the vendor to hear the end", || {
        mail_to(VENDOR).iter().any(|it| it.text.contains("Fixed for")).then_some(())
    });
    let events = pages()
        .iter()
        .map(|it| json!([it["event_action"], it["dedup_key"], it["routing_key"]]))
        .collect_vec();
    let event = |action| json!([action, format!("feedwatch-{outage}"), "key-of-the-pager"]);
    assert_eq!(events, [event("trigger"), event("resolve")]);
    let thread = mail_to(VENDOR);
    let (first, replies): (Vec<_>, Vec<_>) =
        thread.iter().partition(|mail| !mail.raw.contains("References:"));
    assert!(first.len() == 1 && replies.len() <= 2, "{:?}", thread.iter().map(|it| &it.text).collect_vec());
    assert!(replies.iter().all(|it| it.subject == first[0].subject
        && it.header("References").contains(&first[0].header("Message-ID"))));
    assert!(thread.iter().all(|mail| !mail.text.contains("riders") && !mail.text.contains("5,0")));
    let card = &robot.get("/api/v1/scorecards?vendor=acme").json()["scorecards"][0];
    assert_eq!((card["feeds"].as_array().unwrap().len(), &card["incidents"]), (40, &json!(40)));
    assert_has(robot.get("/vendors/acme/scorecard").text, "Acme AVL");

    let is_of_the_broken =
        |mail: &Mail| mail.to[1..].split('@').next().unwrap().parse().is_ok_and(|n: usize| n < 60);
    assert!(!scratch.mail().iter().any(is_of_the_broken));
    let chosen = &waiting()[0];
    scratch.run(&format!("send {}", chosen["incident"].as_str().unwrap())).exits(0);
    let sent = eventually("the released report", || {
        mail_to(chosen["reports"][0]["address"].as_str().unwrap()).pop()
    });
    assert_eq!((json!(sent.subject), waiting().len()), (chosen["reports"][0]["subject"].clone(), 59));
}
