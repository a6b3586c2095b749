//! Telling losses that are clearly more than usual from ordinary bad luck, at one instant or over two hours.
//!
//! Evidence is measured as surprise: minus the logarithm of the chance that a feed with the usual losses would show
//! as much. One vehicle makes many runs, so later runs count for half, and never for more than those lost at once.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::measure::Extent;
use crate::model::{Loss, Time};

/// About one chance in a million.
const CLEAR: f64 = 14.0;
/// For a feed that serves none of many runs, one in a thousand will do.
const CLEAR_FOR_EVERYTHING: f64 = 7.0;
/// How long anything short of a collapse must last.
const SUSTAINED_FOR: Duration = Duration::from_mins(15);
const ADDS_UP_OVER: Duration = Duration::from_hours(2);
/// A slump that has not been deep for this long has become the way things are.
const SLUMP_FADES_AFTER: Duration = Duration::from_mins(30);
const ROUTE_FORGOTTEN_AFTER: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suspicions {
    pub slump: Option<Slump>,
    /// By route id.
    pub dark_routes: BTreeMap<String, DarkRoute>,
}

/// The feed as a whole serves far fewer runs than usual.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slump {
    pub since: Time,
    pub last_deep_at: Time,
    /// How many runs have been under way since.
    pub runs_seen: f64,
    /// Once it is clear, the reason that lost the most runs.
    pub confirmed: Option<Loss>,
}

/// A usually served route on which no run is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DarkRoute {
    pub since: Time,
    pub last_run_at: Time,
    /// From before it went dark, since what is learnt meanwhile may be the fault.
    pub usually_served: f64,
    pub chance_of_loss: f64,
    /// The most runs that were under way together, each with a vehicle of its own, and how many have gone by.
    pub most_at_once: usize,
    pub runs_seen: f64,
    pub is_confirmed: bool,
}

/// One route that counts, at one poll.
pub(super) struct RouteBalance<'a> {
    pub id: &'a str,
    /// The share of its runs that the feed usually serves.
    pub level: f64,
    /// Those that say something about the feed, and all that are under way.
    pub runs: usize,
    pub expected: usize,
    pub in_mid_run: usize,
    /// Beyond the usual; negative when the route does better.
    pub lost: f64,
    pub is_dark: bool,
    pub turnover: f64,
}

/// One poll of one feed, over the routes that count.
pub(super) struct Balance<'a> {
    pub routes: Vec<RouteBalance<'a>>,
    pub serves_nothing: bool,
    /// The reason that lost the most runs.
    pub loss: Loss,
    pub tracked_routes: usize,
    pub run_hours: f64,
    pub minimum: f64,

    /// The share of the usual runs whose loss is a collapse.
    pub collapse: f64,
    pub lasted: Duration,
    pub now: Time,
}

impl Balance<'_> {
    fn sum(&self, part: impl Fn(&RouteBalance) -> f64) -> f64 {
        self.routes.iter().map(part).sum()
    }

    pub fn runs(&self) -> f64 {
        self.sum(|route| route.runs as f64)
    }

    pub fn usual(&self) -> f64 {
        self.sum(|route| route.level * route.runs as f64)
    }

    pub fn lost(&self) -> f64 {
        self.sum(|route| route.lost)
    }

    /// The standard deviation of the number of runs served.
    pub fn spread(&self) -> f64 {
        self.sum(|route| route.runs as f64 * route.level * (1.0 - route.level)).sqrt()
    }

    fn least_loss_to_report(&self) -> f64 {
        // Only in mid-run does a run's absence count, so only those runs can show its share.
        let of = match self.loss {
            Loss::Absent => self.sum(|route| route.level * route.in_mid_run as f64),
            _ => self.usual(),
        };
        // A feed that serves nearly every run has no hours of the day at which it serves far fewer.
        let is_steady = self.usual() >= 0.9 * self.runs();
        of * self.collapse * if is_steady { 0.3 } else { 0.5 }
    }

    /// That one run is lost. A short history proves little, and no history proves a feed perfect.
    fn chance_of_loss(&self) -> f64 {
        let seen = 1.0 - self.usual() / self.runs().max(1.0);
        (seen + 1.0 / (10.0 + self.run_hours + self.runs())).clamp(0.01, 0.99)
    }

    /// Chernoff's bound on the binomial tail.
    fn surprise(&self) -> f64 {
        let (runs, usual) = (self.runs(), self.chance_of_loss());
        let seen = ((runs - self.usual() + self.lost()) / runs).clamp(usual, 0.999);
        runs * (seen * (seen / usual).ln() + (1.0 - seen) * ((1.0 - seen) / (1.0 - usual)).ln())
    }

    fn surprise_at_nothing(&self) -> f64 {
        // That one route has had no losses is luck, if the others have.
        let least = (1.0 - self.usual() / self.runs()).max(1e-4);
        self.sum(|route| -(route.runs as f64) * (1.0 - route.level).max(least).ln())
    }
}

impl DarkRoute {
    /// Among many routes, one or another is always dark by chance.
    fn surprise(&self, among: usize) -> f64 {
        let at_once = self.most_at_once as f64;
        let runs = self.runs_seen.min(at_once) + ((self.runs_seen - at_once) / 2.0).clamp(0.0, at_once);
        (-runs * self.chance_of_loss.ln() - (among.max(1) as f64).ln()).max(0.0)
    }
}

impl Suspicions {
    /// Whether learning must wait, lest it take a fault for the usual.
    pub(super) fn is_slumping(&self, now: Time) -> bool {
        self.slump.is_some_and(|slump| slump.confirmed.is_some() || now.since(slump.since) < ADDS_UP_OVER)
    }

    /// Out of service: nothing counts either way, and what is not yet clear lapses in time.
    pub(super) fn rest(&mut self, now: Time) {
        self.slump
            .take_if(|slump| slump.confirmed.is_none() && now.since(slump.last_deep_at) >= ADDS_UP_OVER);
        self.dark_routes.retain(|_, route| route.is_confirmed || now.since(route.since) < ADDS_UP_OVER);
    }

    /// Takes in a poll. Returns how far the loss reaches, and since when, if it is clearly more than usual.
    pub(super) fn weigh(&mut self, balance: &Balance) -> Option<(Extent, Time)> {
        let extent = self.weigh_slump(balance);
        let slump = extent.zip(self.slump.map(|slump| slump.since));
        if slump.is_some() && balance.lost() > balance.collapse * balance.usual() {
            // Dark routes would only say the same again, and outlive it.
            self.dark_routes.clear();
            return slump;
        }
        let dark = self.weigh_dark_routes(balance).map(|since| (Extent::Routes, since));
        let on_dark_routes =
            balance.sum(|route| if self.is_confirmed_dark(route.id) { route.lost } else { 0.0 });
        if on_dark_routes >= balance.lost() * 2.0 / 3.0 { dark.or(slump) } else { slump.or(dark) }
    }

    pub(super) fn is_confirmed_dark(&self, route: &str) -> bool {
        self.dark_routes.get(route).is_some_and(|route| route.is_confirmed)
    }

    pub(super) fn weigh_slump(&mut self, balance: &Balance) -> Option<Extent> {
        let (lost, usual, now) = (balance.lost(), balance.usual(), balance.now);
        // That the feed was stale says nothing of the runs that it serves once it is fresh.
        self.slump
            .take_if(|slump| slump.confirmed == Some(Loss::StaleFeed) && balance.loss != Loss::StaleFeed);
        let is_empty = balance.serves_nothing && lost >= usual / 2.0;
        if !is_empty && usual > 0.0 && balance.loss.is_silence() && balance.surprise() < CLEAR / 2.0 {
            // Once wrong data is repaired, the runs that are merely absent may be no more than the usual bad luck.
            self.slump.take_if(|slump| slump.confirmed.is_some_and(|loss| !loss.is_silence()));
        }
        if usual == 0.0 {
            // Every run has only just begun or is about to end.
            let is_confirmed = self.slump.is_some_and(|slump| slump.confirmed.is_some());
            return (is_confirmed && is_empty).then_some(Extent::Everything);
        }
        let is_beyond_doubt =
            balance.surprise() >= CLEAR || self.slump.is_some_and(|it| it.confirmed.is_some());
        let deep =
            if is_beyond_doubt { balance.least_loss_to_report() } else { usual * balance.collapse / 2.0 };
        let is_deep = is_empty || (lost >= balance.minimum - 0.5 && lost >= deep - 1e-9);
        let is_over = lost < balance.minimum / 2.0 || lost < deep / 2.0;
        if !is_deep {
            self.slump.take_if(|slump| is_over || now.since(slump.last_deep_at) >= SLUMP_FADES_AFTER);
            return self.slump.and_then(|slump| slump.confirmed).map(|_| Extent::Widespread);
        }
        let slump = self.slump.get_or_insert(Slump {
            since: now,
            last_deep_at: now,
            runs_seen: 0.0,
            confirmed: None,
        });
        if slump.since < now {
            slump.runs_seen += balance.sum(|route| route.turnover) * balance.lasted.as_secs_f64();
        }
        slump.runs_seen = slump.runs_seen.max(balance.runs());
        let turns = slump.runs_seen / balance.runs();
        slump.last_deep_at = now;
        let is_clear = if is_empty && balance.runs() < 2.0 * balance.minimum {
            slump.runs_seen >= balance.minimum && balance.surprise_at_nothing() * turns >= CLEAR
        } else if is_empty {
            balance.surprise_at_nothing() * turns >= CLEAR_FOR_EVERYTHING
        } else {
            let is_collapse = lost > usual * balance.collapse;
            (is_collapse || now.since(slump.since) >= SUSTAINED_FOR)
                && balance.surprise() * ((1.0 + turns) / 2.0).min(2.0) >= CLEAR
        };
        // The runs that froze or grew old come to their end, and the next are merely absent: it is the same fault.
        let goes_on = is_empty
            && balance.loss == Loss::Absent
            && matches!(slump.confirmed, Some(Loss::Frozen | Loss::OldData));
        if (is_clear || slump.confirmed.is_some()) && !goes_on {
            slump.confirmed = Some(balance.loss);
        }
        slump.confirmed.map(|_| if is_empty { Extent::Everything } else { Extent::Widespread })
    }

    /// Returns since when routes have been dark, if that is clear.
    fn weigh_dark_routes(&mut self, balance: &Balance) -> Option<Time> {
        let now = balance.now;
        self.dark_routes.retain(|_, route| match route.is_confirmed {
            true => now.since(route.last_run_at) < ROUTE_FORGOTTEN_AFTER,
            false => now.since(route.since) < ADDS_UP_OVER,
        });
        for route in &balance.routes {
            if !route.is_dark {
                self.dark_routes.remove(route.id);
            } else if let Some(dark) = self.dark_routes.get_mut(route.id) {
                dark.last_run_at = now;
                dark.most_at_once = dark.most_at_once.max(route.expected);
                dark.runs_seen += route.turnover * balance.lasted.as_secs_f64();
                dark.runs_seen = dark.runs_seen.max(route.runs as f64);
            } else if route.runs > 0 {
                let dark = DarkRoute {
                    since: now,
                    last_run_at: now,
                    usually_served: route.level,
                    chance_of_loss: balance.chance_of_loss().max(1.0 - route.level),
                    most_at_once: route.expected,
                    runs_seen: route.runs as f64,
                    is_confirmed: false,
                };
                self.dark_routes.insert(route.id.to_owned(), dark);
            }
        }
        let surprise = |route: &DarkRoute| route.surprise(balance.tracked_routes);
        let is_suspect = |route: &DarkRoute| {
            route.last_run_at.since(route.since) >= SUSTAINED_FOR && surprise(route) > 0.0
        };
        let suspects = || self.dark_routes.values().filter(|route| is_suspect(route));
        let needed = if suspects().any(|route| route.is_confirmed) { CLEAR / 2.0 } else { CLEAR };
        let is_clear = suspects().map(surprise).sum::<f64>() >= needed
            && suspects().map(|route| route.most_at_once).sum::<usize>() as f64 >= balance.minimum;
        for route in self.dark_routes.values_mut() {
            // One that joins later must be a surprise in its own right.
            let joins = needed == CLEAR || route.is_confirmed || surprise(route) >= CLEAR / 4.0;
            route.is_confirmed = is_clear && is_suspect(route) && joins;
        }
        let running = self.dark_routes.values().filter(|it| it.is_confirmed && it.last_run_at == now);
        running.map(|route| route.since).min()
    }
}
