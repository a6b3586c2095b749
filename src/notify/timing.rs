//! What there is to say to a reader about an incident, and from when it may be said.

use std::time::Duration;

use super::addressee::Addressee;
use super::plan::Planner;
use super::{News, Party, Told};
use crate::config::Mail;
use crate::model::{Ending, Incident, IncidentState, Time};

/// With fewer, each agency's news is worth a message of its own.
const MANY_AGENCIES: usize = 3;

/// From `first_reminder` at a rank of 100,000 to 72 times that at 100, evenly on a log scale.
fn first_reminder(mail: &Mail, rank: u64) -> Duration {
    let lowness = (5.0 - (rank.max(1) as f64).log10()).clamp(0.0, 3.0) / 3.0;
    mail.first_reminder.mul_f64(72f64.powf(lowness))
}

/// How much of an outage a reader has heard of.
#[derive(Clone, Copy)]
pub(super) struct Heard {
    /// When they last did.
    at: Time,
    /// Whether the rest has more riders than what they know of.
    has_doubled: bool,
    is_going_on: bool,
}

impl Planner<'_> {
    /// Nothing for an agency, which hears only of its own, or where few agencies are in the outage.
    pub(super) fn heard(&self, addressee: &Addressee, incident: &Incident) -> Option<Heard> {
        let (outage, key) = (self.outages.of(incident), addressee.recipient.key());
        if addressee.recipient.party() == Party::Agency || outage.agencies < MANY_AGENCIES {
            return None;
        }
        let companions = self.outages.companions(incident).iter();
        let known: Vec<_> =
            companions.filter_map(|it| Some((*it, self.ledger.following(it, &key)?))).collect();
        let riders = Incident::total(known.iter().map(|(it, _)| *it), Incident::riders_affected);
        Some(Heard {
            at: known.iter().filter(|(_, told)| !told.was_refused).map(|(_, told)| told.at).max()?,
            has_doubled: outage.riders > 2 * riders,
            is_going_on: known.iter().any(|(it, _)| it.is_open()),
        })
    }

    /// An agency's acknowledgement is good for ops too. Theirs, or a vendor's, is of the whole outage.
    fn is_acknowledged(&self, incident: &Incident, party: Party) -> bool {
        let (outage, is_by) =
            (self.outages.of(incident), |party| self.ledger.acknowledgement(incident, party).is_some());
        is_by(party)
            || (party == Party::Ops && is_by(Party::Agency))
            || (outage.is_shared() && outage.acknowledged_by.contains(&party))
    }

    pub(super) fn news(
        &self,
        addressee: &Addressee,
        incident: &Incident,
        told: Option<&Told>,
        heard: Option<Heard>,
    ) -> Option<(News, Time)> {
        let (mail, party) = (&self.config.mail, addressee.recipient.party());
        let following = told.filter(|told| !told.ended);
        if let Some(closed_at) = incident.closed_at() {
            // The rest of the outage is likely to end in a moment.
            let wait =
                if heard.is_some_and(|it| it.is_going_on) { mail.first_reminder } else { mail.group_wait };
            return (following.is_some_and(|told| !told.was_refused)
                && !addressee.is_stranger
                && incident.ending() == Some(Ending::Fixed)
                && addressee.preferences.incidents)
                .then_some((News::Closed, closed_at + wait));
        }
        if !addressee.preferences.concerns(incident)
            || (addressee.is_stranger && !incident.proof.has_passed && !self.is_released(incident))
            || (party != Party::Ops && following.is_none() && self.gate(incident).is_some())
            || self.hold(incident, party).is_some()
        {
            return None;
        }
        let next_reminder = |told: &Told| {
            told.at + first_reminder(mail, incident.rank()).saturating_mul(1 << told.reminders.min(20))
        };
        let (news, ready) = match following {
            None => {
                let gap = |heard: Heard| {
                    heard.at + if heard.has_doubled { mail.min_gap } else { mail.first_reminder }
                };
                (
                    News::Opened,
                    (incident.episode.opened_at + mail.group_wait).max(heard.map(gap).unwrap_or_default()),
                )
            }
            Some(told) if told.was_refused => (News::Opened, next_reminder(told)),
            Some(told) if incident.changed_at > told.at && incident.state == IncidentState::Failing => {
                (News::Changed, incident.changed_at + mail.group_wait)
            }
            Some(told) if incident.impact.share >= 2.0 * told.share && incident.impact.share > 0.0 => {
                (News::Worse, incident.impact.worsened_at + mail.group_wait)
            }
            Some(_) if incident.state != IncidentState::Failing || self.is_acknowledged(incident, party) => {
                return None;
            }
            Some(told) => (News::Reminder, next_reminder(told)),
        };
        Some((news, told.map_or(ready, |told| ready.max(told.at + mail.min_gap))))
    }
}
