//! What holds for every kind of workload.

#[cfg(target_os = "linux")]
mod large_templates;
mod names;

use crate::support::*;

/// How many times the manager has asked for a pod in this namespace, dry runs and refusals
/// included.
fn pod_creates(t: &Test) -> usize {
    t.writes()
        .iter()
        .filter(|write| write.verb == "create" && write.resource == "pods")
        .count()
}

#[test]
#[ignore = "slow: waits for sixty attempts"]
fn slow_any_change_of_a_pod_ends_its_owners_backoff() {
    for owner in [
        replica_set("web", 3),
        stateful_set("web", 3),
        daemon_set("web"),
    ] {
        let t = Test::new();
        t.create(owner.clone());
        let pods = t.wait_ready_pods(3);
        t.set_refused(Operation::Create, "pods", true);
        t.delete(&pods[2].target());

        // By its backoff alone, twenty attempts would take minutes.
        t.wait_until("twenty attempts", || {
            let touch = json!({"metadata": {"annotations": {
                "touched": jiff::Timestamp::now().to_string(),
            }}});
            t.patch(&pods[0].target(), touch);
            pod_creates(&t) >= 3 + 20
        });
        t.delete(&owner.target());
    }
}
