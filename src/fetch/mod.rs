//! HTTP and files. Every attempt ends in a named outcome, with no secret in its text.

mod client;
mod coding;
mod failure;
mod proxy;
mod redirect;
mod request;
mod schedule;
mod spool;
mod throttle;
mod tls;
mod transfer;

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

pub use failure::disk_failure;
use redirect::Journey;
use request::Request;
pub use schedule::{ScheduleFile, scratch_file};
use spool::Spool;
pub use throttle::{Patience, holding};
use transfer::Answer;

use crate::config::Config;
use crate::model::memory::{BUDGET, Kept};
use crate::model::text::span;
use crate::model::{Failure, FailureKind, Feed, Place, Poll, Time, Validators, limits};

const PROTOBUF: &str =
    "application/x-protobuf, application/protobuf, application/octet-stream;q=0.9, */*;q=0.1";
const ZIP: &str = "application/zip, application/octet-stream;q=0.9, */*;q=0.1";

pub struct Fetcher {
    clients: client::Clients,
    proxies: proxy::Proxies,
    throttle: throttle::Throttle,
    /// Takes the responses that memory has no room for.
    overflow: PathBuf,
}

/// How one request went.
struct Attempt {
    answer: Result<Answer, Failure>,
    took: Duration,
    queued: Duration,
}

/// A body that the server can answer 304 about.
struct KeptBody {
    validators: Validators,
    body: Bytes,
    _room: Kept,
}

/// What one feed's polls carry over to the next.
#[derive(Default)]
pub struct Session {
    cached: Option<KeptBody>,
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
        let fetcher = Self {
            clients: client::Clients::default(),
            proxies: proxy::Proxies::of_system(),
            throttle: throttle::Throttle::new(patience),
            overflow: match patience {
                Patience::Robot => config.data_dir.clone(),
                Patience::OneOff => std::env::temp_dir(),
            },
        };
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
            Place::Path(path) => return Poll::instant(Time::now(), self.read_file(path).await),
            Place::Withheld(reason) => {
                return Poll::instant(Time::now(), Err(FailureKind::Withheld.because(reason.to_string())));
            }
        };
        let request = Request {
            feed,
            url,
            accept: PROTOBUF,
            validators: session.cached.as_ref().map(|kept| &kept.validators),
            bypasses_caches: false,
            timeout: feed.settings.timeout,

            progress: &|_, _| {},
        };
        let mut body = self.spool();
        let Attempt { answer, took, queued } = self.get(&request, session.was_slow, &mut body).await;
        session.was_slow = took >= throttle::PATIENCE;
        session.queued = queued;
        let (at, server_time) = (Time::now(), answer.as_ref().ok().and_then(|answer| answer.server_time));
        let outcome = match answer {
            Ok(answer) => self.take_in(feed, answer, body, session).await,
            Err(failure) => Err(failure),
        };
        Poll { at, took, server_time, witness: None, outcome }
    }

    /// How much longer a 429 keeps us from asking for this feed.
    pub fn pause_left(&self, feed: &Feed) -> Duration {
        feed.source.url().map_or(Duration::ZERO, |url| self.throttle.pause_left(feed, url))
    }

    fn spool(&self) -> Spool {
        Spool::new(&self.overflow, limits::RESPONSE_BYTES)
    }

    /// Comes after the deadline: waiting for memory is not the server's fault.
    async fn take_in(
        &self,
        feed: &Feed,
        answer: Answer,
        mut body: Spool,
        session: &mut Session,
    ) -> Result<Bytes, Failure> {
        if let (None, Some(kept)) = (&answer.validators, &session.cached) {
            return Ok(kept.body.clone());
        }
        session.cached = None;
        if !answer.codings.is_empty() {
            body = body.decode(answer.codings, self.spool()).await?;
        }
        let body = body.into_bytes().await?;
        if feed.source.has_key() && failure::is_sign_in_page(&body, answer.moved_to.as_ref()) {
            return Err(FailureKind::Denied
                .because("the server sends us to a sign-in page, so our key has probably lapsed"));
        }
        if let Some(validators) = answer.validators.filter(|it| it.address.is_some())
            && let Some(room) = BUDGET.keep(body.len() as u64)
        {
            session.cached = Some(KeptBody { validators, body: body.clone(), _room: room });
        }
        Ok(body)
    }

    /// Waiting for a turn is not the server's fault, so the deadline starts after it.
    async fn get(&self, request: &Request<'_>, is_slow: bool, body: &mut Spool) -> Attempt {
        if let Err(failure) = self.throttle.wait_for_allowance(request.feed, request.url).await {
            return Attempt { answer: Err(failure), took: Duration::ZERO, queued: Duration::ZERO };
        }
        let arrived = Instant::now();
        let place = self.throttle.take_place(request.url, is_slow).await;
        let (source, started) = (&request.feed.source, Instant::now());
        let mut journey = Journey::new(source, request.url, &self.proxies);
        let transfer = tokio::time::timeout(request.timeout, self.transfer(request, &mut journey, body));
        let answer = throttle::holding(place, throttle::PATIENCE, transfer).await.unwrap_or_else(|_| {
            Err(FailureKind::Timeout
                .because(format!("timeout: no complete response within {}", span(request.timeout))))
        });
        if answer.as_ref().is_err_and(|failure| failure.kind.is_silence()) {
            self.clients.stop_reusing(&journey.url);
        }
        Attempt {
            answer: answer
                .map_err(|failure| failure.kind.because(source.secrets.clean(&failure.detail, 400))),
            took: started.elapsed(),
            queued: started - arrived,
        }
    }

    async fn read_file(&self, path: &Path) -> Result<Bytes, Failure> {
        let unreadable = |error| FailureKind::Local.because(format!("cannot read the file: {error}"));
        let mut file = tokio::fs::File::open(path).await.map_err(unreadable)?;
        let (length, mut body) = (file.metadata().await.map_err(unreadable)?.len(), self.spool());
        body.reserve(length)?;
        let mut chunk = Vec::with_capacity(length.clamp(4096, 1 << 20) as usize);
        while tokio::io::AsyncReadExt::read_buf(&mut file, &mut chunk).await.map_err(unreadable)? > 0 {
            body.push(&chunk)?;
            chunk.clear();
        }
        body.into_bytes().await
    }
}
