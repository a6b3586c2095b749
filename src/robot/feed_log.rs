//! Turning one feed's judgements into its status and its history.

use std::time::Duration;

use crate::model::{Agency, Blame, Feed, Severity, Time, Totals, fingerprint};
use crate::store::{Bucket, FINE, FeedDetail, FeedStatus, Series, Strip};
use crate::watch::Judged;

/// Unchanged findings are written again, with fresh counts, after this many polls. So is a bucket.
const POLLS_PER_WRITE: i64 = 10;

pub struct FeedLog {
    series: Series,
    strip: Strip,
    bucket: Option<Bucket>,
    /// Which rules had findings when the detail was last written, and how many polls ago that was.
    detail: Option<(u64, i64)>,
}

pub(super) struct Entry {
    pub status: FeedStatus,
    pub detail: Option<FeedDetail>,
    pub bucket: Option<(Series, Bucket)>,
}

fn totals_of(judged: &Judged) -> Totals {
    let judgement = &judged.judgement;
    let millis = |duration: Duration| i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
    let took = judged.took.filter(|_| judgement.has_snapshot);
    let mut totals = Totals {
        polls: 1,
        responses: took.is_some().into(),
        response_ms: took.map_or(0, millis),
        ..Totals::default()
    };
    if judgement.in_service == Some(false) {
        return Totals { idle_ms: millis(judged.lasted), ..totals };
    }
    // `unreliable` speaks of the past hour, whose bad polls have been counted already.
    let mut faults = judgement
        .findings
        .iter()
        .filter(|it| it.is_critical() && it.rule != crate::rules::named::UNRELIABLE.name);
    match faults.next().map(|finding| finding.blame) {
        Some(Blame::Agency) => totals.down_ms = millis(judged.lasted),
        None if judgement.conclusive => totals.up_ms = millis(judged.lasted),
        _ => {}
    }
    if let Some(age) = judgement.age_seconds {
        (totals.aged, totals.age_seconds) = (1, age);
    }
    if let Some(trips) = &judgement.trips {
        (totals.checked, totals.matched) =
            (trips.checked as i64, trips.checked.saturating_sub(trips.unknown) as i64);
    }
    if let Some(coverage) = &judgement.coverage {
        (totals.running, totals.covered) = (coverage.running as i64, coverage.covered as i64);
    }
    totals
}

impl FeedLog {
    pub fn new(agency: &Agency, feed: &Feed, earlier: Option<&FeedStatus>) -> Self {
        Self {
            series: Series::of(agency, feed),
            strip: earlier.map(|it| it.strip.clone()).unwrap_or_default(),
            bucket: None,
            detail: None,
        }
    }

    pub(super) fn take_bucket(&mut self) -> Option<(Series, Bucket)> {
        Some((self.series, self.bucket.take()?))
    }

    pub(super) fn enter(&mut self, feed: &Feed, judged: Judged) -> Entry {
        let mut finished = None;
        if judged.took.is_some() {
            let (totals, start) = (totals_of(&judged), Time::from_unix(judged.at.unix() / FINE * FINE));
            self.strip.add(&totals, feed.settings.open_after, judged.at);
            if self
                .bucket
                .is_some_and(|bucket| bucket.start != start || bucket.totals.polls >= POLLS_PER_WRITE)
            {
                finished = self.take_bucket();
            }
            self.bucket.get_or_insert(Bucket { start, totals: Totals::default() }).totals += totals;
        }
        let Judged { at, judgement, level, took, .. } = judged;
        let count =
            |severity| judgement.findings.iter().filter(|finding| finding.severity == severity).count();
        let status = FeedStatus {
            polled_at: at,
            good_until: at
                + (feed.settings.interval * 3).max(Duration::from_mins(if took.is_some() { 2 } else { 15 }))
                + feed.settings.timeout,
            status: judgement.status(Severity::Critical),
            level,
            fault: judgement
                .findings
                .first()
                .filter(|it| it.is_critical())
                .map(|it| (it.rule.clone(), it.blame)),
            in_service: judgement.in_service,
            age_seconds: judgement.age_seconds,
            response_ms: took.map(|took| took.as_millis() as u64),
            trips: judgement.trips.as_ref().map(|it| (it.checked, it.unknown)),
            coverage: judgement.coverage.as_ref().map(|it| (it.running, it.covered)),
            errors: count(Severity::Error),
            warnings: count(Severity::Warning),
            strip: self.strip.clone(),
        };
        let rules = fingerprint((
            judgement.findings.iter().map(|it| (&it.rule, it.severity as u8)).collect::<Vec<_>>(),
            judgement.skipped.len(),
        ));
        let polls_since = self
            .detail
            .filter(|(written, polls)| *written == rules && *polls < POLLS_PER_WRITE && took.is_some())
            .map(|(_, polls)| polls);
        self.detail = Some((rules, polls_since.unwrap_or(0) + 1));
        let detail = polls_since.is_none().then(|| FeedDetail {
            findings: judgement.findings,
            skipped: judgement.skipped.iter().map(|it| (it.rule.to_owned(), it.reason.to_owned())).collect(),
            routes: judgement.coverage.map(|coverage| coverage.routes).unwrap_or_default(),
            delays: judgement.delays.to_vec(),
            audited: judgement.audited,
        });
        Entry { status, detail, bucket: finished }
    }
}
