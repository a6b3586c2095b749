//! Where a redirect may lead, and what it may take along.

use url::Url;

use crate::model::address::is_private_host;
use crate::model::{Failure, FailureKind, Redactor};

/// The configured origin, or the same host moved from HTTP to HTTPS.
pub(super) fn may_see_keys(configured: &Url, url: &Url) -> bool {
    let is_upgrade = url.scheme() == "https"
        && url.host() == configured.host()
        && url.port().or(configured.port()).is_none();
    url.origin() == configured.origin() || is_upgrade
}

/// The next URL to ask. `public_only` holds once any hop has been to a public host.
pub(super) fn follow(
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
        return refuse("it leads from a public host to a private address");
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
