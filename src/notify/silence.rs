//! Silences: set by ops for now or for later, or recurring as an agency's maintenance.

use serde::Serialize;

use super::{Acknowledgement, Ledger, Subject};
use crate::config::Config;
use crate::model::address::HostPattern;
use crate::model::{AgencyId, FeedKind, Incident, IncidentId, Maintenance, Time};

/// Each of `agency`, `host`, `kind` and `incident` narrows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Silence {
    pub id: String,
    pub agency: Option<AgencyId>,
    pub host: Option<HostPattern>,
    pub kind: Option<FeedKind>,
    pub incident: Option<IncidentId>,
    pub from: Time,
    pub until: Time,
    /// Whether ops still hear.
    pub agency_only: bool,
    pub reason: String,
    pub by: String,
    /// Who ended it early, and when.
    pub lifted: Option<Acknowledgement>,
}

impl Silence {
    /// Whatever the time.
    pub fn is_about(&self, subject: &Subject) -> bool {
        self.agency.as_ref().is_none_or(|agency| *agency == subject.agency)
            && self
                .host
                .as_ref()
                .is_none_or(|own| subject.host.as_ref().is_some_and(|host| own.matches(host)))
            && (self.kind.is_none() || self.kind == subject.kind)
            && (self.incident.is_none() || self.incident == subject.incident)
    }

    pub fn is_in_force(&self, now: Time) -> bool {
        self.lifted.is_none() && (self.from..self.until).contains(&now)
    }

    pub fn covers(&self, incident: &Incident, now: Time) -> bool {
        self.is_in_force(now) && self.is_about(&Subject::of(incident))
    }

    /// What it is about, in words.
    pub fn scope(&self) -> String {
        let parts = [
            self.agency.as_ref().map(|agency| agency.to_string()),
            self.host.as_ref().map(|host| format!("host {host}")),
            self.incident
                .as_ref()
                .map(|id| format!("incident {id}"))
                .or(self.kind.map(|kind| kind.to_string())),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

fn window(maintenance: &Maintenance, incident: &Incident, now: Time) -> Option<Silence> {
    let local = now.whole_seconds().in_zone(&incident.time_zone());
    let from = Time::from_unix(
        maintenance.starts.find_previous_occurrence(&local, true).ok()?.timestamp().as_second(),
    );
    let until = from + maintenance.length;
    (now < until).then(|| Silence {
        id: format!("maintenance-{}-{}-{}", incident.agency, from.unix(), until.unix()),
        agency: Some(incident.agency.clone()),
        from,
        until,
        reason: "maintenance".to_owned(),
        by: "feeds.yaml".to_owned(),
        ..Silence::default()
    })
}

/// The maintenance that has begun at agencies with an open incident, and is not in the ledger yet. Once it is, it can
/// be seen and lifted like any silence.
pub(super) fn new_maintenance(config: &Config, ledger: &Ledger, now: Time) -> Vec<Silence> {
    let mut new = Vec::<Silence>::new();
    for agency in config.agencies.iter().filter(|agency| !agency.maintenance.is_empty()) {
        let open = ledger.incidents.values().filter(|it| it.is_open() && it.agency == agency.id);
        let Some(incident) = open.max_by_key(|it| it.zone.is_some()) else { continue };
        for silence in agency.maintenance.iter().filter_map(|it| window(it, incident, now)) {
            if ledger.silences.iter().chain(&new).all(|known| known.id != silence.id) {
                new.push(silence);
            }
        }
    }
    new
}
