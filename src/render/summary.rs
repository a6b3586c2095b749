//! The report to ops: the news, then everything that is open, ranked by riders affected.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::json;

use super::compose::{add_part, news_key};
use super::document::{Button, Document, Section};
use super::links::Links;
use super::{Action, Locale};
use crate::config::Config;
use crate::model::{Agency, Blame, Incident, Topic};
use crate::notify::{News, Report};

/// Past this the dashboard is the better place to look.
const LISTED: usize = 40;
/// This many agencies failing in the same way on one host are one item.
const FOLD_AT: usize = 3;

/// One incident, or those of many agencies on one host.
struct Entry<'a> {
    incidents: Vec<&'a Incident>,
    host: Option<String>,
    news: Option<&'static str>,
}

/// An agency counts its worst feed.
fn total(incidents: &[&Incident], measure: fn(&Incident) -> u64) -> u64 {
    incidents.iter().map(|it| (&it.agency, measure(it))).into_grouping_map().max().values().sum()
}

pub(super) struct Summariser<'a, 'b> {
    locale: Locale<'a>,
    agencies: HashMap<&'a str, &'a Agency>,
    links: &'a mut Links<'b>,
}

impl<'a, 'b> Summariser<'a, 'b> {
    pub fn new(locale: Locale<'a>, config: &'a Config, links: &'a mut Links<'b>) -> Self {
        Self { locale, agencies: config.agencies.iter().map(|it| (it.id.as_str(), &**it)).collect(), links }
    }

    fn name(&self, incident: &'a Incident) -> &'a str {
        self.agencies.get(incident.agency.as_str()).map_or(&incident.agency, |agency| &agency.name)
    }

    /// Only a host that is written out in the configuration: one from a variable is a secret.
    fn host(&self, incident: &Incident) -> Option<(String, bool)> {
        let feed = self
            .agencies
            .get(incident.agency.as_str())?
            .feeds
            .iter()
            .find(|feed| feed.id == incident.feed)?;
        Some((feed.source.host()?, feed.source.shown.contains(feed.source.url()?.host_str()?)))
    }

    fn fold(&self, incidents: impl Iterator<Item = (&'a Incident, Option<&'static str>)>) -> Vec<Entry<'a>> {
        let groups = incidents.into_group_map_by(|(it, _)| (self.host(it), &it.finding.rule, it.blame));
        let mut entries = Vec::new();
        for ((host, ..), group) in groups {
            match host.filter(|_| group.iter().map(|(it, _)| &it.agency).unique().count() >= FOLD_AT) {
                Some((host, is_shown)) => entries.push(Entry {
                    host: Some(if is_shown { host } else { self.locale.say("ops.hidden_host") }),
                    news: group.iter().find_map(|(_, news)| *news),
                    incidents: group
                        .into_iter()
                        .map(|(it, _)| it)
                        .sorted_by(|a, b| Incident::by_rank(a, b))
                        .collect(),
                }),
                None => entries.extend(group.into_iter().map(|(it, news)| Entry {
                    incidents: vec![it],
                    host: None,
                    news,
                })),
            }
        }
        let rank = |entry: &Entry| total(&entry.incidents, Incident::rank);
        entries.sort_by(|a, b| rank(b).cmp(&rank(a)).then(Incident::by_rank(a.incidents[0], b.incidents[0])));
        entries
    }

    fn headline(&self, entry: &Entry<'a>) -> String {
        let first = entry.incidents[0];
        let agencies = entry.incidents.iter().map(|it| &it.agency).unique().count();
        let values = json!({ "agency": self.name(first), "feed": first.kind.to_string(), "rule": first.finding.rule, "host": entry.host, "agencies": agencies });
        self.locale.with(if entry.host.is_some() { "ops.folded" } else { "ops.single" }, &values)
    }

    fn section(&mut self, entry: &Entry<'a>, report: &Report) -> Section {
        let (locale, first) = (self.locale, entry.incidents[0]);
        let riders = total(&entry.incidents, Incident::riders_affected);
        let line = json!({
            "riders": locale.number(riders),
            "partner": entry.incidents.iter().any(|it| it.impact.partner),
            "ours": first.blame == Blame::Operator,
            "since": first.episode.began.to_string(),
            "lasted": locale.span(first.lasted(report.at)),
            "open": first.is_open(),
        });
        let mut section = Section { paragraphs: vec![locale.with("ops.line", &line)], ..Section::default() };
        let tag =
            entry.news.map(|news| format!("[{}] ", locale.say(&format!("badge.{news}")))).unwrap_or_default();
        section.heading = Some(tag + &self.headline(entry));
        if entry.host.is_some() {
            let names: Vec<_> = entry.incidents.iter().map(|it| self.name(it)).unique().collect();
            let more = if names.len() > 12 { format!(" (+{})", names.len() - 12) } else { String::new() };
            section.facts.push(locale.fact("agencies", names.iter().take(12).join(", ") + &more));
        }
        if first.is_open() && entry.news.is_some() {
            section.facts.push(locale.fact("finding", &first.finding.message));
            if let Some(diagnosis) = &first.finding.diagnosis {
                section.facts.push(locale.fact(
                    "cause",
                    format!("{}. {}", first.finding.cause.into_iter().join(""), diagnosis.who_fixes),
                ));
                section
                    .facts
                    .extend(diagnosis.setting.as_ref().map(|setting| locale.literal("setting", setting)));
            }
            if entry.host.is_none() {
                let page = self.links.base.map(|base| format!("{base}/incidents/{}", first.id));
                let acknowledge =
                    locale.button("acknowledge", self.links.url(Action::Acknowledge, Some(&first.id)));
                section.buttons = locale.button("incident", page).into_iter().chain(acknowledge).collect();
            }
        }
        section
    }

    fn part(&mut self, document: &mut Document, key: &str, entries: &[Entry<'a>], report: &Report) {
        // News is listed wherever it ranks.
        let (listed, rest): (Vec<_>, Vec<_>) = entries
            .iter()
            .enumerate()
            .partition(|(at, it)| *at < LISTED || it.news.is_some_and(|news| news != "reminder"));
        let mut sections: Vec<_> =
            listed.iter().take(LISTED * 2).map(|(_, entry)| self.section(entry, report)).collect();
        let left_out = rest.len() + listed.len().saturating_sub(LISTED * 2);
        sections.extend((left_out > 0).then(|| Section {
            paragraphs: vec![self.locale.with("ops.more", &json!({ "count": left_out }))],
            ..Section::default()
        }));
        add_part(document, self.locale.say(key), sections);
    }

    pub fn report(&mut self, report: &'a Report) -> Document {
        let locale = self.locale;
        let dashboard: Vec<Button> =
            locale.button("dashboard", self.links.base.map(|base| format!("{base}/"))).into_iter().collect();
        let mut document = Document {
            tone: "bad",
            badge: locale.say("badge.ops"),
            buttons: dashboard,
            footer: vec![locale.say("footer.ops")],
            ..Document::default()
        };
        let Some(lead) = report.lead() else {
            for notice in &report.notices {
                let Topic::OwnFailure { what, detail } = &notice.topic else { continue };
                document.title = what.clone();
                document.sections.push(Section {
                    heading: Some(what.clone()),
                    paragraphs: vec![detail.clone(), notice.at.to_string()],
                    ..Section::default()
                });
            }
            document.subject = locale.with("ops.subject_failure", &json!({ "what": document.title }));
            document.title = locale.say("ops.title_failure");
            return document;
        };
        let news = |closed: bool| {
            report
                .items
                .iter()
                .filter(move |it| (it.news == News::Closed) == closed)
                .map(|it| (&it.incident, Some(news_key(it))))
        };
        let open = self.fold(news(false).chain(report.also_open.iter().map(|incident| (incident, None))));
        let closed = self.fold(news(true));
        let all_open: Vec<_> = open.iter().flat_map(|entry| entry.incidents.iter().copied()).collect();
        let leading = open
            .iter()
            .chain(&closed)
            .find(|entry| entry.incidents.iter().any(|it| it.id == lead.incident.id));
        let values = json!({
            "news": locale.say(&format!("badge.{}", news_key(lead))),
            "headline": leading.map(|entry| self.headline(entry)),
            "open": all_open.len(),
            "riders": locale.number(total(&all_open, Incident::riders_affected)),
        });
        document.subject = locale.with("ops.subject", &values);
        document.title = locale.with("ops.title", &values);
        document.tone = if all_open.is_empty() { "good" } else { "bad" };
        self.part(&mut document, "ops.part_closed", &closed, report);
        self.part(&mut document, "ops.part_open", &open, report);
        document
    }
}
