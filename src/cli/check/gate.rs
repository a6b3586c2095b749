//! What `check --base` holds against a change, beyond the findings on its feeds.

use std::sync::Arc;

use itertools::Itertools;

use super::results::Results;
use crate::check::Row;
use crate::config::Config;
use crate::model::text::counted;
use crate::model::{Agency, AgencyId, Feed, FeedId, FeedKind, FindingKind, RuleSetting, Settings, Status};
use crate::rules::Rule;

/// A change by which less is watched. It may be meant, so it fails only under `--strict`.
#[derive(serde::Serialize)]
pub(super) struct Caution {
    pub agency: AgencyId,
    pub message: String,
    /// Whose line of the file it goes beside.
    #[serde(skip)]
    pub feed: Option<FeedId>,
}

fn of_kind(agency: &Agency, kind: FeedKind) -> impl Iterator<Item = &Feed> {
    agency.feeds.iter().filter(move |feed| feed.kind == kind)
}

/// The feed whose place `feed` has taken.
fn counterpart<'a>(feed: &Feed, old: &'a Agency) -> Option<&'a Feed> {
    of_kind(old, feed.kind).min_by_key(|it| (it.id != feed.id, it.ordinal.abs_diff(feed.ordinal)))
}

fn quieter_rules(feed: &Feed, before: Option<&Feed>) -> Vec<String> {
    let quieter = feed.settings.rules.iter().filter_map(|(id, setting)| {
        let earlier = before.and_then(|it| it.settings.rules.get(id));
        let earlier = earlier.map_or(Rule::of(id).map(|rule| rule.severity), |it| it.severity());
        (setting.severity() < earlier).then(|| match setting {
            RuleSetting::Off => format!("`{id}` is muted, so that fault will not be reported"),
            _ => format!("`{id}` is lowered to {}, so it opens no incident", setting.word()),
        })
    });
    quieter.collect()
}

fn looser_settings(new: &Settings, old: &Settings) -> Vec<String> {
    let raised = [
        ("stale_after", new.stale_after > old.stale_after),
        ("open_after", new.open_after > old.open_after),
        ("minimum_trips", new.minimum_trips > old.minimum_trips),
        ("trip_threshold", new.trip_threshold > old.trip_threshold),
        ("stop_threshold", new.stop_threshold > old.stop_threshold),
        ("stale_threshold", new.stale_threshold > old.stale_threshold),
        ("unreliable_threshold", new.unreliable_threshold > old.unreliable_threshold),
        ("coverage_threshold", new.coverage_threshold < old.coverage_threshold),
        ("only_deviations", new.only_deviations && !old.only_deviations),
    ];
    let loosened = raised.into_iter().filter(|(_, is_looser)| *is_looser);
    loosened.map(|(name, _)| format!("`{name}` is loosened, so fewer faults are reported")).collect()
}

/// For those of `agencies` that the base file has too, and with `is_whole`, for those that are gone.
pub(super) fn cautions(agencies: &[Arc<Agency>], old: &Config, is_whole: bool) -> Vec<Caution> {
    let mut cautions = Vec::new();
    for agency in agencies {
        let before = old.agency(&agency.id);
        let mut caution = |feed: Option<&Feed>, message| {
            cautions.push(Caution { agency: agency.id.clone(), message, feed: feed.map(|it| it.id.clone()) })
        };
        for kind in FeedKind::ALL {
            let (had, has) =
                (before.map_or(0, |it| of_kind(it, kind).count()), of_kind(agency, kind).count());
            let message = match kind {
                _ if has >= had => continue,
                FeedKind::Schedule if has == 0 => {
                    "its schedule is removed, so trip ids and coverage are no longer checked".to_owned()
                }
                FeedKind::Schedule => "a schedule is removed, so its trips will not be known".to_owned(),
                _ => format!("a feed of {kind} is removed, and no longer watched"),
            };
            caution(agency.feeds.first(), message);
        }
        if agency.maintenance.iter().any(|it| before.is_none_or(|before| !before.maintenance.contains(it))) {
            caution(agency.feeds.first(), "it has new `maintenance`, during which nobody is told".to_owned());
        }
        let quieter = agency.feeds.iter().flat_map(|feed| {
            // What a new feed takes from the defaults of the base file is nothing new.
            let model = before.and_then(|it| counterpart(feed, it).or(it.feeds.first()));
            let is_usual =
                model.is_none() && old.feeds().any(|(_, it)| it.settings.rules == feed.settings.rules);
            let mut messages = if is_usual { Vec::new() } else { quieter_rules(feed, model) };
            let same_kind = before.and_then(|it| counterpart(feed, it));
            messages
                .extend(same_kind.into_iter().flat_map(|it| looser_settings(&feed.settings, &it.settings)));
            messages.into_iter().map(move |message| (feed, message))
        });
        for (feed, message) in quieter.unique_by(|(_, message)| message.clone()) {
            caution(Some(feed), message);
        }
    }
    let gone = old.agencies.iter().filter(|it| is_whole && agencies.iter().all(|agency| agency.id != it.id));
    let message = "the agency is removed, and no longer watched";
    cautions.extend(gone.map(|it| Caution {
        agency: it.id.clone(),
        message: message.to_owned(),
        feed: None,
    }));
    cautions
}

/// Why nothing came from it, unless that says nothing about the address.
fn failure(row: &Row) -> Option<&str> {
    let says_nothing = [None, Some(FindingKind::Withheld), Some(FindingKind::RateLimited)];
    let has_worked = row.judgement.has_snapshot || row.version.is_some();
    let finding = row.judgement.findings.iter().find(|it| !has_worked && !says_nothing.contains(&it.kind));
    finding.map(|finding| finding.message.as_str())
}

/// The runs that an agency's feeds of one kind serve; where those cannot be counted, their entities.
fn yield_of(rows: &[&Row]) -> (Option<usize>, usize) {
    let served = rows.iter().filter_map(|row| Some(row.judgement.served.as_ref()?.served)).max();
    (served, rows.iter().map(|row| row.judgement.entities).sum())
}

fn shortfall(new: &[&Row], old: &[&Row]) -> Option<String> {
    let (now, before, noun) = match (yield_of(new), yield_of(old)) {
        ((Some(now), _), (Some(before), _)) => (now, before, "run"),
        ((_, now), (_, before)) => (now, before, "trip"),
    };
    let is_known = new.iter().all(|row| row.judgement.has_snapshot || failure(row).is_some());
    let minimum = old.first()?.feed().settings.minimum_trips as usize;
    (is_known && now * 2 <= before && before - now >= minimum)
        .then(|| format!("the new address serves {}, where the old one serves {before}", counted(now, noun)))
}

/// Whether the base file did not have this address for this agency.
pub(super) fn is_new_address(row: &Row, old: &Config) -> bool {
    old.agency(&row.agency.id).is_none_or(|it| it.index_of(&row.feed().id).is_none())
}

/// Fails each new address that does not work, or serves far fewer runs than `base` does.
pub(super) fn object(results: &mut Results, base: &[Row], old: &Config) {
    let objection = |row: &Row| {
        let is_alike =
            |other: &&Row| other.agency.id == row.agency.id && other.feed().kind == row.feed().kind;
        let new = results.feeds.iter().map(|feed| &feed.row).filter(is_alike).collect_vec();
        match failure(row) {
            _ if !is_new_address(row, old) => None,
            Some(reason) => Some(format!("the new address does not work: {reason}")),
            None if row.feed().kind.carries_trips() => {
                shortfall(&new, &base.iter().filter(is_alike).collect_vec())
            }
            None => None,
        }
    };
    let objections = results.feeds.iter().map(|feed| objection(&feed.row)).collect_vec();
    for (feed, objection) in results.feeds.iter_mut().zip(objections).filter(|(_, it)| it.is_some()) {
        feed.status = Status::Fail;
        feed.excused = false;
        feed.objection = objection;
    }
}
