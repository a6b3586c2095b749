//! Fetching, from servers that behave and from servers that do not.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use feedwatch::fetch::{Fetcher, Patience, Session};
use feedwatch::model::Failure;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::rig::{Answer, config};
use crate::support::server::free_port;
use crate::support::*;

pub fn feed() -> bytes::Bytes {
    message(NOW, all_updates()).bytes()
}

pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// `more` goes on in the feed's map.
pub async fn fetch(url: &str, more: &str) -> Answer {
    let config = config(&format!("\n    trip_updates: {{ url: '{url}', {more} }}"));
    Fetcher::new(config, Patience::OneOff)
        .poll(&config.agencies[0].feeds[0], &mut Session::default())
        .await
        .outcome
}

pub async fn failure(url: &str, more: &str) -> Failure {
    fetch(url, more).await.expect_err("the fetch should fail")
}

#[tokio::test]
async fn it_gets_with_an_honest_name_and_asks_for_gzip_and_protobuf() {
    let server = Server::start();
    let url = server.on("/tu", |request| {
        match (request.method.as_str(), request.header("accept-encoding"), request.header("accept")) {
            ("GET", "gzip", accept) if accept.starts_with("application/x-protobuf") => {
                Reply::ok(gzip(&feed())).header("Content-Encoding", "gzip")
            }
            _ => Reply::status(406),
        }
    });
    assert_eq!(fetch(&url, "").await, Ok(feed()));
    assert!(server.requests("/")[0].header("user-agent").starts_with("feedwatch/"));
    fetch(&url, "headers: { Accept: '*/*', User-Agent: ours }").await.unwrap_err();
    assert_eq!(
        ["accept", "user-agent"].map(|name| server.requests("/")[1].header(name).to_owned()),
        ["*/*", "ours"]
    );
}

#[tokio::test]
async fn keys_go_in_any_header_in_the_query_or_as_basic_auth() {
    let server = Server::start();
    let url = server.serve("/tu", Reply::ok(feed()));
    fetch(&format!("{url}?api_key=${{K}}"), "headers: { Authorization: 'apikey ${K}' }").await.unwrap();
    fetch(&url.replace("//", "//me:${K}@"), "").await.unwrap();
    let requests = server.requests("/");
    assert_eq!(
        (requests[0].target.as_str(), requests[0].header("authorization")),
        ("/tu?api_key=value-of-K", "apikey value-of-K")
    );
    assert_eq!(requests[1].header("authorization"), "Basic bWU6dmFsdWUtb2YtSw==");
}

#[tokio::test]
async fn each_status_has_its_outcome_and_a_refusal_is_our_lack_of_access() {
    let server = Server::start();
    let keyed = "headers: { x-key: '${K}' }";
    let cases = [
        (401, "", FailureKind::Denied),
        (403, "", FailureKind::Denied),
        (400, keyed, FailureKind::Denied),
        (400, "", FailureKind::Status(400)),
        (429, "", FailureKind::RateLimited),
        (304, "", FailureKind::Status(304)),
    ];
    for (status, more, kind) in cases {
        assert_eq!(failure(&server.serve("/tu", Reply::status(status)), more).await.kind, kind);
    }
    assert_eq!(fetch(&server.serve("/tu", Reply::status(204)), "").await, Ok("".into()));
    let rig = Rig::town().got(TripUpdates, Err(FailureKind::Denied.because("HTTP 403")));
    assert_eq!(
        (rig.critical(), rig.finding("access-denied").unwrap().blame),
        (vec!["access-denied"], Blame::Operator)
    );
}

#[test]
fn a_short_text_in_place_of_a_keyed_feed_is_a_refused_key() {
    let keyed = config("\n    trip_updates: https://town.example/tu?key=${K}");
    let rig = Rig::configured(keyed, NOW).got(TripUpdates, Ok("Invalid key value-of-K".into()));
    assert_eq!(rig.critical(), ["access-denied"]);
    assert_eq!(rig.finding("access-denied").unwrap().examples, ["Invalid key ***"]);
}

#[test]
fn what_is_not_a_feed_is_named_by_its_bytes() {
    let bodies: [(&[u8], &str); 9] = [
        (b"\n<!DOCTYPE html><title>Blocked</title>", "html"),
        (b"\xef\xbb\xbf{\"header\": {}}", "json"),
        (b"[]", "json"),
        (b"<?xml version=\"1.0\"?><error/>", "xml"),
        (b"header {\n  gtfs_realtime_version: \"2.0\"\n}", "text"),
        (b"xx", "text"),
        (&gzip(&feed()), "gzip"),
        (&feed()[..100], "truncated"),
        (b"\x00\x01\x02\x03", "garbage"),
    ];
    for (body, kind) in bodies {
        let rig = Rig::town().got(TripUpdates, Ok(body.to_vec().into()));
        assert_eq!(
            (
                rig.rules_from(Severity::Warning),
                rig.finding("unparsable").and_then(|it| it.kind).map(|it| it.to_string())
            ),
            (vec!["unparsable"], Some(kind.to_owned()))
        );
    }
}

#[tokio::test]
async fn a_304_gives_the_same_body_again_so_that_it_ages() {
    let server = Server::start();
    let url = server.on("/tu", |request| {
        match (request.header("if-none-match"), request.header("if-modified-since")) {
            ("\"v1\"", "Wed, 06 Jan 2027 13:35:00 GMT") => Reply::status(304),
            _ => Reply::ok(feed())
                .header("ETag", "\"v1\"")
                .header("Last-Modified", "Wed, 06 Jan 2027 13:35:00 GMT"),
        }
    });
    let config = config(&format!("\n    trip_updates: {url}"));
    let (fetcher, mut session) = (Fetcher::new(config, Patience::Robot), Session::default());
    for _ in 0..2 {
        assert_eq!(fetcher.poll(&config.agencies[0].feeds[0], &mut session).await.outcome, Ok(feed()));
    }
    assert_eq!(server.requests("/")[1].header("if-none-match"), "\"v1\"");
}

#[tokio::test]
async fn one_deadline_covers_silence_and_a_trickle_but_a_slow_answer_is_not_down() {
    let server = Server::start();
    let trickle = server.raw("/trickle", |_, stream| {
        let bytes = Reply::ok(feed()).bytes();
        let _ = stream.write_all(&bytes[..80]).and_then(|()| {
            bytes[80..].iter().try_for_each(|byte| {
                (std::thread::sleep(Duration::from_millis(50)), stream.write_all(&[*byte])).1
            })
        });
    });
    for url in [server.hang("/hung"), trickle] {
        assert_eq!(failure(&url, "timeout: 300ms").await.kind, FailureKind::Timeout);
    }
    let slow = server.on("/slow", |_| (std::thread::sleep(Duration::from_millis(1200)), Reply::ok(feed())).1);
    assert_eq!(fetch(&slow, "").await, Ok(feed()));
}

#[tokio::test]
async fn a_refusal_a_reset_a_wrong_length_and_bad_gzip_are_broken_connections() {
    let server = Server::start();
    let urls = [
        format!("http://127.0.0.1:{}/", free_port()),
        server.raw("/reset", |_, _| {}),
        server.raw("/short", |_, stream| drop(stream.write_all(&Reply::ok(feed()).bytes()[..200]))),
        server.serve("/gzip", Reply::ok(&gzip(&feed())[..11]).header("Content-Encoding", "gzip")),
    ];
    for url in urls {
        assert_eq!(failure(&url, "").await.kind, FailureKind::Connection, "{url}");
    }
}

#[tokio::test]
async fn an_endless_body_a_gzip_bomb_and_an_announced_giant_stop_at_the_cap() {
    let server = Server::start();
    let endless = server.raw("/endless", |_, stream| {
        let _ = stream
            .write_all(b"HTTP/1.1 200 OK\r\n\r\n")
            .and_then(|()| (0..4096).try_for_each(|_| stream.write_all(&[0; 1 << 16])));
    });
    let bomb = server.serve("/bomb", Reply::ok(gzip(&vec![0; 130 << 20])).header("Content-Encoding", "gzip"));
    let giant = server.raw("/giant", |_, stream| {
        drop(stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n"))
    });
    for url in [endless, bomb, giant] {
        let failure = failure(&url, "").await;
        assert_eq!((failure.kind, failure.kind.blame()), (FailureKind::TooLarge, Blame::Operator), "{url}");
    }
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_followed_without_our_keys() {
    let (first, second) = (Server::start(), Server::start());
    let target = second.serve("/tu", Reply::ok(feed()));
    first.serve("/moved", Reply::redirect(&format!("{target}?key=value-of-K&v=2")));
    let url = first.serve("/tu", Reply::redirect("/moved")).replace("//", "//me:${K}@");
    assert_eq!(fetch(&format!("{url}?key=${{K}}"), "headers: { x-key: '${K}' }").await, Ok(feed()));
    assert_eq!(first.requests("/moved")[0].header("x-key"), "value-of-K");
    let arrived = &second.requests("/")[0];
    assert_eq!(
        (arrived.target.as_str(), arrived.header("authorization"), arrived.header("referer")),
        ("/tu?v=2", "", "")
    );
    assert_lacks(format!("{arrived:?}"), "value-of-K");
}

#[tokio::test]
async fn a_redirect_loop_and_a_redirect_to_a_file_are_refused() {
    let server = Server::start();
    assert_has(failure(&server.serve("/loop", Reply::redirect("/loop")), "").await.detail, "redirect loop");
    assert_eq!(server.requests("/").len(), feedwatch::model::limits::REDIRECTS + 1);
    assert_eq!(
        failure(&server.serve("/file", Reply::redirect("file:///feed.pb")), "").await.kind,
        FailureKind::Redirect
    );
}

#[tokio::test]
async fn a_key_that_an_error_echoes_stays_hidden() {
    let server = Server::start();
    let url = server.on("/tu", |request| {
        Reply::status(500).body(format!("cannot serve {} for {}", request.target, request.header("x-key")))
    });
    let detail = failure(&format!("{url}?token=written-out"), "headers: { x-key: '${K}' }").await.detail;
    assert!(detail.ends_with("cannot serve *** for ***"), "{detail}");
}

#[tokio::test]
async fn retry_after_pauses_every_feed_that_shares_the_key_and_no_other() {
    let in_an_hour = httpdate::fmt_http_date((Time::now() + Duration::from_hours(1)).into());
    for retry_after in ["3600", &in_an_hour] {
        let server = Server::start();
        let (limited, open) = (
            server.serve("/limited", Reply::status(429).header("Retry-After", retry_after)),
            server.serve("/open", Reply::ok(feed())),
        );
        let config = config(&format!(
            "\n    trip_updates: ['{limited}?key=${{A}}', '{open}?key=${{A}}', '{open}?key=${{B}}']"
        ));
        let (fetcher, mut outcomes) = (Fetcher::new(config, Patience::OneOff), Vec::new());
        for feed in &config.agencies[0].feeds {
            outcomes.push(fetcher.poll(feed, &mut Session::default()).await.ending());
        }
        assert_eq!(
            (outcomes, server.requests("/").len()),
            (["rate-limited", "withheld", "ok"].map(String::from).to_vec(), 2)
        );
    }
}

#[test]
fn a_hosts_rate_limit_counts_its_schedule_download_too() {
    let (server, scratch) = (Server::start(), Scratch::new());
    let (zip, tu) =
        (server.serve("/gtfs.zip", Reply::ok(Gtfs::town().zip())), server.serve("/tu", Reply::ok(feed())));
    let feeds =
        format!("schedule: '{zip}', trip_updates: '{tu}', vehicle_positions: '{tu}?v', alerts: '{tu}?a'");
    scratch
        .write("feeds.yaml", format!("rate_limits: {{ 127.0.0.1: 3/h }}\nagencies: [{{ id: a, {feeds} }}]"));
    assert_has(scratch.run("check --at 0").stdout, "`rate_limits` allows no request");
    assert_eq!(server.requests("/").len(), 3);
}

#[tokio::test]
async fn few_requests_go_to_an_origin_at_once_but_hung_ones_do_not_use_the_places_up() {
    let (server, in_flight, most) =
        (Server::start(), Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let peak = Arc::clone(&most);
    let busy = server.on("/busy", move |_| {
        peak.fetch_max(in_flight.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(20));
        in_flight.fetch_sub(1, Ordering::SeqCst);
        Reply::ok(feed())
    });
    let urls: Vec<_> = (0..40)
        .map(|n| format!("'{}?n={n}'", if n < 8 { server.hang("/hung") } else { busy.clone() }))
        .collect();
    let config = config(&format!("\n    timeout: 1h\n    trip_updates: [{}]", urls.join(", ")));
    let fetcher = Fetcher::new(config, Patience::Robot);
    let poll = async |feed| fetcher.poll(feed, &mut Session::default()).await.outcome;
    let (hung, prompt) = config.agencies[0].feeds.split_at(8);
    tokio::select! {
        biased;
        _ = futures_util::future::join_all(hung.iter().map(poll)) => panic!("the hung feeds answered"),
        outcomes = futures_util::future::join_all(prompt.iter().map(poll)) => assert!(outcomes.iter().all(Result::is_ok)),
    }
    assert!(most.load(Ordering::SeqCst) <= 8);
}
