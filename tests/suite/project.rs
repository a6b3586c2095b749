//! The layers of the code, and docs that stay true.

use std::fs::read_to_string;
use std::path::PathBuf;

use clap::{CommandFactory, Parser};
use feedwatch::cli::Cli;
use feedwatch::config::Config;
use feedwatch::model::limits;
use feedwatch::model::text::thousands;

use crate::support::*;

fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = walkdir::WalkDir::new(folder).into_iter().flatten().map(|entry| entry.into_path());
    paths
        .filter(|path| path.extension().is_some_and(|it| it == extension))
        .map(|path| (path.clone(), read_to_string(path).unwrap()))
        .collect()
}

fn docs() -> Vec<(PathBuf, String)> {
    [files("docs", "md"), files("README.md", "md")].concat()
}

fn blocks(language: &str) -> Vec<String> {
    let of = |text: &str| {
        text.split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|it| Some(it.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
            .collect::<Vec<_>>()
    };
    docs().iter().flat_map(|(_, text)| of(text)).collect()
}

#[test]
fn a_module_imports_only_from_those_before_it_and_the_middle_is_pure() {
    let library = read_to_string("src/lib.rs").unwrap();
    let layers: Vec<_> =
        library.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')).collect();
    for (depth, layer) in layers.iter().enumerate() {
        let mut forbidden: Vec<_> =
            layers[depth + 1..].iter().map(|later| format!("crate::{later}")).collect();
        forbidden.push("use crate::{".to_owned());
        if ["realtime", "resolve", "diagnose", "measure", "rules", "watch", "inspect", "notify"]
            .contains(layer)
        {
            forbidden.extend(["std::fs", "tokio", "::now()"].map(str::to_owned));
        }
        if *layer != "store" {
            forbidden.push("sqlx".to_owned());
        }
        for (path, code) in files(&format!("src/{layer}"), "rs") {
            let breach = forbidden.iter().find(|word| code.contains(*word));
            assert_eq!(breach, None, "in {path:?}");
        }
    }
    assert!(layers.len() > 10);
}

#[test]
fn the_list_of_rules_is_current() {
    let is_current =
        read_to_string("docs/rules.md").unwrap().trim() == feedwatch::cli::rules_markdown().trim();
    assert!(is_current, "run: cargo run -- explain --markdown > docs/rules.md");
}

#[test]
fn the_table_of_limits_is_current() {
    let (page, size, count) =
        (read_to_string("docs/operating.md").unwrap(), limits::mebibytes, |it: usize| thousands(it as u64));
    let rows = [
        ("Responses, kept bodies", size(limits::MEMORY_BYTES)),
        ("An id", count(limits::ID_BYTES)),
        ("Memory for one schedule", size(limits::SCHEDULE_MEMORY_BYTES)),
        ("Connections", count(limits::CONNECTIONS)),
        ("Silence from", count(limits::IDLE_SECONDS)),
        ("A realtime response", size(limits::RESPONSE_BYTES)),
        ("Entities", count(limits::ENTITIES)),
        ("Stop updates in a snapshot", count(limits::STOP_UPDATES)),
        ("Stop updates for one trip", count(limits::STOP_UPDATES_IN_A_TRIP)),
        ("Selectors", count(limits::ENTITY_PARTS)),
        ("A schedule zip", size(limits::ZIP_BYTES)),
        ("Its tables", size(limits::EXPANDED_BYTES)),
        ("One row", size(limits::ROW_BYTES)),
        ("Rows in stop_times.txt", thousands(limits::LONG_TABLE_ROWS)),
        ("Rows in another table", thousands(limits::TABLE_ROWS)),
        ("Runs from frequencies.txt", count(limits::FREQUENCY_RUNS)),
        ("Redirects", count(limits::REDIRECTS)),
        ("A request body", count(limits::REQUEST_BODY_BYTES)),
        ("Keys and values", count(limits::CONFIG_NODES)),
        ("Nesting in feeds.yaml", count(limits::CONFIG_DEPTH)),
        ("One piece of evidence", size(limits::EVIDENCE_BYTES)),
        ("All evidence", size(limits::ALL_EVIDENCE_BYTES)),
    ];
    assert_eq!(rows.len(), read_to_string("src/model/limits.rs").unwrap().matches("pub const").count());
    for (name, value) in rows {
        assert_has(
            page.lines().find(|row| row.starts_with(&format!("| {name}"))).expect(name),
            &format!("| {value} "),
        );
    }
}

#[test]
fn every_command_in_the_docs_and_in_help_parses() {
    let mut cli = Cli::command();
    let mut texts = blocks("sh");
    texts.push(cli.render_long_help().to_string());
    texts.extend(cli.get_subcommands().filter_map(|it| Some(it.get_after_help()?.to_string())));
    let text = texts.join("\n").replace("\\\n", " ").replace("cargo run --release --", "feedwatch");
    let commands: Vec<_> =
        text.lines().map(str::trim).filter(|line| line.starts_with("feedwatch ")).collect();
    for line in &commands {
        let unquoted: String = line
            .split(['"', '\''])
            .enumerate()
            .map(|(nth, part)| if nth % 2 == 0 { part.to_owned() } else { part.replace(' ', "") })
            .collect();
        let words = unquoted.split_whitespace().take_while(|word| !["#", ">", ">>", "|"].contains(word));
        Cli::try_parse_from(words).map(drop).unwrap_or_else(|error| panic!("{line}\n{error}"));
    }
    assert!(commands.len() > 20);
}

#[test]
fn every_configuration_in_the_docs_passes_lint_and_every_key_is_documented() {
    let mut examples: Vec<_> =
        blocks("yaml").into_iter().filter(|block| block.contains("agencies:")).collect();
    assert!(examples.len() > 1);
    examples.push(read_to_string("feeds.yaml").unwrap());
    for example in examples {
        Scratch::new().write("feeds.yaml", example).run("lint").exits(0);
    }
    let (page, schema) = (read_to_string("docs/configuration.md").unwrap(), json!(Config::json_schema()));
    let mut pending = vec![&schema];
    while let Some(value) = pending.pop() {
        for key in value["properties"].as_object().into_iter().flat_map(|keys| keys.keys()) {
            assert!(
                page.contains(&format!("{key}`")) || page.contains(&format!("{key}:")),
                "`{key}` is not documented"
            );
        }
        pending.extend(
            value
                .as_object()
                .into_iter()
                .flat_map(|it| it.values())
                .chain(value.as_array().into_iter().flatten()),
        );
    }
}

#[test]
fn links_between_the_docs_lead_somewhere() {
    for (path, text) in docs() {
        let targets = text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(path.with_file_name(target).exists(), "{path:?} links to {target}");
        }
    }
}
