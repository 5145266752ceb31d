//! Failures after which a write is certain not to have been made.

use super::*;

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_goaway_and_a_dead_webhook_leave_no_write_with_an_unknown_outcome() {
    let t = Test::own_cluster()
        .nodes(0)
        .api_server_flag("--goaway-chance=0.02")
        .start();
    // The test's own client would meet the GOAWAYs too, and kubectl knows them.
    let manager = t.start_manager(&[&PATIENT_LEADER[..], &[WORKLOADS]].concat());
    t.kubectl("create deployment many --image=app:1 --replicas=300");
    t.kubectl("wait deployment/many --for=jsonpath={.status.replicas}=300 --timeout=90s");
    assert_eq!(
        t.kubectl("get events --field-selector=type=Warning -o name"),
        "",
        "no create fails"
    );
    assert!(
        !manager.log().contains("no answer from the API server"),
        "no request fails"
    );

    t.set_dead_webhook(Operation::Create, "pods", true);
    t.kubectl("create deployment refused --image=app:1");
    t.kubectl("wait deployment/refused --for=condition=ReplicaFailure --timeout=90s");
    manager.stop();

    if !upstream_differs("it never releases the Lease") {
        let lease = "get lease kube-controller-manager -o jsonpath={.spec.holderIdentity}";
        assert_eq!(t.in_namespace("kube-system").kubectl(lease), "");
    }
}
