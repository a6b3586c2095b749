//! The life of one feed's incident under one blame: it opens slowly, and closes slowly.

use std::time::Duration;

use super::tracker::{Context, rests_on_schedule};
use super::{Effect, Ending, Incident, Phase};
use crate::model::text::percent;
use crate::model::{Blame, FeedKind, Finding, Settings, Time};
use crate::rules::named;

const POLLS_TO_OPEN: u32 = 3;
const RELAPSE_WITHIN: Duration = Duration::from_hours(1);
const LONGEST_CLOSE_AFTER: Duration = Duration::from_hours(4);
const GIVE_UP_AFTER: Duration = Duration::from_hours(7 * 24);
/// The stored finding of an unchanged incident is brought up to date this often.
const REFRESH_EVERY: Duration = Duration::from_mins(5);

/// Successive critical polls.
#[derive(Clone, Copy)]
pub(super) struct Streak {
    pub since: Time,
    polls: u32,
}

impl Streak {
    fn extended(streak: Option<Self>, now: Time) -> Self {
        streak.map_or(Self { since: now, polls: 1 }, |it| Self { polls: it.polls.saturating_add(1), ..it })
    }

    fn is_ripe(self, settings: &Settings, now: Time) -> bool {
        self.polls >= POLLS_TO_OPEN && now.since(self.since) >= settings.open_after
    }
}

/// The state for one blame.
#[derive(Default)]
pub(super) struct Lane {
    pub streak: Option<Streak>,
    /// The same for the current rule alone, with its latest shares.
    rule_streak: Option<(String, Streak, [f64; POLLS_TO_OPEN as usize])>,
    /// Open, or closed and kept in case of a relapse.
    pub incident: Option<Incident>,
    clean_for: Duration,
    last_saved: Time,
}

impl Lane {
    pub fn open(&self) -> Option<&Incident> {
        self.incident.as_ref().filter(|incident| incident.is_open())
    }

    pub fn interrupt(&mut self) {
        (self.streak, self.rule_streak) = (None, None);
    }

    /// Whether one and the same fault has lasted long enough to be a root cause.
    pub fn has_lasting_fault(&self, context: &Context) -> bool {
        self.rule_streak.as_ref().is_some_and(|it| it.1.is_ripe(&context.feed().settings, context.now))
    }

    /// Counts a poll. Returns the fault, and since when, once it has lasted long enough to act on.
    pub fn observe<'a>(
        &mut self,
        fault: Option<&'a Finding>,
        context: &Context,
    ) -> Option<(&'a Finding, Time)> {
        let Some(finding) = fault.filter(|finding| finding.rule != named::UNRELIABLE.name) else {
            (self.streak, self.rule_streak) = (None, None);
            return None;
        };
        let streak = *self.streak.insert(Streak::extended(self.streak, context.now));
        let earlier = self.rule_streak.take().filter(|(rule, ..)| *rule == finding.rule);
        let rule_streak = Streak::extended(earlier.as_ref().map(|it| it.1), context.now);
        let [_, older, newer] = earlier.map_or([0.0; 3], |it| it.2);
        self.rule_streak = Some((finding.rule.clone(), rule_streak, [older, newer, finding.share]));
        let is_ripe = |streak: Streak| streak.is_ripe(&context.feed().settings, context.now);
        let is_confirmed = match self.open() {
            Some(incident) => incident.finding.rule == finding.rule || is_ripe(rule_streak),
            None => is_ripe(streak),
        };
        is_confirmed.then_some((finding, streak.since))
    }

    pub fn settle(
        &mut self,
        confirmed: Option<(&Finding, Time)>,
        is_critical: bool,
        context: &Context,
        lasted: Duration,
        effects: &mut Vec<Effect>,
    ) {
        let gist = |it: &Incident| (it.phase, it.verified, it.seen_in_service, it.is_open(), it.share);
        let before = self.incident.as_ref().map(gist);
        let mut evidence = None;
        if let Some((finding, since)) = confirmed {
            evidence = self.fail(finding, since, context).then(|| context.evidence(finding));
        } else if self.open().is_some() {
            self.recover(is_critical, context, lasted);
        }
        let Some(incident) = &self.incident else { return };
        let is_due = incident.is_open() && context.now.since(self.last_saved) >= REFRESH_EVERY;
        if evidence.is_some() || is_due || before != Some(gist(incident)) {
            self.last_saved = context.now;
            effects.push(Effect::Incident(Box::new(incident.clone()), evidence));
        }
    }

    /// Opens, reopens or updates the incident. Returns whether this poll is its new evidence.
    fn fail(&mut self, finding: &Finding, since: Time, context: &Context) -> bool {
        let now = context.now;
        // One odd poll is not the incident's worst moment.
        let recent = self.rule_streak.as_ref().filter(|it| it.0 == finding.rule).map(|it| it.2);
        let lasting_share = recent.map_or(finding.share, |shares| shares.into_iter().fold(1.0, f64::min));
        let may_relapse = |it: &Incident| {
            it.ending == Some(Ending::Fixed)
                && it.closed_at.is_some_and(|at| since.since(at) <= RELAPSE_WITHIN)
        };
        let (mut incident, is_news) = match self.incident.take() {
            Some(mut incident) if incident.is_open() => {
                let is_other = incident.finding.rule != finding.rule;
                let has_doubled = lasting_share >= 2.0 * incident.share;
                if is_other {
                    incident.log(now, format!("Root cause changed: {}", finding.message));
                } else if has_doubled {
                    incident.log(now, format!("Worse: {} of trips", percent(lasting_share)));
                }
                if lasting_share > incident.share {
                    (incident.share, incident.worsened_at) = (lasting_share, now);
                }
                let is_new_id_fault = incident.finding.cause != finding.cause
                    && now.since(incident.evidence_at) >= REFRESH_EVERY;
                (incident, is_other || has_doubled || is_new_id_fault)
            }
            Some(earlier) if may_relapse(&earlier) => {
                let mut incident = Incident {
                    id: earlier.id,
                    opened_at: earlier.opened_at,
                    episode: earlier.episode + 1,
                    close_after: (earlier.close_after * 2).min(LONGEST_CLOSE_AFTER.max(earlier.close_after)),
                    share: earlier.share.max(finding.share),
                    timeline: earlier.timeline,
                    ..Incident::open(context, finding, since)
                };
                incident.log(now, format!("Relapsed: {}", finding.message));
                (incident, true)
            }
            _ => (Incident::open(context, finding, since), true),
        };
        if is_news {
            (incident.evidence_at, incident.schedules) = (now, context.schedule_refs());
        }
        if !incident.faults.contains(&finding.rule) {
            incident.faults.push(finding.rule.clone());
        }
        // Some servers sleep at night, and nobody minds.
        let can_sleep = [&named::UNREACHABLE, &named::UNPARSABLE, &named::UNRELIABLE]
            .iter()
            .any(|rule| rule.name == finding.rule);
        let in_service = context.judgement.in_service.unwrap_or(!context.schedule_loading);
        let is_seen_now = finding.rule != named::UNRELIABLE.name || self.streak.is_some();
        incident.seen_in_service |=
            (in_service && is_seen_now) || !can_sleep || finding.blame == Blame::Operator;
        incident.finding = Finding { ids: Vec::new(), ..finding.clone() };
        (incident.phase, incident.verified, incident.last_judged_at, incident.recovered_at) =
            (Phase::Failing, true, now, None);
        self.clean_for = Duration::ZERO;
        self.incident = Some(incident);
        is_news
    }

    fn recover(&mut self, is_critical: bool, context: &Context, lasted: Duration) {
        let Some(incident) = &mut self.incident else { return };
        let (judgement, now) = (context.judgement, context.now);
        let is_clear = |rule: &String| judgement.clear.contains(&rule.as_str());
        let lingers = |rule: &String| {
            !is_clear(rule)
                && judgement.findings.iter().any(|it| it.rule == *rule && it.blame == incident.blame)
        };
        if is_critical || incident.faults.iter().any(lingers) {
            (incident.phase, incident.recovered_at, incident.last_judged_at) = (Phase::Unjudged, None, now);
            self.clean_for = Duration::ZERO;
        } else if incident.faults.iter().all(is_clear)
            && judgement.audited_all
            && can_show_recovery(incident, context)
        {
            self.clean_for += if incident.phase == Phase::Recovering { lasted } else { Duration::ZERO };
            (incident.phase, incident.last_judged_at) = (Phase::Recovering, now);
            incident.recovered_at.get_or_insert(now);
            if self.clean_for >= incident.close_after {
                incident.end(Ending::Fixed, now);
            }
        } else if now.since(incident.last_judged_at) >= GIVE_UP_AFTER {
            incident.end(Ending::Unwatched, now);
        } else {
            incident.phase = Phase::Unjudged;
        }
    }
}

/// Whether there are enough trips, on the routes that were hit, to show that the fault is gone.
fn can_show_recovery(incident: &Incident, context: &Context) -> bool {
    let judgement = context.judgement;
    let is_about_trips = incident.blame == Blame::Agency || rests_on_schedule(&incident.finding);
    if matches!(incident.kind, FeedKind::Schedule | FeedKind::Alerts) || !is_about_trips {
        return true;
    }
    let has_enough =
        judgement.partial_by_design || judgement.entities >= judgement.minimum.min(context.most_entities);
    let Some(coverage) = &judgement.coverage else { return has_enough };
    let is_scheduled =
        |id: &str| context.schedules.iter().any(|it| it.route_ids.get(id.as_bytes()).is_some());
    let hit: Vec<_> = incident.finding.routes.iter().filter(|route| is_scheduled(&route.id)).collect();
    let running = hit.iter().filter(|route| coverage.routes.iter().any(|it| it.route.id == route.id)).count();
    // After a fault of most of the feed, any route that was hit will do.
    has_enough && (running * 2 >= hit.len() || (running > 0 && incident.finding.share >= 0.5))
}
