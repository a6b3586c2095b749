//! An agency's accuracy, for a terminal.

use itertools::Itertools;

use super::style;
use crate::measure::accuracy::AccuracyReport;
use crate::model::share;
use crate::model::text::{counted, percent, thousands};

const LISTED: usize = 5;

pub(super) fn lines(report: &AccuracyReport) -> Vec<String> {
    let heading = style::bold(format!("Accuracy of {}", report.agency));
    let mut lines = Vec::new();
    match report.score {
        Some(score) => {
            let (predictions, runs) =
                (counted(report.predictions as usize, "prediction"), counted(report.runs as usize, "run"));
            lines.push(format!("\n{heading}: {}, from {predictions} on {runs}", style::bold(percent(score))));
            lines.extend(details(report));
        }
        None => {
            lines.push(format!("\n{heading} cannot be measured: {}", report.not_measured.unwrap_or_default()))
        }
    }
    if let Some(unobserved) = report.unobserved {
        lines.push(format!("  No arrival was seen for {} of predictions", percent(unobserved)));
    }
    if let Some(ghosts) = report.ghost_runs.as_ref().filter(|ghosts| ghosts.of > 0) {
        let more = if ghosts.count > LISTED as i64 { ", …" } else { "" };
        let ids = if ghosts.count > 0 {
            format!(" ({}{more})", ghosts.trip_ids.iter().take(LISTED).join(", "))
        } else {
            String::new()
        };
        lines.push(format!(
            "  Ghost runs, predicted and never seen: {} of {}{ids}",
            ghosts.count,
            thousands(ghosts.of as u64)
        ));
    }
    if let Some(self_score) = report.self_score {
        lines.push(format!(
            "  Against its own last predictions: {}. That shows steadiness, not accuracy",
            percent(self_score)
        ));
    }
    lines
}

fn details(report: &AccuracyReport) -> Vec<String> {
    let mut lines = vec![style::dim("  Before arrival  Accurate  Vehicles came  Spread")];
    for bucket in &report.buckets {
        let accurate = percent(share(bucket.accurate, bucket.predictions).unwrap_or(0.0));
        let (minutes, came, spread) =
            (bucket.minutes(), bucket.vehicles_came(), bucket.spread_seconds.unwrap_or(0.0));
        lines.push(format!("  {minutes:14}  {accurate:>8}  {came:>13}  {spread:>4} s"));
    }
    let routes = report
        .routes
        .iter()
        .filter_map(|route| Some(format!("{} {}", route.id, percent(route.score?))))
        .collect_vec();
    if routes.len() > 1 {
        lines.push(format!("  Worst routes: {}", routes.iter().take(LISTED).join(", ")));
    }
    let hours = report
        .hours
        .iter()
        .filter_map(|hour| Some(format!("{:02}:00 {}", hour.hour, percent(hour.score?))))
        .collect_vec();
    if hours.len() > 1 {
        lines.push(format!("  By hour: {}", hours.join(", ")));
    }
    lines
}
