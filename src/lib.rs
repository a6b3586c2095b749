//! feedwatch watches GTFS-Realtime feeds, and tells transit agencies when riders lose realtime.
//!
//! The library exists for the binary, its tests and its benchmarks; it is not a stable interface.

// Each module imports only from those before it. tests/project holds that true.
pub mod model;

pub mod schedule;

pub mod realtime;

pub mod resolve;

pub mod diagnose;

pub mod measure;

pub mod rules;

pub mod watch;

pub mod inspect;

pub mod config;

pub mod notify;

pub mod render;

pub mod fetch;

pub mod deliver;

pub mod store;

pub mod check;

pub mod replay;

pub mod robot;

pub mod web;

pub mod catalog;

pub mod demo;

pub mod cli;
