use super::*;

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_taking_over_a_settled_cluster_from_upstream_writes_nothing() {
    // 1.33 lacks `PreferSameNode`.
    let t = Test::own_cluster().version("1.34.3").nodes(0).start();
    for zone in ["a", "b"] {
        block_on(t.nodes().add(
            zone,
            json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}}),
        ))
        .unwrap();
    }
    let controllers = "--controllers=endpoint,endpointslice,endpointslicemirroring,\
        service-cidr-controller,disruption,garbagecollector,namespace,nodelifecycle,nodeipam,ttl,\
        podgc,taint-eviction-controller,root-ca-cert-publisher";
    let flags = [
        controllers,
        "--max-endpoints-per-slice=3",
        "--allocate-node-cidrs",
        "--cluster-cidr=10.128.0.0/16",
    ];
    let upstream = t.start(Which::Upstream, &flags);
    t.script(|pod| {
        if pod.name() == "pod-0" {
            PodState::Unready
        } else {
            PodState::Ready
        }
    });
    t.script_shutdown(|_| Shutdown::Hold);
    let named = json!([
        {"name": "z", "port": 1, "targetPort": "web"},
        {"name": "a", "port": 2, "appProtocol": "h2c"},
    ]);
    let auto =
        json!({"metadata": {"annotations": {"service.kubernetes.io/topology-mode": "Auto"}}});
    let services = [
        (service_with("named", json!({"ports": named})), 8),
        (
            service_with(
                "dual",
                json!({
                    "ipFamilyPolicy": "RequireDualStack",
                    "trafficDistribution": "PreferSameNode",
                }),
            ),
            16,
        ),
        (
            service_with(
                "headless",
                json!({"clusterIP": "None", "ports": null, "publishNotReadyAddresses": true}),
            ),
            8,
        ),
        (service_with("hinted", json!({})).with(auto), 8),
        (service("empty"), 0),
        (service_with("manual", json!({"selector": null})), 2),
    ];
    for (service, _) in &services {
        t.create(service.clone());
    }
    let subset = |ip, port| {
        json!({
            "addresses": [{"ip": ip}],
            "ports": [{"name": "z", "port": port}, {"name": "a", "port": 9}],
        })
    };
    let manual = json!({"subsets": [
        subset("10.200.0.1", 1),
        subset("10.200.0.1", 1),
        subset("10.200.0.2", 2),
    ]});
    t.create(object("v1", "Endpoints", "manual").with(manual));
    let budget = json!({"spec": {"minAvailable": 1, "selector": {}}});
    t.create(object("policy/v1", "PodDisruptionBudget", "all").with(budget));
    for index in 0..8 {
        let name = format!("pod-{index}");
        let spec = json!({
            "nodeName": if index < 7 {"a"} else {"b"},
            "hostname": name,
            "subdomain": "headless",
        });
        t.create(pod_with_port(&name, 8000 + index % 2, "TCP").with(json!({"spec": spec})));
    }
    t.wait_status("pdb/all", json!({"currentHealthy": 7}));
    t.delete("pod/pod-1");
    t.wait_status("pdb/all", json!({"currentHealthy": 6}));
    for (service, endpoints) in &services {
        t.wait_list(&slices_of(service.name()), "settled", |all| {
            !all.is_empty() && endpoints_in(all).len() >= *endpoints
        });
    }
    t.wait_for("configmap/kube-root-ca.crt", json!({}));
    t.wait_for(
        "node/b",
        json!({"metadata": {"labels": {"beta.kubernetes.io/os": "linux"}}}),
    );
    t.wait_condition("servicecidr/kubernetes", "Ready", "True", "");
    t.wait_list(&slices_of("hinted"), "hinted", |all| {
        endpoints_in(all)
            .iter()
            .filter(|it| !it["hints"].is_null())
            .count()
            == 6
    });
    t.wait_no_write_is_planned(&flags);
    t.wait_quiet();
    upstream.kill();
    t.assert_no_write_is_planned(&flags);

    let changes = || {
        let bookkeeping = ["events", "serviceaccounts", "tokenreviews"];
        t.writes_where(&|write| {
            !bookkeeping.contains(&&*write.resource) && write.namespace != "kube-public"
        })
    };
    let before = changes().len();
    let mut audit = t.plane().audit_log().unwrap();
    audit.read().unwrap();
    t.start_manager(&flags);
    let elsewhere = t.in_namespace("kube-public");
    elsewhere.create(service("marker"));
    wait_slices(&elsewhere, "marker", json!([]));
    wait_addresses(&elsewhere, "marker", &[], &[]);
    elsewhere.delete("service/marker");
    elsewhere.wait_count("endpointslices", 0);
    t.wait_quiet();
    if upstream_differs("it sends some writes again at each start") {
        return;
    }
    assert_eq!(changes()[before..], []);

    let requests = audit.read().unwrap();
    for kind in ["pods", "nodes", "services", "leases", "secrets"] {
        let lists = requests.iter().filter(|request| {
            // The look-out for other managers has small watches of its own, in one namespace.
            let is_whole = request.name.is_empty() && request.namespace != "kube-system";
            request.verb == "list" && request.resource == kind && is_whole
        });
        assert_eq!(
            lists.count(),
            1,
            "all controllers share one watch of {kind}"
        );
    }
}
