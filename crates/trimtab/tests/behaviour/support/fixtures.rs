//! The smallest useful objects. Vary them with [`Object::with`]. Each has the label `app: NAME` and
//! the image `app:1`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::Object;

pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn template(app: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": "app", "image": "app:1"}]},
    })
}

pub fn pod(name: &str, app: &str) -> Value {
    object("v1", "Pod", name).with(template(app))
}

/// Any kind of `apps/v1` that has a selector and a template.
pub fn workload(kind: &str, name: &str) -> Value {
    object("apps/v1", kind, name).with(json!({
        "metadata": {"labels": {"app": name}},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template(name)},
    }))
}

pub fn deployment(name: &str, replicas: i64) -> Value {
    workload("Deployment", name).with(json!({"spec": {"replicas": replicas}}))
}

pub fn replica_set(name: &str, replicas: i64) -> Value {
    workload("ReplicaSet", name).with(json!({"spec": {"replicas": replicas}}))
}

/// A path inside the folder of Kubernetes' own examples, for a test that is `#[ignore]`d and named
/// `shared_*`.
pub fn shared_file(path: &str) -> PathBuf {
    PathBuf::from(
        std::env::var_os("TRIMTAB_SHARED").expect("TRIMTAB_SHARED names the shared folder"),
    )
    .join(path)
}

/// It selects `app: NAME`, and sends port 80 to 8080.
pub fn service(name: &str) -> Value {
    let ports = json!([{"name": "http", "port": 80, "targetPort": 8080}]);
    object("v1", "Service", name).with(json!({"spec": {"selector": {"app": name}, "ports": ports}}))
}

/// The CRD of the namespaced kind `Widget` in `GROUP/v1`. It takes any fields, and has a scale.
pub fn widget_definition(group: &str) -> Value {
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("widgets.{group}"),
    )
    .with(json!(
        {"spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true,
                }},
                "subresources": {"scale": {
                    "specReplicasPath": ".spec.replicas",
                    "statusReplicasPath": ".status.replicas",
                }},
            }],
        }}
    ))
}

pub fn stateful_set(name: &str, replicas: i64) -> Value {
    workload("StatefulSet", name)
        .with(json!({"spec": {"replicas": replicas, "serviceName": "peers"}}))
}

pub fn daemon_set(name: &str) -> Value {
    workload("DaemonSet", name)
}

pub fn job(name: &str) -> Value {
    let template = template(name).with(json!({"spec": {"restartPolicy": "Never"}}));
    object("batch/v1", "Job", name).with(json!({"spec": {"template": template}}))
}

pub fn cron_job(name: &str, schedule: &str) -> Value {
    let spec = json!({"schedule": schedule, "jobTemplate": {"spec": job(name)["spec"]}});
    object("batch/v1", "CronJob", name).with(json!({"spec": spec}))
}

/// The second in which an object was created.
pub fn born(object: &Value) -> i64 {
    object
        .text("/metadata/creationTimestamp")
        .parse::<jiff::Timestamp>()
        .expect("a creation time")
        .as_second()
}

/// The time this many seconds back.
pub fn ago(seconds: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() - seconds)
        .expect("a time near the present")
}
