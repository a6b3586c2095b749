//! One agency's feeds as they were at one moment of a recording.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::{Entry, Published, Stored, play, recording};
use crate::model::{Agency, FeedKind, Time};
use crate::watch::{Effect, Hosts, Look, Mode, Watch};

/// Enough for a freeze to show, and for cancellations that a feed has since dropped.
const PLAYED_BEFORE: Duration = Duration::from_hours(2);
/// Records are written as their polls are judged, which is not quite in order.
const DISORDER: Duration = Duration::from_mins(15);

/// The latest poll of each feed, up to `at`.
pub fn looks_at(folder: &Path, agency: &Arc<Agency>, at: Time) -> Result<Vec<Look>> {
    let ((files, _), cache) = (recording::files(folder)?, recording::schedules_of(folder));
    let mut published = Published { cache: Some(&cache), agency: Arc::clone(agency), latest: HashMap::new() };
    let (mut watch, mut hosts) =
        (Watch::new(Arc::clone(agency), Mode::Continuous), Hosts::of(std::slice::from_ref(agency)));
    watch.give_looks(true);
    let (mut looks, mut before, mut after) = (BTreeMap::new(), None, None);
    for record in recording::all_records(&files) {
        let (record, bytes) = record?;
        let recorded_at = Time::from_millis(record.at_ms);
        let Some(feed) = record.feed_in(agency) else { continue };
        let is_poll = record.kind != FeedKind::Schedule;
        if recorded_at > at {
            after = after.or(is_poll.then_some(recorded_at));
            if recorded_at > at + DISORDER && after.is_some() {
                break;
            }
            continue;
        }
        before = before.max(is_poll.then_some(recorded_at));
        if is_poll && recorded_at < at - PLAYED_BEFORE {
            continue;
        }
        let (.., fetch) =
            Entry { agency: 0, feed, at: recorded_at, bytes, stored: Stored::Record(Box::new(record)) }
                .read()?;
        let health = fetch.health(&mut hosts, &agency[feed]);
        let event = published.event(&watch, feed, fetch, health, recorded_at);
        for effect in play(&mut watch, &mut published, event, recorded_at) {
            if let Effect::Judged(judged) = effect {
                looks.extend(judged.look.map(|look| (judged.feed, *look)));
            }
        }
    }
    looks.retain(|feed, look| at.since(look.at) <= agency[*feed].settings.longest_gap());
    if looks.is_empty() {
        let near = [("the last before it", before), ("the first after it", after)];
        let near: Vec<_> =
            near.iter().filter_map(|(which, time)| Some(format!("; {which} is at {}", (*time)?))).collect();
        anyhow::bail!("the archive has no poll of {} shortly before {at}{}", agency.id, near.concat());
    }
    Ok(looks.into_values().collect())
}
