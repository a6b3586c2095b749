//! Judging snapshots against a schedule, which two of the targets end in.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use feedwatch::config::Config;
use feedwatch::demo::City;
use feedwatch::model::{FeedIndex, Poll, Time};
use feedwatch::schedule::{Archive, Schedule, load};
use feedwatch::watch::{Event, Mode, Watch};

pub const NOW: i64 = 1_799_242_500;

pub fn city() -> City {
    City { stops_per_route: 6, departures: 12, hours: (8, 9), ..City::new("C", 1) }
}

pub fn open(path: &Path) -> Option<Arc<Schedule>> {
    load(&mut Archive::open(path, None).ok()?, &Default::default(), &|_| {}).ok().map(Arc::new)
}

/// The bodies go to the two feeds in turn, a minute apart.
pub fn judge<'a>(schedule: Arc<Schedule>, bodies: impl Iterator<Item = &'a [u8]>) {
    static CONFIG: LazyLock<Config> = LazyLock::new(|| {
        let yaml = "agencies: [{ id: a, sample: all, schedule: z, trip_updates: t, vehicle_positions: v }]";
        Config::parse(yaml, Path::new("feeds.yaml"), &|_| None).unwrap()
    });
    let mut watch = Watch::new(Arc::clone(&CONFIG.agencies[0]), Mode::Continuous);
    watch.handle(Event::schedule_read(FeedIndex(0), Ok(Some(schedule))), Time::from_unix(NOW));
    for (nth, body) in bodies.enumerate() {
        let now = Time::from_unix(NOW + nth as i64 * 60);
        let poll = Poll::instant(now, Ok(body.to_vec().into()));
        watch.handle(Event::polled(FeedIndex(1 + nth % 2), poll, Default::default()), now);
    }
}
