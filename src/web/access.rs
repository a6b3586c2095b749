//! Who may see the dashboard: this machine alone, or whoever has the password. A read token opens only the API.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use url::{Host, Url};

use super::guesses::Guesses;
use crate::config::Web;
use crate::model::Secret;
use crate::robot::Robot;

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The password from Basic (with any user name) or Bearer credentials.
fn offered_password(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, credentials) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(credentials.trim().into());
    }
    let pair = base64::prelude::BASE64_STANDARD
        .decode(credentials.trim())
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(pair.splitn(2, |byte| *byte == b':').nth(1)?.to_vec())
}

/// A page from elsewhere can point its own name at 127.0.0.1, but cannot change the Host that it sends.
fn is_addressed_to_loopback(headers: &HeaderMap) -> bool {
    let url = text(headers, header::HOST).and_then(|host| Url::parse(&format!("http://{host}")).ok());
    match url.as_ref().and_then(Url::host) {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

/// Browsers say where a POST comes from. A program that says nothing is no browser, and has no cookie to abuse.
fn is_cross_site(headers: &HeaderMap, web: &Web) -> bool {
    let is_ours = |origin: &str| {
        let is_public = web
            .public_url
            .as_deref()
            .and_then(|url| Url::parse(url).ok())
            .is_some_and(|url| url.origin().ascii_serialization() == origin);
        is_public
            || origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(headers, header::HOST))
    };
    match text(headers, "sec-fetch-site") {
        Some(site) => !matches!(site, "same-origin" | "none"),
        None => headers.contains_key(header::ORIGIN) && !text(headers, header::ORIGIN).is_some_and(is_ours),
    }
}

fn is_reading(request: &Request) -> bool {
    let path = request.uri().path();
    request.method().is_safe() && (path.starts_with("/api/v1/") || path == "/metrics")
}

fn challenge() -> Response {
    let scheme = [(header::WWW_AUTHENTICATE, r#"Basic realm="feedwatch", charset="UTF-8""#)];
    (StatusCode::UNAUTHORIZED, scheme, "This needs the password in `web.password`, with any user name.\n")
        .into_response()
}

pub(super) async fn guard(
    State((robot, guesses)): State<(Arc<Robot>, Arc<Guesses>)>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let (setup, headers) = (robot.setup(), &request.headers().clone());
    let web = &setup.config.web;
    let refuse = |reason: &'static str| (StatusCode::FORBIDDEN, reason).into_response();
    let offered = offered_password(headers);
    // Digests have one length, so the comparison gives nothing away.
    let is_offered = |secret: &Secret| {
        offered.as_ref().is_some_and(|it| Sha256::digest(it).ct_eq(&Sha256::digest(secret.expose())).into())
    };
    let (is_reader, knows_password) =
        (web.read_tokens.iter().any(is_offered), web.password.iter().any(is_offered));
    let can_be_guessed = web.password.is_some() || !web.read_tokens.is_empty();
    if offered.is_some()
        && can_be_guessed
        && guesses.answer(client.ip(), is_reader || knows_password).await.is_err()
    {
        let advice = "Too many wrong passwords have come from this address. Try again shortly.\n";
        return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "10")], advice).into_response();
    }
    match &web.password {
        _ if is_reader && is_reading(&request) => {}
        _ if is_reader => return refuse("A read token may only GET /api/v1 and /metrics.\n"),
        Some(_) if knows_password => {}
        Some(_) => return challenge(),
        None if web.is_exposed() => {
            return refuse("Set `web.password` in feeds.yaml to use the dashboard on this address.\n");
        }
        None if !is_addressed_to_loopback(headers) => {
            return refuse("Without `web.password`, the dashboard answers only to localhost.\n");
        }
        None => {}
    }
    if !request.method().is_safe() && is_cross_site(headers, web) {
        return refuse("Requests from other sites are refused.\n");
    }
    next.run(request).await
}

pub(super) async fn harden(mut response: Response) -> Response {
    let defaults = [
        ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
        ("x-content-type-options", "nosniff"),
        // Tokens are in the address.
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
        ("x-robots-tag", "noindex"),
    ];
    for (name, value) in defaults {
        response
            .headers_mut()
            .entry(HeaderName::from_static(name))
            .or_insert(HeaderValue::from_static(value));
    }
    response
}
