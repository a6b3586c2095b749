//! What measuring accuracy adds to a metro, with and without it in one run.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use feedwatch::config::Config;
use feedwatch::demo::City;
use feedwatch::model::{FeedIndex, FeedKind, Poll, Time};
use feedwatch::store::ScheduleCache;
use feedwatch::watch::{Event, Level, Mode, Watch};
use nix::sys::resource::UsageWho;

use crate::cold::{AT, metropolis};
use crate::measure::{FEEDWATCH, cost, cpu_seconds, row};

/// A minute apart, so that each is taken. Only the later half is timed, when all that is kept has built up.
const PAIRS: i64 = 80;

pub fn added_cost(folder: &Path) -> Result<()> {
    let city = City { is_lifelike: true, ..metropolis(250) };
    std::fs::write(folder.join("gtfs.zip"), city.schedule())?;
    let schedule = ScheduleCache::new(folder.join("cache")).take_in(
        &folder.join("gtfs.zip"),
        None,
        None,
        &Default::default(),
    );
    let mut watches = Vec::new();
    for is_on in [false, true] {
        let yaml = format!(
            "agencies: [{{ id: m, measure_accuracy: {is_on}, schedule: z, trip_updates: t, vehicle_positions: v }}]"
        );
        let agency = Arc::clone(&Config::parse(&yaml, Path::new("feeds.yaml"), &|_| None)?.agencies[0]);
        let mut watch = Watch::new(agency, Mode::Continuous);
        watch.handle(Event::schedule_read(FeedIndex(0), schedule.clone()), Time::from_unix(AT));
        watches.push((watch, 0.0));
    }
    for pair in 0..PAIRS {
        let now = Time::from_unix(AT + pair * 60);
        for (feed, kind) in
            [(FeedIndex(1), FeedKind::TripUpdates), (FeedIndex(2), FeedKind::VehiclePositions)]
        {
            let body = city.snapshot(kind, now).bytes();
            std::fs::create_dir_all(folder.join(kind.key()))?;
            std::fs::write(folder.join(format!("{}/{}.pb", kind.key(), now.unix())), &body)?;
            // Each goes first in turn, since the second finds the caches warm.
            for turn in [pair % 2, 1 - pair % 2] {
                let ((watch, cpu), before) =
                    (&mut watches[turn as usize], cpu_seconds(UsageWho::RUSAGE_SELF)?);
                watch.handle(
                    Event::polled(feed, Poll::instant(now, Ok(body.clone())), Default::default()),
                    now,
                );
                if pair >= PAIRS / 2 {
                    *cpu += cpu_seconds(UsageWho::RUSAGE_SELF)? - before;
                    ensure!(watch.level(feed) == Level::Calm, "the feed is not healthy");
                }
            }
        }
    }
    let [without, with] = [0, 1].map(|turn| watches[turn].1 * 2e3 / PAIRS as f64);
    row(
        "Accuracy, in a calm metro pair",
        format!("{with:.1} ms against {without:.1}: {:.0}% more", (with / without - 1.0) * 100.0),
    );
    let peak = |is_on: bool| {
        let feeds = "--schedule gtfs.zip --trip-updates trip_updates --vehicle-positions vehicle_positions";
        // A tab, since `cost` splits its arguments at spaces.
        cost(folder, FEEDWATCH, &format!("replay {feeds} --set measure_accuracy:\t{is_on}"), 3, 0)
            .map(|it| it.mebibytes)
    };
    row("… and in the peak memory of its `replay`", format!("{} MiB against {}", peak(true)?, peak(false)?));
    Ok(())
}
