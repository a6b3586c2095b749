//! Working out which digests are due, and gathering their figures.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use croner::Cron;
use itertools::Itertools;
use jiff::tz::TimeZone;

use crate::model::{Agency, Blame, Doubt, FeedKind, Incident, Severity, Time};
use crate::notify::addressees;
use crate::render::{AgencyDigest, Digest, FeedDigest, Renderer};
use crate::rules::named;
use crate::store::{IncidentFilter, Store, WatchedFeed};

/// The latest time, not after `now`, that a cron expression names in a zone.
fn latest(cron: &Cron, zone: &TimeZone, now: Time) -> Option<Time> {
    let found = cron.find_previous_occurrence(&now.whole_seconds().in_zone(zone), true).ok()?;
    Some(Time::from_unix(found.timestamp().as_second()))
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
    let agencies = config.agencies.iter().map(Some);
    let mut queued = 0;
    for agency in std::iter::once(None).chain(agencies).collect::<Vec<_>>() {
        let mut addressees = addressees(config, &audience, agency.map(|agency| &**agency));
        addressees.retain(|reader| reader.preferences.digests && !reader.is_stranger);
        let cron = if agency.is_some() { &config.mail.digest } else { &config.ops.digest };
        let Some(cron) = cron.as_ref().filter(|_| !addressees.is_empty()) else { continue };
        let zone = agency.map_or_else(|| config.ops.timezone.clone(), |agency| zone_of(agency));
        let job = format!("digest/{}", agency.map_or("", |agency| &agency.id));
        // A time far ahead was written under a wrong clock.
        let last = jobs.get(&job).copied().filter(|last| *last < now + Duration::from_hours(24));
        let due = latest(cron, &zone, now).filter(|due| last.is_some_and(|last| *due > last));
        if last.is_some() && due.is_none() {
            continue;
        }
        let mut printed = Vec::new();
        if let Some((last, due)) = last.zip(due) {
            let period = (last.max(due - Duration::from_hours(31 * 24)), due);
            let covered = agency.map_or(config.agencies.as_slice(), std::slice::from_ref);
            let digest = Digest {
                from: period.0,
                to: due,
                zone,
                agencies: gather(store, covered, agency.map(|it| it.id.as_str()), period).await?,
            };
            printed = addressees
                .iter()
                .map(|reader| renderer.digest(&digest, &reader.recipient, now))
                .try_collect()?;
        }
        let mut tx = store.lead(holder, now).await?;
        tx.set_job(&job, due.unwrap_or(now)).await?;
        for printed in &printed {
            tx.enqueue(printed).await?;
        }
        tx.commit().await?;
        queued += printed.len();
    }
    Ok(queued)
}

/// `only` names the agency that the digest is for, which is not shown our own faults.
async fn gather(
    store: &Store,
    agencies: &[Arc<Agency>],
    only: Option<&str>,
    period: (Time, Time),
) -> Result<Vec<AgencyDigest>> {
    let (details, states) = (store.details(only).await?, store.states(only).await?);
    let mut incidents =
        store.incidents(&IncidentFilter { agency: only, ..IncidentFilter::open_since(period.0) }).await?;
    let is_theirs = |it: &Incident| {
        it.blame == Blame::Agency && it.proof.has_passed && it.proof.doubt != Some(Doubt::NoWitness)
    };
    incidents.retain(|it| {
        it.opened_at() < period.1 && it.proof.seen_in_service && (only.is_none() || is_theirs(it))
    });
    let mut incidents = incidents.into_iter().into_group_map_by(|incident| incident.agency.clone());
    let mut digests = Vec::new();
    for agency in agencies {
        let mut digest = AgencyDigest {
            agency: Arc::clone(agency),
            feeds: Vec::new(),
            incidents: incidents.remove(&agency.id).unwrap_or_default(),
            expires: None,
            schedule_errors: Vec::new(),
        };
        for feed in &agency.feeds {
            let findings = details.get(&feed.id).map_or(&[][..], |detail| &detail.findings);
            let current = findings
                .iter()
                .filter(|it| it.severity == Severity::Error && it.blame == Blame::Agency)
                .map(|it| &it.rule);
            let earlier =
                states.get(&feed.id).into_iter().flat_map(|state| state.errors.seen_since(period.0));
            let errors: Vec<_> = current.chain(earlier).unique().cloned().collect();
            if feed.kind == FeedKind::Schedule {
                let expiring = findings.iter().find(|finding| finding.rule == named::SCHEDULE_EXPIRING.id());
                digest.expires = digest.expires.or(expiring.and_then(|finding| finding.date));
                digest.schedule_errors.extend(errors);
            } else {
                digest.feeds.push(FeedDigest {
                    kind: feed.kind,
                    totals: store.totals(&feed.id, period).await?,
                    errors,
                });
            }
        }
        // A feed that has moved keeps its history under its old address.
        let is_former = |it: &WatchedFeed| it.kind != FeedKind::Schedule && agency.index_of(&it.id).is_none();
        for former in store.watched_feeds(Some(&agency.id)).await?.into_iter().filter(is_former) {
            let totals = store.totals(&former.id, period).await?;
            let mut of_its_kind = digest.feeds.iter_mut().filter(|feed| feed.kind == former.kind);
            match (of_its_kind.next(), of_its_kind.next()) {
                (Some(successor), None) => successor.totals += totals,
                _ if totals.polls > 0 => {
                    digest.feeds.push(FeedDigest { kind: former.kind, totals, errors: Vec::new() })
                }
                _ => {}
            }
        }
        digests.push(digest);
    }
    Ok(digests)
}
