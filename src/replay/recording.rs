//! What `run --record` writes and `replay` reads: a file of records for each hour, and the schedules.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::{Agency, AgencyId, Failure, FeedId, FeedIndex, FeedKind, Poll, Time, limits, lock};
use crate::realtime::{clean_copy, stand_in};
use crate::store::ScheduleCache;

const EXTENSION: &str = "polls";
const FORMAT: u32 = 1;

/// One line of JSON, followed by `body_bytes` of gzipped response.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    pub at_ms: i64,
    pub agency: AgencyId,
    pub feed: FeedId,
    pub kind: FeedKind,
    pub ordinal: usize,
    took_ms: u64,
    server_time: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    witness: Option<bool>,
    pub failure: Option<Failure>,
    /// The hash of the version that a schedule download gave.
    pub schedule: Option<String>,
    body_bytes: u64,
    #[serde(skip)]
    pub body: Vec<u8>,
}

impl Record {
    fn new(agency: &Agency, position: FeedIndex, at: Time, failure: Option<&Failure>) -> Self {
        let feed = &agency[position];
        Self {
            format: FORMAT,
            at_ms: at.millis(),
            agency: agency.id.clone(),
            feed: feed.id.clone(),
            kind: feed.kind,
            ordinal: feed.ordinal,
            took_ms: 0,
            server_time: None,
            witness: None,
            failure: failure.cloned(),
            schedule: None,
            body_bytes: 0,
            body: Vec::new(),
        }
    }

    /// A feed whose address has changed is the one in the same position.
    pub fn feed_in(&self, agency: &Agency) -> Option<FeedIndex> {
        if agency.id != self.agency {
            return None;
        }
        let in_place =
            || agency.feeds.iter().position(|it| (it.kind, it.ordinal) == (self.kind, self.ordinal));
        agency.index_of(&self.feed).or_else(|| in_place().map(FeedIndex))
    }

    pub fn into_poll(self) -> Result<Poll> {
        let mut body = Vec::new();
        if self.failure.is_none() {
            GzDecoder::new(self.body.as_slice())
                .take(limits::RESPONSE_BYTES)
                .read_to_end(&mut body)
                .context("a recorded response is damaged")?;
        }
        let outcome = self.failure.map_or(Ok(body.into()), Err);
        Ok(Poll {
            at: Time::from_millis(self.at_ms),
            took: Duration::from_millis(self.took_ms),
            server_time: self.server_time,
            witness: self.witness,
            outcome,
        })
    }
}

pub(super) fn schedules_of(recording: &Path) -> ScheduleCache {
    ScheduleCache::new(recording.join("schedules"))
}

pub struct Recorder {
    folder: PathBuf,
    /// With the hour that it is for.
    file: Mutex<Option<(i64, File)>>,
}

impl Recorder {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, file: Mutex::default() }
    }

    pub fn record_poll(&self, agency: &Agency, position: FeedIndex, poll: &Poll) -> Result<()> {
        let mut record = Record::new(agency, position, poll.at, poll.outcome.as_ref().err());
        record.took_ms = poll.took.as_millis() as u64;
        record.server_time = poll.server_time;
        record.witness = poll.witness;
        if let Ok(body) = &poll.outcome {
            let feed = &agency[position];
            let body = clean_copy(agency, feed, body).unwrap_or_else(|| stand_in(feed, body));
            GzEncoder::new(body.as_ref(), Compression::fast()).read_to_end(&mut record.body)?;
        }
        self.append(record)
    }

    pub fn record_schedule(
        &self,
        agency: &Agency,
        position: FeedIndex,
        outcome: Result<&str, &Failure>,
        cache: &ScheduleCache,
        now: Time,
    ) -> Result<()> {
        if let Ok(hash) = outcome {
            let copies = schedules_of(&self.folder);
            if !copies.path(hash).exists() {
                fs::create_dir_all(copies.folder())?;
                let partial = tempfile::NamedTempFile::new_in(copies.folder())?;
                fs::copy(cache.path(hash), partial.path())?;
                partial.persist(copies.path(hash))?;
            }
            // So that `retention.recordings` keeps it.
            File::options().append(true).open(copies.path(hash))?.set_modified(now.into())?;
        }
        self.append(Record {
            schedule: outcome.ok().map(str::to_owned),
            ..Record::new(agency, position, now, outcome.err())
        })
    }

    fn append(&self, mut record: Record) -> Result<()> {
        record.body_bytes = record.body.len() as u64;
        let bytes = [serde_json::to_vec(&record)?.as_slice(), b"\n", &record.body].concat();
        let (at, mut current) = (Time::from_millis(record.at_ms), lock(&self.file));
        // After a failed write the file is left behind, so that only a file's last record can be torn.
        let (hour, mut file) = match current.take().filter(|(hour, _)| *hour >= at.unix() / 3600) {
            Some(open) => open,
            None => {
                fs::create_dir_all(&self.folder)?;
                let name = format!("{}.{EXTENSION}", at.format_utc("%Y-%m-%dT%H-%M-%S%.3fZ"));
                (at.unix() / 3600, File::options().create(true).append(true).open(self.folder.join(name))?)
            }
        };
        file.write_all(&bytes)?;
        *current = Some((hour, file));
        Ok(())
    }
}

/// An archive's files in order, with their total size.
pub(super) fn files(recording: &Path) -> Result<(Vec<PathBuf>, u64)> {
    let entries = fs::read_dir(recording)
        .with_context(|| format!("cannot read the archive {}", recording.display()))?;
    let mut files: Vec<_> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|it| it == EXTENSION))
        .collect();
    anyhow::ensure!(
        !files.is_empty(),
        "{} holds no .{EXTENSION} files; record some with `feedwatch run --record`",
        recording.display()
    );
    files.sort();
    let bytes = files.iter().filter_map(|file| Some(fs::metadata(file).ok()?.len())).sum();
    Ok((files, bytes))
}

/// Each with its size in its file.
pub(super) fn all_records(files: &[PathBuf]) -> impl Iterator<Item = Result<(Record, u64)>> {
    files.iter().map(|file| records(file)).flatten_ok().map(Result::flatten)
}

/// A last record that was cut short is passed over.
fn records(path: &Path) -> Result<impl Iterator<Item = Result<(Record, u64)>> + use<>> {
    let (mut reader, name) = (BufReader::new(File::open(path)?), path.display().to_string());
    let mut next = move || {
        let mut line = Vec::new();
        (&mut reader).take(limits::ROW_BYTES).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") && reader.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut record: Record =
            serde_json::from_slice(&line).with_context(|| format!("{name} is damaged"))?;
        anyhow::ensure!(record.format == FORMAT, "{name} was written by a later feedwatch");
        let length = (&mut reader).take(record.body_bytes).read_to_end(&mut record.body)? as u64;
        Ok((length == record.body_bytes).then_some((record, length + line.len() as u64)))
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}
