//! `feedwatch inspect`

mod text;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use itertools::Itertools;
use serde::{Serialize, Serializer};

use super::feeds::Feeds;
use super::{TextOrJson, print};
use crate::check::Checker;
use crate::config::Config;
use crate::inspect::{Inspection, Query};
use crate::model::{Agency, Feed, FeedKind, Time};
use crate::realtime::{Raw, decode};
use crate::replay::looks_at;
use crate::watch::Look;

#[derive(clap::Args)]
#[command(after_help = "\
With nothing chosen, it lists the routes, the runs that are not served and the entities that match no run.

Examples:
  feedwatch inspect metro --route 12
  feedwatch inspect metro --stop 'Main Street' --archive archive --at 2027-01-06T08:35:00-05:00
  feedwatch inspect --schedule gtfs.zip --trip-updates tu.pb --at 1799242500 --trip 4411
  feedwatch inspect --alerts https://transit.example/alerts.pb --raw")]
pub struct Options {
    /// Its id; needed when the configuration has several
    agency: Option<String>,
    /// A route's runs, by its id or name
    #[arg(long, value_name = "ID", group = "subject")]
    route: Option<String>,
    /// A trip's timetable beside its predictions
    #[arg(long, value_name = "ID", group = "subject")]
    trip: Option<String>,
    /// The departures from a stop or station, by its id or name
    #[arg(long, value_name = "ID", group = "subject")]
    stop: Option<String>,
    /// What a vehicle is running, by its id or label
    #[arg(long, value_name = "ID", group = "subject")]
    vehicle: Option<String>,
    /// Print each feed as it is, decoded to JSON
    #[arg(long, group = "subject")]
    raw: bool,
    /// How the result is written
    #[arg(long, default_value = "text")]
    format: TextOrJson,
    /// Look as of this time, in Unix seconds or RFC 3339
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,
    /// Look into what `run --record` wrote, in place of the live feeds
    #[arg(long, value_name = "DIR", requires = "at")]
    archive: Option<PathBuf>,
    /// Keep downloaded schedules here between runs
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    #[command(flatten)]
    feeds: Feeds,
}

impl Options {
    fn query(&self) -> Query {
        Query::first_of([&self.route, &self.trip, &self.stop, &self.vehicle].map(Option::as_deref))
    }

    fn agency<'a>(&self, config: &'a Config) -> Result<&'a Arc<Agency>> {
        match (&self.agency, config.agencies.as_slice()) {
            (Some(id), _) => config.find_agency(id),
            (None, [only]) => Ok(only),
            (None, all) => {
                anyhow::bail!("name an agency, such as: {}", all.iter().take(5).map(|it| &it.id).join(", "))
            }
        }
    }
}

pub async fn run(options: Options, file: &Path) -> Result<()> {
    anyhow::ensure!(
        !options.feeds.are_given() || (options.archive.is_none() && options.agency.is_none()),
        "--archive and AGENCY go with --config, not with feeds on the command line"
    );
    let config = options.feeds.config(file)?;
    let mut agency = Arc::clone(options.agency(&config)?);
    let looks = match options.archive.as_ref().zip(options.at) {
        Some((archive, at)) => looks_at(archive, &agency, at)?,
        None => {
            config.require_variables(file, |needing| needing == Some(&agency.id))?;
            if options.raw {
                Arc::make_mut(&mut agency).feeds.retain(|feed| feed.kind != FeedKind::Schedule);
            }
            poll(&config, &agency, &options).await?
        }
    };
    if options.raw {
        return print_raw(&agency, &looks);
    }
    let (looks, query) = (looks.into_iter().map(Arc::new).collect_vec(), options.query());
    let inspection = Inspection::of(&agency, &looks, &query)?;
    match options.format {
        TextOrJson::Json => print_json(&inspection),
        TextOrJson::Text => print(text::write(&inspection, &query, options.at.is_some())),
    }
}

async fn poll(config: &Config, agency: &Arc<Agency>, options: &Options) -> Result<Vec<Look>> {
    let checker = Checker::new(config, options.at, options.cache.clone()).with_looks();
    let rows = checker.check(std::slice::from_ref(agency)).await;
    for row in rows.iter().filter(|row| row.feed().kind == FeedKind::Schedule && row.version.is_none()) {
        let problem =
            row.judgement.findings.first().map_or("it cannot be loaded", |finding| &finding.message);
        anstream::eprintln!("The schedule {} is left out: {problem}", row.feed().source.shown);
    }
    Ok(rows.into_iter().filter_map(|row| row.look.map(|look| *look)).collect())
}

/// As it is made, since a large feed's JSON is very large.
fn print_json(value: &impl Serialize) -> Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut out, value).map_err(std::io::Error::from);
    match written.and_then(|()| writeln!(out)).and_then(|()| out.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Each under its kind, with a number from the second of a kind on.
struct RawFeeds<'a>(Vec<(&'a Feed, Raw<'a>)>);

impl Serialize for RawFeeds<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let name = |feed: &Feed| match feed.ordinal {
            0 => feed.kind.key().to_owned(),
            ordinal => format!("{}_{}", feed.kind.key(), ordinal + 1),
        };
        serializer.collect_map(self.0.iter().map(|(feed, raw)| (name(feed), raw)))
    }
}

fn print_raw(agency: &Agency, looks: &[Look]) -> Result<()> {
    let mut feeds = Vec::new();
    for look in looks {
        let feed = &agency[look.feed];
        let body: Result<&Bytes> = match &look.body {
            Some(body) => decode(body).map(|_| body).map_err(Into::into),
            None => Err(anyhow::anyhow!(look.problem.clone().unwrap_or("it cannot be fetched".to_owned()))),
        };
        match body.with_context(|| feed.source.shown.clone()) {
            Ok(body) => feeds.push((feed, Raw::feed(body, &agency.secrets))),
            Err(error) if looks.len() == 1 => return Err(error),
            Err(error) => anstream::eprintln!("Left out: {error:#}"),
        }
    }
    match feeds.as_slice() {
        [] => anyhow::bail!("there is no realtime feed to print"),
        [(_, only)] if looks.len() == 1 => print_json(only),
        _ => print_json(&RawFeeds(feeds)),
    }
}
