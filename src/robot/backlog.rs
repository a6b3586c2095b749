//! What the watches have found and the store has yet to hear, gathered so that it is written in batches.

use std::collections::HashMap;

use anyhow::Result;

use super::FeedLog;
use crate::measure::accuracy::Measured;
use crate::model::{Agency, FeedId, Incident, IncidentId, Notice, Time};
use crate::store::{Attachment, FeedDetail, FeedNumber, FeedStatus, Tx};
use crate::watch::{Effect, NewHistory, SavedState};

/// Later values replace earlier ones, so it stays small while the store is away.
#[derive(Default)]
pub struct Backlog {
    incidents: HashMap<IncidentId, Incident>,
    attachments: HashMap<String, Attachment>,
    states: HashMap<FeedId, SavedState>,
    statuses: HashMap<FeedId, FeedStatus>,
    details: HashMap<FeedId, FeedDetail>,
    history: Vec<(FeedNumber, NewHistory)>,
    accuracy: Vec<(FeedNumber, Measured)>,
    notices: Vec<Notice>,
}

impl Backlog {
    /// Takes in an effect that is for the store; hands back any other. `logs` has one for each feed.
    pub fn absorb(&mut self, agency: &Agency, logs: &mut [FeedLog], effect: Effect) -> Option<Effect> {
        match effect {
            Effect::Judged(judged) => {
                let (feed, log) = (&agency[judged.feed], &mut logs[judged.feed.0]);
                let entry = log.enter(feed, &agency.secrets, *judged);
                self.statuses.insert(feed.id.clone(), entry.status);
                self.details.extend(entry.detail.map(|detail| (feed.id.clone(), detail)));
                self.history.extend(entry.history.map(|history| (log.number, history)));
            }
            Effect::Incident(incident, evidence) => {
                if let Some(evidence) = evidence {
                    let ids = (!evidence.ids.is_empty()).then(|| evidence.ids.join("\n") + "\n");
                    for (part, content) in [
                        (Attachment::RESPONSE, evidence.response.as_deref()),
                        (Attachment::IDS, ids.as_ref().map(String::as_bytes)),
                    ] {
                        let attachment = Attachment::new(&incident.id, part, content);
                        self.attachments.insert(attachment.name().to_owned(), attachment);
                    }
                }
                self.incidents.insert(incident.id.clone(), *incident);
            }
            Effect::Notice(notice) => self.notices.push(notice),
            Effect::Measured { feed, counts } => {
                self.accuracy.push((FeedNumber::of(&agency[feed].id), counts))
            }
            Effect::Save { feed, state } => {
                self.states.insert(agency[feed].id.clone(), *state);
            }
            other => return Some(other),
        }
        None
    }

    pub fn add_incident(&mut self, incident: Incident) {
        self.incidents.insert(incident.id.clone(), incident);
    }

    /// Takes the history that `logs` have not handed over yet.
    pub fn drain(&mut self, logs: &mut [FeedLog]) {
        self.history.extend(logs.iter_mut().map(|log| (log.number, log.history.take_all())));
    }

    pub fn append(&mut self, mut newer: Self) {
        self.incidents.extend(newer.incidents);
        self.attachments.extend(newer.attachments);
        self.states.extend(newer.states);
        self.statuses.extend(newer.statuses);
        self.details.extend(newer.details);
        self.history.append(&mut newer.history);
        self.accuracy.append(&mut newer.accuracy);
        self.notices.append(&mut newer.notices);
    }

    /// Whether there may be something to report.
    pub fn has_news(&self) -> bool {
        !self.incidents.is_empty() || !self.notices.is_empty()
    }

    pub async fn write(&self, tx: &mut Tx, now: Time) -> Result<()> {
        for incident in self.incidents.values() {
            tx.put_incident(incident).await?;
        }
        for attachment in self.attachments.values() {
            tx.put_attachment(attachment, now).await?;
        }
        for notice in &self.notices {
            tx.add_notice(notice).await?;
        }
        tx.put_states(&self.states, now).await?;
        tx.put_statuses(&self.statuses, now).await?;
        tx.put_details(&self.details, now).await?;
        for (feed, counts) in &self.accuracy {
            tx.add_accuracy(*feed, counts).await?;
        }
        for (feed, history) in &self.history {
            tx.add_history(*feed, history).await?;
        }
        Ok(())
    }
}
