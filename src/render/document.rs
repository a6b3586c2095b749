//! A report as structure and phrases, from which the HTML, the text and the webhooks are all laid out.

use std::time::Duration;

use itertools::Itertools;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Value, json};

use super::Templates;
use crate::model::text::{self, printable};
use crate::model::{FeedKind, RouteRef, Time, WrongPrediction};

#[derive(Default, Serialize)]
pub(super) struct Document {
    pub language: String,
    pub subject: String,
    /// `bad`, `good` or `plain`.
    pub tone: &'static str,
    pub badge: String,
    pub title: String,
    /// The opening lines.
    pub lead: Vec<Fact>,
    pub buttons: Vec<Button>,
    pub sections: Vec<Section>,
    pub footer: Vec<String>,
    pub footer_links: Vec<Button>,
}

#[derive(Default, Serialize)]
pub(super) struct Section {
    /// Starts a new part of the message.
    pub part: Option<String>,
    pub heading: Option<String>,
    pub paragraphs: Vec<String>,
    pub facts: Vec<Fact>,
    pub table: Option<Table>,
    pub commands: Vec<Fact>,
    pub buttons: Vec<Button>,
}

#[derive(Serialize)]
pub(super) struct Fact {
    pub label: String,
    pub text: String,
    /// Set in a fixed-width font.
    pub literal: bool,
}

/// Two columns, which is what a phone has room for.
#[derive(Serialize)]
pub(super) struct Table {
    pub head: [String; 2],
    pub rows: Vec<[String; 2]>,
}

#[derive(Serialize)]
pub(super) struct Button {
    pub label: String,
    pub url: String,
}

/// Speaks one language, falling back on English for a phrase that it lacks.
#[derive(Clone, Copy)]
pub struct Locale<'a> {
    pub templates: &'a Templates,
    pub language: &'a str,
}

impl Locale<'_> {
    /// The first of `keys` that exists, filled in with `values`.
    pub fn first(&self, keys: &[&str], values: &Value) -> String {
        let names = [self.language, "en"]
            .into_iter()
            .cartesian_product(keys)
            .map(|(language, key)| format!("email/{language}/{key}"));
        let mut phrases =
            names.filter(|name| self.templates.has(name)).map(|name| self.templates.render(&name, values));
        let phrase = phrases.find_map(|result| result.inspect_err(|error| tracing::error!("{error:#}")).ok());
        printable(phrase.as_deref().or(keys.first().copied()).unwrap_or_default(), 2000)
    }

    pub fn with(&self, key: &str, values: &Value) -> String {
        self.first(&[key], values)
    }

    pub fn say(&self, key: &str) -> String {
        self.with(key, &json!({}))
    }

    pub fn kind(&self, kind: FeedKind) -> String {
        self.say(&format!("kind.{}", kind.key()))
    }

    pub fn time(&self, time: Time, zone: &TimeZone) -> String {
        jiff::fmt::strtime::format(self.say("format.time"), &time.in_zone(zone))
            .unwrap_or_else(|_| time.to_string())
    }

    pub fn span(&self, duration: Duration) -> String {
        self.with("format.span", &json!({ "text": text::span(duration) }))
    }

    pub fn number(&self, number: u64) -> String {
        self.with("format.number", &json!({ "text": text::thousands(number) }))
    }

    pub fn percent(&self, share: f64) -> String {
        self.with("format.percent", &json!({ "text": text::percent(share) }))
    }

    pub(super) fn wrong_prediction(&self, it: &WrongPrediction, zone: &TimeZone) -> String {
        let clock = |time: Time| time.in_zone(zone).strftime("%H:%M").to_string();
        let (said_at, predicted, came_at) = (clock(it.said_at), clock(it.predicted), clock(it.came_at));
        let values = json!({ "said_at": said_at, "route": it.route, "stop": it.stop, "predicted": predicted, "came_at": came_at });
        self.with("wrong_prediction", &values)
    }

    pub(super) fn routes(&self, routes: &[RouteRef]) -> String {
        const NAMED: usize = 8;
        let names: Vec<_> = routes.iter().map(|route| route.name.as_str()).unique().collect();
        let shown = names.iter().take(NAMED).sorted_by_key(|name| (name.len(), **name)).join(", ");
        self.with(
            "routes",
            &json!({ "count": names.len(), "names": shown, "more": names.len().saturating_sub(NAMED) }),
        )
    }

    pub(super) fn fact(&self, key: &str, text: impl Into<String>) -> Fact {
        Fact { label: self.say(&format!("label.{key}")), text: text.into(), literal: false }
    }

    pub(super) fn literal(&self, key: &str, text: impl Into<String>) -> Fact {
        Fact { literal: true, ..self.fact(key, text) }
    }

    pub(super) fn button(&self, key: &str, url: Option<String>) -> Option<Button> {
        Some(Button { url: url?, label: self.say(&format!("button.{key}")) })
    }
}
