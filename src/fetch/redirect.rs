//! Where a redirect may lead, and what it may take along.

use hyper_util::client::proxy::matcher::Intercept;
use reqwest::Response;
use reqwest::cookie::{CookieStore, Jar};
use reqwest::header::{HeaderValue, SET_COOKIE};
use url::Url;

use super::client::{Route, Way};
use super::proxy::{Proxies, leads_inside};
use crate::model::address::{is_private, is_private_host};
use crate::model::{Failure, FailureKind, Redactor, Source};

const TO_PRIVATE: &str = "it leads from a public host to a private address";

/// One request's way from hop to hop.
pub(super) struct Journey<'a> {
    source: &'a Source,
    configured: &'a Url,
    proxies: &'a Proxies,
    /// Where it has got to.
    pub url: Url,
    /// Holds once any hop has been to a public host.
    public_only: bool,
    /// Some servers only answer when a cookie comes back. None outlives the journey.
    cookies: Jar,
}

impl<'a> Journey<'a> {
    pub fn new(source: &'a Source, url: &'a Url, proxies: &'a Proxies) -> Self {
        let public_only = source.public_only;
        Self { source, configured: url, proxies, url: url.clone(), public_only, cookies: Jar::default() }
    }

    /// A source that is not trusted with our network goes without, so that we see where its names lead.
    pub fn proxy(&self) -> Option<Intercept> {
        if self.source.public_only { None } else { self.proxies.for_url(&self.url) }
    }

    pub fn route(&self) -> Route {
        let way = match self.proxy() {
            Some(_) => Way::ThroughProxy,
            None if self.public_only => Way::DirectToPublic,
            None => Way::Direct,
        };
        Route { ca_file: self.source.ca_file.clone(), way }
    }

    pub fn cookies(&self) -> Option<HeaderValue> {
        self.cookies.cookies(&self.url)
    }

    pub async fn go_on(&mut self, redirect: &Response, location: &str) -> Result<(), Failure> {
        self.cookies.set_cookies(&mut redirect.headers().get_all(SET_COOKIE).iter(), &self.url);
        self.public_only |= match self.proxy() {
            // The address that answered is the proxy's.
            Some(_) => !leads_inside(&self.url).await,
            None => redirect.remote_addr().is_some_and(|address| !is_private(address.ip())),
        };
        self.url = follow(self.configured, &self.url, location, self.public_only, &self.source.secrets)?;
        if self.public_only && self.proxy().is_some() && leads_inside(&self.url).await {
            return Err(FailureKind::Redirect.because(format!("redirect refused: {TO_PRIVATE}")));
        }
        Ok(())
    }
}

/// The configured origin, or the same host moved from HTTP to HTTPS.
pub(super) fn may_see_keys(configured: &Url, url: &Url) -> bool {
    let is_upgrade = url.scheme() == "https"
        && url.host() == configured.host()
        && url.port().or(configured.port()).is_none();
    url.origin() == configured.origin() || is_upgrade
}

/// The next URL to ask.
fn follow(
    configured: &Url,
    current: &Url,
    location: &str,
    public_only: bool,
    secrets: &Redactor,
) -> Result<Url, Failure> {
    let refuse = |reason: &str| Err(FailureKind::Redirect.because(format!("redirect refused: {reason}")));
    let Ok(mut next) = current.join(location) else { return refuse("its target is not a URL") };
    if !matches!(next.scheme(), "http" | "https") {
        return refuse("its target is a file, or otherwise not HTTP");
    } else if public_only && is_private_host(&next) {
        return refuse(TO_PRIVATE);
    }
    // Setting these fails only on URLs without a host.
    let trusted = may_see_keys(configured, &next);
    next.set_username(if trusted { configured.username() } else { "" }).ok();
    next.set_password(configured.password().filter(|_| trusted)).ok();
    if !trusted {
        let kept = next
            .query()
            .map(|query| query.split('&').filter(|pair| !secrets.finds(pair)).collect::<Vec<_>>().join("&"));
        next.set_query(kept.as_deref().filter(|query| !query.is_empty()));
        if secrets.finds(&next[url::Position::BeforePath..]) {
            return Err(FailureKind::Denied.because(
                "redirect refused: it would take our key to another origin; configure the new address",
            ));
        }
    }
    Ok(next)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_public(location: &str) -> Result<String, FailureKind> {
        let url = Url::parse("http://user:hunter22@feeds.example/tu?key=sesame99&v=1").unwrap();
        let mut secrets = Redactor::default();
        secrets.add("sesame99");
        follow(&url, &url, location, true, &secrets).map(String::from).map_err(|failure| failure.kind)
    }

    #[test]
    fn a_public_host_cannot_send_us_to_a_private_address_or_a_file() {
        for target in [
            "http://127.0.0.1/",
            "http://2130706433/",
            "http://[::ffff:7f00:1]/",
            "http://[::1]/",
            "http://LOCALHOST./",
            "file:///etc/hosts",
        ] {
            assert_eq!(from_public(target), Err(FailureKind::Redirect), "{target}");
        }
    }

    #[test]
    fn keys_stay_with_their_origin() {
        assert_eq!(
            from_public("https://cdn.example/tu?key=sesame99&v=1").unwrap(),
            "https://cdn.example/tu?v=1"
        );
        assert_eq!(from_public("https://cdn.example/sesame99/tu"), Err(FailureKind::Denied));
        assert_eq!(
            from_public("https://feeds.example/tu?key=sesame99").unwrap(),
            "https://user:hunter22@feeds.example/tu?key=sesame99"
        );
    }
}
