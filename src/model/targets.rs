//! The limits that a scorecard holds an agency's figures to.

use serde::Serialize;

/// A figure of the scorecard that can have a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Delivered,
    Uptime,
    MatchRate,
    Coverage,
    AgeP50Seconds,
    AgeP90Seconds,
    Accuracy,
    GhostShare,
    Incidents,
    MedianRepairSeconds,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Share,
    Seconds,
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub metric: Metric,
    pub limit: f64,
}

impl Metric {
    pub const ALL: [Self; 10] = [
        Self::Delivered,
        Self::Uptime,
        Self::MatchRate,
        Self::Coverage,
        Self::AgeP50Seconds,
        Self::AgeP90Seconds,
        Self::Accuracy,
        Self::GhostShare,
        Self::Incidents,
        Self::MedianRepairSeconds,
    ];

    pub fn unit(self) -> Unit {
        match self {
            Self::AgeP50Seconds | Self::AgeP90Seconds | Self::MedianRepairSeconds => Unit::Seconds,
            Self::Incidents => Unit::Count,
            _ => Unit::Share,
        }
    }

    pub fn is_better_higher(self) -> bool {
        self.unit() == Unit::Share && self != Self::GhostShare
    }
}

impl Target {
    /// The best practices of the specification.
    pub const USUAL: [Self; 2] =
        [Self { metric: Metric::Uptime, limit: 0.99 }, Self { metric: Metric::AgeP90Seconds, limit: 90.0 }];

    /// What California's guidelines add. A refresh every 20 s cannot be seen by slower polls, but a feed that is
    /// older than that for half of the time surely lacks it.
    pub const CALIFORNIA: [Self; 2] =
        [Self { metric: Metric::AgeP50Seconds, limit: 20.0 }, Self { metric: Metric::Coverage, limit: 1.0 }];

    pub fn is_met_by(self, value: f64) -> bool {
        // Limits are typed as decimals, which binary fractions miss by a hair.
        if self.metric.is_better_higher() { value >= self.limit - 1e-9 } else { value <= self.limit + 1e-9 }
    }
}
