//! The HTTP clients, built when first needed: loading the system's certificates is slow.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client};

use crate::model::address::is_private;
use crate::model::{Failure, FailureKind, lock};

/// What sets one client apart from another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Purpose {
    pub ca_file: Option<PathBuf>,
    pub public_only: bool,
    /// A proxy cannot reach our loopback.
    pub loopback: bool,
}

#[derive(Default)]
pub(super) struct Clients(Mutex<(String, HashMap<Purpose, Client>)>);

impl Clients {
    pub fn reset(&self, user_agent: &str) {
        *lock(&self.0) = (user_agent.to_owned(), HashMap::new());
    }

    pub fn get(&self, purpose: Purpose) -> Result<Client, Failure> {
        let (user_agent, clients) = &mut *lock(&self.0);
        if let Some(client) = clients.get(&purpose) {
            return Ok(client.clone());
        }
        let client =
            build(&purpose, user_agent).map_err(|error| FailureKind::Local.because(format!("{error:#}")))?;
        Ok(clients.entry(purpose).or_insert(client).clone())
    }
}

fn build(purpose: &Purpose, user_agent: &str) -> anyhow::Result<Client> {
    // reqwest's own redirects would take our keys along, in headers and in Referer.
    let mut builder = Client::builder()
        .user_agent(user_agent)
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(16)
        .dns_resolver(Resolver { public_only: purpose.public_only });
    // Through a proxy, we would not see where a name leads.
    if purpose.loopback || purpose.public_only {
        builder = builder.no_proxy();
    }
    if let Some(path) = &purpose.ca_file {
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
