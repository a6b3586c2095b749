//! Where a feed is, and which parts of that are secret.

use base64::Engine;
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use url::Url;

use super::file::{FeedDetails, Text};
use super::{Mistake, Reader};
use crate::model::{FeedKind, Place, Redactor, Secret, Source, Withholding};

/// Whether a query parameter of this name probably carries a key.
pub fn is_key_like(name: &str) -> bool {
    let name = name.to_lowercase().replace(['_', '-'], "");
    let words = ["key", "token", "secret", "passw", "auth", "signature", "credential", "subscription"];
    let names =
        ["appid", "clientid", "code", "sig", "pass", "pwd", "access", "api", "apiid", "developerid", "devid"];
    (words.iter().any(|word| name.contains(word)) && !name.contains("authority"))
        || names.contains(&name.as_str())
        || name.strip_prefix('x').is_some_and(|name| names.contains(&name))
}

/// One long word with digits in it, such as a UUID; not a version, a date or an address.
fn looks_like_a_key(value: &str) -> bool {
    let letters = value.bytes().filter(u8::is_ascii_alphabetic).count();
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    letters + digits >= 16 && digits >= 2 && !value.contains([' ', ':', '@'])
}

/// An address as it was written, with `***` for each secret that was written out, and whether there was one.
fn hide_literals(written: &str) -> (String, bool) {
    let mut pasted = false;
    let mut hide = |value: &str| {
        let is_literal = !value.is_empty() && !value.contains("${");
        pasted |= is_literal;
        if is_literal { "***".to_owned() } else { value.to_owned() }
    };
    let (rest, fragment) = written.split_at(written.find('#').unwrap_or(written.len()));
    let (base, query) = rest.split_once('?').map_or((rest, None), |(base, query)| (base, Some(query)));
    let mut shown = base.to_owned();
    if let Some((scheme, rest)) = base.split_once("://")
        && let Some((userinfo, _)) = rest[..rest.find('/').unwrap_or(rest.len())].rsplit_once('@')
    {
        // With no password, the user name is the key.
        let hidden = match userinfo.split_once(':').filter(|(_, password)| !password.is_empty()) {
            Some((user, password)) => format!("{user}:{}", hide(password)),
            None => hide(userinfo),
        };
        shown = format!("{scheme}://{hidden}{}", &rest[userinfo.len()..]);
    }
    if let Some(query) = query {
        let pair = |pair: &str| match pair.split_once('=') {
            Some((name, value)) if is_key_like(name) => format!("{name}={}", hide(value)),
            _ => pair.to_owned(),
        };
        shown = format!("{shown}?{}", query.split('&').map(pair).join("&"));
    }
    (shown + fragment, pasted)
}

/// Notes the password and the key-like parameters of a URL.
pub(super) fn note_secrets(url: &Url, secrets: &mut Redactor) {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    let (user, password) = (url.username(), url.password().unwrap_or_default());
    secrets.add(if password.is_empty() { user } else { password });
    if !user.is_empty() || !password.is_empty() {
        secrets.add(&base64::prelude::BASE64_STANDARD.encode(format!(
            "{}:{}",
            decoded(user),
            decoded(password)
        )));
    }
    let pairs = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    pairs.filter(|(name, _)| is_key_like(name)).for_each(|(_, value)| secrets.add(value));
}

pub(super) fn parse_web_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err("expected an address that starts with http:// or https://".to_owned()),
        Err(error) => {
            Err(format!("not a valid URL ({error}); expected one such as https://example.org/feed.pb"))
        }
    }
}

/// `example.org/feed.pb` and `https:/example.org`, which would otherwise be taken for paths.
fn is_mistyped_url(text: &str) -> bool {
    let first = text.split('/').next().unwrap_or_default();
    let endings = [".com", ".org", ".net", ".gov", ".io"];
    text.contains('/')
        && (first.starts_with("www.")
            || ["http:", "https:", "http", "https"].contains(&first)
            || endings.iter().any(|it| first.ends_with(it)))
}

impl Reader<'_> {
    pub(super) fn advise_variable(&mut self, value: &Text, what: &str) {
        let message = format!("{what} is written out; put it in the environment, and write ${{NAME}} here");
        self.advice.push(Mistake::new(value.at, message));
    }

    /// Advises against a password or key that is written into a URL.
    pub(super) fn shown_address(&mut self, address: &Text) -> String {
        let (shown, pasted) = hide_literals(&address.text);
        if pasted {
            self.advise_variable(address, "a secret in this address");
        }
        crate::model::text::printable(&shown, 2000)
    }

    pub(super) fn source(&mut self, kind: FeedKind, address: &Text, details: Option<&FeedDetails>) -> Source {
        let mut secrets = Redactor::default();
        let expanded = self.expand(address, &mut secrets);
        let (mut variables, mut unset) = (expanded.variables, expanded.unset);
        let (location, inner) = match expanded.text.split_once('#').filter(|_| kind == FeedKind::Schedule) {
            Some((outer, inner)) => (outer, Some(percent_decode_str(inner).decode_utf8_lossy().into_owned())),
            None => (expanded.text.as_str(), None),
        };
        let place = self.place(location).inspect_err(|problem| self.mistake(address.at, problem));
        if let Ok(Place::Url(url)) = &place {
            note_secrets(url.expose(), &mut secrets);
        }

        let mut headers = Vec::new();
        for (name, value) in details.and_then(|details| details.headers.as_ref()).into_iter().flatten() {
            let expanded = self.expand(value, &mut secrets);
            self.check_header(name, &expanded.text, value);
            let is_named_as_a_key = is_key_like(name) || name.eq_ignore_ascii_case("cookie");
            if is_named_as_a_key || (looks_like_a_key(&expanded.text) && !Source::is_public_header(name)) {
                secrets.add(&expanded.text);
                if expanded.variables.is_empty() && is_named_as_a_key {
                    self.advise_variable(value, &format!("the secret in `{name}`"));
                }
            }
            variables.extend(expanded.variables);
            unset = unset.or(expanded.unset);
            headers.push((name.clone(), Secret::new(expanded.text)));
        }
        let place = place.unwrap_or(Place::Withheld(Withholding::BadAddress));
        Source {
            origin: match &place {
                Place::Url(url) if !address.text.starts_with("${") || unset.is_none() => {
                    Some(url.expose().origin())
                }
                _ => None,
            },
            place: unset.map_or(place, |name| Place::Withheld(Withholding::UnsetVariable(name))),
            shown: self.shown_address(address),
            inner: inner.filter(|inner| !inner.is_empty()),
            headers,
            ca_file: details.and_then(|details| self.path(&details.ca_file)),
            variables,
            public_only: false,
            secrets,
        }
    }

    pub(super) fn check_header(&mut self, name: &str, text: &str, value: &Text) {
        if reqwest::header::HeaderName::try_from(name).is_err() {
            self.mistake(value.at, "the header's name may hold only letters, digits and `-`");
        } else if reqwest::header::HeaderValue::try_from(text).is_err() {
            self.mistake(
                value.at,
                format!("the value of `{name}` has a line break or another control character"),
            );
        }
    }

    fn place(&self, location: &str) -> Result<Place, String> {
        let path = self.folder.join(location);
        if location.starts_with("file://") {
            let path = Url::parse(location).ok().and_then(|url| url.to_file_path().ok());
            path.map(Place::Path)
                .ok_or_else(|| "not a valid file:// address; write the path alone".to_owned())
        } else if location.contains("://") {
            Ok(Place::Url(Secret::new(parse_web_url(location)?)))
        } else if location.is_empty() || (is_mistyped_url(location) && !path.exists()) {
            Err("expected a URL that starts with https:// or http://, or the path of a file".to_owned())
        } else {
            Ok(Place::Path(path))
        }
    }
}
