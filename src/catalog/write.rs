//! The imported agencies as feeds.yaml.

use itertools::Itertools;

use super::{Address, Entry};
use crate::model::FeedKind;
use crate::model::text::printable;

/// A JSON string is a YAML string.
fn quoted(text: &str) -> String {
    serde_json::Value::from(printable(text, 2000)).to_string()
}

fn feed(address: &Address) -> String {
    match &address.header {
        None => quoted(&address.url),
        Some((name, value)) => {
            format!("{{ url: {}, headers: {{ {}: {} }} }}", quoted(&address.url), quoted(name), quoted(value))
        }
    }
}

fn agency(entry: &Entry) -> String {
    let mut lines =
        vec![format!("  - id: {}", quoted(&entry.id)), format!("    name: {}", quoted(&entry.name))];
    lines.push(entry.users.map_or("    # users: 0".to_owned(), |users| format!("    users: {users}")));
    if !entry.contacts.is_empty() {
        lines.push(format!(
            "    # contacts: [{}]",
            entry.contacts.iter().map(|address| quoted(address)).join(", ")
        ));
    }
    let origin = format!("From {}", entry.record_ids.join(", "));
    lines.extend(
        std::iter::once(&origin)
            .chain(&entry.comments)
            .unique()
            .map(|comment| format!("    # {}", printable(comment, 300))),
    );
    for kind in FeedKind::ALL {
        match entry
            .feeds
            .iter()
            .filter(|(own, _)| *own == kind)
            .map(|(_, address)| feed(address))
            .collect::<Vec<_>>()
            .as_slice()
        {
            [] => {}
            [only] => lines.push(format!("    {}: {only}", kind.key())),
            several => lines.push(format!("    {}:\n      - {}", kind.key(), several.join("\n      - "))),
        }
    }
    lines.join("\n")
}

pub fn to_yaml(entries: &[Entry]) -> String {
    let header = "# Written by `feedwatch import`. Contacts are commented out, so nobody is mailed until you choose.\n\
                  # Fill in `users`: incidents are ranked by it.";
    format!("{header}\nagencies:\n{}\n", entries.iter().map(agency).join("\n\n"))
}
