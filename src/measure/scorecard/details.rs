//! What lies beneath a scorecard's main figures: its losses, feeds, routes, days and incidents.

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::civil::Date;
use serde::Serialize;

use super::fixes::{Fix, fixes};
use super::summary::{Scale, accuracy_of};
use super::{Availability, FeedHistory, History, Summary, TargetResult};
use crate::measure::accuracy::{Counts, HORIZONS};
use crate::measure::{Breakdown, Figures};
use crate::model::{
    Agency, Cause, Ending, FeedKind, Incident, IncidentId, Reason, RuleId, Time, rounded, share,
};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Details {
    /// The largest first. With `delivered`, they make up the whole.
    pub lost: Vec<LostShare>,
    pub fixes: Vec<Fix>,
    /// Empty when accuracy was not measured.
    pub horizons: Vec<HorizonCard>,
    pub feeds: Vec<FeedCard>,
    /// Those that lost the most run time first.
    pub routes: Vec<RouteCard>,
    pub days: Vec<Day>,
    /// Of every feed, oldest first.
    pub incident_list: Vec<IncidentCard>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LostShare {
    /// Absent for history from before reasons were kept.
    pub reason: Option<Reason>,
    pub share: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct HorizonCard {
    pub from_seconds: i64,
    pub to_seconds: i64,
    pub predictions: i64,
    pub accuracy: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FeedCard {
    pub kind: FeedKind,
    pub source: String,
    /// False once it has left the configuration.
    pub is_watched: bool,
    #[serde(flatten)]
    pub summary: Summary,
    pub targets: Vec<TargetResult>,
    /// Those on which it was watched.
    #[serde(skip)]
    pub days: Vec<Day>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RouteCard {
    pub id: String,
    pub name: String,
    /// The time of all its runs added up, and the part of that with no usable realtime.
    pub expected_seconds: i64,
    pub lost_seconds: i64,
    pub delivered: Option<f64>,
    pub accuracy: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Day {
    pub date: Date,
    #[serde(flatten)]
    pub availability: Availability,
}

#[derive(Clone, Debug, Serialize)]
pub struct IncidentCard {
    pub id: IncidentId,
    pub kind: FeedKind,
    pub rule: RuleId,
    pub cause: Option<Cause>,
    pub since: Time,
    pub closed_at: Option<Time>,
    pub ending: Option<Ending>,
    /// Over all its episodes, outside the period too.
    pub down_seconds: u64,
    pub episodes: usize,
    /// For putting it into words. It holds counts of users, which a scorecard never shows.
    #[serde(skip)]
    pub incident: Incident,
}

fn lost(figures: &Figures) -> Vec<LostShare> {
    if figures.delivered().is_none() {
        return Vec::new();
    }
    let totals = &figures.totals;
    let unexplained = totals.expected_ms - totals.served_ms - figures.lost_ms.iter().sum::<i64>();
    let all = Reason::ALL.map(Some).into_iter().zip(figures.lost_ms).chain([(None, unexplained)]);
    let part =
        |(reason, millis)| Some(LostShare { reason, share: rounded(share(millis, totals.expected_ms))? });
    all.sorted_by_key(|(_, millis)| Reverse(*millis)).filter_map(part).filter(|it| it.share > 0.0).collect()
}

fn horizons(accuracy: &Counts) -> Vec<HorizonCard> {
    if accuracy.score().is_none() {
        return Vec::new();
    }
    let cards = HORIZONS.iter().zip(&accuracy.horizons).map(|(horizon, counts)| HorizonCard {
        from_seconds: horizon.from,
        to_seconds: horizon.until,
        predictions: counts.predictions,
        accuracy: rounded(counts.accurate_share()),
    });
    cards.collect()
}

fn feed_card(agency: &Agency, history: &History, feed: &FeedHistory) -> FeedCard {
    let configured = agency.index_of(&feed.id).map(|index| &agency[index]);
    let incidents = history.own_incidents().filter(|incident| incident.feed == feed.id).collect_vec();
    let summary = Summary::of(&feed.figures, Scale::ONE_FEED, &feed.accuracy, &incidents, &history.window);
    let day = |(date, length_ms)| {
        Some(Day { date, availability: Availability::of(feed.days.get(&date)?, Scale::ONE_FEED, length_ms) })
    };
    FeedCard {
        kind: feed.kind,
        source: feed.source.clone(),
        is_watched: configured.is_some(),
        targets: match configured {
            Some(configured) if feed.kind.carries_trips() => summary.against(&configured.settings.targets),
            _ => Vec::new(),
        },
        summary,
        days: history.window.days().filter_map(day).collect(),
    }
}

fn routes(history: &History, kind: FeedKind) -> Vec<RouteCard> {
    let (figures, mut all) = (history.figures_of(kind), Breakdown::default());
    if figures.delivered().is_none() {
        return Vec::new();
    }
    history.feeds_of(kind).for_each(|feed| all += &feed.breakdown);
    let scale = Scale::pooling(&figures);
    let routes = all.routes.into_iter().filter(|(_, time)| time.expected_ms > 0);
    let cards = routes.map(|(id, time)| RouteCard {
        name: if time.name.is_empty() { id.clone() } else { time.name },
        expected_seconds: scale.seconds(time.expected_ms),
        lost_seconds: scale.seconds(time.expected_ms - time.served_ms),
        delivered: rounded(share(time.served_ms, time.expected_ms)),
        accuracy: rounded(history.route_accuracy.get(&id).and_then(Counts::score)),
        id,
    });
    cards.sorted_by_key(|route| Reverse(route.lost_seconds)).collect()
}

fn days(history: &History, kind: FeedKind) -> Vec<Day> {
    let day = |(date, length_ms)| {
        let figures = history.feeds_of(kind).filter_map(|feed| feed.days.get(&date)).copied().sum();
        Day { date, availability: Availability::of(&figures, Scale::pooling(&figures), length_ms) }
    };
    history.window.days().map(day).collect()
}

fn incident_card(incident: &Incident) -> IncidentCard {
    IncidentCard {
        id: incident.id.clone(),
        kind: incident.kind,
        rule: incident.finding.rule.clone(),
        cause: incident.finding.cause,
        since: incident.began().whole_seconds(),
        closed_at: incident.closed_at().map(Time::whole_seconds),
        ending: incident.ending(),
        down_seconds: incident.lasted(incident.episode.last_judged_at).as_secs(),
        episodes: incident.episodes().count(),
        incident: incident.clone(),
    }
}

impl Details {
    pub(super) fn of(agency: &Agency, history: &History, summary: &Summary) -> Self {
        let kind = agency.main_kind();
        let (figures, routes) = (history.figures_of(kind), routes(history, kind));
        let lost = lost(&figures);
        let is_listed =
            |feed: &&FeedHistory| agency.index_of(&feed.id).is_some() || feed.figures.totals.polls > 0;
        let feeds = history.feeds.iter().filter(is_listed).sorted_by_key(|feed| feed.kind);
        Self {
            fixes: fixes(agency, &figures, summary, &lost, &routes),
            lost,
            horizons: horizons(&accuracy_of(history.feeds_of(kind))),
            feeds: feeds.map(|feed| feed_card(agency, history, feed)).collect(),
            routes,
            days: days(history, kind),
            incident_list: history
                .own_incidents()
                .sorted_by_key(|it| (it.began(), &it.feed))
                .map(incident_card)
                .collect(),
        }
    }
}
