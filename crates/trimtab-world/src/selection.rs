//! Which objects a list or a watch is about.

use serde::Deserialize;
use serde_json::Value;
use trimtab_api::{Map, Meta, Raw, Selector};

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

    /// Whether it takes only some of a namespace's objects.
    pub fn has_selectors(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    pub fn takes(&self, object: &Object) -> bool {
        (self.namespace.is_empty() || self.namespace == object.namespace())
            && self.fields.iter().all(|term| term.holds_for(object))
            && (self.labels.is_empty() || self.matches_labels(object))
    }

    fn matches_labels(&self, object: &Object) -> bool {
        let meta = |encoded| Meta::decode(Raw::Protobuf(encoded), |_| false).ok();
        match object.encoded().and_then(meta) {
            Some(meta) => self.labels.matches(meta.labels()),
            None => self.labels.matches(&labels_of(object)),
        }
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

    fn holds_for(&self, object: &Object) -> bool {
        // Only pods are selected by a node or a phase, so the field numbers are a pod's.
        let encoded = match self.pointer.as_str() {
            "/metadata/name" => object.encoded_text(&[1, 1]),
            "/metadata/namespace" => object.encoded_text(&[1, 3]),
            "/spec/nodeName" => object.encoded_text(&[2, 10]),
            "/status/phase" => object.encoded_text(&[3, 1]),
            _ => None,
        };
        let actual = encoded.or_else(|| object.pointer(&self.pointer)?.as_str());
        (actual.unwrap_or_default() == self.value) != self.is_negated
    }
}
