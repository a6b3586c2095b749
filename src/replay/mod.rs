//! Recorded polls in virtual time. They are read in batches, in which agencies are judged in parallel.

mod file_names;
mod history;
mod moment;
mod playback;
mod recording;
mod summary;
mod virtual_reporter;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use itertools::Itertools;
use rayon::prelude::*;

use self::file_names::time_in_name;
use self::history::VirtualHistory;
pub use self::moment::looks_at;
pub use self::playback::{Schedules, download, play};
use self::recording::Record;
pub use self::recording::Recorder;
pub use self::summary::{FeedSummary, RuleSummary};
pub use self::virtual_reporter::{Sent, VirtualReporter};
use crate::config::Config;
use crate::measure::accuracy::{AccuracyReport, Sums};
use crate::measure::scorecard::{Depth, Scorecard, Window};
use crate::model::{Agency, Failure, FailureKind, Feed, FeedIndex, FeedKind, Place, Poll, Time, limits};
use crate::schedule::{LoadOptions, Schedule};
use crate::store::ScheduleCache;
use crate::watch::{Effect, Event, HostHealth, Hosts, Mode, Watch};

/// Stored bytes in a batch; they expand several times over.
const BATCH_BYTES: u64 = 4 << 20;

/// One recorded fetch of a configured feed.
struct Entry {
    agency: usize,
    feed: FeedIndex,
    at: Time,
    bytes: u64,
    stored: Stored,
}

enum Stored {
    File(PathBuf),
    Record(Box<Record>),
}

enum Fetch {
    Poll(Poll),
    Schedule(Result<String, Failure>),
}

impl Fetch {
    fn health(&self, hosts: &mut Hosts, feed: &Feed) -> HostHealth {
        match self {
            Self::Poll(poll) => hosts.observe(feed, poll),
            Self::Schedule(_) => HostHealth::default(),
        }
    }
}

impl Entry {
    fn read(self) -> Result<(usize, FeedIndex, Time, Fetch)> {
        let fetch = match self.stored {
            Stored::File(path) if self.bytes > limits::RESPONSE_BYTES => {
                anyhow::bail!("{} is over the limit for a response", path.display())
            }
            Stored::File(path) => Fetch::Poll(Poll::instant(
                self.at,
                Ok(std::fs::read(&path).with_context(|| path.display().to_string())?.into()),
            )),
            Stored::Record(record) if record.kind == FeedKind::Schedule => {
                Fetch::Schedule(record.failure.map_or(Ok(record.schedule.unwrap_or_default()), Err))
            }
            Stored::Record(record) => Fetch::Poll(record.into_poll()?),
        };
        Ok((self.agency, self.feed, self.at, fetch))
    }
}

/// What each of an agency's schedule feeds last gave.
struct Published<'a> {
    cache: Option<&'a ScheduleCache>,
    agency: Arc<Agency>,
    latest: HashMap<FeedIndex, Result<Arc<Schedule>, Failure>>,
}

impl Published<'_> {
    fn event(&mut self, watch: &Watch, feed: FeedIndex, fetch: Fetch, health: HostHealth, at: Time) -> Event {
        match fetch {
            Fetch::Poll(poll) => Event::polled(feed, poll, health),
            Fetch::Schedule(outcome) => {
                let missing =
                    || FailureKind::Local.because("the archive's copy of the schedule is missing or damaged");
                let loaded = outcome.and_then(|hash| self.load(feed, &hash).ok_or_else(missing));
                self.latest.insert(feed, loaded);
                download(watch, self, feed, at)
            }
        }
    }
}

impl Schedules for Published<'_> {
    fn download(&mut self, feed: FeedIndex, _: Time) -> Result<Arc<Schedule>, Failure> {
        self.latest
            .get(&feed)
            .cloned()
            .unwrap_or_else(|| Err(FailureKind::Local.because("the archive has no such schedule")))
    }

    fn load(&mut self, feed: FeedIndex, hash: &str) -> Option<Arc<Schedule>> {
        let at_hand =
            self.latest.get(&feed).and_then(|it| it.as_ref().ok()).filter(|it| it.hash == hash).cloned();
        at_hand.or_else(|| self.cache?.load(hash, &LoadOptions::of(&self.agency, &self.agency[feed])).ok())
    }
}

struct Player<'a> {
    watch: Watch,
    published: Published<'a>,
    summary: Vec<FeedSummary>,
    accuracy: Sums,
    history: VirtualHistory,
    /// This batch's share: each with its place in the batch.
    queue: Vec<(usize, FeedIndex, Time, Fetch, HostHealth)>,
}

impl Player<'_> {
    fn run(&mut self) -> Vec<(usize, Time, Vec<Effect>)> {
        let Self { watch, published, summary, accuracy, history, queue } = self;
        let agency = Arc::clone(watch.agency());
        let step = |(order, feed, at, fetch, health)| {
            let event = published.event(watch, feed, fetch, health, at);
            let keep = |effect| match effect {
                Effect::Incident(incident, _) => Some(Effect::Incident(incident, None)),
                Effect::Judged(mut judged) => {
                    summary[judged.feed.0].add(&judged);
                    history.enter(&agency, &mut judged);
                    None
                }
                Effect::Measured { feed, counts } => {
                    history.add_accuracy(feed, &counts);
                    accuracy.add(counts);
                    None
                }
                other => Some(other).filter(|it| matches!(it, Effect::Notice(_))),
            };
            (order, at, play(watch, published, event, at).into_iter().filter_map(keep).collect())
        };
        queue.drain(..).map(step).collect()
    }
}

pub struct Replay<'a> {
    config: &'a Config,
    pub reporter: VirtualReporter<'a>,
    pub polls: usize,
    /// Polls of feeds that the configuration does not have.
    pub unmatched: usize,
    pub period: Option<(Time, Time)>,
    /// For each agency, one for each of its feeds.
    pub summaries: Vec<Vec<FeedSummary>>,
    /// One for each agency, as is the next.
    pub accuracy: Vec<AccuracyReport>,
    pub scorecards: Vec<Scorecard>,
}

impl<'a> Replay<'a> {
    pub fn new(config: &'a Config) -> Self {
        let mut reporter = VirtualReporter::new(config);
        reporter.ledger.trusts_unproven_feeds = true;
        Self {
            config,
            reporter,
            polls: 0,
            unmatched: 0,
            period: None,
            summaries: Vec::new(),
            accuracy: Vec::new(),
            scorecards: Vec::new(),
        }
    }

    fn players<'c>(&self, cache: Option<&'c ScheduleCache>) -> Vec<Player<'c>> {
        let player = |agency: &Arc<Agency>| Player {
            watch: Watch::new(Arc::clone(agency), Mode::Continuous),
            published: Published { cache, agency: Arc::clone(agency), latest: HashMap::new() },
            summary: agency.feeds.iter().map(|_| FeedSummary::default()).collect(),
            accuracy: Sums::default(),
            history: VirtualHistory::new(agency),
            queue: Vec::new(),
        };
        self.config.agencies.iter().map(player).collect()
    }

    /// Plays a recording that `run --record` wrote.
    pub fn recording(&mut self, folder: &Path, progress: &ProgressBar) -> Result<()> {
        let (files, bytes) = recording::files(folder)?;
        progress.set_length(bytes);
        let cache = recording::schedules_of(folder);
        let agencies: HashMap<_, _> =
            self.config.agencies.iter().enumerate().map(|(at, it)| (it.id.as_str(), (at, it))).collect();
        let mut unmatched = 0;
        let entry = |(record, bytes): (Record, u64)| {
            let found =
                agencies.get(record.agency.as_str()).and_then(|(at, it)| Some((*at, record.feed_in(it)?)));
            unmatched += usize::from(found.is_none() && record.kind != FeedKind::Schedule);
            let (agency, feed) = found?;
            Some(Entry {
                agency,
                feed,
                at: Time::from_millis(record.at_ms),
                bytes,
                stored: Stored::Record(Box::new(record)),
            })
        };
        let records = recording::all_records(&files);
        self.play(self.players(Some(&cache)), records.filter_map_ok(entry), progress)?;
        self.unmatched = unmatched;
        Ok(())
    }

    /// Plays the first agency, each of whose realtime feeds names a folder of polls.
    pub fn folders(&mut self, schedules: Vec<Arc<Schedule>>, progress: &ProgressBar) -> Result<()> {
        let mut entries = Vec::new();
        let agency = self.config.agencies.first().context("there is no agency")?;
        for (feed, details) in agency.indexed_feeds().filter(|(_, it)| it.kind != FeedKind::Schedule) {
            let Place::Path(folder) = &details.source.place else {
                anyhow::bail!("{} must name a folder of polls", details.kind.flag())
            };
            let before = entries.len();
            for file in std::fs::read_dir(folder)
                .with_context(|| format!("cannot read the folder {}", folder.display()))?
            {
                let path = file?.path();
                let (name, metadata) =
                    (path.file_name().unwrap_or_default().to_string_lossy(), std::fs::metadata(&path)?);
                if metadata.is_file()
                    && !name.starts_with('.')
                    && !["thumbs.db", "desktop.ini"].contains(&name.to_lowercase().as_str())
                {
                    let at = time_in_name(&name).unwrap_or(metadata.modified()?.into());
                    entries.push(Entry {
                        agency: 0,
                        feed,
                        at,
                        bytes: metadata.len(),
                        stored: Stored::File(path),
                    });
                }
            }
            anyhow::ensure!(entries.len() > before, "the folder {} holds no files", folder.display());
        }
        entries.sort_by_key(|entry| (entry.at, entry.feed));
        progress.set_length(entries.iter().map(|entry| entry.bytes).sum());
        let mut players = self.players(None);
        let (Player { watch, published, .. }, start) =
            (&mut players[0], entries.first().map_or_else(Time::default, |it| it.at));
        for (feed, schedule) in (0..).map(FeedIndex).zip(schedules) {
            published.latest.insert(feed, Ok(schedule));
            let event = download(watch, published, feed, start);
            self.reporter.absorb(play(watch, published, event, start), start);
        }
        self.play(players, entries.into_iter().map(Ok), progress)
    }

    fn play(
        &mut self,
        mut players: Vec<Player>,
        mut entries: impl Iterator<Item = Result<Entry>>,
        progress: &ProgressBar,
    ) -> Result<()> {
        let mut hosts = Hosts::of(&self.config.agencies);
        loop {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while bytes < BATCH_BYTES
                && batch.len() < 2048
                && let Some(entry) = entries.next().transpose()?
            {
                bytes += entry.bytes;
                batch.push(entry);
            }
            if batch.is_empty() {
                break;
            }
            let fetches: Vec<_> = batch.into_par_iter().map(Entry::read).collect::<Result<_>>()?;
            for (order, (agency, feed, at, fetch)) in fetches.into_iter().enumerate() {
                let health = fetch.health(&mut hosts, &self.config.agencies[agency][feed]);
                self.polls += usize::from(matches!(fetch, Fetch::Poll(_)));
                self.period = Some(self.period.map_or((at, at), |(first, last)| (first, last.max(at))));
                players[agency].queue.push((order, feed, at, fetch, health));
            }
            let mut steps: Vec<_> =
                players.par_iter_mut().filter(|it| !it.queue.is_empty()).flat_map_iter(Player::run).collect();
            steps.sort_by_key(|(order, ..)| *order);
            steps.into_iter().for_each(|(_, at, effects)| self.reporter.absorb(effects, at));
            progress.inc(bytes);
        }
        self.finish(players);
        Ok(())
    }

    fn finish(&mut self, mut players: Vec<Player>) {
        let (first, last) = self.period.unwrap_or_default();
        for player in &mut players {
            let open =
                player.watch.save().into_iter().filter(|effect| matches!(effect, Effect::Incident(..)));
            self.reporter.absorb(open, last);
            for effect in player.watch.finish_accuracy(last) {
                if let Effect::Measured { feed, counts } = effect {
                    player.history.add_accuracy(feed, &counts);
                    player.accuracy.add(counts);
                }
            }
        }
        // What was only waiting for company at the last poll would still have gone.
        if self.period.is_some() {
            self.reporter.advance(last + self.config.mail.group_wait);
        }
        let mut incidents =
            self.reporter.incidents.values().cloned().into_group_map_by(|it| it.agency.clone());
        let (mut histories, mut peers) = (Vec::new(), Vec::new());
        for Player { watch, summary, accuracy, history, .. } in players {
            let agency = watch.agency();
            let window = Window::between(first, last, watch.zone());
            let history = history.finish(window, incidents.remove(&agency.id).unwrap_or_default());
            peers.extend(
                history.figures_of(agency.main_kind()).delivered().map(|share| (agency.id.clone(), share)),
            );
            histories.push(history);
            self.accuracy.push(AccuracyReport::of(agency, accuracy));
            self.summaries.push(summary);
        }
        let each = self.config.agencies.iter().zip(&histories);
        self.scorecards =
            each.map(|(agency, history)| Scorecard::of(agency, history, None, &peers, Depth::Full)).collect();
    }
}
