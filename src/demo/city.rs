//! A simulated agency's schedule. Every trip follows from arithmetic, so nothing is stored.

use std::io::{self, Cursor, Write};

use jiff::civil::{Date, Weekday, date};
use jiff::tz::TimeZone;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::model::fingerprint;
use crate::schedule::format_clock;

pub(super) const SECONDS_BETWEEN_STOPS: i32 = 75;
pub(super) const SERVICES: [&str; 3] = ["Weekday", "Saturday", "Sunday"];

#[derive(Clone, Debug)]
pub struct City {
    /// Starts each of its ids.
    pub code: String,
    pub zone: TimeZone,
    pub routes: u32,
    pub stops_per_route: u32,
    /// On each route and in each direction, on a weekday; a weekend day has half as many.
    pub departures: u32,
    /// The hours between which trips start; they may pass 24.
    pub hours: (i32, i32),
    pub dates: (Date, Date),
    /// Days with no service at all.
    pub holidays: Vec<Date>,
    /// Another edition has the same trips under other ids.
    pub edition: u32,
    pub shape_points_per_stop: u32,
    /// Whether stop_times.txt is in no order.
    pub shuffled: bool,
    /// Whether every trip takes its own time between stops.
    pub uneven: bool,
    /// Whether vehicles drift and dwell, so that a delay that is carried on is not always right.
    pub is_lifelike: bool,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Trip {
    pub route: u32,
    pub direction: u32,
    pub service: usize,
    pub number: u32,
}

/// A number from 0 up to 1 that depends only on `key`.
pub fn chance(key: impl std::hash::Hash) -> f64 {
    (fingerprint(key) >> 11) as f64 / (1u64 << 53) as f64
}

impl City {
    /// A city that is in service whenever the real clock is read: its clocks never change, and each route
    /// always has a run well under way in each direction.
    pub fn always_running(code: &str, routes: u32) -> Self {
        let zone = TimeZone::get("America/Panama").unwrap_or(TimeZone::UTC);
        Self { zone, departures: 144, ..Self::new(code, routes) }
    }

    /// A city that never sleeps, with a departure every 15 minutes.
    pub fn new(code: &str, routes: u32) -> Self {
        Self {
            code: code.to_owned(),
            zone: TimeZone::get("America/Toronto").unwrap_or(TimeZone::UTC),
            routes,
            stops_per_route: 30,
            departures: 96,
            hours: (0, 24),
            dates: (date(2020, 1, 1), date(2099, 12, 31)),
            holidays: Vec::new(),
            edition: 1,
            shape_points_per_stop: 4,
            shuffled: false,
            uneven: false,
            is_lifelike: false,
        }
    }

    pub(super) fn departures_on(&self, service: usize) -> u32 {
        if service == 0 { self.departures } else { self.departures.div_ceil(2) }
    }

    pub(super) fn service_on(&self, day: Date) -> Option<usize> {
        let service = match day.weekday() {
            Weekday::Saturday => 1,
            Weekday::Sunday => 2,
            _ => 0,
        };
        ((self.dates.0..=self.dates.1).contains(&day) && !self.holidays.contains(&day)).then_some(service)
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = (u32, u32)> + Clone + use<> {
        (0..self.routes).flat_map(|route| [(route, 0), (route, 1)])
    }

    fn trips(&self) -> impl Iterator<Item = Trip> {
        let of_line = move |(route, direction)| {
            (0..SERVICES.len()).flat_map(move |service| {
                (0..self.departures_on(service)).map(move |number| Trip { route, direction, service, number })
            })
        };
        self.lines().flat_map(of_line)
    }

    pub(super) fn serial(&self, trip: Trip) -> u32 {
        ((trip.route * 2 + trip.direction) * 3 + trip.service as u32) * self.departures + trip.number
    }

    pub(super) fn trip_id(&self, trip: Trip) -> String {
        // Scrambled by edition, so that two editions' ids have nothing in common.
        let number = 10_000_000
            + (u64::from(self.serial(trip)) + u64::from(self.edition) * 4_000_037) * 7919 % 89_999_999;
        format!("{}_{number}-{}-{}", self.code, SERVICES[trip.service], self.route_id(trip.route))
    }

    pub fn route_id(&self, route: u32) -> String {
        format!("{}{}", self.code, route + 1)
    }

    pub(super) fn stop_id(&self, route: u32, direction: u32, call: u32) -> String {
        format!("{}{}", self.code, 10_000 + (route * 2 + direction) * self.stops_per_route + call)
    }

    pub(super) fn headway(&self, service: usize) -> f64 {
        f64::from((self.hours.1 - self.hours.0) * 3600) / f64::from(self.departures_on(service))
    }

    /// Seconds into the service day.
    pub(super) fn time_at(&self, trip: Trip, call: u32) -> i32 {
        let phase = chance((&self.code, trip.route, trip.direction));
        let start = self.hours.0 * 3600
            + ((f64::from(trip.number) + phase) * self.headway(trip.service)) as i32 / 60 * 60;
        let wobble = if self.uneven && call > 0 { (chance((trip, call)) * 40.0) as i32 } else { 0 };
        start + call as i32 * SECONDS_BETWEEN_STOPS + wobble
    }

    /// Latitude and longitude, `calls` stops along a line. Routes wind outwards from the centre.
    pub(super) fn place(&self, route: u32, direction: u32, calls: f64) -> (f64, f64) {
        let along = 400.0 * if direction == 0 { calls } else { f64::from(self.stops_per_route - 1) - calls };
        let (sine, cosine) = (chance((&self.code, route)) * std::f64::consts::TAU).sin_cos();
        let aside = 250.0 * (along / 500.0).sin() + f64::from(direction) * 12.0;
        (
            45.0 + (along * cosine - aside * sine) / 111_195.0,
            -75.0 + (along * sine + aside * cosine) / 78_626.0,
        )
    }

    pub fn schedule(&self) -> Vec<u8> {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        self.write_tables(&mut zip)
            .and_then(|()| Ok(zip.finish()?.into_inner()))
            .expect("writing to memory cannot fail")
    }

    fn write_tables(&self, zip: &mut ZipWriter<Cursor<Vec<u8>>>) -> io::Result<()> {
        let mut table = |name: &str, header: &str, rows: &mut dyn Iterator<Item = String>| {
            zip.start_file(
                name,
                SimpleFileOptions::default().compression_level(Some(3)).large_file(self.routes > 1500),
            )?;
            let mut out = io::BufWriter::new(&mut *zip);
            std::iter::once(header.to_owned()).chain(rows).try_for_each(|row| writeln!(out, "{row}"))?;
            out.flush()
        };
        let (code, [first, last]) =
            (&self.code, [self.dates.0, self.dates.1].map(|day| day.strftime("%Y%m%d").to_string()));
        let agency =
            format!("{code},{code} Transit,https://example.org,{}", self.zone.iana_name().unwrap_or("UTC"));
        table("agency.txt", "agency_id,agency_name,agency_url,agency_timezone", &mut [agency].into_iter())?;
        let info = format!("{code} Transit,https://example.org,en,edition-{}", self.edition);
        table(
            "feed_info.txt",
            "feed_publisher_name,feed_publisher_url,feed_lang,feed_version",
            &mut [info].into_iter(),
        )?;
        let weeks = SERVICES.iter().zip(["1,1,1,1,1,0,0", "0,0,0,0,0,1,0", "0,0,0,0,0,0,1"]);
        let header =
            "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date";
        table(
            "calendar.txt",
            header,
            &mut weeks.map(|(service, days)| format!("{service},{days},{first},{last}")),
        )?;
        let mut closures = self
            .holidays
            .iter()
            .flat_map(|day| SERVICES.map(|service| format!("{service},{},2", day.strftime("%Y%m%d"))));
        table("calendar_dates.txt", "service_id,date,exception_type", &mut closures)?;
        let mut routes = (0..self.routes).map(|route| {
            format!("{},{code},{},\"Centre, to terminal {1}\",3", self.route_id(route), route + 1)
        });
        table("routes.txt", "route_id,agency_id,route_short_name,route_long_name,route_type", &mut routes)?;

        let points = |count: u32| {
            self.lines()
                .flat_map(move |(route, direction)| (0..count).map(move |nth| (route, direction, nth)))
        };
        let mut stops = points(self.stops_per_route).map(|(route, direction, call)| {
            let (lat, lon) = self.place(route, direction, call.into());
            format!(
                "{},Stop {call} of route {},{lat:.6},{lon:.6}",
                self.stop_id(route, direction, call),
                route + 1
            )
        });
        table("stops.txt", "stop_id,stop_name,stop_lat,stop_lon", &mut stops)?;
        let mut shapes = points((self.stops_per_route - 1) * self.shape_points_per_stop + 1).map(
            |(route, direction, nth)| {
                let (lat, lon) =
                    self.place(route, direction, f64::from(nth) / f64::from(self.shape_points_per_stop));
                format!("shape-{route}-{direction},{lat:.6},{lon:.6},{}", nth + 1)
            },
        );
        table("shapes.txt", "shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence", &mut shapes)?;

        let trips: Vec<_> = self.trips().map(|trip| (trip, self.trip_id(trip))).collect();
        let mut rows = trips.iter().map(|(it, id)| {
            format!(
                "{},{},{id},{},shape-{}-{2}",
                self.route_id(it.route),
                SERVICES[it.service],
                it.direction,
                it.route
            )
        });
        table("trips.txt", "route_id,service_id,trip_id,direction_id,shape_id", &mut rows)?;
        let (calls, total) = (self.stops_per_route as usize, trips.len() * self.stops_per_route as usize);
        // Stepping by a large prime visits every row once.
        let mut rows =
            (0..total).map(|row| if self.shuffled { row * 2_147_483_647 % total } else { row }).map(|row| {
                let ((trip, id), call) = (&trips[row / calls], (row % calls) as u32);
                let (time, stop) =
                    (format_clock(self.time_at(*trip, call)), self.stop_id(trip.route, trip.direction, call));
                format!(
                    "{id},{time},{time},{stop},{},0,0,{}.0,{}",
                    call + 1,
                    call * 400,
                    u8::from(call % 5 == 0)
                )
            });
        let header = "trip_id,arrival_time,departure_time,stop_id,stop_sequence,pickup_type,drop_off_type,shape_dist_traveled,timepoint";
        table("stop_times.txt", header, &mut rows)
    }
}
