//! The latest poll of each of an agency's feeds, resolved and indexed by run.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::InspectedRun;
use super::query::Subject;
use crate::measure::Fate;
use crate::model::geo::Point;
use crate::model::text::lossy;
use crate::model::{Agency, FeedKind};
use crate::realtime::Snapshot;
use crate::realtime::wire::filled;
use crate::resolve::{Mention, RunKey};
use crate::schedule::{Schedule, TripIx};
use crate::watch::Look;

/// A route with more variants than this is still recognisable from these.
const MOST_PATHS: usize = 30;

/// A trip update or a vehicle position, with the poll that it came in.
#[derive(Clone, Copy)]
pub(super) struct Said<'a> {
    pub mention: &'a Mention<'a>,
    pub look: &'a Look,
}

pub(super) struct Scene<'a> {
    pub agency: &'a Agency,
    pub kind: FeedKind,
    /// The poll whose time and schedules everything is seen by.
    pub main: &'a Look,
    pub said: Vec<Said<'a>>,
    /// What was said of each trip on each date, whatever its start.
    pub by_trip: HashMap<RunKey, Vec<Said<'a>>>,
    pub positions_by_vehicle: HashMap<&'a [u8], Said<'a>>,
    /// The ids of the feeds' own Stop entities.
    pub defined_stops: HashSet<&'a [u8]>,
    /// Of the runs under way.
    pub fates: HashMap<RunKey, Fate>,
}

impl<'a> Scene<'a> {
    /// Nothing if no feed that lists trips has been polled.
    pub fn new(
        agency: &'a Agency,
        looks: &'a [Arc<Look>],
        snapshots: &'a [Option<Snapshot>],
        mentions: &'a [Vec<Mention<'a>>],
    ) -> Option<Self> {
        let kind =
            looks.iter().map(|look| agency[look.feed].kind).filter(|kind| kind.carries_trips()).min()?;
        let of_kind = looks.iter().filter(|look| agency[look.feed].kind == kind);
        let main = of_kind.max_by_key(|look| (look.problem.is_none(), look.at))?;
        // Across a change of schedule, an older poll's trips would be looked up in the wrong one.
        let hashes = |look: &Look| look.resolver.schedules.iter().map(|it| it.hash.clone()).collect_vec();
        let current = looks.iter().zip(mentions).filter(|(look, _)| hashes(look) == hashes(main));
        let said = current
            .flat_map(|(look, mentions)| mentions.iter().map(|mention| Said { mention, look }))
            .collect_vec();
        let (mut by_trip, mut positions_by_vehicle) = (HashMap::<_, Vec<_>>::default(), HashMap::default());
        for &said in &said {
            if let Some(run) = said.mention.run() {
                by_trip.entry(RunKey { start: None, ..run.key }).or_default().push(said);
            }
            if let (Some(_), Some(vehicle)) = (said.mention.position, said.mention.vehicle_id()) {
                positions_by_vehicle.insert(vehicle, said);
            }
        }
        let fates = main.runs.iter().flatten().map(|run| (run.key, run.fate)).collect();
        let entities = snapshots.iter().flatten().flat_map(|snapshot| &snapshot.entities);
        let defined_stops = entities.filter_map(|it| filled(&it.message.stop.as_ref()?.stop_id)).collect();
        Some(Self { agency, kind, main, said, by_trip, positions_by_vehicle, defined_stops, fates })
    }

    pub fn now(&self) -> i64 {
        self.main.at.unix()
    }

    pub fn schedules(&self) -> impl Iterator<Item = (usize, &'a Schedule)> + Clone + use<'a> {
        self.main.resolver.schedules.iter().map(|schedule| &**schedule).enumerate()
    }

    /// Bytes from a feed or a schedule, fit to show.
    pub fn text(&self, bytes: &[u8]) -> String {
        self.agency.secrets.clean(&lossy(bytes), 200)
    }

    /// The shapes of the listed runs, or with none, of the route's trips. A trip with no shape goes from stop to stop.
    pub fn paths(&self, subject: &Subject, runs: &[InspectedRun]) -> Vec<Vec<Point>> {
        if matches!(subject, Subject::Network | Subject::Stop { .. }) {
            return Vec::new();
        }
        let schedules = &self.main.resolver.schedules;
        let mut trips = runs.iter().map(|run| (run.key.schedule, run.key.trip)).collect_vec();
        if trips.is_empty() && matches!(subject, Subject::Route { .. }) {
            let all =
                self.schedules().flat_map(|(at, schedule)| schedule.trips().map(move |(trip, _)| (at, trip)));
            trips.extend(all.filter(|(at, trip)| subject.concerns(*at, &schedules[*at], *trip)));
        }
        let variant = |(at, trip): &(usize, TripIx)| {
            (*at, schedules[*at].trip(*trip).shape, schedules[*at].timetable(*trip).map(|it| it.pattern()))
        };
        let path = |(at, trip): (usize, TripIx)| {
            let schedule = &schedules[at];
            let calls = schedule.timetable(trip).map_or(&[][..], |timetable| timetable.calls);
            let stops = || calls.iter().filter_map(|call| schedule.stop(call.stop?).position).collect();
            schedule.shape(trip).map_or_else(stops, <[Point]>::to_vec)
        };
        trips.into_iter().unique_by(variant).take(MOST_PATHS).map(path).collect()
    }
}
