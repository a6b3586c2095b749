//! Why a feed names trips that have no run on their date.

use foldhash::HashMap;

use super::{PAIRS_SHOWN, who_fixes};
use crate::model::text::lossy;
use crate::model::{Cause, Diagnosis, IdPair, Time};
use crate::resolve::Run;
use crate::schedule::{TripIx, add_days};

/// `runs` are sorted by id; there is at least one.
pub fn diagnose_not_running(runs: &[&Run], now: Time) -> (Cause, Diagnosis) {
    let twins: Vec<_> = runs.iter().map(|run| twin_of(run)).collect();
    let mut idle_days = HashMap::default();
    let mut is_on_an_idle_day = |run: &Run| {
        let day = (run.key.schedule, run.key.date);
        *idle_days.entry(day).or_insert_with(|| run.schedule.calendar.trips_on(run.key.date) == 0)
    };
    let hypotheses = [
        (Cause::WrongDate, runs.iter().filter(|run| is_a_day_off(run, now)).count()),
        (Cause::WrongDay, twins.iter().flatten().count()),
        (Cause::NoService, runs.iter().filter(|run| is_on_an_idle_day(run)).count()),
    ];
    let (cause, explains) = hypotheses
        .into_iter()
        .find(|(_, explains)| explains * 2 > runs.len())
        .unwrap_or((Cause::Unexplained, 0));
    let pair = |(run, twin): (&&Run, &Option<TripIx>)| IdPair {
        realtime: lossy(run.id()).into(),
        schedule: twin.map(|twin| lossy(run.schedule.trip_ids.name(twin)).into()),
    };
    let shown = runs.iter().zip(&twins).filter(|(_, twin)| twin.is_some() == (cause == Cause::WrongDay));
    let id = |run: Option<&&Run>| run.map(|run| lossy(run.id()).into()).unwrap_or_default();
    let diagnosis = Diagnosis {
        explains,
        pairs: shown.take(PAIRS_SHOWN).map(pair).collect(),
        range: (id(runs.first()), id(runs.last())),
        expected: Vec::new(),
        who_fixes: who_fixes(cause).to_owned(),
        setting: None,
    };
    (cause, diagnosis)
}

/// A trip with the same route and the same first and last times, which does run on that date.
fn twin_of(run: &Run) -> Option<TripIx> {
    let (schedule, span) = (run.schedule, run.timetable()?.span()?);
    schedule.trips_starting(run.route(), span.0).find(|trip| {
        schedule.may_run_on(*trip, run.key.date)
            && schedule.timetable(*trip).and_then(|it| it.span()) == Some(span)
    })
}

/// Whether the run would be under way about now if its date were a day earlier or later.
fn is_a_day_off(run: &Run, now: Time) -> bool {
    [-1, 1].into_iter().any(|days| {
        let is_near =
            |(start, end): (i64, i64)| (start - 7200..end + 7200).contains(&(now.unix() - days * 86_400));
        run.schedule.may_run_on(run.key.trip, add_days(run.key.date, days)) && run.span.is_some_and(is_near)
    })
}
