//! The outbox, and the record of what left it.

use anyhow::Result;
use serde::Serialize;

use super::stored::mail::{self, consent_text};
use super::stored::{decode, encode, word};
use super::unreadable::JsonColumn;
use super::{Store, Tx, as_bigint};
use crate::model::Time;
use crate::notify::{Changes, Channel, Consent, Deed, Entry, Recipient, ReportKind, Told};
use crate::render::{Outgoing, Printed};

/// A report that is waiting to be sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Queued {
    pub id: String,
    /// Its key.
    pub recipient: String,
    pub address: String,
    pub kind: ReportKind,
    pub rank: i64,
    pub attempts: i64,
    pub next_attempt_at: Time,
}

impl Queued {
    pub fn is_to_agency(&self) -> bool {
        self.recipient.split('/').nth(1).is_some_and(|agency| !agency.is_empty())
    }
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
        let sql = "SELECT id, recipient, address, kind, priority, attempts, next_attempt_at FROM reports \
                   WHERE state = 'queued' AND is_webhook = $1 ORDER BY created_at";
        let rows = sqlx::query_as(sql).bind(i64::from(webhooks)).fetch_all(self.sql()).await?;
        let queued =
            |(id, recipient, address, kind, rank, attempts, next): (_, _, _, String, _, _, _)| Queued {
                id,
                recipient,
                address,
                kind: word(&kind).unwrap_or(ReportKind::Notice),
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
            "INSERT INTO reports VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'queued', 0, 0, '', $10, NULL)",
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

    /// Queues a report together with what the recipient will have heard.
    pub async fn enqueue_with(&mut self, printed: &Printed, changes: &Changes) -> Result<()> {
        self.enqueue(printed).await?;
        let id = &printed.outgoing.id;
        for (incident, told) in &changes.told {
            self.put_told(incident, told).await?;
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
            let lapse =
                Entry { at: printed.outgoing.at, by: String::new(), deed: Deed::Lapse, note: String::new() };
            self.add_entry(incident, &lapse).await?;
        }
        Ok(())
    }

    async fn put_told(&mut self, incident: &str, told: &Told) -> Result<()> {
        let sql = "INSERT INTO told VALUES ($1, $2, $3, $4, $5) ON CONFLICT (incident, recipient) DO UPDATE SET thread = $3, ended = $4, body = $5";
        let query = sqlx::query(sql).bind(incident).bind(told.recipient.key()).bind(&told.thread);
        query.bind(i64::from(told.ended)).bind(encode::<mail::Told>(told)?).execute(self.sql()).await?;
        Ok(())
    }

    pub async fn is_queued(&mut self, id: &str) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT COUNT(*) FROM reports WHERE id = $1 AND state = 'queued'");
        let count: i64 = query.bind(id).fetch_one(self.sql()).await?;
        Ok(count == 1)
    }

    /// Notes an attempt before it is made.
    pub async fn begin_attempt(&mut self, id: &str) -> Result<()> {
        sqlx::query("UPDATE reports SET attempts = attempts + 1 WHERE id = $1")
            .bind(id)
            .execute(self.sql())
            .await?;
        Ok(())
    }

    /// Only now is a contact's one report spent.
    pub async fn mark_sent(&mut self, outgoing: &Outgoing, outcome: &str, now: Time) -> Result<()> {
        let query =
            sqlx::query("UPDATE reports SET state = 'sent', outcome = $1, sent_at = $2 WHERE id = $3");
        query.bind(outcome).bind(now.millis()).bind(&outgoing.id).execute(self.sql()).await?;
        let Recipient { agency: Some(agency), address, channel } = &outgoing.recipient else { return Ok(()) };
        if outgoing.envelope.invites {
            // Never over their answer, which may have come first.
            let sql = "INSERT INTO subscriptions (agency, address, consent) VALUES ($1, $2, $3) ON CONFLICT (agency, address) \
                       DO UPDATE SET consent = $3 WHERE subscriptions.consent IS NULL OR subscriptions.consent = $4";
            let consent = consent_text(Consent::after_invitation(*channel));
            let query = sqlx::query(sql).bind(agency.as_str()).bind(address).bind(consent);
            query.bind(consent_text(Consent::InvitedOnFile)).execute(self.sql()).await?;
        }
        Ok(())
    }

    pub async fn retry_at(&mut self, id: &str, at: Time, outcome: &str) -> Result<()> {
        let query = sqlx::query("UPDATE reports SET next_attempt_at = $1, outcome = $2 WHERE id = $3");
        query.bind(at.millis()).bind(outcome).bind(id).execute(self.sql()).await?;
        Ok(())
    }

    async fn set_state(&mut self, id: &str, state: &str, outcome: &str) -> Result<()> {
        let query = sqlx::query("UPDATE reports SET state = $1, outcome = $2 WHERE id = $3");
        query.bind(state).bind(outcome).bind(id).execute(self.sql()).await?;
        Ok(())
    }

    /// For a message that is refused for good. It is not written again at once; what was to follow it is planned afresh.
    pub async fn mark_refused(&mut self, outgoing: &Outgoing, outcome: &str) -> Result<()> {
        let id = outgoing.id.as_str();
        self.set_state(id, "failed", outcome).await?;
        if outgoing.kind == ReportKind::Opened {
            self.withdraw(outgoing, false, "the report before it was refused").await?;
        }
        let query = sqlx::query_as("SELECT incident, CAST(body AS TEXT) FROM told WHERE thread = $1");
        let begun: Vec<(String, String)> = query.bind(id).fetch_all(self.sql()).await?;
        for (incident, body) in begun {
            if let Some(told) = decode::<mail::Told>(&body).ok().filter(|told| told.latest == id) {
                self.put_told(&incident, &Told { was_refused: true, ..told }).await?;
            }
        }
        Ok(())
    }

    /// Takes a message out of the outbox, unsent. One about incidents takes those behind it along, and leaves the
    /// ledger as if none had been written. So the planner starts afresh, and nobody hears the end of what they never heard.
    pub async fn withdraw(&mut self, outgoing: &Outgoing, has_failed: bool, outcome: &str) -> Result<()> {
        let state = if has_failed { "failed" } else { "cancelled" };
        if !outgoing.kind.is_about_incidents() {
            return self.set_state(&outgoing.id, state, outcome).await;
        }
        let sql = "SELECT CAST(body AS TEXT) FROM reports WHERE state = 'queued' AND recipient = $1 ORDER BY created_at DESC";
        let bodies: Vec<String> =
            sqlx::query_scalar(sql).bind(outgoing.recipient.key()).fetch_all(self.sql()).await?;
        let queued: Vec<_> = bodies.iter().filter_map(|body| decode::<mail::Outgoing>(body).ok()).collect();
        for report in queued.iter().filter(|report| report.kind.is_about_incidents()) {
            self.set_state(&report.id, state, outcome).await?;
            sqlx::query("DELETE FROM told WHERE thread = $1").bind(&report.id).execute(self.sql()).await?;
            for (incident, told) in &report.envelope.earlier {
                self.put_told(incident, told).await?;
            }
        }
        Ok(())
    }
}
