//! Turning one feed's outcomes into its status and its details.

use std::time::Duration;

use crate::measure::RouteCoverage;
use crate::model::{Agency, Feed, Redactor, Severity, fingerprint};
use crate::store::{CurrentFault, FeedDetail, FeedNumber, FeedStatus, Strip};
use crate::watch::{HistoryLog, Judged, NewHistory};

/// Unchanged findings are written again, with fresh counts, after this many polls.
const POLLS_PER_DETAIL: u32 = 10;

pub struct FeedLog {
    pub(super) number: FeedNumber,
    pub(super) history: HistoryLog,
    strip: Strip,
    /// Which rules had findings when the detail was last written, and how many polls ago that was.
    detail: Option<(u64, u32)>,
}

pub(super) struct Entry {
    pub status: FeedStatus,
    pub detail: Option<FeedDetail>,
    pub history: Option<NewHistory>,
}

impl FeedLog {
    pub fn new(agency: &Agency, feed: &Feed, earlier: Option<&FeedStatus>) -> Self {
        Self {
            number: FeedNumber::of(&feed.id),
            history: HistoryLog::new(agency, feed),
            strip: earlier.map(|it| it.strip.clone()).unwrap_or_default(),
            detail: None,
        }
    }

    pub(super) fn enter(&mut self, feed: &Feed, secrets: &Redactor, mut judged: Judged) -> Entry {
        let is_realtime = judged.took.is_some();
        let mut history = None;
        if is_realtime {
            let added = self.history.enter(&mut judged, secrets);
            self.strip.add(&added, feed.settings.open_after, judged.at);
            history = self.history.take_if_due(judged.at);
        }
        let Judged { at, outcome, judgement, level, took, incident_since, .. } = judged;
        let count =
            |severity| judgement.findings.iter().filter(|finding| finding.severity == severity).count();
        let current_for =
            (feed.settings.interval * 3).max(Duration::from_mins(if is_realtime { 2 } else { 15 }));
        let status = FeedStatus {
            polled_at: at,
            good_until: at + current_for + feed.settings.timeout,
            state: outcome.state,
            status: judgement.status(Severity::Critical),
            level,
            fault: outcome.fault.or(outcome.recurring).map(|fault| CurrentFault {
                blame: fault.blame(),
                rule: fault.finding.rule,
                share: fault.harm.share,
                routes: fault.harm.routes,
                incident_since,
            }),
            in_service: judgement.in_service,
            age_seconds: judgement.age_seconds,
            response_ms: took.map(|took| took.as_millis() as u64),
            trips: judgement.trips.as_ref().map(|it| (it.checked, it.unknown)),
            coverage: judgement.coverage.as_ref().map(|it| (it.running, it.covered)),
            served: judgement.served.as_ref().map(|it| (it.expected, it.served)),
            errors: count(Severity::Error),
            warnings: count(Severity::Warning),
            strip: self.strip.clone(),
        };
        let found: Vec<_> = judgement.findings.iter().map(|it| (&it.rule, it.severity as u8)).collect();
        let rules = fingerprint((found, judgement.skipped.len()));
        let polls_since = match self.detail {
            Some((written, polls)) if written == rules && polls < POLLS_PER_DETAIL && is_realtime => polls,
            _ => 0,
        };
        self.detail = Some((rules, polls_since + 1));
        let detail = (polls_since == 0).then(|| FeedDetail {
            findings: judgement.findings,
            skipped: judgement.skipped.into_iter().map(|it| (it.rule, it.reason.to_owned())).collect(),
            routes: judgement
                .coverage
                .into_iter()
                .flat_map(|it| it.routes)
                .map(|it| RouteCoverage { route: it.route.cleaned(secrets), ..it })
                .collect(),
            delays: judgement.delays.to_vec(),
            audited: judgement.audited,
        });
        Entry { status, detail, history }
    }
}
