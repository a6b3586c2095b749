//! Setting one poll's tally against the baseline: whether the agency is in service, and what riders are losing.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::baseline::{Baseline, TRACKED};
use super::suspicion::{Balance, RouteBalance, Suspicions};
use crate::measure::{Excess, Extent, Losses, Peaks, Reading, RouteTally, Service, Tally};
use crate::model::text::lossy;
use crate::model::{Feed, FeedKind, Loss, RouteRef, Time};
use crate::rules::Rule;
use crate::schedule::Schedule;

/// One poll of one feed, and what is usual for it.
pub(super) struct Weighing<'a> {
    pub feed: &'a Feed,
    pub reading: &'a Reading,
    pub baseline: &'a Baseline,
    /// Of the agency's other feeds of this kind.
    pub siblings: Vec<&'a Baseline>,
    pub siblings_have_reported: bool,
    pub has_entities: bool,
    pub lists_every_run: bool,
    pub usually_names_routes_only: bool,
    /// Whether the feed follows another version of the schedule, as it may for now.
    pub is_between_versions: bool,
    /// The latest poll out of service.
    pub idle_until: Time,
    /// Whether the poll before was critical in service. Riders go on losing for as long as any run is under way.
    pub is_failing: bool,
    pub lasted: Duration,
    pub now: Time,
}

/// Which routes count at this poll, and for how much.
struct Expectation<'a> {
    weighing: &'a Weighing<'a>,
    suspicions: &'a Suspicions,
    has_baseline: bool,
    nothing_is_served: bool,
}

impl Expectation<'_> {
    /// The share of a route's runs that this feed should serve. Nothing for a route that does not count.
    fn level(&self, route: &str) -> Option<f64> {
        let Weighing { baseline, siblings, siblings_have_reported, .. } = self.weighing;
        let before_dark = self.suspicions.dark_routes.get(route).map(|dark| dark.usually_served);
        match before_dark.or(baseline.routes.get(route).map(|it| it.served)) {
            Some(level) if level >= TRACKED => Some(level),
            Some(_) if self.has_baseline => None,
            _ if siblings.iter().any(|sibling| sibling.tracks(route)) => None,
            _ => (!self.has_baseline || (self.nothing_is_served && *siblings_have_reported)).then_some(1.0),
        }
    }

    /// The same for all the agency's feeds of this kind together.
    fn pooled_level(&self, route: &str) -> f64 {
        let theirs =
            self.weighing.siblings.iter().filter(|it| it.tracks(route)).filter_map(|it| it.routes.get(route));
        (self.level(route).unwrap_or(0.0) + theirs.map(|it| it.served).sum::<f64>()).min(1.0)
    }
}

/// The runs of a route that this feed usually serves and no feed does now, out of `runs`.
fn lost_beyond_usual(route: &RouteTally, level: f64, runs: usize) -> f64 {
    (level * runs as f64 - route.served_by_this_feed as f64).min(runs as f64 - route.served as f64)
}

/// Where nothing is served, a run that has only just begun is as lost as the rest.
fn runs_at_stake(route: &RouteTally) -> usize {
    if route.served == 0 { route.expected } else { route.judged() }
}

impl Weighing<'_> {
    pub fn weigh(
        &self,
        mut tally: Tally,
        schedules: &[Arc<Schedule>],
        peaks: &mut Peaks,
        suspicions: &mut Suspicions,
    ) -> (Service, Losses) {
        let minimum = self.feed.settings.minimum_trips as usize;
        let frozen_since = self.discount_frozen_predictions(&mut tally, minimum);
        self.discount_timetable_echoes(&mut tally, minimum);
        let has_baseline = self.baseline.knows_routes();
        let nothing_is_served = tally.routes.iter().all(|route| route.served == 0);
        // Another agency's trips are no stand-in for ours.
        let with_foreign = nothing_is_served && !self.baseline.has_foreign_trips;
        let may_be_replaced =
            |route: &RouteTally| !has_baseline || nothing_is_served || self.baseline.tracks(&route.route.id);
        tally.charge_strays(self.reading, with_foreign, may_be_replaced);

        let before = suspicions.clone();
        let expectation =
            Expectation { weighing: self, suspicions: &before, has_baseline, nothing_is_served };
        let newly_served = tally
            .routes
            .iter()
            .filter(|it| it.served_by_this_feed > 0 && !self.baseline.routes.contains_key(&it.route.id));
        let newly_served: Vec<_> = newly_served.map(|route| route.route.id.as_str()).collect();
        let counts = |id: &str| expectation.level(id).is_some() || newly_served.contains(&id);
        let settled =
            tally.routes.iter().filter(|route| counts(&route.route.id)).map(|route| route.settled).sum();
        let mut service = peaks.service(schedules, |id| counts(&lossy(id)), settled, minimum, self.now);
        service.is_thin |= self.is_failing && !service.in_service && settled > 0;
        // So few runs only say something when they are added up, which takes a history.
        service.is_thin &= has_baseline && !self.baseline.is_inherited && self.lists_every_run;
        service.in_service |= service.is_thin;

        let counted: Vec<_> = tally
            .routes
            .iter()
            .filter_map(|route| Some((route, expectation.level(&route.route.id)?)))
            .collect();
        let not_judged_because = self.reason_not_to_judge(service);
        let balance = self.balance(&counted, service, has_baseline);
        let mut excess = None;
        if not_judged_because.is_none() && service.is_thin && balance.loss == Loss::StaleFeed {
            suspicions.weigh_slump(&balance);
        } else if not_judged_because.is_some() || self.reading.has_failed() {
            suspicions.rest(self.now);
        } else if has_baseline && !self.baseline.is_inherited {
            excess = suspicions.weigh(&balance).map(|(extent, since)| {
                let loss = match (extent, suspicions.slump.and_then(|slump| slump.confirmed)) {
                    (Extent::Everything, Some(loss)) => loss,
                    (Extent::Routes, _) => self.main_loss(
                        counted.iter().map(|it| it.0).filter(|it| suspicions.is_confirmed_dark(&it.route.id)),
                        false,
                    ),
                    _ => balance.loss,
                };
                Excess { loss, extent, runs: 0, since }
            });
        } else {
            excess = self.excess_without_history(&counted, &balance, nothing_is_served);
        }
        let displaces = |loss: &Loss| self.displaces(*loss, &counted, &balance, has_baseline);
        let displacing = [Loss::UnknownId, Loss::NotRunning].into_iter().filter(displaces).collect();

        let is_about_routes = excess.is_some_and(|excess| excess.extent == Extent::Routes);
        let concerned = counted
            .iter()
            .filter(|(route, _)| !is_about_routes || suspicions.is_confirmed_dark(&route.route.id));
        let shortfalls: Vec<_> = concerned
            .map(|&(route, level)| (route, level, lost_beyond_usual(route, level, runs_at_stake(route))))
            .collect();
        let lost = shortfalls.iter().map(|(.., lost)| lost).sum::<f64>().max(0.0);
        let own_usual: f64 = counted.iter().map(|(route, level)| level * runs_at_stake(route) as f64).sum();
        let usual: f64 = tally
            .routes
            .iter()
            .map(|it| expectation.pooled_level(&it.route.id) * runs_at_stake(it) as f64)
            .sum();
        let part = |runs: f64| if usual > 0.0 { (runs / usual).min(1.0) } else { 0.0 };
        let routes = losing_routes(&shortfalls);
        if let Some(excess) = &mut excess {
            excess.runs = (lost.round() as usize).max(1);
            if let Some(stopped_at) = frozen_since.or(typical_start(&tally, excess.loss)) {
                excess.since = excess.since.min(stopped_at.max(self.idle_until));
            }
        }
        let losses = Losses {
            rests_on_too_few_runs: service.is_thin
                && suspicions.slump.is_none_or(|it| it.confirmed.is_none()),
            is_normal: excess.is_none() && not_judged_because.is_none() && !suspicions.is_slumping(self.now),
            teaches: excess.is_none()
                && !self.is_between_versions
                && !self.reading.has_failed()
                && (service.in_service || !balance.serves_nothing || !newly_served.is_empty()),
            is_covered_elsewhere: has_baseline
                && own_usual > 0.0
                && !nothing_is_served
                && lost <= own_usual / 4.0,
            portion: part(own_usual),
            share: part(lost),
            routes,
            displacing,
            excess,
            not_judged_because,
            has_baseline,
            tally,
        };
        (service, losses)
    }

    fn reason_not_to_judge(&self, service: Service) -> Option<&'static str> {
        if !self.lists_every_run {
            Some("the feed does not set out to list every running trip")
        } else if self.is_between_versions {
            Some("the feed follows another version of the schedule")
        } else if !service.in_service {
            Some("the agency is not in service")
        } else {
            self.usually_names_routes_only.then_some("the feed names routes, but not trips")
        }
    }

    /// Whether the rule for a loss is muted or lowered, so that the loss opens nothing.
    fn excuses(&self, loss: Loss) -> bool {
        !self.feed.settings.rules.is_empty()
            && Rule::explaining(loss).is_some_and(|rule| self.feed.settings.excuses(&rule.id()))
    }

    fn balance<'t>(
        &self,
        counted: &[(&'t RouteTally, f64)],
        service: Service,
        has_baseline: bool,
    ) -> Balance<'t> {
        let serves_nothing = counted.iter().all(|(route, _)| route.served_by_this_feed == 0);
        let occurs = |loss: &Loss| counted.iter().any(|(route, _)| route.lost[*loss] > 0);
        // A feed that serves nothing is `empty`, whatever is said of `low-coverage`.
        // One that has frozen as a whole is followed under its own rule, muted or not, lest it come back as `empty`.
        let counts_anyway = |loss: &Loss| loss.is_silence() || matches!(loss, Loss::Frozen | Loss::OldData);
        let is_excused = |loss: &Loss| !(serves_nothing && counts_anyway(loss)) && self.excuses(*loss);
        let excused: Vec<_> = Loss::ALL.into_iter().filter(occurs).filter(is_excused).collect();
        let route = |&(route, level): &(&'t RouteTally, f64)| {
            let runs = if self.has_entities { route.judged() } else { route.judged().max(route.settled) };
            let excused: usize = excused.iter().map(|loss| route.lost_for_certain(*loss)).sum();
            let lost = lost_beyond_usual(route, level, runs);
            RouteBalance {
                id: &route.route.id,
                level,
                runs,
                expected: route.expected,
                in_mid_run: route.in_mid_run,
                lost: lost - lost.clamp(0.0, excused as f64),
                is_dark: route.served + excused == 0 && self.baseline.routes.contains_key(&route.route.id),
                turnover: route.turnover,
            }
        };
        Balance {
            routes: counted.iter().map(route).collect(),
            serves_nothing,
            loss: self.main_loss(counted.iter().map(|(route, _)| *route), has_baseline && !serves_nothing),
            tracked_routes: self.baseline.routes.values().filter(|route| route.served >= TRACKED).count(),
            run_hours: self.baseline.run_hours,
            minimum: service.minimum as f64,
            collapse: 1.0 - self.feed.settings.coverage_threshold,
            lasted: self.lasted,
            now: self.now,
        }
    }

    /// The reason that lost the most runs on these routes.
    fn main_loss<'t>(
        &self,
        routes: impl Iterator<Item = &'t RouteTally> + Clone,
        beyond_usual: bool,
    ) -> Loss {
        let runs = routes.clone().map(RouteTally::judged).sum::<usize>() as f64;
        let serves_any = routes.clone().any(|route| route.served > 0);
        let mut main = (Loss::Absent, 0.0);
        for loss in Loss::ALL {
            let lost = routes.clone().map(|route| route.lost_for_certain(loss)).sum::<usize>() as f64;
            let lost = if beyond_usual { lost - self.baseline.usually_loses(loss) * runs } else { lost };
            if lost > main.1 && !(serves_any && self.excuses(loss)) {
                main = (loss, lost);
            }
        }
        main.0
    }

    /// With nothing to compare with, runs that are merely absent prove little; those that the feed gets wrong do.
    fn excess_without_history(
        &self,
        counted: &[(&RouteTally, f64)],
        balance: &Balance,
        nothing_is_served: bool,
    ) -> Option<Excess> {
        let excess = |loss, extent| Some(Excess { loss, extent, runs: 0, since: self.now });
        let has_updates = self.feed.kind == FeedKind::TripUpdates;
        if nothing_is_served
            && self.siblings_have_reported
            && balance.lost() > 0.0
            && (has_updates || !self.has_entities)
        {
            return excess(balance.loss, Extent::Everything);
        }
        let lost_to = |loss: Loss| counted.iter().map(|(route, _)| route.lost[loss]).sum::<usize>();
        let is_wrong = |loss: &Loss| {
            !loss.is_silence() && !matches!(loss, Loss::UnknownId | Loss::NotRunning) && !self.excuses(*loss)
        };
        let wrong: usize = Loss::ALL.into_iter().filter(is_wrong).map(lost_to).sum();
        let served: usize = counted.iter().map(|(route, _)| route.served).sum();
        let main = Loss::ALL.into_iter().filter(is_wrong).rev().max_by_key(|loss| lost_to(*loss))?;
        let share = wrong as f64 / (wrong + served).max(1) as f64;
        // Some producers stamp a trip update only when its delay changes.
        let is_enough = match main {
            Loss::OldData if has_updates => share >= self.feed.settings.stale_threshold - 1e-9,
            _ => share > balance.collapse,
        };
        if wrong as f64 >= balance.minimum && is_enough { excess(main, Extent::Widespread) } else { None }
    }

    /// Whether unmatched trips of one kind have taken the place of usually served runs.
    fn displaces(
        &self,
        loss: Loss,
        counted: &[(&RouteTally, f64)],
        balance: &Balance,
        has_baseline: bool,
    ) -> bool {
        let replaced = counted.iter().map(|(route, _)| route.lost[loss]).sum::<usize>() as f64;
        let enough = balance.minimum - 0.5;
        if !has_baseline {
            return replaced >= enough;
        }
        replaced - self.baseline.usually_loses(loss) * balance.runs() >= enough
            && balance.lost() >= enough.max(4.0 * balance.spread())
    }

    /// Predictions that stand still while new runs begin without any are old, whatever their stamps say.
    fn discount_frozen_predictions(&self, tally: &mut Tally, minimum: usize) -> Option<Time> {
        let since = self.reading.predictions_unchanged_for(self.feed.settings.stale_after)?;
        let tracked = tally.routes.iter().filter(|route| self.baseline.tracks(&route.route.id));
        let missed: usize = tracked.map(|route| route.missed_starts).sum();
        let serves_any = tally.routes.iter().any(|route| route.served_by_this_feed > 0);
        if !serves_any || missed < minimum {
            return None;
        }
        for route in &mut tally.routes {
            route.discount(route.served_by_this_feed, Loss::OldData);
        }
        Some(since)
    }

    /// Runs that are on time to the second, on routes where that hardly ever happens, are not being tracked.
    fn discount_timetable_echoes(&self, tally: &mut Tally, minimum: usize) {
        let echoes = |route: &RouteTally| {
            let Some(usual) =
                self.baseline.routes.get(&route.route.id).filter(|it| it.watched_seconds >= 1800.0)
            else {
                return 0;
            };
            let bare = if usual.bare < 0.05 * usual.served { route.bare } else { 0 };
            let on_time = if usual.bare + usual.on_time < 0.01 * usual.served { route.on_time } else { 0 };
            bare + on_time
        };
        if self.baseline.run_hours >= 10.0 && tally.routes.iter().map(echoes).sum::<usize>() >= minimum {
            for route in &mut tally.routes {
                route.discount(echoes(route), Loss::Timetable);
            }
        }
    }
}

/// Those that have lost a good part of their usual runs, worst first.
fn losing_routes(shortfalls: &[(&RouteTally, f64, f64)]) -> Vec<RouteRef> {
    let losing = shortfalls
        .iter()
        .filter(|(route, level, lost)| *lost > 0.0 && *lost >= level * runs_at_stake(route) as f64 / 4.0);
    losing
        .sorted_by(|a, b| b.2.total_cmp(&a.2))
        .map(|(route, ..)| route.route.clone())
        .take(RouteRef::MOST)
        .collect()
}

/// When the runs that are lost for a reason became so, where their own data tells: the median.
fn typical_start(tally: &Tally, loss: Loss) -> Option<Time> {
    let starts: Vec<_> =
        tally.lost.iter().filter(|run| run.loss == loss).filter_map(|run| run.since).sorted().collect();
    starts.get(starts.len() / 2).copied()
}
