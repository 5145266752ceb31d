//! What the schema of a CustomResourceDefinition does to its objects.
//!
//! `pattern`, `format` and CEL rules are not checked.

use serde_json::Value;

use crate::{
    Error, Result,
    fields::Layout,
    json::{entries, items, text},
    resources::Resource,
};

/// Drops the fields that the schema lacks and the nulls that it does not allow, and sets defaults.
pub fn prune_and_default(value: &mut Value, layout: Layout<'_>) {
    let Layout::Custom { schema, .. } = layout else {
        return;
    };
    match value {
        _ if schema.is_null() => {}
        Value::Array(list) => {
            for item in list {
                prune_and_default(item, layout.item());
            }
        }
        Value::Object(fields) => {
            fields.retain(|key, value| match layout.entry(key) {
                Some(Layout::Custom { schema, .. }) if value.is_null() => allows_null(schema),
                known => known.is_some(),
            });
            for (key, property) in entries(&schema["properties"]) {
                if !property["default"].is_null() && !fields.contains_key(key) {
                    fields.insert(key.clone(), property["default"].clone());
                }
            }
            for (key, value) in fields {
                if let Some(layout) = layout.entry(key) {
                    prune_and_default(value, layout);
                }
            }
        }
        _ => {}
    }
}

fn allows_null(schema: &Value) -> bool {
    schema.is_null() || schema["nullable"] == true
}

/// As on a real server, a part that an update leaves as it was passes.
pub fn check(resource: &Resource, old: Option<&Value>, new: &Value) -> Result<()> {
    visit(resource.schema(), old, new).map_err(|Violation { place, cause }| {
        let name = text(&new["metadata"]["name"]);
        Error::invalid(&resource.kind, name, place.trim_start_matches('.'), cause)
    })
}

struct Violation {
    /// Such as `.spec.ports[0]`.
    place: String,
    cause: String,
}

impl Violation {
    fn new(cause: impl Into<String>) -> Self {
        Self {
            place: String::new(),
            cause: cause.into(),
        }
    }

    fn under(mut self, step: &str) -> Self {
        self.place.insert_str(0, step);
        self
    }
}

fn visit(schema: &Value, old: Option<&Value>, value: &Value) -> Result<(), Violation> {
    if !schema.is_object() || old == Some(value) || (value.is_null() && allows_null(schema)) {
        return Ok(());
    }
    if let Some(rule) = broken_rule(schema, value) {
        return Err(Violation::new(format!("Invalid value: {rule}")));
    }
    for key in items(&schema["required"]).iter().map(text) {
        if value.is_object() && value.get(key).is_none() {
            return Err(Violation::new("Required value").under(&format!(".{key}")));
        }
    }
    for (key, inner) in entries(value) {
        let property = schema["properties"].get(key);
        let property = property.unwrap_or(&schema["additionalProperties"]);
        let before = old.and_then(|old| old.get(key));
        visit(property, before, inner).map_err(|it| it.under(&format!(".{key}")))?;
    }
    for (index, item) in items(value).iter().enumerate() {
        visit(&schema["items"], None, item).map_err(|it| it.under(&format!("[{index}]")))?;
    }
    let mut all = items(&schema["allOf"]).iter();
    all.try_for_each(|also| visit(also, None, value))
}

/// The first of the rules about the value as a whole that it breaks.
fn broken_rule(schema: &Value, value: &Value) -> Option<String> {
    let wanted_type = text(&schema["type"]);
    let has_type = match wanted_type {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => true,
    };
    if !has_type {
        return Some(format!("must be of type {wanted_type}"));
    }
    if schema["x-kubernetes-int-or-string"] == true && !value.is_i64() && !value.is_string() {
        return Some("must be an integer or a string".into());
    }
    if schema["enum"].is_array() && !items(&schema["enum"]).contains(value) {
        return Some(format!("must be one of {}", schema["enum"]));
    }
    let fitting = |keyword: &str| {
        let choices = schema[keyword].as_array()?.iter();
        Some(choices.filter(|it| visit(it, None, value).is_ok()).count())
    };
    if fitting("anyOf") == Some(0) {
        return Some("must validate at least one schema (anyOf)".into());
    }
    if fitting("oneOf").is_some_and(|count| count != 1) {
        return Some("must validate one and only one schema (oneOf)".into());
    }
    if schema["not"].is_object() && visit(&schema["not"], None, value).is_ok() {
        return Some("must not validate the schema (not)".into());
    }
    broken_limit(schema, value).or_else(|| repeated_item(schema, value))
}

fn broken_limit(schema: &Value, value: &Value) -> Option<String> {
    let (size, lower, upper) = match value {
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum"),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength"),
        Value::Array(list) => (list.len() as f64, "minItems", "maxItems"),
        Value::Object(fields) => (fields.len() as f64, "minProperties", "maxProperties"),
        _ => return None,
    };
    let bounds = [
        (lower, "exclusiveMinimum", std::cmp::Ordering::Less),
        (upper, "exclusiveMaximum", std::cmp::Ordering::Greater),
    ];
    bounds.into_iter().find_map(|(keyword, exclusive, beyond)| {
        let limit = schema[keyword].as_f64()?;
        let order = size.partial_cmp(&limit)?;
        let is_broken = order == beyond || (order.is_eq() && schema[exclusive] == true);
        is_broken.then(|| format!("breaks its {keyword} of {limit}"))
    })
}

fn repeated_item(schema: &Value, list: &Value) -> Option<String> {
    let layout = Layout::Custom {
        schema,
        is_resource: false,
    };
    let keys = layout.list_keys()?;
    let mut seen = std::collections::BTreeSet::new();
    let mut steps = items(list).iter().map(|it| layout.step_to_item(&keys, it));
    let repeated = steps.find(|step| !seen.insert(step.clone()))?;
    Some(format!("has {} twice", &repeated[2..]))
}
