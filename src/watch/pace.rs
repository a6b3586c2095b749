//! How hard to look: calm or escalated.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::{FailureKind, Poll, RuleId, Settings, Severity, Time};
use crate::rules::Judgement;

/// After this long, looking harder at an unchanged fault teaches nothing more.
const SETTLED_AFTER: Duration = Duration::from_mins(30);
const CLEAN_POLLS: u32 = 4;
const ERRORS_REMEMBERED: Duration = Duration::from_hours(7 * 24);
const WARY_AFTER_429: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[default]
    Calm,
    Escalated,
}

/// The errors that a feed has had lately, each with when it was first and last seen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsualErrors {
    /// Whether a full audit has shown what this feed is like.
    pub has_baseline: bool,
    pub seen: BTreeMap<RuleId, (Time, Time)>,
}

impl UsualErrors {
    pub fn seen_since(&self, from: Time) -> impl Iterator<Item = &RuleId> {
        self.seen.iter().filter(move |(_, (_, last))| *last >= from).map(|(rule, _)| rule)
    }

    /// The rules whose findings call for a closer look.
    pub(super) fn troubles<'a>(
        &self,
        judgement: &'a Judgement,
        now: Time,
    ) -> impl Iterator<Item = &'a RuleId> {
        let is_usual = move |rule: &RuleId| {
            !self.has_baseline
                || self.seen.get(rule).is_some_and(|(first, _)| now.since(*first) >= SETTLED_AFTER)
        };
        let findings = judgement.findings.iter();
        findings
            .filter(move |it| it.is_critical() || (it.severity == Severity::Error && !is_usual(&it.rule)))
            .map(|it| &it.rule)
    }

    pub(super) fn note(&mut self, judgement: &Judgement, schedule_loading: bool, now: Time) {
        let first = if self.has_baseline { now } else { Time::default() };
        for finding in judgement.findings.iter().filter(|finding| finding.severity == Severity::Error) {
            self.seen.entry(finding.rule.clone()).or_insert((first, now)).1 = now;
        }
        self.seen.retain(|_, (_, last)| now.since(*last) < ERRORS_REMEMBERED);
        self.has_baseline |= judgement.entities > 0 && judgement.audited_all && !schedule_loading;
    }
}

#[derive(Default)]
pub(super) struct Pace {
    level: Level,
    /// The rules in trouble since the feed was last clean, and when the latest of them joined.
    troubles: BTreeSet<RuleId>,
    changed_at: Time,
    clean_polls: u32,
    refusals: u32,
    wary_until: Time,
}

impl Pace {
    pub fn level(&self) -> Level {
        self.level
    }

    pub fn interval(&self, settings: &Settings) -> Duration {
        match self.level {
            Level::Escalated => settings.escalated_interval.min(settings.interval),
            Level::Calm => settings.interval * 2u32.pow(self.refusals.min(4)),
        }
    }

    /// Returns the reason, if the level changed.
    pub fn note<'a>(
        &mut self,
        troubles: impl Iterator<Item = &'a RuleId>,
        poll: &Poll,
        now: Time,
    ) -> Option<String> {
        if poll.outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::RateLimited) {
            self.refusals += 1;
            self.wary_until = now + WARY_AFTER_429;
        } else {
            self.refusals = 0;
        }
        self.clean_polls = self.clean_polls.saturating_add(1);
        for rule in troubles {
            self.clean_polls = 0;
            if self.troubles.insert(rule.clone()) {
                self.changed_at = now;
            }
        }
        if self.clean_polls >= CLEAN_POLLS {
            self.troubles.clear();
        }
        let (level, reason) = if self.troubles.is_empty() {
            (Level::Calm, "polls are clean")
        } else if now < self.wary_until {
            (Level::Calm, "the server limits our rate")
        } else if now.since(self.changed_at) >= SETTLED_AFTER {
            (Level::Calm, "the fault is confirmed and unchanged")
        } else {
            (Level::Escalated, "")
        };
        let changed = std::mem::replace(&mut self.level, level) != level;
        changed
            .then(|| if level == Level::Calm { reason.to_owned() } else { self.troubles.iter().join(", ") })
    }
}
