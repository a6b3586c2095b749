//! Captures from real agencies. FEEDWATCH_CORPUS names a folder of cases, each with a case.json, and
//! FEEDWATCH_CATALOGS one of catalog samples.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::support::services::provided;
use crate::support::*;

fn folders(parent: &str) -> Vec<PathBuf> {
    let folders: Vec<_> = std::fs::read_dir(provided(parent))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    assert!(!folders.is_empty());
    folders
}

fn run_on(case: &Path, command: &str, kind: &str, file: &str, more: &[&str]) -> Value {
    let (zip, flag, file) = (case.join("gtfs.zip"), format!("--{}", kind.replace('_', "-")), case.join(file));
    let schedule = if zip.exists() { vec!["--schedule", zip.to_str().unwrap()] } else { Vec::new() };
    Scratch::new()
        .run_with(
            &[&[command, &flag, file.to_str().unwrap(), "--format", "json"], &schedule[..], more].concat(),
        )
        .json()
}

#[test]
#[ignore = "needs the corpus"]
fn every_check_gives_the_expected_result() {
    for case in folders("FEEDWATCH_CORPUS") {
        let description: Value =
            serde_json::from_slice(&std::fs::read(case.join("case.json")).unwrap()).unwrap();
        for check in description["checks"].as_array().unwrap() {
            let (file, label) =
                (check["file"].as_str().unwrap(), format!("{} {}", case.display(), check["file"]));
            let result = run_on(
                &case,
                "check",
                check["kind"].as_str().unwrap(),
                file,
                &["--at", &check["at"].to_string()],
            );
            let rows = result["feeds"].as_array().unwrap();
            let findings = || rows.iter().flat_map(|row| row["findings"].as_array().unwrap());
            let critical: BTreeSet<_> =
                findings().filter(|it| it["severity"] == "critical").map(|it| it["rule"].as_str()).collect();
            assert_eq!(
                critical,
                check["critical"].as_array().unwrap().iter().map(Value::as_str).collect(),
                "{label}"
            );
            let row = rows.last().unwrap();
            let cause =
                findings().find(|it| it["rule"] == "unknown-trip").map_or(&Value::Null, |it| &it["cause"]);
            for (key, found) in [
                ("checked", &row["trips"]["checked"]),
                ("unknown_ids", &row["trips"]["unknown_ids"]),
                ("cause", cause),
            ] {
                assert!(check.get(key).is_none_or(|expected| expected == found), "{label}: {key} is {found}");
            }
            for (key, expected) in check["coverage"].as_object().into_iter().flatten() {
                assert!(
                    row["coverage"][key].as_u64().unwrap().abs_diff(expected.as_u64().unwrap()) <= 1,
                    "{label}: {key}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn replaying_the_healthy_series_opens_no_incident() {
    for (name, polls) in [("kingston-2026-series", 55), ("rt-nyc-subway-ace-series", 40)] {
        let result = run_on(
            &Path::new(&provided("FEEDWATCH_CORPUS")).join(name),
            "replay",
            "trip_updates",
            "series",
            &[],
        );
        assert_eq!(json!([result["polls"], result["incidents"], result["reports"]]), json!([polls, [], []]));
    }
}

#[test]
#[ignore = "needs the corpus"]
fn our_index_agrees_with_gtfs_structures_on_the_real_feeds_that_it_can_load() {
    let zips =
        folders("FEEDWATCH_CORPUS").into_iter().filter_map(|case| std::fs::read(case.join("gtfs.zip")).ok());
    let loaded = zips
        .filter_map(|zip| Some((gtfs_structures::Gtfs::from_reader(std::io::Cursor::new(&zip)).ok()?, zip)));
    let mut compared = 0;
    for (mut theirs, zip) in loaded {
        // It counts days in 16 bits, which a calendar that runs for centuries overflows.
        for week in theirs.calendar.values_mut() {
            week.end_date = week.end_date.min("2099-12-31".parse().unwrap());
        }
        crate::schedule_files::assert_agrees_with_gtfs_structures(&zip, &theirs);
        compared += 1;
    }
    assert!(compared >= 5);
}

#[test]
#[ignore = "needs the catalog samples"]
fn the_catalog_samples_import_into_files_that_pass_lint() {
    for catalog in folders("FEEDWATCH_CATALOGS") {
        assert_has(crate::import::imported(&Scratch::new(), catalog.to_str().unwrap()).stdout, "schedule:");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn the_inspector_finds_as_many_runs_under_way_as_check_and_names_those_that_are_not_covered() {
    let mut compared = 0;
    for case in folders("FEEDWATCH_CORPUS") {
        let description: Value =
            serde_json::from_slice(&std::fs::read(case.join("case.json")).unwrap()).unwrap();
        for check in description["checks"].as_array().unwrap().iter().filter(|it| it["kind"] != "alerts") {
            let run = |command| {
                run_on(
                    &case,
                    command,
                    check["kind"].as_str().unwrap(),
                    check["file"].as_str().unwrap(),
                    &["--at", &check["at"].to_string()],
                )
            };
            let (checked, inspected) = (run("check"), run("inspect"));
            let Some(served) = checked["feeds"].as_array().unwrap().last().unwrap()["served"].as_object()
            else {
                continue;
            };
            let runs = || inspected["runs"].as_array().unwrap().iter();
            assert_eq!(runs().filter(|run| run["expected"] == true).count(), served["expected"], "{case:?}");
            compared += 1;
            if case.ends_with("caltrain-2023") && check["coverage"].is_object() {
                let absent = runs().filter(|run| run["state"] != "served").count() as i64;
                let coverage = |name: &str| check["coverage"][name].as_i64().unwrap();
                assert_eq!(absent, coverage("running") - coverage("covered"));
            }
        }
    }
    assert!(compared > 5);
}
