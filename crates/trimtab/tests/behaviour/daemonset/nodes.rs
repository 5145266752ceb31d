use super::*;

#[track_caller]
fn wait_on(t: &Test, nodes: &[&str], desired: i64, misscheduled: i64) {
    t.wait_list("pods", &format!("one on each of {nodes:?}"), |pods| {
        let mut seen: Vec<_> = pods.iter().map(node_of).collect();
        seen.sort_unstable();
        seen == nodes && pods.iter().all(Value::is_active)
    });
    let counts = json!({
        "currentNumberScheduled": desired,
        "numberReady": desired,
        "numberMisscheduled": misscheduled,
    });
    t.wait_status(
        AGENT,
        counts.with(json!({"desiredNumberScheduled": desired})),
    );
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_pods_follow_nodes_that_come_change_and_go() {
    let t = Test::own_cluster().nodes(2).start();
    t.start_manager(&["--controllers=daemonset"]);
    let label = |node: &str, labels: Value| {
        t.patch(
            &format!("node/{node}"),
            json!({"metadata": {"labels": labels}}),
        )
    };
    let look_again = || {
        if upstream_differs("its counts ignore a node's change that moves no pod") {
            t.wait_quiet();
            t.patch(
                AGENT,
                json!({"metadata": {"annotations": {"seen": jiff::Timestamp::now()}}}),
            );
        }
    };
    let taint = |key: &str, effect: &str| {
        t.patch(
            "node/node-0",
            json!({"spec": {"taints": [{"key": key, "effect": effect}]}}),
        );
        look_again();
    };
    let terms = json!([
        {"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["4"]}]},
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node-0"]}]},
    ]);
    t.create(agent(json!({"template": {"spec": {
        "nodeSelector": {"pool": "a"},
        "tolerations": [{"key": "tolerated", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
        }},
    }}})));
    wait_on(&t, &[], 0, 0);

    label("node-1", json!({"pool": "a", "cores": "4"}));
    label("node-0", json!({"pool": "a"}));
    wait_on(&t, &["node-0"], 1, 0);
    label("node-1", json!({"cores": "16"}));
    block_on(t.nodes().add(
        "new",
        json!({"metadata": {"labels": {"pool": "a", "cores": "8"}}}),
    ))
    .unwrap();
    wait_on(&t, &["new", "node-0", "node-1"], 3, 0);

    let pods = t.record("pods");
    taint("other", "NoSchedule");
    wait_on(&t, &["new", "node-0", "node-1"], 2, 1);
    for (key, effect) in [
        ("tolerated", "NoExecute"),
        ("node.kubernetes.io/unschedulable", "NoSchedule"),
    ] {
        taint(key, effect);
        wait_on(&t, &["new", "node-0", "node-1"], 3, 0);
    }
    assert_eq!(pods.deleted(), [] as [Value; 0]);
    taint("other", "NoExecute");
    wait_on(&t, &["new", "node-1"], 2, 0);
    label("node-1", json!({"pool": "b"}));
    wait_on(&t, &["new"], 1, 0);

    // A pod that was never bound is ours to remove when its node goes. One that was is the pod
    // collector's.
    t.script(|_| PodState::Untouched);
    label("node-1", json!({"pool": "a"}));
    t.wait_count("pods", 2);
    t.delete("node/new");
    t.delete("node/node-1");
    look_again();
    wait_on(&t, &["new"], 0, 0);
}
