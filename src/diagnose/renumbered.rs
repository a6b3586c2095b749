//! Finding the run that an unknown id stands for, from everything but the id.

use foldhash::{HashMap, HashSet};

use super::{Explained, Mismatch};
use crate::realtime::wire::filled;
use crate::resolve::{Mention, RunKey};
use crate::schedule::{Schedule, StopIx};

pub(super) fn explain<'a>(case: &Mismatch<'a>) -> Explained<'a> {
    // A run that the feed also reports under its right id is not the one.
    let mut taken: HashSet<RunKey> =
        case.mentions.iter().filter_map(|mention| Some(mention.run()?.key)).collect();
    let clock = case.resolver.clock(case.now);
    let mut counterparts: Vec<Option<&[u8]>> = Vec::new();
    for mention in case.unknown {
        let resolution = case.resolver.resolve_by_start(mention.descriptor, &clock);
        counterparts.push(resolution.run().filter(|run| taken.insert(run.key)).map(|run| run.id()));
    }
    for (at, schedule) in case.resolver.schedules.iter().enumerate() {
        if schedule.timetable_gap().is_none() && counterparts.contains(&None) {
            by_stops_and_times(case, schedule, at, &mut taken, &mut counterparts);
        }
    }
    counterparts.into_iter().enumerate().filter(|(_, id)| id.is_some()).collect()
}

/// Where and when an update says that its run is due.
struct Sighting {
    position: usize,
    due: i64,
    tolerance: i64,
    last_stop: Option<StopIx>,
}

fn sighting(mention: &Mention, position: usize, schedule: &Schedule) -> Option<(StopIx, Sighting)> {
    let stop_of =
        |update: &crate::realtime::wire::StopTimeUpdate| schedule.stop_ids.get(filled(&update.stop_id)?);
    let mut updates = mention.entity.stop_updates().flatten();
    let (stop, time, delay) = updates.find_map(|update| {
        let (time, delay) = update.events().find_map(|event| Some((event.posix_time()?, event.delay)))?;
        Some((stop_of(&update)?, time, delay))
    })?;
    let last_stop = updates.last().and_then(|update| stop_of(&update));
    let tolerance = if delay.is_some() { 60 } else { 240 };
    Some((stop, Sighting { position, due: time - i64::from(delay.unwrap_or(0)), tolerance, last_stop }))
}

fn by_stops_and_times<'a>(
    case: &Mismatch,
    schedule: &'a Schedule,
    at: usize,
    taken: &mut HashSet<RunKey>,
    counterparts: &mut [Option<&'a [u8]>],
) {
    let mut sightings: HashMap<StopIx, Vec<Sighting>> = HashMap::default();
    for (position, mention) in
        case.unknown.iter().enumerate().filter(|(position, _)| counterparts[*position].is_none())
    {
        if let Some((stop, sighting)) = sighting(mention, position, schedule) {
            sightings.entry(stop).or_default().push(sighting);
        }
    }
    // A crowd at one stop identifies nothing, and would make the search quadratic.
    sightings.retain(|_, crowd| crowd.len() <= 200);
    let mut fits = Vec::new();
    for day in schedule.days_at(case.now).iter().filter(|_| !sightings.is_empty()) {
        let clock = case.now.unix() - day.origin;
        for run in day
            .runs
            .iter()
            .filter(|run| i64::from(run.start) < clock + 7200 && clock < i64::from(run.end) + 3600)
        {
            let Some((timetable, (first, _))) =
                schedule.timetable(run.trip).and_then(|it| Some((it, it.span()?)))
            else {
                continue;
            };
            let key = RunKey { schedule: at, trip: run.trip, date: day.date, start: None };
            for (call, here) in
                timetable.calls.iter().enumerate().filter_map(|(n, it)| Some((n, sightings.get(&it.stop?)?)))
            {
                let times = timetable.times(call);
                let Some(time) = times.arrival.or(times.departure) else { continue };
                let scheduled = day.origin + i64::from(time - first + run.start);
                let goes_on = |last| timetable.calls[call..].iter().any(|call| call.stop == Some(last));
                let near = here.iter().filter(|it| {
                    (it.due - scheduled).abs() <= it.tolerance && it.last_stop.is_none_or(goes_on)
                });
                fits.extend(near.map(|it| ((it.due - scheduled).abs(), it.position, key)));
            }
        }
    }
    fits.sort_unstable();
    for (_, position, key) in fits {
        if counterparts[position].is_none() && taken.insert(key) {
            counterparts[position] = Some(schedule.trip_ids.name(key.trip));
        }
    }
}
