//! The health of all hosts together, which tells our own network from an agency's.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::clocks::HostClock;
use crate::model::{Agency, Feed, FeedId, FeedKind, Poll, Time};
use crate::realtime::is_page;

/// Failures that begin within this long of each other began together.
const TOGETHER: Duration = Duration::from_mins(5);
/// An answer this shortly before a failure is as good as one after it.
const AT_ONCE: Duration = Duration::from_secs(2);

/// What the other hosts say about one poll.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HostHealth {
    pub network: Network,
    /// How far other clocks are ahead of ours, when ours seems to be the wrong one.
    pub clock_error: Option<i64>,
}

/// Whether our own network can be behind a failed poll.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Network {
    #[default]
    Sound,
    /// The hosts that could vouch for it have yet to be polled.
    Unproven,
    NoWitness,
    Faulty(Symptom),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Symptom {
    #[error("nearly all hosts began to fail together")]
    AllFail,
    #[error("nearly all hosts are losing requests")]
    EvenLosses,
    #[error("nothing else answers either")]
    NothingAnswers,
}

#[derive(Default)]
pub struct Hosts {
    hosts: HashMap<String, Host>,
    /// The feeds whose latest poll failed in a way that a network can cause.
    failing: HashMap<FeedId, FailingFeed>,
    /// Judging as of some other time, when no server's clock will agree.
    ignores_clocks: bool,
}

#[derive(Clone, Copy)]
struct FailingFeed {
    since: Time,
    polls: i32,
    /// Whether the latest poll got no answer at all.
    is_silent: bool,
    witness: Option<bool>,
    latest: Time,
}

#[derive(Default)]
struct Host {
    feeds: usize,
    is_private: bool,
    /// The feeds that have failed since anything last came from this host, and when the first did.
    failed: HashSet<FeedId>,
    failing_since: Time,
    /// Feeds that were already failing when a neighbour answered, and so say nothing about the network.
    broken: HashSet<FeedId>,
    answered_at: Option<Time>,
    /// A bit for each of its latest polls, set where the request was lost.
    lost: u32,
    polls: u32,
    clock: HostClock,
}

impl Host {
    fn is_failing(&self) -> bool {
        self.failed.len() >= self.feeds.saturating_sub(self.broken.len()).clamp(1, 3)
    }

    fn loss_rate(&self) -> f64 {
        f64::from(self.lost.count_ones()) / f64::from(self.polls.clamp(1, u32::BITS))
    }
}

/// Four in five, and at least three.
fn is_nearly_all(count: usize, of: usize) -> bool {
    count >= 3 && count * 5 >= of * 4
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
        for host in self.hosts.values_mut() {
            host.feeds = 0;
            host.broken.clear();
        }
        let realtime =
            || agencies.iter().flat_map(|agency| &agency.feeds).filter(|it| it.kind != FeedKind::Schedule);
        for (feed, name) in realtime().filter_map(|feed| Some((feed, feed.source.host()?))) {
            let host = self.hosts.entry(name).or_default();
            host.feeds += 1;
            host.is_private = feed.source.is_private();
        }
        self.hosts.retain(|_, host| host.feeds > 0);
        let watched: HashSet<_> = realtime().map(|feed| &feed.id).collect();
        self.failing.retain(|id, _| watched.contains(id));
    }

    pub fn observe(&mut self, feed: &Feed, poll: &Poll) -> HostHealth {
        let Some(host) = feed.source.host().and_then(|name| self.hosts.get_mut(&name)) else {
            return HostHealth::default();
        };
        let (has_failed, is_silent) = match &poll.outcome {
            Ok(body) => (is_page(body), false),
            Err(failure) if failure.kind.is_network() => (true, failure.kind.is_silence()),
            // A refusal may be our proxy's, or nothing was asked at all.
            Err(_) => {
                self.failing.remove(&feed.id);
                host.failed.remove(&feed.id);
                return HostHealth::default();
            }
        };
        let earlier = self.failing.remove(&feed.id);
        // A feed that is simply dead says nothing about how often requests are lost.
        if !has_failed || earlier.is_none_or(|it| it.polls < 3) {
            host.lost = host.lost << 1 | u32::from(is_silent);
            host.polls = host.polls.saturating_add(1);
        }
        if has_failed {
            if host.failed.is_empty() {
                host.failing_since = poll.at;
            }
            if !host.broken.contains(&feed.id) {
                host.failed.insert(feed.id.clone());
            }
            let (since, polls) =
                earlier.map_or((poll.at, 1), |it| (it.since.min(poll.at), it.polls.saturating_add(1)));
            self.failing.insert(
                feed.id.clone(),
                FailingFeed { since, polls, is_silent, witness: poll.witness, latest: poll.at },
            );
        } else {
            host.broken.extend(host.failed.drain());
            host.broken.remove(&feed.id);
            host.answered_at = Some(poll.at);
            host.clock.read(feed, poll);
        }
        self.health(feed)
    }

    /// As of the feed's latest poll. A schedule's is that of all hosts together.
    pub fn health(&self, feed: &Feed) -> HostHealth {
        if feed.kind == FeedKind::Schedule {
            let network =
                if self.nearly_all_fail() { Network::Faulty(Symptom::AllFail) } else { Network::Sound };
            return HostHealth { network, clock_error: None };
        }
        let Some(host) = feed.source.host().and_then(|name| self.hosts.get(&name)) else {
            return HostHealth::default();
        };
        match self.failing.get(&feed.id) {
            Some(failing) => HostHealth { network: self.network(host, failing), clock_error: None },
            None if self.ignores_clocks => HostHealth::default(),
            None => HostHealth {
                network: Network::Sound,
                clock_error: host.clock.our_error(self.hosts.values().map(|it| &it.clock)),
            },
        }
    }

    /// Whether some host that can vouch for our way to this feed has answered just now.
    pub fn has_witness_for(&self, feed: &Feed, now: Time) -> bool {
        self.has_answered(feed.source.is_private(), now - AT_ONCE)
    }

    /// A host nearer home says nothing about one on the internet.
    fn witnesses(&self, for_private_host: bool) -> impl Iterator<Item = &Host> {
        self.hosts.values().filter(move |host| for_private_host || !host.is_private)
    }

    fn has_answered(&self, for_private_host: bool, since: Time) -> bool {
        self.witnesses(for_private_host).any(|host| host.answered_at >= Some(since) && !host.is_failing())
    }

    fn network(&self, host: &Host, feed: &FailingFeed) -> Network {
        if self.nearly_all_fail() {
            return Network::Faulty(Symptom::AllFail);
        } else if feed.is_silent && self.loses_evenly(host, feed) {
            return Network::Faulty(Symptom::EvenLosses);
        }
        let since = if feed.polls == 1 { feed.since - AT_ONCE } else { feed.since };
        if feed.witness == Some(true) || self.has_answered(host.is_private, since) {
            return Network::Sound;
        }
        // One that was dead long before cannot be asked.
        let can_answer = |other: &&Host| {
            let was_long_dead = other.is_failing() && other.failing_since < feed.since - TOGETHER;
            !std::ptr::eq(*other, host) && !was_long_dead
        };
        let others = self.witnesses(host.is_private).filter(can_answer).count();
        let failing =
            self.witnesses(host.is_private).filter(can_answer).filter(|other| other.is_failing()).count();
        match feed.witness {
            // An answer is the origin's own, unless it turns out that every host gives one like it.
            _ if !feed.is_silent
                && others >= 2
                && failing > 0
                && feed.latest.since(feed.since) < TOGETHER =>
            {
                Network::Unproven
            }
            _ if !feed.is_silent => Network::Sound,
            _ if failing < others => Network::Unproven,
            None if others == 0 => Network::NoWitness,
            _ => Network::Faulty(Symptom::NothingAnswers),
        }
    }

    /// Hosts that were dead long before the rest are left out.
    fn nearly_all_fail(&self) -> bool {
        let mut starts: Vec<_> =
            self.hosts.values().filter(|host| host.is_failing()).map(|host| host.failing_since).collect();
        if starts.len() < 3 {
            return false;
        }
        let middle = starts.len() / 2;
        let usual_start = *starts.select_nth_unstable(middle).1;
        let long_dead = starts.iter().filter(|start| **start < usual_start - TOGETHER).count();
        is_nearly_all(starts.len() - long_dead, self.hosts.len() - long_dead)
    }

    /// Whether this feed's failures are no more than the losses that nearly all hosts have would explain.
    fn loses_evenly(&self, host: &Host, feed: &FailingFeed) -> bool {
        let mut rates: Vec<_> =
            self.hosts.values().filter(|host| host.lost != 0).map(Host::loss_rate).collect();
        if !is_nearly_all(rates.len(), self.hosts.len()) {
            return false;
        }
        let middle = rates.len() / 2;
        let usual = *rates.select_nth_unstable_by(middle, f64::total_cmp).1;
        usual >= 0.05 && host.loss_rate() <= 3.0 * usual && usual.powi(feed.polls) >= 1e-4
    }
}
