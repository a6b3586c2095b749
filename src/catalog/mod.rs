//! Public feed catalogs in; feeds.yaml out.

mod address;
mod dmfr;
mod mobility;
mod pairing;
mod sheet;
mod users;
mod write;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;

use address::{Address, Key};
pub use users::fill_in_users;
pub use write::to_yaml;

use crate::model::FeedKind;
use crate::model::text::printable;

/// A feed paired with more schedules than this is an aggregate, whose true pairing the catalog does not say.
const MOST_SCHEDULES: usize = 12;

/// One record of either catalog.
#[derive(Clone, Default)]
struct Record {
    id: String,
    name: String,
    country: Option<String>,
    contact: Option<String>,
    urls: Vec<(FeedKind, String)>,
    key: Key,
    /// Where to get a key.
    key_info: Option<String>,
    /// The ids of the schedules that its realtime refers to.
    schedules: Vec<String>,
    /// Its operators' further schedules, which no realtime feed is known to use.
    other_schedules: Vec<String>,
    /// Where it has several, and no name of its own.
    operators: Vec<String>,
    is_dmfr: bool,
    /// Why it is no longer to be used.
    retired: Option<String>,
    successors: Vec<String>,
}

/// One agency of the output.
pub struct Entry {
    pub id: String,
    pub name: String,
    pub users: Option<u64>,
    /// The catalog's ids for its feeds.
    record_ids: Vec<String>,
    contacts: Vec<String>,
    feeds: Vec<(FeedKind, Address)>,
    comments: Vec<String>,
}

#[derive(Default)]
pub struct Filter {
    pub countries: Vec<String>,
    pub names: Vec<String>,
}

#[derive(Default)]
pub struct Import {
    pub entries: Vec<Entry>,
    /// What was left out, and why.
    pub left_out: Vec<(String, String)>,
    /// How many agencies the filter removed.
    pub filtered: usize,
}

#[derive(Default)]
struct Catalog {
    records: BTreeMap<String, Record>,
    operators: Vec<dmfr::Operator>,
}

impl Catalog {
    fn read(&mut self, path: &Path) -> Result<()> {
        let bytes = std::fs::read(path)?;
        let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes);
        let records = if matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'[')) {
            match serde_json::from_slice(bytes).context("not valid JSON")? {
                file @ Value::Object(_) if file["feeds"].is_array() || file["operators"].is_array() => {
                    dmfr::read(&file, &mut self.operators)
                }
                Value::Array(records) => records.iter().map(mobility::from_json).try_collect()?,
                record => vec![mobility::from_json(&record)?],
            }
        } else {
            mobility::from_csv(bytes)?
        };
        self.records.extend(records.into_iter().map(|record| (record.id.clone(), record)));
        Ok(())
    }

    /// The live schedule records that an id stands for, following redirects.
    fn live_schedules(&self, id: &str, hops: usize) -> Vec<&Record> {
        match self.records.get(id) {
            Some(record) if record.retired.is_some() && hops > 0 => {
                record.successors.iter().take(8).flat_map(|id| self.live_schedules(id, hops - 1)).collect()
            }
            Some(record)
                if record.retired.is_none()
                    && record.urls.iter().any(|(kind, _)| *kind == FeedKind::Schedule) =>
            {
                vec![record]
            }
            _ => Vec::new(),
        }
    }
}

/// Reads files, and the .json and .csv files under folders.
pub fn import(paths: &[PathBuf], filter: &Filter) -> Result<Import> {
    let (mut catalog, mut import) = (Catalog::default(), Import::default());
    for path in paths {
        if !path.is_dir() {
            catalog.read(path).with_context(|| path.display().to_string())?;
            continue;
        }
        let is_visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in walkdir::WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let file = entry?.into_path();
            if file
                .extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("json") || it.eq_ignore_ascii_case("csv"))
                && let Err(error) = catalog.read(&file)
            {
                import.leave_out(file.display(), format!("{error:#}"));
            }
        }
    }
    pairing::pair(&mut catalog.records, &catalog.operators);

    let mut groups: BTreeMap<_, (Vec<&Record>, Vec<&Record>)> = BTreeMap::new();
    for record in catalog.records.values() {
        let is_realtime = record.urls.iter().any(|(kind, _)| *kind != FeedKind::Schedule);
        match &record.retired {
            Some(reason) if is_realtime => import.leave_out(record.label(), reason),
            None if is_realtime => {
                let schedules = record.schedules.iter().flat_map(|id| catalog.live_schedules(id, 5));
                let schedules: Vec<_> =
                    schedules.sorted_by_key(|it| &it.id).dedup_by(|a, b| a.id == b.id).collect();
                // Feeds with no schedule have only their provider's name to group them.
                let key = (
                    schedules.iter().map(|it| &it.id).collect::<Vec<_>>(),
                    schedules.is_empty().then_some(&record.name),
                );
                groups.entry(key).or_insert((schedules, Vec::new())).1.push(record);
            }
            _ => {}
        }
    }
    let mut taken = HashMap::new();
    // Of two records with one address, that which has a schedule is kept.
    for (schedules, realtime) in groups.values().sorted_by_key(|(schedules, _)| schedules.is_empty()) {
        if filter.admits(schedules.iter().chain(realtime).copied()) {
            import.add(schedules, realtime, &mut taken);
        } else {
            import.filtered += 1;
        }
    }
    import.settle_ids();
    Ok(import)
}

impl Record {
    fn label(&self) -> String {
        format!("{} ({})", self.id, self.name)
    }
}

impl Filter {
    fn admits<'a>(&self, mut records: impl Iterator<Item = &'a Record> + Clone) -> bool {
        let in_country = |record: &Record| {
            self.countries
                .iter()
                .any(|wanted| record.country.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(wanted)))
        };
        let has_name = |record: &Record| {
            self.names.iter().any(|wanted| record.label().to_lowercase().contains(&wanted.to_lowercase()))
        };
        (self.countries.is_empty() || records.clone().any(in_country))
            && (self.names.is_empty() || records.any(has_name))
    }
}

impl Import {
    fn leave_out(&mut self, what: impl std::fmt::Display, why: impl AsRef<str>) {
        self.left_out.push((printable(&what.to_string(), 200), printable(why.as_ref(), 300)));
    }

    /// `taken` holds the realtime addresses so far, each with the record that it came from.
    fn add(
        &mut self,
        schedules: &[&Record],
        realtime: &[&Record],
        taken: &mut HashMap<(FeedKind, String), String>,
    ) {
        let all = || schedules.iter().chain(realtime);
        let name = if let [only] = schedules { &only.name } else { &realtime[0].name };
        let mut entry = Entry {
            id: slug(name),
            name: name.clone(),
            users: None,
            record_ids: all().map(|record| record.id.clone()).unique().collect(),
            contacts: all()
                .filter_map(|record| crate::config::parse_address(record.contact.as_ref()?).ok())
                .unique()
                .collect(),
            feeds: Vec::new(),
            comments: Vec::new(),
        };
        if let Some(shared) = all().find(|it| it.name == *name && it.operators.len() > 1) {
            let (count, some) = (shared.operators.len(), shared.operators.iter().take(3).join(", "));
            entry.comments.push(format!("The name is made from its id; choose a better one. It carries {count} operators, such as {some}."));
        }
        let others = realtime.iter().flat_map(|it| &it.other_schedules).unique().collect_vec();
        if (1..=MOST_SCHEDULES).contains(&others.len()) {
            entry.comments.push(format!(
                "If its trips are not all known, its operator also has {}.",
                others.iter().join(", ")
            ));
        }
        let usable = if schedules.len() > MOST_SCHEDULES { &[] } else { schedules };
        let wanted =
            usable.iter().map(|record| (record, true)).chain(realtime.iter().map(|record| (record, false)));
        for (record, as_schedule) in wanted {
            for (kind, url) in
                record.urls.iter().filter(|(kind, _)| (*kind == FeedKind::Schedule) == as_schedule)
            {
                let what = || format!("{}, {kind}", record.label());
                match Address::new(*kind, url, &record.key) {
                    Err(reason) => self.leave_out(what(), reason),
                    Ok(address)
                        if entry.feeds.iter().any(|it| (it.0, &it.1.url) == (*kind, &address.url)) => {}
                    Ok(address) => match taken.get(&(*kind, address.url.clone())) {
                        Some(first) => self.leave_out(what(), format!("the same URL as {first}")),
                        None => {
                            taken.extend(
                                (!as_schedule).then(|| ((*kind, address.url.clone()), record.id.clone())),
                            );
                            entry.comments.extend(address.key_note(record));
                            entry.feeds.push((*kind, address));
                        }
                    },
                }
            }
        }
        if entry.feeds.iter().all(|(kind, _)| *kind == FeedKind::Schedule) {
            return;
        }
        // With only some of its schedules, a feed's other trips would all look unknown.
        let resolved = entry.feeds.iter().filter(|(kind, _)| *kind == FeedKind::Schedule).count();
        let is_partial = usable.iter().any(|record| {
            record.urls.iter().any(|(kind, url)| {
                *kind == FeedKind::Schedule && Address::new(*kind, url, &record.key).is_err()
            })
        });
        if resolved == 0 || is_partial {
            entry.feeds.retain(|(kind, _)| *kind != FeedKind::Schedule);
            let reason = match schedules.len() {
                0 => "the catalog names no current schedule for it, or that record was not among the files",
                count if count > MOST_SCHEDULES => {
                    "the catalog pairs it with too many schedules to say which apply"
                }
                _ => "its schedule's address cannot be used",
            };
            entry.comments.push(format!("No schedule, so ids are not checked: {reason}."));
            self.leave_out(format!("the schedule of {}", realtime[0].label()), reason);
        }
        self.entries.push(entry);
    }

    /// Where names collide, a catalog id tells the agencies apart, so that ids stay the same from one import to the next.
    fn settle_ids(&mut self) {
        let counts = self.entries.iter().map(|entry| entry.id.clone()).counts();
        let mut used = HashSet::new();
        for entry in &mut self.entries {
            let mut suffixes =
                entry.record_ids.iter().map(|id| slug(id)).chain((2..).map(|number: u32| number.to_string()));
            let base = entry.id.clone();
            let mut is_open = counts[&base] > 1 || base.is_empty();
            while is_open || !used.insert(entry.id.clone()) {
                entry.id = format!("{base}-{}", suffixes.next().unwrap_or_default())
                    .trim_start_matches('-')
                    .to_owned();
                is_open = false;
            }
        }
        self.entries.sort_by(|a, b| a.id.cmp(&b.id));
    }
}

fn slug(name: &str) -> String {
    let words = name.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.take(6).join("-").to_lowercase();
    slug.chars()
        .filter(|character| character.is_alphanumeric() || *character == '-')
        .take(48)
        .collect::<String>()
        .trim_end_matches('-')
        .to_owned()
}
