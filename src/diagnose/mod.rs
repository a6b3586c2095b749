//! Why trip ids do not match: each hypothesis says which ids it explains, and the best one wins.

mod not_running;
mod renumbered;
mod scope;
mod spelling;

pub use not_running::diagnose_not_running;

use crate::model::text::lossy;
use crate::model::{Cause, Diagnosis, IdPair, Time, Trim, fingerprint};
use crate::resolve::{Mention, Resolver};
use crate::schedule::Schedule;

/// The trip ids of a version that is not in force, at eight bytes each.
#[derive(Debug, PartialEq)]
pub struct TripIdSet(Vec<u64>);

impl TripIdSet {
    /// Each id is there as it stands, and as each of `trims` leaves it.
    pub fn of(schedule: &Schedule, trims: &[Trim]) -> Self {
        let ids = || schedule.trip_ids.iter().map(|(_, id)| id);
        let trimmed = trims.iter().flat_map(|trim| ids().map(|id| trim.apply(id)));
        let mut fingerprints: Vec<_> = ids().chain(trimmed).map(fingerprint).collect();
        fingerprints.sort_unstable();
        Self(fingerprints)
    }

    pub fn contains(&self, id: &[u8]) -> bool {
        self.0.binary_search(&fingerprint(id)).is_ok()
    }
}

/// A stored version other than the one in force.
pub struct OtherVersion<'a> {
    pub ids: &'a TripIdSet,
    /// When it takes effect, if it is an upcoming one.
    pub starts: Option<jiff::civil::Date>,
    /// Until when a feed may still follow it.
    pub grace_until: Option<Time>,
    /// Whether its calendar has today's service, whatever its feed_start_date says.
    pub serves_today: bool,
}

impl OtherVersion<'_> {
    pub fn holds(&self, mention: &Mention, resolver: &Resolver) -> bool {
        mention.trip_id().is_some_and(|id| self.ids.contains(resolver.rewritten(id)))
    }

    /// Whether a feed that follows it is in the right for now.
    pub fn may_be_followed(&self, now: Time) -> bool {
        self.grace_until > Some(now) || (self.starts.is_some() && self.serves_today)
    }
}

/// The evidence.
pub struct Mismatch<'a> {
    /// One mention for each unknown id, sorted by id; at least one.
    pub unknown: &'a [&'a Mention<'a>],
    pub mentions: &'a [Mention<'a>],
    pub resolver: &'a Resolver,
    pub versions: &'a [OtherVersion<'a>],
    pub now: Time,
}

impl<'a> Mismatch<'a> {
    fn ids(&self) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
        self.unknown.iter().map(|mention| mention.trip_id().unwrap_or_default())
    }
}

/// For each unknown id that a hypothesis explains: its position, and the id it should be, if known.
type Explained<'a> = Vec<(usize, Option<&'a [u8]>)>;

#[derive(Clone, Debug)]
pub struct Conclusion {
    pub cause: Cause,
    pub diagnosis: Diagnosis,
    /// Routes and stops do not match either, so our pairing is in doubt whatever the cause.
    pub pairing_in_doubt: bool,
}

const PAIRS_SHOWN: usize = 5;

pub fn diagnose(case: &Mismatch) -> Conclusion {
    let in_version = |upcoming: bool| -> Explained {
        let holds = |mention: &Mention| {
            case.versions
                .iter()
                .any(|version| version.starts.is_some() == upcoming && version.holds(mention, case.resolver))
        };
        case.unknown
            .iter()
            .enumerate()
            .filter(|(_, it)| holds(it))
            .map(|(position, _)| (position, None))
            .collect()
    };
    let everything = || (0..case.unknown.len()).map(|position| (position, None)).collect::<Explained>();
    let renumbered = renumbered::explain(case);
    let foreign = scope::is_foreign(case);
    let mut rewrite = None;

    let mut best = (Cause::Unexplained, Explained::new());
    for cause in CAUSES {
        if best.1.len() == case.unknown.len() {
            break;
        }
        let explained = match cause {
            Cause::PreviousSchedule => in_version(false),
            Cause::UpcomingSchedule => in_version(true),
            Cause::IdFormat => spelling::same_but_for_format(case),
            Cause::IdAffix => {
                let (setting, explained) = spelling::same_but_for_affix(case).unwrap_or_default();
                rewrite = Some(setting);
                explained
            }
            Cause::Renumbered => renumbered.clone(),
            Cause::SomeRoutes => scope::confined(case),
            // Finding most ids in another version of this schedule shows that the pairing is right.
            Cause::WrongSchedule
                if foreign && !(is_version(best.0) && best.1.len() * 2 > case.unknown.len()) =>
            {
                everything()
            }
            _ => continue,
        };
        // A few ids will match anything by chance.
        if explained.len() > best.1.len() && explained.len() * 10 >= case.unknown.len() {
            best = (cause, explained);
        }
    }
    let (cause, explained) = best;
    let explains = explained.len();
    let shown = if explained.is_empty() { everything() } else { explained };
    let ids: Vec<_> = case.ids().collect();
    let pair = |(position, expected): (usize, Option<&[u8]>)| {
        let by_timing = renumbered.iter().find(|(other, _)| *other == position).and_then(|(_, id)| *id);
        IdPair {
            realtime: lossy(ids[position]).into(),
            schedule: expected.or(by_timing).map(|id| lossy(id).into()),
        }
    };
    let end = |id: Option<&&[u8]>| lossy(id.copied().unwrap_or_default()).into_owned();
    let diagnosis = Diagnosis {
        explains,
        pairs: shown.into_iter().take(PAIRS_SHOWN).map(pair).collect(),
        range: (end(ids.first()), end(ids.last())),
        expected: scope::expected_ids(case, PAIRS_SHOWN),
        who_fixes: who_fixes(cause).to_owned(),
        setting: rewrite.filter(|_| cause == Cause::IdAffix).map(|rewrite| format!("rewrite: {rewrite}")),
    };
    Conclusion { cause, diagnosis, pairing_in_doubt: foreign && !is_version(cause) }
}

const CAUSES: [Cause; 7] = [
    Cause::PreviousSchedule,
    Cause::UpcomingSchedule,
    Cause::IdFormat,
    Cause::IdAffix,
    Cause::Renumbered,
    Cause::SomeRoutes,
    Cause::WrongSchedule,
];

fn is_version(cause: Cause) -> bool {
    matches!(cause, Cause::PreviousSchedule | Cause::UpcomingSchedule)
}

fn who_fixes(cause: Cause) -> &'static str {
    match cause {
        Cause::PreviousSchedule => {
            "The ids are from the previous schedule. The realtime vendor usually fixes this, by loading the current one."
        }
        Cause::UpcomingSchedule => {
            "The ids are from a schedule that is not yet in force. The realtime vendor usually fixes this, by switching on the right date."
        }
        Cause::IdFormat => {
            "The ids differ only in letter case, spaces or leading zeros. The realtime vendor usually fixes this, by copying ids unchanged."
        }
        Cause::IdAffix => {
            "The ids differ by a prefix or suffix. Whoever adds it usually fixes this: the schedule's exporter or the realtime vendor."
        }
        Cause::Renumbered => {
            "The same runs have other ids in the schedule. The agency usually fixes this, by publishing the export that its realtime system uses."
        }
        Cause::SomeRoutes => {
            "The ids keep to a few routes or stops, and the rest match. The agency's scheduling team usually fixes this, by publishing those trips."
        }
        Cause::WrongSchedule => {
            "Route and stop ids do not match either. Ops usually fix this, by pairing the feed with the right schedule."
        }
        Cause::WrongDay => {
            "The ids are those of the same runs on another day. The realtime vendor usually fixes this, by loading the published calendar."
        }
        Cause::WrongDate => {
            "The trips run now, but start_date is one day off. The realtime vendor usually fixes this, by sending the service date."
        }
        Cause::NoService => {
            "The published calendar has no service on that day. Whoever keeps the calendar usually fixes this, by publishing the day's service."
        }
        Cause::Late | Cause::Early | Cause::WholeHours | Cause::Timetable | Cause::Erratic => {
            "The realtime vendor usually fixes this."
        }
        Cause::Unexplained => {
            "No pattern explains the ids. The agency and its realtime vendor usually fix this, by comparing the schedules that they hold."
        }
    }
}
