//! What is kept of each feed: what was learnt, and its latest outcome.

use std::collections::{BTreeMap, VecDeque};

use jiff::civil::Date;

use super::incident::{Finding, Route};
use super::{Body, Millis};
use crate::model::{self, Blame, Loss, RuleId, Time};
use crate::store::feeds;
use crate::watch::{self, Level};

stored!(RouteBaseline for watch::RouteBaseline { served: f64, on_time: f64, bare: f64, watched_seconds: f64 });
stored!(Baseline for watch::Baseline {
    has_passed: bool,
    most_entities: usize,
    stale_in_service: bool,
    has_foreign_trips: bool,
    is_inherited: bool,
    routes: BTreeMap<String, RouteBaseline>,
    run_hours: f64,
    watched_seconds: f64,
    losses: BTreeMap<Loss, f64>,
});
stored!(UsualErrors for watch::UsualErrors { has_baseline: bool, seen: BTreeMap<RuleId, (Time, Time)> });
stored!(Slump for watch::Slump { since: Time, last_deep_at: Time, runs_seen: f64, confirmed: Option<Loss> });
stored!(DarkRoute for watch::DarkRoute {
    since: Time,
    last_run_at: Time,
    usually_served: f64,
    chance_of_loss: f64,
    most_at_once: usize,
    runs_seen: f64,
    is_confirmed: bool,
});
stored!(Suspicions for watch::Suspicions { slump: Option<Slump>, dark_routes: BTreeMap<String, DarkRoute> });
stored!(Streak for watch::Streak {
    began: Time,
    first_poll: Time,
    last_poll: Time,
    polls: u32,
    counted: Millis,
    watched: Millis,
});
stored!(Spell for watch::Spell { at: Time, length: Millis });
stored!(Count for watch::Count { any: Option<Streak>, theirs: Option<Streak>, spells: VecDeque<Spell> });
stored!(Content for model::Lasting<u64> { value: u64, since: Time });
stored!(Validators for model::Validators { etag: Option<String>, last_modified: Option<String>, address: Option<String> });
stored!(Version for watch::Version {
    hash: String,
    label: Option<String>,
    downloaded_at: Time,
    zone: Option<String>,
    trips: usize,
    first_day: Option<Date>,
    takes_effect: Option<Date>,
    last_day: Option<Date>,
    serves_from: Option<Date>,
    is_followed: bool,
    in_force: bool,
    grace_until: Option<Time>,
    validators: Validators,
});
stored!(#[derive(Default)] UsualAccuracy for watch::UsualAccuracy {
    horizons: Vec<(f64, f64)>,
    on_timetable: f64,
    slots: f64,
    most_runs: usize,
    driven: f64,
    timetabled: f64,
    lateness: f64,
    recent_lateness: f64,
});
stored!(AccuracySlump for watch::AccuracySlump { since: Time, is_confirmed: bool });
stored!(State for watch::SavedState {
    baseline: Baseline,
    errors: UsualErrors,
    suspicions: Suspicions,
    count: Count,
    #[serde(default)]
    accuracy: UsualAccuracy,
    accuracy_slump: Option<AccuracySlump>,
    content: Option<Content>,
    versions: Vec<Version>,
});

impl Body for State {
    const VERSION: u32 = 2;
}

stored!(Strip for feeds::Strip { hour: i64, down_ms: i64, cells: String });
stored!(Fault for feeds::CurrentFault { rule: RuleId, blame: Blame, share: f64, routes: Vec<Route>, incident_since: Option<Time> });
stored!(Status for feeds::FeedStatus {
    polled_at: Time,
    good_until: Time,
    state: model::State,
    status: model::Status,
    level: Level,
    fault: Option<Fault>,
    in_service: Option<bool>,
    age_seconds: Option<i64>,
    response_ms: Option<u64>,
    trips: Option<(usize, usize)>,
    coverage: Option<(usize, usize)>,
    served: Option<(usize, usize)>,
    errors: usize,
    warnings: usize,
    strip: Strip,
});

impl Body for Status {
    const VERSION: u32 = 2;
}

stored!(RouteCoverage for crate::measure::RouteCoverage { route: Route, running: usize, covered: usize });
stored!(Detail for feeds::FeedDetail {
    findings: Vec<Finding>,
    skipped: Vec<(RuleId, String)>,
    routes: Vec<RouteCoverage>,
    delays: Vec<u32>,
    audited: usize,
});

impl Body for Detail {
    const VERSION: u32 = 2;
}
