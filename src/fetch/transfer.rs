//! One GET, through its redirects, to the end of its body.

use std::time::Duration;

use reqwest::header;
use reqwest::{Response, StatusCode};
use url::Url;

use super::Fetcher;
use super::coding::{self, Coding};
use super::failure::{self, header};
use super::redirect::Journey;
use super::request::{Request, validated_address};
use super::spool::Spool;
use crate::model::sniff::{Format, sniff};
use crate::model::text::lossy;
use crate::model::{Failure, FailureKind, Source, Time, Validators, limits};

pub(super) struct Answer {
    /// Absent after a 304.
    pub validators: Option<Validators>,
    /// What the body is still compressed with.
    pub codings: Vec<Coding>,
    pub server_time: Option<Time>,
    /// Where redirects led, if any did.
    pub moved_to: Option<Url>,
}

impl Fetcher {
    pub(super) async fn transfer(
        &self,
        request: &Request<'_>,
        journey: &mut Journey<'_>,
        body: &mut Spool,
    ) -> Result<Answer, Failure> {
        let source = &request.feed.source;
        let mut response = self.respond(request, journey).await?;
        let (status, headers) = (response.status(), response.headers());
        if let Some(failure) = failure::of_challenge(headers) {
            return Err(failure);
        }
        match failure::retry_after(headers, Time::now()) {
            Some(wait) if status == StatusCode::TOO_MANY_REQUESTS => {
                self.throttle.pause_key(request.feed, request.url, wait)
            }
            // A server that is down may name any time; we must still see that it is, and see it come back.
            Some(wait) if !status.is_success() => {
                self.throttle.pause_feed(request.feed, wait.min(request.feed.settings.interval))
            }
            _ => {}
        }
        let url = &journey.url;
        let has_moved = url.path() != request.url.path() || url.host() != request.url.host();
        let mut answer = Answer {
            validators: None,
            codings: Vec::new(),
            server_time: server_time(headers, Time::now()),
            moved_to: has_moved.then(|| url.clone()),
        };
        if status == StatusCode::NOT_MODIFIED && request.validators_for(url).is_some() {
            return Ok(answer);
        } else if !status.is_success() {
            return Err(failure::of_status(status, source.has_key(), &excerpt(&mut response, source).await));
        }
        // These are stored, so one that echoes a secret is dropped.
        let validator =
            |name| header(headers, name).filter(|value| !source.secrets.finds(value)).map(str::to_owned);
        let (etag, last_modified) = (validator(&header::ETAG), validator(&header::LAST_MODIFIED));
        let address = (etag.is_some() || last_modified.is_some()).then(|| validated_address(url));
        answer.validators = Some(Validators { etag, last_modified, address });
        answer.codings = coding::codings(headers)?;
        read_body(response, request, body).await?;
        Ok(answer)
    }

    async fn respond(&self, request: &Request<'_>, journey: &mut Journey<'_>) -> Result<Response, Failure> {
        for _ in 0..=limits::REDIRECTS {
            let response = self.send(request, journey).await?;
            let is_redirect = matches!(response.status().as_u16(), 300..=303 | 307 | 308);
            let location = if is_redirect { response.headers().get(header::LOCATION) } else { None };
            let Some(location) = location else { return Ok(response) };
            journey.go_on(&response, &lossy(location.as_bytes())).await?;
            // The hop cannot wait within the deadline, but later requests make up for it.
            self.throttle.book(&journey.url);
        }
        Err(FailureKind::Redirect
            .because(format!("redirect loop: still redirected after {} hops", limits::REDIRECTS)))
    }

    /// One hop. Where HTTP/2 goes wrong, HTTP/1.1 is tried, as browsers do.
    async fn send(&self, request: &Request<'_>, journey: &Journey<'_>) -> Result<Response, Failure> {
        let (url, route) = (&journey.url, journey.route());
        let attempt = |may_offer_http2| {
            let client = self.clients.get(&route, url, may_offer_http2)?;
            Ok::<_, Failure>(client.get(url.clone()).headers(request.headers(journey)).send())
        };
        let error = match attempt(true)?.await {
            Ok(response) => {
                self.clients.note_answer(url);
                return Ok(response);
            }
            Err(error) => error,
        };
        if failure::is_about_http2(&error)
            && let Ok(response) = attempt(false)?.await
        {
            self.clients.stop_offering_http2(url);
            return Ok(response);
        }
        match journey.proxy() {
            Some(proxy) if failure::is_refused_tunnel(&error) => {
                Err(super::proxy::refused_tunnel(&proxy, url).await)
            }
            _ if failure::is_broken_handshake(&error) && !self.clients.has_answered(url) => {
                Err(super::tls::broken_handshake())
            }
            _ => Err(failure::of_error(error)),
        }
    }
}

/// A cache keeps the Date of what it stored, and adds how long ago that was (RFC 9111, 5.1).
fn server_time(headers: &header::HeaderMap, now: Time) -> Option<Time> {
    let age = header(headers, &header::AGE).and_then(|age| age.parse().ok()).unwrap_or(0);
    let date = failure::http_date(header(headers, &header::DATE)?)?;
    [date, date + Duration::from_secs(age)]
        .into_iter()
        .min_by_key(|time| (time.millis() - now.millis()).abs())
}

async fn read_body(mut response: Response, request: &Request<'_>, body: &mut Spool) -> Result<(), Failure> {
    let announced = response.content_length();
    let ends_at_close = announced.is_none()
        && response.version() < reqwest::Version::HTTP_2
        && !response.headers().contains_key(header::TRANSFER_ENCODING);
    body.reserve(announced.unwrap_or(0))?;
    loop {
        match response.chunk().await {
            Ok(Some(chunk)) => body.push(&chunk)?,
            Ok(None) => return Ok(()),
            // Many servers just hang up. A body that was cut short fails later, as a zip or as a message.
            Err(error) if ends_at_close && failure::lacks_close_notify(&error) => return Ok(()),
            Err(error) => return Err(failure::of_error(error)),
        }
        (request.progress)(body.length(), announced);
    }
}

/// The start of an error's body, if it is short text that comes promptly. Only a whole body is used,
/// since half a secret would not be recognised.
async fn excerpt(response: &mut Response, source: &Source) -> String {
    const LONGEST: usize = 4096;
    let whole = async {
        let (codings, mut body) = (coding::codings(response.headers()).ok()?, Vec::new());
        while let Some(chunk) = response.chunk().await.ok()? {
            body.extend_from_slice(&chunk);
            if body.len() > LONGEST {
                return None;
            }
        }
        let mut text = Vec::new();
        let decoder = coding::decoded(&codings, body.as_slice()).ok()?;
        std::io::copy(&mut std::io::Read::take(decoder, LONGEST as u64 + 1), &mut text).ok()?;
        (text.len() <= LONGEST).then_some(text)
    };
    let body = tokio::time::timeout(Duration::from_millis(250), whole).await.ok().flatten();
    let text = body
        .filter(|body| matches!(sniff(body), Some(Format::Text | Format::Json | Format::Xml)))
        .unwrap_or_default();
    source.secrets.excerpt(&text, 120)
}
