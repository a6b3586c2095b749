//! What the numbers and optional fields of the wire messages mean.

use super::wire::{
    Alert, FeedHeader, Position, StopTimeEvent, StopTimeUpdate, TranslatedString, TripDescriptor,
    VehicleDescriptor, filled,
};
use crate::model::geo::Point;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relationship {
    Scheduled = 0,
    Added = 1,
    Unscheduled = 2,
    Canceled = 3,
    Replacement = 5,
    Duplicated = 6,
    Deleted = 7,
    New = 8,
    /// A value from a later specification, or from none.
    Unknown = -1,
}

impl Relationship {
    pub fn is_cancelled(self) -> bool {
        matches!(self, Self::Canceled | Self::Deleted)
    }

    /// Whether the update lists the trip's stops itself, in place of stop_times.txt.
    pub fn defines_stops(self) -> bool {
        matches!(self, Self::New | Self::Replacement)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopRelationship {
    Scheduled = 0,
    Skipped = 1,
    NoData = 2,
    Unscheduled = 3,
    Unknown = -1,
}

pub const DIFFERENTIAL: i32 = 1;
pub const NO_SERVICE: i32 = 1;
pub const DETOUR: i32 = 4;
pub const STOPPED_AT: i32 = 1;

/// Whether a number can be Unix seconds: from 2005 to the end of 2099.
pub fn is_posix(time: i64) -> bool {
    (1_104_537_600..4_102_444_800).contains(&time)
}

/// A timestamp field as a signed number. Zero means the same as none.
pub fn stamp(timestamp: Option<u64>) -> Option<i64> {
    timestamp.filter(|time| *time != 0).map(|time| i64::try_from(time).unwrap_or(i64::MAX))
}

/// A timestamp field that is present and plausible.
pub fn posix_stamp(timestamp: Option<u64>) -> Option<i64> {
    stamp(timestamp).filter(|time| is_posix(*time))
}

impl FeedHeader {
    pub fn is_differential(&self) -> bool {
        self.incrementality == Some(DIFFERENTIAL)
    }

    pub fn is_version_one(&self) -> bool {
        filled(&self.gtfs_realtime_version)
            .is_some_and(|version| version.starts_with(b"1") || version.starts_with(b"0"))
    }
}

impl TripDescriptor {
    pub fn relationship(&self) -> Relationship {
        use Relationship::*;
        let number = self.schedule_relationship.unwrap_or(0);
        let known = [Scheduled, Added, Unscheduled, Canceled, Replacement, Duplicated, Deleted, New];
        known.into_iter().find(|relationship| *relationship as i32 == number).unwrap_or(Unknown)
    }

    /// The trip's id, whether it is named plainly or as a modified trip. Likewise the next two.
    pub fn named_trip(&self) -> Option<&[u8]> {
        self.modified_trip.as_ref().and_then(|it| filled(&it.affected_trip_id)).or(filled(&self.trip_id))
    }

    pub fn named_date(&self) -> Option<&[u8]> {
        self.modified_trip.as_ref().and_then(|it| filled(&it.start_date)).or(filled(&self.start_date))
    }

    pub fn named_time(&self) -> Option<&[u8]> {
        self.modified_trip.as_ref().and_then(|it| filled(&it.start_time)).or(filled(&self.start_time))
    }
}

impl StopTimeUpdate {
    pub fn relationship(&self) -> StopRelationship {
        match self.schedule_relationship.unwrap_or(0) {
            0 => StopRelationship::Scheduled,
            1 => StopRelationship::Skipped,
            2 => StopRelationship::NoData,
            3 => StopRelationship::Unscheduled,
            _ => StopRelationship::Unknown,
        }
    }

    /// Whether the vehicle is expected here, with a prediction.
    pub fn is_served(&self) -> bool {
        matches!(self.relationship(), StopRelationship::Scheduled | StopRelationship::Unscheduled)
    }

    pub fn events(&self) -> impl Iterator<Item = &StopTimeEvent> {
        self.arrival.iter().chain(&self.departure)
    }

    pub fn assigned_stop(&self) -> Option<&[u8]> {
        filled(&self.stop_time_properties.as_ref()?.assigned_stop_id)
    }
}

impl StopTimeEvent {
    /// The absolute time. Zero means the same as none.
    pub fn stated_time(&self) -> Option<i64> {
        self.time.filter(|time| *time != 0)
    }

    pub fn posix_time(&self) -> Option<i64> {
        self.time.filter(|time| is_posix(*time))
    }

    pub fn predicts(&self) -> bool {
        self.stated_time().is_some() || self.delay.is_some()
    }
}

impl Position {
    pub fn point(&self) -> Option<Point> {
        Point::new(self.latitude?, self.longitude?)
    }
}

pub fn vehicle_id(vehicle: &Option<VehicleDescriptor>) -> Option<&[u8]> {
    filled(&vehicle.as_ref()?.id)
}

impl Alert {
    pub fn texts(&self) -> impl Iterator<Item = &TranslatedString> {
        [
            &self.url,
            &self.header_text,
            &self.description_text,
            &self.tts_header_text,
            &self.tts_description_text,
            &self.image_alternative_text,
            &self.cause_detail,
            &self.effect_detail,
        ]
        .into_iter()
        .flatten()
    }

    pub fn is_active_at(&self, now: i64) -> bool {
        let holds = |start, end| {
            stamp(start).is_none_or(|start| start <= now) && stamp(end).is_none_or(|end| now < end)
        };
        self.active_period.is_empty()
            || self.active_period.iter().any(|period| holds(period.start, period.end))
    }
}
