//! Asking whether our own network works, when a feed cannot be reached and no other host has just answered.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use crate::config::Config;
use crate::deliver::{answers, greets};
use crate::model::address::is_private_host;

const PATIENCE: Duration = Duration::from_secs(5);
/// Feeds that fail together share one answer.
const HOLDS_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
struct Testimony {
    at: Instant,
    has_answered: Option<bool>,
}

#[derive(Default)]
pub(super) struct Witnesses {
    for_public_hosts: Mutex<Option<Testimony>>,
    for_private_hosts: Mutex<Option<Testimony>>,
}

impl Witnesses {
    /// Whether the SMTP server, the heartbeat or `connectivity_check` answers. Nothing if none can be asked: one
    /// nearer home says nothing about a public host. The heartbeat is only fetched while the robot `is_healthy`.
    pub async fn ask(&self, config: &Config, for_private_host: bool, is_healthy: bool) -> Option<bool> {
        let mut latest =
            if for_private_host { &self.for_private_hosts } else { &self.for_public_hosts }.lock().await;
        if let Some(testimony) = latest.filter(|it| it.at.elapsed() < HOLDS_FOR) {
            return testimony.has_answered;
        }
        let can_vouch = |url: &Url| for_private_host || !is_private_host(url);
        let heartbeat = if is_healthy { config.ops.heartbeat.as_ref() } else { None };
        let urls = config.connectivity_check.iter().chain(heartbeat).map(|url| url.expose());
        let questions: FuturesUnordered<_> =
            urls.filter(|url| can_vouch(url)).map(|url| answers(config, url).boxed()).collect();
        if let Some(server) = &config.mail.smtp
            && address_of(&server.host).is_some_and(|url| can_vouch(&url))
        {
            questions.push(greets(server).boxed());
        }
        let mut has_answered = None;
        if !questions.is_empty() {
            let any = questions.any(std::future::ready);
            has_answered = Some(tokio::time::timeout(PATIENCE, any).await.unwrap_or(false));
        }
        *latest = Some(Testimony { at: Instant::now(), has_answered });
        has_answered
    }
}

fn address_of(host: &str) -> Option<Url> {
    Url::parse(&format!("http://{host}")).or_else(|_| Url::parse(&format!("http://[{host}]"))).ok()
}
