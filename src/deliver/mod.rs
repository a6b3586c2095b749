//! Getting a message to where it goes: an SMTP server, a .eml file or a webhook.

mod message;
mod reply;
mod smtp;
mod webhook;

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::model::text::printable;
use crate::notify::Channel;
use crate::render::Outgoing;

pub use message::to_mime;
pub use reply::condemns_mailbox;
pub use smtp::{LAST_REPLY_WITHIN, greets};
pub use webhook::{answers, ping};

/// Why a message did not go.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Undelivered {
    pub obstacle: Obstacle,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// Nothing will get through this way for now: the server is down, or refuses us.
    Channel,
    /// This message may go later, and not before the time given.
    Later(Duration),
    /// The address does not exist, and asking again would harm our standing.
    Address,
    /// This message is refused for good. The next may go.
    Message,
}

impl Obstacle {
    fn because(self, detail: impl ToString) -> Undelivered {
        Undelivered { obstacle: self, detail: detail.to_string() }
    }
}

/// Says where the message went. A `stop` gives up at once only where that sends nothing.
pub async fn deliver(
    config: &Config,
    outgoing: &Outgoing,
    stop: &CancellationToken,
) -> Result<String, Undelivered> {
    let result = match (outgoing.recipient.channel, &config.mail.smtp) {
        (Channel::Webhook, _) => webhook::post(config, outgoing).await,
        (Channel::Smtp, Some(server)) => smtp::send(server, &mime(config, outgoing)?, stop).await,
        (Channel::Smtp, None) => Err(Obstacle::Channel.because("`mail.smtp` is no longer set")),
        (Channel::File, _) => write_eml(config, outgoing, &config.data_dir.join("outbox"))
            .map(|path| path.display().to_string()),
    };
    result
        .map(|outcome| printable(&outcome, 400))
        .map_err(|it| it.obstacle.because(config.secrets.clean(&it.detail, 400)))
}

fn mime(config: &Config, outgoing: &Outgoing) -> Result<lettre::Message, Undelivered> {
    to_mime(&config.mail, outgoing)
        .map_err(|error| Obstacle::Message.because(format!("the message cannot be built: {error}")))
}

/// The name is the same on every attempt, so that a repeat overwrites.
pub fn write_eml(config: &Config, outgoing: &Outgoing, folder: &Path) -> Result<PathBuf, Undelivered> {
    let message = mime(config, outgoing)?.formatted();
    let to: String =
        outgoing.recipient.agency.as_deref().unwrap_or("ops").replace(':', "-").chars().take(40).collect();
    let unique: String = outgoing.id.chars().take(8).collect();
    let path = folder.join(format!(
        "{}-{to}-{}-{unique}.eml",
        outgoing.at.format_utc("%Y%m%dT%H%M%SZ"),
        outgoing.kind
    ));
    let write = || -> std::io::Result<()> {
        std::fs::create_dir_all(folder)?;
        let partial = path.with_extension("part");
        std::fs::write(&partial, &message)?;
        std::fs::rename(partial, &path)
    };
    write().map_err(|error| {
        Obstacle::Channel.because(format!("cannot write to {}: {error}", folder.display()))
    })?;
    Ok(path)
}
