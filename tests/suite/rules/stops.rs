//! Stop updates and their times.

use super::*;

fn at_s5(change: impl FnOnce(&mut StopTimeUpdate)) -> Rig {
    one(update("a1").stop(change))
}

fn at_s6(id: &str) -> Rig {
    one(update("a1").body(|it| it.stop_time_update[2].stop_id = text(id)))
}

fn unsequenced() -> FeedEntity {
    update("a1").stops(|it| it.stop_sequence = None)
}

/// The town, with trip a1 calling at `stop` in place of s5.
fn calling_at(stop: &str) -> Gtfs {
    Gtfs::town().edit("stop_times.txt", |it| {
        it.replace("a1,08:49:00,08:49:00,s5", &format!("a1,08:49:00,08:49:00,{stop}"))
    })
}

fn with_times_at_s5(times: &str) -> Gtfs {
    Gtfs::town().edit("stop_times.txt", |it| it.replace("a1,08:49:00,08:49:00", &format!("a1,{times}")))
}

fn assigned(id: &str) -> Option<Box<StopTimeProperties>> {
    Some(Box::new(StopTimeProperties { assigned_stop_id: text(id) }))
}

fn idless() -> FeedEntity {
    update("a1").starting("08:01:00").trip(|it| (it.trip_id, it.route_id) = (None, text("A")))
}

fn ending_at_s4(seconds_ago: i64) -> Rig {
    one(update("a1").at(NOW - 60 - seconds_ago).body(|it| it.stop_time_update.truncate(1)))
}

/// Of twenty trips with three stop updates each, `count` reach s5 as they leave s4.
fn with_equal_times(gtfs: &Gtfs, count: usize) -> Rig {
    let mut updates = all_updates();
    for update in &mut updates[..count] {
        *update = update.clone().stop(|it| it.arrival = event(NOW + 60));
    }
    Rig::new(gtfs).updates(updates)
}

#[test]
fn equal_times_that_the_timetable_has_too_are_no_finding() {
    let calls = |trip: &String| {
        format!(
            "{trip},08:00:00,,s1,1\n{trip},08:36:00,,s4,4\n{trip},08:36:00,,s5,5\n{trip},09:00:00,,s6,6\n"
        )
    };
    let rows: String = town_trips().iter().map(calls).collect();
    let gtfs = Gtfs::town()
        .with("stop_times.txt", format!("trip_id,arrival_time,departure_time,stop_id,stop_sequence\n{rows}"));
    assert_eq!(with_equal_times(&gtfs, 20).finding("times-equal"), None);
}

cases! {
    unknown_stop: at_s5(|it| it.stop_id = text("gone")),
        Rig::town().updates([update("a1").stop(|it| it.stop_id = text("new")), entity("s").with(|it| it.stop = Some(Box::new(Stop { stop_id: text("new"), ..Default::default() })))]);
    no_stop_updates: one(update("a1").body(|it| it.stop_time_update.clear())), one(update("a1").body(|it| it.stop_time_update.clear()).marked(Relationship::Deleted));
    stop_unidentified: at_s5(|it| (it.stop_id, it.stop_sequence) = (None, None)), at_s5(|it| it.stop_id = None);
    stops_out_of_order: one(unsequenced().body(|it| it.stop_time_update.swap(0, 1))), one(unsequenced().stop(|it| it.stop_id = text("aside")));
    repeated_sequence: at_s5(|it| it.stop_sequence = Some(4)), one(unsequenced());
    repeated_stop: at_s5(|it| it.stop_id = text("s4")), one_in(&calling_at("s4"), update("a1").stop(|it| it.stop_id = text("s4")));
    loop_without_sequence: one_in(&calling_at("s1"), unsequenced().stop(|it| it.stop_id = text("s1"))),
        one_in(&calling_at("s1"), unsequenced().stop(|it| (it.stop_id, it.stop_sequence) = (text("s1"), Some(5))));
    unknown_sequence: at_s5(|it| it.stop_sequence = Some(50)), one(update("a1").marked(Relationship::Replacement).stop(|it| it.stop_sequence = Some(50)));
    stop_sequence_mismatch: at_s6("aside"), at_s6("s6b");
    stop_not_on_trip: one(unsequenced().stop(|it| it.stop_id = text("aside"))), one(unsequenced().body(|it| it.stop_time_update[2].stop_id = text("s6b")));
    stop_is_station: at_s6("station"), at_s6("s6b");
    bad_stop_assignment: at_s5(|it| it.stop_time_properties = assigned("aside")), at_s5(|it| (it.stop_id, it.stop_time_properties) = (None, assigned("aside")));
    idless_update_incomplete: one(idless().stop(|it| it.arrival = delay(0))), one(idless());

    times_go_backwards: at_s5(|it| it.arrival = event(NOW + 59)), at_s5(|it| it.arrival = event(NOW + 60));
    times_equal: with_equal_times(&Gtfs::town(), 6), with_equal_times(&Gtfs::town(), 5);
    departure_before_arrival: at_s5(|it| it.departure = event(NOW + 779)), at_s5(|it| it.departure = event(NOW + 780));
    no_data_with_prediction: at_s5(|it| it.schedule_relationship = Some(2)), at_s5(|it| (it.schedule_relationship, it.arrival, it.departure) = (Some(2), None, None));
    stop_without_prediction: at_s5(|it| (it.arrival, it.departure) = (None, None)), at_s5(|it| (it.schedule_relationship, it.arrival, it.departure) = (Some(1), None, None));
    event_without_time: at_s5(|it| it.arrival = Some(StopTimeEvent::default())), at_s5(|it| it.arrival = delay(0));
    delay_without_scheduled_time: one_in(&with_times_at_s5(","), update("a1").stop(|it| it.arrival = delay(30))), one_in(&with_times_at_s5(","), update("a1"));
    dwell_with_one_time: one_in(&with_times_at_s5("08:47:00,08:49:00"), update("a1").stop(|it| it.departure = None)), at_s5(|it| it.departure = None);
    scheduled_time_forbidden: at_s5(|it| it.arrival.as_mut().unwrap().scheduled_time = Some(NOW)),
        one(update("a1").marked(Relationship::Replacement).stop(|it| it.arrival.as_mut().unwrap().scheduled_time = Some(NOW)));
    no_future_prediction: ending_at_s4(121), ending_at_s4(120);
}

#[test]
fn a_change_of_platform_is_no_mismatch() {
    at_s6("s6b").assert_no_errors();
    at_s5(|it| (it.stop_id, it.stop_time_properties) = (text("aside"), assigned("aside"))).assert_no_errors();
}

#[test]
fn equal_times_at_neighbouring_stops_are_only_a_warning() {
    at_s5(|it| it.arrival = event(NOW + 60)).assert_no_errors();
}

#[test]
fn an_extra_stop_is_called_that_and_not_out_of_order() {
    let extra = StopTimeUpdate { stop_id: text("aside"), arrival: event(NOW + 400), ..Default::default() };
    assert_eq!(
        one(unsequenced().body(|it| it.stop_time_update.insert(1, extra))).rules_from(Severity::Error),
        ["stop-not-on-trip"]
    );
}

#[test]
fn unknown_stops_are_critical_from_a_fifth_of_the_matched_uncancelled_stop_updates() {
    let with_bad = |count: usize, relationship| {
        let spoil = |(at, entity): (usize, FeedEntity)| {
            if at < count {
                entity.marked(relationship).stops(|it| it.stop_id = text("gone"))
            } else {
                entity
            }
        };
        Rig::town().updates(all_updates().into_iter().enumerate().map(spoil)).severity("unknown-stop")
    };
    assert_eq!(with_bad(4, Relationship::Scheduled), Some(Severity::Critical));
    assert_eq!(with_bad(3, Relationship::Scheduled), Some(Severity::Error));
    assert_eq!(with_bad(10, Relationship::Canceled), Some(Severity::Error));
}
