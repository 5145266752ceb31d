//! Deserializes JSON, with the path of the field at fault in the error.
//!
//! The path is found from the error's position. `serde_path_to_error` would give the same, but it
//! compiles each kind's whole deserializer a second time, in every operator.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use trimtab_api::DecodeError;

use super::size_hints;

pub(crate) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, DecodeError> {
    serde_json::from_slice(json).map_err(|error| with_path(&error, json))
}

/// For an object that may be kept for long. Its managed fields come out as an empty list.
pub(super) fn lean_from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, DecodeError> {
    let json = without_managed_fields(json);
    size_hints::from_slice(&json).map_err(|error| with_path(&error, &json))
}

/// To decode them and then drop them would take hundreds of allocations, and leave holes between
/// those that stay. They are overwritten, so that an error's column stays right.
fn without_managed_fields(json: &[u8]) -> Cow<'_, [u8]> {
    #[derive(Deserialize)]
    struct Object<'a> {
        #[serde(borrow)]
        metadata: Metadata<'a>,
    }
    #[derive(Deserialize)]
    struct Metadata<'a> {
        #[serde(borrow, rename = "managedFields")]
        managed_fields: &'a RawValue,
    }
    let Ok(object) = serde_json::from_slice::<Object<'_>>(json) else {
        return json.into();
    };
    let list = object.metadata.managed_fields.get();
    let Some(items) = list.strip_prefix('[').and_then(|it| it.strip_suffix(']')) else {
        return json.into();
    };
    let start = items.as_ptr().addr() - json.as_ptr().addr();
    let mut copy = json.to_vec();
    copy[start..start + items.len()].fill(b' ');
    copy.into()
}

fn with_path(error: &serde_json::Error, json: &[u8]) -> DecodeError {
    let lines_before = json
        .split_inclusive(|byte| *byte == b'\n')
        .take(error.line().saturating_sub(1));
    let position = lines_before.map(<[u8]>::len).sum::<usize>() + error.column();
    let address = json.as_ptr().addr() + position;
    // The parser reports a value just before it or just after it.
    let is_at_fault = |value: &RawValue| {
        let start = value.get().as_ptr().addr();
        (start..=start + value.get().len()).contains(&address)
    };

    let mut path = String::new();
    let mut value = json;
    // The parser goes no deeper either.
    for _ in 0..128 {
        let Some((step, part)) = parts(value).into_iter().find(|(_, it)| is_at_fault(it)) else {
            break;
        };
        path += &step;
        value = part.get().as_bytes();
    }
    match path.trim_start_matches('.') {
        "" => DecodeError::new(error.to_string()),
        path => DecodeError::new(format!("{path}: {error}")),
    }
}

/// The fields of an object or the items of a list, each with its step in a path.
fn parts(json: &[u8]) -> Vec<(String, &RawValue)> {
    if let Ok(fields) = serde_json::from_slice::<BTreeMap<String, &RawValue>>(json) {
        let step = |(name, value)| (format!(".{name}"), value);
        return fields.into_iter().map(step).collect();
    }
    let items: Vec<&RawValue> = serde_json::from_slice(json).unwrap_or_default();
    let step = |(index, value)| (format!("[{index}]"), value);
    items.into_iter().enumerate().map(step).collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_has_the_path_that_a_tracking_deserializer_finds() {
        let faults = [json!(7), json!(1.5e30), json!([]), json!({"a": 1})];
        let pods = faults.iter().flat_map(|fault| {
            let containers = json!([{"name": "a"}, {"name": "b", "image": fault}]);
            [
                json!({"spec": {"containers": containers, "nodeName": "é"}}),
                json!({"metadata": {"labels": {"a": "b", "c": fault}}}),
                json!({"spec": {"containers": [{"args": [fault, "b"]}]}}),
            ]
        });
        for pod in pods.chain([json!({"spec": {"priority": "high"}}), json!(3)]) {
            for text in [format!("{pod}"), format!("{pod:#}")] {
                let mut parser = serde_json::Deserializer::from_str(&text);
                let tracked = serde_path_to_error::deserialize::<_, Pod>(&mut parser).unwrap_err();
                let ours = from_json::<Pod>(text.as_bytes()).unwrap_err();
                assert_eq!(ours, DecodeError::new(tracked.to_string()), "{text}");
                assert_eq!(lean_from_json::<Pod>(text.as_bytes()), Err(ours));
            }
        }
    }

    #[test]
    fn only_the_objects_own_managed_fields_are_left_out() {
        let metadata = json!({"managedFields": [{"manager": "é"}], "name": "a"});
        let mut object = json!({"metadata": metadata, "spec": {"metadata": metadata}});
        let lean = lean_from_json(object.to_string().as_bytes());
        object["metadata"]["managedFields"] = json!([]);
        assert_eq!(lean, Ok(object));
    }
}
