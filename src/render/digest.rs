//! Digests: a short scorecard for an agency, and for ops the agencies to look at.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde_json::json;

use super::compose::add_part;
use super::document::{Document, Fact, Section};
use super::{CardView, FigureRow, Locale};
use crate::measure::scorecard::{Period, Scorecard};
use crate::model::{Agency, Blame, Incident, Metric, RuleId};

const AGENCIES_LISTED: usize = 30;
const INCIDENTS_LISTED: usize = 10;

pub struct Digest {
    /// In `zone`. Each agency's scorecard is for its own days.
    pub period: Period,
    pub zone: TimeZone,
    pub agencies: Vec<AgencyDigest>,
}

pub struct AgencyDigest {
    pub agency: Arc<Agency>,
    pub scorecard: Scorecard,
    /// Where the whole scorecard is.
    pub link: Option<String>,
    /// For ops: all since the digest before, of every feed and whoever's fault.
    pub incidents: Vec<Incident>,
    /// The schedule's last day, when that is near.
    pub expires: Option<Date>,
    /// The rules that gave errors.
    pub errors: Vec<RuleId>,
}

fn figure(locale: Locale, row: &FigureRow) -> Fact {
    let values =
        json!({ "value": row.value, "before": row.before, "target": row.target, "result": row.result });
    Fact { label: row.label.clone(), text: locale.with("digest.figure", &values), literal: false }
}

impl AgencyDigest {
    fn warnings(&self, locale: Locale) -> impl Iterator<Item = Fact> {
        let expiry = self
            .expires
            .map(|date| locale.fact("schedule", locale.with("digest.expires", &json!({ "date": date }))));
        let errors =
            (!self.errors.is_empty()).then(|| locale.literal("errors", self.errors.iter().join(", ")));
        expiry.into_iter().chain(errors)
    }

    fn misses_a_target(&self) -> bool {
        self.scorecard.targets.iter().any(|target| target.met == Some(false))
    }

    pub(super) fn for_agency(&self, locale: Locale) -> Document {
        let (card, view) = (&self.scorecard, CardView::of(locale, &self.scorecard));
        let values = json!({
            "agency": view.name,
            "label": view.headline_label,
            "headline": view.headline,
            "period": view.period,
            "uptime": locale.figure(Metric::Uptime, card.summary.availability.uptime),
        });
        let summary =
            [Some(&view.verdict), view.change.as_ref(), view.place.as_ref()].into_iter().flatten().join(" ");
        let mut document = Document {
            subject: locale.with("digest.subject", &values),
            title: locale.with("digest.title", &values),
            badge: format!("{} · {}", locale.say("badge.digest"), view.name),
            tone: "plain",
            lead: vec![locale.fact("period", &view.period), locale.fact("verdict", summary)],
            buttons: locale.button("scorecard", self.link.clone()).into_iter().collect(),
            ..Document::default()
        };
        document.lead.extend(view.unknown_time.as_ref().map(|text| locale.fact("unwatched", text)));
        let fixes = view.fixes.iter().map(|fix| Section {
            heading: Some(fix.title.clone()),
            paragraphs: vec![fix.detail.clone()],
            ..Section::default()
        });
        add_part(&mut document, locale.say("card.fixes"), fixes.collect());
        let figures = view.figures.iter().filter(|row| row.is_known).map(|row| figure(locale, row));
        let facts = figures.chain(self.warnings(locale)).collect_vec();
        let sections = (!facts.is_empty()).then(|| Section { facts, ..Section::default() });
        add_part(&mut document, locale.say("card.figures"), sections.into_iter().collect());
        let latest = view.incidents.iter().tail(INCIDENTS_LISTED);
        let paragraphs = latest.map(|row| locale.with("digest.incident", &json!(row))).collect_vec();
        let sections = (!paragraphs.is_empty()).then(|| Section { paragraphs, ..Section::default() });
        add_part(&mut document, locale.say("card.incidents"), sections.into_iter().collect());
        document
    }

    fn for_ops(&self, locale: Locale) -> Section {
        let view = CardView::of(locale, &self.scorecard);
        let is_telling = |row: &&FigureRow| {
            let is_main =
                matches!(row.metric, Metric::Delivered | Metric::Uptime | Metric::MedianRepairSeconds);
            row.is_known && (is_main || row.result == Some("missed"))
        };
        let mut facts = view.figures.iter().filter(is_telling).map(|row| figure(locale, row)).collect_vec();
        facts.extend(view.unknown_time.map(|text| locale.fact("unwatched", text)));
        facts.extend((!self.incidents.is_empty()).then(|| incident_count(locale, self.incidents.iter())));
        facts.extend(self.warnings(locale));
        let buttons = locale.button("scorecard", self.link.clone()).into_iter().collect();
        Section { heading: Some(view.name), facts, buttons, ..Section::default() }
    }
}

fn incident_count<'a>(locale: Locale, incidents: impl Iterator<Item = &'a Incident> + Clone) -> Fact {
    let values = json!({
        "count": incidents.clone().count(),
        "open": incidents.clone().filter(|it| it.is_open()).count(),
        "ours": incidents.filter(|it| it.blame == Blame::Operator).count(),
    });
    locale.fact("recent_incidents", locale.with("ops.digest_incidents", &values))
}

impl Digest {
    pub(super) fn for_ops(&self, locale: Locale) -> Document {
        let agencies = locale.with("ops.agencies", &json!({ "count": self.agencies.len() }));
        let values = json!({
            "agencies": agencies,
            "missing": self.agencies.iter().filter(|it| it.misses_a_target()).count(),
            "unknown": self.agencies.iter().filter(|it| !it.scorecard.summary.availability.is_known()).count(),
        });
        let title = locale.with("ops.digest_title", &values);
        let incidents = incident_count(locale, self.agencies.iter().flat_map(|it| &it.incidents));
        let mut document = Document {
            subject: locale.with("ops.digest_subject", &json!({ "agencies": agencies, "title": title })),
            title,
            badge: format!("{} · {agencies}", locale.say("badge.digest")),
            tone: "plain",
            lead: vec![locale.fact("period", locale.period(self.period)), incidents],
            footer: vec![locale.say("footer.ops")],
            ..Document::default()
        };
        let is_notable = |it: &&AgencyDigest| {
            !it.incidents.is_empty()
                || it.expires.is_some()
                || !it.errors.is_empty()
                || it.misses_a_target()
                || it.scorecard.summary.availability.down_seconds > 0
        };
        let weight = |it: &&AgencyDigest| {
            Reverse((it.incidents.iter().map(Incident::rank).max(), it.expires.is_some(), it.agency.users))
        };
        let notable = self.agencies.iter().filter(is_notable).sorted_by_key(weight).collect_vec();
        // A schedule that is running out is never crowded off the list.
        let listed =
            notable.iter().enumerate().filter(|(at, it)| *at < AGENCIES_LISTED || it.expires.is_some());
        let mut sections = listed.map(|(_, agency)| agency.for_ops(locale)).collect_vec();
        let left_out = notable.len() - sections.len();
        sections.extend((left_out > 0).then(|| Section {
            paragraphs: vec![locale.with("ops.more", &json!({ "count": left_out }))],
            ..Section::default()
        }));
        add_part(&mut document, locale.say("ops.part_digest"), sections);
        document
    }
}
