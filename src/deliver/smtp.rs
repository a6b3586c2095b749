//! SMTP, command by command: only so is it known whether a refusal is about the recipient or about us.

use std::time::Duration;

use lettre::Message;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, MailParameter};

use super::{Obstacle, Undelivered};
use crate::config::{Smtp, SmtpSecurity};

pub(super) async fn send(server: &Smtp, message: &Message) -> Result<String, Undelivered> {
    let ours = |error: Error| Obstacle::Channel.because(format!("SMTP: {error}"));
    let later = |error: Error| Obstacle::Later(Duration::ZERO).because(format!("SMTP: {error}"));
    let mut connection = connect(server).await.map_err(ours)?;
    let envelope = message.envelope();
    let is_international =
        envelope.to().iter().chain(envelope.from()).any(|address| !address.to_string().is_ascii());
    let parameters = is_international.then_some(MailParameter::SmtpUtfEight).into_iter().collect();
    connection
        .command(Mail::new(envelope.from().cloned(), parameters))
        .await
        .map_err(if is_international { later } else { ours })?;
    for address in envelope.to() {
        connection.command(Rcpt::new(address.clone(), Vec::new())).await.map_err(|error| {
            let code = error.status().map_or(0, u16::from);
            if refuses_address(code, &error.to_string()) {
                Obstacle::Address.because(format!("SMTP: {error}"))
            } else {
                later(error)
            }
        })?;
    }
    connection.command(Data).await.map_err(later)?;
    connection.message(&message.formatted()).await.map_err(later)?;
    // The message is accepted whatever happens now.
    tokio::time::timeout(Duration::from_secs(1), connection.quit()).await.ok();
    Ok("accepted by the SMTP server".to_owned())
}

/// Whether the server can be reached. Nothing is sent, and we do not log in.
pub async fn greets(server: &Smtp) -> bool {
    match greeted(server).await {
        Ok(mut connection) => {
            tokio::time::timeout(Duration::from_secs(1), connection.quit()).await.ok();
            true
        }
        Err(error) => error.status().is_some(),
    }
}

/// Whether a reply to RCPT condemns the address. Servers also use it to refuse the sender or the relay
/// (RFC 3463: 5.7.x, 5.1.7 and 5.1.8), and 552 there means "try later" (RFC 5321, 4.5.3.1.10).
fn refuses_address(code: u16, text: &str) -> bool {
    let text = text.to_lowercase();
    let is_about_us = [
        "5.7.",
        "5.1.7",
        "5.1.8",
        "relay access",
        "relaying",
        "unable to relay",
        "relay not permitted",
        "sender",
        "authenticat",
    ];
    matches!(code, 501 | 550 | 551 | 553 | 554 | 556) && !is_about_us.iter().any(|sign| text.contains(sign))
}

async fn greeted(server: &Smtp) -> Result<AsyncSmtpConnection, Error> {
    let wrapper = (server.security == SmtpSecurity::Tls)
        .then(|| TlsParameters::new(server.host.clone()))
        .transpose()?;
    let (address, timeout) = ((server.host.as_str(), server.port), Some(Duration::from_secs(15)));
    AsyncSmtpConnection::connect_tokio1(address, timeout, &ClientId::default(), wrapper, None).await
}

async fn connect(server: &Smtp) -> Result<AsyncSmtpConnection, Error> {
    let mut connection = greeted(server).await?;
    if server.security == SmtpSecurity::StartTls
        || (server.security == SmtpSecurity::StartTlsIfOffered && connection.can_starttls())
    {
        connection.starttls(TlsParameters::new(server.host.clone())?, &ClientId::default()).await?;
    }
    if let Some((user, password)) = server.login.as_ref().filter(|_| connection.is_encrypted()) {
        connection
            .auth(
                &[Mechanism::Plain, Mechanism::Login],
                &Credentials::new(user.clone(), password.expose().clone()),
            )
            .await?;
    }
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::refuses_address;

    #[test]
    fn only_a_refusal_of_the_recipient_condemns_the_address() {
        assert!(refuses_address(550, "5.1.1 no such user"));
        assert!(!refuses_address(450, "4.2.0 greylisted"));
        assert!(!refuses_address(554, "5.7.1 Relay access denied"));
        assert!(!refuses_address(530, "5.7.0 Authentication required"));
        assert!(!refuses_address(552, "too many recipients"));
    }
}
