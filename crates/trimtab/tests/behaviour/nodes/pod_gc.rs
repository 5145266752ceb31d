use super::*;

/// One story, since upstream's periods of 20 and 40 s have no flag.
#[test]
#[ignore = "slow: starts a control plane"]
fn slow_pods_that_no_kubelet_will_remove_are_collected() {
    let t = Test::own_cluster().nodes(2).start();
    let held =
        |pod: Value| pod.with(json!({"metadata": {"finalizers": ["test.trimtab.dev/hold"]}}));
    t.script_shutdown(|_| Shutdown::Hold);
    for (name, node) in [
        ("old", "node-0"),
        ("young", "node-0"),
        ("evicted", "node-0"),
        ("leaving", "node-0"),
        ("stranded", "node-1"),
        ("staying", "node-1"),
    ] {
        t.create(pod_on(name, node));
    }
    t.wait_ready_pods(6);
    t.create(pod_on("orphan", "absent"));
    t.create(held(pod_on("held-orphan", "absent")));
    t.create(held(
        pod("unscheduled", "web").with(json!({"spec": {"schedulingGates": [{"name": "never"}]}})),
    ));
    for name in ["unscheduled", "leaving", "stranded"] {
        t.delete(&format!("pod/{name}"));
    }
    for name in ["old", "young", "evicted"] {
        t.set_pod(name, PodState::Exited(1));
    }
    t.patch(
        "pod/evicted/status",
        json!({"status": {"reason": "Evicted"}}),
    );
    report(&t, "node-1", "Ready", "False");
    for node in ["node/node-0", "node/node-1"] {
        t.patch(
            node,
            json!({"spec": {"taints": [{
                "key": "node.kubernetes.io/out-of-service",
                "effect": "NoExecute",
            }]}}),
        );
    }
    let pods = t.record("pods");

    t.start_manager(&["--controllers=podgc", "--terminated-pod-gc-threshold=2"]);
    for name in ["evicted", "stranded"] {
        t.wait_gone(&format!("pod/{name}"));
    }
    t.wait_status("pod/unscheduled", json!({"phase": "Failed"}));
    assert!(t.exists("pod/orphan"), "a node gets time to appear");

    t.wait_gone("pod/orphan");
    let condition = json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "DeletionByPodGC",
        "message": "PodGC: node no longer exists",
    });
    t.wait_for(
        "pod/held-orphan",
        json!({"status": {"phase": "Failed", "conditions": [condition]}}),
    );
    t.wait("pod/held-orphan", "deleted", Value::is_terminating);
    assert!(t.exists("pod/leaving") && t.get("pod/staying").is_active());
    let finished = pods
        .deleted()
        .into_iter()
        .find(|pod| ["old", "young", "evicted"].contains(&pod.name()));
    assert_eq!(finished.unwrap().name(), "evicted");
}

#[test]
fn a_deleted_pod_that_was_never_scheduled_is_marked_as_failed() {
    let t = Test::new();
    t.create(pod("gated", "web").with(json!({
        "metadata": {"finalizers": ["test.trimtab.dev/hold"]},
        "spec": {"schedulingGates": [{"name": "never"}]},
    })));

    t.delete("pod/gated");

    t.wait_status("pod/gated", json!({"phase": "Failed"}));
}
