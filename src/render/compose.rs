//! An agency's report: three lines for its data manager, then what the vendor needs.

use itertools::Itertools;
use serde_json::{Value, json};

use super::document::{Document, Section, Table};
use super::links::Links;
use super::{Action, Locale};
use crate::model::{Agency, Cause, Feed, FeedKind, Harm, Incident, Settings, Time, Topic};
use crate::notify::{Item, News, Report};
use crate::rules::{Rule, named};

/// What the phrases about an incident can use.
pub(super) fn values(locale: Locale, agency: &str, incident: &Incident, now: Time) -> Value {
    let finding = &incident.finding;
    json!({
        "agency": agency,
        "feed": locale.kind(incident.kind),
        "loss": locale.say(&format!("loss.{}", incident.kind.key())),
        "rule": finding.rule,
        "kind": finding.kind.map(|kind| kind.to_string()).unwrap_or_default(),
        "count": locale.number(finding.count as u64),
        "of": locale.number(finding.of as u64),
        "share": locale.percent(finding.share),
        "lost": locale.percent(incident.impact.share),
        "is_partial": incident.impact.share < Harm::EVERYWHERE && !finding.routes.is_empty(),
        "routes": locale.routes(&finding.routes),
        "since": locale.time(incident.episode.began, &incident.time_zone()),
        "first_since": locale.time(incident.began(), &incident.time_zone()),
        "data_time": finding.data_time.map(|time| locale.time(time, &incident.time_zone())),
        "episodes": incident.episodes().count(),
        "lasted": locale.span(incident.lasted(now)),
        "score": finding.collapse.as_ref().map(|it| locale.percent(it.score)),
        "usual_score": finding.collapse.as_ref().map(|it| locale.percent(it.usual_score)),
        "example": finding.examples.first().map_or("", String::as_str),
    })
}

/// The phrase of a family that best fits an incident: by cause, by rule, or for any.
pub(super) fn about(locale: Locale, family: &str, incident: &Incident, values: &Value) -> String {
    // The agency's other feeds serve its runs.
    if family == "riders" && incident.kind.carries_trips() && incident.impact.share == 0.0 {
        return locale.with("riders.none", values);
    }
    // Both rules that name causes can fail to find one.
    let is_telling =
        |cause: &Cause| *cause != Cause::Unexplained || incident.finding.rule == named::UNKNOWN_TRIP.id();
    let cause = incident.finding.cause.filter(is_telling).map(|cause| cause.to_string());
    let keys: Vec<_> = cause
        .iter()
        .map(String::as_str)
        .chain([incident.finding.rule.as_str(), "other"])
        .map(|it| format!("{family}.{it}"))
        .collect();
    locale.first(&keys.iter().map(String::as_str).collect::<Vec<_>>(), values)
}

impl Locale<'_> {
    /// What is wrong, in a line.
    pub fn problem(self, agency: &str, incident: &Incident) -> String {
        about(self, "problem", incident, &values(self, agency, incident, incident.opened_at()))
    }
}

fn quote(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/:._-".contains(&byte));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// The settings that bear on a verdict and are not the defaults, as options.
fn departures(feed: &Feed) -> Vec<String> {
    let describe = |it: &Settings| {
        [
            format!("stale_after: {}s", it.stale_after.as_secs()),
            format!("trip_threshold: {}", it.trip_threshold),
            format!("stop_threshold: {}", it.stop_threshold),
            format!("stale_threshold: {}", it.stale_threshold),
            format!("minimum_trips: {}", it.minimum_trips),
            format!("only_deviations: {}", it.only_deviations),
            format!(
                "severity: {{ {} }}",
                it.rules.iter().map(|(rule, setting)| format!("{rule}: {}", setting.word())).join(", ")
            ),
        ]
    };
    let changed = describe(&feed.settings)
        .into_iter()
        .zip(describe(&Settings::default()))
        .filter(|(own, usual)| own != usual);
    let rewrite = feed.rewrite.iter().map(|rewrite| format!("rewrite: {rewrite}"));
    changed.map(|(own, _)| own).chain(rewrite).map(|setting| format!("--set {}", quote(&setting))).collect()
}

pub fn shows_in_one_poll(incident: &Incident) -> bool {
    !Rule::has(&incident.finding.rule, |rule| rule.needs_history)
}

/// A command that shows the fault: against the live feed, or on the files of the evidence page.
pub fn reproduction(agency: &Agency, incident: &Incident, from_evidence: bool) -> Option<String> {
    let feed = agency.feeds.iter().find(|feed| feed.id == incident.feed)?;
    let schedules = agency.feeds.iter().filter(|it| it.kind == FeedKind::Schedule);
    let mut words = vec!["feedwatch check".to_owned()];
    if from_evidence {
        words
            .extend(incident.proof.schedules.iter().map(|it| format!("--schedule schedule-{}.zip", it.hash)));
    } else {
        words.extend(schedules.map(|it| format!("--schedule {}", quote(&it.source.shown))));
    }
    if feed.kind != FeedKind::Schedule {
        words.push(format!(
            "{} {}",
            feed.kind.flag(),
            if from_evidence { "response.pb".to_owned() } else { quote(&feed.source.shown) }
        ));
    }
    let headers = feed.source.headers.iter().filter(|_| !from_evidence);
    words.extend(headers.map(|(name, _)| format!("--header {}", quote(&format!("{name}: YOUR_VALUE")))));
    words.extend(departures(feed));
    words.extend(from_evidence.then(|| format!("--at {}", incident.proof.at)));
    Some(words.join(" "))
}

pub(super) struct Composer<'a, 'b> {
    pub locale: Locale<'a>,
    pub agency: &'a Agency,
    pub links: &'a mut Links<'b>,
}

impl Composer<'_, '_> {
    pub fn report(&mut self, report: &Report) -> Document {
        let mut document = match report.lead() {
            Some(lead) => self.incidents(report, lead),
            None => self.notices(report),
        };
        self.close(&mut document, report.invites);
        document
    }

    fn incidents(&mut self, report: &Report, lead: &Item) -> Document {
        let (locale, incident) = (self.locale, &lead.incident);
        let values = values(locale, &self.agency.name, incident, report.at);
        let title = about(locale, "problem", incident, &values);
        let news = news_key(lead);
        let others = report
            .items
            .iter()
            .filter(|item| (item.news == News::Closed) == (lead.news == News::Closed))
            .count()
            - 1;
        let subject_values = json!({ "agency": self.agency.name, "problem": title, "others": others, "lasted": values["lasted"] });
        let mut document = Document {
            subject: locale.with(&format!("subject.{news}"), &subject_values),
            tone: if lead.news == News::Closed { "good" } else { "bad" },
            badge: format!("{} · {}", locale.say(&format!("badge.{news}")), self.agency.name),
            title,
            ..Document::default()
        };
        if lead.news == News::Closed {
            let recovered =
                locale.time(incident.episode.recovered_at.unwrap_or(report.at), &incident.time_zone());
            let phrase =
                |key: &str| locale.first(&[&format!("{key}.{}", incident.finding.rule), key], &values);
            document.title = phrase("closed.title");
            document.lead = vec![
                locale.fact(
                    "riders",
                    phrase(if report.also_open.is_empty() { "closed.riders" } else { "closed.riders_partly" }),
                ),
                locale.fact(
                    "lasted",
                    locale.with(
                        "closed.lasted",
                        &json!({ "lasted": values["lasted"], "recovered": recovered, "episodes": values["episodes"] }),
                    ),
                ),
                locale.fact("problem", about(locale, "problem", incident, &values)),
            ];
        } else {
            document.lead = vec![
                locale.fact("riders", about(locale, "riders", incident, &values)),
                locale.fact("since", locale.with("since", &values)),
                locale.fact("fixer", about(locale, "fixer", incident, &values)),
            ];
            let vendor = report.shared_outage(incident).and_then(|outage| outage.provider.as_ref()?.vendor());
            let shared = vendor.map(|vendor| locale.with("shared", &json!({ "vendor": vendor.name })));
            document.lead.extend(shared.map(|text| locale.fact("shared", text)));
            document.buttons = self.buttons(incident, &[Action::Acknowledge, Action::Recheck]);
        }
        if report.invites {
            let buttons: Vec<_> =
                locale.button("subscribe", self.links.url(Action::Subscribe, None)).into_iter().collect();
            let ask = if buttons.is_empty() { "invite.reply" } else { "invite.link" };
            let paragraphs = vec![locale.with(ask, &values)];
            document.sections.push(Section {
                part: Some(locale.say("part.invite")),
                paragraphs,
                buttons,
                ..Section::default()
            });
        }

        let (closed, open): (Vec<_>, Vec<_>) =
            report.items.iter().partition(|item| item.news == News::Closed);
        let summaries = open.iter().map(|item| self.summary(item, report.at)).collect();
        add_part(&mut document, locale.say("part.incidents"), summaries);
        let one_line = |incident: &Incident, key: &str| {
            let mut values = self::values(locale, &self.agency.name, incident, report.at);
            values["problem"] = about(locale, "problem", incident, &values).into();
            locale.with(key, &values)
        };
        let list = |paragraphs: Vec<String>| {
            (!paragraphs.is_empty())
                .then(|| Section { paragraphs, ..Section::default() })
                .into_iter()
                .collect()
        };
        let fixed = closed
            .iter()
            .filter(|item| item.incident.id != incident.id)
            .map(|item| one_line(&item.incident, "line.closed"));
        add_part(&mut document, locale.say("part.closed"), list(fixed.collect()));
        add_part(
            &mut document,
            locale.say("part.still_open"),
            list(report.also_open.iter().map(|it| one_line(it, "line.open")).collect()),
        );
        let details = open.iter().map(|item| self.for_vendor(&item.incident, report.at)).collect();
        add_part(&mut document, locale.say("part.vendor"), details);
        document
    }

    fn buttons(&mut self, incident: &Incident, actions: &[Action]) -> Vec<super::document::Button> {
        actions
            .iter()
            .filter_map(|action| {
                self.locale.button(action.name(), self.links.url(*action, Some(&incident.id)))
            })
            .collect()
    }

    fn summary(&mut self, item: &Item, now: Time) -> Section {
        let (locale, incident) = (self.locale, &item.incident);
        let mut values = values(locale, &self.agency.name, incident, now);
        let mut paragraphs = vec![about(locale, "saw", incident, &values)];
        if let Some((cause, diagnosis)) = incident.finding.cause.zip(incident.finding.diagnosis.as_ref()) {
            values["explains"] = locale.number(diagnosis.explains as u64).into();
            paragraphs.push(locale.with(&format!("cause.{cause}"), &values));
        }
        let examples = incident.finding.collapse.iter().flat_map(|collapse| &collapse.examples);
        paragraphs.extend(examples.map(|example| locale.wrong_prediction(example, &incident.time_zone())));
        if let Some(earlier) = &item.earlier
            && item.news == News::Worse
        {
            paragraphs.push(locale.with(
                "worse",
                &json!({ "before": locale.percent(earlier.share), "now": locale.percent(incident.impact.share) }),
            ));
        }
        let riders = Some(incident.riders_affected()).filter(|riders| *riders > 0);
        let facts = [
            riders.map(|riders| {
                locale.fact("affected", locale.with("affected", &json!({ "riders": locale.number(riders) })))
            }),
            Some(locale.fact("since", locale.with("since", &values))),
        ];
        let heading = locale.with(
            "heading",
            &json!({ "feed": values["feed"], "problem": about(locale, "problem", incident, &values) }),
        );
        Section {
            heading: Some(heading),
            paragraphs,
            facts: facts.into_iter().flatten().collect(),
            ..Section::default()
        }
    }

    fn for_vendor(&mut self, incident: &Incident, now: Time) -> Section {
        let (locale, finding) = (self.locale, &incident.finding);
        let mut values = values(locale, &self.agency.name, incident, now);
        values["close_after"] = locale.span(incident.close_after).into();
        let rule = std::iter::once(finding.rule.to_string())
            .chain(finding.codes.iter().cloned())
            .chain(finding.cause.map(|it| it.to_string()))
            .join(", ");
        let mut facts = vec![
            locale.literal("address", &incident.source),
            locale.literal("rule", rule),
            locale.fact("finding", &finding.message),
            locale.literal("first_seen", incident.episode.began.to_string()),
            locale.literal("last_seen", incident.episode.last_judged_at.to_string()),
        ];
        facts.extend(
            incident
                .proof
                .schedules
                .iter()
                .map(|it| locale.literal("schedule", locale.with("schedule", &json!(it)))),
        );
        let mut table = None;
        match &finding.diagnosis {
            Some(diagnosis) => {
                facts.push(locale.literal("range", format!("{} … {}", diagnosis.range.0, diagnosis.range.1)));
                let pairs =
                    diagnosis.pairs.iter().filter_map(|it| Some([it.realtime.clone(), it.schedule.clone()?]));
                let rows: Vec<_> = pairs.collect();
                if rows.is_empty() {
                    facts.push(locale.literal("examples", finding.examples.join(", ")));
                    facts.extend(
                        (!diagnosis.expected.is_empty())
                            .then(|| locale.literal("expected", diagnosis.expected.join(", "))),
                    );
                } else {
                    table = Some(Table {
                        head: [locale.say("table.realtime"), locale.say("table.schedule")],
                        rows,
                    });
                }
            }
            None if !finding.examples.is_empty() => {
                facts.push(locale.literal("examples", finding.examples.join("; ")))
            }
            None => {}
        }
        facts.push(locale.fact("closes", about(locale, "closes", incident, &values)));
        let command = reproduction(self.agency, incident, false);
        Section {
            heading: Some(
                locale.with("vendor_heading", &json!({ "feed": values["feed"], "id": incident.id })),
            ),
            facts,
            table,
            commands: command
                .map(|it| {
                    locale.literal(if shows_in_one_poll(incident) { "reproduce" } else { "inspect" }, it)
                })
                .into_iter()
                .collect(),
            buttons: self.buttons(incident, &[Action::Evidence]),
            ..Section::default()
        }
    }

    fn notices(&mut self, report: &Report) -> Document {
        let locale = self.locale;
        let mut document = Document {
            tone: "plain",
            badge: format!("{} · {}", locale.say("badge.notice"), self.agency.name),
            ..Document::default()
        };
        for notice in &report.notices {
            let Topic::ScheduleChange { date, ids_lost, ids_today, covers_today, .. } = &notice.topic else {
                continue;
            };
            let share = locale.percent(crate::model::share(*ids_lost, *ids_today).unwrap_or(0.0));
            let (count, of) = (locale.number(*ids_lost as u64), locale.number(*ids_today as u64));
            let mut values =
                json!({ "agency": self.agency.name, "date": date, "share": share, "count": count, "of": of });
            document.title =
                locale.with(if *ids_lost > 0 { "change.title_ids" } else { "change.title_early" }, &values);
            values["title"] = document.title.clone().into();
            document.subject = locale.with("subject.notice", &values);
            if *ids_lost > 0 {
                document.lead.push(locale.fact("change", locale.with("change.ids", &values)));
                document.lead.push(locale.fact("todo", locale.with("change.todo", &values)));
            }
            document
                .lead
                .extend((!covers_today).then(|| locale.fact("today", locale.with("change.early", &values))));
        }
        document
    }

    /// Says why the mail came, and how to stop it.
    pub fn close(&mut self, document: &mut Document, invites: bool) {
        let locale = self.locale;
        let values = json!({ "agency": self.agency.name, "address": self.links.recipient.address });
        document
            .footer
            .push(locale.with(if invites { "footer.contact" } else { "footer.subscriber" }, &values));
        let actions =
            if invites { &[Action::Unsubscribe][..] } else { &[Action::Preferences, Action::Unsubscribe] };
        document.footer_links =
            actions.iter().filter_map(|it| locale.button(it.name(), self.links.url(*it, None))).collect();
        if document.footer_links.is_empty() {
            document.footer.push(locale.say("footer.reply"));
        }
    }
}

pub(super) fn news_key(item: &Item) -> &'static str {
    match item.news {
        News::Opened if item.earlier.is_some() => "relapsed",
        News::Opened => "opened",
        News::Changed => "changed",
        News::Worse => "worse",
        News::Closed => "closed",
        News::Reminder => "reminder",
    }
}

pub(super) fn add_part(document: &mut Document, title: String, mut sections: Vec<Section>) {
    if let Some(first) = sections.first_mut() {
        first.part = Some(title);
    }
    document.sections.append(&mut sections);
}
