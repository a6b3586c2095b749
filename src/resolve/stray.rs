//! What can be told of a trip that matches no run: whether it is live, and whose network it is on.

use std::sync::Arc;
use std::time::Duration;

use super::{Mention, dating};
use crate::model::Time;
use crate::realtime::posix_stamp;
use crate::realtime::wire::filled;
use crate::schedule::Schedule;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Footing {
    /// It calls at stops of ours.
    OurStops,
    /// Neither its route nor its stops are ours.
    Foreign,
    /// It is on a schedule that does not cover today, which is a fault of that schedule's.
    LapsedSchedule,
    Unclear,
}

/// Enough of a trip's stops to tell whose they are.
const STOPS_LOOKED_AT: usize = 4;
/// How far from its times a trip may be and still count as under way.
const LEEWAY: i64 = 30 * 60;

impl Mention<'_> {
    /// Its first and last predicted times, where it states any.
    fn predicted_span(&self) -> Option<(i64, i64)> {
        self.update?;
        let updates = self.entity.stop_updates().flatten();
        let mut times = updates.filter_map(|update| update.events().find_map(|event| event.posix_time()));
        let first = times.next()?;
        Some((first, times.last().unwrap_or(first)))
    }

    /// False for what is left of a finished trip, which costs riders nothing.
    pub fn is_live(&self, stale_after: Duration, now: Time) -> bool {
        let oldest = (now - stale_after).unix();
        posix_stamp(self.timestamp()).is_none_or(|stamp| stamp >= oldest)
            && self.predicted_span().is_none_or(|(_, last)| last >= oldest)
    }

    /// Whether the feed has it running now: by its predictions, or else by its trip's time of day.
    pub fn claims_to_be_under_way(&self, now: Time) -> bool {
        if let Some((first, last)) = self.predicted_span() {
            return first <= now.unix() + LEEWAY && last >= now.unix();
        }
        let span = self.resolution.trip().and_then(|run| run.span);
        [-86_400, 0, 86_400].into_iter().any(|shift| dating::distance(span, now.unix() + shift) <= LEEWAY)
    }

    pub fn footing(&self, schedules: &[Arc<Schedule>], now: Time) -> Footing {
        let updated = self.entity.stop_updates().flatten().filter_map(|update| update.stop_id);
        let named = updated.chain(self.position.and_then(|position| position.stop_id.clone()));
        let stops: Vec<_> = named.filter(|id| !id.is_empty()).take(STOPS_LOOKED_AT).collect();
        let route = filled(&self.descriptor.route_id);
        let has_route = |schedule: &Schedule| route.is_some_and(|id| schedule.route_ids.get(id).is_some());
        let has_stops = |schedule: &Schedule| {
            let known = stops.iter().filter(|id| schedule.stop_ids.get(id).is_some()).count();
            known > 0 && known * 2 >= stops.len()
        };
        let current = || schedules.iter().filter(|schedule| schedule.covers(now));
        if current().any(|schedule| has_stops(schedule)) {
            Footing::OurStops
        } else if current().any(|schedule| has_route(schedule) || schedule.stop_ids.is_empty()) {
            Footing::Unclear
        } else if schedules.iter().any(|schedule| has_route(schedule) || has_stops(schedule)) {
            Footing::LapsedSchedule
        } else if stops.is_empty() {
            Footing::Unclear
        } else {
            Footing::Foreign
        }
    }
}
