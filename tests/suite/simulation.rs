//! Many agencies in virtual time, with injected faults among harmless oddities.

use feedwatch::demo::chance;
use feedwatch::schedule::add_days;
use rayon::prelude::*;

use crate::support::rig::{Answer, down};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Outage,
    Mismatch,
    Frozen,
    Empty,
    ErrorPage,
}

#[derive(Debug)]
struct Injection {
    fault: Fault,
    during: std::ops::Range<i64>,
}

/// Monday 8 March 2027; the clocks change on the Sunday.
const START: &str = "2027-03-08 00:00";

struct Agency {
    seed: usize,
    start: i64,
    /// The second takes over at 03:00 on the second day, up to half an hour before its schedule is published.
    editions: [City; 2],
    injections: Vec<Injection>,
}

impl Agency {
    fn new(seed: usize, days: i64) -> Self {
        let (start, roll) =
            (local(START), |what: (&str, i64), below: i64| (chance((seed, what)) * below as f64) as i64);
        let mut city = City { hours: (5, 23), ..day_city(2 + roll(("size", 0), 6) as u32) };
        let holiday = (seed % 4 == 1).then_some(2);
        city.holidays
            .extend(holiday.map(|day| add_days(Time::from_unix(start).date_in(&city.zone), day as _)));
        let faults = [Fault::Outage, Fault::Mismatch, Fault::Frozen, Fault::Empty, Fault::ErrorPage];
        let injection = |day: i64| {
            let from = start + day * DAY + 8 * HOUR + roll(("at", day), 9 * HOUR);
            let during = from..from + 20 * MINUTE + roll(("for", day), 3 * HOUR);
            Injection { fault: faults[(seed + day as usize) % faults.len()], during }
        };
        let days = (0..days).filter(|day| Some(*day) != holiday && roll(("whether", *day), 3) > 0);
        let next = City { edition: if seed.is_multiple_of(2) { 2 } else { 1 }, ..city.clone() };
        Self { seed, start, injections: days.map(injection).collect(), editions: [city, next] }
    }

    fn change(&self) -> i64 {
        self.start + DAY + 3 * HOUR
    }

    fn serve(&self, now: Time) -> Answer {
        let city = &self.editions[usize::from(now.unix() >= self.change())];
        let skew = (chance((self.seed, "skew")) * 90.0) as i64 - 45;
        let at = |time: i64| city.snapshot(TripUpdates, Time::from_unix(time + skew));
        let mut message = at(now.unix());
        let injection = self.injections.iter().find(|it| it.during.contains(&now.unix()));
        let into_the_night = (now.in_zone(&city.zone).hour() < 4).then(|| (now.unix() - self.start) % DAY);
        match (injection.map(|it| (it.fault, it.during.start)), into_the_night) {
            (Some((Fault::Outage, _)), _) => return down(),
            (Some((Fault::ErrorPage, _)), _) => return Ok("<html>Maintenance</html>".into()),
            (Some((Fault::Frozen, since)), _) => message = at(since),
            (Some((Fault::Empty, _)), _) => message.entity.clear(),
            // Most of a tiny agency's ids can still be fewer than the minimum on which a verdict may rest.
            (Some((Fault::Mismatch, _)), _) => {
                message = message.renamed("avl:", if city.routes < 4 { 1.0 } else { 0.8 })
            }
            (None, Some(_)) if self.seed.is_multiple_of(3) => return down(),
            (None, Some(seconds)) if self.seed % 3 == 1 && seconds < 5 * HOUR => {
                message = at(now.unix() - seconds)
            }
            _ if chance((self.seed, now.unix())) < 0.005 => return down(),
            _ => {
                for added in message.descriptors().filter(|it| chance((&it.trip_id, "added")) < 0.03) {
                    (added.trip_id, added.schedule_relationship) =
                        (text(format!("extra-{}", chance(&added.trip_id))), Some(1));
                }
            }
        }
        Ok(message.bytes())
    }

    /// Returns each fault with the seconds until the agency's first report of it.
    fn watch(&self, days: i64) -> Vec<(Fault, i64)> {
        let mut rig = Rig::city(&self.editions[0], self.start);
        let published = self.change() + (chance((self.seed, "late")) * 1800.0) as i64;
        rig.run(published - self.start, |now| self.serve(now));
        rig.publisher.published.insert(0, Ok(gtfs::load(&self.editions[1].schedule(), None).unwrap()));
        rig.run(self.start + days * DAY - rig.now, |now| self.serve(now));

        let reports = |kind| {
            rig.rehearsal.reports.iter().filter(move |it| it.to == "agency" && it.kind.to_string() == kind)
        };
        let story = format!("seed {}: {:?}\n{:#?}", self.seed, self.injections, rig.rehearsal.reports);
        for report in rig.rehearsal.reports.iter().filter(|report| report.to == "agency") {
            let is_about =
                |it: &Injection| (it.during.start..it.during.end + HOUR).contains(&report.at.unix());
            assert!(self.injections.iter().any(is_about), "a false report, {report:?}, in {story}");
        }
        assert_eq!(
            [reports("opened").count(), reports("closed").count()],
            [self.injections.len(); 2],
            "{story}"
        );
        let delays = self.injections.iter().zip(reports("opened"));
        delays
            .map(|(injection, report)| (injection.fault, report.at.unix() - injection.during.start))
            .collect()
    }
}

fn simulate(agencies: usize, days: i64) {
    let found: Vec<_> =
        (0..agencies).into_par_iter().flat_map(|seed| Agency::new(seed, days).watch(days)).collect();
    for fault in [Fault::Outage, Fault::Mismatch, Fault::Empty, Fault::ErrorPage, Fault::Frozen] {
        let delays: Vec<_> = found.iter().filter(|it| it.0 == fault).map(|it| it.1).collect();
        let slowest = delays.iter().max().copied().unwrap_or_default();
        println!("{fault:?}: {} injected, all reported, the slowest after {slowest} s", delays.len());
        assert!(slowest <= if fault == Fault::Frozen { 15 * MINUTE } else { 4 * MINUTE });
    }
    assert!(found.len() >= agencies);
}

#[test]
fn three_agencies_for_two_days() {
    simulate(3, 2);
}

#[test]
#[ignore = "slow without optimisation"]
fn fifty_agencies_for_a_week() {
    simulate(50, 7);
}
