//! One agency's watch and its reports, in virtual time.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use feedwatch::config::Config;
use feedwatch::measure::accuracy::{AccuracyReport, Sums};
use feedwatch::model::{Failure, FeedId, Finding, Incident, Outcome, Poll};
use feedwatch::replay::{Schedules, VirtualReporter, download, play};
use feedwatch::robot::{Backlog, FeedLog};
use feedwatch::rules::Judgement;
use feedwatch::schedule::Schedule as Index;
use feedwatch::watch::{Effect, Event, HostHealth, Level, Mode, SavedState, Watch};

use super::*;

/// The agency's schedule servers, and our disk.
#[derive(Default)]
pub struct Publisher {
    pub published: HashMap<usize, Result<Arc<Index>, Failure>>,
    pub downloads: usize,
    stored: Vec<Arc<Index>>,
}

impl Schedules for Publisher {
    fn download(&mut self, feed: FeedIndex, _: Time) -> Result<Arc<Index>, Failure> {
        self.downloads += 1;
        self.published[&feed.0].clone().inspect(|schedule| self.stored.push(Arc::clone(schedule)))
    }

    fn load(&mut self, _: FeedIndex, hash: &str) -> Option<Arc<Index>> {
        self.stored.iter().find(|schedule| schedule.hash == hash).cloned()
    }
}

pub type Answer = Result<Bytes, Failure>;

pub fn down() -> Answer {
    Err(FailureKind::Status(503).because("the server answers HTTP 503 Service Unavailable"))
}

pub struct Rig {
    pub config: &'static Config,
    pub watch: Watch,
    pub reporter: VirtualReporter<'static>,
    pub publisher: Publisher,
    /// Unix seconds.
    pub now: i64,
    pub health: HostHealth,
    pub polls: usize,
    accuracy: Sums,
    latest: HashMap<FeedKind, (Judgement, Outcome)>,
    saved: HashMap<FeedId, SavedState>,
    refreshed_at: i64,
    logs: Vec<FeedLog>,
    backlog: Backlog,
}

pub const FEEDS: &str = "
    schedule: https://town.example/gtfs.zip
    trip_updates: https://town.example/tu.pb
    vehicle_positions: https://town.example/vp.pb
    alerts: https://town.example/alerts.pb
";

/// `agency` is the rest of the agency's entry, and may go on with top-level keys.
pub fn config(agency: &str) -> &'static Config {
    let yaml = format!(
        "ops: {{ emails: [ops@app.example] }}\nagencies:\n  - id: town\n    name: Town Transit\n    users: 50000\n    subscribers: [data@town.example]{agency}"
    );
    Box::leak(Box::new(
        Config::parse(&yaml, Path::new("feeds.yaml"), &|name| Some(format!("value-of-{name}"))).unwrap(),
    ))
}

impl Rig {
    /// With no schedule downloaded yet.
    pub fn configured(config: &'static Config, now: i64) -> Self {
        Self {
            config,
            watch: Watch::new(Arc::clone(&config.agencies[0]), Mode::Continuous),
            reporter: VirtualReporter::new(config),
            publisher: Publisher::default(),
            now,
            health: HostHealth::default(),
            polls: 0,
            accuracy: Sums::default(),
            latest: HashMap::new(),
            saved: HashMap::new(),
            refreshed_at: now,
            logs: config.agencies[0]
                .feeds
                .iter()
                .map(|feed| FeedLog::new(&config.agencies[0], feed, None))
                .collect(),
            backlog: Backlog::default(),
        }
    }

    pub fn at(now: i64, gtfs: &Gtfs) -> Self {
        Self::configured(config(FEEDS), now).publishing(gtfs.load())
    }

    pub fn new(gtfs: &Gtfs) -> Self {
        Self::at(NOW, gtfs)
    }

    pub fn town() -> Self {
        Self::new(&Gtfs::town())
    }

    pub fn city(city: &City, now: i64) -> Self {
        Self::configured(config(FEEDS), now).publishing(gtfs::load(&city.schedule(), None).unwrap())
    }

    /// Puts a schedule on the server, and downloads it.
    pub fn publishing(mut self, schedule: Arc<Index>) -> Self {
        self.publisher.published.insert(0, Ok(schedule));
        self.refresh(0);
        self
    }

    pub fn refresh(&mut self, feed: usize) {
        self.refreshed_at = self.now;
        let event = download(&self.watch, &mut self.publisher, FeedIndex(feed), Time::from_unix(self.now));
        self.handle(event);
    }

    pub fn handle(&mut self, event: Event) {
        let now = Time::from_unix(self.now);
        let effects = play(&mut self.watch, &mut self.publisher, event, now);
        self.absorb(effects);
    }

    fn absorb(&mut self, effects: Vec<Effect>) {
        for effect in &effects {
            let agency = self.watch.agency();
            match effect {
                Effect::Judged(judged) => {
                    self.latest
                        .insert(agency[judged.feed].kind, (judged.judgement.clone(), judged.outcome.clone()));
                }
                Effect::Measured { counts, .. } => self.accuracy.add(counts.clone()),
                Effect::Save { feed, state } => {
                    self.saved.insert(agency[*feed].id.clone(), (**state).clone());
                }
                _ => {}
            }
        }
        let (judged, others): (Vec<_>, Vec<_>) =
            effects.into_iter().partition(|it| matches!(it, Effect::Judged(_) | Effect::Measured { .. }));
        for effect in judged {
            self.backlog.absorb(self.watch.agency(), &mut self.logs, effect);
        }
        self.reporter.absorb(others, Time::from_unix(self.now));
    }

    /// The statuses and the history so far, for a store.
    pub fn take_backlog(&mut self) -> Backlog {
        self.backlog.drain(&mut self.logs);
        std::mem::take(&mut self.backlog)
    }

    /// Ends the following of runs, and gives the accuracy of all that was polled.
    pub fn accuracy(&mut self) -> AccuracyReport {
        let effects = self.watch.finish_accuracy(Time::from_unix(self.now));
        self.absorb(effects);
        AccuracyReport::of(self.watch.agency(), self.accuracy.clone())
    }

    /// Polls predictions and positions every so many seconds.
    pub fn run_both(
        &mut self,
        seconds: i64,
        every: i64,
        mut serve: impl FnMut(FeedKind, Time) -> FeedMessage,
    ) {
        for _ in 0..seconds / every {
            for kind in [TripUpdates, VehiclePositions] {
                self.poll(kind, Ok(serve(kind, Time::from_unix(self.now)).bytes()));
            }
            self.now += every;
        }
        self.reporter.advance(Time::from_unix(self.now));
    }

    /// Stops in good order, and starts again with `config`.
    pub fn restart(&mut self, config: &'static Config) {
        self.absorb(self.watch.save());
        self.crash(config);
    }

    /// A new process with `config`, which has only what happened to be stored.
    pub fn crash(&mut self, config: &'static Config) {
        let agency = &config.agencies[0];
        self.watch = Watch::new(Arc::clone(agency), Mode::Continuous);
        let (saved, incidents) = (self.saved.clone(), self.incidents());
        for effect in self.watch.restore(
            |feed| saved.get(&agency[feed].id).cloned(),
            incidents,
            Time::from_unix(self.now),
        ) {
            match effect {
                Effect::LoadVersion { feed, hash } => {
                    let schedule = self.publisher.load(feed, &hash);
                    self.handle(Event::VersionLoaded { feed, hash, schedule });
                }
                other => self.absorb(vec![other]),
            }
        }
    }

    fn position(&self, kind: FeedKind) -> FeedIndex {
        self.watch.agency().indexed_feeds().find(|(_, feed)| feed.kind == kind).unwrap().0
    }

    pub fn polled(mut self, kind: FeedKind, poll: Poll) -> Self {
        self.handle(Event::polled(self.position(kind), poll, self.health));
        self
    }

    pub fn poll(&mut self, kind: FeedKind, answer: Answer) {
        self.poll_feed(self.position(kind), answer);
    }

    pub fn poll_feed(&mut self, feed: FeedIndex, answer: Answer) {
        self.polls += 1;
        self.handle(Event::polled(feed, Poll::instant(Time::from_unix(self.now), answer), self.health));
    }

    pub fn got(mut self, kind: FeedKind, answer: Answer) -> Self {
        self.poll(kind, answer);
        self
    }

    pub fn sent(self, kind: FeedKind, entities: impl IntoIterator<Item = FeedEntity>) -> Self {
        let body = message(self.now, entities).bytes();
        self.got(kind, Ok(body))
    }

    pub fn updates(self, entities: impl IntoIterator<Item = FeedEntity>) -> Self {
        self.sent(TripUpdates, entities)
    }

    pub fn vehicles(self, entities: impl IntoIterator<Item = FeedEntity>) -> Self {
        self.sent(VehiclePositions, entities)
    }

    pub fn later(mut self, seconds: i64) -> Self {
        self.now += seconds;
        self
    }

    /// Polls the trip updates at the watch's own pace, and refreshes the schedule at its, for some seconds.
    pub fn run(&mut self, seconds: i64, mut serve: impl FnMut(Time) -> Answer) {
        let end = self.now + seconds;
        while self.now < end {
            if self.publisher.published.contains_key(&0)
                && self.now - self.refreshed_at >= self.watch.interval(FeedIndex(0)).as_secs() as i64
            {
                self.refresh(0);
            }
            self.poll(TripUpdates, serve(Time::from_unix(self.now)));
            self.now += self.watch.interval(self.position(TripUpdates)).as_secs() as i64;
        }
        self.reporter.advance(Time::from_unix(self.now));
    }

    pub fn run_healthy(&mut self, city: &City, seconds: i64) {
        self.run(seconds, |now| Ok(city.snapshot(TripUpdates, now).bytes()));
    }

    pub fn run_renamed(&mut self, city: &City, share: f64, seconds: i64) {
        self.run(seconds, |now| Ok(city.snapshot(TripUpdates, now).renamed("x:", share).bytes()));
    }

    pub fn level(&self) -> Level {
        self.watch.level(self.position(TripUpdates))
    }

    pub fn judgement(&self, kind: FeedKind) -> &Judgement {
        &self.latest[&kind].0
    }

    pub fn outcome(&self, kind: FeedKind) -> &Outcome {
        &self.latest[&kind].1
    }

    pub fn judgements(&self) -> impl Iterator<Item = &Judgement> {
        self.latest.values().map(|(judgement, _)| judgement)
    }

    /// Among the latest findings of all feeds.
    pub fn finding(&self, rule: &str) -> Option<&Finding> {
        self.judgements()
            .flat_map(|judgement| &judgement.findings)
            .find(|finding| finding.rule.as_str() == rule)
    }

    pub fn severity(&self, rule: &str) -> Option<Severity> {
        self.finding(rule).map(|finding| finding.severity)
    }

    /// The rules with findings at or above a severity, sorted.
    pub fn rules_from(&self, least: Severity) -> Vec<&str> {
        let findings = self.judgements().flat_map(|judgement| &judgement.findings);
        let rules: std::collections::BTreeSet<_> =
            findings.filter(|it| it.severity >= least).map(|it| it.rule.as_str()).collect();
        rules.into_iter().collect()
    }

    pub fn critical(&self) -> Vec<&str> {
        self.rules_from(Severity::Critical)
    }

    #[track_caller]
    pub fn assert_no_errors(&self) {
        assert_eq!(
            self.rules_from(Severity::Error),
            [""; 0],
            "{:#?}",
            self.judgements().flat_map(|it| &it.findings).collect::<Vec<_>>()
        );
    }

    /// Running and covered runs.
    pub fn coverage(&self) -> Option<(usize, usize)> {
        self.judgement(TripUpdates).coverage.as_ref().map(|it| (it.running, it.covered))
    }

    /// Checked and unknown ids.
    pub fn counts(&self, kind: FeedKind) -> (usize, usize) {
        self.judgement(kind).trips.as_ref().map(|it| (it.checked, it.unknown)).unwrap()
    }

    pub fn incidents(&self) -> Vec<Incident> {
        let mut incidents: Vec<_> = self.reporter.incidents.values().cloned().collect();
        incidents.sort_by_key(|incident| incident.opened_at());
        incidents
    }

    /// Each incident's rule and blame, and whether it is open.
    pub fn story(&self) -> Vec<String> {
        self.incidents()
            .iter()
            .map(|it| {
                format!("{} {} {}", it.finding.rule, it.blame, if it.is_open() { "open" } else { "closed" })
            })
            .collect()
    }

    /// The types of the reports to `agency` or to `ops`, reminders left out.
    pub fn reports(&self, to: &str) -> Vec<&'static str> {
        self.reporter
            .reports
            .iter()
            .filter(|it| it.to.to_string() == to && it.kind != ReportKind::Reminder)
            .map(|it| &*it.kind.to_string().leak())
            .collect()
    }
}
