//! Following an agency through a change of its id, so that people's wishes still hold.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::deadline::Sql;
use super::stored::mail::consent_text;
use super::{Store, Tx};
use crate::config::Config;
use crate::model::{Agency, AgencyId};
use crate::notify::Consent;

/// What is known of an id that has been watched.
struct Watched {
    since: i64,
    sources: HashSet<String>,
}

impl Watched {
    fn shares_a_feed_with(&self, agency: &Agency) -> bool {
        agency.feeds.iter().any(|feed| self.sources.contains(&feed.source.shown))
    }
}

struct Ids(HashMap<String, Watched>);

impl Ids {
    async fn read(sql: Sql<'_>) -> Result<Self> {
        let query = sqlx::query_as("SELECT agency, source, added_at FROM feeds ORDER BY added_at");
        let rows: Vec<(String, String, i64)> = query.fetch_all(sql).await?;
        let mut ids = HashMap::new();
        for (agency, source, since) in rows {
            ids.entry(agency).or_insert(Watched { since, sources: HashSet::new() }).sources.insert(source);
        }
        Ok(Self(ids))
    }

    fn came_after(&self, former: &str, agency: &Agency) -> bool {
        let since = |id: &str| self.0.get(id).map(|it| it.since);
        since(&agency.id).is_none() || since(&agency.id) > since(former)
    }

    /// Whether it came later, and has a feed that `former` had.
    fn is_renamed(&self, former: &str, agency: &Agency) -> bool {
        self.came_after(former, agency) && self.0.get(former).is_some_and(|it| it.shares_a_feed_with(agency))
    }
}

fn listing<'a>(config: &'a Config, address: &'a String) -> impl Iterator<Item = &'a Agency> {
    config
        .agencies
        .iter()
        .map(|it| &**it)
        .filter(|it| it.subscribers.contains(address) || it.contacts.contains(address))
}

impl Store {
    /// The other ids that a link mailed to `address` speaks for, given the one that it was made under: the agency's
    /// later id, or its earlier ones, which may come back.
    pub async fn other_ids(&self, config: &Config, former: &str, address: &String) -> Result<Vec<AgencyId>> {
        if AgencyId::from(former.to_owned()).vendor().is_some() {
            return Ok(Vec::new());
        }
        let ids = Ids::read(self.sql()).await?;
        if let Some(agency) = config.agency(former) {
            let was_it =
                |(id, it): &(&String, &Watched)| config.agency(id).is_none() && it.shares_a_feed_with(agency);
            return Ok(ids.0.iter().filter(was_it).map(|(id, _)| id.clone().into()).collect());
        }
        let later = listing(config, address).filter(|agency| ids.came_after(former, agency));
        let (renamed, others): (Vec<_>, Vec<_>) = later.partition(|agency| ids.is_renamed(former, agency));
        let heirs = if renamed.is_empty() { others } else { renamed };
        Ok(heirs.into_iter().map(|agency| agency.id.clone()).collect())
    }
}

impl Tx {
    /// Comes before the new feeds are added. A renamed agency inherits all that its recipients chose. Any other new
    /// one may be a departed agency with new addresses too, so it inherits their refusals, and never their consent.
    pub(super) async fn inherit_subscriptions(&mut self, config: &Config) -> Result<()> {
        let query = sqlx::query_as("SELECT agency, address, CAST(consent AS TEXT) FROM subscriptions");
        let mut departed: Vec<(String, String, Option<String>)> = query.fetch_all(self.sql()).await?;
        departed.retain(|(agency, ..)| {
            config.agency(agency).is_none() && AgencyId::from(agency.clone()).vendor().is_none()
        });
        if departed.is_empty() {
            return Ok(());
        }
        let ids = Ids::read(self.sql()).await?;
        // The latest id has the latest word.
        departed.sort_by_key(|(former, ..)| std::cmp::Reverse(ids.0.get(former).map(|it| it.since)));
        for (former, address, consent) in &departed {
            let is_refusal = consent.as_deref() == Some(consent_text(Consent::Unsubscribed));
            let is_heir = |agency: &&Agency| {
                ids.is_renamed(former, agency) || (is_refusal && !ids.0.contains_key(agency.id.as_str()))
            };
            for heir in listing(config, address).filter(is_heir).collect::<Vec<_>>() {
                let sql = "INSERT INTO subscriptions SELECT $1, address, consent, preferences FROM subscriptions \
                           WHERE agency = $2 AND address = $3 ON CONFLICT (agency, address) DO NOTHING";
                sqlx::query(sql)
                    .bind(heir.id.as_str())
                    .bind(former)
                    .bind(address)
                    .execute(self.sql())
                    .await?;
            }
        }
        Ok(())
    }
}
