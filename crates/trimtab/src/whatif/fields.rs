//! Compares the fields of objects: with each other, and with the schema of their kind.

use serde_json::{Map, Value};
use trimtab_api::schema::Message;

/// A field that differs.
#[derive(Debug, PartialEq)]
pub struct Difference<'a> {
    /// Such as `spec.containers[app].image`.
    pub path: String,
    pub old: &'a Value,
    pub new: &'a Value,
}

pub fn child_path(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.into()
    } else {
        format!("{path}.{key}")
    }
}

/// The deepest fields that differ. The items of a list are paired by their names, if they have any.
pub fn differences<'a>(path: &str, old: &'a Value, new: &'a Value) -> Vec<Difference<'a>> {
    if old == new {
        return Vec::new();
    }
    let mut found = Vec::new();
    let is_map = |it: &Value| it.is_object() || it.is_null();
    let is_item = path.ends_with(']') && (old.is_null() || new.is_null());
    if is_map(old) && is_map(new) && !is_item {
        let keys = [old, new]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(Map::keys);
        for key in keys.collect::<std::collections::BTreeSet<_>>() {
            found.extend(differences(&child_path(path, key), &old[key], &new[key]));
        }
    } else if let (Some(old), Some(new)) = (by_name(old), by_name(new)) {
        let added = new.keys().filter(|name| !old.contains_key(*name));
        for name in old.keys().chain(added) {
            let [old, new] = [&old, &new].map(|it| it.get(name).copied().unwrap_or(&Value::Null));
            found.extend(differences(&format!("{path}[{name}]"), old, new));
        }
    }
    if found.is_empty() {
        found.push(Difference {
            path: path.into(),
            old,
            new,
        });
    }
    found
}

fn by_name(list: &Value) -> Option<std::collections::BTreeMap<&str, &Value>> {
    let items = if list.is_null() {
        &[][..]
    } else {
        list.as_array()?.as_slice()
    };
    items
        .iter()
        .map(|item| Some((item["name"].as_str()?, item)))
        .collect()
}

/// Takes out the fields that the schema lacks, as those of a later release, and gives their paths.
pub fn take_unknown(message: &Message, path: &str, object: &mut Value) -> Vec<(String, Value)> {
    let mut taken = Vec::new();
    match object {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                taken.extend(take_unknown(message, &format!("{path}[{index}]"), item));
            }
        }
        Value::Object(entries) => entries.retain(|key, value| match message.field(key) {
            Some(field) => {
                if let Some(inner) = field.message() {
                    taken.extend(take_unknown(inner, &child_path(path, key), value));
                }
                true
            }
            None if matches!(key.as_str(), "apiVersion" | "kind" | "$patch") => true,
            None => {
                taken.push((child_path(path, key), value.take()));
                false
            }
        }),
        _ => {}
    }
    taken
}

/// The path of a field whose value has the wrong type, and what is expected there.
pub fn mistyped(message: &Message, path: &str, object: &Value) -> Option<(String, String)> {
    if let Some(items) = object.as_array() {
        let mut items = items.iter().enumerate();
        return items.find_map(|(index, it)| mistyped(message, &format!("{path}[{index}]"), it));
    }
    object.as_object()?.iter().find_map(|(key, value)| {
        let alone = Value::from_iter([(key.clone(), value.clone())]);
        let cause = message.normalize(alone, |_, _| {}).err()?;
        let path = child_path(path, key);
        let inner = message.field(key).and_then(|field| field.message());
        let is_own_fault = cause.starts_with(&format!(".{key}:"));
        let deeper = inner
            .filter(|_| !is_own_fault)
            .and_then(|it| mistyped(it, &path, value));
        let expected = cause.rsplit(": ").next().unwrap_or_default();
        Some(deeper.unwrap_or_else(|| (path, plainly(expected))))
    })
}

fn plainly(expected: &str) -> String {
    let what = match expected.trim_start_matches("expected ") {
        "Bool" => "true or false",
        "Int" => "a whole number",
        "String" => "text: put the value in quotes",
        "Bytes" => "base64",
        "Quantity" => "a quantity, such as 500m or 1Gi",
        "IntOrString" => "a whole number or text",
        other => other,
    };
    format!("expected {what}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pods() -> &'static Message {
        Message::of("v1", "Pod").unwrap()
    }

    #[test]
    fn differences_name_the_deepest_field_and_items_by_their_names() {
        let [a, b] = ["a", "b"].map(|name| json!({"name": name}));
        for (old, new, expected) in [
            (json!({"x": 1}), json!({"x": 1}), ""),
            (json!({"x": {"y": 1}}), json!({"z": {"y": 1}}), "x.y z.y"),
            (
                json!({"x": [a]}),
                json!({"x": [{"name": "a", "y": 1}, b]}),
                "x[a].y x[b]",
            ),
            (json!({"x": [a, b]}), json!({"x": [b, a]}), "x"),
            (json!({"x": [1]}), json!({"x": [2]}), "x"),
            (json!({}), json!({"x": {}}), "x"),
        ] {
            let paths: Vec<_> = differences("", &old, &new)
                .into_iter()
                .map(|it| it.path)
                .collect();
            assert_eq!(paths.join(" "), expected);
            let mut patched = old.clone();
            if let Some(patch) = trimtab_runtime::internal::merge_patch(&old, &new) {
                json_patch::merge(&mut patched, &patch);
            }
            assert_eq!(patched, new);
        }
    }

    #[test]
    fn unknown_and_mistyped_fields_are_found_within_lists() {
        let variables = json!([{"name": "a", "value": "1"}, {"name": "b", "value": 2}]);
        let mut pod = json!({"kind": "Pod", "spec": {"containers": [{"env": variables, "x": 1}]}});
        let (path, cause) = mistyped(pods(), "", &pod).unwrap();
        assert_eq!(path, "spec.containers[0].env[1].value");
        assert!(cause.contains("quotes"), "{cause}");
        assert_eq!(
            take_unknown(pods(), "", &mut pod),
            [("spec.containers[0].x".into(), json!(1))]
        );
        assert_eq!(take_unknown(pods(), "", &mut pod), []);
    }
}
