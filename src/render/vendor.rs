//! A vendor's report: one outage, with each of its customers' feeds that is in it. It holds no counts of users.

use itertools::Itertools;
use serde_json::json;

use super::compose::{about, add_part, news_key, values};
use super::document::{Document, Section};
use super::links::Links;
use super::{Action, Locale};
use crate::config::{Config, Vendor};
use crate::model::{Incident, Time};
use crate::notify::{News, Report};

/// The rest are a line each.
const IN_FULL: usize = 5;

fn in_full(locale: Locale, agency: &str, incident: &Incident, links: &mut Links, now: Time) -> Section {
    let mut values = values(locale, agency, incident, now);
    values["close_after"] = locale.span(incident.close_after).into();
    let examples = Some(incident.finding.examples.join("; ")).filter(|text| !text.is_empty());
    let facts = [
        Some(locale.literal("address", &incident.source)),
        Some(locale.fact("finding", &incident.finding.message)),
        examples.map(|text| locale.literal("examples", text)),
        Some(locale.literal("first_seen", incident.episode.began.whole_seconds().to_string())),
        Some(locale.fact("closes", about(locale, "closes", incident, &values))),
    ];
    Section {
        heading: Some(format!("{agency}: {}", locale.problem(agency, incident))),
        facts: facts.into_iter().flatten().collect(),
        buttons: locale
            .button("evidence", links.url(Action::Evidence, Some(&incident.id)))
            .into_iter()
            .collect(),
        ..Section::default()
    }
}

fn in_lines(config: &Config, incidents: &[&Incident]) -> Option<Section> {
    let line = |it: &&Incident| {
        format!("{}, {}: {} ({})", config.name_of(&it.agency), it.kind, it.finding.rule, it.source)
    };
    (!incidents.is_empty())
        .then(|| Section { paragraphs: incidents.iter().map(line).collect(), ..Section::default() })
}

pub(super) fn for_vendor(
    locale: Locale,
    config: &Config,
    vendor: &Vendor,
    links: &mut Links,
    report: &Report,
) -> Document {
    let Some(lead) = report.lead() else { return Document::default() };
    let told = report.items.iter().map(|item| &item.incident).chain(&report.also_open);
    // By name, since their rank would give away how many users each has.
    let (open, closed): (Vec<_>, Vec<_>) =
        told.sorted_by_key(|it| (config.name_of(&it.agency), it.kind)).partition(|it| it.is_open());
    let shown = if open.is_empty() { &closed } else { &open };
    let (first, since) = (&lead.incident, shown.iter().map(|it| it.episode.began).min().unwrap_or(report.at));
    let words = json!({
        "vendor": vendor.name,
        "agencies": shown.iter().unique_by(|it| &it.agency).count(),
        "agency": config.name_of(&shown[0].agency),
        "problem": locale.problem(config.name_of(&first.agency), first),
        "is_over": open.is_empty(),
        "address": links.recipient.address,
        "outage": report.outages.get(&first.id).map_or(&first.id, |outage| &outage.id),
    });
    let badge = if lead.news == News::Closed && !open.is_empty() { "partly_closed" } else { news_key(lead) };
    let mut document = Document {
        subject: locale.with("vendor.subject", &words),
        tone: if open.is_empty() { "good" } else { "bad" },
        badge: format!("{} · {}", locale.say(&format!("badge.{badge}")), vendor.name),
        title: locale.with("vendor.title", &words),
        lead: vec![
            locale.fact("state", locale.with("vendor.state", &words)),
            locale.fact("first_seen", since.whole_seconds().to_string()),
        ],
        footer: vec![locale.with("vendor.footer", &words)],
        footer_links: locale
            .button("unsubscribe", links.url(Action::Unsubscribe, None))
            .into_iter()
            .collect(),
        ..Document::default()
    };
    let acknowledge = open.first().and_then(|it| links.url(Action::Acknowledge, Some(&it.id)));
    document.buttons.extend(locale.button("acknowledge", acknowledge));
    let (detailed, rest) = open.split_at(open.len().min(IN_FULL));
    let sections =
        detailed.iter().map(|it| in_full(locale, config.name_of(&it.agency), it, links, report.at)).collect();
    add_part(&mut document, locale.say("part.incidents"), sections);
    add_part(&mut document, locale.say("vendor.part_rest"), in_lines(config, rest).into_iter().collect());
    add_part(&mut document, locale.say("part.closed"), in_lines(config, &closed).into_iter().collect());
    document
}
