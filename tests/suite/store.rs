//! The store, on SQLite and on PostgreSQL alike.

use feedwatch::config::Config;
use feedwatch::measure::scorecard::Period;
use feedwatch::measure::{Figures, Totals};
use feedwatch::model::{FeedId, Incident, Notice, RuleId, Topic};
use feedwatch::notify::{Consent, Preferences, Silence};
use feedwatch::robot::{Setup, queue_digests, queue_reports, send_due};
use feedwatch::store::{
    Attachment, COARSE, EvidenceReader, FINE, FeedNumber, IncidentFilter, LeaseLost, Store, Tx,
};
use feedwatch::watch::NewHistory;
use jiff::tz::TimeZone;

use crate::support::services::Postgres;
use crate::support::*;

struct Desk {
    store: Store,
    setup: Setup,
    scratch: Scratch,
}

const ME: &str = "me";

impl Desk {
    async fn open(database: &str) -> Self {
        let scratch = Scratch::new();
        let agency = format!("  - id: town\n    digest: true\n    {SUBSCRIBER}{}", rig::FEEDS);
        let ops = "ops: { emails: [ops@app.example], timezone: America/Toronto }";
        scratch.write("feeds.yaml", format!("{database}\n{ops}\nagencies:\n{agency}"));
        let setup = Setup::new(Config::load(&scratch.path("feeds.yaml")).unwrap()).unwrap();
        let store = Store::open(&setup.config).await.unwrap();
        assert!(store.take_lease(&store.lease().await.unwrap(), ME, at(NOW)).await.unwrap());
        Self { store, setup, scratch }
    }

    async fn write(&self, change: impl AsyncFnOnce(&mut Tx) -> anyhow::Result<()>) {
        let mut tx = self.store.lead(ME, at(NOW)).await.unwrap();
        change(&mut tx).await.unwrap();
        tx.commit().await.unwrap();
    }

    /// Queues and sends what is due, and returns how many went.
    async fn report(&self, now: i64) -> usize {
        queue_reports(&self.store, ME, self.setup.renderer(), at(now)).await.unwrap();
        send_due(&self.store, ME, &self.setup.config, false, at(now), &Default::default()).await.unwrap()
    }

    async fn digests(&self, now: &str) -> usize {
        let zone = |_: &_| self.setup.config.ops.timezone.clone();
        queue_digests(&self.store, ME, self.setup.renderer(), zone, at(local(now))).await.unwrap()
    }

    fn feed(&self) -> &FeedId {
        &self.setup.config.agencies[0].feeds[1].id
    }
}

fn at(seconds: i64) -> Time {
    Time::from_unix(seconds)
}

fn history(start: i64, totals: Totals, zone: &TimeZone) -> NewHistory {
    let mut history = NewHistory::in_zone(zone.clone());
    history.add(at(start), Figures { totals, portion_ms: totals.watched_ms(), ..Figures::default() });
    history
}

fn incident() -> Incident {
    let city = day_city(4);
    let mut rig = Rig::city(&city, NOW - 6 * MINUTE);
    rig.run_healthy(&city, MINUTE);
    rig.run(5 * MINUTE, |now| {
        Ok(city.snapshot(TripUpdates, now).renamed("'; DROP TABLE told; --\0", 1.0).bytes())
    });
    rig.incidents().remove(0)
}

async fn a_robot_that_lost_the_lease_can_neither_write_nor_send(desk: Desk) {
    desk.write(async |tx| tx.put_incident(&incident()).await).await;
    let stale = desk.store.lease().await.unwrap();
    queue_reports(&desk.store, ME, desk.setup.renderer(), at(NOW)).await.unwrap();
    assert!(!desk.store.take_lease(&stale, "other", at(NOW)).await.unwrap(), "it has beaten since");
    assert!(desk.store.take_lease(&desk.store.lease().await.unwrap(), "other", at(NOW)).await.unwrap());
    let sent = send_due(&desk.store, ME, &desk.setup.config, false, at(NOW), &Default::default()).await;
    assert!(sent.unwrap_err().is::<LeaseLost>());
    assert_eq!((desk.scratch.mail().len(), desk.store.outbox_depth().await.unwrap()), (0, 2));
}

async fn an_incident_comes_back_whole_and_is_reported_once(desk: Desk) {
    let incident = incident();
    desk.write(async |tx| tx.put_incident(&incident).await).await;
    assert_eq!(desk.store.incidents(&IncidentFilter::open()).await.unwrap(), std::slice::from_ref(&incident));
    assert_eq!([desk.report(NOW).await, desk.report(NOW + 1).await], [2, 0]);
    assert_eq!(desk.store.case(&incident.id).await.unwrap().unwrap().told.len(), 2);
    assert!(desk.store.case("\0").await.unwrap().is_none());
    desk.store.set_consent("town", AGENCY_ADDRESS, Consent::Unsubscribed).await.unwrap();
    assert_eq!(desk.report(NOW + 2 * DAY).await, 1, "only ops are reminded");
}

async fn history_adds_up_in_buckets_and_old_data_is_pruned(desk: Desk) {
    let mut closed = incident();
    closed.end(Ending::Fixed, at(NOW));
    let totals = Totals { polls: 5, up_ms: 300_000, ..Totals::default() };
    desk.write(async |tx| {
        for start in [NOW, NOW, NOW + FINE] {
            tx.add_history(FeedNumber::of(desk.feed()), &history(start, totals, &TimeZone::UTC)).await?;
        }
        tx.put_attachment(&Attachment::new(&closed.id, Attachment::RESPONSE, Some(b"\0\xff")), at(NOW))
            .await?;
        tx.put_incident(&closed).await
    })
    .await;
    let polls = async |width| {
        let buckets = desk.store.history(desk.feed(), width, (at(NOW - DAY), at(NOW + DAY)), width).await;
        buckets.unwrap().iter().map(|bucket| bucket.totals.polls).collect::<Vec<_>>()
    };
    let evidence = async || {
        if !desk.store.has_evidence(&closed.id, Attachment::RESPONSE).await.unwrap() {
            return None;
        }
        desk.store.read_evidence(&mut EvidenceReader::new(&closed.id, Attachment::RESPONSE)).await.unwrap()
    };
    assert_eq!((polls(FINE).await, polls(COARSE).await), (vec![10, 5], vec![15]));
    desk.store.prune_if_due(ME, at(NOW)).await.unwrap();
    desk.store.prune_if_due(ME, at(NOW + 3650 * DAY)).await.unwrap();
    assert_eq!(evidence().await.unwrap(), b"\0\xff", "a wrong clock wipes nothing");
    for day in 2..17 {
        desk.store.prune_if_due(ME, at(NOW + day * DAY)).await.unwrap();
    }
    assert_eq!((polls(FINE).await, polls(COARSE).await, evidence().await), (vec![], vec![15], None));
    let (config, january) = (&desk.setup.config, |_: &_| Period::month_of(jiff::civil::date(2027, 1, 1)));
    let card = desk.store.scorecard(config, &config.agencies[0], january, at(NOW + 30 * DAY)).await.unwrap();
    let days = card.details.unwrap().days;
    assert_eq!((card.summary.availability.up_seconds, days[5].availability.up_seconds), (900, 900));
}

async fn digests_keep_local_time_across_a_clock_change_and_catch_up_once(desk: Desk) {
    // The clocks go forward on Sunday 14 March; agencies' digests are due on Mondays.
    let steps = [
        ("2027-03-13 07:00", 0),
        ("2027-03-13 08:00", 1),
        ("2027-03-14 07:59", 0),
        ("2027-03-14 08:00", 1),
        ("2027-03-14 09:00", 0),
        ("2027-03-19 12:00", 2),
        ("2027-03-19 12:01", 0),
    ];
    let totals = Totals { polls: 4, up_ms: 2_700_000, down_ms: 900_000, ..Totals::default() };
    let noon = history(local("2027-03-13 12:00"), totals, &TimeZone::UTC);
    desk.write(async |tx| tx.add_history(FeedNumber::of(desk.feed()), &noon).await).await;
    for (now, due) in steps {
        assert_eq!(desk.digests(now).await, due, "at {now}");
    }
    desk.report(local("2027-03-19 12:01")).await;
    let weekly = desk.scratch.mail().into_iter().find(|mail| mail.to == AGENCY_ADDRESS).unwrap();
    assert_has(weekly.subject, "75");
}

async fn a_monthly_digest_is_for_the_month_and_carries_one_link_until_that_is_revoked(mut desk: Desk) {
    desk.setup.config.web.public_url = Some("https://feeds.app.example".to_owned());
    let monthly = Preferences::usual(Some(feedwatch::model::Cadence::Monthly));
    desk.store.set_preferences("town", AGENCY_ADDRESS, &monthly).await.unwrap();
    let totals = Totals { polls: 4, up_ms: 2_700_000, down_ms: 900_000, ..Totals::default() };
    let noon = history(local("2027-01-02 12:00"), totals, &TimeZone::UTC);
    desk.write(async |tx| tx.add_history(FeedNumber::of(desk.feed()), &noon).await).await;
    let town = desk.setup.config.agencies[0].id.clone();
    let digest_at = async |now: &str| {
        desk.digests(now).await;
        desk.send(local(now)).await;
        (desk.agency_subjects().len(), desk.store.shares(&town).await.unwrap())
    };
    digest_at("2027-01-10 09:00").await;
    assert_eq!(digest_at("2027-01-25 09:00").await, (0, Vec::new()));
    let (_, first) = digest_at("2027-02-01 09:00").await;
    let mail = desk.scratch.mail().into_iter().find(|mail| mail.to == AGENCY_ADDRESS).unwrap();
    assert_has(&mail.subject, "75%");
    assert_has(&mail.text, &format!("/{}?from=2027-01-01&to=2027-01-31", first[0].path()));
    assert_eq!(digest_at("2027-03-01 09:00").await, (2, first.clone()));
    assert!(desk.store.revoke_share(&town, &first[0].token).await.unwrap());
    assert_eq!(desk.store.share(&first[0].token).await.unwrap(), None);
    assert_ne!(digest_at("2027-04-01 09:00").await.1[0].token, first[0].token);
}

async fn an_agency_gets_no_digest_while_a_feed_that_never_passed_may_be_our_typo(desk: Desk) {
    let mut unproven = incident();
    unproven.proof.has_passed = false;
    desk.write(async |tx| tx.put_incident(&unproven).await).await;
    desk.digests("2027-01-05 07:00").await;
    assert_eq!(desk.digests("2027-01-11 08:00").await, 1, "only ops");
}

async fn figures_are_weighted_by_time_and_kept_by_route_and_by_rule(desk: Desk) {
    let city = day_city(2);
    let mut rig = Rig::city(&city, NOW);
    rig.run_healthy(&city, 3 * HOUR);
    rig.run_renamed(&city, 1.0, 24 * MINUTE);
    rig.run_healthy(&city, 36 * MINUTE);
    desk.write(async |tx| rig.take_backlog().write(tx, at(rig.now)).await).await;
    let totals =
        desk.store.history(desk.feed(), FINE, (at(NOW), at(NOW + DAY)), DAY).await.unwrap()[0].totals;
    let today = at(NOW).date_in(&city.zone);
    let day = desk.store.breakdown(desk.feed(), today, today).await.unwrap();
    let route = &day.routes["C2"];
    let of_route = route.served_ms as f64 / route.expected_ms as f64;
    for ratio in [totals.match_rate().unwrap(), totals.uptime().unwrap()] {
        assert!((ratio - 0.9).abs() < 0.015, "{ratio}, though the fault took a tenth of the time");
    }
    assert!((of_route - totals.delivered().unwrap()).abs() < 0.02 && of_route < 0.9, "{of_route}");
    assert_eq!(
        day.rules[&RuleId::of("unknown-trip")].critical_ms / 60_000,
        24,
        "with the 90 s before it was confirmed"
    );
}

async fn a_day_in_a_half_hour_zone_ends_at_its_own_midnight(desk: Desk) {
    let zone = TimeZone::get("Asia/Kolkata").unwrap();
    let midnight = "2027-01-06T18:30:00Z".parse::<jiff::Timestamp>().unwrap().as_second();
    desk.write(async |tx| {
        for (start, polls) in [(midnight - FINE, 1), (midnight, 10)] {
            let totals = Totals { polls, ..Totals::default() };
            tx.add_history(FeedNumber::of(desk.feed()), &history(start, totals, &zone)).await?;
        }
        Ok(())
    })
    .await;
    let days = desk.store.history(desk.feed(), COARSE, (at(midnight - DAY), at(midnight + DAY)), DAY).await;
    assert_eq!(days.unwrap().iter().map(|day| day.totals.polls).collect::<Vec<_>>(), [1, 10]);
}

impl Desk {
    async fn queue(&self, now: i64) {
        queue_reports(&self.store, ME, self.setup.renderer(), at(now)).await.unwrap();
    }

    async fn send(&self, now: i64) {
        send_due(&self.store, ME, &self.setup.config, false, at(now), &Default::default()).await.unwrap();
    }

    fn agency_subjects(&self) -> Vec<String> {
        self.scratch
            .mail()
            .into_iter()
            .filter(|mail| mail.to == AGENCY_ADDRESS)
            .map(|mail| mail.subject)
            .collect()
    }

    async fn silence(&self, until: i64) {
        let (agency, reason) = ("town".to_owned().into(), "works".to_owned());
        let silence =
            Silence { id: "1".into(), agency: Some(agency), until: at(until), reason, ..Silence::default() };
        self.store.add_silence(&silence).await.unwrap();
    }

    async fn publish_ahead(&self) {
        let (agency, date) = ("town".to_owned().into(), jiff::civil::date(2027, 2, 1));
        let topic = Topic::ScheduleChange { agency, date, ids_lost: 9, ids_today: 9, covers_today: true };
        let notice = Notice { key: "ahead".into(), at: at(NOW), topic, zone: Some("America/Toronto".into()) };
        self.write(async |tx| tx.add_notice(&notice).await).await;
    }
}

async fn a_report_that_is_silenced_in_the_outbox_is_withdrawn_and_written_afresh_afterwards(desk: Desk) {
    desk.write(async |tx| tx.put_incident(&incident()).await).await;
    desk.queue(NOW).await;
    desk.silence(NOW + HOUR).await;
    assert_eq!((desk.report(NOW + 1).await, desk.store.outbox_depth().await.unwrap()), (0, 0));
    assert_eq!(desk.report(NOW + HOUR).await, 2);
    assert_lacks(&desk.agency_subjects()[0], "Reminder");
}

async fn a_notice_and_a_digest_wait_for_the_end_of_a_silence_and_for_the_chosen_hours(desk: Desk) {
    let preferences =
        Preferences { hours: Some((12, 17)), ..Preferences::usual(Some(feedwatch::model::Cadence::Weekly)) };
    desk.store.set_preferences("town", AGENCY_ADDRESS, &preferences).await.unwrap();
    desk.digests("2027-01-10 07:00").await;
    desk.digests("2027-01-11 08:00").await;
    desk.publish_ahead().await;
    desk.queue(local("2027-01-11 08:00")).await;
    desk.silence(local("2027-01-11 18:00")).await;
    for (now, received) in [("2027-01-11 13:00", 0), ("2027-01-11 19:00", 0), ("2027-01-12 12:00", 2)] {
        desk.send(local(now)).await;
        assert_eq!(desk.agency_subjects().len(), received, "at {now}");
    }
}

async fn a_notice_waits_at_the_daily_limit_which_counts_from_when_mail_was_sent(mut desk: Desk) {
    desk.setup.config.mail.daily_limit = 1;
    desk.write(async |tx| tx.put_incident(&incident()).await).await;
    desk.queue(NOW).await;
    desk.send(NOW + HOUR).await;
    desk.publish_ahead().await;
    desk.queue(NOW + 2 * HOUR).await;
    for (now, received) in [(NOW + 2 * HOUR, 1), (NOW + DAY + MINUTE, 1), (NOW + DAY + HOUR, 2)] {
        desk.send(now).await;
        assert_eq!(desk.agency_subjects().len(), received);
    }
}

async fn what_is_queued_for_someone_who_then_unsubscribes_is_not_sent(desk: Desk) {
    desk.write(async |tx| tx.put_incident(&incident()).await).await;
    desk.publish_ahead().await;
    desk.queue(NOW).await;
    desk.store.set_consent("town", AGENCY_ADDRESS, Consent::Unsubscribed).await.unwrap();
    desk.send(NOW).await;
    assert_eq!((desk.agency_subjects().len(), desk.store.outbox_depth().await.unwrap()), (0, 0));
}

async fn a_webhooks_queue_holds_an_hour_and_then_says_afresh_what_is_open(mut desk: Desk) {
    let chat = Server::start();
    let url = chat.serve("/hook", Reply::status(503));
    let yaml = format!("ops: {{ webhooks: [{{ url: '{url}' }}] }}\nagencies:\n  - id: town{}", rig::FEEDS);
    desk.setup.config.ops = Config::parse(&yaml, "feeds.yaml".as_ref(), &|_| None).unwrap().ops;
    desk.write(async |tx| tx.put_incident(&incident()).await).await;
    for now in (0..=66).step_by(11).map(|minutes| NOW + minutes * MINUTE).chain([NOW + 67 * MINUTE]) {
        desk.queue(now).await;
        send_due(&desk.store, ME, &desk.setup.config, true, at(now), &Default::default()).await.unwrap();
    }
    let waiting = desk.store.queued(true).await.unwrap();
    for entry in &waiting {
        assert_eq!(desk.store.report(&entry.id).await.unwrap().unwrap().at, at(NOW + 67 * MINUTE));
    }
    assert_eq!(waiting.iter().filter(|it| it.kind == ReportKind::Opened).count(), 1);
}

async fn long_evidence_comes_back_whole_in_small_pieces(desk: Desk) {
    let noise = (0..1_300_000u32).flat_map(|n| feedwatch::model::fingerprint(n).to_le_bytes()[..4].to_vec());
    let content: Vec<_> = noise.chain(std::iter::repeat_n(0, 3 << 20)).collect();
    let attachment = Attachment::new("one", Attachment::RESPONSE, Some(&content));
    desk.write(async |tx| tx.put_attachment(&attachment, at(NOW)).await).await;
    let (mut reader, mut read) = (EvidenceReader::new("one", Attachment::RESPONSE), Vec::new());
    while let Some(piece) = desk.store.read_evidence(&mut reader).await.unwrap() {
        assert!(piece.len() < 256 << 10);
        read.extend(piece);
    }
    assert!(read == content);
}

async fn accuracy_adds_up_in_the_store_as_it_does_in_memory(desk: Desk) {
    let mut rig = crate::collapse::turning_out_by(150);
    let report = rig.accuracy();
    let config = desk.setup.config.clone();
    desk.write(async |tx| {
        tx.add_feeds(&config, at(NOW)).await?;
        rig.take_backlog().write(tx, at(NOW)).await
    })
    .await;
    let sums = desk.store.accuracy("town", (at(NOW), at(NOW + DAY))).await.unwrap();
    assert_eq!(desk.store.accuracy_since(at(NOW - DAY)).await.unwrap()["town"], sums.total());
    assert_eq!(
        json!(feedwatch::measure::accuracy::AccuracyReport::of(&config.agencies[0], sums)),
        json!(report)
    );
    assert!(report.score.is_some());
}

macro_rules! on_both_databases {
    ($($name:ident),*) => {$(
        mod $name {
            #[tokio::test]
            async fn sqlite() {
                super::$name(super::Desk::open("").await).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn postgresql() {
                let postgres = super::Postgres::start();
                super::$name(super::Desk::open(&format!("database: {}", postgres.url())).await).await;
            }
        }
    )*};
}

on_both_databases!(
    a_robot_that_lost_the_lease_can_neither_write_nor_send,
    an_incident_comes_back_whole_and_is_reported_once,
    history_adds_up_in_buckets_and_old_data_is_pruned,
    digests_keep_local_time_across_a_clock_change_and_catch_up_once,
    a_monthly_digest_is_for_the_month_and_carries_one_link_until_that_is_revoked,
    an_agency_gets_no_digest_while_a_feed_that_never_passed_may_be_our_typo,
    figures_are_weighted_by_time_and_kept_by_route_and_by_rule,
    a_day_in_a_half_hour_zone_ends_at_its_own_midnight,
    a_report_that_is_silenced_in_the_outbox_is_withdrawn_and_written_afresh_afterwards,
    a_notice_and_a_digest_wait_for_the_end_of_a_silence_and_for_the_chosen_hours,
    a_notice_waits_at_the_daily_limit_which_counts_from_when_mail_was_sent,
    what_is_queued_for_someone_who_then_unsubscribes_is_not_sent,
    a_webhooks_queue_holds_an_hour_and_then_says_afresh_what_is_open,
    long_evidence_comes_back_whole_in_small_pieces,
    accuracy_adds_up_in_the_store_as_it_does_in_memory
);
