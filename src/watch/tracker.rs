//! Deciding whose incident a feed's critical findings are, if anyone's yet.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::lane::Lane;
use super::{Effect, Ending, Evidence, Incident, Phase, ScheduleRef};
use crate::model::text::span;
use crate::model::{Agency, Blame, Feed, Finding, RuleSetting, Settings, Time};
use crate::rules::{Judgement, named};
use crate::schedule::Schedule;

const HOUR: Duration = Duration::from_hours(1);

/// One judgement, and what is known around it.
pub(super) struct Context<'a> {
    pub agency: Arc<Agency>,
    pub position: usize,
    pub judgement: &'a Judgement,
    pub body: Option<&'a Bytes>,
    pub now: Time,
    pub has_passed: bool,
    pub most_entities: usize,
    pub schedule_loading: bool,
    pub schedules: Vec<Arc<Schedule>>,
    /// For each schedule feed, when its latest download ended and whether it succeeded.
    pub downloads: Vec<Option<(Time, bool)>>,
}

impl Context<'_> {
    pub fn feed(&self) -> &Feed {
        &self.agency.feeds[self.position]
    }

    pub fn schedule_refs(&self) -> Vec<ScheduleRef> {
        let label =
            |schedule: &Schedule| schedule.label.as_ref().map(|label| self.agency.secrets.redact(label));
        self.schedules.iter().map(|it| ScheduleRef { hash: it.hash.clone(), label: label(it) }).collect()
    }

    pub fn evidence(&self, finding: &Finding) -> Evidence {
        let secrets = &self.agency.secrets;
        let masked = |body: &Bytes| if secrets.is_empty() { body.clone() } else { secrets.mask(body).into() };
        Evidence { response: self.body.map(masked), ids: finding.ids.clone() }
    }
}

/// Whether our copy of the schedule being out of date could produce this finding.
pub(super) fn rests_on_schedule(finding: &Finding) -> bool {
    use named::*;
    let rules = [
        &UNKNOWN_TRIP,
        &TRIP_NOT_RUNNING,
        &UNKNOWN_STOP,
        &LOW_COVERAGE,
        &EMPTY,
        &SCHEDULE_EXPIRED,
        &SCHEDULE_NOT_STARTED,
    ];
    let rule = finding.kind.as_deref().filter(|_| finding.rule == UNRELIABLE.name).unwrap_or(&finding.rule);
    rules.iter().any(|it| it.name == rule)
}

#[derive(Default)]
pub(super) struct Tracker {
    agency: Lane,
    operator: Lane,
    /// When the schedule was asked for again, to confirm the current fault.
    download_asked: Option<Time>,
    /// The agency's critical polls of the last hour that no incident accounts for, with their lengths.
    spells: VecDeque<(Time, Duration)>,
    last_spell: Option<Finding>,
}

impl Tracker {
    fn lane(&mut self, blame: Blame) -> &mut Lane {
        match blame {
            Blame::Agency => &mut self.agency,
            Blame::Operator => &mut self.operator,
        }
    }

    pub fn is_open(&self, blame: Blame) -> bool {
        (if blame == Blame::Agency { &self.agency } else { &self.operator }).open().is_some()
    }

    pub fn awaits_download(&self) -> bool {
        self.download_asked.is_some() && !self.is_open(Blame::Operator)
    }

    pub fn hinges_on_schedule(&self) -> bool {
        self.download_asked.is_some()
            || self.agency.open().is_some_and(|incident| rests_on_schedule(&incident.finding))
    }

    pub fn interrupt(&mut self) {
        self.agency.interrupt();
        self.operator.interrupt();
        self.download_asked = None;
        self.spells.clear();
    }

    pub fn restore(
        &mut self,
        mut incident: Incident,
        agency: &Agency,
        position: usize,
        now: Time,
        effects: &mut Vec<Effect>,
    ) {
        let feed = &agency.feeds[position];
        if incident.is_open() {
            let is_muted = |rule: &String| {
                feed.settings.rules.get(rule.as_str()).is_some_and(|it| *it != RuleSetting::Critical)
            };
            incident.follow_configuration(agency, feed);
            incident.faults.retain(|rule| !is_muted(rule));
            (incident.verified, incident.phase, incident.last_judged_at) =
                (false, Phase::Unjudged, incident.last_judged_at.min(now));
            if is_muted(&incident.finding.rule) {
                incident.end(Ending::Unwatched, now);
            }
            effects.push(Effect::Incident(Box::new(incident.clone()), None));
        }
        let lane = self.lane(incident.blame);
        if lane.incident.as_ref().is_none_or(|kept| !kept.is_open() && kept.opened_at < incident.opened_at) {
            lane.incident = Some(incident);
        }
    }

    /// Adds the verdict of `unreliable`, the one rule that rests on other verdicts.
    pub fn weigh_reliability(
        &mut self,
        judgement: &mut Judgement,
        settings: &Settings,
        lasted: Duration,
        network_down: bool,
        now: Time,
    ) {
        let rule = &named::UNRELIABLE;
        let is_counted =
            self.agency.open().is_none_or(|incident| incident.faults.iter().any(|fault| fault == rule.name));
        let fault = judgement.critical(Blame::Agency);
        if network_down {
            // The first polls of our own outage looked like the agency's.
            self.spells.retain(|(at, _)| now.since(*at) > Duration::from_mins(5));
        } else if !is_counted {
            self.spells.clear();
        } else if let Some(finding) = fault {
            // A fault began somewhere in the gap before its first poll: on average, half-way.
            let length = if self.agency.streak.is_some() {
                lasted
            } else {
                lasted.min((lasted + settings.escalated_interval) / 2)
            };
            self.spells.push_back((now, length.min(settings.interval)));
            self.last_spell = Some(Finding { ids: Vec::new(), ..finding.clone() });
        }
        self.spells.retain(|(at, _)| now.since(*at) < HOUR);
        let part = self.spells.iter().map(|(_, length)| *length).sum::<Duration>().div_duration_f64(HOUR);
        // One unbroken fault is no matter for this rule.
        let is_broken_up = self
            .agency
            .streak
            .filter(|_| fault.is_some())
            .is_none_or(|streak| self.spells.front().is_some_and(|(first, _)| *first < streak.since));
        let chosen = settings.rules.get(rule.name).map_or(Some(rule.severity), |setting| setting.severity());
        match (&self.last_spell, chosen) {
            (Some(last), Some(severity)) if part >= settings.unreliable_threshold && is_broken_up => {
                let failing = span(HOUR.mul_f64(part));
                let message = format!(
                    "the feed failed for {failing} of the last hour, in short spells; last: {}",
                    last.message
                );
                let finding = Finding {
                    severity,
                    kind: Some(last.rule.clone()),
                    share: part * last.share,
                    ..rule.finding(message)
                };
                let is_worse = |other: &Finding| other.severity >= finding.severity;
                judgement.findings.insert(judgement.findings.partition_point(is_worse), finding);
            }
            _ if part < settings.unreliable_threshold / 2.0 => judgement.clear.push(rule.name),
            _ => {}
        }
    }

    pub fn note(&mut self, context: &Context, lasted: Duration, effects: &mut Vec<Effect>) {
        let judgement = context.judgement;
        let mut own_fault = judgement.critical(Blame::Operator).cloned();
        let mut confirmed = self.agency.observe(judgement.critical(Blame::Agency), context);
        // While it comes and goes, the passing fault is not the root cause.
        let unreliable =
            judgement.findings.iter().find(|it| it.is_critical() && it.rule == named::UNRELIABLE.name);
        if let Some(finding) = unreliable.filter(|_| !self.agency.has_lasting_fault(context)) {
            confirmed = Some((finding, self.spells.front().map_or(context.now, |(first, _)| *first)));
        }

        let is_new =
            |finding: &Finding| self.agency.open().is_none_or(|it| !it.faults.contains(&finding.rule));
        match confirmed.filter(|(finding, _)| rests_on_schedule(finding) && is_new(finding)) {
            None => self.download_asked = None,
            Some((finding, _)) => {
                match self.download_verdict(context, effects) {
                    Some(true) => self.download_asked = None,
                    // An empty feed is a fact about the feed, which a failed download does not excuse.
                    Some(false) if finding.rule == named::EMPTY.name => self.download_asked = None,
                    verdict => {
                        confirmed = None;
                        own_fault = own_fault.or(verdict.map(|_| Finding {
                        blame: Blame::Operator,
                        message: format!("{}; the schedule could not be downloaded again, so our copy may be out of date", finding.message),
                        ..finding.clone()
                    }));
                    }
                }
            }
        }
        self.agency.settle(confirmed, judgement.critical(Blame::Agency).is_some(), context, lasted, effects);

        let own_confirmed = self.operator.observe(own_fault.as_ref(), context);
        self.operator.settle(own_confirmed, own_fault.is_some(), context, lasted, effects);
        if let Some((finding, _)) = confirmed.filter(|_| own_fault.is_none())
            && let Some(own) =
                self.operator.incident.as_mut().filter(|it| it.is_open() && it.finding.rule == finding.rule)
        {
            own.end(Ending::Reassigned, context.now);
            effects.push(Effect::Incident(Box::new(own.clone()), None));
        }
    }

    /// Asks for the schedules again, once; says whether that succeeded, when all have come back.
    fn download_verdict(&mut self, context: &Context, effects: &mut Vec<Effect>) -> Option<bool> {
        let Some(asked) = self.download_asked else {
            self.download_asked = Some(context.now);
            effects.extend((0..context.downloads.len()).map(|feed| Effect::FetchNow { feed }));
            return context.downloads.is_empty().then_some(true);
        };
        let outcomes = context.downloads.iter().map(|download| download.filter(|(at, _)| *at >= asked));
        outcomes
            .map(|outcome| outcome.map(|(_, succeeded)| succeeded))
            .try_fold(true, |all, succeeded| Some(all & succeeded?))
    }
}
