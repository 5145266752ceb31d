use super::*;

const MIRRORED: &str = "endpointslices?labelSelector=\
    endpointslice.kubernetes.io/managed-by=endpointslicemirroring-controller.k8s.io";

#[test]
fn hand_made_endpoints_are_mirrored_while_their_service_has_no_selector() {
    let t = Test::new();
    let ports = json!([{"name": "db", "port": 5432, "protocol": "TCP", "appProtocol": "sql"}]);
    let annotations = json!({
        "note": "kept",
        "kubectl.kubernetes.io/last-applied-configuration": "{}",
        TRIGGER_TIME: "x",
    });
    let endpoints = t.create(object("v1", "Endpoints", "db").with(json!(
        {
            "metadata": {"labels": {"team": "a"}, "annotations": annotations},
            "subsets": [{
                "addresses": [
                    {"ip": "10.200.0.1", "hostname": "one", "nodeName": "node-0"},
                    {"ip": "fd00:200::1"},
                ],
                "notReadyAddresses": [{"ip": "10.200.0.2"}],
                "ports": ports,
            }],
        }
    )));
    t.wait_quiet();
    t.create(service_with("db", json!({"selector": null})));

    let slices = wait_slices(&t, "db", json!([{}, {}, {}]));
    let v4 = slices
        .iter()
        .find(|slice| slice["addressType"] == "IPv4")
        .unwrap();
    v4.assert_has(json!({"metadata": {
        "labels": {"team": "a"},
        "ownerReferences": [endpoints.owner_reference()],
    }}));
    assert_eq!(
        (slices.len(), &v4["ports"], &v4["metadata"]["annotations"]),
        (2, &ports, &json!({"note": "kept"}))
    );
    let first = json!({
        "addresses": ["10.200.0.1"],
        "conditions": {"ready": true},
        "hostname": "one",
        "nodeName": "node-0",
    });
    for expected in [
        first,
        json!({"addresses": ["10.200.0.2"], "conditions": {"ready": false}}),
    ] {
        assert!(
            v4.items("/endpoints").contains(&expected),
            "{expected} in {v4}"
        );
    }

    t.patch(
        "endpoints/db",
        json!({"subsets": [{"addresses": [{"ip": "10.200.0.3"}], "ports": ports}]}),
    );
    let moved = json!([{"addresses": ["10.200.0.3"]}]);
    t.delete(&wait_slices(&t, "db", moved.clone())[0].target());
    wait_slices(&t, "db", moved);

    for (skip, slices) in [("true", 0), ("false", 1)] {
        t.patch(
            "endpoints/db",
            json!({"metadata": {"labels": {"endpointslice.kubernetes.io/skip-mirror": skip}}}),
        );
        t.wait_count(MIRRORED, slices);
    }
    t.patch("service/db", json!({"spec": {"selector": {"app": "db"}}}));
    t.wait_count(MIRRORED, 0);
}

#[test]
#[ignore = "long: writes a thousand addresses"]
fn long_a_thousand_addresses_of_a_subset_are_mirrored() {
    let t = Test::new();
    let addresses: Vec<_> = (0..1002)
        .map(|index| json!({"ip": format!("10.200.{}.{}", index / 200, index % 200 + 1)}))
        .collect();
    t.create(service_with("db", json!({"selector": null})));
    t.create(
        object("v1", "Endpoints", "db")
            .with(json!({"subsets": [{"addresses": addresses, "ports": [{"port": 1}]}]})),
    );
    assert_eq!(endpoints_in(&t.wait_count(MIRRORED, 1)).len(), 1000);
    t.wait_event(
        "endpoints/db",
        "TooManyAddressesToMirror",
        "A max of 1000 addresses can be mirrored to EndpointSlices per Endpoints subset. 2 \
         addresses were skipped",
    );
}

#[test]
fn a_mirror_stays_while_its_replacement_is_refused() {
    let t = Test::new();
    let at = |ip| json!({"subsets": [{"addresses": [{"ip": ip}], "ports": [{"port": 1}]}]});
    t.create(service_with("db", json!({"selector": null})));
    t.create(object("v1", "Endpoints", "db").with(at("10.200.0.1")));
    let old = t.wait_count(MIRRORED, 1);
    t.set_refused(Operation::Create, "endpointslices", true);

    t.patch("endpoints/db", at("fd00:200::1"));
    wait_refused_creates(&t);
    assert_eq!(t.list(MIRRORED), old);

    t.set_refused(Operation::Create, "endpointslices", false);
    wait_slices(&t, "db", json!([{"addresses": ["fd00:200::1"]}]));
}
