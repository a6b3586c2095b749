//! How one attempt to fetch a feed ended.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Blame, FindingKind, Time};

#[derive(Clone, Debug)]
pub struct Poll {
    /// When the response ended: ages are measured from here.
    pub at: Time,
    pub took: Duration,
    /// What the server's clock read, where it said.
    pub server_time: Option<Time>,
    /// After a failure to connect: whether a witness of our own network answered, if one was asked.
    pub witness: Option<bool>,
    /// After a 304, the body that the server said still holds.
    pub outcome: Result<Bytes, Failure>,
}

impl Poll {
    pub fn instant(at: Time, outcome: Result<Bytes, Failure>) -> Self {
        Self { at, took: Duration::ZERO, server_time: None, witness: None, outcome }
    }

    /// `ok`, or the kind of failure.
    pub fn ending(&self) -> String {
        self.outcome
            .as_ref()
            .map_or_else(|failure| FindingKind::from(failure.kind).to_string(), |_| "ok".to_owned())
    }
}

/// What a server gave us to ask "has this changed?" with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Validators {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
    /// A hash of the URL that gave them, after redirects. They mean nothing to any other.
    pub address: Option<String>,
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
    /// TLS that we cannot speak or verify, and others may.
    OurTls,
    Timeout,
    Redirect,
    Status(u16),
    Denied,
    RateLimited,
    /// We did not ask, because an earlier 429 told us to wait.
    Paused,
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

    pub fn blame(self) -> Blame {
        match self {
            Self::Denied
            | Self::RateLimited
            | Self::Paused
            | Self::TooLarge
            | Self::OurTls
            | Self::Local
            | Self::Withheld => Blame::Operator,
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

    /// Whether no answer came at all.
    pub fn is_silence(self) -> bool {
        matches!(self, Self::Dns | Self::Connection | Self::Tls | Self::Timeout)
    }

    pub fn is_transient(self) -> bool {
        matches!(self, Self::Dns | Self::Connection | Self::Timeout | Self::Status(408 | 500..))
    }
}

impl From<FailureKind> for FindingKind {
    fn from(kind: FailureKind) -> Self {
        match kind {
            FailureKind::Dns => Self::Dns,
            FailureKind::Connection => Self::Connection,
            FailureKind::Tls | FailureKind::OurTls => Self::Tls,
            FailureKind::Timeout => Self::Timeout,
            FailureKind::Redirect => Self::Redirect,
            FailureKind::Status(_) => Self::Status,
            FailureKind::Denied => Self::Denied,
            FailureKind::RateLimited | FailureKind::Paused => Self::RateLimited,
            FailureKind::NotASchedule => Self::NotASchedule,
            FailureKind::TooLarge => Self::TooLarge,
            FailureKind::Local => Self::Local,
            FailureKind::Withheld => Self::Withheld,
        }
    }
}
