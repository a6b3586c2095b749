//! Declared differences between a feed's trip ids and the schedule's.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a feed's trip ids differ from the schedule's by design.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(deny_unknown_fields)]
#[serde(default)]
pub struct Rewrite {
    /// Applied to the feed's trip ids.
    pub realtime: Trim,
    /// Applied to the schedule's trip ids.
    pub schedule: Trim,
}

/// What to take off an id. Steps apply in the order of the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(deny_unknown_fields)]
#[serde(default)]
pub struct Trim {
    /// Remove this from the start.
    pub strip_prefix: Option<String>,
    /// Remove this from the end.
    pub strip_suffix: Option<String>,
    /// Keep what follows the first occurrence of this.
    pub after_first: Option<String>,
    /// Keep what follows the last occurrence of this.
    pub after_last: Option<String>,
    /// Keep what precedes the first occurrence of this.
    pub before_first: Option<String>,
    /// Keep what precedes the last occurrence of this.
    pub before_last: Option<String>,
}

impl Trim {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn apply<'a>(&self, mut id: &'a [u8]) -> &'a [u8] {
        if let Some(prefix) = &self.strip_prefix {
            id = id.strip_prefix(prefix.as_bytes()).unwrap_or(id);
        }
        if let Some(suffix) = &self.strip_suffix {
            id = id.strip_suffix(suffix.as_bytes()).unwrap_or(id);
        }
        if let Some(mark) = &self.after_first {
            id = places(id, mark).next().map_or(id, |at| &id[at + mark.len()..]);
        }
        if let Some(mark) = &self.after_last {
            id = places(id, mark).next_back().map_or(id, |at| &id[at + mark.len()..]);
        }
        if let Some(mark) = &self.before_first {
            id = places(id, mark).next().map_or(id, |at| &id[..at]);
        }
        if let Some(mark) = &self.before_last {
            id = places(id, mark).next_back().map_or(id, |at| &id[..at]);
        }
        id
    }
}

fn places(id: &[u8], mark: &str) -> impl DoubleEndedIterator<Item = usize> {
    let (first, rest) = mark.as_bytes().split_first().unwrap_or((&0, &[]));
    memchr::memchr_iter(*first, id).filter(move |at| !mark.is_empty() && id[at + 1..].starts_with(rest))
}

impl fmt::Display for Rewrite {
    /// As a flow mapping, ready for feeds.yaml and for `check --rewrite`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = |name: &str, trim: &Trim| {
            let steps = [
                ("strip_prefix", &trim.strip_prefix),
                ("strip_suffix", &trim.strip_suffix),
                ("after_first", &trim.after_first),
                ("after_last", &trim.after_last),
                ("before_first", &trim.before_first),
                ("before_last", &trim.before_last),
            ];
            let quoted = |text: &String| serde_json::Value::from(text.as_str());
            let steps: Vec<_> = steps
                .iter()
                .filter_map(|(key, text)| Some(format!("{key}: {}", quoted(text.as_ref()?))))
                .collect();
            (!steps.is_empty()).then(|| format!("{name}: {{ {} }}", steps.join(", ")))
        };
        let sides = [side("realtime", &self.realtime), side("schedule", &self.schedule)];
        write!(f, "{{ {} }}", sides.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
