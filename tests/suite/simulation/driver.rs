//! The robot in virtual time: every agency's watch, the health of their hosts, the real store and the real reporter.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use feedwatch::model::{Failure, FeedId, Poll};
use feedwatch::replay::{Schedules, download, play};
use feedwatch::robot::{Backlog, FeedLog, Setup, queue_reports, send_due};
use feedwatch::schedule::Schedule;
use feedwatch::store::{IncidentFilter, Store};
use feedwatch::watch::{Effect, Event, Hosts, Mode, Watch};

use super::script::{OurOutage, Script, our_outage_at};
use crate::support::*;

const HOLDER: &str = "simulation";

struct Publisher<'a> {
    script: &'a Script,
    editions: [Arc<Schedule>; 2],
}

impl Schedules for Publisher<'_> {
    fn download(&mut self, _: FeedIndex, now: Time) -> Result<Arc<Schedule>, Failure> {
        match our_outage_at(now.unix()) {
            Some(_) => Err(FailureKind::Timeout.because("no answer")),
            None => Ok(Arc::clone(&self.editions[self.script.published_edition(now)])),
        }
    }

    fn load(&mut self, _: FeedIndex, hash: &str) -> Option<Arc<Schedule>> {
        self.editions.iter().find(|it| it.hash == hash).cloned()
    }
}

struct Watched<'a> {
    publisher: Publisher<'a>,
    watch: Watch,
    logs: Vec<FeedLog>,
}

impl Watched<'_> {
    fn absorb(&mut self, effects: Vec<Effect>, backlog: &mut Backlog, now: Time) {
        let agency = Arc::clone(self.watch.agency());
        for effect in effects {
            if let Some(Effect::LoadVersion { feed, hash }) = backlog.absorb(&agency, &mut self.logs, effect)
            {
                let schedule = self.publisher.load(feed, &hash);
                self.handle(Event::VersionLoaded { feed, hash, schedule }, backlog, now);
            }
        }
    }

    fn handle(&mut self, event: Event, backlog: &mut Backlog, now: Time) {
        let effects = play(&mut self.watch, &mut self.publisher, event, now);
        self.absorb(effects, backlog, now);
    }
}

/// One process, from its start to its stop. All that it knows of earlier ones is in the store.
pub struct Process<'a> {
    setup: &'a Setup,
    store: &'a Store,
    agencies: Vec<Watched<'a>>,
    hosts: Hosts,
    backlog: Backlog,
    next_report: Option<Time>,
    /// The seconds from each truncated response in service to the poll after it.
    pub blips: HashMap<FeedId, i64>,
}

impl<'a> Process<'a> {
    pub async fn start(scripts: &'a [Script], setup: &'a Setup, store: &'a Store, now: Time) -> Result<Self> {
        store.take_lease(&store.lease().await?, HOLDER, now).await?;
        let states = store.states(None).await?;
        let incidents = store.incidents(&IncidentFilter::open_since(now - Duration::from_hours(1))).await?;
        let (mut agencies, mut backlog) = (Vec::new(), Backlog::default());
        for (script, agency) in scripts.iter().zip(&setup.config.agencies) {
            let editions = script.editions.each_ref().map(|it| gtfs::load(&it.schedule(), None).unwrap());
            let mut watched = Watched {
                publisher: Publisher { script, editions },
                watch: Watch::new(Arc::clone(agency), Mode::Continuous),
                logs: agency.feeds.iter().map(|feed| FeedLog::new(agency, feed, None)).collect(),
            };
            let own = incidents.iter().filter(|it| it.agency == agency.id).cloned().collect();
            let effects = watched.watch.restore(|feed| states.get(&agency[feed].id).cloned(), own, now);
            watched.absorb(effects, &mut backlog, now);
            agencies.push(watched);
        }
        let hosts = Hosts::of(&setup.config.agencies);
        Ok(Self { setup, store, agencies, hosts, backlog, next_report: None, blips: HashMap::new() })
    }

    /// Fetches each feed at its watch's own pace, and stops in good order.
    pub async fn run(&mut self, from: i64, until: i64) -> Result<()> {
        let mut due = BinaryHeap::new();
        for (position, watched) in self.agencies.iter().enumerate() {
            let first = from + (position * 60 / self.agencies.len()) as i64;
            due.extend(
                watched.watch.agency().indexed_feeds().map(|(feed, _)| Reverse((first, position, feed))),
            );
        }
        let mut written_at = from;
        while let Some(Reverse((at, position, feed))) = due.pop().filter(|next| next.0.0 < until) {
            let now = Time::from_unix(at);
            due.push(Reverse((at + self.fetch(position, feed, now), position, feed)));
            let has_news = self.backlog.has_news() && at - written_at >= 10;
            if has_news || at - written_at >= HOUR || self.next_report.is_some_and(|next| next <= now) {
                self.write_and_report(now).await?;
                written_at = at;
            }
        }
        for watched in &mut self.agencies {
            watched.absorb(watched.watch.save(), &mut self.backlog, Time::from_unix(until));
            self.backlog.drain(&mut watched.logs);
        }
        self.write_and_report(Time::from_unix(until)).await
    }

    /// Returns the seconds until the feed is next due.
    fn fetch(&mut self, position: usize, index: FeedIndex, now: Time) -> i64 {
        let (feed, watched) = (&self.setup.config.agencies[position][index], &mut self.agencies[position]);
        let script = watched.publisher.script;
        let event = if feed.kind == FeedKind::Schedule {
            download(&watched.watch, &mut watched.publisher, index, now)
        } else {
            let mut poll = Poll::instant(now, script.answer(index, feed.kind, now));
            if poll.outcome.as_ref().is_err_and(|failure| failure.kind.is_silence()) {
                poll.witness = Some(our_outage_at(now.unix()) != Some(OurOutage::Network));
            }
            let health = self.hosts.observe(feed, &poll);
            Event::polled(index, poll, health)
        };
        watched.handle(event, &mut self.backlog, now);
        let interval = watched.watch.interval(index).as_secs() as i64;
        if script.is_blip(index, now.unix()) && our_outage_at(now.unix()).is_none() {
            *self.blips.entry(feed.id.clone()).or_default() += interval;
        }
        interval
    }

    async fn write_and_report(&mut self, now: Time) -> Result<()> {
        let mut tx = self.store.lead(HOLDER, now).await?;
        std::mem::take(&mut self.backlog).write(&mut tx, now).await?;
        tx.commit().await?;
        let queued;
        feedwatch::robot::Queuing { queued, next: self.next_report, .. } =
            queue_reports(self.store, HOLDER, self.setup.renderer(), now).await?;
        if queued > 0 {
            send_due(self.store, HOLDER, &self.setup.config, false, now, &Default::default()).await?;
        }
        Ok(())
    }
}
