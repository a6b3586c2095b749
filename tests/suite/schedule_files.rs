//! Schedules as people really save them: the clean file's result, or a message that names the cause.

use feedwatch::schedule::{self, Archive, LoadError, Table, add_days};
use zip::write::SimpleFileOptions;

use crate::support::gtfs::load;
use crate::support::*;

/// All that rules can learn from a schedule, as text.
pub fn essence(schedule: &schedule::Schedule) -> Vec<String> {
    let name = |id: &[u8]| String::from_utf8_lossy(id).into_owned();
    let trip = |(trip, id): (schedule::TripIx, &[u8])| {
        let calls = schedule.timetable(trip).map(|timetable| {
            let call = |(at, call): (usize, &schedule::Call)| {
                (call.sequence, call.stop.map(|it| name(schedule.stop_ids.name(it))), timetable.times(at))
            };
            timetable.calls.iter().enumerate().map(call).collect::<Vec<_>>()
        });
        let days: Vec<_> = (0..14)
            .map(|day| schedule.may_run_on(trip, add_days(jiff::civil::date(2026, 12, 28), day)))
            .collect();
        let (details, runs) = (schedule.trip(trip), schedule.runs_of(trip).count());
        format!(
            "{} {:?} {:?} {days:?} {calls:?} {:?} {runs}",
            name(id),
            schedule.route_ref(details.route),
            details.direction,
            schedule.shape(trip)
        )
    };
    let mut essence: Vec<_> = schedule.trip_ids.iter().map(trip).collect();
    essence.sort();
    essence.push(format!("{:?} {:?}", schedule.timetable_gap(), problems(schedule)));
    essence
}

fn problems(schedule: &schedule::Schedule) -> Vec<&str> {
    Table::ALL.iter().flat_map(|(table, _)| &schedule.table(*table).problems).map(String::as_str).collect()
}

fn clean() -> Gtfs {
    Gtfs::town()
        .with_frequencies()
        .with("calendar_dates.txt", "service_id,date,exception_type\ndaily,20270105,2\n")
}

#[track_caller]
fn assert_reads_as_clean(gtfs: &Gtfs) {
    assert_eq!(essence(&gtfs.load()), essence(&clean().load()));
}

fn each_line(change: impl Fn(usize, &str) -> String) -> Gtfs {
    clean().edit_all(|table| {
        table.lines().enumerate().map(|(number, line)| change(number, line) + "\n").collect()
    })
}

fn in_folder(folder: &str, gtfs: Gtfs) -> Gtfs {
    Gtfs(gtfs.0.into_iter().map(|(name, content)| (format!("{folder}{name}"), content)).collect())
}

#[test]
fn boms_quotes_and_any_line_ending_change_nothing() {
    let quoted = each_line(|_, line| format!("\"{}\"", line.replace(',', "\",\"")));
    assert_reads_as_clean(&quoted.edit_all(|it| format!("\u{feff}{}", it.replace('\n', "\r\n"))));
    assert_reads_as_clean(&clean().edit_all(|it| it.trim_end().replace('\n', "\r")));
}

#[test]
fn padding_letter_case_and_empty_rows_change_nothing() {
    assert_reads_as_clean(&each_line(|number, line| {
        if number == 0 { line.to_uppercase().replace(',', ", ") } else { format!(" {line}\t") }
    }));
    assert_reads_as_clean(&clean().edit("calendar.txt", |it| it.replace("daily", " daily")));
    assert_reads_as_clean(&each_line(|_, line| format!("\n,,,\n{line},,\n  ")));
    assert_reads_as_clean(&Gtfs(
        clean().0.into_iter().map(|(name, content)| (name.to_uppercase(), content)).collect(),
    ));
}

#[test]
fn a_spreadsheets_unambiguous_dates_times_and_numbers_change_nothing() {
    let respelt =
        clean().edit_all(|it| it.replace("20270101", "2027-01-01").replace("20270105", "2027/01/05"));
    assert_reads_as_clean(&respelt.edit("stop_times.txt", |it| {
        it.replace(":00,s", ",s").replace(",08:", ",8:").replace("s3,3", "s3,3.0")
    }));
}

#[test]
fn rows_may_come_in_any_order() {
    let jumble = |table: String| {
        let mut lines: Vec<_> = table.lines().collect();
        lines[1..].sort_by_key(|line| feedwatch::model::short_hash(line, 8));
        lines.join("\n")
    };
    assert_reads_as_clean(&clean().edit_all(jumble));
}

#[test]
fn sequences_are_numbers_and_a_short_row_has_no_times() {
    let rows = "trip_id,stop_sequence,stop_id,arrival_time,departure_time\na0,10,s3,9:00:00,9:00:00\na0,1,s1,8:00:00,8:00:00\na0,5,s2\n";
    let schedule = Gtfs::town().with("stop_times.txt", rows).load();
    let timetable = schedule.timetable(schedule.trip_ids.get(b"a0").unwrap()).unwrap();
    assert_eq!(timetable.calls.iter().map(|call| call.sequence).collect::<Vec<_>>(), [1, 5, 10]);
    assert_eq!(
        (timetable.span(), timetable.times(1).arrival, problems(&schedule).len()),
        (Some((28_800, 32_400)), None, 0)
    );
}

#[test]
fn columns_and_files_that_no_rule_needs_cannot_break_the_load() {
    let coloured =
        clean().edit("routes.txt", |it| it.replace('\n', ",é0\n").replacen("é0", "route_text_color", 1));
    assert_reads_as_clean(&coloured.with("areas.txt", b"\"\xff\x00"));
}

#[test]
fn ids_are_compared_as_bytes_whatever_the_encoding() {
    let gtfs = Gtfs::town()
        .plus("routes.txt", b"J,\x93\x8c\x8b\x9e \x96,3\n")
        .plus("trips.txt", b"J,daily,\x93\x8c1\n");
    let rig = Rig::new(&gtfs).updates([update("x").trip(|it| it.trip_id = Some(b"\x93\x8c1"[..].into()))]);
    assert_eq!(rig.counts(TripUpdates), (1, 0));
}

#[test]
fn a_repeated_trip_id_is_known_and_noted() {
    let rig = Rig::new(&Gtfs::town().plus("trips.txt", "A,saturday,twice\nA,weekday,twice\n"))
        .updates([update("twice").on("20270106"), update("a1")]);
    rig.assert_no_errors();
    assert_has(&rig.finding("schedule-irregular").unwrap().message, "twice");
}

#[test]
fn flex_rows_without_a_stop_or_times_load() {
    let flex =
        Gtfs::town().plus("trips.txt", "A,daily,flex\n").plus("stop_times.txt", "flex,,,,1\nflex,,,,2\n");
    assert_eq!(problems(&flex.load()), [""; 0]);
}

#[test]
fn a_subfolder_with_mac_metadata_loads_and_is_noted() {
    let gtfs = in_folder("gtfs/", clean())
        .with("__MACOSX/gtfs/._trips.txt", "junk")
        .with("__MACOSX/trips.txt", "junk");
    assert_reads_as_clean(&gtfs);
    assert_has(&gtfs.load().notes[0], "gtfs/");
}

#[test]
fn an_inner_zip_is_chosen_by_name_and_never_guessed() {
    let outer = Gtfs::default().with("bus.zip", clean().zip()).with("rail.zip", Gtfs::town().zip()).zip();
    assert_eq!(load(&outer, Some("bus.zip")).unwrap().hash, clean().load().hash);
    for inner in [None, Some("tram.zip")] {
        assert!(
            matches!(load(&outer, inner), Err(LoadError::Local(message)) if message.contains("bus.zip, rail.zip"))
        );
    }
    let nested = Gtfs::default().with("outer.zip", &outer).zip();
    assert_has(load(&nested, None).unwrap_err().to_string(), "no trips.txt");
}

#[test]
fn a_folder_is_the_same_schedule_as_its_zip() {
    let scratch = Scratch::new();
    clean().0.iter().for_each(|(name, content)| _ = scratch.write(&format!("gtfs/{name}"), content));
    let loaded = schedule::load(
        &mut Archive::open(&scratch.path("gtfs"), None).unwrap(),
        &Default::default(),
        &|_| {},
    )
    .unwrap();
    assert_eq!((essence(&loaded), &loaded.hash), (essence(&clean().load()), &clean().load().hash));
}

#[test]
fn zip64_and_deflate64_load_and_an_unknown_method_is_our_limitation() {
    assert!(load(&clean().zip_with(SimpleFileOptions::default().large_file(true)), None).is_ok());
    // Deflate that has no match of 258 bytes is also valid Deflate64.
    let with_method = |method: u8| {
        let mut zip = Gtfs::default().with("trips.txt", "trip_id\nt1\n").zip();
        let directory = zip.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
        (zip[8], zip[directory + 10]) = (method, method);
        load(&zip, None)
    };
    assert_eq!(with_method(9).unwrap().trip_ids.len(), 1);
    let refusal = with_method(98).err().unwrap();
    assert!(matches!(refusal, LoadError::Local(_)), "{refusal}");
}

#[test]
fn what_is_not_a_schedule_is_named() {
    let mut corrupt =
        clean().zip_with(SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored));
    let row = corrupt.windows(6).position(|it| it == b"b9,08:").unwrap();
    corrupt[row] = b'a';
    let cases = [
        (&b"<html>Just a moment</html>"[..], "an HTML page"),
        (b"", "empty"),
        (&clean().zip()[..500], "cut short"),
        (&corrupt, "damaged"),
    ];
    for (bytes, cause) in cases {
        assert!(
            matches!(load(bytes, None), Err(LoadError::Invalid(message)) if message.contains(cause)),
            "{cause}"
        );
    }
}

#[test]
fn other_separators_a_title_row_and_utf16_are_named_with_file_and_line() {
    let utf16 = |table: &[u8]| {
        [0xff, 0xfe].into_iter().chain(table.iter().flat_map(|byte| [*byte, 0])).collect::<Vec<_>>()
    };
    for table in ["trips.txt", "stops.txt", "calendar.txt"] {
        let cases = [
            (clean().edit(table, |it| it.replace(',', ";")), "semicolons"),
            (
                clean().edit(table, |it| format!("Export of 4 January\n{it}")),
                "the first row must name the columns",
            ),
            (clean().with(table, utf16(&clean().0[table])), "UTF-16"),
        ];
        for (gtfs, cause) in cases {
            let message = load(&gtfs.zip(), None)
                .map_or_else(|error| error.to_string(), |schedule| problems(&schedule).concat());
            assert!(
                message.starts_with(&format!("{table} line 1: ")) && message.contains(cause),
                "{message}"
            );
        }
    }
}

#[test]
fn a_bad_row_costs_that_row_and_is_named_by_its_true_line() {
    for ending in ["\n", "\r\n"] {
        let gtfs = clean()
            .edit("calendar_dates.txt", |it| format!("{it}\ndaily,01/02/2027,2\ndaily,20270107,2\n"))
            .edit_all(|it| it.replace('\n', ending));
        assert_eq!(
            problems(&gtfs.load()),
            [r#"calendar_dates.txt line 4: date is "01/02/2027"; expected YYYYMMDD"#]
        );
    }
}

#[test]
fn a_stray_quote_costs_its_own_row_but_a_quoted_line_break_costs_nothing() {
    let stray = Gtfs::town().edit("trips.txt", |it| it.replace("a3,", "\"a3,")).load();
    assert_eq!(
        (stray.trip_ids.len(), problems(&stray)),
        (19, vec!["trips.txt line 5: a quote is opened and not closed"])
    );
    assert_eq!(problems(&Gtfs::town().plus("routes.txt", "N,\"Night,\nowl\",3\n").load()), [""; 0]);
}

#[test]
fn nobody_is_accused_on_the_strength_of_rows_that_we_could_not_read() {
    let spoilt = [
        Gtfs::town().edit("trips.txt", |it| it.replace("daily,a", "daily,,a")),
        Gtfs::town().edit("stops.txt", |it| it.replace("\ns", "\n,s")),
        Gtfs::town().edit("calendar.txt", |it| it.replacen("20270101", "1/1/2027", 1)),
        Gtfs::town().edit("stop_times.txt", |it| it.replace(",s5,5", ",s5,five")),
        Gtfs::town().edit("shapes.txt", |it| it.replace("45.06,-75,2", "45.011,-75,2\nnorth,45;06,-75,3")),
    ];
    for gtfs in spoilt {
        let rig = Rig::new(&gtfs)
            .updates(all_updates().into_iter().map(|it| it.on("20270106")))
            .vehicles(town_trips().iter().map(|id| vehicle(id)));
        assert_eq!(
            (rig.rules_from(Severity::Error), rig.finding("off-shape")),
            (vec!["schedule-unreadable-rows"], None)
        );
    }
}

#[test]
fn a_headway_of_zero_is_a_bad_row_and_a_calendar_may_run_to_9999() {
    let gtfs = clean().dated("00010101", "99991231").edit("frequencies.txt", |it| it.replace("600,0", "0,0"));
    assert_has(problems(&gtfs.load())[0], "headway_secs");
    assert_eq!(Rig::new(&gtfs).updates(all_updates()).critical(), [""; 0]);
}

#[test]
fn a_long_shape_keeps_only_the_points_that_matter() {
    let points: String = (0..50_000)
        .map(|n| format!("north,{},-75,{n}\nunused,1,{n},{n}\n", 45.01 + f64::from(n) / 1e6))
        .collect();
    let schedule = Gtfs::town()
        .with("shapes.txt", format!("shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence\n{points}"))
        .load();
    assert!(schedule.shape(schedule.trip_ids.get(b"a0").unwrap()).unwrap().len() < 250);
}

/// gtfs-structures reads well-formed feeds in full, so it can say what ours should hold.
pub fn assert_agrees_with_gtfs_structures(zip: &[u8], theirs: &gtfs_structures::Gtfs) {
    let ours = load(zip, None).unwrap();
    assert_eq!(ours.trip_ids.len(), theirs.trips.len());
    let (first, _) = ours.calendar.span().unwrap();
    let mut days = std::collections::HashMap::new();
    for (id, their) in &theirs.trips {
        let trip = ours.trip_ids.get(id.as_bytes()).unwrap();
        assert_eq!(ours.route_ref(ours.trip(trip).route).id, their.route_id);
        let calls = ours
            .timetable(trip)
            .into_iter()
            .flat_map(|it| it.calls.iter().enumerate().map(move |(at, call)| (*call, it.times(at))));
        let calls: Vec<_> = calls
            .map(|(call, times)| {
                (call.sequence, ours.stop_ids.name(call.stop.unwrap()), times.arrival, times.departure)
            })
            .collect();
        let signed = |time: Option<u32>| time.map(|time| time as i32);
        let expected: Vec<_> = their
            .stop_times
            .iter()
            .map(|it| {
                (it.stop_sequence, it.stop.id.as_bytes(), signed(it.arrival_time), signed(it.departure_time))
            })
            .collect();
        assert_eq!(calls, expected, "{id}");
        assert_eq!(ours.frequencies(trip).len(), their.frequencies.len());
        let expected = days
            .entry(&their.service_id)
            .or_insert_with(|| theirs.trip_days(&their.service_id, first.to_string().parse().unwrap()));
        assert!(
            (0..28).all(|day| ours.may_run_on(trip, add_days(first, day.into())) == expected.contains(&day)),
            "{id}"
        );
    }
}

#[test]
fn our_index_agrees_with_gtfs_structures() {
    let dates = (jiff::civil::date(2027, 1, 4), jiff::civil::date(2027, 1, 20));
    for (shuffled, uneven) in [(false, false), (true, true)] {
        let zip = City {
            shuffled,
            uneven,
            dates,
            hours: (5, 27),
            departures: 20,
            holidays: vec![add_days(dates.0, 3)],
            ..City::new("D", 3)
        }
        .schedule();
        assert_agrees_with_gtfs_structures(
            &zip,
            &gtfs_structures::Gtfs::from_reader(std::io::Cursor::new(&zip)).unwrap(),
        );
    }
}

#[test]
fn trips_that_run_on_booking_are_known_and_flex_trips_need_neither_times_nor_stops() {
    let schedule = Gtfs::town().on_booking(|trip| trip == "b3").load();
    let booked = schedule.trip_ids.iter().filter(|(trip, _)| schedule.runs_on_booking(*trip));
    assert_eq!(booked.map(|(_, id)| id).collect::<Vec<_>>(), [b"b3"]);

    let flex = Gtfs::town()
        .without("stops.txt")
        .with("trips.txt", "route_id,service_id,trip_id\nA,daily,dial\n")
        .with(
            "stop_times.txt",
            "trip_id,stop_sequence,location_id,pickup_type\ndial,1,area,2\ndial,2,area,1\n",
        );
    assert_eq!(flex.load().timetable_gap(), None);
    Rig::new(&flex).updates([]).assert_no_errors();
}
