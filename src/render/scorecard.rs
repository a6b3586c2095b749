//! A scorecard in one language, ready to be laid out as a page, for a terminal or in a digest.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::Locale;
use super::calendar::{Grade, Month, months};
use crate::measure::scorecard::{Details, FeedCard, IncidentCard, Scorecard};
use crate::model::{Ending, FeedKind, Metric, Reason};

const ROUTES_SHOWN: usize = 8;
const INCIDENTS_SHOWN: usize = 40;

const WORDS: [&str; 32] = [
    "title",
    "losses",
    "fixes",
    "no_fixes",
    "figures",
    "figure",
    "now",
    "before",
    "target",
    "met",
    "missed",
    "better",
    "worse",
    "horizons",
    "horizons_about",
    "no_accuracy",
    "days",
    "days_about",
    "routes",
    "route",
    "lost_time",
    "delivered",
    "accuracy",
    "uptime",
    "age",
    "incidents",
    "all_incidents",
    "no_incidents",
    "feeds",
    "feed",
    "present",
    "method",
];

#[derive(Serialize)]
pub struct CardView {
    pub language: String,
    pub words: BTreeMap<&'static str, String>,
    pub name: String,
    pub period: String,
    pub zone: String,
    pub headline: String,
    pub headline_label: String,
    pub grade: Grade,
    pub verdict: String,
    pub change: Option<String>,
    pub place: Option<String>,
    pub unknown_time: Option<String>,
    pub has_previous: bool,
    pub is_known: bool,
    /// What was delivered, and then each loss.
    pub parts: Vec<Bar>,
    pub fixes: Vec<FixView>,
    pub figures: Vec<FigureRow>,
    pub has_predictions: bool,
    pub horizons: Vec<Bar>,
    pub weekdays: Vec<String>,
    pub months: Vec<Month>,
    pub routes: Vec<RouteRow>,
    pub incidents: Vec<IncidentRow>,
    pub more_incidents: Option<String>,
    pub feeds: Vec<FeedRow>,
}

#[derive(Serialize)]
pub struct Bar {
    pub label: String,
    pub figure: String,
    percent: f64,
}

#[derive(Serialize)]
pub struct FixView {
    pub title: String,
    pub detail: String,
}

#[derive(Serialize)]
pub struct FigureRow {
    pub metric: Metric,
    pub label: String,
    pub value: String,
    pub is_known: bool,
    pub before: Option<String>,
    /// `better` or `worse`, if it has changed.
    pub trend: Option<&'static str>,
    pub has_risen: bool,
    pub target: Option<String>,
    /// `met` or `missed`.
    pub result: Option<&'static str>,
}

#[derive(Serialize)]
pub struct RouteRow {
    pub name: String,
    pub delivered: String,
    pub lost: String,
    pub accuracy: Option<String>,
}

#[derive(Serialize)]
pub struct IncidentRow {
    pub since: String,
    pub problem: String,
    pub repair: String,
    pub is_open: bool,
}

#[derive(Serialize)]
pub struct FeedRow {
    pub kind: String,
    pub source: String,
    pub uptime: String,
    pub delivered: String,
    pub age: String,
    pub incidents: usize,
}

fn bar(locale: Locale, label: String, share: f64) -> Bar {
    let figure = if share > 0.0 && share < 0.001 {
        format!("< {}", locale.precise(0.001))
    } else {
        locale.precise(share)
    };
    Bar { label, figure, percent: (share * 1e4).round() / 100.0 }
}

fn parts(locale: Locale, card: &Scorecard, details: &Details) -> Vec<Bar> {
    let Some(delivered) = card.summary.availability.delivered else { return Vec::new() };
    let label = |reason: Option<Reason>| match reason {
        Some(reason) => locale.say(&format!("reason.{reason}")),
        None => locale.say("reason.unrecorded"),
    };
    let lost = details.lost.iter().map(|it| bar(locale, label(it.reason), it.share));
    std::iter::once(bar(locale, locale.say("card.delivered"), delivered)).chain(lost).collect()
}

fn figure_row(locale: Locale, card: &Scorecard, metric: Metric) -> FigureRow {
    let value = card.summary.value(metric);
    let earlier = card.previous.as_ref().and_then(|previous| previous.summary.value(metric));
    let (text, before) = (locale.figure(metric, value), earlier.map(|it| locale.figure(metric, Some(it))));
    let has_changed = value.is_some() && before.as_ref().is_some_and(|before| *before != text);
    let has_risen = value > earlier;
    let target = card.targets.iter().find(|target| target.name == metric);
    let sign = if metric.is_better_higher() { '≥' } else { '≤' };
    FigureRow {
        metric,
        label: locale.metric(metric),
        is_known: value.is_some(),
        trend: has_changed.then_some(if has_risen == metric.is_better_higher() { "better" } else { "worse" }),
        has_risen,
        value: text,
        before,
        target: target.map(|it| format!("{sign} {}", locale.limit(metric, it.target))),
        result: target.and_then(|it| it.met).map(|met| if met { "met" } else { "missed" }),
    }
}

/// The figures that can mean something for this kind of feed, and any that has a target.
fn figures(locale: Locale, card: &Scorecard) -> Vec<FigureRow> {
    let applies = |metric: &Metric| match metric {
        _ if card.targets.iter().any(|target| target.name == *metric) => true,
        Metric::Accuracy | Metric::GhostShare => card.kind == FeedKind::TripUpdates,
        Metric::Delivered | Metric::MatchRate | Metric::Coverage => card.kind.carries_trips(),
        _ => true,
    };
    Metric::ALL.into_iter().filter(applies).map(|metric| figure_row(locale, card, metric)).collect()
}

fn horizons(locale: Locale, details: &Details) -> Vec<Bar> {
    let bars = details.horizons.iter().filter_map(|it| {
        let label =
            locale.with("card.horizon", &json!({ "from": it.from_seconds / 60, "to": it.to_seconds / 60 }));
        Some(bar(locale, label, it.accuracy?))
    });
    bars.collect()
}

fn routes(locale: Locale, details: &Details) -> Vec<RouteRow> {
    let losing = details.routes.iter().filter(|route| route.lost_seconds >= 60).take(ROUTES_SHOWN);
    let rows = losing.map(|route| RouteRow {
        name: route.name.clone(),
        delivered: locale.figure(Metric::Delivered, route.delivered),
        // Runs overlap, so their time is in hours, however many.
        lost: match route.lost_seconds {
            ..36_000 => locale.seconds(route.lost_seconds),
            seconds => format!("{} h", locale.number(seconds.unsigned_abs() / 3600)),
        },
        accuracy: route.accuracy.map(|share| locale.precise(share)),
    });
    rows.collect()
}

fn incident_row(locale: Locale, card: &Scorecard, it: &IncidentCard) -> IncidentRow {
    let values = json!({
        "problem": locale.problem(&card.name, &it.incident),
        "feed": locale.kind(it.kind),
        "lasted": locale.seconds(it.down_seconds.cast_signed()),
        "episodes": it.episodes,
    });
    let repair = match it.ending {
        None => "card.still_open",
        Some(Ending::Fixed) => "card.repaired",
        Some(_) => "card.ended",
    };
    IncidentRow {
        since: locale.time(it.since, &card.window.zone),
        problem: match it.incident.agency == card.agency {
            true => locale.with("heading", &values),
            false => format!("{}: {}", it.incident.agency, locale.with("heading", &values)),
        },
        repair: locale.with(repair, &values),
        is_open: it.ending.is_none(),
    }
}

/// The longest, in order of time.
fn incidents(locale: Locale, card: &Scorecard, details: &Details) -> Vec<IncidentRow> {
    let longest = details.incident_list.iter().k_largest_by_key(INCIDENTS_SHOWN, |it| it.down_seconds);
    longest.sorted_by_key(|it| (it.since, it.kind)).map(|it| incident_row(locale, card, it)).collect()
}

fn feed_row(locale: Locale, feed: &FeedCard) -> FeedRow {
    let figure = |metric| locale.figure(metric, feed.summary.value(metric));
    FeedRow {
        kind: locale.with(
            "card.feed_kind",
            &json!({ "feed": locale.kind(feed.kind), "is_watched": feed.is_watched }),
        ),
        source: feed.source.clone(),
        uptime: figure(Metric::Uptime),
        delivered: if feed.kind.carries_trips() { figure(Metric::Delivered) } else { "–".to_owned() },
        age: figure(Metric::AgeP50Seconds),
        incidents: feed.summary.incidents,
    }
}

impl CardView {
    pub fn of(locale: Locale, card: &Scorecard) -> Self {
        let no_details = Details::default();
        let details = card.details.as_ref().unwrap_or(&no_details);
        let (headline_label, headline) = locale.headline(card);
        let fixes = details.fixes.iter().map(|fix| FixView {
            title: locale.about_fix("fix", card, fix),
            detail: locale.about_fix("fix_detail", card, fix),
        });
        let left_out = details.incident_list.len().saturating_sub(INCIDENTS_SHOWN);
        Self {
            language: locale.language.to_owned(),
            words: WORDS.into_iter().map(|word| (word, locale.say(&format!("card.{word}")))).collect(),
            name: card.name.clone(),
            period: locale.period(card.window.period),
            zone: card.timezone.clone(),
            headline,
            headline_label,
            grade: Grade::of_card(card),
            verdict: locale.verdict(card),
            change: locale.change(card),
            place: locale.place(card),
            unknown_time: locale.unknown_time(card),
            has_previous: card.previous.is_some(),
            is_known: card.summary.availability.uptime.is_some(),
            parts: parts(locale, card, details),
            fixes: fixes.collect(),
            figures: figures(locale, card),
            has_predictions: card.kind == FeedKind::TripUpdates,
            horizons: horizons(locale, details),
            weekdays: (0..7).map(|nth| locale.nth_word("format.weekdays", nth)).collect(),
            months: months(locale, &details.days),
            routes: routes(locale, details),
            incidents: incidents(locale, card, details),
            more_incidents: (left_out > 0)
                .then(|| locale.with("card.more_incidents", &json!({ "count": left_out }))),
            feeds: details.feeds.iter().map(|feed| feed_row(locale, feed)).collect(),
        }
    }
}
