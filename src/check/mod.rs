//! One poll of each feed, every trip audited. No database, no mail.

mod cached_copy;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use itertools::Itertools;
use tokio::sync::{OnceCell, Semaphore};

use self::cached_copy::CachedCopy;
use crate::config::Config;
use crate::fetch::{Fetcher, Patience, Session};
use crate::model::{
    Agency, Failure, FailureKind, Feed, FeedIndex, FeedKind, Incident, Outcome, Poll, Time, Validators,
    cores, lock,
};
use crate::realtime::{Undecodable, decode, is_page};
use crate::rules::Judgement;
use crate::schedule::{self, Archive, LoadOptions, Schedule};
use crate::watch::{Download, Effect, Event, HostHealth, Hosts, Judged, Look, Mode, Polled, Version, Watch};

const AGENCIES_AT_ONCE: usize = 128;
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The result for one feed.
pub struct Row {
    pub agency: Arc<Agency>,
    pub position: FeedIndex,
    pub outcome: Outcome,
    pub judgement: Judgement,
    /// For a schedule.
    pub version: Option<Version>,
    /// The incident that the robot would open, were the fault to last.
    pub incident: Option<Incident>,
    /// For a realtime feed, if [`Checker::with_looks`] asked for it.
    pub look: Option<Box<Look>>,
}

impl Row {
    pub fn feed(&self) -> &Feed {
        &self.agency[self.position]
    }
}

type Loaded = Result<Arc<Schedule>, Failure>;

pub struct Checker {
    fetcher: Fetcher,
    /// Judge as of this time.
    at: Option<Time>,
    /// Keeps schedules between runs.
    cache: Option<PathBuf>,
    loading: Semaphore,
    bars: MultiProgress,
    gives_looks: bool,
}

/// A bar that only shows on a terminal.
pub fn byte_bar(label: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {bar:30} {bytes}/{total_bytes} {eta}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style).with_message(label).with_finish(indicatif::ProgressFinish::AndClear)
}

impl Checker {
    pub fn new(config: &Config, at: Option<Time>, cache: Option<PathBuf>) -> Self {
        Self {
            fetcher: Fetcher::new(config, Patience::OneOff),
            at,
            cache,
            loading: Semaphore::new(cores()),
            bars: MultiProgress::new(),
            gives_looks: false,
        }
    }

    pub fn with_looks(self) -> Self {
        Self { gives_looks: true, ..self }
    }

    /// Rows come in the order of `agencies` and their feeds.
    pub async fn check(&self, agencies: &[Arc<Agency>]) -> Vec<Row> {
        let hosts = Hosts::of(agencies);
        let hosts = std::sync::Mutex::new(if self.at.is_some() { hosts.ignoring_clocks() } else { hosts });
        let (schedules, realtime): (Vec<_>, Vec<_>) =
            agencies.iter().flat_map(|it| &it.feeds).partition(|feed| feed.kind == FeedKind::Schedule);
        let (shared_schedules, shared_polls) = (&Shared::among(&schedules), &Shared::among(&realtime));
        let hosts = &hosts;
        let gather = async |(order, agency): (usize, &Arc<Agency>)| {
            let (schedule_feeds, realtime): (Vec<_>, Vec<_>) =
                agency.feeds.iter().partition(|it| it.kind == FeedKind::Schedule);
            let obtain = async |feed: &Feed| shared_schedules.get(feed, self.schedule(agency, feed)).await;
            let polls = join_all(realtime.iter().map(|feed| shared_polls.get(feed, self.poll(feed))));
            let (schedules, polls) = tokio::join!(join_all(schedule_feeds.into_iter().map(obtain)), polls);
            let healths: Vec<_> =
                realtime.iter().zip(&polls).map(|(feed, poll)| lock(hosts).observe(feed, poll)).collect();
            let is_plain = healths.iter().all(|it| it.clock_error.is_none())
                && polls.iter().all(|it| it.outcome.as_ref().is_ok_and(|body| !is_page(body)));
            let gathered = Gathered {
                agency: Arc::clone(agency),
                now: polls.first().map_or_else(|| self.now(), |poll| poll.at),
                schedules,
                polls,
                gives_looks: self.gives_looks,
            };
            // Whose fault a failure is depends on how the other hosts do, so that waits until all are in.
            (
                order,
                if is_plain && gathered.schedules.iter().all(Result::is_ok) {
                    Ok(gathered.judge(hosts).await)
                } else {
                    Err(gathered)
                },
            )
        };
        let results: Vec<_> = stream::iter(agencies.iter().enumerate())
            .map(gather)
            .buffer_unordered(AGENCIES_AT_ONCE)
            .collect()
            .await;
        let mut rows = Vec::new();
        for (_, result) in results.into_iter().sorted_by_key(|(order, _)| *order) {
            rows.extend(match result {
                Ok(judged) => judged,
                Err(gathered) => gathered.judge(hosts).await,
            });
        }
        rows
    }

    fn now(&self) -> Time {
        self.at.unwrap_or_else(Time::now)
    }

    async fn poll(&self, feed: &Feed) -> Poll {
        let mut poll = self.fetcher.poll(feed, &mut Session::default()).await;
        let is_transient = match &poll.outcome {
            Ok(body) => feed.source.url().is_some() && matches!(decode(body), Err(Undecodable::Truncated)),
            Err(failure) => failure.kind.is_transient(),
        };
        if is_transient {
            tokio::time::sleep(RETRY_AFTER).await;
            let second = self.fetcher.poll(feed, &mut Session::default()).await;
            // A Retry-After that is too long to wait for does not undo the first failure.
            if !second.outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Withheld) {
                poll = second;
            }
        }
        Poll { at: self.at.unwrap_or(poll.at), ..poll }
    }

    /// Shows a bar once the work has turned out to be long.
    fn bar(&self, what: &str, agency: &Agency) -> impl Fn(u64, Option<u64>) + Send + Sync + use<> {
        let (bars, label, bar) =
            (self.bars.clone(), format!("{what} the schedule of {}", agency.id), std::sync::OnceLock::new());
        let started = std::time::Instant::now();
        move |done, total| {
            if started.elapsed() > Duration::from_millis(300) {
                let bar = bar.get_or_init(|| bars.add(byte_bar(label.clone())));
                bar.set_length(total.unwrap_or(done));
                bar.set_position(done);
            }
        }
    }

    pub async fn schedule(&self, agency: &Agency, feed: &Feed) -> Loaded {
        let loaded = self.obtain_and_load(agency, feed).await;
        loaded.map_err(|failure| failure.kind.because(agency.secrets.clean(&failure.detail, 400)))
    }

    async fn obtain_and_load(&self, agency: &Agency, feed: &Feed) -> Loaded {
        let folder = self.cache.clone().unwrap_or_else(std::env::temp_dir);
        let cached =
            self.cache.as_ref().zip(feed.source.url()).map(|(folder, url)| CachedCopy::of(folder, url));
        let progress = self.bar("Downloading", agency);
        let obtain = async |known: Option<&Validators>| {
            let first = self.fetcher.schedule(feed, known, &folder, &progress).await;
            if !first.as_ref().is_err_and(|failure| failure.kind.is_transient()) {
                return first;
            }
            tokio::time::sleep(RETRY_AFTER).await;
            self.fetcher.schedule(feed, known, &folder, &progress).await
        };
        let mut fresh = obtain(cached.as_ref().and_then(CachedCopy::validators).as_ref()).await?;
        if let (None, Some(cached)) = (&fresh, &cached) {
            // Damage to the cached copy is ours, and no reason to fail the agency's schedule.
            match self.load(agency, feed, &cached.zip).await {
                Ok(schedule) => return Ok(schedule),
                Err(_) => fresh = obtain(None).await?,
            }
        }
        let file = fresh
            .ok_or_else(|| FailureKind::Status(304).because("the server answers 304 to a plain request"))?;
        let schedule = self.load(agency, feed, file.path()).await?;
        if let Some(Err(error)) = cached.map(|cached| cached.keep(file)) {
            tracing::warn!("the schedule of {} could not be cached: {error}", agency.id);
        }
        Ok(schedule)
    }

    async fn load(&self, agency: &Agency, feed: &Feed, path: &Path) -> Loaded {
        let _turn = self.loading.acquire().await;
        let (path, inner, options, progress) = (
            path.to_owned(),
            feed.source.inner.clone(),
            LoadOptions::of(agency, feed),
            self.bar("Loading", agency),
        );
        let load = move || {
            let mut archive = Archive::open(&path, inner.as_deref())?;
            let (done, total) = (std::cell::Cell::new(0), archive.bytes);
            let advance = |bytes| {
                done.set(done.get() + bytes);
                progress(done.get(), Some(total));
            };
            Ok(Arc::new(schedule::load(&mut archive, &options, &advance)?))
        };
        tokio::task::spawn_blocking(load)
            .await
            .unwrap_or_else(|panic| Err(FailureKind::Local.because(format!("a bug in feedwatch: {panic}"))))
    }
}

/// The results of the requests that several feeds have in common, each made once.
struct Shared<T>(HashMap<u64, OnceCell<T>>);

impl<T: Clone> Shared<T> {
    fn key(feed: &Feed) -> u64 {
        crate::model::fingerprint((feed.sharing_key(), &feed.source.inner))
    }

    fn among(feeds: &[&Feed]) -> Self {
        Self(
            feeds.iter().map(|feed| Self::key(feed)).duplicates().map(|key| (key, OnceCell::new())).collect(),
        )
    }

    async fn get(&self, feed: &Feed, request: impl Future<Output = T>) -> T {
        match self.0.get(&Self::key(feed)) {
            Some(cell) => cell.get_or_init(|| request).await.clone(),
            None => request.await,
        }
    }
}

/// All that was fetched for one agency, in the order of its feeds.
struct Gathered {
    agency: Arc<Agency>,
    now: Time,
    schedules: Vec<Loaded>,
    polls: Vec<Poll>,
    gives_looks: bool,
}

impl Gathered {
    async fn judge(self, hosts: &std::sync::Mutex<Hosts>) -> Vec<Row> {
        let healths: Vec<_> = self.agency.feeds.iter().map(|feed| lock(hosts).health(feed)).collect();
        match tokio::task::spawn_blocking(move || self.rows(&healths)).await {
            Ok(rows) => rows,
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }

    fn rows(self, healths: &[HostHealth]) -> Vec<Row> {
        let Self { agency, now, schedules, polls, gives_looks } = self;
        let mut watch = Watch::new(Arc::clone(&agency), Mode::OneOff);
        watch.give_looks(gives_looks);
        let mut feeds = agency.indexed_feeds().map(|(index, _)| index).zip(healths.iter().copied());
        let mut events = Vec::new();
        for (loaded, (feed, health)) in schedules.into_iter().zip(&mut feeds) {
            let download = |schedule| Download {
                schedule: Some(schedule),
                validators: Validators::default(),
                is_afresh: true,
            };
            events.push(Event::ScheduleFetched {
                feed,
                outcome: loaded.map(download),
                network: health.network,
            });
        }
        events.push(Event::Polled(
            polls
                .into_iter()
                .zip(feeds)
                .map(|(poll, (feed, health))| Polled { feed, poll, health })
                .collect(),
        ));
        let mut latest = std::collections::BTreeMap::new();
        for effect in events.into_iter().flat_map(|event| watch.handle(event, now)) {
            if let Effect::Judged(judged) = effect {
                latest.insert(judged.feed, *judged);
            }
        }
        let row = |judged: Judged| Row {
            agency: Arc::clone(&agency),
            position: judged.feed,
            version: watch.published(judged.feed).cloned(),
            incident: judged.preview.map(|incident| *incident),
            look: judged.look,
            outcome: judged.outcome,
            judgement: judged.judgement,
        };
        latest.into_values().map(row).collect()
    }
}
