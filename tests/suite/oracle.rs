//! Counts on randomly damaged feeds, code by code, against PyPI's port of MobilityData's validator.

use std::collections::{BTreeMap, BTreeSet};

use feedwatch::demo::chance;
use feedwatch::rules::Rule;

use crate::support::services::provided;
use crate::support::*;

type Damage = fn(&mut FeedEntity);

fn stop(entity: &mut FeedEntity, nth: usize) -> &mut StopTimeUpdate {
    &mut trip_update(entity).stop_time_update[nth]
}

fn trip_update(entity: &mut FeedEntity) -> &mut TripUpdate {
    entity.trip_update.as_mut().unwrap()
}

fn trip(entity: &mut FeedEntity) -> &mut TripDescriptor {
    match entity.vehicle.as_mut() {
        Some(vehicle) => vehicle.trip.as_mut().unwrap(),
        None => entity.trip_update.as_mut().unwrap().trip.as_mut().unwrap(),
    }
}

fn position(entity: &mut FeedEntity) -> &mut Position {
    entity.vehicle.as_mut().unwrap().position.as_mut().unwrap()
}

/// Each damage, with the codes on which it makes the two differ for a reason that docs/rules.md gives.
const OF_DESCRIPTORS: &[(Damage, &[&str])] = &[
    (|it| trip(it).trip_id = text(format!("lost-{:?}", it.id)), &[]),
    (|it| trip(it).route_id = text("nowhere"), &[]),
    (|it| trip(it).route_id = text(if trip(it).route_id == text("C1") { "C2" } else { "C1" }), &[]),
    (|it| trip(it).direction_id = trip(it).direction_id.map(|direction| 1 - direction), &[]),
    (|it| trip(it).start_time = text("03:03:03"), &[]),
    (|it| trip(it).start_time = text("soon"), &["E023"]),
    (|it| trip(it).start_date = text("2027-01-06"), &[]),
    (|it| trip(it).schedule_relationship = None, &[]),
    (|it| trip(it).schedule_relationship = Some(1), &[]),
    (|it| it.is_deleted = Some(true), &[]),
    (|it| it.is_deleted = Some(false), &["E039"]),
];

const OF_UPDATES: &[(Damage, &[&str])] = &[
    (|it| stop(it, 1).stop_id = text("nowhere"), &["E045"]),
    (|it| stop(it, 1).stop_id = text("C10000"), &[]),
    (|it| trip_update(it).stop_time_update.last_mut().unwrap().stop_sequence = Some(999), &[]),
    (|it| trip_update(it).stop_time_update.swap(1, 2), &["E022", "E051"]),
    (|it| *stop(it, 2) = stop(it, 1).clone(), &["E002", "E022", "E051"]),
    (|it| (stop(it, 1).stop_id, stop(it, 1).stop_sequence) = (None, None), &[]),
    (|it| (stop(it, 1).arrival, stop(it, 1).departure) = (None, None), &[]),
    (|it| stop(it, 1).arrival = Some(StopTimeEvent::default()), &[]),
    (|it| (stop(it, 1).schedule_relationship, stop(it, 1).arrival) = (Some(2), None), &[]),
    (|it| stop(it, 1).schedule_relationship = Some(2), &["E042"]),
    (|it| stop(it, 1).departure = event(stop(it, 1).arrival.as_ref().unwrap().time.unwrap() - 5), &[]),
    (|it| trip_update(it).stop_time_update.last_mut().unwrap().departure = event(NOW * 1000), &[]),
    (|it| trip_update(it).stop_time_update.clear(), &[]),
    (|it| trip_update(it).timestamp = None, &[]),
    (|it| trip_update(it).timestamp = Some(NOW as u64 + 30), &[]),
    (|it| trip_update(it).timestamp = Some(NOW as u64 + 1), &["E012"]),
    (|it| trip_update(it).vehicle = None, &[]),
];

const OF_VEHICLES: &[(Damage, &[&str])] = &[
    (|it| position(it).latitude = Some(95.0), &[]),
    (|it| position(it).latitude = Some(50.0), &[]),
    (|it| position(it).bearing = Some(400.0), &[]),
    (|it| position(it).speed = Some(90.0), &[]),
    (|it| position(it).speed = Some(27.0), &["W004"]),
    (|it| it.vehicle.as_mut().unwrap().stop_id = text("nowhere"), &[]),
    (|it| it.vehicle.as_mut().unwrap().vehicle = None, &[]),
    (|it| it.vehicle.as_mut().unwrap().vehicle.as_mut().unwrap().id = text("twin"), &[]),
];

const OF_ALERTS: &[(Damage, &[&str])] = &[
    (|it| it.alert.as_mut().unwrap().informed_entity.clear(), &[]),
    (|it| it.alert.as_mut().unwrap().informed_entity = vec![EntitySelector::default()], &[]),
    (|it| it.alert.as_mut().unwrap().informed_entity[0].agency_id = text("nobody"), &[]),
    (|it| it.alert.as_mut().unwrap().informed_entity[0].stop_id = text("nowhere"), &[]),
    (|it| it.alert.as_mut().unwrap().informed_entity[0].route_id = text("nowhere"), &["E004"]),
];

struct Case {
    kind: FeedKind,
    message: FeedMessage,
    may_differ: BTreeSet<&'static str>,
}

/// A few kinds of damage, each done to a few entities: too few for a critical finding to hide the others.
fn damaged(city: &City, seed: usize) -> Case {
    let (kind, damages) = match seed % 5 {
        0..=2 => (TripUpdates, [OF_DESCRIPTORS, OF_UPDATES, OF_UPDATES].concat()),
        3 => (VehiclePositions, [OF_DESCRIPTORS, OF_VEHICLES, OF_VEHICLES].concat()),
        _ => (Alerts, OF_ALERTS.to_vec()),
    };
    let mut message = city.snapshot(kind, Time::from_unix(NOW));
    if kind == Alerts {
        let notice = |n| FeedEntity {
            id: text(format!("{n}")),
            ..alert(|it| it.informed_entity[0].route_id = text("C1"))
        };
        message.entity = (0..100).map(notice).collect();
    }
    let is_long =
        |it: &&mut FeedEntity| it.trip_update.as_ref().is_none_or(|it| it.stop_time_update.len() > 4);
    let mut may_differ = BTreeSet::new();
    for (nth, entity) in message.entity.iter_mut().filter(is_long).enumerate() {
        if chance((seed, nth)) < 0.08 {
            let (damage, codes) =
                damages[(chance((seed, "damage", nth % 3)) * damages.len() as f64) as usize];
            damage(entity);
            may_differ.extend(codes);
        }
    }
    Case { kind, message, may_differ }
}

#[test]
#[ignore = "needs gtfs-rt-validator"]
fn counts_agree_with_the_canonical_validator_but_for_the_documented_differences() {
    let (city, scratch) = (day_city(20), Scratch::new());
    let schedule = gtfs::load(&city.schedule(), None).unwrap();
    scratch.write("gtfs.zip", city.schedule());
    let validator =
        std::path::Path::new(&provided("FEEDWATCH_TEST_PYTHON")).with_file_name("gtfs-rt-validator");
    let cases: Vec<_> = (0..150).map(|seed| damaged(&city, seed)).collect();
    for (seed, case) in cases.iter().enumerate() {
        scratch.write(&format!("rt/{seed}.pb"), case.message.bytes());
        let file = std::fs::File::open(scratch.path(&format!("rt/{seed}.pb"))).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + Duration::from_secs(NOW as u64)).unwrap();
    }
    let arguments = ["--compat", "-gtfs", "gtfs.zip", "-gtfsRealtimePath", "rt", "-sort", "date"];
    Ran::of(scratch.command(validator.to_str().unwrap()).args(arguments)).exits(0);

    let config = rig::config(&format!("\n    sample: all{}", rig::FEEDS));
    let (mut agreed, mut surprises) = (BTreeSet::new(), Vec::new());
    for (seed, case) in cases.into_iter().enumerate() {
        let mut counts = BTreeMap::<String, (usize, usize)>::new();
        let results: Vec<Value> =
            serde_json::from_str(&scratch.read(&format!("rt/{seed}.pb.results.json"))).unwrap();
        for result in results {
            let code = result["errorMessage"]["validationRule"]["errorId"].as_str().unwrap();
            counts.entry(code.to_owned()).or_default().1 = result["occurrenceList"].as_array().unwrap().len();
        }
        // It takes the cases for successive polls of one feed.
        counts.remove("E017");
        let rig = Rig::configured(config, NOW)
            .publishing(schedule.clone())
            .got(case.kind, Ok(case.message.bytes()));
        for finding in &rig.judgement(case.kind).findings {
            for code in finding.codes.iter().filter(|code| code.starts_with(['E', 'W'])) {
                counts.entry(code.to_string()).or_default().0 += finding.count;
            }
        }
        for (code, (ours, theirs)) in counts {
            let is_documented = Rule::find(&code).unwrap().iter().any(|rule| rule.differs.is_some());
            if ours == theirs {
                agreed.insert(code);
            } else if !(is_documented && case.may_differ.contains(code.as_str())) {
                surprises.push(format!("seed {seed}, {code}: we count {ours}, it counts {theirs}"));
            }
        }
    }
    assert!(surprises.is_empty(), "{surprises:#?}");
    assert!(agreed.len() >= 28, "too few codes were compared: {agreed:?}");
}
