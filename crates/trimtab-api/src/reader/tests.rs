use std::collections::BTreeMap;

use proptest::prelude::*;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::*;
use crate::{
    Blob, IntOrString, List, Shared, Str, Time,
    quantity::Quantity,
    schema::Message,
    wire::{put_bytes, put_varint},
};

fn message(kind: &str) -> &'static Message {
    let (api_version, kind) = kind.split_once(' ').expect("a version and a kind");
    Message::of(api_version, kind).expect("the schema has it")
}

fn from_protobuf<T: DeserializeOwned>(kind: &str, encoded: &[u8]) -> Result<T, Error> {
    Decoder::default().decode(&Node::protobuf(message(kind), encoded))
}

fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    let node = Node::json(json.as_bytes()).map_err(|error| error.to_string())?;
    let result = Decoder::default().decode(&node);
    result.map_err(|error| error.to_string())
}

/// Reads an object in both encodings, which must agree.
fn read<T: DeserializeOwned + PartialEq + std::fmt::Debug>(kind: &str, object: Value) -> T {
    let normal = message(kind).normalize(object, |_, _| {});
    let normal = normal.expect("the object is valid");
    let encoded = message(kind).encode(&normal);
    assert_eq!(from_protobuf(kind, &encoded).ok(), Some(normal.clone()));
    let read: T = from_protobuf(kind, &encoded).expect("the protobuf fits");
    assert_eq!(from_json(&normal.to_string()).as_ref(), Ok(&read));
    read
}

#[test]
fn zeros_that_protobuf_sends_and_json_omits_are_absent_from_both() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        paused: Option<bool>,
        min_ready_seconds: Option<i32>,
        replicas: Option<i32>,
    }
    let spec = json!({"paused": false, "minReadySeconds": 0, "replicas": 0});
    let expected = Spec {
        paused: None,
        min_ready_seconds: None,
        replicas: Some(0),
    };
    assert_eq!(read::<Spec>("apps/v1 DeploymentSpec", spec), expected);
}

#[test]
fn an_absent_or_null_field_is_zero_unless_it_has_a_default() {
    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Zeros {
        number: i32,
        flag: bool,
        text: String,
        list: Vec<i64>,
        map: BTreeMap<String, bool>,
        inner: Shared<Inner>,
        port: IntOrString,
        size: Quantity,
    }
    #[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
    struct Inner {
        number: u8,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Defaulted {
        #[serde(default = "one")]
        number: u8,
        inner: Inner,
    }
    fn one() -> u8 {
        1
    }

    for json in ["{}", r#"{"list": null, "inner": {"number": null}, "x": 1}"#] {
        assert_eq!(from_json(json), Ok(Zeros::default()));
        let read = from_json::<Defaulted>(json).unwrap();
        assert_eq!((read.number, read.inner.number), (1, 0));
    }
}

#[test]
fn inlined_structs_and_special_scalars_read_alike() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Probe {
        http_get: Get,
        period_seconds: i32,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Get {
        port: IntOrString,
    }
    for (port, expected) in [(json!(-1), (-1).into()), (json!("http"), "http".into())] {
        let probe = json!({"httpGet": {"port": port}, "periodSeconds": 5});
        assert_eq!(read::<Probe>("v1 Probe", probe).http_get.port, expected);
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Secret {
        data: BTreeMap<Str, Blob>,
    }
    let secret: Secret = read("v1 Secret", json!({"data": {"a": "/wA=", "empty": ""}}));
    assert_eq!(*secret.data["a"], [255, 0]);
    assert!(secret.data["empty"].is_empty());

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Lease {
        renew_time: Time,
        acquire_time: Option<Time>,
    }
    let time = "1969-12-31T23:59:59.000000Z";
    let lease: Lease = read(
        "coordination.k8s.io/v1 LeaseSpec",
        json!({"renewTime": time}),
    );
    assert_eq!((lease.renew_time.unix(), lease.acquire_time), (-1, None));
}

#[test]
fn enums_read_from_strings_and_from_objects_of_one_key() {
    #[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
    enum Source {
        Empty,
        Path {
            depth: u8,
        },
        #[serde(other)]
        Other,
    }
    let read: List<Source> = from_json(r#"["Empty", {"Path": {}}, "New", null]"#).unwrap();
    let path = Source::Path { depth: 0 };
    assert_eq!(*read, [Source::Empty, path, Source::Other, Source::Other]);
}

#[test]
fn a_second_occurrence_extends_a_message_and_replaces_a_scalar() {
    let kind = "v1 ServiceAccount";
    let first = json!({"metadata": {"name": "a", "finalizers": ["x"]}});
    let second = json!({"metadata": {"name": "b", "finalizers": ["y"]}});
    let encoded = [message(kind).encode(&first), message(kind).encode(&second)].concat();
    assert_eq!(
        from_protobuf::<Value>(kind, &encoded).unwrap(),
        json!({"metadata": {"name": "b", "finalizers": ["x", "y"]}})
    );
}

#[test]
fn odd_values_read_as_in_the_servers_json() {
    let mut last_second = Vec::new();
    put_varint(1, 253_402_300_799, &mut last_second);
    let mut taint = Vec::new();
    put_bytes(1, b"a\xe2\x82b", &mut taint);
    put_bytes(4, &last_second, &mut taint);
    put_bytes(99, b"of a later release", &mut taint);
    assert_eq!(
        from_protobuf::<Value>("v1 Taint", &taint).unwrap(),
        json!({"key": "a\u{fffd}\u{fffd}b", "timeAdded": "9999-12-31T23:59:59Z"})
    );
}

#[test]
fn an_error_has_the_path_and_not_the_value() {
    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "it never decodes")]
    struct Item {
        count: i32,
        time: Time,
    }
    for (json, error) in [
        (
            r#"{"a": [{"count": "secret"}]}"#,
            "a.0.count: expected i32, found a string",
        ),
        (
            r#"{"a": [{}]}"#,
            "a.0.time: it is absent, and its type has no zero",
        ),
        (r#"{"a": [[1]]}"#, "a.0: expected struct Item, found a list"),
    ] {
        let read = from_json::<BTreeMap<String, Vec<Item>>>(json);
        assert_eq!(read.unwrap_err(), error);
    }
}

#[test]
fn deep_nesting_is_refused_only_where_it_is_read() {
    #[derive(Deserialize)]
    struct Shallow {
        a: bool,
    }
    let deep = ["[".repeat(10_000), "]".repeat(10_000)].concat();
    let json = format!(r#"{{"a": true, "b": {deep}}}"#);
    assert!(from_json::<Shallow>(&json).unwrap().a);
    let error = from_json::<Value>(&json).unwrap_err();
    assert!(error.ends_with("it is nested too deeply"), "{error}");
}

proptest! {
    #[test]
    fn damaged_protobuf_is_an_error_or_an_object(at in any::<usize>(), byte in any::<u8>()) {
        let pod = json!({
            "metadata": {"labels": {"a": "b"}, "creationTimestamp": "2024-01-01T00:00:00Z"},
            "spec": {"overhead": {"cpu": "1"}, "volumes": [{"name": "v", "emptyDir": {}}]},
        });
        let mut encoded = message("v1 Pod").encode(&pod);
        let at = at % encoded.len();
        encoded[at] = byte;
        let read = from_protobuf::<Value>("v1 Pod", &encoded).ok();
        prop_assert!(read.is_none_or(|pod| pod.is_object()));
    }
}
