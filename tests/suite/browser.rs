//! The dashboard in a real browser, and the metrics in Prometheus's own checker.

use std::process::{Command, Stdio};

use crate::support::server::free_port;
use crate::support::services::{Daemon, await_port};
use crate::support::*;

/// Chromium, through the WebDriver protocol.
struct Browser {
    address: String,
    _driver: Daemon,
}

impl Browser {
    async fn start() -> Self {
        let port = free_port();
        let driver = Command::new("chromedriver").arg(format!("--port={port}")).stdout(Stdio::null()).spawn();
        let mut browser =
            Self { address: format!("http://127.0.0.1:{port}/session"), _driver: Daemon(driver.unwrap()) };
        await_port(port);
        let flags = [
            "--headless",
            "--no-sandbox",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--remote-debugging-pipe",
        ];
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" }, "timeouts": { "implicit": 30_000 } });
        let opened = browser.call("", json!({ "capabilities": { "alwaysMatch": wanted } })).await;
        browser.address += &format!("/{}", opened["sessionId"].as_str().unwrap());
        browser
    }

    async fn call(&self, path: &str, body: Value) -> Value {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let response =
            client.post(format!("{}{path}", self.address)).body(body.to_string()).send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{path} {body}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }

    /// Waits for an element, and returns its path.
    async fn find(&self, selector: &str) -> String {
        let found = self.call("/element", json!({ "using": "css selector", "value": selector })).await;
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    async fn click(&self, selector: &str) {
        self.call(&format!("{}/click", self.find(selector).await), json!({})).await;
    }

    async fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] })).await
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn from_the_overview_to_an_incident_and_its_silence_with_no_console_error() {
    let (stage, browser) = (Stage::usual(), Browser::start().await);
    let robot = stage.start();
    browser.call("/url", json!({ "url": format!("http://127.0.0.1:{}/", robot.port) })).await;
    stage.rename("x:");
    // The link only appears if the page refreshes itself.
    browser.click("a[href*='incidents/']").await;
    let reason = browser.find("input[name=reason]").await;
    browser.call(&format!("{reason}/value"), json!({ "text": "the vendor is on it" })).await;
    browser.click("#silence").await;
    browser.find("#who-knows .tag").await;
    for next in ["a[href*='agencies/']", "a.brand", "a.brand"] {
        assert_has(
            browser.evaluate("document.body.innerText").await.as_str().unwrap(),
            "the vendor is on it",
        );
        browser.click(next).await;
    }
    for next in
        ["a[href*='agencies/']", "a[href*='inspect?route=']", "td a[href^='?trip=']", "a[href$='scorecards']"]
    {
        browser.click(next).await;
    }
    for next in ["td a[href*='/scorecard']", "#share button", "#share td button"] {
        browser.click(next).await;
    }
    browser.find("#share > p + form").await;
    assert_eq!(browser.call("/se/log", json!({ "type": "browser" })).await, json!([]));
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_and_the_example_rules_use_only_them() {
    let stage = Stage::usual();
    let robot = stage.start();
    stage.rename("x:");
    robot.await_incident();
    let metrics = robot.get("/metrics").text;
    let file = std::fs::File::open(stage.scratch.write("metrics", &metrics).path("metrics")).unwrap();
    Ran::of(Command::new("promtool").args(["check", "metrics"]).stdin(file)).exits(0);
    Ran::of(Command::new("promtool").args(["check", "rules", "deploy/alerts.yml"])).exits(0);
    let rules = std::fs::read_to_string("deploy/alerts.yml").unwrap();
    let words = rules.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words
        .filter(|word| word.starts_with("feedwatch_"))
        .for_each(|name| assert_has(&metrics, &format!("\n{name}")));
}
