//! A fault is critical when riders lose by it. Each kind of loss, with a near miss beside it.

use feedwatch::model::Incident;

use crate::support::mishap::Mishap::{self, *};
use crate::support::mishap::{cancelled, delayed, is_among, route_number};
use crate::support::rig::{Answer, FEEDS, config};
use crate::support::*;

/// An agency with predictions and positions, which has been watched while it was healthy.
struct Town {
    city: City,
    rig: Rig,
    /// The share of its runs that it never has realtime for.
    untracked: f64,
}

impl Town {
    fn of(city: City, untracked: f64, settings: &str) -> Self {
        let city = City { stops_per_route: 20, ..city };
        let rig = Rig::configured(config(&format!("{FEEDS}    {settings}")), NOW - 2 * HOUR);
        let rig = rig.publishing(gtfs::load(&city.schedule(), None).unwrap());
        let mut town = Self { city, rig, untracked };
        town.run(2 * HOUR, |_, _, _| None);
        town
    }

    fn new() -> Self {
        Self::of(day_city(5), 0.0, "")
    }

    /// For stories that delay the predictions alone. Its vehicles stay on time, so those would be `inaccurate`.
    fn without_accuracy() -> Self {
        Self::of(day_city(5), 0.0, "measure_accuracy: false")
    }

    fn healthy(&self, kind: FeedKind, now: Time) -> FeedMessage {
        let mut message = self.city.snapshot(kind, now);
        message.entity.retain(|it| !is_among(it, self.untracked, "untracked"));
        message
    }

    /// Polls both feeds each minute. They are healthy where `odd` gives nothing.
    fn run(&mut self, seconds: i64, odd: impl Fn(&Self, FeedKind, Time) -> Option<Answer>) {
        for _ in 0..seconds / MINUTE {
            let now = Time::from_unix(self.rig.now);
            for kind in [VehiclePositions, TripUpdates] {
                let answer = odd(self, kind, now).unwrap_or_else(|| Ok(self.healthy(kind, now).bytes()));
                self.rig.poll(kind, answer);
            }
            self.rig.now += MINUTE;
        }
        self.rig.reporter.advance(Time::from_unix(self.rig.now));
    }

    fn suffers(mut self, broken: FeedKind, mishap: Mishap, minutes: i64) -> Self {
        let since = Time::from_unix(self.rig.now);
        self.run(minutes * MINUTE, |town, kind, now| {
            (kind == broken).then(|| mishap.answer(|at| town.healthy(kind, at), since, now))
        });
        self
    }

    /// Each entity of either feed is changed, or left out.
    fn changes(mut self, minutes: i64, change: impl Fn(FeedKind, FeedEntity) -> Option<FeedEntity>) -> Self {
        self.run(minutes * MINUTE, |town, kind, now| {
            let entities = town.healthy(kind, now).entity.into_iter().filter_map(|it| change(kind, it));
            Some(Ok(message(now.unix(), entities).bytes()))
        });
        self
    }

    fn recovers(self, minutes: i64) -> Self {
        self.changes(minutes, |_, entity| Some(entity))
    }

    #[track_caller]
    fn is_accused_of(&self, rule: &str) -> Incident {
        assert_eq!(self.rig.story(), [format!("{rule} agency open")]);
        assert_eq!(self.rig.reports("agency"), ["opened"]);
        self.rig.incidents().remove(0)
    }

    #[track_caller]
    fn is_spared(&self) {
        assert_eq!(self.rig.story(), [""; 0]);
    }
}

#[test]
fn a_fault_of_the_whole_fleet_is_reported_within_twenty_minutes_under_its_own_rule_and_then_closes() {
    for (kind, mishap, rule) in [
        (TripUpdates, Shifted(HOUR), "out-by-hours"),
        (TripUpdates, Shifted(-4 * HOUR), "out-by-hours"),
        (TripUpdates, NoData, "empty"),
        (TripUpdates, StopsRenumbered, "unknown-stop"),
        (TripUpdates, BareTimetable, "timetable-only"),
        (TripUpdates, Cancelled, "cancelled-but-running"),
        (TripUpdates, OldEntities, "stale-entities"),
        (TripUpdates, WrongDay, "trip-not-running"),
        (TripUpdates, Thinned(0.75), "low-coverage"),
        (VehiclePositions, NullIsland, "bad-coordinates"),
        (VehiclePositions, AxesSwapped, "outside-service-area"),
        (VehiclePositions, VehiclesStandStill, "positions-frozen"),
        (VehiclePositions, Empty, "empty"),
    ] {
        println!("{mishap:?}");
        let town = Town::new().suffers(kind, mishap, 20);
        let incident = town.is_accused_of(rule);
        assert!((incident.began().unix() - NOW).abs() <= 2 * MINUTE, "it began at {}", incident.began());
        assert_eq!(town.recovers(15).rig.reports("agency"), ["opened", "closed"]);
    }
}

#[test]
fn the_same_faults_in_a_few_runs_are_no_incident() {
    for (broken, mishap) in [
        (TripUpdates, Shifted(HOUR)),
        (TripUpdates, NoData),
        (TripUpdates, StopsRenumbered),
        (TripUpdates, BareTimetable),
        (TripUpdates, Cancelled),
        (TripUpdates, Empty),
        (VehiclePositions, NullIsland),
        (VehiclePositions, AxesSwapped),
    ] {
        println!("{mishap:?}");
        let is_hit = |kind, entity: &FeedEntity| kind == broken && is_among(entity, 0.05, "hit");
        Town::new()
            .changes(90, |kind, it| if is_hit(kind, &it) { mishap.spoil(it) } else { Some(it) })
            .is_spared();
    }
}

#[test]
fn a_snowstorm_that_makes_runs_late_by_any_amount_is_no_fault() {
    let late = |it: FeedEntity| {
        let seconds = (feedwatch::demo::chance(&it.id) * 80.0) as i64 * MINUTE;
        delayed(it, |_| seconds)
    };
    Town::without_accuracy()
        .changes(60, |kind, it| Some(if kind == TripUpdates { late(it) } else { it }))
        .is_spared();
}

#[test]
fn a_feed_that_has_always_repeated_the_timetable_is_not_accused_of_falling_back_to_it() {
    let mut rig = Rig::city(&day_city(5), NOW - 2 * HOUR);
    rig.run(3 * HOUR, |now| BareTimetable.answer(|at| day_city(5).snapshot(TripUpdates, at), now, now));
    assert_eq!(rig.story(), [""; 0]);
}

#[test]
fn runs_that_are_cancelled_and_have_no_vehicle_are_not_expected() {
    let town = Town::new().changes(90, |kind, it| (kind == TripUpdates).then(|| cancelled(it)));
    town.is_spared();
    assert_eq!(town.rig.outcome(VehiclePositions).state, State::OutOfService);
}

#[test]
fn an_alert_of_no_service_excuses_empty_feeds_only_while_it_is_active_and_names_no_stop() {
    let on_strike = |change: &dyn Fn(&mut Alert)| {
        let mut town = Town::new();
        let strike = alert(|it| {
            it.effect = Some(1);
            it.informed_entity = vec![EntitySelector { agency_id: text("C"), ..Default::default() }];
            change(it);
        });
        for _ in 0..6 {
            town.rig = town.rig.sent(Alerts, [strike.clone()]);
            town = town.changes(5, |_, _| None);
        }
        town.rig.story().len()
    };
    assert_eq!(on_strike(&|_| {}), 0);
    assert_eq!(on_strike(&|it| it.informed_entity[0].stop_id = text("C10003")), 2);
    assert_eq!(on_strike(&|it| it.effect = Some(2)), 2, "reduced service is still service");
    let yesterday = TimeRange { start: None, end: Some((NOW - DAY) as u64) };
    assert_eq!(on_strike(&|it| it.active_period = vec![yesterday.clone()]), 2);
}

#[test]
fn a_few_half_hourly_lines_that_vanish_are_named_within_two_hours() {
    let town = Town::of(City { departures: 32, ..day_city(14) }, 0.04, "");
    let incident = town.suffers(TripUpdates, RoutesVanish(3), 120).is_accused_of("low-coverage");
    let mut routes: Vec<_> = incident.finding.routes.iter().map(|route| route.id.as_str()).collect();
    routes.sort_unstable();
    assert_eq!(routes, ["C1", "C2", "C3"]);
    assert!((7000..16_000).contains(&incident.riders_affected()), "{}", incident.riders_affected());
}

#[test]
fn ordinary_losses_never_add_up() {
    for (routes, untracked) in [(1, 0.2), (3, 0.35), (8, 0.1)] {
        Town::of(day_city(routes), untracked, "").recovers(10 * 60).is_spared();
    }
}

#[test]
fn a_route_that_has_never_been_served_beside_the_others_is_not_lost() {
    let city = day_city(6);
    let mut rig = Rig::city(&city, NOW - 2 * HOUR);
    rig.run(6 * HOUR, |now| RoutesVanish(4).answer(|at| city.snapshot(TripUpdates, at), now, now));
    assert_eq!(rig.story(), [""; 0]);
    rig.run(10 * MINUTE, |now| Ok(message(now.unix(), []).bytes()));
    assert_eq!(rig.incidents()[0].riders_affected(), 50_000, "the two that were served are all that it had");
}

#[test]
fn a_small_agency_whose_feed_fails_is_reported_within_two_hours_but_not_for_one_missing_run() {
    let village = || Town::of(City { departures: 32, ..day_city(1) }, 0.0, "");
    for (mishap, rule) in [(Empty, "empty"), (Frozen, "stale"), (Renamed(1.0), "unknown-trip")] {
        let town = village().suffers(TripUpdates, mishap, 120);
        town.is_accused_of(rule);
        assert_eq!(town.recovers(60).rig.reports("agency"), ["opened", "closed"]);
    }
    let village = village();
    let missing = village.healthy(TripUpdates, Time::from_unix(NOW + HOUR)).entity.remove(0).id;
    village.changes(180, |_, it| (it.id != missing).then_some(it)).is_spared();
}

#[test]
fn lost_positions_count_a_quarter_while_predictions_are_served() {
    let town = Town::new().suffers(VehiclePositions, NullIsland, 10);
    assert_eq!(town.is_accused_of("bad-coordinates").riders_affected(), 12_500);
    let town = town.recovers(2);
    let incident = town.rig.incidents().remove(0);
    assert_eq!((incident.riders_affected(), incident.riders_affected_now()), (12_500, 0));
}

#[test]
fn finished_trips_that_stay_in_the_feed_cost_riders_nothing() {
    let mut town = Town::new();
    town.run(HOUR, |town, kind, now| {
        let mut message = town.healthy(kind, now);
        for hours in 1..=2 {
            message.entity.extend(town.healthy(kind, now - Duration::from_hours(hours)).entity);
        }
        Some(Ok(message.bytes()))
    });
    town.is_spared();
}

#[test]
fn a_twin_trip_that_runs_today_shows_that_the_day_is_wrong() {
    let gtfs =
        (0..10).fold(Gtfs::town(), |it, n| it.trip(&format!("sat{n}"), "A", "saturday", 8 * 3600 + n * 60));
    let rig = Rig::new(&gtfs).updates(updates_named(|id| id.replace('a', "sat")));
    let finding = rig.finding("trip-not-running").unwrap();
    assert_eq!((finding.severity, finding.cause), (Severity::Critical, Some(Cause::WrongDay)));
    let beside_todays = all_updates().into_iter().chain((0..10).map(|n| update(&format!("sat{n}"))));
    assert_eq!(Rig::new(&gtfs).updates(beside_todays).critical(), [""; 0]);
}

#[test]
fn unknown_ids_beside_served_runs_are_judged_by_the_stops_that_they_call_at() {
    let beside = |extra: &dyn Fn(FeedEntity) -> FeedEntity| {
        let extras = (0..8).map(|n| extra(update(&format!("other-{n}"))));
        let rig = Rig::town().updates(all_updates().into_iter().chain(extras));
        rig.finding("unknown-trip").map(|it| (it.severity, it.blame))
    };
    assert_eq!(beside(&|it| it), Some((Severity::Critical, Blame::Agency)));
    let foreign = |it: FeedEntity| it.trip(|it| it.route_id = text("Z")).stops(|it| it.stop_id = text("far"));
    assert_eq!(beside(&foreign), Some((Severity::Critical, Blame::Operator)));
    let bare = |it: FeedEntity| it.body(|it| it.stop_time_update.clear());
    assert_eq!(beside(&bare), Some((Severity::Error, Blame::Agency)));
}

#[test]
fn a_muted_or_lowered_rule_opens_nothing_whatever_riders_lose() {
    for settings in ["mute: [out-by-hours]", "severity: { out-by-hours: warning }"] {
        Town::of(day_city(5), 0.0, settings).suffers(TripUpdates, Shifted(HOUR), 30).is_spared();
    }
    Town::of(day_city(5), 0.0, "mute: [positions-frozen]")
        .suffers(VehiclePositions, VehiclesStandStill, 70)
        .is_spared();
}

#[test]
fn a_split_feed_answers_for_its_own_runs_unless_the_other_takes_them_over() {
    let split = |takes_over: bool| {
        let city = day_city(4);
        let feeds = "\n    schedule: gtfs.zip\n    trip_updates: [rail.pb, bus.pb]";
        let mut rig = Rig::configured(config(feeds), NOW - HOUR)
            .publishing(gtfs::load(&city.schedule(), None).unwrap());
        while rig.now < NOW + 30 * MINUTE {
            let all = city.snapshot(TripUpdates, Time::from_unix(rig.now)).entity;
            let (mut rail, mut bus): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| route_number(it) == 1);
            if rig.now >= NOW {
                bus.extend(rail.drain(..).filter(|it| takes_over && it.trip_update.is_some()));
            }
            rig.poll_feed(FeedIndex(2), Ok(message(rig.now, bus).bytes()));
            rig.poll_feed(FeedIndex(1), Ok(message(rig.now, rail).bytes()));
            rig.now += MINUTE;
        }
        rig.incidents()
    };
    let [incident] = split(false).try_into().unwrap();
    assert_eq!((incident.source.as_str(), incident.finding.rule.as_str()), ("rail.pb", "empty"));
    assert!((10_000..17_000).contains(&incident.riders_affected()), "{}", incident.riders_affected());
    assert_eq!(split(true), []);
}

#[test]
fn a_line_whose_vehicles_leave_just_before_it_is_cancelled_is_no_fault() {
    let without_line = |it: FeedEntity| (route_number(&it) != 2).then_some(it);
    let town = Town::new().changes(2, |_, it| without_line(it)).changes(80, |kind, it| match kind {
        TripUpdates if route_number(&it) == 2 => Some(cancelled(it)),
        _ => without_line(it),
    });
    town.is_spared();
}

#[test]
fn vehicles_that_stand_for_a_timetabled_wait_are_not_frozen() {
    let standing_at_s3 = |gtfs: &Gtfs| {
        let mut rig = Rig::at(NOW - 2 * MINUTE, gtfs);
        for _ in 0..13 {
            let now = rig.now;
            let at_s3 = |id: &String| vehicle(id).stamped(now).position(|it| it.latitude = Some(45.03));
            rig = rig.vehicles(town_trips().iter().map(at_s3)).later(MINUTE);
        }
        rig.critical().len()
    };
    let waiting = |row: &str| match row.split(',').collect::<Vec<_>>()[..] {
        [trip, arrival, _, "s3", sequence] => format!("{trip},{arrival},08:36:00,s3,{sequence}\n"),
        _ => format!("{row}\n"),
    };
    let with_wait = Gtfs::town().edit("stop_times.txt", |table| table.lines().map(waiting).collect());
    assert_eq!([standing_at_s3(&with_wait), standing_at_s3(&Gtfs::town())], [0, 1]);
}

#[test]
fn a_delay_that_grows_past_an_hour_is_real_and_one_that_jumps_there_is_not() {
    let late_by = |town: Town, seconds: &dyn Fn(&FeedEntity) -> i64, minutes| {
        let mut town = town;
        town.run(minutes * MINUTE, |town, kind, now| {
            let entities = town.healthy(kind, now).entity.into_iter();
            let late = |it: FeedEntity| {
                let by = seconds(&it);
                delayed(it, |_| by)
            };
            (kind == TripUpdates).then(|| Ok(message(now.unix(), entities.map(late)).bytes()))
        });
        town
    };
    (1..16).fold(Town::without_accuracy(), |town, step| late_by(town, &|_| step * 5 * MINUTE, 5)).is_spared();
    let some_later_still = |it: &FeedEntity| if is_among(it, 0.25, "later") { 75 * MINUTE } else { HOUR };
    late_by(Town::new(), &some_later_still, 20).is_accused_of("out-by-hours");
    late_by(Town::new(), &|_| 5 * HOUR + 30 * MINUTE, 20).is_accused_of("out-by-hours");
}

#[test]
fn a_run_that_keeps_a_headway_is_cancelled_whatever_minute_it_would_have_started() {
    let expected_after_cancelling = |starts: &[&str]| {
        let cancellations =
            starts.iter().map(|start| cancelled(update("loose").on("20270106").starting(start)));
        let rig = Rig::new(&Gtfs::town().with_frequencies())
            .updates(all_updates().into_iter().chain(cancellations));
        rig.judgement(TripUpdates).served.as_ref().unwrap().expected
    };
    assert_eq!(expected_after_cancelling(&[]) - expected_after_cancelling(&["08:03:00", "08:17:30"]), 2);
}

#[test]
fn a_large_feed_that_had_every_run_is_reported_for_losing_a_fifth_but_not_a_twentieth() {
    let losing = |share| Town::of(day_city(24), 0.0, "").suffers(TripUpdates, Thinned(share), 45);
    losing(0.2).is_accused_of("low-coverage");
    losing(0.05).is_spared();
}

#[test]
fn ordinary_losses_after_a_repair_do_not_keep_the_fault_going() {
    let town = Town::of(day_city(5), 0.15, "").suffers(VehiclePositions, NullIsland, 10);
    let town = town.changes(3, |_, it| (!is_among(&it, 0.15, "bad luck")).then_some(it));
    assert_eq!(town.rig.outcome(VehiclePositions).state, State::Up);
}
