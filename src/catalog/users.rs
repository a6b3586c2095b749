//! User counts, from a table that ops keep.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};

use super::Import;
use super::sheet::Sheet;
use crate::config::parse_count;
use crate::model::text::printable;

const WHO: &[&str] =
    &["id", "agency_id", "agency", "name", "agency_name", "provider", "mdb_source_id", "onestop_id"];
const HOW_MANY: &[&str] = &["users", "user_count", "riders", "count"];

/// A count as spreadsheets write it. `1.200` is refused, being either 1200 or 1.2.
fn count(text: &str) -> Option<u64> {
    let text = text.trim_start_matches('\'');
    let whole = [".0", ".00", ",0", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros)).unwrap_or(text);
    let has_several_points = whole.matches('.').count() > 1;
    parse_count(&if has_several_points { whole.replace('.', ",") } else { whole.to_owned() })
        .filter(|count| *count <= u32::MAX.into())
}

/// A row names its agency by id, by name, or by the catalog's id of one of its feeds.
pub fn fill_in_users(import: &mut Import, path: &Path) -> Result<()> {
    let file = path.display();
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {file}"))?;
    let sheet = Sheet::read(&bytes, &[WHO, HOW_MANY]).with_context(|| file.to_string())?;
    let mut named: HashMap<String, Vec<usize>> = HashMap::new();
    for (position, entry) in import.entries.iter().enumerate() {
        let record_ids = entry.record_ids.iter().flat_map(|id| [id, id.trim_start_matches("mdb-")]);
        for name in [entry.id.as_str(), &entry.name].into_iter().chain(record_ids) {
            named.entry(name.to_lowercase()).or_default().push(position);
        }
    }
    let mut lines = HashMap::new();
    for (line, row) in &sheet.rows {
        anyhow::ensure!(
            !sheet.overflows(row),
            "{file} line {line} has more cells than the header; quote any value that holds the separator"
        );
        let (Some(who), Some(written)) = (sheet.cell(row, WHO), sheet.cell(row, HOW_MANY)) else {
            import.leave_out(format!("{file} line {line}"), "it lacks the agency or the count");
            continue;
        };
        let known = WHO
            .iter()
            .filter_map(|column| sheet.cell(row, &[column]))
            .find_map(|name| named.get(&name.to_lowercase()));
        let Some(positions) = known else {
            import
                .leave_out(format!("{file} line {line}"), format!("no imported agency is called \"{who}\""));
            continue;
        };
        let users = count(&written).with_context(|| {
            format!(
                "{file} line {line}: \"{}\" is not clearly a whole number; write it in plain digits",
                printable(&written, 40)
            )
        })?;
        for &position in positions {
            let entry = &mut import.entries[position];
            let first = *lines.entry(position).or_insert(line);
            anyhow::ensure!(
                entry.users.is_none_or(|earlier| earlier == users),
                "{file} lines {first} and {line} give {} different counts",
                entry.id
            );
            entry.users = Some(users);
        }
    }
    Ok(())
}
