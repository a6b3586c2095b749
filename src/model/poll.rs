//! How one attempt to fetch a feed ended.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Blame, Time};

#[derive(Clone, Debug)]
pub struct Poll {
    /// When the response ended: ages are measured from here.
    pub at: Time,
    pub took: Duration,
    /// What the server's clock read, where it said.
    pub server_time: Option<Time>,
    /// After a 304, the body that the server said still holds.
    pub outcome: Result<Bytes, Failure>,
}

impl Poll {
    pub fn instant(at: Time, outcome: Result<Bytes, Failure>) -> Self {
        Self { at, took: Duration::ZERO, server_time: None, outcome }
    }

    pub fn outcome_name(&self) -> &'static str {
        self.outcome.as_ref().map_or_else(|failure| failure.kind.name(), |_| "ok")
    }
}

/// What a server gave us to ask "has this changed?" with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Validators {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    pub kind: FailureKind,
    /// A clause for people, with no secrets in it.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Dns,
    Connection,
    Tls,
    Timeout,
    Redirect,
    Status(u16),
    Denied,
    RateLimited,
    /// A schedule download that is no usable GTFS.
    NotASchedule,
    /// Past one of our limits.
    TooLarge,
    /// Our disk, our file, our settings or something that we do not support.
    Local,
    /// We chose not to ask.
    Withheld,
}

impl FailureKind {
    pub fn because(self, detail: impl Into<String>) -> Failure {
        Failure { kind: self, detail: detail.into() }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Dns => "dns",
            Self::Connection => "connection",
            Self::Tls => "tls",
            Self::Timeout => "timeout",
            Self::Redirect => "redirect",
            Self::Status(_) => "status",
            Self::Denied => "denied",
            Self::RateLimited => "rate-limited",
            Self::NotASchedule => "not-a-schedule",
            Self::TooLarge => "too-large",
            Self::Local => "local",
            Self::Withheld => "withheld",
        }
    }

    pub fn blame(self) -> Blame {
        match self {
            Self::Denied | Self::RateLimited | Self::TooLarge | Self::Local | Self::Withheld => {
                Blame::Operator
            }
            _ => Blame::Agency,
        }
    }

    /// Whether our own network, or a proxy in it, could produce this.
    pub fn is_network(self) -> bool {
        matches!(
            self,
            Self::Dns | Self::Connection | Self::Tls | Self::Timeout | Self::Redirect | Self::Status(_)
        )
    }

    pub fn is_transient(self) -> bool {
        matches!(self, Self::Dns | Self::Connection | Self::Timeout | Self::Status(408 | 500..))
    }
}
