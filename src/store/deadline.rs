//! A deadline on every query. A connection that falls silent, as after a failover, would otherwise be waited on for ever.

use std::task::Poll;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyConnection, AnyPool, Either, Error, Execute, Executor, SqlStr};

pub(super) const QUERY: Duration = Duration::from_secs(20);
/// Converting a year of history is one long statement.
pub(super) const MIGRATION: Duration = Duration::from_hours(2);
pub(super) const PING: Duration = Duration::from_secs(2);

/// Where a query runs.
#[derive(Debug)]
pub(super) enum Sql<'c> {
    Pool(AnyPool),
    Transaction(&'c mut AnyConnection, Duration),
}

fn too_late(deadline: Duration) -> Error {
    let message = format!("no answer within {}", crate::model::text::span(deadline));
    Error::Io(std::io::Error::new(std::io::ErrorKind::TimedOut, message))
}

pub(super) async fn within<T>(
    deadline: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(deadline, work).await.unwrap_or_else(|_| Err(too_late(deadline)))
}

impl<'c> Executor<'c> for Sql<'c> {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxStream<'e, Result<Either<AnyQueryResult, AnyRow>, Error>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        let (mut rows, deadline) = match self {
            Self::Pool(pool) => (pool.fetch_many(query), QUERY),
            Self::Transaction(connection, deadline) => (connection.fetch_many(query), deadline),
        };
        let mut timer = Box::pin(tokio::time::sleep(deadline));
        let next = move |context: &mut std::task::Context| match rows.poll_next_unpin(context) {
            Poll::Pending => timer.poll_unpin(context).map(|()| Some(Err(too_late(deadline)))),
            ready => ready,
        };
        stream::poll_fn(next).boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Result<Option<AnyRow>, Error>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        match self {
            Self::Pool(pool) => within(QUERY, pool.fetch_optional(query)).boxed(),
            Self::Transaction(connection, deadline) => {
                within(deadline, connection.fetch_optional(query)).boxed()
            }
        }
    }

    /// Only sqlx's macros call this.
    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, Result<sqlx::Describe<Any>, Error>>
    where
        'c: 'e,
    {
        match self {
            Self::Pool(pool) => pool.describe(sql),
            Self::Transaction(connection, _) => connection.describe(sql),
        }
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        types: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, Result<AnyStatement, Error>>
    where
        'c: 'e,
    {
        match self {
            Self::Pool(pool) => within(QUERY, pool.prepare_with(sql, types)).boxed(),
            Self::Transaction(connection, deadline) => {
                within(deadline, connection.prepare_with(sql, types)).boxed()
            }
        }
    }
}
