//! The smallest useful objects. Each has the label `app: NAME` and the image `app:1`.

use serde_json::{Value, json};

pub const CRON_JOBS: &str = "cronjobs.batch";
pub const DAEMON_SETS: &str = "daemonsets.apps";
pub const DEPLOYMENTS: &str = "deployments.apps";
pub const JOBS: &str = "jobs.batch";
pub const REPLICA_SETS: &str = "replicasets.apps";
pub const STATEFUL_SETS: &str = "statefulsets.apps";

pub fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

pub fn template(app: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": "app", "image": "app:1"}]},
    })
}

pub fn pod_on(name: &str, node: &str) -> Value {
    let mut pod = template(name);
    pod["metadata"]["name"] = name.into();
    pod["spec"]["nodeName"] = node.into();
    pod
}

/// Any kind of `apps/v1`. `spec` gets a selector and a template.
pub fn workload(name: &str, mut spec: Value) -> Value {
    spec["selector"] = json!({"matchLabels": {"app": name}});
    spec["template"] = template(name);
    json!({"metadata": {"name": name}, "spec": spec})
}

pub fn replication_controller(name: &str, replicas: i64) -> Value {
    let mut controller = workload(name, json!({"replicas": replicas}));
    controller["spec"]["selector"] = json!({"app": name});
    controller
}

/// `spec` gets a template.
pub fn job(name: &str, mut spec: Value) -> Value {
    spec["template"] = template(name);
    spec["template"]["spec"]["restartPolicy"] = "Never".into();
    json!({"metadata": {"name": name}, "spec": spec})
}

/// A merge patch that changes something, and nothing that a controller reads.
pub fn touch(round: usize) -> Value {
    json!({"metadata": {"annotations": {"round": round.to_string()}}})
}
