//! A manager that behaves as a newer release than its server's.

use trimtab_testenv::Port;

use super::{caller::Caller, *};

/// Each controller that 1.37 runs by default and whose API 1.34 does not serve, with that API.
const WAITING: [(&str, &str); 3] = [
    (
        "ca_cert_publisher_cluster_trust_bundles",
        "clustertrustbundles",
    ),
    ("podcertificaterequestcleaner", "podcertificaterequests"),
    (
        "storage-version-migrator-controller",
        "storageversionmigrations",
    ),
];

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_controllers_whose_api_is_not_served_wait_quietly_and_the_others_run() {
    if upstream_differs("it cannot emulate a newer release") {
        return;
    }
    let t = Test::own_cluster().version("1.34.3").nodes(1).start();
    let port = Port::reserve().unwrap();
    let emulated = "--emulated-version=1.37";
    let manager = t.start_manager(&[emulated, &format!("--secure-port={port}")]);

    manager.wait_log("is newer than the API server's 1.34");
    for probe in ["/readyz", "/healthz"] {
        Caller::anonymous(&port).wait(probe, 200, "ok");
    }
    t.create(deployment("web", 2));
    t.wait_ready_pods(2);
    t.wait_quiet();

    // This server drops the count, so it would always be pending.
    let no_count = "--feature-gates=DeploymentReplicaSetTerminatingReplicas=false";
    let plan = run(&mut t.plan(&[emulated, no_count]));
    for (controller, resource) in WAITING {
        let api = format!("for the API server to serve {resource}.");
        assert_eq!(manager.log().matches(&api).count(), 1, "{}", manager.log());
        plan.assert(
            3,
            &[&format!("not evaluated: {controller}: it waits {api}")],
        );
    }
    let log = manager.log();
    let is_complaint = |line: &&str| line.starts_with('E') || line.contains("Cannot ");
    assert_eq!(log.lines().find(is_complaint), None);
}
