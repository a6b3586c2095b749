//! Why a run that riders are waiting for has no usable realtime.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    /// The poll gave no snapshot.
    NoFeed,
    StaleFeed,
    /// The entity's own time, or its predictions, are old under a fresh header.
    OldData,
    Frozen,
    /// Absent, while an id that the schedule lacks is live in its place. Likewise the next two.
    UnknownId,
    NotRunning,
    Added,
    UnknownStop,
    UnknownSequence,
    StopOffTrip,
    BadTimes,
    BadCoordinates,
    FarAway,
    WholeHours,
    WronglyCancelled,
    Timetable,
    NoData,
    Absent,
}

impl Loss {
    /// On a tie, the first is the root cause.
    pub const ALL: [Self; 18] = [
        Self::NoFeed,
        Self::StaleFeed,
        Self::OldData,
        Self::Frozen,
        Self::UnknownId,
        Self::NotRunning,
        Self::Added,
        Self::UnknownStop,
        Self::UnknownSequence,
        Self::StopOffTrip,
        Self::BadTimes,
        Self::BadCoordinates,
        Self::FarAway,
        Self::WholeHours,
        Self::WronglyCancelled,
        Self::Timetable,
        Self::NoData,
        Self::Absent,
    ];

    /// As in JSON, which groups the finer reasons.
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoFeed => "no-feed",
            Self::StaleFeed | Self::OldData => "stale",
            Self::Frozen => "frozen",
            Self::UnknownId | Self::NotRunning | Self::Added => "unmatched",
            Self::UnknownStop | Self::UnknownSequence | Self::StopOffTrip => "unknown-stops",
            Self::BadCoordinates | Self::FarAway => "impossible-place",
            Self::WholeHours => "whole-hours",
            Self::WronglyCancelled => "wrongly-cancelled",
            Self::Timetable => "timetable",
            Self::NoData | Self::BadTimes => "no-data",
            Self::Absent => "absent",
        }
    }

    /// Whether the feed merely says nothing of the run, as a healthy one does of untracked vehicles.
    pub fn is_silence(self) -> bool {
        matches!(self, Self::Absent | Self::NoData | Self::Added)
    }
}

/// A number for each kind of loss.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ByLoss<T>([T; Loss::ALL.len()]);

impl<T: Copy> ByLoss<T> {
    pub fn iter(&self) -> impl Iterator<Item = (Loss, T)> {
        Loss::ALL.into_iter().zip(self.0)
    }
}

impl<T> Index<Loss> for ByLoss<T> {
    type Output = T;
    fn index(&self, loss: Loss) -> &T {
        &self.0[loss as usize]
    }
}

impl<T> IndexMut<Loss> for ByLoss<T> {
    fn index_mut(&mut self, loss: Loss) -> &mut T {
        &mut self.0[loss as usize]
    }
}

/// The expected runs at one poll, over all of the agency's feeds of one kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Served {
    pub expected: usize,
    pub served: usize,
    /// The rest, by [`Loss::reason`].
    pub lost: BTreeMap<&'static str, usize>,
}
