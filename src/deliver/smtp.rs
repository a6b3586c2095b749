//! SMTP, command by command: only so is it known whether a refusal is about the recipient or about us.

use std::time::Duration;

use anyhow::Context;
use lettre::Message;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, MailParameter};
use lettre::transport::smtp::response::Response;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::reply::{Stage, obstacle};
use super::{Obstacle, Undelivered};
use crate::config::{Smtp, SmtpSecurity};
use crate::model::text::span;

/// From RFC 5321, 4.5.3.2. lettre's own timeout covers only the connection.
const REPLY_WITHIN: Duration = Duration::from_mins(5);
const FINAL_REPLY_WITHIN: Duration = Duration::from_mins(10);
/// For the greeting and the login, which hold up every message.
const READY_WITHIN: Duration = Duration::from_mins(1);
/// How long a stop waits for the reply to a message that has been handed over.
pub const LAST_REPLY_WITHIN: Duration = Duration::from_secs(45);

pub(super) async fn send(
    server: &Smtp,
    message: &Message,
    stop: &CancellationToken,
) -> Result<String, Undelivered> {
    let stopped = || Obstacle::Later(Duration::ZERO).because("the robot was stopping");
    let mut connection =
        stop.run_until_cancelled(open_envelope(server, message)).await.ok_or_else(stopped)??;
    let content = message.formatted();
    let out_of_patience = async {
        stop.cancelled().await;
        tokio::time::sleep(LAST_REPLY_WITHIN).await;
    };
    tokio::select! {
        reply = reply_to(Stage::Content, FINAL_REPLY_WITHIN, connection.message(&content)) => reply?,
        // The server has all of it, so another attempt would most likely bring a second copy.
        () = out_of_patience => return Ok("handed to the SMTP server, which had not answered when the robot stopped".to_owned()),
    }
    // The message is accepted whatever happens now.
    timeout(Duration::from_secs(1), connection.quit()).await.ok();
    Ok("accepted by the SMTP server".to_owned())
}

/// Everything up to the content. Giving up before then sends nothing.
async fn open_envelope(server: &Smtp, message: &Message) -> Result<AsyncSmtpConnection, Undelivered> {
    let envelope = message.envelope();
    let is_international =
        envelope.to().iter().chain(envelope.from()).any(|address| !address.to_string().is_ascii());
    let connecting = timeout(READY_WITHIN, connect(server)).await;
    let mut connection = connecting
        .unwrap_or_else(|_| Err(anyhow::anyhow!("no answer within {}", span(READY_WITHIN))))
        .map_err(|error| Obstacle::Channel.because(format!("SMTP: {error}")))?;
    let parameters = is_international.then_some(MailParameter::SmtpUtfEight).into_iter().collect();
    let sender = connection.command(Mail::new(envelope.from().cloned(), parameters));
    if let Err(refusal) = reply_to(Stage::Recipient, REPLY_WITHIN, sender).await {
        // A server without SMTPUTF8 still takes the others' mail.
        let obstacle = if is_international { Obstacle::Later(Duration::ZERO) } else { Obstacle::Channel };
        return Err(Undelivered { obstacle, ..refusal });
    }
    for address in envelope.to() {
        reply_to(Stage::Recipient, REPLY_WITHIN, connection.command(Rcpt::new(address.clone(), Vec::new())))
            .await?;
    }
    // The server has yet to see the content, so it cannot be refusing that.
    reply_to(Stage::Recipient, REPLY_WITHIN, connection.command(Data)).await?;
    Ok(connection)
}

async fn reply_to(
    stage: Stage,
    deadline: Duration,
    command: impl Future<Output = Result<Response, Error>>,
) -> Result<(), Undelivered> {
    match timeout(deadline, command).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) => {
            let text = format!("SMTP: {error}");
            Err(obstacle(stage, error.status().map(u16::from), &text).because(text))
        }
        Err(_) => {
            Err(Obstacle::Later(Duration::ZERO).because(format!("SMTP: no answer within {}", span(deadline))))
        }
    }
}

/// Whether the server can be reached. Nothing is sent, and we do not log in.
pub async fn greets(server: &Smtp) -> bool {
    match greeted(server).await {
        Ok(mut connection) => {
            timeout(Duration::from_secs(1), connection.quit()).await.ok();
            true
        }
        Err(error) => error.downcast_ref().is_some_and(|error: &Error| error.status().is_some()),
    }
}

fn our_name(server: &Smtp) -> ClientId {
    server.ehlo_name.clone().map(ClientId::Domain).unwrap_or_default()
}

fn tls(server: &Smtp) -> anyhow::Result<TlsParameters> {
    let mut parameters = TlsParameters::builder(server.host.clone());
    if let Some(path) = &server.ca_file {
        let pem =
            std::fs::read(path).map_err(|error| anyhow::anyhow!("cannot read `mail.ca_file`: {error}"))?;
        let roots = Certificate::from_pem(&pem).context("`mail.ca_file` holds no PEM certificate")?;
        parameters = parameters.add_root_certificate(roots);
    }
    Ok(parameters.build()?)
}

async fn greeted(server: &Smtp) -> anyhow::Result<AsyncSmtpConnection> {
    let wrapper = (server.security == SmtpSecurity::Tls).then(|| tls(server)).transpose()?;
    let (address, timeout) = ((server.host.as_str(), server.port), Some(Duration::from_secs(15)));
    Ok(AsyncSmtpConnection::connect_tokio1(address, timeout, &our_name(server), wrapper, None).await?)
}

async fn connect(server: &Smtp) -> anyhow::Result<AsyncSmtpConnection> {
    let mut connection = greeted(server).await?;
    if server.security == SmtpSecurity::StartTls
        || (server.security == SmtpSecurity::StartTlsIfOffered && connection.can_starttls())
    {
        connection.starttls(tls(server)?, &our_name(server)).await?;
    }
    if let Some((user, password)) = &server.login
        && connection.is_encrypted()
    {
        let credentials = Credentials::new(user.clone(), password.expose().clone());
        connection.auth(&[Mechanism::Plain, Mechanism::Login], &credentials).await?;
    }
    Ok(connection)
}
