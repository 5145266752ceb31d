//! Views that are late, old or broken off.

use super::*;

/// Upstream would otherwise begin each list as a watch, and so never start while its watches are
/// held.
const PLAIN_LISTS: &str = "--feature-gates=WatchListClient=false";

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_list_after_a_410_finds_what_the_watch_missed() {
    let t = Test::own_cluster().start();
    let proxy = proxy(&t);
    start_behind(&t, &proxy, &[]);
    t.create(replica_set("web", 3));
    t.create(stateful_set("db", 1));
    t.wait_status("rs/web", json!({"readyReplicas": 3}));
    t.wait_status("sts/db", json!({"readyReplicas": 1}));
    let history = t.record("pods");
    let pods = t.list("pods");

    proxy.lag_watches("", Duration::MAX);
    for pod in &pods[..2] {
        t.delete_with(&pod.target(), json!({"gracePeriodSeconds": 0}));
    }
    t.create(replica_set("unseen", 1));
    let faults = compact(&proxy);
    proxy.lag_watches("", Duration::ZERO);

    t.wait_ready_pods(5);
    faults.wait(&t, 3);
    t.barrier();
    assert_eq!((history.created().len(), history.deleted().len()), (3, 2));
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_a_server_with_an_older_view_undoes_nothing() {
    let t = Test::own_cluster().start();
    let proxy = proxy(&t);
    let manager = start_behind(&t, &proxy, &[PLAIN_LISTS]);
    t.create(replica_set("web", 1));
    t.create(stateful_set("db", 1));
    t.wait_ready_pods(2);
    // In this view the ReplicaSet lacks two pods, and the StatefulSet is about to have one too
    // many.
    let version = t
        .scale("rs/web", 3)
        .text("/metadata/resourceVersion")
        .parse()
        .unwrap();
    t.scale("sts/db", 2);
    t.wait_status("rs/web", json!({"readyReplicas": 3}));
    t.wait_status("sts/db", json!({"readyReplicas": 2}));
    let history = t.record("pods");
    let fall_behind = || {
        let mut expired = false;
        proxy.lag_watches("pods", Duration::MAX);
        proxy.lag_watches("statefulsets", Duration::MAX);
        InjectedFaults::by(&proxy, move |request| {
            match (&*request.verb, &*request.resource) {
                ("watch", "pods") if !std::mem::replace(&mut expired, true) => {
                    Some(Fault::Refuse(410))
                }
                ("list", "pods" | "statefulsets") => Some(Fault::OlderView(version)),
                _ => None,
            }
        })
    };
    let assert_nothing_undone = |when: &str| {
        t.wait_status(&t.create(replica_set(when, 0)).target(), json!({}));
        t.wait_quiet();
        assert_eq!(
            (names(&history.created()), names(&history.deleted())),
            (vec![], vec![]),
            "made, deleted: {when}"
        );
    };

    let faults = fall_behind();
    proxy.cut_watches();
    faults.wait(&t, 2);
    assert_nothing_undone("reconnected");

    if upstream_differs("its first list takes any version, so it makes pods that exist") {
        return;
    }
    manager.kill();
    let faults = fall_behind();
    start_behind(&t, &proxy, &[PLAIN_LISTS]);
    faults.wait(&t, 2);
    assert_nothing_undone("restarted");
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_standby_whose_pod_watch_was_held_back_makes_no_duplicate_on_taking_over() {
    let t = Test::own_cluster().start();
    let flags = ["--leader-elect=true", PLAIN_LISTS];
    let leader = t.start_manager(&[flags[0], WORKLOADS]);
    t.barrier();
    let proxy = proxy(&t);
    proxy.lag_watches("pods", Duration::MAX);
    let watches = InjectedFaults::by(&proxy, |request| {
        (request.verb == "watch" && request.resource == "pods")
            .then_some(Fault::Delay(Duration::ZERO))
    });
    start_behind(&t, &proxy, &flags);
    // Upstream's standby watches nothing.
    watches.wait(&t, usize::from(Which::under_test() == Which::Trimtab));
    let history = t.record("pods");
    for owner in owners_of_three() {
        t.create(owner);
    }
    t.wait_ready_pods(12);
    t.wait_quiet();

    // The new leader's own list is slow, too.
    proxy.script(|request| {
        let of_all_pods =
            request.verb == "list" && request.resource == "pods" && request.namespace.is_empty();
        of_all_pods.then_some(Fault::Delay(Duration::from_secs(3)))
    });
    leader.stop();
    t.scale("rs/rs", 4);

    t.wait_ready_pods(13);
    proxy.heal();
    t.barrier();
    assert_eq!(pods_made(&history), [4, 3, 3, 3]);
}

#[test]
#[ignore = "long: takes half a minute"]
fn long_a_connection_that_goes_silent_is_replaced() {
    let t = Test::own_cluster().start();
    let proxy = proxy(&t);
    start_behind(&t, &proxy, &[]);
    t.create(bounded_deployment());
    t.wait_ready_pods(4);
    let history = t.record("pods");
    t.set_image("deployment/web", "app:2");
    t.wait_count("replicasets", 2);

    proxy.silence_connections();
    let began = std::time::Instant::now();
    t.create(replica_set("unseen", 1));

    t.wait_status("rs/unseen", json!({"readyReplicas": 1}));
    eprintln!("back at work after {:.0?}", began.elapsed());
    t.until("the rollout ends", || has_rolled_out(&t, "app:2"));
    if !upstream_differs("it exceeds maxSurge in some runs") {
        assert_within_bounds(&history);
    }
}

#[test]
#[ignore = "long: takes six minutes"]
fn long_a_pod_watch_held_for_over_five_minutes_makes_no_second_pod() {
    if upstream_differs("it stops expecting its pods after five minutes, and makes them again") {
        return;
    }
    let t = Test::own_cluster().start();
    let proxy = proxy(&t);
    start_behind(&t, &proxy, &[]);
    t.barrier();
    let history = t.record("pods");
    proxy.lag_watches("pods", Duration::MAX);
    let owners = owners_of_three().map(|owner| t.create(owner));
    t.wait_ready_pods(12);

    for round in 0..11 {
        // The passing of time is the fault.
        std::thread::sleep(Duration::from_secs(30));
        for owner in &owners {
            t.patch(
                &owner.target(),
                json!({"metadata": {"annotations": {"round": round.to_string()}}}),
            );
        }
    }

    proxy.heal();
    t.barrier();
    assert_eq!(
        pods_made(&history),
        [3; 4],
        "pods of a ReplicaSet, ReplicationController, DaemonSet and Job"
    );
}
