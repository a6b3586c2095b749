//! Builders and harnesses.

pub mod authority;
pub mod days;
pub mod feed;
pub mod gtfs;
pub mod mailroom;
pub mod mishap;
pub mod process;
pub mod relay;
pub mod rig;
pub mod server;
pub mod services;
pub mod stage;

pub use std::time::Duration;

pub use feed::*;
pub use feedwatch::demo::{City, text};
pub use feedwatch::model::FeedKind::{self, Alerts, TripUpdates, VehiclePositions};
pub use feedwatch::model::{Blame, Cause, Ending, FailureKind, FeedIndex, Severity, State, Status, Time};
pub use feedwatch::notify::ReportKind;
pub use feedwatch::realtime::Relationship;
pub use feedwatch::realtime::wire::*;
pub use gtfs::Gtfs;
pub use process::{Mail, Ran, Robot, Scratch, eventually};
pub use rig::Rig;
pub use serde_json::{Value, json};
pub use server::{Reply, Server};
pub use stage::*;

/// Wednesday 6 January 2027, 08:35 in Toronto.
pub const NOW: i64 = 1_799_242_500;
pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 86_400;

/// A local time in Toronto, such as `2027-01-06 08:35`, in Unix seconds.
pub fn local(time: &str) -> i64 {
    time.parse::<jiff::civil::DateTime>().unwrap().in_tz("America/Toronto").unwrap().timestamp().as_second()
}

/// A city that runs from 06:00 to 22:00.
pub fn day_city(routes: u32) -> City {
    City {
        hours: (6, 22),
        departures: 96,
        stops_per_route: 24,
        shape_points_per_stop: 2,
        ..City::new("C", routes)
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected to find `{part}` in:\n{}", text.as_ref());
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: &str) {
    assert!(!text.as_ref().contains(part), "expected not to find `{part}` in:\n{}", text.as_ref());
}
