//! Guards the heap that a pod takes in a view.

#[path = "../../../../crates/trimtab-bench/src/pod_view.rs"]
mod pod_view;

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use trimtab_api::{Raw, schema::Message};
use trimtab_runtime::view::{Object, View};

use self::pod_view::PodView;

const PODS: usize = 500;
const REPLICAS: usize = 10;
const NODES: usize = 20;

fn container(name: &str, app: &str) -> Value {
    let from_field = json!({"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}});
    json!({
        "name": name,
        "image": format!("registry.example.com/{app}/{name}:1.0.0"),
        "imagePullPolicy": "IfNotPresent",
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": [{"name": "APP", "value": app}, {"name": "POD", "valueFrom": from_field}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "64Mi"}},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}, "periodSeconds": 5},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
    })
}

/// A running pod of a Deployment, with two containers.
fn pod(index: usize) -> Value {
    let app = format!("measured-{}", index / REPLICAS);
    let uid = |index: usize| format!("{index:08x}-0000-4000-8000-000000000000");
    let time = format!("2024-01-01T00:{:02}:{:02}Z", index / 60, index % 60);
    let address = format!("10.0.{}.{}", index / 250, index % 250 + 1);
    let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": time});
    let status = |name| {
        json!({
            "name": name,
            "ready": true,
            "restartCount": usize::from(index.is_multiple_of(7)),
            "containerID": format!("containerd://{index:064x}"),
            "state": {"running": {"startedAt": time}},
        })
    };
    let owner = json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": app,
        "uid": uid(PODS + index / REPLICAS),
        "controller": true,
    });
    json!({
        "metadata": {
            "name": format!("{app}-7d9f8c6b5-{index:05}"),
            "namespace": "measured",
            "uid": uid(index),
            "resourceVersion": (index + 1).to_string(),
            "creationTimestamp": time,
            "labels": {"app": app, "pod-template-hash": "7d9f8c6b5", "tier": "backend"},
            "annotations": {"prometheus.io/scrape": "true"},
            "ownerReferences": [owner],
        },
        "spec": {
            "nodeName": format!("measured-node-{}", index % NODES),
            "serviceAccountName": app,
            "containers": [container("app", &app), container("proxy", &app)],
            "volumes": [{"name": "config", "configMap": {"name": app}}],
        },
        "status": {
            "phase": "Running",
            "podIP": address,
            "podIPs": [{"ip": address}],
            "startTime": time,
            "conditions": (["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition)),
            "containerStatuses": [status("app"), status("proxy")],
        },
    })
}

/// With its metadata, and its share of what is interned. Allocations are counted by thread.
fn bytes_of_a_pod<'a, V: View>(pods: impl Iterator<Item = Raw<'a>> + Clone) -> i64 {
    let decode = |pod| Object::<V>::decode(pod).unwrap();
    // The first time also pays for what a view sets up once.
    pods.clone().take(1).map(decode).for_each(drop);
    let mut held = Vec::with_capacity(PODS);
    let counted = allocation_counter::measure(|| held.extend(pods.map(decode)));
    counted.bytes_current / held.len() as i64
}

#[test]
fn a_pod_in_a_view_by_name_takes_a_twentieth_of_the_heap() {
    let message = Message::of("v1", "Pod").unwrap();
    let normal = |index| message.normalize(pod(index), |_, _| {}).unwrap();
    let pods: Vec<_> = (0..PODS).map(normal).collect();
    let json: Vec<_> = pods.iter().map(Value::to_string).collect();
    let json = json.iter().map(|pod| Raw::Json(pod.as_bytes()));
    let protobuf: Vec<_> = pods.iter().map(|pod| message.encode(pod)).collect();
    let protobuf = protobuf.iter().map(|pod| Raw::Protobuf(pod));

    let whole = bytes_of_a_pod::<Pod>(json.clone());
    let by_name = bytes_of_a_pod::<PodView>(protobuf.clone());
    let from_json = bytes_of_a_pod::<PodView>(json);
    let built_in = bytes_of_a_pod::<trimtab_controllers::views::pod::Pod>(protobuf);

    let figures = format!(
        "bytes a pod: {whole} whole, {by_name} by name, {from_json} by name from JSON, \
         {built_in} in the built-in controllers' view"
    );
    eprintln!("{figures}");
    assert!(by_name.max(from_json) * 20 < whole, "{figures}");
}
