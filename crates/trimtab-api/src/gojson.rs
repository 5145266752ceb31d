//! JSON as Go writes and compares it.

use serde_json::Value;

use crate::quantity::Quantity;

/// The bytes that Go's `encoding/json` writes for `value` after decoding it into a
/// `map[string]any`: keys are sorted, HTML characters are escaped, and every number has passed
/// through a 64-bit float.
pub fn to_vec(value: &Value) -> Vec<u8> {
    let mut out = String::new();
    write_value(value, true, &mut out);
    out.into_bytes()
}

/// As [`to_vec`], after decoding with Kubernetes' own JSON package, which keeps integers exact.
pub fn to_vec_exact(value: &Value) -> Vec<u8> {
    let mut out = String::new();
    write_value(value, false, &mut out);
    out.into_bytes()
}

fn write_value(value: &Value, rounded: bool, out: &mut String) {
    match value {
        Value::Null | Value::Bool(_) => out.push_str(&value.to_string()),
        Value::Number(number) if !rounded && !number.is_f64() => out.push_str(&number.to_string()),
        Value::Number(number) => {
            out.push_str(&number.as_f64().map_or_else(|| number.to_string(), float))
        }
        Value::String(text) => write_string(text, out),
        Value::Array(items) => {
            out.push('[');
            for (at, item) in items.iter().enumerate() {
                out.push_str(if at == 0 { "" } else { "," });
                write_value(item, rounded, out);
            }
            out.push(']');
        }
        Value::Object(fields) => {
            // Any crate in a build can switch serde_json to insertion order.
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_unstable_by_key(|(key, _)| *key);
            out.push('{');
            for (at, (key, item)) in fields.into_iter().enumerate() {
                out.push_str(if at == 0 { "" } else { "," });
                write_string(key, out);
                out.push(':');
                write_value(item, rounded, out);
            }
            out.push('}');
        }
    }
}

fn float(number: f64) -> String {
    match number.abs() {
        size if size >= 1e21 => format!("{number:e}").replace('e', "e+"),
        size if size != 0.0 && size < 1e-6 => format!("{number:e}"),
        _ => number.to_string(),
    }
}

fn write_string(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                out.push_str(&format!("\\u{:04x}", u32::from(c)))
            }
            _ => out.push(c),
        }
    }
    out.push('"');
}

/// Whether two pod templates, or two documents that hold one at the same place, are equal as
/// Kubernetes' semantic equality sees them.
///
/// Null, absent and an empty list are alike. So is `{}` where Go has a map or a plain struct, but
/// not where it has a pointer: `emptyDir: {}` and `labelSelector: {}` say something. Fields that
/// are quantities are compared by value.
pub fn same_meaning(a: &Value, b: &Value) -> bool {
    same(a, b, ["", "", ""])
}

/// The last three keys on the way to a value. List indexes do not count.
type Path<'a> = [&'a str; 3];

fn same(a: &Value, b: &Value, path: Path) -> bool {
    let field = |key: &str, a: &Value, b: &Value| same(a, b, [path[1], path[2], key]);
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            a.iter()
                .all(|(key, value)| field(key, value, b.get(key).unwrap_or(&Value::Null)))
                && b.iter()
                    .all(|(key, value)| a.contains_key(key) || field(key, &Value::Null, value))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b, path))
        }
        (Value::Null, Value::Array(items)) | (Value::Array(items), Value::Null) => items.is_empty(),
        (Value::Null, Value::Object(fields)) | (Value::Object(fields), Value::Null) => {
            empty_is_absent(path)
                && fields
                    .iter()
                    .all(|(key, value)| field(key, value, &Value::Null))
        }
        _ if a == b => true,
        _ => quantity(a, path).is_some_and(|a| Some(a) == quantity(b, path)),
    }
}

fn empty_is_absent(path: Path) -> bool {
    match path {
        // A pod's own `resources` is a pointer; that of a container or a claim is not.
        [owner, "spec", "resources"] => owner == "volumeClaimTemplate",
        [
            _,
            _,
            "metadata" | "spec" | "template" | "resources" | "preference" | "podAffinityTerm",
        ] => true,
        [
            _,
            _,
            "labels" | "annotations" | "matchLabels" | "nodeSelector" | "limits" | "requests"
            | "overhead",
        ] => true,
        [_, "flexVolume", "options"]
        | [_, "csi", "volumeAttributes"]
        | [_, _, "userAnnotations"] => true,
        _ => false,
    }
}

fn quantity(value: &Value, path: Path) -> Option<Quantity> {
    let read = || serde::Deserialize::deserialize(value).ok();
    match path {
        // Not a pointer, so an absent one is zero.
        [_, "resourceFieldRef", "divisor"] => read(),
        _ if value.is_null() => None,
        ["resources", "limits" | "requests", _]
        | [_, "overhead", _]
        | [_, "emptyDir", "sizeLimit"] => read(),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
