//! The GTFS-Realtime messages, with the field numbers of the specification.
//!
//! Every field is optional, because protobuf readers do not enforce `required`; strings are bytes,
//! because one bad byte would fail the message; enums are numbers, so that unknown values stay unknown.
//! Fields that no rule reads are left out.

use bytes::Bytes;
use prost::Message;

pub type Text = Option<Bytes>;

/// A text field's content. An empty string means the same as none.
pub fn filled(text: &Text) -> Option<&[u8]> {
    text.as_deref().filter(|text| !text.is_empty())
}

#[derive(Clone, PartialEq, Message)]
pub struct FeedMessage {
    #[prost(message, optional, tag = "1")]
    pub header: Option<FeedHeader>,
    #[prost(message, repeated, tag = "2")]
    pub entity: Vec<FeedEntity>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FeedHeader {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub gtfs_realtime_version: Text,
    #[prost(int32, optional, tag = "2")]
    pub incrementality: Option<i32>,
    #[prost(uint64, optional, tag = "3")]
    pub timestamp: Option<u64>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub feed_version: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct FeedEntity {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub id: Text,
    #[prost(bool, optional, tag = "2")]
    pub is_deleted: Option<bool>,
    #[prost(message, optional, boxed, tag = "3")]
    pub trip_update: Option<Box<TripUpdate>>,
    #[prost(message, optional, boxed, tag = "4")]
    pub vehicle: Option<Box<VehiclePosition>>,
    #[prost(message, optional, boxed, tag = "5")]
    pub alert: Option<Box<Alert>>,
    #[prost(message, optional, boxed, tag = "6")]
    pub shape: Option<Box<Shape>>,
    #[prost(message, optional, boxed, tag = "7")]
    pub stop: Option<Box<Stop>>,
    #[prost(message, optional, boxed, tag = "8")]
    pub trip_modifications: Option<Box<TripModifications>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TripUpdate {
    #[prost(message, optional, tag = "1")]
    pub trip: Option<TripDescriptor>,
    #[prost(message, repeated, tag = "2")]
    pub stop_time_update: Vec<StopTimeUpdate>,
    #[prost(message, optional, tag = "3")]
    pub vehicle: Option<VehicleDescriptor>,
    #[prost(uint64, optional, tag = "4")]
    pub timestamp: Option<u64>,
    #[prost(int32, optional, tag = "5")]
    pub delay: Option<i32>,
    #[prost(message, optional, boxed, tag = "6")]
    pub trip_properties: Option<Box<TripProperties>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StopTimeEvent {
    #[prost(int32, optional, tag = "1")]
    pub delay: Option<i32>,
    #[prost(int64, optional, tag = "2")]
    pub time: Option<i64>,
    #[prost(int64, optional, tag = "4")]
    pub scheduled_time: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StopTimeUpdate {
    #[prost(uint32, optional, tag = "1")]
    pub stop_sequence: Option<u32>,
    #[prost(message, optional, tag = "2")]
    pub arrival: Option<StopTimeEvent>,
    #[prost(message, optional, tag = "3")]
    pub departure: Option<StopTimeEvent>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub stop_id: Text,
    #[prost(int32, optional, tag = "5")]
    pub schedule_relationship: Option<i32>,
    #[prost(message, optional, boxed, tag = "6")]
    pub stop_time_properties: Option<Box<StopTimeProperties>>,
    #[prost(int32, optional, tag = "7")]
    pub departure_occupancy_status: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StopTimeProperties {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub assigned_stop_id: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct TripProperties {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub trip_id: Text,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub start_date: Text,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub start_time: Text,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub shape_id: Text,
    #[prost(bytes = "bytes", optional, tag = "5")]
    pub trip_headsign: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct VehiclePosition {
    #[prost(message, optional, tag = "1")]
    pub trip: Option<TripDescriptor>,
    #[prost(message, optional, tag = "2")]
    pub position: Option<Position>,
    #[prost(uint32, optional, tag = "3")]
    pub current_stop_sequence: Option<u32>,
    #[prost(int32, optional, tag = "4")]
    pub current_status: Option<i32>,
    #[prost(uint64, optional, tag = "5")]
    pub timestamp: Option<u64>,
    #[prost(bytes = "bytes", optional, tag = "7")]
    pub stop_id: Text,
    #[prost(message, optional, tag = "8")]
    pub vehicle: Option<VehicleDescriptor>,
    #[prost(message, repeated, tag = "11")]
    pub multi_carriage_details: Vec<CarriageDetails>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CarriageDetails {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub id: Text,
    #[prost(uint32, optional, tag = "5")]
    pub carriage_sequence: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Position {
    #[prost(float, optional, tag = "1")]
    pub latitude: Option<f32>,
    #[prost(float, optional, tag = "2")]
    pub longitude: Option<f32>,
    #[prost(float, optional, tag = "3")]
    pub bearing: Option<f32>,
    #[prost(float, optional, tag = "5")]
    pub speed: Option<f32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TripDescriptor {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub trip_id: Text,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub start_time: Text,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub start_date: Text,
    #[prost(int32, optional, tag = "4")]
    pub schedule_relationship: Option<i32>,
    #[prost(bytes = "bytes", optional, tag = "5")]
    pub route_id: Text,
    #[prost(uint32, optional, tag = "6")]
    pub direction_id: Option<u32>,
    #[prost(message, optional, boxed, tag = "7")]
    pub modified_trip: Option<Box<ModifiedTripSelector>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ModifiedTripSelector {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub modifications_id: Text,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub affected_trip_id: Text,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub start_time: Text,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub start_date: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct VehicleDescriptor {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub id: Text,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub label: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct Alert {
    #[prost(message, repeated, tag = "1")]
    pub active_period: Vec<TimeRange>,
    #[prost(message, repeated, tag = "5")]
    pub informed_entity: Vec<EntitySelector>,
    #[prost(int32, optional, tag = "6")]
    pub cause: Option<i32>,
    #[prost(int32, optional, tag = "7")]
    pub effect: Option<i32>,
    #[prost(message, optional, tag = "8")]
    pub url: Option<TranslatedString>,
    #[prost(message, optional, tag = "10")]
    pub header_text: Option<TranslatedString>,
    #[prost(message, optional, tag = "11")]
    pub description_text: Option<TranslatedString>,
    #[prost(message, optional, tag = "12")]
    pub tts_header_text: Option<TranslatedString>,
    #[prost(message, optional, tag = "13")]
    pub tts_description_text: Option<TranslatedString>,
    #[prost(message, optional, tag = "15")]
    pub image: Option<TranslatedImage>,
    #[prost(message, optional, tag = "16")]
    pub image_alternative_text: Option<TranslatedString>,
    #[prost(message, optional, tag = "17")]
    pub cause_detail: Option<TranslatedString>,
    #[prost(message, optional, tag = "18")]
    pub effect_detail: Option<TranslatedString>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TimeRange {
    #[prost(uint64, optional, tag = "1")]
    pub start: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    pub end: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct EntitySelector {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub agency_id: Text,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub route_id: Text,
    #[prost(int32, optional, tag = "3")]
    pub route_type: Option<i32>,
    #[prost(message, optional, boxed, tag = "4")]
    pub trip: Option<Box<TripDescriptor>>,
    #[prost(bytes = "bytes", optional, tag = "5")]
    pub stop_id: Text,
    #[prost(uint32, optional, tag = "6")]
    pub direction_id: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TranslatedString {
    #[prost(message, repeated, tag = "1")]
    pub translation: Vec<Translation>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Translation {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub text: Text,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub language: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct TranslatedImage {
    #[prost(message, repeated, tag = "1")]
    pub localized_image: Vec<LocalizedImage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LocalizedImage {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub url: Text,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub media_type: Text,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub language: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub shape_id: Text,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub encoded_polyline: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct Stop {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub stop_id: Text,
    #[prost(message, optional, tag = "3")]
    pub stop_name: Option<TranslatedString>,
    #[prost(float, optional, tag = "6")]
    pub stop_lat: Option<f32>,
    #[prost(float, optional, tag = "7")]
    pub stop_lon: Option<f32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TripModifications {
    #[prost(message, repeated, tag = "1")]
    pub selected_trips: Vec<SelectedTrips>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub start_times: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub service_dates: Vec<Bytes>,
    #[prost(message, repeated, tag = "4")]
    pub modifications: Vec<Modification>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SelectedTrips {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub trip_ids: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub shape_id: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct Modification {
    #[prost(message, optional, tag = "1")]
    pub start_stop_selector: Option<StopSelector>,
    #[prost(message, optional, tag = "2")]
    pub end_stop_selector: Option<StopSelector>,
    #[prost(message, repeated, tag = "4")]
    pub replacement_stops: Vec<ReplacementStop>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StopSelector {
    #[prost(uint32, optional, tag = "1")]
    pub stop_sequence: Option<u32>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub stop_id: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReplacementStop {
    #[prost(int32, optional, tag = "1")]
    pub travel_time_to_stop: Option<i32>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub stop_id: Text,
}
