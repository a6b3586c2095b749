//! A feed as JSON, with every field that it holds, under the specification's names. It is written as it is read.

use itertools::Itertools;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::fields::{Field, fields};
use super::schema::{FEED, Fields, Type};
use crate::model::Redactor;
use crate::model::text::lossy;

pub struct Raw<'a> {
    bytes: &'a [u8],
    schema: Fields,
    secrets: &'a Redactor,
}

impl<'a> Raw<'a> {
    pub fn feed(bytes: &'a [u8], secrets: &'a Redactor) -> Self {
        Self { bytes, schema: FEED, secrets }
    }
}

struct Value<'a> {
    field: &'a Field<'a>,
    /// Absent for an extension, or a field of a later specification.
    kind: Option<Type>,
    secrets: &'a Redactor,
}

impl Serialize for Raw<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut all, broken): (Vec<_>, Vec<_>) = fields(self.bytes).partition_result();
        all.sort_by_key(|field| field.tag);
        let mut map = serializer.serialize_map(None)?;
        for same in all.chunk_by(|a, b| a.tag == b.tag) {
            let values = |kind| {
                same.iter().map(move |field| Value { field, kind, secrets: self.secrets }).collect_vec()
            };
            match self.schema.iter().find(|(tag, ..)| *tag == same[0].tag) {
                Some((_, name, Type::Repeated(kind))) => map.serialize_entry(name, &values(Some(**kind)))?,
                Some((_, name, kind)) => map.serialize_entry(name, &values(Some(*kind)).last())?,
                None => map.serialize_entry(&format!("field_{}", same[0].tag), &values(None))?,
            }
        }
        if !broken.is_empty() {
            map.serialize_entry("is_damaged", &true)?;
        }
        map.end()
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (field, secrets) = (self.field, self.secrets);
        match (self.kind, field.content, field.number()) {
            (Some(Type::Message(schema)), Some(bytes), _) => {
                Raw { bytes, schema, secrets }.serialize(serializer)
            }
            (Some(Type::Text), Some(bytes), _) => serializer.serialize_str(&secrets.redact(&lossy(bytes))),
            (_, Some(bytes), _) => serializer.serialize_str(&hex::encode(secrets.mask(bytes))),
            (Some(Type::Flag), _, Some(number)) => serializer.serialize_bool(number != 0),
            (Some(Type::Signed), _, Some(number)) => serializer.serialize_i64(number.cast_signed()),
            (Some(Type::Enum(names)), _, Some(number)) => {
                match usize::try_from(number).ok().and_then(|nth| names.split(' ').nth(nth)) {
                    None | Some("-") => serializer.serialize_i64(number.cast_signed()),
                    Some(name) => serializer.serialize_str(name),
                }
            }
            (_, _, Some(number)) => serializer.serialize_u64(number),
            (Some(Type::Double), ..) => field.fixed().map(f64::from_le_bytes).serialize(serializer),
            (Some(Type::Float), ..) => field.fixed().map(f32::from_le_bytes).serialize(serializer),
            _ => field
                .fixed::<4>()
                .map(hex::encode)
                .or(field.fixed::<8>().map(hex::encode))
                .serialize(serializer),
        }
    }
}
