//! What the log tells somebody who is on call.

use super::*;

fn lines_with(manager: &Manager, texts: &[&str]) -> usize {
    let log = manager.log();
    let has_all = |line: &&str| texts.iter().all(|text| line.contains(text));
    log.lines().filter(has_all).count()
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_the_log_has_each_harm_and_each_failing_object_once_and_little_else() {
    if upstream_differs("its log has other words") {
        return;
    }
    let t = Test::own_cluster().start();
    let manager = t.start_manager(&[
        "--node-monitor-period=200ms",
        "--node-monitor-grace-period=15s",
        "--node-eviction-rate=100",
    ]);
    each_refused_set_is_named_once(&t.another_namespace(), &manager);
    a_lost_node_its_taint_and_the_eviction_are_logged(&t, &manager);
    a_restart_of_the_server_passes_quietly(&t, &manager);
}

fn each_refused_set_is_named_once(t: &Test, manager: &Manager) {
    let missing = json!({"spec": {"template": {"spec": {"serviceAccountName": "missing"}}}});
    for name in ["one", "two"] {
        t.create(replica_set(name, 1).with(missing.clone()));
    }
    t.wait_until("each is refused several times", || {
        let creates = t.writes().into_iter().filter(|it| it.resource == "pods");
        creates.count() >= 12
    });
    for name in ["one", "two"] {
        let key = format!("{}/{name}\"", t.namespace);
        manager.wait_log(&key);
        assert_eq!(lines_with(manager, &["Reconcile failed", &key]), 1);
        t.delete(&format!("replicaset/{name}"));
    }
}

fn a_lost_node_its_taint_and_the_eviction_are_logged(t: &Test, manager: &Manager) {
    let taint = "node.kubernetes.io/unreachable";
    let toleration =
        json!({"key": taint, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0});
    let spec = json!({"nodeName": "node-1", "tolerations": [toleration]});
    t.create(pod("hasty", "web").with(json!({"spec": spec})));
    t.wait_ready_pods(1);

    t.nodes().silence("node-1").expect("it is a node");

    let pod = format!("object=\"{}/hasty\"", t.namespace);
    manager.wait_log(&pod);
    for texts in [
        ["object=\"node-1\"", "silent for the whole grace period"],
        ["object=\"node-1\"", &format!("{taint}:NoExecute")],
        [&pod, "verb=\"delete\""],
    ] {
        assert_eq!(lines_with(manager, &texts), 1, "{texts:?}");
    }
}

fn a_restart_of_the_server_passes_quietly(t: &Test, manager: &Manager) {
    let before = manager.log().len();
    t.plane().stop_api_server();
    block_on(t.plane().restart_api_server()).expect("the server starts");
    t.create(deployment("web", 1));
    t.wait_status("deployment/web", json!({"replicas": 1}));
    let log = &manager.log()[before..];
    let alarms = log.lines().filter(|line| line.starts_with(['W', 'E']));
    assert!(alarms.count() <= 5, "{log}");
}
