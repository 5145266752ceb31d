//! Reads fields of an object by JSON pointer. What is absent, or has another type, reads as empty.

use serde_json::Value;

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    let field = object.pointer(pointer);
    field.and_then(Value::as_str).unwrap_or_default()
}

pub fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    let field = object.pointer(pointer);
    field.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Whether the object's status has this condition, and it is true.
pub fn has_condition(object: &Value, condition_type: &str) -> bool {
    items(object, "/status/conditions")
        .iter()
        .any(|condition| condition["type"] == condition_type && condition["status"] == "True")
}
