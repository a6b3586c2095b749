//! Who is told what, and when.

use feedwatch::config::Config;
use feedwatch::notify::ReportKind::{Closed, Opened, Reminder, Worse};
use feedwatch::notify::{Acknowledgement, Consent, Preferences, Silence, Subscription};

use crate::support::rig::{FEEDS, config, down};
use crate::support::*;

fn started(config: &'static Config) -> (City, Rig) {
    let city = day_city(4);
    let mut rig = Rig::configured(config, NOW).publishing(gtfs::load(&city.schedule(), None).unwrap());
    rig.run_healthy(&city, 2 * MINUTE);
    (city, rig)
}

/// The minutes after `NOW` and the types of the reports to an address.
fn sent_to(rig: &Rig, address: &str) -> Vec<(i64, ReportKind)> {
    rig.reporter
        .reports
        .iter()
        .filter(|it| it.address == address)
        .map(|it| ((it.at.unix() - NOW) / 60, it.kind))
        .collect()
}

fn kinds(rig: &Rig, address: &str) -> Vec<ReportKind> {
    sent_to(rig, address).into_iter().map(|(_, kind)| kind).collect()
}

fn subscribe(rig: &mut Rig, address: &str, consent: Consent, preferences: Option<Preferences>) {
    rig.reporter.ledger.subscriptions.insert(
        ("town".to_owned().into(), address.into()),
        Subscription { consent: Some(consent), preferences },
    );
}

const SUBSCRIBER: &str = "data@town.example";
const CONTACT: &str = "office@town.example";

fn with_contact(more: &str) -> &'static Config {
    config(&format!("{FEEDS}    contacts: [{CONTACT}]\n{more}"))
}

#[test]
fn reminders_start_sooner_for_more_riders_and_double() {
    let reminders = |users: &str| {
        let (_, mut rig) = started(config(&format!(
            "\n    schedule: gtfs.zip\n    trip_updates: {{ url: tu.pb, users: {users} }}"
        )));
        rig.run(3 * HOUR, |_| down());
        sent_to(&rig, SUBSCRIBER)
    };
    assert_eq!(reminders("100000"), [(4, Opened), (24, Reminder), (64, Reminder), (144, Reminder)]);
    assert_eq!(reminders("100"), [(4, Opened)]);
}

#[test]
fn acknowledging_stops_reminders_until_it_gets_much_worse() {
    let (city, mut rig) = started(config(&format!("{FEEDS}    partner: true")));
    rig.run_renamed(&city, 0.25, 5 * MINUTE);
    let (id, by) = (rig.incidents()[0].id.clone(), SUBSCRIBER.to_owned());
    rig.reporter.ledger.acknowledgements.insert(id, Acknowledgement { at: Time::from_unix(rig.now), by });
    rig.run_renamed(&city, 0.25, 25 * MINUTE);
    assert_eq!(kinds(&rig, SUBSCRIBER), [Opened]);
    rig.run_renamed(&city, 1.0, 30 * MINUTE);
    assert_eq!(kinds(&rig, SUBSCRIBER), [Opened, Worse, Reminder]);
}

#[test]
fn incidents_that_open_together_share_one_report_ranked_by_riders() {
    let (city, rig) = started(config(FEEDS));
    let vehicles = city.snapshot(VehiclePositions, Time::from_unix(rig.now)).entity;
    let mut rig = rig.vehicles(vehicles).sent(Alerts, []);
    for _ in 0..10 {
        rig = rig.got(Alerts, down()).later(10).got(VehiclePositions, down()).later(5);
    }
    rig.reporter.advance(Time::from_unix(rig.now + 60));
    let ranked = |report: &feedwatch::replay::Sent| {
        report.incidents.iter().map(|id| rig.reporter.incidents[id].riders_affected()).collect()
    };
    assert_eq!(rig.reporter.reports.iter().map(ranked).collect::<Vec<Vec<_>>>(), [[12_500, 5000]; 2]);
}

#[test]
fn a_contact_gets_one_report_ever_unless_they_subscribe() {
    let (city, mut rig) = started(with_contact(""));
    for _ in 0..2 {
        rig.run(HOUR, |_| down());
        rig.run_healthy(&city, 90 * MINUTE);
    }
    assert_eq!(kinds(&rig, CONTACT), [Opened]);
    subscribe(&mut rig, CONTACT, Consent::Subscribed, None);
    rig.run(10 * MINUTE, |_| down());
    assert_eq!(kinds(&rig, CONTACT).last(), Some(&Opened));
    assert!(kinds(&rig, CONTACT).len() > 1);
}

#[test]
fn the_reports_on_a_feed_that_has_never_passed_wait_for_ops_if_there_are_any() {
    let failing_from_the_start = |config| {
        let mut rig = Rig::configured(config, NOW).publishing(Gtfs::town().load());
        rig.run(10 * MINUTE, |_| down());
        rig
    };
    let rig = failing_from_the_start(with_contact(""));
    assert_eq!((rig.reports("agency").len(), rig.reports("ops").len()), (0, 1));
    assert_has(rig.reporter.waiting.values().next().unwrap(), "never passed");
    let yaml =
        format!("agencies:\n  - id: town\n    subscribers: [{SUBSCRIBER}]\n    contacts: [{CONTACT}]{FEEDS}");
    let without_ops = Config::parse(&yaml, "feeds.yaml".as_ref(), &|_| None).unwrap();
    let rig = failing_from_the_start(Box::leak(Box::new(without_ops)));
    assert_eq!((kinds(&rig, CONTACT), kinds(&rig, SUBSCRIBER)), (vec![], vec![Opened]));
}

#[test]
fn a_report_that_only_went_to_a_file_has_not_used_up_the_contact() {
    let (_, mut rig) = started(with_contact("mail: { smtp: 'smtp://127.0.0.1:1' }"));
    subscribe(&mut rig, CONTACT, Consent::InvitedOnFile, None);
    rig.run(10 * MINUTE, |_| down());
    assert_eq!(kinds(&rig, CONTACT), [Opened]);
}

#[test]
fn unsubscribing_beats_the_configuration_and_the_reason_for_silence_is_kept() {
    let (_, mut rig) = started(config(FEEDS));
    subscribe(&mut rig, SUBSCRIBER, Consent::Unsubscribed, None);
    rig.run(10 * MINUTE, |_| down());
    assert_eq!((rig.reports("agency").len(), rig.reports("ops").len()), (0, 1));
    assert_has(rig.reporter.waiting.values().next().unwrap(), "unsubscribed");
}

#[test]
fn a_subscriber_can_choose_routes_hours_or_no_incidents() {
    let with = |preferences: Preferences| {
        let (city, mut rig) = started(config(FEEDS));
        subscribe(&mut rig, SUBSCRIBER, Consent::Subscribed, Some(preferences));
        rig.run(30 * MINUTE, |now| {
            let mut snapshot = city.snapshot(TripUpdates, now);
            snapshot
                .descriptors()
                .filter(|it| it.route_id == text("C2"))
                .for_each(|it| it.trip_id = text(format!("{:?}", it.trip_id)));
            Ok(snapshot.bytes())
        });
        sent_to(&rig, SUBSCRIBER).first().map(|(minute, _)| *minute)
    };
    let usual = || Preferences::usual(None);
    assert_eq!(
        ["2", "3"].map(|route| with(Preferences { routes: vec![route.into()], ..usual() })),
        [Some(4), None]
    );
    assert_eq!(with(Preferences { hours: Some((9, 17)), ..usual() }), Some(25), "it waits until 09:00");
    assert_eq!(with(Preferences { incidents: false, ..usual() }), None);
}

#[test]
fn a_silence_holds_reports_until_it_expires_and_nobody_hears_of_an_end_alone() {
    let silenced_for = |minutes| {
        let (city, mut rig) = started(config(FEEDS));
        let until = Time::from_unix(NOW + minutes * MINUTE);
        rig.reporter.ledger.silences.push(Silence {
            id: "1".into(),
            agency: Some("town".to_owned().into()),
            until,
            reason: "works".into(),
            ..Silence::default()
        });
        rig.run(20 * MINUTE, |_| down());
        rig.run_healthy(&city, HOUR);
        sent_to(&rig, SUBSCRIBER)
    };
    assert_eq!(silenced_for(15), [(15, Opened), (28, Closed)]);
    assert_eq!(silenced_for(45), []);
}

#[test]
fn a_recipient_gets_no_more_than_the_daily_limit() {
    let (_, mut rig) = started(config(&format!("{FEEDS}mail: {{ daily_limit: 2 }}")));
    rig.run(6 * HOUR, |_| down());
    assert!(sent_to(&rig, SUBSCRIBER).len() == 2 && sent_to(&rig, "ops@app.example").len() > 2);
}

#[test]
fn an_address_has_one_daily_limit_across_agencies_and_spends_it_on_the_most_riders() {
    let (_, mut rig) = started(config(FEEDS));
    rig.run(10 * MINUTE, |_| down());
    let agency = |id| format!("  - {{ id: {id}, subscribers: noc@vendor.example, trip_updates: tu.pb }}\n");
    let yaml = format!(
        "mail: {{ daily_limit: 2 }}\nagencies:\n{}",
        ["small", "large", "medium"].map(agency).concat()
    );
    let mut ledger = feedwatch::notify::Ledger::default();
    for (id, users) in [("small", 10), ("large", 90_000), ("medium", 500)] {
        let mut incident = rig.incidents().remove(0);
        incident.id = id.to_owned().into();
        incident.agency = id.to_owned().into();
        incident.impact.users = users;
        ledger.incidents.insert(incident.id.clone(), incident);
    }
    let config = Config::parse(&yaml, "feeds.yaml".as_ref(), &|_| None).unwrap();
    let plan = feedwatch::notify::plan(&config, &ledger, Time::from_unix(rig.now));
    let told: Vec<_> = plan.reports.iter().map(|report| report.items[0].incident.id.as_str()).collect();
    assert_eq!(told, ["large", "medium"]);
    assert_has(&plan.waiting["small"], "the day's limit");
}
