//! The poll itself: whether a GTFS-Realtime message arrived, and whose fault it is if not.

use super::*;
use crate::model::sniff::Format;
use crate::model::text::span;
use crate::model::{Failure, FailureKind};
use crate::realtime::Undecodable;

pub static OUR_CLOCK: Rule = Rule {
    name: "our-clock",
    blame: Blame::Operator,
    fault: "this machine's clock seems to be wrong",
    about: "Three or more servers disagree with our clock by the same amount, and outnumber those that agree with it; \
            or this one disagrees and no other agrees. \
            Rules that depend on the time are skipped meanwhile, so real faults can go unseen.",
    fix: "Check time synchronisation on the machine that runs feedwatch.",
    checks: &[Check::Poll(|setting| match setting.clock_error {
        Some(error) => {
            let side = if error > 0 { "behind" } else { "ahead of" };
            OUR_CLOCK.finding(format!("our clock is {} {side} the server's", seconds(error))).into()
        }
        None if setting.poll.outcome.is_ok() => Verdict::Pass,
        None => Verdict::Undecided,
    })],
    ..CRITICAL
};

/// Passes when a body came, and says nothing of failures that `describe` leaves to other rules.
fn on_failure(setting: &PollContext, describe: impl Fn(&Failure) -> Option<Finding>) -> Verdict {
    match &setting.poll.outcome {
        Ok(_) => Verdict::Pass,
        Err(failure) => describe(failure).map_or(Verdict::Undecided, |finding| {
            Finding { kind: Some(failure.kind.into()), ..finding }.into()
        }),
    }
}

pub(super) fn failed_fetch(rule: &Rule, failure: &Failure) -> Finding {
    Finding { kind: Some(failure.kind.into()), blame: failure.kind.blame(), ..rule.finding(&failure.detail) }
}

pub static UNREACHABLE: Rule = Rule {
    name: "unreachable",
    fault: "the feed cannot be fetched",
    about: "DNS, the connection or TLS fails, the response outlasts `timeout`, redirects go round in circles, or the \
            server answers with an error status. Riders get no realtime at all. It is our fault when the \
            evidence points to our own network, or when a local file or a limit of ours is the cause.",
    in_short: Some("The feed could not be downloaded. While that lasts, riders get no realtime at all."),
    fix: "Restore the server, or tell consumers the feed's new address.",
    may_sleep: true,
    checks: &[Check::Poll(|setting| {
        on_failure(setting, |failure| {
            let has_own_rule = matches!(
                failure.kind,
                FailureKind::Denied | FailureKind::RateLimited | FailureKind::Paused | FailureKind::Withheld
            );
            (!has_own_rule).then(|| failed_fetch(&UNREACHABLE, failure))
        })
    })],
    ..CRITICAL
};

/// The start of a text body, for a message.
fn excerpt(setting: &PollContext) -> String {
    let body = setting.poll.outcome.as_deref().unwrap_or_default();
    setting.feed.source.secrets.excerpt(body, 160)
}

fn is_text(format: Format) -> bool {
    !matches!(format, Format::Gzip | Format::Zip)
}

pub static ACCESS_DENIED: Rule = Rule {
    name: "access-denied",
    blame: Blame::Operator,
    fault: "the server refuses us",
    about: "The server answers 401 or 403, or with a challenge for bots; or, on a feed with a key, with 400, a sign-in \
            page or a text of under 1 KiB, which is how some APIs refuse one. The feed may be fine for everyone else.",
    fix: "Renew the key, or ask the agency to admit our address and User-Agent.",
    checks: &[Check::Poll(|setting| match (setting.decoded, &setting.poll.outcome) {
        (Some(Err(Undecodable::OtherFormat(format))), Ok(body))
            if setting.feed.source.has_key()
                && body.len() < 1024
                && is_text(*format)
                && *format != Format::TextDump =>
        {
            let message =
                "the server sent a short text in place of the feed, which is how some APIs refuse a key";
            Finding { examples: vec![excerpt(setting)], ..ACCESS_DENIED.finding(message) }.into()
        }
        _ => on_failure(setting, |it| {
            (it.kind == FailureKind::Denied).then(|| ACCESS_DENIED.finding(&it.detail))
        }),
    })],
    ..CRITICAL
};

pub static RATE_LIMITED: Rule = Rule {
    name: "rate-limited",
    blame: Blame::Operator,
    fault: "the server says that we ask too often",
    about: "The server answers 429. Polling slows down and honours Retry-After. In `check` this is a warning, and the \
            feed is inconclusive.",
    fix: "Add the host to `rate_limits`, or lengthen `interval`.",
    checks: &[Check::Poll(|setting| {
        let severity = if setting.one_off { Severity::Warning } else { Severity::Critical };
        on_failure(setting, |it| {
            matches!(it.kind, FailureKind::RateLimited | FailureKind::Paused)
                .then(|| Finding { severity, ..RATE_LIMITED.finding(&it.detail) })
        })
    })],
    ..CRITICAL
};

pub static UNPARSABLE: Rule = Rule {
    name: "unparsable",
    fault: "the response is not GTFS-Realtime",
    about: "The body is HTML, JSON, XML, gzip data, cut short, or otherwise no GTFS-Realtime message. Riders get no \
            realtime at all. A snapshot that is over one of our limits is our fault.",
    in_short: Some(
        "The server answers, but not with a GTFS-Realtime message. Riders get no realtime at all.",
    ),
    fix: "Serve the binary protobuf message, whole. Write it to a new file and rename that, so that nobody reads half.",
    may_sleep: true,
    follows: &[&ACCESS_DENIED],
    checks: &[Check::Poll(|setting| match setting.decoded {
        None => Verdict::Undecided,
        Some(Ok(_)) => Verdict::Pass,
        Some(Err(error)) => Finding {
            kind: Some(error.kind()),
            blame: if matches!(error, Undecodable::TooLarge { .. }) {
                Blame::Operator
            } else {
                Blame::Agency
            },
            examples: matches!(error, Undecodable::OtherFormat(it) if is_text(*it))
                .then(|| excerpt(setting))
                .into_iter()
                .collect(),
            ..UNPARSABLE.finding(error.to_string())
        }
        .into(),
    })],
    ..CRITICAL
};

pub static NOT_FETCHED: Rule = Rule {
    name: "not-fetched",
    blame: Blame::Operator,
    fault: "feedwatch chose not to fetch the feed",
    about: "A secret is not set, or in `check`, the address is not trusted with it or `rate_limits` leaves no room. \
            The feed is inconclusive.",
    fix: "Check the feed where its secret is available.",
    checks: &[
        Check::Poll(|setting| not_fetched(setting.poll.outcome.as_ref().err())),
        Check::Schedule(|context| not_fetched(context.failure.map(|(failure, _)| failure))),
    ],
    ..WARNING
};

fn not_fetched(failure: Option<&Failure>) -> Verdict {
    failure
        .filter(|it| it.kind == FailureKind::Withheld)
        .map_or(Verdict::Pass, |it| NOT_FETCHED.finding(&it.detail).into())
}

pub static SLOW_RESPONSE: Rule = Rule {
    name: "slow-response",
    fault: "the response is slow",
    about: "The feed arrives, but takes more than 5 seconds. Some consumers give up sooner.",
    fix: "Serve a prepared file, compressed, rather than building it for each request.",
    checks: &[Check::Poll(|setting| match setting.poll.took {
        _ if setting.poll.outcome.is_err() => Verdict::Undecided,
        took if took.as_secs_f64() > 5.0 => {
            SLOW_RESPONSE.finding(format!("the response took {}", span(took))).into()
        }
        _ => Verdict::Pass,
    })],
    ..WARNING
};

pub static UNRELIABLE: Rule = Rule {
    name: "unreliable",
    fault: "the feed keeps failing for short spells",
    about: "Critical verdicts fill a fifth of the last hour (`unreliable_threshold`), though none lasts long enough to \
            open an incident. Time is counted, not polls. Riders see realtime come and go.",
    fix: "Look for one bad server behind a load balancer, or a job that restarts.",
    needs_history: true,
    ..CRITICAL
};
