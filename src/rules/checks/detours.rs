//! Realtime shapes and stops, and the trip modifications that use them.

use super::*;
use crate::model::fingerprint;
use crate::model::geo::Point;
use crate::realtime::wire::{Modification, StopSelector, TripModifications};
use crate::schedule::{add_days, parse_date};

/// How many points an encoded polyline has, if it is one. A number ends at a character below `_`.
fn polyline_points(encoded: &[u8]) -> Option<usize> {
    let numbers = encoded.iter().filter(|byte| **byte < b'_').count();
    let is_whole = encoded.iter().all(|byte| (b'?'..=b'~').contains(byte))
        && *encoded.last()? < b'_'
        && numbers % 2 == 0;
    is_whole.then_some(numbers / 2)
}

pub static BAD_SHAPE: Rule = Rule {
    name: "bad-shape",
    codes: &["S037", "S038", "S039", "S040"],
    fault: "the realtime shape is not usable",
    about: "A Shape needs an id that shapes.txt does not have, and an encoded polyline of at least two points.",
    fix: "Send the trip's whole path under a new shape_id.",
    checks: &[Check::Entity(|context, entity| {
        let shape = entity.shape.as_ref()?;
        first_of([
            (filled(&shape.shape_id).is_none(), "no shape_id"),
            (
                filled(&shape.shape_id).is_some_and(|id| context.is_scheduled_shape(id)),
                "the schedule has that shape_id",
            ),
            (
                filled(&shape.encoded_polyline).and_then(polyline_points) < Some(2),
                "no polyline of two points or more",
            ),
        ])
    })],
    ..ERROR
};

pub static BAD_REALTIME_STOP: Rule = Rule {
    name: "bad-realtime-stop",
    fault: "the realtime stop is not usable",
    about: "A Stop needs a name, coordinates, and an id that stops.txt does not have.",
    fix: "Fill in the field named.",
    checks: &[Check::Entity(|context, entity| {
        let stop = entity.stop.as_ref()?;
        first_of([
            (filled(&stop.stop_id).is_none(), "no stop_id"),
            (
                filled(&stop.stop_id).is_some_and(|id| context.scheduled_stop(id).is_some()),
                "the schedule has that stop_id",
            ),
            (stop.stop_name.as_ref().is_none_or(|name| name.translation.is_empty()), "no stop_name"),
            (
                stop.stop_lat.zip(stop.stop_lon).and_then(|(lat, lon)| Point::new(lat, lon)).is_none(),
                "no valid coordinates",
            ),
        ])
    })],
    ..ERROR
};

fn selectors(modification: &Modification) -> impl Iterator<Item = &StopSelector> {
    modification.start_stop_selector.iter().chain(&modification.end_stop_selector)
}

fn selected_trips(modifications: &TripModifications) -> impl Iterator<Item = &[u8]> {
    modifications.selected_trips.iter().flat_map(|it| &it.trip_ids).map(|id| id.as_ref())
}

pub static BAD_MODIFICATION: Rule = Rule {
    name: "bad-modification",
    codes: &["S041", "S042", "S045", "S048", "S050"],
    fault: "the trip modifications are not usable",
    about: "They must select trips that are not already replaced, give valid dates, say where each change starts, and \
            have travel times that rise. Apps show the trip without its detour otherwise.",
    fix: "Correct the field named.",
    checks: &[Check::Entity(|context, entity| {
        let it = entity.trip_modifications.as_ref()?;
        let any = |faulty: fn(&Modification) -> bool| it.modifications.iter().any(faulty);
        first_of([
            (selected_trips(it).next().is_none(), "no trip is selected"),
            (
                !it.start_times.is_empty() && selected_trips(it).count() > 1,
                "start_times with more than one trip",
            ),
            (
                it.service_dates.is_empty() || it.service_dates.iter().any(|date| parse_date(date).is_none()),
                "service_dates are missing or not YYYYMMDD",
            ),
            (
                it.modifications.is_empty() || any(|it| it.start_stop_selector.is_none()),
                "no start_stop_selector",
            ),
            (
                any(|it| selectors(it).any(|it| it.stop_sequence.is_none() && filled(&it.stop_id).is_none())),
                "a stop selector is empty",
            ),
            (
                any(|it| !it.replacement_stops.iter().filter_map(|it| it.travel_time_to_stop).is_sorted()),
                "travel times go backwards",
            ),
            (
                selected_trips(it)
                    .any(|id| context.gist().any(|gist| gist.replaced.contains(&fingerprint(id)))),
                "a selected trip is also a REPLACEMENT",
            ),
        ])
    })],
    ..ERROR
};

pub static MODIFICATION_NAMES_UNKNOWN: Rule = Rule {
    name: "modification-names-unknown",
    codes: &["S043", "S046", "S047"],
    fault: "the trip modifications name something that is not there",
    about: "A selected trip or stop is defined nowhere, or a replacement stop is a station.",
    fix: "Use ids from the schedule, or from Stop entities.",
    needs: &[Need::Stops],
    checks: &[Check::Entity(|context, entity| {
        let it = entity.trip_modifications.as_ref()?;
        let replacements = || {
            it.modifications
                .iter()
                .flat_map(|it| &it.replacement_stops)
                .map(|it| filled(&it.stop_id).unwrap_or_default())
        };
        let selected = it.modifications.iter().flat_map(selectors).filter_map(|it| filled(&it.stop_id));
        let stop = (selected.chain(replacements()).find(|id| !context.knows_stop(id))).or_else(|| {
            replacements().find(|id| context.scheduled_stop(id).is_some_and(|stop| stop.is_structure))
        });
        let trip = || selected_trips(it).find(|id| !context.knows_trip(id));
        stop.map(|id| format!("stop {}", quoted(id)))
            .or_else(|| trip().map(|id| format!("trip {}", quoted(id))))
    })],
    ..ERROR
};

pub static MODIFICATION_FAR_AHEAD: Rule = Rule {
    name: "modification-far-ahead",
    codes: &["S049"],
    fault: "a detour is sent more than a week ahead",
    about: "Realtime is for the coming week. Later changes belong in the schedule.",
    fix: "List only the dates of the next 7 days.",
    needs: &[Need::Clock],
    checks: &[Check::Entity(|context, entity| {
        let dates =
            entity.trip_modifications.as_ref()?.service_dates.iter().filter_map(|date| parse_date(date));
        // The eighth day allows for the agency's time zone.
        let horizon = add_days(context.now().date_in(&jiff::tz::TimeZone::UTC), 8);
        dates.max().filter(|date| *date > horizon).map(|date| date.to_string())
    })],
    ..WARNING
};

pub static MODIFIED_TRIP_MIXED: Rule = Rule {
    name: "modified-trip-mixed",
    codes: &["S023"],
    fault: "the descriptor has both modified_trip and plain fields",
    about: "Consumers that do not know trip modifications may apply the detour's stops to the ordinary trip.",
    fix: "With modified_trip, leave the other fields empty, and send a second, plain update for the trip.",
    checks: &[Check::Trip(|_, trip| {
        let it = trip.descriptor;
        let has_plain = || {
            it.direction_id.is_some()
                || [&it.trip_id, &it.route_id, &it.start_time, &it.start_date]
                    .into_iter()
                    .any(|it| filled(it).is_some())
        };
        flag(it.modified_trip.is_some() && has_plain())
    })],
    ..WARNING
};
