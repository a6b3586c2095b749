//! Turning one feed's outcomes into history. An outcome holds until the next poll; a fault that turns out to
//! have begun earlier takes that time back from what it was first counted as.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::measure::Totals;
use crate::model::{FeedId, Redactor, RuleId, State, Time};
use crate::store::{Bucket, DayFigures, FINE, FeedNumber};
use crate::watch::{Judged, RouteService};

const POLLS_PER_WRITE: u32 = 10;
/// The figures by route and by rule are many rows, so they are written less often.
const DAYS_WRITTEN_EVERY: Duration = Duration::from_hours(1);
/// No fault is found later than this after it began.
const OPEN_TO_AMENDMENT: Duration = Duration::from_hours(3);
/// A stamp from years ago must not overflow the sums.
const OLDEST_AGE_SECONDS: i64 = 7 * 86_400;

pub(super) struct HistoryLog {
    feed: FeedNumber,
    zone: TimeZone,
    latest: Option<Holding>,
    stretches: VecDeque<Stretch>,
    buckets: BTreeMap<Time, Totals>,
    polls: u32,
    days: BTreeMap<Date, DayFigures>,
    days_due_at: Option<Time>,
}

/// What the latest poll showed.
struct Holding {
    state: State,
    /// For one millisecond.
    figures: Totals,
    routes: Vec<RouteService>,
    /// Each with whether its finding was critical.
    rules: Vec<(RuleId, bool)>,
}

/// Unbroken time in one state.
struct Stretch {
    from: Time,
    until: Time,
    state: State,
    /// The figures of unconfirmed time, which count only once it is confirmed.
    withheld: Option<Box<Totals>>,
}

/// History that the store has yet to hear.
pub(super) struct UnwrittenHistory {
    pub feed: FeedNumber,
    pub zone: TimeZone,
    pub buckets: Vec<Bucket>,
    pub days: BTreeMap<Date, DayFigures>,
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

fn bucket_of(time: Time) -> Time {
    Time::from_unix(time.unix() / FINE * FINE)
}

impl Holding {
    fn of(judged: &mut Judged) -> Self {
        let judgement = &judged.judgement;
        let mut figures = Totals::default();
        if let Some(took) = judged.took
            && judgement.has_snapshot
        {
            figures.answered_ms = 1;
            figures.response_weighted = millis(took);
        }
        if judged.outcome.state != State::OutOfService {
            if let Some(age) = judgement.age_seconds {
                figures.aged_ms = 1;
                figures.age_weighted = age.min(OLDEST_AGE_SECONDS);
            }
            if let Some(trips) = &judgement.trips {
                figures.checked_ms = trips.checked as i64;
                figures.matched_ms = trips.checked.saturating_sub(trips.unknown) as i64;
            }
            if let Some(coverage) = &judgement.coverage {
                figures.running_ms = coverage.running as i64;
                figures.covered_ms = coverage.covered as i64;
            }
            if let Some(served) = &judgement.served {
                figures.expected_ms = served.expected as i64;
                figures.served_ms = served.served as i64;
            }
        }
        Self {
            state: judged.outcome.state,
            figures,
            routes: std::mem::take(&mut judged.routes),
            rules: judgement.findings.iter().map(|it| (it.rule.clone(), it.is_critical())).collect(),
        }
    }
}

impl HistoryLog {
    pub fn new(feed: &FeedId) -> Self {
        Self {
            feed: FeedNumber::of(feed),
            zone: TimeZone::UTC,
            latest: None,
            stretches: VecDeque::new(),
            buckets: BTreeMap::new(),
            polls: 0,
            days: BTreeMap::new(),
            days_due_at: None,
        }
    }

    /// Returns the time that this poll has added to each state.
    pub fn enter(&mut self, judged: &mut Judged, secrets: &Redactor) -> Totals {
        let (from, now) = (judged.at - judged.lasted, judged.at);
        if let Some(zone) = &judged.zone {
            self.zone = zone.clone();
        }
        let mut added = Totals::default();
        if let Some(held) = self.latest.take()
            && from < now
        {
            added += Totals::time_in(held.state, millis(judged.lasted));
            self.hold(&held, from, now, secrets);
        }
        if let Some(fault) = &judged.outcome.fault {
            added += self.amend(fault.began, judged.outcome.state);
        }
        self.stretches.retain(|stretch| stretch.until <= now && now.since(stretch.until) < OPEN_TO_AMENDMENT);
        self.buckets.entry(bucket_of(now)).or_default().polls += 1;
        self.polls += 1;
        self.latest = Some(Holding::of(judged));
        // The first poll shows the state, though no time has passed in it yet.
        added += Totals::time_in(judged.outcome.state, 1);
        added
    }

    fn hold(&mut self, held: &Holding, from: Time, until: Time, secrets: &Redactor) {
        let length = millis(until.since(from));
        let mut per_millisecond = Totals::time_in(held.state, 1);
        if !matches!(held.state, State::Ours | State::Unconfirmed) {
            per_millisecond += held.figures;
        }
        self.spread(per_millisecond, from, until);
        if !self.stretches.back().is_some_and(|last| last.state == held.state && last.until == from) {
            self.stretches.push_back(Stretch { from, until, state: held.state, withheld: None });
        }
        if let Some(stretch) = self.stretches.back_mut() {
            stretch.until = until;
            if held.state == State::Unconfirmed {
                **stretch.withheld.get_or_insert_default() += held.figures.held_for(length);
            }
        }
        if !matches!(held.state, State::Up | State::Down) {
            return;
        }
        let day = self.days.entry(from.date_in(&self.zone)).or_default();
        for route in &held.routes {
            let time = match day.routes.get_mut(&route.id) {
                Some(time) => time,
                None => day.routes.entry(secrets.clean(&route.id, 200)).or_default(),
            };
            time.expected_ms += route.expected as i64 * length;
            time.served_ms += route.served as i64 * length;
        }
        for (rule, is_critical) in &held.rules {
            let time = day.rules.entry(rule.clone()).or_default();
            time.found_ms += length;
            time.critical_ms += i64::from(*is_critical) * length;
        }
    }

    fn spread(&mut self, per_millisecond: Totals, mut from: Time, until: Time) {
        while from < until {
            let end = until.min(bucket_of(from) + Duration::from_secs(FINE.unsigned_abs()));
            *self.buckets.entry(bucket_of(from)).or_default() +=
                per_millisecond.held_for(millis(end.since(from)));
            from = end;
        }
    }

    /// Gives the time since a fault `began` to `state`, where it had been given to another in ignorance.
    fn amend(&mut self, began: Time, state: State) -> Totals {
        let was_mistaken = |earlier: State| match state {
            State::Down => matches!(earlier, State::Up | State::Unconfirmed | State::Unknown),
            State::Ours => matches!(earlier, State::Down | State::Unconfirmed),
            _ => false,
        };
        let mut moved = Totals::default();
        for mut stretch in std::mem::take(&mut self.stretches) {
            if stretch.until > began && was_mistaken(stretch.state) {
                if stretch.from < began {
                    self.stretches.push_back(Stretch { until: began, withheld: None, ..stretch });
                    stretch.from = began;
                }
                let mut change = Totals::time_in(state, 1);
                change += Totals::time_in(stretch.state, -1);
                self.spread(change, stretch.from, stretch.until);
                moved += change.held_for(millis(stretch.until.since(stretch.from)));
                if let Some(withheld) = stretch.withheld.take()
                    && state == State::Down
                {
                    *self.buckets.entry(bucket_of(stretch.from)).or_default() += *withheld;
                }
                stretch.state = state;
            }
            self.stretches.push_back(stretch);
        }
        moved
    }

    pub fn take_if_due(&mut self, now: Time) -> Option<UnwrittenHistory> {
        // Feeds are spread over the hour, and each has its first figures within it.
        let first_due =
            || now + Duration::from_secs(self.feed.0.unsigned_abs() % DAYS_WRITTEN_EVERY.as_secs());
        let due_at = *self.days_due_at.get_or_insert_with(first_due);
        if due_at <= now || due_at > now + DAYS_WRITTEN_EVERY {
            self.days_due_at = Some(now + DAYS_WRITTEN_EVERY);
            return Some(self.take_all());
        }
        (self.polls >= POLLS_PER_WRITE || self.buckets.len() > 1).then(|| self.take_buckets())
    }

    fn take_buckets(&mut self) -> UnwrittenHistory {
        self.polls = 0;
        let buckets =
            std::mem::take(&mut self.buckets).into_iter().map(|(start, totals)| Bucket { start, totals });
        UnwrittenHistory {
            feed: self.feed,
            zone: self.zone.clone(),
            buckets: buckets.collect(),
            days: BTreeMap::new(),
        }
    }

    pub fn take_all(&mut self) -> UnwrittenHistory {
        UnwrittenHistory { days: std::mem::take(&mut self.days), ..self.take_buckets() }
    }
}
