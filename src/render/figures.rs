//! A scorecard's figures and dates in words, the same on its page, in a terminal and in a digest.

use std::time::Duration;

use jiff::civil::Date;
use serde_json::json;

use super::Locale;
use crate::measure::scorecard::{Fix, Period, Scorecard};
use crate::model::text::precise_percent;
use crate::model::{FeedKind, Metric, Reason, RouteRef, Unit};

/// Less of a period than this is only the minutes since history was last written.
const UNKNOWN_WORTH_SAYING: f64 = 0.005;
/// A fix that costs riders less stays out of the verdict.
const WORTH_A_VERDICT: f64 = 0.01;

impl Locale<'_> {
    /// The nth of the words that a phrase lists.
    pub(super) fn nth_word(&self, key: &str, nth: i8) -> String {
        self.say(key).split_whitespace().nth(nth.unsigned_abs().into()).unwrap_or_default().to_owned()
    }

    fn date_as(&self, key: &str, date: Date) -> String {
        let month = self.nth_word("format.months", date.month() - 1);
        self.with(key, &json!({ "day": date.day(), "month": month, "year": date.year() }))
    }

    pub fn date(&self, date: Date) -> String {
        self.date_as("format.date", date)
    }

    pub fn period(&self, period: Period) -> String {
        if period.is_a_month() {
            self.date_as("format.month", period.first)
        } else if period.first == period.last {
            self.date(period.first)
        } else {
            let first = if period.first.year() == period.last.year() { "format.day" } else { "format.date" };
            self.with(
                "format.dates",
                &json!({ "from": self.date_as(first, period.first), "to": self.date(period.last) }),
            )
        }
    }

    pub fn precise(&self, share: f64) -> String {
        self.with("format.percent", &json!({ "text": precise_percent(share) }))
    }

    pub(super) fn seconds(&self, seconds: i64) -> String {
        self.span(Duration::from_secs(seconds.unsigned_abs()))
    }

    pub fn metric(&self, metric: Metric) -> String {
        self.say(&format!("metric.{metric}"))
    }

    pub fn figure(&self, metric: Metric, value: Option<f64>) -> String {
        match (metric.unit(), value) {
            (_, None) if metric == Metric::MedianRepairSeconds => "–".to_owned(),
            (_, None) => self.say("card.unknown"),
            (Unit::Share, Some(share)) => self.precise(share),
            (Unit::Seconds, Some(seconds)) => self.seconds(seconds as i64),
            (Unit::Count, Some(count)) => self.number(count as u64),
        }
    }

    /// A target as it was set, which may be finer than figures are shown.
    pub(super) fn limit(&self, metric: Metric, limit: f64) -> String {
        match metric.unit() {
            Unit::Share => {
                self.with("format.percent", &json!({ "text": format!("{}%", (limit * 1e6).round() / 1e4) }))
            }
            _ => self.figure(metric, Some(limit)),
        }
    }

    /// What the headline figure is, and how much.
    pub fn headline(&self, card: &Scorecard) -> (String, String) {
        let headline = card.headline();
        let metric = headline.map_or(Metric::Delivered, |(metric, _)| metric);
        (self.metric(metric), self.figure(metric, headline.map(|(_, share)| share)))
    }

    pub fn verdict(&self, card: &Scorecard) -> String {
        let availability = &card.summary.availability;
        if card.never_passed {
            return self.with("verdict.never_passed", &json!({ "feed": self.kind(card.kind) }));
        }
        let Some((metric, share)) = card.headline() else {
            return self.say(if availability.is_known() { "verdict.no_service" } else { "verdict.unknown" });
        };
        let worst =
            card.details.iter().flat_map(|it| &it.fixes).next().filter(|fix| fix.share >= WORTH_A_VERDICT);
        let (met, judged) = card.targets_met();
        let values = json!({
            "share": self.precise(share),
            "loss": self.say(&format!("loss.{}", card.kind.key())),
            "feed": self.kind(card.kind),
            "is_mostly_unknown": availability.unknown_share() > 0.5,
            "problem": worst.map(|fix| self.about_fix("weakness", card, fix)),
            "missed": judged - met,
            "targets": judged,
        });
        self.with(&format!("verdict.{metric}"), &values) + &self.with("verdict.end", &values)
    }

    pub(super) fn about_fix(&self, family: &str, card: &Scorecard, fix: &Fix) -> String {
        let details = card.details.as_ref();
        let routes = details.iter().flat_map(|it| &it.routes).filter(|route| fix.routes.contains(&route.id));
        let routes: Vec<_> = routes.map(|it| RouteRef { id: it.id.clone(), name: it.name.clone() }).collect();
        let values = json!({
            "share": self.precise(fix.share),
            "routes": self.routes(&routes),
            "age": card.summary.age_p90_seconds.map(|age| self.seconds(age)),
            "has_untracked_routes": details.is_some_and(|it| it.lost.iter().any(|lost| lost.reason == Some(Reason::Absent) && lost.share > fix.share)),
            "is_positions": card.kind == FeedKind::VehiclePositions,
        });
        self.with(&format!("{family}.{}", fix.problem), &values)
    }

    pub(super) fn change(&self, card: &Scorecard) -> Option<String> {
        let (points, previous) = (card.change_in_points()?, card.previous.as_ref()?);
        let values = json!({
            "direction": if points == 0.0 { 0 } else { points.signum() as i8 },
            "points": points.abs().to_string(),
            "period": self.period(Period { first: previous.first_day, last: previous.last_day }),
        });
        Some(self.with("card.change", &values))
    }

    pub(super) fn place(&self, card: &Scorecard) -> Option<String> {
        let share = self.percent(card.percentile? as f64 / 100.0);
        Some(self.with("card.place", &json!({ "share": share })))
    }

    pub(super) fn unknown_time(&self, card: &Scorecard) -> Option<String> {
        let availability = &card.summary.availability;
        let (share, time) = (availability.unknown_share(), self.seconds(availability.unknown_seconds));
        (share >= UNKNOWN_WORTH_SAYING && availability.is_known())
            .then(|| self.with("card.unknown_time", &json!({ "time": time, "share": self.percent(share) })))
    }
}
