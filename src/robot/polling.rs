//! What all pollers share: the network, the health of its hosts, and the bounds on work.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::looks::Looks;
use super::priority_semaphore::PrioritySemaphore;
use super::schedules::SharedDownload;
use super::sharing::Sharing;
use super::term::Term;
use super::witness::Witnesses;
use super::writer::Writer;
use crate::fetch::{Fetcher, Patience, Session};
use crate::model::text::span;
use crate::model::{Feed, Poll, cores, lock};
use crate::replay::Recorder;
use crate::watch::Hosts;

const LONG_PAUSE: Duration = Duration::from_mins(5);

pub(super) struct Polling {
    pub term: Arc<Term>,
    pub writer: Writer,
    pub fetcher: Fetcher,
    pub polls: Sharing<Session, Poll>,
    pub downloads: Sharing<(), SharedDownload>,
    pub hosts: Mutex<Hosts>,
    pub looks: Looks,
    witnesses: Witnesses,
    pub recorder: Option<Recorder>,
    /// Bounds the polls being judged at once, and with them the threads.
    pub judging: Semaphore,
    pub downloading: PrioritySemaphore,
    pub loading: PrioritySemaphore,
}

impl Polling {
    pub fn new(term: Arc<Term>) -> Self {
        Self {
            writer: Writer::default(),
            fetcher: Fetcher::new(&term.robot.setup().config, Patience::Robot),
            polls: Sharing::default(),
            downloads: Sharing::default(),
            hosts: Mutex::default(),
            looks: Looks::default(),
            witnesses: Witnesses::default(),
            recorder: term.robot.options.record.clone().map(Recorder::new),
            judging: Semaphore::new(cores() * 2),
            downloading: PrioritySemaphore::new(16),
            // One core stays free for polls.
            loading: PrioritySemaphore::new((cores() - 1).clamp(1, 4)),
            term,
        }
    }

    /// A poll that gets no answer comes with the word of a witness, unless another host has just given that.
    pub async fn poll(&self, feed: &Feed, session: &mut Session) -> Poll {
        let mut poll = self.fetcher.poll(feed, session).await;
        let is_silent = poll.outcome.as_ref().is_err_and(|failure| failure.kind.is_silence());
        if is_silent && !lock(&self.hosts).has_witness_for(feed, poll.at) {
            let robot = &self.term.robot;
            let is_healthy = robot.problem().is_none();
            poll.witness =
                self.witnesses.ask(&robot.setup().config, feed.source.is_private(), is_healthy).await;
        }
        self.tell_of_long_pause(feed);
        poll
    }

    /// An incident would take three polls to say so.
    pub fn tell_of_long_pause(&self, feed: &Feed) {
        let pause = self.fetcher.pause_left(feed);
        if pause > LONG_PAUSE {
            let detail = format!(
                "After an HTTP 429 it asks us to wait {}. Until then, nothing with the same key is watched. \
                 Add the host to `rate_limits`, or lengthen `interval`.",
                span(pause)
            );
            let host = feed.source.host().filter(|_| !feed.source.shown.starts_with("${"));
            let server =
                host.map_or_else(|| feed.source.shown.clone(), |host| feed.source.secrets.redact(&host));
            self.term.robot.own_failure(&format!("The server {server} has paused us"), detail);
        }
    }
}
