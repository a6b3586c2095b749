//! Who wants what: subscriptions, suspensions, links and notices; and the ledger made of them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::stored::mail::{self, consent_text, parse_consent};
use super::stored::{Body, encode};
use super::unreadable::JsonColumn;
use super::{IncidentFilter, Store, Tx};
use crate::deliver::condemns_mailbox;
use crate::model::{IncidentId, Notice, Time};
use crate::notify::{Consent, Ledger, Preferences, Recipient, Subscription};
use crate::render::Link;

const DAY: Duration = Duration::from_hours(24);

/// A report that was sent later than this was sent before the clock went back.
fn latest_credible(now: Time) -> Time {
    now + Duration::from_mins(1)
}

impl Store {
    /// From rows of a name and a body.
    pub(super) fn read_all<B: Body>(&self, place: JsonColumn, rows: Vec<(String, String)>) -> Vec<B::Live> {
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
            ledger.outages.extend(case.outage.map(|outage| (id.clone(), outage)));
            ledger.handling.insert(id.clone(), case.handling);
            waiting.extend(case.waiting.map(|reason| (id.clone(), reason)));
            ledger.incidents.insert(id, case.incident);
        }
        // A queued report on incidents is as good as sent. A notice or a digest may wait for days.
        let sql = "SELECT recipient, sent_at, CAST(0 AS BIGINT) FROM reports WHERE sent_at > $1 AND sent_at <= $2 \
                   UNION ALL SELECT recipient, created_at, CAST(1 AS BIGINT) FROM reports \
                   WHERE state = 'queued' AND kind NOT IN ('notice', 'digest') ORDER BY 2";
        let recent = sqlx::query_as(sql).bind((now - DAY).millis()).bind(latest_credible(now).millis());
        let recent: Vec<(String, i64, i64)> = recent.fetch_all(self.sql()).await?;
        for (recipient, at, is_queued) in recent {
            let at = Time::from_millis(at).min(now);
            ledger.spent.entry(Recipient::allowance_of(&recipient)).or_default().push(at);
            ledger.queued.extend((is_queued == 1).then(|| recipient.clone()));
            ledger.sent.entry(recipient).or_default().push(at);
        }
        ledger.silences = self.silences_ending_after(now).await?;
        let notices = sqlx::query_as(
            "SELECT id, CAST(body AS TEXT) FROM notices WHERE reported = 0 ORDER BY created_at",
        );
        ledger.notices =
            self.read_all::<mail::Notice>(JsonColumn::Notice, notices.fetch_all(self.sql()).await?);
        Ok((ledger, waiting))
    }

    /// What the clearance of one recipient's messages rests on. Only what has really been sent counts as spent.
    pub async fn ledger_of(&self, recipient: &Recipient, now: Time) -> Result<Ledger> {
        let mut ledger = self.audience_at(&recipient.address).await?;
        ledger.silences = self.silences(now).await?;
        let sql = "SELECT recipient, sent_at FROM reports WHERE address = $1 AND sent_at > $2 AND sent_at <= $3 ORDER BY sent_at";
        let query = sqlx::query_as(sql).bind(&recipient.address).bind((now - DAY).millis());
        let sent: Vec<(String, i64)> =
            query.bind(latest_credible(now).millis()).fetch_all(self.sql()).await?;
        for (recipient, at) in sent {
            ledger.spent.entry(Recipient::allowance_of(&recipient)).or_default().push(Time::from_millis(at));
        }
        Ok(ledger)
    }

    /// A ledger with only the subscriptions and suspensions filled in.
    pub async fn audience(&self) -> Result<Ledger> {
        self.audience_at("").await
    }

    /// Of one address, or with none, of all.
    async fn audience_at(&self, address: &str) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        let sql = "SELECT agency, address, CAST(consent AS TEXT), CAST(preferences AS TEXT) FROM subscriptions WHERE $1 IN ('', address)";
        let rows: Vec<(String, String, Option<String>, Option<String>)> =
            sqlx::query_as(sql).bind(address).fetch_all(self.sql()).await?;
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
        ledger.suspended = sqlx::query_scalar("SELECT address FROM suspensions WHERE $1 IN ('', address)")
            .bind(address)
            .fetch_all(self.sql())
            .await?
            .into_iter()
            .collect();
        Ok(ledger)
    }

    pub async fn set_consent(&self, agency: &str, address: &str, consent: Consent) -> Result<()> {
        let sql = "INSERT INTO subscriptions (agency, address, consent) VALUES ($1, $2, $3) ON CONFLICT (agency, address) DO UPDATE SET consent = $3";
        sqlx::query(sql).bind(agency).bind(address).bind(consent_text(consent)).execute(self.sql()).await?;
        Ok(())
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

    pub async fn suspend(&mut self, address: &str, reason: &str, now: Time) -> Result<()> {
        let query =
            sqlx::query("INSERT INTO suspensions VALUES ($1, $2, $3) ON CONFLICT (address) DO NOTHING");
        query.bind(address).bind(now.millis()).bind(reason).execute(self.sql()).await?;
        Ok(())
    }

    /// Earlier formats suspended an address on almost any permanent reply, a spent quota included.
    pub(super) async fn lift_wrong_suspensions(&mut self) -> Result<()> {
        let all: Vec<(String, String)> =
            sqlx::query_as("SELECT address, reason FROM suspensions").fetch_all(self.sql()).await?;
        for (address, reason) in all.iter().filter(|(_, reason)| !condemns_mailbox(reason)) {
            tracing::info!(
                "{address} is no longer suspended, since the refusal was not about the mailbox: {reason}"
            );
            sqlx::query("DELETE FROM suspensions WHERE address = $1")
                .bind(address)
                .execute(self.sql())
                .await?;
        }
        Ok(())
    }

    pub async fn set_job(&mut self, name: &str, last_due: Time) -> Result<()> {
        let query =
            sqlx::query("INSERT INTO jobs VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET last_due = $2");
        query.bind(name).bind(last_due.millis()).execute(self.sql()).await?;
        Ok(())
    }
}
