//! What an SMTP server's refusal is about: the mailbox, this message, or us.

use std::time::Duration;

use super::Obstacle;

/// The command that was refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Recipient,
    Content,
}

const ABOUT_US: [&str; 14] = [
    "sender",
    "from address",
    "relay",
    "authenticat",
    "helo",
    "ehlo",
    "client host",
    "your ip",
    "sending quota",
    "sending limit",
    "submissionquota",
    "rate limit",
    "daily",
    "starttls",
];
const ABOUT_THE_MAILBOX: [&str; 14] = [
    "no such user",
    "user unknown",
    "unknown user",
    "unknown recipient",
    "recipient unknown",
    "no such recipient",
    "no such mailbox",
    "mailbox not found",
    "user not found",
    "recipient not found",
    "mailbox does not exist",
    "user does not exist",
    "account does not exist",
    "invalid mailbox",
];

/// The subject and detail of an enhanced status code (RFC 3463).
fn enhanced_code(text: &str) -> Option<(u16, u16)> {
    text.split(|character: char| !character.is_ascii_digit() && character != '.').find_map(|word| {
        let (subject, detail) = word.strip_prefix("5.")?.split_once('.')?;
        subject.parse().ok().zip(detail.parse().ok())
    })
}

/// Addresses and links are left out, since they may hold any word.
fn wording(text: &str) -> String {
    let words = text.split_whitespace().filter(|word| !word.contains('@') && !word.contains("://"));
    // Postfix names the table in which it failed to find the mailbox.
    itertools::Itertools::join(&mut words.map(str::to_lowercase), " ").replace("relay recipient table", "")
}

fn is_about_us(text: &str) -> bool {
    let wording = wording(text);
    matches!(enhanced_code(text), Some((1, 7 | 8) | (4, 5) | (7, 8)))
        || ABOUT_US.iter().any(|it| wording.contains(it))
}

/// Whether a permanent refusal says that the mailbox is not there. Only that is a reason to give an address up.
pub fn condemns_mailbox(text: &str) -> bool {
    let says_so = || ABOUT_THE_MAILBOX.iter().any(|phrase| wording(text).contains(phrase));
    let is_mailbox = match enhanced_code(text) {
        Some((1, 1 | 2 | 3 | 6 | 10) | (2, 1)) => true,
        Some((7, _)) => false,
        _ => says_so(),
    };
    is_mailbox && !is_about_us(text)
}

/// `code` is absent where the connection broke.
pub(super) fn obstacle(stage: Stage, code: Option<u16>, text: &str) -> Obstacle {
    match (stage, code) {
        (_, Some(421 | 530)) => Obstacle::Channel,
        (_, None | Some(..500)) => Obstacle::Later(Duration::ZERO),
        _ if condemns_mailbox(text) => Obstacle::Address,
        // Servers put off their objections to the greeting, the sender and the quota until here.
        (Stage::Recipient, _) if is_about_us(text) || is_a_limit(text) || code == Some(552) => {
            Obstacle::Later(Duration::ZERO)
        }
        (Stage::Content, _) if is_our_account(text) => Obstacle::Channel,
        _ => Obstacle::Message,
    }
}

fn is_a_limit(text: &str) -> bool {
    ["quota", "limit", "too many"].iter().any(|sign| wording(text).contains(sign))
}

/// After the content, a filter's objection may well mention the sender. Only these would meet every message alike.
fn is_our_account(text: &str) -> bool {
    let wording = wording(text);
    let is_theirs = ["mailbox", "recipient", "size"].iter().any(|sign| wording.contains(sign))
        || enhanced_code(text) == Some((2, 2));
    enhanced_code(text) == Some((4, 5))
        || (is_a_limit(text) && !is_theirs)
        || wording.contains("not verified")
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATER: Obstacle = Obstacle::Later(Duration::ZERO);

    fn at(stage: Stage, reply: &str) -> Obstacle {
        obstacle(stage, reply[..3].parse().ok(), &reply[4..])
    }

    #[test]
    fn only_a_reply_about_the_mailbox_condemns_the_address() {
        for reply in [
            "550 5.1.1 <relay-team@town.example>: Recipient address rejected: User unknown in relay recipient table",
            "550 5.2.1 This account is disabled",
            "556 5.1.10 The domain takes no mail",
            "550 No such user here",
        ] {
            assert_eq!(at(Stage::Recipient, reply), Obstacle::Address, "{reply}");
        }
        for reply in [
            "550 5.4.5 quota exceeded",
            "550 Relay denied",
            "501 5.5.2 Helo command rejected",
            "550 5.1.0 <robot@app.example>: Sender address rejected: User unknown",
            "552 5.2.2 Mailbox full",
            "450 4.1.1 User unknown",
        ] {
            assert_eq!(at(Stage::Recipient, reply), LATER, "{reply}");
        }
        for reply in [
            "550 Administrative prohibition",
            "550 5.4.1 Access denied",
            "554 5.7.1 Blocked, as 5.1.1.9 is listed",
        ] {
            assert_eq!(at(Stage::Recipient, reply), Obstacle::Message, "{reply}");
        }
    }

    #[test]
    fn refused_content_is_given_up_unless_any_message_would_be_refused() {
        let cases = [
            ("554 5.7.1 Message rejected as spam", Obstacle::Message),
            ("550 5.7.1 Sender's message looks unsolicited", Obstacle::Message),
            ("552 5.3.4 Message too big", Obstacle::Message),
            ("550 5.4.5 Daily user sending quota exceeded", Obstacle::Channel),
            ("552 Mailbox quota exceeded", Obstacle::Message),
            ("451 4.3.0 Try again", LATER),
        ];
        for (reply, expected) in cases {
            assert_eq!(at(Stage::Content, reply), expected, "{reply}");
        }
    }
}
