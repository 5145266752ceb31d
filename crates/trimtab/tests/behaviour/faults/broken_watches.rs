//! Watches that are cut, refused or late, and what may be destroyed meanwhile.

use super::*;

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_broken_watches_cost_no_data_and_hold_up_only_what_rests_on_them() {
    let cluster = Test::own_cluster().start();
    let proxy = proxy(&cluster);
    start_behind(
        &cluster,
        &proxy,
        &["--controllers=deployment,replicaset,garbagecollector"],
    );
    cluster.barrier();
    for story in [
        an_orphaning_deletion_frees_a_dependent_that_the_watch_has_not_shown,
        an_orphaning_deletion_waits_for_a_kind_that_cannot_be_listed,
        a_scale_down_needs_current_pods_and_a_scale_up_does_not,
    ] {
        story(&cluster.another_namespace(), &proxy);
        proxy.heal();
    }
}

fn refuse(proxy: &FaultProxy, verbs: &'static [&str], resource: &'static str) -> InjectedFaults {
    let faults = InjectedFaults::by(proxy, move |request| {
        (request.resource == resource && verbs.contains(&&*request.verb))
            .then_some(Fault::Refuse(503))
    });
    proxy.cut_watches();
    faults
}

fn dependent_of(owner: &Value) -> Value {
    object("v1", "Secret", "dependent")
        .with(json!({"metadata": {"ownerReferences": [owner.owner_reference()]}}))
}

#[track_caller]
fn assert_freed(t: &Test) {
    t.wait_gone("configmap/owner");
    assert_eq!(
        t.get("secret/dependent")["metadata"]["ownerReferences"],
        Value::Null
    );
}

fn an_orphaning_deletion_frees_a_dependent_that_the_watch_has_not_shown(
    t: &Test,
    proxy: &FaultProxy,
) {
    if upstream_differs("it lets the owner go, and then collects the dependent") {
        return;
    }
    proxy.lag_watches("secrets", Duration::MAX);
    t.create(dependent_of(&t.create(object("v1", "ConfigMap", "owner"))));

    t.delete_with("configmap/owner", json!({"propagationPolicy": "Orphan"}));

    assert_freed(t);
}

fn an_orphaning_deletion_waits_for_a_kind_that_cannot_be_listed(t: &Test, proxy: &FaultProxy) {
    if upstream_differs("it lets the owner go, and then collects the dependent") {
        return;
    }
    refuse(proxy, &["list", "watch"], "secrets").wait(t, 1);
    t.create(dependent_of(&t.create(object("v1", "ConfigMap", "owner"))));

    t.delete_with("configmap/owner", json!({"propagationPolicy": "Orphan"}));

    let warning = t.wait_event(
        "configmap/owner",
        "OrphaningBlocked",
        "waits until secrets can be listed",
    );
    assert_eq!(warning["type"], "Warning");
    t.wait_for(
        "configmap/owner",
        json!({"metadata": {"finalizers": ["orphan"]}}),
    );
    proxy.heal();
    assert_freed(t);
}

fn a_scale_down_needs_current_pods_and_a_scale_up_does_not(t: &Test, proxy: &FaultProxy) {
    t.create(replica_set("web", 3));
    t.wait_status("rs/web", json!({"readyReplicas": 3}));
    let active = |count: usize| {
        t.wait_list("pods?labelSelector=app=web", "the count", |pods| {
            super::count(pods, Value::is_active) == count
        })
    };
    refuse(proxy, &["watch"], "pods").wait(t, 1);
    t.scale("rs/web", 2);
    active(2);

    if upstream_differs("it deletes by whatever its cache last showed") {
        return;
    }
    refuse(proxy, &["list", "watch"], "pods").wait(t, 1);
    t.scale("rs/web", 1);
    t.wait_status("rs/web", json!({"replicas": 2}));
    t.create(replica_set("other", 1));
    t.wait_count("pods?labelSelector=app=other", 1);
    t.wait_quiet();
    active(2);
    proxy.heal();
    active(1);
}
