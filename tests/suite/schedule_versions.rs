//! The schedule and the realtime feed on different versions.

use feedwatch::model::Topic;
use jiff::civil::date;

use feedwatch::watch::Effect;

use crate::support::rig::down;
use crate::support::*;

/// An edition that ends on Sunday the 10th, and one with other ids that starts on the Monday.
fn editions() -> (City, City) {
    let old = City { dates: (date(2026, 9, 1), date(2027, 1, 10)), ..day_city(1) };
    (old.clone(), City { dates: (date(2027, 1, 11), date(2027, 6, 30)), edition: 2, ..old })
}

fn index(city: &City) -> std::sync::Arc<feedwatch::schedule::Schedule> {
    gtfs::load(&city.schedule(), None).unwrap()
}

#[test]
fn a_schedule_published_early_does_not_displace_the_one_in_force_and_is_reported_once() {
    let (old, new) = editions();
    let mut rig = Rig::city(&old, NOW);
    let (sender, notices) = std::sync::mpsc::channel();
    rig.reporter.on_report =
        Box::new(move |report| report.notices.iter().for_each(|it| sender.send(it.topic.clone()).unwrap()));
    let mut rig = rig.publishing(index(&new));
    rig.run_healthy(&old, 3 * HOUR);
    rig.assert_no_errors();
    let expected = Topic::ScheduleChange {
        agency: "town".to_owned().into(),
        date: date(2027, 1, 11),
        ids_lost: 192,
        ids_today: 192,
        covers_today: false,
    };
    assert_eq!(notices.try_iter().collect::<Vec<_>>(), [expected]);
}

#[test]
fn with_no_older_copy_an_early_schedule_is_the_fault_and_the_ids_are_not_judged() {
    let (old, new) = editions();
    let mut rig = Rig::city(&new, NOW);
    rig.run_healthy(&old, 10 * MINUTE);
    assert_eq!(rig.story(), ["schedule-not-started agency open"]);
    assert_eq!(rig.judgement(TripUpdates).status(Severity::Critical), Status::Inconclusive);
}

#[test]
fn a_schedule_and_its_feed_that_switch_on_the_announced_day_are_no_incident_even_across_a_restart() {
    let (old, new) = editions();
    let mut rig = Rig::city(&old, local("2027-01-10 20:00")).publishing(index(&new));
    rig.run_healthy(&old, HOUR);
    rig.restart(rig.config);
    rig.run_healthy(&old, 5 * HOUR);
    rig.run_healthy(&new, 6 * HOUR);
    assert_eq!(rig.story(), [""; 0]);
    assert_eq!(rig.watch.schedule(FeedIndex(0)).unwrap().hash, index(&new).hash);
    assert_eq!(rig.judgement(TripUpdates).status(Severity::Error), Status::Pass);
}

#[test]
fn our_stale_copy_is_replaced_before_anyone_is_accused() {
    let (old, new) = (day_city(1), City { edition: 2, ..day_city(1) });
    let mut rig = Rig::city(&old, NOW);
    rig.run_healthy(&old, 5 * MINUTE);
    rig.publisher.published.insert(0, Ok(index(&new)));
    rig.run_healthy(&new, 20 * MINUTE);
    assert_eq!((rig.story().len(), rig.reporter.reports.len(), rig.publisher.downloads), (0, 0, 2));
}

#[test]
fn if_the_schedule_cannot_be_downloaded_again_only_ops_hear_until_it_can() {
    let city = day_city(1);
    let mut rig = Rig::city(&city, NOW);
    rig.run_healthy(&city, MINUTE);
    rig.publisher.published.insert(0, Err(down().unwrap_err()));
    rig.run_renamed(&city, 1.0, 20 * MINUTE);
    assert_eq!(
        (rig.story(), rig.reports("agency"), rig.reports("ops")),
        (vec!["unknown-trip operator open".into()], vec![], vec!["opened"])
    );
    rig.publisher.published.insert(0, Ok(index(&city)));
    rig.run_renamed(&city, 1.0, 20 * MINUTE);
    assert_eq!(rig.story(), ["unknown-trip operator closed", "unknown-trip agency open"]);
    assert_eq!((rig.reports("agency"), rig.reports("ops")), (vec!["opened"], vec!["opened", "opened"]));
}

#[test]
fn a_feed_on_the_previous_schedule_is_a_warning_until_the_next_service_day() {
    let old = day_city(2);
    let mut rig = Rig::city(&old, local("2027-01-06 19:00"));
    rig.run_healthy(&old, 30 * MINUTE);
    let mut rig = rig.publishing(index(&City { edition: 2, ..old.clone() }));
    rig.run_healthy(&old, HOUR);
    let finding = rig.finding("unknown-trip").unwrap();
    assert_eq!(
        (finding.severity, finding.cause, rig.story().len()),
        (Severity::Warning, Some(Cause::PreviousSchedule), 0)
    );
    rig.run_healthy(&old, 10 * HOUR);
    assert_eq!(rig.story(), ["unknown-trip agency open"]);
    assert!(rig.incidents()[0].opened_at().unix() > local("2027-01-07 04:00"));
    assert_eq!(rig.incidents()[0].finding.cause, Some(Cause::PreviousSchedule));
}

#[test]
fn a_feed_that_switches_days_early_is_on_the_upcoming_schedule() {
    let (old, new) = editions();
    let mut rig = Rig::city(&old, NOW).publishing(index(&new));
    rig.run_healthy(&City { dates: old.dates, ..new }, 5 * MINUTE);
    assert_eq!(rig.incidents()[0].finding.cause, Some(Cause::UpcomingSchedule));
}

#[test]
fn tomorrows_trips_from_tomorrows_schedule_are_no_mismatch() {
    let next = Gtfs::town().dated("20270107", "20271231").renamed(|id| format!("{id}n"));
    let previews = updates_named(|id| format!("{id}n")).into_iter().map(|entity| entity.on("20270107"));
    assert_eq!(
        Rig::town().publishing(next.load()).updates(all_updates().into_iter().chain(previews)).critical(),
        [""; 0]
    );
}

#[test]
fn a_version_is_known_by_its_content_not_by_its_label_or_its_packaging() {
    let labelled = Gtfs::town().with("feed_info.txt", "feed_version\n7\n");
    assert_ne!(labelled.load().hash, labelled.clone().renamed(|id| format!("{id}x")).load().hash);
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    assert_eq!(labelled.load().hash, gtfs::load(&labelled.zip_with(stored), None).unwrap().hash);
}

#[test]
fn an_expired_calendar_is_not_a_quiet_day() {
    let rig = Rig::new(&Gtfs::town().dated("20260101", "20270105")).updates([]);
    assert_eq!(
        (rig.critical(), rig.coverage(), rig.judgement(TripUpdates).in_service),
        (vec!["schedule-expired"], None, None)
    );
}

#[test]
fn a_schedule_has_not_expired_while_its_last_trips_run_or_over_a_weekend_that_it_never_serves() {
    let owl = Gtfs::town().dated("20260101", "20270105").trip("owl", "A", "daily", 24 * 3600);
    assert_eq!(Rig::at(local("2027-01-06 00:30"), &owl).critical(), [""; 0]);
    let weekdays =
        Gtfs::town().dated("20260101", "20270108").edit("trips.txt", |it| it.replace("daily", "weekday"));
    assert_eq!(Rig::at(local("2027-01-10 12:00"), &weekdays).critical(), [""; 0]);
    assert_eq!(Rig::at(local("2027-01-11 06:00"), &weekdays).critical(), ["schedule-expired"]);
}

#[test]
fn failed_downloads_leave_the_good_copy_in_use_and_are_critical_after_a_day() {
    let mut rig = Rig::town();
    rig.publisher
        .published
        .insert(0, Err(FailureKind::NotASchedule.because("the schedule is an HTML page, not a zip")));
    rig.refresh(0);
    let mut rig = rig.updates(all_updates());
    assert_eq!(
        (rig.severity("schedule-unavailable"), rig.counts(TripUpdates)),
        (Some(Severity::Warning), (20, 0))
    );
    rig.now += DAY;
    rig.refresh(0);
    assert_eq!(rig.critical(), ["schedule-unavailable"]);
}

#[test]
fn few_versions_are_kept_and_daily_exports_of_the_same_trips_do_not_push_the_previous_one_out() {
    let edition = |n: usize| Gtfs::town().renamed(move |id| format!("{id}-{n}"));
    let rig = (0..9).fold(Rig::town(), |rig, n| rig.publishing(edition(n).load()));
    let rig = (0..9).fold(rig, |rig, n| {
        rig.publishing(edition(8).with("feed_info.txt", format!("feed_version\n{n}\n")).load())
    });
    let Effect::Save { state, .. } = rig.watch.save().remove(0) else { panic!("states come first") };
    let versions = state.versions;
    assert_eq!((versions.len(), &versions[2].hash), (4, &edition(7).load().hash));
}

#[test]
fn feed_info_that_reaches_beyond_the_calendar_means_no_service_but_does_not_excuse_live_trips() {
    let declared = "feed_start_date,feed_end_date\n20260101,20271231\n";
    for (first, last, rule) in
        [("20260601", "20260930", "schedule-expired"), ("20270601", "20270930", "schedule-not-started")]
    {
        let summer = Gtfs::town().dated(first, last);
        assert_eq!(Rig::new(&summer).updates([]).critical(), [rule]);
        let summer = summer.with("feed_info.txt", declared);
        Rig::new(&summer).updates([]).assert_no_errors();
        assert_eq!(Rig::new(&summer).updates(all_updates()).critical(), ["trip-not-running"]);
    }
}
