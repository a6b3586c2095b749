//! The entities that speak of no run of the timetable.

use foldhash::HashSet;
use serde::Serialize;

use super::query::{Subject, calls_at, has_vehicle};
use super::runs::whereabouts;
use super::scene::{Said, Scene};
use super::{StopCall, Whereabouts};
use crate::measure::stated_calls;
use crate::model::FeedKind;
use crate::realtime::wire::filled;
use crate::resolve::{Mention, Resolution};

#[derive(Serialize)]
pub struct Unmatched {
    pub kind: FeedKind,
    pub entity_id: Option<String>,
    pub trip_id: Option<String>,
    pub route_id: Option<String>,
    pub route_name: Option<String>,
    pub vehicle: Option<String>,
    pub reason: &'static str,
    pub explanation: &'static str,
    pub position: Option<Whereabouts>,
    /// As the feed gives them.
    pub stops: Vec<StopCall>,
    /// Whether an app would show it: it is fresh, and is not meant to match.
    #[serde(skip)]
    pub is_shown_to_riders: bool,
}

fn why(resolution: &Resolution) -> Option<(&'static str, &'static str)> {
    Some(match resolution {
        Resolution::Run(_) => return None,
        Resolution::UnknownId => ("unknown-id", "its trip id is not in the schedule"),
        Resolution::NotRunning(_) => ("not-running", "its trip does not run on that date"),
        Resolution::Extra => ("added", "it is an extra trip, by design"),
        Resolution::Original(_) => ("duplicated", "it is a copy of a scheduled trip, by design"),
        Resolution::Ambiguous => ("ambiguous", "it has no trip id, and several runs fit"),
        Resolution::NoSuchStart => ("no-such-start", "it has no trip id, and no run starts then"),
        Resolution::Partial => ("no-trip", "it names no trip"),
        Resolution::UnknownRelationship => {
            ("unknown-relationship", "its schedule_relationship is not in the specification")
        }
        Resolution::NoSchedule => ("no-schedule", "there is no schedule to match it with"),
    })
}

impl Scene<'_> {
    pub fn unmatched(&self, subject: &Subject) -> Vec<Unmatched> {
        let unmatched: Vec<_> = self.said.iter().filter(|said| said.mention.run().is_none()).collect();
        let route_stops =
            if unmatched.is_empty() { HashSet::default() } else { self.stops_of_route(subject) };
        let is_concerned = |mention: &Mention| match subject {
            Subject::Network => true,
            Subject::Trip { id, .. } => mention.trip_id() == Some(id),
            Subject::Vehicle(name) => has_vehicle(mention, name),
            Subject::Stop { ids, .. } => calls_at(mention, |id| ids.iter().any(|wanted| wanted == id)),
            Subject::Route { routes, ids } => match mention.scheduled_route(&self.main.resolver) {
                Some(route) => routes.contains(&route),
                None if filled(&mention.descriptor.route_id)
                    .is_some_and(|id| ids.iter().any(|it| it == id)) =>
                {
                    true
                }
                // With no route of ours to go by, it may be of this one if it keeps to its stops.
                None => calls_at(mention, |_| true) && !calls_at(mention, |id| !route_stops.contains(id)),
            },
        };
        unmatched
            .into_iter()
            .filter(|said| is_concerned(said.mention))
            .filter_map(|said| self.describe(*said))
            .collect()
    }

    fn stops_of_route(&self, subject: &Subject) -> HashSet<&[u8]> {
        let Subject::Route { routes, .. } = subject else { return HashSet::default() };
        let mut ids = HashSet::default();
        for (at, schedule) in self.schedules() {
            for (_, stops) in
                schedule.stops_by_route().iter().filter(|(route, _)| routes.contains(&(at, *route)))
            {
                ids.extend(stops.iter().map(|stop| schedule.stop_ids.name(*stop)));
            }
        }
        ids
    }

    fn describe(&self, said: Said) -> Option<Unmatched> {
        let mention = said.mention;
        let ((reason, explanation), route) = (why(&mention.resolution)?, mention.route(&self.main.resolver));
        let is_by_design = matches!(
            mention.resolution,
            Resolution::Extra | Resolution::Original(_) | Resolution::NoSchedule
        );
        Some(Unmatched {
            kind: mention.kind(),
            entity_id: filled(&mention.entity.message.id).map(|id| self.text(id)),
            trip_id: mention.trip_id().map(|id| self.text(id)),
            route_id: route.as_ref().map(|route| self.text(route.id.as_bytes())),
            route_name: route.as_ref().map(|route| self.text(route.name.as_bytes())),
            vehicle: mention.vehicle_id().map(|id| self.text(id)),
            reason,
            explanation,
            position: whereabouts(said),
            stops: stated_calls(mention).iter().map(|call| self.stop_call(call, None)).collect(),
            is_shown_to_riders: is_by_design && !mention.relationship.is_cancelled() && !self.is_stale(said),
        })
    }
}
