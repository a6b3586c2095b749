//! The outbox, and the record of what left it.

use anyhow::Result;
use serde::Serialize;

use super::stored::encode;
use super::stored::mail::{self, consent_text};
use super::unreadable::JsonColumn;
use super::{Store, Tx, as_bigint};
use crate::model::Time;
use crate::notify::{Changes, Channel, Consent};
use crate::render::{Outgoing, Printed};

/// A report that is waiting to be sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Queued {
    pub id: String,
    pub recipient: String,
    pub rank: i64,
    pub attempts: i64,
    pub next_attempt_at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReportRow {
    pub id: String,
    pub at: Time,
    pub address: String,
    pub to_agency: bool,
    pub kind: String,
    pub subject: String,
    pub state: String,
    /// Where it went, or why it has not.
    pub outcome: String,
}

impl Store {
    /// Oldest first.
    pub async fn queued(&self, webhooks: bool) -> Result<Vec<Queued>> {
        let sql = "SELECT id, recipient, priority, attempts, next_attempt_at FROM reports WHERE state = 'queued' AND is_webhook = $1 ORDER BY created_at";
        let rows: Vec<(String, String, i64, i64, i64)> =
            sqlx::query_as(sql).bind(i64::from(webhooks)).fetch_all(self.sql()).await?;
        let queued = |(id, recipient, rank, attempts, next)| Queued {
            id,
            recipient,
            rank,
            attempts,
            next_attempt_at: Time::from_millis(next),
        };
        Ok(rows.into_iter().map(queued).collect())
    }

    pub async fn outbox_depth(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT COUNT(*) FROM reports WHERE state = 'queued'")
            .fetch_one(self.sql())
            .await?)
    }

    pub async fn report(&self, id: &str) -> Result<Option<Outgoing>> {
        let query = sqlx::query_scalar("SELECT CAST(body AS TEXT) FROM reports WHERE id = $1")
            .bind(id.replace('\0', "?"));
        let body: Option<String> = query.fetch_optional(self.sql()).await?;
        Ok(body.and_then(|body| self.read::<mail::Outgoing>(JsonColumn::Report, id, &body)))
    }

    /// Oldest first.
    pub async fn reports_on(&self, incident: &str) -> Result<Vec<ReportRow>> {
        let sql = "SELECT id, created_at, address, agency, kind, subject, state, outcome FROM reports \
                   WHERE id IN (SELECT report FROM report_incidents WHERE incident = $1) ORDER BY created_at, agency DESC, address";
        let row =
            |(id, at, address, agency, kind, subject, state, outcome): (_, _, _, String, _, _, _, _)| {
                ReportRow {
                    id,
                    at: Time::from_millis(at),
                    address,
                    to_agency: !agency.is_empty(),
                    kind,
                    subject,
                    state,
                    outcome,
                }
            };
        Ok(sqlx::query_as(sql).bind(incident).fetch_all(self.sql()).await?.into_iter().map(row).collect())
    }
}

impl Tx {
    pub async fn enqueue(&mut self, printed: &Printed) -> Result<()> {
        let Printed { outgoing, links } = printed;
        sqlx::query(
            "INSERT INTO reports VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'queued', 0, 0, '', $10)",
        )
        .bind(&outgoing.id)
        .bind(outgoing.at.millis())
        .bind(outgoing.recipient.key())
        .bind(&outgoing.recipient.address)
        .bind(outgoing.recipient.agency.as_deref().unwrap_or_default())
        .bind(i64::from(outgoing.recipient.channel == Channel::Webhook))
        .bind(as_bigint(outgoing.rank))
        .bind(outgoing.kind.to_string())
        .bind(&outgoing.subject)
        .bind(encode::<mail::Outgoing>(outgoing)?)
        .execute(self.sql())
        .await?;
        for link in links {
            let query = sqlx::query("INSERT INTO links VALUES ($1, $2, $3)");
            query
                .bind(&link.token)
                .bind(outgoing.at.millis())
                .bind(encode::<mail::Link>(link)?)
                .execute(self.sql())
                .await?;
        }
        Ok(())
    }

    /// Queues a report together with everything that its sending changes.
    pub async fn enqueue_with(&mut self, printed: &Printed, changes: &Changes) -> Result<()> {
        self.enqueue(printed).await?;
        let Outgoing { id, recipient, .. } = &printed.outgoing;
        for (incident, told) in &changes.told {
            let sql = "INSERT INTO told VALUES ($1, $2, $3, $4, $5) ON CONFLICT (incident, recipient) DO UPDATE SET thread = $3, ended = $4, body = $5";
            let query = sqlx::query(sql).bind(incident.as_str()).bind(recipient.key()).bind(&told.thread);
            query.bind(i64::from(told.ended)).bind(encode::<mail::Told>(told)?).execute(self.sql()).await?;
            sqlx::query("INSERT INTO report_incidents VALUES ($1, $2)")
                .bind(incident.as_str())
                .bind(id)
                .execute(self.sql())
                .await?;
        }
        for incident in &changes.unacknowledged {
            sqlx::query("UPDATE incidents SET acknowledgement = NULL WHERE id = $1")
                .bind(incident.as_str())
                .execute(self.sql())
                .await?;
        }
        if let Some((agency, consent)) = &changes.invitation {
            // Never over an answer that came in since the ledger was read.
            let sql = "INSERT INTO subscriptions (agency, address, consent) VALUES ($1, $2, $3) ON CONFLICT (agency, address) \
                       DO UPDATE SET consent = $3 WHERE subscriptions.consent IS NULL OR subscriptions.consent = $4";
            let query =
                sqlx::query(sql).bind(agency.as_str()).bind(&recipient.address).bind(consent_text(*consent));
            query.bind(consent_text(Consent::InvitedOnFile)).execute(self.sql()).await?;
        }
        Ok(())
    }

    /// Notes an attempt before it is made. Returns false if the report is no longer queued.
    pub async fn begin_attempt(&mut self, id: &str) -> Result<bool> {
        let query =
            sqlx::query("UPDATE reports SET attempts = attempts + 1 WHERE id = $1 AND state = 'queued'");
        Ok(query.bind(id).execute(self.sql()).await?.rows_affected() == 1)
    }

    pub async fn mark_sent(&mut self, id: &str, outcome: &str) -> Result<()> {
        sqlx::query("UPDATE reports SET state = 'sent', outcome = $1 WHERE id = $2")
            .bind(outcome)
            .bind(id)
            .execute(self.sql())
            .await?;
        Ok(())
    }

    pub async fn retry_at(&mut self, id: &str, at: Time, outcome: &str) -> Result<()> {
        let query = sqlx::query("UPDATE reports SET next_attempt_at = $1, outcome = $2 WHERE id = $3");
        query.bind(at.millis()).bind(outcome).bind(id).execute(self.sql()).await?;
        Ok(())
    }

    /// Gives up on a report. If it was the first on an incident, its follow-ups go with it, and the
    /// recipient counts as not told: nobody hears the end of what they never heard.
    pub async fn mark_failed(&mut self, outgoing: &Outgoing, outcome: &str) -> Result<()> {
        let (id, recipient) = (&outgoing.id, outgoing.recipient.key());
        sqlx::query("UPDATE reports SET state = 'failed', outcome = $1 WHERE id = $2")
            .bind(outcome)
            .bind(id)
            .execute(self.sql())
            .await?;
        let sql = "UPDATE reports SET state = 'cancelled', outcome = 'the first report never arrived' \
                   WHERE state = 'queued' AND kind <> 'opened' AND recipient = $2 AND id IN \
                   (SELECT report FROM report_incidents WHERE incident IN (SELECT incident FROM told WHERE thread = $1))";
        sqlx::query(sql).bind(id).bind(recipient).execute(self.sql()).await?;
        sqlx::query("DELETE FROM told WHERE thread = $1").bind(id).execute(self.sql()).await?;
        Ok(())
    }
}
