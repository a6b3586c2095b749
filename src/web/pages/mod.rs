//! The dashboard. Each page fills a view, which its template reads.

mod accuracy;
pub mod agency;
mod chart;
mod feed;
pub mod incident;
pub mod inspector;
pub mod outage;
pub mod overview;
pub mod review;
pub mod scorecard;
pub mod scorecards;
pub mod views;
