//! What is asked for, and the headers that each hop gets.

use std::time::Duration;

use reqwest::header::{COOKIE, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::redirect::{Journey, may_see_keys};
use crate::model::{Feed, Source, Validators, short_hash};

pub(super) struct Request<'a> {
    pub feed: &'a Feed,
    pub url: &'a Url,
    pub accept: &'static str,
    pub validators: Option<&'a Validators>,
    pub bypasses_caches: bool,
    pub timeout: Duration,
    /// Told the bytes so far, and the total if that is known.
    pub progress: &'a (dyn Fn(u64, Option<u64>) + Sync),
}

/// What validators belong to. A storage service signs each redirect afresh, and the file is still the same.
pub(super) fn validated_address(url: &Url) -> String {
    let signs = |name: &str| {
        let name = name.to_lowercase();
        let names = ["expires", "signature", "policy", "key-pair-id", "jwt", "sig", "se", "st", "ske", "skt"];
        name.starts_with("x-amz-") || name.starts_with("x-goog-") || names.contains(&name.as_str())
    };
    let query: Vec<_> = url.query_pairs().filter(|(name, _)| !signs(name)).collect();
    short_hash(format!("{}{} {query:?}", url.origin().ascii_serialization(), url.path()), 16)
}

impl Request<'_> {
    pub fn validators_for(&self, url: &Url) -> Option<&Validators> {
        self.validators
            .filter(|it| it.address.as_ref().is_some_and(|address| *address == validated_address(url)))
    }

    pub fn headers(&self, journey: &Journey) -> HeaderMap {
        let validators = self.validators_for(&journey.url);
        let own = [
            ("accept", Some(self.accept)),
            ("accept-encoding", Some("gzip")),
            ("if-none-match", validators.and_then(|it| it.etag.as_deref())),
            ("if-modified-since", validators.and_then(|it| it.last_modified.as_deref())),
            ("cache-control", self.bypasses_caches.then_some("no-cache")),
        ];
        let with_keys = may_see_keys(self.url, &journey.url);
        let configured =
            self.feed.source.headers.iter().filter(|(name, _)| with_keys || Source::is_public_header(name));
        let mut headers = HeaderMap::new();
        for (name, value) in own
            .into_iter()
            .chain(configured.map(|(name, value)| (name.as_str(), Some(value.expose().as_str()))))
        {
            if let (Ok(name), Some(Ok(value))) =
                (HeaderName::try_from(name), value.map(HeaderValue::try_from))
            {
                headers.insert(name, value);
            }
        }
        if let Some(given) = journey.cookies() {
            let all: Vec<_> =
                headers.get(COOKIE).into_iter().chain([&given]).map(HeaderValue::as_bytes).collect();
            if let Ok(cookies) = HeaderValue::from_bytes(&all.join(b"; ".as_slice())) {
                headers.insert(COOKIE, cookies);
            }
        }
        headers
    }
}
