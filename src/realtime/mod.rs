//! Bytes in; a snapshot out. Entities decode one by one, and stop updates only on request.

mod fields;
mod keeping;
mod meaning;
mod raw;
mod schema;
pub mod wire;

use bytes::Bytes;
use prost::Message;

use fields::{Broken, Decoder, Field, contents, fields, parts};
pub use keeping::{clean_copy, stand_in};
pub use meaning::*;
pub use raw::Raw;
use wire::{FeedEntity, FeedHeader, StopTimeUpdate, TripUpdate};

use crate::model::sniff::{Format, sniff};
use crate::model::text::thousands;
use crate::model::{FindingKind, fingerprint, limits};

const HEADER: u32 = 1;
const ENTITY: u32 = 2;
const TRIP_UPDATE: u32 = 3;
const VEHICLE: u32 = 4;
const STOP_TIME_UPDATE: u32 = 2;
const CARRIAGE: u32 = 11;
const STOP_RELATIONSHIP: u32 = 5;
const NO_DATA: u64 = 2;

/// The decoded content of one successful poll.
#[derive(Default)]
pub struct Snapshot {
    /// Absent from an empty body.
    pub header: Option<FeedHeader>,
    pub entities: Vec<Entity>,
    /// The positions, from 1, of entities that did not decode.
    pub undecodable: Vec<usize>,
}

pub struct Entity {
    /// Its trip update has no stop updates; see [`Entity::stop_updates`].
    pub message: FeedEntity,
    pub stop_update_count: usize,
    encoded_update: Bytes,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Undecodable {
    #[error("the response is {0}, not GTFS-Realtime")]
    OtherFormat(Format),
    #[error("the response is cut short in the middle of a field")]
    Truncated,
    #[error("the response is not a GTFS-Realtime message")]
    NotProtobuf,
    #[error("the snapshot has more than {} {what}, which is over feedwatch's limit", thousands(*limit as u64))]
    TooLarge { what: &'static str, limit: usize },
}

impl Undecodable {
    pub fn kind(&self) -> FindingKind {
        match self {
            Self::OtherFormat(format) => (*format).into(),
            Self::Truncated => FindingKind::Truncated,
            Self::NotProtobuf => FindingKind::Garbage,
            Self::TooLarge { .. } => FindingKind::TooLarge,
        }
    }
}

/// The header's time, without decoding anything else.
pub fn header_time(body: &[u8]) -> Option<i64> {
    posix_stamp(FeedHeader::decode(contents(body, HEADER).next()?).ok()?.timestamp)
}

pub fn decode(body: &Bytes) -> Result<Snapshot, Undecodable> {
    decode_message(body).map_err(|error| match (sniff(body), &error) {
        (Some(format), Undecodable::Truncated | Undecodable::NotProtobuf) if !starts_like_a_feed(body) => {
            Undecodable::OtherFormat(format)
        }
        (_, Undecodable::Truncated) if !starts_like_a_feed(body) => Undecodable::NotProtobuf,
        _ => error,
    })
}

/// Whether a body is a web page or the like, without decoding it.
pub fn is_page(body: &[u8]) -> bool {
    !starts_like_a_feed(body)
        && matches!(sniff(body), Some(Format::Html | Format::Xml | Format::Json | Format::Text))
}

/// A header that opens with a short version string, or an entity.
fn starts_like_a_feed(body: &[u8]) -> bool {
    matches!(body, [0x0a, _, 0x0a, 1..=8, ..] | [0x12, ..])
}

fn decode_message(body: &Bytes) -> Result<Snapshot, Undecodable> {
    let mut snapshot = Snapshot::default();
    let (mut budget, mut decoder) = (Budget::default(), Decoder(body.clone()));
    for field in fields(body) {
        let field = field.map_err(|broken| match broken {
            Broken::CutShort => Undecodable::Truncated,
            Broken::Invalid => Undecodable::NotProtobuf,
        })?;
        match (field.tag, field.content) {
            (HEADER, Some(header)) => {
                snapshot
                    .header
                    .get_or_insert_default()
                    .merge(header)
                    .map_err(|_| Undecodable::NotProtobuf)?;
            }
            (ENTITY, Some(entity)) => {
                budget.entities += 1;
                match decode_entity(body, entity, &mut decoder, &mut budget) {
                    Some(entity) => snapshot.entities.push(entity),
                    None => snapshot.undecodable.push(budget.entities),
                }
                budget.check()?;
            }
            (HEADER | ENTITY, None) => return Err(Undecodable::NotProtobuf),
            _ => {}
        }
    }
    // Much that is not a feed is still well-formed protobuf, made of fields that we do not know.
    let has_header = snapshot.header.as_ref().is_some_and(|header| *header != FeedHeader::default());
    let is_a_feed = !snapshot.entities.is_empty() || (has_header && snapshot.undecodable.is_empty());
    if is_a_feed || body.is_empty() { Ok(snapshot) } else { Err(Undecodable::NotProtobuf) }
}

#[derive(Default)]
struct Budget {
    entities: usize,
    stop_updates: usize,
    longest_trip: usize,
    parts: usize,
}

impl Budget {
    fn check(&self) -> Result<(), Undecodable> {
        let counts = [
            (self.entities, limits::ENTITIES, "entities"),
            (self.stop_updates, limits::STOP_UPDATES, "stop updates"),
            (self.longest_trip, limits::STOP_UPDATES_IN_A_TRIP, "stop updates for one trip"),
            (self.parts, limits::ENTITY_PARTS, "selectors, translations and other parts"),
        ];
        let over = counts.into_iter().find(|(count, limit, _)| count > limit);
        over.map_or(Ok(()), |(_, limit, what)| Err(Undecodable::TooLarge { what, limit }))
    }
}

fn decode_entity(body: &Bytes, encoded: &[u8], decoder: &mut Decoder, budget: &mut Budget) -> Option<Entity> {
    let mut entity =
        Entity { message: FeedEntity::default(), stop_update_count: 0, encoded_update: Bytes::new() };
    for field in fields(encoded) {
        let field = field.ok()?;
        match (field.tag, field.content) {
            (TRIP_UPDATE, Some(content)) => {
                let mut update = TripUpdate::default();
                entity.stop_update_count = 0;
                for part in fields(content) {
                    match part.ok()? {
                        part if part.tag == STOP_TIME_UPDATE => entity.stop_update_count += 1,
                        part => decoder.merge(&part, &mut update)?,
                    }
                }
                budget.stop_updates += entity.stop_update_count;
                budget.longest_trip = budget.longest_trip.max(entity.stop_update_count);
                entity.encoded_update = body.slice_ref(content);
                entity.message.trip_update = Some(Box::new(update));
                continue;
            }
            (VEHICLE, Some(content)) => budget.parts += contents(content, CARRIAGE).count(),
            (5.., Some(content)) => budget.parts += parts(content, 2),
            _ => {}
        }
        budget.check().ok()?;
        decoder.merge(&field, &mut entity.message)?;
    }
    Some(entity)
}

impl Entity {
    /// Decodes the stop updates as they are asked for; one that is malformed comes as `None`.
    pub fn stop_updates(&self) -> impl Iterator<Item = Option<StopTimeUpdate>> {
        let mut decoder = Decoder(self.encoded_update.clone());
        let updates = fields(&self.encoded_update).flatten().filter(|field| field.tag == STOP_TIME_UPDATE);
        updates.map(move |update| decoder.decode(&update))
    }

    /// Whether some stop update is other than NO_DATA, without decoding any.
    pub fn has_data_for_a_stop(&self) -> bool {
        let says_no_data = |field: Field| field.tag == STOP_RELATIONSHIP && field.number() == Some(NO_DATA);
        contents(&self.encoded_update, STOP_TIME_UPDATE)
            .any(|update| !fields(update).flatten().any(says_no_data))
    }

    /// Changes as the trip advances or its next prediction moves, but not with its timestamp.
    pub fn prediction_mark(&self) -> u64 {
        fingerprint((self.stop_update_count, contents(&self.encoded_update, STOP_TIME_UPDATE).next()))
    }

    pub fn is_deleted(&self) -> bool {
        self.message.is_deleted == Some(true)
    }
}
