//! Files in the database: evidence, and schedules for the other machines.

use std::io::{Read, Write};

use anyhow::Result;
use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzEncoder;
use flate2::write::GzDecoder;

use super::{Store, Tx, as_bigint};
use crate::model::{Time, limits};

const PART_BYTES: u64 = 4 << 20;
const SLICE_BYTES: usize = 128 << 10;

/// One part of an incident's evidence, compressed.
pub struct Attachment {
    name: String,
    /// Absent when there is none, or it is over the limit: any earlier one is then removed.
    compressed: Option<Vec<u8>>,
}

/// A place in some evidence, which is read a little at a time so that a slow client holds little memory.
pub struct EvidenceReader {
    name: String,
    /// In the compressed file.
    offset: u64,
    unread: Bytes,
    decoder: GzDecoder<Vec<u8>>,
}

impl EvidenceReader {
    pub fn new(incident: &str, part: &str) -> Self {
        Self {
            name: evidence_name(incident, part),
            offset: 0,
            unread: Bytes::new(),
            decoder: GzDecoder::new(Vec::new()),
        }
    }
}

fn evidence_name(incident: &str, part: &str) -> String {
    format!("evidence/{incident}/{part}")
}

fn schedule_name(hash: &str) -> String {
    format!("schedule/{hash}")
}

impl Attachment {
    pub const RESPONSE: &str = "response.pb";
    pub const IDS: &str = "ids.txt";

    pub fn new(incident: &str, part: &str, content: Option<&[u8]>) -> Self {
        let compress = |content| {
            let mut compressed = Vec::new();
            GzEncoder::new(content, Compression::fast())
                .take(limits::EVIDENCE_BYTES + 1)
                .read_to_end(&mut compressed)
                .ok()?;
            (compressed.len() as u64 <= limits::EVIDENCE_BYTES).then_some(compressed)
        };
        Self { name: evidence_name(incident, part), compressed: content.and_then(compress) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Store {
    async fn has_file(&self, name: &str) -> Result<bool> {
        let count: i64 = sqlx::query_scalar("SELECT COUNT(*) FROM files WHERE name = $1")
            .bind(name)
            .fetch_one(self.sql())
            .await?;
        Ok(count > 0)
    }

    /// Returns whether the file is there.
    async fn read_file(&self, name: &str, into: &mut impl Write) -> Result<bool> {
        if !self.has_file(name).await? {
            return Ok(false);
        }
        for part in 0i64.. {
            let query = sqlx::query_scalar("SELECT data FROM file_parts WHERE name = $1 AND part = $2")
                .bind(name)
                .bind(part);
            let Some(data): Option<Vec<u8>> = query.fetch_optional(self.sql()).await? else { break };
            into.write_all(&data)?;
        }
        Ok(true)
    }

    pub async fn has_evidence(&self, incident: &str, part: &str) -> Result<bool> {
        self.has_file(&evidence_name(incident, part)).await
    }

    /// The next piece of some evidence; nothing at its end.
    pub async fn read_evidence(&self, reader: &mut EvidenceReader) -> Result<Option<Vec<u8>>> {
        while reader.decoder.get_ref().len() < SLICE_BYTES {
            if reader.unread.is_empty() {
                reader.unread = self.next_slice(reader).await?.into();
            }
            if reader.unread.is_empty() {
                reader.decoder.try_finish()?;
                break;
            }
            let taken = reader.decoder.write(&reader.unread)?;
            anyhow::ensure!(taken > 0, "the evidence was replaced while it was read");
            reader.unread = reader.unread.slice(taken..);
        }
        Ok(Some(std::mem::take(reader.decoder.get_mut())).filter(|piece| !piece.is_empty()))
    }

    async fn next_slice(&self, reader: &mut EvidenceReader) -> Result<Vec<u8>> {
        let sql = "SELECT substr(data, CAST($3 AS INTEGER), CAST($4 AS INTEGER)) FROM file_parts \
                   WHERE name = $1 AND part = $2 AND length(data) >= $3";
        let query = sqlx::query_scalar(sql)
            .bind(&reader.name)
            .bind(as_bigint(reader.offset / PART_BYTES))
            .bind(as_bigint(reader.offset % PART_BYTES + 1))
            .bind(SLICE_BYTES as i64);
        let slice: Vec<u8> = query.fetch_optional(self.sql()).await?.unwrap_or_default();
        reader.offset += slice.len() as u64;
        Ok(slice)
    }

    pub async fn has_schedule(&self, hash: &str) -> Result<bool> {
        self.has_file(&schedule_name(hash)).await
    }

    pub async fn read_schedule(&self, hash: &str, into: &mut std::fs::File) -> Result<bool> {
        self.read_file(&schedule_name(hash), into).await
    }

    /// Writes a part at a time, so that the lease's row is never locked for long. The file only counts
    /// as there once the last is in.
    pub async fn put_schedule(
        &self,
        holder: &str,
        hash: &str,
        mut content: impl Read,
        now: Time,
    ) -> Result<()> {
        let (name, mut bytes) = (schedule_name(hash), 0);
        for part in 0.. {
            let mut data = Vec::new();
            bytes += (&mut content).take(PART_BYTES).read_to_end(&mut data)?;
            let mut tx = self.lead(holder, now).await?;
            if part == 0 {
                tx.delete_file(&name).await?;
            }
            if data.is_empty() {
                tx.list_file(&name, bytes, now).await?;
                return tx.commit().await;
            }
            tx.put_part(&name, part, &data).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}

impl Tx {
    async fn put_part(&mut self, name: &str, part: i64, data: &[u8]) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO file_parts VALUES ($1, $2, $3) ON CONFLICT (name, part) DO UPDATE SET data = $3",
        );
        query.bind(name).bind(part).bind(data).execute(self.sql()).await?;
        Ok(())
    }

    async fn list_file(&mut self, name: &str, bytes: usize, now: Time) -> Result<()> {
        let query = sqlx::query("INSERT INTO files VALUES ($1, $2, $3) ON CONFLICT (name) DO NOTHING");
        query.bind(name).bind(now.millis()).bind(bytes as i64).execute(self.sql()).await?;
        Ok(())
    }

    pub(super) async fn delete_file(&mut self, name: &str) -> Result<()> {
        for sql in ["DELETE FROM files WHERE name = $1", "DELETE FROM file_parts WHERE name = $1"] {
            sqlx::query(sql).bind(name).execute(self.sql()).await?;
        }
        Ok(())
    }

    pub async fn put_attachment(&mut self, attachment: &Attachment, now: Time) -> Result<()> {
        self.delete_file(&attachment.name).await?;
        let Some(compressed) = &attachment.compressed else { return Ok(()) };
        for (part, data) in (0..).zip(compressed.chunks(PART_BYTES as usize)) {
            self.put_part(&attachment.name, part, data).await?;
        }
        self.list_file(&attachment.name, compressed.len(), now).await
    }
}
