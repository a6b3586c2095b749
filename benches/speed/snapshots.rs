//! What a further pair of snapshots costs once the schedule is loaded.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use feedwatch::config::Config;
use feedwatch::model::{FeedIndex, Poll, Time};
use feedwatch::store::ScheduleCache;
use feedwatch::watch::{Event, Level, Mode, Watch};
use nix::sys::resource::UsageWho;

use crate::cold::{AT, metropolis};
use crate::measure::{cpu_seconds, row};

const PAIRS: i64 = 40;

pub fn further_pairs(folder: &Path) -> Result<()> {
    let city = metropolis(250);
    std::fs::write(folder.join("gtfs.zip"), city.schedule())?;
    let loaded = ScheduleCache::new(folder.join("cache")).take_in(
        &folder.join("gtfs.zip"),
        None,
        None,
        &Default::default(),
    );
    for (work, sample) in
        [("A further metro pair, every trip audited", "all"), ("The same in calm sampling", "20")]
    {
        let yaml = format!(
            "agencies: [{{ id: m, sample: {sample}, schedule: z, trip_updates: t, vehicle_positions: v }}]"
        );
        let agency = Arc::clone(&Config::parse(&yaml, Path::new("feeds.yaml"), &|_| None)?.agencies[0]);
        let mut watch = Watch::new(Arc::clone(&agency), Mode::Continuous);
        watch.handle(Event::schedule_read(FeedIndex(0), loaded.clone()), Time::from_unix(AT));
        let (mut cpu, mut bytes) = (0.0, 0);
        for now in (0..PAIRS).map(|pair| Time::from_unix(AT + pair * 30)) {
            for feed in [FeedIndex(1), FeedIndex(2)] {
                let body = city.snapshot(agency[feed].kind, now).bytes();
                bytes += body.len() as i64;
                let before = cpu_seconds(UsageWho::RUSAGE_SELF)?;
                watch.handle(Event::polled(feed, Poll::instant(now, Ok(body)), Default::default()), now);
                cpu += cpu_seconds(UsageWho::RUSAGE_SELF)? - before;
                ensure!(watch.level(feed) == Level::Calm, "the feed is not healthy");
            }
        }
        row(
            work,
            format!("{:.1} ms of CPU for {:.1} MB", cpu * 1e3 / PAIRS as f64, (bytes / PAIRS) as f64 / 1e6),
        );
    }
    Ok(())
}
