//! When a vehicle arrived, from positions that do their best to mislead. One run, with a known truth.

use proptest::prelude::*;

use crate::support::*;

/// Metres east and north.
type Place = (f64, f64);

fn degrees((east, north): Place) -> (f32, f32) {
    ((45.0 + north / 111_195.0) as f32, (-75.0 + east / 78_626.0) as f32)
}

const SPEED: f64 = 5.0;
/// The run starts at 08:40, five minutes after the first poll.
const START: i64 = NOW + 5 * MINUTE;

/// A trip along `shape` at an even speed, with a stop at each of these distances.
struct Line {
    shape: Vec<Place>,
    stops: Vec<f64>,
}

impl Line {
    fn straight() -> Self {
        Self {
            shape: vec![(0.0, 0.0), (6000.0, 0.0)],
            stops: (0..=6).map(|n| f64::from(n) * 1000.0).collect(),
        }
    }

    /// Up a dead end and back down it, with stops on the way in, at the end and on the way out.
    fn with_spur() -> Self {
        let shape = vec![(0.0, 0.0), (1000.0, 0.0), (1000.0, 1000.0), (1000.0, 0.0), (3000.0, 0.0)];
        Self { shape, stops: vec![0.0, 1500.0, 2000.0, 2500.0, 4000.0, 5000.0] }
    }

    fn around_a_block() -> Self {
        let shape = vec![(0.0, 0.0), (1500.0, 0.0), (1500.0, 1500.0), (0.0, 1500.0), (0.0, 0.0)];
        Self { shape, stops: (0..=6).map(|n| f64::from(n) * 1000.0).collect() }
    }

    fn place(&self, mut along: f64) -> Place {
        along = along.max(0.0);
        for pair in self.shape.windows(2) {
            let (east, north) = (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1);
            let length = east.hypot(north);
            if along <= length {
                return (pair[0].0 + east * along / length, pair[0].1 + north * along / length);
            }
            along -= length;
        }
        *self.shape.last().unwrap()
    }

    /// Where a punctual vehicle is.
    fn at(&self, now: i64) -> Place {
        self.place((now - START) as f64 * SPEED)
    }

    fn due(&self, call: usize) -> i64 {
        START + (self.stops[call] / SPEED) as i64
    }

    fn gtfs(&self) -> Gtfs {
        let row = |place| format!("{},{}", degrees(place).0, degrees(place).1);
        let calls = || 0..self.stops.len();
        let clock =
            |call| feedwatch::schedule::format_clock((self.due(call) - local("2027-01-06 00:00")) as i32);
        let stops: String = calls()
            .map(|call| format!("s{call},Stop {call},{}\n", row(self.place(self.stops[call]))))
            .collect();
        let times: String =
            calls().map(|call| format!("t,{0},{0},s{call},{1}\n", clock(call), call + 1)).collect();
        let shape: String =
            self.shape.iter().enumerate().map(|(n, place)| format!("h,{},{n}\n", row(*place))).collect();
        let calendar = "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date\nall,1,1,1,1,1,1,1,20270101,20271231\n";
        Gtfs::town()
            .with("stops.txt", format!("stop_id,stop_name,stop_lat,stop_lon\n{stops}"))
            .with("calendar.txt", calendar)
            .with("trips.txt", "route_id,service_id,trip_id,shape_id\nA,all,t,h\n")
            .with(
                "stop_times.txt",
                format!("trip_id,arrival_time,departure_time,stop_id,stop_sequence\n{times}"),
            )
            .with("shapes.txt", format!("shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence\n{shape}"))
    }

    fn stated_times(&self) -> Vec<StopTimeUpdate> {
        let event = |call| Some(StopTimeEvent { time: Some(self.due(call)), ..Default::default() });
        (0..self.stops.len()).map(|call| StopTimeUpdate { arrival: event(call), ..at_call(call) }).collect()
    }

    /// The accurate predictions and all that were scored. The predictions are true of a punctual vehicle.
    fn scored(&self, place: impl Fn(i64) -> Option<Place>) -> (i64, i64) {
        self.play(|_| prediction(self.stated_times()), |now| place(now).map(|place| position(place, now)))
    }

    fn play(
        &self,
        predict: impl Fn(i64) -> TripUpdate,
        locate: impl Fn(i64) -> Option<VehiclePosition>,
    ) -> (i64, i64) {
        self.play_on(&mut Rig::new(&self.gtfs()), 40 * MINUTE, predict, locate)
    }

    fn play_on(
        &self,
        rig: &mut Rig,
        seconds: i64,
        predict: impl Fn(i64) -> TripUpdate,
        locate: impl Fn(i64) -> Option<VehiclePosition>,
    ) -> (i64, i64) {
        rig.run_both(seconds, MINUTE, |kind, now| {
            let entity = FeedEntity { id: text("e"), ..Default::default() };
            let entity = match kind {
                TripUpdates => Some(FeedEntity { trip_update: Some(predict(now.unix()).into()), ..entity }),
                _ => locate(now.unix()).map(|it| FeedEntity { vehicle: Some(it.into()), ..entity }),
            };
            message(now.unix(), entity)
        });
        let report = rig.accuracy();
        (report.buckets.iter().map(|it| it.accurate).sum(), report.predictions)
    }

    /// How many predictions there are of these calls, one at each poll in the quarter of an hour before each.
    fn predictions_of(&self, calls: impl IntoIterator<Item = usize>) -> i64 {
        let arrival = |call| self.due(call) - (20.0 / SPEED) as i64;
        let polls = |call| {
            (0..40).filter(|minute| (0..900).contains(&(arrival(call) - NOW - minute * MINUTE))).count()
        };
        calls.into_iter().map(polls).sum::<usize>() as i64
    }

    fn all_right(&self, calls: impl IntoIterator<Item = usize>) -> (i64, i64) {
        let count = self.predictions_of(calls);
        (count, count)
    }
}

fn at_call(call: usize) -> StopTimeUpdate {
    StopTimeUpdate { stop_sequence: Some(call as u32 + 1), ..Default::default() }
}

fn the_trip() -> Option<TripDescriptor> {
    Some(TripDescriptor { trip_id: text("t"), ..Default::default() })
}

fn prediction(stop_time_update: Vec<StopTimeUpdate>) -> TripUpdate {
    TripUpdate { trip: the_trip(), stop_time_update, ..Default::default() }
}

fn position(place: Place, now: i64) -> VehiclePosition {
    let (latitude, longitude) = degrees(place);
    VehiclePosition {
        trip: the_trip(),
        position: Some(Position {
            latitude: Some(latitude),
            longitude: Some(longitude),
            ..Default::default()
        }),
        timestamp: Some(now.unsigned_abs()),
        ..Default::default()
    }
}

#[test]
fn every_stop_but_the_first_is_scored_on_a_line_a_spur_and_a_loop() {
    for line in [Line::straight(), Line::with_spur(), Line::around_a_block()] {
        assert_eq!(
            line.scored(|now| Some(line.at(now))),
            line.all_right(1..line.stops.len()),
            "{:?}",
            line.shape
        );
    }
}

#[test]
fn a_stop_that_is_passed_in_a_gap_or_on_a_detour_is_not_scored() {
    let line = Line::straight();
    let is_near_third_stop = |now| (line.due(3) - 120..line.due(3) + 120).contains(&now);
    let in_a_gap = line.scored(|now| (!is_near_third_stop(now)).then(|| line.at(now)));
    let on_a_detour = line.scored(|now| Some((line.at(now).0, if now == line.due(3) { 400.0 } else { 0.0 })));
    assert_eq!([in_a_gap, on_a_detour], [line.all_right([1, 2, 4, 5, 6]); 2]);
}

#[test]
fn a_vehicle_that_signs_in_while_still_on_its_previous_trip_arrives_nowhere_early() {
    let (line, block) = (Line::straight(), Line::around_a_block());
    let coming_the_other_way = line.scored(|now| Some(line.at(START + (now - START).abs())));
    assert_eq!(coming_the_other_way, line.all_right(1..7));
    let finishing_a_lap =
        block.scored(|now| Some(block.at(if now < START { now + 20 * MINUTE } else { now })));
    assert_eq!(finishing_a_lap, block.all_right(1..7));
}

#[test]
fn another_vehicle_that_takes_over_further_on_is_not_taken_to_have_driven_there() {
    let line = Line::straight();
    let handover = line.due(2) - 100;
    let scored = line.play(
        |_| prediction(line.stated_times()),
        |now| {
            let (name, place) = if now < handover {
                ("one", line.at(now.min(line.due(1) + 60)))
            } else {
                ("two", (line.at(now).0.max(2100.0), 0.0))
            };
            Some(VehiclePosition {
                vehicle: Some(VehicleDescriptor { id: text(name), label: None }),
                ..position(place, now)
            })
        },
    );
    assert_eq!(scored, line.all_right([1, 3, 4, 5, 6]));
}

#[test]
fn a_stop_that_the_position_names_wrongly_counts_for_less_than_its_coordinates() {
    let line = Line::straight();
    let lagging = |now: i64| {
        let left = ((now - START).max(0) / 200) as u32;
        Some(VehiclePosition {
            current_stop_sequence: Some(left + 1),
            current_status: Some(1 + (now / 60 % 2) as i32),
            ..position(line.at(now), now)
        })
    };
    assert_eq!(line.play(|_| prediction(line.stated_times()), lagging), line.all_right(1..7));
}

#[test]
fn a_delay_is_carried_on_past_a_skipped_stop_and_not_past_one_with_no_data() {
    let line = Line::straight();
    let with = |updates: Vec<StopTimeUpdate>| {
        line.play(|_| prediction(updates.clone()), |now| Some(position(line.at(now), now)))
    };
    let delayed = |call, delay| StopTimeUpdate {
        arrival: Some(StopTimeEvent { delay: Some(delay), ..Default::default() }),
        ..at_call(call)
    };
    let marked =
        |call, relationship| StopTimeUpdate { schedule_relationship: Some(relationship), ..at_call(call) };
    assert_eq!(with(vec![delayed(2, 0), marked(3, 1), marked(5, 2)]), line.all_right([2, 4]));
    assert_eq!(
        with(vec![delayed(1, 0), delayed(4, 300)]),
        (line.predictions_of(1..4), line.predictions_of(1..7))
    );
    let whole_trip = line.play(
        |_| TripUpdate { delay: Some(0), ..prediction(Vec::new()) },
        |now| Some(position(line.at(now), now)),
    );
    assert_eq!(whole_trip, line.all_right(1..7));
}

#[test]
fn a_trip_that_is_cancelled_is_scored_no_further() {
    let line = Line::straight();
    let predict = |now| {
        let mut update = prediction(line.stated_times());
        update.trip.as_mut().unwrap().schedule_relationship = (now > line.due(2) + 90).then_some(3);
        update
    };
    assert_eq!(line.play(predict, |now| Some(position(line.at(now), now))), line.all_right([1, 2]));
}

#[test]
fn with_no_schedule_the_first_stopped_at_is_the_arrival() {
    let line = Line::straight();
    let mut rig =
        Rig::configured(rig::config("\n    trip_updates: tu.pb\n    vehicle_positions: vp.pb"), NOW);
    let standing = |now| {
        let call = (0..7).find(|call| (0..100).contains(&(now - line.due(*call) + 4)));
        let stamp = call.filter(|call| now - line.due(*call) + 4 < 60).map_or(now, |call| line.due(call) - 4);
        let current_stop_sequence = call.map(|call| call as u32 + 1);
        Some(VehiclePosition {
            current_stop_sequence,
            current_status: call.map(|_| 1),
            ..position(line.at(now), stamp)
        })
    };
    assert_eq!(
        line.play_on(&mut rig, 40 * MINUTE, |_| prediction(line.stated_times()), standing),
        line.all_right(1..7)
    );
}

#[test]
fn a_new_version_of_the_schedule_does_not_wipe_what_was_predicted() {
    let line = Line::straight();
    let mut rig = Rig::new(&line.gtfs());
    rig.run_both(7 * MINUTE, MINUTE, |kind, now| {
        let update = (kind == TripUpdates).then(|| prediction(line.stated_times()).into());
        let vehicle = (kind == VehiclePositions).then(|| position(line.at(now.unix()), now.unix()).into());
        message(
            now.unix(),
            [FeedEntity { id: text("e"), trip_update: update, vehicle, ..Default::default() }],
        )
    });
    let mut rig =
        rig.publishing(line.gtfs().edit("trips.txt", |it| it.replace("\nA,", "\nA,all,first,h\nA,")).load());
    let scored = line.play_on(
        &mut rig,
        33 * MINUTE,
        |_| prediction(line.stated_times()),
        |now| Some(position(line.at(now), now)),
    );
    assert_eq!(scored, line.all_right(1..7));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn noise_and_lost_fixes_cost_arrivals_and_never_invent_one(
        fixes in proptest::collection::vec(proptest::option::weighted(0.85, (-15.0..15.0, -15.0..15.0)), 40),
        line in proptest::sample::select(vec![0, 1, 2]),
    ) {
        let line = [Line::straight, Line::with_spur, Line::around_a_block][line]();
        let noisy = |now: i64| fixes[((now - NOW) / MINUTE) as usize].map(|(east, north): Place| (line.at(now).0 + east, line.at(now).1 + north));
        // The last stop is reached at a standstill, which a lost fix hides.
        let predict = |_| prediction(line.stated_times()[..line.stops.len() - 1].to_vec());
        let but_the_last = |now| {
            let mut update: TripUpdate = predict(now);
            update.stop_time_update.push(StopTimeUpdate { schedule_relationship: Some(2), ..at_call(line.stops.len() - 1) });
            update
        };
        let (accurate, scored) = line.play(but_the_last, |now| noisy(now).map(|place| position(place, now)));
        prop_assert!(accurate == scored && scored > 0, "{accurate} of {scored}");
    }
}
