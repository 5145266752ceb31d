//! Reading and editing objects as JSON.

use serde_json::{Map, Value};
use trimtab_api::Time;

/// The text of a string, and of anything else the empty text.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The value of an integer, and of anything else zero.
pub fn int(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

/// The items of an array, and of anything else none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of an object, and of anything else none.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flat_map(Map::iter)
}

/// Appends to an array, which it makes if need be.
pub fn push(array: &mut Value, item: Value) {
    match array {
        Value::Array(items) => items.push(item),
        _ => *array = Value::Array(vec![item]),
    }
}

pub fn remove(object: &mut Value, key: &str) {
    if let Some(object) = object.as_object_mut() {
        object.remove(key);
    }
}

/// Gives `to` the value that `from` has for this key, or none if that has none.
pub fn copy(key: &str, from: &Value, to: &mut Value) {
    match from.get(key) {
        Some(value) => to[key] = value.clone(),
        None => remove(to, key),
    }
}

/// Sets a field that has no value.
pub fn set_default(field: &mut Value, default: impl Into<Value>) {
    if field.is_null() {
        *field = default.into();
    }
}

/// A time as the server stores it, in whole seconds.
pub fn timestamp(time: Time) -> Value {
    format!("{:.0}", time.truncated().timestamp()).into()
}

pub fn parse_time(value: &Value) -> Option<Time> {
    Some(value.as_str()?.parse::<jiff::Timestamp>().ok()?.into())
}

/// The condition of this type in an object's status, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let conditions = items(&object["status"]["conditions"]);
    let found = conditions.iter().find(|it| it["type"] == kind);
    found.unwrap_or(&Value::Null)
}

/// Adds a condition to an object's status, or replaces that of the same type. The time of its
/// last transition is now, unless it had this status before.
pub fn set_condition(object: &mut Value, mut new: Value) {
    let old = condition(object, text(&new["type"]));
    new["lastTransitionTime"] = if old["status"] == new["status"] {
        old["lastTransitionTime"].clone()
    } else {
        timestamp(Time::now())
    };
    let conditions = &mut object["status"]["conditions"];
    match items(conditions)
        .iter()
        .position(|it| it["type"] == new["type"])
    {
        Some(index) => conditions[index] = new,
        None => push(conditions, new),
    }
}
