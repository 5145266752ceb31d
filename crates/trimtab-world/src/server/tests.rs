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

#[test]
fn each_page_shows_the_version_of_the_first() {
    let server = Server::new();
    for name in ["a", "c", "e", "g", "i"] {
        server.create(MAPS, &named(name, Value::Null)).unwrap();
    }
    let before = server.list(MAPS).unwrap();
    let mut page = server.get(&format!("{MAPS}?limit=2")).unwrap();
    for name in ["b", "d", "z"] {
        server.create(MAPS, &named(name, Value::Null)).unwrap();
    }
    for name in ["a", "e", "i"] {
        server
            .delete(&format!("{MAPS}/{name}"), &json!({}))
            .unwrap();
    }
    server.create(MAPS, &named("e", Value::Null)).unwrap();
    let change = json!({"data": {"key": "value"}});
    server.patch(&format!("{MAPS}/g"), &change).unwrap();

    let mut listed = Vec::new();
    loop {
        listed.extend(page["items"].as_array().unwrap().clone());
        let Some(token) = page["metadata"]["continue"].as_str() else {
            break;
        };
        assert_eq!(page["metadata"]["remainingItemCount"], 5 - listed.len());
        let next = format!("{MAPS}?limit=2&continue={token}");
        page = server.get(&next).unwrap();
    }
    assert_eq!(listed, before);
}

#[test]
fn an_object_loaded_as_protobuf_answers_as_one_loaded_as_json() {
    use trimtab_api::{Kind, schema::Message};

    const POD: Kind = Kind::namespaced("v1", "Pod", "pods");
    const PODS: &str = "/api/v1/namespaces/default/pods";
    const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
    let pod = json!({
        "metadata": {"namespace": "default", "name": "web", "labels": {"app": "web"}},
        "spec": {"nodeName": "n", "containers": [{"name": "app", "image": "nginx"}]},
        "status": {"phase": "Running"},
    });
    let servers = [Server::new(), Server::new()];
    let stored = servers[0].load(&POD, pod).unwrap();
    let encoded = Message::of("v1", "Pod").unwrap().encode(&stored);
    servers[1].load_protobuf(&POD, encoded).unwrap();
    assert!(servers[1].load_protobuf(&POD, vec![0xff]).is_err());

    let metadata = format!("{PROTOBUF};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
    for accept in [PROTOBUF, &metadata, JSON] {
        for rest in [
            "/web",
            "?labelSelector=app=web",
            "?labelSelector=app=db",
            "?fieldSelector=spec.nodeName=n,status.phase=Running,metadata.name=web",
            "?fieldSelector=spec.nodeName=m",
        ] {
            let request = http::Request::get(format!("{PODS}{rest}")).header("accept", accept);
            let request = request.body(Default::default()).unwrap();
            let [first, second] = servers.each_ref().map(|it| it.handle(&request).into_body());
            assert_eq!(first, second, "{rest} as {accept}");
        }
    }
    let change = json!({"metadata": {"labels": {"app": "db"}}});
    let [first, second] = servers.map(|it| it.patch(&format!("{PODS}/web"), &change).unwrap());
    assert_eq!(first, second);
}
