//! Settling a poll: from its judgement to its outcome, and from that to the feed's incidents.

use std::time::Duration;

use super::blame::{self, CopyCheck};
use super::count::{Count, Streak};
use super::facts::PollFacts;
use super::hosts::Network;
use super::lifecycle::{self, IncidentLifecycle, Onset};
use super::recovery::{Recovery, recovery};
use super::{Effect, Mode};
use crate::model::{
    Agency, Blame, Doubt, Ending, Fault, Feed, FeedIndex, FeedKind, Finding, Incident, Outcome, State, Time,
};
use crate::rules::named::UNRELIABLE;
use crate::rules::{Dependence, Judgement, Rule};

/// One feed's incidents: at most one open for each blame.
#[derive(Default)]
pub(super) struct FeedIncidents {
    pub count: Count,
    theirs: IncidentLifecycle,
    ours: IncidentLifecycle,
    copy_check: CopyCheck,
    latest_spell: Option<Fault>,
    previous_poll: Option<Time>,
    stored_at: Time,
}

impl FeedIncidents {
    fn lifecycle(&mut self, blame: Blame) -> &mut IncidentLifecycle {
        match blame {
            Blame::Agency => &mut self.theirs,
            Blame::Operator => &mut self.ours,
        }
    }

    pub fn open(&self) -> impl Iterator<Item = &Incident> {
        self.theirs.open().into_iter().chain(self.ours.open())
    }

    /// The agency's open incident, if nothing casts doubt on it.
    pub fn confirmed(&self) -> Option<&Incident> {
        self.theirs.open().filter(|incident| incident.proof.doubt.is_none())
    }

    /// Since when a fault has waited for the schedules to be downloaded afresh.
    pub fn download_asked_at(&self) -> Option<Time> {
        if let CopyCheck::Asked(at) = self.copy_check { Some(at) } else { None }
    }

    pub fn awaits_download(&self) -> bool {
        self.download_asked_at().is_some() && self.ours.open().is_none()
    }

    /// Whether a new schedule may be the cure.
    pub fn hinges_on_schedule(&self) -> bool {
        let rests_on_it = |it: &Incident| {
            Rule::has(it.finding.underlying_rule(), |rule| rule.rests_on_schedule != Dependence::No)
        };
        self.download_asked_at().is_some() || self.theirs.open().is_some_and(rests_on_it)
    }

    pub fn interrupt(&mut self) {
        self.theirs.interrupt();
        self.ours.interrupt();
        self.count = Count::default();
        self.copy_check = CopyCheck::NotAsked;
    }

    pub fn restore(
        &mut self,
        incident: Incident,
        agency: &Agency,
        feed: &Feed,
        now: Time,
    ) -> Option<Incident> {
        self.lifecycle(incident.blame).restore(incident, agency, feed, now)
    }

    /// The judgement's findings take on the blame that is settled here.
    pub fn settle(
        &mut self,
        judgement: &mut Judgement,
        facts: &PollFacts,
        effects: &mut Vec<Effect>,
    ) -> Outcome {
        let (settings, now) = (&facts.feed().settings, facts.now);
        let mut fault = self.blame(judgement, facts);
        match &fault {
            Some(fault) => self.count.note_fault(fault, facts.lasted, now),
            // A poll that could not be judged, as while the schedule loads after a restart, changes nothing.
            None if facts.schedule_loading => {}
            None => self.count.note_clean_poll(),
        }
        if let Some(fault) = fault.as_mut().filter(|fault| fault.blame() == Blame::Agency) {
            fault.began = self.count.theirs.map_or(fault.began, |streak| streak.began);
        }
        let recurring = self.weigh_reliability(fault.as_ref(), judgement, facts);
        if let Some(fault) =
            fault.as_mut().filter(|it| it.doubt == Some(Doubt::OurNetwork) && recurring.is_some())
        {
            fault.doubt = None;
        }
        let awaits_copy =
            |fault: &Option<Fault>| fault.as_ref().is_some_and(|it| it.doubt == Some(Doubt::OurCopy));
        let is_ripe = self.count.theirs.is_some_and(|streak| streak.is_ripe(settings));
        if self.copy_check == CopyCheck::NotAsked
            && ((awaits_copy(&fault) && is_ripe) || awaits_copy(&recurring))
        {
            self.copy_check = CopyCheck::Asked(now);
            effects.extend((0..facts.downloads.len()).map(|feed| Effect::FetchNow { feed: FeedIndex(feed) }));
        } else if fault.is_none() && recurring.is_none() {
            self.copy_check = CopyCheck::NotAsked;
        }
        let outcome = Outcome { state: state_of(fault.as_ref(), judgement), fault, recurring };
        if facts.mode == Mode::Continuous {
            self.follow(&outcome, judgement, facts, effects);
        }
        self.previous_poll = Some(now);
        outcome
    }

    fn blame(&mut self, judgement: &mut Judgement, facts: &PollFacts) -> Option<Fault> {
        let critical = |blame| judgement.findings.iter().position(|it| it.is_critical() && it.blame == blame);
        let position = critical(Blame::Agency).or(critical(Blame::Operator))?;
        let mut fault = facts.fault(&judgement.findings[position], judgement.has_snapshot);
        let mut is_acquitted = facts.has_clock_error && fault.blame() == Blame::Operator;
        if fault.blame() == Blame::Agency {
            let is_about_fetching = fault.finding.kind.is_some() && !judgement.has_snapshot;
            if is_about_fetching
                && (facts.mode == Mode::Continuous || matches!(facts.network, Network::Faulty(_)))
            {
                is_acquitted = blame::weigh_network(&mut fault, facts.network);
            } else {
                self.weigh_copy(&mut fault, facts);
            }
        }
        if fault.blame() == Blame::Operator {
            // The polls just before were ours too, unless they were those of an outage that is known to be theirs.
            let reaches_back = is_acquitted || matches!(self.copy_check, CopyCheck::Asked(_));
            let streak = if reaches_back && self.theirs.open().is_none() { self.count.any } else { None };
            fault.began = streak.map_or(facts.now, |streak| streak.first_poll);
        }
        if is_acquitted {
            self.count.acquit();
            if let Some(incident) = self.theirs.open_mut() {
                incident.proof.doubt.get_or_insert(Doubt::OurNetwork);
            }
        }
        judgement.findings[position].clone_from(&fault.finding);
        Some(fault)
    }

    fn weigh_copy(&mut self, fault: &mut Fault, facts: &PollFacts) {
        let is_known =
            self.theirs.open().is_some_and(|it| it.faults.contains(fault.finding.underlying_rule()));
        if facts.mode == Mode::Continuous && blame::dependence(fault) != Dependence::No && !is_known {
            self.copy_check.weigh(fault, facts.downloads, facts.now);
        }
    }

    fn weigh_reliability(
        &mut self,
        fault: Option<&Fault>,
        judgement: &mut Judgement,
        facts: &PollFacts,
    ) -> Option<Fault> {
        let settings = &facts.feed().settings;
        if facts.feed().kind == FeedKind::Schedule {
            return None;
        }
        let spell = fault.filter(|fault| fault.blame() == Blame::Agency && facts.in_service != Some(false));
        self.count.note_spell(spell.is_some(), self.previous_poll, facts.lasted, settings, facts.now);
        if self.theirs.open().is_some_and(|incident| !incident.faults.contains(&UNRELIABLE.id())) {
            self.count.spells.clear();
        }
        if self.count.spells.is_empty() {
            self.latest_spell = None;
        } else if let Some(spell) = spell {
            self.latest_spell = Some(Fault {
                finding: Finding { ids: Vec::new(), ..spell.finding.clone() },
                ..spell.clone()
            });
        }
        if self.count.failing_share() < settings.unreliable_threshold / 2.0 {
            judgement.clear.push(UNRELIABLE.id());
        }
        let mut recurring = self.count.unreliability(self.latest_spell.as_ref()?, settings)?;
        if recurring.finding.is_critical() {
            self.weigh_copy(&mut recurring, facts);
        }
        let place = judgement.findings.partition_point(|other| other.severity >= recurring.finding.severity);
        judgement.findings.insert(place, recurring.finding.clone());
        recurring.finding.is_critical().then_some(recurring)
    }

    /// Moves both incidents on by one poll.
    fn follow(
        &mut self,
        outcome: &Outcome,
        judgement: &Judgement,
        facts: &PollFacts,
        effects: &mut Vec<Effect>,
    ) {
        let is_due = facts.now.since(self.stored_at) >= Incident::REFRESHED_EVERY;
        for blame in [Blame::Agency, Blame::Operator] {
            let fault = outcome.fault.as_ref().filter(|fault| fault.blame() == blame);
            let before = self.lifecycle(blame).incident.as_ref().map(gist);
            self.lifecycle(blame).note(fault, facts.lasted, facts.now);
            let mut evidence = None;
            if let Some((fault, onset)) = self.fault_to_act_on(blame, outcome, facts) {
                evidence =
                    self.lifecycle(blame).fail(fault, onset, facts).then(|| facts.evidence(&fault.finding));
            } else if let Some(incident) = self.lifecycle(blame).open() {
                let recovery =
                    if fault.is_some() { Recovery::Lingers } else { recovery(incident, judgement, facts) };
                self.lifecycle(blame).recover(recovery, facts.lasted, facts.now);
            }
            if blame == Blame::Operator {
                self.end_if_reassigned(outcome, facts.now);
            }
            let Some(incident) = &self.lifecycle(blame).incident else { continue };
            if evidence.is_some() || (is_due && incident.is_open()) || before != Some(gist(incident)) {
                effects.push(Effect::Incident(Box::new(incident.clone()), evidence));
            }
        }
        if is_due {
            self.stored_at = facts.now;
        }
    }

    /// The fault that opens or continues the incident of one blame at this poll, if any does.
    fn fault_to_act_on<'o>(
        &self,
        blame: Blame,
        outcome: &'o Outcome,
        facts: &PollFacts,
    ) -> Option<(&'o Fault, Onset)> {
        let (lifecycle, streak) = match blame {
            Blame::Agency => (&self.theirs, self.count.theirs),
            Blame::Operator => (&self.ours, self.count.any),
        };
        let may_act_on =
            |fault: &&Fault| fault.blame() == blame && matches!(fault.doubt, None | Some(Doubt::NoWitness));
        // While it comes and goes, the passing fault is not the root cause.
        if let Some(recurring) = outcome.recurring.as_ref().filter(may_act_on)
            && !lifecycle.has_lasting_fault(facts)
        {
            return Some((recurring, Onset { began: recurring.began, down: self.count.failing_time() }));
        }
        let (fault, streak) = outcome.fault.as_ref().filter(may_act_on).zip(streak)?;
        let acts = match lifecycle.open() {
            Some(_) => lifecycle.continues_with(fault, facts),
            // Beside an outage that is known to be theirs, ours must last in its own right.
            None if blame == Blame::Operator && self.theirs.open().is_some() => {
                lifecycle.has_lasting_fault(facts)
            }
            None => streak.is_ripe(&facts.feed().settings),
        };
        let own_streak =
            if blame == Blame::Operator && self.theirs.open().is_some() { lifecycle.streak() } else { None };
        acts.then(|| (fault, onset(own_streak.unwrap_or(streak), facts)))
    }

    /// What we took for our fault may turn out to be the agency's.
    fn end_if_reassigned(&mut self, outcome: &Outcome, now: Time) {
        let Some(fault) = outcome.fault.as_ref().filter(|fault| fault.blame() == Blame::Agency) else {
            return;
        };
        if self.confirmed().is_some_and(|theirs| theirs.finding.rule == fault.finding.rule)
            && let Some(ours) = self.ours.open_mut().filter(|ours| ours.finding.rule == fault.finding.rule)
        {
            ours.end(Ending::Reassigned, now);
        }
    }
}

fn onset(streak: Streak, facts: &PollFacts) -> Onset {
    let before_first_poll = streak.first_poll.since(streak.began.max(facts.watching_since));
    Onset { began: streak.began, down: before_first_poll + streak.watched }
}

/// The incident that a fault would open, were it to last.
pub(super) fn preview(fault: &Fault, facts: &PollFacts) -> Incident {
    let mut incident = lifecycle::open(fault, Onset { began: fault.began, down: Duration::ZERO }, facts);
    incident.proof.seen_in_service = true;
    incident.proof.has_passed = true;
    incident
}

/// What is worth storing at once when it changes.
fn gist(incident: &Incident) -> impl PartialEq + use<> {
    let Incident { state, proof, impact, .. } = incident;
    (
        *state,
        proof.doubt,
        proof.seen_in_service,
        proof.has_passed,
        impact.share,
        impact.riders,
        (impact.riders_now * 20.0).ceil(),
    )
}

fn state_of(fault: Option<&Fault>, judgement: &Judgement) -> State {
    match fault {
        _ if judgement.in_service == Some(false) => State::OutOfService,
        None if judgement.conclusive => State::Up,
        None => State::Unknown,
        Some(fault) => match (fault.blame(), fault.doubt) {
            (Blame::Operator, _) => State::Ours,
            (Blame::Agency, None) => State::Down,
            (Blame::Agency, Some(Doubt::OurCopy)) if blame::dependence(fault) == Dependence::Partly => {
                State::Down
            }
            (Blame::Agency, Some(_)) => State::Unconfirmed,
        },
    }
}
