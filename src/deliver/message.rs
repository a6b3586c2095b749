//! A report as a MIME message.

use itertools::Itertools;
use lettre::Message;
use lettre::message::MultiPart;
use lettre::message::header::{HeaderName, HeaderValue};

use crate::config::Mail;
use crate::render::Outgoing;

pub fn to_mime(mail: &Mail, outgoing: &Outgoing) -> anyhow::Result<Message> {
    let header = |name, value: &str| HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned());
    let mut builder = Message::builder()
        .from(mail.from.clone())
        .to(outgoing.recipient.address.parse()?)
        .subject(&outgoing.subject)
        .date(outgoing.at.into())
        .message_id(Some(format!("<{}>", outgoing.id)))
        // RFC 3834: holiday responders must not answer.
        .raw_header(header("Auto-Submitted", "auto-generated"));
    if let Some(reply_to) = &mail.reply_to {
        builder = builder.reply_to(reply_to.clone());
    }
    if let Some(parent) = outgoing.references.last() {
        builder = builder
            .in_reply_to(format!("<{parent}>"))
            .references(outgoing.references.iter().map(|id| format!("<{id}>")).join(" "));
    }
    if let Some(url) = &outgoing.unsubscribe {
        // RFC 8058.
        builder = builder
            .raw_header(header("List-Unsubscribe", &format!("<{url}>")))
            .raw_header(header("List-Unsubscribe-Post", "List-Unsubscribe=One-Click"));
    }
    Ok(builder.multipart(MultiPart::alternative_plain_html(outgoing.text.clone(), outgoing.html.clone()))?)
}
