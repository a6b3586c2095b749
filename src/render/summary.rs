//! The report to ops: the news, then everything that is open, ranked by riders affected.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::json;

use super::compose::{add_part, news_key};
use super::document::{Button, Document, Section};
use super::links::Links;
use super::{Action, Locale};
use crate::config::{Config, Provider};
use crate::model::{Agency, Blame, Incident, Topic};
use crate::notify::{Channel, News, Outage, Report};

/// Past this the dashboard is the better place to look.
const LISTED: usize = 40;
/// With more news than this, a chat gets a line for each, so that all of it fits.
const TOLD_IN_FULL: usize = 4;
const AGENCIES_NAMED: usize = 60;

/// One incident, or an outage of several agencies.
struct Entry<'a> {
    incidents: Vec<&'a Incident>,
    outage: Option<&'a Outage>,
    news: Option<&'static str>,
}

fn total(incidents: &[&Incident], measure: fn(&Incident) -> u64) -> u64 {
    Incident::total(incidents.iter().copied(), measure)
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

    fn fold(
        &self,
        report: &'a Report,
        incidents: impl Iterator<Item = (&'a Incident, Option<&'static str>)>,
    ) -> Vec<Entry<'a>> {
        let groups = incidents.into_group_map_by(|(it, _)| report.shared_outage(it).map(|outage| &outage.id));
        let mut entries = Vec::new();
        for (outage, group) in groups {
            if outage.is_none() || group.iter().map(|(it, _)| &it.agency).all_equal() {
                entries.extend(group.into_iter().map(|(it, news)| Entry {
                    incidents: vec![it],
                    outage: None,
                    news,
                }));
                continue;
            }
            entries.push(Entry {
                outage: report.shared_outage(group[0].0),
                news: group.iter().filter_map(|(_, news)| *news).min_by_key(|news| *news == "reminder"),
                incidents: group
                    .into_iter()
                    .map(|(it, _)| it)
                    .sorted_by(|a, b| Incident::by_rank(a, b))
                    .collect(),
            });
        }
        let rank = |entry: &Entry| total(&entry.incidents, Incident::rank);
        entries.sort_by(|a, b| rank(b).cmp(&rank(a)).then(Incident::by_rank(a.incidents[0], b.incidents[0])));
        entries
    }

    fn headline(&self, entry: &Entry<'a>) -> String {
        let first = entry.incidents[0];
        let agencies = entry.incidents.iter().map(|it| &it.agency).unique().count();
        let values = json!({ "agency": self.name(first), "feed": first.kind.to_string(), "rule": first.finding.rule, "host": entry.outage.and_then(|it| it.provider.as_ref()).map_or("one host", Provider::name), "agencies": agencies });
        self.locale.with(if entry.outage.is_some() { "ops.folded" } else { "ops.single" }, &values)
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
        if entry.outage.is_some() {
            let most = if self.is_chat() { 8 } else { AGENCIES_NAMED };
            let names: Vec<_> =
                entry.incidents.iter().unique_by(|it| &it.agency).map(|it| self.name(it)).collect();
            let more = if names.len() > most { format!(" (+{})", names.len() - most) } else { String::new() };
            section.facts.push(locale.fact("agencies", names.iter().take(most).join(", ") + &more));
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
            let path =
                entry.outage.map_or(format!("incidents/{}", first.id), |it| format!("outages/{}", it.id));
            let page = locale.button("incident", self.links.base.map(|base| format!("{base}/{path}")));
            let acknowledge =
                locale.button("acknowledge", self.links.url(Action::Acknowledge, Some(&first.id)));
            section.buttons = page.into_iter().chain(acknowledge).collect();
        }
        section
    }

    fn is_chat(&self) -> bool {
        self.links.recipient.channel == Channel::Webhook
    }

    fn lines(&self, entries: &[&Entry<'a>]) -> Vec<Section> {
        let line = |entry: &&Entry<'a>| {
            let riders = self.locale.number(total(&entry.incidents, Incident::riders_affected));
            let news = entry.news.map(|news| self.locale.say(&format!("badge.{news}")));
            let is_ours = entry.incidents[0].blame == Blame::Operator;
            self.locale.with(
                "ops.brief",
                &json!({ "news": news, "headline": self.headline(entry), "riders": riders, "ours": is_ours }),
            )
        };
        let mut paragraphs = entries.iter().take(LISTED * 2).map(line).collect_vec();
        let left_out = entries.len() - paragraphs.len();
        paragraphs
            .extend((left_out > 0).then(|| self.locale.with("ops.more", &json!({ "count": left_out }))));
        if entries.is_empty() { Vec::new() } else { vec![Section { paragraphs, ..Section::default() }] }
    }

    /// A chat cuts a long text short, so the news comes first, and what was known takes little room.
    fn for_chat(
        &mut self,
        document: &mut Document,
        open: &[Entry<'a>],
        closed: &[Entry<'a>],
        report: &Report,
    ) {
        let (news, known): (Vec<_>, Vec<_>) =
            open.iter().partition(|it| it.news.is_some_and(|news| news != "reminder"));
        let sections = match news.len() + closed.len() {
            ..=TOLD_IN_FULL => news.iter().map(|entry| self.section(entry, report)).collect(),
            _ => self.lines(&news),
        };
        add_part(document, self.locale.say("ops.part_news"), sections);
        add_part(document, self.locale.say("ops.part_closed"), self.lines(&closed.iter().collect_vec()));
        add_part(document, self.locale.say("ops.part_known"), self.lines(&known));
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
        let open =
            self.fold(report, news(false).chain(report.also_open.iter().map(|incident| (incident, None))));
        let closed = self.fold(report, news(true));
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
        if !report.in_review.is_empty() {
            document.title += &locale.with("ops.in_review", &json!({ "count": report.in_review.len() }));
            document
                .buttons
                .extend(locale.button("review", self.links.base.map(|base| format!("{base}/review"))));
        }
        if self.is_chat() {
            self.for_chat(&mut document, &open, &closed, report);
        } else {
            self.part(&mut document, "ops.part_closed", &closed, report);
            self.part(&mut document, "ops.part_open", &open, report);
        }
        document
    }
}
