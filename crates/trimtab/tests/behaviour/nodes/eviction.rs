use super::*;

pub fn a_no_execute_taint_evicts_each_pod_when_its_toleration_ends(t: &Test) {
    t.script_shutdown(|_| Shutdown::Hold);
    let tolerating = |name, toleration: Value| {
        let toleration = json!({"key": "repair", "value": "disk", "effect": "NoExecute"}).with(toleration);
        t.create(pod_on(name, "node-0").with(json!({"spec": {"tolerations": [toleration]}})))
    };
    tolerating("other-value", json!({"value": "fan"}));
    tolerating("briefly", json!({"tolerationSeconds": 3}));
    tolerating("long", json!({"tolerationSeconds": 3600}));
    tolerating("always", json!({"operator": "Exists", "key": null, "value": null}));
    t.wait_ready_pods(4);
    let pods = t.record("pods");

    t.patch("node/node-0", json!({"spec": {"taints": [{"key": "repair", "value": "disk", "effect": "NoExecute"}]}}));
    let evicted = t.wait("pod/briefly", "evicted", Value::is_terminating);
    let message = "Taint manager: deleting due to NoExecute taint";
    evicted
        .condition("DisruptionTarget")
        .assert_has(json!({"status": "True", "reason": "DeletionByTaintManager", "message": message}));
    t.wait_event("pod/briefly", "TaintManagerEviction", &format!("Marking for deletion Pod {}/briefly", t.namespace));
    t.create(pod_on("late", "node-0"));
    t.wait("pod/late", "evicted", Value::is_terminating);

    t.patch("node/node-0", json!({"spec": {"taints": null}}));
    let event =
        t.wait_event("pod/long", "TaintManagerEviction", &format!("Cancelling deletion of Pod {}/long", t.namespace));
    event.assert_has(json!({"source": {"component": "taint-eviction-controller"}}));
    assert_eq!(pods.deleted().iter().map(Value::name).collect::<Vec<_>>(), ["other-value", "briefly", "late"]);
}
