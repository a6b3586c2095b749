//! An inspection as tables of words, the same in a terminal and on the dashboard.

use itertools::Itertools;
use serde::Serialize;

use crate::inspect::{
    Departure, InspectedFeed, InspectedRun, Inspection, Query, RunState, StopCall, Unmatched,
};
use crate::measure::CallStatus;
use crate::model::text::{counted, seconds, thousands};
use crate::model::{FeedKind, Time};

/// Of a whole network's.
const RUNS_LISTED: usize = 40;
const UNMATCHED_LISTED: usize = 20;
/// A trip with frequencies has many runs, and so may a vehicle's block.
const RUNS_IN_FULL: usize = 4;

#[derive(Serialize)]
pub struct Listing {
    pub title: String,
    /// One that starts with `>` is of a column that is set to the right.
    pub headings: Vec<&'static str>,
    pub rows: Vec<Vec<Entry>>,
    pub notes: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Entry {
    pub text: String,
    pub tone: Tone,
    /// What to inspect next: `route`, `trip`, `stop` or `vehicle`, and its id.
    pub leads_to: Option<(&'static str, String)>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    #[default]
    Plain,
    Soft,
    Bad,
}

fn plain(text: impl ToString) -> Entry {
    Entry { text: text.to_string(), ..Entry::default() }
}

fn maybe(text: Option<impl ToString>) -> Entry {
    text.map(plain).unwrap_or_default()
}

fn leading(kind: &'static str, id: Option<&String>, text: Option<&String>) -> Entry {
    Entry { leads_to: id.map(|id| (kind, id.clone())), ..maybe(text.or(id)) }
}

fn state(state: RunState) -> Entry {
    let tone = match state {
        RunState::Served | RunState::Cancelled => Tone::Plain,
        RunState::Lost(_) => Tone::Bad,
        _ => Tone::Soft,
    };
    Entry { tone, ..plain(state) }
}

/// `+1:05` is a minute and five seconds late.
fn delay(delay: Option<i64>) -> Entry {
    maybe(delay.map(|delay| {
        let (sign, size) = (if delay < 0 { '-' } else { '+' }, delay.unsigned_abs());
        match size {
            ..3600 => format!("{sign}{}:{:02}", size / 60, size % 60),
            _ => format!("{sign}{}", seconds(delay)),
        }
    }))
}

fn meanings(states: impl Iterator<Item = RunState>) -> Vec<String> {
    states.filter_map(|state| Some(format!("{state}: {}.", state.meaning()?))).unique().collect()
}

fn left_out(count: usize, listed: usize) -> Option<String> {
    (count > listed)
        .then(|| format!("And {} more; choose a route, or ask for JSON.", thousands((count - listed) as u64)))
}

impl Listing {
    fn drop_empty_columns(&mut self) {
        for column in (0..self.headings.len()).rev() {
            if self.rows.iter().all(|row| row[column].text.is_empty()) {
                self.headings.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
    }
}

impl InspectedFeed {
    pub fn in_words(&self) -> String {
        let entities = self.entities.map(|count| {
            format!("{} {}", thousands(count as u64), if count == 1 { "entity" } else { "entities" })
        });
        let facts = [entities, self.age_seconds.map(|age| format!("{} old", seconds(age)))];
        format!(
            "{}: {}",
            self.kind,
            facts
                .into_iter()
                .flatten()
                .reduce(|a, b| format!("{a}, {b}"))
                .unwrap_or("no snapshot".to_owned())
        )
    }
}

impl Inspection {
    pub fn moment(&self) -> String {
        self.at.in_zone(&self.zone).strftime("%H:%M:%S %Z on %a %-d %b %Y").to_string()
    }

    /// With its day, if that is far off.
    fn clock(&self, time: Option<Time>, pattern: &str) -> Entry {
        maybe(time.map(|time| {
            let is_near = time.unix().abs_diff(self.at.unix()) < 12 * 3600;
            time.in_zone(&self.zone)
                .strftime(&format!("{pattern}{}", if is_near { "" } else { " %a" }))
                .to_string()
        }))
    }

    pub fn note(&self) -> Option<String> {
        let consequence = match self.has_timetable {
            true => "A run that is absent is not held against the feed",
            false => "It is not known which runs are under way",
        };
        self.caveat.map(|caveat| format!("{consequence}, because {caveat}."))
    }

    fn summary(&self) -> String {
        if !self.has_timetable {
            return format!("{} in the feed", counted(self.runs.len(), "run"));
        } else if self.runs.is_empty() {
            return "No run is under way".to_owned();
        }
        let (served, expected) = self.served();
        let count = |test: fn(&InspectedRun) -> bool| self.runs.iter().filter(|run| test(run)).count();
        let (late, cancelled) = (
            count(|it| !it.is_expected && it.state == RunState::Served),
            count(|it| it.state == RunState::Cancelled),
        );
        let parts = [
            Some(format!("{} of {} served", thousands(served as u64), counted(expected, "expected run"))),
            (late > 0).then(|| format!("{} more running late", thousands(late as u64))),
            (cancelled > 0).then(|| format!("{} cancelled", thousands(cancelled as u64))),
        ];
        parts.into_iter().flatten().join(", ")
    }

    pub fn listings(&self, query: &Query) -> Vec<Listing> {
        let mut listings = match query {
            Query::Network | Query::Route(_) if !self.has_timetable && self.runs.is_empty() => Vec::new(),
            Query::Network if self.has_timetable => {
                [Some(self.route_listing()), self.lost_listing()].into_iter().flatten().collect()
            }
            Query::Network => vec![self.route_listing()],
            Query::Route(_) => {
                vec![self.run_listing(self.summary(), self.runs.iter(), self.routes.len() > 1)]
            }
            Query::Stop(_) => vec![self.departure_listing()],
            Query::Trip(_) | Query::Vehicle(_) => {
                let in_full = self.runs.iter().take(RUNS_IN_FULL).map(|run| {
                    self.stop_listing(
                        format!("Stops of trip {}, service day {}", run.trip_id, run.service_date),
                        &run.stops,
                    )
                });
                let stated = self.unmatched.iter().take(RUNS_IN_FULL);
                let stated =
                    stated.map(|it| self.stop_listing("Stops, as the feed gives them".to_owned(), &it.stops));
                let runs = self.run_listing(counted(self.runs.len(), "run"), self.runs.iter(), true);
                [runs].into_iter().chain(in_full).chain(stated).filter(|it| !it.rows.is_empty()).collect()
            }
        };
        listings.extend((!self.unmatched.is_empty()).then(|| self.unmatched_listing(query)));
        listings.iter_mut().for_each(Listing::drop_empty_columns);
        listings
    }

    fn route_listing(&self) -> Listing {
        let rows = self.routes.iter().map(|route| {
            let count = |count: usize| maybe(self.has_timetable.then_some(count));
            let tone = if route.served * 2 < route.expected { Tone::Bad } else { Tone::Plain };
            vec![
                leading("route", Some(&route.id), Some(&route.name)),
                maybe((route.id != route.name).then_some(&route.id)),
                Entry { tone, ..count(route.served) },
                count(route.expected),
                maybe((route.cancelled > 0).then_some(route.cancelled)),
            ]
        });
        Listing {
            title: self.summary(),
            headings: vec!["Route", "Id", ">Served", ">Expected", ">Cancelled"],
            rows: rows.collect(),
            notes: Vec::new(),
        }
    }

    fn lost_listing(&self) -> Option<Listing> {
        let lost = self.runs.iter().filter(|run| run.state.is_lost()).collect_vec();
        let mut listing = self.run_listing(
            format!("{} not served", counted(lost.len(), "run")),
            lost.iter().copied().take(RUNS_LISTED),
            true,
        );
        listing.notes.extend(left_out(lost.len(), RUNS_LISTED));
        (!lost.is_empty()).then_some(listing)
    }

    fn run_listing<'a>(
        &self,
        title: String,
        runs: impl Iterator<Item = &'a InspectedRun> + Clone,
        names_routes: bool,
    ) -> Listing {
        let row = |run: &InspectedRun| {
            vec![
                leading("trip", Some(&run.trip_id), None),
                state(run.state),
                delay(run.delay_seconds),
                leading("vehicle", run.vehicle.as_ref(), None),
                if names_routes {
                    leading("route", Some(&run.route_id), Some(&run.route_name))
                } else {
                    Entry::default()
                },
                self.clock(run.starts_at, "%H:%M"),
                self.clock(run.ends_at, "%H:%M"),
                maybe(run.destination.as_ref()),
                maybe(run.next_stop.as_ref()),
            ]
        };
        Listing {
            title,
            headings: vec![
                "Trip",
                "State",
                ">Delay",
                "Vehicle",
                "Route",
                "Starts",
                "Ends",
                "To",
                "Next stop",
            ],
            rows: runs.clone().map(row).collect(),
            notes: meanings(runs.map(|run| run.state)),
        }
    }

    fn stop_listing(&self, title: String, stops: &[StopCall]) -> Listing {
        let row = |call: &StopCall| {
            let (tone, remark) = match call.status {
                CallStatus::Timetable | CallStatus::Predicted => (Tone::Plain, ""),
                CallStatus::Carried => (Tone::Soft, "carried on"),
                CallStatus::Skipped => (Tone::Bad, "skipped"),
                CallStatus::NoData => (Tone::Soft, "no data"),
                CallStatus::NotOnTrip => (Tone::Bad, "not on this trip"),
            };
            vec![
                maybe(call.stop_sequence),
                leading("stop", call.stop_id.as_ref(), call.name.as_ref()),
                Entry {
                    tone: Tone::Soft,
                    ..maybe(
                        call.stop_id.as_ref().filter(|id| call.name.as_ref().is_some_and(|name| name != *id)),
                    )
                },
                self.clock(call.scheduled, "%H:%M:%S"),
                self.clock(call.predicted, "%H:%M:%S"),
                delay(call.delay_seconds),
                Entry { tone, ..plain(remark) },
            ]
        };
        Listing {
            title,
            headings: vec![">#", "Stop", "Id", "Timetable", "Predicted", ">Delay", ""],
            rows: stops.iter().map(row).collect(),
            notes: Vec::new(),
        }
    }

    fn departure_listing(&self) -> Listing {
        let departures = self.departures.as_deref().unwrap_or_default();
        let has_several_stops = !departures.iter().map(|it| &it.stop_id).all_equal();
        let row = |it: &Departure| {
            let is_lost = it.state.is_some_and(RunState::is_lost);
            let shown_as = match it.state {
                Some(state) if is_lost => format!("{} ({state})", it.shown_as),
                _ => it.shown_as.to_owned(),
            };
            vec![
                self.clock(Some(it.time), "%H:%M"),
                plain(match it.time.since(self.at).as_secs() {
                    ..60 => "due".to_owned(),
                    wait @ ..3600 => format!("{} min", wait / 60),
                    wait => seconds(wait.cast_signed()),
                }),
                maybe(it.route_name.as_ref()),
                if it.ends_here { plain("ends here") } else { maybe(it.destination.as_ref()) },
                Entry { tone: if is_lost { Tone::Bad } else { Tone::Plain }, ..plain(shown_as) },
                delay(it.delay_seconds),
                leading("trip", it.trip_id.as_ref(), None),
                maybe(if has_several_stops { it.stop_id.as_ref() } else { None }),
            ]
        };
        Listing {
            title: if departures.is_empty() { "No departure today or tomorrow" } else { "Departures" }
                .to_owned(),
            headings: vec!["Time", ">In", "Route", "To", "Shown as", ">Delay", "Trip", "Stop"],
            rows: departures.iter().map(row).collect(),
            notes: meanings(departures.iter().filter_map(|it| it.state).filter(|state| state.is_lost())),
        }
    }

    fn unmatched_listing(&self, query: &Query) -> Listing {
        let row = |it: &Unmatched| {
            let is_nameless = it.trip_id.is_none() && it.vehicle.is_none();
            vec![
                plain(if it.kind == FeedKind::TripUpdates { "update" } else { "position" }),
                maybe(if is_nameless { it.entity_id.as_ref() } else { None }),
                leading("trip", it.trip_id.as_ref(), None),
                leading("route", it.route_id.as_ref(), it.route_name.as_ref()),
                leading("vehicle", it.vehicle.as_ref(), None),
                plain(it.reason),
            ]
        };
        let reasons = self.unmatched.iter().counts_by(|it| (it.reason, it.explanation)).into_iter().sorted();
        let notes = reasons.map(|((reason, explanation), count)| {
            format!("{reason} ({}): {explanation}.", thousands(count as u64))
        });
        // Vehicles that are on no route are only counted. Those that are not meant to match come last.
        let is_listed =
            |it: &&Unmatched| *query != Query::Network || it.reason != "no-trip" || it.route_id.is_some();
        let listed = self.unmatched.iter().filter(is_listed).sorted_by_key(|it| it.is_shown_to_riders);
        let more = left_out(listed.len(), UNMATCHED_LISTED);
        Listing {
            title: format!("{} unmatched", thousands(self.unmatched.len() as u64)),
            headings: vec!["Kind", "Entity", "Trip", "Route", "Vehicle", "Why"],
            rows: listed.take(UNMATCHED_LISTED).map(row).collect(),
            notes: notes.chain(more).collect(),
        }
    }
}
