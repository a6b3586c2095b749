//! The results of a check, whatever the format.

use itertools::Itertools;
use serde_json::{Value, json};

use super::gate::Caution;
use crate::check::Row;
use crate::model::text::{counted, seconds, thousands};
use crate::model::{FeedKind, Finding, Severity, Status};
use crate::rules::named;

pub(super) struct Results {
    pub feeds: Vec<FeedResult>,
    pub fail_on: Severity,
    pub cautions: Vec<Caution>,
    pub cautions_fail: bool,
}

pub(super) struct FeedResult {
    pub row: Row,
    pub status: Status,
    /// It would fail, but is no worse than under the base file.
    pub excused: bool,
    /// Why it fails beside the base file, whatever its findings.
    pub objection: Option<String>,
}

/// Two polls a moment apart differ by about this much of their trips.
const NOISE: f64 = 0.05;

fn is_no_worse(new: &Finding, old: &Finding) -> bool {
    let is_comparable = new.rule == old.rule || old.is_critical();
    is_comparable && new.severity <= old.severity && new.share <= old.share + NOISE
}

impl Results {
    pub fn new(rows: Vec<Row>, fail_on: Severity, reachable_only: bool) -> Self {
        let result = |mut row: Row| {
            if reachable_only {
                row.judgement.conclusive = row.judgement.has_snapshot;
                row.judgement.skipped.clear();
            }
            FeedResult { status: row.judgement.status(fail_on), row, excused: false, objection: None }
        };
        Self {
            feeds: rows.into_iter().map(result).collect(),
            fail_on,
            cautions: Vec::new(),
            cautions_fail: false,
        }
    }

    pub fn failing(&self) -> impl Iterator<Item = &Row> {
        self.feeds.iter().filter(|feed| feed.status == Status::Fail).map(|feed| &feed.row)
    }

    /// Passes the feeds whose every failing finding is matched under the base file.
    pub fn excuse(&mut self, base: &[Row]) {
        for feed in self.feeds.iter_mut().filter(|feed| feed.status == Status::Fail) {
            let (row, fail_on) = (&feed.row, self.fail_on);
            let of_kind = base
                .iter()
                .filter(|old| old.agency.id == row.agency.id && old.feed().kind == row.feed().kind);
            let counterpart = of_kind.min_by_key(|old| {
                (old.feed().id != row.feed().id, old.feed().ordinal.abs_diff(row.feed().ordinal))
            });
            let earlier = counterpart.map_or(&[][..], |old| &old.judgement.findings);
            let mut failing = row.judgement.findings.iter().filter(|finding| finding.severity >= fail_on);
            if failing.all(|new| earlier.iter().any(|old| is_no_worse(new, old))) {
                feed.status = Status::Pass;
                feed.excused = true;
            }
        }
    }

    /// A schedule that loads does not make up for realtime feeds of which none could be judged.
    pub fn status(&self) -> Status {
        let mut realtime =
            self.feeds.iter().filter(|feed| feed.row.feed().kind != FeedKind::Schedule).peekable();
        if self.failing().next().is_some() || (self.cautions_fail && !self.cautions.is_empty()) {
            Status::Fail
        } else if realtime.peek().is_some() && realtime.all(|feed| feed.status == Status::Inconclusive) {
            Status::Inconclusive
        } else {
            Status::Pass
        }
    }

    pub fn summary(&self) -> String {
        match self.cautions.len() {
            0 => self.summary_of_feeds(),
            count => {
                format!("{}; {} by which less is watched", self.summary_of_feeds(), counted(count, "change"))
            }
        }
    }

    fn summary_of_feeds(&self) -> String {
        if self.feeds.is_empty() {
            return "no feed to check".to_owned();
        }
        let count = |status| self.feeds.iter().filter(|feed| feed.status == status).count();
        let parts =
            [(Status::Fail, "failed"), (Status::Inconclusive, "inconclusive"), (Status::Pass, "passed")];
        let parts = parts
            .iter()
            .filter(|(status, _)| count(*status) > 0)
            .map(|(status, word)| format!("{} {word}", count(*status)));
        format!("{}: {}", counted(self.feeds.len(), "feed"), parts.format(", "))
    }

    /// Failures first, the most riders first among them; otherwise as configured.
    pub fn worst_first(&self) -> Vec<&FeedResult> {
        let weight = |feed: &&FeedResult| {
            let rank = feed
                .row
                .incident
                .as_ref()
                .filter(|_| feed.status == Status::Fail)
                .map(|incident| incident.rank());
            std::cmp::Reverse((feed.status == Status::Fail, feed.status == Status::Inconclusive, rank))
        };
        self.feeds.iter().sorted_by_key(weight).collect()
    }

    pub fn to_json(&self) -> Value {
        let feed = |result: &FeedResult| {
            let (row, judgement) = (&result.row, &result.row.judgement);
            let mut value = json!({
                "agency": row.agency.id,
                "kind": row.feed().kind,
                "source": row.feed().source.shown,
                "status": result.status,
                "outcome": row.outcome.state,
                "age_seconds": judgement.age_seconds,
                "in_service": judgement.in_service,
                "trips": judgement.trips,
                "coverage": judgement.coverage,
                "served": judgement.served,
                "findings": judgement.findings,
                "skipped": judgement.skipped,
            });
            if let Some(it) = &row.version {
                value["schedule"] = json!({ "hash": it.hash, "version": it.label, "trips": it.trips, "first_day": it.first_day, "last_day": it.last_day });
            }
            if result.excused {
                value["no_worse_than_base"] = true.into();
            }
            if let Some(objection) = &result.objection {
                value["worse_than_base"] = objection.as_str().into();
            }
            value
        };
        let mut value =
            json!({ "status": self.status(), "feeds": self.feeds.iter().map(feed).collect::<Vec<_>>() });
        if !self.cautions.is_empty() {
            value["cautions"] = json!(self.cautions);
        }
        value
    }
}

impl FeedResult {
    pub fn name(&self) -> String {
        format!("{} {}", self.row.agency.id, self.row.feed().kind)
    }

    /// The figures, and why the status is not the obvious one.
    pub fn facts(&self) -> Vec<String> {
        let judgement = &self.row.judgement;
        let number = |count: usize| thousands(count as u64);
        let version = self.row.version.as_ref().map(|it| {
            let dates = it.first_day.zip(it.last_day).map(|(first, last)| format!(", {first} to {last}"));
            format!("{}{}, hash {}", counted(it.trips, "trip"), dates.unwrap_or_default(), it.hash)
        });
        let trips = judgement.trips.as_ref().map(|it| {
            let extra = if it.extra > 0 { format!(", {} extra", number(it.extra)) } else { String::new() };
            format!("{} checked, {} unknown{extra}", counted(it.checked, "trip id"), number(it.unknown))
        });
        let facts = [
            version,
            judgement.age_seconds.map(|age| format!("age {}", seconds(age))),
            trips,
            judgement.served.as_ref().map(|it| {
                format!("{} of {} served", number(it.served), counted(it.expected, "expected run"))
            }),
            (judgement.in_service == Some(false)).then(|| "out of service".to_owned()),
            self.excused.then(|| "no worse than under the base file".to_owned()),
        ];
        facts.into_iter().flatten().collect()
    }

    pub fn why_inconclusive(&self) -> String {
        let judgement = &self.row.judgement;
        let skipped = [&named::EMPTY, &named::STALE, &named::UNKNOWN_TRIP]
            .iter()
            .find_map(|rule| judgement.skipped.iter().find(|it| it.rule == rule.id()));
        let refusal = judgement.findings.first().filter(|_| !judgement.has_snapshot);
        refusal
            .map(|it| it.message.as_str())
            .or(skipped.map(|it| it.reason))
            .unwrap_or("there was nothing to judge")
            .to_owned()
    }
}
