use super::*;

pub fn each_node_gets_ranges_that_no_other_node_and_no_service_has(t: &Test) {
    let flags = [
        "--controllers=nodeipam",
        "--allocate-node-cidrs",
        "--cluster-cidr=10.8.0.0/22,fd00:8::/60",
        "--service-cluster-ip-range=10.8.1.16/28",
    ];
    let node = |name| object("v1", "Node", name);
    let ranges = |name| {
        t.wait(&format!("node/{name}"), "has ranges", |it| {
            it["spec"]["podCIDR"].is_string()
        })["spec"]["podCIDRs"]
            .take()
    };
    t.create(node("preset").with(
        json!({"spec": {"podCIDR": "10.8.0.0/24", "podCIDRs": ["10.8.0.0/24", "fd00:8::/64"]}}),
    ));
    t.create(node("first"));
    let manager = t.start_manager(&flags);
    assert_eq!(ranges("first"), json!(["10.8.2.0/24", "fd00:8:0:1::/64"]));

    manager.kill();
    t.create(node("second"));
    t.start_manager(&flags);
    assert_eq!(ranges("second"), json!(["10.8.3.0/24", "fd00:8:0:2::/64"]));

    t.create(node("third"));
    let event = t.wait_event(
        "node/third",
        "CIDRNotAvailable",
        "Node third status is now: CIDRNotAvailable",
    );
    event.assert_has(json!({"source": {"component": "cidrAllocator"}}));
    t.delete("node/first");
    assert_eq!(ranges("third")[0], "10.8.2.0/24");
}
