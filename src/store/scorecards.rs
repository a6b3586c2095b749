//! Reading the history that scorecards are made from, for one agency or for thousands at once.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use jiff::tz::TimeZone;

use super::{FeedNumber, IncidentFilter, Store, WatchedFeed};
use crate::config::{Config, Vendor};
use crate::measure::Figures;
use crate::measure::accuracy::Counts;
use crate::measure::scorecard::{Depth, FeedHistory, History, Period, Scorecard, Window};
use crate::model::{Agency, AgencyId, FeedId, FeedKind, Incident, Time};

/// An agency, and what is known of it whatever the period.
struct Subject<'a> {
    agency: &'a Agency,
    zone: TimeZone,
    feeds: Vec<WatchedFeed>,
    incidents: Vec<Incident>,
}

impl Store {
    /// In the order of `agencies`. `period_in` is given each one's time zone.
    pub async fn scorecards(
        &self,
        config: &Config,
        agencies: &[Arc<Agency>],
        period_in: impl Fn(&TimeZone) -> Period,
        depth: Depth,
        now: Time,
    ) -> Result<Vec<Scorecard>> {
        let subjects = self.subjects(config, agencies, &period_in, depth, now).await?;
        let mut cards = HashMap::new();
        for (period, subjects) in subjects.iter().into_group_map_by(|subject| period_in(&subject.zone)) {
            let (histories, earlier, peers) = tokio::try_join!(
                self.histories(&subjects, period, now),
                self.histories(&subjects, period.before(), now),
                self.peers(config, period),
            )?;
            for ((subject, mut history), before) in subjects.into_iter().zip(histories).zip(earlier) {
                if depth == Depth::Full {
                    self.add_details(&mut history, subject.agency.main_kind()).await?;
                }
                let card = Scorecard::of(subject.agency, &history, Some(&before), &peers, depth);
                cards.insert(&subject.agency.id, card);
            }
        }
        Ok(agencies.iter().filter_map(|agency| cards.remove(&agency.id)).collect())
    }

    /// One agency's, in full.
    pub async fn scorecard(
        &self,
        config: &Config,
        agency: &Arc<Agency>,
        period_in: impl Fn(&TimeZone) -> Period,
        now: Time,
    ) -> Result<Scorecard> {
        let mut cards =
            self.scorecards(config, std::slice::from_ref(agency), period_in, Depth::Full, now).await?;
        cards.pop().ok_or_else(|| anyhow::anyhow!("{} has no scorecard", agency.id))
    }

    /// The feeds that a vendor provides today, pooled. Its days are each agency's own, and its period that of ops.
    pub async fn vendor_scorecard(
        &self,
        config: &Config,
        vendor: &Vendor,
        period_in: impl Fn(&TimeZone) -> Period,
        now: Time,
    ) -> Result<Option<Scorecard>> {
        let is_its = |feed: &FeedId| config.vendors.of_feed(feed).is_some_and(|it| it.id == vendor.id);
        let feeds = config
            .feeds()
            .filter(|(_, feed)| feed.kind != FeedKind::Schedule && is_its(&feed.id))
            .collect_vec();
        let customers =
            feeds.iter().map(|(agency, _)| Arc::clone(agency)).dedup_by(|a, b| a.id == b.id).collect_vec();
        let Some(first) = customers.first() else { return Ok(None) };
        let feeds = feeds.into_iter().map(|(_, feed)| feed.clone()).collect();
        let as_one =
            Agency { id: vendor.audience(), name: vendor.name.clone(), feeds, ..Agency::clone(first) };
        let (zone, period) = (&config.ops.timezone, period_in(&config.ops.timezone));
        let subjects = self.subjects(config, &customers, |_| period, Depth::Full, now).await?;
        let subjects = subjects.iter().collect_vec();
        let pooled = |period, parts| History::pooled(Window::up_to(now, period, zone.clone()), parts, is_its);
        let mut parts = self.histories(&subjects, period, now).await?;
        for feed in parts.iter_mut().flat_map(|part| &mut part.feeds) {
            feed.days = self.days(&feed.id, period).await?;
        }
        let before = pooled(period.before(), self.histories(&subjects, period.before(), now).await?);
        Ok(Some(Scorecard::of(&as_one, &pooled(period, parts), Some(&before), &[], Depth::Full)))
    }

    async fn subjects<'a>(
        &self,
        config: &Config,
        agencies: &'a [Arc<Agency>],
        period_in: impl Fn(&TimeZone) -> Period,
        depth: Depth,
        now: Time,
    ) -> Result<Vec<Subject<'a>>> {
        let only = if let [agency] = agencies { Some(agency.id.as_str()) } else { None };
        let (zones, feeds) = tokio::try_join!(self.zones(config, only), self.watched_feeds(only))?;
        let start = |agency: &Arc<Agency>| {
            let zone = zones.of(&agency.id);
            Window::up_to(now, period_in(&zone).before(), zone).from
        };
        let earliest = agencies.iter().map(start).min().unwrap_or(now);
        let incidents =
            self.incidents(&IncidentFilter { agency: only, ..IncidentFilter::open_since(earliest) }).await?;
        let mut incidents = incidents.into_iter().into_group_map_by(|incident| incident.agency.clone());
        let mut feeds = feeds.into_iter().into_group_map_by(|feed| feed.agency.clone());
        let mut subjects = Vec::new();
        for agency in agencies {
            let mut subject = Subject {
                agency,
                zone: zones.of(&agency.id),
                feeds: agency.feeds.iter().map(|feed| WatchedFeed::of(agency, feed)).collect(),
                incidents: incidents.remove(&agency.id).unwrap_or_default(),
            };
            let watched = feeds.remove(&agency.id).unwrap_or_default();
            for former in watched.into_iter().filter(|feed| agency.index_of(&feed.id).is_none()).collect_vec()
            {
                // An address that never worked, and was then replaced, was most likely our typo.
                if self.was_ever_up(&former.id).await? {
                    subject.feeds.push(former);
                } else {
                    subject.incidents.retain(|incident| incident.feed != former.id);
                }
            }
            subject.feeds.retain(|feed| match depth {
                Depth::Brief => feed.kind == agency.main_kind(),
                Depth::Full => feed.kind != FeedKind::Schedule,
            });
            subjects.push(subject);
        }
        Ok(subjects)
    }

    async fn histories(&self, subjects: &[&Subject<'_>], period: Period, now: Time) -> Result<Vec<History>> {
        let feeds =
            subjects.iter().flat_map(|it| &it.feeds).map(|feed| FeedNumber::of(&feed.id)).collect_vec();
        let figures = self.sums_by_feed::<Figures>("feed_days", &feeds, period).await?;
        let accuracy = self.sums_by_feed::<Counts>("accuracy_days", &feeds, period).await?;
        let feed_history = |feed: &WatchedFeed| {
            let number = FeedNumber::of(&feed.id);
            FeedHistory {
                figures: figures.get(&number).copied().unwrap_or_default(),
                accuracy: accuracy.get(&number).copied().unwrap_or_default(),
                ..FeedHistory::empty(feed.id.clone(), feed.kind, feed.source.clone())
            }
        };
        let history = |subject: &&Subject| History {
            window: Window::up_to(now, period, subject.zone.clone()),
            feeds: subject.feeds.iter().map(feed_history).collect(),
            route_accuracy: Default::default(),
            incidents: subject.incidents.clone(),
        };
        Ok(subjects.iter().map(history).collect())
    }

    async fn add_details(&self, history: &mut History, main_kind: FeedKind) -> Result<()> {
        let period = history.window.period;
        for feed in history.feeds.iter_mut().filter(|feed| feed.figures != Figures::default()) {
            feed.days = self.days(&feed.id, period).await?;
            if feed.kind == main_kind {
                feed.breakdown = self.breakdown(&feed.id, period.first, period.last).await?;
                for (route, counts) in self.accuracy_by_route(&feed.id, period).await? {
                    *history.route_accuracy.entry(route).or_default() += counts;
                }
            }
        }
        Ok(())
    }

    /// What each configured agency delivered, by the feeds that it has today.
    async fn peers(&self, config: &Config, period: Period) -> Result<Vec<(AgencyId, f64)>> {
        fn main_feeds(agency: &Agency) -> impl Iterator<Item = &FeedId> {
            agency.feeds.iter().filter(|feed| feed.kind == agency.main_kind()).map(|feed| &feed.id)
        }
        let feeds = config.agencies.iter().flat_map(|it| main_feeds(it)).map(FeedNumber::of).collect_vec();
        let figures = self.delivery_by_feed(&feeds, period).await?;
        let delivered = |agency: &Arc<Agency>| {
            let own = main_feeds(agency).filter_map(|feed| figures.get(&FeedNumber::of(feed)));
            Some((agency.id.clone(), own.copied().sum::<Figures>().delivered()?))
        };
        Ok(config.agencies.iter().filter_map(delivered).collect())
    }
}
