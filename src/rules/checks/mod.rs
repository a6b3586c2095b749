//! The rules, a file for each family, and the list that registers them.

/// A check of one stop update. The loop is compiled into each, which saves millions of indirect calls.
macro_rules! each_stop {
    ($is_faulty:expr $(,)?) => {
        Check::Stop(|trip, visits| {
            let is_faulty: fn(&Audit, &Visit) -> bool = $is_faulty;
            visits.iter().position(|visit| is_faulty(trip, visit))
        })
    };
}

mod alerts;
mod descriptors;
mod detours;
mod extra_trips;
mod fetching;
mod frequencies;
mod freshness;
mod matching;
mod message;
mod misleading;
mod movement;
mod pairing;
mod positions;
mod predictions;
pub(super) mod schedule;
mod stops;

// What nearly every family needs.
use itertools::Itertools;

use super::{
    Audit, CRITICAL, Check, Dependence, ERROR, Flaw, Need, PollContext, Rule, Scope, SnapshotContext,
    Verdict, Visit, WARNING, first_of, flag,
};
use crate::model::text::{lossy, seconds};
use crate::model::{Blame, FeedKind, Finding, FindingKind, Loss, RouteRef, Severity, share};
use crate::realtime::wire::filled;
use crate::resolve::Mention;

/// The rules that other modules refer to.
pub mod named {
    pub use super::fetching::{ACCESS_DENIED, UNRELIABLE};
    pub use super::freshness::{EMPTY, STALE, STALE_ENTITIES};
    pub use super::matching::UNKNOWN_TRIP;
    pub use super::schedule::{SCHEDULE_EXPIRING, SCHEDULE_IDS_CHANGING, SCHEDULE_NOT_CURRENT};
}

/// Where the runs lost do not tell, the root cause among critical findings is the one whose rule comes first here.
pub static FAMILIES: &[(&str, &[&Rule])] = &[
    (
        "Fetching",
        &[
            &fetching::OUR_CLOCK,
            &fetching::UNREACHABLE,
            &fetching::ACCESS_DENIED,
            &fetching::RATE_LIMITED,
            &fetching::UNPARSABLE,
            &fetching::NOT_FETCHED,
            &fetching::SLOW_RESPONSE,
            &fetching::UNRELIABLE,
        ],
    ),
    (
        "The schedule",
        &[
            &schedule::SCHEDULE_UNAVAILABLE,
            &schedule::SCHEDULE_WITHOUT_SERVICE,
            &schedule::SCHEDULE_EXPIRED,
            &schedule::SCHEDULE_NOT_STARTED,
            &schedule::SCHEDULE_EXPIRING,
            &schedule::SCHEDULE_NOT_CURRENT,
            &schedule::SCHEDULE_IDS_CHANGING,
            &schedule::SCHEDULE_INCOMPLETE,
            &schedule::SCHEDULE_UNREADABLE_ROWS,
            &schedule::SCHEDULE_IRREGULAR,
        ],
    ),
    (
        "Freshness and clocks",
        &[
            &freshness::STALE,
            &freshness::EMPTY,
            &freshness::STALE_ENTITIES,
            &freshness::NOT_POSIX_TIME,
            &freshness::OLD_HEADER,
            &freshness::OLD_POSITION,
            &freshness::FUTURE_TIMESTAMP,
            &freshness::ENTITY_NEWER_THAN_HEADER,
            &freshness::CONTENT_CHANGED_SAME_TIMESTAMP,
            &freshness::TIMESTAMP_WENT_BACK,
            &freshness::SLOW_REFRESH,
        ],
    ),
    (
        "Matching the schedule",
        &[
            &matching::UNKNOWN_TRIP,
            &matching::TRIP_NOT_RUNNING,
            &matching::UNKNOWN_STOP,
            &matching::LOW_COVERAGE,
        ],
    ),
    (
        "Misleading predictions",
        &[
            &misleading::OUT_BY_HOURS,
            &misleading::CANCELLED_BUT_RUNNING,
            &misleading::TIMETABLE_ONLY,
            &misleading::INACCURATE,
        ],
    ),
    (
        "The message",
        &[
            &message::UNKNOWN_VERSION,
            &message::OLD_VERSION,
            &message::HEADER_TIMESTAMP_MISSING,
            &message::TIMESTAMP_MISSING,
            &message::INCREMENTALITY_MISSING,
            &message::DIFFERENTIAL_FEED,
            &message::DELETED_IN_FULL_DATASET,
            &message::MALFORMED_ENTITY,
            &message::HEADER_MISSING,
            &message::REQUIRED_FIELD_MISSING,
            &message::INVALID_UTF8,
            &message::ENTITY_PAYLOAD_COUNT,
            &message::DUPLICATE_ENTITY_ID,
            &message::UNKNOWN_RELATIONSHIP,
        ],
    ),
    (
        "Trip descriptors",
        &[
            &descriptors::UNKNOWN_ROUTE,
            &descriptors::ROUTE_MISMATCH,
            &descriptors::DIRECTION_MISMATCH,
            &descriptors::BAD_START_TIME,
            &descriptors::BAD_START_DATE,
            &descriptors::START_TIME_MISMATCH,
            &descriptors::START_DATE_NOT_SERVICE_DATE,
            &descriptors::TRIP_ID_MISSING,
            &descriptors::TRIP_UNIDENTIFIED,
            &descriptors::TRIP_AMBIGUOUS,
            &descriptors::DUPLICATE_TRIP_UPDATE,
            &descriptors::RELATIONSHIP_UNSTATED,
            &descriptors::VEHICLE_ID_MISSING,
        ],
    ),
    (
        "Frequencies",
        &[
            &frequencies::HEADWAY_TRIP_UNDATED,
            &frequencies::HEADWAY_TRIP_SCHEDULED,
            &frequencies::UNSCHEDULED_MISUSED,
            &frequencies::START_OFF_HEADWAY,
            &frequencies::HEADWAY_TRIP_WITHOUT_VEHICLE,
            &frequencies::DELAY_ON_HEADWAY_TRIP,
            &frequencies::HEADWAY_START_SHIFTED,
        ],
    ),
    (
        "Extra and cancelled trips",
        &[
            &extra_trips::EXTRA_TRIP_ID_TAKEN,
            &extra_trips::ADDED_IS_DEPRECATED,
            &extra_trips::NEW_TRIP_INCOMPLETE,
            &extra_trips::NEW_TRIP_UNDESCRIBED,
            &extra_trips::TRIP_PROPERTIES_MISUSED,
            &extra_trips::DUPLICATE_WITHOUT_UPDATE,
            &extra_trips::UNKNOWN_SHAPE,
            &extra_trips::ALL_STOPS_SKIPPED,
            &extra_trips::CANCELLATION_WITHOUT_ALERT,
        ],
    ),
    (
        "Stops",
        &[
            &stops::NO_STOP_UPDATES,
            &stops::STOP_UNIDENTIFIED,
            &stops::STOPS_OUT_OF_ORDER,
            &stops::REPEATED_SEQUENCE,
            &stops::REPEATED_STOP,
            &stops::LOOP_WITHOUT_SEQUENCE,
            &stops::UNKNOWN_SEQUENCE,
            &stops::STOP_SEQUENCE_MISMATCH,
            &stops::STOP_NOT_ON_TRIP,
            &stops::STOP_IS_STATION,
            &stops::BAD_STOP_ASSIGNMENT,
            &stops::IDLESS_UPDATE_INCOMPLETE,
        ],
    ),
    (
        "Predictions",
        &[
            &predictions::TIMES_GO_BACKWARDS,
            &predictions::TIMES_EQUAL,
            &predictions::DEPARTURE_BEFORE_ARRIVAL,
            &predictions::NO_DATA_WITH_PREDICTION,
            &predictions::STOP_WITHOUT_PREDICTION,
            &predictions::EVENT_WITHOUT_TIME,
            &predictions::DELAY_WITHOUT_SCHEDULED_TIME,
            &predictions::DWELL_WITH_ONE_TIME,
            &predictions::SCHEDULED_TIME_FORBIDDEN,
            &predictions::NO_FUTURE_PREDICTION,
        ],
    ),
    (
        "Positions",
        &[
            &positions::BAD_COORDINATES,
            &positions::BAD_BEARING,
            &positions::IMPLAUSIBLE_SPEED,
            &positions::OUTSIDE_SERVICE_AREA,
            &positions::OFF_SHAPE,
            &positions::DUPLICATE_VEHICLE_ID,
            &positions::BAD_CARRIAGES,
        ],
    ),
    (
        "Across polls",
        &[
            &movement::VEHICLE_MOVED_BACKWARDS,
            &movement::VEHICLE_JUMPED,
            &movement::POSITIONS_FROZEN,
            &movement::UNSTABLE_IDS,
        ],
    ),
    (
        "Across feeds",
        &[
            &pairing::PAIRING_MISMATCH,
            &pairing::MISSING_FROM_OTHER_FEED,
            &pairing::PREDICTION_CONTRADICTS_POSITION,
            &pairing::VEHICLE_ON_TWO_TRIPS,
        ],
    ),
    (
        "Alerts",
        &[
            &alerts::ALERT_WITHOUT_SELECTOR,
            &alerts::SELECTOR_EMPTY,
            &alerts::SELECTOR_TRIP_UNKNOWN,
            &alerts::SELECTOR_TRIP_OFF_ROUTE,
            &alerts::SELECTOR_ROUTES_DIFFER,
            &alerts::UNKNOWN_AGENCY,
            &alerts::ALERT_INCOMPLETE,
            &alerts::DESCRIPTION_ADDS_NOTHING,
            &alerts::BAD_TRANSLATIONS,
            &alerts::BAD_IMAGE,
            &alerts::ALERT_LISTS_WHOLE_ROUTE,
        ],
    ),
    (
        "Detours",
        &[
            &detours::BAD_SHAPE,
            &detours::BAD_REALTIME_STOP,
            &detours::BAD_MODIFICATION,
            &detours::MODIFICATION_NAMES_UNKNOWN,
            &detours::MODIFICATION_FAR_AHEAD,
            &detours::MODIFIED_TRIP_MIXED,
        ],
    ),
];

/// The routes of some trips, the hardest hit first.
pub(super) fn routes_hit(context: &SnapshotContext, trips: &[&Mention]) -> Vec<RouteRef> {
    let counts = trips
        .iter()
        .filter_map(|mention| mention.route(context.resolver))
        .sorted_unstable()
        .dedup_with_count();
    counts
        .sorted_by_key(|(count, _)| std::cmp::Reverse(*count))
        .map(|(_, route)| route)
        .take(RouteRef::MOST)
        .collect()
}

fn quoted(text: &[u8]) -> String {
    format!("\"{}\"", lossy(text))
}
