//! Incidents that open together with one provider. Each incident is in one such group, if only by itself.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use itertools::Itertools;

use super::{Ledger, Party, Told};
use crate::config::{Config, Provider};
use crate::model::{Blame, Incident, IncidentId, RuleId, Time};

/// A freeze shows `stale_after` later than a refused connection does.
const TOGETHER: Duration = Duration::from_mins(15);
/// The ways in which a provider's failure shows. Any other fault is shared only with the same one.
const STOPPAGES: [&str; 7] =
    ["unreachable", "unparsable", "unreliable", "empty", "stale", "stale-entities", "schedule-unavailable"];

#[derive(Clone, Debug)]
pub struct Outage {
    /// That of its first incident.
    pub id: IncidentId,
    pub provider: Option<Provider>,
    /// Of those of its incidents that are in the ledger.
    pub agencies: usize,
    /// Of its open incidents, at their worst.
    pub riders: u64,
    /// Those who have acknowledged any of them.
    pub acknowledged_by: Vec<Party>,
}

impl Outage {
    pub fn is_shared(&self) -> bool {
        self.agencies > 1
    }
}

/// Equal for incidents that may have one cause. A feed that has never passed has not just failed.
fn likeness<'a>(
    config: &'a Config,
    incident: &'a Incident,
) -> Option<(&'a str, Blame, bool, Option<&'a RuleId>)> {
    let rule = Some(&incident.finding.rule).filter(|rule| !STOPPAGES.contains(&rule.as_str()));
    Some((config.vendors.provider(&incident.feed)?.key(), incident.blame, incident.proof.has_passed, rule))
}

/// Whether it has come back by itself, after its outage was over, and nobody has heard that yet.
fn starts_afresh(config: &Config, ledger: &Ledger, incident: &Incident) -> bool {
    let is_pager = |told: &Told| config.ops.is_pager(&told.recipient.address);
    let is_going_on = |other: &Incident| {
        let mut following = ledger.told_of(other).filter(|told| !told.ended);
        let is_paged_or_known =
            following.any(|told| is_pager(told) || (other.is_open() && told.at >= other.episode.opened_at));
        is_paged_or_known || (other.is_open() && other.earlier_episodes.is_empty())
    };
    let mut companions =
        ledger.incidents.values().filter(|it| ledger.outage_of(it) == ledger.outage_of(incident));
    !is_going_on(incident) && !companions.any(is_going_on)
}

/// The outage of each open incident that has none yet, or has outlived its own.
pub(super) fn place_new(config: &Config, ledger: &Ledger) -> BTreeMap<IncidentId, IncidentId> {
    let open = ledger.incidents.values().filter(|incident| incident.is_open());
    let by_start = open.sorted_by_key(|it| (it.episode.opened_at, &it.id));
    let (placed, new): (Vec<_>, Vec<_>) =
        by_start.partition(|it| ledger.outages.contains_key(&it.id) && !starts_afresh(config, ledger, it));
    let mut known = HashMap::<_, Vec<(&IncidentId, Time)>>::new();
    for incident in placed.into_iter().unique_by(|it| ledger.outage_of(it)) {
        known
            .entry(likeness(config, incident))
            .or_default()
            .push((ledger.outage_of(incident), incident.episode.opened_at));
    }
    let mut places = BTreeMap::new();
    for incident in new {
        let (likeness, opened_at) = (likeness(config, incident), incident.episode.opened_at);
        let alike = known.entry(likeness).or_default();
        let is_together = |began: Time| {
            likeness.is_some() && opened_at.since(began).max(began.since(opened_at)) <= TOGETHER
        };
        let outage = alike.iter().rfind(|(_, began)| is_together(*began)).map(|(id, _)| *id);
        alike.extend(outage.is_none().then_some((&incident.id, opened_at)));
        places.insert(incident.id.clone(), outage.unwrap_or(&incident.id).clone());
    }
    places.retain(|incident, outage| ledger.outages.get(incident) != Some(outage));
    places
}

/// The ledger's incidents, by outage.
pub(super) struct Outages<'a> {
    ledger: &'a Ledger,
    by_id: HashMap<&'a IncidentId, (Outage, Vec<&'a Incident>)>,
}

impl<'a> Outages<'a> {
    /// Each outage's incidents keep the order of `incidents`.
    pub fn new(config: &Config, ledger: &'a Ledger, incidents: &[&'a Incident]) -> Self {
        let describe = |(id, members): (&'a IncidentId, Vec<&'a Incident>)| {
            let has_acknowledged = |party: &Party| {
                members.iter().any(|it| it.is_open() && ledger.acknowledgement(it, *party).is_some())
            };
            let outage = Outage {
                acknowledged_by: [Party::Ops, Party::Vendor].into_iter().filter(has_acknowledged).collect(),
                id: id.clone(),
                provider: members.iter().find_map(|it| config.vendors.provider(&it.feed)).cloned(),
                agencies: members.iter().unique_by(|it| &it.agency).count(),
                riders: Incident::total(
                    members.iter().copied().filter(|it| it.is_open()),
                    Incident::riders_affected,
                ),
            };
            (id, (outage, members))
        };
        let groups = incidents.iter().copied().into_group_map_by(|it| ledger.outage_of(it));
        Self { ledger, by_id: groups.into_iter().map(describe).collect() }
    }

    pub fn of(&self, incident: &Incident) -> &Outage {
        &self.by_id[self.ledger.outage_of(incident)].0
    }

    /// With the incident itself.
    pub fn companions(&self, incident: &Incident) -> &[&'a Incident] {
        &self.by_id[self.ledger.outage_of(incident)].1
    }
}
