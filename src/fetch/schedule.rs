//! Getting hold of a schedule's zip or folder, for `check` and the robot alike.

use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::request::Request;
use super::spool::Spool;
use super::{Fetcher, ZIP, disk_failure};
use crate::model::{Failure, FailureKind, Feed, Place, Validators, limits};

/// A schedule that is ready to be loaded.
pub enum ScheduleFile {
    Local(PathBuf),
    /// Closed, since thousands may wait to be loaded, and removed when dropped.
    Downloaded(TempPath, Validators),
}

impl ScheduleFile {
    pub fn path(&self) -> &Path {
        match self {
            Self::Local(path) => path,
            Self::Downloaded(path, _) => path,
        }
    }

    pub fn validators(&self) -> Validators {
        match self {
            Self::Local(_) => Validators::default(),
            Self::Downloaded(_, validators) => validators.clone(),
        }
    }
}

pub fn scratch_file(folder: &Path) -> Result<NamedTempFile, Failure> {
    std::fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder)).map_err(disk_failure)
}

impl Fetcher {
    /// A download goes into `folder`. Gives nothing if the `known` validators still hold.
    pub async fn schedule(
        &self,
        feed: &Feed,
        known: Option<&Validators>,
        folder: &Path,
        progress: &(dyn Fn(u64, Option<u64>) + Sync),
    ) -> Result<Option<ScheduleFile>, Failure> {
        let url = match &feed.source.place {
            Place::Withheld(reason) => return Err(FailureKind::Withheld.because(reason.to_string())),
            Place::Path(path) => return Ok(Some(ScheduleFile::Local(path.clone()))),
            Place::Url(url) => url.expose(),
        };
        let request = Request {
            feed,
            url,
            accept: ZIP,
            validators: known,
            bypasses_caches: known.is_none(),
            timeout: feed.settings.schedule_timeout,

            progress,
        };
        let on_disk = || {
            let (file, path) = scratch_file(folder)?.into_parts();
            Ok::<_, Failure>((Spool::on_disk(file, folder, limits::ZIP_BYTES), path))
        };
        let (mut body, mut path) = on_disk()?;
        let answer = self.get(&request, true, &mut body).await.answer?;
        if !answer.codings.is_empty() {
            let (target, target_path) = on_disk()?;
            body.decode(answer.codings, target).await?;
            path = target_path;
        }
        Ok(answer.validators.map(|validators| ScheduleFile::Downloaded(path, validators)))
    }
}
