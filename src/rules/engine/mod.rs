//! Running the rules over one poll.

mod audit;
mod harm;
mod judgement;
mod past;
mod peers;
mod scene;
mod walk;

pub(super) use audit::StopMatch;
pub use audit::{Audit, Visit};
pub use judgement::{DELAY_BOUNDS, Judgement, TripCounts};
pub use past::Past;
pub use peers::Peers;
pub(super) use peers::{Outlook, UpdateFacts};
pub use scene::{Scene, Setting};

use super::{Check, Rule, ScheduleScene, Verdict};
use crate::model::FeedKind;

/// Judges one poll of a realtime feed, and notes in `past` and `peers` what later polls will need.
///
/// `audit_all` is asked, after an audit of a sample, whether the result calls for every trip.
pub fn judge(
    setting: &Setting,
    past: &mut Past,
    peers: &mut Peers,
    audit_all: impl Fn(&Judgement) -> bool,
) -> Judgement {
    let of_poll = || {
        verdicts(|check| match check {
            Check::Poll(check) => Some(check(setting)),
            _ => None,
        })
    };
    let Some(observation) = setting.observation else { return Judgement::of_poll(setting, of_poll(), None) };
    let scene = Scene::new(setting, observation, past, peers);
    let pass = |sample: Option<usize>| {
        let chosen = past.choose(scene.mentions, sample);
        let mut walk = walk::Walk::over(&scene, &chosen);
        let mut all = of_poll();
        all.append(&mut walk.verdicts);
        let root_cause = harm::raise_root_cause(&scene, &mut all);
        (Judgement::of_snapshot(&scene, all, root_cause, &walk), walk)
    };
    let (mut judgement, mut walk) = pass(setting.sample);
    if !judgement.audited_all && audit_all(&judgement) {
        (judgement, walk) = pass(None);
    }
    let recollection = past::Recollection::from(&scene, walk.sightings);
    let news = scene.own_news.with_outlooks(&walk.outlooks);
    past.remember(recollection, &observation.mentions, setting.sample);
    if setting.feed.kind != FeedKind::VehiclePositions {
        peers.record(setting.feed, news);
    }
    judgement
}

pub fn judge_schedule(scene: &ScheduleScene) -> Judgement {
    let verdicts = verdicts(|check| match check {
        Check::Schedule(check) => Some(check(scene)),
        _ => None,
    });
    Judgement::of_schedule(scene, verdicts)
}

type Verdicts = Vec<(&'static Rule, Verdict)>;

fn verdicts(run: impl Fn(&Check) -> Option<Verdict>) -> Verdicts {
    Rule::all()
        .flat_map(|rule| rule.checks.iter().filter_map(&run).map(move |verdict| (rule, verdict)))
        .collect()
}
