//! Incidents, with who has been told of each and who has acknowledged it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use sqlx::AssertSqlSafe;

use super::stored::incident::IncidentBody;
use super::stored::{self, mail, word};
use super::unreadable::JsonColumn;
use super::{Store, Tx, as_bigint};
use crate::model::{Episode, Incident, IncidentId, IncidentState, Time};
use crate::notify::{Acknowledgement, Entry, Handling, Party, Told};

/// An incident, and how its reporting stands.
#[derive(Clone, Debug)]
pub struct IncidentRecord {
    pub incident: Incident,
    pub outage: Option<IncidentId>,
    /// What each recipient will have heard, once the outbox is empty.
    pub told: Vec<Told>,
    /// The first reports that are still in it.
    unsent: Vec<String>,
    /// The agency's.
    pub acknowledgement: Option<Acknowledgement>,
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub handling: Handling,
    /// Why the agency has not been told.
    pub waiting: Option<String>,
}

impl IncidentRecord {
    /// Those for whom a mail server or a webhook has accepted a report.
    pub fn heard(&self) -> impl Iterator<Item = &Told> {
        self.told.iter().filter(|told| !told.was_refused && !self.unsent.contains(&told.thread))
    }

    /// Why the agency has not been told, if it has not.
    pub fn reason_to_wait(&self) -> Option<&str> {
        let is_agency = |told: &Told| told.recipient.party() == Party::Agency;
        let is_queued =
            self.told.iter().any(is_agency) && !self.heard().any(is_agency) && self.incident.is_open();
        self.waiting.as_deref().or(is_queued.then_some("the report is in the outbox"))
    }

    /// Ops' own, or else anyone's.
    pub fn any_acknowledgement(&self) -> Option<&Acknowledgement> {
        self.handling.by_ops.as_ref().or(self.acknowledgement.as_ref()).or(self.handling.by_vendor.as_ref())
    }

    pub fn outage(&self) -> &IncidentId {
        self.outage.as_ref().unwrap_or(&self.incident.id)
    }
}

#[derive(Clone, Debug, Default)]
pub struct IncidentFilter<'a> {
    pub id: Option<&'a str>,
    pub agency: Option<&'a str>,
    /// Only those that are in one outage with this incident.
    pub with: Option<&'a str>,
    /// Only open ones, or only closed ones.
    pub open: Option<bool>,
    /// Only those that were still open at this time or later.
    pub open_since: Option<Time>,
    /// Of closed ones, only those whose end someone has yet to hear. For `open_since`, their outage's end counts.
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
            Some(match (self.id, self.with) {
                (Some(_), _) => "id = $1",
                (_, Some(_)) => "(id = $1 OR outage = (SELECT outage FROM incidents WHERE id = $1))",
                _ => "$1 = ''",
            }.to_owned()),
            Some(if self.agency.is_some() { "agency = $2" } else { "$2 = ''" }.to_owned()),
            self.open.map(|open| format!("closed_at IS {}NULL", if open { "" } else { "NOT " })),
            self.open_since.map(|time| format!("(closed_at IS NULL OR closed_at >= {})", time.millis())).map(|is_recent| match self.owed {
                true => format!("({is_recent} OR outage IN (SELECT outage FROM incidents WHERE {is_recent}))"),
                false => is_recent,
            }),
            self.owed.then(|| "(closed_at IS NULL OR EXISTS (SELECT 1 FROM told WHERE incident = incidents.id AND ended = 0))".to_owned()),
        ];
        conditions.into_iter().flatten().join(" AND ")
    }

    /// Open incidents by rank, then closed ones from the newest.
    fn order(&self) -> &'static str {
        match self.open {
            Some(true) => "priority DESC, opened_at, id",
            Some(false) => "closed_at DESC, id",
            None => "CASE WHEN closed_at IS NULL THEN priority ELSE -1 END DESC, opened_at DESC, id",
        }
    }

    fn selection(&self) -> String {
        let page = self.page.map(|(skip, take)| format!("LIMIT {take} OFFSET {skip}")).unwrap_or_default();
        format!("FROM incidents WHERE {} ORDER BY {} {page}", self.condition(), self.order())
    }

    fn texts(&self) -> [String; 2] {
        // PostgreSQL refuses NUL, which no id holds.
        [self.id.or(self.with), self.agency].map(|text| text.unwrap_or_default().replace('\0', "?"))
    }
}

/// An incident's row, beside one of its episodes.
#[derive(sqlx::FromRow)]
struct Row {
    id: String,
    agency: String,
    feed: String,
    blame: String,
    closed_at: Option<i64>,
    ending: Option<String>,
    waiting: Option<String>,
    outage: Option<String>,
    acknowledgement: Option<String>,
    /// Only beside the first episode.
    body: Option<String>,
    began_at: Option<i64>,
    confirmed_at: Option<i64>,
    last_judged_at: Option<i64>,
    recovered_at: Option<i64>,
    down_ms: Option<i64>,
}

impl Row {
    fn episode(&self) -> Option<Episode> {
        Some(Episode {
            began: Time::from_millis(self.began_at?),
            opened_at: Time::from_millis(self.confirmed_at?),
            last_judged_at: Time::from_millis(self.last_judged_at?),
            recovered_at: self.recovered_at.map(Time::from_millis),
            down: Duration::from_millis(self.down_ms?.unsigned_abs()),
        })
    }

    fn incident(&self, mut episodes: Vec<Episode>) -> Result<Incident> {
        let body = stored::decode::<stored::incident::Incident>(self.body.as_deref().unwrap_or_default())?;
        let state = match self.closed_at.map(Time::from_millis) {
            Some(at) => {
                IncidentState::Ended { at, ending: word(self.ending.as_deref().unwrap_or_default())? }
            }
            None if body.is_failing => IncidentState::Failing,
            None if body.is_recovering => IncidentState::Recovering,
            None => IncidentState::Undecided,
        };
        Ok(Incident {
            id: self.id.clone().into(),
            agency: self.agency.clone().into(),
            feed: self.feed.clone().into(),
            blame: word(&self.blame)?,
            state,
            episode: episodes.pop().context("it has no episode")?,
            earlier_episodes: episodes,
            kind: body.kind,
            source: body.source,
            zone: body.zone,
            finding: body.finding,
            faults: body.faults,
            changed_at: body.changed_at,
            close_after: body.close_after,
            impact: body.impact,
            proof: body.proof,
            timeline: body.timeline,
        })
    }
}

fn body_of(incident: &Incident) -> Result<String> {
    let Incident {
        kind,
        source,
        zone,
        finding,
        faults,
        changed_at,
        close_after,
        impact,
        proof,
        timeline,
        state,
        ..
    } = incident.clone();
    let (is_failing, is_recovering) = (state == IncidentState::Failing, state == IncidentState::Recovering);
    let body = IncidentBody {
        kind,
        source,
        zone,
        finding,
        faults,
        changed_at,
        is_failing,
        is_recovering,
        close_after,
        impact,
        proof,
        timeline,
    };
    stored::encode::<stored::incident::Incident>(&body)
}

impl Store {
    /// Without who has been told.
    async fn bare_cases(&self, filter: &IncidentFilter<'_>) -> Result<Vec<IncidentRecord>> {
        let [id, agency] = filter.texts();
        let sql = format!(
            "SELECT id, agency, feed, blame, closed_at, ending, waiting, outage, CAST(acknowledgement AS TEXT) AS acknowledgement, \
             CASE WHEN COALESCE(number, 0) = 0 THEN CAST(body AS TEXT) END AS body, \
             began_at, confirmed_at, last_judged_at, recovered_at, down_ms \
             FROM (SELECT * {}) AS chosen LEFT JOIN episodes ON incident = id ORDER BY {}, number",
            filter.selection(),
            filter.order()
        );
        let rows: Vec<Row> =
            sqlx::query_as(AssertSqlSafe(sql)).bind(id).bind(agency).fetch_all(self.sql()).await?;
        let case = |rows: &[Row]| {
            let row = rows.first()?;
            let read = row.incident(rows.iter().filter_map(Row::episode).collect());
            let incident =
                self.readable(JsonColumn::Incident, &row.id, row.body.as_deref().unwrap_or_default(), read)?;
            let acknowledgement =
                |text: &str| self.read::<mail::Acknowledgement>(JsonColumn::Acknowledgement, &row.id, text);
            Some(IncidentRecord {
                outage: row.outage.clone().map(Into::into),
                told: Vec::new(),
                unsent: Vec::new(),
                entries: Vec::new(),
                handling: Handling::default(),
                acknowledgement: row.acknowledgement.as_deref().and_then(acknowledgement),
                waiting: if incident.is_open() { row.waiting.clone() } else { None },
                incident,
            })
        };
        Ok(rows.chunk_by(|a, b| a.id == b.id).filter_map(case).collect())
    }

    pub async fn cases(&self, filter: &IncidentFilter<'_>) -> Result<Vec<IncidentRecord>> {
        let (mut cases, [id, agency]) = (self.bare_cases(filter).await?, filter.texts());
        let sql = format!(
            "SELECT incident, recipient, CAST(body AS TEXT) FROM told WHERE incident IN (SELECT id {}) ORDER BY recipient",
            filter.selection()
        );
        let rows: Vec<(String, String, String)> =
            sqlx::query_as(AssertSqlSafe(sql)).bind(id).bind(agency).fetch_all(self.sql()).await?;
        let read = |(incident, recipient, body): (String, String, String)| {
            let told =
                self.read::<mail::Told>(JsonColumn::Told, &format!("{incident} {recipient}"), &body)?;
            Some((incident, told))
        };
        let mut told = rows.into_iter().filter_map(read).into_group_map();
        let queued = sqlx::query_scalar("SELECT id FROM reports WHERE state = 'queued'");
        let queued: HashSet<String> = queued.fetch_all(self.sql()).await?.into_iter().collect();
        let mut entries = self.entries(filter).await?;
        for case in &mut cases {
            case.told = told.remove(case.incident.id.as_str()).unwrap_or_default();
            case.unsent = case.told.iter().filter_map(|told| queued.get(&told.thread).cloned()).collect();
            case.entries = entries.remove(case.incident.id.as_str()).unwrap_or_default();
            case.handling = Handling::of(&case.entries);
        }
        Ok(cases)
    }

    async fn entries(&self, filter: &IncidentFilter<'_>) -> Result<HashMap<String, Vec<Entry>>> {
        let [id, agency] = filter.texts();
        let sql = format!(
            "SELECT incident, at, who, deed, note FROM actions WHERE incident IN (SELECT id {}) ORDER BY number, at",
            filter.selection()
        );
        let rows = sqlx::query_as(AssertSqlSafe(sql)).bind(id).bind(agency).fetch_all(self.sql()).await?;
        let entry = |(incident, at, by, deed, note): (String, i64, String, String, String)| {
            Some((incident, Entry { at: Time::from_millis(at), by, deed: word(&deed).ok()?, note }))
        };
        Ok(rows.into_iter().filter_map(entry).into_group_map())
    }

    pub async fn case(&self, id: &str) -> Result<Option<IncidentRecord>> {
        Ok(self.cases(&IncidentFilter { id: Some(id), ..IncidentFilter::default() }).await?.pop())
    }

    pub async fn incidents(&self, filter: &IncidentFilter<'_>) -> Result<Vec<Incident>> {
        Ok(self.bare_cases(filter).await?.into_iter().map(|case| case.incident).collect())
    }

    pub async fn count_incidents(&self, filter: &IncidentFilter<'_>) -> Result<i64> {
        let [id, agency] = filter.texts();
        let query = sqlx::query_scalar(AssertSqlSafe(format!(
            "SELECT COUNT(*) FROM incidents WHERE {}",
            filter.condition()
        )));
        Ok(query.bind(id).bind(agency).fetch_one(self.sql()).await?)
    }

    pub async fn acknowledge(&self, incident: &str, acknowledgement: &Acknowledgement) -> Result<()> {
        let query =
            sqlx::query("UPDATE incidents SET acknowledgement = $1 WHERE id = $2 AND closed_at IS NULL");
        query
            .bind(stored::encode::<mail::Acknowledgement>(acknowledgement)?)
            .bind(incident)
            .execute(self.sql())
            .await?;
        Ok(())
    }
}

impl Tx {
    pub async fn put_incident(&mut self, incident: &Incident) -> Result<()> {
        let sql = "INSERT INTO incidents (id, agency, feed, blame, opened_at, closed_at, ending, rule, cause, priority, body) \
                   VALUES ($1, $2, $3, $4, $5, NULLIF($6, -1), NULLIF($7, ''), $8, NULLIF($9, ''), $10, $11) \
                   ON CONFLICT (id) DO UPDATE SET feed = $3, blame = $4, closed_at = excluded.closed_at, \
                   ending = excluded.ending, rule = $8, cause = excluded.cause, priority = $10, body = $11";
        sqlx::query(sql)
            .bind(incident.id.as_str())
            .bind(incident.agency.as_str())
            .bind(incident.feed.as_str())
            .bind(incident.blame.to_string())
            .bind(incident.opened_at().millis())
            .bind(incident.closed_at().map_or(-1, Time::millis))
            .bind(incident.ending().map(|ending| ending.to_string()).unwrap_or_default())
            .bind(incident.finding.rule.as_str())
            .bind(incident.finding.cause.map(|cause| cause.to_string()).unwrap_or_default())
            .bind(as_bigint(incident.rank()))
            .bind(body_of(incident)?)
            .execute(self.sql())
            .await?;
        for (number, episode) in (0i64..).zip(incident.episodes().copied().collect::<Vec<_>>()) {
            let sql = "INSERT INTO episodes VALUES ($1, $2, $3, $4, $5, NULLIF($6, -1), $7) ON CONFLICT (incident, number) \
                       DO UPDATE SET last_judged_at = $5, recovered_at = excluded.recovered_at, down_ms = $7";
            sqlx::query(sql)
                .bind(incident.id.as_str())
                .bind(number)
                .bind(episode.began.millis())
                .bind(episode.opened_at.millis())
                .bind(episode.last_judged_at.millis())
                .bind(episode.recovered_at.map_or(-1, Time::millis))
                .bind(i64::try_from(episode.down.as_millis()).unwrap_or(i64::MAX))
                .execute(self.sql())
                .await?;
        }
        Ok(())
    }

    pub async fn set_outage(&mut self, incident: &str, outage: &str) -> Result<()> {
        sqlx::query("UPDATE incidents SET outage = $1 WHERE id = $2")
            .bind(outage)
            .bind(incident)
            .execute(self.sql())
            .await?;
        Ok(())
    }

    pub async fn set_waiting(&mut self, incident: &str, reason: Option<&str>) -> Result<()> {
        let query = sqlx::query("UPDATE incidents SET waiting = NULLIF($1, '') WHERE id = $2");
        query.bind(reason.unwrap_or_default()).bind(incident).execute(self.sql()).await?;
        Ok(())
    }
}
