//! The `targets` setting.

use itertools::Itertools;

use super::Reader;
use super::file::{Targets, Text};
use super::values::{parse_count, parse_duration, parse_share};
use crate::model::text::nearest;
use crate::model::{Metric, Target, Unit};

fn parse_named(text: &str) -> Result<Vec<Target>, String> {
    match text.to_lowercase().as_str() {
        "best-practices" => Ok(Target::USUAL.into()),
        "california" => Ok([Target::USUAL, Target::CALIFORNIA].concat()),
        _ => Err("expected best-practices, california, or a map such as { uptime: 99.5% }".to_owned()),
    }
}

fn parse_target(name: &str, limit: &str) -> Result<Target, String> {
    let names = Metric::ALL.map(|metric| metric.to_string());
    let Some(position) = names.iter().position(|known| known == name) else {
        return Err(match nearest(name, names.iter().map(String::as_str)) {
            Some(near) => format!("no figure is called `{name}`; did you mean `{near}`?"),
            None => format!("no figure is called `{name}`; use one of: {}", names.join(", ")),
        });
    };
    let metric = Metric::ALL[position];
    let limit = match (metric.unit(), parse_count(limit)) {
        (Unit::Share, _) if limit.trim_end_matches('%').trim().parse() == Ok(0.0) => 0.0,
        // 99.9% is not quite 0.999 in binary.
        (Unit::Share, _) => (parse_share(limit)? * 1e9).round() / 1e9,
        (Unit::Seconds | Unit::Count, Some(number)) => number as f64,
        (Unit::Seconds, None) => parse_duration(limit)?.as_secs_f64(),
        (Unit::Count, None) => return Err("expected a whole number".to_owned()),
    };
    Ok(Target { metric, limit })
}

impl Reader<'_> {
    pub(super) fn targets(&mut self, targets: &Option<Targets>) -> Option<Vec<Target>> {
        match targets.as_ref()? {
            Targets::Named(name) => self.parse(&Some(name.clone()), parse_named),
            Targets::Limits(limits) => {
                let target = |(name, limit): (&String, &Text)| {
                    self.parse(&Some(limit.clone()), |limit| parse_target(name, limit))
                };
                Some(limits.iter().filter_map(target).sorted_by_key(|target| target.metric).collect())
            }
        }
    }
}
