use super::*;

const ZONE: &str = "topology.kubernetes.io/zone";

/// Waits until the endpoints are hinted to the zones `a` and `b` in these numbers, and the rest to
/// none.
#[track_caller]
fn wait_hinted(t: &Test, expected: [usize; 3]) {
    t.wait_list(
        &slices_of("web"),
        &format!("hints {expected:?}"),
        |slices| {
            let hinted = |zone| {
                endpoints_in(slices)
                    .iter()
                    .filter(|it| it.text("/hints/forZones/0/name") == zone)
                    .count()
            };
            ["a", "b", ""].map(hinted) == expected
        },
    );
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_hints_follow_the_traffic_distribution_or_the_share_of_cpu() {
    // 1.33 lacks `PreferSameNode`.
    let t = Test::own_cluster().version("1.34.3").nodes(0).start();
    for zone in ["a", "b"] {
        block_on(t.nodes().add(
            &format!("node-{zone}"),
            json!({"metadata": {"labels": {ZONE: zone}}}),
        ))
        .unwrap();
    }
    for (name, node) in [
        ("a1", "node-a"),
        ("a2", "node-a"),
        ("a3", "node-a"),
        ("b1", "node-b"),
    ] {
        t.create(pod_on(name, node));
    }
    t.wait_ready_pods(4);
    t.start_manager(&["--controllers=endpointslice"]);
    t.create(service_with(
        "web",
        json!({"trafficDistribution": "PreferClose"}),
    ));
    wait_hinted(&t, [3, 1, 0]);
    for (state, hinted) in [(PodState::Unready, [2, 1, 1]), (PodState::Ready, [3, 1, 0])] {
        t.set_pod("a1", state);
        wait_hinted(&t, hinted);
    }
    t.patch(
        "service/web",
        json!({"spec": {"trafficDistribution": "PreferSameNode"}}),
    );
    let on_b = json!({
        "zone": "b",
        "hints": {"forZones": [{"name": "b"}], "forNodes": [{"name": "node-b"}]},
    });
    wait_slices(&t, "web", json!([{}, {}, {}, on_b]));
    t.patch(
        "service/web",
        json!({"spec": {"trafficDistribution": null}}),
    );
    wait_hinted(&t, [0, 0, 4]);

    let mode = |mode: Value| {
        json!({"metadata": {"annotations": {
            "service.kubernetes.io/topology-mode": mode,
        }}})
    };
    t.patch("service/web", mode("Auto".into()));
    wait_hinted(&t, [2, 2, 0]);
    t.wait_event(
        "service/web",
        "TopologyAwareHintsEnabled",
        "Topology Aware Hints has been enabled, addressType: IPv4",
    );

    t.set_pod("a1", PodState::Unready);
    wait_hinted(&t, [0, 0, 4]);
    let overload = "without exceeding overload threshold (3 endpoints, 2 zones), addressType: IPv4";
    t.wait_event("service/web", "TopologyAwareHintsDisabled", overload);
    t.set_pod("a1", PodState::Ready);
    wait_hinted(&t, [2, 2, 0]);

    block_on(t.nodes().add("nowhere", json!({}))).unwrap();
    wait_hinted(&t, [0, 0, 4]);
    t.wait_event(
        "service/web",
        "TopologyAwareHintsDisabled",
        "Insufficient Node information",
    );
    t.delete("node/nowhere");
    if upstream_differs("hints come back only with the Service's next change") {
        t.wait_until("the hints are back", || {
            let version = t.get("service/web")["metadata"]["resourceVersion"].take();
            t.patch(
                "service/web",
                json!({"metadata": {"annotations": {"nudge": version}}}),
            );
            endpoints_in(&t.list(&slices_of("web")))
                .iter()
                .all(|it| !it["hints"].is_null())
        });
    }
    wait_hinted(&t, [2, 2, 0]);

    t.patch("service/web", mode(Value::Null));
    wait_hinted(&t, [0, 0, 4]);
    t.wait_event(
        "service/web",
        "TopologyAwareHintsDisabled",
        "Topology Aware Hints has been disabled, addressType: IPv4",
    );
}
