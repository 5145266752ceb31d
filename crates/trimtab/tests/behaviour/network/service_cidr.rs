use super::*;

#[test]
fn a_service_range_stays_while_an_address_has_no_other() {
    let t = Test::new();
    let range = |name, cidr| {
        object("networking.k8s.io/v1", "ServiceCIDR", &t.unique(name))
            .with(json!({"spec": {"cidrs": [cidr]}}))
    };
    // Other tests' Services draw from it too, but the lowest addresses of a /24 go last.
    let small = t.create(range("small", "10.201.0.0/24")).target();
    let ready =
        json!({"type": "Ready", "status": "True", "message": "Kubernetes Service CIDR is ready"});
    let finalizers = json!(["networking.k8s.io/service-cidr-finalizer"]);
    t.wait_for(
        &small,
        json!({"metadata": {"finalizers": finalizers}, "status": {"conditions": [ready]}}),
    );
    let pinned = service_with("web", json!({"clusterIP": "10.201.0.3"}));
    t.until("the range is in use", || {
        t.try_create(pinned.clone())
            .map_err(|error| error.to_string())
    });

    t.delete(&small);
    let blocked = t.wait_condition(&small, "Ready", "False", "Terminating");
    assert!(
        blocked
            .text("/message")
            .starts_with("There are still IPAddresses referencing the ServiceCIDR")
    );

    t.create(range("large", "10.201.0.0/23"));
    t.wait_gone(&small);
}
