//! The input is appended to healthy snapshots, and also stands alone.
#![no_main]

use std::sync::{Arc, LazyLock};

use feedwatch::model::{FeedKind, Time};
use feedwatch::schedule::Schedule;
use feedwatch_fuzz::{NOW, city, judge, open};

static SCHEDULE: LazyLock<Arc<Schedule>> = LazyLock::new(|| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), city().schedule()).unwrap();
    open(file.path()).unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let healthy = |kind| [&city().snapshot(kind, Time::from_unix(NOW)).bytes(), input].concat();
    let (updates, vehicles) = (healthy(FeedKind::TripUpdates), healthy(FeedKind::VehiclePositions));
    judge(Arc::clone(&SCHEDULE), [&updates, &vehicles, input, input].into_iter());
});
