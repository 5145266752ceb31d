//! What the soak's users ask for.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use trimtab_testenv::{PodInfo, PodState};

/// The label that ties a pod to the workload that a user made.
pub const APP: &str = "app";

pub fn collection(resource: &str) -> String {
    let group = match resource {
        "nodes" | "persistentvolumes" => return format!("/api/v1/{resource}"),
        "deployments" | "replicasets" | "statefulsets" | "daemonsets" | "controllerrevisions" => {
            "apis/apps/v1"
        }
        "jobs" | "cronjobs" => "apis/batch/v1",
        _ => "api/v1",
    };
    format!("/{group}/namespaces/default/{resource}")
}

/// The image `broken` never turns ready, and one in eight pods of Jobs fails.
pub fn pod_state(pod: &PodInfo) -> PodState {
    let mut hasher = DefaultHasher::new();
    pod.name().hash(&mut hasher);
    match pod.image() {
        "broken" => PodState::Unready,
        "task" => PodState::Exited(hasher.finish().is_multiple_of(8).into()),
        _ => PodState::Ready,
    }
}

pub fn pod_spec(image: &str) -> Value {
    json!({"containers": [{"name": "app", "image": image}]})
}

/// Each kind of workload that keeps pods running, in each strategy: its resource, and what its spec
/// has of its own.
pub fn shapes() -> Vec<(&'static str, Value)> {
    let rolling = |surge: u32, unavailable: u32| {
        json!({
            "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable},
        })
    };
    let claim = json!({"metadata": {"name": "data"}, "spec": {
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
    }});
    let retention = json!({"whenDeleted": "Delete", "whenScaled": "Retain"});
    vec![
        ("deployments", json!({"strategy": rolling(1, 0)})),
        ("deployments", json!({"strategy": rolling(0, 1)})),
        (
            "deployments",
            json!({"strategy": rolling(2, 1), "minReadySeconds": 2}),
        ),
        ("deployments", json!({"strategy": {"type": "Recreate"}})),
        ("replicasets", json!({})),
        ("replicationcontrollers", json!({})),
        (
            "statefulsets",
            json!({
                "volumeClaimTemplates": [claim],
                "persistentVolumeClaimRetentionPolicy": retention,
            }),
        ),
        ("statefulsets", json!({"podManagementPolicy": "Parallel"})),
        ("daemonsets", json!({"updateStrategy": rolling(0, 1)})),
        ("daemonsets", json!({"updateStrategy": rolling(1, 0)})),
    ]
}

pub fn workload(resource: &str, name: &str, mut spec: Value) -> Value {
    let labels = json!({APP: name});
    spec["template"] = json!({"metadata": {"labels": labels}, "spec": pod_spec("app:0")});
    spec["selector"] = if resource == "replicationcontrollers" {
        labels
    } else {
        json!({"matchLabels": labels})
    };
    if resource != "daemonsets" {
        spec["replicas"] = 3.into();
    }
    if !resource.starts_with("replica") {
        spec["revisionHistoryLimit"] = 2.into();
    }
    json!({"metadata": {"name": name}, "spec": spec})
}

/// It must live exactly as long as the workload that owns it.
pub fn service(owner: &Value) -> Value {
    let name = &owner["metadata"]["name"];
    let uid = &owner["metadata"]["uid"];
    let owner =
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid});
    json!({
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {"selector": {APP: name}, "ports": [{"port": 80}]},
    })
}

fn job_spec(completions: u32) -> Value {
    let mut pod = pod_spec("task");
    pod["restartPolicy"] = "Never".into();
    json!({
        "completions": completions,
        "parallelism": 2,
        "backoffLimit": 20,
        "template": {"spec": pod},
    })
}

pub fn job(name: &str, indexed: bool) -> Value {
    let mut spec = job_spec(4);
    spec["ttlSecondsAfterFinished"] = 5.into();
    spec["completionMode"] = if indexed { "Indexed" } else { "NonIndexed" }.into();
    json!({"metadata": {"name": name}, "spec": spec})
}

/// By name and concurrency policy.
pub const CRON_JOBS: [(&str, &str); 2] = [("allow", "Allow"), ("forbid", "Forbid")];

/// It keeps no finished Job, so that no taken name stands in the way of a second run.
pub fn cron_job(name: &str, policy: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {
        "schedule": "* * * * *", "concurrencyPolicy": policy, "successfulJobsHistoryLimit": 0,
        "jobTemplate": {"spec": job_spec(1)},
    }})
}

pub fn volume(name: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "hostPath": {"path": format!("/{name}")},
        },
    })
}

/// A node that takes a pod range and no pod.
pub fn spare_node(name: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {"taints": [{"key": "spare", "effect": "NoSchedule"}]},
    })
}
