//! The input is a zip, or else tables with a `~` between them. What loads is then judged against.
#![no_main]

use feedwatch::model::{FeedKind, Time};
use feedwatch_fuzz::{NOW, city, judge, open};

const TABLES: [&str; 10] = [
    "trips",
    "stop_times",
    "agency",
    "calendar",
    "calendar_dates",
    "frequencies",
    "routes",
    "stops",
    "shapes",
    "feed_info",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let mut path = folder.path().to_owned();
    if input.starts_with(b"PK") {
        path.push("gtfs.zip");
        std::fs::write(&path, input).unwrap();
    } else {
        for (name, table) in TABLES.iter().zip(input.split(|byte| *byte == b'~')) {
            std::fs::write(path.join(format!("{name}.txt")), table).unwrap();
        }
    }
    let kinds = [FeedKind::TripUpdates, FeedKind::VehiclePositions];
    let bodies = kinds.map(|kind| city().snapshot(kind, Time::from_unix(NOW)).bytes());
    if let Some(schedule) = open(&path) {
        judge(schedule, bodies.iter().map(|body| &body[..]));
    }
});
