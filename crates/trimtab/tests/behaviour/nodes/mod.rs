mod eviction;
mod ipam;
mod lifecycle;
mod pod_gc;
mod ttl;

use crate::support::*;

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

fn pod_on(name: &str, node: &str) -> Value {
    pod(name, "web").with(json!({"spec": {"nodeName": node}}))
}

fn has_taint(node: &Value, key: &str, effect: &str) -> bool {
    node["spec"]["taints"].has(&json!([{"key": key, "effect": effect}]))
}

/// Reports a condition as a kubelet would.
fn report(t: &Test, node: &str, kind: &str, status: &str) {
    t.patch_strategic(
        &format!("node/{node}/status"),
        json!({"status": {"conditions": [{"type": kind, "status": status}]}}),
    );
}

/// Waits until the node has exactly these taints, each as `key:effect` without the prefix of the key.
#[track_caller]
fn wait_taints(t: &Test, node: &str, expected: &[&str]) -> Value {
    t.wait(
        &format!("node/{node}"),
        &format!("taints {expected:?}"),
        |node| {
            let short = |taint: &Value| {
                format!("{}:{}", taint.text("/key"), taint.text("/effect"))
                    .replace("node.kubernetes.io/", "")
            };
            let mut taints: Vec<_> = node.items("/spec/taints").iter().map(short).collect();
            taints.sort();
            taints == expected
        },
    )
}

#[test]
fn new_nodes_get_their_pod_ranges_and_their_ttl() {
    let t = Test::own_cluster().nodes(0).start();
    ipam::each_node_gets_ranges_that_no_other_node_and_no_service_has(&t);
    t.manager().kill();
    for node in t.list("nodes").iter() {
        t.delete(&node.target());
    }
    ttl::kubelets_may_cache_longer_in_a_larger_cluster(&t);
}
