//! A manager that starts on what another has left.

use super::{
    attach::{attach, attachment, mount},
    protection::pod_with_scratch,
    resource_claim::{allocate, claim_template, pod_with_template, wait_generated, wait_reserved},
    *,
};

/// Leaves the first `writes` of the four that bind the claim `name` to its volume.
fn half_bind(t: &Test, name: &str, writes: usize) {
    let volume_target = pv(t, name);
    let claim_target = format!("pvc/{name}");
    t.create(volume(t, name, "1Gi"));
    t.patch(
        &format!("{volume_target}/status"),
        json!({"status": {"phase": "Available"}}),
    );
    let claim = t.create(claim(t, name, "1Gi"));
    let chosen = || json!({"metadata": {"annotations": {BOUND_BY_CONTROLLER: "yes"}}});
    let complete = json!({
        "metadata": {"annotations": {BIND_COMPLETED: "yes"}},
        "spec": {"volumeName": t.unique(name)},
    });
    let steps = [
        (
            volume_target.clone(),
            chosen().with(pointing_at(t, name, Some(claim.uid()))),
        ),
        (
            format!("{volume_target}/status"),
            json!({"status": {"phase": "Bound"}}),
        ),
        (claim_target, chosen().with(complete)),
    ];
    for (target, patch) in steps.into_iter().take(writes) {
        t.patch(&target, patch);
    }
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_every_half_written_binding_is_finished_or_undone() {
    let t = Test::own_cluster()
        .version("1.34.3")
        .nodes(2)
        .without_binding()
        .start();
    t.create(claim(&t, "a-rival", "1Gi"));
    for writes in 1..=3 {
        half_bind(&t, &format!("after-{writes}"), writes);
    }
    // Volumes whose claim has been bound elsewhere: one chosen by a manager, one by a user, one
    // provisioned.
    let elsewhere = pointing_at(&t, "after-3", Some(t.get("pvc/after-3").uid()));
    let spare = |name, annotations: Value| {
        volume(&t, name, "1Mi")
            .with(elsewhere.clone())
            .with(json!({"metadata": {"annotations": annotations}}))
    };
    t.create(spare("chosen", json!({BOUND_BY_CONTROLLER: "yes"})));
    t.create(spare("reserved", json!({})));
    let deletable = json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    t.create(
        spare(
            "provisioned",
            json!({"pv.kubernetes.io/provisioned-by": DRIVER}),
        )
        .with(deletable),
    );
    // A claim that went in the middle, and one that believes another's volume to be its own.
    t.create(volume(&t, "orphaned", "1Gi").with(pointing_at(
        &t,
        "a-rival",
        Some("an-earlier-one"),
    )));
    let believing = json!({
        "metadata": {"annotations": {BIND_COMPLETED: "yes"}},
        "spec": {"volumeName": t.unique("after-1")},
    });
    t.create(claim(&t, "a-misbound", "1Gi").with(believing));
    // A ResourceClaim that its pod's status does not name yet.
    t.create(claim_template());
    let owner = t
        .create(pod_with_template("gpu").with(unschedulable()))
        .owner_reference();
    let made = json!({
        "ownerReferences": [owner],
        "annotations": {"resource.kubernetes.io/pod-claim-name": "gpu"},
    });
    t.create(
        object("resource.k8s.io/v1", "ResourceClaim", "made")
            .with(json!({"metadata": made, "spec": {}})),
    );
    let history = t.record("pv");

    t.start_manager(&[
        ONLY_STORAGE,
        "--pvclaimbinder-sync-period=1s",
        "--enable-dynamic-provisioning=false",
    ]);

    for name in ["after-1", "after-2", "after-3"] {
        let claim = wait_bound(&t, name, name);
        assert_eq!(claim["status"]["capacity"]["storage"], "1Gi");
        history.always("it keeps its claim", |volumes| {
            volumes.iter().any(|it| {
                it.name() == t.unique(name) && it["spec"]["claimRef"]["uid"] == claim.uid()
            })
        });
    }
    let freed = wait_phase(&t, &pv(&t, "chosen"), "Available");
    assert!(
        freed["spec"]["claimRef"].is_null() && freed.annotation(BOUND_BY_CONTROLLER).is_empty()
    );
    wait_phase(&t, &pv(&t, "reserved"), "Available")
        .assert_has(json!({"spec": {"claimRef": {"name": "after-3", "uid": ""}}}));
    wait_phase(&t, &pv(&t, "provisioned"), "Released");
    wait_phase(&t, &pv(&t, "orphaned"), "Released");
    wait_phase(&t, "pvc/a-misbound", "Lost");
    t.wait_event(
        "pvc/a-misbound",
        "ClaimMisbound",
        "Two claims are bound to the same volume",
    );
    assert_eq!(wait_generated(&t, "gpu"), "resourceclaim/made");
    assert_eq!(t.list("resourceclaims").len(), 1);

    t.create(class(&t.namespace, DRIVER));
    a_claim_without_a_class_gets_the_default_once_there_is_one(&t.another_namespace());
    the_scheduler_picks_a_local_volume_by_its_node(&t.another_namespace());
    let rival = t.get("pvc/a-rival");
    assert!(
        rival["status"]["phase"] == "Pending" && rival["metadata"]["annotations"].is_null(),
        "{rival}"
    );
}

fn a_claim_without_a_class_gets_the_default_once_there_is_one(t: &Test) {
    for (name, class) in [("open", Value::Null), ("classless", json!(""))] {
        t.create(claim(t, name, "1Gi").with(json!({"spec": {"storageClassName": class}})));
    }
    offer(t, [volume(t, "v", "1Gi")]);
    let default = json!({"metadata": {"annotations": {
        "storageclass.kubernetes.io/is-default-class": "true",
    }}});
    t.create(class(&t.namespace, DRIVER).with(default));
    assert_eq!(
        wait_bound(t, "open", "v")["spec"]["storageClassName"],
        t.namespace
    );
    assert_eq!(t.get("pvc/classless")["spec"]["storageClassName"], "");
}

fn the_scheduler_picks_a_local_volume_by_its_node(t: &Test) {
    let _scheduler = block_on(t.plane().start_scheduler()).expect("the scheduler starts");
    t.create(
        class(&t.namespace, "kubernetes.io/no-provisioner")
            .with(json!({"volumeBindingMode": "WaitForFirstConsumer"})),
    );
    let nodes = t.nodes().names();
    let local = |(node, size): (&String, &str)| {
        t.patch(&format!("node/{node}"), json!({"spec": {"taints": null}}));
        let term = json!({"matchExpressions": [{
            "key": "kubernetes.io/hostname",
            "operator": "In",
            "values": [node],
        }]});
        let spec = json!({
            "nfs": null,
            "local": {"path": "/simulated"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        volume(t, node, size).with(json!({"spec": spec}))
    };
    offer(t, nodes.iter().zip(["1Gi", "9Gi"]).map(local));
    t.create(claim(t, "data", "1Gi"));
    t.create(
        pod_with("web", "data")
            .with(json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": nodes[1]}}})),
    );
    wait_bound(t, "data", &nodes[1]);
    t.wait_for("pod/web", on_node(&nodes[1]));
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_nothing_is_written_to_storage_that_upstream_has_settled() {
    let t = Test::own_cluster().version("1.34.3").start();
    let upstream = t.start(
        Which::Upstream,
        &[ONLY_STORAGE, "--pvclaimbinder-sync-period=1s"],
    );
    let nodes = t.nodes().names();
    t.create(class(&t.namespace, DRIVER).with(json!({"allowVolumeExpansion": true})));
    for name in [
        "attached",
        "attaching",
        "unmounting",
        "growing",
        "released",
        "lost",
    ] {
        bound(&t, name, csi_volume(&t, name));
    }
    bound(
        &t,
        "failed",
        volume(&t, "failed", "1Gi")
            .with(json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}})),
    );
    offer(
        &t,
        [
            volume(&t, "free", "1Gi"),
            volume(&t, "reserved", "1Gi").with(pointing_at(&t, "future", None)),
        ],
    );
    for name in ["attached", "attaching", "unmounting"] {
        t.create(pod_with(name, name).with(on_node(&nodes[0])));
    }
    for name in ["attached", "unmounting"] {
        attach(&t, name, &nodes[0]);
    }
    mount(&t, &nodes[0], &["attached", "unmounting"]);
    t.wait_for(&attachment("attaching", &nodes[0]), json!({}));
    t.create(pod_with("rival", "attached").with(on_node(&nodes[1])));
    t.wait_event("pod/rival", "FailedAttachVolume", "Multi-Attach");
    t.create(pod_with_scratch(&t, "scratch"));
    t.create(claim_template());
    t.create(pod_with_template("gpu"));
    let devices = wait_generated(&t, "gpu");
    allocate(&t, &devices);
    wait_reserved(&t, &devices, &["gpu"]);
    let class = object("storage.k8s.io/v1", "VolumeAttributesClass", "fast");
    t.create(class.with(json!({"driverName": DRIVER, "parameters": {"iops": "9"}})));
    t.patch(
        "pvc/growing",
        json!({"spec": {
            "volumeAttributesClassName": "fast",
            "resources": {"requests": {"storage": "2Gi"}},
        }}),
    );
    t.patch(
        &pv(&t, "growing"),
        json!({"spec": {"capacity": {"storage": "2Gi"}}}),
    );
    t.wait_event("pvc/growing", "ExternalExpanding", "");
    let doomed = [
        "pod/unmounting",
        "pvc/released",
        "pvc/failed",
        "pvc/attached",
        "volumeattributesclass/fast",
    ];
    for target in doomed
        .into_iter()
        .chain([&*pv(&t, "attached"), &pv(&t, "lost")])
    {
        t.delete(target);
    }
    t.patch(&pv(&t, "lost"), json!({"metadata": {"finalizers": null}}));
    t.wait_gone("pod/unmounting");
    wait_phase(&t, "pvc/lost", "Lost");
    wait_phase(&t, &pv(&t, "released"), "Released");
    wait_phase(&t, &pv(&t, "failed"), "Failed");
    t.wait_event("pvc/scratch-scratch", "ExternalProvisioning", "");
    t.wait_no_write_is_planned(&[ONLY_STORAGE]);
    upstream.stop();
    t.wait_quiet();
    t.assert_no_write_is_planned(&[ONLY_STORAGE]);
    let writes = || {
        t.writes_where(&|write| {
            !["events", "leases", "serviceaccounts"].contains(&&*write.resource)
        })
    };
    let before = writes().len();

    t.start(Which::Trimtab, &[ONLY_STORAGE]);

    // Each of these repeats an event, which shows that its controller has looked.
    for (target, reason) in [
        ("pod/rival", "FailedAttachVolume"),
        ("pvc/growing", "ExternalExpanding"),
        ("pvc/scratch-scratch", "ExternalProvisioning"),
    ] {
        t.wait_until(&format!("{target} is looked at"), || {
            count(&t.events(target), |event| event["reason"] == reason) > 1
        });
    }
    t.wait_quiet();
    assert_eq!(writes()[before..], []);
}
