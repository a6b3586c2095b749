//! What riders get: which runs they are waiting for, and which of those have usable realtime. Pure.

pub mod accuracy;
mod ages;
mod calls;
mod closures;
mod coverage;
mod figures;
mod listing;
mod losses;
mod positions;
mod predictions;
mod reading;
pub mod scorecard;
mod service;
mod tally;
mod totals;

pub use ages::Ages;
pub use calls::{CallStatus, TimedCall, stated_calls, timed_calls};
pub use coverage::{Coverage, RouteCoverage};
pub use figures::{Breakdown, Figures, RouteTime, RuleTime};
pub use listing::{Fate, ListedRun};
pub use losses::{Excess, Extent, Losses};
pub use predictions::whole_hours;
pub use reading::{Reading, SnapshotReader};
pub use service::{Peaks, Service};
pub use tally::{AgencyReadings, LostRun, RouteTally, Tally};
pub use totals::Totals;
