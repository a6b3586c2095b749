//! A table as a spreadsheet saves it: any usual separator, perhaps with a title above the header.

use anyhow::Result;
use csv::{ByteRecord, ReaderBuilder};

use crate::model::text::lossy;

pub(super) struct Sheet {
    /// In lower case, with `_` for spaces.
    columns: Vec<String>,
    /// Each with its line; none is blank.
    pub rows: Vec<(usize, ByteRecord)>,
}

impl Sheet {
    /// The header is the first row that has one of each of `needed`'s sets of names.
    pub fn read(bytes: &[u8], needed: &[&[&str]]) -> Result<Self> {
        anyhow::ensure!(!bytes.contains(&0), "the file is UTF-16 or a workbook; save it as CSV in UTF-8");
        for separator in *b",;\t|" {
            let reader = ReaderBuilder::new()
                .has_headers(false)
                .flexible(true)
                .delimiter(separator)
                .from_reader(bytes);
            let mut records = reader.into_byte_records().flatten();
            let names = |record: ByteRecord| {
                record
                    .iter()
                    .map(|name| lossy(name).trim().to_lowercase().replace(' ', "_"))
                    .collect::<Vec<_>>()
            };
            let is_header = |columns: &Vec<String>| {
                needed.iter().all(|set| columns.iter().any(|name| set.contains(&name.as_str())))
            };
            if let Some(columns) = records.by_ref().take(20).map(names).find(is_header) {
                // A position is taken before the line ends that lead up to its row.
                let line = |at: &csv::Position| {
                    let breaks = bytes[at.byte() as usize..].iter().take_while(|byte| b"\r\n".contains(byte));
                    at.line() as usize + breaks.filter(|byte| **byte == b'\n').count()
                };
                let rows = records.filter(|record| !record.as_slice().trim_ascii().is_empty());
                return Ok(Self {
                    columns,
                    rows: rows.map(|record| (record.position().map_or(0, line), record)).collect(),
                });
            }
        }
        let wanted: Vec<_> = needed.iter().map(|set| set.join(" or ")).collect();
        anyhow::bail!("no header row; it needs these columns: {}", wanted.join("; "))
    }

    /// The first of `names` that has a value in this row.
    pub fn cell(&self, row: &ByteRecord, names: &[&str]) -> Option<String> {
        let value = |name: &&str| {
            Some(lossy(row.get(self.columns.iter().position(|column| column == name)?)?).trim().to_owned())
        };
        names.iter().filter_map(value).find(|value| !value.is_empty())
    }

    pub fn overflows(&self, row: &ByteRecord) -> bool {
        let width = self.columns.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        row.iter().skip(width).any(|cell| !cell.trim_ascii().is_empty())
    }
}
