//! The schedule: whether we have one, whether it covers today, and whether all of it could be read.

use std::time::Duration;

use jiff::civil::Date;

use super::*;
use crate::model::text::{counted, percent, span};
use crate::model::{Failure, FailureKind, Feed, Redactor, Time};
use crate::schedule::{Schedule, Table, add_days};

pub struct ScheduleContext<'a> {
    pub feed: &'a Feed,
    pub now: Time,
    pub state: ScheduleState<'a>,
    /// The latest download's failure, and since when downloads have failed.
    pub failure: Option<(&'a Failure, Time)>,
    /// The last date that any stored version covers.
    pub last_day: Option<Date>,
    /// When the published version takes effect, if it has not yet.
    pub upcoming: Option<Date>,
    /// How many of today's trip ids that version lacks, and how many there are.
    pub ids_lost: Option<(usize, usize)>,
    pub published_covers_today: bool,
    pub clock_in_doubt: bool,
    pub one_off: bool,
    pub secrets: &'a Redactor,
}

#[derive(Clone, Copy)]
pub enum ScheduleState<'a> {
    Loading,
    Missing,
    InForce(&'a Schedule),
}

impl<'a> ScheduleState<'a> {
    pub fn in_force(self) -> Option<&'a Schedule> {
        match self {
            Self::InForce(schedule) => Some(schedule),
            _ => None,
        }
    }
}

/// Judges the schedule in force, if there is one; `None` passes.
fn of_loaded(context: &ScheduleContext, check: impl Fn(&Schedule) -> Option<Finding>) -> Verdict {
    context
        .state
        .in_force()
        .map_or(Verdict::Undecided, |schedule| check(schedule).map_or(Verdict::Pass, Verdict::from))
}

/// Judges today against the first and last dates of the schedule in force.
fn of_dates(
    context: &ScheduleContext,
    check: impl Fn(&Schedule, Date, (Date, Date)) -> Option<Finding>,
) -> Verdict {
    match context.state.in_force() {
        Some(_) if context.clock_in_doubt => Verdict::Skipped("our own clock is in doubt"),
        Some(schedule) if !schedule.has_calendar() => {
            Verdict::Skipped("the schedule's calendar is missing or partly unreadable")
        }
        _ => of_loaded(context, |schedule| {
            check(schedule, schedule.today(context.now), schedule.calendar.span()?)
        }),
    }
}

pub static SCHEDULE_UNAVAILABLE: Rule = Rule {
    name: "schedule-unavailable",
    fault: "the schedule cannot be downloaded or read",
    about: "Critical when there is no usable copy, or after a day of failed downloads; until then a warning, and the \
            last good copy stays in use. Blame falls as it does for a realtime feed.",
    in_short: Some(
        "The schedule could not be downloaded or read. Without it, apps have no trips to attach \
        realtime to.",
    ),
    fix: "Publish a GTFS zip at a permanent address that needs no browser.",
    spares_realtime: true,
    checks: &[Check::Schedule(|context| {
        let Some((failure, since)) = context.failure.filter(|(it, _)| it.kind != FailureKind::Withheld)
        else {
            return of_loaded(context, |_| None);
        };
        let mut finding = super::fetching::failed_fetch(&SCHEDULE_UNAVAILABLE, failure);
        let failing_for = context.now.since(since);
        let has_copy = !matches!(context.state, ScheduleState::Missing);
        if has_copy {
            finding.message +=
                &format!("; downloads have failed for {}, and an older copy is in use", span(failing_for));
        }
        if (has_copy && failing_for < Duration::from_hours(24))
            || (context.one_off && failure.kind == FailureKind::RateLimited)
        {
            finding.severity = Severity::Warning;
        }
        finding.into()
    })],
    ..CRITICAL
};

pub static SCHEDULE_EXPIRED: Rule = Rule {
    name: "schedule-expired",
    fault: "the schedule has run out",
    about: "The calendar ended before today, and no stored version covers today. Apps show no trips at all. Ids are \
            still counted, but this is the root cause. A feed_end_date that lies ahead means a break in service instead.",
    fix: "Publish the current schedule.",
    rests_on_schedule: Dependence::Wholly,
    follows: &[&SCHEDULE_WITHOUT_SERVICE],
    checks: &[Check::Schedule(|context| {
        of_dates(context, |schedule, today, (_, last)| {
            let finding = || SCHEDULE_EXPIRED.finding(format!("the schedule's last day was {last}"));
            (today > last && !schedule.covers(context.now)).then(|| Finding {
                examples: vec![last.to_string()],
                date: Some(last),
                ..finding()
            })
        })
    })],
    ..CRITICAL
};

pub static SCHEDULE_NOT_STARTED: Rule = Rule {
    name: "schedule-not-started",
    fault: "the schedule only starts later",
    about: "The calendar begins after today, and no stored version covers today. Apps show no trips until then.",
    fix: "Publish one dataset that holds both the current and the coming service.",
    rests_on_schedule: Dependence::Wholly,
    follows: &[&SCHEDULE_WITHOUT_SERVICE],
    checks: &[Check::Schedule(|context| {
        of_dates(context, |schedule, today, (first, _)| {
            let finding = || SCHEDULE_NOT_STARTED.finding(format!("the schedule's first day is {first}"));
            (today < first && !schedule.covers(context.now)).then(|| Finding {
                examples: vec![first.to_string()],
                date: Some(first),
                ..finding()
            })
        })
    })],
    ..CRITICAL
};

pub static SCHEDULE_WITHOUT_SERVICE: Rule = Rule {
    name: "schedule-without-service",
    fault: "the calendar has no day for the trip to run on",
    about: "A calendar file is there, but no trip runs on any day; or calendar.txt has no rows, most trips have no day, \
            and nothing runs in the coming week. A failed export leaves it so. Apps show no trips at all.",
    fix: "Export the schedule again, with its calendar.",
    rests_on_schedule: Dependence::Wholly,
    checks: &[Check::Schedule(|context| {
        of_loaded(context, |schedule| {
            let [weekly, dated] = [Table::Calendar, Table::CalendarDates].map(|table| schedule.table(table));
            if !(weekly.is_present || dated.is_present) || weekly.unreadable + dated.unreadable > 0 {
                return None;
            }
            let (idle, all) = (schedule.calendar.trips_without_days(), schedule.trip_ids.len());
            let today = schedule.today(context.now);
            let has_lost_its_weeks = weekly.is_present
                && weekly.rows == 0
                && idle * 2 > all
                && (0..7).all(|days| schedule.calendar.trips_on(add_days(today, days)) == 0);
            (idle == all || has_lost_its_weeks)
                .then(|| SCHEDULE_WITHOUT_SERVICE.counted(&context.feed.settings, idle, all, "trips", []))
        })
    })],
    ..CRITICAL
};

pub static SCHEDULE_EXPIRING: Rule = Rule {
    name: "schedule-expiring",
    fault: "the schedule is about to run out",
    about: "No stored version reaches 7 days ahead. Apps need some days to take in a new schedule.",
    fix: "Publish the next schedule now.",
    follows: &[&SCHEDULE_EXPIRED, &SCHEDULE_NOT_STARTED],
    checks: &[Check::Schedule(|context| {
        of_dates(context, |_, today, (_, own_last)| {
            let last = context.last_day.unwrap_or(own_last);
            let finding = || SCHEDULE_EXPIRING.finding(format!("the schedule's last day is {last}"));
            (today..add_days(today, 7)).contains(&last).then(|| Finding {
                examples: vec![last.to_string()],
                date: Some(last),
                ..finding()
            })
        })
    })],
    ..WARNING
};

pub static SCHEDULE_NOT_CURRENT: Rule = Rule {
    name: "schedule-not-current",
    fault: "the published schedule does not cover today",
    about: "The file has been replaced by one that starts later, or has ended. We go on with our older copy, but an app that \
            downloads it now shows no service.",
    fix: "Publish one dataset that holds both the current and the coming service.",
    follows: &[&SCHEDULE_EXPIRED, &SCHEDULE_NOT_STARTED],
    checks: &[Check::Schedule(|context| {
        of_loaded(context, |_| {
            let when =
                context.upcoming.map_or("has ended".to_owned(), |date| format!("only starts on {date}"));
            let message = format!("the published schedule {when}; an older copy is in use");
            (!context.published_covers_today).then(|| SCHEDULE_NOT_CURRENT.finding(message))
        })
    })],
    ..WARNING
};

pub static SCHEDULE_IDS_CHANGING: Rule = Rule {
    name: "schedule-ids-changing",
    fault: "trip ids are about to change",
    about: "A schedule that is published but not yet in force lacks 5% or more of today's trip ids. Subscribers are \
            told once, with the date.",
    fix: "Make sure that the realtime system loads the new schedule on that date.",
    checks: &[Check::Schedule(|context| {
        of_loaded(context, |_| {
            let (date, (lost, of)) = context.upcoming.zip(context.ids_lost)?;
            let part = share(lost, of).filter(|part| *part >= context.feed.settings.trip_threshold)?;
            let message = format!("{} of today's trip ids will stop matching on {date}", percent(part));
            Some(Finding { count: lost, of, share: part, ..SCHEDULE_IDS_CHANGING.finding(message) })
        })
    })],
    ..WARNING
};

pub static SCHEDULE_INCOMPLETE: Rule = Rule {
    name: "schedule-incomplete",
    fault: "the schedule lacks a required file",
    about: "A required file is missing or empty, or most trips have no stop times. Trip ids are still matched; the \
            rules that need the rest are skipped.",
    in_short: Some(
        "A required file is missing or empty, or most trips have no stop times. Apps cannot show \
        such trips.",
    ),
    fix: "Export the whole dataset.",
    follows: &[&SCHEDULE_WITHOUT_SERVICE],
    checks: &[Check::Schedule(|context| {
        of_loaded(context, |schedule| {
            // A file that is there but unreadable is the next rule's business.
            let absent = |table: &Table| schedule.table(*table).rows + schedule.table(*table).unreadable == 0;
            let required = [Table::Agency, Table::Routes, Table::Stops, Table::StopTimes];
            // Flex trips serve areas.
            let needs_stops = || schedule.trips().any(|(trip, _)| !schedule.runs_on_booking(trip));
            let lacking =
                required.into_iter().filter(absent).filter(|table| *table != Table::Stops || needs_stops());
            let mut gaps: Vec<_> = lacking.map(|table| format!("no rows of {table}")).collect();
            if [Table::Calendar, Table::CalendarDates].iter().all(absent) {
                gaps.push("no rows of calendar.txt or calendar_dates.txt".to_owned());
            }
            let untimed = schedule.trip_ids.len() - schedule.trips_with_times();
            if schedule.table(Table::StopTimes).is_whole() && untimed > schedule.trips_with_times() {
                gaps.push(format!("{} without stop times", counted(untimed, "trip")));
            }
            let finding = || SCHEDULE_INCOMPLETE.finding(format!("the schedule has {}", gaps.join(", ")));
            (!gaps.is_empty()).then(|| Finding { count: gaps.len(), of: required.len() + 1, ..finding() })
        })
    })],
    ..ERROR
};

pub static SCHEDULE_UNREADABLE_ROWS: Rule = Rule {
    name: "schedule-unreadable-rows",
    fault: "the row cannot be read",
    about: "A row, or a file's header, is malformed. Only that row or file is lost, and rules that its absence could \
            mislead are skipped.",
    in_short: Some("Some rows cannot be read. Apps lose those rows, and some refuse the whole file."),
    fix: "Correct the lines named.",
    checks: &[Check::Schedule(|context| {
        of_loaded(context, |schedule| {
            let reports = Table::ALL.map(|(table, _)| schedule.table(table));
            let count: usize = reports.iter().map(|report| report.unreadable).sum();
            let of: usize = reports.iter().map(|report| report.rows.max(report.unreadable)).sum();
            // One from each file before a second from any.
            let problems = (0..context.feed.settings.examples)
                .flat_map(|nth| reports.iter().filter_map(move |it| it.problems.get(nth).cloned()));
            (count > 0).then(|| {
                SCHEDULE_UNREADABLE_ROWS.counted(&context.feed.settings, count, of, "rows", problems)
            })
        })
    })],
    ..ERROR
};

pub static SCHEDULE_IRREGULAR: Rule = Rule {
    name: "schedule-irregular",
    fault: "the schedule has a flaw that we work round",
    about: "The files are in a subfolder, or trips.txt repeats an id. Stricter consumers refuse such a schedule.",
    fix: "Put the files at the root of the zip, and give each trip one row.",
    checks: &[Check::Schedule(|context| {
        of_loaded(context, |schedule| {
            (!schedule.notes.is_empty()).then(|| SCHEDULE_IRREGULAR.finding(schedule.notes.join("; ")))
        })
    })],
    ..WARNING
};
