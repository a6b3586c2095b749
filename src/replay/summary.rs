//! What one feed's replayed polls add up to, short of incidents.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{RuleId, Severity};
use crate::watch::Judged;

#[derive(Default)]
pub struct FeedSummary {
    pub polls: usize,
    /// Those that came so long after the one before that the time between them was not watched.
    pub far_apart: usize,
    pub findings: BTreeMap<RuleId, RuleSummary>,
    last_poll: Option<crate::model::Time>,
}

#[derive(Serialize)]
pub struct RuleSummary {
    /// The worst that it was, and its latest message at that.
    pub severity: Severity,
    pub message: String,
    pub polls: usize,
}

impl FeedSummary {
    pub fn add(&mut self, judged: &Judged) {
        let is_later = self.last_poll.replace(judged.at).is_some_and(|last| last < judged.at);
        self.polls += 1;
        self.far_apart += usize::from(is_later && judged.lasted.is_zero() && judged.took.is_some());
        for finding in &judged.judgement.findings {
            let blank = || RuleSummary { severity: finding.severity, message: String::new(), polls: 0 };
            let summary = self.findings.entry(finding.rule.clone()).or_insert_with(blank);
            summary.polls += 1;
            if finding.severity >= summary.severity {
                summary.severity = finding.severity;
                summary.message.clone_from(&finding.message);
            }
        }
    }
}
