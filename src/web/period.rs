//! The period that a request for scorecards asks for, and links to others.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::answer::Refusal;
use crate::measure::scorecard::{AskedPeriod, Period};
use crate::model::Time;
use crate::render::Locale;

#[derive(Default, Deserialize)]
pub struct PeriodQuery {
    month: Option<String>,
    from: Option<String>,
    to: Option<String>,
}

#[derive(Serialize)]
pub struct NavLink {
    pub label: String,
    pub url: String,
    pub is_current: bool,
    /// Starts a new group.
    pub is_apart: bool,
}

impl NavLink {
    pub fn new(label: impl Into<String>, url: impl Into<String>) -> Self {
        Self { label: label.into(), url: url.into(), is_current: false, is_apart: false }
    }
}

impl PeriodQuery {
    /// Gives the period in any time zone.
    pub fn read(&self, now: Time) -> Result<impl Fn(&TimeZone) -> Period + Copy + use<>, Refusal> {
        let asked = AskedPeriod::parse(self.month.as_deref(), self.from.as_deref(), self.to.as_deref())
            .map_err(|problem| Refusal::bad_request(format!("That is no period: {problem}.")))?;
        Ok(move |zone: &TimeZone| asked.on(now.date_in(zone)))
    }

    /// To ask for the same again.
    pub fn query(&self) -> String {
        let pairs = [("month", &self.month), ("from", &self.from), ("to", &self.to)];
        let given = pairs.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
    }
}

/// The last 30 days, and the months around `shown`. `more` is added to each address.
pub(super) fn period_links(locale: Locale, shown: Period, today: Date, more: &str) -> Vec<NavLink> {
    let latest = Period::month_of(today.min(crate::schedule::add_days(shown.last.last_of_month(), 1)));
    let months = [latest.before().before(), latest.before(), latest].map(|month| NavLink {
        is_current: month == shown,
        ..NavLink::new(locale.period(month), format!("?month={}{more}", month.first.strftime("%Y-%m")))
    });
    let usual = NavLink {
        is_current: shown == AskedPeriod::default().on(today),
        ..NavLink::new(locale.say("card.latest_days"), format!("?{}", more.trim_start_matches('&')))
    };
    months.into_iter().chain([usual]).collect()
}
