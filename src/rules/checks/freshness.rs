//! Whether a snapshot says anything, and says it about now.

use super::*;
use crate::model::Time;
use crate::realtime::{is_posix, posix_stamp, stamp};
use crate::rules::engine::AgeBasis;

/// Why lateness and emptiness are not held against the feed now.
fn excuse(scene: &Scene) -> Option<&'static str> {
    match scene.out_of_service() {
        _ if scene.schedule_loading => Some("the schedule is still loading"),
        true => Some("the agency is not in service"),
        false => None,
    }
}

/// Names an offset of whole hours that equals the agency's own, the mark of local time sent as Unix time.
fn zone_hint(scene: &Scene, ahead_by: i64) -> String {
    let zone = scene.schedules().iter().find_map(|schedule| schedule.zone.as_ref());
    let hours = (ahead_by as f64 / 3600.0).round() as i64;
    let offset = zone.map_or(hours * 3600, |zone| i64::from(scene.now().in_zone(zone).offset().seconds()));
    if offset != 0 && offset.abs() <= 14 * 3600 && (ahead_by.abs() - offset.abs()).abs() <= 120 {
        return format!("; an offset of {} suggests local time written as Unix time", seconds(offset));
    }
    String::new()
}

pub static STALE: Rule = Rule {
    name: "stale",
    fault: "the feed has stopped updating",
    about: "The header's time (else the newest entity's, else the last change of content) is older than `stale_after`. \
            Identical bytes and 304 answers still age. Apps discard such data. Out of service it is skipped, unless \
            the feed was already stale when service ended. For alerts, see `old-header`.",
    fix: "Restart whatever writes the feed, and check for a cache in front of it.",
    needs: &[Need::Clock],
    checks: &[Check::Snapshot(Scope::Trips, |scene| {
        let Some((age, basis)) = scene.age else { return Verdict::Skipped("the snapshot has no timestamp") };
        let is_bare = scene.snapshot.entities.is_empty() && basis == AgeBasis::LastChange;
        match excuse(scene).filter(|_| !scene.habits.stale_in_service || scene.schedule_loading) {
            _ if is_bare => Verdict::Idle,
            _ if !scene.is_old() && age <= scene.stale_after() / 2 => Verdict::Pass,
            _ if !scene.is_old() => Verdict::Idle,
            Some(reason) => Verdict::Skipped(reason),
            None => {
                let what = match basis {
                    AgeBasis::Header => "the header's timestamp is",
                    AgeBasis::NewestEntity => "the newest entity is",
                    AgeBasis::LastChange => "the content is",
                };
                let since = Time::from_unix(scene.now().unix() - age);
                let message = format!("{what} {} old, from {since}{}", seconds(age), zone_hint(scene, -age));
                Finding { data_time: Some(since), ..STALE.finding(message) }.into()
            }
        }
    })],
    ..CRITICAL
};

pub static EMPTY: Rule = Rule {
    name: "empty",
    fault: "the feed is empty during service",
    about: "There is no entity of the feed's kind (or the answer is 204, or zero bytes) while the agency is in service. \
            Riders see timetable times only. Alerts, DIFFERENTIAL and `only_deviations` feeds may be empty.",
    fix: "Check the link between the vehicles and the system that writes the feed.",
    needs: &[Need::Clock],
    follows: &["stale"],
    checks: &[Check::Snapshot(Scope::Trips, |scene| match (excuse(scene), &scene.coverage) {
        _ if !scene.feed.kind.carries_trips() || scene.is_partial_by_design() => Verdict::Idle,
        _ if scene.entities_of_kind() > 0 => Verdict::Pass,
        (Some(reason), _) => Verdict::Skipped(reason),
        (None, None) => Verdict::Skipped("without a timetable, it is not known whether trips are running"),
        (None, Some(coverage)) => {
            let others = match scene.snapshot.entities.len() {
                0 => String::new(),
                count => format!(" (only {count} entities of other kinds)"),
            };
            let runs = crate::model::text::counted(coverage.running, "run");
            let mut finding =
                EMPTY.finding(format!("the feed has no {}{others} with {runs} under way", scene.feed.kind));
            // Which of the agency's routes this one of its feeds should cover is not known yet.
            if scene.has_siblings && !scene.habits.knows_routes() {
                finding.severity = Severity::Warning;
            }
            Finding { count: coverage.running, of: coverage.running, ..finding }.into()
        }
    })],
    ..CRITICAL
};

fn entity_ages<'a>(scene: &'a Scene) -> impl Iterator<Item = (&'a Mention<'a>, i64)> {
    let now = scene.now().unix();
    let live = scene.mentions.iter().filter(|mention| !mention.relationship.is_cancelled());
    live.filter_map(move |mention| Some((mention, now - posix_stamp(mention.timestamp())?)))
}

pub static STALE_ENTITIES: Rule = Rule {
    name: "stale-entities",
    fault: "the data is old, though the header is fresh",
    about: "Under a fresh header, 9 in 10 entity timestamps (`stale_threshold`) are older than `stale_after`, or 9 in 10 \
            audited trips have only times that far past. Riders see vehicles that do not move, or no predictions. \
            Healthy feeds carry many old entities, so fewer is no fault here; see `old-position`.",
    fix: "The feed is being rewritten from a source that has stopped. Restart that source.",
    needs: &[Need::Clock, Need::Fresh],
    checks: &[Check::Snapshot(Scope::Trips, |scene| {
        if let Some(reason) =
            excuse(scene).filter(|_| !scene.habits.stale_in_service || scene.schedule_loading)
        {
            return Verdict::Skipped(reason);
        }
        let is_old = |(_, age): &(&Mention, i64)| *age > scene.stale_after();
        let by_stamp =
            (entity_ages(scene).filter(is_old).count(), entity_ages(scene).count(), "entity timestamps");
        let (timed, finished) = scene.timed_trips.get();
        let by_times = (finished, timed, "audited trips' predictions");
        // A few dated entities cannot speak for many undated ones, nor can parked vehicles for a fleet at work.
        let is_working =
            |covered: usize| covered > 0 && by_stamp.1 - by_stamp.0 >= covered.max(scene.minimum());
        let stamps_speak = by_stamp.1 * 2 >= scene.mentions.len()
            && !scene.coverage.as_ref().is_some_and(|it| is_working(it.running / 2));
        let times_speak = !scene.is_partial_by_design()
            && !scene.coverage.as_ref().is_some_and(|it| it.running > 0 && timed - finished >= it.running);
        let measures = [(stamps_speak, by_stamp), (times_speak, by_times)];
        let usable = measures.iter().filter(|(_, (_, of, _))| *of >= scene.minimum());
        let Some((part, (count, of, things))) = usable
            .map(|(speaks, counts)| (share(counts.0, counts.1).filter(|_| *speaks).unwrap_or(0.0), *counts))
            .max_by(|a, b| a.0.total_cmp(&b.0))
        else {
            return Verdict::Idle;
        };
        if part < scene.settings().stale_threshold - 1e-9 {
            // Half this threshold would keep an incident open over a feed that always keeps its finished trips.
            let recovered = part < scene.settings().stale_threshold / 2.0
                || scene.coverage.as_ref().is_some_and(|it| (of - count) * 2 >= it.running);
            return if recovered { Verdict::Pass } else { Verdict::Idle };
        }
        let examples = entity_ages(scene)
            .filter(is_old)
            .map(|(it, age)| format!("{}: {} old", it.label(), seconds(age)));
        Finding { share: 1.0, ..STALE_ENTITIES.counted(count, of, things, examples) }.into()
    })],
    ..CRITICAL
};

fn odd_unit(timestamp: Option<u64>) -> Fault {
    let time = stamp(timestamp).filter(|time| !is_posix(*time))?;
    Some(format!("{time}{}", if is_posix(time / 1000) { " (milliseconds)" } else { "" }))
}

pub static NOT_POSIX_TIME: Rule = Rule {
    name: "not-posix-time",
    codes: &["E001"],
    fault: "a time is not in Unix seconds",
    about: "A time lies outside 2005 to 2099; usually it is in milliseconds. Critical when 20% (`stop_threshold`) of the \
            audited stop updates of matched, uncancelled trips are affected, because apps then drop the predictions.",
    fix: "Send whole seconds since 1970-01-01T00:00:00Z.",
    differs: Some(
        "Accepts times up to 2099, not 2033; takes 0 as absent; counts a stop update once, not each of its times.",
    ),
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
    follows: &["stale"],
    checks: &[Check::Header(|scene, _| {
        let allowed = if scene.feed.kind == FeedKind::Alerts { 600 } else { 65 };
        let age = scene.now().unix() - scene.header_time?;
        (age > allowed && (scene.feed.kind == FeedKind::Alerts || !scene.out_of_service()))
            .then(|| format!("{} old", seconds(age)))
    })],
    ..WARNING
};

pub static OLD_POSITION: Rule = Rule {
    name: "old-position",
    codes: &["P005"],
    fault: "the position is more than 90 seconds old",
    about: "A third or more of the vehicles, and at least three, are on a run that is under way and were last measured \
            more than 90 seconds before the feed was made. Riders see them where they no longer are.",
    least_share: 1.0 / 3.0,
    fix: "Report more often, or drop vehicles that have gone quiet.",
    needs: &[Need::Clock, Need::Fresh],
    follows: &["stale-entities"],
    checks: &[Check::Position(|scene, trip, position| {
        // How old the snapshot itself is, `old-header` says.
        let made_at = scene.header_time.unwrap_or(i64::MAX).min(scene.now().unix());
        let age = made_at - posix_stamp(position.timestamp)?;
        let is_between_runs =
            trip.run().is_some_and(|run| run.span.is_some() && !run.is_mid_run(scene.now()));
        (age > 90 && trip.has_descriptor() && !is_between_runs).then(|| format!("{} old", seconds(age)))
    })],
    ..WARNING
};

fn ahead(scene: &Scene, timestamp: Option<u64>) -> Fault {
    let ahead = posix_stamp(timestamp)? - scene.now().unix();
    (ahead > 60).then(|| format!("{} ahead{}", seconds(ahead), zone_hint(scene, ahead)))
}

pub static FUTURE_TIMESTAMP: Rule = Rule {
    name: "future-timestamp",
    codes: &["E050"],
    fault: "a timestamp is in the future",
    about: "A header or entity is stamped more than 60 seconds after it arrived. Apps cannot tell how old the data is.",
    fix: "Synchronise the clock, and send Unix time, which has no time zone.",
    needs: &[Need::Clock],
    checks: &[
        Check::Header(|scene, it| ahead(scene, it.timestamp)),
        Check::Trip(|scene, it| ahead(scene, it.timestamp())),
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
    checks: &[Check::Trip(|scene, trip| {
        let lead = posix_stamp(trip.timestamp())? - scene.header_time?;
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
    needs: &[Need::Past],
    checks: &[Check::Header(|scene, _| {
        let (last, time) = (scene.past.last()?, scene.header_time?);
        flag(
            last.header_time.value == Some(time)
                && last.content.value != scene.content
                && scene.now().unix() - time >= 2,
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
    needs: &[Need::Past],
    follows: &["stale"],
    checks: &[Check::Header(|scene, _| {
        let step = scene.past.last()?.header_time.value? - scene.header_time?;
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
    needs: &[Need::Past, Need::Fresh],
    checks: &[Check::Header(|scene, _| {
        let last = scene.past.last()?.header_time;
        let served = scene.now().since(last.since);
        let is_due = scene.feed.kind.carries_trips() && !scene.out_of_service();
        (is_due && last.value == Some(scene.header_time?) && served.as_secs() > 30)
            .then(|| format!("unchanged for {}", crate::model::text::span(served)))
    })],
    ..WARNING
};
