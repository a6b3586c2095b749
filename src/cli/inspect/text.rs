//! An inspection for a terminal.

use itertools::Itertools;

use crate::cli::style;
use crate::cli::table::table;
use crate::inspect::{Inspection, Query};
use crate::render::{Entry, Tone};

/// A feed that is older than this is most likely a file that was saved.
const SAVED_SECONDS: i64 = 3600;

fn paint(entry: &Entry) -> String {
    match entry.tone {
        Tone::Plain => entry.text.clone(),
        Tone::Soft => style::dim(&entry.text),
        Tone::Bad => style::bad(&entry.text),
    }
}

pub(super) fn write(inspection: &Inspection, query: &Query, is_time_given: bool) -> String {
    let subject = inspection.subject.as_deref().unwrap_or("All routes");
    let mut lines = vec![format!("{} at {}", style::bold(subject), inspection.moment())];
    for feed in inspection.feeds.iter().filter(|feed| feed.kind.carries_trips()) {
        let problem = feed.problem.as_ref().map(|problem| format!("; {}", style::bad(problem)));
        lines.push(format!("  {}{}", feed.in_words(), problem.unwrap_or_default()));
    }
    let age = inspection
        .feeds
        .iter()
        .filter(|feed| feed.kind == inspection.kind)
        .filter_map(|feed| feed.age_seconds)
        .min();
    if let Some(age) = age.filter(|age| *age > SAVED_SECONDS && !is_time_given) {
        lines.push(format!("  To look as of the feed's own time, add --at {}", inspection.at.unix() - age));
    }
    lines.extend(inspection.note().map(|note| format!("  {note}")));
    for listing in inspection.listings(query) {
        lines.push(format!("\n{}", style::bold(&listing.title)));
        lines.extend(table(
            &listing.headings,
            &listing.rows.iter().map(|row| row.iter().map(paint).collect()).collect_vec(),
        ));
        lines.extend(listing.notes.iter().map(|note| style::dim(format!("  {note}"))));
    }
    lines.join("\n")
}
