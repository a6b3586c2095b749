//! What ops can do about incidents. The dashboard, the API and the terminal all go through here.

use std::time::Duration;

use itertools::Itertools;

use crate::config::Config;
use crate::model::address::{HostPattern, shown_host};
use crate::model::text::printable;
use crate::model::{Blame, FeedKind, Milestone, Time, random_token};
use crate::notify::{Acknowledgement, Deed, Entry, Silence, Subject, plan};
use crate::store::{IncidentFilter, IncidentRecord, Store};

#[derive(Debug, thiserror::Error)]
pub enum Declined {
    #[error("{0}")]
    Unknown(String),
    /// It makes no sense as things stand.
    #[error("{0}")]
    Untimely(&'static str),
    #[error("{0}")]
    Unclear(String),
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}

pub struct Desk<'a> {
    store: &'a Store,
    config: &'a Config,
    by: String,
    now: Time,
}

/// A silence as it is asked for.
#[derive(Default)]
pub struct SilenceRequest {
    /// An agency's id or an incident's.
    pub target: Option<String>,
    pub host: Option<HostPattern>,
    pub kind: Option<FeedKind>,
    pub from: Option<Time>,
    pub until: Option<Time>,
    pub length: Option<Duration>,
    pub agency_only: bool,
    pub reason: String,
}

fn unclear(problem: &str) -> Declined {
    Declined::Unclear(problem.to_owned())
}

impl<'a> Desk<'a> {
    /// `by` is the name of whoever is acting.
    pub fn new(store: &'a Store, config: &'a Config, by: Option<&str>, now: Time) -> Self {
        let by = by.map(str::trim).filter(|name| !name.is_empty()).unwrap_or("ops");
        Self { store, config, by: printable(by, 80), now }
    }

    /// The incidents that a deed on this one is about. An acknowledgement is always of a whole outage.
    async fn concerned(
        &self,
        id: &str,
        deed: Deed,
        whole_outage: bool,
    ) -> Result<Vec<IncidentRecord>, Declined> {
        let mut cases =
            self.store.cases(&IncidentFilter { with: Some(id), ..IncidentFilter::default() }).await?;
        if cases.is_empty() {
            return Err(Declined::Unknown(format!("no incident has the id `{}`", printable(id, 80))));
        }
        let is_shared = !cases.iter().map(|case| &case.incident.agency).all_equal();
        let spreads = whole_outage
            || (is_shared
                && matches!(deed, Deed::Acknowledge | Deed::Unacknowledge | Deed::VendorAcknowledge));
        cases.retain(|it| {
            (spreads || it.incident.id.as_str() == id) && (it.incident.is_open() || deed == Deed::Note)
        });
        if cases.is_empty() { Err(Declined::Untimely("the incident has ended")) } else { Ok(cases) }
    }

    /// Returns how many incidents it was done to.
    pub async fn act(&self, id: &str, deed: Deed, note: &str, whole_outage: bool) -> Result<usize, Declined> {
        let mut cases = self.concerned(id, deed, whole_outage).await?;
        let entry = Entry { at: self.now, by: self.by.clone(), deed, note: printable(note.trim(), 2000) };
        let reason_for_none = match deed {
            Deed::Note if entry.note.is_empty() => return Err(unclear("the note is empty")),
            Deed::Unacknowledge => {
                cases.retain(|case| case.handling.by_ops.is_some());
                "ops have not acknowledged it"
            }
            Deed::Send | Deed::Discard => {
                let (ledger, _) = self.store.ledger(self.now).await?;
                let in_review = plan(self.config, &ledger, self.now).in_review;
                // A report that was discarded can still be sent, though not along with others.
                let can_be_revived = |case: &IncidentRecord| {
                    deed == Deed::Send
                        && !whole_outage
                        && case.handling.review(&case.incident).is_some_and(|it| it.deed == Deed::Discard)
                };
                cases.retain(|it| {
                    it.incident.blame == Blame::Agency
                        && (in_review.contains(&it.incident.id) || can_be_revived(it))
                });
                "no report on it is waiting for review; `status` says what else may hold it"
            }
            Deed::Recheck => {
                for case in std::mem::take(&mut cases) {
                    let is_asked = self.store.ask_recheck(&case.incident.feed, self.now).await?;
                    cases.extend(is_asked.then_some(case));
                }
                "a poll was already asked for less than a minute ago"
            }
            _ => "",
        };
        for case in &cases {
            if deed == Deed::AgencyAcknowledge {
                self.store
                    .acknowledge(&case.incident.id, &Acknowledgement { at: self.now, by: self.by.clone() })
                    .await?;
            }
            self.store.add_entry(&case.incident.id, &entry).await?;
        }
        if cases.is_empty() { Err(Declined::Untimely(reason_for_none)) } else { Ok(cases.len()) }
    }

    /// What the request is about, as a silence with no time.
    async fn scope(&self, request: &SilenceRequest) -> Result<Silence, Declined> {
        let mut scope = Silence { host: request.host.clone(), kind: request.kind, ..Silence::default() };
        let Some(target) = &request.target else {
            return if scope.host.is_some() {
                Ok(scope)
            } else {
                Err(unclear("name an agency, an incident or a host"))
            };
        };
        if self.config.agency(target).is_none()
            && let Some(case) = self.store.case(target).await?
        {
            scope.agency = Some(case.incident.agency);
            scope.incident = Some(case.incident.id);
        } else {
            let agency =
                self.config.find_agency(target).map_err(|error| Declined::Unknown(error.to_string()))?;
            scope.agency = Some(agency.id.clone());
        }
        Ok(scope)
    }

    pub async fn silence(&self, request: SilenceRequest) -> Result<Silence, Declined> {
        let (scope, from) = (self.scope(&request).await?, request.from.unwrap_or(self.now));
        let until = request.until.or(request.length.map(|length| from + length));
        let until = until.ok_or_else(|| unclear("say for how long, or until when"))?;
        let hosts = || self.config.feeds().filter_map(|(_, feed)| shown_host(&feed.source.shown));
        if until <= self.now.max(from) {
            return Err(unclear("that silence would already be over"));
        } else if request.reason.trim().is_empty() {
            return Err(unclear("a silence needs a reason"));
        } else if let Some(pattern) = scope.host.as_ref().filter(|it| !hosts().any(|host| it.matches(&host)))
        {
            return Err(Declined::Unknown(format!("no feed's address is written with the host `{pattern}`")));
        }
        let silence = Silence {
            id: random_token(),
            from: from.max(self.now),
            until,
            agency_only: request.agency_only,
            reason: printable(request.reason.trim(), 500),
            by: self.by.clone(),
            ..scope
        };
        self.store.add_silence(&silence).await?;
        Ok(silence)
    }

    /// Ends those that `is_meant` picks, of the silences in force and to come. Returns how many.
    pub async fn lift(&self, is_meant: impl Fn(&Silence) -> bool) -> Result<usize, Declined> {
        let meant = self.store.silences(self.now).await?.into_iter().filter(is_meant).collect_vec();
        for silence in &meant {
            self.store.lift_silence(silence, &self.by, self.now).await?;
        }
        Ok(meant.len())
    }

    /// Ends the silences that lie within the request's scope.
    pub async fn lift_within(&self, request: &SilenceRequest) -> Result<usize, Declined> {
        let scope = self.scope(request).await?;
        let is_within = |it: &Silence| {
            (scope.agency.is_none() || it.agency == scope.agency)
                && (scope.host.is_none() || it.host == scope.host)
                && (scope.incident.is_none() || it.incident == scope.incident)
                && (scope.kind.is_none() || it.kind == scope.kind)
        };
        self.lift(is_within).await
    }
}

/// All that has happened to an incident, with what people did and each silence that it lay under. Oldest first.
pub async fn timeline(store: &Store, case: &IncidentRecord, now: Time) -> anyhow::Result<Vec<Milestone>> {
    let (incident, subject) = (&case.incident, Subject::of(&case.incident));
    let (opened_at, end) = (incident.opened_at(), incident.closed_at().unwrap_or(now));
    let mut all = incident.timeline.clone();
    let mut add = |at, what| all.push(Milestone { at, what });
    case.entries.iter().for_each(|entry| add(entry.at, entry.in_words()));
    // One from before entries were kept.
    if let Some(old) =
        case.acknowledgement.as_ref().filter(|it| case.entries.iter().all(|entry| entry.at != it.at))
    {
        add(old.at, format!("Acknowledged by {}", old.by));
    }
    for silence in store.silences_ending_after(opened_at).await?.iter().filter(|it| it.is_about(&subject)) {
        let (from, until) =
            (silence.from.max(opened_at), silence.lifted.as_ref().map_or(silence.until, |it| it.at));
        if from > end || until < from {
            continue;
        }
        let what = if silence.agency_only { "Mail to the agency silenced" } else { "Silenced" };
        let by = if silence.by.is_empty() { "ops" } else { &silence.by };
        add(
            from,
            format!(
                "{what} by {by} ({}) until {}: {}",
                silence.scope(),
                silence.until.whole_seconds(),
                silence.reason
            ),
        );
        if until <= end {
            add(
                until,
                silence
                    .lifted
                    .as_ref()
                    .map_or("The silence ran out".to_owned(), |it| format!("{} ended the silence", it.by)),
            );
        }
    }
    all.sort_by_key(|milestone| milestone.at);
    Ok(all)
}
