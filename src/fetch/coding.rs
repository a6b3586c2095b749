//! Undoing a response's Content-Encoding, as forgivingly as browsers do.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use reqwest::header::{CONTENT_ENCODING, HeaderMap, TRANSFER_ENCODING};

use crate::model::text::lossy;
use crate::model::{Failure, FailureKind};

const MOST_CODINGS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Coding {
    Gzip,
    Deflate,
}

/// In the order in which they were applied. Browsers pass over names that are no compression, such as `UTF-8`.
pub(super) fn codings(headers: &HeaderMap) -> Result<Vec<Coding>, Failure> {
    let mut codings = Vec::new();
    let transfer = headers.get(TRANSFER_ENCODING).map(|value| lossy(value.as_bytes()).to_lowercase());
    // The HTTP library only undoes chunks that are named last.
    if transfer.is_some_and(|names| names.contains("chunked") && !names.trim_end().ends_with("chunked")) {
        return Err(FailureKind::Local
            .because("feedwatch cannot read this Transfer-Encoding, though other clients may"));
    }
    for value in headers.get_all(CONTENT_ENCODING).iter().chain(headers.get_all(TRANSFER_ENCODING)) {
        for name in lossy(value.as_bytes()).to_lowercase().split(',').map(str::trim) {
            match name {
                "gzip" | "x-gzip" => codings.push(Coding::Gzip),
                "deflate" => codings.push(Coding::Deflate),
                "br" | "zstd" | "compress" | "x-compress" => {
                    return Err(FailureKind::Local.because(format!(
                        "the response is compressed with {name}, which feedwatch cannot read; \
                         remove any Accept-Encoding from `headers`, or ask the agency for gzip"
                    )));
                }
                _ => {}
            }
        }
    }
    if codings.len() > MOST_CODINGS {
        return Err(FailureKind::Local.because(format!(
            "the response is compressed {} times over, which feedwatch refuses",
            codings.len()
        )));
    }
    Ok(codings)
}

pub(super) fn decoded<'a>(
    codings: &[Coding],
    body: impl BufRead + Send + 'a,
) -> io::Result<Box<dyn BufRead + Send + 'a>> {
    let mut reader: Box<dyn BufRead + Send> = Box::new(body);
    for coding in codings.iter().rev() {
        let start = reader.fill_buf()?;
        let decoder: Box<dyn Read + Send> = match coding {
            _ if start.is_empty() => break,
            _ if has_zlib_header(start) => Box::new(ZlibDecoder::new(reader)),
            Coding::Gzip => Box::new(GzipMembers(Some(GzDecoder::new(reader)))),
            // Some servers leave the wrapper off (RFC 9110, 8.4.1.2).
            Coding::Deflate => Box::new(DeflateDecoder::new(reader)),
        };
        reader = Box::new(BufReader::with_capacity(64 << 10, decoder));
    }
    Ok(reader)
}

/// RFC 1950, 2.2.
fn has_zlib_header(start: &[u8]) -> bool {
    matches!(start, [method, flags, ..] if method & 0x0f == 8 && u16::from_be_bytes([*method, *flags]) % 31 == 0)
}

/// Reads member after member, and passes over whatever else follows the last, such as a script's final newline.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.0.take() {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                self.0 = Some(member);
                return Ok(length);
            }
            let mut rest = member.into_inner();
            if rest.fill_buf()?.first() == Some(&0x1f) {
                self.0 = Some(GzDecoder::new(rest));
            }
        }
        Ok(0)
    }
}
