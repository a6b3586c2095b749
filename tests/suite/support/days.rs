//! Whole days of an agency whose truth is known, played into a store and a recording.

use std::path::Path;

use feedwatch::config::Config;
use feedwatch::model::Poll;
use feedwatch::replay::Recorder;
use feedwatch::schedule::add_days;
use feedwatch::store::{ScheduleCache, Store};
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::rig::Answer;
use super::*;

const ROUTES: [&str; 4] = ["A", "B", "C", "D"];
const HEADWAY: i64 = 20 * MINUTE;

/// Four routes, on each of which a trip of an hour leaves every 20 minutes.
pub struct Town {
    pub zone: TimeZone,
    /// Between which trips start.
    pub hours: (i64, i64),
}

impl Town {
    pub fn in_zone(name: &str) -> Self {
        Self { zone: TimeZone::get(name).unwrap(), hours: (0, 24) }
    }

    /// Days that the robot's own pruning and clock leave alone.
    pub fn last_week(&self) -> Date {
        add_days(Time::now().date_in(&self.zone), -7)
    }

    pub fn midnight(&self, date: Date) -> i64 {
        self.zone.to_timestamp(date.at(0, 0, 0, 0)).unwrap().as_second()
    }

    fn trips(&self) -> impl Iterator<Item = (String, &'static str, i64)> {
        let starts = (self.hours.0 * HOUR..self.hours.1 * HOUR).step_by(HEADWAY as usize);
        starts.flat_map(|start| ROUTES.map(|route| (format!("{route}-{start}"), route, start)))
    }

    pub fn gtfs(&self) -> Gtfs {
        let only_the_header = |table: String| format!("{}\n", table.lines().next().unwrap());
        let empty = Gtfs::town()
            .with(
                "agency.txt",
                format!("agency_id,agency_timezone\ntown,{}\n", self.zone.iana_name().unwrap()),
            )
            .with("routes.txt", "route_id,route_short_name,route_type\nA,1,3\nB,2,3\nC,3,3\nD,4,3\n")
            .edit("trips.txt", only_the_header)
            .edit("stop_times.txt", only_the_header)
            .dated("20200101", "20991231");
        self.trips().fold(empty, |gtfs, (id, route, start)| gtfs.trip(&id, route, "daily", start as i32))
    }

    /// Every run from a quarter of an hour before it starts, a little late.
    pub fn snapshot(&self, now: i64) -> FeedMessage {
        let (today, mut entities) = (Time::from_unix(now).date_in(&self.zone), Vec::new());
        for date in [-1, 0, 1].map(|offset| add_days(today, offset)) {
            let clock = now - (self.zone.to_timestamp(date.at(12, 0, 0, 0)).unwrap().as_second() - 12 * HOUR);
            let listed =
                self.trips().filter(|(.., start)| (start - 15 * MINUTE..=start + HOUR).contains(&clock));
            entities.extend(listed.map(|(id, route, _)| {
                let last_stop = StopTimeUpdate {
                    stop_id: text("s6"),
                    arrival: delay(20 + (now % 17) as i32),
                    ..Default::default()
                };
                update(&id)
                    .trip(|it| it.route_id = text(route))
                    .on(&date.strftime("%Y%m%d").to_string())
                    .body(|it| it.stop_time_update = vec![last_stop])
                    .stamped(now)
            }));
        }
        message(now, entities)
    }

    /// Ten seconds old.
    pub fn healthy(&self, now: i64) -> Option<Answer> {
        Some(Ok(self.snapshot(now - 10).bytes()))
    }

    /// Polls the trip updates at the robot's own pace, from the start of `first` to the end of `last`. `answer` is
    /// given the time and the seconds since the start, and gives nothing while the robot is stopped.
    pub async fn play(
        &self,
        first: Date,
        last: Date,
        mut answer: impl FnMut(i64, i64) -> Option<Answer>,
    ) -> Scratch {
        let (scratch, (start, end)) =
            (Scratch::new(), (self.midnight(first), self.midnight(add_days(last, 1))));
        let agency = "{ id: town, name: Town Transit, users: 54321, schedule: gtfs.zip, trip_updates: tu.pb, \
                      digest: weekly, subscribers: [data@town.example] }";
        let yaml = format!(
            "web: {{ listen: '127.0.0.1:0' }}\nmail: {{ digest: '0 8 * * *' }}\nagencies: [{agency}]"
        );
        scratch.write("feeds.yaml", yaml).write("gtfs.zip", self.gtfs().zip());
        let config: &Config = Box::leak(Box::new(Config::load(&scratch.path("feeds.yaml")).unwrap()));
        let (agency, recorder) = (&config.agencies[0], Recorder::new(scratch.path("archive")));
        let cache = ScheduleCache::new(scratch.path("data/schedules"));
        let schedule = take_in(&cache, &scratch.path("gtfs.zip"));
        recorder
            .record_schedule(agency, FeedIndex(0), Ok(&schedule.hash), &cache, Time::from_unix(start))
            .unwrap();
        let mut rig = Rig::configured(config, start).publishing(schedule);
        loop {
            if let Some(answer) = answer(rig.now, rig.now - start) {
                let poll = Poll::instant(Time::from_unix(rig.now), answer.clone());
                recorder.record_poll(agency, FeedIndex(1), &poll).unwrap();
                rig.poll(TripUpdates, answer);
            }
            if rig.now == end {
                break;
            }
            // Calm polls keep to whole minutes, as do the faults.
            let interval = rig.watch.interval(FeedIndex(1)).as_secs() as i64;
            rig.now += interval - rig.now % interval;
        }
        store(config, &mut rig).await;
        scratch
    }
}

fn take_in(cache: &ScheduleCache, zip: &Path) -> std::sync::Arc<feedwatch::schedule::Schedule> {
    cache.take_in(zip, None, None, &Default::default()).unwrap().unwrap()
}

async fn store(config: &Config, rig: &mut Rig) {
    let (store, now, mut backlog) =
        (Store::open(config).await.unwrap(), Time::from_unix(rig.now), rig.take_backlog());
    rig.incidents().into_iter().for_each(|incident| backlog.add_incident(incident));
    for effect in rig.watch.save() {
        backlog.absorb(&config.agencies[0], &mut [], effect);
    }
    store.take_lease(&store.lease().await.unwrap(), "me", now).await.unwrap();
    let mut tx = store.lead("me", now).await.unwrap();
    tx.add_feeds(config, now).await.unwrap();
    backlog.write(&mut tx, now).await.unwrap();
    tx.commit().await.unwrap();
    store.release_lease("me").await.unwrap();
    store.close().await;
}
