//! Predictions that are valid, fresh and matched, and still send riders wrong.

use super::*;
use crate::measure::whole_hours;

pub static OUT_BY_HOURS: Rule = Rule {
    name: "out-by-hours",
    fault: "the predictions are out by whole hours",
    about: "A trip is predicted whole hours early, give or take ordinary lateness. Whole hours late counts only when \
            three or more runs suddenly are, they are most of all or of the very late ones, and the positions do not show \
            vehicles overdue.",
    fix: "Check the time zone and daylight saving of the system that makes the predictions.",
    explains: &[Loss::WholeHours],
    rests_on_schedule: Dependence::Wholly,
    checks: &[Check::Update(|context, trip| {
        let hours = whole_hours(trip.lateness(context.now())?).filter(|hours| (-14..0).contains(hours))?;
        (!trip.relationship.is_cancelled()).then(|| format!("{} h early", -hours))
    })],
    ..ERROR
};

pub static CANCELLED_BUT_RUNNING: Rule = Rule {
    name: "cancelled-but-running",
    fault: "cancelled, while its vehicle moves along it",
    about: "The trip updates cancel a run whose vehicle is advancing on its path. Riders are told that it will not come.",
    fix: "Lift the cancellation when the vehicle signs in to the trip.",
    explains: &[Loss::WronglyCancelled],
    needs_history: true,
    needs: &[Need::Timetable, Need::PreviousPoll],
    checks: &[Check::Snapshot(Scope::Trips, |context| CANCELLED_BUT_RUNNING.over_lost_runs(context))],
    ..ERROR
};

pub static TIMETABLE_ONLY: Rule = Rule {
    name: "timetable-only",
    fault: "the predictions only repeat the timetable",
    about: "At least the minimum of runs are on time to the second at each coming stop, on routes where that hardly \
            ever happens. Apps show timetable times as if they were live.",
    fix: "Restore the link to vehicle tracking. While it is down, leave untracked trips out of the feed.",
    explains: &[Loss::Timetable],
    needs_history: true,
    needs: &[Need::Timetable, Need::PreviousPoll],
    checks: &[Check::Snapshot(Scope::Trips, |context| TIMETABLE_ONLY.over_lost_runs(context))],
    ..WARNING
};
