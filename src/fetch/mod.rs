//! HTTP and files. Every attempt ends in a named outcome, with no secret in its text.

mod client;
mod failure;
mod redirect;
mod schedule;
mod throttle;
mod transfer;

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::AsyncReadExt;
use tokio::time::Instant;

pub use schedule::{ScheduleFile, disk_failure, scratch_file};
pub use throttle::{Patience, holding};
use transfer::{Answer, Request, Sink};

use crate::config::Config;
use crate::model::{Failure, FailureKind, Feed, Place, Poll, Time, Validators, limits};

const PROTOBUF: &str =
    "application/x-protobuf, application/protobuf, application/octet-stream;q=0.9, */*;q=0.1";
const ZIP: &str = "application/zip, application/octet-stream;q=0.9, */*;q=0.1";

pub struct Fetcher {
    clients: client::Clients,
    throttle: throttle::Throttle,
}

/// What one feed's polls carry over to the next.
#[derive(Default)]
pub struct Session {
    /// The last body, kept only if the server can answer 304 about it.
    cached: Option<(Validators, Bytes)>,
    pub was_slow: bool,
    /// How long the last poll waited for a place among the requests to its origin.
    pub queued: Duration,
}

impl Session {
    /// Makes the next request unconditional, so that a server's wrong 304 cannot pass for a frozen feed.
    pub fn forget_body(&mut self) {
        self.cached = None;
    }
}

impl Fetcher {
    pub fn new(config: &Config, patience: Patience) -> Self {
        let fetcher =
            Self { clients: client::Clients::default(), throttle: throttle::Throttle::new(patience) };
        fetcher.configure(config);
        fetcher
    }

    pub fn configure(&self, config: &Config) {
        self.clients.reset(&config.user_agent);
        self.throttle.set_limits(config.rate_limits.clone());
    }

    pub async fn poll(&self, feed: &Feed, session: &mut Session) -> Poll {
        let url = match &feed.source.place {
            Place::Url(url) => url.expose(),
            Place::Path(path) => return Poll::instant(Time::now(), read_file(path).await),
            Place::Withheld(reason) => {
                return Poll::instant(Time::now(), Err(FailureKind::Withheld.because(reason.to_string())));
            }
        };
        let request = Request {
            feed,
            url,
            accept: PROTOBUF,
            validators: session.cached.as_ref().map(|(validators, _)| validators),
            bypasses_caches: false,
            timeout: feed.settings.timeout,
            limit: limits::RESPONSE_BYTES,
            progress: &|_, _| {},
        };
        let mut body = Vec::new();
        let (answer, took, queued) = self.get(&request, session.was_slow, &mut Sink::Memory(&mut body)).await;
        session.was_slow = took >= throttle::PATIENCE;
        session.queued = queued;
        let server_time = answer.as_ref().ok().and_then(|answer| answer.server_time);
        let answer = answer.and_then(|answer| {
            match feed.source.has_key() && failure::is_sign_in_page(&body, answer.moved_to.as_ref()) {
                true => Err(FailureKind::Denied
                    .because("the server sends us to a sign-in page, so our key has probably lapsed")),
                false => Ok(answer),
            }
        });
        let outcome = answer.map(|answer| match (answer.validators, &session.cached) {
            (None, Some((_, cached))) => cached.clone(),
            (validators, _) => {
                body.shrink_to_fit();
                let body = Bytes::from(body);
                session.cached =
                    validators.filter(|it| *it != Validators::default()).map(|it| (it, body.clone()));
                body
            }
        });
        Poll { at: Time::now(), took, server_time, witness: None, outcome }
    }

    /// Also says how long the transfer took, and how long it queued. Waiting is not the server's fault,
    /// so the deadline starts after it.
    async fn get(
        &self,
        request: &Request<'_>,
        is_slow: bool,
        sink: &mut Sink<'_>,
    ) -> (Result<Answer, Failure>, Duration, Duration) {
        if let Err(failure) = self.throttle.wait_for_allowance(request.feed, request.url).await {
            return (Err(failure), Duration::ZERO, Duration::ZERO);
        }
        let arrived = Instant::now();
        let place = self.throttle.take_place(request.url, is_slow).await;
        let started = Instant::now();
        let transfer = tokio::time::timeout(request.timeout, self.transfer(request, sink));
        let result = throttle::holding(place, throttle::PATIENCE, transfer).await.unwrap_or_else(|_| {
            Err(FailureKind::Timeout.because(format!(
                "timeout: no complete response within {}",
                crate::model::text::span(request.timeout)
            )))
        });
        let secrets = &request.feed.source.secrets;
        let result = result.map_err(|failure| failure.kind.because(secrets.clean(&failure.detail, 400)));
        (result, started.elapsed(), started - arrived)
    }
}

async fn read_file(path: &Path) -> Result<Bytes, Failure> {
    let read = async {
        let file = tokio::fs::File::open(path).await?;
        let mut body =
            Vec::with_capacity(file.metadata().await?.len().min(limits::RESPONSE_BYTES) as usize + 1);
        file.take(limits::RESPONSE_BYTES + 1).read_to_end(&mut body).await.map(|_| body)
    };
    match read.await {
        Ok(body) if body.len() as u64 > limits::RESPONSE_BYTES => {
            Err(failure::too_large(limits::RESPONSE_BYTES))
        }
        Ok(body) => Ok(body.into()),
        Err(error) => Err(FailureKind::Local.because(format!("cannot read the file: {error}"))),
    }
}
