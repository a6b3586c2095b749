//! What may be kept of a response whose request carried a secret.

use bytes::Bytes;

use super::{decode, starts_like_a_feed};
use crate::model::sniff::{Format, sniff};
use crate::model::{Agency, Feed};

/// The body with its secrets masked. Only a feed's text lies open to that: a page, or anything compressed, may
/// hide the secret that its server was sent, and is not kept.
pub fn clean_copy(agency: &Agency, feed: &Feed, body: &Bytes) -> Option<Bytes> {
    if agency.secrets.is_empty() {
        return Some(body.clone());
    }
    let is_feed = || starts_like_a_feed(body) || (sniff(body).is_none() && decode(body).is_ok());
    (feed.source.secrets.is_empty() || is_feed()).then(|| agency.secrets.mask(body).into())
}

/// For a body with no clean copy, one that is judged the same: its format, its plain words, and whether it is short.
pub fn stand_in(feed: &Feed, body: &[u8]) -> Bytes {
    let words = |opening: &str| format!("{opening}{}", feed.source.secrets.excerpt(body, 160)).into_bytes();
    let mut bytes = match sniff(body) {
        Some(Format::Html) => words("<html> "),
        Some(Format::Xml) => words("<withheld> "),
        Some(Format::Json) => words("{ "),
        Some(Format::TextDump) => words("withheld: gtfs_realtime_version "),
        Some(Format::Text) => words("withheld: "),
        Some(Format::Gzip) => vec![0x1f, 0x8b],
        Some(Format::Zip) => b"PK\x03\x04".to_vec(),
        None => vec![0],
    };
    bytes.resize(bytes.len().max(body.len().min(1024)), b' ');
    bytes.into()
}
