//! etcd goes back to a snapshot under a running manager.

use super::*;

const CONTROLLERS: &str =
    "--controllers=deployment,replicaset,namespace,garbagecollector,pvc-protection";

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_restore_of_etcd_destroys_nothing_whichever_watch_comes_back_last() {
    restore_under_the_manager(Revision::StaysBehind);
}

/// Then no list's version goes backwards, as when etcd is restored with `--bump-revision`.
#[test]
#[ignore = "long: takes half a minute"]
fn long_a_restore_is_noticed_even_if_the_revision_has_passed_the_old_one() {
    restore_under_the_manager(Revision::Overtakes);
}

/// What etcd's revision does after the restore, before the manager can look.
#[derive(PartialEq)]
enum Revision {
    StaysBehind,
    Overtakes,
}

fn restore_under_the_manager(revision: Revision) {
    let t = Test::own_cluster().start();
    let proxy = proxy(&t);
    start_behind(&t, &proxy, &[CONTROLLERS]);
    let doomed = t.another_namespace();
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    doomed.create(object("v1", "PersistentVolumeClaim", "data").with(json!({"spec": spec})));
    doomed.create(
        object("v1", "ConfigMap", "held")
            .with(json!({"metadata": {"finalizers": ["example.com/hold"]}})),
    );
    t.create(deployment("web", 3));
    let pods = t.wait_ready_pods(3);
    t.wait_status("deployment/web", json!({"availableReplicas": 3}));
    let snapshot = t.plane().snapshot().expect("etcd is copied");

    t.set_image("deployment/web", "app:2");
    t.wait_list("pods", "all are new", |pods| {
        pods.len() == 3 && pods.iter().all(|pod| pod.image() == "app:2")
    });
    t.delete(&format!("namespace/{}", doomed.namespace));
    doomed.wait_gone("pvc/data");
    let version = |object: Value| {
        object
            .text("/metadata/resourceVersion")
            .parse::<u64>()
            .expect("a number")
    };
    let last_version = version(t.create(object("v1", "ConfigMap", "last")));

    proxy.script(|_| Some(Fault::Refuse(503)));
    block_on(t.plane().restore(&snapshot)).expect("etcd is restored");
    let filler = |count: u64| {
        object("v1", "ConfigMap", "filler").with(json!({"data": {"count": count.to_string()}}))
    };
    let mut count = 0;
    while revision == Revision::Overtakes && version(t.apply(filler(count))) < last_version + 50 {
        count += 1;
    }
    let late = InjectedFaults::by(&proxy, |request| {
        let is_late = matches!(
            &*request.resource,
            "namespaces" | "deployments" | "replicasets"
        );
        (is_late && matches!(&*request.verb, "list" | "watch")).then_some(Fault::Refuse(503))
    });
    if Which::under_test() == Which::Trimtab {
        t.manager().wait_log("as after a restore of etcd");
    }
    late.wait(&t, 3);
    // The passing of time is the fault: a terminating namespace is swept again within this.
    std::thread::sleep(Duration::from_secs(8));
    let assert_nothing_destroyed = || {
        assert!(
            !doomed.get("pvc/data").is_terminating()
                && !doomed.get("configmap/held").is_terminating()
        );
        let kept: Vec<_> = t
            .list("pods")
            .into_iter()
            .filter(|pod| pod.is_active() && pod.image() == "app:1")
            .collect();
        assert_eq!(uids(&kept), uids(&pods));
    };
    assert_nothing_destroyed();

    if upstream_differs("its caches stay in the history that was undone until it is restarted") {
        return;
    }
    proxy.heal();
    t.scale("deployment/web", 4);
    t.wait_status(
        "deployment/web",
        json!({"replicas": 4, "updatedReplicas": 4}),
    );
    t.scale("deployment/web", 3);
    t.wait_status("deployment/web", json!({"replicas": 3}));
    t.barrier();
    assert_nothing_destroyed();
    assert_eq!(t.list("replicasets").len(), 1);
}
