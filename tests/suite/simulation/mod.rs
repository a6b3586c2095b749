//! Many agencies together for days, in virtual time. What is stored and mailed must agree with what was injected.

mod driver;
mod script;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::Result;
use feedwatch::config::Config;
use feedwatch::measure::Totals;
use feedwatch::model::{Agency, Feed, FeedId, Incident};
use feedwatch::robot::Setup;
use feedwatch::store::{COARSE, IncidentFilter, Store};

use self::driver::Process;
use self::script::{Injection, OurOutage, Script, Shape, our_outage_at, our_outages, start};
use crate::support::*;

/// Two polls at the calm pace.
const TOLERANCE: i64 = 2 * MINUTE;

/// The seconds of a period in which we could see the feeds.
fn watched_seconds(period: Range<i64>) -> i64 {
    period.filter(|at| our_outage_at(*at).is_none()).count() as i64
}

struct Audit<'a> {
    store: &'a Store,
    period: Range<i64>,
    blips: HashMap<FeedId, i64>,
    /// For each kind of fault, the watched seconds until each was first reported to its agency.
    delays: BTreeMap<String, Vec<i64>>,
    /// The largest difference for an episode between the stored and the injected time.
    worst_error: i64,
    complaints: Vec<String>,
}

impl Audit<'_> {
    async fn check_reports(&mut self, script: &Script, feed: &Feed, injections: &[&Injection]) -> Result<()> {
        let mut incidents = self.store.incidents(&IncidentFilter::default()).await?;
        incidents.retain(|it| it.feed == feed.id && it.blame == Blame::Agency);
        let mut told = Vec::new();
        for incident in &incidents {
            let reports = self.store.reports_on(&incident.id).await?;
            let times: Vec<_> = reports.iter().filter(|it| it.to_agency).map(|it| it.at.unix()).collect();
            let is_about = |it: &&Injection| {
                (it.during.start..it.during.end + 2 * MINUTE).contains(&incident.opened_at().unix())
            };
            if !times.is_empty() && !injections.iter().any(is_about) {
                self.complain(feed, format!("falsely accused: {}", describe(incident)));
            } else if !times.is_empty() && incident.ending() != Some(Ending::Fixed) {
                self.complain(feed, format!("never closed: {}", describe(incident)));
            }
            told.extend(times);
        }
        for Injection { mishap, during, .. } in injections {
            let Some(first) =
                told.iter().filter(|at| (during.start..during.end + 5 * MINUTE).contains(at)).min()
            else {
                self.complain(feed, format!("missed: {mishap:?} from {}", Time::from_unix(during.start)));
                continue;
            };
            let delay = watched_seconds(during.start..*first);
            if delay > if script.is_slow_to_show(*mishap) { 2 * HOUR } else { 20 * MINUTE } {
                self.complain(
                    feed,
                    format!("{mishap:?} from {} took {delay} s", Time::from_unix(during.start)),
                );
            }
            let size = if script.shape == Shape::Small { ", small agency" } else { "" };
            self.delays.entry(format!("{}: {mishap:?}{size}", feed.kind)).or_default().push(delay);
        }
        Ok(())
    }

    async fn check_time(&mut self, script: &Script, feed: &Feed, injections: &[&Injection]) -> Result<()> {
        let period = (Time::from_unix(self.period.start), Time::from_unix(self.period.end));
        let buckets = self.store.history(&feed.id, COARSE, period, DAY).await?;
        let stored: Totals = buckets.iter().map(|bucket| bucket.totals).sum();
        // A failed poll costs riders nothing on a day without service, whoever is at fault.
        let outages = our_outages().into_iter().filter(|(_, during)| self.period.contains(&during.start));
        let (stops, ours): (Vec<_>, Vec<_>) = outages
            .filter(|(outage, during)| *outage == OurOutage::Stopped || script.has_service(during.start))
            .partition(|(outage, _)| *outage == OurOutage::Stopped);
        let length =
            |outages: &[(OurOutage, Range<i64>)]| outages.iter().map(|(_, it)| it.end - it.start).sum();
        let down: i64 = injections.iter().map(|it| watched_seconds(it.during.clone())).sum();
        let cuts = |it: &&Injection| {
            our_outages().iter().filter(|(_, ours)| it.during.contains(&ours.start)).count()
        };
        let episodes = injections.len() + injections.iter().map(cuts).sum::<usize>();
        let blips = self.blips.get(&feed.id).copied().unwrap_or(0);
        let unknown = (self.period.end - self.period.start) * 1000 - stored.known_ms() - stored.ours_ms;
        for (what, stored_ms, injected, episodes) in [
            ("down", stored.down_ms, down + blips, episodes),
            ("ours", stored.ours_ms, length(&ours), ours.len()),
            // The start of the period is a break in the watch too.
            ("unknown", unknown, length(&stops), stops.len() + 1),
        ] {
            let error = (stored_ms / 1000 - injected).abs() / episodes.max(1) as i64;
            self.worst_error = self.worst_error.max(error);
            if error > TOLERANCE {
                let all: Vec<_> = injections
                    .iter()
                    .map(|it| {
                        (
                            it.mishap,
                            Time::from_unix(it.during.start).to_string(),
                            it.during.end - it.during.start,
                        )
                    })
                    .collect();
                self.complain(feed, format!("{what} for {} s, not {injected} s: {all:?}", stored_ms / 1000));
            }
        }
        Ok(())
    }

    fn complain(&mut self, feed: &Feed, what: String) {
        self.complaints.push(format!("{}: {what}", feed.source.shown));
    }

    async fn check(&mut self, script: &Script, agency: &Agency) -> Result<()> {
        for (index, feed) in agency.indexed_feeds().skip(1) {
            let injections: Vec<_> = script.injections.iter().filter(|it| it.feed == index).collect();
            self.check_reports(script, feed, &injections).await?;
            self.check_time(script, feed, &injections).await?;
        }
        Ok(())
    }
}

fn describe(incident: &Incident) -> String {
    format!("{} at {}, {}", incident.finding.rule, incident.opened_at(), incident.finding.message)
}

async fn simulate(seeds: Range<usize>, days: i64) -> Result<()> {
    let scripts: Vec<_> = seeds.map(|seed| Script::new(seed, days)).collect();
    let (scratch, agencies) = (Scratch::new(), scripts.iter().map(Script::yaml).collect::<String>());
    let setup = Setup::new(Config::parse(
        &format!("{OPS}\nagencies:\n{agencies}"),
        &scratch.path("feeds.yaml"),
        &|_| None,
    )?)?;
    let store = Store::open(&setup.config).await?;
    let period = start()..start() + days * DAY;
    let stops =
        our_outages().into_iter().filter(|(it, during)| *it == OurOutage::Stopped && during.end < period.end);
    let (mut from, mut blips) = (period.start, HashMap::new());
    for stop in stops.map(|(_, during)| during).chain(std::iter::once(period.end..period.end)) {
        let mut process = Process::start(&scripts, &setup, &store, Time::from_unix(from)).await?;
        process.run(from, stop.start).await?;
        for (feed, seconds) in process.blips {
            *blips.entry(feed).or_default() += seconds;
        }
        from = stop.end;
    }

    let mut audit = Audit {
        store: &store,
        period,
        blips,
        delays: BTreeMap::new(),
        worst_error: 0,
        complaints: Vec::new(),
    };
    for (script, agency) in scripts.iter().zip(&setup.config.agencies) {
        audit.check(script, agency).await?;
    }
    for (fault, delays) in &audit.delays {
        println!("{fault}: {} reported, the slowest after {} s", delays.len(), delays.iter().max().unwrap());
    }
    let reported: usize = audit.delays.values().map(Vec::len).sum();
    println!("{reported} episodes; the stored time is out by at most {} s for each", audit.worst_error);
    assert!(audit.complaints.is_empty(), "{}", audit.complaints.join("\n"));
    assert!(reported >= scripts.len() / 2);
    Ok(())
}

#[tokio::test]
async fn four_agencies_for_a_day() -> Result<()> {
    simulate(1..5, 1).await
}

#[tokio::test]
#[ignore = "slow without optimisation"]
async fn twenty_agencies_for_a_week() -> Result<()> {
    simulate(0..20, 7).await
}

#[tokio::test]
#[ignore = "slow without optimisation"]
async fn twenty_other_agencies_for_a_week() -> Result<()> {
    simulate(20..40, 7).await
}
