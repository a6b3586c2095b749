//! Digests: how each feed did over a day or a week.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::tz::TimeZone;
use serde_json::json;

use super::Voice;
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
fn precise(voice: Voice, share: Option<f64>) -> String {
    let text = |share: f64| format!("{}%", (share * 1000.0 + 1e-9).floor() / 10.0);
    share.map_or_else(
        || voice.say("digest.unknown"),
        |share| voice.with("format.percent", &json!({ "text": text(share) })),
    )
}

impl Digest {
    fn figures<'a>(&self, voice: Voice, feeds: impl Iterator<Item = &'a FeedDigest> + Clone) -> Vec<Fact> {
        let totals = sum(feeds.clone());
        let period = self.to.since(self.from).as_millis() * feeds.count() as u128;
        let unknown = 1.0 - share(totals.known_ms(), period).unwrap_or(1.0);
        let facts = [
            Some(voice.fact("uptime", precise(voice, totals.uptime()))),
            totals.match_rate().map(|rate| voice.fact("match_rate", precise(voice, Some(rate)))),
            totals.coverage().map(|coverage| voice.fact("coverage", precise(voice, Some(coverage)))),
            (unknown >= 0.01).then(|| {
                voice.fact(
                    "unwatched",
                    voice.with("digest.unwatched", &json!({ "share": voice.percent(unknown) })),
                )
            }),
        ];
        facts.into_iter().flatten().collect()
    }

    fn repairs<'a>(voice: Voice, incidents: impl Iterator<Item = &'a Incident> + Clone, now: Time) -> Fact {
        let fixed: Vec<Duration> = incidents
            .clone()
            .filter(|it| it.ending() == Some(Ending::Fixed))
            .map(|it| it.lasted(now))
            .sorted()
            .collect();
        let median = fixed.get(fixed.len() / 2).map(|median| voice.span(*median));
        let values = json!({ "count": incidents.clone().count(), "open": incidents.filter(|it| it.is_open()).count(), "median": median });
        voice.fact("incidents", voice.with("digest.incidents", &values))
    }

    fn opening(&self, voice: Voice, name: &str) -> Document {
        let feeds = self.agencies.iter().flat_map(|agency| &agency.feeds);
        let values = json!({ "agency": name, "uptime": precise(voice, sum(feeds.clone()).uptime()), "from": voice.time(self.from, &self.zone), "to": voice.time(self.to, &self.zone) });
        let mut lead = vec![voice.fact("period", voice.with("digest.period", &values))];
        lead.extend(self.figures(voice, feeds));
        lead.push(Self::repairs(voice, self.agencies.iter().flat_map(|agency| &agency.incidents), self.to));
        Document {
            subject: voice.with("digest.subject", &values),
            title: voice.with("digest.title", &values),
            badge: format!("{} · {name}", voice.say("badge.digest")),
            tone: "plain",
            lead,
            ..Document::default()
        }
    }

    fn expiry(voice: Voice, agency: &AgencyDigest) -> Option<Fact> {
        Some(
            voice
                .fact("schedule", voice.with("digest.expires", &json!({ "date": agency.expires.as_ref()? }))),
        )
    }

    fn errors<'a>(voice: Voice, rules: impl IntoIterator<Item = &'a RuleId>) -> Option<Fact> {
        let rules = rules.into_iter().unique().join(", ");
        (!rules.is_empty()).then(|| voice.literal("errors", rules))
    }

    /// For a digest that holds one agency.
    pub(super) fn for_agency(&self, voice: Voice, agency: &AgencyDigest) -> Document {
        let mut document = self.opening(voice, &agency.agency.name);
        document.lead.extend(
            Self::expiry(voice, agency).into_iter().chain(Self::errors(voice, &agency.schedule_errors)),
        );
        let feed = |feed: &FeedDigest| {
            let mut facts = self.figures(voice, std::iter::once(feed));
            facts.extend(Self::errors(voice, &feed.errors));
            Section {
                heading: Some(voice.with("digest.feed", &json!({ "feed": voice.kind(feed.kind) }))),
                facts,
                ..Section::default()
            }
        };
        add_part(&mut document, voice.say("part.feeds"), agency.feeds.iter().map(feed).collect());
        let line = |incident: &Incident| {
            let mut values = values(voice, &agency.agency.name, incident, self.to);
            values["problem"] = about(voice, "problem", incident, &values).into();
            voice.with(if incident.is_open() { "line.open" } else { "line.past" }, &values)
        };
        let ranked = agency.incidents.iter().sorted_by(|a, b| Incident::by_rank(a, b));
        let paragraphs: Vec<_> = ranked.take(20).map(line).collect();
        let sections = (!paragraphs.is_empty()).then(|| Section { paragraphs, ..Section::default() });
        add_part(&mut document, voice.say("part.period_incidents"), sections.into_iter().collect());
        document
    }

    pub(super) fn for_ops(&self, voice: Voice) -> Document {
        let mut document =
            self.opening(voice, &voice.with("ops.agencies", &json!({ "count": self.agencies.len() })));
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
            let mut facts = self.figures(voice, agency.feeds.iter());
            facts.extend(
                (!agency.incidents.is_empty())
                    .then(|| Self::repairs(voice, agency.incidents.iter(), self.to)),
            );
            facts.extend(
                Self::errors(
                    voice,
                    agency.feeds.iter().flat_map(|feed| &feed.errors).chain(&agency.schedule_errors),
                )
                .into_iter()
                .chain(Self::expiry(voice, agency)),
            );
            Section { heading: Some(agency.agency.name.clone()), facts, ..Section::default() }
        };
        // A schedule that is running out is never crowded off the list.
        let listed =
            notable.iter().enumerate().filter(|(at, it)| *at < AGENCIES_LISTED || it.expires.is_some());
        let mut sections: Vec<_> = listed.map(|(_, agency)| section(agency)).collect();
        let left_out = notable.len() - sections.len();
        sections.extend((left_out > 0).then(|| Section {
            paragraphs: vec![voice.with("ops.more", &json!({ "count": left_out }))],
            ..Section::default()
        }));
        add_part(&mut document, voice.say("ops.part_digest"), sections);
        document.footer.push(voice.say("footer.ops"));
        document
    }
}
