//! `feedwatch check`

mod base;
mod ci_formats;
mod gate;
mod html;
mod results;
mod text;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

pub(super) use ci_formats::annotation;
use results::{FeedResult, Results};

use super::feeds::Feeds;
use super::{Conclusion, print};
use crate::check::{Checker, Row};
use crate::config::Config;
use crate::deliver::write_eml;
use crate::model::{Agency, FeedKind, Incident, Place, RuleSetting, Severity, Status, Time, Withholding};
use crate::notify::{Channel, Item, News, Recipient, Report};
use crate::render::Templates;
use crate::robot::Setup;
use crate::rules::{FAMILIES, Rule};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
    Github,
    Markdown,
    Html,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  feedwatch check --schedule gtfs.zip --trip-updates https://transit.example/tu.pb
  feedwatch check metro --format html > metro.html
  feedwatch check metro --preview-mail preview
  feedwatch check --base main.yaml --allow-missing-secrets --cache schedules --format github")]
pub struct Options {
    /// Only these agencies, by id
    #[arg(value_name = "AGENCY")]
    agencies: Vec<String>,
    /// How the result is written
    #[arg(long, default_value = "text")]
    format: Format,
    /// Show warnings, skipped rules and every feed in full
    #[arg(long, short, alias = "warnings")]
    verbose: bool,
    /// Judge as of this time, in Unix seconds or RFC 3339
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,
    /// The least severity that fails
    #[arg(long, value_name = "SEVERITY", default_value = "critical")]
    fail_on: Severity,
    /// Fail also when a feed is inconclusive, or with --base, when less would be watched
    #[arg(long)]
    strict: bool,
    /// Only see that each realtime feed answers with GTFS-Realtime; schedules are not downloaded
    #[arg(long)]
    reachable_only: bool,
    /// Keep downloaded schedules here between runs
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Call a feed inconclusive when its secret is not set, rather than stop
    #[arg(long)]
    allow_missing_secrets: bool,
    /// Check only the feeds that differ from this file, and fail only on what is worse than under it
    #[arg(long, value_name = "OLD.yaml")]
    base: Option<PathBuf>,
    /// With --base, let changed feeds name local files and private addresses
    #[arg(long)]
    allow_private: bool,
    /// Write the report that each agency would get to this folder
    #[arg(long, value_name = "DIR")]
    preview_mail: Option<PathBuf>,
    #[command(flatten)]
    feeds: Feeds,
}

pub async fn run(options: Options, file: &Path) -> Result<Conclusion> {
    anyhow::ensure!(
        !options.feeds.are_given() || (options.base.is_none() && options.agencies.is_empty()),
        "--base and AGENCY go with --config, not with feeds on the command line"
    );
    let config = options.feeds.config(file)?;
    let mut agencies = match options.agencies.as_slice() {
        [] => config.agencies.clone(),
        ids => ids.iter().unique().map(|id| config.find_agency(id).cloned()).try_collect()?,
    };
    let old = options.base.as_ref().map(|old_file| base::read(old_file, file)).transpose()?;
    let (mut comparison, mut cautions) = (None, Vec::new());
    if let Some(old) = &old {
        cautions = gate::cautions(&agencies, old, options.agencies.is_empty());
        let (changed, counterparts) =
            base::differences(&agencies, &config, file, old, options.allow_private)?;
        agencies = changed;
        comparison = Some(counterparts);
    }
    if options.reachable_only {
        agencies.iter_mut().chain(comparison.iter_mut().flatten()).for_each(keep_to_reachability);
    }
    if options.format == Format::Html {
        let feeds = agencies.iter_mut().flat_map(|agency| &mut Arc::make_mut(agency).feeds);
        feeds.for_each(|feed| Arc::make_mut(&mut feed.settings).examples = html::MOST_EXAMPLES);
    }
    if !options.allow_missing_secrets {
        let lacks_secret = |agency: &&Arc<Agency>| {
            agency
                .feeds
                .iter()
                .any(|it| matches!(&it.source.place, Place::Withheld(Withholding::UnsetVariable(_))))
        };
        let lacking: Vec<_> = agencies.iter().filter(lacks_secret).map(|agency| agency.id.as_str()).collect();
        config.require_variables(file, |agency| agency.is_some_and(|id| lacking.contains(&id)))?;
    }

    let checker = Checker::new(&config, options.at, options.cache.clone());
    let mut results = Results::new(checker.check(&agencies).await, options.fail_on, options.reachable_only);
    if let Some((mut counterparts, old)) = comparison.zip(old) {
        let needs_comparing = |it: &&FeedResult| {
            it.status == Status::Fail
                || (it.row.judgement.has_snapshot && gate::is_new_address(&it.row, &old))
        };
        counterparts.retain(|agency| {
            results.feeds.iter().filter(needs_comparing).any(|it| it.row.agency.id == agency.id)
        });
        let base = checker.check(&counterparts).await;
        results.excuse(&base);
        gate::object(&mut results, &base, &old);
    }
    results.cautions = cautions;
    results.cautions_fail = options.strict;
    print(match options.format {
        Format::Text => text::write(&results, options.verbose),
        Format::Json => format!("{:#}", results.to_json()),
        Format::Junit => ci_formats::junit(&results, options.strict),
        Format::Github => ci_formats::github(&results, &config, file),
        Format::Markdown => ci_formats::markdown(&results),
        Format::Html => {
            let templates = Templates::load(config.templates_dir.as_deref())?;
            html::write(&results, &templates, options.at.unwrap_or_else(Time::now))?
        }
    })?;
    if let Some(folder) = &options.preview_mail {
        preview(config, results.feeds.iter().map(|feed| &feed.row), folder)?;
    }
    let fails = |status| status == Status::Fail || (options.strict && status == Status::Inconclusive);
    Ok(if results.status() == Status::Fail || results.feeds.iter().any(|feed| fails(feed.status)) {
        Conclusion::Failed
    } else {
        Conclusion::Passed
    })
}

fn keep_to_reachability(agency: &mut Arc<Agency>) {
    let feeds = &mut Arc::make_mut(agency).feeds;
    feeds.retain(|feed| feed.kind != FeedKind::Schedule);
    // The first family is about the poll itself.
    let others: Vec<&Rule> = FAMILIES[1..].iter().flat_map(|(_, rules)| rules.iter().copied()).collect();
    for feed in feeds {
        Arc::make_mut(&mut feed.settings)
            .rules
            .extend(others.iter().map(|rule| (rule.id(), RuleSetting::Off)));
    }
}

fn preview<'a>(mut config: Config, rows: impl Iterator<Item = &'a Row>, folder: &Path) -> Result<()> {
    // No robot would know these links' tokens.
    config.web.public_url = None;
    let setup = Setup::new(config)?;
    let incidents =
        rows.filter_map(|row| Some((&row.agency, row.incident.clone()?))).chunk_by(|(agency, _)| *agency);
    let mut written = 0;
    for (agency, incidents) in &incidents {
        let ranked = incidents.map(|(_, incident)| incident).sorted_by(Incident::by_rank);
        let items: Vec<_> =
            ranked.map(|incident| Item { incident, news: News::Opened, earlier: None }).collect();
        let address = agency
            .subscribers
            .iter()
            .chain(&agency.contacts)
            .next()
            .map_or("subscriber@agency.example", String::as_str);
        let recipient = Recipient {
            agency: Some(agency.id.clone()),
            address: address.to_owned(),
            channel: Channel::File,
        };
        let invites = agency.subscribers.is_empty() && !agency.contacts.is_empty();
        let report = Report { invites, ..Report::new(items[0].incident.opened_at(), recipient, items) };
        let outgoing = setup.renderer().report(&report)?.outgoing;
        let path = write_eml(&setup.config, &outgoing, folder)?;
        std::fs::write(path.with_extension("html"), &outgoing.html)?;
        anstream::eprintln!("The report for {} is in {}, and beside it as HTML.", agency.id, path.display());
        written += 1;
    }
    if written == 0 {
        anstream::eprintln!(
            "No agency would get a report: there is no critical finding that is an agency's fault."
        );
    }
    setup
        .templates
        .take_problem()
        .map_or(Ok(()), |problem| Err(anyhow::anyhow!("a template in `templates_dir` is broken: {problem}")))
}
