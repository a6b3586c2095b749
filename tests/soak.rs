//! A month in virtual time, through the real store and cache. A program of its own, so that the memory
//! that it measures is its alone.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use feedwatch::config::Config;
use feedwatch::demo::City;
use feedwatch::model::{Failure, FailureKind, FeedIndex, FeedKind, Poll, Time};
use feedwatch::replay::{Schedules, download, play};
use feedwatch::robot::{Backlog, FeedLog, Setup, queue_digests, queue_reports, send_due};
use feedwatch::schedule::Schedule;
use feedwatch::store::{IncidentFilter, ScheduleCache, Store};
use feedwatch::watch::{Event, Mode, Watch};

const AGENCIES: usize = 4;
const DAYS: u64 = 45;

/// An agency that changes every id each day.
struct Publisher<'a> {
    city: City,
    cache: &'a ScheduleCache,
    zip: tempfile::NamedTempFile,
}

impl Schedules for Publisher<'_> {
    fn download(&mut self, _: FeedIndex, _: Time) -> Result<Arc<Schedule>, Failure> {
        self.cache.take_in(self.zip.path(), None, None, &Default::default()).map(Option::unwrap)
    }

    fn load(&mut self, _: FeedIndex, hash: &str) -> Option<Arc<Schedule>> {
        self.cache.load(hash, &Default::default()).ok()
    }
}

impl Publisher<'_> {
    fn poll(&self, minute: u64, now: Time) -> Poll {
        let snapshot = self.city.snapshot(FeedKind::TripUpdates, now);
        let outcome = match minute {
            300..330 => Err(FailureKind::Status(503).because("HTTP 503")),
            900..960 => Ok(snapshot.renamed(&format!("{}:", now.unix()), 1.0).bytes()),
            _ => Ok(snapshot.bytes()),
        };
        Poll::instant(now, outcome)
    }
}

/// Not from getrusage, whose peak a process inherits from its parent.
fn peak_kibibytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

fn bytes_in(path: &Path) -> u64 {
    let files = walkdir::WalkDir::new(path).into_iter().flatten().filter(|it| it.file_type().is_file());
    files.map(|file| file.metadata().unwrap().len()).sum()
}

#[tokio::test]
#[ignore = "slow without optimisation"]
async fn memory_stays_flat_and_the_data_folder_bounded() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let agency = |n| {
        format!(
            "- {{ id: a{n}, subscribers: [it@a{n}.example], schedule: {n}.zip, trip_updates: {n}.pb, vehicle_positions: {n}.vp }}\n"
        )
    };
    let yaml = format!(
        "ops: {{ emails: [ops@app.example] }}\nagencies:\n{}",
        (0..AGENCIES).map(agency).collect::<String>()
    );
    let setup = Setup::new(Config::parse(&yaml, &folder.path().join("feeds.yaml"), &|_| None)?)?;
    let (config, start) = (&setup.config, Time::now());
    let (store, cache) = (Store::open(config).await?, ScheduleCache::new(config.data_dir.join("schedules")));
    store.take_lease(&store.lease().await?, "me", start).await?;
    let mut tx = store.lead("me", start).await?;
    tx.add_feeds(config, start).await?;
    tx.commit().await?;
    let mut fleet = Vec::new();
    for agency in &config.agencies {
        let publisher = Publisher {
            city: City { is_lifelike: true, ..City::always_running(&agency.id, 2) },
            cache: &cache,
            zip: tempfile::NamedTempFile::new()?,
        };
        let logs: Vec<_> = agency.feeds.iter().map(|feed| FeedLog::new(agency, feed, None)).collect();
        fleet.push((agency, Watch::new(Arc::clone(agency), Mode::Continuous), publisher, logs));
    }

    let (mut backlog, mut daily) = (Backlog::default(), Vec::new());
    for (day, minute) in (0..DAYS).flat_map(|day| (0..1440).map(move |minute| (day, minute))) {
        let now = start + Duration::from_mins(day * 1440 + minute);
        for (agency, watch, publisher, logs) in &mut fleet {
            if minute == 0 {
                publisher.city.edition += 1;
                std::fs::write(publisher.zip.path(), publisher.city.schedule())?;
            }
            let refresh = minute.is_multiple_of(360).then(|| download(watch, publisher, FeedIndex(0), now));
            let positions =
                Poll::instant(now, Ok(publisher.city.snapshot(FeedKind::VehiclePositions, now).bytes()));
            let polls = [(1, publisher.poll(minute, now)), (2, positions)];
            let polls = polls.map(|(feed, poll)| Event::polled(FeedIndex(feed), poll, Default::default()));
            for event in refresh.into_iter().chain(polls) {
                for effect in play(watch, publisher, event, now) {
                    backlog.absorb(agency, logs, effect);
                }
            }
        }
        if minute.is_multiple_of(15) {
            let mut tx = store.lead("me", now).await?;
            std::mem::take(&mut backlog).write(&mut tx, now).await?;
            tx.commit().await?;
            queue_reports(&store, "me", setup.renderer(), now).await?;
            queue_digests(&store, "me", setup.renderer(), |_| jiff::tz::TimeZone::UTC, now).await?;
            send_due(&store, "me", config, false, now, &Default::default()).await?;
            store
                .prune_if_due("me", now)
                .await?
                .map(|pruned| pruned.needed)
                .inspect(|needed| cache.prune(needed, now));
        }
        if minute == 1439 {
            let sizes = ["schedules", "feedwatch.db"].map(|name| bytes_in(&config.data_dir.join(name)));
            daily.push((peak_kibibytes(), sizes[0], sizes[1]));
        }
    }

    // Evidence is kept for two weeks, so the steady state starts after that.
    let (settled, last) = (daily[17], daily[daily.len() - 1]);
    println!("peak KiB, schedule bytes, database bytes: {settled:?} on day 18, {last:?} on day {DAYS}");
    let incidents = store.count_incidents(&IncidentFilter::default()).await? as u64;
    assert_eq!(incidents, 2 * DAYS * AGENCIES as u64);
    assert!(
        store.accuracy_since(start).await?["a0"].runs > 100 * DAYS as i64,
        "runs were followed throughout"
    );
    assert!(last.0 < settled.0 + settled.0 / 5, "memory grows");
    assert!(last.1 < settled.1 + settled.1 / 10, "schedules pile up");
    // Reports are kept for 90 days, so the database still grows by them.
    assert!(
        (last.2 - settled.2) / (2 * (DAYS - 18) * AGENCIES as u64) < 64 * 1024,
        "an incident costs too much"
    );
    Ok(())
}
