//! Laying a report out for its channel, ready for the outbox.

use anyhow::Context as _;
use itertools::Itertools;
use serde_json::{Value, json};

use super::compose::Composer;
use super::document::Document;
use super::links::Links;
use super::posting::Posting;
use super::summary::Summariser;
use super::vendor::for_vendor;
use super::{Action, CardView, Digest, Link, Locale, Templates};
use crate::config::Config;
use crate::measure::scorecard::Scorecard;
use crate::model::{Time, random_token};
use crate::notify::{Channel, Envelope, Recipient, Report, ReportKind, Subject};

/// A message as it is stored and sent. Every attempt sends the same one.
#[derive(Clone, Debug, PartialEq)]
pub struct Outgoing {
    /// Its Message-ID, without the angle brackets.
    pub id: String,
    pub at: Time,
    pub recipient: Recipient,
    pub kind: ReportKind,
    pub rank: u64,
    pub subject: String,
    /// For a webhook, the JSON to post.
    pub text: String,
    pub html: String,
    /// The Message-IDs before it in its thread; it replies to the last.
    pub references: Vec<String>,
    pub unsubscribe: Option<String>,
    pub envelope: Envelope,
}

pub struct Printed {
    pub outgoing: Outgoing,
    pub links: Vec<Link>,
}

#[derive(Clone, Copy)]
pub struct Renderer<'a> {
    pub config: &'a Config,
    pub templates: &'a Templates,
}

impl<'a> Renderer<'a> {
    /// In `language`, or else in its agency's own.
    pub fn card_view(&self, card: &Scorecard, language: Option<&str>) -> CardView {
        let own = self.config.agency(&card.agency).map(|agency| agency.language.as_str());
        CardView::of(Locale { templates: self.templates, language: language.or(own).unwrap_or("en") }, card)
    }

    /// One HTML file that needs no other.
    pub fn scorecard_file(&self, cards: &[Scorecard], language: Option<&str>) -> anyhow::Result<String> {
        let cards: Vec<_> = cards.iter().map(|card| self.card_view(card, language)).collect();
        self.templates.render("web/scorecard.html", &json!({ "cards": cards }))
    }

    fn links<'b>(&self, recipient: &'b Recipient) -> Links<'b>
    where
        'a: 'b,
    {
        // A token in a chat room would let anyone there act as ops.
        Links {
            base: self.config.web.public_url.as_deref(),
            gives_tokens: recipient.channel != Channel::Webhook,
            recipient,
            made: Vec::new(),
        }
    }

    fn locale(&self, recipient: &Recipient) -> Locale<'a> {
        let agency = recipient.agency.as_deref().and_then(|id| self.config.agency(id));
        Locale { templates: self.templates, language: agency.map_or("en", |agency| &agency.language) }
    }

    pub fn report(&self, report: &Report) -> anyhow::Result<Printed> {
        let (locale, mut links) = (self.locale(&report.recipient), self.links(&report.recipient));
        let audience = report.recipient.agency.as_ref();
        let mut document = match (audience, audience.and_then(|id| id.vendor())) {
            (_, Some(id)) => {
                let vendor = self.config.vendors.get(id).context("no such vendor")?;
                for_vendor(locale, self.config, vendor, &mut links, report)
            }
            (Some(id), _) => {
                Composer { locale, agency: self.config.find_agency(id)?, links: &mut links }.report(report)
            }
            (None, _) => Summariser::new(locale, self.config, &mut links).report(report),
        };
        if let Some(name) = audience.and(self.config.mail.organisation.as_ref()) {
            document.footer.insert(0, locale.with("footer.organisation", &json!({ "name": name })));
        }
        let mut printed = self.print(document, links, report.kind(), report.at, Some(report))?;
        // The thread is that of the incident in the subject.
        let lead = report.lead().and_then(|item| item.earlier.as_ref()).filter(|told| !told.was_refused);
        let others = report.items.iter().filter_map(|item| Some(&item.earlier.as_ref()?.thread)).take(10);
        let chain: Vec<_> = lead
            .iter()
            .flat_map(|told| {
                [&told.thread]
                    .into_iter()
                    .chain(others.clone())
                    .filter(|id| **id != told.latest)
                    .chain([&told.latest])
            })
            .collect();
        printed.outgoing.references = report.follows.iter().chain(chain).rev().unique().cloned().collect();
        printed.outgoing.references.reverse();
        printed.outgoing.envelope = report.envelope();
        printed.outgoing.rank = report.items.iter().map(|item| item.incident.rank()).max().unwrap_or(0);
        Ok(printed)
    }

    pub fn digest(&self, digest: &Digest, recipient: &Recipient, now: Time) -> anyhow::Result<Printed> {
        let (locale, mut links) = (self.locale(recipient), self.links(recipient));
        let document = match &recipient.agency {
            None => digest.for_ops(locale),
            Some(id) => {
                let [agency] = digest.agencies.as_slice() else {
                    anyhow::bail!("a digest for {id} must hold that agency alone")
                };
                let mut document = agency.for_agency(locale);
                Composer { locale, agency: &agency.agency, links: &mut links }.close(&mut document, false);
                document
            }
        };
        let mut printed = self.print(document, links, ReportKind::Digest, now, None)?;
        let whole_agency = recipient.agency.clone().map(Subject::whole);
        printed.outgoing.envelope = Envelope {
            subjects: whole_agency.into_iter().collect(),
            zone: digest.zone.iana_name().map(str::to_owned),
            ..Envelope::default()
        };
        Ok(printed)
    }

    pub fn test(&self, recipient: &Recipient, now: Time) -> anyhow::Result<Printed> {
        let locale = self.locale(recipient);
        let document = Document {
            subject: locale.say("test.subject"),
            title: locale.say("test.title"),
            badge: locale.say("badge.test"),
            tone: "plain",
            footer: vec![locale.say("test.footer")],
            ..Document::default()
        };
        self.print(document, self.links(recipient), ReportKind::Test, now, None)
    }

    fn print(
        &self,
        mut document: Document,
        mut links: Links,
        kind: ReportKind,
        at: Time,
        report: Option<&Report>,
    ) -> anyhow::Result<Printed> {
        let recipient = links.recipient;
        document.language = self.locale(recipient).language.to_owned();
        let id = format!("{}@{}", random_token(), self.config.mail.from.email.domain());
        let (mut text, mut html) = (self.templates.render("email/message.txt", &document)?, String::new());
        if recipient.channel == Channel::Webhook {
            let webhook = self.config.ops.webhook(&recipient.address).context("no such webhook")?;
            let values = Posting::new(self.config, &id, at, kind, &document.subject, &text, report);
            let is_json = |body: &str| match serde_json::from_str(body)? {
                Value::Object(_) | Value::Array(_) => Ok(()),
                _ => anyhow::bail!("expected a JSON object or list"),
            };
            text = self.templates.render_checked(
                &format!("webhook/{}.json", webhook.format.name()),
                &values,
                is_json,
            )?;
        } else {
            html = self.templates.render("email/message.html", &document)?;
        }
        let outgoing = Outgoing {
            id,
            at,
            recipient: recipient.clone(),
            kind,
            rank: 0,
            subject: document.subject,
            text,
            html,
            references: Vec::new(),
            envelope: Envelope::default(),
            unsubscribe: recipient.agency.as_ref().and_then(|_| links.url(Action::Unsubscribe, None)),
        };
        Ok(Printed { outgoing, links: links.made })
    }
}
