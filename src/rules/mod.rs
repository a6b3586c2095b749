//! The rules. Each is one value that holds its name, codes, severity, explanation and checks.

mod checks;
mod engine;

pub use checks::schedule::{ScheduleContext, ScheduleState};
pub use checks::{FAMILIES, named};
pub use engine::{
    Accuracy, Audit, Collapsed, DELAY_BOUNDS, Judgement, PollContext, PollMemory, SiblingFeeds,
    SnapshotContext, TripCounts, Visit, judge, judge_schedule,
};

use crate::model::text::{nearest, thousands};
use crate::model::{Blame, Finding, Loss, RuleId, Settings, Severity, share};
use crate::realtime::wire::{Alert, EntitySelector, FeedEntity};

pub struct Rule {
    pub name: &'static str,
    /// What other validators call it.
    pub codes: &'static [&'static str],
    /// The worst that it gives by its own test.
    pub severity: Severity,
    pub blame: Blame,
    /// What we saw, as it follows a count: "3 of 40 trips: …".
    pub fault: &'static str,
    /// When exactly it fires, and what riders lose.
    pub about: &'static str,
    /// The same for an agency, where `about` goes into our thresholds and settings.
    pub in_short: Option<&'static str>,
    pub fix: &'static str,
    /// How it departs from the rule of the same code in MobilityData's validator.
    pub differs: Option<&'static str>,
    /// The losses that it is the name for. It is critical when one of them is why riders lose realtime.
    pub explains: &'static [Loss],
    pub rests_on_schedule: Dependence,
    /// Some servers sleep at night, and nobody minds.
    pub may_sleep: bool,
    /// Whether a single `check` cannot show it.
    pub needs_history: bool,
    /// Whether apps go on showing realtime in spite of it.
    pub spares_realtime: bool,
    /// For what healthy feeds always have a little of: the share of things below which there is no finding.
    least_share: f64,
    needs: &'static [Need],
    /// When one of these is critical, a finding of this rule is only its consequence.
    follows: &'static [&'static Rule],
    checks: &'static [Check],
}

const ERROR: Rule = Rule {
    name: "",
    codes: &[],
    severity: Severity::Error,
    blame: Blame::Agency,
    fault: "",
    about: "",
    in_short: None,
    fix: "",
    differs: None,
    explains: &[],
    rests_on_schedule: Dependence::No,
    may_sleep: false,
    needs_history: false,
    spares_realtime: false,
    least_share: 0.0,
    needs: &[],
    follows: &[],
    checks: &[],
};
const WARNING: Rule = Rule { severity: Severity::Warning, ..ERROR };
const CRITICAL: Rule = Rule { severity: Severity::Critical, ..ERROR };

/// Whether an outdated copy of the schedule could produce a rule's finding. If so, the schedule is downloaded
/// again before an incident opens.
#[derive(Clone, Copy, PartialEq)]
pub enum Dependence {
    No,
    /// The finding is a fact about the feed, which a failed download does not excuse.
    Partly,
    Wholly,
}

/// What a rule must have before it can judge.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// A schedule that covers today.
    Schedule,
    Routes,
    Stops,
    StopTimes,
    Shapes,
    /// Knowing which runs are under way.
    Timetable,
    /// A clock that is not in doubt.
    Clock,
    /// A snapshot that is not stale, even where staleness is excused.
    Fresh,
    /// An earlier poll of this feed.
    PreviousPoll,
}

/// The detail of a fault, where there is one; it may be empty.
type Flaw = Option<String>;

/// What a rule looks at. The engine does the walking and the counting.
enum Check {
    /// How the poll ended, whether or not it gave a snapshot.
    Poll(fn(&PollContext) -> Verdict),
    Schedule(fn(&ScheduleContext) -> Verdict),
    /// The snapshot as a whole. A rule with one of these has no other check.
    Snapshot(Scope, fn(&SnapshotContext) -> Verdict),
    /// The same, for a rule that also needs what the audit of the trips added up to.
    AfterAudit(fn(&SnapshotContext, TimedTrips) -> Verdict),
    Header(fn(&SnapshotContext, &crate::realtime::wire::FeedHeader) -> Flaw),
    Entity(fn(&SnapshotContext, &FeedEntity) -> Flaw),
    Alert(fn(&SnapshotContext, &Alert) -> Flaw),
    Selector(fn(&SnapshotContext, &EntitySelector) -> Flaw),
    /// Each audited trip update and vehicle position.
    Trip(fn(&SnapshotContext, &Audit) -> Flaw),
    Update(fn(&SnapshotContext, &Audit) -> Flaw),
    Position(fn(&SnapshotContext, &Audit, &crate::realtime::wire::VehiclePosition) -> Flaw),
    /// Finds the first faulty one among some stop updates of an audited trip. Made with `each_stop!`.
    Stop(fn(&Audit, &[Visit]) -> Option<usize>),
}

/// The audited trips that have times, and those whose times are all long past.
#[derive(Clone, Copy, Default)]
struct TimedTrips {
    all: usize,
    finished: usize,
}

/// The snapshots that a check is about.
enum Scope {
    Any,
    Trips,
    Positions,
}

enum Verdict {
    Pass,
    /// There was nothing of the kind to look at.
    Undecided,
    Skipped(&'static str),
    Fail(Box<Finding>),
    /// Failing, but by less than half its threshold: an incident can close over this.
    BelowHalfThreshold(Box<Finding>),
}

impl Rule {
    pub fn all() -> impl Iterator<Item = &'static Rule> {
        FAMILIES.iter().flat_map(|(_, rules)| rules.iter().copied())
    }

    pub fn id(&self) -> RuleId {
        RuleId::of(self.name)
    }

    /// Absent for a stored rule that no longer exists.
    pub fn of(id: &RuleId) -> Option<&'static Rule> {
        Self::all().find(|rule| rule.name == id.as_str())
    }

    /// Whether the rule of this id has a trait.
    pub fn has(id: &RuleId, is_so: impl Fn(&Rule) -> bool) -> bool {
        Self::of(id).is_some_and(is_so)
    }

    pub fn explaining(loss: Loss) -> Option<&'static Rule> {
        Self::all().find(|rule| rule.explains.contains(&loss))
    }

    /// The rules with this name or code, or a message that suggests one.
    pub fn find(name: &str) -> Result<Vec<&'static Rule>, String> {
        let is_it =
            |rule: &&Rule| [rule.name].iter().chain(rule.codes).any(|it| it.eq_ignore_ascii_case(name));
        let found: Vec<_> = Self::all().filter(is_it).collect();
        if found.is_empty() {
            let hint = nearest(name, Self::all().map(|rule| rule.name))
                .map_or("`feedwatch explain` lists them".to_owned(), |near| {
                    format!("did you mean `{near}`?")
                });
            return Err(format!("no rule is called `{name}`; {hint}"));
        }
        Ok(found)
    }

    /// A finding about the feed as a whole.
    pub fn finding(&self, message: impl Into<String>) -> Finding {
        Finding {
            rule: self.id(),
            codes: self.codes.iter().map(|code| (*code).to_owned()).collect(),
            severity: self.severity,
            blame: self.blame,
            count: 1,
            of: 1,
            cause: None,
            message: message.into(),
            examples: Vec::new(),
            kind: None,
            recurring: None,
            data_time: None,
            date: None,
            share: 1.0,
            routes: Vec::new(),
            diagnosis: None,
            collapse: None,
            ids: Vec::new(),
        }
    }

    /// A finding about `count` of `of` things.
    fn counted(
        &self,
        settings: &Settings,
        count: usize,
        of: usize,
        things: &str,
        examples: impl IntoIterator<Item = String>,
    ) -> Finding {
        let message =
            format!("{} of {} {things}: {}", thousands(count as u64), thousands(of as u64), self.fault);
        let examples = examples.into_iter().take(settings.examples).collect();
        Finding { count, of, examples, share: share(count, of).unwrap_or(1.0), ..self.finding(message) }
    }

    /// Fails if any of `items` has a fault.
    fn over<T>(
        &self,
        settings: &Settings,
        things: &str,
        items: impl Iterator<Item = T>,
        mut fault: impl FnMut(T) -> Flaw,
    ) -> Verdict {
        let (mut count, mut of, mut examples) = (0, 0, Vec::new());
        for example in items.map(&mut fault) {
            of += 1;
            count += usize::from(example.is_some());
            if count <= settings.examples {
                examples.extend(example);
            }
        }
        match (count, of) {
            (_, 0) => Verdict::Undecided,
            (0, _) => Verdict::Pass,
            _ => self.counted(settings, count, of, things, examples).into(),
        }
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl From<Finding> for Verdict {
    fn from(finding: Finding) -> Self {
        Self::Fail(Box::new(finding))
    }
}

impl Verdict {
    fn is_critical(&self) -> bool {
        matches!(self, Self::Fail(finding) if finding.is_critical())
    }

    /// Critical when `measure` reaches `threshold` and there is `enough` to go on; otherwise `lesser`.
    fn graded(mut finding: Finding, measure: f64, threshold: f64, enough: bool, lesser: Severity) -> Self {
        // Thresholds are typed as decimals, which binary fractions miss by a hair.
        if measure < threshold - 1e-9 || !enough {
            finding.severity = lesser;
        }
        if measure < threshold / 2.0 { Self::BelowHalfThreshold(Box::new(finding)) } else { finding.into() }
    }
}

/// A fault that needs no detail.
fn flag(faulty: bool) -> Flaw {
    faulty.then(String::new)
}

/// The first of several faults that holds.
fn first_of<const N: usize>(faults: [(bool, &str); N]) -> Flaw {
    faults.into_iter().find(|(holds, _)| *holds).map(|(_, detail)| detail.to_owned())
}
