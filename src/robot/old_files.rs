//! Deleting the `.eml` files and recordings that are older than `retention` allows. Nothing else is touched.

use std::io;
use std::path::Path;

use crate::config::Config;
use crate::model::Time;

pub(super) fn delete(config: &Config, recording: Option<&Path>, now: Time) -> io::Result<()> {
    if let Some(kept) = config.retention.outbox {
        delete_before(now - kept, &config.data_dir.join("outbox"), "eml")?;
    }
    if let Some((kept, folder)) = config.retention.recordings.zip(recording) {
        delete_before(now - kept, folder, "polls")?;
        // A schedule is touched whenever a record names it, and a file holds an hour of records.
        delete_before(now - kept - std::time::Duration::from_hours(2), &folder.join("schedules"), "zip")?;
    }
    Ok(())
}

fn delete_before(cutoff: Time, folder: &Path, extension: &str) -> io::Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|it| it == extension)
            && Time::from(entry.metadata()?.modified()?) < cutoff
        {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
