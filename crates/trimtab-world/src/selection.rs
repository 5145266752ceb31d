//! Which objects a list or a watch is about.

use serde::Deserialize;
use serde_json::Value;
use trimtab_api::{Map, Selector};

use crate::{Error, Object, Result, resources::Resource};

#[derive(Debug, Default)]
pub struct Selection {
    /// Empty for all.
    pub namespace: String,
    labels: Selector,
    fields: Vec<FieldTerm>,
}

#[derive(Debug)]
struct FieldTerm {
    pointer: String,
    value: String,
    is_negated: bool,
}

impl Selection {
    pub fn parse(resource: &Resource, namespace: &str, labels: &str, fields: &str) -> Result<Self> {
        let terms = split_terms(fields)
            .into_iter()
            .filter(|term| !term.is_empty());
        Ok(Self {
            namespace: namespace.into(),
            labels: labels.parse().map_err(Error::bad_request)?,
            fields: terms
                .map(|term| FieldTerm::parse(resource, &term))
                .collect::<Result<_>>()?,
        })
    }

    pub fn takes(&self, object: &Object) -> bool {
        (self.namespace.is_empty() || self.namespace == object.namespace())
            && self.fields.iter().all(|term| term.holds_for(object))
            && (self.labels.is_empty() || self.labels.matches(&labels_of(object)))
    }
}

pub fn labels_of(object: &Value) -> Map {
    Map::deserialize(&object["metadata"]["labels"]).unwrap_or_default()
}

/// A selector as objects state it.
pub fn label_selector(selector: &Value) -> Selector {
    use trimtab_api::wire::Message;
    let encoded = crate::schema::Message::meta("LabelSelector").encode(selector);
    Selector::decode(&encoded).unwrap_or_default()
}

/// Splits at the commas that no backslash escapes, and drops the backslashes.
fn split_terms(selector: &str) -> Vec<String> {
    let mut terms = Vec::new();
    let mut term = String::new();
    let mut characters = selector.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => term.extend(characters.next()),
            ',' => terms.push(std::mem::take(&mut term)),
            other => term.push(other),
        }
    }
    terms.push(term);
    terms
}

impl FieldTerm {
    fn parse(resource: &Resource, term: &str) -> Result<Self> {
        let Some((field, value)) = term.split_once('=') else {
            return Err(Error::bad_request(format!("invalid selector: {term:?}")));
        };
        let is_negated = field.ends_with('!');
        let field = field.trim_end_matches('!');
        let is_modelled = match (resource.rules(), field) {
            ("", _) | (_, "metadata.name" | "metadata.namespace") => true,
            ("pods", "spec.nodeName" | "status.phase") | ("secrets", "type") => true,
            ("events", field) => {
                ["reason", "type"].contains(&field) || field.starts_with("involvedObject.")
            }
            _ => false,
        };
        if !is_modelled {
            return Err(Error::not_modelled(format!(
                "selecting {} by {field}",
                resource.id
            )));
        }
        Ok(Self {
            pointer: format!("/{}", field.replace('.', "/")),
            value: value.strip_prefix('=').unwrap_or(value).into(),
            is_negated,
        })
    }

    fn holds_for(&self, object: &Value) -> bool {
        let actual = object.pointer(&self.pointer).and_then(Value::as_str);
        (actual.unwrap_or_default() == self.value) != self.is_negated
    }
}
