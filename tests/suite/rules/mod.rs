//! For every rule, a case where it fires and a near miss where it does not.

use feedwatch::rules::Rule;

use crate::support::*;

/// Makes two tests of each entry. The rule is the entry's name with `-` for `_`.
macro_rules! cases {
    ($($rule:ident: $fires:expr, $spares:expr;)*) => {
        pub const COVERED: &[&str] = &[$(stringify!($rule)),*];
        $(mod $rule {
            use super::*;

            #[test]
            fn fires() {
                crate::rules::assert_fires(stringify!($rule), &$fires);
            }

            #[test]
            fn spares_a_near_miss() {
                crate::rules::assert_spares(stringify!($rule), &$spares);
            }
        })*
    };
}

mod alerts;
mod feeds;
mod stops;
mod trips;
mod vehicles;

#[track_caller]
fn assert_fires(name: &str, rig: &Rig) {
    let rule = name.replace('_', "-");
    assert!(
        rig.finding(&rule).is_some(),
        "{rule} did not fire; these did: {:?}",
        rig.rules_from(Severity::Warning)
    );
}

#[track_caller]
fn assert_spares(name: &str, rig: &Rig) {
    let rule = name.replace('_', "-");
    assert_eq!(rig.finding(&rule), None);
    let skipped = rig
        .judgements()
        .flat_map(|judgement| &judgement.skipped)
        .find(|skipped| skipped.rule.as_str() == rule);
    assert_eq!(skipped, None, "a near miss must be judged");
}

fn one(entity: FeedEntity) -> Rig {
    one_in(&Gtfs::town(), entity)
}

fn one_in(gtfs: &Gtfs, entity: FeedEntity) -> Rig {
    let kind = match &entity {
        FeedEntity { vehicle: Some(_), .. } => VehiclePositions,
        FeedEntity { alert: Some(_), .. } => Alerts,
        _ => TripUpdates,
    };
    Rig::new(gtfs).sent(kind, [entity])
}

#[test]
fn every_rule_has_both_cases() {
    let covered =
        [alerts::COVERED, feeds::COVERED, stops::COVERED, trips::COVERED, vehicles::COVERED].concat();
    let lacking: Vec<_> = Rule::all()
        .map(|rule| rule.name)
        .filter(|name| !covered.contains(&name.replace('-', "_").as_str()))
        .collect();
    assert_eq!(lacking, [""; 0]);
}

#[test]
fn every_rule_is_explained_under_a_name_of_its_own() {
    for rule in Rule::all() {
        assert!(
            [rule.fault, rule.about, rule.fix].iter().all(|text| text.len() > 10),
            "{} lacks an explanation",
            rule.name
        );
        assert_eq!(Rule::find(rule.name).unwrap().len(), 1, "{}", rule.name);
    }
}

#[test]
fn all_56_canonical_codes_are_there() {
    let errors =
        (1..=52).filter(|number| ![5, 7, 8, 10, 14].contains(number)).map(|number| format!("E{number:03}"));
    let codes: Vec<_> = errors.chain((1..=9).map(|number| format!("W{number:03}"))).collect();
    assert_eq!(codes.len(), 56);
    assert_eq!(codes.iter().filter(|code| Rule::find(code).is_err()).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn faultless_feeds_draw_no_finding_at_all() {
    let rig = Rig::town()
        .sent(Alerts, [alert(|_| {})])
        .updates(all_updates())
        .vehicles(town_trips().iter().map(|id| vehicle(id)));
    assert_eq!(rig.rules_from(Severity::Warning), [""; 0]);
}

#[test]
fn a_rule_can_be_muted_or_regraded_at_each_level() {
    let feeds = "
    schedule: gtfs.zip
    severity: { W002: critical }
    trip_updates: { url: tu.pb, mute: [unknown-stop] }
    vehicle_positions: { url: vp.pb, severity: { vehicle-id-missing: error } }
defaults: { mute: [E027] }";
    let rig = || Rig::configured(rig::config(feeds), NOW).publishing(Gtfs::town().load());
    let updates =
        rig().updates([update("a1").body(|it| it.vehicle = None).stop(|it| it.stop_id = text("gone"))]);
    assert_eq!(updates.rules_from(Severity::Error), ["vehicle-id-missing"]);
    assert_eq!(updates.critical(), ["vehicle-id-missing"]);
    let vehicles =
        rig().vehicles([vehicle("a1").bus(|it| it.vehicle = None).position(|it| it.bearing = Some(400.0))]);
    assert_eq!(
        (vehicles.severity("vehicle-id-missing"), vehicles.severity("bad-bearing")),
        (Some(Severity::Error), None)
    );
}
