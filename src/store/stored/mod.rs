//! The shapes of the JSON that is stored. They stand apart from the live types, so that a change to one of those
//! fails to compile here rather than changing what is on disk. The enums that they share are public JSON.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Declares the stored shape of a live struct, field by field. Those after `unstored` come back as their defaults.
macro_rules! stored {
    ($(#[$doc:meta])* $name:ident for $live:ty { $($(#[$attribute:meta])* $field:ident: $shape:ty),* $(,)? } $(unstored { $($rest:ident),* })?) => {
        $(#[$doc])*
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name {
            $($(#[$attribute])* pub $field: $shape),*
        }

        impl $crate::store::stored::Stored for $name {
            type Live = $live;

            fn of(live: &Self::Live) -> Self {
                Self { $($field: $crate::store::stored::Stored::of(&live.$field)),* }
            }

            fn live(self) -> Self::Live {
                type Live = $live;
                Live { $($field: $crate::store::stored::Stored::live(self.$field),)* $($($rest: Default::default()),*)? }
            }
        }
    };
}

pub mod feed;
pub mod incident;
pub mod mail;

pub trait Stored: Serialize + DeserializeOwned {
    type Live;
    fn of(live: &Self::Live) -> Self;
    fn live(self) -> Self::Live;
}

/// A shape that is the whole content of a column.
pub trait Body: Stored {
    const VERSION: u32;
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    /// Format 1 wrote none.
    #[serde(default = "first_version")]
    v: u32,
    #[serde(flatten)]
    body: T,
}

fn first_version() -> u32 {
    1
}

pub fn encode<B: Body>(live: &B::Live) -> Result<String> {
    Ok(serde_json::to_string(&Versioned { v: B::VERSION, body: B::of(live) })?)
}

pub fn decode<B: Body>(text: &str) -> Result<B::Live> {
    let Versioned::<B> { v, body } = serde_json::from_str(text)?;
    anyhow::ensure!(v == B::VERSION, "it is of version {v}, not {}", B::VERSION);
    Ok(body.live())
}

/// One of our enums, from a column that holds its JSON name.
pub fn word<T: DeserializeOwned>(text: &str) -> Result<T> {
    Ok(serde_json::from_value(text.into())?)
}

macro_rules! stored_as_they_are {
    ($($kind:ty),* $(,)?) => {$(
        impl Stored for $kind {
            type Live = Self;

            fn of(live: &Self) -> Self {
                live.clone()
            }

            fn live(self) -> Self {
                self
            }
        }
    )*};
}

stored_as_they_are!(
    bool,
    i8,
    u32,
    u64,
    i64,
    usize,
    f64,
    String,
    jiff::civil::Date,
    crate::model::Time,
    crate::model::AgencyId,
    crate::model::IncidentId,
    crate::model::RuleId,
    crate::model::FeedKind,
    crate::model::Cadence,
    crate::model::Blame,
    crate::model::Severity,
    crate::model::Status,
    crate::model::State,
    crate::model::Cause,
    crate::model::FindingKind,
    crate::model::Loss,
    crate::model::address::HostPattern,
    crate::watch::Level,
    crate::render::Action,
    crate::notify::Channel,
    crate::notify::ReportKind,
);

#[derive(Serialize, Deserialize)]
pub struct Millis(u64);

impl Stored for Millis {
    type Live = Duration;

    fn of(live: &Duration) -> Self {
        Self(u64::try_from(live.as_millis()).unwrap_or(u64::MAX))
    }

    fn live(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

impl<S: Stored> Stored for Option<S> {
    type Live = Option<S::Live>;

    fn of(live: &Self::Live) -> Self {
        live.as_ref().map(S::of)
    }

    fn live(self) -> Self::Live {
        self.map(S::live)
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    type Live = (A::Live, B::Live);

    fn of(live: &Self::Live) -> Self {
        (A::of(&live.0), B::of(&live.1))
    }

    fn live(self) -> Self::Live {
        (self.0.live(), self.1.live())
    }
}

impl<S: Stored> Stored for Vec<S> {
    type Live = Vec<S::Live>;

    fn of(live: &Self::Live) -> Self {
        live.iter().map(S::of).collect()
    }

    fn live(self) -> Self::Live {
        self.into_iter().map(S::live).collect()
    }
}

impl<S: Stored> Stored for VecDeque<S> {
    type Live = VecDeque<S::Live>;

    fn of(live: &Self::Live) -> Self {
        live.iter().map(S::of).collect()
    }

    fn live(self) -> Self::Live {
        self.into_iter().map(S::live).collect()
    }
}

impl<K: Ord + Clone + Serialize + DeserializeOwned, S: Stored> Stored for BTreeMap<K, S> {
    type Live = BTreeMap<K, S::Live>;

    fn of(live: &Self::Live) -> Self {
        live.iter().map(|(key, value)| (key.clone(), S::of(value))).collect()
    }

    fn live(self) -> Self::Live {
        self.into_iter().map(|(key, value)| (key, value.live())).collect()
    }
}
