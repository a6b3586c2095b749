//! `check --base`: what a proposed file changes. Its author is not trusted with secrets or with our network.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::config::{Config, Mistake, Mistakes, process_environment, read_text};
use crate::model::address::is_private_host;
use crate::model::{Agency, Feed, FeedKind, Place, Source, Withholding};

type Agencies = Vec<Arc<Agency>>;

fn is_alike(a: &Feed, b: &Feed) -> bool {
    (a.kind, &a.source, &a.settings, &a.rewrite) == (b.kind, &b.source, &b.settings, &b.rewrite)
}

/// `agency` with only the realtime feeds that differ from `other`, and its schedules; if anything differs.
fn changed_part(agency: &Agency, other: Option<&Agency>) -> Option<Agency> {
    let is_kept =
        |feed: &Feed, by: Option<&Agency>| by.is_some_and(|by| by.feeds.iter().any(|it| is_alike(it, feed)));
    let loses_schedule = |from: &Agency, to| {
        from.feeds.iter().any(|feed| feed.kind == FeedKind::Schedule && !is_kept(feed, to))
    };
    // With another schedule, every realtime feed is judged anew.
    let has_new_footing = loses_schedule(agency, other)
        || other.is_some_and(|it| loses_schedule(it, Some(agency)) || it.timezone != agency.timezone);
    let mut part = agency.clone();
    part.feeds.retain(|feed| feed.kind == FeedKind::Schedule || has_new_footing || !is_kept(feed, other));
    part.feeds.iter().any(|feed| feed.kind != FeedKind::Schedule).then_some(part)
}

/// Each secret that a source sends, with the origin that gets it. `None` stands for any that is written out.
fn grants(source: &Source) -> impl Iterator<Item = (Option<&url::Origin>, Option<&String>)> {
    let any = source.has_key().then_some(None);
    source.variables.iter().map(Some).chain(any).map(|variable| (source.origin.as_ref(), variable))
}

/// The base is an earlier state of the same file, so its relative paths start from the same folder.
pub(super) fn read(old_file: &Path, file: &Path) -> Result<Config> {
    let parsed = Config::parse(&read_text(old_file)?, file, &process_environment);
    Ok(parsed.map_err(|it| Mistakes { file: old_file.to_owned(), ..it })?)
}

/// The changed parts of `agencies`, made safe to fetch; and their counterparts in the base file.
pub(super) fn differences(
    agencies: &[Arc<Agency>],
    config: &Config,
    file: &Path,
    old: &Config,
    allow_private: bool,
) -> Result<(Agencies, Agencies)> {
    let old_agencies: HashMap<_, _> = old.agencies.iter().map(|agency| (&agency.id, &**agency)).collect();
    let known_addresses: HashSet<_> =
        old.feeds().map(|(_, feed)| (&feed.source.shown, &feed.source.ca_file)).collect();
    let trusted: HashSet<_> = old.feeds().flat_map(|(_, feed)| grants(&feed.source)).collect();

    let (mut changed, mut counterparts, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
    for agency in agencies {
        let before = old_agencies.get(&agency.id).copied();
        let Some(mut part) = changed_part(agency, before) else { continue };
        for Feed { id, source, .. } in &mut part.feeds {
            let is_new = !known_addresses.contains(&(&source.shown, &source.ca_file));
            if is_new && !allow_private {
                source.public_only = true;
                let origin =
                    source.origin.as_ref().and_then(|origin| origin.ascii_serialization().parse().ok());
                if matches!(source.place, Place::Path(_)) || origin.is_some_and(|url| is_private_host(&url)) {
                    let message = "a changed feed may not name a local file or a private address without --allow-private".to_owned();
                    refusals.push(Mistake { at: config.spots.get(id).copied().unwrap_or_default(), message });
                }
            }
            if !grants(source).all(|grant| trusted.contains(&grant)) {
                source.place = Place::Withheld(Withholding::Untrusted);
            }
        }
        changed.push(Arc::new(part));
        counterparts.extend(before.and_then(|before| changed_part(before, Some(agency))).map(Arc::new));
    }
    if refusals.is_empty() {
        Ok((changed, counterparts))
    } else {
        Err(Mistakes { file: file.to_owned(), list: refusals }.into())
    }
}
