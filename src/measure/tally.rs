//! The expected runs of each route, and what has become of each: served, or why not.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::listing::{Fate, ListedRun};
use super::reading::{Reading, RouteKey, RunReading, Stray, Tracking};
use crate::model::{ByLoss, FeedKind, Loss, RouteRef, Served, Time};
use crate::resolve::RunKey;
use crate::schedule::{DayRun, Schedule, ServiceDay, TripIx};

/// A feed that has failed for this long no longer speaks for its closures.
const CLOSURES_HOLD_FOR: Duration = Duration::from_hours(24);
/// Vehicles often finish, and leave the feed, a little before the timetable does.
const LAST_SECONDS: i32 = 180;

/// The readings of one agency's feeds, as seen from one of them.
pub struct AgencyReadings<'a> {
    pub kind: FeedKind,
    pub own: &'a Reading,
    /// The other feeds of the same kind.
    pub siblings: Vec<&'a Reading>,
    /// Every feed, of any kind.
    pub all: Vec<&'a Reading>,
    /// Whether to keep each run, and not only their counts.
    pub lists_runs: bool,
}

#[derive(Default)]
pub struct Tally {
    /// Those with an expected run.
    pub routes: Vec<RouteTally>,
    pub lost: Vec<LostRun>,
    /// How many vehicles have lately been seen to move.
    pub moving: usize,
    /// Only where it is asked for.
    pub(super) listed: Option<Vec<ListedRun>>,
}

pub struct RouteTally {
    pub(super) key: RouteKey,
    pub route: RouteRef,
    pub expected: usize,
    /// Ten minutes or half-way through.
    pub settled: usize,
    /// By any feed of the kind.
    pub served: usize,
    pub served_by_this_feed: usize,
    pub lost: ByLoss<usize>,
    /// The absent runs that have only just begun or are about to end, which proves nothing.
    pub marginal: usize,
    /// The runs in between, absent or not.
    pub in_mid_run: usize,
    /// Of those that this feed alone serves: exactly on time with a vehicle, and without one.
    pub on_time: usize,
    pub bare: usize,
    /// Absent runs that began after the predictions last changed.
    pub missed_starts: usize,
    /// Absent runs that began after another feed of the kind was last polled.
    unseen: usize,
    /// How many runs a second are taking the place of others.
    pub turnover: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct LostRun {
    pub schedule: usize,
    pub trip: TripIx,
    pub loss: Loss,
    pub since: Option<Time>,
}

impl RouteTally {
    fn new(key: RouteKey, schedule: &Schedule) -> Self {
        Self {
            key,
            route: schedule.route_ref(key.1),
            expected: 0,
            settled: 0,
            served: 0,
            served_by_this_feed: 0,
            lost: ByLoss::default(),
            marginal: 0,
            in_mid_run: 0,
            on_time: 0,
            bare: 0,
            missed_starts: 0,
            unseen: 0,
            turnover: 0.0,
        }
    }

    /// The runs that say something about the feed.
    pub fn judged(&self) -> usize {
        self.expected - self.marginal
    }

    /// Without the marginal runs.
    pub fn lost_for_certain(&self, loss: Loss) -> usize {
        self.lost[loss] - if loss == Loss::Absent { self.marginal } else { 0 }
    }

    /// Counts runs that this feed seemed to serve as lost after all.
    pub fn discount(&mut self, runs: usize, loss: Loss) {
        let runs = runs.min(self.served_by_this_feed);
        self.served_by_this_feed -= runs;
        self.served -= runs;
        self.lost[loss] += runs;
    }

    /// Takes one run off the absent ones, a marginal one last. Returns whether there was any.
    fn take_absent(&mut self) -> bool {
        let Some(left) = self.lost[Loss::Absent].checked_sub(1) else { return false };
        self.lost[Loss::Absent] = left;
        self.marginal = self.marginal.min(left);
        true
    }
}

/// One run as riders see it, which the schedule may list under several ids.
struct Expected<'a> {
    at: usize,
    schedule: &'a Schedule,
    day: &'a ServiceDay,
    twins: &'a [DayRun],
}

impl Expected<'_> {
    fn keys(&self) -> impl Iterator<Item = RunKey> {
        let repeats = !self.schedule.frequencies(self.twins[0].trip).is_empty();
        self.twins.iter().map(move |run| RunKey {
            schedule: self.at,
            trip: run.trip,
            date: self.day.date,
            start: repeats.then_some(run.start),
        })
    }
}

/// How many runs of each trip with frequencies have been paired with an entity so far.
type Paired = HashMap<(usize, TripIx), usize>;

impl AgencyReadings<'_> {
    pub fn tally(&self, schedules: &[Arc<Schedule>], now: Time) -> Tally {
        let mut routes = BTreeMap::new();
        let listed = self.lists_runs.then(Vec::new);
        let mut tally = Tally { moving: self.own.moves.len(), listed, ..Tally::default() };
        let mut paired = Paired::default();
        for (at, schedule) in schedules.iter().enumerate() {
            for day in schedule.days_at(now) {
                let clock = now.unix() - day.origin;
                let have_not_ended = |twins: &&[DayRun]| clock <= i64::from(twins[0].end);
                let under_way =
                    day.started_lately(now).chunk_by(|a, b| schedule.are_twins(a, b)).filter(have_not_ended);
                for twins in under_way {
                    let run = Expected { at, schedule, day: &day, twins };
                    let key = (at, schedule.trip(twins[0].trip).route);
                    let fate = if let Some(is_cancelled) = self.awaited(&run, now) {
                        let route = routes.entry(key).or_insert_with(|| RouteTally::new(key, schedule));
                        let lost = self.count(&run, is_cancelled, route, &mut paired, now);
                        tally.lost.extend(lost);
                        lost.map_or(Fate::Served, |lost| Fate::Lost(lost.loss))
                    } else if schedule.runs_on_booking(twins[0].trip) {
                        continue;
                    } else {
                        Fate::Cancelled
                    };
                    if let Some(listed) = &mut tally.listed {
                        listed.extend(self.listed(&run, fate));
                    }
                }
            }
        }
        for (reading, is_own) in self.siblings.iter().map(|it| (*it, false)).chain([(self.own, true)]) {
            for key in &reading.stand_ins {
                if let Some(route) = routes.get_mut(key).filter(|route| route.lost[Loss::Absent] > 0) {
                    route.take_absent();
                    route.served += 1;
                    route.served_by_this_feed += usize::from(is_own);
                }
            }
        }
        tally.routes = routes.into_values().collect();
        tally
    }

    fn listed(&self, run: &Expected, fate: Fate) -> Option<ListedRun> {
        let is_on_time = |key| {
            matches!(
                self.own.runs.get(&key),
                Some(RunReading::Served(Tracking::ExactlyOnTime | Tracking::Bare))
            )
        };
        let key = run.keys().next()?;
        Some(ListedRun {
            key,
            fate,
            route: run.schedule.trip(key.trip).route,
            is_exactly_on_time: run.keys().any(is_on_time),
        })
    }

    /// Whether riders are waiting for the run; if so, whether a feed wrongly has it cancelled.
    fn awaited(&self, run: &Expected, now: Time) -> Option<bool> {
        let Expected { at, schedule, day, twins } = *run;
        let cancels = |reading: &&Reading| {
            !reading.cancelled.is_empty() && run.keys().any(|key| reading.cancelled.contains_key(&key))
        };
        let closes = |reading: &&Reading| {
            !reading.closures.is_empty()
                && now.since(reading.read_at) < CLOSURES_HOLD_FOR
                && twins.iter().any(|twin| reading.closures.stop(at, schedule, day, twin, now.unix()))
        };
        let runs_as = |key: RunKey| {
            self.all.iter().any(|it| it.runs.get(&key).is_some_and(|run| run.is_served()))
                && !self.all.iter().any(|it| it.cancelled.contains_key(&key))
        };
        // A feed may cancel one twin because it serves the other.
        let is_cancelled = self.all.iter().any(cancels) && !run.keys().any(runs_as);
        if !is_cancelled && !schedule.runs_on_booking(twins[0].trip) && !self.all.iter().any(closes) {
            return Some(false);
        }
        let moves_along = |key: RunKey| {
            self.all
                .iter()
                .filter_map(|reading| reading.moves.get(&key))
                .any(|it| it.is_along(schedule, key.trip))
        };
        run.keys().any(moves_along).then_some(is_cancelled)
    }

    fn count(
        &self,
        run: &Expected,
        is_cancelled: bool,
        route: &mut RouteTally,
        paired: &mut Paired,
        now: Time,
    ) -> Option<LostRun> {
        let first = run.twins[0];
        let nth = (!run.schedule.frequencies(first.trip).is_empty()).then(|| {
            let count = paired.entry((run.at, first.trip)).or_default();
            *count += 1;
            *count - 1
        });
        let best_in = |reading: &Reading| {
            let said = run.keys().filter_map(|key| match nth {
                Some(nth) => reading.repeats.get(&(key.schedule, key.trip))?.get(nth).copied(),
                None => reading.runs.get(&key).copied(),
            });
            said.max_by_key(|it| it.is_served())
        };
        let own = best_in(self.own);
        let elsewhere =
            self.siblings.iter().filter_map(|reading| best_in(reading)).max_by_key(|it| it.is_served());
        let is_served_elsewhere = elsewhere.is_some_and(RunReading::is_served);

        let clock = now.unix() - run.day.origin;
        let (settled_at, ending_at) =
            (first.settled_at(), first.end - LAST_SECONDS.min((first.end - first.start) / 10));
        let is_marginal = !(i64::from(settled_at)..=i64::from(ending_at)).contains(&clock);
        route.expected += 1;
        route.settled += usize::from(clock >= i64::from(settled_at));
        if !is_marginal {
            route.in_mid_run += 1;
            route.turnover += 1.0 / f64::from((ending_at - settled_at).max(60));
        }
        if let Some(RunReading::Served(tracking)) = own {
            route.served += 1;
            route.served_by_this_feed += 1;
            route.on_time += usize::from(!is_served_elsewhere && tracking == Tracking::ExactlyOnTime);
            route.bare += usize::from(!is_served_elsewhere && tracking == Tracking::Bare);
            return None;
        } else if is_served_elsewhere {
            route.served += 1;
            return None;
        }
        let (loss, since) = match (self.own.blanket, own.or(elsewhere)) {
            (Some(loss), _) => (loss, None),
            _ if is_cancelled && self.kind == FeedKind::TripUpdates => (Loss::WronglyCancelled, None),
            (_, Some(RunReading::Lost(loss, since))) => (loss, since),
            _ => (Loss::Absent, None),
        };
        route.lost[loss] += 1;
        if loss == Loss::Absent {
            let started = Time::from_unix(run.day.origin + i64::from(first.start));
            route.marginal += usize::from(is_marginal);
            route.unseen += usize::from(self.siblings.iter().any(|it| it.polled_at < started));
            route.missed_starts += usize::from(self.own.predictions.is_some_and(|it| it.since < started));
        }
        Some(LostRun { schedule: run.at, trip: first.trip, loss, since })
    }
}

impl Reading {
    /// Since when no prediction has moved, if the feed has gone on being made for `at_least` that long.
    pub fn predictions_unchanged_for(&self, at_least: Duration) -> Option<Time> {
        self.predictions.map(|it| it.since).filter(|since| self.made_at.since(*since) >= at_least)
    }
}

impl Tally {
    /// Explains absent runs by the live trips that match nothing: on the same route where they name one of ours,
    /// and otherwise on the routes that are `likely`, the emptiest first.
    pub fn charge_strays(
        &mut self,
        reading: &Reading,
        with_foreign: bool,
        likely: impl Fn(&RouteTally) -> bool,
    ) {
        let mut unplaced = Vec::new();
        for stray in reading.strays.iter().filter(|stray| with_foreign || !stray.is_foreign) {
            let own_route =
                stray.route.and_then(|key| self.routes.binary_search_by_key(&key, |it| it.key).ok());
            match own_route.filter(|at| self.routes[*at].lost[Loss::Absent] > 0) {
                Some(at) => {
                    self.routes[at].take_absent();
                    self.routes[at].lost[stray.loss] += 1;
                }
                None => unplaced.push(*stray),
            }
        }
        let mut routes: Vec<_> = self.routes.iter_mut().filter(|route| likely(route)).collect();
        routes.sort_by_key(|route| route.served * 100 / route.expected);
        // Those that name no route are taken first, from the end.
        unplaced.sort_by_key(|stray| stray.route.is_none());
        for route in routes {
            let fits = |stray: &mut Stray, route: &RouteTally| {
                let has_gap = route.lost[Loss::Absent] > route.marginal;
                (route.served == 0 && route.lost[Loss::Absent] > 0) || (has_gap && stray.route.is_none())
            };
            while let Some(stray) = unplaced.pop_if(|stray| fits(stray, route)) {
                route.take_absent();
                route.lost[stray.loss] += 1;
            }
        }
    }

    /// On routes that another feed `tracks`, a run that began after its latest poll may well be in it by now.
    pub fn leave_out_unseen(&mut self, tracks: impl Fn(&RouteTally) -> bool) {
        for route in self.routes.iter_mut().filter(|route| tracks(route)) {
            for _ in 0..std::mem::take(&mut route.unseen) {
                route.expected -= usize::from(route.take_absent());
            }
        }
        self.routes.retain(|route| route.expected > 0);
    }

    pub fn served(&self) -> Served {
        let mut served = Served::default();
        for route in &self.routes {
            served.expected += route.expected;
            served.served += route.served;
            for (loss, count) in route.lost.iter().filter(|(_, count)| *count > 0) {
                *served.lost.entry(loss.reason()).or_default() += count;
            }
        }
        served
    }
}
