//! What Endpoints and EndpointSlices both say about a Service's pods.

use super::*;

#[test]
fn a_pod_is_listed_from_when_it_has_an_address_until_it_ends() {
    let t = Test::new();
    let service = t.create(service("web").with(json!({"metadata": {"labels": {"team": "a"}}})));
    t.create(service_with(
        "all",
        json!({"publishNotReadyAddresses": true}),
    ));
    let empty = wait_slices(&t, "web", json!([]));
    assert_eq!(empty.len(), 1);
    empty[0].assert_has(json!({
        "addressType": "IPv4",
        "ports": [],
        "metadata": {
            "generateName": "web-",
            "labels": {
                "team": "a",
                "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
            },
            "annotations": {TRIGGER_TIME: service["metadata"]["creationTimestamp"]},
            "ownerReferences": [service.owner_reference()],
        },
    }));
    let labels = json!({"team": "a", "endpoints.kubernetes.io/managed-by": "endpoint-controller"});
    assert_eq!(
        wait_addresses(&t, "web", &[], &[])["metadata"]["labels"],
        labels
    );

    t.script(|pod| {
        if pod.name() == "pending" {
            PodState::Pending
        } else {
            PodState::Unready
        }
    });
    t.script_shutdown(|_| Shutdown::Hold);
    for (name, app) in [("pending", "web"), ("other", "other"), ("a", "web")] {
        t.create(pod(name, app));
    }
    wait_slices(&t, "web", json!([endpoint("a", &[])]));
    wait_slices(&t, "all", json!([endpoint("a", &[READY])]));
    wait_addresses(&t, "web", &[], &["a"]);
    wait_addresses(&t, "all", &["a"], &[]);

    let since = "2031-01-02T03:04:05Z";
    t.script(|_| PodState::Untouched);
    let condition = json!({"type": "Ready", "status": "True", "lastTransitionTime": since});
    let a = t.patch_strategic(
        "pod/a/status",
        json!({"status": {"conditions": [condition]}}),
    );
    let ip = &a["status"]["podIP"];
    let node = &a["spec"]["nodeName"];
    let target = json!({"kind": "Pod", "namespace": t.namespace, "name": "a", "uid": a.uid()});
    let slices = wait_slices(&t, "web", json!([endpoint("a", &[READY, SERVING])]));
    let conditions = json!({"ready": true, "serving": true, "terminating": false});
    let expected = json!([{
        "addresses": [ip],
        "conditions": conditions,
        "nodeName": node,
        "targetRef": target,
    }]);
    let ports = json!([{"name": "http", "port": 8080, "protocol": "TCP"}]);
    assert_eq!(
        (slices.len(), &slices[0]["endpoints"], &slices[0]["ports"]),
        (1, &expected, &ports)
    );
    let endpoints = wait_addresses(&t, "web", &["a"], &[]);
    assert_eq!(
        endpoints["subsets"],
        json!([{"addresses": [{"ip": ip, "nodeName": node, "targetRef": target}], "ports": ports}])
    );
    assert_eq!(
        [
            slices[0].annotation(TRIGGER_TIME),
            endpoints.annotation(TRIGGER_TIME)
        ],
        [since; 2]
    );

    t.delete("pod/a");
    wait_slices(&t, "web", json!([endpoint("a", &[SERVING, TERMINATING])]));
    wait_slices(
        &t,
        "all",
        json!([endpoint("a", &[READY, SERVING, TERMINATING])]),
    );
    assert_eq!(
        wait_addresses(&t, "web", &[], &[]).annotation(TRIGGER_TIME),
        ""
    );
    wait_addresses(&t, "all", &["a"], &[]);

    t.set_pod("a", PodState::Exited(1));
    assert_eq!(wait_slices(&t, "all", json!([])).len(), 1);
    wait_addresses(&t, "all", &[], &[]);
}

#[test]
fn a_named_port_resolves_for_each_pod_and_must_match_the_protocol() {
    let t = Test::new();
    let sidecar = json!({"name": "proxy", "image": "proxy:1", "restartPolicy": "Always",
                         "ports": [{"name": "web", "containerPort": 9000}]});
    t.create(pod_with_port("plain", 8000, "TCP"));
    t.create(pod_with_port("udp", 7000, "UDP"));
    t.create(pod("sidecar", "web").with(json!({"spec": {"initContainers": [sidecar]}})));
    t.wait_ready_pods(3);
    t.create(service_with(
        "web",
        json!({"ports": [{"name": "a", "port": 80, "targetPort": "web", "appProtocol": "h2c"}]}),
    ));

    let slices = wait_slices(&t, "web", json!([{}, {}, {}]));
    let endpoints = wait_addresses(&t, "web", &["plain", "sidecar"], &[]);
    for (pod, port) in [("plain", 8000), ("sidecar", 9000)] {
        let ports = json!([{"name": "a", "port": port, "appProtocol": "h2c"}]);
        let pods = json!([{"targetRef": {"name": pod}}]);
        json!(slices).assert_has(json!([{"ports": ports, "endpoints": pods}]));
        endpoints.assert_has(json!({"subsets": [{"ports": ports, "addresses": pods}]}));
    }
    json!(slices).assert_has(json!([{"ports": [], "endpoints": [{"targetRef": {"name": "udp"}}]}]));
}

#[test]
fn slices_hold_every_family_and_endpoints_the_first() {
    let t = Test::new();
    t.create(service_with(
        "web",
        json!({"ipFamilyPolicy": "RequireDualStack", "ipFamilies": ["IPv6", "IPv4"]}),
    ));
    t.create(pod("a", "web"));
    let a = t.wait_ready_pods(1).remove(0);
    let [v4, v6] = [0, 1].map(|index| &a["status"]["podIPs"][index]["ip"]);
    let slices = wait_slices(&t, "web", json!([{"addresses": [v4]}, {"addresses": [v6]}]));
    json!(slices).assert_has(json!([{"addressType": "IPv4"}, {"addressType": "IPv6"}]));
    wait_addresses(&t, "web", &["a"], &[])
        .assert_has(json!({"subsets": [{"addresses": [{"ip": v6}]}]}));

    t.patch(
        "service/web",
        json!({"spec": {"ipFamilyPolicy": "SingleStack"}}),
    );
    assert_eq!(
        wait_slices(&t, "web", json!([{"addresses": [v6]}])).len(),
        1
    );
}

#[test]
fn a_headless_service_needs_no_port_and_names_the_hosts_of_its_subdomain() {
    let t = Test::new();
    t.create(service_with(
        "web",
        json!({"clusterIP": "None", "ports": null}),
    ));
    for (name, subdomain) in [("a", "web"), ("b", "other")] {
        t.create(
            pod(name, "web").with(json!({"spec": {"hostname": "host", "subdomain": subdomain}})),
        );
    }
    let hosts = json!([
        {"targetRef": {"name": "a"}, "hostname": "host"},
        {"targetRef": {"name": "b"}, "hostname": null},
    ]);
    let slice = wait_slices(&t, "web", hosts.clone()).remove(0);
    let endpoints = wait_addresses(&t, "web", &["a", "b"], &[]);
    endpoints.assert_has(json!({"subsets": [{"addresses": hosts, "ports": []}]}));
    assert_eq!(
        [&slice, &endpoints].map(|it| &it["metadata"]["labels"][HEADLESS]),
        [""; 2]
    );

    if !upstream_differs("before 1.36 it rewrites the slices of a Service without ports") {
        t.barrier();
        let writes = t.writes().len();
        let note = json!({"metadata": {"annotations": {"note": "looked at again"}}});
        t.patch("service/web", note);
        t.barrier();
        assert_eq!(t.writes()[writes..], []);
    }
}

#[test]
fn tampering_is_repaired_and_all_goes_with_the_service() {
    let t = Test::new();
    t.create(service("web"));
    t.create(service_with(
        "alias",
        json!({"type": "ExternalName", "externalName": "localhost"}),
    ));
    t.create(pod("a", "web"));
    t.create(pod("b", "other"));
    let both = json!([
        endpoint("a", &[READY, SERVING]),
        endpoint("b", &[READY, SERVING])
    ]);
    t.patch("pod/b", json!({"metadata": {"labels": {"app": "web"}}}));
    let slice = wait_slices(&t, "web", both.clone()).remove(0);
    wait_addresses(&t, "web", &["a", "b"], &[]);

    t.patch(
        &slice.target(),
        json!({"endpoints": [], "metadata": {"labels": {"extra": "yes"}}}),
    );
    assert_eq!(wait_slices(&t, "web", both.clone())[0].label("extra"), "");
    t.delete(&slice.target());
    t.delete("endpoints/web");
    wait_slices(&t, "web", both);
    wait_addresses(&t, "web", &["a", "b"], &[]);
    if !upstream_differs("edited Endpoints stay wrong until the Service or a pod changes") {
        t.patch("endpoints/web", json!({"subsets": null}));
        wait_addresses(&t, "web", &["a", "b"], &[]);
    }

    t.patch("pod/b", json!({"metadata": {"labels": {"app": "other"}}}));
    t.patch(
        "service/web",
        json!({"metadata": {"labels": {"team": "b"}}}),
    );
    t.wait_for(
        "endpoints/web",
        json!({"metadata": {"labels": {"team": "b"}}}),
    );
    wait_addresses(&t, "web", &["a"], &[]);
    t.wait_list("endpointslices", "relabelled", |all| {
        all[0].label("team") == "b" && endpoints_in(all).len() == 1
    });

    t.delete("service/web");
    t.wait_count("endpointslices", 0);
    t.wait_count("endpoints", 0);
}

#[test]
fn a_burst_of_new_pods_costs_about_one_write_a_second() {
    if upstream_differs("it writes for nearly every pod") {
        return;
    }
    let t = Test::new();
    let start = std::time::Instant::now();
    t.create(service("web"));
    let names: Vec<_> = (10..40).map(|index| format!("pod-{index}")).collect();
    for name in &names {
        t.create(pod(name, "web"));
    }
    wait_addresses(
        &t,
        "web",
        &names.iter().map(String::as_str).collect::<Vec<_>>(),
        &[],
    );
    wait_slices(
        &t,
        "web",
        names
            .iter()
            .map(|name| endpoint(name, &[READY, SERVING]))
            .collect(),
    );

    // The create, the first ready pod and the window that is still open come on top.
    let writes = t.writes();
    let allowed = start.elapsed().as_secs() + 3;
    for resource in ["endpoints", "endpointslices"] {
        let sent = writes
            .iter()
            .filter(|write| write.resource == resource)
            .count();
        assert!(
            sent as u64 <= allowed,
            "{sent} writes of {resource}, where {allowed} are allowed"
        );
    }
}

#[test]
fn an_address_of_no_pod_stays_if_the_selector_goes_with_it_and_is_else_replaced() {
    let t = Test::new();
    t.create(pod("a", "web"));
    let subset = json!({"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 80}]});
    for name in ["taken", "tampered"] {
        t.create(service_with(name, json!({})));
        wait_addresses(&t, name, &["a"], &[]);
    }
    t.barrier();

    t.patch("service/taken", json!({"spec": {"selector": null}}));
    let by_hand = t.patch("endpoints/taken", json!({"subsets": [subset]}));
    t.patch("endpoints/tampered", json!({"subsets": [subset]}));

    if !upstream_differs("edited Endpoints stay wrong until the Service or a pod changes") {
        wait_addresses(&t, "tampered", &["a"], &[]);
    }
    t.barrier();
    assert_eq!(t.get("endpoints/taken")["subsets"], by_hand["subsets"]);
}
