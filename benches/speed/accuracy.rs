//! What measuring accuracy adds to a metro, with and without it in one run.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use feedwatch::config::Config;
use feedwatch::demo::City;
use feedwatch::model::{FeedIndex, FeedKind, Poll, Time};
use feedwatch::store::ScheduleCache;
use feedwatch::watch::{Effect, Event, Level, Mode, Watch};
use nix::sys::resource::UsageWho;

use crate::cold::{AT, metropolis};
use crate::measure::{cost, cpu_seconds, row, this_program};

/// A minute apart, so that each is taken. Only the later half is timed, when all that is kept has built up.
const PAIRS: i64 = 80;
/// One metro's growth would hide in the memory that loading its schedule has freed.
const METROS: usize = 10;

fn city() -> City {
    City { is_lifelike: true, ..metropolis(250) }
}

/// One for each value of `measure_accuracy`. They share the schedule.
fn watches(folder: &Path, settings: &[bool]) -> Result<Vec<Watch>> {
    let cache = ScheduleCache::new(folder.join("cache"));
    let schedule = cache.take_in(&folder.join("gtfs.zip"), None, None, &Default::default());
    let watch = |is_on: &bool| {
        let yaml = format!(
            "agencies: [{{ id: m, measure_accuracy: {is_on}, schedule: z, trip_updates: t, vehicle_positions: v }}]"
        );
        let agency = Arc::clone(&Config::parse(&yaml, Path::new("feeds.yaml"), &|_| None)?.agencies[0]);
        let mut watch = Watch::new(agency, Mode::Continuous);
        watch.handle(Event::schedule_read(FeedIndex(0), schedule.clone()), Time::from_unix(AT));
        Ok(watch)
    };
    settings.iter().map(watch).collect()
}

fn polls(city: &City, pair: i64) -> [(FeedIndex, Time, Bytes); 2] {
    let now = Time::from_unix(AT + pair * 60);
    [(1, FeedKind::TripUpdates), (2, FeedKind::VehiclePositions)]
        .map(|(feed, kind)| (FeedIndex(feed), now, city.snapshot(kind, now).bytes()))
}

/// Returns how many runs were scored.
fn play(watch: &mut Watch, (feed, now, body): &(FeedIndex, Time, Bytes)) -> i64 {
    let poll = Poll::instant(*now, Ok(body.clone()));
    let runs = |effect| match effect {
        Effect::Measured { counts, .. } => counts.hours.values().map(|it| it.runs).sum(),
        _ => 0,
    };
    watch.handle(Event::polled(*feed, poll, Default::default()), *now).into_iter().map(runs).sum()
}

pub fn as_child(is_on: bool) -> Result<()> {
    let (city, mut watches) = (city(), watches(Path::new("."), &[is_on; METROS])?);
    let mut runs = 0;
    for poll in (0..PAIRS).flat_map(|pair| polls(&city, pair)) {
        runs += watches.iter_mut().map(|watch| play(watch, &poll)).sum::<i64>();
    }
    ensure!((runs >= 500 * METROS as i64) == is_on, "{runs} runs were scored");
    Ok(())
}

pub fn added_cost(folder: &Path) -> Result<()> {
    let city = city();
    std::fs::write(folder.join("gtfs.zip"), city.schedule())?;
    let (mut watches, mut cpu) = (watches(folder, &[false, true])?, [0.0; 2]);
    for pair in 0..PAIRS {
        for poll in polls(&city, pair) {
            // Each goes first in turn, since the second finds the caches warm.
            for turn in if pair % 2 == 0 { [0, 1] } else { [1, 0] } {
                let before = cpu_seconds(UsageWho::RUSAGE_SELF)?;
                play(&mut watches[turn], &poll);
                if pair >= PAIRS / 2 {
                    cpu[turn] += cpu_seconds(UsageWho::RUSAGE_SELF)? - before;
                    ensure!(watches[turn].level(poll.0) == Level::Calm, "the feed is not healthy");
                }
            }
        }
    }
    let [without, with] = cpu.map(|seconds| seconds * 2e3 / PAIRS as f64);
    row(
        "Accuracy, in a calm metro pair",
        format!("{with:.1} ms against {without:.1}: {:.0}% more", (with / without - 1.0) * 100.0),
    );
    let peak = |is_on: bool| -> Result<i64> {
        Ok(cost(folder, &this_program()?, &format!("child:follow {is_on}"), 1, 0)?.mebibytes)
    };
    let added = (peak(true)? - peak(false)?) as f64 / METROS as f64;
    row("… and in a metro's memory", format!("{added:.1} MiB more"));
    Ok(())
}
