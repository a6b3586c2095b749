//! Naming what went wrong with a request.

use std::error::Error;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};

use url::Url;

use super::client::LookupError;
use crate::model::sniff::{Format, sniff};
use crate::model::text::lossy;
use crate::model::{Failure, FailureKind, Time, limits};

pub(super) fn too_large(limit: u64) -> Failure {
    FailureKind::TooLarge.because(format!(
        "the response is larger than {}, which is feedwatch's limit",
        limits::mebibytes(limit)
    ))
}

pub(super) fn of_status(status: StatusCode, has_key: bool, excerpt: &str) -> Failure {
    let kind = match status.as_u16() {
        401 | 403 => FailureKind::Denied,
        400 if has_key => FailureKind::Denied,
        429 => FailureKind::RateLimited,
        407 => FailureKind::Local,
        code => FailureKind::Status(code),
    };
    kind.because(format!(
        "the server answers HTTP {status}{}{excerpt}",
        if excerpt.is_empty() { "" } else { ": " }
    ))
}

/// A firewall that takes us for a bot says so in a header, whatever status it gives.
pub(super) fn of_challenge(headers: &HeaderMap) -> Option<Failure> {
    let name = ["cf-mitigated", "x-amzn-waf-action"].into_iter().find(|name| headers.contains_key(*name))?;
    Some(
        FailureKind::Denied.because(format!(
            "the server's firewall takes us for a bot, and answers with a challenge ({name})"
        )),
    )
}

/// A page that asks for a password, or one that a redirect to a place for signing in has led to.
pub(super) fn is_sign_in_page(body: &[u8], moved_to: Option<&Url>) -> bool {
    if !matches!(sniff(body), Some(Format::Html | Format::Xml)) {
        return false;
    }
    let page = lossy(&body[..body.len().min(1 << 18)]).to_lowercase().replace(['"', '\''], "");
    let names_it = |text: &str| {
        ["login", "log in", "logon", "signin", "sign in", "sign-in", "sso", "auth"]
            .iter()
            .any(|word| text.contains(word))
    };
    let title = page.split_once("<title>").and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default();
    page.contains("type=password")
        || moved_to.is_some_and(|url| {
            names_it(&url[url::Position::BeforeHost..url::Position::AfterPath].to_lowercase())
                || names_it(title)
        })
}

pub fn disk_failure(error: std::io::Error) -> Failure {
    FailureKind::Local.because(format!("cannot store the download on disk: {error}"))
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(error as &dyn Error), |error| (*error).source())
}

fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

/// Whether HTTP/2 itself went wrong, as with HTTP_1_1_REQUIRED, and not the connection under it.
pub(super) fn is_about_http2(error: &reqwest::Error) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref::<h2::Error>()).any(|error| !error.is_io())
}

/// These two errors are private to their libraries.
pub(super) fn is_refused_tunnel(error: &reqwest::Error) -> bool {
    root_cause(error).ends_with("tunnel error: unsuccessful")
}

/// The connection was made, and then ended before TLS was set up.
pub(super) fn is_broken_handshake(error: &reqwest::Error) -> bool {
    let root = root_cause(error).to_lowercase();
    let is_before_tls = causes(error)
        .any(|cause| ["tcp connect", "tunnel"].iter().any(|it| cause.to_string().starts_with(it)));
    error.is_connect()
        && error.proxy_url().is_none()
        && !is_before_tls
        && (root.contains("handshake eof") || root.contains("connection reset"))
}

pub(super) fn lacks_close_notify(error: &reqwest::Error) -> bool {
    root_cause(error).contains("close_notify")
}

pub(super) fn of_error(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let root = root_cause(&error);
    let has_run_out = |error: &std::io::Error| {
        error.kind() == std::io::ErrorKind::OutOfMemory
            || (cfg!(unix) && matches!(error.raw_os_error(), Some(23 | 24)))
    };
    if causes(&error).filter_map(|cause| cause.downcast_ref()).any(has_run_out) || error.is_builder() {
        return FailureKind::Local.because(format!("we could not make the request: {root}"));
    } else if root.contains("proxy authorization required") {
        return FailureKind::Local.because("our proxy asks for a password");
    } else if error.proxy_url().is_some() {
        return FailureKind::Local.because(format!("we cannot connect through our proxy: {root}"));
    } else if causes(&error).filter_map(|cause| cause.downcast_ref()).any(hyper::Error::is_parse)
        || ["Invalid chunk", "Invalid trailer"].iter().any(|it| root.starts_with(it))
    {
        return FailureKind::Local.because(format!(
            "feedwatch cannot read the server's HTTP, though other clients may; try it with `curl -i` ({root})"
        ));
    }
    match causes(&error).find_map(|cause| cause.downcast_ref::<LookupError>()) {
        Some(LookupError::Private) => {
            FailureKind::Local.because("refused: the name leads to a private address")
        }
        Some(failed) => FailureKind::Dns.because(failed.to_string()),
        None if error.is_decode() || error.is_body() => {
            FailureKind::Connection.because(format!("the connection broke: {root}"))
        }
        None => super::tls::failure(&root)
            .unwrap_or_else(|| FailureKind::Connection.because(format!("the connection failed: {root}"))),
    }
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &reqwest::header::HeaderName) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

pub(super) fn http_date(text: &str) -> Option<Time> {
    httpdate::parse_http_date(text).ok().map(Time::from)
}

/// Retry-After is a number of seconds or a date, which is by the server's clock (RFC 9110, 10.2.3).
pub(super) fn retry_after(headers: &HeaderMap, now: Time) -> Option<Duration> {
    let value = header(headers, &RETRY_AFTER)?;
    let their_now = header(headers, &DATE).and_then(http_date).unwrap_or(now);
    let wait =
        value.parse().map(Duration::from_secs).ok().or_else(|| Some(http_date(value)?.since(their_now)))?;
    Some(wait.min(Duration::from_hours(24)))
}
