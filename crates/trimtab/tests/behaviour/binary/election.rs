//! The Lease.

use super::*;

/// Often renewed, with room for a loaded machine: upstream exits when it misses its deadline.
pub(super) const ELECT: [&str; 5] = [
    "--leader-elect=true",
    "--leader-elect-lease-duration=12s",
    "--leader-elect-renew-deadline=11s",
    "--leader-elect-retry-period=500ms",
    "--controllers=deployment,replicaset",
];

#[track_caller]
pub(super) fn wait_other_holder(t: &Test, earlier: &str) -> String {
    t.until("another holds the Lease", || {
        let holder = holder(t);
        if holder.is_empty() || holder == earlier {
            Err(holder)
        } else {
            Ok(holder)
        }
    })
}

/// Lets a whole lease duration pass, counted in the holder's renewals.
fn outlast_the_lease(t: &Test) {
    let leases = t.in_namespace("kube-system").record("leases");
    t.wait_until("the Lease is renewed often", || leases.changes().len() > 28);
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_upstream_and_trimtab_exclude_each_other() {
    let t = Test::own_cluster().start();
    let pods = t.record("pods");
    let upstream = t.start(Which::Upstream, &ELECT);
    let upstream_identity = wait_other_holder(&t, "");
    let ours = t.start(Which::Trimtab, &ELECT);
    ours.wait_log(&format!("Standing by: {upstream_identity} holds the Lease"));
    t.create(deployment("web", 2));
    t.wait_ready_pods(2);
    outlast_the_lease(&t);
    assert_eq!(holder(&t), upstream_identity);

    upstream.kill();
    let our_identity = wait_other_holder(&t, &upstream_identity);
    let upstream = t.start(Which::Upstream, &ELECT);
    upstream.wait_log("attempting to acquire leader lease");
    t.scale("deployment/web", 3);
    t.wait_ready_pods(3);
    outlast_the_lease(&t);
    assert_eq!(holder(&t), our_identity);

    assert!(ours.stop().success() && ours.log().contains("Released the Lease"));
    wait_other_holder(&t, &our_identity);
    t.scale("deployment/web", 4);
    t.wait_ready_pods(4);
    assert_eq!((pods.created().len(), pods.deleted().len()), (4, 0));
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_leader_that_was_frozen_or_cut_off_writes_only_once_it_leads_again() {
    if upstream_differs("it exits when it loses the Lease") {
        return;
    }
    let t = Test::own_cluster().start();
    let manager = t.start_manager(&ELECT);
    t.create(replica_set("web", 1));
    t.wait_status("replicaset/web", json!({"readyReplicas": 1}));
    let identity = holder(&t);

    // Work piles up in the frozen leader's sockets, and the Lease goes to one who writes nothing.
    manager.signal(Signal::Stop);
    let idle = t.start_manager(&[&ELECT[..4], &["--controllers=serviceaccount"]].concat());
    wait_other_holder(&t, &identity);
    t.scale("replicaset/web", 5);
    let before = t.writes();
    manager.signal(Signal::Continue);
    manager.wait_log("holds the Lease");
    t.wait_quiet();
    assert_eq!(t.writes(), before);

    idle.stop();
    t.wait_ready_pods(5);
    t.plane().stop_api_server();
    let losses = || manager.log().matches("lost the leader Lease").count();
    t.until("the Lease is lost again", || {
        if losses() == 2 {
            Ok(())
        } else {
            Err(manager.log())
        }
    });
    block_on(t.plane().restart_api_server()).unwrap();
    t.scale("replicaset/web", 6);
    t.wait_ready_pods(6);
    assert!(holder(&t) == identity && manager.is_running());
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_some_controllers_move_to_trimtab_under_a_lease_of_their_own() {
    let t = Test::own_cluster().start();
    let system = t.in_namespace("kube-system");
    system.kubectl(
        "create role trimtab-lease --verb=get,update --resource=leases --resource-name=trimtab",
    );
    system.kubectl(
        "create rolebinding trimtab-lease --role=trimtab-lease \
        --user=system:kube-controller-manager",
    );
    t.start(
        Which::Upstream,
        &["--leader-elect=true", "--controllers=replicaset"],
    );
    t.start(
        Which::Trimtab,
        &[
            "--leader-elect=true",
            "--controllers=deployment",
            "--leader-elect-resource-name=trimtab",
        ],
    );

    t.create(deployment("web", 2));
    t.wait_status("deployment/web", json!({"availableReplicas": 2}));
    system.wait("lease/trimtab", "it is renewed", |lease| {
        lease["spec"]["renewTime"] != lease["spec"]["acquireTime"]
    });
}
