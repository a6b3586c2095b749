//! The shape of feeds.yaml. The JSON Schema is generated from these types, doc comments included.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::shape::LOCATED;
use super::{Spot, WebhookFormat};
use crate::model::{Rewrite, RuleSetting};

/// A value as it was typed, and where.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Text {
    pub text: String,
    pub at: Spot,
}

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number"], LOCATED: true })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

pub(super) fn items<T>(list: &Option<OneOrMany<T>>) -> &[T] {
    match list {
        Some(OneOrMany::One(item)) => std::slice::from_ref(item),
        Some(OneOrMany::Many(items)) => items,
        None => &[],
    }
}

/// feedwatch's configuration.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, title = "feeds.yaml")]
pub(super) struct File {
    /// Holds the SQLite file, downloaded schedules and outbox/. Default: data
    pub data_dir: Option<Text>,
    /// A postgres:// URL. Without it, SQLite in data_dir.
    pub database: Option<Text>,
    /// How long a leader may be silent before a standby takes over. Default: 30s
    pub lease: Option<Text>,
    /// Files here replace the built-in templates of the same path.
    pub templates_dir: Option<Text>,
    /// Sent with every request. Add a contact address.
    pub user_agent: Option<Text>,
    /// A URL that always answers. When a feed cannot be reached, it shows whether our own network works.
    pub connectivity_check: Option<Text>,
    pub web: Option<Web>,
    pub mail: Option<Mail>,
    pub ops: Option<Ops>,
    pub retention: Option<Retention>,
    /// The most requests to each host, such as `api.example.org: 60/h`.
    pub rate_limits: Option<BTreeMap<String, Text>>,
    /// The same as under `defaults`.
    pub targets: Option<Targets>,
    /// An agency or a feed can override each of these.
    pub defaults: Option<Settings>,
    pub vendors: Option<Vec<Vendor>>,
    pub agencies: Vec<Agency>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Vendor {
    pub id: Text,
    pub name: Option<Text>,
    /// The hosts of its feeds, such as rt.example.org or *.example.org.
    pub hosts: Option<OneOrMany<Text>>,
    /// Get one thread for each outage.
    pub subscribers: Option<OneOrMany<Text>>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Maintenance {
    /// When it starts, in the agency's time zone, such as "0 2 * * SUN".
    pub cron: Text,
    #[serde(rename = "for")]
    pub length: Text,
}

#[derive(Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Web {
    /// Default: 127.0.0.1:8080
    pub listen: Option<Text>,
    /// Where links in mail point.
    pub public_url: Option<Text>,
    /// Needed for the dashboard unless it is on loopback alone.
    pub password: Option<Text>,
    /// Bearer tokens that may GET /api/v1 and /metrics, and do nothing else.
    pub read_tokens: Option<OneOrMany<Text>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Mail {
    /// on; review, where each first report waits for ops; or off, where ops alone hear. Default: on
    #[schemars(with = "Option<WordOrBoolean>")]
    pub agencies: Option<Text>,
    /// Who is writing, for the foot of each report.
    pub organisation: Option<Text>,
    /// An smtp:// or smtps:// URL. Without it, reports are .eml files in data_dir/outbox.
    pub smtp: Option<Text>,
    /// The name that we greet the mail server with. Default: this machine's
    pub ehlo_name: Option<Text>,
    /// PEM certificates to trust for the mail server, besides the system's.
    pub ca_file: Option<Text>,
    pub from: Option<Text>,
    pub reply_to: Option<Text>,
    /// Incidents that open this close together share one report. Default: 30s
    pub group_wait: Option<Text>,
    /// The least time between two reports on one incident. Default: 5m
    pub min_gap: Option<Text>,
    /// When reminders start for the highest rank; the lowest waits 72 times as long. Default: 20m
    pub first_reminder: Option<Text>,
    /// The most reports to one agency address in 24 hours. Default: 20
    #[schemars(range(min = 1))]
    pub daily_limit: Option<u32>,
    /// When agencies' digests go out, as cron in their own time zone. Default: 0 8 * * MON
    pub digest: Option<Text>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Ops {
    pub emails: Option<OneOrMany<Text>>,
    pub webhooks: Option<Vec<Webhook>>,
    /// When the digest goes out, as cron, or `off`. Default: 0 8 * * *
    pub digest: Option<Text>,
    /// The time zone of the digest's cron expression. Default: UTC
    pub timezone: Option<Text>,
    /// The most reports to one ops address in 24 hours. Default: 300
    #[schemars(range(min = 1))]
    pub daily_limit: Option<u32>,
    /// Fetched every minute while the robot is healthy.
    pub heartbeat: Option<Text>,
}

/// How long files are kept. Without a value, they are never deleted.
#[derive(Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Retention {
    /// The .eml files in data_dir/outbox, such as 30d.
    pub outbox: Option<Text>,
    /// What `run --record` writes, such as 14d.
    pub recordings: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Webhook {
    /// What it is called on the dashboard and in the log.
    pub name: Option<Text>,
    pub url: Text,
    /// Default: json
    pub format: Option<WebhookFormat>,
    /// For Telegram, unless the URL has it.
    pub chat_id: Option<Text>,
    /// For PagerDuty: the integration key.
    pub routing_key: Option<Text>,
    pub headers: Option<BTreeMap<String, Text>>,
    /// Only incidents and outages that affect this many riders.
    pub min_riders: Option<u32>,
    /// Only faults of the `agency`, or of the `operator`, which is us. Default: both
    pub blame: Option<OneOrMany<Text>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Settings {
    /// Between calm polls. Default: 60s
    pub interval: Option<Text>,
    /// Between polls when there is trouble. Default: 15s
    pub escalated_interval: Option<Text>,
    /// Between downloads of a schedule. Default: 1h
    pub schedule_interval: Option<Text>,
    /// For a whole realtime response. Default: 20s
    pub timeout: Option<Text>,
    /// For a whole schedule download. Default: 10m
    pub schedule_timeout: Option<Text>,
    /// The most memory that loading one schedule may take. Default: 384MiB
    pub schedule_memory: Option<Text>,
    /// Trips audited in a calm poll, or `all`. Default: 20
    pub sample: Option<Text>,
    /// Default: 10m
    pub stale_after: Option<Text>,
    /// How long a critical fault must last to open an incident. Default: 90s
    pub open_after: Option<Text>,
    /// How long polls must be clean to close one. Default: 5m
    pub close_after: Option<Text>,
    /// Of checked ids, for unknown-trip and trip-not-running. Default: 5%
    pub trip_threshold: Option<Text>,
    /// Of audited stop updates, for unknown-stop and not-posix-time. Default: 20%
    pub stop_threshold: Option<Text>,
    /// Of entities, for stale-entities. Default: 90%
    pub stale_threshold: Option<Text>,
    /// Of the usual coverage, for low-coverage. Default: 50%
    pub coverage_threshold: Option<Text>,
    /// Of an hour, for unreliable. Default: 20%
    pub unreliable_threshold: Option<Text>,
    /// The fewest trips on which a verdict can rest. Default: 3
    #[schemars(range(min = 1))]
    pub minimum_trips: Option<u32>,
    /// The feed lists only trips that deviate, so it is never empty or low in coverage.
    pub only_deviations: Option<bool>,
    /// Whether predictions are compared with the arrivals that positions show. Default: true
    pub measure_accuracy: Option<bool>,
    /// Rules to turn off, by name or code.
    pub mute: Option<OneOrMany<Text>>,
    /// A rule's severity, by name or code.
    #[schemars(with = "Option<BTreeMap<String, SeverityWord>>")]
    pub severity: Option<BTreeMap<String, Text>>,
    /// What scorecards hold it to: a map such as `uptime: 99.5%`, or `california`. Default: best-practices
    pub targets: Option<Targets>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Targets {
    Named(Text),
    Limits(BTreeMap<String, Text>),
}

/// A [`Text`] for which editors offer the severities.
struct SeverityWord;

impl JsonSchema for SeverityWord {
    fn schema_name() -> Cow<'static, str> {
        "Severity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": RuleSetting::WORDS.map(|(word, _)| word), LOCATED: true })
    }
}

/// A [`Text`] for which editors also accept `true` and `false`.
struct WordOrBoolean;

impl JsonSchema for WordOrBoolean {
    fn schema_name() -> Cow<'static, str> {
        "WordOrBoolean".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "boolean"], LOCATED: true })
    }
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Agency {
    /// Letters, digits, `-`, `_` and `.`.
    pub id: Text,
    pub name: Option<Text>,
    /// How many of your users ride with this agency.
    pub users: Option<u32>,
    /// A partner's incidents rank ten times as high.
    pub partner: Option<bool>,
    /// Each gets one first report, which invites them to subscribe.
    pub contacts: Option<OneOrMany<Text>>,
    /// Have already agreed to reports.
    pub subscribers: Option<OneOrMany<Text>>,
    /// A URL or path, a map with `url`, or a list of those. Likewise the next three.
    pub schedule: Option<OneOrMany<Feed>>,
    pub trip_updates: Option<OneOrMany<Feed>>,
    pub vehicle_positions: Option<OneOrMany<Feed>>,
    pub alerts: Option<OneOrMany<Feed>>,
    /// Of its reports: en or fr. Default: en
    pub language: Option<Text>,
    /// Used where the schedule has none.
    pub timezone: Option<Text>,
    /// The digest that subscribers get until they choose for themselves: weekly (or true), monthly or off.
    #[schemars(with = "Option<WordOrBoolean>")]
    pub digest: Option<Text>,
    /// In place of `mail.agencies`.
    #[schemars(with = "Option<WordOrBoolean>")]
    pub mail: Option<Text>,
    /// The id of the vendor of its realtime feeds, where their hosts do not tell.
    pub vendor: Option<Text>,
    /// Silences that recur.
    pub maintenance: Option<Vec<Maintenance>>,
    #[serde(flatten)]
    pub settings: Settings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Feed {
    Address(Text),
    Detailed(Box<FeedDetails>),
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct FeedDetails {
    /// A URL or a path.
    pub url: Text,
    pub headers: Option<BTreeMap<String, Text>>,
    /// In place of the agency's.
    pub users: Option<u32>,
    /// PEM certificates to trust for this feed, besides the system's.
    pub ca_file: Option<Text>,
    /// How its trip ids differ from the schedule's by design.
    pub rewrite: Option<Rewrite>,
    #[serde(flatten)]
    pub settings: Settings,
}
