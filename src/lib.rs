pub mod diagnose;
pub mod model;
pub mod realtime;
pub mod resolve;
pub mod rules;
pub mod schedule;
