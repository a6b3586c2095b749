//! What is asked about, found by its id or by the name that riders know.

use itertools::Itertools;

use super::scene::Scene;
use crate::model::text::{lossy, nearest, printable};
use crate::realtime::wire::filled;
use crate::resolve::Mention;
use crate::schedule::{RouteIx, Schedule, StopIx, TripIx};

const CHOICES_NAMED: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    Network,
    Route(String),
    Trip(String),
    Stop(String),
    Vehicle(String),
}

impl Query {
    /// From a route, a trip, a stop and a vehicle, in that order. What is blank is not given.
    pub fn first_of(given: [Option<&str>; 4]) -> Self {
        let kinds: [fn(String) -> Self; 4] = [Self::Route, Self::Trip, Self::Stop, Self::Vehicle];
        let mut given = kinds.into_iter().zip(given).filter_map(|(kind, text)| Some((kind, text?.trim())));
        given.find(|(_, text)| !text.is_empty()).map_or(Self::Network, |(kind, text)| kind(text.to_owned()))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum NotFound {
    #[error("there is no feed of trip updates or vehicle positions to look into")]
    NoFeed,
    #[error("no {what} in the schedule or the feeds is called `{typed}`{hint}")]
    Unknown { what: &'static str, typed: String, hint: String },
    #[error("`{typed}` could be any of several {what}s: {choices}")]
    Ambiguous { what: &'static str, typed: String, choices: String },
}

/// Each has the ids that a feed would give it, since what a feed names need not be in the schedule.
pub(super) enum Subject {
    Network,
    Route {
        routes: Vec<(usize, RouteIx)>,
        ids: Vec<Vec<u8>>,
    },
    Trip {
        trips: Vec<(usize, TripIx)>,
        id: Vec<u8>,
    },
    Stop {
        stops: Vec<(usize, StopIx)>,
        ids: Vec<Vec<u8>>,
    },
    /// Its id or its label.
    Vehicle(Vec<u8>),
}

/// Something of a schedule, with its id and its names.
struct Named<'a, Ix> {
    key: (usize, Ix),
    id: &'a [u8],
    names: [String; 2],
}

/// By id; else by a whole name, in any case; else by a part of one name.
fn choose<Ix: Copy>(
    what: &'static str,
    typed: &str,
    all: &[Named<Ix>],
    is_in_feed: bool,
) -> Result<Vec<(usize, Ix)>, NotFound> {
    let lower = typed.to_lowercase();
    let having = |test: &dyn Fn(&Named<Ix>) -> bool| all.iter().filter(|it| test(it)).collect_vec();
    let mut found = having(&|it| it.id == typed.as_bytes());
    if found.is_empty() {
        found = having(&|it| it.names.iter().any(|name| name.to_lowercase() == lower));
    }
    if !found.is_empty() || is_in_feed {
        return Ok(found.iter().map(|it| it.key).collect());
    }
    // A number is never a part of another: route 1 is not route 12.
    let is_number = typed.bytes().all(|byte| byte.is_ascii_digit());
    let found = having(&|it| !is_number && it.names.iter().any(|name| name.to_lowercase().contains(&lower)));
    let names = found.iter().unique_by(|it| &it.names).collect_vec();
    let typed = printable(typed, 80);
    match names.len() {
        1 => Ok(found.iter().map(|it| it.key).collect()),
        0 => {
            let known = all.iter().flat_map(|it| &it.names).map(|name| name.to_lowercase()).collect_vec();
            let near = nearest(&lower, known.iter().map(String::as_str));
            Err(NotFound::Unknown {
                what,
                typed,
                hint: near.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default(),
            })
        }
        count => {
            let describe = |it: &&&Named<Ix>| {
                let name = it.names.iter().filter(|name| !name.is_empty()).dedup().join(" ");
                format!("{name} ({})", printable(&lossy(it.id), 80))
            };
            let more = if count > CHOICES_NAMED {
                format!(", and {} more", count - CHOICES_NAMED)
            } else {
                String::new()
            };
            Err(NotFound::Ambiguous {
                what,
                typed,
                choices: names.iter().take(CHOICES_NAMED).map(describe).join(", ") + &more,
            })
        }
    }
}

pub(super) fn calls_at(mention: &Mention, is_wanted: impl Fn(&[u8]) -> bool) -> bool {
    match mention.position {
        Some(position) => filled(&position.stop_id).is_some_and(is_wanted),
        None => mention.entity.stop_updates().flatten().any(|it| filled(&it.stop_id).is_some_and(&is_wanted)),
    }
}

pub(super) fn has_vehicle(mention: &Mention, name: &[u8]) -> bool {
    let vehicle = mention.update.map(|it| &it.vehicle).or(mention.position.map(|it| &it.vehicle));
    vehicle.into_iter().flatten().any(|it| [filled(&it.id), filled(&it.label)].contains(&Some(name)))
}

impl Subject {
    pub fn find(query: &Query, scene: &Scene) -> Result<Self, NotFound> {
        let mut mentions = scene.said.iter().map(|said| said.mention);
        let unknown =
            |what, typed| NotFound::Unknown { what, typed: printable(typed, 80), hint: String::new() };
        match query {
            Query::Network => Ok(Self::Network),
            Query::Route(typed) => Self::route(typed, scene),
            Query::Stop(typed) => Self::stop(typed, scene),
            Query::Trip(typed) => {
                let id = typed.as_bytes();
                let as_typed =
                    scene.schedules().filter_map(|(at, schedule)| Some((at, schedule.trip_ids.get(id)?)));
                let trips = as_typed.chain(scene.main.resolver.trips_named(id)).unique().collect_vec();
                if trips.is_empty() && !mentions.any(|mention| mention.trip_id() == Some(id)) {
                    return Err(unknown("trip", typed));
                }
                Ok(Self::Trip { trips, id: id.to_vec() })
            }
            Query::Vehicle(typed) if mentions.any(|mention| has_vehicle(mention, typed.as_bytes())) => {
                Ok(Self::Vehicle(typed.as_str().into()))
            }
            Query::Vehicle(typed) => Err(unknown("vehicle", typed)),
        }
    }

    fn route(typed: &str, scene: &Scene) -> Result<Self, NotFound> {
        let mut all = Vec::new();
        for (at, schedule) in scene.schedules() {
            all.extend(schedule.route_ids.iter().map(|(route, id)| {
                let details = schedule.route(route);
                Named {
                    key: (at, route),
                    id,
                    names: [&details.name, &details.long_name].map(|name| name.to_string()),
                }
            }));
        }
        let is_in_feed =
            scene.said.iter().any(|it| filled(&it.mention.descriptor.route_id) == Some(typed.as_bytes()));
        let routes = choose("route", typed, &all, is_in_feed)?;
        let ids = all.iter().filter(|it| routes.contains(&it.key)).map(|it| it.id.to_vec());
        Ok(Self::Route { ids: ids.chain([typed.into()]).collect(), routes })
    }

    /// A station stands for its platforms.
    fn stop(typed: &str, scene: &Scene) -> Result<Self, NotFound> {
        let mut all = Vec::new();
        for (at, schedule) in scene.schedules() {
            let stops = schedule.stop_ids.iter();
            all.extend(stops.map(|(stop, id)| Named {
                key: (at, stop),
                id,
                names: [schedule.stop_name(stop), String::new()],
            }));
        }
        let mut unmatched = scene.said.iter().filter(|it| it.mention.run().is_none());
        let chosen = choose(
            "stop",
            typed,
            &all,
            unmatched.any(|it| calls_at(it.mention, |id| id == typed.as_bytes())),
        )?;
        let is_included = |it: &&Named<StopIx>| {
            let (at, stop) = it.key;
            let parent = scene.main.resolver.schedules[at].stop(stop).parent;
            chosen.contains(&it.key) || parent.is_some_and(|parent| chosen.contains(&(at, parent)))
        };
        let included = all.iter().filter(is_included).sorted_by_key(|it| !chosen.contains(&it.key));
        let (stops, mut ids): (Vec<_>, Vec<_>) = included.map(|it| (it.key, it.id.to_vec())).unzip();
        if stops.is_empty() {
            ids.push(typed.into());
        }
        Ok(Self::Stop { stops, ids })
    }

    /// Whether a run of this trip can be among those that are asked about.
    pub fn concerns(&self, at: usize, schedule: &Schedule, trip: TripIx) -> bool {
        match self {
            Self::Network | Self::Vehicle(_) => true,
            Self::Route { routes, .. } => routes.contains(&(at, schedule.trip(trip).route)),
            Self::Trip { trips, .. } => trips.contains(&(at, trip)),
            Self::Stop { stops, .. } => {
                let mut calls = schedule.timetable(trip).into_iter().flat_map(|timetable| timetable.calls);
                calls.any(|call| call.stop.is_some_and(|stop| stops.contains(&(at, stop))))
            }
        }
    }

    pub fn title(&self, scene: &Scene) -> Option<String> {
        let schedules = &scene.main.resolver.schedules;
        let named = |what: &str, names: Vec<String>, ids: &[Vec<u8>]| match names.is_empty() {
            true => format!("{what} {}", scene.text(&ids[0])),
            false => format!("{what} {}", scene.text(names.iter().unique().take(3).join(" / ").as_bytes())),
        };
        Some(match self {
            Self::Network => return None,
            Self::Route { routes, ids } => {
                let name = |(at, route): &(usize, RouteIx)| {
                    let names = [
                        schedules[*at].route_ref(*route).name,
                        schedules[*at].route(*route).long_name.to_string(),
                    ];
                    names.iter().filter(|name| !name.is_empty()).dedup().join(", ")
                };
                named("Route", routes.iter().map(name).collect(), ids)
            }
            Self::Stop { stops, ids } => named(
                "Stop",
                stops.iter().take(1).map(|(at, stop)| schedules[*at].stop_name(*stop)).collect(),
                ids,
            ),
            Self::Trip { id, .. } => format!("Trip {}", scene.text(id)),
            Self::Vehicle(name) => format!("Vehicle {}", scene.text(name)),
        })
    }
}
