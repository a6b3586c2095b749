//! Servers from which curl and browsers get the feed, and our own proxy.

use std::io::{Read, Write};

use feedwatch::fetch::{Fetcher, Patience, Session};
use flate2::Compression;
use flate2::read::{DeflateEncoder, ZlibEncoder};

use crate::fetching::{failure, feed, fetch, gzip};
use crate::support::rig::config;
use crate::support::server::{Request, free_port};
use crate::support::*;

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

#[tokio::test]
async fn every_spelling_of_gzip_and_deflate_is_read_and_a_coding_that_we_lack_is_our_fault() {
    let (server, plain) = (Server::start(), feed());
    let cases = [
        ("GZIP", gzip(&plain)),
        ("x-gzip", gzip(&plain)),
        ("gzip", [gzip(&plain), b"\r\n".to_vec()].concat()),
        ("gzip", [gzip(&plain[..50]), gzip(&plain[50..])].concat()),
        ("gzip", gzip(&plain)[..gzip(&plain).len() - 8].to_vec()),
        ("gzip", all_of(ZlibEncoder::new(plain.as_ref(), Compression::fast()))),
        ("gzip, gzip", gzip(&gzip(&plain))),
        ("deflate", all_of(ZlibEncoder::new(plain.as_ref(), Compression::fast()))),
        ("Deflate", all_of(DeflateEncoder::new(plain.as_ref(), Compression::fast()))),
        ("identity", plain.to_vec()),
        ("UTF-8", plain.to_vec()),
    ];
    for (coding, body) in cases {
        let url = server.serve("/tu", Reply::ok(body).header("Content-Encoding", coding));
        assert_eq!(fetch(&url, "").await, Ok(feed()), "{coding}");
    }
    let brotli = server.serve("/tu", Reply::ok("?").header("Content-Encoding", "br"));
    assert_eq!(failure(&brotli, "").await.kind.blame(), Blame::Operator);
}

#[test]
fn a_schedule_may_be_gzipped_on_the_way_too() {
    let url = Server::start()
        .serve("/gtfs.zip", Reply::ok(gzip(&Gtfs::town().zip())).header("Content-Encoding", "X-Gzip"));
    Scratch::new().run(&format!("check --schedule {url} --at {NOW}")).exits(0);
}

#[tokio::test]
async fn sloppy_headers_are_passed_over_and_http_that_we_cannot_parse_is_our_fault() {
    let server = Server::start();
    let many = (0..150).fold(Reply::ok(feed()), |reply, number| reply.header(&format!("X-{number}"), "1"));
    let sloppy = [
        ("X-Policy", "one;\r\n two"),
        ("X-Frame ", "DENY"),
        ("X Powered By", "hand"),
        ("X-A", "1\r\nno colon"),
    ];
    for reply in sloppy.map(|(name, value)| Reply::ok(feed()).header(name, value)).into_iter().chain([many]) {
        assert_eq!(fetch(&server.serve("/tu", reply), "").await, Ok(feed()));
    }
    for odd in ["ICY 200 OK\r\n\r\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\nx\n0\n\n"] {
        let url = server.raw("/tu", |_, stream| drop(stream.write_all(odd.as_bytes())));
        assert_eq!(failure(&url, "").await.kind.blame(), Blame::Operator, "{odd}");
    }
}

#[tokio::test]
async fn a_cookie_that_a_redirect_sets_comes_back_beside_our_own() {
    let server = Server::start();
    let url = server.on("/tu", |request| match request.header("cookie") {
        "ours=abcd; visit=1" => Reply::ok(feed()),
        _ => Reply::redirect("/tu").header("Set-Cookie", "visit=1; Path=/; HttpOnly"),
    });
    assert_eq!(fetch(&url, "headers: { Cookie: ours=abcd }").await, Ok(feed()));
}

#[tokio::test]
async fn after_a_kept_connection_falls_silent_no_other_kept_one_is_tried() {
    let server = Server::start();
    // Each connection answers once, slowly enough for three to be opened, and then never again.
    let url = server.raw("/tu", |_, stream| {
        std::thread::sleep(Duration::from_millis(100));
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", feed().len());
        stream.write_all(&[head.as_bytes(), &feed()].concat()).ok();
        stream.read_to_end(&mut Vec::new()).ok();
    });
    let config = config(&format!("\n    timeout: 2s\n    trip_updates: {url}"));
    let fetcher = Fetcher::new(config, Patience::Robot);
    let poll = async || fetcher.poll(&config.agencies[0].feeds[0], &mut Session::default()).await.ending();
    tokio::join!(poll(), poll(), poll());
    assert_eq!([poll().await, poll().await, poll().await], ["timeout", "ok", "ok"]);
}

#[tokio::test]
async fn validators_go_only_to_the_address_that_gave_them_however_it_is_signed() {
    let server = Server::start();
    for (path, body) in [("/old", "old"), ("/new", "new")] {
        server.on(path, move |request| match request.header("if-none-match") {
            "" => Reply::ok(body).header("ETag", "\"1\""),
            _ => Reply::status(304),
        });
    }
    let config = config(&format!("\n    trip_updates: {}", server.url("/latest")));
    let (fetcher, mut session) = (Fetcher::new(config, Patience::Robot), Session::default());
    for (target, body) in
        [("/old?X-Amz-Signature=1", "old"), ("/old?X-Amz-Signature=2", "old"), ("/new", "new")]
    {
        server.serve("/latest", Reply::redirect(target));
        assert_eq!(fetcher.poll(&config.agencies[0].feeds[0], &mut session).await.outcome, Ok(body.into()));
    }
    let asked: Vec<_> =
        server.requests("/").iter().map(|it| !it.header("if-none-match").is_empty()).collect();
    assert_eq!(asked, [false, false, false, true, false, false]);
}

#[tokio::test]
async fn retry_after_on_a_503_pauses_that_feed_alone_and_for_no_longer_than_its_interval() {
    let server = Server::start();
    let down = server.serve("/down", Reply::status(503).header("Retry-After", "86400"));
    let up = server.serve("/up", Reply::ok(feed()));
    let config =
        config(&format!("\n    interval: 300ms\n    trip_updates: ['{down}?key=${{A}}', '{up}?key=${{A}}']"));
    let (fetcher, mut endings) = (Fetcher::new(config, Patience::Robot), Vec::new());
    for position in [0, 1, 0] {
        endings
            .push(fetcher.poll(&config.agencies[0].feeds[position], &mut Session::default()).await.ending());
    }
    let asked = server.requests("/down");
    assert_eq!(endings, ["status", "ok", "status"]);
    assert!(asked[1].at - asked[0].at >= Duration::from_millis(300));
}

#[test]
fn ops_hear_of_a_long_pause_after_the_first_429() {
    let stage = Stage::new(&format!("{OPS}\ndefaults: {{ interval: 1h }}"), SUBSCRIBER);
    stage.server.serve("/tu", Reply::status(429).header("Retry-After", "7200"));
    let _robot = Robot::start(&stage.scratch);
    assert_has(stage.await_mail(OPS_ADDRESS, "has paused us").text, "`rate_limits`");
}

/// The critical finding of a check through a proxy on this port. The name is only ever seen by the proxy.
fn through_proxy(port: u16, url: &str) -> Value {
    let (scratch, proxy) = (Scratch::new(), format!("http://127.0.0.1:{port}"));
    let mut command = scratch.command(env!("CARGO_BIN_EXE_feedwatch"));
    for (name, value) in [("HTTP_PROXY", proxy.as_str()), ("HTTPS_PROXY", &proxy), ("NO_PROXY", "")] {
        command.env(name, value).env(name.to_lowercase(), value);
    }
    let result =
        Ran::of(command.args(["check", "--format", "json", "--at", &NOW.to_string(), "--trip-updates", url]))
            .json();
    let findings = result["feeds"][0]["findings"].as_array().unwrap();
    findings.iter().find(|it| it["severity"] == "critical").cloned().unwrap_or_default()
}

#[test]
fn behind_a_proxy_a_redirect_may_lead_to_a_public_host_and_not_to_a_private_one() {
    let (proxy, inside) = (Server::start(), Server::start());
    proxy.serve("http://cdn.invalid/tu", Reply::ok(feed()));
    let redirected_to = |target: &str| {
        proxy.serve("http://feeds.invalid/tu", Reply::redirect(target));
        through_proxy(proxy.port, "http://feeds.invalid/tu")["kind"].clone()
    };
    assert_eq!(redirected_to("http://cdn.invalid/tu"), Value::Null);
    for target in [&inside.serve("/tu", Reply::ok(feed())), "http://intranet/tu", "http://vault.internal/tu"]
    {
        assert_eq!(redirected_to(target), "redirect", "{target}");
    }
    let asked = |request: &Request| !request.target.contains(".invalid");
    assert!(inside.requests("/").is_empty() && !proxy.requests("http").iter().any(asked));
}

#[test]
fn a_proxy_that_is_away_or_forbids_a_tunnel_is_ours_and_one_that_cannot_reach_the_server_is_not() {
    let proxy = Server::start();
    let blame_after = |status| {
        proxy.serve("feeds.invalid:443", Reply::status(status));
        through_proxy(proxy.port, "https://feeds.invalid/tu")["blame"].clone()
    };
    assert_eq!([403, 407, 503].map(blame_after), ["operator", "operator", "agency"]);
    assert_eq!(through_proxy(free_port(), "http://feeds.invalid/tu")["blame"], "operator");
}
