//! `feedwatch lint`

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::check::annotation;
use super::{Conclusion, print};
use crate::config::{Config, read_text};
use crate::model::text::counted;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Github,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  feedwatch lint --config feeds.yaml --format github")]
pub struct Options {
    /// How mistakes are written
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn run(options: &Options, file: &Path) -> Result<Conclusion> {
    let (config, mistakes) = Config::lint(&read_text(file)?, file);
    let list = &mistakes.list;
    print(match (options.format, config.filter(|_| list.is_empty())) {
        (Format::Json, _) => format!(
            "{:#}",
            json!({ "status": if list.is_empty() { "pass" } else { "fail" }, "mistakes": list })
        ),
        (_, Some(config)) => {
            format!("{}: no mistakes in {}", file.display(), counted(config.feeds().count(), "feed"))
        }
        (Format::Text, None) => format!("{mistakes}\n{}", counted(list.len(), "mistake")),
        (Format::Github, None) => list
            .iter()
            .map(|it| annotation("error", Some((file, it.at)), "feedwatch lint", &it.message))
            .join("\n"),
    })?;
    Ok(if list.is_empty() { Conclusion::Passed } else { Conclusion::Failed })
}
