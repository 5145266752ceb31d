//! Requests that fail, or seem to.

use super::*;

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_create_whose_reply_is_lost_makes_no_second_pod() {
    if upstream_differs("it makes another pod, and deletes the surplus later") {
        return;
    }
    let cluster = Test::own_cluster().start();
    let proxy = proxy(&cluster);
    start_behind(&cluster, &proxy, &[]);
    let made = [Fault::LoseReply, Fault::ReplaceReply(504)].map(|fault| {
        let t = cluster.another_namespace();
        let history = t.record("pods");
        let mut creates = 0;
        proxy.lag_watches("pods", Duration::from_secs(3));
        // Each owner's first create, and more.
        let faults = InjectedFaults::by(&proxy, move |request| {
            let is_create = request.verb == "create" && request.resource == "pods";
            creates += usize::from(is_create);
            (is_create && creates <= 8).then(|| fault.clone())
        });

        for owner in owners_of_three() {
            t.create(owner);
        }

        t.wait_status("rs/rs", json!({"replicas": 3, "readyReplicas": 3}));
        t.wait_status("rc/rc", json!({"replicas": 3, "readyReplicas": 3}));
        t.wait_status("ds/ds", json!({"numberReady": 3}));
        t.wait_status("job/job", json!({"ready": 3}));
        faults.wait(&t, 8);
        proxy.heal();
        t.barrier();
        pods_made(&history)
    });
    assert_eq!(
        made, [[3; 4]; 2],
        "pods of a ReplicaSet, ReplicationController, DaemonSet and Job"
    );
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_a_rollout_keeps_its_bounds_through_refusals_cut_watches_and_compactions() {
    if upstream_differs("it exceeds maxSurge in some runs") {
        return;
    }
    let t = Test::own_cluster().start();
    let proxy = proxy(&t);
    start_behind(&t, &proxy, &[]);
    t.create(bounded_deployment());
    t.wait_ready_pods(4);
    let history = t.record("pods");

    // In each dozen requests, a burst of 429 and one of 500.
    let mut requests = 0;
    let faults = InjectedFaults::by(&proxy, move |request| {
        requests += 1;
        match requests % 12 {
            0 | 1 => Some(Fault::Refuse(429)),
            5 | 6 => Some(Fault::Refuse(500)),
            2 | 7 | 9 if request.verb == "watch" => Some(Fault::Refuse(410)),
            _ => None,
        }
    });
    t.set_image("deployment/web", "app:2");
    for more in [3, 9] {
        faults.wait(&t, more);
        proxy.cut_watches();
    }
    t.until("the rollout ends", || has_rolled_out(&t, "app:2"));

    proxy.heal();
    t.wait_status(
        "deployment/web",
        json!({"replicas": 4, "updatedReplicas": 4, "availableReplicas": 4}),
    );
    assert_within_bounds(&history);
    assert_eq!(
        (history.created().len(), t.list("replicasets").len()),
        (4, 2)
    );
    t.assert_settled("deployment/web");
}
