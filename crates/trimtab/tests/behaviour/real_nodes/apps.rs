//! Pods that really run, on BusyBox.
//!
//! A test holds a pod back with a gate: a file in a folder that all nodes share. The app serves
//! that folder, and its readiness probe asks for the gate's file.

use crate::support::*;

/// The gate that is open from the start.
pub const OPEN: &str = "open";

/// It goes on serving for two seconds after SIGTERM.
const SERVER: &str = "trap 'sleep 2; exit 0' TERM; httpd -p 8080 -h /gates; sleep inf & wait";
const SIDECAR: &str = "trap 'exit 0' TERM; sleep inf & wait";

/// Every release has the same content.
pub fn image(release: u8) -> String {
    format!("localhost/busybox:{release}")
}

pub fn container(name: &str, script: &str) -> Value {
    json!({
        "name": name,
        "image": image(1),
        "args": ["sh", "-c", script],
        "volumeMounts": [{"name": "gates", "mountPath": "/gates", "readOnly": true}],
    })
}

/// A merge patch for a workload, whose pods then run only this container.
pub fn running(container: Value) -> Value {
    let gates = json!({"name": "gates", "hostPath": {"path": "/usr/local/gates"}});
    pod_spec(json!({"containers": [container], "volumes": [gates]}))
}

/// A merge patch for the spec of a workload's pods.
pub fn pod_spec(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

fn server(release: u8, gate: &str) -> Value {
    container("app", SERVER).with(json!({
        "image": image(release),
        "readinessProbe": {
            "httpGet": {"port": 8080, "path": format!("/{gate}")},
            "periodSeconds": 1,
            "timeoutSeconds": 10,
        },
        "livenessProbe": {"tcpSocket": {"port": 8080}, "timeoutSeconds": 10},
    }))
}

/// A merge patch for a workload, whose pods then turn ready once the gate is open.
pub fn serving(release: u8, gate: &str) -> Value {
    running(server(release, gate))
}

/// A merge patch for a workload, whose pods then exit at once, again and again.
pub fn crashing(release: u8) -> Value {
    running(server(release, OPEN).with(json!({"args": ["false"]})))
}

/// A merge patch that gives a workload's pods an init container and a sidecar.
pub fn with_helpers() -> Value {
    let sidecar = container("sidecar", SIDECAR).with(json!({"restartPolicy": "Always"}));
    pod_spec(json!({"initContainers": [container("init", "sleep 1"), sidecar]}))
}

pub fn is_serving(pod: &Value) -> bool {
    pod.is_ready() && !pod.is_terminating()
}

pub fn restarts(pod: &Value) -> i64 {
    pod.int("/status/containerStatuses/0/restartCount")
}

pub fn node_of(pod: &Value) -> &str {
    pod.text("/spec/nodeName")
}

/// Waits until the namespace has exactly this many pods, which all serve this release.
#[track_caller]
pub fn wait_release(t: &Test, release: u8, pods: usize) -> Vec<Value> {
    let what = format!("exactly {pods} serve release {release}");
    t.wait_list("pods", &what, |seen| {
        let is_done = |pod: &Value| is_serving(pod) && pod.image() == image(release);
        seen.len() == pods && seen.iter().all(is_done)
    })
}

/// The ids of the pods' containers, which a restart would change. Sorted.
pub fn container_ids(pods: &[Value]) -> Vec<String> {
    let mut ids = Vec::new();
    for pod in pods {
        let helpers = pod.items("/status/initContainerStatuses");
        for status in helpers.iter().chain(pod.items("/status/containerStatuses")) {
            ids.push(format!("{} {}", pod.name(), status.text("/containerID")));
        }
    }
    ids.sort();
    ids
}
