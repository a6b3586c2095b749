//! Tables whose rows are only ever added to: a few columns that name the row, and then many sums.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use jiff::civil::Date;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::{FeedNumber, Store, Tx};
use crate::measure::Figures;
use crate::measure::accuracy::Counts;
use crate::measure::scorecard::Period;
use crate::schedule::add_days;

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

pub(super) fn date_of(day_number: i64) -> Result<Date> {
    Ok(Date::strptime("%Y%m%d", day_number.to_string())?)
}

/// The ranges of `day` that make up a period: its whole months, and the days before and after them.
fn ranges(Period { first, last }: Period) -> Vec<(i64, i64)> {
    let whole = Period {
        first: add_days(add_days(first, -1).last_of_month(), 1),
        last: add_days(add_days(last, 1).first_of_month(), -1),
    };
    if whole.first > whole.last {
        return vec![(day_number(first), day_number(last))];
    }
    let ranges = [
        (day_number(first), day_number(add_days(whole.first, -1))),
        (month_number(whole.first), month_number(whole.last)),
        (day_number(add_days(whole.last, 1)), day_number(last)),
    ];
    ranges.into_iter().filter(|(from, to)| from <= to).collect()
}

impl Store {
    /// From a table that [`Tx::add_to_day`] writes.
    pub(super) async fn sums_by_feed<S: Summed>(
        &self,
        table: &str,
        feeds: &[FeedNumber],
        period: Period,
    ) -> Result<HashMap<FeedNumber, S>> {
        let mut sums = HashMap::<_, S>::new();
        if feeds.is_empty() {
            return Ok(sums);
        }
        let (columns, feeds) = (S::sums(), feeds.iter().map(|feed| feed.0).join(", "));
        for (from, to) in ranges(period) {
            let sql = format!(
                "SELECT feed, {columns} FROM {table} WHERE feed IN ({feeds}) AND day BETWEEN {from} AND {to} GROUP BY feed"
            );
            for row in sqlx::query(AssertSqlSafe(sql)).persistent(false).fetch_all(self.sql()).await? {
                *sums.entry(FeedNumber(row.try_get(0)?)).or_default() += S::read(&row)?;
            }
        }
        Ok(sums)
    }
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_day_of_a_period_is_in_one_range_and_no_other_day_in_any(offset in 0i64..400, length in 1i64..130) {
            let period = Period::ending(add_days(jiff::civil::date(2027, 6, 1), offset), length);
            for date in Period::ending(add_days(period.last, 40), length + 80).days() {
                let holds = |(from, to): &(i64, i64)| {
                    [day_number(date), month_number(date)].iter().any(|number| (from..=to).contains(&number))
                };
                let is_inside = (period.first..=period.last).contains(&date);
                prop_assert_eq!(ranges(period).into_iter().filter(holds).count(), usize::from(is_inside));
            }
        }
    }
}
