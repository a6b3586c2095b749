//! Fetching over TLS and HTTP/2, and whose fault it is when that fails.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use tokio_rustls::rustls;

use crate::fetching::{failure, feed, fetch};
use crate::support::authority::{Authority, named};
use crate::support::server::Request;
use crate::support::*;

type Stream = rustls::StreamOwned<rustls::ServerConnection, TcpStream>;

/// Serves with only its own certificate, and hangs up without close_notify.
fn serve(
    authority: &Authority,
    certificate: &rcgen::Certificate,
    offers_http2: bool,
    answer: fn(Stream),
) -> String {
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(authority.key.serialize_der().into());
    let mut config =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key)
            .unwrap();
    if offers_http2 {
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    }
    let (config, listener) = (Arc::new(config), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}/tu", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut stream = Stream::new(rustls::ServerConnection::new(Arc::clone(&config)).unwrap(), stream);
            std::thread::spawn(move || stream.conn.complete_io(&mut stream.sock).map(|_| answer(stream)));
        }
    });
    url
}

fn the_feed(mut stream: Stream) {
    Request::read(&mut stream).map(|_| stream.write_all(&Reply::ok(feed()).bytes()));
}

#[tokio::test]
async fn a_bad_certificate_is_the_agencys_only_if_no_client_would_take_it() {
    let authority = Authority::new();
    let served = |params| serve(&authority, &authority.sign(params), false, the_feed);
    let (leaf_only, trusted) = (served(named("127.0.0.1")), authority.trusting("intermediate.pem"));
    assert_eq!(fetch(&leaf_only, &trusted).await, Ok(feed()));
    let (mut expired, mut without_alternative_name) = (named("127.0.0.1"), named("127.0.0.1"));
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    without_alternative_name.subject_alt_names.clear();
    let self_signed =
        serve(&authority, &named("127.0.0.1").self_signed(&authority.key).unwrap(), false, the_feed);
    let cases = [
        (leaf_only.clone(), authority.trusting("root.pem"), Blame::Operator, "browsers may hide"),
        (leaf_only, String::new(), Blame::Operator, "give the feed a `ca_file`"),
        (self_signed, String::new(), Blame::Operator, "self-signed"),
        (served(without_alternative_name), trusted.clone(), Blame::Operator, "no subjectAltName"),
        (served(expired), trusted.clone(), Blame::Agency, "has expired"),
        (served(named("other.example")), trusted, Blame::Agency, "another name"),
    ];
    for (url, more, blame, cause) in cases {
        let failure = failure(&url, &more).await;
        assert_eq!(failure.kind.blame(), blame, "{failure}");
        assert_has(failure.detail, cause);
    }
}

#[tokio::test]
async fn a_server_that_shares_no_cipher_or_version_with_us_is_our_fault() {
    const HANDSHAKE_FAILURE: u8 = 40;
    const PROTOCOL_VERSION: u8 = 70;
    for alert in [HANDSHAKE_FAILURE, PROTOCOL_VERSION] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}/tu", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept()?;
            stream.write_all(&[21, 3, 3, 0, 2, 2, alert])?;
            stream.read_to_end(&mut Vec::new())
        });
        let failure = failure(&url, "").await;
        assert_eq!(failure.kind.blame(), Blame::Operator);
        assert_has(failure.detail, "ask the agency for TLS 1.2");
    }
}

#[tokio::test]
async fn a_bare_close_ends_a_body_with_no_length_and_breaks_one_with_a_length() {
    let authority = Authority::new();
    let (certificate, trusted) = (authority.sign(named("127.0.0.1")), authority.trusting("intermediate.pem"));
    let whole = serve(&authority, &certificate, false, |mut stream| {
        Request::read(&mut stream)
            .map(|_| stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n".as_slice(), &feed()].concat()));
    });
    assert_eq!(fetch(&whole, &trusted).await, Ok(feed()));
    let short = serve(&authority, &certificate, false, |mut stream| {
        Request::read(&mut stream).map(|_| stream.write_all(&Reply::ok(feed()).bytes()[..200]));
    });
    assert_eq!(failure(&short, &trusted).await.kind, FailureKind::Connection);
}

#[tokio::test]
async fn a_server_that_offers_http2_and_then_requires_http1_is_read() {
    let authority = Authority::new();
    let url = serve(&authority, &authority.sign(named("127.0.0.1")), true, |mut stream| {
        if stream.conn.alpn_protocol() != Some(b"h2") {
            return the_feed(stream);
        }
        let settings = [0, 0, 0, 4, 0, 0, 0, 0, 0];
        let go_away_for_http_1_1 = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 13];
        stream.write_all(&[settings.as_slice(), &go_away_for_http_1_1].concat()).ok();
        stream.read_to_end(&mut Vec::new()).ok();
    });
    assert_eq!(fetch(&url, &authority.trusting("intermediate.pem")).await, Ok(feed()));
}

#[tokio::test]
async fn a_hang_up_during_the_handshake_is_ours_from_a_server_that_has_never_answered() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/tu", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.accept().and_then(|(mut stream, _)| stream.read(&mut [0])));
    assert_eq!(failure(&url, "").await.kind, FailureKind::OurTls);
    let closed = format!("https://127.0.0.1:{}/tu", server::free_port());
    assert_eq!(failure(&closed, "").await.kind, FailureKind::Connection);
}
