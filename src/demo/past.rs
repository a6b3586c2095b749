//! Accuracy takes hours to measure, and the demo lasts a minute. So its last hours are played first, in virtual time.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::City;
use crate::measure::accuracy::Measured;
use crate::model::{Agency, FeedIndex, FeedKind, Poll, Settings, Time};
use crate::schedule::{self, Archive, LoadOptions};
use crate::watch::{Effect, Event, Mode, Watch};

const MINUTES: u64 = 100;

/// What the robot would have counted by now, for each feed of predictions.
pub(super) fn accuracy(agency: &Agency, city: &City, now: Time) -> Result<Vec<(FeedIndex, Measured)>> {
    let mut agency = agency.clone();
    agency.feeds.iter_mut().for_each(|feed| feed.settings = Arc::new(Settings::default()));
    let (agency, mut zip) = (Arc::new(agency), tempfile::NamedTempFile::new()?);
    zip.write_all(&city.schedule())?;
    let schedule = schedule::load(&mut Archive::open(zip.path(), None)?, &LoadOptions::default(), &|_| {})?;
    let (mut watch, start) =
        (Watch::new(Arc::clone(&agency), Mode::Continuous), now - Duration::from_mins(MINUTES));
    let mut effects = watch.handle(Event::schedule_read(FeedIndex(0), Ok(Some(Arc::new(schedule)))), start);
    for at in (0..MINUTES).map(|minute| start + Duration::from_mins(minute)) {
        for (index, feed) in agency.indexed_feeds().filter(|(_, feed)| feed.kind != FeedKind::Schedule) {
            let poll = Poll::instant(at, Ok(city.snapshot(feed.kind, at).bytes()));
            effects.extend(watch.handle(Event::polled(index, poll, Default::default()), at));
        }
    }
    effects.extend(watch.finish_accuracy(now));
    let measured = effects.into_iter().filter_map(|effect| match effect {
        Effect::Measured { feed, counts } => Some((feed, counts)),
        _ => None,
    });
    Ok(measured.collect())
}
