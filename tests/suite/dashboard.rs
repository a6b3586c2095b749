//! Pages, the API and who may reach them.

use base64::Engine;

use crate::support::*;

const GUARDED: [(&str, &str); 32] = [
    ("GET", "/"),
    ("GET", "/agencies/town"),
    ("GET", "/agencies/town/uptime.csv"),
    ("GET", "/agencies/town/scorecard"),
    ("GET", "/agencies/town/scorecard.html"),
    ("POST", "/agencies/x/shares"),
    ("POST", "/agencies/x/shares/revoke"),
    ("GET", "/agencies/x/inspect"),
    ("GET", "/api/v1/inspect?agency=x"),
    ("GET", "/scorecards"),
    ("GET", "/scorecards.csv"),
    ("GET", "/api/v1/scorecards"),
    ("GET", "/incidents/x"),
    ("POST", "/incidents/x/acknowledge"),
    ("POST", "/incidents/x/silence"),
    ("POST", "/incidents/x/unsilence"),
    ("POST", "/incidents/x/recheck"),
    ("GET", "/outages/x"),
    ("POST", "/outages/x/send"),
    ("GET", "/review"),
    ("GET", "/review/x/0"),
    ("GET", "/vendors/x/scorecard"),
    ("GET", "/api/v1/review"),
    ("GET", "/api/v1/silences"),
    ("GET", "/evidence/x/response.pb"),
    ("GET", "/reports/x"),
    ("GET", "/api/v1/feeds"),
    ("GET", "/api/v1/incidents"),
    ("GET", "/api/v1/incidents/x"),
    ("GET", "/api/v1/status"),
    ("GET", "/metrics"),
    ("GET", "/anything-else"),
];

#[test]
fn every_protected_route_refuses_a_request_without_the_password() {
    let stage = Stage::new("web: { listen: '127.0.0.1:0', password: open-sesame }", "");
    let robot = stage.start();
    let basic = format!("Authorization: Basic {}", base64::prelude::BASE64_STANDARD.encode("me:open-sesame"));
    for (method, path) in GUARDED {
        assert_eq!(robot.request(method, path, &[], "").status, 401, "{path}");
        assert_eq!(robot.request(method, path, &["Authorization: Bearer open"], "").status, 401, "{path}");
        let headers = [basic.as_str(), "Content-Type: application/x-www-form-urlencoded"];
        assert_has("200 404", &robot.request(method, path, &headers, "token=x").status.to_string());
    }
    assert_eq!(robot.request("GET", "/healthz", &[], "").status, 200);
    assert_eq!(robot.request("GET", "/t/unsubscribe/guess", &[], "").status, 404);
}

#[test]
fn a_read_token_reads_the_api_and_the_metrics_and_can_change_nothing() {
    for password in ["password: open-sesame", "public_url: 'https://feeds.example'"] {
        let stage = Stage::new(
            &format!("web: {{ listen: '127.0.0.1:0', read_tokens: [app-token], {password} }}"),
            "",
        );
        let robot = Robot::start(&stage.scratch);
        let ask =
            |method, path: &str| robot.request(method, path, &["Authorization: Bearer app-token"], "").status;
        for (method, path) in GUARDED {
            let is_open = method == "GET" && (path.starts_with("/api/") || path == "/metrics");
            assert_has(if is_open { "200 404" } else { "403" }, &ask(method, path).to_string());
            for method in ["POST", "PUT", "PATCH", "DELETE"] {
                assert_eq!(ask(method, path), 403, "{method} {path}");
            }
        }
        for path in ["incidents/x/acknowledge", "outages/x/send", "silences", "silences/x"] {
            assert_eq!(
                ["POST", "DELETE"].map(|method| ask(method, &format!("/api/v1/{path}"))),
                [403; 2],
                "{path}"
            );
        }
        assert_eq!([ask("GET", "/api/v1/status"), ask("GET", "/api/v1/../../")], [200, 404]);
        assert_has(
            "401 403",
            &robot.request("GET", "/metrics", &["Authorization: Bearer app"], "").status.to_string(),
        );
    }
}

#[test]
fn the_status_has_a_tag_that_changes_with_it_and_an_unknown_agency_is_not_found() {
    let stage = Stage::usual();
    let robot = stage.start();
    let head = robot.get("/api/v1/status").head;
    let known =
        format!("If-None-Match: {}", head.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap());
    let ask = || robot.request("GET", "/api/v1/status", &[&known], "");
    stage.await_polls(5);
    assert_eq!((ask().status, ask().text), (304, String::new()));
    stage.rename("x:");
    eventually("a new status", || (ask().json()["agencies"][0]["warn"] == true).then_some(()));
    for list in ["status", "feeds", "incidents", "accuracy", "scorecards"] {
        let status = |id| robot.get(&format!("/api/v1/{list}?agency={id}")).status;
        assert_eq!([status("town"), status("twon")], [200, 404], "{list}");
    }
}

#[test]
fn with_a_public_url_and_no_password_only_links_and_health_answer() {
    let stage = Stage::new("web: { listen: '127.0.0.1:0', public_url: 'https://feeds.example' }", "");
    let robot = Robot::start(&stage.scratch);
    for (method, path) in GUARDED {
        assert_eq!(robot.request(method, path, &[], "").status, 403, "{path}");
    }
    eventually("/healthz to answer", || (robot.get("/healthz").status == 200).then_some(()));
}

#[test]
fn other_sites_rebound_names_and_large_bodies_are_refused() {
    let stage = Stage::usual();
    let robot = stage.start();
    stage.rename("x:");
    let path = format!("/incidents/{}/acknowledge", robot.await_incident()["id"].as_str().unwrap());
    assert_eq!(robot.request("GET", "/", &["Host: rebound.example"], "").status, 403);
    for header in ["Origin: https://elsewhere.example", "Origin: null", "Sec-Fetch-Site: cross-site"] {
        assert_eq!(robot.request("POST", &path, &[header], "").status, 403, "{header}");
    }
    assert_eq!(robot.post(&path, &"x".repeat(17_000)).status, 413);
    assert!(robot.await_incident()["acknowledged"].is_null());
    assert_eq!(robot.request("POST", &path, &["Sec-Fetch-Site: same-origin"], "").status, 303);
    assert!(robot.await_incident()["acknowledged"].is_object());
}

#[test]
fn hostile_ids_and_names_stay_text_in_every_page_and_in_csv() {
    let stage = Stage::new(OPS, &format!("{SUBSCRIBER}\n    name: '=cmd<script>alert(1)</script>'"));
    let robot = stage.start();
    stage.rename("\"><script>alert(2)</script>\0\r\n");
    stage.await_mail(AGENCY_ADDRESS, "");
    let id = robot.await_incident()["id"].as_str().unwrap().to_owned();
    robot.post(&format!("/incidents/{id}/silence"), "for=1h&reason=%3Cscript%3Ealert(3)%00");
    let report = robot.get(&format!("/api/v1/incidents/{id}")).json()["reports"][0]["id"].clone();
    let paths = [
        "/".to_owned(),
        "/?q=%22%3E%3Cscript%3Ealert(4)".to_owned(),
        "/agencies/town".to_owned(),
        "/agencies/town?range=90d".to_owned(),
        format!("/incidents/{id}"),
        format!("/reports/{}", report.as_str().unwrap()),
    ];
    for path in paths {
        let page = robot.get(&path);
        assert_eq!(page.status, 200, "{path}: {}", page.text);
        assert_has(&page.head, "default-src 'none'");
        assert_lacks(&page.text, "<script>alert");
        assert_has(&page.text, "&lt;script&gt;alert");
    }
    let csv = eventually("a row", || {
        Some(robot.get("/agencies/town/uptime.csv").text).filter(|it| it.lines().count() > 1)
    });
    assert_has(&csv, "'=cmd");
    assert!(csv.lines().flat_map(|row| row.split(',')).all(|cell| !cell.starts_with('=')), "{csv}");
}

#[test]
fn the_api_and_the_metrics_follow_an_incident_from_start_to_end() {
    let stage = Stage::usual();
    let robot = stage.start();
    let status = || robot.get("/api/v1/status").json()["agencies"][0].clone();
    assert_eq!((&status()["realtime"], &status()["warn"]), (&json!("up"), &json!(false)));
    let second = robot.get("/api/v1/feeds?limit=1&offset=1").json();
    assert_eq!((&second["total"], &second["feeds"][0]["kind"]), (&json!(2), &json!("trip_updates")));
    assert_eq!(robot.get("/api/v1/feeds?limit=1").json()["next_offset"], 1);
    assert_eq!(robot.get("/api/v1/incidents?state=purple").status, 400);

    stage.rename("x:");
    let incident = robot.await_incident();
    assert_eq!((&incident["rule"], &incident["cause"]), (&json!("unknown-trip"), &json!("id-affix")));
    assert_eq!((&status()["realtime"], &status()["warn"]), (&json!("down"), &json!(true)));
    let metrics = robot.get("/metrics").text;
    assert_has(&metrics, "feedwatch_riders_affected{agency=\"town\",blame=\"agency\"} 500000");
    assert_has(&metrics, "feedwatch_polls_total{");

    stage.mend();
    stage.await_mail(AGENCY_ADDRESS, "Fixed");
    assert_eq!(status()["warn"], false);
    assert_eq!(robot.get("/api/v1/incidents?state=open").json()["total"], 0);
    assert_eq!(robot.get("/api/v1/incidents?state=closed").json()["incidents"][0]["ending"], "fixed");
}

#[test]
fn the_evidence_behind_a_link_gives_the_same_verdict_offline() {
    let web = "web: { listen: '127.0.0.1:0', public_url: 'https://feeds.example', password: open-sesame }";
    let stage = Stage::new(web, SUBSCRIBER);
    let robot = stage.start();
    stage.rename("x:");
    let link = stage.await_mail(AGENCY_ADDRESS, "").link("evidence");
    let page = robot.request("GET", &link, &[], "").text;
    let command = page.split_once("<pre>feedwatch ").unwrap().1.split_once("</pre>").unwrap().0;
    let vendor = Scratch::new();
    let files = command.split(' ').filter(|word| word.ends_with(".zip") || word.ends_with(".pb"));
    for file in files.chain(["ids.txt"]) {
        vendor.write(file, robot.request("GET", &format!("{link}/{file}"), &[], "").bytes);
    }
    let verdict = &vendor.run(&format!("{command} --format json")).exits(1).json()["feeds"][1];
    assert_eq!(verdict["findings"][0]["rule"], "unknown-trip");
    assert_eq!(verdict["trips"]["unknown_ids"], json!(vendor.read("ids.txt").lines().collect::<Vec<_>>()));
    assert_eq!(
        robot.post(&link.replace("evidence", "unsubscribe"), "").status,
        404,
        "a token does one thing"
    );
    assert_eq!(robot.get(&format!("{link}/..%2Ffeedwatch.db")).status, 404);
}
