//! Predictions that are valid, fresh and matched, and still send riders wrong.

use super::*;
use crate::measure::whole_hours;
use crate::model::WrongPrediction;
use crate::model::text::percent;
use crate::rules::{Accuracy, Collapsed};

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

pub static INACCURATE: Rule = Rule {
    name: "inaccurate",
    fault: "the predictions have stopped matching the arrivals",
    about: "For half an hour, on at least five runs, the feed's accuracy is under half of what is usual for it; or its \
            times are too late, and in the last three minutes it is under a third. Arrivals are taken from the vehicle \
            positions. The cause is `late` or `early` (the predicted times are), `whole-hours`, `timetable` or `erratic`. \
            A feed that was always poor does not fail, nor does one whose vehicles are running unusually, as in snow.",
    fix: "Look at what changed in the system that makes the predictions, at its clock and the vehicles', and at \
          whether each position bears the time at which it was taken.",
    rests_on_schedule: Dependence::Wholly,
    needs_history: true,
    follows: &[&OUT_BY_HOURS, &TIMETABLE_ONLY],
    checks: &[Check::Poll(|context| match context.accuracy {
        Accuracy::Usual => Verdict::Pass,
        Accuracy::Collapsed(collapsed) if context.observation.is_some() && !context.out_of_service() => {
            about_collapse(collapsed).into()
        }
        _ => Verdict::Undecided,
    })],
    ..CRITICAL
};

fn about_collapse(collapsed: &Collapsed) -> Finding {
    let Collapsed { collapse, cause, wrong_runs, runs } = collapsed;
    let (score, usual) = (percent(collapse.score), percent(collapse.usual_score));
    let message = format!(
        "accuracy has fallen to {score} from the usual {usual} ({cause}); {wrong_runs} of {runs} runs are affected"
    );
    let example = |it: &WrongPrediction| {
        format!(
            "trip {} at {}: predicted at {} for {}, came at {}",
            it.trip_id, it.stop, it.said_at, it.predicted, it.came_at
        )
    };

    Finding {
        count: *wrong_runs,
        of: *runs,
        cause: Some(*cause),
        share: (1.0 - collapse.score / collapse.usual_score).max(0.0),
        examples: collapse.examples.iter().map(example).collect(),
        collapse: Some(collapse.clone()),
        ..INACCURATE.finding(message)
    }
}
