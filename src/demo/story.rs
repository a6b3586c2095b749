//! What happens in the demo: three agencies break in three ways, and recover.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::sleep;

use super::{City, Condition, Simulated, serve};
use crate::config::Config;
use crate::model::{Agency, FeedKind, Time};
use crate::store::{FeedNumber, IncidentFilter, Store};
use rayon::prelude::*;

/// Id, name, code, routes, users, and further settings.
const CAST: [(&str, &str, &str, u32, u32, &str); 5] = [
    ("harbour", "Harbour Metro", "HM", 24, 240_000, "subscribers: [data@harbour.example]"),
    (
        "vallee",
        "Transports de la Vallée",
        "TV",
        8,
        31_000,
        "subscribers: [donnees@vallee.example]\n    language: fr",
    ),
    ("hill", "Hill Town Buses", "HT", 3, 2_400, "contacts: [office@hill.example]\n    partner: true"),
    ("lakeside", "Lakeside Transit", "LT", 12, 86_000, "subscribers: [it@lakeside.example]"),
    ("campus", "Campus Shuttle", "CS", 2, 900, "subscribers: [shuttle@campus.example]"),
];

const SETTINGS: &str = "\
# The demo's timings are far shorter than the defaults, so that it fits in a minute.
data_dir: .
mail: { from: Feed Robot <robot@example.org>, group_wait: 1s }
ops: { emails: [oncall@example.org] }
defaults: { interval: 1s, escalated_interval: 250ms, stale_after: 4s, open_after: 2s, close_after: 3s }
agencies:
";

pub struct Story {
    agencies: Vec<Arc<Simulated>>,
    /// The robot's configuration.
    pub yaml: String,
}

impl Story {
    /// Starts the agencies' servers.
    pub async fn prepare() -> Result<Self> {
        let mut story = Self { agencies: Vec::new(), yaml: SETTINGS.to_owned() };
        for (id, name, code, routes, users, settings) in CAST {
            let agency = Simulated::new(
                City { is_lifelike: true, ..City::always_running(code, routes) },
                Duration::ZERO,
            );
            let address = serve(std::slice::from_ref(&agency)).await?;
            story.yaml += &format!("  - id: {id}\n    name: {name}\n    users: {users}\n    {settings}\n");
            // One has no positions, which shows what cannot be measured without them.
            let positions = (id != "campus").then_some(FeedKind::VehiclePositions);
            for kind in [FeedKind::Schedule, FeedKind::TripUpdates].into_iter().chain(positions) {
                story.yaml += &format!("    {}: {}\n", kind.key(), agency.url(address, kind));
            }
            story.agencies.push(agency);
        }
        Ok(story)
    }

    /// Gives a store that no robot leads yet the accuracy of the last hours.
    pub async fn store_the_past(&self, config: &Config, store: &Store) -> Result<()> {
        let (holder, now) = ("demo", Time::now());
        let play = |(agency, simulated): (&Arc<Agency>, &Arc<Simulated>)| {
            super::past::accuracy(agency, &simulated.city, now)
        };
        let measured: Vec<_> =
            config.agencies.par_iter().zip(&self.agencies).map(play).collect::<Result<_>>()?;
        store.take_lease(&store.lease().await?, holder, now).await?;
        let mut tx = store.lead(holder, now).await?;
        for (agency, measured) in config.agencies.iter().zip(&measured) {
            for (feed, counts) in measured {
                tx.add_accuracy(FeedNumber::of(&agency[*feed].id), counts).await?;
            }
        }
        tx.commit().await?;
        store.release_lease(holder).await
    }

    /// Breaks and mends the feeds, at the pace at which the robot behind `store` follows.
    pub async fn play(&self, store: &Store, narrate: impl Fn(&str)) -> Result<()> {
        let [harbour, vallee, hill, ..] = self.agencies.as_slice() else {
            anyhow::bail!("the cast is incomplete")
        };
        let have_passed = async || {
            Ok(store.states(None).await?.values().filter(|it| it.baseline.has_passed).count()
                == 3 * CAST.len() - 1)
        };
        until(have_passed).await?;
        narrate("All five agencies are healthy, so the robot samples calmly and says nothing.");
        sleep(Duration::from_secs(2)).await;
        narrate("Harbour Metro's vendor starts putting \"avl:\" before 60% of its trip ids.");
        harbour.set(Condition::Renamed("avl:".to_owned(), 0.6));
        sleep(Duration::from_secs(5)).await;
        narrate("Transports de la Vallée's feed freezes.");
        vallee.set(Condition::Frozen(Time::now()));
        sleep(Duration::from_secs(9)).await;
        narrate("Hill Town's server goes down.");
        hill.set(Condition::Status(503));

        let cases = async || store.cases(&IncidentFilter::default()).await;
        let is_told = |case: &&crate::store::IncidentRecord| {
            case.told.iter().any(|told| told.recipient.agency.is_some())
        };
        until(async || Ok(cases().await?.iter().filter(is_told).count() == 3)).await?;
        sleep(Duration::from_secs(4)).await;
        narrate("All three are repaired. Hill Town's contact has not subscribed, so will hear no more.");
        self.agencies.iter().for_each(|agency| agency.set(Condition::Healthy));
        // Ops hear of all three ends, and two subscribers of theirs.
        let all_ends_told = async || {
            Ok(cases().await?.iter().flat_map(|case| &case.told).filter(|told| told.ended).count() == 5)
        };
        until(all_ends_told).await?;
        until(async || Ok(store.outbox_depth().await? == 0)).await
    }
}

async fn until(holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let wait = async {
        while !holds().await? {
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    };
    tokio::time::timeout(Duration::from_secs(60), wait)
        .await
        .context("the robot did not do what the demo expected")?
}
