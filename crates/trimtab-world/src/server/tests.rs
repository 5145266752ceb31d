//! What the contract test cannot show, since a real server would answer otherwise.

use http::Method;
use serde_json::{Value, json};

use super::{JSON, Server};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn named(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": spec})
}

#[test]
fn what_is_not_modelled_is_refused_by_name() {
    let server = Server::new();
    let map = format!("{MAPS}/a");
    server.create(MAPS, &named("a", Value::Null)).unwrap();
    let make = |plural: &str, spec| {
        server.create(
            &format!("/api/v1/namespaces/default/{plural}"),
            &named("a", spec),
        )
    };
    let strategic = "application/strategic-merge-patch+json";
    let version = server.version();

    for (result, name) in [
        (
            server.get("/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas"),
            "flowschemas",
        ),
        (server.get("/openapi/v3"), "/openapi/v3"),
        (
            server.get("/api/v1/namespaces/default/pods/a/log"),
            "pods/log",
        ),
        (
            server.get("/api/v1/pods?sendInitialEvents=true"),
            "sendInitialEvents",
        ),
        (
            server.get("/api/v1/pods?fieldSelector=status.podIP=1"),
            "status.podIP",
        ),
        (make("limitranges", json!({})), "limitranges"),
        (make("services", json!({"ipFamilies": ["IPv6"]})), "IPv6"),
        (
            make("resourcequotas", json!({"scopes": ["BestEffort"]})),
            "scopes",
        ),
        (
            make("resourcequotas", json!({"hard": {"hugepages-2Mi": 1}})),
            "hugepages-2Mi",
        ),
        (
            server.send(Method::PATCH, &map, strategic, &json!({"$retainKeys": []})),
            "$retainKeys",
        ),
    ] {
        let error = result.unwrap_err();
        assert_eq!(error.reason(), "NotModelled", "{error}");
        assert!(
            error.to_string().contains(name),
            "{error} does not name {name}"
        );
    }
    assert_eq!(server.version(), version, "a refusal stores nothing");
}

#[test]
fn a_malformed_body_is_refused_and_changes_nothing() {
    let server = Server::new();
    let map = format!("{MAPS}/a");
    server.create(MAPS, &named("a", Value::Null)).unwrap();
    let version = server.version();
    for body in [
        json!([]),
        json!("text"),
        json!({"metadata": 1}),
        json!({"metadata": {"name": "a", "labels": ["a"]}}),
        json!({"metadata": {"name": "a", "creationTimestamp": "yesterday"}}),
        json!({"metadata": {"name": "a"}, "binaryData": {"a": "not base64"}}),
        json!({"metadata": {"name": "a"}, "data": {"a": "a".repeat(4 << 20)}}),
    ] {
        for result in [
            server.create(MAPS, &body),
            server.send(Method::PUT, &map, JSON, &body),
            server.patch(&map, &body),
        ] {
            assert!(matches!(result.unwrap_err().code(), 400 | 413));
        }
    }
    assert_eq!(server.version(), version);
}

#[test]
fn a_restore_takes_the_objects_and_the_version_back() {
    let server = Server::new();
    let kept = server.create(MAPS, &named("kept", Value::Null)).unwrap();
    let snapshot = server.snapshot();
    let version = server.version();
    server.delete(&format!("{MAPS}/kept"), &json!({})).unwrap();
    server.create(MAPS, &named("undone", Value::Null)).unwrap();

    server.restore(&snapshot);

    assert_eq!(server.version(), version);
    assert_eq!(server.get(&format!("{MAPS}/kept")).unwrap(), kept);
    assert_eq!(server.list(MAPS).unwrap().len(), 1);
    let earlier = format!(
        "{MAPS}?resourceVersion={}&resourceVersionMatch=Exact",
        version - 1
    );
    assert_eq!(server.get(&earlier).unwrap_err().code(), 410);
}
