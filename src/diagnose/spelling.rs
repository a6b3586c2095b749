//! Ids that are the schedule's, spelt differently.

use foldhash::HashMap;
use itertools::Itertools;

use super::{Explained, Mismatch};
use crate::model::{Rewrite, Trim};
use crate::realtime::wire::filled;
use crate::schedule::{Schedule, TripIx, add_days};

/// A scheduled trip that an unknown id might mean.
struct Candidate<'a> {
    schedule: &'a Schedule,
    trip: TripIx,
    id: &'a [u8],
}

/// In a large schedule only the trips of yesterday and today, which keeps the search quick.
fn candidates<'a>(case: &Mismatch<'a>) -> Vec<Candidate<'a>> {
    let mut candidates = Vec::new();
    for schedule in &case.resolver.schedules {
        let today = schedule.today(case.now);
        let dates = [today, add_days(today, -1)];
        let mut current = HashMap::default();
        let mut is_current = |trip| {
            let runs = || dates.iter().any(|date| schedule.may_run_on(trip, *date));
            *current.entry(schedule.trip(trip).service).or_insert_with(runs)
        };
        let (near, far): (Vec<_>, Vec<_>) = schedule.trip_ids.iter().partition(|(trip, _)| is_current(*trip));
        let far = far.into_iter().filter(|_| schedule.trip_ids.len() < 50_000);
        candidates.extend(near.into_iter().chain(far).map(|(trip, id)| Candidate { schedule, trip, id }));
    }
    candidates
}

/// Lower case, without spaces, and without the leading zeros of any number.
fn normalize(id: &[u8], into: &mut Vec<u8>) {
    into.clear();
    for byte in id.iter().filter(|byte| !byte.is_ascii_whitespace()) {
        let leading_zero = matches!(into.as_slice(), [b'0'])
            || matches!(into.as_slice(), [.., before, b'0'] if !before.is_ascii_digit());
        if leading_zero && byte.is_ascii_digit() {
            into.pop();
        }
        into.push(byte.to_ascii_lowercase());
    }
}

pub(super) fn same_but_for_format<'a>(case: &Mismatch<'a>) -> Explained<'a> {
    let mut plain = Vec::new();
    let mut wanted: HashMap<Vec<u8>, Vec<usize>> = HashMap::default();
    for (position, id) in case.ids().enumerate() {
        normalize(id, &mut plain);
        wanted.entry(plain.clone()).or_default().push(position);
    }
    let mut explained = Explained::new();
    for candidate in candidates(case) {
        normalize(candidate.id, &mut plain);
        explained.extend(
            wanted.remove(&plain).into_iter().flatten().map(|position| (position, Some(candidate.id))),
        );
    }
    explained.sort_unstable();
    explained
}

/// The one rewrite that explains the most ids. It is chosen on a sample, then tried on all.
pub(super) fn same_but_for_affix<'a>(case: &Mismatch<'a>) -> Option<(Rewrite, Explained<'a>)> {
    let candidates = candidates(case);
    let everyone: Vec<_> = case.ids().enumerate().collect();
    let sample: Vec<_> = spread(&everyone, 200).copied().collect();
    let scheduled: Vec<_> = spread(&candidates, 200).map(|candidate| candidate.id).collect();
    let realtime_trims = trims(&sample.iter().map(|(_, id)| *id).collect::<Vec<_>>());

    let mut best: Option<(usize, Rewrite)> = None;
    for schedule in trims(&scheduled) {
        let scores = matches(case, &sample, &realtime_trims, &candidates, &schedule);
        for (realtime, explained) in realtime_trims.iter().zip(scores) {
            // Cutting a constant off both sides would turn any t1 into any x1.
            let is_constant = |trim: &Trim| trim.strip_prefix.is_some() || trim.strip_suffix.is_some();
            let is_forced = !realtime.is_empty()
                && !schedule.is_empty()
                && (is_constant(realtime) || is_constant(&schedule));
            if !is_forced && explained.len() > best.as_ref().map_or(0, |best| best.0) {
                best = Some((
                    explained.len(),
                    Rewrite { realtime: realtime.clone(), schedule: schedule.clone() },
                ));
            }
        }
        if best.as_ref().is_some_and(|best| best.0 == sample.len()) {
            break;
        }
    }
    let (_, rewrite) = best?;
    let realtime = std::slice::from_ref(&rewrite.realtime);
    let explained = matches(case, &everyone, realtime, &candidates, &rewrite.schedule).pop()?;
    Some((rewrite, explained))
}

fn spread<T>(items: &[T], count: usize) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(count).max(1))
}

/// For each of `realtime_trims`, the ids that then match a candidate trimmed by `schedule_trim`.
fn matches<'a>(
    case: &Mismatch<'a>,
    ids: &[(usize, &[u8])],
    realtime_trims: &[Trim],
    candidates: &[Candidate<'a>],
    schedule_trim: &Trim,
) -> Vec<Explained<'a>> {
    /// What is left of an id must still pick out a trip, give or take one copy for each kind of day.
    const MOST_RIVALS: usize = 12;
    let mut found: HashMap<&[u8], Vec<&Candidate>> = HashMap::default();
    for (trim, (_, id)) in realtime_trims.iter().cartesian_product(ids) {
        found.entry(trim.apply(id)).or_default();
    }
    for candidate in candidates {
        if let Some(rivals) =
            found.get_mut(schedule_trim.apply(candidate.id)).filter(|it| it.len() <= MOST_RIVALS)
        {
            rivals.push(candidate);
        }
    }
    let explain = |trim: &Trim| {
        let uses = ids.iter().map(|(_, id)| trim.apply(id)).counts();
        let counterpart = |&(position, id): &(usize, &[u8])| {
            let core = trim.apply(id);
            let rivals = found
                .get(core)
                .filter(|it| it.len() <= MOST_RIVALS && !core.is_empty() && uses[core] == 1)?;
            let stated_route = filled(&case.unknown[position].descriptor.route_id);
            let agrees = |it: &&&Candidate| {
                let route = stated_route.and_then(|route| it.schedule.route_ids.get(route));
                route.is_none_or(|route| route == it.schedule.trip(it.trip).route)
            };
            Some((position, Some(rivals.iter().find(agrees)?.id)))
        };
        ids.iter().filter_map(counterpart).collect()
    };
    realtime_trims.iter().map(explain).collect()
}

/// The ways of trimming that suit ids like these, simplest first.
fn trims(ids: &[&[u8]]) -> Vec<Trim> {
    let mut trims = vec![Trim::default()];
    let most = |holds: &dyn Fn(&[u8]) -> bool| ids.iter().filter(|id| holds(id)).count() * 3 >= ids.len();
    for separator in "_:-.|#~@/ ".bytes().filter(|separator| most(&|id| id.contains(separator))) {
        let mark = || Some(char::from(separator).to_string());
        trims.push(Trim { after_first: mark(), ..Trim::default() });
        trims.push(Trim { before_last: mark(), ..Trim::default() });
        if most(&|id| memchr::memchr_iter(separator, id).count() > 1) {
            trims.push(Trim { after_last: mark(), ..Trim::default() });
            trims.push(Trim { before_first: mark(), ..Trim::default() });
            trims.push(Trim { after_first: mark(), before_last: mark(), ..Trim::default() });
        }
    }
    // A constant can end anywhere in what the ids share, since the true ids may share something too.
    let model = ids.get(ids.len() / 2).and_then(|id| str::from_utf8(id).ok()).unwrap_or_default();
    let shared = |holds: &dyn Fn(&[u8]) -> bool| ids.iter().filter(|id| holds(id)).count() * 2 > ids.len();
    let cuts: Vec<_> = model.char_indices().skip(1).map(|(at, _)| model.split_at(at)).collect();
    let prefixes =
        cuts.iter().map(|cut| cut.0).take_while(|prefix| shared(&|id| id.starts_with(prefix.as_bytes())));
    let suffixes =
        cuts.iter().rev().map(|cut| cut.1).take_while(|suffix| shared(&|id| id.ends_with(suffix.as_bytes())));
    trims.extend(
        prefixes.take(16).map(|prefix| Trim { strip_prefix: Some(prefix.into()), ..Trim::default() }),
    );
    trims.extend(
        suffixes.take(16).map(|suffix| Trim { strip_suffix: Some(suffix.into()), ..Trim::default() }),
    );
    trims
}
