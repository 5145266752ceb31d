//! Coordinated leader election, in which the API server chooses among LeaseCandidates.

use super::election::{ELECT, wait_other_holder};
use super::*;

const GATE: &str = "--feature-gates=CoordinatedLeaderElection=true";

fn start(t: &Test, which: Which, more: &[&str]) -> Manager {
    t.start(which, &[&ELECT[..], &[GATE], more].concat())
}

/// The binary and emulation versions that a candidate stands with.
fn versions(t: &Test, identity: &str) -> [String; 2] {
    let system = t.in_namespace("kube-system");
    let candidate = system.get(&format!("leasecandidate/{identity}"));
    assert_eq!(candidate["spec"]["strategy"], "OldestEmulationVersion");
    ["/spec/binaryVersion", "/spec/emulationVersion"].map(|it| candidate.text(it).into())
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_the_oldest_candidate_leads_whether_it_is_upstream_or_trimtab() {
    let t = Test::own_cluster()
        .version("1.34.3")
        .api_server_flag(GATE)
        .api_server_flag("--runtime-config=coordination.k8s.io/v1beta1=true")
        .start();
    let pods = t.record("pods");
    let scale = |replicas: u8| {
        t.scale("deployment/web", replicas.into());
        t.wait_ready_pods(replicas.into());
    };
    t.create(deployment("web", 0));

    let ours = start(&t, Which::Trimtab, &[]);
    let our_identity = wait_other_holder(&t, "");
    assert_eq!(versions(&t, &our_identity), ["1.37.0", "1.34.0"]);
    scale(1);

    // Both behave as 1.34, so the older binary is preferred.
    start(&t, Which::Upstream, &[]);
    let upstream_identity = wait_other_holder(&t, &our_identity);
    assert_eq!(versions(&t, &upstream_identity), ["1.34.3", "1.34.0"]);
    ours.wait_log("Released the Lease");
    ours.wait_log(&format!("Standing by: {upstream_identity} holds the Lease"));
    scale(2);

    // Upstream exits when it makes way.
    let oldest = start(&t, Which::Trimtab, &["--emulated-version=1.33"]);
    let oldest_identity = wait_other_holder(&t, &upstream_identity);
    assert_eq!(versions(&t, &oldest_identity), ["1.37.0", "1.33.0"]);
    scale(3);

    // The first manager is chosen only if it answers a ping, long after its candidate was made.
    assert!(oldest.stop().success() && oldest.log().contains("Released the Lease"));
    t.wait_until("the first manager leads again", || {
        holder(&t) == our_identity
    });
    scale(4);
    assert_eq!((pods.created().len(), pods.deleted().len()), (4, 0));
    for manager in [ours, oldest] {
        let log = manager.log();
        assert!(!log.contains("the LeaseCandidate"), "{log}");
    }
}
