//! Trip updates and vehicle positions compared with each other. The two arrive at different moments,
//! so only runs in mid-course are compared.

use foldhash::{HashMap, HashSet};

use super::positions::{is_on_rails, point};
use super::*;
use crate::model::fingerprint;
use crate::model::geo::Point;
use crate::realtime::posix_stamp;
use crate::resolve::{Run, RunKey};
use crate::rules::engine::{NextPrediction, UpdateFacts};

fn update_for(context: &SnapshotContext, run: &RunKey) -> Option<UpdateFacts> {
    context
        .gist()
        .filter(|gist| gist.has_recent_updates(context.now()))
        .find_map(|gist| gist.updates.get(run).copied())
}

fn mid_run<'a>(context: &SnapshotContext<'a>) -> impl Iterator<Item = (&'a Mention<'a>, &'a Run<'a>)> {
    let now = context.now();
    let runs = context.mentions.iter().filter_map(|mention| Some((mention, mention.run()?)));
    runs.filter(move |(mention, run)| run.is_mid_run(now) && !mention.relationship.is_cancelled())
}

fn without_updates(context: &SnapshotContext) -> Option<Verdict> {
    (!context.gist().any(|gist| gist.has_recent_updates(context.now())))
        .then_some(Verdict::Skipped("there are no recent trip updates to compare with"))
}

pub static PAIRING_MISMATCH: Rule = Rule {
    name: "pairing-mismatch",
    codes: &["E047"],
    fault: "the trip update names another vehicle",
    about: "The two feeds disagree on which vehicle runs the trip, so apps show one vehicle's position with another's \
            predictions. For coupled trains it is enough that one unit agrees.",
    fix: "Take both feeds from the same assignment, and use the same vehicle ids.",
    differs: Some("Works across separate feeds, for runs in mid-course, and counts a run once."),
    needs: &[Need::Timetable, Need::Fresh],
    checks: &[Check::Snapshot(Scope::Positions, |context| {
        without_updates(context).unwrap_or_else(|| {
            let paired =
                mid_run(context).filter(|(it, _)| it.position.is_some()).filter_map(|(mention, run)| {
                    Some((
                        mention,
                        run.key,
                        update_for(context, &run.key)?.vehicle? == fingerprint(mention.vehicle_id()?),
                    ))
                });
            let (agreeing, others): (Vec<_>, Vec<_>) = paired.partition(|(_, _, agrees)| *agrees);
            let mut settled: HashSet<_> = agreeing.iter().map(|(_, run, _)| *run).collect();
            PAIRING_MISMATCH.over(
                context.settings(),
                "vehicles",
                agreeing.iter().chain(&others),
                |(it, run, _)| settled.insert(*run).then(|| it.label()),
            )
        })
    })],
    ..ERROR
};

pub static MISSING_FROM_OTHER_FEED: Rule = Rule {
    name: "missing-from-other-feed",
    codes: &["W003"],
    fault: "in only one of trip updates and vehicle positions",
    about: "A run in mid-course has a position but no predictions, or a vehicle assigned but no position. Only routes \
            that both feeds carry are compared.",
    fix: "Publish both for every running trip.",
    differs: Some(
        "Works across separate feeds and counts a run once. Updates for a vehicle's later trips need no position.",
    ),
    needs: &[Need::Timetable, Need::Fresh],
    checks: &[Check::Snapshot(Scope::Positions, |context| {
        without_updates(context).unwrap_or_else(|| {
            let route_of = |run: &RunKey| {
                Some((run.schedule, context.schedules().get(run.schedule)?.trip(run.trip).route))
            };
            let positions = || context.mentions.iter().filter(|mention| mention.position.is_some());
            let located = context.set_of(positions().filter_map(|it| Some(it.run()?.key)));
            let vehicles = context.set_of(positions().filter_map(Mention::vehicle_id).map(fingerprint));
            let updates = || {
                context
                    .gist()
                    .filter(|gist| gist.has_recent_updates(context.now()))
                    .flat_map(|gist| &gist.updates)
            };
            let routes = [
                located.iter().map(route_of).collect::<HashSet<_>>(),
                updates().map(|(run, _)| route_of(run)).collect(),
            ];

            // A late vehicle is still on its previous trip, which is no fault.
            let expects_position = |facts: &UpdateFacts| {
                facts.mid_run && facts.vehicle.is_some_and(|it| !vehicles.contains(&it))
            };
            let mut unlocated: Vec<_> = updates()
                .filter(|(run, facts)| expects_position(facts) && !located.contains(run))
                .map(|(run, _)| *run)
                .collect();
            unlocated.sort_unstable();
            let with_position = mid_run(context).filter(|(it, _)| it.position.is_some());
            let runs = with_position.map(|(_, run)| {
                (run.key, update_for(context, &run.key).is_none().then_some("no trip update"))
            });
            let runs = runs.chain(unlocated.into_iter().map(|run| (run, Some("no position"))));
            MISSING_FROM_OTHER_FEED.over(context.settings(), "runs", runs, |(run, lack)| {
                let lack = lack.filter(|_| routes.iter().all(|side| side.contains(&route_of(&run))))?;
                Some(format!(
                    "trip {}: {lack}",
                    lossy(context.schedules().get(run.schedule)?.trip_ids.name(run.trip))
                ))
            })
        })
    })],
    ..WARNING
};

/// The stop that a vehicle is nearest to, if that is clearly further along than `sequence`.
fn sequence_beyond(run: &Run, sequence: u32, vehicle: Point) -> Option<u32> {
    const CLEARLY_METRES: f64 = 1000.0;
    let timetable = run.timetable()?;
    let (reached, beyond) = timetable.calls.split_at(timetable.position_of(sequence)? + 1);
    let away =
        |call: &crate::schedule::Call| Some(run.schedule.stop(call.stop?).position?.metres_to(vehicle));
    let mut nearest_reached = f64::INFINITY;
    for call in reached.iter().rev() {
        nearest_reached = nearest_reached.min(away(call).filter(|metres| *metres > CLEARLY_METRES)?);
    }
    let (nearest, call) =
        beyond.iter().filter_map(|call| Some((away(call)?, call))).min_by(|a, b| a.0.total_cmp(&b.0))?;
    (nearest * 3.0 < nearest_reached).then_some(call.sequence)
}

pub static PREDICTION_CONTRADICTS_POSITION: Rule = Rule {
    name: "prediction-contradicts-position",
    fault: "the vehicle has passed a stop that it is predicted to reach later",
    about: "By its current_stop_sequence, or else its coordinates, the vehicle is beyond a stop that the trip update puts 5 minutes or more \
            ahead. Riders wait for a vehicle that has gone.",
    fix: "Compute predictions from the latest position.",
    needs: &[Need::Timetable, Need::Fresh],
    checks: &[Check::Snapshot(Scope::Positions, |context| {
        without_updates(context).unwrap_or_else(|| {
            let vehicles =
                mid_run(context).filter_map(|(mention, run)| Some((mention, run, mention.position?)));
            PREDICTION_CONTRADICTS_POSITION.over(
                context.settings(),
                "vehicles",
                vehicles,
                |(mention, run, position)| {
                    if run.keeps_headway() {
                        return None;
                    }
                    let facts = update_for(context, &run.key)?;
                    let next_prediction = facts.next_prediction?;
                    let lead = next_prediction.time
                        - posix_stamp(position.timestamp).unwrap_or(0).max(context.now().unix());
                    let is_same_vehicle =
                        facts.vehicle.zip(mention.vehicle_id()).is_none_or(|(a, b)| a == fingerprint(b));
                    if !is_same_vehicle || lead < NextPrediction::MARGIN {
                        return None;
                    }
                    let at = position
                        .current_stop_sequence
                        .or_else(|| sequence_beyond(run, next_prediction.sequence, point(position)?))?;
                    (at > next_prediction.sequence).then(|| {
                        format!(
                            "{}: at stop_sequence {at}, but due at {} in {}",
                            mention.label(),
                            next_prediction.sequence,
                            seconds(lead)
                        )
                    })
                },
            )
        })
    })],
    ..WARNING
};

pub static VEHICLE_ON_TWO_TRIPS: Rule = Rule {
    name: "vehicle-on-two-trips",
    fault: "its vehicle is in mid-run on another trip",
    about: "Trip updates put one vehicle on two runs that are both well under way. Trips of one block, and trains, \
            which can be coupled, are exempt.",
    fix: "Release a vehicle from its trip when it takes another.",
    needs: &[Need::Timetable, Need::Fresh],
    checks: &[Check::Snapshot(Scope::Trips, |context| {
        let mut first_runs: HashMap<&[u8], &Run> =
            HashMap::with_capacity_and_hasher(context.mentions.len(), Default::default());
        let updates = mid_run(context)
            .filter(|(it, run)| it.update.is_some() && !is_on_rails(it) && run.frequencies().is_empty());
        VEHICLE_ON_TWO_TRIPS.over(context.settings(), "trip updates", updates, |(mention, run)| {
            let other = *first_runs.entry(mention.vehicle_id()?).or_insert(run);
            let block = |run: &Run| run.schedule.trip(run.key.trip).block;
            let same_block = block(run).is_some() && block(run) == block(other);
            (other.key != run.key && !same_block)
                .then(|| format!("{}: also {}", mention.label(), lossy(other.id())))
        })
    })],
    ..WARNING
};
