//! What happens to each simulated agency, and to us, and what the feeds therefore answer.

use std::ops::Range;

use feedwatch::demo::chance;
use feedwatch::schedule::add_days;

use crate::support::mishap::Mishap::{self, *};
use crate::support::mishap::{cancelled, is_among, route_number};
use crate::support::rig::{Answer, down};
use crate::support::*;

/// Monday 8 March 2027; the clocks change on the Sunday.
pub fn start() -> i64 {
    local("2027-03-08 00:00")
}

/// A local time of day.
fn time(day: i64, hours: f64) -> i64 {
    local(&format!("2027-03-{:02} 12:00", 8 + day)) + ((hours - 12.0) * 3600.0) as i64
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OurOutage {
    Network,
    /// Our network answers every request with one page.
    Portal,
    Stopped,
}

pub fn our_outages() -> [(OurOutage, Range<i64>); 5] {
    let during = |day, from, minutes: i64| time(day, from)..time(day, from) + minutes * MINUTE;
    [
        (OurOutage::Network, during(0, 19.2, 35)),
        (OurOutage::Stopped, during(1, 18.5, 75)),
        (OurOutage::Portal, during(2, 13.0, 20)),
        (OurOutage::Stopped, during(3, 11.0, 180)),
        (OurOutage::Network, during(4, 12.0, 60)),
    ]
}

pub fn our_outage_at(now: i64) -> Option<OurOutage> {
    static OUTAGES: std::sync::LazyLock<[(OurOutage, Range<i64>); 5]> = std::sync::LazyLock::new(our_outages);
    OUTAGES.iter().find(|(_, during)| during.contains(&now)).map(|(outage, _)| *outage)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Plain,
    /// About four runs under way.
    Small,
    /// Its odd and even routes have a feed of trip updates each.
    Split,
    /// On its third day nothing runs. It says so in an alert, or by cancelling every run.
    StrikesWithAlert,
    StrikesByCancelling,
}

/// One episode of one feed's fault.
#[derive(Clone, Debug)]
pub struct Injection {
    pub feed: FeedIndex,
    pub mishap: Mishap,
    pub during: Range<i64>,
}

pub struct Script {
    pub id: String,
    seed: usize,
    pub shape: Shape,
    /// The second takes over at 03:00 on the second day, up to half an hour before its schedule is published.
    pub editions: [City; 2],
    /// The share of its runs that never has realtime.
    untracked: f64,
    pub injections: Vec<Injection>,
}

const OF_PREDICTIONS: [Mishap; 16] = [
    Status,
    Renamed(1.0),
    Frozen,
    Empty,
    Shifted(HOUR),
    ErrorPage,
    RoutesVanish(2),
    NoData,
    Renamed(0.5),
    OldEntities,
    StopsRenumbered,
    Thinned(0.7),
    Shifted(-5 * HOUR),
    BareTimetable,
    Cancelled,
    WrongDay,
];
const OF_POSITIONS: [Mishap; 5] = [NullIsland, VehiclesStandStill, Empty, AxesSwapped, Frozen];
const OF_A_SMALL_AGENCY: [Mishap; 6] = [Empty, Renamed(1.0), Status, Frozen, NoData, Shifted(-HOUR)];
const OF_A_SPLIT_FEED: [Mishap; 5] = [Empty, Frozen, Renamed(1.0), Status, Shifted(HOUR)];

impl Script {
    pub fn new(seed: usize, days: i64) -> Self {
        let roll = |what: &str, day: i64| chance((seed, what, day));
        let shape = match seed % 8 {
            1 | 5 => Shape::Small,
            2 => Shape::Split,
            3 if seed % 16 == 3 => Shape::StrikesWithAlert,
            3 => Shape::StrikesByCancelling,
            _ => Shape::Plain,
        };
        let (routes, departures) =
            if shape == Shape::Small { (2, 54) } else { (6 + (roll("size", 0) * 4.0) as u32, 108) };
        let mut city = City { hours: (5, 23), departures, stops_per_route: 20, ..day_city(routes) };
        let holiday = (seed % 8 == 4).then_some(3);
        city.holidays
            .extend(holiday.map(|day| add_days(Time::from_unix(start()).date_in(&city.zone), day as _)));
        let next = City { edition: if seed.is_multiple_of(2) { 2 } else { 1 }, ..city.clone() };
        let mut script = Self {
            id: format!("a{seed}"),
            seed,
            shape,
            editions: [city, next],
            untracked: roll("untracked", 0).powi(2) * 0.15,
            injections: Vec::new(),
        };
        for day in 0..days {
            if !script.has_service(time(day, 12.0)) {
                continue;
            }
            script.add_vendor_outage(day);
            if roll("whether", day) < 0.8 {
                script.add_fault(day);
            }
        }
        script
    }

    /// A fifth of the agencies share one vendor's host, and another fifth have one each at a second vendor.
    fn host(&self) -> String {
        match self.seed % 5 {
            0 => "feeds.first-vendor.example".to_owned(),
            1 => format!("{}.second-vendor.example", self.id),
            _ => format!("{}.example", self.id),
        }
    }

    pub fn kinds(&self) -> Vec<FeedKind> {
        match self.shape {
            Shape::Split => vec![FeedKind::Schedule, TripUpdates, TripUpdates, VehiclePositions],
            Shape::StrikesWithAlert => vec![FeedKind::Schedule, TripUpdates, VehiclePositions, Alerts],
            _ => vec![FeedKind::Schedule, TripUpdates, VehiclePositions],
        }
    }

    pub fn yaml(&self) -> String {
        let url = |name: &str| format!("'https://{}/{}/{name}'", self.host(), self.id);
        let more = match self.shape {
            Shape::Split => format!("trip_updates: [{}, {}]", url("odd"), url("even")),
            Shape::StrikesWithAlert => format!("trip_updates: {}, alerts: {}", url("tu"), url("alerts")),
            _ => format!("trip_updates: {}", url("tu")),
        };
        let (id, schedule, positions) = (&self.id, url("gtfs.zip"), url("vp"));
        format!(
            "- {{ id: {id}, users: 1000, subscribers: [it@{id}.example], schedule: {schedule}, vehicle_positions: {positions}, {more} }}\n"
        )
    }

    fn add_vendor_outage(&mut self, day: i64) {
        let (mishap, from) = match (self.seed % 5, day) {
            (0, 0 | 5) => (NoAnswer, time(day, 7.0)),
            (1, 1 | 6) => (Status, time(day, 7.2)),
            _ => return,
        };
        let during = from..from + 25 * MINUTE;
        let feeds = (1..self.kinds().len()).map(FeedIndex);
        self.injections.extend(feeds.map(|feed| Injection { feed, mishap, during: during.clone() }));
    }

    fn add_fault(&mut self, day: i64) {
        let roll = |what: &str| chance((self.seed, what, day));
        let among = |mishaps: &[Mishap]| mishaps[(self.seed * 3 + day as usize * 7) % mishaps.len()];
        let positions = self.kinds().iter().position(|kind| *kind == VehiclePositions).unwrap();
        let (feed, mishap) = match self.shape {
            Shape::Small => (1, among(&OF_A_SMALL_AGENCY)),
            Shape::Split => (1, among(&OF_A_SPLIT_FEED)),
            _ if roll("feed") < 0.25 => (positions, among(&OF_POSITIONS)),
            _ if among(&OF_PREDICTIONS) == WrongDay && day > 3 => (1, Renamed(1.0)),
            _ => (1, among(&OF_PREDICTIONS)),
        };
        let from = time(day, 9.0 + roll("at") * 5.0);
        let least = if self.is_slow_to_show(mishap) { 130 } else { 30 };
        let mut until = from + (least + (roll("for") * 90.0) as i64) * MINUTE;
        // A fault that we never had the time to see cannot be asked of us.
        while (from..until).step_by(60).filter(|at| our_outage_at(*at).is_none()).count() < least as usize {
            until += 10 * MINUTE;
        }
        let feed = FeedIndex(feed);
        self.injections.push(Injection { feed, mishap, during: from..until });
        if roll("relapse") < 0.3 && matches!(mishap, Status | ErrorPage | Renamed(1.0)) {
            self.injections.push(Injection {
                feed,
                mishap,
                during: until + 20 * MINUTE..until + 35 * MINUTE,
            });
        }
    }

    pub fn is_slow_to_show(&self, mishap: Mishap) -> bool {
        self.shape == Shape::Small || matches!(mishap, RoutesVanish(_) | Thinned(_))
    }

    fn is_on_strike(&self, now: i64) -> bool {
        matches!(self.shape, Shape::StrikesWithAlert | Shape::StrikesByCancelling)
            && (start() + 2 * DAY + 3 * HOUR..start() + 3 * DAY + 3 * HOUR).contains(&now)
    }

    /// Whether the day has any.
    pub fn has_service(&self, now: i64) -> bool {
        let city = &self.editions[0];
        !self.is_on_strike(now) && !city.holidays.contains(&Time::from_unix(now).date_in(&city.zone))
    }

    fn changes_edition_at(&self) -> i64 {
        start() + DAY + 3 * HOUR
    }

    pub fn published_edition(&self, now: Time) -> usize {
        usize::from(now.unix() >= self.changes_edition_at() + (chance((self.seed, "late")) * 1800.0) as i64)
    }

    /// With its harmless oddities: a clock that is a little off, untracked runs and added trips.
    fn healthy(&self, feed: FeedIndex, kind: FeedKind, now: Time) -> FeedMessage {
        let city = &self.editions[usize::from(now.unix() >= self.changes_edition_at())];
        let skew = (chance((self.seed, "skew")) * 40.0) as i64 - 20;
        let mut message = city.snapshot(kind, Time::from_unix(now.unix() + skew));
        if self.is_on_strike(now.unix()) {
            let all = EntitySelector { agency_id: text(&city.code), ..Default::default() };
            message.entity = match (self.shape, kind) {
                (_, Alerts) => vec![alert(|it| {
                    it.effect = Some(1);
                    it.informed_entity = vec![all];
                })],
                (Shape::StrikesByCancelling, TripUpdates) => {
                    let coming = city.snapshot(kind, now + Duration::from_mins(10)).entity;
                    message.entity.retain(|it| coming.iter().all(|other| other.id != it.id));
                    let stamped = |it: FeedEntity| cancelled(it).stamped(now.unix());
                    message.entity.into_iter().chain(coming).map(stamped).collect()
                }
                _ => Vec::new(),
            };
            return message;
        }
        let is_split = self.shape == Shape::Split && kind == TripUpdates;
        let is_its_own = |it: &FeedEntity| !is_split || route_number(it) as usize % 2 == feed.0 % 2;
        message.entity.retain(|it| is_its_own(it) && !is_among(it, self.untracked, &self.id));
        for added in message.descriptors().filter(|it| chance((&it.trip_id, self.seed)) < 0.02) {
            added.trip_id = text(format!("extra-{}", chance(&added.trip_id)));
            added.schedule_relationship = Some(1);
        }
        message
    }

    /// One response in a thousand is cut short.
    pub fn is_blip(&self, feed: FeedIndex, now: i64) -> bool {
        let is_near_a_fault = |it: &Injection| (it.during.start - HOUR..it.during.end + HOUR).contains(&now);
        chance((self.seed, feed, now)) < 0.001
            && (8 * HOUR..20 * HOUR).contains(&((now - start()) % DAY))
            && self.has_service(now)
            && !self.injections.iter().any(is_near_a_fault)
    }

    pub fn answer(&self, feed: FeedIndex, kind: FeedKind, now: Time) -> Answer {
        let healthy = |at: Time| self.healthy(feed, kind, at);
        let injection = self.injections.iter().find(|it| it.feed == feed && it.during.contains(&now.unix()));
        let into_the_day = (now.unix() - start()) % DAY;
        let is_night = (HOUR..3 * HOUR + 30 * MINUTE).contains(&into_the_day) && kind != Alerts;
        match (our_outage_at(now.unix()), injection) {
            (Some(OurOutage::Portal), _) => Ok("<html>Sign in to this network</html>".into()),
            (Some(_), _) => NoAnswer.answer(healthy, now, now),
            (_, Some(it)) => it.mishap.answer(healthy, Time::from_unix(it.during.start), now),
            _ if is_night && self.seed % 6 == 2 => down(),
            _ if is_night && self.seed % 6 == 4 => {
                Frozen.answer(healthy, Time::from_unix(now.unix() - into_the_day + HOUR), now)
            }
            _ if self.is_blip(feed, now.unix()) => {
                let body = healthy(now).bytes();
                Ok(body.slice(..body.len() - 3))
            }
            _ if self.is_partly_repaired(feed, now.unix()) => Ok(healthy(now).renamed("avl:", 0.02).bytes()),
            _ => Ok(healthy(now).bytes()),
        }
    }

    /// After a mismatch, one id in fifty stays wrong for the next six hours.
    fn is_partly_repaired(&self, feed: FeedIndex, now: i64) -> bool {
        let follows = |it: &Injection| (it.during.end..it.during.end + 6 * HOUR).contains(&now);
        self.injections.iter().any(|it| it.feed == feed && matches!(it.mishap, Renamed(_)) && follows(it))
    }
}
