//! Whether an agency is in service.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::civil::Date;

use crate::model::{Time, fingerprint};
use crate::schedule::{Schedule, ServiceDay, add_days};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Service {
    pub in_service: bool,
    /// Fewer runs than the minimum are under way, which for a small agency is still a good part of all that it has.
    pub is_thin: bool,
    /// The fewest runs on which a verdict can rest.
    pub minimum: usize,
}

/// Each day's peak on the routes that count. Replace it when the schedules change.
#[derive(Default)]
pub struct Peaks {
    /// The fingerprint of which routes count.
    about: u64,
    by_day: BTreeMap<(Date, usize), usize>,
    minimum: Option<(Date, usize)>,
}

/// For each schedule, whether each of its routes counts.
type Counted = [Vec<bool>];

impl Peaks {
    /// `settled` expected runs are well under way on the routes that `count`. `most` is the configured minimum.
    pub fn service(
        &mut self,
        schedules: &[Arc<Schedule>],
        counts: impl Fn(&[u8]) -> bool,
        settled: usize,
        most: usize,
        now: Time,
    ) -> Service {
        let routes_of =
            |schedule: &Arc<Schedule>| schedule.route_ids.iter().map(|(_, id)| counts(id)).collect();
        let counted: Vec<Vec<bool>> = schedules.iter().map(routes_of).collect();
        let about = fingerprint(&counted);
        if self.about != about || self.by_day.len() > 64 {
            *self = Self { about, ..Self::default() };
        }
        let mut peak = 0;
        for (at, schedule) in schedules.iter().enumerate() {
            let days = schedule.days_at(now);
            let running = days.iter().filter(|day| day.under_way(now).next().is_some());
            peak += running.map(|day| self.peak(schedule, at, day, &counted)).max().unwrap_or(0);
        }
        let minimum = self.minimum(schedules, &counted, most, now);
        Service {
            in_service: settled >= minimum.max(1) && settled * 10 >= peak,
            is_thin: (1..minimum).contains(&settled) && settled * 4 >= peak,
            minimum,
        }
    }

    fn peak(&mut self, schedule: &Schedule, at: usize, day: &ServiceDay, counted: &Counted) -> usize {
        let measure = || schedule.peak(day, |route| counted[at][route.index()]);
        *self.by_day.entry((day.date, at)).or_insert_with(measure)
    }

    /// Looks a week ahead, so that a thin Sunday does not lower the bar.
    fn minimum(&mut self, schedules: &[Arc<Schedule>], counted: &Counted, most: usize, now: Time) -> usize {
        let Some(today) = schedules.first().map(|schedule| schedule.today(now)) else { return most };
        if let Some((_, minimum)) = self.minimum.filter(|(date, _)| *date == today) {
            return minimum;
        }
        let mut highest = 0;
        for date in (0..7).map(|offset| add_days(today, offset)) {
            let mut peak = 0;
            for (at, schedule) in schedules.iter().enumerate() {
                let at_hand = schedule.days_at(now).into_iter().find(|day| day.date == date);
                let day = at_hand.unwrap_or_else(|| Arc::new(schedule.service_day(date)));
                peak += self.peak(schedule, at, &day, counted);
            }
            highest = highest.max(peak);
            if highest >= most {
                break;
            }
        }
        let minimum = if highest == 0 { most } else { highest.min(most) };
        self.minimum = Some((today, minimum));
        minimum
    }
}
