//! Whether a snapshot says anything, and says it about now.

use super::*;
use crate::model::Time;
use crate::realtime::{is_posix, posix_stamp, stamp};
use crate::resolve::{Age, AgeBasis};
use crate::rules::TimedTrips;

/// Why lateness and emptiness are not held against the feed now.
fn excuse(context: &SnapshotContext) -> Option<&'static str> {
    match context.out_of_service() {
        _ if context.schedule_loading => Some("the schedule is still loading"),
        true => Some("the agency is not in service"),
        false if context.losses.is_some_and(|it| it.rests_on_too_few_runs) => {
            Some("too few runs are under way to tell yet")
        }
        false => None,
    }
}

/// Names an offset of whole hours that equals the agency's own, the mark of local time sent as Unix time.
fn zone_hint(context: &SnapshotContext, ahead_by: i64) -> String {
    let zone = context.schedules().iter().find_map(|schedule| schedule.zone.as_ref());
    let hours = (ahead_by as f64 / 3600.0).round() as i64;
    let offset = zone.map_or(hours * 3600, |zone| i64::from(context.now().in_zone(zone).offset().seconds()));
    if offset != 0 && offset.abs() <= 14 * 3600 && (ahead_by.abs() - offset.abs()).abs() <= 120 {
        return format!("; an offset of {} suggests local time written as Unix time", seconds(offset));
    }
    String::new()
}

pub static STALE: Rule = Rule {
    name: "stale",
    fault: "the feed has stopped updating",
    about: "The header's time (else the newest entity's, else the last change of content) is older than `stale_after`. \
            Identical bytes and 304 answers still age, even under a clock that is ahead; a header that lags behind \
            fresh entities does not. Apps discard such data. Out of service it is skipped, unless the feed was \
            already stale when service ended. For alerts, see `old-header`.",
    in_short: Some("The data is too old to be of use, and apps discard it."),
    fix: "Restart whatever writes the feed, and check for a cache in front of it.",
    explains: &[Loss::StaleFeed],
    needs: &[Need::Clock],
    checks: &[Check::Snapshot(Scope::Trips, |context| {
        let Some(age) = context.observation.age else {
            return Verdict::Skipped("the snapshot has no timestamp");
        };
        let has_only_content = age.basis == AgeBasis::LastChange;
        if has_only_content && context.snapshot.entities.is_empty() {
            return Verdict::Undecided;
        }
        if !context.is_old() {
            let is_proven = !has_only_content || context.observation.content.has_changed;
            return if is_proven && age.seconds <= context.stale_after() / 2 {
                Verdict::Pass
            } else {
                Verdict::Undecided
            };
        }
        staleness_excuse(context).map_or_else(|| stale(context, age).into(), Verdict::Skipped)
    })],
    ..CRITICAL
};

fn staleness_excuse(context: &SnapshotContext) -> Option<&'static str> {
    if context.was_stale_in_service && !context.schedule_loading { None } else { excuse(context) }
}

fn stale(context: &SnapshotContext, age: Age) -> Finding {
    let what = match age.basis {
        AgeBasis::Header => "the header's timestamp is",
        AgeBasis::Entities => "the newest entity is",
        AgeBasis::LastChange => "the content is",
    };
    let since = Time::from_unix(context.now().unix() - age.seconds);
    let hint = zone_hint(context, -age.seconds);
    let mut finding = STALE.finding(format!("{what} {} old, from {since}{hint}", seconds(age.seconds)));
    let advanced_at = context.past.header_advanced_at(context.header_time, context.now());
    if advanced_at.is_some_and(|at| context.now().since(at) < context.settings().stale_after / 2) {
        finding.kind = Some(FindingKind::Behind);
    } else {
        finding.data_time = Some(since);
    }
    if context.losses.is_some_and(|losses| losses.is_covered_elsewhere) {
        finding.severity = Severity::Error;
    }
    finding
}

pub static EMPTY: Rule = Rule {
    name: "empty",
    fault: "the feed serves no run during service",
    about: "There is no entity of the feed's kind (or the answer is 204, or zero bytes) while the agency is in service; \
            or there are some, and none gives a run under way any realtime. Riders see timetable times only. It is a \
            warning while the agency's other feeds serve the runs. Alerts, DIFFERENTIAL and `only_deviations` feeds \
            may be empty.",
    in_short: Some("The feed has nothing on any trip that is running now, so riders only see the timetable."),
    fix: "Check the link between the vehicles and the system that writes the feed.",
    rests_on_schedule: Dependence::Partly,
    needs: &[Need::Clock],
    follows: &[&STALE],
    checks: &[Check::Snapshot(Scope::Trips, |context| match (excuse(context), context.losses) {
        _ if !context.feed.kind.carries_trips() || context.is_partial_by_design() => Verdict::Undecided,
        _ if context.entities_of_kind() > 0 => Verdict::Pass,
        (Some(reason), _) => Verdict::Skipped(reason),
        (None, None) => Verdict::Skipped("without a timetable, it is not known whether trips are running"),
        (None, Some(losses)) => {
            let others = match context.snapshot.entities.len() {
                0 => String::new(),
                count => format!(" (only {count} entities of other kinds)"),
            };
            let runs = losses.expected();
            let under_way = crate::model::text::counted(runs, "run");
            let message = format!("the feed has no {}{others} with {under_way} under way", context.feed.kind);
            Finding { count: runs, of: runs, severity: Severity::Warning, ..EMPTY.finding(message) }.into()
        }
    })],
    ..CRITICAL
};

fn entity_ages<'a>(context: &'a SnapshotContext) -> impl Iterator<Item = (&'a Mention<'a>, i64)> {
    let now = context.now().unix();
    let live = context.mentions.iter().filter(|mention| !mention.relationship.is_cancelled());
    live.filter_map(move |mention| Some((mention, now - posix_stamp(mention.timestamp())?)))
}

pub static STALE_ENTITIES: Rule = Rule {
    name: "stale-entities",
    fault: "the data is old, though the header is fresh",
    about: "Under a fresh header, runs under way have only timestamps or predictions older than `stale_after`, or no \
            prediction has moved for that long while new runs began. Riders see vehicles that do not move, or no \
            predictions. Finished trips and parked vehicles do not count. With no timetable to tell those by, it takes \
            9 in 10 (`stale_threshold`) of the entities or of the audited trips.",
    in_short: Some(
        "The feed's own time is fresh, but what it says of its trips is old. Riders see vehicles \
        that do not move, or no predictions.",
    ),
    fix: "The feed is being rewritten from a source that has stopped. Restart that source.",
    explains: &[Loss::OldData],
    needs: &[Need::Clock, Need::Fresh],
    checks: &[Check::AfterAudit(|context, timed| match staleness_excuse(context) {
        Some(reason) => Verdict::Skipped(reason),
        None if context.losses.is_some() => Verdict::Pass,
        None => stale_by_share(context, timed),
    })],
    ..CRITICAL
};

fn stale_by_share(context: &SnapshotContext, timed: TimedTrips) -> Verdict {
    let is_old = |(_, age): &(&Mention, i64)| *age > context.stale_after();
    let (old, stamped) = (entity_ages(context).filter(is_old).count(), entity_ages(context).count());
    // A few dated entities cannot speak for many undated ones.
    let measures = [
        (stamped * 2 >= context.mentions.len(), old, stamped, "entity timestamps"),
        (!context.is_partial_by_design(), timed.finished, timed.all, "audited trips' predictions"),
    ];
    let usable = measures.into_iter().filter(|(_, _, of, _)| *of >= context.minimum());
    let parts = usable.map(|(speaks, count, of, things)| {
        (if speaks { share(count, of).unwrap_or(0.0) } else { 0.0 }, count, of, things)
    });
    let Some((part, count, of, things)) = parts.max_by(|a, b| a.0.total_cmp(&b.0)) else {
        return Verdict::Undecided;
    };
    let threshold = context.settings().stale_threshold;
    if part < threshold - 1e-9 {
        return if part < threshold / 2.0 { Verdict::Pass } else { Verdict::Undecided };
    }
    let examples =
        entity_ages(context).filter(is_old).map(|(it, age)| format!("{}: {} old", it.label(), seconds(age)));
    Finding { share: 1.0, ..STALE_ENTITIES.counted(context.settings(), count, of, things, examples) }.into()
}

fn odd_unit(timestamp: Option<u64>) -> Flaw {
    let time = stamp(timestamp).filter(|time| !is_posix(*time))?;
    Some(format!("{time}{}", if is_posix(time / 1000) { " (milliseconds)" } else { "" }))
}

pub static NOT_POSIX_TIME: Rule = Rule {
    name: "not-posix-time",
    codes: &["E001"],
    fault: "a time is not in Unix seconds",
    about: "A time lies outside 2005 to 2099; usually it is in milliseconds. Critical when 20% (`stop_threshold`) of the \
            audited stop updates of matched, uncancelled trips are affected, on at least the minimum of \
            trips, because apps then drop the predictions.",
    in_short: Some(
        "Times must be in seconds since 1970. These are not, usually because they are in \
        milliseconds, and apps drop the predictions.",
    ),
    fix: "Send whole seconds since 1970-01-01T00:00:00Z.",
    differs: Some(
        "Accepts times up to 2099, not 2033; takes 0 as absent; counts a stop update once, not each of its times.",
    ),
    explains: &[Loss::BadTimes],
    checks: &[
        each_stop!(|_, visit| {
            visit.update.events().filter_map(|it| it.stated_time()).any(|time| !is_posix(time))
        }),
        Check::Header(|_, header| odd_unit(header.timestamp)),
        Check::Trip(|_, trip| odd_unit(trip.timestamp())),
        // Far-off ends are a common way to say "until further notice".
        Check::Alert(|_, alert| {
            let is_off =
                |end: &u64| *end < 1_104_537_600 || is_posix(i64::try_from(*end / 1000).unwrap_or(0));
            alert
                .active_period
                .iter()
                .find_map(|period| odd_unit(period.start).or_else(|| odd_unit(period.end.filter(is_off))))
        }),
    ],
    ..CRITICAL
};

pub static OLD_HEADER: Rule = Rule {
    name: "old-header",
    codes: &["W008"],
    fault: "the header is older than best practice allows",
    about: "The header is more than 65 seconds old on arrival; for alerts, more than 10 minutes.",
    fix: "Rewrite the feed at least every 30 seconds, even when nothing has changed.",
    differs: Some(
        "Alerts get the best practices' 10 minutes. Silent out of service, and when the feed is `stale`.",
    ),
    needs: &[Need::Clock],
    follows: &[&STALE],
    checks: &[Check::Header(|context, _| {
        let allowed = if context.feed.kind == FeedKind::Alerts { 600 } else { 65 };
        let age = context.now().unix() - context.header_time?;
        (age > allowed && (context.feed.kind == FeedKind::Alerts || !context.out_of_service()))
            .then(|| format!("{} old", seconds(age)))
    })],
    ..WARNING
};

pub static OLD_POSITION: Rule = Rule {
    name: "old-position",
    codes: &["P005"],
    fault: "the position is more than 90 seconds old",
    about: "A third or more of the vehicles, and at least three or all, are on a run that is under way and were last measured \
            more than 90 seconds before the feed was made. Riders see them where they no longer are.",
    least_share: 1.0 / 3.0,
    fix: "Report more often, or drop vehicles that have gone quiet.",
    needs: &[Need::Clock, Need::Fresh],
    follows: &[&STALE_ENTITIES],
    checks: &[Check::Position(|context, trip, position| {
        // How old the snapshot itself is, `old-header` says.
        let made_at = context.header_time.unwrap_or(i64::MAX).min(context.now().unix());
        let age = made_at - posix_stamp(position.timestamp)?;
        let is_between_runs =
            trip.run().is_some_and(|run| run.span.is_some() && !run.is_mid_run(context.now()));
        (age > 90 && trip.has_descriptor() && !is_between_runs).then(|| format!("{} old", seconds(age)))
    })],
    ..WARNING
};

fn ahead(context: &SnapshotContext, timestamp: Option<u64>) -> Flaw {
    let ahead = posix_stamp(timestamp)? - context.now().unix();
    (ahead > 60).then(|| format!("{} ahead{}", seconds(ahead), zone_hint(context, ahead)))
}

pub static FUTURE_TIMESTAMP: Rule = Rule {
    name: "future-timestamp",
    codes: &["E050"],
    fault: "a timestamp is in the future",
    about: "A header or entity is stamped more than 60 seconds after it arrived. Apps cannot tell how old the data is.",
    fix: "Synchronise the clock, and send Unix time, which has no time zone.",
    needs: &[Need::Clock],
    checks: &[
        Check::Header(|context, it| ahead(context, it.timestamp)),
        Check::Trip(|context, it| ahead(context, it.timestamp())),
    ],
    ..ERROR
};

pub static ENTITY_NEWER_THAN_HEADER: Rule = Rule {
    name: "entity-newer-than-header",
    codes: &["E012"],
    fault: "the entity is stamped later than the header",
    about: "The header says when the feed was made, so nothing in it can be newer.",
    fix: "Stamp the header last, from the same clock.",
    differs: Some("Allows the 2 seconds of clock difference that the specification tolerates."),
    checks: &[Check::Trip(|context, trip| {
        let lead = posix_stamp(trip.timestamp())? - context.header_time?;
        (lead > 2).then(|| format!("by {}", seconds(lead)))
    })],
    ..ERROR
};

pub static CONTENT_CHANGED_SAME_TIMESTAMP: Rule = Rule {
    name: "content-changed-same-timestamp",
    codes: &["E017"],
    fault: "the content changed while the header's time stood still",
    about: "Consumers that go by the header's time will ignore the new content.",
    fix: "Give each new version of the feed a new header time.",
    differs: Some(
        "Silent when the header is under 2 seconds old: two versions can be made within one second.",
    ),
    needs: &[Need::PreviousPoll],
    checks: &[Check::Header(|context, _| {
        let (last, time) = (context.past.last()?, context.header_time?);
        flag(
            last.header_time.value == Some(time)
                && last.content != context.observation.content.fingerprint.value
                && context.now().unix() - time >= 2,
        )
    })],
    ..ERROR
};

pub static TIMESTAMP_WENT_BACK: Rule = Rule {
    name: "timestamp-went-back",
    codes: &["E018"],
    fault: "the header's time went backwards",
    about: "The header is more than 30 seconds older than in the poll before. Riders see vehicles jump back.",
    fix: "Look for a server behind the load balancer that lags, or use sticky sessions.",
    differs: Some("Ignores steps of up to 30 seconds, which any load balancer produces."),
    needs: &[Need::PreviousPoll],
    follows: &[&STALE],
    checks: &[Check::Header(|context, _| {
        let step = context.past.last()?.header_time.value? - context.header_time?;
        (step > 30).then(|| format!("by {}", seconds(step)))
    })],
    ..ERROR
};

pub static SLOW_REFRESH: Rule = Rule {
    name: "slow-refresh",
    codes: &["W007", "P004"],
    fault: "the feed is refreshed less often than every 30 seconds",
    about: "The same header time has been served for more than 30 seconds.",
    fix: "Rewrite the feed at least every 30 seconds.",
    differs: Some(
        "Measures how long one header is served, since the gap between two headers mostly shows how often we poll.",
    ),
    needs: &[Need::PreviousPoll, Need::Fresh],
    checks: &[Check::Header(|context, _| {
        let last = context.past.last()?.header_time;
        let served = context.now().since(last.since);
        let is_due = context.feed.kind.carries_trips() && !context.out_of_service();
        (is_due && last.value == Some(context.header_time?) && served.as_secs() > 30)
            .then(|| format!("unchanged for {}", crate::model::text::span(served)))
    })],
    ..WARNING
};
