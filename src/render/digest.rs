//! Digests: how each feed did over a day or a week.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::tz::TimeZone;
use serde_json::json;

use super::Locale;
use super::compose::{about, add_part, values};
use super::document::{Document, Fact, Section};
use crate::measure::Totals;
use crate::model::{Agency, Ending, FeedKind, Incident, RuleId, Time, share};

pub struct Digest {
    pub from: Time,
    pub to: Time,
    pub zone: TimeZone,
    pub agencies: Vec<AgencyDigest>,
}

pub struct AgencyDigest {
    pub agency: Arc<Agency>,
    pub feeds: Vec<FeedDigest>,
    /// Those that were open at some time in the period.
    pub incidents: Vec<Incident>,
    /// The schedule's last day, when that is near.
    pub expires: Option<jiff::civil::Date>,
    pub schedule_errors: Vec<RuleId>,
}

pub struct FeedDigest {
    pub kind: FeedKind,
    pub totals: Totals,
    /// The rules that gave errors.
    pub errors: Vec<RuleId>,
}

const AGENCIES_LISTED: usize = 30;

fn sum<'a>(feeds: impl IntoIterator<Item = &'a FeedDigest>) -> Totals {
    feeds.into_iter().map(|feed| feed.totals).sum()
}

/// To a tenth of a percent, never rounded up to 100.
fn precise(locale: Locale, share: Option<f64>) -> String {
    let text = |share: f64| format!("{}%", (share * 1000.0 + 1e-9).floor() / 10.0);
    share.map_or_else(
        || locale.say("digest.unknown"),
        |share| locale.with("format.percent", &json!({ "text": text(share) })),
    )
}

impl Digest {
    fn figures<'a>(&self, locale: Locale, feeds: impl Iterator<Item = &'a FeedDigest> + Clone) -> Vec<Fact> {
        let totals = sum(feeds.clone());
        let period = self.to.since(self.from).as_millis() * feeds.count() as u128;
        let unknown = 1.0 - share(totals.known_ms(), period).unwrap_or(1.0);
        let facts = [
            Some(locale.fact("uptime", precise(locale, totals.uptime()))),
            totals.match_rate().map(|rate| locale.fact("match_rate", precise(locale, Some(rate)))),
            totals.coverage().map(|coverage| locale.fact("coverage", precise(locale, Some(coverage)))),
            (unknown >= 0.01).then(|| {
                locale.fact(
                    "unwatched",
                    locale.with("digest.unwatched", &json!({ "share": locale.percent(unknown) })),
                )
            }),
        ];
        facts.into_iter().flatten().collect()
    }

    fn repairs<'a>(locale: Locale, incidents: impl Iterator<Item = &'a Incident> + Clone, now: Time) -> Fact {
        let fixed: Vec<Duration> = incidents
            .clone()
            .filter(|it| it.ending() == Some(Ending::Fixed))
            .map(|it| it.lasted(now))
            .sorted()
            .collect();
        let median = fixed.get(fixed.len() / 2).map(|median| locale.span(*median));
        let values = json!({ "count": incidents.clone().count(), "open": incidents.filter(|it| it.is_open()).count(), "median": median });
        locale.fact("incidents", locale.with("digest.incidents", &values))
    }

    fn opening(&self, locale: Locale, name: &str) -> Document {
        let feeds = self.agencies.iter().flat_map(|agency| &agency.feeds);
        let values = json!({ "agency": name, "uptime": precise(locale, sum(feeds.clone()).uptime()), "from": locale.time(self.from, &self.zone), "to": locale.time(self.to, &self.zone) });
        let mut lead = vec![locale.fact("period", locale.with("digest.period", &values))];
        lead.extend(self.figures(locale, feeds));
        lead.push(Self::repairs(locale, self.agencies.iter().flat_map(|agency| &agency.incidents), self.to));
        Document {
            subject: locale.with("digest.subject", &values),
            title: locale.with("digest.title", &values),
            badge: format!("{} · {name}", locale.say("badge.digest")),
            tone: "plain",
            lead,
            ..Document::default()
        }
    }

    fn expiry(locale: Locale, agency: &AgencyDigest) -> Option<Fact> {
        Some(
            locale.fact(
                "schedule",
                locale.with("digest.expires", &json!({ "date": agency.expires.as_ref()? })),
            ),
        )
    }

    fn errors<'a>(locale: Locale, rules: impl IntoIterator<Item = &'a RuleId>) -> Option<Fact> {
        let rules = rules.into_iter().unique().join(", ");
        (!rules.is_empty()).then(|| locale.literal("errors", rules))
    }

    /// For a digest that holds one agency.
    pub(super) fn for_agency(&self, locale: Locale, agency: &AgencyDigest) -> Document {
        let mut document = self.opening(locale, &agency.agency.name);
        document.lead.extend(
            Self::expiry(locale, agency).into_iter().chain(Self::errors(locale, &agency.schedule_errors)),
        );
        let feed = |feed: &FeedDigest| {
            let mut facts = self.figures(locale, std::iter::once(feed));
            facts.extend(Self::errors(locale, &feed.errors));
            Section {
                heading: Some(locale.with("digest.feed", &json!({ "feed": locale.kind(feed.kind) }))),
                facts,
                ..Section::default()
            }
        };
        add_part(&mut document, locale.say("part.feeds"), agency.feeds.iter().map(feed).collect());
        let line = |incident: &Incident| {
            let mut values = values(locale, &agency.agency.name, incident, self.to);
            values["problem"] = about(locale, "problem", incident, &values).into();
            locale.with(if incident.is_open() { "line.open" } else { "line.past" }, &values)
        };
        let ranked = agency.incidents.iter().sorted_by(|a, b| Incident::by_rank(a, b));
        let paragraphs: Vec<_> = ranked.take(20).map(line).collect();
        let sections = (!paragraphs.is_empty()).then(|| Section { paragraphs, ..Section::default() });
        add_part(&mut document, locale.say("part.period_incidents"), sections.into_iter().collect());
        document
    }

    pub(super) fn for_ops(&self, locale: Locale) -> Document {
        let mut document =
            self.opening(locale, &locale.with("ops.agencies", &json!({ "count": self.agencies.len() })));
        let weight = |it: &AgencyDigest| {
            (it.incidents.iter().map(Incident::rank).max(), it.expires.is_some(), it.agency.users)
        };
        let is_notable = |it: &&AgencyDigest| {
            !it.incidents.is_empty()
                || it.expires.is_some()
                || it.feeds.iter().any(|feed| !feed.errors.is_empty() || feed.totals.down_ms > 0)
        };
        let notable: Vec<_> = self
            .agencies
            .iter()
            .filter(is_notable)
            .sorted_by_key(|it| std::cmp::Reverse(weight(it)))
            .collect();
        let section = |agency: &&AgencyDigest| {
            let mut facts = self.figures(locale, agency.feeds.iter());
            facts.extend(
                (!agency.incidents.is_empty())
                    .then(|| Self::repairs(locale, agency.incidents.iter(), self.to)),
            );
            facts.extend(
                Self::errors(
                    locale,
                    agency.feeds.iter().flat_map(|feed| &feed.errors).chain(&agency.schedule_errors),
                )
                .into_iter()
                .chain(Self::expiry(locale, agency)),
            );
            Section { heading: Some(agency.agency.name.clone()), facts, ..Section::default() }
        };
        // A schedule that is running out is never crowded off the list.
        let listed =
            notable.iter().enumerate().filter(|(at, it)| *at < AGENCIES_LISTED || it.expires.is_some());
        let mut sections: Vec<_> = listed.map(|(_, agency)| section(agency)).collect();
        let left_out = notable.len() - sections.len();
        sections.extend((left_out > 0).then(|| Section {
            paragraphs: vec![locale.with("ops.more", &json!({ "count": left_out }))],
            ..Section::default()
        }));
        add_part(&mut document, locale.say("ops.part_digest"), sections);
        document.footer.push(locale.say("footer.ops"));
        document
    }
}
