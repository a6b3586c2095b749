//! Holding the file against the JSON Schema of its types. Deserializing stops at the first mistake;
//! this finds them all, and leaves out what is wrong so that the rest can still be checked.

use std::collections::HashSet;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::Mistake;
use super::yaml::{self, Content, Node};
use crate::model::text::nearest;

/// Marks the schemas of values that want their place in the file along with their text.
pub(super) const LOCATED: &str = "x-located";

pub(super) fn schema<T: JsonSchema>() -> Value {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<T>().to_value()
}

pub(super) fn read<T: JsonSchema + DeserializeOwned>(text: &str, mistakes: &mut Vec<Mistake>) -> Option<T> {
    let root = yaml::parse(text).map_err(|mistake| mistakes.push(mistake)).ok()?;
    let schema = schema::<T>();
    let value = Walker { root: &schema, mistakes }.value(&root, &schema, "the file")?;
    serde_json::from_value(value)
        .map_err(|error| mistakes.push(Mistake::new(root.at, error.to_string())))
        .ok()
}

struct Walker<'a> {
    root: &'a Value,
    mistakes: &'a mut Vec<Mistake>,
}

fn allows(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind || schema["type"].as_array().is_some_and(|kinds| kinds.iter().any(|it| it == kind))
}

impl<'a> Walker<'a> {
    /// The plain schemas that `schema` offers, with references followed.
    fn choices(&self, schema: &'a Value, into: &mut Vec<&'a Value>) {
        let parts = ["anyOf", "allOf", "oneOf"].iter().find_map(|key| schema.get(key)?.as_array());
        match (schema.get("$ref").and_then(Value::as_str), parts) {
            (Some(reference), _) => {
                self.root.pointer(&reference[1..]).into_iter().for_each(|it| self.choices(it, into))
            }
            (None, Some(parts)) => parts.iter().for_each(|part| self.choices(part, into)),
            (None, None) => into.push(schema),
        }
    }

    fn refuse(&mut self, node: &Node, message: String) -> Option<Value> {
        self.mistakes.push(Mistake::new(node.at, message));
        None
    }

    fn value(&mut self, node: &Node, schema: &'a Value, name: &str) -> Option<Value> {
        let mut choices = Vec::new();
        self.choices(schema, &mut choices);
        let find = |kind| choices.iter().copied().find(|choice| allows(choice, kind));
        let scalar = ["string", "boolean", "integer"].into_iter().find_map(find);
        match (&node.content, find("object"), find("array"), scalar) {
            (Content::Null, ..) => None,
            (Content::Map(_), Some(schema), ..) => self.object(node, schema, name),
            (Content::List(items), _, Some(schema), _) => {
                Some(items.iter().filter_map(|item| self.value(item, &schema["items"], name)).collect())
            }
            (Content::Scalar(text), .., Some(schema)) => self.scalar(node, text, schema, name),
            (_, object, array, scalar) => {
                let forms = [
                    (scalar, "one value"),
                    (object, "a map of `key: value`"),
                    (array, "a list, each item after `- `"),
                ];
                let wanted =
                    forms.iter().filter(|(schema, _)| schema.is_some()).map(|(_, form)| form).join(" or ");
                self.refuse(node, format!("{name} should be {wanted}"))
            }
        }
    }

    fn scalar(&mut self, node: &Node, text: &str, schema: &Value, name: &str) -> Option<Value> {
        let word = text.trim().to_lowercase();
        if schema.get(LOCATED).is_some() {
            Some(json!({ "text": text.trim(), "at": node.at }))
        } else if let Some(words) = schema["enum"].as_array() {
            let known = || words.iter().filter_map(Value::as_str);
            let found = known().find(|known| *known == word).map(Value::from);
            found.or_else(|| self.refuse(node, format!("{name} should be one of: {}", known().join(", "))))
        } else if allows(schema, "boolean") {
            match word.as_str() {
                "true" | "yes" | "on" => Some(true.into()),
                "false" | "no" | "off" => Some(false.into()),
                _ => self.refuse(node, format!("{name} should be true or false")),
            }
        } else if allows(schema, "integer") {
            let (least, most) = (schema["minimum"].as_u64().unwrap_or(0), u64::from(u32::MAX));
            let number = super::values::parse_count(&word).filter(|number| (least..=most).contains(number));
            number.map(Value::from).or_else(|| {
                self.refuse(node, format!("{name} should be a whole number from {least}, in plain digits"))
            })
        } else {
            Some(text.into())
        }
    }

    fn object(&mut self, node: &Node, schema: &'a Value, name: &str) -> Option<Value> {
        let properties = schema["properties"].as_object();
        let (mut object, mut seen) = (Map::new(), HashSet::new());
        for (key_node, value) in node.entries() {
            let Some(key) = key_node.text() else {
                self.refuse(key_node, "a key should be a plain name".to_owned());
                continue;
            };
            let described = properties
                .and_then(|it| it.get(key))
                .or(Some(&schema["additionalProperties"]).filter(|it| it.is_object()));
            if !seen.insert(key) {
                self.refuse(
                    key_node,
                    format!("`{key}` is given twice; keep one, or start a new list item with `- `"),
                );
            } else if let Some(described) = described {
                if properties.is_some()
                    && matches!(value.content, Content::Null)
                    && crate::model::FeedKind::ALL.iter().any(|it| it.key() == key)
                {
                    self.refuse(
                        key_node,
                        format!("`{key}` has no value; give it an address, or remove the line"),
                    );
                }
                object.extend(
                    self.value(value, described, &format!("`{key}`")).map(|value| (key.to_owned(), value)),
                );
            } else {
                self.refuse(
                    key_node,
                    unknown_key(key, properties.into_iter().flatten().map(|(key, _)| key.as_str())),
                );
            }
        }
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        match required.into_iter().find(|key| !object.contains_key(*key)) {
            Some(key) => self.refuse(node, format!("{name} needs `{key}` here")),
            None => Some(object.into()),
        }
    }
}

fn unknown_key<'a>(key: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    // `password:hunter2` is one key to YAML, and must not be echoed.
    if let Some((start, _)) = key.split_once([':', '=']) {
        return format!("`{start}` needs a colon and a space before its value");
    }
    match nearest(&key.replace(['-', ' '], "_"), known.clone()) {
        Some(near) => format!("unknown key `{key}`; did you mean `{near}`?"),
        None => format!(
            "unknown key `{key}`; check its indentation, or use one of: {}",
            known.take(12).join(", ")
        ),
    }
}
