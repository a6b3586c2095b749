//! Whether the feed's trips are the schedule's, and whether the schedule's running trips are in the feed.

use std::time::Duration;

use super::*;
use crate::diagnose::{Case, Conclusion, OtherVersion, diagnose};
use crate::model::text::percent;
use crate::model::{Cause, fingerprint};
use crate::resolve::{Resolution, RouteCoverage, Run};
use crate::rules::engine::StopMatch;
use crate::schedule::{Table, add_days, parse_date};

/// One mention for each distinct id among those chosen, sorted by id; one that costs riders, if any does.
fn distinct<'a>(scene: &Scene<'a>, chosen: impl Fn(&Mention) -> bool) -> Vec<&'a Mention<'a>> {
    let mut mentions: Vec<_> =
        scene.mentions.iter().filter(|it| chosen(it) && it.trip_id().is_some()).collect();
    mentions.sort_by_key(|mention| (mention.trip_id(), !mention.serves_riders(), mention.update.is_none()));
    mentions.dedup_by_key(|mention| mention.trip_id());
    mentions
}

fn id_of(mention: &&Mention) -> String {
    lossy(mention.trip_id().unwrap_or_default()).into_owned()
}

/// A finding about some trip ids, of which `costly` lose riders their realtime.
fn about_ids(rule: &Rule, scene: &Scene, all: &[&Mention], costly: &[&Mention]) -> Finding {
    let shown = if costly.is_empty() { all } else { costly };
    Finding {
        share: share(costly.len(), scene.checked_ids()).unwrap_or(0.0),
        routes: routes_hit(scene, shown),
        ids: all.iter().map(id_of).collect(),
        ..rule.counted(all.len(), scene.checked_ids(), "trip ids", shown.iter().map(id_of))
    }
}

fn grade(scene: &Scene, finding: Finding, costly: usize) -> Verdict {
    let measure = share(costly, scene.checked_ids()).unwrap_or(0.0);
    // Below the minimum, a few odd ids must not hold a small agency's incident open for ever.
    let measure = if costly * 2 < scene.minimum() { 0.0 } else { measure };
    Verdict::graded(
        finding,
        measure,
        scene.settings().trip_threshold,
        costly >= scene.minimum(),
        Severity::Error,
    )
}

fn pass_if_tested(scene: &Scene) -> Verdict {
    if scene.checked_ids() > 0 { Verdict::Pass } else { Verdict::Idle }
}

/// Diagnosing reads the whole schedule, so a fault that riders hardly feel keeps its diagnosis for a while.
fn conclusion(scene: &Scene, unknown: &[&Mention], is_serious: bool) -> Conclusion {
    let ids = fingerprint(unknown.iter().map(|mention| mention.trip_id()).collect::<Vec<_>>());
    let good_for = if is_serious { Duration::ZERO } else { Duration::from_mins(10) };
    if let Some(kept) = scene.past.conclusion(ids, scene.now(), good_for) {
        let mut kept = kept.clone();
        kept.diagnosis.explains = kept.diagnosis.explains.min(unknown.len());
        return kept;
    }
    let case = Case {
        unknown,
        mentions: scene.mentions,
        resolver: scene.resolver,
        versions: scene.versions,
        now: scene.now(),
    };
    scene.conclusion.borrow_mut().get_or_insert_with(|| (ids, diagnose(&case))).1.clone()
}

pub static UNKNOWN_TRIP: Rule = Rule {
    name: "unknown-trip",
    codes: &["E003"],
    fault: "not in the schedule",
    about: "A trip id is not in trips.txt, so apps throw its realtime away. Critical at 5% of checked ids \
            (`trip_threshold`) and at least the minimum. Cancelled, deleted and unscheduled ids are reported but do not \
            count towards that. The finding names a cause. A feed that still follows the previous schedule gets a \
            warning until the next service day.",
    fix: "Load the same schedule into the realtime system as is published.",
    differs: Some(
        "Counts each id once. NEW trips, positions of DUPLICATED trips and unknown relationships are exempt.",
    ),
    needs: &[Need::Schedule],
    checks: &[Check::Snapshot(Scope::Trips, unknown_trip)],
    ..CRITICAL
};

fn unknown_trip(scene: &Scene) -> Verdict {
    let unknown = distinct(scene, |mention| matches!(mention.resolution, Resolution::UnknownId));
    let unread: usize =
        scene.schedules().iter().map(|schedule| schedule.table(Table::Trips).unreadable).sum();
    if unknown.is_empty() {
        return pass_if_tested(scene);
    } else if unknown.len() <= unread {
        return Verdict::Skipped("unreadable rows of trips.txt could hold the missing ids");
    } else if scene.is_old() && scene.out_of_service() {
        return Verdict::Skipped("the snapshot is left over from the last service");
    }
    let today = scene.schedules().first().map(|schedule| schedule.today(scene.now()));
    let is_preview = |mention: &Mention| {
        let date = mention.descriptor.named_date().and_then(parse_date);
        let is_ahead = |starts| date.map_or(Some(add_days(starts, -1)) == today, |date| date >= starts);
        let holds =
            |version: &OtherVersion, id| version.starts.is_some_and(is_ahead) && version.ids.contains(id);
        mention.trip_id().is_some_and(|id| scene.versions.iter().any(|version| holds(version, id)))
    };
    let costly: Vec<_> = unknown.iter().copied().filter(|it| it.serves_riders() && !is_preview(it)).collect();
    let certain = costly.len().saturating_sub(unread);
    let is_serious = certain >= scene.minimum()
        && share(certain, scene.checked_ids()) >= Some(scene.settings().trip_threshold / 2.0);
    let Conclusion { cause, diagnosis, pairing_in_doubt } = conclusion(scene, &unknown, is_serious);
    let mut finding = Finding {
        cause: Some(cause),
        diagnosis: Some(diagnosis),
        blame: if pairing_in_doubt { Blame::Operator } else { Blame::Agency },
        ..about_ids(&UNKNOWN_TRIP, scene, &unknown, &costly)
    };
    if pairing_in_doubt && cause != Cause::WrongSchedule {
        finding.message +=
            "; route and stop ids do not match either, so check which schedule this feed is paired with";
    }
    if costly.len() < unknown.len() {
        finding.message +=
            &format!(" ({} of them cancelled, unscheduled or for a later day)", unknown.len() - costly.len());
    }
    let in_grace = |mention: &&&Mention| {
        let excuses = |version: &OtherVersion| {
            version.grace_until > Some(scene.now())
                && mention.trip_id().is_some_and(|id| version.ids.contains(id))
        };
        scene.versions.iter().any(excuses)
    };
    let excused = costly.iter().filter(in_grace).count();
    if cause == Cause::PreviousSchedule && excused * 2 > costly.len() {
        finding.message +=
            "; they follow the previous schedule, which is tolerated until the next service day";
        return Finding { severity: Severity::Warning, ..finding }.into();
    }
    grade(scene, finding, certain.saturating_sub(excused))
}

/// Whether the run would be under way about now if its date were a day earlier or later.
fn is_a_day_off(scene: &Scene, run: &Run) -> bool {
    [-1, 1].into_iter().any(|days| {
        let near_now = |(start, end): (i64, i64)| {
            (start - 7200..end + 7200).contains(&(scene.now().unix() - days * 86_400))
        };
        run.schedule.may_run_on(run.key.trip, add_days(run.key.date, days)) && run.span.is_some_and(near_now)
    })
}

pub static TRIP_NOT_RUNNING: Rule = Rule {
    name: "trip-not-running",
    fault: "in the schedule, but with no run on that date",
    about: "The calendar, with calendar_dates.txt, has no run of the trip on its start_date (without one: today, or \
            within 18 hours). Apps cannot attach the realtime to anything. Critical as for `unknown-trip`. \
            Cancellations and the originals of DUPLICATED trips are exempt.",
    fix: "Give the realtime system and the published schedule the same calendar, holidays included.",
    needs: &[Need::Schedule, Need::Clock, Need::Fresh],
    follows: &["stale-entities"],
    checks: &[Check::Snapshot(Scope::Trips, |scene| {
        if !scene.schedules().iter().any(|schedule| schedule.has_calendar()) {
            return Verdict::Skipped("the schedule's calendar is missing or partly unreadable");
        }
        let is_spoken_for = |run: &Run| {
            run.schedule.covers(scene.now())
                && run.schedule.dates().is_some_and(|(_, last)| run.key.date <= last)
        };
        let idle = distinct(scene, |it| {
            matches!(&it.resolution, Resolution::NotRunning(run) if is_spoken_for(run))
                && !it.relationship.is_cancelled()
        });
        if idle.is_empty() {
            return pass_if_tested(scene);
        }
        let mut finding = about_ids(&TRIP_NOT_RUNNING, scene, &idle, &idle);
        let runs = || idle.iter().filter_map(|mention| mention.resolution.trip());
        finding.examples =
            runs().take(EXAMPLES).map(|run| format!("{} on {}", lossy(run.id()), run.key.date)).collect();
        if runs().filter(|run| is_a_day_off(scene, run)).count() * 2 > idle.len() {
            finding.message += "; their start_date is one day off";
            finding.kind = Some("date-off-by-one".into());
        }
        // Trips of other days take nothing from riders while the running ones are all there.
        let is_whole = scene
            .coverage
            .as_ref()
            .is_some_and(|it| it.running >= scene.minimum() && it.covered * 20 >= it.running * 19);
        let is_now = |run: &&Run| {
            run.span.is_none_or(|(start, end)| (start - 7200..end + 7200).contains(&scene.now().unix()))
        };
        grade(scene, finding, if is_whole { runs().filter(is_now).count() } else { idle.len() })
    })],
    ..CRITICAL
};

fn unknown_stop_id(scene: &Scene, id: &crate::realtime::wire::Text) -> Fault {
    filled(id).filter(|id| !scene.knows_stop(id)).map(|id| format!("stop_id {}", lossy(id)))
}

pub static UNKNOWN_STOP: Rule = Rule {
    name: "unknown-stop",
    codes: &["E011"],
    fault: "the stop id is not in the schedule",
    about: "A stop id is neither in stops.txt nor defined by a Stop entity. Critical when 20% (`stop_threshold`) of the \
            audited stop updates of matched, uncancelled trips are affected: riders at those stops get no predictions.",
    fix: "Use the stop_id of stops.txt, not the stop's code or an internal number.",
    differs: Some("Stops that a realtime Stop entity defines are known."),
    needs: &[Need::Stops],
    follows: &["unknown-trip"],
    checks: &[
        each_stop!(|_, visit| visit.stop == StopMatch::Unknown),
        Check::Position(|scene, _, position| unknown_stop_id(scene, &position.stop_id)),
        Check::Selector(|scene, selector| unknown_stop_id(scene, &selector.stop_id)),
    ],
    ..CRITICAL
};

const ROUTE_SILENCE: Duration = Duration::from_mins(15);

pub static LOW_COVERAGE: Rule = Rule {
    name: "low-coverage",
    fault: "running trips are missing from the feed",
    about: "With 10 or more runs under way, coverage is under half (`coverage_threshold`) of what this feed usually \
            gives on those routes; or a usually covered route with 3 or more has had none covered for 15 minutes. \
            With no history, as in `check`, it is a warning below half of all runs.",
    fix: "Find out why those vehicles are not signed in to their trips, or not reporting.",
    needs: &[Need::Timetable, Need::Clock, Need::Fresh],
    follows: &["empty", "stale-entities", "unknown-trip", "trip-not-running"],
    checks: &[Check::Snapshot(Scope::Trips, low_coverage)],
    ..CRITICAL
};

fn low_coverage(scene: &Scene) -> Verdict {
    let Some(coverage) = &scene.coverage else {
        return Verdict::Skipped("the feed does not set out to list every running trip");
    };
    // These ids are tolerated for now, and so is the hole that they leave.
    let follows_previous =
        |id: &[u8]| scene.versions.iter().any(|it| it.grace_until > Some(scene.now()) && it.ids.contains(id));
    let unmatched = scene.mentions.iter().filter(|it| matches!(it.resolution, Resolution::UnknownId));
    if unmatched.filter_map(Mention::trip_id).filter(|id| follows_previous(id)).count() >= scene.minimum() {
        return Verdict::Skipped("the feed still follows the previous schedule");
    } else if scene.out_of_service() {
        return Verdict::Skipped("the agency is not in service");
    }
    let learnt = scene.habits.knows_routes();
    let is_nameless = |it: &&Mention| matches!(it.resolution, Resolution::Partial) && it.has_descriptor();
    if !learnt && scene.mentions.iter().filter(is_nameless).count() * 2 > scene.mentions.len() {
        return Verdict::Skipped("the feed names routes, but not trips");
    }
    let usual =
        |route: &RouteCoverage| if learnt { scene.habits.expected(route) } else { route.running as f64 };
    let expected: f64 = coverage.routes.iter().map(usual).sum();
    let tracked: usize = coverage.routes.iter().filter(|it| usual(it) > 0.0).map(|it| it.running).sum();
    let describe = |routes: Vec<&RouteCoverage>, lost: f64, message: String| Finding {
        count: lost.round() as usize,
        of: coverage.running,
        share: (lost / expected).min(1.0),
        examples: routes
            .iter()
            .take(EXAMPLES)
            .map(|it| format!("route {}: {} of {} runs", it.route.name, it.covered, it.running))
            .collect(),
        routes: routes.iter().take(MOST_ROUTES).map(|it| it.route.clone()).collect(),
        ..LOW_COVERAGE.finding(message)
    };
    let shortfall = |route: &RouteCoverage| usual(route) - route.covered as f64;
    let by_shortfall = || {
        coverage
            .routes
            .iter()
            .filter(|it| shortfall(it) >= 0.5)
            .sorted_by(|a, b| shortfall(b).total_cmp(&shortfall(a)))
    };

    let threshold = scene.settings().coverage_threshold;
    let level = coverage.covered as f64 / expected;
    if tracked >= 10 && expected >= 5.0 && level < threshold {
        let mut message =
            format!("only {} of {} runs under way have realtime", coverage.covered, coverage.running);
        message.extend(learnt.then(|| format!("; {} is usual", percent(expected / coverage.running as f64))));
        let finding = describe(by_shortfall().collect(), expected - coverage.covered as f64, message);
        return Finding { severity: if learnt { Severity::Critical } else { Severity::Warning }, ..finding }
            .into();
    }
    let silence = |route: &RouteCoverage| scene.habits.silence(route, scene.now());
    let silent: Vec<_> = by_shortfall().filter(|route| silence(route) >= Some(ROUTE_SILENCE)).collect();
    if !silent.is_empty() {
        let routes = crate::model::text::counted(silent.len(), "usually covered route");
        let lost = silent.iter().map(|route| usual(route)).sum();
        return describe(silent, lost, format!("no run has had realtime for 15 minutes on {routes}")).into();
    }
    // Half the loss that is critical.
    let recovered =
        level >= (1.0 + threshold) / 2.0 && coverage.routes.iter().all(|route| silence(route).is_none());
    if recovered { Verdict::Pass } else { Verdict::Idle }
}
