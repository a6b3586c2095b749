//! The life of one feed's incident under one blame: it opens slowly, and closes slowly.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::count::{POLLS_TO_OPEN, Streak};
use super::facts::PollFacts;
use super::recovery::Recovery;
use crate::model::text::percent;
use crate::model::{
    Blame, Doubt, Ending, Episode, Fault, Finding, Impact, Incident, IncidentState, Proof, RuleId, Time,
    short_hash,
};
use crate::rules::Rule;

const RELAPSE_WITHIN: Duration = Duration::from_hours(1);
const LONGEST_CLOSE_AFTER: Duration = Duration::from_hours(4);
const GIVE_UP_AFTER: Duration = Duration::from_hours(7 * 24);
/// A new cause of the same fault replaces the evidence no more often than this.
const EVIDENCE_HOLDS_FOR: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(super) struct IncidentLifecycle {
    /// Open, or closed and kept in case of a relapse.
    pub incident: Option<Incident>,
    rule_streak: Option<RuleStreak>,
    clean_for: Duration,
}

/// Successive polls with one root cause.
struct RuleStreak {
    rule: RuleId,
    streak: Streak,
    /// The shares of runs and of riders at the latest polls.
    shares: [(f64, f64); POLLS_TO_OPEN as usize],
}

/// The stretch of time that a new episode starts with.
#[derive(Clone, Copy)]
pub(super) struct Onset {
    pub began: Time,
    pub down: Duration,
}

impl IncidentLifecycle {
    pub fn open(&self) -> Option<&Incident> {
        self.incident.as_ref().filter(|incident| incident.is_open())
    }

    pub fn open_mut(&mut self) -> Option<&mut Incident> {
        self.incident.as_mut().filter(|incident| incident.is_open())
    }

    /// Counts a poll. The time since the one before was down if that one was.
    pub fn note(&mut self, fault: Option<&Fault>, lasted: Duration, now: Time) {
        let earlier = self.rule_streak.take();
        if let Some(incident) = self.open_mut() {
            if earlier.is_some() {
                incident.episode.down += lasted;
                incident.episode.last_judged_at = now;
            }
            incident.impact.riders_now = fault.map_or(0.0, |fault| fault.harm.riders);
        }
        let Some(fault) = fault else { return };
        let earlier = earlier.filter(|it| it.rule == fault.finding.rule);
        let [_, older, newer] = earlier.as_ref().map_or_else(Default::default, |it| it.shares);
        let streak = earlier.map(|it| it.streak);
        self.rule_streak = Some(RuleStreak {
            rule: fault.finding.rule.clone(),
            streak: Streak::extended(streak, fault, streak.map(|it| it.last_poll), lasted, now),
            shares: [older, newer, (fault.harm.share, fault.harm.riders)],
        });
    }

    pub fn interrupt(&mut self) {
        self.rule_streak = None;
    }

    /// The polls with the present root cause.
    pub fn streak(&self) -> Option<Streak> {
        self.rule_streak.as_ref().map(|it| it.streak)
    }

    /// Whether one and the same fault has lasted long enough to be a root cause.
    pub fn has_lasting_fault(&self, facts: &PollFacts) -> bool {
        self.rule_streak.as_ref().is_some_and(|it| it.streak.is_ripe(&facts.feed().settings))
    }

    /// Whether a fault continues the open incident. A blip does not change its root cause, nor does a night's sleep.
    pub fn continues_with(&self, fault: &Fault, facts: &PollFacts) -> bool {
        let Some(incident) = self.open() else { return false };
        incident.finding.rule == fault.finding.rule
            || (self.has_lasting_fault(facts) && !facts.is_asleep(fault))
    }

    /// Opens, reopens or updates the incident. Returns whether this poll is its new evidence.
    pub fn fail(&mut self, fault: &Fault, onset: Onset, facts: &PollFacts) -> bool {
        let now = facts.now;
        let (mut incident, is_news) = match self.incident.take() {
            Some(mut incident) if incident.is_open() => {
                let is_news = self.update(&mut incident, fault, now);
                (incident, is_news)
            }
            Some(earlier) if is_relapse(&earlier, fault, onset) => {
                (relapse(earlier, fault, onset, facts), true)
            }
            _ => (open(fault, onset, facts), true),
        };
        if is_news {
            incident.proof.at = now;
            incident.proof.schedules = facts.schedule_refs();
        }
        for rule in [&fault.finding.rule, fault.finding.underlying_rule()] {
            if !incident.faults.contains(rule) {
                incident.faults.push(rule.clone());
            }
        }
        incident.proof.seen_in_service |= !facts.is_asleep(fault);
        incident.proof.has_passed |= facts.has_passed;
        // What a witness once confirmed stays confirmed.
        if fault.doubt.is_none() || incident.proof.doubt.is_some() {
            incident.proof.doubt = fault.doubt;
        }
        incident.finding = Finding { ids: Vec::new(), ..fault.finding.clone() };
        incident.state = IncidentState::Failing;
        incident.episode.last_judged_at = now;
        incident.episode.recovered_at = None;
        self.clean_for = Duration::ZERO;
        self.incident = Some(incident);
        is_news
    }

    fn update(&self, incident: &mut Incident, fault: &Fault, now: Time) -> bool {
        // One odd poll is not the incident's worst moment, but the first in service is all that is known.
        let speaks = |it: &&RuleStreak| it.rule == fault.finding.rule && incident.impact.riders > 0.0;
        let (share, riders) = match self.rule_streak.as_ref().filter(speaks) {
            Some(recent) => recent
                .shares
                .into_iter()
                .fold((1.0, 1.0), |least: (f64, f64), it| (least.0.min(it.0), least.1.min(it.1))),
            None => (fault.harm.share, fault.harm.riders),
        };
        let is_other = incident.finding.rule != fault.finding.rule;
        let has_doubled = share > 0.0 && share >= 2.0 * incident.impact.share;
        if !incident.faults.contains(&fault.finding.rule) {
            incident.changed_at = now;
        }
        if is_other {
            incident.log(now, format!("Root cause changed: {}", fault.finding.message));
        } else if has_doubled {
            incident.log(now, format!("Worse: {} of trips", percent(share)));
        }
        if share > incident.impact.share {
            incident.impact.share = share;
            incident.impact.worsened_at = now;
        }
        incident.impact.riders = incident.impact.riders.max(riders);
        let has_new_cause = incident.finding.cause != fault.finding.cause
            && now.since(incident.proof.at) >= EVIDENCE_HOLDS_FOR;
        is_other || has_doubled || has_new_cause
    }

    pub fn recover(&mut self, recovery: Recovery, lasted: Duration, now: Time) {
        let Some(incident) = self.incident.as_mut().filter(|incident| incident.is_open()) else { return };
        match recovery {
            Recovery::Lingers => {
                incident.state = IncidentState::Undecided;
                incident.episode.recovered_at = None;
                incident.episode.last_judged_at = now;
                self.clean_for = Duration::ZERO;
            }
            Recovery::Clean => {
                if incident.state == IncidentState::Recovering {
                    self.clean_for += lasted;
                }
                incident.state = IncidentState::Recovering;
                incident.episode.last_judged_at = now;
                incident.episode.recovered_at.get_or_insert(now);
                if self.clean_for >= incident.close_after {
                    incident.end(Ending::Fixed, now);
                }
            }
            Recovery::Undecided if now.since(incident.episode.last_judged_at) >= GIVE_UP_AFTER => {
                incident.end(Ending::Unwatched, now);
            }
            Recovery::Undecided => incident.state = IncidentState::Undecided,
        }
    }

    /// Takes up a stored incident. Returns it if it has changed.
    pub fn restore(
        &mut self,
        mut incident: Incident,
        agency: &crate::model::Agency,
        feed: &crate::model::Feed,
        now: Time,
    ) -> Option<Incident> {
        let mut changed = None;
        if incident.is_open() {
            incident.impact.users = feed.users;
            incident.impact.partner = agency.partner;
            incident.faults.retain(|rule| !feed.settings.excuses(rule) && Rule::of(rule).is_some());
            incident.state = IncidentState::Undecided;
            incident.proof.doubt.get_or_insert(Doubt::Restarted);
            incident.episode.last_judged_at = incident.episode.last_judged_at.min(now);
            if !incident.faults.contains(&incident.finding.rule) {
                incident.end(Ending::Unwatched, now);
            }
            changed = Some(incident.clone());
        }
        let is_newer = |kept: &Incident| {
            !kept.is_open() && (incident.is_open() || kept.opened_at() < incident.opened_at())
        };
        if self.incident.as_ref().is_none_or(is_newer) {
            self.incident = Some(incident);
        }
        changed
    }
}

pub(super) fn open(fault: &Fault, onset: Onset, facts: &PollFacts) -> Incident {
    let (feed, now) = (facts.feed(), facts.now);
    let mut incident = Incident {
        id: short_hash(format!("{} {} {}", feed.id, fault.blame(), now.millis()), 12).into(),
        agency: facts.agency.id.clone(),
        feed: feed.id.clone(),
        kind: feed.kind,
        source: feed.source.shown.clone(),
        zone: facts.zone().and_then(TimeZone::iana_name).map(str::to_owned),
        blame: fault.blame(),
        finding: fault.finding.clone(),
        faults: vec![fault.finding.rule.clone()],
        changed_at: now,
        state: IncidentState::Failing,
        episode: Episode {
            began: onset.began,
            opened_at: now,
            last_judged_at: now,
            recovered_at: None,
            down: onset.down,
        },
        earlier_episodes: Vec::new(),
        close_after: feed.settings.close_after,
        impact: Impact {
            users: feed.users,
            partner: facts.agency.partner,
            share: fault.harm.share,
            worsened_at: now,
            riders: fault.harm.riders,
            riders_now: fault.harm.riders,
        },
        proof: Proof {
            seen_in_service: fault.blame() == Blame::Operator,
            has_passed: facts.has_passed,
            doubt: fault.doubt,
            at: now,
            schedules: facts.schedule_refs(),
        },
        timeline: Vec::new(),
    };
    incident.log(onset.began, "Began");
    incident.log(now, format!("Opened: {}", fault.finding.message));
    incident
}

/// Only a fault that has happened before can be back.
fn is_relapse(earlier: &Incident, fault: &Fault, onset: Onset) -> bool {
    earlier.ending() == Some(Ending::Fixed)
        && earlier.proof.seen_in_service
        && earlier.faults.contains(fault.finding.underlying_rule())
        && earlier.closed_at().is_some_and(|at| onset.began.since(at) <= RELAPSE_WITHIN)
}

fn relapse(earlier: Incident, fault: &Fault, onset: Onset, facts: &PollFacts) -> Incident {
    let began = onset.began.max(earlier.episode.recovered_at.unwrap_or_default());
    let mut incident = open(fault, Onset { began, down: onset.down.min(facts.now.since(began)) }, facts);
    incident.earlier_episodes = earlier.episodes().copied().collect();
    incident.id = earlier.id;
    incident.faults = earlier.faults;
    incident.close_after = (earlier.close_after * 2).min(LONGEST_CLOSE_AFTER.max(earlier.close_after));
    incident.impact.share = incident.impact.share.max(earlier.impact.share);
    incident.impact.riders = incident.impact.riders.max(earlier.impact.riders);
    incident.timeline = earlier.timeline;
    incident.log(facts.now, format!("Relapsed: {}", fault.finding.message));
    incident
}
