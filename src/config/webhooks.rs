//! Ops' webhooks: chats and pagers.

use std::collections::HashSet;

use url::Url;

use super::file::{self, items};
use super::{Reader, is_key_like};
use crate::model::text::printable;
use crate::model::{Blame, Redactor, Secret, short_hash};

#[derive(Clone, Debug)]
pub struct Webhook {
    /// Stands for the URL wherever that must not be shown or stored.
    pub name: String,
    pub url: Secret<Url>,
    pub format: WebhookFormat,
    /// Added to the body on sending, so that they are never stored.
    pub secret_fields: Vec<(&'static str, Secret)>,
    pub headers: Vec<(String, Secret)>,
    pub min_riders: u64,
    pub blame: Vec<Blame>,
}

impl Webhook {
    /// Whether it gets the robot's own failures, which cost no known number of riders.
    pub fn takes_notices(&self) -> bool {
        !self.format.is_pager() && self.min_riders == 0 && self.blame.contains(&Blame::Operator)
    }

    pub fn takes_digests(&self) -> bool {
        !self.format.is_pager() && self.min_riders == 0 && self.blame.contains(&Blame::Agency)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    Json,
    Slack,
    Telegram,
    Teams,
    PagerDuty,
    Alertmanager,
}

impl WebhookFormat {
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Slack => "slack",
            Self::Telegram => "telegram",
            Self::Teams => "teams",
            Self::PagerDuty => "pagerduty",
            Self::Alertmanager => "alertmanager",
        }
    }

    /// A pager gets a trigger and a resolve for each outage, and no summaries.
    pub fn is_pager(self) -> bool {
        matches!(self, Self::PagerDuty | Self::Alertmanager)
    }
}

fn parse_blame(text: &str) -> Result<Blame, String> {
    let named =
        [Blame::Agency, Blame::Operator].into_iter().find(|it| it.to_string().eq_ignore_ascii_case(text));
    named.ok_or_else(|| "expected agency or operator".to_owned())
}

impl Reader<'_> {
    pub(super) fn webhooks(&mut self, written: &[file::Webhook], secrets: &mut Redactor) -> Vec<Webhook> {
        let mut names = HashSet::new();
        for name in written.iter().filter_map(|webhook| webhook.name.as_ref()) {
            if name.text.contains('@') || name.text.trim().is_empty() {
                self.mistake(name.at, "expected a name such as pager, which cannot pass for a mail address");
            } else if !names.insert(&name.text) {
                self.mistake(name.at, "another webhook has this name; give each its own");
            }
        }
        written.iter().filter_map(|webhook| self.webhook(webhook, secrets)).collect()
    }

    fn webhook(&mut self, webhook: &file::Webhook, secrets: &mut Redactor) -> Option<Webhook> {
        let format = webhook.format.unwrap_or(WebhookFormat::Json);
        // A pager's address is well known; its key or its headers let us in.
        if !webhook.url.text.contains("${") && !format.is_pager() {
            self.advise_variable(&webhook.url, "a webhook's URL is a secret, and this one");
        }
        if (format == WebhookFormat::PagerDuty) != webhook.routing_key.is_some() {
            self.mistake(webhook.url.at, "`routing_key` and `format: pagerduty` go together");
        }
        let routing_key =
            webhook.routing_key.as_ref().and_then(|it| self.secret(it, "the routing key", secrets));
        let stated =
            webhook.chat_id.as_ref().map(|it| self.expanded(it, secrets, |text| Ok(text.to_owned())));
        let blame = items(&webhook.blame).iter().filter_map(|it| self.parse(&Some(it.clone()), parse_blame));
        let mut blame: Vec<_> = blame.collect();
        if blame.is_empty() {
            blame = vec![Blame::Agency, Blame::Operator];
        }
        let headers = self.webhook_headers(webhook, secrets);
        let url = self.hook_url(&webhook.url, secrets)?;
        let in_url = || url.query_pairs().find(|(name, _)| name == "chat_id").map(|(_, id)| id.into_owned());
        if format == WebhookFormat::Telegram && stated.is_none() && in_url().is_none() {
            self.mistake(webhook.url.at, "Telegram needs `chat_id`, here or in the URL's query");
        }
        let chat_id = stated.flatten().or_else(in_url);
        let key = routing_key.as_ref().map_or("", |key| key.expose().as_str());
        let made_up = format!("{} {}", format.name(), short_hash(format!("{url} {chat_id:?}{key}"), 8));
        let fields = [("chat_id", chat_id.map(Secret::new)), ("routing_key", routing_key)];
        Some(Webhook {
            name: webhook.name.as_ref().map_or(made_up, |name| printable(&name.text, 80)),
            url: Secret::new(url),
            format,
            secret_fields: fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            headers,
            min_riders: webhook.min_riders.map_or(0, u64::from),
            blame,
        })
    }

    fn webhook_headers(&mut self, webhook: &file::Webhook, secrets: &mut Redactor) -> Vec<(String, Secret)> {
        let mut headers = Vec::new();
        for (name, written) in webhook.headers.iter().flatten() {
            let value = match is_key_like(name) {
                true => self.secret(written, &format!("the secret in `{name}`"), secrets),
                false => self.expanded(written, secrets, |text| Ok(Secret::new(text.to_owned()))),
            };
            self.check_header(name, value.as_ref().map_or("", |it| it.expose().as_str()), written);
            headers.extend(value.map(|value| (name.clone(), value)));
        }
        headers
    }
}
