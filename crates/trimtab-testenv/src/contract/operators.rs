//! Stories about what operators use: schemas, the newer Events, and the children that they make.

use serde_json::{Value, json};

use super::{
    samples::{self, SERVICES, job_spec, workload},
    side::{MERGE, Side, named, with},
};

const DATABASES: &str = "/apis/example.com/v1/namespaces/NS/databases";

fn database(name: &str, spec: Value) -> Value {
    let content = json!({"apiVersion": "example.com/v1", "kind": "Database", "spec": spec});
    with(named(name), content)
}

fn database_schema() -> Value {
    let text = json!({"type": "string"});
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let keyed = |key: &str, other: &str| {
        json!({
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": [key],
            "items": with(object(json!({key: text, other: text})), json!({"required": [key]})),
        })
    };
    let one_source = json!({"oneOf": [{"required": ["url"]}, {"required": ["path"]}]});
    let spec = object(json!({
        "engine": {"type": "string", "enum": ["a", "b"]},
        "size": {"type": "integer", "minimum": 1, "maximum": 9, "default": 3},
        "note": {"type": "string", "nullable": true, "maxLength": 3},
        "plain": text,
        "port": {"x-kubernetes-int-or-string": true},
        "args": {"type": "array", "items": text, "maxItems": 2},
        "users": keyed("name", "role"),
        "labels": {"type": "object", "additionalProperties": text},
        "extra": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "source": with(object(json!({"url": text, "path": text})), one_source),
    }));
    object(json!({
        "spec": with(spec, json!({"required": ["engine"]})),
        "status": object(json!({"phase": text, "conditions": keyed("type", "status")})),
    }))
}

pub async fn schemas(side: &mut Side) {
    side.compare_managed_fields();
    let definition = samples::definition("Database", database_schema(), json!({"status": {}}));
    let plain = database("a", json!({"engine": "a"}));
    side.define(&definition, DATABASES, &plain).await;

    for spec in [
        json!({"engine": null}),
        json!({"engine": "c"}),
        json!({"size": 0}),
        json!({"size": 10}),
        json!({"size": "1"}),
        json!({"size": 1.5}),
        json!({"note": "long"}),
        json!({"port": true}),
        json!({"args": ["a", "b", "c"]}),
        json!({"args": [1]}),
        json!({"users": [{"name": "a"}, {"name": "a"}]}),
        json!({"labels": {"a": 1}}),
        json!({"source": {"url": "a", "path": "b"}}),
    ] {
        side.post(DATABASES, &with(plain.clone(), json!({"spec": spec})))
            .await;
    }
    let spec = json!({
        "engine": "a",
        "note": null,
        "plain": null,
        "unknown": 1,
        "users": [{"name": "a", "unknown": 1}],
        "extra": {"any": {"thing": [1]}},
        "source": {"url": "a"},
    });
    let mut untidy = plain.clone();
    untidy["spec"] = spec;
    side.post(&format!("{DATABASES}?fieldValidation=Strict"), &untidy)
        .await;
    side.post(DATABASES, &untidy).await;
    let path = format!("{DATABASES}/a");
    for spec in [
        json!({"unknown": 2}),
        json!({"size": 0}),
        json!({"size": 4}),
    ] {
        side.patch(&path, MERGE, &json!({"spec": spec})).await;
    }
    for status in [json!({"phase": 1}), json!({"phase": "Up", "unknown": 1})] {
        side.patch(&format!("{path}/status"), MERGE, &json!({"status": status}))
            .await;
    }
    applies(side).await;
}

async fn applies(side: &mut Side) {
    let path = format!("{DATABASES}/b");
    let first = json!({
        "engine": "a",
        "args": ["a"],
        "users": [{"name": "a", "role": "a"}],
        "labels": {"a": "a"},
        "extra": {"a": {"b": 1}},
    });
    for (manager, spec) in [
        ("one", first),
        (
            "two",
            json!({"users": [{"name": "b"}], "labels": {"b": "b"}, "size": 5}),
        ),
        (
            "two",
            json!({"args": ["b"], "users": [{"name": "a", "role": "b"}]}),
        ),
        ("two", json!({"unknown": 1})),
        ("one", json!({"engine": "a"})),
        ("two", json!({})),
    ] {
        side.apply(&path, manager, &database("b", spec)).await;
    }
    let condition = |kind: &str| json!([{"type": kind, "status": "True"}]);
    for (manager, status) in [
        (
            "one",
            json!({"phase": "Up", "conditions": condition("Ready")}),
        ),
        (
            "one",
            json!({"phase": "Up", "conditions": condition("Ready")}),
        ),
        ("two", json!({"conditions": condition("Saved")})),
        ("two", json!({"phase": "Down"})),
        ("one", json!({"phase": "Up"})),
    ] {
        let ignored = json!({"metadata": {"labels": {manager: "b"}}, "status": status});
        let applied = with(database("b", json!({"engine": "b"})), ignored);
        side.apply(&format!("{path}/status"), manager, &applied)
            .await;
    }
}

pub async fn events(side: &mut Side) {
    let events = "/apis/events.k8s.io/v1/namespaces/NS/events";
    let event = json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": "a"},
        "eventTime": "2030-01-01T00:00:00.250000Z",
        "reportingController": "example.com/operator",
        "reportingInstance": "operator-1",
        "action": "Scale",
        "reason": "Scaled",
        "note": "to 2",
        "type": "Normal",
        "regarding": {"kind": "Pod", "name": "a", "namespace": side.namespace},
    });
    for wrong in [
        json!({"action": null}),
        json!({"type": "Other"}),
        json!({"note": "a".repeat(1025)}),
    ] {
        side.post(events, &with(event.clone(), wrong)).await;
    }
    side.post(events, &event).await;
    let series = json!({"series": {"count": 2, "lastObservedTime": "2030-01-01T00:00:01.000000Z"}});
    side.patch(&format!("{events}/a"), MERGE, &series).await;
    side.get(&format!("{events}?fieldSelector=regarding.name=a"))
        .await;
    side.get("/api/v1/namespaces/NS/events/a").await;
}

pub async fn services(side: &mut Side) {
    let path = format!("{SERVICES}/a");
    let spec = json!({"type": "NodePort", "selector": {"a": "b"}, "ports": [{"port": 80}]});
    let service = with(named("a"), json!({"spec": spec}));
    side.post(SERVICES, &service).await;
    side.put(&path, &service).await;
    for spec in [
        json!({"clusterIP": "None"}),
        json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"}),
        json!({"type": "ClusterIP"}),
        json!({"type": "ExternalName", "externalName": "example.com"}),
        json!({"type": "NodePort", "externalName": null}),
    ] {
        side.patch(&path, MERGE, &json!({"spec": spec})).await;
    }
}

pub async fn immutable_fields(side: &mut Side) {
    let role = json!({"roleRef": {"kind": "Role", "name": "a"}});
    let image = json!({"spec": {"containers": [{"name": "app", "image": "nginx:2"}]}});
    let cases = [
        (
            "/apis/apps/v1",
            "statefulsets",
            workload("a"),
            json!({"spec": {"serviceName": "b"}}),
        ),
        (
            "/apis/batch/v1",
            "jobs",
            json!({"spec": job_spec()}),
            json!({"spec": {"template": image}}),
        ),
        (
            "/api/v1",
            "configmaps",
            json!({"immutable": true}),
            json!({"data": {"a": "b"}}),
        ),
        (
            "/api/v1",
            "secrets",
            json!({}),
            json!({"type": "example.com/other"}),
        ),
        (
            "/apis/rbac.authorization.k8s.io/v1",
            "rolebindings",
            role,
            json!({"roleRef": {"name": "b"}}),
        ),
    ];
    for (root, plural, object, change) in cases {
        let collection = format!("{root}/namespaces/NS/{plural}");
        side.post(&collection, &with(object, named("a"))).await;
        side.patch(&format!("{collection}/a"), MERGE, &change).await;
    }
}
