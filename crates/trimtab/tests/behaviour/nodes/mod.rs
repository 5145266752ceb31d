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

/// Waits until the node has exactly these taints, each as `key:effect` without the prefix of the
/// key.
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
#[ignore = "slow: starts a control plane"]
fn slow_new_nodes_get_their_pod_ranges_and_their_ttl() {
    let t = Test::own_cluster().nodes(0).start();
    ipam::each_node_gets_ranges_that_no_other_node_and_no_service_has(&t);
    t.manager().kill();
    for node in &t.list("nodes") {
        t.delete(&node.target());
    }
    ttl::kubelets_may_cache_longer_in_a_larger_cluster(&t);
}

#[test]
fn every_node_is_registered_and_gets_its_legacy_labels_a_ttl_and_a_pod_range() {
    let t = Test::new();
    let mut ranges = std::collections::HashSet::new();
    for name in t.nodes().names() {
        let target = format!("node/{name}");
        t.wait_event(&target, "RegisteredNode", "in Controller");
        let labels = json!({"beta.kubernetes.io/os": "linux"});
        let annotations = json!({"node.alpha.kubernetes.io/ttl": "0"});
        t.wait_for(
            &target,
            json!({"metadata": {"labels": labels, "annotations": annotations}}),
        );
        let node = t.wait(&target, "has a range", |node| {
            node.text("/spec/podCIDR").starts_with("10.244.")
        });
        ranges.insert(node.text("/spec/podCIDR").to_owned());
    }
    assert_eq!(ranges.len(), 3, "{ranges:?}");
}
