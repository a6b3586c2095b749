//! Whether a poll shows that an incident's fault is gone.

use super::facts::PollFacts;
use crate::model::{Blame, Incident, RouteRef};
use crate::rules::{Dependence, Judgement, Rule};

/// What a poll without the fault says about an open incident.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Recovery {
    /// Some of it is still there.
    Lingers,
    Clean,
    Undecided,
}

pub(super) fn recovery(incident: &Incident, judgement: &Judgement, facts: &PollFacts) -> Recovery {
    let is_clear = |rule| judgement.clear.contains(rule);
    let lingers = |rule| {
        !is_clear(rule) && judgement.findings.iter().any(|it| it.rule == *rule && it.blame == incident.blame)
    };
    if incident.faults.iter().any(lingers) {
        Recovery::Lingers
    } else if incident.faults.iter().all(is_clear)
        && judgement.audited_all
        && can_show_recovery(incident, judgement, facts)
    {
        Recovery::Clean
    } else {
        Recovery::Undecided
    }
}

/// Whether there are enough trips, on the routes that were hit, to show that the fault is gone.
fn can_show_recovery(incident: &Incident, judgement: &Judgement, facts: &PollFacts) -> bool {
    let rests_on_schedule =
        Rule::has(incident.finding.underlying_rule(), |rule| rule.rests_on_schedule != Dependence::No);
    if !incident.kind.carries_trips() || (incident.blame == Blame::Operator && !rests_on_schedule) {
        return true;
    }
    let has_enough =
        judgement.partial_by_design || judgement.entities >= judgement.minimum.min(facts.most_entities);
    let Some(losses) = facts.losses.filter(|losses| losses.has_baseline) else { return has_enough };
    let has_enough = has_enough || losses.served_by_this_feed() * 2 > losses.expected();
    let is_scheduled = |id: &str| facts.schedules.iter().any(|it| it.route_ids.get(id.as_bytes()).is_some());
    let hit: Vec<_> = incident.finding.routes.iter().filter(|route| is_scheduled(&route.id)).collect();
    let is_served =
        |hit: &&&RouteRef| losses.tally.routes.iter().any(|it| it.served > 0 && it.route.id == hit.id);
    let served = hit.iter().filter(is_served).count();
    // After a fault of most of the feed, any route that was hit will do.
    has_enough
        && losses.is_normal
        && (served * 2 >= hit.len() || (served > 0 && incident.impact.share >= 0.5))
}
