use super::*;

fn sizes(slices: &[Value]) -> Vec<usize> {
    let mut sizes: Vec<_> = slices
        .iter()
        .map(|slice| slice.items("/endpoints").len())
        .collect();
    sizes.sort_unstable();
    sizes
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_endpoints_respect_the_limits_on_size_and_missing_nodes() {
    let t = Test::own_cluster().nodes(1).start();
    slices_are_packed_with_the_fewest_writes(&t);
    a_pod_on_a_node_that_does_not_exist_gets_no_traffic(&t.another_namespace());
    t.manager().kill();
    endpoints_are_cut_at_a_thousand_and_ready_ones_are_kept(&t.another_namespace());
}

fn slices_are_packed_with_the_fewest_writes(t: &Test) {
    for index in 0..7 {
        t.create(pod(&format!("pod-{index}"), "web"));
    }
    t.wait_ready_pods(7);
    t.create(service("web"));
    t.start_manager(&["--controllers=endpointslice", "--max-endpoints-per-slice=3"]);
    let wait = |expected: &[usize]| {
        t.wait_list("endpointslices", &format!("{expected:?}"), |all| {
            sizes(all) == expected
        })
    };
    let before = wait(&[1, 3, 3]);
    let member = |size, index| {
        let slice = before
            .iter()
            .find(|slice| slice.items("/endpoints").len() == size)
            .expect("a slice of that size");
        format!(
            "pod/{}",
            slice.text(&format!("/endpoints/{index}/targetRef/name"))
        )
    };

    // Nothing moves to fill the free place, and a newcomer goes to the fullest slice with room.
    t.delete(&member(3, 0));
    wait(&[1, 2, 3]);
    t.create(pod("new", "web"));
    let after = wait(&[1, 3, 3]);
    assert_eq!(names(&after), names(&before));
    assert_eq!(count(&after, |slice| before.contains(slice)), 2);

    t.delete(&member(1, 0));
    wait(&[3, 3]);

    // Slices for a new port take the place of the old ones.
    t.patch(
        "service/web",
        json!({"spec": {"ports": [{"port": 80, "targetPort": 9090}]}}),
    );
    let moved = t.wait_list("endpointslices", "moved", |all| {
        all.iter().all(|it| it.int("/ports/0/port") == 9090)
    });
    assert!(
        sizes(&moved) == [3, 3]
            && names(&moved)
                .iter()
                .all(|name| names(&before).contains(name))
    );
}

fn a_pod_on_a_node_that_does_not_exist_gets_no_traffic(t: &Test) {
    t.create(pod_on("lost", "late"));
    t.patch(
        "pod/lost/status",
        json!({"status": {"podIP": "10.200.0.1", "podIPs": [{"ip": "10.200.0.1"}]}}),
    );
    t.create(pod("a", "web"));
    t.create(service("web"));
    t.wait_event(
        "service/web",
        "FailedToUpdateEndpointSlices",
        "Node late Not Found",
    );
    wait_slices(t, "web", json!([endpoint("a", &[READY, SERVING])]));

    block_on(t.nodes().add(
        "late",
        json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "z"}}}),
    ))
    .expect("the node is added");
    wait_slices(t, "web", json!([{}, {"nodeName": "late", "zone": "z"}]));
}

fn endpoints_are_cut_at_a_thousand_and_ready_ones_are_kept(t: &Test) {
    // Each pod has the one address in 11 subsets, since no two ports resolve on the same pods.
    let ports: Vec<_> = (0..11).map(|port| format!("p{port}")).collect();
    t.script(|pod| {
        if pod.label("ready") == Some("true") {
            PodState::Ready
        } else {
            PodState::Unready
        }
    });
    for index in 0..101 {
        let named = ports.iter().enumerate().filter(|(port, _)| *port != index);
        let named: Vec<_> = named
            .map(|(port, name)| json!({"name": name, "containerPort": 8000 + port}))
            .collect();
        t.create(pod(&format!("pod-{index}"), "web").with(json!({
            "metadata": {"labels": {"ready": (index < 81).to_string()}},
            "spec": {"containers": [{"name": "app", "image": "app:1", "ports": named}]},
        })));
    }
    t.wait_list("pods", "running", |pods| {
        pods.iter().all(|pod| pod["status"]["phase"] == "Running")
    });
    let port = |(port, name)| json!({"name": name, "port": 80 + port, "targetPort": name});
    t.create(service_with(
        "web",
        json!({"ports": ports.iter().enumerate().map(port).collect::<Vec<_>>()}),
    ));

    let upstream = t.start(Which::Upstream, &["--controllers=endpoint"]);
    let truncated = json!({"metadata": {"annotations": {
        "endpoints.kubernetes.io/over-capacity": "truncated",
    }}});
    let by_upstream = t.wait_for("endpoints/web", truncated.clone());
    upstream.kill();
    t.start_manager(&["--controllers=endpoint"]);
    t.wait_for(
        &t.create(service("marker"))
            .target()
            .replace("Service", "endpoints"),
        json!({}),
    );
    t.wait_quiet();
    assert_eq!(t.get("endpoints/web")["subsets"], by_upstream["subsets"]);

    t.delete("endpoints/web");
    let endpoints = t.wait_for("endpoints/web", truncated);
    let total = |list| {
        endpoints
            .items("/subsets")
            .iter()
            .map(|subset| subset.items(list).len())
            .sum::<usize>()
    };
    assert_eq!(
        (total("/addresses"), total("/notReadyAddresses")),
        (880, 120)
    );

    t.patch(
        "service/web",
        json!({"spec": {"selector": {"ready": "true"}}}),
    );
    t.wait_for(
        "endpoints/web",
        json!({"metadata": {"annotations": {"endpoints.kubernetes.io/over-capacity": null}}}),
    );
}

#[test]
fn a_slice_stays_while_its_replacement_is_refused() {
    let t = Test::new();
    t.create(service("web"));
    t.create(pod("a", "web"));
    let only_a = json!([endpoint("a", &[READY, SERVING])]);
    let old = wait_slices(&t, "web", only_a.clone()).remove(0);
    t.set_refused(Operation::Create, "endpointslices", true);

    t.patch(
        &old.target(),
        json!({"metadata": {"ownerReferences": null}}),
    );
    wait_refused_creates(&t);
    assert_eq!(names(&t.list("endpointslices")), [old.name()]);

    t.set_refused(Operation::Create, "endpointslices", false);
    t.wait_gone(&old.target());
    wait_slices(&t, "web", only_a);
}

#[test]
fn an_endpoint_stays_in_its_slice_while_the_slice_for_its_new_port_is_refused() {
    let t = Test::new();
    t.create(pod_with_port("a", 8000, "TCP"));
    t.create(pod_with_port("b", 9000, "TCP"));
    t.create(service("web"));
    let both = json!([
        endpoint("a", &[READY, SERVING]),
        endpoint("b", &[READY, SERVING])
    ]);
    wait_slices(&t, "web", both.clone());
    t.set_refused(Operation::Create, "endpointslices", true);

    t.patch(
        "service/web",
        json!({"spec": {"ports": [{"name": "http", "port": 80, "targetPort": "web"}]}}),
    );
    wait_refused_creates(&t);
    assert_eq!(sizes(&t.list("endpointslices")), [2]);

    t.set_refused(Operation::Create, "endpointslices", false);
    t.wait_list("endpointslices", "one for each port", |slices| {
        sizes(slices) == [1, 1]
    });
    wait_slices(&t, "web", both);
}

#[test]
fn a_service_that_loses_its_selector_keeps_only_the_pods_that_live() {
    if upstream_differs("it keeps the addresses of pods that are gone") {
        return;
    }
    let t = Test::new();
    let pods = ["deleted", "ended", "stays"];
    for name in pods {
        t.create(pod(name, "web"));
    }
    for name in ["web", "edited"] {
        t.create(service_with(name, json!({})));
        wait_addresses(&t, name, &pods, &[]);
        wait_slices(
            &t,
            name,
            pods.iter()
                .map(|pod| endpoint(pod, &[READY, SERVING]))
                .collect(),
        );
        t.patch(
            &format!("service/{name}"),
            json!({"spec": {"selector": null}}),
        );
        // The Endpoints are now mirrored, beside the old slice.
        t.wait_count(&slices_of(name), 2);
    }
    let by_hand =
        json!([{"op": "replace", "path": "/subsets/0/addresses/0/ip", "value": "10.200.0.9"}]);
    let edited = t
        .try_patch("endpoints/edited", Patch::Json, by_hand)
        .unwrap();

    t.create(pod("newcomer", "web"));
    t.delete("pod/deleted");
    t.set_pod("ended", PodState::Exited(0));

    wait_addresses(&t, "web", &["stays"], &[]);
    t.wait_list(&slices_of("web"), "only the pod that stays", |slices| {
        endpoints_in(slices)
            .iter()
            .map(|it| it.text("/targetRef/name"))
            .eq(["stays", "stays"])
    });
    t.delete("pod/stays");
    t.wait_count(&slices_of("web"), 0);
    wait_addresses(&t, "web", &[], &[]);
    assert_eq!(t.get("endpoints/edited")["subsets"], edited["subsets"]);
}
