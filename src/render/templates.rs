//! The templates: built in, with any of them replaced from `templates_dir`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Context as _;
use include_dir::{Dir, DirEntry, include_dir};
use serde::Serialize;
use tera::{Kwargs, State, Tera};

use crate::model::{lock, text};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");

pub struct Templates {
    built_in: Tera,
    custom: Option<Tera>,
    /// What has gone wrong with the custom ones, for ops to hear.
    problems: Mutex<Vec<String>>,
}

type Sources = BTreeMap<String, String>;

/// A phrase file holds one small template on each line: `key = text`. A language may have several.
fn add_source(sources: &mut Sources, path: &str, content: &str) {
    let content = content.trim_start_matches('\u{feff}');
    match path.strip_suffix("/phrases.txt").or(path.strip_suffix("/scorecard.txt")) {
        None => drop(sources.insert(path.to_owned(), content.to_owned())),
        Some(folder) => {
            let phrases =
                content.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
            sources.extend(
                phrases.map(|(key, text)| (format!("{folder}/{}", key.trim()), text.trim().to_owned())),
            );
        }
    }
}

fn add_built_in(sources: &mut Sources, folder: &Dir) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(folder) => add_built_in(sources, folder),
            DirEntry::File(file) => {
                add_source(sources, &slashed(file.path()), file.contents_utf8().unwrap_or_default())
            }
        }
    }
}

fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace('\\', "/")
}

fn add_custom(sources: &mut Sources, folder: &Path) -> anyhow::Result<()> {
    let is_visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    for entry in walkdir::WalkDir::new(folder).follow_links(true).into_iter().filter_entry(is_visible) {
        let path = entry?.into_path();
        if path.is_file() {
            let content = std::fs::read_to_string(&path).with_context(|| path.display().to_string())?;
            add_source(sources, &slashed(path.strip_prefix(folder)?), &content);
        }
    }
    Ok(())
}

fn compile(sources: &Sources) -> anyhow::Result<Tera> {
    let mut tera = Tera::new();
    tera.register_filter("json", |value: tera::Value, _: Kwargs, _: &State| {
        // Tera's maps have no order.
        let mut value = serde_json::to_value(&value).unwrap_or_default();
        value.sort_all_objects();
        value.to_string()
    });
    tera.register_filter("thousands", |number: u64, _: Kwargs, _: &State| text::thousands(number));
    tera.register_filter("percent", |share: f64, _: Kwargs, _: &State| text::percent(share));
    tera.register_filter("span", |seconds: i64, _: Kwargs, _: &State| text::seconds(seconds));
    tera.register_filter("in_query", |text: &str, _: Kwargs, _: &State| {
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>()
    });
    // Tera's `capitalize` also lowers the rest, which would spoil a month or a time zone.
    tera.register_filter("capitalize_first", |text: &str, _: Kwargs, _: &State| {
        let mut characters = text.chars();
        characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect::<String>()
    });
    tera.register_filter("clip", |text: &str, arguments: Kwargs, _: &State| -> tera::TeraResult<String> {
        Ok(clip(text, arguments.must_get("length")?))
    });
    tera.add_raw_templates(sources)?;
    Ok(tera)
}

/// At most `length` UTF-16 units, which is how chat services count.
fn clip(text: &str, length: usize) -> String {
    if text.encode_utf16().count() <= length {
        return text.to_owned();
    }
    let mut room = length.saturating_sub(1);
    let fits = |character: &char| room.checked_sub(character.len_utf16()).map(|left| room = left).is_some();
    text.chars().take_while(fits).chain(['…']).collect()
}

impl Templates {
    /// A broken override is noted and left out; it never stops a report.
    pub fn load(custom_dir: Option<&Path>) -> anyhow::Result<Self> {
        let mut sources = Sources::new();
        add_built_in(&mut sources, &BUILT_IN);
        let mut templates = Self { built_in: compile(&sources)?, custom: None, problems: Mutex::default() };
        if let Some(folder) = custom_dir {
            let custom = add_custom(&mut sources, folder).and_then(|()| compile(&sources));
            templates.custom = custom.map_err(|error| templates.note(format!("{error:#}"))).ok();
        }
        Ok(templates)
    }

    fn note(&self, problem: String) {
        let mut problems = lock(&self.problems);
        if problems.is_empty() {
            problems.push(problem);
        }
    }

    pub fn take_problem(&self) -> Option<String> {
        lock(&self.problems).pop()
    }

    pub fn speaks(&self, language: &str) -> bool {
        let has_phrases = |name: &str| {
            name.strip_prefix("email/").and_then(|it| it.split_once('/')).is_some_and(|it| it.0 == language)
        };
        self.custom.as_ref().unwrap_or(&self.built_in).get_template_names().any(has_phrases)
    }

    pub fn has(&self, name: &str) -> bool {
        self.custom.as_ref().unwrap_or(&self.built_in).contains_template(name)
    }

    pub fn render(&self, name: &str, values: &impl Serialize) -> anyhow::Result<String> {
        self.render_checked(name, values, |_| Ok(()))
    }

    /// Falls back on the built-in template when the custom one fails, or its result fails `check`.
    pub fn render_checked(
        &self,
        name: &str,
        values: &impl Serialize,
        check: impl Fn(&str) -> anyhow::Result<()>,
    ) -> anyhow::Result<String> {
        let context = tera::Context::from_serialize(values)?;
        let render = |tera: &Tera| -> anyhow::Result<String> {
            let text = tera.render(name, &context)?;
            check(&text).map(|()| text)
        };
        let custom = self
            .custom
            .as_ref()
            .and_then(|tera| render(tera).map_err(|error| self.note(format!("{name}: {error:#}"))).ok());
        custom.map_or_else(|| render(&self.built_in), Ok)
    }
}
