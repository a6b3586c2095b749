//! Outages, acknowledgements, silences and filters, in virtual time.

use feedwatch::config::Config;
use feedwatch::model::{Ending, Incident};
use feedwatch::notify::ReportKind::{Closed, Opened, Reminder};
use feedwatch::notify::{Deed, Entry, Silence};
use feedwatch::replay::VirtualReporter;
use feedwatch::watch::Effect;

use crate::support::rig::down;
use crate::support::*;

const NOC: &str = "noc@acme.example";
const PAGER: &str =
    "{ name: pager, url: 'https://pager.example/', format: pagerduty, routing_key: key, min_riders: 250000 }";

/// Agencies a0, a1 and so on, of 100,000 users each, on one host.
pub struct Fleet {
    pub config: &'static Config,
    pub reporter: VirtualReporter<'static>,
}

fn minute(minutes: i64) -> Time {
    Time::from_unix(NOW + minutes * MINUTE)
}

impl Fleet {
    pub fn new(top: &str, webhooks: &str, host: fn(usize) -> String, agency: &str) -> Self {
        let line = |n| {
            format!(
                "- {{ id: a{n}, users: 100000, subscribers: a{n}@town.example, trip_updates: 'https://{}/{n}', {agency} }}\n",
                host(n)
            )
        };
        let yaml = format!(
            "{top}\nops: {{ emails: {OPS_ADDRESS}, webhooks: [{webhooks}] }}\nagencies:\n{}",
            (0..60).map(line).collect::<String>()
        );
        let config = Box::leak(Box::new(Config::parse(&yaml, "feeds.yaml".as_ref(), &|_| None).unwrap()));
        Self { config, reporter: VirtualReporter::new(config) }
    }

    fn of_acme(top: &str, agency: &str) -> Self {
        let top = format!("{top}\nvendors: [{{ id: acme, hosts: '*.acme.example', subscribers: {NOC} }}]");
        Self::new(&top, PAGER, |n| format!("rt{n}.acme.example"), agency)
    }

    /// Its incident opens at this minute.
    pub fn fail(&mut self, agency: usize, at: i64) -> Incident {
        let alone = Config { agencies: vec![self.config.agencies[agency].clone()], ..self.config.clone() };
        let mut rig = Rig::configured(Box::leak(Box::new(alone)), minute(at).unix() - 90);
        rig.run(2 * MINUTE, |_| down());
        let mut incident = rig.incidents().remove(0);
        incident.proof.has_passed = true;
        incident.proof.doubt = None;
        self.reporter.absorb([Effect::Incident(Box::new(incident.clone()), None)], minute(at));
        incident
    }

    pub fn end(&mut self, mut incident: Incident, ending: Ending, at: i64) {
        incident.end(ending, minute(at));
        self.reporter.absorb([Effect::Incident(Box::new(incident), None)], minute(at));
    }

    fn relapse(&mut self, mut incident: Incident, at: i64) {
        incident.earlier_episodes.push(incident.episode);
        incident.episode.began = minute(at);
        incident.episode.opened_at = minute(at);
        self.reporter.absorb([Effect::Incident(Box::new(incident), None)], minute(at));
    }

    fn enter(&mut self, incident: &Incident, deed: Deed, at: i64) {
        self.reporter.advance(minute(at));
        let entry = Entry { at: minute(at), by: "ops".into(), deed, note: String::new() };
        self.reporter.ledger.handling.entry(incident.id.clone()).or_default().enter(&entry);
        self.reporter.absorb([Effect::Incident(Box::new(incident.clone()), None)], minute(at));
    }

    /// The minute, the type and the number of incidents of each report to an address.
    pub fn sent_to(&mut self, address: &str, until: i64) -> Vec<(i64, ReportKind, usize)> {
        self.reporter.advance(minute(until));
        let own = self.reporter.reports.iter().filter(|it| it.address == address);
        own.map(|it| ((it.at.unix() - NOW) / 60, it.kind, it.incidents.len())).collect()
    }
}

#[test]
fn an_outage_pages_once_it_is_large_enough_and_resolves_when_its_last_incident_has_ended_in_any_way() {
    let mut fleet = Fleet::of_acme("", "");
    let incidents: Vec<_> = (0..5).map(|n| fleet.fail(n, n as i64)).collect();
    let late = fleet.fail(5, 30);
    for (n, incident) in (40..).zip(incidents) {
        fleet.end(incident, if n == 44 { Ending::Unwatched } else { Ending::Fixed }, n);
    }
    assert_eq!(fleet.sent_to("pager", 60), [(2, Opened, 3), (44, Closed, 3)]);
    assert_eq!(fleet.reporter.ledger.outage_of(&late), &late.id);
}

#[test]
fn feeds_that_each_had_a_blip_of_their_own_and_then_fail_together_are_one_outage() {
    let mut fleet = Fleet::of_acme("", "");
    let blips = [0, 1, 2].map(|n| {
        let incident = fleet.fail(n, n as i64 * 10);
        fleet.end(incident.clone(), Ending::Fixed, n as i64 * 10 + 7);
        incident
    });
    (40..).zip(blips).for_each(|(at, incident)| fleet.relapse(incident, at));
    assert_eq!(fleet.sent_to("pager", 60), [(42, Opened, 3)]);
}

#[test]
fn a_large_relapse_pages_again_while_a_remnant_keeps_the_outage_open() {
    let mut fleet = Fleet::of_acme("", "");
    let incidents = [0, 1, 2, 3].map(|n| fleet.fail(n, 0));
    incidents[..3].iter().for_each(|incident| fleet.end(incident.clone(), Ending::Fixed, 10));
    incidents[..3].iter().for_each(|incident| fleet.relapse(incident.clone(), 30));
    assert_eq!(fleet.sent_to("pager", 60), [(0, Opened, 4), (30, Opened, 4)]);
}

#[test]
fn ops_and_the_vendor_hear_of_latecomers_and_of_the_end_together() {
    let mut fleet = Fleet::of_acme("", "");
    let mut incidents: Vec<_> = (0..10).map(|n| fleet.fail(n, 0)).collect();
    incidents.extend((10..14).map(|n| fleet.fail(n, n as i64 - 9)));
    for (n, incident) in incidents.into_iter().enumerate() {
        fleet.end(incident, Ending::Fixed, 25 + n as i64 / 5);
    }
    for address in [NOC, OPS_ADDRESS] {
        assert_eq!(
            fleet.sent_to(address, 60),
            [(0, Opened, 10), (20, Opened, 14), (27, Closed, 14)],
            "{address}"
        );
    }
    assert_eq!(fleet.sent_to("a12@town.example", 60), [(3, Opened, 1), (23, Reminder, 1), (27, Closed, 1)]);
}

#[test]
fn ops_acknowledgement_stops_their_own_reminders_until_it_is_undone() {
    let mut fleet = Fleet::of_acme("", "");
    let incident = fleet.fail(0, 0);
    fleet.enter(&incident, Deed::Acknowledge, 5);
    fleet.enter(&incident, Deed::Unacknowledge, 50);
    assert_eq!(fleet.sent_to(OPS_ADDRESS, 55), [(0, Opened, 1), (50, Reminder, 1)]);
    for address in ["a0@town.example", NOC] {
        assert_eq!(fleet.sent_to(address, 55), [(0, Opened, 1), (20, Reminder, 1)]);
    }
}

#[test]
fn the_vendor_waits_for_review_too_and_with_mail_off_only_ops_hear() {
    for (top, agency, told_at) in [
        ("mail: { agencies: review }", "", Some(10)),
        ("mail: { agencies: off }", "", None),
        ("mail: { agencies: off }", "mail: on", Some(0)),
        ("", "mail: review", Some(10)),
    ] {
        let mut fleet = Fleet::of_acme(top, agency);
        let incident = fleet.fail(0, 0);
        fleet.enter(&incident, Deed::Send, 10);
        let first =
            [NOC, "a0@town.example", OPS_ADDRESS].map(|to| fleet.sent_to(to, 15).first().map(|it| it.0));
        assert_eq!(first, [told_at, told_at, Some(0)], "{top} {agency}");
    }
}

#[test]
fn a_silence_may_be_of_a_host_in_the_future_or_of_the_agencys_mail_alone() {
    let first_heard = |silence: Silence| {
        let mut fleet = Fleet::of_acme("", "");
        fleet.reporter.ledger.silences.push(Silence { until: minute(30), ..silence });
        fleet.fail(0, 0);
        ["a0@town.example", NOC, OPS_ADDRESS].map(|to| fleet.sent_to(to, 40)[0].0)
    };
    let of_host = |host: &str| Silence { host: host.parse().ok(), ..Silence::default() };
    assert_eq!(first_heard(of_host("*.acme.example")), [30; 3]);
    assert_eq!(first_heard(of_host("rt1.acme.example")), [0; 3]);
    assert_eq!(first_heard(Silence { from: minute(10), ..of_host("rt0.acme.example") }), [0; 3]);
    assert_eq!(first_heard(Silence { agency_only: true, ..of_host("rt0.acme.example:443") }), [30, 30, 0]);
}

#[test]
fn maintenance_recurs_in_the_agencys_own_time() {
    // It is 08:35 on a Wednesday there.
    for (day, told_at) in [("WED", 85), ("THU", 0)] {
        let agency =
            format!("timezone: America/Toronto, maintenance: [{{ cron: '0 8 * * {day}', for: 2h }}]");
        let mut fleet = Fleet::of_acme("", &agency);
        fleet.fail(0, 0);
        assert_eq!(fleet.sent_to(OPS_ADDRESS, 90)[0].0, told_at);
    }
}

#[test]
fn a_chat_gets_only_what_passes_its_filters() {
    let hook =
        |name, filter| format!("{{ name: {name}, url: 'https://chat.example/', format: slack, {filter} }}");
    let hooks = [
        hook("large", "min_riders: 150000"),
        hook("ours", "blame: [operator]"),
        hook("theirs", "blame: agency"),
    ];
    let mut fleet = Fleet::new("", &hooks.join(", "), |n| format!("host{}.example", n / 2), "");
    for (agency, at) in [(0, 0), (2, 2), (3, 4)] {
        fleet.fail(agency, at);
    }
    let counts =
        ["large", "ours", "theirs"].map(|name| fleet.sent_to(name, 10).iter().map(|it| it.2).sum::<usize>());
    assert_eq!(counts, [2, 0, 3]);
}
