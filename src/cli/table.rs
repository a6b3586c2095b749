//! Columns that line up in a terminal.

use itertools::Itertools;

use super::style;

/// The cells that a text takes, without its colour codes.
fn width(text: &str) -> usize {
    unicode_width::UnicodeWidthStr::width(anstream::adapter::strip_str(text).to_string().as_str())
}

/// A heading that starts with `>` is of a column that is set to the right. Empty columns are left out.
pub(super) fn table(headings: &[&str], rows: &[Vec<String>]) -> Vec<String> {
    let labels = headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect_vec();
    let widest = |column: usize| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0);
    let columns =
        (0..headings.len()).map(|column| (column, widest(column))).filter(|(_, widest)| *widest > 0);
    let columns = columns.map(|(column, widest)| (column, widest.max(width(&labels[column])))).collect_vec();
    let line = |row: &Vec<String>| {
        let mut cells = columns.iter().map(|&(column, wide)| {
            let (cell, gap) = (&row[column], " ".repeat(wide - width(&row[column])));
            if headings[column].starts_with('>') { format!("{gap}{cell}") } else { format!("{cell}{gap}") }
        });
        format!("  {}", cells.join("  ").trim_end())
    };
    let has_headings = !rows.is_empty() && labels.iter().any(|label| !label.is_empty());
    has_headings.then(|| style::dim(line(&labels))).into_iter().chain(rows.iter().map(line)).collect()
}
