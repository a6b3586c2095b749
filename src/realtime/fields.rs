//! Walking a protobuf message field by field, so that parts can be decoded apart or not at all.

use bytes::{Buf, Bytes};
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, message, skip_field};

pub(super) struct Field<'a> {
    pub tag: u32,
    wire_type: WireType,
    /// From the end of its key onwards.
    value: &'a [u8],
    /// The content of a string or a nested message.
    pub content: Option<&'a [u8]>,
}

impl Field<'_> {
    pub fn number(&self) -> Option<u64> {
        if self.wire_type == WireType::Varint { decode_varint(&mut { self.value }).ok() } else { None }
    }

    /// The bytes of a number that has this fixed width.
    pub fn fixed<const N: usize>(&self) -> Option<[u8; N]> {
        let fits = matches!((self.wire_type, N), (WireType::ThirtyTwoBit, 4) | (WireType::SixtyFourBit, 8));
        if fits { self.value.first_chunk().copied() } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Broken {
    CutShort,
    Invalid,
}

/// Ends after the first error.
pub(super) fn fields(mut rest: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Broken>> {
    std::iter::from_fn(move || (!rest.is_empty()).then(|| next_field(&mut rest).inspect_err(|_| rest = &[])))
}

#[inline(always)]
fn next_field<'a>(rest: &mut &'a [u8]) -> Result<Field<'a>, Broken> {
    let (tag, wire_type) = decode_key(rest).map_err(|_| Broken::Invalid)?;
    let value = *rest;
    let content = if wire_type == WireType::LengthDelimited {
        let length = decode_varint(rest).ok().and_then(|length| usize::try_from(length).ok());
        Some(length.and_then(|length| rest.split_off(..length)).ok_or(Broken::CutShort)?)
    } else {
        skip_field(wire_type, tag, rest, DecodeContext::default()).map_err(|_| Broken::Invalid)?;
        None
    };
    Ok(Field { tag, wire_type, value, content })
}

/// Decodes the fields of a buffer, in order, into messages whose text shares that buffer. It moves one
/// handle along, because counting the references of a new handle for each field is slow.
pub(super) struct Decoder(pub Bytes);

impl Decoder {
    fn at(&mut self, field: &Field) -> Option<&mut Bytes> {
        let gap = field.value.as_ptr().addr().checked_sub(self.0.as_ptr().addr())?;
        (gap <= self.0.len()).then(|| {
            self.0.advance(gap);
            &mut self.0
        })
    }

    pub fn merge(&mut self, field: &Field, into: &mut impl Message) -> Option<()> {
        into.merge_field(field.tag, field.wire_type, self.at(field)?, DecodeContext::default()).ok()
    }

    /// The message that is a field's content.
    pub fn decode<M: Message + Default>(&mut self, field: &Field) -> Option<M> {
        let mut message = M::default();
        message::merge(field.wire_type, &mut message, self.at(field)?, DecodeContext::default()).ok()?;
        Some(message)
    }
}

/// The contents of every field with this tag.
pub(super) fn contents(message: &[u8], tag: u32) -> impl Iterator<Item = &[u8]> {
    fields(message).flatten().filter(move |field| field.tag == tag).filter_map(|field| field.content)
}

/// How many nested values a message holds, down to `depth` levels: a bound on what decoding allocates.
pub(super) fn parts(message: &[u8], depth: u8) -> usize {
    let nested = |content| 1 + if depth > 1 { parts(content, depth - 1) } else { 0 };
    fields(message).flatten().filter_map(|field| field.content).map(nested).sum()
}
