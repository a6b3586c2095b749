//! The settings of the robot itself: its store, its pages, its mail and whom it tells.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use croner::Cron;
use jiff::tz::TimeZone;
use lettre::message::Mailbox;
use percent_encoding::percent_decode_str;
use url::Url;

use super::file::{self, Text};
use super::sources::{note_secrets, parse_web_url};
use super::values::{parse_duration, parse_mailbox, parse_zone};
use super::{Config, Reader, Webhook};
use crate::model::{Redactor, Secret};

#[derive(Clone, Debug, PartialEq)]
pub struct Web {
    pub listen: SocketAddr,
    /// Without a final slash.
    pub public_url: Option<String>,
    pub password: Option<Secret>,
    pub read_tokens: Vec<Secret>,
}

impl Web {
    /// Whether anyone but this machine's users could reach the pages.
    pub fn is_exposed(&self) -> bool {
        !self.listen.ip().is_loopback() || self.public_url.is_some()
    }
}

#[derive(Clone, Debug)]
pub struct Mail {
    pub organisation: Option<String>,
    pub smtp: Option<Smtp>,
    pub from: Mailbox,
    pub reply_to: Option<Mailbox>,
    pub group_wait: Duration,
    pub min_gap: Duration,
    pub first_reminder: Duration,
    pub daily_limit: u32,
    pub digest: Option<Cron>,
}

#[derive(Clone, Debug)]
pub struct Smtp {
    pub host: String,
    pub port: u16,
    pub security: SmtpSecurity,
    pub login: Option<(String, Secret)>,
    pub ehlo_name: Option<String>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Retention {
    pub outbox: Option<Duration>,
    pub recordings: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SmtpSecurity {
    Tls,
    StartTls,
    /// Only ever without a password.
    StartTlsIfOffered,
    /// Likewise.
    None,
}

#[derive(Clone, Debug)]
pub struct Ops {
    pub emails: Vec<String>,
    pub webhooks: Vec<Webhook>,
    pub digest: Option<Cron>,
    pub timezone: TimeZone,
    pub daily_limit: u32,
    pub heartbeat: Option<Secret<Url>>,
}

impl Ops {
    pub fn webhook(&self, name: &str) -> Option<&Webhook> {
        self.webhooks.iter().find(|webhook| webhook.name == name)
    }

    pub fn is_pager(&self, address: &str) -> bool {
        self.webhook(address).is_some_and(|webhook| webhook.format.is_pager())
    }

    /// With each webhook's name.
    pub fn addresses(&self) -> impl Iterator<Item = &String> {
        self.emails.iter().chain(self.webhooks.iter().map(|webhook| &webhook.name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub requests: u32,
    pub per: Duration,
}

fn parse_rate(text: &str) -> Result<Rate, String> {
    let rate = text.split_once('/').and_then(|(requests, per)| {
        let per = parse_duration(per).or_else(|_| parse_duration(&format!("1{}", per.trim()))).ok()?;
        Some(Rate { requests: requests.trim().parse().ok()?, per })
    });
    rate.filter(|it| it.requests > 0 && !it.per.is_zero())
        .ok_or_else(|| "expected a rate such as 60/h, 10/m or 100/15m".to_owned())
}

fn parse_cron(text: &str) -> Result<Option<Cron>, String> {
    let advice = |error| format!("expected `off` or a cron expression such as \"0 8 * * MON\" ({error})");
    (!text.eq_ignore_ascii_case("off")).then(|| text.parse().map_err(advice)).transpose()
}

pub fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    let address = text.replacen("localhost:", "127.0.0.1:", 1);
    address.parse().map_err(|_| "expected an address and port, such as 127.0.0.1:8080".to_owned())
}

fn parse_smtp(url: &Url) -> Result<Smtp, String> {
    let advice = "expected smtp://host:port or smtps://host:port, with user:password@ if needed";
    let host = url.host_str().ok_or(advice)?.trim_matches(['[', ']']).to_owned();
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = url.password().map(|password| (decoded(url.username()), Secret::new(decoded(password))));
    let tls = url.query_pairs().find(|(name, _)| name == "tls").map(|(_, value)| value);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    let (security, usual_port) = match (url.scheme(), tls.as_deref(), &login) {
        ("smtps", None, _) => (SmtpSecurity::Tls, 465),
        ("smtp", Some("none"), Some(_)) => {
            return Err("a password is never sent in clear; remove tls=none".to_owned());
        }
        ("smtp", Some("required"), _) | ("smtp", None | Some("opportunistic"), Some(_)) => {
            (SmtpSecurity::StartTls, 587)
        }
        ("smtp", Some("none"), None) => (SmtpSecurity::None, 25),
        ("smtp", None, None) if is_loopback => (SmtpSecurity::None, 25),
        ("smtp", None | Some("opportunistic"), None) => (SmtpSecurity::StartTlsIfOffered, 25),
        _ => return Err(advice.to_owned()),
    };
    Ok(Smtp { host, port: url.port().unwrap_or(usual_port), security, login, ehlo_name: None, ca_file: None })
}

fn parse_host_name(text: &str) -> Result<String, String> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-.[]:".contains(character);
    if text.is_empty() || !text.chars().all(is_plain) {
        return Err("expected a host name, such as robot.example.org".to_owned());
    }
    Ok(text.to_owned())
}

fn parse_any_url(text: &str) -> Result<Url, String> {
    Url::parse(text)
        .map_err(|error| format!("not a valid URL ({error}); percent-encode any symbols in a password"))
}

impl Reader<'_> {
    pub(super) fn config(&mut self, file: &file::File) -> Config {
        let mut secrets = Redactor::default();
        let templates_dir = self.path(&file.templates_dir);
        let database = self.secret_url(&file.database, &mut secrets, |url| match url.scheme() {
            "postgres" | "postgresql" => Ok(Secret::new(url.to_string())),
            _ => Err("expected a postgres:// URL; for SQLite, leave `database` out".to_owned()),
        });
        let user_agent =
            self.parse(&file.user_agent, |text| match reqwest::header::HeaderValue::try_from(text) {
                Ok(_) => Ok(text.to_owned()),
                Err(_) => Err("expected one line of text".to_owned()),
            });
        let mut rate_limits = std::collections::BTreeMap::new();
        for (host, rate) in file.rate_limits.iter().flatten() {
            if host.contains('/') {
                self.mistake(rate.at, "name the host alone, such as api.example.org");
            }
            rate_limits
                .extend(self.parse(&Some(rate.clone()), parse_rate).map(|rate| (host.to_lowercase(), rate)));
        }
        let agencies = self.agencies(file, templates_dir.as_deref());
        Config {
            vendors: self.vendors(file, &agencies),
            data_dir: self.path(&file.data_dir).unwrap_or_else(|| self.folder.join("data")),
            database_is_unset: database.is_none() && file.database.is_some(),
            database,
            lease: self.duration(&file.lease, Duration::from_secs(1)).unwrap_or(Duration::from_secs(30)),
            user_agent: user_agent.unwrap_or_else(|| {
                format!("feedwatch/{} (GTFS-Realtime monitor)", env!("CARGO_PKG_VERSION"))
            }),
            connectivity_check: file
                .connectivity_check
                .as_ref()
                .and_then(|it| self.expanded(it, &mut secrets, parse_web_url))
                .map(Secret::new),
            web: self.web(file.web.as_ref().unwrap_or(&Default::default()), &mut secrets),
            mail: self.mail(file.mail.as_ref().unwrap_or(&Default::default()), &mut secrets),
            ops: self.ops(file.ops.as_ref().unwrap_or(&Default::default()), &mut secrets),
            retention: self.retention(file.retention.as_ref().unwrap_or(&Default::default())),
            rate_limits,
            agencies,
            templates_dir,
            secrets,
            spots: std::mem::take(&mut self.spots),
            unset: std::mem::take(&mut self.unset),
            warnings: Vec::new(),
        }
    }

    /// A URL that may hold a password.
    fn secret_url<T>(
        &mut self,
        value: &Option<Text>,
        secrets: &mut Redactor,
        read: impl Fn(&Url) -> Result<T, String>,
    ) -> Option<T> {
        let value = value.as_ref()?;
        // A user name alone is no secret here.
        if value
            .text
            .split_once("://")
            .and_then(|(_, rest)| rest.split_once('@'))
            .is_none_or(|(login, _)| login.contains(':'))
        {
            self.shown_address(value);
        }
        let mut url = self.expanded(value, secrets, parse_any_url)?;
        let result = read(&url).map_err(|problem| self.mistake(value.at, problem)).ok();
        if url.password().is_none() {
            url.set_username("").ok();
        }
        note_secrets(&url, secrets);
        result
    }

    /// A URL that is a secret from end to end.
    pub(super) fn hook_url(&mut self, value: &Text, secrets: &mut Redactor) -> Option<Url> {
        let url = self.expanded(value, secrets, parse_web_url)?;
        secrets.add(url.as_str());
        url.path_segments()
            .into_iter()
            .flatten()
            .filter(|part| part.len() >= 12)
            .for_each(|part| secrets.add(part));
        note_secrets(&url, secrets);
        Some(url)
    }

    /// `what` it is, in words.
    pub(super) fn secret(&mut self, value: &Text, what: &str, secrets: &mut Redactor) -> Option<Secret> {
        if !value.text.contains("${") {
            self.advise_variable(value, what);
        }
        let filled =
            |text: &str| if text.is_empty() { Err(format!("{what} is empty")) } else { Ok(text.to_owned()) };
        let secret = self.expanded(value, secrets, filled)?;
        secrets.add(&secret);
        Some(Secret::new(secret))
    }

    fn web(&mut self, web: &file::Web, secrets: &mut Redactor) -> Web {
        let open = &mut Redactor::default();
        let password = web.password.as_ref().and_then(|it| self.secret(it, "the password", secrets));
        let mut read_tokens = Vec::new();
        for written in file::items(&web.read_tokens) {
            let token = self.secret(written, "a read token", secrets);
            if token.is_some() && token == password {
                self.mistake(written.at, "a read token must differ from the password");
            }
            read_tokens.extend(token);
        }
        let public_url = web.public_url.as_ref().and_then(|it| self.expanded(it, open, parse_web_url));
        let listen = web
            .listen
            .as_ref()
            .and_then(|it| self.expanded(it, open, parse_listen))
            .unwrap_or(([127, 0, 0, 1], 8080).into());
        Web {
            listen,
            public_url: public_url.map(|url| url.as_str().trim_end_matches('/').to_owned()),
            password,
            read_tokens,
        }
    }

    fn mail(&mut self, mail: &file::Mail, secrets: &mut Redactor) -> Mail {
        if let (Some(smtp), None) = (&mail.smtp, &mail.from) {
            self.advice
                .push(super::Mistake::new(smtp.at, "mail needs a sender that servers accept; add `from`"));
        }
        let mut mailbox =
            |value: &Option<Text>| self.expanded(value.as_ref()?, &mut Redactor::default(), parse_mailbox);
        let (from, reply_to) = (mailbox(&mail.from), mailbox(&mail.reply_to));
        let ehlo_name = mail
            .ehlo_name
            .as_ref()
            .and_then(|it| self.expanded(it, &mut Redactor::default(), parse_host_name));
        let ca_file = self.path(&mail.ca_file);
        Mail {
            organisation: mail.organisation.as_ref().map(|it| crate::model::text::printable(&it.text, 120)),
            smtp: self.secret_url(&mail.smtp, secrets, parse_smtp).map(|smtp| Smtp {
                ehlo_name,
                ca_file,
                ..smtp
            }),
            from: from
                .unwrap_or_else(|| "feedwatch <feedwatch@localhost>".parse().expect("a valid constant")),
            reply_to,
            group_wait: self.duration(&mail.group_wait, Duration::ZERO).unwrap_or(Duration::from_secs(30)),
            min_gap: self.duration(&mail.min_gap, Duration::ZERO).unwrap_or(Duration::from_mins(5)),
            first_reminder: self
                .duration(&mail.first_reminder, Duration::from_secs(1))
                .unwrap_or(Duration::from_mins(20)),
            daily_limit: mail.daily_limit.unwrap_or(20),
            digest: self.parse(&mail.digest, parse_cron).unwrap_or_else(|| "0 8 * * MON".parse().ok()),
        }
    }

    fn retention(&mut self, retention: &file::Retention) -> Retention {
        // `1m` is more likely a month, mistyped, than a minute.
        let least = Duration::from_hours(1);
        Retention {
            outbox: self.duration(&retention.outbox, least),
            recordings: self.duration(&retention.recordings, least),
        }
    }

    fn ops(&mut self, ops: &file::Ops, secrets: &mut Redactor) -> Ops {
        Ops {
            emails: self.addresses(&ops.emails),
            webhooks: self.webhooks(ops.webhooks.as_deref().unwrap_or_default(), secrets),
            digest: self.parse(&ops.digest, parse_cron).unwrap_or_else(|| "0 8 * * *".parse().ok()),
            timezone: self.parse(&ops.timezone, parse_zone).unwrap_or(TimeZone::UTC),
            daily_limit: ops.daily_limit.unwrap_or(300),
            heartbeat: ops.heartbeat.as_ref().and_then(|it| self.hook_url(it, secrets)).map(Secret::new),
        }
    }
}
