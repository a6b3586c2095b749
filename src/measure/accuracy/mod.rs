//! Were the predictions right? One feed's runs are followed, and what it says of each stop is set beside the arrival
//! that the positions show. docs/accuracy.md has the method.

mod counts;
mod follower;
mod forecast;
mod ghosts;
mod path;
mod progress;
mod recent;
mod report;
mod run;
mod sample;
mod vehicle;
mod waiting;

pub use counts::{Counts, FEWEST_RUNS, HORIZONS, HorizonCounts, LocalHour, Measured};
pub use follower::{Follower, Surroundings};
pub use recent::{Balance, Running, SLOT_SECONDS, Slot};
pub use report::{AccuracyReport, Sums};
