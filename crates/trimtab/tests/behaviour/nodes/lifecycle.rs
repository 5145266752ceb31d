use super::*;

/// A grace period of several heartbeats, so that a busy machine does not look like a dead node.
fn start(t: &Test, more: &[&str]) -> Manager {
    let flags = [
        "--controllers=nodelifecycle,taint-eviction-controller",
        "--node-monitor-period=200ms",
        "--node-monitor-grace-period=12s",
        "--node-startup-grace-period=2s",
        "--node-eviction-rate=100",
    ];
    let manager = t.start_manager(&[&flags, more].concat());
    let first = format!("node/{}", t.nodes().names()[0]);
    t.wait_event(&first, "RegisteredNode", "in Controller");
    manager
}

fn evicting(nodes: &[Value]) -> usize {
    count(nodes, |node| {
        has_taint(node, NOT_READY, "NoExecute") || has_taint(node, UNREACHABLE, "NoExecute")
    })
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_silent_node_is_marked_tainted_and_emptied_and_recovers() {
    let t = Test::own_cluster().start();
    let hasty = json!([{
        "key": UNREACHABLE,
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 1,
    }]);
    t.create(pod_on("hasty", "node-1").with(json!({"spec": {"tolerations": hasty}})));
    t.create(pod_on("patient", "node-1"));
    t.create(pod_on("elsewhere", "node-0"));
    t.wait_ready_pods(3);
    start(&t, &[]);
    let nodes = t.record("nodes");

    // One that sends no Lease, and lives by its status alone.
    t.nodes().silence("node-2").unwrap();
    t.nodes().silence("node-1").unwrap();
    t.create(object("v1", "Node", "stillborn"));
    let mut beats = 0;
    t.wait_until("node-1 is given up", || {
        beats += 1;
        let time = format!("2031-01-01T00:{:02}:{:02}Z", beats / 60, beats % 60);
        t.patch_strategic(
            "node/node-2/status",
            json!({"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": time}]}}),
        );
        t.get("node/node-1").condition("Ready")["status"] == "Unknown"
    });
    block_on(t.nodes().resume("node-2")).unwrap();
    let node = wait_taints(
        &t,
        "node-1",
        &["unreachable:NoExecute", "unreachable:NoSchedule"],
    );
    assert!(
        node.items("/spec/taints")
            .iter()
            .all(|taint| taint["timeAdded"].is_string())
    );
    let stillborn = t.wait_for("node/stillborn", json!({"status": {"conditions": [{}]}}));
    for kind in ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"] {
        let unknown =
            |reason, message| json!({"status": "Unknown", "reason": reason, "message": message});
        node.condition(kind).assert_has(unknown(
            "NodeStatusUnknown",
            "Kubelet stopped posting node status.",
        ));
        stillborn.condition(kind).assert_has(unknown(
            "NodeStatusNeverUpdated",
            "Kubelet never posted node status.",
        ));
    }
    let event = t.wait_event(
        "node/node-1",
        "NodeNotReady",
        "Node node-1 status is now: NodeNotReady",
    );
    event.assert_has(json!({"type": "Normal", "source": {"component": "node-controller"}}));
    t.wait("pod/patient", "not ready", |pod| {
        pod.condition("Ready")["status"] == "False"
    });
    t.wait_event("pod/patient", "NodeNotReady", "Node is not ready");
    t.wait("pod/hasty", "evicted", Value::is_terminating);
    assert!(t.get("pod/elsewhere").is_ready() && !t.get("pod/patient").is_terminating());

    block_on(t.nodes().resume("node-1")).unwrap();
    wait_taints(&t, "node-1", &[]);
    t.wait_ready_pods(2);
    nodes.always("the others stay ready", |all| {
        all[0].is_ready() && all[2].is_ready()
    });
    t.delete("node/stillborn");
    t.wait_event(
        "node/stillborn",
        "RemovingNode",
        "Node stillborn event: Removing Node stillborn from Controller",
    );
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_taints_follow_the_conditions_that_a_kubelet_reports() {
    let t = Test::own_cluster().start();
    t.create(pod_on("web", "node-1"));
    t.wait_ready_pods(1);
    start(&t, &[]);
    t.wait_for(
        "node/node-1",
        json!({"metadata": {"labels": {
            "beta.kubernetes.io/os": "linux",
            "beta.kubernetes.io/arch": "amd64",
        }}}),
    );
    t.patch(
        "node/node-1",
        json!({"spec": {
            "unschedulable": true,
            "taints": [{"key": "own", "effect": "NoSchedule"}],
        }}),
    );
    let pressures = [
        "MemoryPressure",
        "DiskPressure",
        "PIDPressure",
        "NetworkUnavailable",
    ];
    for kind in &pressures {
        report(&t, "node-1", kind, "True");
    }
    let all = [
        "disk-pressure",
        "memory-pressure",
        "network-unavailable",
        "own",
        "pid-pressure",
        "unschedulable",
    ];
    wait_taints(
        &t,
        "node-1",
        &all.map(|key| format!("{key}:NoSchedule"))
            .each_ref()
            .map(String::as_str),
    );

    for kind in &pressures {
        report(&t, "node-1", kind, "False");
    }
    t.patch("node/node-1", json!({"spec": {"unschedulable": false}}));
    report(&t, "node-1", "Ready", "False");
    wait_taints(
        &t,
        "node-1",
        &[
            "not-ready:NoExecute",
            "not-ready:NoSchedule",
            "own:NoSchedule",
        ],
    );
    t.wait_quiet();
    assert!(
        t.get("pod/web").is_ready(),
        "a kubelet that reports speaks for its pods"
    );

    t.nodes().silence("node-1").unwrap();
    wait_taints(
        &t,
        "node-1",
        &[
            "own:NoSchedule",
            "unreachable:NoExecute",
            "unreachable:NoSchedule",
        ],
    );
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_fault_between_the_nodes_and_the_manager_harms_no_pod() {
    if upstream_differs("after a freeze it judges by its stale cache, and it cannot hold readiness")
    {
        return;
    }
    let t = Test::own_cluster().start();
    t.create(pod_on("web", "node-1"));
    t.wait_ready_pods(1);
    start(&t, &["--hold-pod-readiness-in-outage"]);
    a_manager_that_was_away_takes_no_live_node_for_dead(&t);
    pods_can_stay_ready_when_every_node_goes_silent_at_once(&t);
}

fn a_manager_that_was_away_takes_no_live_node_for_dead(t: &Test) {
    let manager = t.manager();
    let nodes = t.record("nodes");
    t.nodes().silence("node-2").expect("the node exists");

    manager.signal(Signal::Stop);
    let leases = t.in_namespace("kube-node-lease");
    let mut renewals = std::collections::HashSet::new();
    t.wait_until("more than the grace period has passed", || {
        renewals.insert(
            leases
                .get("lease/node-0")
                .text("/spec/renewTime")
                .to_owned(),
        );
        renewals.len() > 14
    });
    manager.signal(Signal::Continue);

    wait_taints(
        t,
        "node-2",
        &["unreachable:NoExecute", "unreachable:NoSchedule"],
    );
    nodes.always("the others stay ready", |all| {
        all[0].is_ready() && all[1].is_ready()
    });
}

fn pods_can_stay_ready_when_every_node_goes_silent_at_once(t: &Test) {
    let nodes = t.record("nodes");

    for node in ["node-0", "node-1"] {
        t.nodes().silence(node).expect("the node exists");
    }
    t.wait_list("nodes", "all unreachable", |all| {
        all.iter()
            .all(|node| has_taint(node, UNREACHABLE, "NoSchedule"))
    });
    t.wait_quiet();
    assert!(t.get("pod/web").is_ready());
    nodes.always("no other node is emptied", |all| evicting(&all[..2]) == 0);

    block_on(t.nodes().resume("node-0")).expect("the node exists");
    t.wait(
        "pod/web",
        "not ready once its node alone stays silent",
        |pod| !pod.is_ready(),
    );
}
