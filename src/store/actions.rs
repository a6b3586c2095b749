//! What people have done about incidents, and the silences that they have set.

use anyhow::Result;

use super::deadline::Sql;
use super::stored::{encode, mail};
use super::unreadable::JsonColumn;
use super::{Store, Tx};
use crate::model::Time;
use crate::notify::{Acknowledgement, Entry, Silence};

/// The number keeps the order, whatever the clocks of the machines that write.
async fn add_entry(sql: Sql<'_>, incident: &str, entry: &Entry) -> Result<()> {
    let insert = "INSERT INTO actions SELECT $1, COUNT(*), $2, $3, $4, $5 FROM actions WHERE incident = $1";
    let query = sqlx::query(insert).bind(incident).bind(entry.at.millis());
    query.bind(&entry.by).bind(entry.deed.to_string()).bind(&entry.note).execute(sql).await?;
    Ok(())
}

async fn add_silence(sql: Sql<'_>, silence: &Silence) -> Result<()> {
    let query = sqlx::query("INSERT INTO silences VALUES ($1, $2, $3) ON CONFLICT (id) DO NOTHING");
    query
        .bind(&silence.id)
        .bind(silence.until.millis())
        .bind(encode::<mail::Silence>(silence)?)
        .execute(sql)
        .await?;
    Ok(())
}

impl Store {
    pub async fn add_entry(&self, incident: &str, entry: &Entry) -> Result<()> {
        add_entry(self.sql(), incident, entry).await
    }

    /// Those in force, and those to come.
    pub async fn silences(&self, now: Time) -> Result<Vec<Silence>> {
        let mut silences = self.silences_ending_after(now).await?;
        silences.retain(|silence| silence.lifted.is_none());
        Ok(silences)
    }

    /// By the end that each was given, the latest first. Lifted ones are among them.
    pub async fn silences_ending_after(&self, time: Time) -> Result<Vec<Silence>> {
        let query = sqlx::query_as(
            "SELECT id, CAST(body AS TEXT) FROM silences WHERE ends_at > $1 ORDER BY ends_at DESC",
        );
        Ok(self.read_all::<mail::Silence>(
            JsonColumn::Silence,
            query.bind(time.millis()).fetch_all(self.sql()).await?,
        ))
    }

    pub async fn add_silence(&self, silence: &Silence) -> Result<()> {
        add_silence(self.sql(), silence).await
    }

    /// It is kept, for the timelines that it is in.
    pub async fn lift_silence(&self, silence: &Silence, by: &str, at: Time) -> Result<()> {
        let lifted = Silence { lifted: Some(Acknowledgement { at, by: by.to_owned() }), ..silence.clone() };
        let query = sqlx::query("UPDATE silences SET body = $1 WHERE id = $2");
        query.bind(encode::<mail::Silence>(&lifted)?).bind(&silence.id).execute(self.sql()).await?;
        Ok(())
    }
}

impl Tx {
    pub(super) async fn add_entry(&mut self, incident: &str, entry: &Entry) -> Result<()> {
        add_entry(self.sql(), incident, entry).await
    }

    pub async fn add_silence(&mut self, silence: &Silence) -> Result<()> {
        add_silence(self.sql(), silence).await
    }
}
