//! What an edit of a typed object changed, as JSON. A type drops the fields that it does not know,
//! so the edit is carried over to the original instead of replacing it.

use serde_json::{Map, Value};

use crate::{Error, Result};

pub(crate) fn to_value(object: &impl serde::Serialize) -> Result<Value> {
    serde_json::to_value(object)
        .map_err(|error| Error::invalid_from("cannot serialize the object", error))
}

/// The merge patch that turns `before` into `after`, if they differ.
pub fn merge_patch(before: &Value, after: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (before, after) else {
        return (before != after).then(|| after.clone());
    };
    let removed = old
        .iter()
        .filter(|(key, value)| !value.is_null() && !new.contains_key(*key));
    let changed = new
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), merge_patch(&before[key], value)?)));
    let patch: Map<_, _> = removed
        .map(|(key, _)| (key.clone(), Value::Null))
        .chain(changed)
        .collect();
    (!patch.is_empty()).then(|| patch.into())
}

/// `original` with the change from `before` to `after`, where `before` is what a type kept of
/// `original`.
#[cfg(feature = "webhooks")]
pub(crate) fn carry_over(original: &Value, before: &Value, after: &Value) -> Value {
    match (original, before, after) {
        _ if before == after => original.clone(),
        (Value::Object(_) | Value::Null, Value::Object(old), Value::Object(new)) => {
            let mut result = original.as_object().cloned().unwrap_or_default();
            result.retain(|key, _| new.contains_key(key) || !old.contains_key(key));
            for (key, value) in new.iter().filter(|(key, value)| before[*key] != **value) {
                match value {
                    Value::Null => result.remove(key),
                    _ => {
                        result.insert(key.clone(), carry_over(&original[key], &before[key], value))
                    }
                };
            }
            result.into()
        }
        (Value::Array(originals), Value::Array(old), Value::Array(new))
            if originals.len() == old.len() =>
        {
            let origin = |item: &Value| {
                let namesake =
                    |old: &Value| item["name"].is_string() && old["name"] == item["name"];
                old.iter()
                    .position(|old| old == item)
                    .or_else(|| old.iter().position(namesake))
            };
            let carry = |item| {
                origin(item).map_or_else(
                    || item.clone(),
                    |at| carry_over(&originals[at], &old[at], item),
                )
            };
            new.iter().map(carry).collect()
        }
        _ => after.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_merge_patch_names_only_what_changed() {
        let before = json!({"a": {"b": 1, "c": 2}, "gone": 3, "unset": null, "list": [1]});
        let after = json!({"a": {"b": 1, "c": 3}, "list": [1, 2], "new": null});
        assert_eq!(
            merge_patch(&before, &after),
            Some(json!({"a": {"c": 3}, "gone": null, "list": [1, 2]}))
        );
        assert_eq!(merge_patch(&after, &after), None);
    }

    #[test]
    #[cfg(feature = "webhooks")]
    fn unknown_fields_stay_with_their_item_when_a_list_is_edited() {
        let original = json!({
            "future": 1,
            "old": 1,
            "containers": [{"name": "a", "image": "1", "future": 2}],
        });
        let before = json!({"old": 1, "containers": [{"name": "a", "image": "1"}]});
        let after = json!({"containers": [{"name": "sidecar"}, {"name": "a", "image": "2"}]});
        let expected = json!({
            "future": 1,
            "containers": [{"name": "sidecar"}, {"name": "a", "image": "2", "future": 2}],
        });
        assert_eq!(carry_over(&original, &before, &after), expected);
    }
}
