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

    pub fn reason(self) -> Reason {
        match self {
            Self::NoFeed => Reason::NoFeed,
            Self::StaleFeed | Self::OldData => Reason::Stale,
            Self::Frozen => Reason::Frozen,
            Self::UnknownId | Self::NotRunning | Self::Added => Reason::Unmatched,
            Self::UnknownStop | Self::UnknownSequence | Self::StopOffTrip => Reason::UnknownStops,
            Self::BadCoordinates | Self::FarAway => Reason::ImpossiblePlace,
            Self::WholeHours => Reason::WholeHours,
            Self::WronglyCancelled => Reason::WronglyCancelled,
            Self::Timetable => Reason::Timetable,
            Self::NoData | Self::BadTimes => Reason::NoData,
            Self::Absent => Reason::Absent,
        }
    }

    /// Whether the feed merely says nothing of the run, as a healthy one does of untracked vehicles.
    pub fn is_silence(self) -> bool {
        matches!(self, Self::Absent | Self::NoData | Self::Added)
    }
}

/// The kinds of [`Loss`], grouped as JSON and history have them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    NoFeed,
    Stale,
    Frozen,
    Unmatched,
    UnknownStops,
    ImpossiblePlace,
    WholeHours,
    WronglyCancelled,
    Timetable,
    NoData,
    Absent,
}

impl Reason {
    pub const ALL: [Self; 11] = [
        Self::NoFeed,
        Self::Stale,
        Self::Frozen,
        Self::Unmatched,
        Self::UnknownStops,
        Self::ImpossiblePlace,
        Self::WholeHours,
        Self::WronglyCancelled,
        Self::Timetable,
        Self::NoData,
        Self::Absent,
    ];

    /// Whether it only shows some minutes after it began.
    pub fn is_standstill(self) -> bool {
        matches!(self, Self::Stale | Self::Frozen)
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
    pub lost: BTreeMap<Reason, usize>,
}
