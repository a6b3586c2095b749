//! Giving a watch its events in virtual time, where a download or a load takes none.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::model::{Failure, FeedIndex, FeedKind, Time};
use crate::schedule::Schedule;
use crate::watch::{Effect, Event, Watch};

/// Stands in for one agency's schedule servers and for our disk.
pub trait Schedules {
    fn download(&mut self, feed: FeedIndex, now: Time) -> Result<Arc<Schedule>, Failure>;
    fn load(&mut self, feed: FeedIndex, hash: &str) -> Option<Arc<Schedule>>;
}

/// The event of downloading a schedule now.
pub fn download(watch: &Watch, schedules: &mut dyn Schedules, feed: FeedIndex, now: Time) -> Event {
    let is_new =
        |schedule: &Arc<Schedule>| watch.published(feed).is_none_or(|version| version.hash != schedule.hash);
    Event::schedule_read(feed, schedules.download(feed, now).map(|it| Some(it).filter(is_new)))
}

/// Handles an event, and at once whatever the watch then asks of `schedules`. Returns the other effects.
pub fn play(watch: &mut Watch, schedules: &mut dyn Schedules, event: Event, now: Time) -> Vec<Effect> {
    let (mut events, mut rest) = (VecDeque::from([event]), Vec::new());
    // A version that cannot be loaded is downloaded again, which must not go on for ever.
    for _ in 0..32 {
        let Some(event) = events.pop_front() else { break };
        for effect in watch.handle(event, now) {
            match effect {
                Effect::LoadVersion { feed, hash } => events.push_back(Event::VersionLoaded {
                    feed,
                    schedule: schedules.load(feed, &hash),
                    hash,
                }),
                Effect::FetchNow { feed } if watch.agency()[feed].kind == FeedKind::Schedule => {
                    events.push_back(download(watch, schedules, feed, now));
                }
                other => rest.push(other),
            }
        }
    }
    rest
}
