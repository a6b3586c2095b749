//! The links in mail. Each token does one thing, for one recipient.

use serde::{Deserialize, Serialize};

use crate::model::{IncidentId, random_token};
use crate::notify::Recipient;

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub token: String,
    pub action: Action,
    pub recipient: Recipient,
    pub incident: Option<IncidentId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Subscribe,
    Preferences,
    Unsubscribe,
    Acknowledge,
    Recheck,
    Evidence,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Subscribe => "subscribe",
            Self::Preferences => "preferences",
            Self::Unsubscribe => "unsubscribe",
            Self::Acknowledge => "acknowledge",
            Self::Recheck => "recheck",
            Self::Evidence => "evidence",
        }
    }
}

/// The links made for one report.
pub(super) struct Links<'a> {
    pub base: Option<&'a str>,
    pub gives_tokens: bool,
    pub recipient: &'a Recipient,
    pub made: Vec<Link>,
}

impl Links<'_> {
    /// Nothing without a `public_url`, so that no link is ever dead.
    pub fn url(&mut self, action: Action, incident: Option<&IncidentId>) -> Option<String> {
        let base = self.base.filter(|_| self.gives_tokens)?;
        let made =
            self.made.iter().position(|link| link.action == action && link.incident.as_ref() == incident);
        let position = made.unwrap_or_else(|| {
            let (recipient, incident) = (self.recipient.clone(), incident.cloned());
            self.made.push(Link { token: random_token(), action, recipient, incident });
            self.made.len() - 1
        });
        Some(format!("{base}/t/{}/{}", action.name(), self.made[position].token))
    }
}
