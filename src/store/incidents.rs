//! Incidents, with who has been told of each and who has acknowledged it.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use sqlx::AssertSqlSafe;

use super::{Store, Tx, as_bigint, from_json, to_json};
use crate::model::Time;
use crate::report::{Acknowledgement, Told};
use crate::watch::Incident;

/// An incident, and how its reporting stands.
#[derive(Clone, Debug)]
pub struct Case {
    pub incident: Incident,
    pub told: Vec<Told>,
    pub acknowledgement: Option<Acknowledgement>,
    /// Why the agency has not been told.
    pub waiting: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct IncidentFilter<'a> {
    pub id: Option<&'a str>,
    pub agency: Option<&'a str>,
    /// Only open ones, or only closed ones.
    pub open: Option<bool>,
    /// Only those that were still open at this time or later.
    pub open_since: Option<Time>,
    /// Of closed ones, only those whose end someone has yet to hear.
    pub owed: bool,
    /// How many to skip, and how many to give.
    pub page: Option<(usize, usize)>,
}

impl IncidentFilter<'_> {
    pub fn open() -> Self {
        Self { open: Some(true), ..Self::default() }
    }

    pub fn open_since(time: Time) -> Self {
        Self { open_since: Some(time), ..Self::default() }
    }

    /// Text is bound as $1 and $2, which every form of the clause mentions; the rest are our own numbers.
    fn condition(&self) -> String {
        let conditions = [
            Some(if self.id.is_some() { "id = $1" } else { "$1 = ''" }.to_owned()),
            Some(if self.agency.is_some() { "agency = $2" } else { "$2 = ''" }.to_owned()),
            self.open.map(|open| format!("closed_at IS {}NULL", if open { "" } else { "NOT " })),
            self.open_since.map(|time| format!("(closed_at IS NULL OR closed_at >= {})", time.millis())),
            self.owed.then(|| "(closed_at IS NULL OR EXISTS (SELECT 1 FROM told WHERE incident = incidents.id AND ended = 0))".to_owned()),
        ];
        conditions.into_iter().flatten().join(" AND ")
    }

    /// Open incidents by rank, then closed ones from the newest.
    fn selection(&self) -> String {
        let order = match self.open {
            Some(true) => "priority DESC, opened_at, id",
            Some(false) => "closed_at DESC, id",
            None => "CASE WHEN closed_at IS NULL THEN priority ELSE -1 END DESC, opened_at DESC, id",
        };
        let page = self.page.map(|(skip, take)| format!("LIMIT {take} OFFSET {skip}")).unwrap_or_default();
        format!("FROM incidents WHERE {} ORDER BY {order} {page}", self.condition())
    }

    fn texts(&self) -> [String; 2] {
        // PostgreSQL refuses NUL, which no id holds.
        [self.id, self.agency].map(|text| text.unwrap_or_default().replace('\0', "?"))
    }
}

impl Store {
    pub async fn cases(&self, filter: &IncidentFilter<'_>) -> Result<Vec<Case>> {
        let ([id, agency], selection) = (filter.texts(), filter.selection());
        let sql = format!("SELECT body, waiting, acknowledgement {selection}");
        let rows: Vec<(String, Option<String>, Option<String>)> =
            sqlx::query_as(AssertSqlSafe(sql)).bind(&id).bind(&agency).fetch_all(&self.pool()).await?;
        let sql = format!(
            "SELECT incident, body FROM told WHERE incident IN (SELECT id {selection}) ORDER BY recipient"
        );
        let told: Vec<(String, String)> =
            sqlx::query_as(AssertSqlSafe(sql)).bind(&id).bind(&agency).fetch_all(&self.pool()).await?;
        let mut told: HashMap<_, _> = told.into_iter().into_group_map();
        let case = |(body, waiting, acknowledgement): (String, Option<String>, Option<String>)| {
            let incident: Incident = from_json(&body)?;
            let told = super::all_from_json(told.remove(&incident.id).unwrap_or_default())?;
            let waiting = waiting.filter(|_| incident.is_open());
            Ok(Case {
                told,
                acknowledgement: acknowledgement.as_deref().map(from_json).transpose()?,
                waiting,
                incident,
            })
        };
        rows.into_iter().map(case).collect()
    }

    pub async fn case(&self, id: &str) -> Result<Option<Case>> {
        Ok(self.cases(&IncidentFilter { id: Some(id), ..IncidentFilter::default() }).await?.pop())
    }

    pub async fn incidents(&self, filter: &IncidentFilter<'_>) -> Result<Vec<Incident>> {
        let [id, agency] = filter.texts();
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT body {}", filter.selection())));
        super::all_from_json(query.bind(id).bind(agency).fetch_all(&self.pool()).await?)
    }

    pub async fn count_incidents(&self, filter: &IncidentFilter<'_>) -> Result<i64> {
        let [id, agency] = filter.texts();
        let query = sqlx::query_scalar(AssertSqlSafe(format!(
            "SELECT COUNT(*) FROM incidents WHERE {}",
            filter.condition()
        )));
        Ok(query.bind(id).bind(agency).fetch_one(&self.pool()).await?)
    }

    pub async fn acknowledge(&self, incident: &str, acknowledgement: &Acknowledgement) -> Result<()> {
        let query =
            sqlx::query("UPDATE incidents SET acknowledgement = $1 WHERE id = $2 AND closed_at IS NULL");
        query.bind(to_json(acknowledgement)?).bind(incident).execute(&self.pool()).await?;
        Ok(())
    }
}

impl Tx {
    pub async fn put_incident(&mut self, incident: &Incident) -> Result<()> {
        let sql = "INSERT INTO incidents (id, agency, opened_at, closed_at, priority, body) VALUES ($1, $2, $3, NULLIF($4, -1), $5, $6) \
                   ON CONFLICT (id) DO UPDATE SET closed_at = excluded.closed_at, priority = $5, body = $6";
        sqlx::query(sql)
            .bind(&incident.id)
            .bind(&incident.agency)
            .bind(incident.opened_at.millis())
            .bind(incident.closed_at.map_or(-1, Time::millis))
            .bind(as_bigint(incident.rank()))
            .bind(to_json(incident)?)
            .execute(&mut *self.0)
            .await?;
        Ok(())
    }

    pub async fn set_waiting(&mut self, incident: &str, reason: Option<&str>) -> Result<()> {
        let query = sqlx::query("UPDATE incidents SET waiting = NULLIF($1, '') WHERE id = $2");
        query.bind(reason.unwrap_or_default()).bind(incident).execute(&mut *self.0).await?;
        Ok(())
    }
}
