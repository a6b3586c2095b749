//! Agencies and their feeds, as checked configuration.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{AgencyId, FeedId, FeedIndex, Redactor, Rewrite, Secret, Settings};

#[derive(Clone, Debug, PartialEq)]
pub struct Agency {
    pub id: AgencyId,
    pub name: String,
    pub users: u64,
    pub partner: bool,
    pub language: String,
    /// Stands in for the schedule's own, where that is missing.
    pub timezone: Option<TimeZone>,
    pub contacts: Vec<String>,
    pub subscribers: Vec<String>,
    /// The digest that subscribers get until they choose for themselves.
    pub digest: Option<Cadence>,
    pub mail: AgencyMail,
    /// The id of the vendor of all its realtime feeds, where their hosts do not tell.
    pub vendor: Option<String>,
    pub maintenance: Vec<Maintenance>,
    /// Schedules first.
    pub feeds: Vec<Feed>,
    /// The secrets of all its feeds.
    pub secrets: Redactor,
}

/// Whether an agency, and its vendor, hear of its incidents.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum AgencyMail {
    #[default]
    On,
    /// Each first report waits for ops.
    Review,
    Off,
}

/// A silence that recurs, in the agency's time zone.
#[derive(Clone, Debug, PartialEq)]
pub struct Maintenance {
    pub starts: croner::Cron,
    pub length: std::time::Duration,
}

/// How often a digest comes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cadence {
    #[default]
    Weekly,
    Monthly,
}

impl std::ops::Index<FeedIndex> for Agency {
    type Output = Feed;
    fn index(&self, feed: FeedIndex) -> &Feed {
        &self.feeds[feed.0]
    }
}

impl Agency {
    pub fn indexed_feeds(&self) -> impl Iterator<Item = (FeedIndex, &Feed)> {
        (0..).map(FeedIndex).zip(&self.feeds)
    }

    pub fn index_of(&self, id: &FeedId) -> Option<FeedIndex> {
        self.feeds.iter().position(|feed| feed.id == *id).map(FeedIndex)
    }

    /// The kind of feed that it is judged by first: predictions, where it has them.
    pub fn main_kind(&self) -> FeedKind {
        let realtime = self.feeds.iter().map(|feed| feed.kind).filter(|kind| *kind != FeedKind::Schedule);
        realtime.min().unwrap_or(FeedKind::TripUpdates)
    }

    /// Whether the two differ in nothing but who is told, and how.
    pub fn watches_like(&self, other: &Agency) -> bool {
        (&self.feeds, self.partner, &self.timezone) == (&other.feeds, other.partner, &other.timezone)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Feed {
    pub id: FeedId,
    pub kind: FeedKind,
    /// Its place among the agency's feeds of this kind.
    pub ordinal: usize,
    pub source: Source,
    pub users: u64,
    pub settings: Arc<Settings>,
    pub rewrite: Option<Rewrite>,
}

impl Feed {
    /// Equal for feeds that one request can serve. A shorter deadline must not fail a feed that has a longer one.
    pub fn sharing_key(&self) -> u64 {
        let is_schedule = self.kind == FeedKind::Schedule;
        let deadline = if is_schedule { self.settings.schedule_timeout } else { self.settings.timeout };
        super::fingerprint((self.source.request_key(), is_schedule, deadline))
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum FeedKind {
    Schedule,
    TripUpdates,
    VehiclePositions,
    Alerts,
}

impl FeedKind {
    pub const ALL: [Self; 4] = [Self::Schedule, Self::TripUpdates, Self::VehiclePositions, Self::Alerts];

    /// As in feeds.yaml and JSON.
    pub fn key(self) -> &'static str {
        match self {
            Self::Schedule => "schedule",
            Self::TripUpdates => "trip_updates",
            Self::VehiclePositions => "vehicle_positions",
            Self::Alerts => "alerts",
        }
    }

    /// The command-line option that names such a feed.
    pub fn flag(self) -> String {
        format!("--{}", self.key().replace('_', "-"))
    }

    pub fn carries_trips(self) -> bool {
        matches!(self, Self::TripUpdates | Self::VehiclePositions)
    }
}

impl fmt::Display for FeedKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.key().replace('_', " "))
    }
}

/// Where a feed is, and what it takes to get it.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub place: Place,
    /// Known even when the place is withheld.
    pub origin: Option<url::Origin>,
    /// The address with its secrets hidden: the only form that is ever shown.
    pub shown: String,
    /// The zip inside the zip, for `outer.zip#inner.zip`.
    pub inner: Option<String>,
    pub headers: Vec<(String, Secret)>,
    pub ca_file: Option<PathBuf>,
    /// The environment variables that it reads.
    pub variables: Vec<String>,
    /// Whether only public addresses may be reached.
    pub public_only: bool,
    /// The secrets that requests carry.
    pub secrets: Redactor,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Place {
    Url(Secret<Url>),
    Path(PathBuf),
    /// Must not be fetched.
    Withheld(Withholding),
}

#[derive(Clone, Debug, PartialEq, Hash, thiserror::Error)]
pub enum Withholding {
    #[error("the environment variable {0} is not set")]
    UnsetVariable(String),
    #[error("the base file does not trust this origin with this secret, so nothing was sent")]
    Untrusted,
    #[error("its address is not valid")]
    BadAddress,
}

impl Source {
    pub fn url(&self) -> Option<&Url> {
        match &self.place {
            Place::Url(url) => Some(url.expose()),
            _ => None,
        }
    }

    /// `host:port`, which tells servers apart.
    pub fn host(&self) -> Option<String> {
        match self.origin.as_ref()? {
            url::Origin::Tuple(_, host, port) => Some(format!("{host}:{port}")),
            url::Origin::Opaque(_) => None,
        }
    }

    /// Whether its address is on this machine or a private network.
    pub fn is_private(&self) -> bool {
        self.url().is_some_and(super::address::is_private_host)
    }

    /// Equal for sources that make the very same request.
    pub fn request_key(&self) -> u64 {
        super::fingerprint((&self.place, &self.headers, &self.ca_file, self.public_only, &self.secrets))
    }

    pub fn has_key(&self) -> bool {
        !self.secrets.is_empty() || !self.variables.is_empty()
    }

    /// Whether a configured header says something about the client rather than proving who it is.
    pub fn is_public_header(name: &str) -> bool {
        ["accept", "user-agent"].iter().any(|public| name.eq_ignore_ascii_case(public))
    }
}
