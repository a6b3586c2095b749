//! Vendors, and who provides each feed.

use std::collections::HashMap;
use std::sync::Arc;

use super::Reader;
use super::file::{self, items};
use crate::model::address::{HostPattern, shown_host};
use crate::model::text::{nearest, printable};
use crate::model::{Agency, AgencyId, Feed, FeedId, FeedKind};

#[derive(Clone, Debug, PartialEq)]
pub struct Vendor {
    pub id: String,
    pub name: String,
    pub subscribers: Vec<String>,
    hosts: Vec<HostPattern>,
}

impl Vendor {
    pub fn audience(&self) -> AgencyId {
        AgencyId::of_vendor(&self.id)
    }
}

/// What several agencies' feeds may fail with.
#[derive(Clone, Debug, PartialEq)]
pub enum Provider {
    Vendor(Arc<Vendor>),
    /// One that comes from a variable is a secret.
    Host {
        host: String,
        is_secret: bool,
    },
}

impl Provider {
    pub fn vendor(&self) -> Option<&Vendor> {
        match self {
            Self::Vendor(vendor) => Some(vendor),
            Self::Host { .. } => None,
        }
    }

    /// Equal for one provider, and never to be shown.
    pub fn key(&self) -> &str {
        match self {
            Self::Vendor(vendor) => &vendor.id,
            Self::Host { host, .. } => host,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Vendor(vendor) => &vendor.name,
            Self::Host { is_secret: true, .. } => "one host",
            Self::Host { host, .. } => host.trim_end_matches(":443").trim_end_matches(":80"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Vendors {
    pub list: Vec<Arc<Vendor>>,
    providers: HashMap<FeedId, Provider>,
}

impl Vendors {
    pub fn get(&self, id: &str) -> Option<&Arc<Vendor>> {
        self.list.iter().find(|vendor| vendor.id == id)
    }

    /// Nothing for a local file.
    pub fn provider(&self, feed: &FeedId) -> Option<&Provider> {
        self.providers.get(feed)
    }

    pub fn of_feed(&self, feed: &FeedId) -> Option<&Vendor> {
        self.provider(feed)?.vendor()
    }

    fn find_provider(&self, agency: &Agency, feed: &Feed) -> Option<Provider> {
        let named = if feed.kind == FeedKind::Schedule {
            None
        } else {
            agency.vendor.as_deref().and_then(|id| self.get(id))
        };
        let host = feed.source.host();
        let by_host = || {
            self.list.iter().find(|it| it.hosts.iter().any(|own| host.iter().any(|host| own.matches(host))))
        };
        match named.or_else(by_host) {
            Some(vendor) => Some(Provider::Vendor(Arc::clone(vendor))),
            None => {
                host.map(|host| Provider::Host { host, is_secret: shown_host(&feed.source.shown).is_none() })
            }
        }
    }
}

impl Reader<'_> {
    pub(super) fn vendors(&mut self, file: &file::File, agencies: &[Arc<Agency>]) -> Vendors {
        let mut vendors = Vendors::default();
        for entry in file.vendors.iter().flatten() {
            if self.is_an_id(&entry.id) && vendors.get(&entry.id.text).is_some() {
                self.mistake(entry.id.at, "another vendor has this id; give each its own");
            }
            let hosts = items(&entry.hosts)
                .iter()
                .filter_map(|it| self.parse(&Some(it.clone()), str::parse))
                .collect();
            vendors.list.push(Arc::new(Vendor {
                id: entry.id.text.clone(),
                name: printable(&entry.name.as_ref().unwrap_or(&entry.id).text, 120),
                subscribers: self.addresses(&entry.subscribers),
                hosts,
            }));
        }
        let named = file.agencies.iter().filter_map(|agency| agency.vendor.as_ref());
        for id in named.filter(|id| vendors.get(&id.text).is_none()) {
            let near = nearest(&id.text, vendors.list.iter().map(|vendor| vendor.id.as_str()));
            let advice =
                near.map_or("add it under `vendors`".to_owned(), |it| format!("did you mean `{it}`?"));
            self.mistake(id.at, format!("no vendor has the id `{}`; {advice}", id.text));
        }
        let feeds = agencies.iter().flat_map(|agency| agency.feeds.iter().map(move |feed| (agency, feed)));
        vendors.providers = feeds
            .filter_map(|(agency, it)| Some((it.id.clone(), vendors.find_provider(agency, it)?)))
            .collect();
        vendors
    }
}
