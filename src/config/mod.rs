//! feeds.yaml in; checked settings out.

mod advice;
mod agencies;
mod file;
mod service;
mod shape;
mod sources;
mod targets;
mod values;
mod vendors;
mod webhooks;
mod yaml;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
pub use service::{Mail, Ops, Rate, Retention, Smtp, SmtpSecurity, Web, parse_listen};
pub use sources::is_key_like;
pub use values::{parse_address, parse_count, parse_duration};
pub use vendors::{Provider, Vendor, Vendors};
pub use webhooks::{Webhook, WebhookFormat};
pub use yaml::Spot;

use crate::model::text::printable;
use crate::model::{Agency, Feed, FeedId, Redactor, Secret};

#[derive(Clone, Debug)]
pub struct Config {
    pub data_dir: PathBuf,
    pub database: Option<Secret>,
    /// `database` is given, but its variable is not set.
    pub database_is_unset: bool,
    /// How long a leader may be silent before a standby takes over.
    pub lease: Duration,
    pub templates_dir: Option<PathBuf>,
    pub user_agent: String,
    pub connectivity_check: Option<Secret<url::Url>>,
    pub web: Web,
    pub mail: Mail,
    pub ops: Ops,
    pub retention: Retention,
    /// By host name, with or without a port.
    pub rate_limits: BTreeMap<String, Rate>,
    pub agencies: Vec<Arc<Agency>>,
    pub vendors: Vendors,
    /// The secrets that belong to no feed.
    pub secrets: Redactor,
    /// Where each feed is written.
    pub spots: BTreeMap<FeedId, Spot>,
    /// Variables that are not set, each with the agency that needs it, if it is one that does.
    pub unset: Vec<(Option<String>, Mistake)>,
    /// What `lint` points out, though it may be the only way.
    pub warnings: Vec<Mistake>,
}

/// Something wrong in the file, and the likely fix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Mistake {
    #[serde(flatten)]
    pub at: Spot,
    pub message: String,
}

#[derive(Debug)]
pub struct Mistakes {
    pub file: PathBuf,
    pub list: Vec<Mistake>,
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line =
            |it: &Mistake| format!("{}:{}:{}: {}", self.file.display(), it.at.line, it.at.column, it.message);
        f.write_str(&self.list.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Mistakes {}

/// Looks up `${NAME}`.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// An empty variable is unset: that is how CI services withhold secrets from forks.
pub fn process_environment(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The state of reading one file.
struct Reader<'a> {
    folder: &'a Path,
    environment: Environment<'a>,
    mistakes: Vec<Mistake>,
    /// Mistakes that `lint` reports, but that need not stop the robot.
    advice: Vec<Mistake>,
    unset: Vec<(Option<String>, Mistake)>,
    agency: Option<String>,
    spots: BTreeMap<FeedId, Spot>,
}

impl Mistake {
    fn new(at: Spot, message: impl AsRef<str>) -> Self {
        Self { at, message: printable(message.as_ref(), 400) }
    }
}

impl Reader<'_> {
    fn mistake(&mut self, at: Spot, message: impl AsRef<str>) {
        self.mistakes.push(Mistake::new(at, message));
    }
}

/// The configuration, if the file is YAML at all; the mistakes; and the advice.
fn read(text: &str, file: &Path, environment: Environment) -> (Option<Config>, Vec<Mistake>, Vec<Mistake>) {
    let mut reader = Reader {
        folder: file.parent().unwrap_or(Path::new("")),
        environment,
        mistakes: Vec::new(),
        advice: Vec::new(),
        unset: Vec::new(),
        agency: None,
        spots: BTreeMap::new(),
    };
    let parsed = shape::read::<file::File>(text, &mut reader.mistakes);
    let mut config = parsed.map(|file| reader.config(&file));
    if let Some(config) = &mut config {
        reader.advise(config);
        config.warnings = advice::keys_in_clear(config);
    }
    if text.contains('\u{a0}') {
        let lines: Vec<_> = text.lines().collect();
        let has_one = |it: &&mut Mistake| {
            lines.get(it.at.line.wrapping_sub(1)).is_some_and(|line| line.contains('\u{a0}'))
        };
        for mistake in reader.mistakes.iter_mut().filter(has_one) {
            mistake.message += " (the line has a no-break space; retype its spaces)";
        }
    }
    (config, reader.mistakes, reader.advice)
}

fn sorted(file: &Path, mut list: Vec<Mistake>) -> Mistakes {
    list.sort();
    list.dedup();
    Mistakes { file: file.to_owned(), list }
}

pub fn read_text(file: &Path) -> anyhow::Result<String> {
    std::fs::read_to_string(file).map_err(|error| {
        let hint = match error.kind() {
            std::io::ErrorKind::NotFound => "; name another with --config, or see `feedwatch check --help`",
            std::io::ErrorKind::InvalidData => "; save it as UTF-8",
            _ => "",
        };
        anyhow::anyhow!("cannot read {}: {error}{hint}", file.display())
    })
}

impl Config {
    /// Relative paths start from the folder of `file`. Unset variables are noted, not refused.
    pub fn parse(text: &str, file: &Path, environment: Environment) -> Result<Self, Mistakes> {
        match read(text, file, environment) {
            (Some(config), mistakes, _) if mistakes.is_empty() => Ok(config),
            (_, mistakes, _) => Err(sorted(file, mistakes)),
        }
    }

    pub fn load(file: &Path) -> anyhow::Result<Self> {
        Ok(Self::parse(&read_text(file)?, file, &process_environment)?)
    }

    /// Every mistake, found without the network or any secret; and the configuration, as far as it goes.
    pub fn lint(text: &str, file: &Path) -> (Option<Self>, Mistakes) {
        let (config, mistakes, advice) = read(text, file, &|_| None);
        (config, sorted(file, [mistakes, advice].concat()))
    }

    /// Fails on the unset variables that `matter`, which is told the agency that needs each. Each is named once.
    pub fn require_variables(
        &self,
        file: &Path,
        matter: impl Fn(Option<&str>) -> bool,
    ) -> Result<(), Mistakes> {
        let needed = self.unset.iter().filter(|(agency, _)| matter(agency.as_deref()));
        let list: Vec<_> = needed.map(|(_, mistake)| mistake).unique_by(|it| &it.message).cloned().collect();
        if list.is_empty() { Ok(()) } else { Err(sorted(file, list)) }
    }

    pub fn json_schema() -> serde_json::Value {
        shape::schema::<file::File>()
    }

    pub fn agency(&self, id: &str) -> Option<&Arc<Agency>> {
        self.agencies.iter().find(|agency| agency.id.as_str() == id)
    }

    /// Its id, once it has left the configuration.
    pub fn name_of<'a>(&'a self, agency: &'a str) -> &'a str {
        self.agency(agency).map_or(agency, |it| &it.name)
    }

    /// The agency with this id, or a message that suggests one.
    pub fn find_agency(&self, id: &str) -> anyhow::Result<&Arc<Agency>> {
        self.agency(id).ok_or_else(|| {
            let near = crate::model::text::nearest(id, self.agencies.iter().map(|agency| agency.id.as_str()));
            anyhow::anyhow!(
                "no agency has the id `{id}`{}",
                near.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default()
            )
        })
    }

    pub fn feeds(&self) -> impl Iterator<Item = (&Arc<Agency>, &Feed)> {
        self.agencies.iter().flat_map(|agency| agency.feeds.iter().map(move |feed| (agency, feed)))
    }
}

/// The limit that applies to a URL, with the key that it is listed under.
pub fn rate_for<'a>(limits: &'a BTreeMap<String, Rate>, url: &url::Url) -> Option<(&'a String, &'a Rate)> {
    let host = url.host_str().filter(|_| !limits.is_empty())?;
    limits
        .get_key_value(&format!("{host}:{}", url.port_or_known_default()?))
        .or_else(|| limits.get_key_value(host))
}
