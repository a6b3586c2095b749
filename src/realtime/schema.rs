//! The name and type of every field of the specification, by number, for showing a feed as it is.

/// A field's number, name and type.
pub(super) type Fields = &'static [(u32, &'static str, Type)];

#[derive(Clone, Copy)]
pub(super) enum Type {
    Text,
    Flag,
    Signed,
    Unsigned,
    Float,
    Double,
    /// The names of its values from 0, with `-` for a number that has none.
    Enum(&'static str),
    Message(Fields),
    Repeated(&'static Type),
}

use Type::*;

const OCCUPANCY: Type = Enum(
    "EMPTY MANY_SEATS_AVAILABLE FEW_SEATS_AVAILABLE STANDING_ROOM_ONLY CRUSHED_STANDING_ROOM_ONLY FULL \
     NOT_ACCEPTING_PASSENGERS NO_DATA_AVAILABLE NOT_BOARDABLE",
);
const BOARDING: Type = Enum("REGULAR NONE PHONE_AGENCY COORDINATE_WITH_DRIVER");
const TRANSLATED: Type =
    Message(&[(1, "translation", Repeated(&Message(&[(1, "text", Text), (2, "language", Text)])))]);

pub(super) const FEED: Fields = &[(1, "header", Message(HEADER)), (2, "entity", Repeated(&Message(ENTITY)))];

const HEADER: Fields = &[
    (1, "gtfs_realtime_version", Text),
    (2, "incrementality", Enum("FULL_DATASET DIFFERENTIAL")),
    (3, "timestamp", Unsigned),
    (4, "feed_version", Text),
];

const ENTITY: Fields = &[
    (1, "id", Text),
    (2, "is_deleted", Flag),
    (3, "trip_update", Message(TRIP_UPDATE)),
    (4, "vehicle", Message(VEHICLE_POSITION)),
    (5, "alert", Message(ALERT)),
    (6, "shape", Message(&[(1, "shape_id", Text), (2, "encoded_polyline", Text)])),
    (7, "stop", Message(STOP)),
    (8, "trip_modifications", Message(TRIP_MODIFICATIONS)),
];

const TRIP: Fields = &[
    (1, "trip_id", Text),
    (2, "start_time", Text),
    (3, "start_date", Text),
    (
        4,
        "schedule_relationship",
        Enum("SCHEDULED ADDED UNSCHEDULED CANCELED - REPLACEMENT DUPLICATED DELETED NEW"),
    ),
    (5, "route_id", Text),
    (6, "direction_id", Unsigned),
    (7, "modified_trip", Message(MODIFIED_TRIP)),
];

const MODIFIED_TRIP: Fields = &[
    (1, "modifications_id", Text),
    (2, "affected_trip_id", Text),
    (3, "start_time", Text),
    (4, "start_date", Text),
];

const VEHICLE: Fields = &[
    (1, "id", Text),
    (2, "label", Text),
    (3, "license_plate", Text),
    (4, "wheelchair_accessible", Enum("NO_VALUE UNKNOWN WHEELCHAIR_ACCESSIBLE WHEELCHAIR_INACCESSIBLE")),
];

const TRIP_UPDATE: Fields = &[
    (1, "trip", Message(TRIP)),
    (2, "stop_time_update", Repeated(&Message(STOP_TIME_UPDATE))),
    (3, "vehicle", Message(VEHICLE)),
    (4, "timestamp", Unsigned),
    (5, "delay", Signed),
    (6, "trip_properties", Message(TRIP_PROPERTIES)),
];

const TRIP_PROPERTIES: Fields = &[
    (1, "trip_id", Text),
    (2, "start_date", Text),
    (3, "start_time", Text),
    (4, "shape_id", Text),
    (5, "trip_headsign", Text),
    (6, "trip_short_name", Text),
];

const STOP_TIME_UPDATE: Fields = &[
    (1, "stop_sequence", Unsigned),
    (2, "arrival", Message(EVENT)),
    (3, "departure", Message(EVENT)),
    (4, "stop_id", Text),
    (5, "schedule_relationship", Enum("SCHEDULED SKIPPED NO_DATA UNSCHEDULED")),
    (6, "stop_time_properties", Message(STOP_TIME_PROPERTIES)),
    (7, "departure_occupancy_status", OCCUPANCY),
];

const EVENT: Fields =
    &[(1, "delay", Signed), (2, "time", Signed), (3, "uncertainty", Signed), (4, "scheduled_time", Signed)];

const STOP_TIME_PROPERTIES: Fields = &[
    (1, "assigned_stop_id", Text),
    (2, "stop_headsign", Text),
    (3, "pickup_type", BOARDING),
    (4, "drop_off_type", BOARDING),
];

const VEHICLE_POSITION: Fields = &[
    (1, "trip", Message(TRIP)),
    (2, "position", Message(POSITION)),
    (3, "current_stop_sequence", Unsigned),
    (4, "current_status", Enum("INCOMING_AT STOPPED_AT IN_TRANSIT_TO")),
    (5, "timestamp", Unsigned),
    (
        6,
        "congestion_level",
        Enum("UNKNOWN_CONGESTION_LEVEL RUNNING_SMOOTHLY STOP_AND_GO CONGESTION SEVERE_CONGESTION"),
    ),
    (7, "stop_id", Text),
    (8, "vehicle", Message(VEHICLE)),
    (9, "occupancy_status", OCCUPANCY),
    (10, "occupancy_percentage", Unsigned),
    (11, "multi_carriage_details", Repeated(&Message(CARRIAGE))),
];

const POSITION: Fields = &[
    (1, "latitude", Float),
    (2, "longitude", Float),
    (3, "bearing", Float),
    (4, "odometer", Double),
    (5, "speed", Float),
];

const CARRIAGE: Fields = &[
    (1, "id", Text),
    (2, "label", Text),
    (3, "occupancy_status", OCCUPANCY),
    (4, "occupancy_percentage", Signed),
    (5, "carriage_sequence", Unsigned),
];

const CAUSE: Type = Enum(
    "- UNKNOWN_CAUSE OTHER_CAUSE TECHNICAL_PROBLEM STRIKE DEMONSTRATION ACCIDENT HOLIDAY WEATHER MAINTENANCE \
     CONSTRUCTION POLICE_ACTIVITY MEDICAL_EMERGENCY SPECIAL_EVENT",
);
const EFFECT: Type = Enum(
    "- NO_SERVICE REDUCED_SERVICE SIGNIFICANT_DELAYS DETOUR ADDITIONAL_SERVICE MODIFIED_SERVICE OTHER_EFFECT \
     UNKNOWN_EFFECT STOP_MOVED NO_EFFECT ACCESSIBILITY_ISSUE",
);

const ALERT: Fields = &[
    (1, "active_period", Repeated(&Message(&[(1, "start", Unsigned), (2, "end", Unsigned)]))),
    (5, "informed_entity", Repeated(&Message(SELECTOR))),
    (6, "cause", CAUSE),
    (7, "effect", EFFECT),
    (8, "url", TRANSLATED),
    (10, "header_text", TRANSLATED),
    (11, "description_text", TRANSLATED),
    (12, "tts_header_text", TRANSLATED),
    (13, "tts_description_text", TRANSLATED),
    (14, "severity_level", Enum("- UNKNOWN_SEVERITY INFO WARNING SEVERE")),
    (15, "image", Message(&[(1, "localized_image", Repeated(&Message(IMAGE)))])),
    (16, "image_alternative_text", TRANSLATED),
    (17, "cause_detail", TRANSLATED),
    (18, "effect_detail", TRANSLATED),
];

const IMAGE: Fields = &[(1, "url", Text), (2, "media_type", Text), (3, "language", Text)];

const SELECTOR: Fields = &[
    (1, "agency_id", Text),
    (2, "route_id", Text),
    (3, "route_type", Signed),
    (4, "trip", Message(TRIP)),
    (5, "stop_id", Text),
    (6, "direction_id", Unsigned),
];

const STOP: Fields = &[
    (1, "stop_id", Text),
    (2, "stop_code", TRANSLATED),
    (3, "stop_name", TRANSLATED),
    (4, "tts_stop_name", TRANSLATED),
    (5, "stop_desc", TRANSLATED),
    (6, "stop_lat", Float),
    (7, "stop_lon", Float),
    (8, "zone_id", Text),
    (9, "stop_url", TRANSLATED),
    (11, "parent_station", Text),
    (12, "stop_timezone", Text),
    (13, "wheelchair_boarding", Enum("UNKNOWN AVAILABLE NOT_AVAILABLE")),
    (14, "level_id", Text),
    (15, "platform_code", TRANSLATED),
];

const TRIP_MODIFICATIONS: Fields = &[
    (1, "selected_trips", Repeated(&Message(&[(1, "trip_ids", Repeated(&Text)), (2, "shape_id", Text)]))),
    (2, "start_times", Repeated(&Text)),
    (3, "service_dates", Repeated(&Text)),
    (4, "modifications", Repeated(&Message(MODIFICATION))),
];

const STOP_SELECTOR: Type = Message(&[(1, "stop_sequence", Unsigned), (2, "stop_id", Text)]);

const MODIFICATION: Fields = &[
    (1, "start_stop_selector", STOP_SELECTOR),
    (2, "end_stop_selector", STOP_SELECTOR),
    (3, "propagated_modification_delay", Signed),
    (4, "replacement_stops", Repeated(&Message(&[(1, "travel_time_to_stop", Signed), (2, "stop_id", Text)]))),
    (5, "service_alert_id", Text),
    (6, "last_modified_time", Unsigned),
];
