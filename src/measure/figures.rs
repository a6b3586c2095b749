//! What is kept of one feed for each of its agency's own days. All of it can be added up.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::{Ages, Totals};
use crate::model::{Reason, RuleId};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    pub totals: Totals,
    /// The watched time, divided by the number of feeds of this kind that the agency then had.
    pub portion_ms: i64,
    /// The time for which runs could be counted.
    pub counted_ms: i64,
    /// The milliseconds of every run that was not served, in the order of [`Reason::ALL`].
    pub lost_ms: [i64; Reason::ALL.len()],
    pub ages: Ages,
}

impl Figures {
    /// The store's columns, in the order of [`Self::values_mut`].
    pub fn columns() -> Vec<String> {
        let plain = Totals::FIELDS.into_iter().chain(["portion_ms", "counted_ms"]).map(str::to_owned);
        let lost = Reason::ALL.map(|reason| format!("lost_{}_ms", reason.to_string().replace('-', "_")));
        plain.chain(lost).chain(Ages::columns()).collect()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut i64> {
        let Self { totals, portion_ms, counted_ms, lost_ms, ages } = self;
        totals
            .values_mut()
            .into_iter()
            .chain([portion_ms, counted_ms])
            .chain(lost_ms)
            .chain(ages.values_mut())
    }

    /// The share of expected run time in which riders had usable realtime. The runs of some feeds can only be
    /// counted while they fail, or at the odd poll, which must not pass for the whole.
    pub fn delivered(&self) -> Option<f64> {
        let judged_ms = self.totals.up_ms + self.totals.down_ms;
        let least_ms = if self.totals.served_ms > 0 { judged_ms / 20 } else { judged_ms / 2 };
        if self.counted_ms >= least_ms { self.totals.delivered() } else { None }
    }
}

impl AddAssign for Figures {
    fn add_assign(&mut self, mut other: Self) {
        for (sum, value) in self.values_mut().zip(other.values_mut()) {
            *sum = sum.saturating_add(*value);
        }
    }
}

impl std::iter::Sum for Figures {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|figures| sum += figures);
        sum
    }
}

/// A feed's time by route and by rule.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Breakdown {
    /// By route id.
    pub routes: BTreeMap<String, RouteTime>,
    pub rules: BTreeMap<RuleId, RuleTime>,
}

/// The milliseconds of every run added up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RouteTime {
    /// What riders call it; empty if that was not kept.
    pub name: String,
    pub expected_ms: i64,
    pub served_ms: i64,
}

/// For how long a rule had a finding, and a critical one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RuleTime {
    pub found_ms: i64,
    pub critical_ms: i64,
}

impl AddAssign<&Self> for Breakdown {
    fn add_assign(&mut self, other: &Self) {
        for (id, time) in &other.routes {
            let sum = self.routes.entry(id.clone()).or_default();
            if !time.name.is_empty() {
                sum.name.clone_from(&time.name);
            }
            sum.expected_ms += time.expected_ms;
            sum.served_ms += time.served_ms;
        }
        for (rule, time) in &other.rules {
            let sum = self.rules.entry(rule.clone()).or_default();
            sum.found_ms += time.found_ms;
            sum.critical_ms += time.critical_ms;
        }
    }
}
