//! Read-only links to one agency's scorecard.

use anyhow::Result;

use super::Store;
use crate::model::text::printable;
use crate::model::{AgencyId, Time, random_token};

#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub token: String,
    pub agency: AgencyId,
    /// Whom it was made for, which only ops see.
    pub note: String,
    pub created_at: Time,
}

type Row = (String, String, String, i64);

impl Share {
    /// The note of the link that digests carry.
    pub const IN_DIGESTS: &str = "In digests";

    /// From the root of the pages.
    pub fn path(&self) -> String {
        format!("s/{}", self.token)
    }

    fn read((token, agency, note, created_at): Row) -> Self {
        Self { token, agency: agency.into(), note, created_at: Time::from_millis(created_at) }
    }
}

/// PostgreSQL refuses NUL, which no token holds.
fn searchable(token: &str) -> String {
    token.replace('\0', "?")
}

impl Store {
    pub async fn add_share(&self, agency: &AgencyId, note: &str, now: Time) -> Result<Share> {
        let note = printable(note.trim(), 120);
        let share = Share { token: random_token(), agency: agency.clone(), note, created_at: now };
        let query = sqlx::query("INSERT INTO shares VALUES ($1, $2, $3, $4)").bind(&share.token);
        query.bind(agency.as_str()).bind(&share.note).bind(now.millis()).execute(self.sql()).await?;
        Ok(share)
    }

    pub async fn share(&self, token: &str) -> Result<Option<Share>> {
        let query = sqlx::query_as("SELECT token, agency, note, created_at FROM shares WHERE token = $1");
        Ok(query.bind(searchable(token)).fetch_optional(self.sql()).await?.map(Share::read))
    }

    /// Oldest first.
    pub async fn shares(&self, agency: &AgencyId) -> Result<Vec<Share>> {
        let sql =
            "SELECT token, agency, note, created_at FROM shares WHERE agency = $1 ORDER BY created_at, token";
        let rows: Vec<Row> = sqlx::query_as(sql).bind(agency.as_str()).fetch_all(self.sql()).await?;
        Ok(rows.into_iter().map(Share::read).collect())
    }

    /// Returns whether the agency had such a link.
    pub async fn revoke_share(&self, agency: &AgencyId, token: &str) -> Result<bool> {
        let query = sqlx::query("DELETE FROM shares WHERE agency = $1 AND token = $2").bind(agency.as_str());
        Ok(query.bind(searchable(token)).execute(self.sql()).await?.rows_affected() == 1)
    }
}
