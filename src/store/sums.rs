//! Tables whose rows are only ever added to: a few columns that name the row, and then many sums.

use anyhow::Result;
use itertools::Itertools;
use jiff::civil::Date;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::{FeedNumber, Tx};
use crate::measure::Figures;
use crate::measure::accuracy::Counts;

/// What the columns of sums hold.
pub(super) trait Summed: Copy + Default + std::ops::AddAssign {
    fn columns() -> Vec<String>;
    fn values_mut(&mut self) -> impl Iterator<Item = &mut i64>;

    fn values(mut self) -> Vec<i64> {
        self.values_mut().map(|value| *value).collect()
    }

    /// For a SELECT with GROUP BY.
    fn sums() -> String {
        Self::columns().iter().map(|column| format!("CAST(SUM({column}) AS BIGINT)")).join(", ")
    }

    /// The sums follow the row's first column.
    fn read(row: &AnyRow) -> Result<Self> {
        let mut read = Self::default();
        for (position, value) in (1usize..).zip(read.values_mut()) {
            *value = row.try_get(position)?;
        }
        Ok(read)
    }

    /// `places` are the columns before the sums, and `key` those of them that name a row.
    fn upsert(table: &str, places: usize, key: &str) -> String {
        let columns = Self::columns();
        let values = (1..=places + columns.len()).map(|position| format!("${position}")).join(", ");
        let sums = columns
            .iter()
            .map(|column| format!("{column} = {table}.{column} + excluded.{column}"))
            .join(", ");
        format!("INSERT INTO {table} VALUES ({values}) ON CONFLICT ({key}) DO UPDATE SET {sums}")
    }
}

impl Summed for Counts {
    fn columns() -> Vec<String> {
        Counts::columns()
    }

    fn values_mut(&mut self) -> impl Iterator<Item = &mut i64> {
        Counts::values_mut(self)
    }
}

impl Summed for Figures {
    fn columns() -> Vec<String> {
        Figures::columns()
    }

    fn values_mut(&mut self) -> impl Iterator<Item = &mut i64> {
        Figures::values_mut(self)
    }
}

/// YYYYMM, which no range of days holds.
pub(super) fn month_number(date: Date) -> i64 {
    i64::from(date.year()) * 100 + i64::from(date.month())
}

/// YYYYMMDD.
pub(super) fn day_number(date: Date) -> i64 {
    month_number(date) * 100 + i64::from(date.day())
}

impl Tx {
    /// Adds to the row of a day, and to that of its month.
    pub(super) async fn add_to_day(
        &mut self,
        upsert: &'static str,
        feed: FeedNumber,
        date: Date,
        sums: impl Summed,
    ) -> Result<()> {
        for day in [day_number(date), month_number(date)] {
            let query = sqlx::query(upsert).bind(feed.0).bind(day);
            sums.values()
                .into_iter()
                .fold(query, |query, value| query.bind(value))
                .execute(self.sql())
                .await?;
        }
        Ok(())
    }
}
