//! The runs that NO_SERVICE alerts take out of service.

use foldhash::HashMap;
use jiff::civil::Date;

use crate::realtime::wire::{Alert, EntitySelector, filled};
use crate::realtime::{NO_SERVICE, stamp};
use crate::resolve::{Observation, Resolver};
use crate::schedule::{DayRun, RouteIx, Schedule, ServiceDay, TripIx, parse_clock, parse_date};

/// No run that began during a closure is still under way this many seconds after its end.
const REMEMBERED_FOR: i64 = 6 * 3600;

#[derive(Clone, Default)]
pub(super) struct Closures(HashMap<(usize, Target), Vec<Closure>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Target {
    Trip(TripIx),
    Route(RouteIx),
    Network,
}

/// One period of one selector, with whatever narrows its target.
#[derive(Clone, Copy, PartialEq)]
struct Closure {
    narrowed: Narrowing,
    from: i64,
    until: i64,
}

#[derive(Clone, Copy, PartialEq)]
struct Narrowing {
    agency: Option<u32>,
    route_type: Option<i32>,
    direction: Option<u32>,
    date: Option<Date>,
    start: Option<i32>,
}

impl Closures {
    /// An alert that has gone since `before` ended now: the runs that it stopped from starting stay stopped.
    pub fn read(observation: &Observation, resolver: &Resolver, before: Self) -> Self {
        let now = observation.at.unix();
        let mut closures = Self::default();
        let alerts = observation
            .entities()
            .filter(|it| it.is_deleted != Some(true))
            .filter_map(|it| it.alert.as_deref());
        for alert in alerts.filter(|alert| alert.effect == Some(NO_SERVICE)) {
            let periods = periods_near(alert, now);
            for selector in
                alert.informed_entity.iter().filter(|selector| filled(&selector.stop_id).is_none())
            {
                for (at, schedule) in resolver.schedules.iter().enumerate() {
                    let Some((target, narrowed)) = select(selector, resolver, at, schedule) else { continue };
                    let each = periods.iter().map(|&(from, until)| Closure { narrowed, from, until });
                    closures.0.entry((at, target)).or_default().extend(each);
                }
            }
        }
        for (target, earlier) in before.0 {
            for closure in earlier.into_iter().filter(|it| it.from <= now && it.until > now - REMEMBERED_FOR)
            {
                let current = closures.0.entry(target).or_default();
                let ended = Closure { until: closure.until.min(now), ..closure };
                let spans_it = |it: &Closure| {
                    it.narrowed == ended.narrowed && it.from <= ended.from && it.until >= ended.until
                };
                if !current.iter().any(spans_it) {
                    current.push(ended);
                }
            }
        }
        closures
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a closure has held at some time between the run's start and `now`.
    pub fn stop(&self, at: usize, schedule: &Schedule, day: &ServiceDay, run: &DayRun, now: i64) -> bool {
        let trip = schedule.trip(run.trip);
        let route = schedule.route(trip.route);
        let applies = |closure: &Closure| {
            let it = closure.narrowed;
            closure.from <= now
                && closure.until > day.origin + i64::from(run.start)
                && it.agency.zip(route.agency).is_none_or(|(named, own)| named == own)
                && it.route_type.is_none_or(|named| route.route_type.map(i32::from) == Some(named))
                && it.direction.zip(trip.direction).is_none_or(|(named, own)| named == u32::from(own))
                && it.date.is_none_or(|date| date == day.date)
                && it
                    .start
                    .is_none_or(|start| start == run.start || schedule.frequencies(run.trip).is_empty())
        };
        let targets = [Target::Trip(run.trip), Target::Route(trip.route), Target::Network];
        targets.into_iter().filter_map(|target| self.0.get(&(at, target))).flatten().any(applies)
    }
}

/// The alert's periods that can matter before the next poll, in Unix seconds.
fn periods_near(alert: &Alert, now: i64) -> Vec<(i64, i64)> {
    if alert.active_period.is_empty() {
        return vec![(0, i64::MAX)];
    }
    let periods = alert
        .active_period
        .iter()
        .map(|it| (stamp(it.start).unwrap_or(0), stamp(it.end).unwrap_or(i64::MAX)));
    periods.filter(|(from, until)| *from < now + 86_400 && *until > now - REMEMBERED_FOR).take(8).collect()
}

/// What a selector names in one schedule. Nothing if it names something that the schedule lacks.
fn select(
    selector: &EntitySelector,
    resolver: &Resolver,
    at: usize,
    schedule: &Schedule,
) -> Option<(Target, Narrowing)> {
    let trip = selector.trip.as_deref();
    let agency_id = filled(&selector.agency_id);
    // The only agency of a dataset need not have an id.
    let agency = match agency_id {
        Some(id) if !schedule.agency_ids.is_empty() => Some(schedule.agency_ids.get(id)?),
        _ => None,
    };
    let route_id = filled(&selector.route_id).or(trip.and_then(|trip| filled(&trip.route_id)));
    let target = match (trip.and_then(|trip| trip.named_trip()), route_id) {
        (Some(id), _) => Target::Trip(resolver.trips_named(id).find(|(place, _)| *place == at)?.1),
        // A trip that is named by its start is one run, not its whole route.
        (None, Some(id)) => match trip.and_then(|trip| trip.named_time()).and_then(parse_clock) {
            Some(start) => Target::Trip(schedule.trips_starting(schedule.route_ids.get(id)?, start).next()?),
            None => Target::Route(schedule.route_ids.get(id)?),
        },
        (None, None) if agency_id.is_some() || selector.route_type.is_some() => Target::Network,
        (None, None) => return None,
    };
    let narrowed = Narrowing {
        agency,
        route_type: selector.route_type,
        direction: selector.direction_id.or(trip.and_then(|trip| trip.direction_id)),
        date: trip.and_then(|trip| trip.named_date()).and_then(parse_date),
        start: trip.and_then(|trip| trip.named_time()).and_then(parse_clock),
    };
    Some((target, narrowed))
}
