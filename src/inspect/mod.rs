//! The timetable beside what an agency's feeds say: for its whole network, a route, a trip, a stop or a vehicle. Pure.

mod departures;
mod pairing;
mod query;
mod runs;
mod scene;
mod unmatched;

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::tz::TimeZone;
use serde::Serialize;

pub use departures::Departure;
pub use query::{NotFound, Query};
pub use runs::{InspectedRun, RunState, StopCall, Whereabouts};
pub use unmatched::Unmatched;

use self::query::Subject;
use self::scene::Scene;
use crate::model::geo::Point;
use crate::model::{Agency, AgencyId, FeedKind, Time};
use crate::realtime::{Snapshot, decode};
use crate::watch::Look;

#[derive(Serialize)]
pub struct Inspection {
    pub agency: AgencyId,
    pub at: Time,
    /// The kind of feed that each run's `state` is about.
    pub kind: FeedKind,
    /// What was asked about, as riders know it.
    pub subject: Option<String>,
    /// Whether it is known which runs are under way.
    pub has_timetable: bool,
    /// Why not, or why a run that is absent says nothing against the feed.
    pub caveat: Option<&'static str>,
    pub feeds: Vec<InspectedFeed>,
    pub routes: Vec<RouteSummary>,
    pub runs: Vec<InspectedRun>,
    /// Only for a stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub departures: Option<Vec<Departure>>,
    pub unmatched: Vec<Unmatched>,
    #[serde(skip)]
    pub zone: TimeZone,
    /// Where the route or trip that was asked about goes.
    #[serde(skip)]
    pub paths: Vec<Vec<Point>>,
}

#[derive(Serialize)]
pub struct InspectedFeed {
    pub kind: FeedKind,
    pub source: String,
    pub polled_at: Time,
    pub age_seconds: Option<i64>,
    /// Absent when the poll gave no snapshot.
    pub entities: Option<usize>,
    pub problem: Option<String>,
}

/// Of the runs that are listed.
#[derive(Serialize)]
pub struct RouteSummary {
    pub id: String,
    pub name: String,
    pub expected: usize,
    pub served: usize,
    pub cancelled: usize,
}

fn summarise(runs: &[InspectedRun]) -> Vec<RouteSummary> {
    let mut routes = BTreeMap::new();
    for run in runs {
        let blank = || RouteSummary {
            id: run.route_id.clone(),
            name: run.route_name.clone(),
            expected: 0,
            served: 0,
            cancelled: 0,
        };
        // So that route 9 comes before route 10.
        let route =
            routes.entry((run.route_name.len(), &run.route_name, &run.route_id)).or_insert_with(blank);
        route.expected += usize::from(run.is_expected);
        route.served += usize::from(run.is_expected && run.state == RunState::Served);
        route.cancelled += usize::from(run.state == RunState::Cancelled);
    }
    routes.into_values().collect()
}

impl Inspection {
    /// `looks` are the latest of each of the agency's feeds.
    pub fn of(agency: &Agency, looks: &[Arc<Look>], query: &Query) -> Result<Self, NotFound> {
        let snapshots = looks.iter().map(|look| decode(look.body.as_ref()?).ok()).collect_vec();
        let mentions = looks.iter().zip(&snapshots).map(|(look, snapshot)| {
            snapshot.as_ref().map(|it| look.resolver.mentions(it, look.at)).unwrap_or_default()
        });
        let mentions = mentions.collect_vec();
        let scene = Scene::new(agency, looks, &snapshots, &mentions).ok_or(NotFound::NoFeed)?;
        let subject = Subject::find(query, &scene)?;
        let (mut runs, unmatched) = (scene.runs(&subject), scene.unmatched(&subject));
        let departures = match &subject {
            Subject::Stop { ids, .. } => Some(departures::choose(&scene, ids, &mut runs, &unmatched)),
            _ => None,
        };
        let feed = |(look, snapshot): (&Arc<Look>, &Option<Snapshot>)| InspectedFeed {
            kind: agency[look.feed].kind,
            source: agency[look.feed].source.shown.clone(),
            polled_at: look.at.whole_seconds(),
            age_seconds: look.age_seconds,
            entities: snapshot.as_ref().map(|it| it.entities.len()),
            problem: look.problem.clone(),
        };
        Ok(Self {
            agency: agency.id.clone(),
            at: scene.main.at.whole_seconds(),
            kind: scene.kind,
            subject: subject.title(&scene),
            has_timetable: scene.main.runs.is_some(),
            caveat: scene.main.caveat,
            feeds: looks.iter().zip(&snapshots).map(feed).collect(),
            routes: summarise(&runs),
            paths: scene.paths(&subject, &runs),
            runs,
            departures,
            unmatched,
            zone: scene.main.zone.clone(),
        })
    }

    /// The served and the expected runs among those that are listed.
    pub fn served(&self) -> (usize, usize) {
        (self.routes.iter().map(|it| it.served).sum(), self.routes.iter().map(|it| it.expected).sum())
    }
}
