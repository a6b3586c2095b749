//! Setting the timetable's runs beside the entities that speak of them.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use itertools::Itertools;
use jiff::civil::Date;

use super::query::Subject;
use super::scene::{Said, Scene};
use crate::measure::Fate;
use crate::model::FeedKind;
use crate::resolve::{Run, RunKey};
use crate::schedule::{DayRun, Schedule, ServiceDay, TripIx, add_days};

/// How long after its timetabled end a run may still be going.
const LATEST: i64 = 3 * 3600;

pub(super) struct Pair<'a> {
    pub run: Run<'a>,
    /// Absent unless it is under way by the timetable.
    pub fate: Option<Fate>,
    pub update: Option<Said<'a>>,
    pub position: Option<Said<'a>>,
}

impl<'a> Pair<'a> {
    pub fn bare(run: Run<'a>) -> Self {
        Self { run, fate: None, update: None, position: None }
    }

    pub fn said(&self, kind: FeedKind) -> Option<Said<'a>> {
        if kind == FeedKind::TripUpdates { self.update } else { self.position }
    }

    fn take(&mut self, said: Said<'a>) {
        let place = if said.mention.update.is_some() { &mut self.update } else { &mut self.position };
        // Of two for one run, that which says something, and rather that it runs.
        let is_live = |it: Said| it.mention.informs() && !it.mention.relationship.is_cancelled();
        if place.is_none_or(|first| !first.mention.informs() || (is_live(said) && !is_live(first))) {
            *place = Some(said);
            // The run as the feed knows it, which may be a twin or start off the grid.
            if let Some(run) = said.mention.run()
                && run.span.is_some()
                && run.key.start.is_some() == self.run.key.start.is_some()
            {
                self.run = *run;
            }
        }
    }
}

pub(super) fn run_on<'a>(at: usize, schedule: &'a Schedule, date: Date, origin: i64, run: DayRun) -> Run<'a> {
    let start = (!schedule.frequencies(run.trip).is_empty()).then_some(run.start);
    Run {
        schedule,
        key: RunKey { schedule: at, trip: run.trip, date, start },
        dated_a_day_late: false,
        span: Some((origin + i64::from(run.start), origin + i64::from(run.end))),
    }
}

/// The runs of a trip with frequencies are interchangeable, so each entity takes the free one that starts nearest to
/// its own, or else one under way. Returns those that found none.
fn share_out<'a>(pairs: &mut [Pair<'a>], all: &[Said<'a>], main_kind: FeedKind) -> Vec<Said<'a>> {
    let start_of = |said: &Said| said.mention.run().and_then(|run| run.key.start);
    let mut left = Vec::new();
    for &said in all.iter().sorted_by_key(|said| start_of(said).is_none()) {
        let headway = pairs.first().and_then(|it| it.run.frequencies().iter().map(|it| it.headway).max());
        let distance = |pair: &Pair| match (start_of(&said), pair.run.key.start) {
            (Some(own), Some(start)) => {
                Some(own.abs_diff(start)).filter(|it| Some(*it) < headway.map(i32::unsigned_abs))
            }
            _ => pair.fate.map(|_| 0),
        };
        let free = pairs.iter_mut().filter(|pair| pair.said(said.mention.kind()).is_none());
        match free.filter_map(|pair| Some((distance(pair)?, pair))).min_by_key(|(distance, _)| *distance) {
            Some((_, pair)) => pair.take(said),
            None => left.push(said),
        }
    }
    // The tally counts how many of them are served, and not which.
    let is_counted = |pair: &&mut Pair| pair.fate.is_some_and(|fate| fate != Fate::Cancelled);
    let counted = pairs
        .iter_mut()
        .filter(is_counted)
        .sorted_by_key(|pair| pair.said(main_kind).is_none())
        .collect_vec();
    let fates = counted.iter().map(|pair| pair.fate).sorted_by_key(|fate| *fate != Some(Fate::Served));
    counted.into_iter().zip(fates).for_each(|(pair, fate)| pair.fate = fate);
    left
}

impl<'a> Scene<'a> {
    /// Every run of the subject that is near enough to matter, and any other of its runs that a feed speaks of.
    pub fn pairs(&self, subject: &Subject) -> Vec<Pair<'a>> {
        let looks_ahead = matches!(subject, Subject::Trip { .. } | Subject::Stop { .. });
        let (mut pairs, mut placed) = (Vec::new(), HashSet::default());
        for (at, schedule) in self.schedules() {
            let mut days = schedule.days_at(self.main.at);
            let tomorrow = add_days(schedule.today(self.main.at), 1);
            if looks_ahead && days.iter().all(|day| day.date != tomorrow) {
                days.push(schedule.service_day(tomorrow).into());
            }
            for day in &days {
                self.pair_day(at, schedule, day, subject, &mut pairs, &mut placed);
            }
        }
        for (key, all) in
            self.by_trip.iter().filter(|(key, _)| !placed.contains(key)).sorted_by_key(|(key, _)| **key)
        {
            if subject.concerns(key.schedule, &self.main.resolver.schedules[key.schedule], key.trip) {
                pairs.extend(apart(all));
            }
        }
        pairs
    }

    fn pair_day(
        &self,
        at: usize,
        schedule: &'a Schedule,
        day: &ServiceDay,
        subject: &Subject,
        pairs: &mut Vec<Pair<'a>>,
        placed: &mut HashSet<RunKey>,
    ) {
        let clock = self.now() - day.origin;
        let is_near = |run: &DayRun| match subject {
            Subject::Trip { .. } => true,
            Subject::Stop { .. } => i64::from(run.end) + LATEST >= clock,
            _ => (i64::from(run.start)..=i64::from(run.end) + LATEST).contains(&clock),
        };
        let key_of = |trip: TripIx| RunKey { schedule: at, trip, date: day.date, start: None };
        let mut repeating = BTreeMap::<_, (Vec<_>, BTreeSet<_>)>::new();
        for twins in day.runs.chunk_by(|a, b| schedule.are_twins(a, b)).filter(|twins| is_near(&twins[0])) {
            if !twins.iter().any(|run| subject.concerns(at, schedule, run.trip)) {
                continue;
            }
            let run = run_on(at, schedule, day.date, day.origin, twins[0]);
            let mut pair = Pair { fate: self.fates.get(&run.key).copied(), ..Pair::bare(run) };
            if run.key.start.is_some() {
                let (runs, trips) = repeating.entry(run.key.trip).or_default();
                runs.push(pair);
                trips.extend(twins.iter().map(|twin| key_of(twin.trip)));
                continue;
            }
            for key in twins.iter().map(|twin| key_of(twin.trip)) {
                self.by_trip.get(&key).into_iter().flatten().for_each(|said| pair.take(*said));
                placed.insert(key);
            }
            pairs.push(pair);
        }
        for (mut runs, trips) in repeating.into_values() {
            let unplaced = trips.into_iter().filter(|key| placed.insert(*key));
            let all = unplaced.filter_map(|key| self.by_trip.get(&key)).flatten().copied().collect_vec();
            pairs.extend(apart(&share_out(&mut runs, &all, self.kind)));
            pairs.append(&mut runs);
        }
    }
}

/// Runs that only the feeds give: one for each start, or where repeating runs have none, for each vehicle.
fn apart<'a>(all: &[Said<'a>]) -> Vec<Pair<'a>> {
    let mut pairs = BTreeMap::new();
    for (said, run) in all.iter().filter_map(|said| Some((said, said.mention.run()?))) {
        let is_nameless = run.key.start.is_none() && !run.frequencies().is_empty();
        let vehicle = if is_nameless { said.mention.vehicle_id() } else { None };
        pairs.entry((run.key.start, vehicle)).or_insert_with(|| Pair::bare(*run)).take(*said);
    }
    pairs.into_values().collect()
}
