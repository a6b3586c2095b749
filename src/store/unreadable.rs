//! Rows that cannot be read. Each is passed over, so that it stops nothing; the leader then sets it aside and tells ops.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::AssertSqlSafe;

use super::stored::{Body, decode};
use super::{Store, Tx};
use crate::model::{Notice, Time, lock};

/// So that a standby, which sets nothing aside, does not gather them without end.
const MOST_WAITING: usize = 1000;

/// A column that holds JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum JsonColumn {
    State,
    Status,
    Detail,
    Incident,
    Acknowledgement,
    Told,
    Report,
    Notice,
    Link,
    Silence,
    Consent,
    Preferences,
}

impl JsonColumn {
    pub fn table(self) -> &'static str {
        match self {
            Self::State => "states",
            Self::Status => "statuses",
            Self::Detail => "details",
            Self::Incident | Self::Acknowledgement => "incidents",
            Self::Told => "told",
            Self::Report => "reports",
            Self::Notice => "notices",
            Self::Link => "links",
            Self::Silence => "silences",
            Self::Consent | Self::Preferences => "subscriptions",
        }
    }

    fn column(self) -> &'static str {
        match self {
            Self::Acknowledgement => "acknowledgement",
            Self::Consent => "consent",
            Self::Preferences => "preferences",
            _ => "body",
        }
    }

    fn consequence(self) -> &'static str {
        match self {
            Self::State => "What is usual for that feed is learnt again.",
            Self::Status | Self::Detail => "The next poll replaces it.",
            Self::Incident => "If the fault is still there, a new incident opens.",
            Self::Acknowledgement => "The incident is no longer acknowledged.",
            Self::Told => "That recipient may hear of the incident again.",
            Self::Report => {
                "If it was the first report on an incident that is still open, it is written again."
            }
            Self::Notice => "It is not sent.",
            Self::Link => "That link no longer works.",
            Self::Silence => "That silence no longer holds.",
            Self::Consent => "To be safe, that address now counts as unsubscribed.",
            Self::Preferences => "That address has the default preferences again.",
        }
    }

    /// Takes the content, which is $1, out of the way.
    fn removals(self) -> Vec<String> {
        let (table, column) = (self.table(), self.column());
        let rows = format!("WHERE CAST({column} AS TEXT) = $1");
        match self {
            Self::Acknowledgement | Self::Preferences => {
                vec![format!("UPDATE {table} SET {column} = NULL {rows}")]
            }
            Self::Consent => vec![format!("UPDATE {table} SET {column} = '\"unsubscribed\"' {rows}")],
            Self::Report => vec![
                format!(
                    "DELETE FROM told WHERE thread IN (SELECT id FROM reports {rows} AND state = 'queued')"
                ),
                format!("DELETE FROM reports {rows}"),
            ],
            _ => vec![format!("DELETE FROM {table} {rows}")],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Unreadable {
    pub(super) place: JsonColumn,
    pub(super) name: String,
    pub(super) content: String,
    pub(super) problem: String,
}

pub(super) type Waiting = BTreeMap<(JsonColumn, String), Unreadable>;

impl Store {
    /// Nothing if it cannot be read. `name` tells ops which row it is.
    pub(super) fn read<B: Body>(&self, place: JsonColumn, name: &str, content: &str) -> Option<B::Live> {
        self.readable(place, name, content, decode::<B>(content))
    }

    pub(super) fn readable<T>(
        &self,
        place: JsonColumn,
        name: &str,
        content: &str,
        read: Result<T>,
    ) -> Option<T> {
        read.inspect_err(|error| {
            let mut waiting = lock(&self.unreadable);
            if waiting.len() < MOST_WAITING {
                let row = Unreadable {
                    place,
                    name: name.to_owned(),
                    content: content.to_owned(),
                    problem: format!("{error:#}"),
                };
                waiting.insert((place, name.to_owned()), row);
            }
        })
        .ok()
    }

    /// Those met since the last call. Any that is not then set aside will be met again.
    pub fn take_unreadable(&self) -> Vec<Unreadable> {
        std::mem::take(&mut *lock(&self.unreadable)).into_values().collect()
    }
}

impl Tx {
    pub async fn set_aside(&mut self, row: &Unreadable, now: Time) -> Result<()> {
        let place = format!("{}.{}", row.place.table(), row.place.column());
        for sql in row.place.removals() {
            sqlx::query(AssertSqlSafe(sql)).bind(&row.content).execute(self.sql()).await?;
        }
        sqlx::query("INSERT INTO set_aside VALUES ($1, $2, $3, $4, $5) ON CONFLICT (place, name, created_at) DO NOTHING")
            .bind(&place)
            .bind(&row.name)
            .bind(now.millis())
            .bind(&row.problem)
            .bind(&row.content)
            .execute(self.sql())
            .await?;
        let detail = format!(
            "The row of {}: {}. {} Its content is kept in the table set_aside, as is that of any others.",
            row.name,
            row.problem,
            row.place.consequence()
        );
        tracing::error!("a row of {place} cannot be read. {detail}");
        self.add_notice(&Notice::own_failure(format!("A stored row of {place} cannot be read"), detail, now))
            .await
    }
}
