//! The sum of all verdicts on one poll.

use std::cmp::Reverse;

use foldhash::HashSet;
use itertools::Itertools;
use serde::Serialize;

use super::walk::Walk;
use super::{PollContext, SnapshotContext, Verdicts};
use crate::measure::Coverage;
use crate::model::text::lossy;
use crate::model::{Blame, Feed, FeedKind, Finding, Redactor, RuleId, Served, Severity, Skipped, Status};
use crate::resolve::Resolution;
use crate::rules::{Rule, ScheduleContext, Verdict};

/// Where the bars of the delay histogram meet, in seconds late.
pub const DELAY_BOUNDS: [i64; 6] = [-60, 60, 180, 300, 600, 1200];

#[derive(Clone, Debug, Default)]
pub struct Judgement {
    /// Worst first; among critical ones, the root cause first.
    pub findings: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    /// The rules that were put to the test, and over which an incident can close.
    pub clear: Vec<RuleId>,
    /// Whether there was anything to judge.
    pub conclusive: bool,
    pub has_snapshot: bool,
    pub age_seconds: Option<i64>,
    /// The same, but seeing through a header that is fresher than all that is beneath it.
    pub data_age_seconds: Option<i64>,
    pub trips: Option<TripCounts>,
    pub coverage: Option<Coverage>,
    pub served: Option<Served>,
    /// Unknown without a timetable.
    pub in_service: Option<bool>,
    pub minimum: usize,
    /// Entities of the feed's own kind.
    pub entities: usize,
    pub partial_by_design: bool,
    pub audited: usize,
    pub audited_all: bool,
    pub delays: [u32; DELAY_BOUNDS.len() + 1],
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TripCounts {
    /// Distinct ids that must be in trips.txt.
    pub checked: usize,
    pub unknown: usize,
    pub unknown_ids: Vec<String>,
    /// Distinct ids that need not be, shown so that they cannot hide a mismatch.
    pub extra: usize,
}

impl Judgement {
    pub fn status(&self, fail_on: Severity) -> Status {
        match self.findings.first() {
            Some(worst) if worst.severity >= fail_on => Status::Fail,
            _ if self.conclusive => Status::Pass,
            _ => Status::Inconclusive,
        }
    }

    pub fn critical(&self, blame: Blame) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.is_critical() && finding.blame == blame)
    }

    pub fn found(&self, rule: &Rule) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.rule == rule.id())
    }

    pub fn has_critical(&self) -> bool {
        self.findings.iter().any(Finding::is_critical)
    }

    pub(super) fn of_poll(setting: &PollContext, verdicts: Verdicts, root_cause: Option<&Rule>) -> Self {
        Self {
            served: setting.losses.map(|losses| losses.tally.served()),
            in_service: setting.service.map(|service| service.in_service),
            minimum: setting.minimum(),
            ..Self::from_verdicts(setting.feed, setting.secrets, verdicts, root_cause)
        }
    }

    pub(super) fn of_snapshot(
        context: &SnapshotContext,
        verdicts: Verdicts,
        root_cause: Option<&Rule>,
        walk: &Walk,
    ) -> Self {
        let entities = context.entities_of_kind();
        let partial_by_design = context.is_partial_by_design();
        let may_be_empty = context.feed.kind == FeedKind::Alerts || partial_by_design;
        // Ids that could not be matched for want of a schedule have not passed.
        let unmatched = context.schedule_gap.is_some() && context.has_schedule_feed;
        let says_something =
            entities > 0 && !context.is_old() && !(unmatched && context.feed.kind.carries_trips());
        let is_quiet = !context.is_old() && context.losses.is_some_and(|it| it.rests_on_too_few_runs);
        Self {
            conclusive: says_something || is_quiet || (may_be_empty && context.snapshot.header.is_some()),
            has_snapshot: true,
            age_seconds: context.observation.age.map(|age| age.seconds.max(0)),
            data_age_seconds: context.observation.data_age_seconds(),
            trips: TripCounts::of(context),
            coverage: context.coverage.clone(),
            entities,
            partial_by_design,
            audited: walk.audited,
            audited_all: walk.audited == context.mentions.len(),
            delays: walk.delays,
            ..Self::of_poll(context, verdicts, root_cause)
        }
    }

    pub(super) fn of_schedule(context: &ScheduleContext, verdicts: Verdicts) -> Self {
        Self {
            conclusive: context.state.in_force().is_some(),
            audited_all: true,
            ..Self::from_verdicts(context.feed, context.secrets, verdicts, None)
        }
    }

    fn from_verdicts(feed: &Feed, secrets: &Redactor, verdicts: Verdicts, root_cause: Option<&Rule>) -> Self {
        let mut judgement = Self::default();
        let mut failed = Vec::new();
        for (rule, verdict) in verdicts {
            let chosen = feed.settings.rules.get(&rule.id()).map(|setting| setting.severity());
            let is_clear = match &verdict {
                Verdict::Pass => true,
                Verdict::BelowHalfThreshold(_) => chosen.is_none(),
                // Only harm made it critical, and there is none now.
                Verdict::Fail(finding) => {
                    chosen.is_none() && rule.severity < Severity::Critical && !finding.is_critical()
                }
                Verdict::Undecided | Verdict::Skipped(_) => false,
            };
            if is_clear {
                judgement.clear.push(rule.id());
            }
            match verdict {
                Verdict::Pass | Verdict::Undecided => {}
                Verdict::Skipped(reason) => judgement.skipped.push(Skipped { rule: rule.id(), reason }),
                Verdict::Fail(mut finding) | Verdict::BelowHalfThreshold(mut finding) => {
                    if let Some(severity) = chosen.unwrap_or(Some(finding.severity)) {
                        finding.severity = severity;
                        failed.push((rule, *finding));
                    }
                }
            }
        }
        let critical: Vec<_> =
            failed.iter().filter(|(_, it)| it.is_critical()).map(|(rule, _)| *rule).collect();
        let is_root = |rule: &Rule| root_cause == Some(rule);
        failed
            .retain(|(rule, _)| is_root(rule) || !rule.follows.iter().any(|cause| critical.contains(cause)));
        failed.sort_by_cached_key(|(rule, finding)| {
            let depth =
                finding.is_critical().then(|| (!is_root(rule), Rule::all().position(|other| other == *rule)));
            (Reverse(finding.severity), depth, Reverse(finding.count), rule.name)
        });
        judgement.findings = failed.into_iter().map(|(_, finding)| finding).collect();
        judgement.findings.iter_mut().for_each(|finding| finding.clean(secrets));
        judgement
    }
}

impl TripCounts {
    fn of(context: &SnapshotContext) -> Option<Self> {
        if context.schedules().is_empty()
            || context.schedule_loading
            || (context.mentions.is_empty() && !context.feed.kind.carries_trips())
        {
            return None;
        }
        let ids_where = |wanted: fn(&Resolution) -> bool| {
            context
                .mentions
                .iter()
                .filter(move |it| wanted(&it.resolution))
                .filter_map(|mention| mention.trip_id())
        };
        let unknown = ids_where(|it| matches!(it, Resolution::UnknownId)).sorted_unstable().dedup();
        let unknown_ids: Vec<_> = unknown.map(|id| context.secrets.redact(&lossy(id))).collect();
        Some(Self {
            checked: context.checked_ids(),
            unknown: unknown_ids.len(),
            unknown_ids,
            extra: ids_where(|it| matches!(it, Resolution::Extra)).collect::<HashSet<_>>().len(),
        })
    }
}
