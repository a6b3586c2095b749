//! Working out which digests are due, and gathering what they say.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use croner::Cron;
use itertools::Itertools;
use jiff::tz::TimeZone;

use crate::config::Config;
use crate::measure::scorecard::{Depth, Period};
use crate::model::{Agency, Blame, Cadence, FeedId, Severity, Time};
use crate::notify::{Recipient, addressees};
use crate::render::{AgencyDigest, Digest, Renderer};
use crate::rules::named;
use crate::schedule::add_days;
use crate::store::{FeedDetail, IncidentFilter, Share, Store};
use crate::watch::SavedState;

static MONTHLY: LazyLock<Option<Cron>> = LazyLock::new(|| "0 8 1 * *".parse().ok());
const LONGEST: Duration = Duration::from_hours(31 * 24);

/// One recurring digest, and who gets it.
struct Series<'a> {
    /// Absent for ops.
    agency: Option<&'a Arc<Agency>>,
    cadence: Cadence,
    cron: &'a Cron,
    zone: TimeZone,
    recipients: Vec<Recipient>,
}

impl Series<'_> {
    fn job(&self) -> String {
        let name = if self.cadence == Cadence::Monthly { "monthly-digest" } else { "digest" };
        format!("{name}/{}", self.agency.map_or("", |agency| &agency.id))
    }

    /// The latest time, not after `now`, at which one was due.
    fn latest(&self, now: Time) -> Option<Time> {
        let found =
            self.cron.find_previous_occurrence(&now.whole_seconds().in_zone(&self.zone), true).ok()?;
        Some(Time::from_unix(found.timestamp().as_second()))
    }

    /// The whole days that have ended since the one before; if none has, today so far.
    fn period(&self, before: Time, due: Time, zone: &TimeZone) -> Period {
        let (first, today) = (before.max(due - LONGEST).date_in(zone), due.date_in(zone));
        match self.cadence {
            Cadence::Monthly => Period::month_of(today).before(),
            Cadence::Weekly => Period { first, last: add_days(today, -1).max(first) },
        }
    }
}

/// Queues each digest whose time has come since it was last due: one, however long we were away.
pub async fn queue_digests(
    store: &Store,
    holder: &str,
    renderer: Renderer<'_>,
    zone_of: impl Fn(&Agency) -> TimeZone,
    now: Time,
) -> Result<usize> {
    let (config, audience, jobs) = (renderer.config, store.audience().await?, store.jobs().await?);
    let mut all = Vec::new();
    for agency in std::iter::once(None).chain(config.agencies.iter().map(Some)) {
        let mut readers = addressees(config, &audience, agency.map(|agency| &**agency));
        readers.retain(|reader| reader.preferences.digests && !reader.is_stranger);
        let usual = if agency.is_some() { &config.mail.digest } else { &config.ops.digest };
        let Some(usual) = usual else { continue };
        for (cadence, cron) in [(Cadence::Weekly, Some(usual)), (Cadence::Monthly, MONTHLY.as_ref())] {
            let wanting = readers.iter().filter(|reader| reader.preferences.cadence == cadence);
            let recipients = wanting.map(|reader| reader.recipient.clone()).collect_vec();
            if let Some(cron) = cron
                && !recipients.is_empty()
            {
                let zone = agency.map_or_else(|| config.ops.timezone.clone(), |agency| zone_of(agency));
                all.push(Series { agency, cadence, cron, zone, recipients });
            }
        }
    }
    let mut queued = 0;
    for series in &all {
        // A time far ahead was written under a wrong clock.
        let before =
            jobs.get(&series.job()).copied().filter(|before| *before < now + Duration::from_hours(24));
        let due = series.latest(now).filter(|due| before.is_some_and(|before| *due > before));
        if before.is_some() && due.is_none() {
            continue;
        }
        let mut printed = Vec::new();
        if let Some((before, due)) = before.zip(due)
            && let Some(digest) = gather(store, config, series, before, due).await?
        {
            printed = series.recipients.iter().map(|it| renderer.digest(&digest, it, now)).try_collect()?;
        }
        let mut tx = store.lead(holder, now).await?;
        tx.set_job(&series.job(), due.unwrap_or(now)).await?;
        for printed in &printed {
            tx.enqueue(printed).await?;
        }
        tx.commit().await?;
        queued += printed.len();
    }
    Ok(queued)
}

/// Nothing for an agency that would be blamed for a feed which has never passed, and so may be our typo.
async fn gather(
    store: &Store,
    config: &Config,
    series: &Series<'_>,
    before: Time,
    due: Time,
) -> Result<Option<Digest>> {
    let only = series.agency.map(|agency| agency.id.as_str());
    let (agencies, depth) = match series.agency {
        Some(agency) => (std::slice::from_ref(agency), Depth::Full),
        None => (config.agencies.as_slice(), Depth::Brief),
    };
    let period_in = |zone: &TimeZone| series.period(before, due, zone);
    let cards = store.scorecards(config, agencies, period_in, depth, due).await?;
    let mut listed = cards.iter().flat_map(|card| &card.details).flat_map(|details| &details.incident_list);
    if listed.any(|it| it.ending.is_none() && !it.incident.proof.has_passed)
        && config.ops.addresses().next().is_some()
    {
        return Ok(None);
    }
    let since = before.max(due - LONGEST);
    let (details, states) = (store.details(only).await?, store.states(only).await?);
    let mut incidents =
        store.incidents(&IncidentFilter { agency: only, ..IncidentFilter::open_since(since) }).await?;
    incidents.retain(|it| it.opened_at() < due && it.proof.seen_in_service);
    let mut incidents = incidents.into_iter().into_group_map_by(|incident| incident.agency.clone());
    let mut digests = Vec::new();
    for (agency, scorecard) in agencies.iter().zip(cards) {
        let mut digest = AgencyDigest {
            agency: Arc::clone(agency),
            link: link(store, config, series, agency, scorecard.window.period, due).await?,
            scorecard,
            incidents: incidents.remove(&agency.id).unwrap_or_default(),
            expires: None,
            errors: Vec::new(),
        };
        add_findings(&mut digest, &details, &states, since);
        digests.push(digest);
    }
    Ok(Some(Digest { period: period_in(&series.zone), zone: series.zone.clone(), agencies: digests }))
}

fn add_findings(
    digest: &mut AgencyDigest,
    details: &HashMap<FeedId, FeedDetail>,
    states: &HashMap<FeedId, SavedState>,
    since: Time,
) {
    let feeds = || digest.agency.feeds.iter().map(|feed| &feed.id);
    let findings = || feeds().filter_map(|feed| details.get(feed)).flat_map(|detail| &detail.findings);
    let current = findings().filter(|it| it.severity == Severity::Error && it.blame == Blame::Agency);
    let earlier =
        feeds().filter_map(|feed| states.get(feed)).flat_map(|state| state.errors.seen_since(since));
    digest.errors = current.map(|it| &it.rule).chain(earlier).unique().cloned().collect();
    digest.expires = findings().filter(|it| it.rule == named::SCHEDULE_EXPIRING.id()).find_map(|it| it.date);
}

/// For ops the dashboard's page, and for an agency the read-only link that all its digests carry.
async fn link(
    store: &Store,
    config: &Config,
    series: &Series<'_>,
    agency: &Agency,
    period: Period,
    now: Time,
) -> Result<Option<String>> {
    let Some(base) = &config.web.public_url else { return Ok(None) };
    let path = match series.agency {
        None => format!("agencies/{}/scorecard", agency.id),
        Some(_) => match store.shares(&agency.id).await?.iter().find(|it| it.note == Share::IN_DIGESTS) {
            Some(share) => share.path(),
            None => store.add_share(&agency.id, Share::IN_DIGESTS, now).await?.path(),
        },
    };
    Ok(Some(format!("{base}/{path}?from={}&to={}", period.first, period.last)))
}
