//! Keeping a schedule from one check to the next.

use std::path::{Path, PathBuf};

use crate::fetch::ScheduleFile;
use crate::model::{Validators, short_hash};

/// One URL's schedule in the folder of `--cache`, with its validators beside it.
pub(super) struct CachedCopy {
    pub zip: PathBuf,
    note: PathBuf,
}

impl CachedCopy {
    pub fn of(folder: &Path, url: &url::Url) -> Self {
        let zip = folder.join(format!("{}.zip", short_hash(url.as_str(), 24)));
        Self { note: zip.with_extension("json"), zip }
    }

    pub fn validators(&self) -> Option<Validators> {
        if !self.zip.exists() {
            return None;
        }
        serde_json::from_slice(&std::fs::read(&self.note).ok()?).ok()
    }

    pub fn keep(&self, file: ScheduleFile) -> std::io::Result<()> {
        let ScheduleFile::Downloaded(path, validators) = file else { return Ok(()) };
        path.persist(&self.zip)?;
        std::fs::write(&self.note, serde_json::to_vec(&validators)?)
    }
}
