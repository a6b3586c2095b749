//! Small schedules, written inline.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::sync::Arc;

use feedwatch::schedule::{self, Archive, LoadError, Schedule, format_clock};

#[derive(Clone, Default)]
pub struct Gtfs(pub BTreeMap<String, Vec<u8>>);

impl Gtfs {
    /// Routes A and B have ten daily trips each, `a0` to `b9`, from s1 to s6 between about 08:00 and 09:00.
    /// The stops lie on a line going north, 1.1 km apart; s6 and s6b are platforms of one station.
    pub fn town() -> Self {
        let stops: String = (1..=6)
            .map(|n| format!("s{n},45.0{n},-75,0,{}\n", if n == 6 { "station" } else { "" }))
            .collect();
        let mut town = Self::default()
            .with("agency.txt", "agency_id,agency_timezone\ntown,America/Toronto\n")
            .with("routes.txt", "route_id,route_short_name,route_type\nA,1,3\nB,2,3\nR,Rail,2\n")
            .with("stops.txt", format!("stop_id,stop_lat,stop_lon,location_type,parent_station\n{stops}station,45.06,-75,1,\ns6b,45.06,-75,0,station\naside,45.03,-75.02,0,\n"))
            .with("shapes.txt", "shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence\nnorth,45.01,-75,1\nnorth,45.06,-75,2\n")
            .with("trips.txt", "route_id,service_id,trip_id,direction_id,shape_id,block_id\n")
            .with("stop_times.txt", "trip_id,arrival_time,departure_time,stop_id,stop_sequence\n")
            .dated("20270101", "20271231");
        for (route, number) in
            ["A", "B"].into_iter().flat_map(|route| (0..10).map(move |number| (route, number)))
        {
            town = town.trip(
                &format!("{}{number}", route.to_lowercase()),
                route,
                "daily",
                8 * 3600 + number * 60,
            );
        }
        town
    }

    pub fn dated(self, first: &str, last: &str) -> Self {
        let weeks = [("daily", "1,1,1,1,1,1,1"), ("weekday", "1,1,1,1,1,0,0"), ("saturday", "0,0,0,0,0,1,0")];
        let rows: String = weeks.iter().map(|(id, days)| format!("{id},{days},{first},{last}\n")).collect();
        self.with("calendar.txt", format!("service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date\n{rows}"))
    }

    /// Adds a trip from s1 to s6 that takes an hour.
    pub fn trip(self, id: &str, route: &str, service: &str, start: i32) -> Self {
        let call = |n: i32| format!("{id},{0},{0},s{n},{n}\n", format_clock(start + (n - 1) * 720));
        self.plus("trips.txt", format!("{route},{service},{id},0,north,\n"))
            .plus("stop_times.txt", (1..=6).map(call).collect::<String>())
    }

    /// Adds `loose`, which keeps a headway of 10 minutes, and `exact`, which leaves on the dot.
    pub fn with_frequencies(self) -> Self {
        let rows = "trip_id,start_time,end_time,headway_secs,exact_times\nloose,07:00:00,10:00:00,600,0\nexact,07:00:00,10:00:00,600,1\n";
        self.trip("loose", "R", "daily", 0).trip("exact", "R", "daily", 0).with("frequencies.txt", rows)
    }

    /// Gives the trips that are chosen a `pickup_type` of 2, "phone the agency", at every stop.
    pub fn on_booking(self, is_chosen: impl Fn(&str) -> bool) -> Self {
        let with_pickup = |row: &str| match row.split(',').next().unwrap() {
            "trip_id" => format!("{row},pickup_type\n"),
            trip => format!("{row},{}\n", if is_chosen(trip) { 2 } else { 0 }),
        };
        self.edit("stop_times.txt", |table| table.lines().map(with_pickup).collect())
    }

    pub fn with(mut self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.0.insert(name.to_owned(), content.as_ref().to_vec());
        self
    }

    pub fn plus(mut self, name: &str, rows: impl AsRef<[u8]>) -> Self {
        self.0.get_mut(name).unwrap().extend(rows.as_ref());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.0.remove(name);
        self
    }

    pub fn edit(self, name: &str, change: impl Fn(String) -> String) -> Self {
        let content = change(String::from_utf8(self.0[name].clone()).unwrap());
        self.with(name, content)
    }

    pub fn edit_all(self, change: impl Fn(String) -> String) -> Self {
        self.0.clone().keys().fold(self, |gtfs, name| gtfs.edit(name, &change))
    }

    /// Gives each trip the id that `rename` makes of its own.
    pub fn renamed(self, rename: impl Fn(&str) -> String) -> Self {
        let in_column = |column: usize| {
            let rename = &rename;
            move |table: String| {
                let cell = |(at, cell): (usize, &str)| {
                    if at == column && cell != "trip_id" { rename(cell) } else { cell.to_owned() }
                };
                table
                    .lines()
                    .map(|row| row.split(',').enumerate().map(cell).collect::<Vec<_>>().join(",") + "\n")
                    .collect()
            }
        };
        self.edit("trips.txt", in_column(2)).edit("stop_times.txt", in_column(0))
    }

    pub fn zip(&self) -> Vec<u8> {
        self.zip_with(zip::write::SimpleFileOptions::default())
    }

    pub fn zip_with(&self, options: zip::write::SimpleFileOptions) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, content) in &self.0 {
            zip.start_file(name, options).unwrap();
            zip.write_all(content).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    pub fn load(&self) -> Arc<Schedule> {
        load(&self.zip(), None).unwrap()
    }
}

pub fn load(zip: &[u8], inner: Option<&str>) -> Result<Arc<Schedule>, LoadError> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(zip).unwrap();
    schedule::load(&mut Archive::open(file.path(), inner)?, &Default::default(), &|_| {}).map(Arc::new)
}
