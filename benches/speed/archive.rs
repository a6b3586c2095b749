//! `replay` of a short recording and of a long one.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use feedwatch::config::Config;
use feedwatch::demo::City;
use feedwatch::model::{FeedIndex, Poll, Time};
use feedwatch::replay::Recorder;
use feedwatch::store::ScheduleCache;

use crate::cold::AT;
use crate::measure::{FEEDWATCH, cost, row};

const AGENCIES: usize = 100;

pub fn replay(folder: &Path) -> Result<()> {
    let entry =
        |n| format!("- {{ id: a{n}, schedule: {n}.zip, trip_updates: {n}.tu, vehicle_positions: {n}.vp }}\n");
    fs::write(
        folder.join("feeds.yaml"),
        format!("agencies:\n{}", (0..AGENCIES).map(entry).collect::<String>()),
    )?;
    let config = Config::load(&folder.join("feeds.yaml"))?;
    let (recorder, cache) = (Recorder::new(folder.join("archive")), ScheduleCache::new(folder.join("cache")));
    let cities: Vec<_> = config.agencies.iter().map(|agency| (agency, City::new(&agency.id, 5))).collect();
    for (agency, city) in &cities {
        fs::write(folder.join("gtfs.zip"), city.schedule())?;
        let schedule = cache
            .take_in(&folder.join("gtfs.zip"), None, None, &Default::default())
            .map_err(|it| anyhow!(it.detail))?;
        recorder.record_schedule(
            agency,
            FeedIndex(0),
            Ok(&schedule.context("not new")?.hash),
            &cache,
            Time::from_unix(AT),
        )?;
    }
    for minutes in [0..120, 120..600] {
        let polls = minutes.end as usize * AGENCIES * 2;
        for (now, (agency, city)) in
            itertools::iproduct!(minutes.map(|it| Time::from_unix(AT + 1 + it * 60)), &cities)
        {
            for feed in [FeedIndex(1), FeedIndex(2)] {
                let body = city.snapshot(agency[feed].kind, now).bytes();
                recorder.record_poll(agency, feed, &Poll::instant(now, Ok(body)))?;
            }
        }
        row(
            &format!("`replay` of 200 feeds, {polls} polls"),
            cost(folder, FEEDWATCH, "replay archive", 1, 0)?,
        );
    }
    Ok(())
}
