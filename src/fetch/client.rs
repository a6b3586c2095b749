//! The HTTP clients, built when first needed: loading the system's certificates is slow.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client};
use tokio::time::Instant;
use url::{Origin, Url};

use crate::model::address::is_private;
use crate::model::{Failure, FailureKind, lock};

/// How long an unused connection is kept.
const IDLE_FOR: Duration = Duration::from_secs(90);
/// Longer than that, so that an origin's dead connections are gone by the time it gets kept ones again.
const WARY_FOR: Duration = Duration::from_mins(10);

/// How one request is to reach its server.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub ca_file: Option<PathBuf>,
    pub way: Way,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Way {
    Direct,
    /// Refused if the name leads to a private address.
    DirectToPublic,
    ThroughProxy,
}

/// What sets one client apart from another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Purpose {
    route: Route,
    reuses_connections: bool,
    offers_http2: bool,
}

#[derive(Default)]
pub(super) struct Clients(Mutex<State>);

#[derive(Default)]
struct State {
    user_agent: String,
    clients: HashMap<Purpose, Client>,
    wary_until: HashMap<Origin, Instant>,
    without_http2: HashSet<Origin>,
    /// Those that have shown that they speak our TLS.
    have_answered: HashSet<Origin>,
}

impl Clients {
    pub fn reset(&self, user_agent: &str) {
        let mut state = lock(&self.0);
        let have_answered = std::mem::take(&mut state.have_answered);
        *state = State { user_agent: user_agent.to_owned(), have_answered, ..State::default() };
    }

    /// After a request that got no answer: the connection may have died unseen, so each next one gets its own.
    pub fn stop_reusing(&self, url: &Url) {
        let (mut state, now) = (lock(&self.0), Instant::now());
        state.wary_until.retain(|_, until| *until > now);
        state.wary_until.insert(url.origin(), now + WARY_FOR);
    }

    pub fn note_answer(&self, url: &Url) {
        if url.scheme() == "https" {
            lock(&self.0).have_answered.insert(url.origin());
        }
    }

    pub fn has_answered(&self, url: &Url) -> bool {
        lock(&self.0).have_answered.contains(&url.origin())
    }

    pub fn stop_offering_http2(&self, url: &Url) {
        lock(&self.0).without_http2.insert(url.origin());
    }

    pub fn get(&self, route: &Route, url: &Url, may_offer_http2: bool) -> Result<Client, Failure> {
        let (state, origin) = (&mut *lock(&self.0), url.origin());
        let purpose = Purpose {
            route: route.clone(),
            reuses_connections: state.wary_until.get(&origin).is_none_or(|until| *until <= Instant::now()),
            offers_http2: may_offer_http2 && !state.without_http2.contains(&origin),
        };
        if let Some(client) = state.clients.get(&purpose) {
            return Ok(client.clone());
        }
        let client = build(&purpose, &state.user_agent)
            .map_err(|error| FailureKind::Local.because(format!("{error:#}")))?;
        Ok(state.clients.entry(purpose).or_insert(client).clone())
    }
}

fn build(purpose: &Purpose, user_agent: &str) -> anyhow::Result<Client> {
    let Route { ca_file, way } = &purpose.route;
    // reqwest's own redirects would take our keys along, in headers and in Referer.
    let mut builder = Client::builder()
        .user_agent(user_agent)
        .redirect(reqwest::redirect::Policy::none())
        .pool_idle_timeout(IDLE_FOR)
        .pool_max_idle_per_host(if purpose.reuses_connections { 16 } else { 0 })
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_allow_spaces_after_header_name_in_responses(true)
        .http1_ignore_invalid_headers_in_responses(true)
        .http1_max_headers(400)
        .http2_max_header_list_size(256 << 10)
        .dns_resolver(Resolver { public_only: *way == Way::DirectToPublic });
    if *way != Way::ThroughProxy {
        builder = builder.no_proxy();
    }
    if !purpose.offers_http2 {
        builder = builder.http1_only();
    }
    if let Some(path) = ca_file {
        let pem = std::fs::read(path).map_err(|error| anyhow::anyhow!("cannot read `ca_file`: {error}"))?;
        let certificates = Certificate::from_pem_bundle(&pem)?;
        anyhow::ensure!(!certificates.is_empty(), "`ca_file` holds no PEM certificate");
        builder = builder.tls_certs_merge(certificates);
    }
    Ok(builder.build()?)
}

#[derive(Debug, thiserror::Error)]
pub(super) enum LookupError {
    #[error("DNS lookup failed: {0}")]
    Failed(std::io::Error),
    #[error("the name leads to a private address")]
    Private,
}

struct Resolver {
    public_only: bool,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let public_only = self.public_only;
        Box::pin(async move {
            let addresses: Vec<_> =
                tokio::net::lookup_host((name.as_str(), 0)).await.map_err(LookupError::Failed)?.collect();
            if public_only && addresses.iter().any(|address| is_private(address.ip())) {
                return Err(LookupError::Private.into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
