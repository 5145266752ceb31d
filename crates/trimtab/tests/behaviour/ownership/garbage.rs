use super::*;

#[test]
fn deleting_a_deployment_removes_its_replica_sets_and_pods() {
    let t = Test::new();
    for policy in ["Background", "Foreground"] {
        t.create(deployment("web", 2));
        t.wait_ready_pods(2);
        t.delete_with("deployment/web", json!({"propagationPolicy": policy}));
        for kind in ["deployments", "replicasets", "pods"] {
            t.wait_count(kind, 0);
        }
    }
}

#[test]
fn an_object_lives_as_long_as_one_of_its_owners() {
    let t = Test::new();
    let first = t.create(object("v1", "Secret", "first"));
    let second = t.create(object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        &t.unique("second"),
    ));
    t.create(owned("child", &[&first, &second]));

    t.delete("secret/first");
    let child = t.wait("configmap/child", "one owner", |it| {
        it.items("/metadata/ownerReferences").len() == 1
    });
    assert_eq!(child.text("/metadata/ownerReferences/0/uid"), second.uid());

    t.delete(&second.target());
    t.wait_gone("configmap/child");
}

#[test]
fn foreground_deletion_waits_for_the_dependents_that_block_it() {
    let t = Test::new();
    let owner = t.create(owned("owner", &[]));
    let other = t.create(owned("other", &[]));
    let child = t.create(owned("child", &[&owner]));
    t.create(held(owned("grandchild", &[&child])));
    t.create(owned("shared", &[&owner, &other]));
    let loose = owner
        .owner_reference()
        .with(json!({"blockOwnerDeletion": false}));
    t.create(held(owned("loose", &[])).with(json!({"metadata": {"ownerReferences": [loose]}})));

    t.delete_with(
        "configmap/owner",
        json!({"propagationPolicy": "Foreground"}),
    );
    for name in ["child", "grandchild", "loose"] {
        t.wait(
            &format!("configmap/{name}"),
            "terminating",
            Value::is_terminating,
        );
    }
    collector_has_run(&t);
    t.get("configmap/owner")
        .assert_has(json!({"metadata": {"finalizers": ["foregroundDeletion"]}}));

    release(&t, "configmap/grandchild");
    t.wait_gone("configmap/owner");
    assert!(t.exists("configmap/loose") && !t.exists("configmap/child"));
    assert_eq!(
        t.get("configmap/shared")
            .items("/metadata/ownerReferences")
            .len(),
        1
    );
}

#[test]
fn foreground_deletion_of_a_blocking_cycle_finishes() {
    let t = Test::new();
    let first = t.create(owned("first", &[]));
    let second = t.create(owned("second", &[&first]));
    let third = t.create(owned("third", &[&second]));
    t.patch("configmap/first", owned("first", &[&third]));

    t.delete_with(
        "configmap/first",
        json!({"propagationPolicy": "Foreground"}),
    );
    for object in [first, second, third] {
        t.wait_gone(&object.target());
    }
}

#[test]
fn orphaned_dependents_stay_and_an_orphan_finalizer_stops_the_cascade() {
    let t = Test::new();
    let owner = t.create(owned("owner", &[]));
    let child = t.create(owned("child", &[&owner]));
    let middle =
        t.create(owned("middle", &[&child]).with(json!({"metadata": {"finalizers": ["orphan"]}})));
    t.create(owned("leaf", &[&middle]));
    let free = |target| {
        t.get(target)
            .assert_has(json!({"metadata": {"ownerReferences": [], "deletionTimestamp": null}}))
    };

    t.delete_with("configmap/owner", json!({"propagationPolicy": "Orphan"}));
    t.wait_gone("configmap/owner");
    free("configmap/child");

    t.delete("configmap/child");
    t.wait_gone("configmap/middle");
    collector_has_run(&t);
    free("configmap/leaf");
}

#[test]
fn an_owner_counts_only_with_its_uid_and_in_its_namespace() {
    let t = Test::new();
    let former = t.create(owned("owner", &[]));
    t.delete("configmap/owner");
    let owner = t.create(owned("owner", &[]));
    t.create(owned("proper", &[&owner]));
    t.create(owned("outdated", &[&former]));
    t.wait_gone("configmap/outdated");

    let elsewhere = t.another_namespace();
    elsewhere.create(owned("stray", &[&owner]));
    elsewhere.wait_gone("configmap/stray");
    let text = format!("does not exist in namespace {:?}", elsewhere.namespace);
    let event = elsewhere.wait_event("configmap/stray", "OwnerRefInvalidNamespace", &text);
    event.assert_has(
        json!({"type": "Warning", "source": {"component": "garbage-collector-controller"}}),
    );
    collector_has_run(&t);
    assert!(t.exists("configmap/proper"));
}

#[test]
fn an_owner_that_cannot_be_looked_up_is_never_taken_for_gone() {
    let t = Test::new();
    let absent = |version, kind| {
        object(version, kind, "absent").with(json!({"metadata": {"uid": t.unique(kind)}}))
    };
    t.create(owned(
        "unknown-kind",
        &[
            &absent("nowhere.example.com/v1", "Mystery"),
            &absent("v1", "Secret"),
        ],
    ));
    t.create(owned(
        "unknown-version",
        &[&absent("apps/v1beta2", "Deployment")],
    ));
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        &t.unique("dependent"),
    );
    let role = t.create(role.with(
        json!({"metadata": {"ownerReferences": [absent("v1", "ConfigMap").owner_reference()]}}),
    ));

    collector_has_run(&t);
    for target in [
        "configmap/unknown-kind",
        "configmap/unknown-version",
        &role.target(),
    ] {
        assert!(t.exists(target), "{target}");
    }
}

#[test]
fn custom_resources_take_part_from_when_their_kind_appears_until_it_vanishes() {
    let t = Test::new();
    let group = format!("{}.example.com", t.unique("garbage"));
    let widget = |name| object(&format!("{group}/v1"), "Widget", name);
    t.create(owned(
        "early",
        &[&widget("never").with(json!({"metadata": {"uid": "never"}}))],
    ));
    let definition = t.create(widget_definition(&group));
    t.wait_gone("configmap/early");

    let owner = t.create(owned("owner", &[]));
    let middle = t.create(
        widget("middle").with(json!({"metadata": {"ownerReferences": [owner.owner_reference()]}})),
    );
    t.create(owned("leaf", &[&middle]));
    t.create(owned("last", &[&t.create(widget("last"))]));
    t.delete("configmap/owner");
    t.wait_gone("configmap/leaf");
    assert!(t.exists("configmap/last"));

    t.delete(&definition.target());
    t.wait_gone("configmap/last");
}

#[test]
fn an_orphan_finalizer_stops_a_foreground_cascade_too() {
    if upstream_differs("it deletes such a dependent in the foreground") {
        return;
    }
    let t = Test::new();
    let owner = t.create(owned("owner", &[]));
    let middle =
        t.create(owned("middle", &[&owner]).with(json!({"metadata": {"finalizers": ["orphan"]}})));
    t.create(owned("leaf", &[&middle]));
    collector_has_run(&t);
    t.delete_with(
        "configmap/owner",
        json!({"propagationPolicy": "Foreground"}),
    );
    t.wait_gone("configmap/owner");
    collector_has_run(&t);
    assert!(t.exists("configmap/leaf"));
}
