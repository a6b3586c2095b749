//! History as time buckets: five minutes for the last two days, an hour for a good year.

use std::sync::LazyLock;

use anyhow::Result;
use itertools::Itertools;
use sqlx::{AssertSqlSafe, Row};

use super::{Store, Tx};
use crate::model::{Agency, Feed, Time, Totals, short_hash};

/// The two widths of bucket, in seconds.
pub const FINE: i64 = 300;
pub const COARSE: i64 = 3600;

/// Names a feed's history. It goes by position, so that it outlives a change of address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Series(pub i64);

impl Series {
    pub fn of(agency: &Agency, feed: &Feed) -> Self {
        let digits = short_hash(format!("{}/{}/{}", agency.id, feed.kind.key(), feed.ordinal), 15);
        Self(i64::from_str_radix(&digits, 16).unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    pub start: Time,
    pub totals: Totals,
}

static ADD: LazyLock<String> = LazyLock::new(|| {
    let values = (3..3 + Totals::FIELDS.len()).map(|position| format!("${position}")).join(", ");
    let sums =
        Totals::FIELDS.iter().map(|field| format!("{field} = history.{field} + excluded.{field}")).join(", ");
    let row = |width| format!("({width}, $1, $2 / {width} * {width}, {values})");
    format!(
        "INSERT INTO history VALUES {}, {} ON CONFLICT (width, series, start) DO UPDATE SET {sums}",
        row(FINE),
        row(COARSE)
    )
});

static READ: LazyLock<String> = LazyLock::new(|| {
    let sums = Totals::FIELDS.iter().map(|field| format!("CAST(SUM({field}) AS BIGINT)")).join(", ");
    format!(
        "SELECT (start - $3) / $5, {sums} FROM history WHERE width = $1 AND series = $2 AND start >= $3 AND start < $4 GROUP BY 1 ORDER BY 1"
    )
});

impl Tx {
    pub async fn add_history(&mut self, series: Series, bucket: &Bucket) -> Result<()> {
        let query = sqlx::query(ADD.as_str()).bind(series.0).bind(bucket.start.unix());
        bucket
            .totals
            .values()
            .into_iter()
            .fold(query, |query, value| query.bind(value))
            .execute(&mut *self.0)
            .await?;
        Ok(())
    }
}

impl Store {
    /// The buckets of `width` that start from `from` up to `to`, summed in steps of `step` seconds.
    pub async fn history(
        &self,
        series: Series,
        width: i64,
        (from, to): (Time, Time),
        step: i64,
    ) -> Result<Vec<Bucket>> {
        let query = sqlx::query(AssertSqlSafe(READ.as_str()))
            .bind(width)
            .bind(series.0)
            .bind(from.unix())
            .bind(to.unix())
            .bind(step);
        let bucket = |row: sqlx::any::AnyRow| {
            let mut values = [0; Totals::FIELDS.len()];
            for (position, value) in values.iter_mut().enumerate() {
                *value = row.try_get(position + 1)?;
            }
            let start = Time::from_unix(from.unix() + row.try_get::<i64, _>(0)? * step);
            Ok(Bucket { start, totals: Totals::from_values(values) })
        };
        query.fetch_all(&self.pool()).await?.into_iter().map(bucket).collect()
    }

    /// The sum over a period, from the finest buckets that are still kept for it.
    pub async fn totals(&self, series: Series, (from, to): (Time, Time)) -> Result<Totals> {
        let width = if to.since(from).as_secs() <= 30 * 3600 { FINE } else { COARSE };
        Ok(self
            .history(series, width, (from, to), i64::from(i32::MAX))
            .await?
            .first()
            .map(|it| it.totals)
            .unwrap_or_default())
    }
}
