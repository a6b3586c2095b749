//! How far a mismatch reaches: one corner of the network, or a different network altogether.

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{Explained, Mismatch};
use crate::model::share;
use crate::model::text::lossy;
use crate::realtime::wire::filled;
use crate::resolve::Mention;

fn stop_ids(mention: &Mention) -> impl Iterator<Item = Bytes> {
    let updated = mention.entity.stop_updates().flatten().filter_map(|update| update.stop_id);
    updated.chain(mention.position.and_then(|position| position.stop_id.clone())).filter(|id| !id.is_empty())
}

/// The distinct stops of the unknown trips, from a sample that is large enough to tell.
fn unknown_stops(case: &Mismatch) -> HashSet<Bytes> {
    case.unknown
        .iter()
        .step_by(case.unknown.len().div_ceil(500).max(1))
        .flat_map(|mention| stop_ids(mention))
        .collect()
}

/// Whether the feed describes some other network than the schedule does.
pub(super) fn is_foreign(case: &Mismatch) -> bool {
    let schedules = &case.resolver.schedules;
    let matched = case.mentions.iter().filter(|mention| mention.resolution.trip().is_some()).count();
    if matched > case.unknown.iter().filter(|mention| mention.serves_riders()).count() {
        return false;
    }
    let routes: HashSet<_> =
        case.unknown.iter().filter_map(|mention| filled(&mention.descriptor.route_id)).collect();
    let known_routes = routes.iter().filter(|id| schedules.iter().any(|it| it.route_ids.get(id).is_some()));
    let mut stops = unknown_stops(case);
    stops.retain(|_| schedules.iter().all(|schedule| !schedule.stop_ids.is_empty()));
    let known_stops = stops.iter().filter(|id| schedules.iter().any(|it| it.stop_ids.get(id).is_some()));
    match (share(known_routes.count(), routes.len()), share(known_stops.count(), stops.len())) {
        (None, None) => false,
        // Any two networks have a route 1, so stops that are all strange outweigh familiar routes.
        (_, Some(stops_known)) if stops_known < 0.05 && stops.len() >= 20 => true,
        (routes, stops) => routes.is_none_or(|known| known < 0.5) && stops.is_none_or(|known| known < 0.5),
    }
}

/// The unknown ids that keep to a few routes or stops, while the rest of the feed matches.
pub(super) fn confined<'a>(case: &Mismatch<'a>) -> Explained<'a> {
    let matched = || case.mentions.iter().filter_map(|mention| mention.resolution.trip());
    let route_of = |mention: &&'a Mention| filled(&mention.descriptor.route_id);
    let mut healthy: HashMap<&[u8], usize> = HashMap::default();
    for run in matched().unique_by(|run| run.key) {
        *healthy.entry(run.schedule.route_ids.name(run.route())).or_default() += 1;
    }
    let mut hit = case.unknown.iter().filter_map(route_of).counts();
    hit.retain(|route, unknown| *unknown >= healthy.get(route).copied().unwrap_or(0));
    let spared = healthy.keys().filter(|route| !hit.contains_key(*route)).count();

    let keeps_to_few_stops = || {
        let patterns = matched().filter_map(|run| Some((run.key.schedule, run.timetable()?)));
        let calls = patterns
            .unique_by(|(at, it)| (*at, it.pattern()))
            .flat_map(|(at, it)| it.calls.iter().map(move |call| (at, call.stop)));
        let stops = unknown_stops(case).len();
        case.unknown.len() > 1
            && stops > 0
            && stops * 5 <= calls.unique().count()
            && stops <= case.unknown.len()
    };
    let positions = case.unknown.iter().enumerate();
    if !hit.is_empty() && hit.len() <= spared {
        positions
            .filter(|(_, it)| route_of(it).is_some_and(|route| hit.contains_key(route)))
            .map(|(at, _)| (at, None))
            .collect()
    } else if keeps_to_few_stops() {
        positions.map(|(position, _)| (position, None)).collect()
    } else {
        Explained::new()
    }
}

/// Some ids that the feed should be sending now and is not.
pub(super) fn expected_ids(case: &Mismatch, count: usize) -> Vec<String> {
    let live: HashSet<_> = case.mentions.iter().filter_map(|mention| Some(mention.run()?.id())).collect();
    let mut ids = Vec::new();
    for schedule in &case.resolver.schedules {
        let days = schedule.days_at(case.now);
        let under_way = days.iter().flat_map(|day| day.under_way(case.now)).map(|run| run.trip);
        let any = schedule.trips().map(|(trip, _)| trip).filter(|_| schedule.timetable_gap().is_some());
        let missing =
            under_way.chain(any).map(|trip| schedule.trip_ids.name(trip)).filter(|id| !live.contains(id));
        ids.extend(missing.unique().take(count - ids.len()).map(|id| lossy(id).into_owned()));
    }
    ids
}
