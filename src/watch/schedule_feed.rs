//! One schedule feed: how its downloads go, and judging the version in force as time passes.

use std::time::Duration;

use super::blame::Attempt;
use super::settlement::FeedIncidents;
use super::versions::ScheduleVersions;
use super::{Download, SavedState};
use crate::model::{Agency, Failure, FeedIndex, Notice, Time, Topic, fingerprint};
use crate::rules::{Judgement, ScheduleContext, ScheduleState, judge_schedule, named};

/// An unchanged verdict is still passed on this often, to show that it is current.
const REPEAT_EVERY: Duration = Duration::from_mins(5);

pub(super) struct ScheduleWatch {
    pub index: FeedIndex,
    pub versions: ScheduleVersions,
    pub downloads: DownloadState,
    pub incidents: FeedIncidents,
    pub has_passed: bool,
    pub last_judged: Option<Time>,
    /// The key of the latest notice, and the gist of the latest verdict that was passed on.
    noticed: Option<String>,
    last_told: Option<(u64, Time)>,
}

#[derive(Default)]
pub(super) struct DownloadState {
    /// False until we know what is published, or that we cannot find out.
    has_tried: bool,
    failures: u32,
    /// The latest download's failure, and since when downloads have failed.
    failure: Option<(Failure, Time)>,
    /// The latest download that failed, or that did not rest on a 304.
    pub last_afresh: Option<Attempt>,
}

impl DownloadState {
    pub fn interval(&self, usual: Duration, is_wanted: bool) -> Duration {
        let hurried = if is_wanted { usual.min(Duration::from_mins(10)) } else { usual };
        match self.failures {
            0 => hurried,
            failures => hurried.min(Duration::from_secs(15) * 2u32.pow(failures.min(12))),
        }
    }
}

impl ScheduleWatch {
    pub fn new(agency: &Agency, index: FeedIndex) -> Self {
        let trims = agency.feeds.iter().filter_map(|feed| Some(feed.rewrite.as_ref()?.schedule.clone()));
        Self {
            index,
            versions: ScheduleVersions::new(
                index,
                itertools::Itertools::unique(trims.filter(|trim| !trim.is_empty())).collect(),
            ),
            downloads: DownloadState::default(),
            incidents: FeedIncidents::default(),
            has_passed: false,
            last_judged: None,
            noticed: None,
            last_told: None,
        }
    }

    pub fn is_loading(&self) -> bool {
        self.versions.is_loading() || (self.versions.in_force().is_none() && !self.downloads.has_tried)
    }

    pub fn saved(&self) -> SavedState {
        let mut saved = SavedState {
            versions: self.versions.all().to_vec(),
            count: self.incidents.count.clone(),
            ..SavedState::default()
        };
        saved.baseline.has_passed = self.has_passed;
        saved
    }

    pub fn interrupt(&mut self, now: Time) {
        if let Some((_, since)) = &mut self.downloads.failure {
            *since = now;
        }
        self.downloads.last_afresh = None;
        self.incidents.interrupt();
        self.last_judged = None;
        self.last_told = None;
    }

    pub fn fetched(&mut self, outcome: Result<Download, Failure>, now: Time) {
        let state = &mut self.downloads;
        state.has_tried = true;
        self.last_told = None;
        match outcome {
            Ok(download) => {
                state.failure = None;
                state.failures = 0;
                if download.is_afresh {
                    state.last_afresh = Some(Attempt { at: now, succeeded: true });
                }
                self.versions.downloaded(download, now);
            }
            Err(failure) => {
                state.failures += 1;
                state.failure = Some((failure, state.failure.take().map_or(now, |(_, since)| since)));
                state.last_afresh = Some(Attempt { at: now, succeeded: false });
            }
        }
    }

    /// Until the download is back, we do not know what is published.
    pub fn lose_copy(&mut self) {
        self.downloads.has_tried = false;
        self.downloads.last_afresh = None;
    }

    /// Also gives the notice of a coming change, the first time that there is one to give.
    pub fn judge(
        &mut self,
        agency: &Agency,
        clock_in_doubt: bool,
        one_off: bool,
        now: Time,
    ) -> (Judgement, Option<Notice>) {
        let feed = &agency[self.index];
        // Under a rewrite, new ids in the schedule need not be new ids in the feed.
        let ids_matter = agency.feeds.iter().all(|feed| feed.rewrite.is_none());
        let ids_lost = if ids_matter { self.versions.ids_lost(now) } else { None };
        let versions = &self.versions;
        let context = ScheduleContext {
            feed,
            now,
            state: match versions.in_force() {
                _ if self.is_loading() => ScheduleState::Loading,
                Some(schedule) => ScheduleState::InForce(schedule),
                None => ScheduleState::Missing,
            },
            failure: self.downloads.failure.as_ref().map(|(failure, since)| (failure, *since)),
            last_day: versions.all().iter().filter_map(|version| version.last_day).max(),
            upcoming: versions.upcoming(now).and_then(|version| version.takes_effect),
            ids_lost,
            published_covers_today: versions
                .all()
                .last()
                .is_none_or(|it| it.spans(now) || versions.is_in_force(it)),
            clock_in_doubt,
            one_off,
            secrets: &agency.secrets,
        };
        let judgement = judge_schedule(&context);
        let is_changing = judgement.found(&named::SCHEDULE_IDS_CHANGING).is_some();
        let is_early = judgement.found(&named::SCHEDULE_NOT_CURRENT).is_some();
        let mut notice = None;
        if let Some(date) = context.upcoming
            && (is_changing || is_early)
        {
            let (ids_lost, ids_today) = if is_changing { ids_lost.unwrap_or_default() } else { (0, 0) };
            let topic = Topic::ScheduleChange {
                agency: agency.id.clone(),
                date,
                ids_lost,
                ids_today,
                covers_today: !is_early,
            };
            let key = format!("{} {date}", feed.id);
            if self.noticed.replace(key.clone()).as_ref() != Some(&key) {
                let zone = versions.in_force().and_then(|it| it.zone.as_ref()).or(agency.timezone.as_ref());
                let zone = zone.and_then(|zone| zone.iana_name()).map(str::to_owned);
                notice = Some(Notice { key, at: now, topic, zone });
            }
        }
        (judgement, notice)
    }

    /// Whether a verdict is worth passing on: it has changed, or has not been for a while.
    pub fn is_news(&mut self, judgement: &Judgement, state: crate::model::State, now: Time) -> bool {
        let gist = fingerprint((
            state as u8,
            self.incidents.confirmed().is_some(),
            &judgement.clear,
            judgement.findings.len(),
        ));
        let is_news = self.last_told.is_none_or(|(told, at)| told != gist || now.since(at) >= REPEAT_EVERY);
        if is_news {
            self.last_told = Some((gist, now));
        }
        is_news
    }
}
