//! A catalog's URL and its kind of key, as feeds.yaml writes them.

use itertools::Itertools;
use url::{Position, Url};

use super::Record;
use crate::config::is_key_like;
use crate::model::{FeedKind, short_hash};

#[derive(Clone, Default)]
pub(super) enum Key {
    #[default]
    None,
    Query(String),
    Header(String),
    Basic,
    /// In place of `{}` in the path.
    PathSegment,
    /// The address comes with the key, and the catalog's is only like it.
    WholeAddress,
    /// The catalog does not say enough to build a request.
    Unusable(&'static str),
}

impl Key {
    pub fn named(make: fn(String) -> Self, name: Option<&str>) -> Self {
        let is_plain = |name: &&str| {
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte))
        };
        name.map(str::trim)
            .filter(is_plain)
            .map_or(Self::Unusable("it needs a key, but the catalog does not say under which name"), |name| {
                make(name.to_owned())
            })
    }
}

pub(super) struct Address {
    pub url: String,
    pub header: Option<(String, String)>,
    variables: Vec<String>,
    /// What the value of its variable is like, where that is the whole address.
    model: Option<String>,
}

impl Address {
    pub fn new(kind: FeedKind, written: &str, key: &Key) -> Result<Self, String> {
        let url = Url::parse(written.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("the address is not an HTTP URL")?;
        let mut variables = Vec::new();
        let mut variable = |purpose: &str| {
            let name = format!("{}_{purpose}", url.host_str().unwrap_or_default().trim_start_matches("www."));
            let name = name.to_uppercase().replace(|character: char| !character.is_ascii_alphanumeric(), "_");
            // A shell cannot set a variable whose name starts with a digit.
            variables.push(if name.starts_with(|first: char| first.is_ascii_digit()) {
                format!("FEED_{name}")
            } else {
                name
            });
            format!("${{{}}}", variables[variables.len() - 1])
        };
        let mut path = url.path().to_owned();
        let mut pairs = Vec::new();
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            match (pair.split_once('='), key) {
                (Some((name, _)), Key::Query(own)) if name.eq_ignore_ascii_case(own) => {}
                // One host may have given each agency its own key.
                (Some((name, value)), _) if is_key_like(name) && !value.is_empty() => {
                    pairs.push(format!("{name}={}", variable(&format!("{name}_{}", short_hash(value, 4)))));
                }
                _ => pairs.push(pair.replace("${", "%24{")),
            }
        }
        let mut header = None;
        match key {
            Key::Unusable(reason) => return Err((*reason).to_owned()),
            Key::Query(name) => pairs.push(format!("{name}={}", variable("KEY"))),
            Key::Header(name) if name.contains(':') => {
                return Err("the catalog's name for its key header is not valid".to_owned());
            }
            Key::Header(name) => header = Some((name.clone(), variable("KEY"))),
            Key::PathSegment => path = path.replace("%7B%7D", &variable("KEY")),
            Key::WholeAddress => {
                let whole = variable(&format!("{}_{}_URL", kind.key(), short_hash(written, 4)));
                let model = Self::new(kind, written, &Key::None)?.url;
                return Ok(Self { url: whole, header, variables, model: Some(model) });
            }
            Key::None | Key::Basic => {}
        }
        let has_login = matches!(key, Key::Basic) || !url.username().is_empty();
        let login =
            if has_login { format!("{}:{}@", variable("USER"), variable("PASSWORD")) } else { String::new() };
        let query = if pairs.is_empty() { String::new() } else { format!("?{}", pairs.join("&")) };
        let inner = url
            .fragment()
            .filter(|inner| kind == FeedKind::Schedule && !inner.is_empty() && !inner.contains('$'));
        let inner = inner.map(|inner| format!("#{inner}")).unwrap_or_default();
        let url = format!(
            "{}://{login}{}{path}{query}{inner}",
            url.scheme(),
            &url[Position::BeforeHost..Position::AfterPort]
        );
        Ok(Self { url, header, variables, model: None })
    }

    pub fn key_note(&self, record: &Record) -> Option<String> {
        let source = record
            .key_info
            .as_ref()
            .map_or_else(|| format!("record {} of the catalog", record.id), String::clone);
        let model = self.model.as_ref().map(|url| format!(" to {url}, with your key")).unwrap_or_default();
        (!self.variables.is_empty())
            .then(|| format!("Set {}{model}; see {source}", self.variables.iter().join(" and ")))
    }
}
