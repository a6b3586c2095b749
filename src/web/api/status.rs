//! Whether an app should warn its riders, from each feed's latest outcome.

use itertools::Itertools;
use serde::Serialize;

use crate::model::{Agency, FeedKind, Harm, State, Time};
use crate::rules::Rule;
use crate::store::{CurrentFault, FeedStatus};
use crate::web::pages::views::Statuses;

#[derive(Serialize)]
pub(super) struct StatusResponse<'a> {
    pub at: Time,
    pub agencies: Vec<AgencyStatus<'a>>,
}

#[derive(Serialize)]
pub(super) struct AgencyStatus<'a> {
    id: &'a str,
    /// Of predictions, where the agency has them; so are the next three.
    realtime: Availability,
    warn: bool,
    all_routes: bool,
    routes: Vec<Route<'a>>,
    predictions: Option<Availability>,
    positions: Option<Availability>,
    /// The kinds of feed that are costing riders something, and since when.
    feeds: Vec<FeedKind>,
    since: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Availability {
    Up,
    Partial,
    Down,
    Unknown,
}

#[derive(Serialize)]
struct Route<'a> {
    id: &'a str,
    name: &'a str,
    warn: bool,
}

/// The fault by which riders are losing now. One that has yet to become an incident is no ground for a warning.
fn loss(status: &FeedStatus) -> Option<&CurrentFault> {
    let fault = status.fault.as_ref().filter(|fault| fault.incident_since.is_some() && fault.share > 0.0)?;
    (status.state == State::Down && !Rule::has(&fault.rule, |rule| rule.spares_realtime)).then_some(fault)
}

/// One agency's feeds, each with its outcome if that is current.
struct Feeds<'a>(Vec<(FeedKind, Option<&'a FeedStatus>)>);

impl<'a> Feeds<'a> {
    /// Without a schedule to attach it to, realtime of any kind is lost too.
    fn losses(&self, kind: FeedKind) -> impl Iterator<Item = &'a CurrentFault> {
        let concerned = self.0.iter().filter(move |(own, _)| [kind, FeedKind::Schedule].contains(own));
        concerned.filter_map(|(_, status)| loss((*status)?))
    }

    /// Nothing if the agency has no feed of the kind.
    fn availability(&self, kind: FeedKind) -> Option<Availability> {
        let of_kind = || self.0.iter().filter(|(own, _)| *own == kind).map(|(_, status)| *status);
        of_kind().next()?;
        let is_harmless = |status: &FeedStatus| match status.state {
            State::Up | State::OutOfService => true,
            State::Down => status.fault.as_ref().is_some_and(|fault| fault.share == 0.0),
            State::Ours | State::Unconfirmed | State::Unknown => false,
        };
        let lost: f64 = self.losses(kind).map(|fault| fault.share).sum();
        Some(if lost >= Harm::EVERYWHERE {
            Availability::Down
        } else if lost > 0.0 {
            Availability::Partial
        } else if of_kind().all(|status| status.is_some_and(is_harmless)) {
            Availability::Up
        } else {
            Availability::Unknown
        })
    }
}

impl<'a> AgencyStatus<'a> {
    pub fn of(agency: &'a Agency, statuses: &'a Statuses, now: Time) -> Self {
        let current =
            |feed: &crate::model::Feed| statuses.get(&feed.id).filter(|status| now <= status.good_until);
        let feeds = Feeds(agency.feeds.iter().map(|feed| (feed.kind, current(feed))).collect());
        let [predictions, positions] =
            [FeedKind::TripUpdates, FeedKind::VehiclePositions].map(|kind| feeds.availability(kind));
        let main_kind =
            if predictions.is_some() { FeedKind::TripUpdates } else { FeedKind::VehiclePositions };
        let realtime = predictions.or(positions).or_else(|| match feeds.availability(FeedKind::Alerts) {
            Some(Availability::Unknown) | None => None,
            Some(_) => Some(Availability::Up),
        });
        let realtime = realtime.unwrap_or(Availability::Unknown);
        let warn = matches!(realtime, Availability::Down | Availability::Partial);
        let routes = feeds.losses(main_kind).flat_map(|fault| &fault.routes).unique_by(|route| &route.id);
        let losing = || {
            feeds
                .0
                .iter()
                .filter(|(kind, _)| *kind != FeedKind::Alerts)
                .filter_map(|(kind, it)| Some((*kind, loss((*it)?)?)))
        };
        Self {
            id: &agency.id,
            realtime,
            warn,
            // Where the feed does not tell which routes are hit, any may be.
            all_routes: warn
                && (realtime == Availability::Down
                    || feeds.losses(main_kind).any(|fault| fault.routes.is_empty())),
            routes: routes.map(|route| Route { id: &route.id, name: &route.name, warn: true }).collect(),
            predictions,
            positions,
            feeds: losing().map(|(kind, _)| kind).unique().collect(),
            since: losing().filter_map(|(_, fault)| fault.incident_since).min(),
        }
    }
}
