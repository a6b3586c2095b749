//! Who wants what: subscriptions, suspensions, silences, links and notices; and the ledger made of them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::stored::mail::{self, consent_text, parse_consent};
use super::stored::{Body, encode};
use super::unreadable::JsonColumn;
use super::{IncidentFilter, Store, Tx};
use crate::model::{IncidentId, Notice, Time};
use crate::notify::{Consent, Ledger, Preferences, Silence, Subscription};
use crate::render::Link;

impl Store {
    /// From rows of a name and a body.
    fn read_all<B: Body>(&self, place: JsonColumn, rows: Vec<(String, String)>) -> Vec<B::Live> {
        rows.iter().filter_map(|(name, body)| self.read::<B>(place, name, body)).collect()
    }

    /// Also gives the reason last recorded for each report that waits.
    pub async fn ledger(&self, now: Time) -> Result<(Ledger, BTreeMap<IncidentId, String>)> {
        let mut ledger = self.audience().await?;
        let mut waiting = BTreeMap::new();
        for case in self
            .cases(&IncidentFilter {
                owed: true,
                ..IncidentFilter::open_since(now - Ledger::CLOSING_IS_NEWS)
            })
            .await?
        {
            let id = case.incident.id.clone();
            ledger.told.extend(case.told.into_iter().map(|told| ((id.clone(), told.recipient.key()), told)));
            ledger.acknowledgements.extend(case.acknowledgement.map(|it| (id.clone(), it)));
            waiting.extend(case.waiting.map(|reason| (id.clone(), reason)));
            ledger.incidents.insert(id, case.incident);
        }
        let recent = sqlx::query_as(
            "SELECT recipient, created_at FROM reports WHERE created_at > $1 AND created_at <= $2 ORDER BY created_at",
        );
        let recent: Vec<(String, i64)> = recent
            .bind((now - Duration::from_hours(24)).millis())
            .bind(now.millis())
            .fetch_all(self.sql())
            .await?;
        for (recipient, at) in recent {
            ledger.sent.entry(recipient).or_default().push(Time::from_millis(at));
        }
        ledger.silences = self.silences(now).await?;
        let notices = sqlx::query_as(
            "SELECT id, CAST(body AS TEXT) FROM notices WHERE reported = 0 ORDER BY created_at",
        );
        ledger.notices =
            self.read_all::<mail::Notice>(JsonColumn::Notice, notices.fetch_all(self.sql()).await?);
        Ok((ledger, waiting))
    }

    /// A ledger with only the subscriptions and suspensions filled in.
    pub async fn audience(&self) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        let rows: Vec<(String, String, Option<String>, Option<String>)> = sqlx::query_as(
            "SELECT agency, address, CAST(consent AS TEXT), CAST(preferences AS TEXT) FROM subscriptions",
        )
        .fetch_all(self.sql())
        .await?;
        for (agency, address, consent, preferences) in rows {
            let name = format!("{address} at {agency}");
            // They may have unsubscribed.
            let consent = consent.map(|text| {
                self.readable(JsonColumn::Consent, &name, &text, parse_consent(&text))
                    .unwrap_or(Consent::Unsubscribed)
            });
            let preferences = preferences
                .and_then(|text| self.read::<mail::Preferences>(JsonColumn::Preferences, &name, &text));
            ledger.subscriptions.insert((agency.into(), address), Subscription { consent, preferences });
        }
        ledger.suspended = sqlx::query_scalar("SELECT address FROM suspensions")
            .fetch_all(self.sql())
            .await?
            .into_iter()
            .collect();
        Ok(ledger)
    }

    /// Unsubscribing also withdraws what is still in the outbox.
    pub async fn set_consent(&self, agency: &str, address: &str, consent: Consent) -> Result<()> {
        let mut tx = self.begin(super::deadline::QUERY).await?;
        let sql = "INSERT INTO subscriptions (agency, address, consent) VALUES ($1, $2, $3) ON CONFLICT (agency, address) DO UPDATE SET consent = $3";
        sqlx::query(sql).bind(agency).bind(address).bind(consent_text(consent)).execute(tx.sql()).await?;
        if consent == Consent::Unsubscribed {
            let sql = "UPDATE reports SET state = 'cancelled', outcome = 'unsubscribed' WHERE state = 'queued' AND agency = $1 AND address = $2";
            sqlx::query(sql).bind(agency).bind(address).execute(tx.sql()).await?;
        }
        tx.commit().await
    }

    pub async fn set_preferences(
        &self,
        agency: &str,
        address: &str,
        preferences: &Preferences,
    ) -> Result<()> {
        let sql = "INSERT INTO subscriptions (agency, address, preferences) VALUES ($1, $2, $3) ON CONFLICT (agency, address) DO UPDATE SET preferences = $3";
        sqlx::query(sql)
            .bind(agency)
            .bind(address)
            .bind(encode::<mail::Preferences>(preferences)?)
            .execute(self.sql())
            .await?;
        Ok(())
    }

    /// Returns whether the address was suspended.
    pub async fn lift_suspension(&self, address: &str) -> Result<bool> {
        Ok(sqlx::query("DELETE FROM suspensions WHERE address = $1")
            .bind(address)
            .execute(self.sql())
            .await?
            .rows_affected()
            > 0)
    }

    pub async fn silences(&self, now: Time) -> Result<Vec<Silence>> {
        let query = sqlx::query_as(
            "SELECT id, CAST(body AS TEXT) FROM silences WHERE ends_at > $1 ORDER BY ends_at DESC",
        );
        Ok(self.read_all::<mail::Silence>(
            JsonColumn::Silence,
            query.bind(now.millis()).fetch_all(self.sql()).await?,
        ))
    }

    pub async fn add_silence(&self, silence: &Silence) -> Result<()> {
        let query = sqlx::query("INSERT INTO silences VALUES ($1, $2, $3)");
        query
            .bind(&silence.id)
            .bind(silence.until.millis())
            .bind(encode::<mail::Silence>(silence)?)
            .execute(self.sql())
            .await?;
        Ok(())
    }

    pub async fn lift_silence(&self, id: &str) -> Result<()> {
        sqlx::query("DELETE FROM silences WHERE id = $1").bind(id).execute(self.sql()).await?;
        Ok(())
    }

    pub async fn link(&self, token: &str) -> Result<Option<Link>> {
        let query = sqlx::query_scalar("SELECT CAST(body AS TEXT) FROM links WHERE token = $1")
            .bind(token.replace('\0', "?"));
        let body: Option<String> = query.fetch_optional(self.sql()).await?;
        // The whole token would let ops' mail act for its recipient.
        let name = format!("the token that starts with {}", token.chars().take(6).collect::<String>());
        Ok(body.and_then(|body| self.read::<mail::Link>(JsonColumn::Link, &name, &body)))
    }

    /// The newest first.
    pub async fn notices_since(&self, from: Time) -> Result<Vec<Notice>> {
        let query = sqlx::query_as(
            "SELECT id, CAST(body AS TEXT) FROM notices WHERE created_at >= $1 ORDER BY created_at DESC LIMIT 200",
        );
        Ok(self.read_all::<mail::Notice>(
            JsonColumn::Notice,
            query.bind(from.millis()).fetch_all(self.sql()).await?,
        ))
    }

    /// When each calendar job was last due.
    pub async fn jobs(&self) -> Result<BTreeMap<String, Time>> {
        let rows: Vec<(String, i64)> =
            sqlx::query_as("SELECT name, last_due FROM jobs").fetch_all(self.sql()).await?;
        Ok(rows.into_iter().map(|(name, at)| (name, Time::from_millis(at))).collect())
    }
}

impl Tx {
    /// Does nothing for a notice that is already known.
    pub async fn add_notice(&mut self, notice: &Notice) -> Result<()> {
        let query = sqlx::query("INSERT INTO notices VALUES ($1, $2, 0, $3) ON CONFLICT (id) DO NOTHING");
        query
            .bind(&notice.key)
            .bind(notice.at.millis())
            .bind(encode::<mail::Notice>(notice)?)
            .execute(self.sql())
            .await?;
        Ok(())
    }

    pub async fn mark_notice_reported(&mut self, key: &str) -> Result<()> {
        sqlx::query("UPDATE notices SET reported = 1 WHERE id = $1").bind(key).execute(self.sql()).await?;
        Ok(())
    }

    /// Also withdraws what is still in the outbox for the address.
    pub async fn suspend(&mut self, address: &str, reason: &str, now: Time) -> Result<()> {
        let query =
            sqlx::query("INSERT INTO suspensions VALUES ($1, $2, $3) ON CONFLICT (address) DO NOTHING");
        query.bind(address).bind(now.millis()).bind(reason).execute(self.sql()).await?;
        let query = sqlx::query(
            "UPDATE reports SET state = 'cancelled', outcome = 'the address is suspended' WHERE state = 'queued' AND address = $1",
        );
        query.bind(address).execute(self.sql()).await?;
        Ok(())
    }

    pub async fn set_job(&mut self, name: &str, last_due: Time) -> Result<()> {
        let query =
            sqlx::query("INSERT INTO jobs VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET last_due = $2");
        query.bind(name).bind(last_due.millis()).execute(self.sql()).await?;
        Ok(())
    }
}
