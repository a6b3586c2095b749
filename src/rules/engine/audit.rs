//! One trip looked at closely: its stop updates decoded and lined up with the schedule.

use super::SnapshotContext;
use crate::model::Time;
use crate::model::text::lossy;
use crate::realtime::wire::{StopTimeEvent, StopTimeUpdate, filled};
use crate::realtime::{Relationship, is_posix};
use crate::resolve::{Mention, Run};
use crate::schedule::{CallTimes, StopIx, Timetable};

pub struct Audit<'a> {
    mention: &'a Mention<'a>,
    /// The scheduled stops, where they are the ones that this update refers to.
    pub timetable: Option<Timetable<'a>>,
    pub visits: Vec<Visit>,
    pub malformed_visits: usize,
    pub keeps_headway: bool,
}

impl<'a> std::ops::Deref for Audit<'a> {
    type Target = Mention<'a>;
    fn deref(&self) -> &Mention<'a> {
        self.mention
    }
}

/// One stop update, with what the updates before it and the schedule say about it.
pub struct Visit {
    pub update: StopTimeUpdate,
    /// Its place among the trip's stop updates.
    pub position: usize,
    /// Its place in the timetable.
    pub call: Option<usize>,
    pub stop: StopMatch,
    /// The last predicted time at an earlier stop.
    pub earlier_time: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StopMatch {
    /// No stop id was given.
    Unnamed,
    /// The timetable's stop at this call, or another platform of its station.
    Scheduled,
    /// Some other stop.
    Other,
    Structure,
    Unknown,
}

impl<'a> Audit<'a> {
    /// Reuses the allocation of `visits`.
    pub(super) fn of(context: &SnapshotContext, mention: &'a Mention<'a>, mut visits: Vec<Visit>) -> Self {
        let run = mention.resolution.trip().filter(|_| context.schedule_gap.is_none());
        let follows_schedule =
            !mention.relationship.defines_stops() && mention.descriptor.modified_trip.is_none();
        let timetable = run.filter(|_| follows_schedule).and_then(Run::timetable);
        let (mut malformed_visits, mut next_call, mut earlier_time) = (0, 0, None);
        visits.clear();
        for update in mention.entity.stop_updates().filter(|_| mention.update.is_some()) {
            let Some(update) = update else {
                malformed_visits += 1;
                continue;
            };
            let (call, stop) = locate(context, run.zip(timetable), &update, next_call);
            next_call = call.map_or(next_call, |call| call + 1);
            let own_time =
                update.events().filter_map(StopTimeEvent::posix_time).last().filter(|_| update.is_served());
            visits.push(Visit { update, position: visits.len(), call, stop, earlier_time });
            earlier_time = own_time.or(earlier_time);
        }
        Self {
            mention,
            timetable,
            visits,
            malformed_visits,
            keeps_headway: run.is_some_and(Run::keeps_headway),
        }
    }

    pub fn before(&self, visit: &Visit) -> Option<&Visit> {
        self.visits.get(visit.position.checked_sub(1)?)
    }

    pub fn scheduled_times(&self, visit: &Visit) -> Option<CallTimes> {
        Some(self.timetable?.times(visit.call?))
    }

    /// A stop's time by the timetable, in Unix seconds.
    fn due(&self, visit: &Visit) -> Option<i64> {
        let times = self.scheduled_times(visit)?;
        let since_start = times.arrival.or(times.departure)? - self.timetable?.span()?.0;
        Some(self.run()?.span?.0 + i64::from(since_start))
    }

    /// The predicted time at a stop, whether it is given outright or as a delay.
    pub fn predicted(&self, visit: &Visit) -> Option<i64> {
        let events = || visit.update.events().filter(|_| visit.update.is_served());
        let by_delay = || Some(self.due(visit)? + i64::from(events().find_map(|event| event.delay)?));
        events().filter_map(StopTimeEvent::posix_time).last().or_else(by_delay)
    }

    /// The last moment that the update speaks of. A delay carries on to the end of the trip.
    pub fn horizon(&self) -> Option<i64> {
        let (visit, last) =
            self.visits.iter().rev().find_map(|visit| Some((visit, self.predicted(visit)?)))?;
        let is_absolute = visit.update.events().any(|event| event.posix_time().is_some());
        let remaining = || Some(self.run()?.span?.1 - self.due(visit)?);
        (self.relationship != Relationship::Canceled)
            .then(|| last + if is_absolute { 0 } else { remaining().unwrap_or(0) })
    }

    /// How late the trip is at its next stop.
    pub fn lateness(&self, now: Time) -> Option<i64> {
        let next =
            self.visits.iter().find(|visit| self.predicted(visit).is_some_and(|time| time >= now.unix()));
        let visit = next.or(self.visits.last()).filter(|_| !self.keeps_headway)?;
        let stated = visit.update.events().find_map(|event| event.delay).map(i64::from);
        stated.or_else(|| Some(self.predicted(visit)? - self.due(visit)?))
    }

    /// Names a stop update in an example, with the values that rules look at.
    pub fn label_visit(&self, visit: &Visit) -> String {
        let update = &visit.update;
        let mut label = self.label();
        label.extend(update.stop_sequence.map(|sequence| format!(", stop_sequence {sequence}")));
        label.extend(filled(&update.stop_id).map(|id| format!(", stop_id {}", lossy(id))));
        let scheduled =
            self.timetable.zip(visit.call).and_then(|(timetable, call)| timetable.calls[call].stop);
        if let Some((run, stop)) = self
            .resolution
            .trip()
            .zip(scheduled)
            .filter(|_| !matches!(visit.stop, StopMatch::Scheduled | StopMatch::Unnamed))
        {
            label += &format!(" (scheduled: {})", lossy(run.schedule.stop_ids.name(stop)));
        }
        if let Some(time) =
            update.events().filter_map(StopTimeEvent::stated_time).find(|time| !is_posix(*time))
        {
            let unit = if is_posix(time / 1000) { " (milliseconds)" } else { "" };
            label += &format!(", time {time}{unit}");
        }
        label
    }
}

/// Finds an update in the timetable: by sequence, or else by stop from `next_call` onward.
fn locate(
    context: &SnapshotContext,
    scheduled: Option<(&Run, Timetable)>,
    update: &StopTimeUpdate,
    next_call: usize,
) -> (Option<usize>, StopMatch) {
    let by_sequence =
        scheduled.zip(update.stop_sequence).and_then(|((_, it), sequence)| it.position_of(sequence));
    let Some(id) = filled(&update.stop_id) else { return (by_sequence, StopMatch::Unnamed) };
    let elsewhere = || match context.scheduled_stop(id) {
        Some(stop) if stop.is_structure => StopMatch::Structure,
        _ if context.knows_stop(id) => StopMatch::Other,
        _ => StopMatch::Unknown,
    };
    let Some((run, timetable)) = scheduled else { return (None, elsewhere()) };
    let stop_at = |call: usize| timetable.calls.get(call).and_then(|call| call.stop);
    let likely = if update.stop_sequence.is_some() { by_sequence } else { Some(next_call) };
    let (call, stop): (_, Option<StopIx>) = match likely.and_then(stop_at) {
        Some(stop) if run.schedule.stop_ids.name(stop) == id => (likely, Some(stop)),
        _ => {
            let stop = run.schedule.stop_ids.get(id);
            let is_here =
                |call: &usize| stop.zip(stop_at(*call)).is_some_and(|(a, b)| run.schedule.same_place(a, b));
            let call = match update.stop_sequence {
                Some(_) => by_sequence,
                None => (next_call..timetable.calls.len()).chain(0..next_call).find(is_here),
            };
            (call, stop.filter(|_| call.as_ref().is_some_and(is_here)))
        }
    };
    match stop {
        Some(stop) if run.schedule.stop(stop).is_structure => (call, StopMatch::Structure),
        Some(_) => (call, StopMatch::Scheduled),
        None => (call, elsewhere()),
    }
}
