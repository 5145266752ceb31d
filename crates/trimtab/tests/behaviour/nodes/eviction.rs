use super::*;

pub fn a_no_execute_taint_evicts_each_pod_when_its_toleration_ends(t: &Test) {
    t.script_shutdown(|_| Shutdown::Hold);
    let tolerating = |name, toleration: Value| {
        let toleration =
            json!({"key": "repair", "value": "disk", "effect": "NoExecute"}).with(toleration);
        t.create(pod_on(name, "node-0").with(json!({"spec": {"tolerations": [toleration]}})))
    };
    tolerating("other-value", json!({"value": "fan"}));
    tolerating("briefly", json!({"tolerationSeconds": 3}));
    tolerating("long", json!({"tolerationSeconds": 3600}));
    tolerating(
        "always",
        json!({"operator": "Exists", "key": null, "value": null}),
    );
    t.wait_ready_pods(4);
    let pods = t.record("pods");

    t.patch(
        "node/node-0",
        json!({"spec": {"taints": [{"key": "repair", "value": "disk", "effect": "NoExecute"}]}}),
    );
    let evicted = t.wait("pod/briefly", "evicted", Value::is_terminating);
    let message = "Taint manager: deleting due to NoExecute taint";
    evicted.condition("DisruptionTarget").assert_has(
        json!({"status": "True", "reason": "DeletionByTaintManager", "message": message}),
    );
    t.wait_event(
        "pod/briefly",
        "TaintManagerEviction",
        &format!("Marking for deletion Pod {}/briefly", t.namespace),
    );
    t.create(pod_on("late", "node-0"));
    t.wait("pod/late", "evicted", Value::is_terminating);

    t.patch("node/node-0", json!({"spec": {"taints": null}}));
    let event = t.wait_event(
        "pod/long",
        "TaintManagerEviction",
        &format!("Cancelling deletion of Pod {}/long", t.namespace),
    );
    event.assert_has(json!({"source": {"component": "taint-eviction-controller"}}));
    assert_eq!(
        pods.deleted().iter().map(Value::name).collect::<Vec<_>>(),
        ["other-value", "briefly", "late"]
    );
}

pub fn a_new_taint_is_tolerated_for_its_whole_time(t: &Test) {
    let tolerating = |name, first: i64| {
        let toleration =
            |key, seconds| json!({"key": key, "effect": "NoExecute", "tolerationSeconds": seconds});
        let tolerations = [toleration("first", first), toleration("second", 3)];
        t.create(pod_on(name, "node-2").with(json!({"spec": {"tolerations": tolerations}})));
    };
    let taint = |key| {
        t.patch(
            "node/node-2",
            json!({"spec": {"taints": [{"key": key, "effect": "NoExecute"}]}}),
        )
    };
    let wait_evicted = |pod| t.wait(pod, "evicted", Value::is_terminating);
    t.script_shutdown(|_| Shutdown::Hold);
    tolerating("patient", 6000);
    tolerating("timer", 3);
    t.wait_ready_pods(2);
    taint("first");
    wait_evicted("pod/timer");

    let swapped = std::time::Instant::now();
    taint("second");
    if upstream_differs("it keeps the first taint's deadline") {
        t.wait_quiet();
        assert!(t.get("pod/patient").is_active());
    } else {
        wait_evicted("pod/patient");
        assert!(
            swapped.elapsed() >= Duration::from_secs(3),
            "evicted after {:?}",
            swapped.elapsed()
        );
    }
}

#[test]
fn a_no_execute_taint_evicts_only_the_pod_that_does_not_tolerate_it() {
    let t = Test::new();
    // The taint keeps the DaemonSets of other tests off this node, and no kubelet runs its pods.
    let name = t.unique("tainted");
    let taint = json!({"key": "repair", "effect": "NoExecute"});
    let node = t.create(object("v1", "Node", &name).with(json!({"spec": {"taints": [taint]}})));

    t.create(pod_on("tolerant", &name).with(json!({"spec": {"tolerations": [taint]}})));
    t.create(pod_on("plain", &name));

    let evicted = t.wait("pod/plain", "evicted", Value::is_terminating);
    assert_eq!(
        evicted.condition("DisruptionTarget")["reason"],
        "DeletionByTaintManager"
    );
    t.wait_quiet();
    assert!(!t.get("pod/tolerant").is_terminating());
    t.delete(&node.target());
}
