//! `feedwatch import`

use std::path::PathBuf;

use anyhow::Result;

use super::print;
use crate::catalog::{Filter, fill_in_users, import, to_yaml};

#[derive(clap::Args)]
#[command(after_help = "\
feeds.yaml goes to stdout, and what was left out to stderr. Nothing is fetched.

Examples:
  feedwatch import mobility-database-catalogs/catalogs --country CA > feeds.yaml
  feedwatch import transitland-atlas/feeds --name metro --users users.csv > feeds.yaml")]
pub struct Options {
    /// Catalog files, or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Keep only these countries, by two-letter code; DMFR files have none
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    country: Vec<String>,
    /// Keep only agencies whose name or catalog id holds this text
    #[arg(long, value_name = "TEXT")]
    name: Vec<String>,
    /// A table with an `id` or `name` column and a `users` column
    #[arg(long, value_name = "FILE.csv")]
    users: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    let by_country = !options.country.is_empty();
    let mut import = import(&options.paths, &Filter { countries: options.country, names: options.name })?;
    if let Some(users) = &options.users {
        fill_in_users(&mut import, users)?;
    }
    for (what, why) in &import.left_out {
        anstream::eprintln!("left out: {what}: {why}");
    }
    if import.filtered > 0 {
        let hint = if by_country {
            " (records that give no country, as in DMFR, never match --country)"
        } else {
            ""
        };
        anstream::eprintln!("left out: {} more that the filters do not match{hint}", import.filtered);
    }
    anyhow::ensure!(!import.entries.is_empty(), "no agency with a realtime feed was found");
    anstream::eprintln!("agencies imported: {}", import.entries.len());
    print(to_yaml(&import.entries))
}
