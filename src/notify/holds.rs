//! Why an open incident is not told, for now.

use super::plan::Planner;
use super::{Deed, Party, Silence};
use crate::model::{AgencyMail, Doubt, Incident};

pub(super) const NEVER_PASSED: &str = "the feed has never passed, so the fault may be in our configuration";

/// Why a first report does not go to an agency or its vendor.
pub(super) enum Gate {
    /// It waits for ops to send or discard it.
    Review(&'static str),
    Discarded {
        by: String,
    },
}

impl<'a> Planner<'a> {
    fn silence(&self, incident: &Incident, party: Party) -> Option<&'a Silence> {
        let mut binding = self.ledger.silences.iter().filter(|it| !(it.agency_only && party == Party::Ops));
        binding.find(|silence| silence.covers(incident, self.now))
    }

    /// What keeps even those who know of it from hearing more.
    pub(super) fn hold(&self, incident: &Incident, party: Party) -> Option<String> {
        if let Some(silence) = self.silence(incident, party) {
            self.wake_at(silence.until);
            Some(format!("silenced until {}: {}", silence.until, silence.reason))
        } else if !incident.proof.seen_in_service {
            Some("the fault has only been seen outside service hours".to_owned())
        } else {
            match incident.proof.doubt? {
                Doubt::Restarted => Some("the fault has not been seen since the robot restarted".to_owned()),
                Doubt::OurNetwork | Doubt::OurCopy => {
                    Some("a fault of our own keeps this one from being confirmed".to_owned())
                }
                Doubt::NoWitness => None,
            }
        }
    }

    pub(super) fn is_released(&self, incident: &Incident) -> bool {
        let review = self.ledger.handling.get(&incident.id).and_then(|it| it.review(incident));
        review.is_some_and(|entry| entry.deed == Deed::Send)
    }

    /// With no ops, there is nobody to wait for, unless review is asked for.
    pub(super) fn gate(&self, incident: &Incident) -> Option<Gate> {
        if let Some(entry) = self.ledger.handling.get(&incident.id).and_then(|it| it.review(incident)) {
            return (entry.deed == Deed::Discard).then(|| Gate::Discarded { by: entry.by.clone() });
        }
        let is_reviewed = self.mail_of(incident) == AgencyMail::Review;
        if !is_reviewed && self.config.ops.addresses().next().is_none() {
            None
        } else if incident.proof.doubt == Some(Doubt::NoWitness) {
            Some(Gate::Review("nothing can show that our own network works; set `connectivity_check`"))
        } else if !incident.proof.has_passed && !self.ledger.trusts_unproven_feeds {
            Some(Gate::Review(NEVER_PASSED))
        } else {
            is_reviewed.then_some(Gate::Review("each first report waits for review"))
        }
    }
}
