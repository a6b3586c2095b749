//! `check` from cold, beside the others and the floor.

use std::fs;
use std::path::Path;

use anyhow::Result;
use feedwatch::demo::City;
use feedwatch::model::{FeedKind, Time};

use crate::measure::{Cost, FEEDWATCH, cost, row, this_program};

/// A Wednesday at 08:35 in the cities' time zone.
pub const AT: i64 = 1_799_242_500;

/// 400 trips and 16,000 stop times on each route; about 14 of its runs are under way at a time.
pub fn metropolis(routes: u32) -> City {
    City {
        stops_per_route: 40,
        departures: 100,
        hours: (7, 19),
        shape_points_per_stop: 12,
        ..City::new("M", routes)
    }
}

fn write_feeds(folder: &Path, city: &City, prefix: &str) -> Result<usize> {
    let [updates, vehicles] = [FeedKind::TripUpdates, FeedKind::VehiclePositions]
        .map(|kind| city.snapshot(kind, Time::from_unix(AT)).renamed(prefix, 1.0));
    fs::write(folder.join("tu.pb"), updates.bytes())?;
    fs::write(folder.join("vp.pb"), vehicles.bytes())?;
    Ok(updates.entity.len())
}

fn check(folder: &Path, code: i32) -> Result<Cost> {
    let feeds = "--schedule gtfs.zip --trip-updates tu.pb --vehicle-positions vp.pb";
    cost(folder, FEEDWATCH, &format!("check {feeds} --at {AT} --fail-on error"), 5, code)
}

fn check_city(folder: &Path, city: &City) -> Result<Cost> {
    fs::write(folder.join("gtfs.zip"), city.schedule())?;
    write_feeds(folder, city, "")?;
    check(folder, 0)
}

pub fn inflate(zip: &str) -> Result<()> {
    let mut zip = zip::ZipArchive::new(std::io::BufReader::new(fs::File::open(zip)?))?;
    for member in 0..zip.len() {
        std::io::copy(
            &mut std::io::BufReader::with_capacity(1 << 18, zip.by_index(member)?),
            &mut std::io::sink(),
        )?;
    }
    Ok(())
}

pub fn metro(folder: &Path) -> Result<()> {
    let ours = check_city(folder, &metropolis(250))?;
    row("Cold `check`, metro (100,000 trips)", &ours);
    let beside = |work, theirs: Cost| row(work, format!("{theirs}; {:.1} × our CPU", theirs.cpu / ours.cpu));
    beside("Only inflating that zip", cost(folder, &this_program()?, "child:inflate gtfs.zip", 3, 0)?);
    beside(
        "gtfs-structures, only loading it",
        cost(folder, &this_program()?, "child:gtfs-structures gtfs.zip", 3, 0)?,
    );
    let arguments = format!("-gtfs gtfs.zip -tu tu.pb -vp vp.pb --out results --at {}", Time::from_unix(AT));
    match cost(folder, "gtfs-rt-validator", &arguments, 1, 0) {
        Ok(theirs) => beside("PyPI gtfs-rt-validator, the same check", theirs),
        Err(_) => row("PyPI gtfs-rt-validator", "not installed, or it failed"),
    }
    Ok(())
}

pub fn large_and_unkind(folder: &Path) -> Result<()> {
    let (metro, large) = (metropolis(250), metropolis(1250));
    let usual = check_city(folder, &metro)?;
    let beside = |work: &str, cost: Cost| row(work, format!("{cost}; {:.1} × metro", cost.cpu / usual.cpu));
    let mut copies = metro.snapshot(FeedKind::TripUpdates, Time::from_unix(AT));
    let count = 100_000_000 / copies.bytes().len() + 1;
    copies.entity = std::iter::repeat_n(copies.entity, count).flatten().collect();
    fs::write(folder.join("tu.pb"), copies.bytes())?;
    drop(copies);
    beside("Metro, a 100 MB snapshot", check(folder, 1)?);
    let unkind = [
        ("Metro, stop_times.txt in random order", City { shuffled: true, ..metro.clone() }),
        ("Metro, a different timing for every trip", City { uneven: true, ..metro.clone() }),
        ("Metro, 5 million shape points", City { shape_points_per_stop: 256, ..metro }),
    ];
    for (work, city) in unkind {
        beside(work, check_city(folder, &city)?);
    }
    beside("Cold `check`, 500,000 trips", check_city(folder, &large)?);
    let live = write_feeds(folder, &large, "avl:")?;
    beside(&format!("The same, diagnosing {live} unknown ids in each feed"), check(folder, 1)?);
    Ok(())
}
