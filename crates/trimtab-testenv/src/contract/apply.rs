//! Stories about the server-side apply and the owners of fields.

use serde_json::{Value, json};

use super::{
    samples::{DEPLOYMENTS, MAPS, SERVICES, workload},
    side::{APPLY, MERGE, Side, named, with},
};

fn typed(api_version: &str, kind: &str, name: &str, content: Value) -> Value {
    let head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    with(head, content)
}

pub async fn owners(side: &mut Side) {
    side.compare_managed_fields();
    let path = format!("{MAPS}/a");
    let map = |data: Value| typed("v1", "ConfigMap", "a", json!({"data": data}));
    side.apply(&path, "one&dryRun=All", &map(json!({"a": "0"})))
        .await;
    for (manager, data) in [
        ("one", json!({"a": "1", "b": "1", "c": "1"})),
        // Nothing changes, so the version stays.
        ("one", json!({"a": "1", "b": "1", "c": "1"})),
        ("two", json!({"a": "2"})),
        ("two", json!({"a": "2", "b": "2"})),
        // An equal value is shared, and stays when one of its owners drops it.
        ("two", json!({"a": "1", "d": "2"})),
        ("one", json!({"b": "1"})),
        ("two&force=true", json!({"b": "2"})),
        ("one", json!({"e": "1"})),
    ] {
        side.apply(&path, manager, &map(data)).await;
    }
    let edit = json!({"data": {"e": "edited"}, "metadata": {"labels": {"a": "b"}}});
    side.patch(&path, MERGE, &edit).await;
    side.apply(&path, "three", &map(json!({"b": "3", "e": "3"})))
        .await;
    side.apply(&path, "two", &map(Value::Null)).await;

    // Once the owners are erased, the next apply finds all fields with a stand-in.
    let erase = json!({"metadata": {"managedFields": [{}]}});
    side.patch(&path, MERGE, &erase).await;
    side.patch(&path, MERGE, &json!({"data": {"f": "untracked"}}))
        .await;
    side.apply(&path, "one", &map(json!({"f": "1"}))).await;
    side.apply(&path, "one&force=true", &map(json!({"f": "1"})))
        .await;

    let secret = typed("v1", "Secret", "a", json!({"stringData": {"a": "b"}}));
    for _ in 0..2 {
        side.apply("/api/v1/namespaces/NS/secrets/a", "one", &secret)
            .await;
    }
}

pub async fn lists(side: &mut Side) {
    side.compare_managed_fields();
    let path = format!("{DEPLOYMENTS}/web");
    let containers = |list: Value| json!({"spec": {"template": {"spec": {"containers": list}}}});
    let part = |content| typed("apps/v1", "Deployment", "web", content);
    let whole = |list| with(part(workload("web")), containers(list));
    let app = json!({
        "name": "app",
        "image": "nginx:1",
        "args": ["a"],
        "ports": [{"containerPort": 80}, {"containerPort": 80, "protocol": "UDP"}],
        "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}],
        "resources": {"limits": {"memory": "1024Mi"}},
    });
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "a"});
    let extras = json!({
        "metadata": {"finalizers": ["a.io/a"], "ownerReferences": [owner]},
        "spec": {"replicas": 2, "strategy": {"rollingUpdate": {"maxSurge": 1}}},
    });
    let first = with(whole(json!([app])), extras);
    let sidecar = json!([
        {"name": "side", "image": "envoy"},
        {"name": "app", "env": [{"name": "C", "value": "2"}]},
    ]);
    let reordered = json!({"env": [{"name": "B", "value": "1"}, {"name": "A", "value": "1"}]});
    let finalizer = json!({"metadata": {"finalizers": ["a.io/b"]}});
    for (manager, applied) in [
        ("one", first.clone()),
        ("one", first.clone()),
        ("two", with(part(containers(sidecar)), finalizer)),
        (
            "three",
            part(containers(json!([{"name": "app", "args": ["a", "b"]}]))),
        ),
        (
            "one",
            with(first.clone(), containers(json!([with(app, reordered)]))),
        ),
        ("one", whole(json!([{"name": "app", "image": "nginx:2"}]))),
        ("two", part(json!({}))),
        ("one", first.clone()),
    ] {
        side.apply(&path, manager, &applied).await;
    }
    let scale = json!({"spec": {"replicas": 5}});
    side.patch(&format!("{path}/scale"), MERGE, &scale).await;
    side.apply(&path, "one", &first).await;
    let status = json!({"spec": {"replicas": 9}, "status": {"replicas": 1}});
    side.apply(&format!("{path}/status"), "one", &part(status))
        .await;
    side.apply(&format!("{path}/status"), "one", &part(json!({})))
        .await;

    let service = |spec| typed("v1", "Service", "web", json!({"spec": spec}));
    let made = service(json!({"selector": {"a": "b"}, "ports": [{"name": "a", "port": 80}]}));
    side.post(SERVICES, &made).await;
    let ours = service(json!({"selector": {"c": "d"}, "ports": [{"name": "b", "port": 81}]}));
    for manager in ["one", "one&force=true"] {
        side.apply(&format!("{SERVICES}/web"), manager, &ours).await;
    }
}

pub async fn refusals(side: &mut Side) {
    let path = format!("{MAPS}/a");
    let map = |content| typed("v1", "ConfigMap", "a", content);
    side.patch(&path, APPLY, &map(json!({}))).await;
    for wrong in [
        named("a"),
        map(json!({"metadata": {"name": "other"}})),
        map(json!({"metadata": {"name": null}})),
        map(json!({"metadata": {"uid": "00000000-0000-0000-0000-000000000001"}})),
        map(json!({"metadata": {"managedFields": [{"manager": "a"}]}})),
        map(json!({"metadata": {"finalizers": ["a.io/a", "a.io/a"]}})),
        map(json!({"dtaa": {}})),
    ] {
        side.apply(&path, "one", &wrong).await;
    }
    let old = side.apply(&path, "one", &map(json!({}))).await;
    side.apply(&path, "one", &map(json!({"data": {"a": "b"}})))
        .await;
    let stale = json!({"metadata": {"resourceVersion": old["metadata"]["resourceVersion"]}});
    side.apply(&path, "one", &map(stale)).await;
    let status = typed("apps/v1", "Deployment", "none", json!({"status": {}}));
    side.apply(&format!("{DEPLOYMENTS}/none/status"), "one", &status)
        .await;

    let misspelt = map(json!({"dtaa": {}}));
    let strict = "?fieldValidation=Strict";
    side.post(&format!("{MAPS}{strict}"), &misspelt).await;
    side.put(&format!("{path}{strict}"), &misspelt).await;
    side.patch(&format!("{path}{strict}"), MERGE, &misspelt)
        .await;
    side.patch(&format!("{path}{strict}"), MERGE, &map(json!({})))
        .await;
}
