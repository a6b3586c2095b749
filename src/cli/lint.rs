//! `feedwatch lint`

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::check::annotation;
use super::{Conclusion, print};
use crate::config::{Config, Mistake, read_text};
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
    let (warnings, feeds) = config.map(|it| (it.warnings.clone(), it.feeds().count())).unwrap_or_default();
    let passed = format!("{}: no mistakes in {}", file.display(), counted(feeds, "feed"));
    let annotated =
        |level, it: &Mistake| annotation(level, Some((file, it.at)), "feedwatch lint", &it.message);
    let warned = warnings.iter().map(|it| match options.format {
        Format::Github => annotated("warning", it),
        _ => format!("{}:{}:{}: warning: {}", file.display(), it.at.line, it.at.column, it.message),
    });
    print(match options.format {
        Format::Json => {
            let status = if list.is_empty() { "pass" } else { "fail" };
            format!("{:#}", json!({ "status": status, "mistakes": list, "warnings": warnings }))
        }
        _ if list.is_empty() => warned.chain([passed]).join("\n"),
        Format::Text => warned.chain([mistakes.to_string(), counted(list.len(), "mistake")]).join("\n"),
        Format::Github => warned.chain(list.iter().map(|it| annotated("error", it))).join("\n"),
    })?;
    Ok(if list.is_empty() { Conclusion::Passed } else { Conclusion::Failed })
}
