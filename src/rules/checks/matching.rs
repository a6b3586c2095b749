//! Whether the feed's trips are the schedule's, and whether the schedule's running trips are in the feed.

use super::*;
use crate::diagnose::{Conclusion, OtherVersion, diagnose_not_running};
use crate::model::Cause;
use crate::realtime::Relationship;
use crate::resolve::{Footing, Resolution, Run};
use crate::rules::engine::StopMatch;
use crate::schedule::{Table, add_days, parse_date};

fn id_of(mention: &&Mention) -> String {
    lossy(mention.trip_id().unwrap_or_default()).into_owned()
}

/// A finding about some trip ids, of which `costly` lose riders their realtime.
fn about_ids(rule: &Rule, context: &SnapshotContext, all: &[&Mention], costly: &[&Mention]) -> Finding {
    let shown = if costly.is_empty() { all } else { costly };
    Finding {
        share: share(costly.len(), context.checked_ids()).unwrap_or(0.0),
        routes: routes_hit(context, shown),
        ids: all.iter().map(id_of).collect(),
        ..rule.counted(
            context.settings(),
            all.len(),
            context.checked_ids(),
            "trip ids",
            shown.iter().map(id_of),
        )
    }
}

/// Critical when `harmful` ids reach the minimum, and `trip_threshold` of `checked` ones.
fn grade(context: &SnapshotContext, finding: Finding, harmful: usize, checked: usize) -> Verdict {
    // Below the minimum, a few odd ids must not hold a small agency's incident open for ever.
    let measure = if harmful < context.minimum() { 0.0 } else { share(harmful, checked).unwrap_or(0.0) };
    Verdict::graded(
        finding,
        measure,
        context.settings().trip_threshold,
        harmful >= context.minimum(),
        Severity::Error,
    )
}

fn pass_if_tested(context: &SnapshotContext) -> Verdict {
    if context.checked_ids() > 0 { Verdict::Pass } else { Verdict::Undecided }
}

pub static UNKNOWN_TRIP: Rule = Rule {
    name: "unknown-trip",
    codes: &["E003"],
    fault: "not in the schedule",
    about: "A trip id is not in trips.txt, so apps throw its realtime away. At 5% of checked ids (`trip_threshold`) and \
            at least the minimum, it is critical if the trips call at known stops, or take the place of usually served \
            runs; and critical but our own fault if their routes and stops are unknown too. Finished, cancelled and \
            unscheduled trips are reported but do not count towards that. The finding names a cause. A feed that still \
            follows the previous schedule gets a warning until the next service day.",
    in_short: Some(
        "The feed names trips that are not in the published trips.txt. Apps cannot tell which \
        trips are meant, and throw their realtime away.",
    ),
    fix: "Load the same schedule into the realtime system as is published.",
    differs: Some(
        "Counts each id once. NEW trips, positions of DUPLICATED trips and unknown relationships are exempt.",
    ),
    explains: &[Loss::UnknownId],
    rests_on_schedule: Dependence::Wholly,
    needs: &[Need::Schedule],
    checks: &[Check::Snapshot(Scope::Trips, unknown_trip)],
    ..CRITICAL
};

/// Whether it is a trip of the next schedule, listed ahead of its day.
fn is_preview(context: &SnapshotContext, mention: &Mention) -> bool {
    let today = context.schedules().first().map(|schedule| schedule.today(context.now()));
    let date = mention.descriptor.named_date().and_then(parse_date);
    let is_ahead = |starts| date.map_or(Some(add_days(starts, -1)) == today, |date| date >= starts);
    let previews = |version: &OtherVersion| {
        version.starts.is_some_and(is_ahead) && version.holds(mention, context.resolver)
    };
    context.versions.iter().any(previews)
}

fn costs_riders(context: &SnapshotContext, mention: &Mention) -> bool {
    // A trip that keeps a headway is UNSCHEDULED too.
    let stands_for_a_run = mention.relationship == Relationship::Unscheduled
        && context.schedules().iter().any(|schedule| schedule.table(Table::Frequencies).rows > 0)
        && context.losses.is_some_and(|losses| losses.lost_to(Loss::UnknownId) > 0);
    (mention.serves_riders() || stands_for_a_run)
        && mention.is_live(context.settings().stale_after, context.now())
        && !is_preview(context, mention)
}

fn unknown_trip(context: &SnapshotContext) -> Verdict {
    let unread: usize =
        context.schedules().iter().map(|schedule| schedule.table(Table::Trips).unreadable).sum();
    let unknown = &context.unknown_trips;
    let Some(Conclusion { cause, diagnosis, pairing_in_doubt }) = context.conclusion.clone() else {
        return pass_if_tested(context);
    };
    if unknown.len() <= unread {
        return Verdict::Skipped("unreadable rows of trips.txt could hold the missing ids");
    } else if context.is_old() && context.out_of_service() {
        return Verdict::Skipped("the snapshot is left over from the last service");
    }
    let mut costly: Vec<_> = unknown.iter().copied().filter(|it| costs_riders(context, it)).collect();
    let mut finding = Finding {
        cause: Some(cause),
        diagnosis: Some(diagnosis),
        ..about_ids(&UNKNOWN_TRIP, context, unknown, &costly)
    };
    if costly.len() < unknown.len() {
        let harmless = unknown.len() - costly.len();
        finding.message +=
            &format!(" ({harmless} of them finished, cancelled, unscheduled or for a later day)");
    }

    let before = costly.len();
    costly.retain(|mention| !context.follows_an_allowed_version(mention));
    if matches!(cause, Cause::PreviousSchedule | Cause::UpcomingSchedule) && costly.len() * 2 < before {
        finding.message += match cause {
            Cause::PreviousSchedule => {
                "; they follow the previous schedule, which is tolerated until the next service day"
            }
            _ => "; they follow the newest schedule, which covers today too",
        };
        return Finding { severity: Severity::Warning, ..finding }.into();
    }
    let footings: Vec<_> =
        costly.iter().map(|mention| mention.footing(context.schedules(), context.now())).collect();
    let on = |wanted: Footing| footings.iter().filter(|footing| **footing == wanted).count();
    let (foreign, checked) = (on(Footing::Foreign), context.checked_ids());
    let may_be_ours = on(Footing::OurStops) + on(Footing::Unclear);
    let harmful = match context.losses {
        Some(losses) if !losses.displacing.contains(&Loss::UnknownId) => on(Footing::OurStops),
        _ => may_be_ours,
    };
    // Beside another agency's trips, ours can be renamed too.
    let is_ours = if pairing_in_doubt {
        on(Footing::OurStops) < context.minimum() || foreign > may_be_ours * 20
    } else {
        false
    };
    let theirs = grade(context, finding.clone(), harmful.saturating_sub(unread), checked - foreign);
    if !is_ours && (foreign < context.minimum() || theirs.is_critical()) {
        return theirs;
    }
    finding.blame = Blame::Operator;
    if cause != Cause::WrongSchedule {
        finding.message +=
            "; route and stop ids do not match either, so check which schedule this feed is paired with";
    }
    let strangers = if is_ours { foreign + may_be_ours } else { foreign };
    grade(context, finding, strangers.saturating_sub(unread), checked)
}

pub static TRIP_NOT_RUNNING: Rule = Rule {
    name: "trip-not-running",
    fault: "in the schedule, but with no run on that date",
    about: "The calendar, with calendar_dates.txt, has no run of the trip on its start_date (without one: today, or \
            within 18 hours). Apps cannot attach the realtime to anything. At `trip_threshold` and the minimum, it is \
            critical if the trips take the place of usually served runs, or are under way now and outnumber the served \
            ones, as on a day with no service. The finding names a cause. Finished trips, cancellations and the \
            originals of DUPLICATED trips do not count.",
    in_short: Some(
        "The feed names trips that, by the published calendar, do not run on that date. Apps \
        cannot attach their realtime to anything.",
    ),
    fix: "Give the realtime system and the published schedule the same calendar, holidays included.",
    explains: &[Loss::NotRunning],
    rests_on_schedule: Dependence::Wholly,
    needs: &[Need::Schedule, Need::Clock, Need::Fresh],
    follows: &[&freshness::STALE_ENTITIES],
    checks: &[Check::Snapshot(Scope::Trips, trip_not_running)],
    ..CRITICAL
};

fn trip_not_running(context: &SnapshotContext) -> Verdict {
    let now = context.now();
    if !context.schedules().iter().any(|schedule| schedule.has_calendar()) {
        return Verdict::Skipped("the schedule's calendar is missing or partly unreadable");
    }
    let is_spoken_for = |run: &Run| {
        run.schedule.covers(now) && run.schedule.dates().is_some_and(|(_, last)| run.key.date <= last)
    };
    let idle = context.distinct(|it| {
        matches!(&it.resolution, Resolution::NotRunning(run) if is_spoken_for(run))
            && !it.relationship.is_cancelled()
    });
    if idle.is_empty() {
        return pass_if_tested(context);
    }
    let live: Vec<_> =
        idle.iter().copied().filter(|it| it.is_live(context.settings().stale_after, now)).collect();
    let runs: Vec<_> = idle.iter().filter_map(|mention| mention.resolution.trip()).collect();
    let (cause, diagnosis) = diagnose_not_running(&runs, now);
    let mut finding = Finding {
        cause: Some(cause),
        diagnosis: Some(diagnosis),
        examples: runs
            .iter()
            .take(context.settings().examples)
            .map(|run| format!("{} on {}", lossy(run.id()), run.key.date))
            .collect(),
        ..about_ids(&TRIP_NOT_RUNNING, context, &idle, &idle)
    };
    if cause == Cause::WrongDate {
        finding.message += "; their start_date is one day off";
        finding.kind = Some(FindingKind::DateOffByOne);
    }
    let harmful = match context.losses {
        Some(losses) if !losses.displacing.contains(&Loss::NotRunning) => {
            let under_way = live.iter().filter(|mention| mention.claims_to_be_under_way(now)).count();
            if under_way > losses.served_by_this_feed() { under_way } else { 0 }
        }
        _ => live.len(),
    };
    grade(context, finding, harmful, context.checked_ids())
}

fn unknown_stop_id(context: &SnapshotContext, id: &crate::realtime::wire::Text) -> Flaw {
    filled(id).filter(|id| !context.knows_stop(id)).map(|id| format!("stop_id {}", lossy(id)))
}

pub static UNKNOWN_STOP: Rule = Rule {
    name: "unknown-stop",
    codes: &["E011"],
    fault: "the stop id is not in the schedule",
    about: "A stop id is neither in stops.txt nor defined by a Stop entity. Critical when 20% (`stop_threshold`) of the \
            audited stop updates of matched, uncancelled trips are affected, on at least the minimum of \
            trips: riders at those stops get no predictions.",
    in_short: Some(
        "The feed names stops that are not in the published stops.txt. Riders at those stops get \
        no predictions.",
    ),
    fix: "Use the stop_id of stops.txt, not the stop's code or an internal number.",
    differs: Some("Stops that a realtime Stop entity defines are known."),
    explains: &[Loss::UnknownStop],
    rests_on_schedule: Dependence::Wholly,
    needs: &[Need::Stops],
    follows: &[&UNKNOWN_TRIP],
    checks: &[
        each_stop!(|_, visit| visit.stop == StopMatch::Unknown),
        Check::Position(|context, _, position| unknown_stop_id(context, &position.stop_id)),
        Check::Selector(|context, selector| unknown_stop_id(context, &selector.stop_id)),
    ],
    ..CRITICAL
};

pub static LOW_COVERAGE: Rule = Rule {
    name: "low-coverage",
    fault: "running trips are missing from the feed",
    about: "Clearly more runs under way are absent, all NO_DATA or sent as ADDED than is usual for this feed. With no \
            history, as in `check`, it is a warning when under half (`coverage_threshold`) of 10 or more runs are served.",
    in_short: Some(
        "Many trips that are running now have no realtime, so their riders only see the timetable.",
    ),
    fix: "Find out why those vehicles are not signed in to their trips, or not reporting.",
    explains: &[Loss::Absent, Loss::NoData, Loss::Added],
    rests_on_schedule: Dependence::Wholly,
    needs_history: true,
    needs: &[Need::Timetable, Need::Clock, Need::Fresh],
    follows: &[&freshness::EMPTY, &freshness::STALE_ENTITIES, &UNKNOWN_TRIP, &TRIP_NOT_RUNNING],
    checks: &[Check::Snapshot(Scope::Trips, low_coverage)],
    ..WARNING
};

fn low_coverage(context: &SnapshotContext) -> Verdict {
    let Some(losses) = context.losses else {
        return Verdict::Skipped("the feed does not set out to list every running trip");
    };
    if let Some(reason) = losses.not_judged_because {
        return Verdict::Skipped(reason);
    }
    let served = losses.tally.served();
    let silent: usize = LOW_COVERAGE.explains.iter().map(|loss| losses.lost_to(*loss)).sum();
    let is_low =
        (served.served as f64) < context.settings().coverage_threshold * (served.served + silent) as f64;
    if losses.has_baseline || served.expected < 10 || !is_low {
        return Verdict::Pass;
    }
    LOW_COVERAGE.about_missing_runs(context, losses, silent).into()
}
