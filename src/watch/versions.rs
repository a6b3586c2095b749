//! The stored versions of one schedule feed, and which of them is in force.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::{Download, Effect};
use crate::diagnose::{OtherVersion, TripIdSet};
use crate::model::{FeedIndex, Time, Trim, Validators};
use crate::schedule::{Schedule, add_days};

const VERSIONS_KEPT: usize = 4;
/// The local hour by which one service day has given way to the next.
const DAY_STARTS: i8 = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub hash: String,
    pub label: Option<String>,
    pub downloaded_at: Time,
    pub zone: Option<String>,
    pub trips: usize,
    /// The three dates are absent without a usable calendar.
    pub first_day: Option<Date>,
    pub takes_effect: Option<Date>,
    pub last_day: Option<Date>,
    /// When its calendar alone has it take effect, whatever feed_start_date says.
    pub serves_from: Option<Date>,
    /// Set once a feed has been seen to use it ahead of its feed_start_date.
    pub is_followed: bool,
    pub in_force: bool,
    /// Once it has been displaced: until when a feed may still follow it.
    pub grace_until: Option<Time>,
    pub validators: Validators,
}

impl Version {
    fn of(schedule: &Schedule, validators: Validators, now: Time) -> Self {
        let span = if schedule.has_calendar() { schedule.calendar.span() } else { None };
        let serves_from = span.and(schedule.calendar.takes_effect(schedule.today(now)));
        Self {
            hash: schedule.hash.clone(),
            label: schedule.label.clone(),
            downloaded_at: now,
            zone: schedule.zone.as_ref().and_then(TimeZone::iana_name).map(str::to_owned),
            trips: schedule.trip_ids.len(),
            first_day: span.map(|span| span.0),
            takes_effect: span.and(serves_from.max(schedule.declared_start)),
            serves_from,
            is_followed: false,
            last_day: span.map(|span| span.1),
            in_force: false,
            grace_until: None,
            validators,
        }
    }

    pub fn time_zone(&self) -> TimeZone {
        self.zone.as_deref().and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC)
    }

    pub(super) fn spans(&self, now: Time) -> bool {
        let today = now.date_in(&self.time_zone());
        self.first_day.is_none_or(|first| first <= today) && self.last_day.is_none_or(|last| today <= last)
    }

    pub fn is_upcoming(&self, now: Time) -> bool {
        self.takes_effect.is_some_and(|date| date > now.date_in(&self.time_zone()))
    }

    fn serves_today(&self, now: Time) -> bool {
        self.spans(now) && self.serves_from.is_some_and(|date| date <= now.date_in(&self.time_zone()))
    }

    /// The start of the first service day on which the agency could be expected to follow this version.
    fn binding_from(&self) -> Option<Time> {
        let zone = self.time_zone();
        let day = self.takes_effect.max(Some(add_days(self.downloaded_at.date_in(&zone), 1)))?;
        Some(Time::from_unix(zone.to_timestamp(day.at(DAY_STARTS, 0, 0, 0)).ok()?.as_second()))
    }
}

pub(super) struct ScheduleVersions {
    feed: FeedIndex,
    /// What the agency's realtime feeds take off the schedule's ids.
    trims: Vec<Trim>,
    /// Oldest first.
    versions: Vec<Version>,
    loaded: Option<Arc<Schedule>>,
    /// Just loaded, and not yet known to be wanted.
    arrived: Option<Arc<Schedule>>,
    /// The ids of the versions that are not in force, by hash.
    ids: BTreeMap<String, TripIdSet>,
    /// The versions that the driver is loading.
    requested: Vec<String>,
    ids_lost: Option<(u64, (usize, usize))>,
    /// Whether the list of versions has changed since it was last saved.
    pub is_unsaved: bool,
}

impl ScheduleVersions {
    pub fn new(feed: FeedIndex, trims: Vec<Trim>) -> Self {
        Self {
            feed,
            trims,
            versions: Vec::new(),
            loaded: None,
            arrived: None,
            ids: BTreeMap::new(),
            requested: Vec::new(),
            ids_lost: None,
            is_unsaved: false,
        }
    }

    pub fn all(&self) -> &[Version] {
        &self.versions
    }

    pub fn in_force(&self) -> Option<&Arc<Schedule>> {
        self.loaded.as_ref()
    }

    pub fn is_in_force(&self, version: &Version) -> bool {
        self.loaded.as_ref().is_some_and(|schedule| schedule.hash == version.hash)
    }

    pub fn is_loading(&self) -> bool {
        !self.requested.is_empty()
    }

    pub fn restore(&mut self, versions: Vec<Version>, now: Time, effects: &mut Vec<Effect>) {
        self.versions = versions;
        let wanted = self.wanted(now);
        let others = (0..self.versions.len()).filter(|position| Some(*position) != wanted);
        self.requested =
            wanted.into_iter().chain(others).map(|position| self.versions[position].hash.clone()).collect();
        effects.extend(
            self.requested.iter().map(|hash| Effect::LoadVersion { feed: self.feed, hash: hash.clone() }),
        );
    }

    pub fn downloaded(&mut self, download: Download, now: Time) {
        let Download { schedule, validators, .. } = download;
        match (schedule, self.versions.last_mut()) {
            (Some(schedule), _) => {
                let earlier = self
                    .versions
                    .iter()
                    .position(|it| it.hash == schedule.hash)
                    .map(|at| self.versions.remove(at));
                let in_force = earlier.is_some_and(|version| version.in_force);
                self.versions.push(Version { in_force, ..Version::of(&schedule, validators, now) });
                self.arrived = Some(schedule);
            }
            (None, Some(published)) if published.validators != validators => {
                published.validators = validators
            }
            (None, _) => return,
        }
        self.is_unsaved = true;
    }

    /// No schedule means that the copy is gone or damaged.
    pub fn loaded(&mut self, hash: &str, schedule: Option<Arc<Schedule>>) {
        self.requested.retain(|requested| requested != hash);
        match (&schedule, self.versions.iter_mut().find(|version| version.hash == hash)) {
            (Some(schedule), Some(version)) if version.serves_from.is_none() => {
                version.serves_from =
                    Version::of(schedule, Validators::default(), version.downloaded_at).serves_from;
            }
            (Some(_), _) => {}
            (None, _) => {
                self.versions.retain(|version| version.hash != hash);
                self.is_unsaved = true;
            }
        }
        self.arrived = schedule;
    }

    /// Brings the published version forward, if it serves today and `fits_better` than the one in force.
    pub fn follow_early(&mut self, fits_better: impl Fn(&TripIdSet) -> bool, now: Time) {
        if let Some(version) =
            self.versions.last_mut().filter(|it| it.is_upcoming(now) && it.serves_today(now))
            && self.ids.get(&version.hash).is_some_and(fits_better)
        {
            version.is_followed = true;
        }
    }

    /// The newest version that has taken effect and covers today; failing that, the nearest thing.
    fn wanted(&self, now: Time) -> Option<usize> {
        let last_runs_remain = |version: &Version| {
            self.is_in_force(version) && self.loaded.as_ref().is_some_and(|it| it.covers(now))
        };
        (self
            .versions
            .iter()
            .rposition(|version| version.spans(now) && (version.is_followed || !version.is_upcoming(now))))
        .or_else(|| self.versions.iter().rposition(|version| version.spans(now)))
        .or_else(|| self.versions.iter().rposition(last_runs_remain))
        .or_else(|| self.versions.len().checked_sub(1))
    }

    /// Puts the right version in force, or asks for it. Returns whether the one in memory changed.
    pub fn choose(&mut self, now: Time, effects: &mut Vec<Effect>) -> bool {
        let wanted = self.wanted(now).map(|position| self.versions[position].hash.clone());
        let (promoted, other) = match self.arrived.take() {
            Some(schedule) if Some(&schedule.hash) == wanted.as_ref() => (Some(schedule), None),
            other => (None, other),
        };
        let changed = promoted.is_some();
        let has_news = changed || other.is_some();
        self.ids.extend(other.map(|schedule| (schedule.hash.clone(), TripIdSet::of(&schedule, &self.trims))));
        if let Some(schedule) = promoted {
            self.put_in_force(schedule);
        } else if let Some(hash) =
            wanted.filter(|hash| self.loaded.as_ref().is_none_or(|it| it.hash != *hash))
            && !self.requested.contains(&hash)
        {
            self.requested.push(hash.clone());
            effects.push(Effect::LoadVersion { feed: self.feed, hash });
        }
        if has_news {
            self.prune();
            self.is_unsaved = true;
        }
        changed
    }

    fn put_in_force(&mut self, schedule: Arc<Schedule>) {
        if let Some(displaced) = self.loaded.take().filter(|displaced| displaced.hash != schedule.hash) {
            let ids = TripIdSet::of(&displaced, &self.trims);
            // A daily export with the same trips would otherwise push the real previous version out.
            let has_same_trips = ids == TripIdSet::of(&schedule, &self.trims);
            let place = |hash: &str| self.versions.iter().position(|version| version.hash == hash);
            if has_same_trips && place(&displaced.hash) < place(&schedule.hash) {
                self.versions.retain(|version| version.hash != displaced.hash);
            } else {
                self.ids.insert(displaced.hash.clone(), ids);
            }
        }
        let binding_from =
            self.versions.iter().find(|it| it.hash == schedule.hash).and_then(Version::binding_from);
        for version in &mut self.versions {
            let in_force = version.hash == schedule.hash;
            if version.in_force || in_force {
                version.grace_until = if in_force { None } else { binding_from };
            }
            version.in_force = in_force;
        }
        self.ids.remove(&schedule.hash);
        self.loaded = Some(schedule);
    }

    fn prune(&mut self) {
        while self.versions.len() > VERSIONS_KEPT {
            let oldest = self.versions.iter().position(|version| !version.in_force).unwrap_or(0);
            self.versions.remove(oldest);
        }
        self.ids.retain(|hash, _| self.versions.iter().any(|version| version.hash == *hash));
    }

    pub fn other_versions(&self, now: Time) -> impl Iterator<Item = OtherVersion<'_>> {
        self.versions.iter().filter_map(move |version| {
            let ids = self.ids.get(&version.hash)?;
            let starts = if version.is_upcoming(now) { version.takes_effect } else { None };
            Some(OtherVersion {
                ids,
                starts,
                grace_until: version.grace_until,
                serves_today: version.serves_today(now),
            })
        })
    }

    /// The published version, while it waits to take effect.
    pub fn upcoming(&self, now: Time) -> Option<&Version> {
        self.versions.last().filter(|version| !self.is_in_force(version) && version.is_upcoming(now))
    }

    /// How many of today's trip ids the upcoming version lacks, and how many there are.
    pub fn ids_lost(&mut self, now: Time) -> Option<(usize, usize)> {
        let (upcoming, schedule) = self.upcoming(now).zip(self.loaded.as_ref())?;
        let (ids, today) = (self.ids.get(&upcoming.hash)?, schedule.today(now));
        let about = crate::model::fingerprint((&upcoming.hash, &schedule.hash, today));
        if self.ids_lost.is_none_or(|(known, _)| known != about) {
            // On a day without service, every id stands in for today's.
            let is_idle = schedule.calendar.trips_on(today) == 0;
            let current =
                || schedule.trip_ids.iter().filter(|(trip, _)| is_idle || schedule.may_run_on(*trip, today));
            self.ids_lost =
                Some((about, (current().filter(|(_, id)| !ids.contains(id)).count(), current().count())));
        }
        self.ids_lost.map(|(_, counts)| counts)
    }
}
