//! Naming what a server sent in place of a feed. Content-Type is too often wrong to ask.

use std::fmt;

use super::FindingKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Html,
    Xml,
    Json,
    TextDump,
    Text,
    Gzip,
    Zip,
}

/// The format that `body` is in, if it is one of the usual impostors.
pub fn sniff(body: &[u8]) -> Option<Format> {
    match body {
        [0x1f, 0x8b, ..] => return Some(Format::Gzip),
        [b'P', b'K', 3 | 5, ..] => return Some(Format::Zip),
        [] => return None,
        _ => {}
    }
    let start = super::text::lossy(&body[..body.len().min(512)]).to_lowercase();
    if start.chars().any(|character| character.is_control() && !character.is_ascii_whitespace()) {
        return None;
    }
    let start =
        start.trim_start_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
    Some(match start.as_bytes().first() {
        Some(b'<') if ["<html", "doctype html", "<body", "<h1"].iter().any(|tag| start.contains(tag)) => {
            Format::Html
        }
        Some(b'<') => Format::Xml,
        Some(b'{' | b'[') => Format::Json,
        _ if start.contains("gtfs_realtime_version") => Format::TextDump,
        _ => Format::Text,
    })
}

impl From<Format> for FindingKind {
    fn from(format: Format) -> Self {
        match format {
            Format::Html => Self::Html,
            Format::Xml => Self::Xml,
            Format::Json => Self::Json,
            Format::TextDump | Format::Text => Self::Text,
            Format::Gzip => Self::Gzip,
            Format::Zip => Self::Zip,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Html => "an HTML page",
            Self::Xml => "XML",
            Self::Json => "JSON",
            Self::TextDump => "a text dump of a protobuf message",
            Self::Text => "plain text",
            Self::Gzip => "gzip data",
            Self::Zip => "a zip file",
        })
    }
}
