//! Which schedule a DMFR feed goes with, and what to call it. An operator lists all its feeds together, and a feed may
//! carry many operators, so the words of their ids must tell the rest.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::Record;
use super::dmfr::Operator;
use crate::model::FeedKind;

const LONGEST_NAME: usize = 45;

/// The words of a Onestop ID, `f-geohash-word~word`, in which the geohash is optional.
fn words(id: &str) -> Vec<&str> {
    let name = id.splitn(3, '-').last().unwrap_or_default();
    name.split('~').filter(|word| !["rt", "alerts", ""].contains(word)).collect()
}

fn title(words: &[&str]) -> String {
    let capitalised = |word: &&str| match word.chars().count() {
        // Most are initials, or the codes of places.
        ..=3 if !["bay", "bus", "de", "del", "for", "of", "the"].contains(word) => word.to_uppercase(),
        _ => word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect(),
    };
    words.iter().map(capitalised).join(" ")
}

fn has(record: &Record, is_wanted: fn(FeedKind) -> bool) -> bool {
    record.urls.iter().any(|(kind, _)| is_wanted(*kind))
}

fn is_schedule(record: &Record) -> bool {
    has(record, |kind| kind == FeedKind::Schedule)
}

/// The words of `id` that not all of `others` have.
fn own_words<'a>(id: &'a str, others: &[String]) -> Vec<&'a str> {
    words(id).into_iter().filter(|word| !others.iter().all(|other| words(other).contains(word))).collect()
}

/// The schedule whose id is the feed's own, or else the one of `listed` whose distinguishing words it has.
fn own_schedule(feed: &str, listed: &[String], records: &BTreeMap<String, Record>) -> Option<String> {
    let namesake = feed.trim_end_matches("~alerts").trim_end_matches("~rt");
    if records.get(namesake).is_some_and(is_schedule) {
        return Some(namesake.to_owned());
    }
    let fits = |id: &&String| {
        let own = own_words(id, listed);
        !own.is_empty() && own.iter().all(|word| words(feed).contains(word))
    };
    listed.iter().filter(fits).max_set_by_key(|id| words(id).len()).into_iter().exactly_one().ok().cloned()
}

/// Gives each feed its schedules, and a name if it has none. Operators reach across files.
pub(super) fn pair(records: &mut BTreeMap<String, Record>, operators: &[Operator]) {
    let by_feed =
        operators.iter().flat_map(|it| it.feeds.iter().unique().map(move |id| (id, it))).into_group_map();
    let mut listed = BTreeMap::new();
    for (id, operators) in by_feed.iter().filter(|(id, _)| records.contains_key(**id)) {
        let all =
            operators.iter().flat_map(|it| &it.feeds).filter(|id| records.get(*id).is_some_and(is_schedule));
        listed.insert((*id).clone(), all.unique().cloned().collect_vec());
    }
    let realtime = records.values().filter(|it| it.is_dmfr && has(it, |kind| kind != FeedKind::Schedule));
    let listed_for = |id: &String| listed.get(id).map_or(&[][..], Vec::as_slice);
    let own: BTreeMap<_, _> =
        realtime.map(|it| (it.id.clone(), own_schedule(&it.id, listed_for(&it.id), records))).collect();
    let taken: BTreeSet<_> = own.values().flatten().collect();
    for (id, own) in &own {
        let Some(record) = records.get_mut(id) else { continue };
        let free = listed_for(id).iter().filter(|id| !taken.contains(id)).cloned().collect_vec();
        record.schedules = match own {
            Some(own) => vec![own.clone()],
            // One feed of alerts often serves them all.
            None if free.is_empty() || !has(record, FeedKind::carries_trips) => listed_for(id).to_vec(),
            None => free.clone(),
        };
        record.other_schedules = free.into_iter().filter(|id| !record.schedules.contains(id)).collect();
    }

    let pairs =
        records.values().flat_map(|it| it.schedules.iter().map(|schedule| (schedule.clone(), it.id.clone())));
    let mut feeds_by_schedule = pairs.filter(|(_, feed)| own.contains_key(feed)).into_group_map();
    let used: BTreeSet<_> = feeds_by_schedule.keys().cloned().collect();
    for record in records.values_mut().filter(|record| record.name.is_empty()) {
        let operators = by_feed.get(&record.id).map_or(&[][..], Vec::as_slice);
        let siblings = listed_for(&record.id).iter().filter(|id| used.contains(*id)).cloned().collect_vec();
        record.name = match operator_name(&record.id, operators) {
            Some(name) if siblings.len() > 1 && is_schedule(record) => {
                let lower = name.to_lowercase().replace(' ', "");
                let mut part = own_words(&record.id, &siblings);
                part.retain(|word| !lower.contains(word));
                format!("{name} {}", title(&part)).trim_end().to_owned()
            }
            Some(name) => name.clone(),
            None => {
                record.operators = operators.iter().filter_map(|it| it.name.clone()).unique().collect();
                name_from_ids(&record.id, &feeds_by_schedule.remove(&record.id).unwrap_or_default())
            }
        };
    }
}

/// Its only operator's, or of several, that of the one whose id or name is the feed's.
fn operator_name<'a>(feed: &str, operators: &[&'a Operator]) -> Option<&'a String> {
    let only = operators.iter().filter_map(|it| it.name.as_ref()).unique().exactly_one().ok();
    let letters =
        |text: &str| text.to_lowercase().chars().filter(|it| it.is_alphanumeric()).sorted().collect_vec();
    let is_namesake = |it: &&&Operator| {
        words(&it.id) == words(feed)
            || it.name.as_deref().map(letters) == Some(letters(&words(feed).concat()))
    };
    only.or_else(|| operators.iter().find(is_namesake)?.name.as_ref())
}

/// A long id is a list of operators. What the ids of its realtime feeds have in common then says more.
fn name_from_ids(own: &str, realtime: &[String]) -> String {
    let mut common = words(realtime.first().map_or(own, String::as_str));
    common.retain(|word| realtime.iter().all(|id| words(id).contains(word)));
    if common.is_empty() || own.len() <= LONGEST_NAME { title(&words(own)) } else { title(&common) }
}
