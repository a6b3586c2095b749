//! Which runs are followed, and how each is known again in the other feed and in a new version of the schedule.

use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;

use super::path::Path;
use crate::model::fingerprint;
use crate::realtime::Relationship;
use crate::realtime::wire::{StopTimeEvent, filled};
use crate::resolve::{Mention, Resolution, Run};
use crate::schedule::{Schedule, ShapeIx, Timetable};

/// A run is taken up this long before it starts, since its first stops are predicted by then.
const LEAD_IN: i64 = 16 * 60;
/// Beyond so many under way, a sample of that size is followed.
const MOST_UNDER_WAY: f64 = 500.0;
/// Beyond so many, a smaller one: it still makes thousands of runs a day.
const METRO: f64 = 2000.0;
const SAMPLE_OF_A_METRO: f64 = 250.0;
/// At each poll, so that one odd snapshot is forgotten in a week or two.
const PEAK_FADES: f64 = 0.9999;

/// As the schedule spells it, where it has it.
pub(super) fn trip_id<'a>(mention: &Mention<'a>) -> Option<&'a [u8]> {
    match (&mention.resolution, mention.update) {
        (Resolution::Run(run), _) => Some(run.id()),
        (_, Some(update)) if mention.relationship == Relationship::Duplicated => {
            filled(&update.trip_properties.as_ref()?.trip_id)
        }
        (Resolution::Extra | Resolution::NoSchedule, _) => mention.trip_id(),
        // Riders get nothing from a trip that the schedule lacks.
        _ => None,
    }
}

/// The date is left out where it can be, since the two feeds need not both give it.
pub(super) fn run_key(mention: &Mention) -> Option<u64> {
    let outlasts_half_a_day = |run: &&Run| run.span.is_some_and(|(start, end)| end - start > 12 * 3600);
    let date = mention.run().filter(outlasts_half_a_day).map(|run| run.key.date);
    Some(fingerprint((trip_id(mention)?, mention.run().and_then(|run| run.key.start), date)))
}

/// Tomorrow's run of the same trip, or yesterday's.
pub(super) fn is_another_day(mention: &Mention, now: i64) -> bool {
    mention
        .run()
        .and_then(|run| run.span)
        .is_some_and(|(start, end)| start > now + 6 * 3600 || end < now - 6 * 3600)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    AboutToStart,
    UnderWay,
}

/// Nothing for a run that is over, or is not due for a while.
pub(super) fn stage(mention: &Mention, now: i64) -> Option<Stage> {
    let (start, end) = match mention.run().and_then(|run| run.span) {
        Some(span) => span,
        None => {
            let mut times = mention
                .entity
                .stop_updates()
                .flatten()
                .filter_map(|it| it.events().find_map(StopTimeEvent::posix_time));
            let next = times.find(|time| *time >= now)?;
            (next - 300, next)
        }
    };
    if (start - LEAD_IN..start).contains(&now) {
        Some(Stage::AboutToStart)
    } else {
        (start..=end).contains(&now).then_some(Stage::UnderWay)
    }
}

/// The share of a feed's runs that are followed. It goes by the busiest hour, so that each hour weighs as it should.
#[derive(Default)]
pub(super) struct Sample {
    most_under_way: f64,
}

impl Sample {
    pub fn note(&mut self, under_way: usize) {
        self.most_under_way = (self.most_under_way * PEAK_FADES).max(under_way as f64);
    }

    fn share(&self) -> f64 {
        let size = if self.most_under_way > METRO { SAMPLE_OF_A_METRO } else { MOST_UNDER_WAY };
        (size / self.most_under_way).min(1.0)
    }

    /// Each service date draws afresh.
    pub fn draws(&self, mention: &Mention, key: u64) -> bool {
        (fingerprint((key, mention.run().map(|run| run.key.date))) as f64) <= self.share() * u64::MAX as f64
    }

    /// The seconds between the forecasts that are taken of one run. They change little from one minute to the next.
    pub fn spacing(&self, interval: Duration) -> i64 {
        interval.as_secs().cast_signed().max(if self.share() < 1.0 { 120 } else { 60 })
    }
}

/// A run's predictions are taken once in each `spacing`, so that escalated polls weigh no more. Each run has its own
/// phase: timetables are in whole minutes, so polls on the minute score differently from those between.
pub(super) fn is_due(key: u64, last_taken: i64, now: i64, spacing: i64) -> bool {
    let phase = (key % spacing.unsigned_abs()).cast_signed();
    (now + phase) / spacing > (last_taken + phase) / spacing
}

/// Trips with the same stops and shape share a path, for as long as one of them is followed.
#[derive(Default)]
pub(super) struct Paths(HashMap<(u64, u32, Option<ShapeIx>), Weak<Path>>);

pub(super) fn version_of(schedule: &Schedule) -> u64 {
    fingerprint(&schedule.hash)
}

impl Paths {
    pub fn of(&mut self, run: &Run, timetable: Timetable) -> Option<Arc<Path>> {
        let key = (version_of(run.schedule), timetable.pattern(), run.schedule.trip(run.key.trip).shape);
        if let Some(path) = self.0.get(&key).and_then(Weak::upgrade) {
            return Some(path);
        }
        let path = Arc::new(Path::of(run.schedule, run.key.trip, timetable)?);
        self.0.insert(key, Arc::downgrade(&path));
        Some(path)
    }

    pub fn forget_the_unused(&mut self) {
        self.0.retain(|_, path| path.strong_count() > 0);
    }
}
