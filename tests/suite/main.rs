//! Every test that goes through the library's or the binary's front door. One crate, so that it links once.
//!
//! The ignored ones need something beyond Rust, or a release build; .ci/run provides that and runs them.

mod support;

mod accuracy;
mod arrivals;
mod blame;
mod bounds;
mod browser;
mod chaos;
mod check;
mod collapse;
mod configuration;
mod corpus;
mod dashboard;
mod day_one;
mod delivery;
mod diagnosis;
mod durations;
mod emptiness;
mod fetching;
mod freshness;
mod harm;
mod import;
mod incidents;
mod inspector;
mod limits;
mod mail;
mod matching;
mod messages;
mod odd_servers;
mod on_call;
mod oracle;
mod outages;
mod own_failures;
mod paging;
mod project;
mod properties;
mod released_formats;
mod replay;
mod reporting;
mod robot;
mod rules;
mod schedule_files;
mod schedule_versions;
mod scorecard_rules;
mod scorecards;
mod secrets;
mod sharing;
mod simulation;
mod standby;
mod starting;
mod store;
mod tls;
