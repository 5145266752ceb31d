use super::*;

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
