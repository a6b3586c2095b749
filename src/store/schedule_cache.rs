//! Schedules on disk, each under the hash of its content.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use jiff::tz::TimeZone;

use super::Store;
use crate::fetch::{disk_failure, scratch_file};
use crate::model::{Failure, Redactor, Time, fingerprint, lock};
use crate::schedule::{self, Archive, LoadError, LoadOptions, Schedule};

pub struct ScheduleCache {
    folder: PathBuf,
    /// By hash and fallback zone: agencies that share a schedule share one index.
    loaded: Mutex<HashMap<String, Weak<Schedule>>>,
    /// By hash and secrets: whether the tables are free of them.
    is_clean: Mutex<HashMap<u64, bool>>,
}

impl ScheduleCache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, loaded: Mutex::default(), is_clean: Mutex::default() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, hash: &str) -> PathBuf {
        self.folder.join(format!("{hash}.zip"))
    }

    fn index(&self, archive: &mut Archive, options: &LoadOptions) -> Result<Arc<Schedule>, LoadError> {
        let key = format!("{} {:?}", archive.hash, options.zone.as_ref().map(TimeZone::iana_name));
        // A copy that is not on disk yet must prove itself by loading.
        if let Some(shared) =
            lock(&self.loaded).get(&key).and_then(Weak::upgrade).filter(|it| self.path(&it.hash).exists())
        {
            return Ok(shared);
        }
        let schedule = Arc::new(schedule::load(archive, options, &|_| {})?);
        lock(&self.loaded).insert(key, Arc::downgrade(&schedule));
        Ok(schedule)
    }

    /// Loads a stored version. A damaged copy is removed.
    pub fn load(&self, hash: &str, options: &LoadOptions) -> Result<Arc<Schedule>, LoadError> {
        let loaded =
            Archive::open(&self.path(hash), None).and_then(|mut archive| match archive.hash == hash {
                true => self.index(&mut archive, options),
                false => Err(LoadError::Invalid("it holds another schedule".to_owned())),
            });
        if let Err(LoadError::Invalid(_)) = &loaded {
            std::fs::remove_file(self.path(hash)).ok();
        }
        loaded
    }

    /// Loads the zip or folder at `path` and keeps a copy, unless it is the version `published`. Only
    /// what has loaded is kept, so a bad download never replaces a good one.
    pub fn take_in(
        &self,
        path: &Path,
        inner: Option<&str>,
        published: Option<&str>,
        options: &LoadOptions,
    ) -> Result<Option<Arc<Schedule>>, Failure> {
        let mut archive = Archive::open(path, inner)?;
        let is_stored = self.path(&archive.hash).exists();
        let is_new = published != Some(&archive.hash);
        if is_stored {
            return Ok(is_new.then(|| self.index(&mut archive, options)).transpose()?);
        }
        let mut copy = scratch_file(&self.folder)?;
        if path.is_dir() || inner.is_some() {
            archive.repack(copy.as_file_mut())?;
        } else {
            std::fs::File::open(path)
                .and_then(|mut original| std::io::copy(&mut original, copy.as_file_mut()))
                .map_err(disk_failure)?;
        }
        let schedule = self.index(&mut Archive::open(copy.path(), None)?, options)?;
        copy.persist(self.path(&schedule.hash)).map_err(|error| disk_failure(error.error))?;
        Ok(is_new.then_some(schedule))
    }

    /// Whether a stored version's tables are free of these secrets. One search runs at a time.
    pub fn is_clean(&self, hash: &str, secrets: &Redactor) -> Result<bool, LoadError> {
        let (mut known, key) = (lock(&self.is_clean), fingerprint((hash, secrets)));
        if let Some(is_clean) = known.get(&key) {
            return Ok(*is_clean);
        }
        let is_clean = !Archive::open(&self.path(hash), None)?.holds(secrets)?;
        known.insert(key, is_clean);
        Ok(is_clean)
    }

    /// A copy with nothing but the tables: no other file, and no comment.
    pub fn tables_alone(&self, hash: &str) -> Result<PathBuf, Failure> {
        let path = self.folder.join(format!("{hash}.tables"));
        if !path.exists() {
            let mut copy = scratch_file(&self.folder)?;
            Archive::open(&self.path(hash), None)?.repack(copy.as_file_mut())?;
            copy.persist(&path).map_err(|error| disk_failure(error.error))?;
        }
        Ok(path)
    }

    /// Makes sure that a version is on this machine's disk, if the database has it. Says whether it is.
    pub async fn bring(&self, hash: &str, store: &Store) -> anyhow::Result<bool> {
        if !self.path(hash).exists() && store.is_shared() {
            let mut copy = scratch_file(&self.folder)?;
            if store.read_schedule(hash, copy.as_file_mut()).await? {
                copy.persist(self.path(hash))?;
            }
        }
        Ok(self.path(hash).exists())
    }

    /// Removes the versions that are not `needed`, and what a killed download left behind.
    pub fn prune(&self, needed: &HashSet<String>, now: Time) {
        lock(&self.loaded).retain(|_, schedule| schedule.strong_count() > 0);
        for entry in std::fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let path = entry.path();
            let is_needed =
                path.file_stem().and_then(|stem| stem.to_str()).is_some_and(|hash| needed.contains(hash));
            // A new file may not be in the database yet.
            let is_old = entry
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|at| now.since(at.into()) > Duration::from_mins(30));
            if is_old && !is_needed {
                std::fs::remove_file(path).ok();
            }
        }
    }
}
