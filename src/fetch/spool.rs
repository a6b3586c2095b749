//! A body as it comes in: in memory while the budget has room, and otherwise on disk.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::coding::{Coding, decoded};
use super::failure::{disk_failure, too_large};
use crate::model::memory::{BUDGET, Share, Use};
use crate::model::{Failure, FailureKind};

/// Decoding more than this is done away from the async threads.
const QUICKLY_DECODED: u64 = 32 << 10;

pub(super) struct Spool {
    content: Content,
    length: u64,
    limit: u64,
    /// Where it goes if it must.
    folder: PathBuf,
}

enum Content {
    Memory(Held),
    Disk(File),
}

struct Held {
    bytes: Vec<u8>,
    share: Share,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Spool {
    pub fn new(folder: &Path, limit: u64) -> Self {
        let held = Held { bytes: Vec::new(), share: BUDGET.empty_share() };
        Self { content: Content::Memory(held), length: 0, limit, folder: folder.to_owned() }
    }

    pub fn on_disk(file: File, folder: &Path, limit: u64) -> Self {
        Self { content: Content::Disk(file), ..Self::new(folder, limit) }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Makes room for a body of `length` bytes in all.
    pub fn reserve(&mut self, length: u64) -> Result<(), Failure> {
        if length > self.limit {
            return Err(too_large(self.limit));
        }
        let Content::Memory(held) = &mut self.content else { return Ok(()) };
        let room = held.share.bytes();
        if length <= room {
            return Ok(());
        }
        let wanted = length.max(room * 2).min(self.limit);
        if held.share.try_grow(wanted - room, Use::Arriving) {
            held.bytes.reserve_exact(wanted as usize - held.bytes.len());
            return Ok(());
        }
        std::fs::create_dir_all(&self.folder).map_err(disk_failure)?;
        let mut file = tempfile::tempfile_in(&self.folder).map_err(disk_failure)?;
        file.write_all(&held.bytes).map_err(disk_failure)?;
        self.content = Content::Disk(file);
        Ok(())
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<(), Failure> {
        self.reserve(self.length + chunk.len() as u64)?;
        self.length += chunk.len() as u64;
        match &mut self.content {
            Content::Memory(held) => held.bytes.extend_from_slice(chunk),
            Content::Disk(file) => file.write_all(chunk).map_err(disk_failure)?,
        }
        Ok(())
    }

    /// Undoes the codings, and puts the result into `target`.
    pub async fn decode(self, codings: Vec<Coding>, target: Self) -> Result<Self, Failure> {
        if self.length <= QUICKLY_DECODED {
            return self.decode_here(&codings, target);
        }
        tokio::task::spawn_blocking(move || self.decode_here(&codings, target))
            .await
            .unwrap_or_else(|panic| Err(FailureKind::Local.because(format!("a bug in feedwatch: {panic}"))))
    }

    fn decode_here(mut self, codings: &[Coding], mut target: Self) -> Result<Self, Failure> {
        let unreadable = |error: io::Error| match error.raw_os_error() {
            Some(_) => disk_failure(error),
            None => FailureKind::Connection.because(format!("the compressed body is damaged: {error}")),
        };
        let reader = match &mut self.content {
            Content::Memory(held) => decoded(codings, held.bytes.as_slice()),
            Content::Disk(file) => file.rewind().and_then(|()| decoded(codings, BufReader::new(file))),
        };
        let mut reader = reader.map_err(unreadable)?;
        loop {
            let chunk = match reader.fill_buf() {
                // Some servers leave the checksum off. What was really cut short fails later, as a zip or as a message.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && target.length > 0 => {
                    return Ok(target);
                }
                other => other.map_err(unreadable)?,
            };
            let length = chunk.len();
            if length == 0 {
                return Ok(target);
            }
            target.push(chunk)?;
            reader.consume(length);
        }
    }

    /// A body on disk waits here for room. The result holds its share for as long as any part of it lives.
    pub async fn into_bytes(self) -> Result<Bytes, Failure> {
        let held = match self.content {
            Content::Memory(mut held) => {
                held.bytes.shrink_to_fit();
                held.share.resize(self.length);
                held
            }
            Content::Disk(mut file) => {
                let share = BUDGET.take(self.length, Use::Judging).await;
                let read = move || {
                    let mut bytes = Vec::with_capacity(self.length as usize);
                    file.rewind()?;
                    file.read_to_end(&mut bytes)?;
                    Ok(Held { bytes, share })
                };
                let read = tokio::task::spawn_blocking(read).await;
                read.unwrap_or_else(|panic| Err(io::Error::other(panic))).map_err(disk_failure)?
            }
        };
        Ok(Bytes::from_owner(held))
    }
}
