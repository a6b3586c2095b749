//! Simulated agencies, for the demo and for tests and benchmarks.

mod city;
mod past;
mod server;
mod story;
mod traffic;

pub use city::{City, chance};
pub use server::{Condition, Simulated, serve};
pub use story::Story;
pub use traffic::text;
