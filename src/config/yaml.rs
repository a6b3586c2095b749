//! YAML as a tree in which every value keeps its place and its exact text, so that `007` stays `007`.

use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, Marker, Parser, ScalarStyle};
use serde::{Deserialize, Serialize};

use super::Mistake;
use crate::model::limits;

/// A place in the file, counted from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Spot {
    pub line: usize,
    pub column: usize,
}

impl From<&Marker> for Spot {
    fn from(marker: &Marker) -> Self {
        Self { line: marker.line(), column: marker.col() + 1 }
    }
}

pub(super) struct Node {
    pub at: Spot,
    pub content: Content,
    /// How many nodes it holds once aliases are expanded.
    size: usize,
}

pub(super) enum Content {
    Null,
    Scalar(String),
    List(Vec<Rc<Node>>),
    /// Keys and values, alternating.
    Map(Vec<Rc<Node>>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(text) => Some(text),
            _ => None,
        }
    }

    /// A map's keys and values, followed by those that it merges in with `<<` and does not override.
    pub fn entries(&self) -> Vec<(&Node, &Node)> {
        let Content::Map(items) = &self.content else { return Vec::new() };
        let pairs = items.chunks_exact(2).map(|pair| (&*pair[0], &*pair[1]));
        let (merges, mut entries): (Vec<_>, Vec<_>) = pairs.partition(|(key, _)| key.text() == Some("<<"));
        for (_, merged) in merges {
            let inherited = match &merged.content {
                Content::List(maps) => maps.iter().flat_map(|map| map.entries()).collect(),
                _ => merged.entries(),
            };
            let mut present: std::collections::HashSet<_> =
                entries.iter().map(|(key, _)| key.text()).collect();
            entries.extend(inherited.into_iter().filter(|(key, _)| present.insert(key.text())));
        }
        entries
    }
}

/// A list or map that is not yet closed.
struct Open {
    at: Spot,
    anchor: usize,
    items: Vec<Rc<Node>>,
}

pub(super) fn parse(text: &str) -> Result<Rc<Node>, Mistake> {
    let text = text.trim_start_matches('\u{feff}');
    let mut open: Vec<Open> = Vec::new();
    // With each anchored node, how deep it is: an alias can nest it further.
    let mut anchors: HashMap<usize, (Rc<Node>, usize)> = HashMap::new();
    let mut depths = vec![0];
    let mut root: Option<Rc<Node>> = None;
    for event in Parser::new_from_str(text) {
        let (event, span) =
            event.map_err(|error| syntax_mistake(text, error.marker().into(), &error.info()))?;
        let at = Spot::from(&span.start);
        let (node, anchor, depth) = match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let is_null =
                    matches!(style, ScalarStyle::Plain { .. }) && matches!(&*value, "" | "~" | "null");
                let content = if is_null { Content::Null } else { Content::Scalar(value.into_owned()) };
                (Rc::new(Node { at, content, size: 1 }), anchor_id, 1)
            }
            Event::Alias { anchor_id, .. } => match anchors.get(&anchor_id) {
                Some((node, depth)) => (Rc::clone(node), 0, *depth),
                None => return Err(Mistake::new(at, "an alias refers to the value that holds it")),
            },
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                open.push(Open { at, anchor: anchor_id, items: Vec::new() });
                depths.push(0);
                check_limits(at, open.len(), 0)?;
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { at, anchor, items }) = open.pop() else { continue };
                let size = items.iter().map(|item| item.size).fold(1, usize::saturating_add);
                let content = if matches!(event, Event::MappingEnd { .. }) {
                    Content::Map(items)
                } else {
                    Content::List(items)
                };
                (Rc::new(Node { at, content, size }), anchor, depths.pop().unwrap_or(0) + 1)
            }
            _ => continue,
        };
        check_limits(node.at, depth, node.size)?;
        depths.last_mut().into_iter().for_each(|deepest| *deepest = depth.max(*deepest));
        if anchor != 0 {
            anchors.insert(anchor, (Rc::clone(&node), depth));
        }
        match open.last_mut() {
            Some(parent) => parent.items.push(node),
            None if matches!(node.content, Content::Null) => {}
            None if root.is_some() => {
                return Err(Mistake::new(node.at, "a second YAML document; remove the `---` above it"));
            }
            None => root = Some(node),
        }
    }
    root.ok_or_else(|| {
        Mistake::new(Spot { line: 1, column: 1 }, "the file is empty; it needs an `agencies:` list")
    })
}

fn check_limits(at: Spot, depth: usize, size: usize) -> Result<(), Mistake> {
    if depth > limits::CONFIG_DEPTH {
        Err(Mistake::new(at, format!("values are nested more than {} deep", limits::CONFIG_DEPTH)))
    } else if size > limits::CONFIG_NODES {
        Err(Mistake::new(at, format!("more than {} values, with aliases expanded", limits::CONFIG_NODES)))
    } else {
        Ok(())
    }
}

/// Never quotes the line, which may hold a secret.
fn syntax_mistake(text: &str, at: Spot, problem: &str) -> Mistake {
    let line = text.lines().nth(at.line.saturating_sub(1)).unwrap_or_default();
    let hint = if line.trim_start_matches(' ').starts_with('\t') || problem.ends_with("found a tab") {
        "indent this line and the next with spaces, not tabs"
    } else if line.contains("${") {
        "inside { } or [ ], put quotes round a value with ${NAME} in it"
    } else {
        "check the indentation, and quote values that hold `: ` or start with a symbol"
    };
    Mistake::new(at, format!("not valid YAML ({problem}); {hint}"))
}
