//! The health of all hosts together, which tells our own network and clock from an agency's.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::model::{Agency, Feed, FeedId, FeedKind, Poll, Time};
use crate::realtime::header_time;

/// Failures that begin within this long of each other began together.
const TOGETHER: Duration = Duration::from_mins(5);
/// Clocks within this many seconds of each other agree.
const CLOCK_SLACK: i64 = 120;

/// What the other hosts say about one poll.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Surroundings {
    /// This host began to fail together with many others.
    pub network_down: bool,
    pub many_hosts_failing: bool,
    /// How far other clocks are ahead of ours, when ours seems to be the wrong one.
    pub clock_error: Option<i64>,
}

#[derive(Default)]
pub struct Hosts {
    hosts: HashMap<String, Host>,
    failing: usize,
    /// Judging as of some other time, when no server's clock will agree.
    ignores_clocks: bool,
}

#[derive(Default)]
struct Host {
    feeds: usize,
    /// The feeds that have failed since anything last came from this host, and when the first did.
    failed: HashSet<FeedId>,
    failing_since: Time,
    /// Feeds that were already failing when a neighbour answered, and so say nothing about the network.
    broken: HashSet<FeedId>,
    /// How far its clock is ahead of ours, and whether it said so itself.
    offset: Option<(i64, bool)>,
    last_header: Option<i64>,
}

impl Host {
    fn is_failing(&self) -> bool {
        self.failed.len() >= self.feeds.saturating_sub(self.broken.len()).clamp(1, 3)
    }
}

impl Hosts {
    pub fn ignoring_clocks(self) -> Self {
        Self { ignores_clocks: true, ..self }
    }

    pub fn of(agencies: &[Arc<Agency>]) -> Self {
        let mut hosts = Self::default();
        hosts.configure(agencies);
        hosts
    }

    /// Sets which hosts there are. Those that remain keep their state.
    pub fn configure(&mut self, agencies: &[Arc<Agency>]) {
        self.hosts.values_mut().for_each(|host| (host.feeds, host.broken) = Default::default());
        let realtime =
            agencies.iter().flat_map(|agency| &agency.feeds).filter(|it| it.kind != FeedKind::Schedule);
        realtime
            .filter_map(|feed| feed.source.host())
            .for_each(|host| self.hosts.entry(host).or_default().feeds += 1);
        self.hosts.retain(|_, host| host.feeds > 0);
        self.failing = self.hosts.values().filter(|host| host.is_failing()).count();
    }

    /// A fifth of all hosts, and at least 3.
    fn is_many(&self, count: usize) -> bool {
        count >= 3 && count * 5 >= self.hosts.len()
    }

    pub fn observe(&mut self, feed: &Feed, poll: &Poll) -> Surroundings {
        let Some(host) = feed.source.host().and_then(|name| self.hosts.get_mut(&name)) else {
            return self.in_general();
        };
        self.failing -= usize::from(host.is_failing());
        match &poll.outcome {
            Err(failure) if failure.kind.is_network() => {
                if host.failed.is_empty() {
                    host.failing_since = poll.at;
                }
                if !host.broken.contains(&feed.id) {
                    host.failed.insert(feed.id.clone());
                }
            }
            _ => {
                host.broken.extend(host.failed.drain());
                host.broken.remove(&feed.id);
            }
        }
        self.failing += usize::from(host.is_failing());

        let header = poll
            .outcome
            .as_ref()
            .ok()
            .filter(|_| feed.kind.carries_trips())
            .and_then(|body| header_time(body));
        // Without a Date header, a feed that keeps advancing shows the server's clock just as well.
        let advancing =
            header.filter(|time| host.last_header.replace(*time).is_some_and(|last| last < *time));
        if let Some(theirs) = poll.server_time.map(Time::unix).or(advancing) {
            host.offset = Some((theirs - poll.at.unix(), poll.server_time.is_some()));
        }
        self.around(feed)
    }

    pub fn in_general(&self) -> Surroundings {
        Surroundings { many_hosts_failing: self.is_many(self.failing), ..Surroundings::default() }
    }

    pub fn around(&self, feed: &Feed) -> Surroundings {
        let general = self.in_general();
        let Some(host) = feed.source.host().and_then(|name| self.hosts.get(&name)) else { return general };
        let began_with = |other: &&Host| {
            let (a, b) = (host.failing_since, other.failing_since);
            other.is_failing() && a.max(b).since(a.min(b)) <= TOGETHER
        };
        Surroundings {
            network_down: general.many_hosts_failing
                && !host.failed.is_empty()
                && self.is_many(self.hosts.values().filter(began_with).count()),
            clock_error: self.clock_error(host).filter(|_| !self.ignores_clocks),
            ..general
        }
    }

    fn clock_error(&self, host: &Host) -> Option<i64> {
        let (offset, is_stated) = host.offset.filter(|(offset, _)| offset.abs() > CLOCK_SLACK)?;
        let near = |wanted: i64| {
            self.hosts
                .values()
                .filter(move |it| it.offset.is_some_and(|(own, _)| (own - wanted).abs() <= CLOCK_SLACK))
                .count()
        };
        // With nobody on our side, it is our word against the server's.
        (self.is_many(near(offset)) || (is_stated && near(0) == 0)).then_some(offset)
    }
}
