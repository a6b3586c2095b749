//! The task of one schedule feed: downloading it, and loading the versions that its watch asks for.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::Robot;
use super::lock;
use super::poller::{Poller, contain};
use super::sharing::Sharer;
use crate::fetch::{ScheduleFile, holding};
use crate::model::memory::{BUDGET, Use};
use crate::model::text::counted;
use crate::model::{Failure, FailureKind, Feed, FeedIndex, Time, Validators};
use crate::schedule::LoadOptions;
use crate::watch::{Download, Event, Version, Watch};

/// A load waits until the budget has this much room.
const USUAL_LOAD_BYTES: u64 = 64 << 20;

/// A download that began this shortly before it was wanted is as good as one that began after.
const AT_ONCE: Duration = Duration::from_secs(1);

/// One download, for every schedule feed with its address.
#[derive(Clone)]
pub(super) struct SharedDownload {
    began: Instant,
    /// What the request was conditional on.
    known: Option<Validators>,
    /// No file after a 304.
    outcome: Result<Option<Arc<ScheduleFile>>, Failure>,
}

impl SharedDownload {
    /// Whether it says what a request that is conditional on `known` would.
    fn answers(&self, known: Option<&Validators>) -> bool {
        match &self.outcome {
            _ if self.known.is_none() => true,
            Ok(None) => self.known.as_ref() == known,
            _ => known.is_some(),
        }
    }
}

struct Task {
    poller: Arc<Poller>,
    position: FeedIndex,
    sharer: Sharer<(), SharedDownload>,
}

pub(super) async fn keep_fresh(
    poller: Arc<Poller>,
    position: FeedIndex,
    stored: Vec<Version>,
    mut loads: mpsc::UnboundedReceiver<String>,
    sharer: Sharer<(), SharedDownload>,
) {
    let task = Task { poller, position, sharer };
    let handle = task.poller.handle_of(position);
    // What is stored comes first, so that judging resumes without waiting for the network.
    while let Ok(hash) = loads.try_recv() {
        Box::pin(task.load_version(hash)).await;
    }
    stored.iter().for_each(|version| task.record(Ok(&version.hash)));
    loop {
        let mut started = Instant::now();
        Box::pin(task.refresh(None)).await;
        task.poller.schedule_settled.cancel();
        // The interval can shorten while we wait, when an incident opens.
        while started.elapsed() < handle.interval() {
            let wake = (started + handle.interval()).min(Instant::now() + Duration::from_mins(1));
            tokio::select! {
                Some(hash) = loads.recv() => Box::pin(task.load_version(hash)).await,
                download = task.sharer.handed_over() => {
                    if Box::pin(task.refresh(Some(download))).await {
                        started = Instant::now();
                    }
                }
                () = handle.fetch_now.notified() => break,
                () = tokio::time::sleep_until(wake) => {}
            }
        }
    }
}

impl Task {
    fn robot(&self) -> &Robot {
        &self.poller.polling.term.robot
    }

    fn feed(&self) -> &Feed {
        &self.poller.agency[self.position]
    }

    async fn tell(&self, event: Event) {
        self.poller.handle(event, Time::now()).await;
    }

    /// Runs a load away from the async threads, when its agency's turn comes.
    async fn load<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Robot, &LoadOptions) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let pass = self.poller.polling.loading.enter(self.poller.agency.users).await;
        // The load takes its own share as it grows.
        drop(BUDGET.take(USUAL_LOAD_BYTES, Use::Loading).await);
        let (poller, options) = (Arc::clone(&self.poller), LoadOptions::of(&self.poller.agency, self.feed()));
        let outcome = tokio::task::spawn_blocking(move || {
            (contain(|| work(&poller.polling.term.robot, &options)), pass).0
        })
        .await;
        let bug = |panic| Err(FailureKind::Local.because(format!("a bug in feedwatch: {panic}")));
        outcome.unwrap_or_else(|error| Err(error.to_string())).unwrap_or_else(bug)
    }

    async fn load_version(&self, hash: String) {
        let robot = self.robot();
        while let Err(error) = robot.cache.bring(&hash, &robot.store).await {
            robot.own_failure("A schedule cannot be copied from the database", error);
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
        let wanted = hash.clone();
        let loaded = self.load(move |robot, options| Ok(robot.cache.load(&wanted, options)?)).await;
        if let Err(failure) = &loaded {
            let detail = format!(
                "Version {hash} of {}: {failure}. It will be downloaded again.",
                self.poller.agency.id
            );
            robot.own_failure("A cached schedule is damaged or missing", detail);
        }
        self.tell(Event::VersionLoaded { feed: self.position, hash, schedule: loaded.ok() }).await;
        self.poller.schedule_settled.cancel();
    }

    /// Downloads the schedule, or uses another's download. Returns false if that was of no use.
    async fn refresh(&self, handed_over: Option<SharedDownload>) -> bool {
        let (agency, position) = (&self.poller.agency, self.position);
        let read = move |watch: &Watch| {
            (watch.published(position).cloned(), watch.wants_fresh_download(position, Time::now()))
        };
        let (published, afresh) = self.poller.read(read).await.unwrap_or_default();
        let has_copy = |version: &&Version| self.robot().cache.path(&version.hash).exists();
        let known = if afresh { None } else { published.as_ref().filter(has_copy).map(|it| &it.validators) };
        let download = match handed_over {
            Some(download) if download.answers(known) => download,
            Some(_) => return false,
            None => {
                let asked = Instant::now();
                // Only a download that is to confirm a fault must have begun after it.
                let is_recent = |it: &SharedDownload| !afresh || it.began + AT_ONCE >= asked;
                let request = |()| async { ((), self.download(known).await) };
                self.sharer.get(|it| it.answers(known) && is_recent(it), request).await
            }
        };
        let outcome = self
            .take_in(download, published.as_ref())
            .await
            .map_err(|it| it.kind.because(agency.secrets.clean(&it.detail, 400)));
        match &outcome {
            Ok(Download { schedule, .. }) => {
                if let Some(new) = schedule {
                    tracing::info!(
                        "{} schedule: loaded version {} with {}",
                        agency.id,
                        new.hash,
                        counted(new.trip_ids.len(), "trip")
                    );
                }
                if let Some(hash) =
                    schedule.as_ref().map(|it| &it.hash).or(published.as_ref().map(|it| &it.hash))
                {
                    self.record(Ok(hash));
                    self.share(hash).await;
                }
            }
            Err(failure) => {
                tracing::warn!("{} schedule: {failure}", agency.id);
                self.record(Err(failure));
                if failure.kind == FailureKind::Local && self.feed().source.url().is_some() {
                    self.robot()
                        .own_failure("A schedule cannot be taken in", format!("{}: {failure}", agency.id));
                }
            }
        }
        let network = lock(&self.poller.polling.hosts).health(self.feed()).network;
        self.tell(Event::ScheduleFetched { feed: position, outcome, network }).await;
        true
    }

    async fn download(&self, known: Option<&Validators>) -> SharedDownload {
        let (polling, began) = (&self.poller.polling, Instant::now());
        let pass = polling.downloading.enter(self.poller.agency.users).await;
        let download =
            Box::pin(polling.fetcher.schedule(self.feed(), known, self.robot().cache.folder(), &|_, _| {}));
        let outcome = holding(pass, Duration::from_secs(5), download).await;
        polling.tell_of_long_pause(self.feed());
        SharedDownload { began, known: known.cloned(), outcome: outcome.map(|file| file.map(Arc::new)) }
    }

    async fn take_in(
        &self,
        download: SharedDownload,
        published: Option<&Version>,
    ) -> Result<Download, Failure> {
        let SharedDownload { known, outcome, .. } = download;
        let Some(file) = outcome? else {
            return Ok(Download { schedule: None, validators: known.unwrap_or_default(), is_afresh: false });
        };
        let validators = file.validators();
        let (inner, published) = (self.feed().source.inner.clone(), published.map(|it| it.hash.clone()));
        let take_in = move |robot: &Robot, options: &LoadOptions| {
            robot.cache.take_in(file.path(), inner.as_deref(), published.as_deref(), options)
        };
        Ok(Download { schedule: self.load(take_in).await?, validators, is_afresh: known.is_none() })
    }

    fn record(&self, outcome: Result<&str, &Failure>) {
        let (robot, agency) = (self.robot(), &self.poller.agency);
        if let Some(Err(error)) = self
            .poller
            .polling
            .recorder
            .as_ref()
            .map(|it| it.record_schedule(agency, self.position, outcome, &robot.cache, Time::now()))
        {
            robot.own_failure("The recording cannot be written", error);
        }
    }

    /// Puts a version where a standby can find it. A failure is made up for at the next refresh.
    async fn share(&self, hash: &str) {
        let robot = self.robot();
        let copy = async {
            if robot.store.is_shared() && !robot.store.has_schedule(hash).await? {
                robot
                    .store
                    .put_schedule(
                        &self.poller.polling.term.holder,
                        hash,
                        std::fs::File::open(robot.cache.path(hash))?,
                        Time::now(),
                    )
                    .await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = copy.await {
            robot.own_failure("A schedule cannot be copied to the database", error);
        }
    }
}
