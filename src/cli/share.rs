//! `feedwatch share`

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::{open_store, print};
use crate::model::Time;
use crate::model::text::counted;
use crate::store::Share;

#[derive(clap::Args)]
#[command(after_help = "\
Whoever has a link sees that agency's scorecards and present state, with no password and no counts of users.
Its address with /badge.svg at the end is a badge.

Examples:
  feedwatch share metro --note 'their data team'
  feedwatch share metro --list
  feedwatch share metro --revoke")]
pub struct Options {
    /// The agency's id
    agency: String,
    /// Whom the new link is for; only ops see this
    #[arg(long, group = "action")]
    note: Option<String>,
    /// List the agency's links, and make none
    #[arg(long, group = "action")]
    list: bool,
    /// Revoke this link or token; without one, all of the agency's
    #[arg(long, value_name = "LINK", group = "action")]
    revoke: Option<Option<String>>,
}

pub async fn run(options: Options, file: &Path) -> Result<()> {
    let (config, store) = open_store(file).await?;
    let agency = &config.find_agency(&options.agency)?.id;
    let base = config.web.public_url.clone().unwrap_or_else(|| format!("http://{}", config.web.listen));
    let url = |share: &Share| format!("{base}/{}", share.path());
    let mut shares = store.shares(agency).await?;
    if let Some(link) = &options.revoke {
        if let Some(link) = link {
            shares.retain(|share| link.contains(&share.token));
            anyhow::ensure!(!shares.is_empty(), "{agency} has no such link; --list shows those that it has");
        }
        for share in &shares {
            store.revoke_share(agency, &share.token).await?;
        }
        return print(format!("Revoked {}.", counted(shares.len(), "link")));
    }
    if options.list {
        let line = |share: &Share| format!("{}  {}  {}", url(share), share.created_at, share.note);
        return print(if shares.is_empty() {
            format!("{agency} has no link.")
        } else {
            shares.iter().map(line).join("\n")
        });
    }
    if config.web.public_url.is_none() {
        anstream::eprintln!("`web.public_url` is not set, so this address may only work on this machine.");
    }
    print(url(&store.add_share(agency, &options.note.unwrap_or_default(), Time::now()).await?))
}
