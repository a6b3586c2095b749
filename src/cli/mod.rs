//! The command line: a file for each command. Results go to stdout; logs and progress to stderr.

mod accuracy;
mod actions;
mod check;
mod demo;
mod explain;
mod feeds;
mod import;
mod inspect;
mod lint;
mod replay;
mod run;
mod scorecard;
mod share;
mod silence;
mod status;
mod style;
mod table;
mod test_mail;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use tracing_subscriber::EnvFilter;

pub use explain::rules_markdown;

use crate::config::Config;
use crate::store::Store;

/// Watches GTFS-Realtime feeds, and tells transit agencies when riders lose realtime.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  feedwatch demo
  feedwatch check --schedule gtfs.zip --trip-updates https://transit.example/tu.pb
  feedwatch run --config feeds.yaml

Exit codes: 0 passed or inconclusive; 1 a finding at or above --fail-on, or a mistake that lint found; 2 could not run."
)]
pub struct Cli {
    /// The configuration file
    #[arg(
        long,
        short,
        global = true,
        value_name = "FILE",
        default_value = "feeds.yaml",
        display_order = 100
    )]
    config: PathBuf,
    /// How logs are written to stderr; RUST_LOG sets how much
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        env = "FEEDWATCH_LOG_FORMAT",
        display_order = 101
    )]
    log_format: TextOrJson,
    #[command(subcommand)]
    command: Command,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum TextOrJson {
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Run the whole robot against simulated agencies on loopback
    Demo(demo::Options),
    /// Run the robot and its dashboard
    Run(run::Options),
    /// Poll once and audit every trip; no database, no mail
    Check(check::Options),
    /// Set the timetable beside what the feeds say, for a route, a trip, a stop or a vehicle
    Inspect(inspect::Options),
    /// Play recorded polls in virtual time, and show the incidents and reports that would have followed
    Replay(replay::Options),
    /// Check the configuration, offline and without secrets
    Lint(lint::Options),
    /// Show the open incidents and how each feed stands
    Status(status::Options),
    /// Give each agency's figures for a period, against its targets
    Scorecard(scorecard::Options),
    /// Make, list or revoke read-only links to an agency's scorecard
    Share(share::Options),
    /// List the reports that wait for review, or send or discard one
    Send(actions::Send),
    /// Say that ops are on an incident, which stops their reminders and not the agency's
    Acknowledge(actions::Acknowledge),
    /// Add a note to an incident's timeline
    Note(actions::Note),
    /// Have an incident's feed polled now
    #[command(after_help = "Example:\n  feedwatch recheck 2634737eafe0")]
    Recheck(actions::Target),
    /// Show all that has happened to an incident, and who did what
    #[command(after_help = "Example:\n  feedwatch timeline 2634737eafe0")]
    Timeline {
        /// An incident's id, as `status` gives it
        incident: String,
    },
    /// Hold back the reports on an agency, a host or an incident for a while
    Silence(silence::Options),
    /// Explain a rule, or list them all
    Explain(explain::Options),
    /// Write feeds.yaml from the Mobility Database or Transitland's DMFR files
    Import(import::Options),
    /// Send a test message, and lift the address's suspension if it goes
    TestMail(test_mail::Options),
    /// Write the JSON Schema of feeds.yaml, for editors
    #[command(after_help = "Example:\n  feedwatch schema > feeds.schema.json")]
    Schema,
    /// Write a completion script for a shell
    #[command(
        after_help = "Example:\n  feedwatch completions bash > ~/.local/share/bash-completion/completions/feedwatch"
    )]
    Completions { shell: clap_complete::Shell },
}

/// Whether what was checked is in order. A command that could not run returns an error instead.
#[derive(Clone, Copy, PartialEq)]
enum Conclusion {
    Passed,
    Failed,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // Thousands of feeds need thousands of sockets.
    rlimit::increase_nofile_limit(1 << 20).ok();
    if !matches!(cli.command, Command::Demo(_)) {
        start_logging(cli.log_format);
    }
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli.command, &cli.config));
        // A schedule that is still loading is not worth waiting for.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(Conclusion::Passed) => ExitCode::SUCCESS,
        Ok(Conclusion::Failed) => ExitCode::from(1),
        Err(error) => {
            // Library errors often repeat their cause in their own text.
            let causes = error.chain().map(ToString::to_string).fold(String::new(), |text, cause| match text
                .as_str()
            {
                "" => cause,
                _ if text.contains(&cause) => text,
                _ => format!("{text}: {cause}"),
            });
            anstream::eprintln!("{} {causes}", style::bad("error:"));
            ExitCode::from(2)
        }
    }
}

async fn dispatch(command: Command, config: &Path) -> Result<Conclusion> {
    match command {
        Command::Check(options) => return check::run(options, config).await,
        Command::Lint(options) => return lint::run(&options, config),
        Command::Demo(options) => demo::run(options).await?,
        Command::Run(options) => run::run(options, config).await?,
        Command::Inspect(options) => inspect::run(options, config).await?,
        Command::Replay(options) => replay::run(options, config).await?,
        Command::Status(options) => status::run(&options, config).await?,
        Command::Scorecard(options) => scorecard::run(options, config).await?,
        Command::Share(options) => share::run(options, config).await?,
        Command::Send(options) => actions::send(options, config).await?,
        Command::Acknowledge(options) => actions::acknowledge(&options, config).await?,
        Command::Note(options) => actions::note(&options, config).await?,
        Command::Recheck(target) => actions::recheck(&target, config).await?,
        Command::Timeline { incident } => actions::timeline(&incident, config).await?,
        Command::Silence(options) => silence::run(options, config).await?,
        Command::Explain(options) => explain::run(&options)?,
        Command::Import(options) => import::run(options)?,
        Command::TestMail(options) => test_mail::run(&options, config).await?,
        Command::Schema => print(format!("{:#}", Config::json_schema()))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "feedwatch", &mut script);
            print(String::from_utf8(script)?)?;
        }
    }
    Ok(Conclusion::Passed)
}

fn start_logging(format: TextOrJson) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "feedwatch=info".into());
    // Libraries log whole URLs and queries at their lower levels, secrets and all.
    let only_ours = tracing_subscriber::filter::filter_fn(|event| event.target().starts_with("feedwatch"));
    let has_colour = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_ansi(has_colour)
        .log_internal_errors(false);
    use tracing_subscriber::prelude::*;
    let lines =
        if format == TextOrJson::Json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    tracing_subscriber::registry().with(filter).with(lines.with_filter(only_ours)).init();
}

/// Writes a result, in colour only on a terminal. A reader that has seen enough (`| head`) is no error.
fn print(text: impl AsRef<str>) -> Result<()> {
    match writeln!(anstream::stdout().lock(), "{}", text.as_ref().trim_end()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// The store of the robot that this configuration runs, without creating one.
async fn open_store(file: &Path) -> Result<(Config, Store)> {
    let config = Config::load(file)?;
    anyhow::ensure!(!config.database_is_unset, "the variable in `database` is not set");
    anyhow::ensure!(
        Store::exists(&config),
        "no robot has run with {} yet; start one with `feedwatch run`",
        file.display()
    );
    let store = Store::open_as_it_is(&config).await?;
    Ok((config, store))
}
