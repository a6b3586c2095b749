//! Turning one feed's outcomes into history. An outcome holds until the next poll; a fault that turns out to
//! have begun earlier takes that time back from what it was first counted as.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::Judged;
use super::shown::Shown;
use crate::measure::{Breakdown, Figures, Totals};
use crate::model::{Agency, Fault, Feed, Redactor, RouteRef, State, Time, fingerprint};
use crate::rules::Rule;

const POLLS_PER_WRITE: u32 = 10;
/// The figures by route and by rule are many rows, so they are written less often.
const BREAKDOWN_EVERY: Duration = Duration::from_hours(1);
const POLLS_PER_BREAKDOWN: u32 = 100;
/// No fault is found later than this after it began.
const OPEN_TO_AMENDMENT: Duration = Duration::from_hours(3);

pub struct HistoryLog {
    /// The agency's feeds of this kind, this one included.
    feeds_of_kind: i64,
    /// For how long each poll's own figures are kept: long enough for a freeze to show.
    polls_kept_for: Duration,
    open_after: Duration,
    latest: Option<(State, Box<Shown>)>,
    stretches: VecDeque<Stretch>,
    /// Without secrets, by the id that the schedule gives.
    routes: HashMap<String, Arc<RouteRef>>,
    new: NewHistory,
    polls_since_write: u32,
    polls_since_breakdown: u32,
    /// Spreads feeds over the hour, so that they do not all write at once.
    first_breakdown_after: Duration,
    breakdown_due_at: Option<Time>,
}

/// Unbroken time in one state.
#[derive(Clone)]
struct Stretch {
    from: Time,
    until: Time,
    state: State,
    /// Absent once its figures are settled.
    shown: Option<Box<Shown>>,
}

/// What is to be added to a feed's history.
pub struct NewHistory {
    pub zone: TimeZone,
    /// By the start of each.
    pub buckets: BTreeMap<Time, Totals>,
    pub days: BTreeMap<Date, Box<Figures>>,
    pub breakdowns: BTreeMap<Date, Breakdown>,
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

fn bucket_of(time: Time) -> Time {
    Time::from_unix(time.unix() / Totals::BUCKET_SECONDS * Totals::BUCKET_SECONDS)
}

impl NewHistory {
    pub fn in_zone(zone: TimeZone) -> Self {
        Self { zone, buckets: BTreeMap::new(), days: BTreeMap::new(), breakdowns: BTreeMap::new() }
    }

    pub fn add(&mut self, at: Time, figures: Figures) {
        *self.buckets.entry(bucket_of(at)).or_default() += figures.totals;
        **self.days.entry(at.date_in(&self.zone)).or_default() += figures;
    }
}

impl HistoryLog {
    pub fn new(agency: &Agency, feed: &Feed) -> Self {
        let settings = &feed.settings;
        Self {
            feeds_of_kind: agency.feeds.iter().filter(|it| it.kind == feed.kind).count().max(1) as i64,
            polls_kept_for: settings.stale_after + settings.open_after + settings.interval * 2,
            open_after: settings.open_after,
            latest: None,
            stretches: VecDeque::new(),
            routes: HashMap::new(),
            new: NewHistory::in_zone(TimeZone::UTC),
            polls_since_write: 0,
            polls_since_breakdown: 0,
            first_breakdown_after: Duration::from_secs(fingerprint(&feed.id) % BREAKDOWN_EVERY.as_secs()),
            breakdown_due_at: None,
        }
    }

    /// Returns the time that this poll has added to each state.
    pub fn enter(&mut self, judged: &mut Judged, secrets: &Redactor) -> Totals {
        let (from, now) = (judged.at - judged.lasted, judged.at);
        if let Some(zone) = &judged.zone {
            self.new.zone = zone.clone();
        }
        let mut added = Totals::default();
        if let Some((state, shown)) = self.latest.take()
            && from < now
        {
            let stretch = Stretch { from, until: now, state, shown: Some(shown) };
            added += self.count(&stretch, 1);
            self.stretches.push_back(stretch);
        }
        let shown = Shown::of(judged, |route| match self.routes.get(&route.id) {
            Some(kept) => Arc::clone(kept),
            None => Arc::clone(self.routes.entry(route.id.clone()).or_insert(route.cleaned(secrets).into())),
        });
        if let Some(fault) = &judged.outcome.fault {
            added += self.amend(fault, judged.outcome.state, &shown);
        }
        if judged.outcome.state == State::OutOfService {
            added += self.excuse_end_of_service(now);
        }
        self.settle_the_old(now);
        self.new.add(now, Figures { totals: Totals { polls: 1, ..Totals::default() }, ..Figures::default() });
        self.polls_since_write += 1;
        self.polls_since_breakdown += 1;
        self.latest = Some((judged.outcome.state, Box::new(shown)));
        // The first poll shows the state, though no time has passed in it yet.
        added += Totals::time_in(judged.outcome.state, 1);
        added
    }

    /// Adds a stretch to history, or with a `sign` of -1 takes it out. Returns the change to its state's time.
    fn count(&mut self, stretch: &Stretch, sign: i64) -> Totals {
        let is_about_the_agency = !matches!(stretch.state, State::Ours | State::Unconfirmed);
        let mut from = stretch.from;
        while from < stretch.until {
            let end = stretch.until.min(Time::from_unix(bucket_of(from).unix() + Totals::BUCKET_SECONDS));
            let length = millis(end.since(from)) * sign;
            let mut figures = Figures {
                totals: Totals::time_in(stretch.state, length),
                portion_ms: length / self.feeds_of_kind,
                ..Figures::default()
            };
            if let Some(shown) = &stretch.shown
                && is_about_the_agency
            {
                shown.add_to(&mut figures, length);
                let date = from.date_in(&self.new.zone);
                shown.add_to_breakdown(self.new.breakdowns.entry(date).or_default(), length);
            }
            self.new.add(from, figures);
            from = end;
        }
        Totals::time_in(stretch.state, millis(stretch.until.since(stretch.from)) * sign)
    }

    /// Gives the time since a fault began to `state`, where it had been given to another in ignorance.
    fn amend(&mut self, fault: &Fault, state: State, latest: &Shown) -> Totals {
        let was_mistaken = |earlier: State| match state {
            State::Down => matches!(earlier, State::Up | State::Unconfirmed | State::Unknown),
            State::Ours => matches!(earlier, State::Down | State::Unconfirmed),
            _ => false,
        };
        let is_standstill = Rule::has(&fault.finding.rule, |rule| {
            rule.explains.iter().any(|loss| loss.reason().is_standstill())
        });
        let mut moved = Totals::default();
        for mut stretch in std::mem::take(&mut self.stretches) {
            if stretch.until > fault.began && was_mistaken(stretch.state) {
                if stretch.from < fault.began {
                    self.stretches.push_back(Stretch { until: fault.began, ..stretch.clone() });
                    stretch.from = fault.began;
                }
                moved += self.count(&stretch, -1);
                stretch.state = state;
                if let Some(shown) = &mut stretch.shown
                    && is_standstill
                {
                    shown.learn_of_standstill(latest);
                }
                moved += self.count(&stretch, 1);
            }
            self.stretches.push_back(stretch);
        }
        moved
    }

    /// That service has stopped, as for a strike, may be read in one feed a poll or two after another went quiet.
    fn excuse_end_of_service(&mut self, now: Time) -> Totals {
        let mut moved = Totals::default();
        let first = self.stretches.iter().rposition(|it| it.state != State::Down).map_or(0, |at| at + 1);
        if self.stretches.get(first).is_some_and(|it| now.since(it.from) < self.open_after) {
            for down in self.stretches.split_off(first) {
                let idle = Stretch { state: State::OutOfService, shown: None, ..down };
                moved += self.count(&down, -1);
                moved += self.count(&idle, 1);
                self.stretches.push_back(idle);
            }
        }
        moved
    }

    /// Of older polls only the state is kept. Unconfirmed time has yet to be counted, so its first poll stands for it.
    fn settle_the_old(&mut self, now: Time) {
        self.stretches.retain(|stretch| stretch.until <= now && now.since(stretch.until) < OPEN_TO_AMENDMENT);
        let mut at = 0;
        while self.stretches.get(at).is_some_and(|stretch| now.since(stretch.until) > self.polls_kept_for) {
            let Stretch { from, until, state, .. } = self.stretches[at];
            if state != State::Unconfirmed {
                self.stretches[at].shown = None;
            }
            if at > 0 && self.stretches[at - 1].until == from && self.stretches[at - 1].state == state {
                self.stretches[at - 1].until = until;
                self.stretches.remove(at);
            } else {
                at += 1;
            }
        }
    }

    pub fn take_if_due(&mut self, now: Time) -> Option<NewHistory> {
        let due_at = *self.breakdown_due_at.get_or_insert(now + self.first_breakdown_after);
        let has_clock_gone_back = due_at > now + BREAKDOWN_EVERY;
        if due_at <= now || has_clock_gone_back {
            self.breakdown_due_at = Some(now + BREAKDOWN_EVERY);
            return Some(self.take_all());
        } else if self.polls_since_breakdown >= POLLS_PER_BREAKDOWN {
            return Some(self.take_all());
        }
        (self.polls_since_write >= POLLS_PER_WRITE || self.new.buckets.len() > 1).then(|| self.take_figures())
    }

    fn take_figures(&mut self) -> NewHistory {
        self.polls_since_write = 0;
        NewHistory {
            buckets: std::mem::take(&mut self.new.buckets),
            days: std::mem::take(&mut self.new.days),
            ..NewHistory::in_zone(self.new.zone.clone())
        }
    }

    pub fn take_all(&mut self) -> NewHistory {
        self.polls_since_breakdown = 0;
        // A new schedule may have other routes, or other names for them.
        self.routes.clear();
        NewHistory { breakdowns: std::mem::take(&mut self.new.breakdowns), ..self.take_figures() }
    }
}
