//! Why ids do not match.

use feedwatch::model::Finding;

use crate::support::*;

fn diagnosed(gtfs: &Gtfs, entities: impl IntoIterator<Item = FeedEntity>) -> Finding {
    Rig::new(gtfs).updates(entities).finding("unknown-trip").unwrap().clone()
}

/// The cause, how many ids it explains, and the first pair.
fn gist(finding: &Finding) -> (Cause, usize, String) {
    let diagnosis = finding.diagnosis.as_ref().unwrap();
    let pair = &diagnosis.pairs[0];
    (
        finding.cause.unwrap(),
        diagnosis.explains,
        format!("{} {}", pair.realtime, pair.schedule.as_deref().unwrap_or("?")),
    )
}

/// An id with nothing of the old one in it.
fn scrambled(id: &str) -> String {
    feedwatch::model::short_hash(id, 9)
}

fn without_stops(entity: FeedEntity) -> FeedEntity {
    entity.stops(|it| it.stop_id = None)
}

#[test]
fn letter_case_spaces_and_leading_zeros_are_id_format() {
    let finding =
        diagnosed(&Gtfs::town(), updates_named(|id| format!("{} 00{} ", id[..1].to_uppercase(), &id[1..])));
    assert_eq!(gist(&finding), (Cause::IdFormat, 20, "A 000  a0".to_owned()));
}

#[test]
fn a_prefix_or_suffix_on_either_side_is_id_affix_and_its_setting_makes_the_ids_match() {
    type Spelling = fn(&str) -> String;
    let same: Spelling = str::to_owned;
    let sides: [[Spelling; 2]; 6] = [
        [same, |id| format!("avl:{id}")],
        [same, |id| format!("{id}WKDY")],
        [|id| format!("ns:{id}"), same],
        [|id| format!("ns:{id}:20270106"), same],
        [|id| format!("{id}_merged_{}", &id[1..]), same],
        [|id| format!("MT_{id}"), |id| format!("XX_{id}")],
    ];
    for [in_schedule, in_feed] in sides {
        let gtfs = Gtfs::town().renamed(in_schedule);
        let finding = diagnosed(&gtfs, updates_named(in_feed));
        assert_eq!(gist(&finding), (Cause::IdAffix, 20, format!("{} {}", in_feed("a0"), in_schedule("a0"))));
        assert_eq!(
            (finding.severity, finding.blame),
            (Severity::Critical, Blame::Agency),
            "an explanation is no excuse"
        );

        let setting = finding.diagnosis.unwrap().setting.unwrap();
        let config = rig::config(&format!(
            "\n    schedule: gtfs.zip\n    trip_updates:\n      url: tu.pb\n      {setting}"
        ));
        let rig = Rig::configured(config, NOW).publishing(gtfs.load()).updates(updates_named(in_feed));
        assert_eq!((rig.counts(TripUpdates), rig.coverage()), ((20, 0), Some((20, 20))), "{setting}");
    }
}

#[test]
fn under_a_rewrite_the_trip_that_runs_today_is_the_one_meant() {
    let gtfs = Gtfs::town()
        .renamed(|id| format!("Sat_{id}"))
        .edit("trips.txt", |it| it.replace("daily", "saturday"))
        .trip("Wk_a1", "A", "weekday", 8 * 3600);
    let config = rig::config(
        "\n    schedule: gtfs.zip\n    trip_updates: { url: tu.pb, rewrite: { schedule: { after_first: _ } } }",
    );
    assert_eq!(
        Rig::configured(config, NOW).publishing(gtfs.load()).updates([update("a1")]).coverage(),
        Some((1, 1))
    );
}

#[test]
fn the_same_route_direction_and_start_under_another_id_is_renumbered() {
    let renumbered = |id: &String| {
        without_stops(update(&scrambled(id)))
            .starting(&format!("08:0{}:00", &id[1..]))
            .trip(|it| it.route_id = text(id[..1].to_uppercase()))
    };
    let (cause, explains, _) = gist(&diagnosed(&Gtfs::town(), town_trips().iter().map(renumbered)));
    assert_eq!((cause, explains), (Cause::Renumbered, 20));
}

#[test]
fn the_same_stops_and_times_under_another_id_is_renumbered() {
    let city = day_city(3);
    let mut snapshot = city.snapshot(TripUpdates, Time::from_unix(NOW));
    let first = snapshot
        .descriptors()
        .map(|it| String::from_utf8_lossy(it.trip_id.as_ref().unwrap()).into_owned())
        .min_by_key(|id| scrambled(id))
        .unwrap();
    snapshot
        .descriptors()
        .for_each(|it| *it = descriptor(&scrambled(str::from_utf8(it.trip_id.as_ref().unwrap()).unwrap())));
    let rig = Rig::city(&city, NOW).got(TripUpdates, Ok(snapshot.bytes()));
    assert_eq!(
        gist(rig.finding("unknown-trip").unwrap()),
        (Cause::Renumbered, snapshot.entity.len(), format!("{} {first}", scrambled(&first)))
    );
}

#[test]
fn unknown_ids_on_one_route_while_the_rest_match_are_some_routes() {
    let entity = |id: &String| {
        if id.starts_with('a') {
            update(id)
        } else {
            without_stops(update(&scrambled(id))).trip(|it| it.route_id = text("B"))
        }
    };
    let finding = diagnosed(&Gtfs::town(), town_trips().iter().map(entity));
    assert_eq!(
        (finding.cause, finding.share, finding.routes[0].name.as_str()),
        (Some(Cause::SomeRoutes), 0.5, "2")
    );
}

#[test]
fn when_routes_and_stops_do_not_match_either_the_pairing_is_ours_to_check() {
    let foreign = |entity: FeedEntity| {
        entity.trip(|it| it.route_id = text("Z")).stops(|it| it.stop_id = text("elsewhere"))
    };
    let unrelated = diagnosed(&Gtfs::town(), updates_named(scrambled).into_iter().map(foreign));
    assert_eq!((unrelated.cause, unrelated.blame), (Some(Cause::WrongSchedule), Blame::Operator));
    let prefixed =
        diagnosed(&Gtfs::town().renamed(|id| format!("ns:{id}")), all_updates().into_iter().map(foreign));
    assert_eq!((gist(&prefixed).2.as_str(), prefixed.blame), ("a0 ns:a0", Blame::Operator));
}

#[test]
fn with_no_pattern_it_is_unexplained_and_shows_what_was_expected() {
    let finding = diagnosed(&Gtfs::town(), updates_named(scrambled).into_iter().map(without_stops));
    assert_eq!((finding.cause, finding.blame), (Some(Cause::Unexplained), Blame::Agency));
    assert!(finding.diagnosis.unwrap().expected.iter().any(|id| id == "a0"));
}
