//! One GET, through its redirects, to the end of its body.

use std::time::Duration;

use itertools::Itertools;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Response, StatusCode};
use tokio::io::AsyncWriteExt;
use url::Url;

use super::client::Purpose;
use super::failure::{self, header};
use super::{Fetcher, redirect};
use crate::model::address::{is_loopback_host, is_private};
use crate::model::sniff::{Format, sniff};
use crate::model::text::lossy;
use crate::model::{Failure, FailureKind, Feed, Source, Time, Validators, limits};

pub(super) struct Request<'a> {
    pub feed: &'a Feed,
    pub url: &'a Url,
    pub accept: &'static str,
    pub validators: Option<&'a Validators>,
    pub bypasses_caches: bool,
    pub timeout: Duration,
    /// After decompression.
    pub limit: u64,
    /// Told the bytes so far, and the total if that is known.
    pub progress: &'a (dyn Fn(u64, Option<u64>) + Sync),
}

pub(super) enum Sink<'a> {
    Memory(&'a mut Vec<u8>),
    File(&'a mut tokio::fs::File),
}

pub(super) struct Answer {
    /// Absent after a 304.
    pub validators: Option<Validators>,
    pub server_time: Option<Time>,
    /// Where redirects led, if any did.
    pub moved_to: Option<Url>,
}

impl Request<'_> {
    fn headers(&self, with_keys: bool) -> HeaderMap {
        let validators = self.validators.cloned().unwrap_or_default();
        let own = [
            ("accept", Some(self.accept)),
            ("if-none-match", validators.etag.as_deref()),
            ("if-modified-since", validators.last_modified.as_deref()),
            ("cache-control", self.bypasses_caches.then_some("no-cache")),
        ];
        let configured =
            self.feed.source.headers.iter().filter(|(name, _)| with_keys || Source::is_public_header(name));
        let mut headers = HeaderMap::new();
        for (name, value) in own
            .into_iter()
            .chain(configured.map(|(name, value)| (name.as_str(), Some(value.expose().as_str()))))
        {
            if let (Ok(name), Some(Ok(value))) =
                (HeaderName::try_from(name), value.map(HeaderValue::try_from))
            {
                headers.insert(name, value);
            }
        }
        headers
    }
}

impl Fetcher {
    pub(super) async fn transfer(
        &self,
        request: &Request<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<Answer, Failure> {
        let source = &request.feed.source;
        let mut response = self.respond(request).await?;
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
        let moved_to = Some(response.url())
            .filter(|url| url.path() != request.url.path() || url.host() != request.url.host())
            .cloned();
        // A cache keeps the Date of what it stored, and adds how long ago that was (RFC 9111, 5.1).
        let age =
            Duration::from_secs(header(headers, &header::AGE).and_then(|age| age.parse().ok()).unwrap_or(0));
        let (date, now) = (header(headers, &header::DATE).and_then(failure::http_date), Time::now());
        let server_time = date.and_then(|date| {
            [date, date + age].into_iter().min_by_key(|time| (time.millis() - now.millis()).abs())
        });
        let was_conditional = request.validators.is_some_and(|it| *it != Validators::default());
        if status == StatusCode::NOT_MODIFIED && was_conditional {
            return Ok(Answer { validators: None, server_time, moved_to });
        } else if !status.is_success() {
            return Err(failure::of_status(status, source.has_key(), &excerpt(&mut response, source).await));
        }
        // These are stored, so one that echoes a secret is dropped.
        let validator =
            |name| header(headers, name).filter(|value| !source.secrets.finds(value)).map(str::to_owned);
        let validators =
            Validators { etag: validator(&header::ETAG), last_modified: validator(&header::LAST_MODIFIED) };
        read_body(response, request, sink).await?;
        Ok(Answer { validators: Some(validators), server_time, moved_to })
    }

    async fn respond(&self, request: &Request<'_>) -> Result<Response, Failure> {
        let source = &request.feed.source;
        let (mut url, mut public_only) = (request.url.clone(), source.public_only);
        for _ in 0..=limits::REDIRECTS {
            let purpose =
                Purpose { ca_file: source.ca_file.clone(), public_only, loopback: is_loopback_host(&url) };
            let headers = request.headers(redirect::may_see_keys(request.url, &url));
            let response = self
                .clients
                .get(purpose)?
                .get(url.clone())
                .headers(headers)
                .send()
                .await
                .map_err(failure::of_error)?;
            let location = response
                .headers()
                .get(header::LOCATION)
                .filter(|_| matches!(response.status().as_u16(), 301..=303 | 307 | 308));
            let Some(location) = location else { return Ok(response) };
            public_only |= response.remote_addr().is_some_and(|address| !is_private(address.ip()));
            url = redirect::follow(
                request.url,
                &url,
                &lossy(location.as_bytes()),
                public_only,
                &source.secrets,
            )?;
            // The hop cannot wait within the deadline, but later requests make up for it.
            self.throttle.book(&url);
        }
        Err(FailureKind::Redirect
            .because(format!("redirect loop: still redirected after {} hops", limits::REDIRECTS)))
    }
}

async fn read_body(
    mut response: Response,
    request: &Request<'_>,
    sink: &mut Sink<'_>,
) -> Result<(), Failure> {
    let disk_failure =
        |error| FailureKind::Local.because(format!("cannot write the download to disk: {error}"));
    let announced = response.content_length();
    if announced > Some(request.limit) {
        return Err(failure::too_large(request.limit));
    }
    if let Sink::Memory(body) = sink {
        body.reserve(announced.unwrap_or(0).min(8 << 20) as usize);
    }
    let mut received = 0;
    while let Some(chunk) = response.chunk().await.map_err(failure::of_error)? {
        received += chunk.len() as u64;
        match sink {
            _ if received > request.limit => return Err(failure::too_large(request.limit)),
            Sink::Memory(body) => body.extend_from_slice(&chunk),
            Sink::File(file) => file.write_all(&chunk).await.map_err(disk_failure)?,
        }
        (request.progress)(received, announced);
    }
    match sink {
        Sink::File(file) => file.flush().await.map_err(disk_failure),
        Sink::Memory(_) => Ok(()),
    }
}

/// The start of an error's body, if it is short text that comes promptly. Only a whole body is used,
/// since half a secret would not be recognised.
async fn excerpt(response: &mut Response, source: &Source) -> String {
    let whole = async {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.ok()? {
            body.extend_from_slice(&chunk);
            (body.len() <= 4096).then_some(())?;
        }
        Some(body)
    };
    let body = tokio::time::timeout(Duration::from_millis(250), whole).await.ok().flatten();
    let text = body
        .filter(|body| matches!(sniff(body), Some(Format::Text | Format::Json | Format::Xml)))
        .unwrap_or_default();
    source.secrets.clean(&lossy(&text).split_whitespace().join(" "), 120)
}
