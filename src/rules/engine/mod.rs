//! Running the rules over one poll.

mod audit;
mod context;
mod harm;
mod judgement;
mod past;
mod sibling_feeds;
mod walk;

pub(super) use audit::StopMatch;
pub use audit::{Audit, Visit};
pub use context::{Accuracy, Collapsed, PollContext, SnapshotContext};
pub use judgement::{DELAY_BOUNDS, Judgement, TripCounts};
pub use past::PollMemory;
pub use sibling_feeds::SiblingFeeds;
pub(super) use sibling_feeds::{NextPrediction, UpdateFacts};

use super::{Check, Rule, ScheduleContext, Verdict};
use crate::model::FeedKind;

/// Judges one poll of a realtime feed, and notes in `past` and `sibling_feeds` what later polls will need.
///
/// `audit_all` is asked, after an audit of a sample, whether the result calls for every trip.
pub fn judge(
    setting: &PollContext,
    past: &mut PollMemory,
    sibling_feeds: &mut SiblingFeeds,
    audit_all: impl Fn(&Judgement) -> bool,
) -> Judgement {
    let of_poll = || {
        verdicts(|check| match check {
            Check::Poll(check) => Some(check(setting)),
            _ => None,
        })
    };
    let Some(observation) = setting.observation else { return Judgement::of_poll(setting, of_poll(), None) };
    let context = SnapshotContext::new(setting, observation, past, sibling_feeds);
    let pass = |sample: Option<usize>| {
        let chosen = past.choose(context.mentions, sample);
        let mut walk = walk::Walk::over(&context, &chosen);
        let mut all = of_poll();
        all.append(&mut walk.verdicts);
        let root_cause = harm::raise_root_cause(&context, &mut all);
        (Judgement::of_snapshot(&context, all, root_cause, &walk), walk)
    };
    let (mut judgement, mut walk) = pass(setting.sample);
    if !judgement.audited_all && audit_all(&judgement) {
        (judgement, walk) = pass(None);
    }
    let previous_poll = past::PreviousPoll::from(&context, walk.audited_entities);
    let gist = context.own_gist.with_next_predictions(&walk.next_predictions);
    past.remember(previous_poll, &observation.mentions, setting.sample);
    if setting.feed.kind != FeedKind::VehiclePositions {
        sibling_feeds.record(setting.feed, gist);
    }
    judgement
}

pub fn judge_schedule(context: &ScheduleContext) -> Judgement {
    let verdicts = verdicts(|check| match check {
        Check::Schedule(check) => Some(check(context)),
        _ => None,
    });
    Judgement::of_schedule(context, verdicts)
}

type Verdicts = Vec<(&'static Rule, Verdict)>;

fn verdicts(run: impl Fn(&Check) -> Option<Verdict>) -> Verdicts {
    Rule::all()
        .flat_map(|rule| rule.checks.iter().filter_map(&run).map(move |verdict| (rule, verdict)))
        .collect()
}
