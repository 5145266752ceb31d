use super::*;

#[test]
fn a_claim_gets_the_smallest_volume_that_fits_in_every_way() {
    let t = Test::new();
    let with = |name, size, spec: Value| volume(&t, name, size).with(json!({"spec": spec}));
    offer(
        &t,
        [
            volume(&t, "small", "1Gi"),
            volume(&t, "snug", "3Gi"),
            volume(&t, "roomy", "9Gi"),
            volume(&t, "labelled", "20Gi").with(json!({"metadata": {"labels": {"tier": "gold"}}})),
            with(
                "shared",
                "2Gi",
                json!({"accessModes": ["ReadWriteOnce", "ReadWriteMany"]}),
            ),
            with("block", "2Gi", json!({"volumeMode": "Block"})),
            with(
                "other-class",
                "2Gi",
                json!({"storageClassName": t.unique("other")}),
            ),
        ],
    );
    let has_attributes_classes = !t.server_predates(34);
    if has_attributes_classes {
        let spec = json!({"capacity": {"storage": "2Gi"}, "volumeAttributesClassName": "fast"});
        offer(&t, [csi_volume(&t, "fast").with(json!({"spec": spec}))]);
    }
    let noted = json!({"metadata": {"annotations": {"note": "kept"}}});
    for (expected, spec) in [
        ("snug", json!({})),
        (
            "labelled",
            json!({"selector": {"matchLabels": {"tier": "gold"}}}),
        ),
        ("shared", json!({"accessModes": ["ReadWriteMany"]})),
        ("block", json!({"volumeMode": "Block"})),
        ("fast", json!({"volumeAttributesClassName": "fast"})),
        ("roomy", json!({})),
    ] {
        if expected == "fast" && !has_attributes_classes {
            continue;
        }
        t.create(
            claim(&t, expected, "2Gi")
                .with(json!({"spec": spec}))
                .with(noted.clone()),
        );
        let claim = wait_bound(&t, expected, expected);
        let volume = t.get(&pv(&t, expected));
        claim.assert_has(noted.clone());
        assert_eq!(
            [
                claim.annotation(BOUND_BY_CONTROLLER),
                volume.annotation(BOUND_BY_CONTROLLER)
            ],
            ["yes", "yes"]
        );
        claim["status"].assert_has(json!({
            "capacity": volume["spec"]["capacity"],
            "accessModes": volume["spec"]["accessModes"],
            "currentVolumeAttributesClassName": volume["spec"]["volumeAttributesClassName"],
        }));
    }

    t.create(claim(&t, "late", "2Gi"));
    t.wait_event(
        "pvc/late",
        "ProvisioningFailed",
        &format!("storageclass.storage.k8s.io \"{}\" not found", t.namespace),
    );
    t.create(claim(&t, "classless", "99Ti").with(json!({"spec": {"storageClassName": ""}})));
    t.wait_event(
        "pvc/classless",
        "FailedBinding",
        "no persistent volumes available for this claim and no storage class is set",
    );
    t.create(volume(&t, "new", "2Gi"));
    wait_bound(&t, "late", "new");
}

#[test]
fn rival_claims_never_share_a_volume() {
    let t = Test::new();
    offer(
        &t,
        (0..4).map(|number| volume(&t, &format!("v{number}"), "1Gi")),
    );
    let history = t.record("pvc");
    for number in 0..8 {
        t.create(claim(&t, &format!("c{number}"), "1Gi"));
    }

    t.wait_list("pvc", "four are bound", |claims| {
        count(claims, |it| it["status"]["phase"] == "Bound") == 4
    });
    t.wait_quiet();
    history.always("no volume is named twice", |claims| {
        let named = |claim: &Value| claim.text("/spec/volumeName").to_owned();
        claims.iter().all(|claim| {
            named(claim).is_empty() || count(claims, |other| named(other) == named(claim)) == 1
        })
    });
}

#[test]
fn a_binding_that_a_user_asks_for_is_honoured_or_refused_with_the_reason() {
    let t = Test::new();
    let reserved = volume(&t, "reserved", "9Gi")
        .with(json!({"spec": {"storageClassName": t.unique("other")}}));
    offer(
        &t,
        [
            reserved.with(pointing_at(&t, "mine", None)),
            volume(&t, "named", "5Gi"),
            volume(&t, "small", "1Gi"),
        ],
    );
    let naming = |name, volume| {
        claim(&t, name, "2Gi").with(json!({"spec": {"volumeName": t.unique(volume)}}))
    };

    t.create(naming("thief", "reserved"));
    t.wait_event(
        "pvc/thief",
        "FailedBinding",
        "already bound to a different claim.",
    );
    t.create(naming("greedy", "small"));
    t.wait_event("pvc/greedy", "VolumeMismatch", "requested PV is too small");

    t.create(claim(&t, "mine", "2Gi"));
    wait_bound(&t, "mine", "reserved");
    assert_eq!(
        t.get(&pv(&t, "reserved")).annotation(BOUND_BY_CONTROLLER),
        ""
    );
    t.create(naming("picky", "named"));
    assert_eq!(
        wait_bound(&t, "picky", "named").annotation(BOUND_BY_CONTROLLER),
        ""
    );

    let block = t.create(claim(&t, "block", "1Gi").with(json!({"spec": {"volumeMode": "Block"}})));
    t.create(volume(&t, "files", "1Gi").with(pointing_at(&t, "block", Some(block.uid()))));
    t.wait_event(
        &pv(&t, "files"),
        "VolumeMismatch",
        "PersistentVolumeClaim \"block\" due to incompatible volumeMode.",
    );
    for name in ["thief", "greedy", "block"] {
        assert_eq!(
            t.get(&format!("pvc/{name}"))["status"],
            json!({"phase": "Pending"})
        );
    }
}

#[test]
fn a_delayed_claim_goes_to_its_provisioner_once_it_has_a_node_and_then_to_its_resizer() {
    let t = Test::new();
    let delayed =
        json!({"volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": true});
    t.create(class(&t.namespace, DRIVER).with(delayed));
    t.create(pod_with("web", "wanted").with(unschedulable()));
    offer(&t, [volume(&t, "idle", "1Gi")]);
    t.create(claim(&t, "data", "1Gi"));
    t.create(claim(&t, "wanted", "1Gi"));
    t.wait_event(
        "pvc/data",
        "WaitForFirstConsumer",
        "waiting for first consumer to be created before binding",
    );
    t.wait_event(
        "pvc/wanted",
        "WaitForPodScheduled",
        "waiting for pod web to be scheduled",
    );
    assert!(t.get("pvc/data")["metadata"]["annotations"].is_null());

    t.patch(
        "pvc/data",
        json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "any"}}}),
    );
    let keys = [
        "volume.kubernetes.io/storage-provisioner",
        "volume.beta.kubernetes.io/storage-provisioner",
    ];
    let claim = t.wait("pvc/data", "handed over", |claim| {
        keys.iter().all(|key| claim.annotation(key) == DRIVER)
    });
    t.wait_event(
        "pvc/data",
        "ExternalProvisioning",
        "by the external provisioner 'csi.example.com' or manually",
    );
    t.create(csi_volume(&t, "made").with(pointing_at(&t, "data", Some(claim.uid()))));
    wait_bound(&t, "data", "made");

    t.enlarge_claim("pvc/data");
    let event = t.wait_event(
        "pvc/data",
        "ExternalExpanding",
        "waiting for an external controller to expand this PVC",
    );
    event.assert_has(json!({"type": "Normal", "source": {"component": "volume_expand"}}));
    t.patch(
        &pv(&t, "made"),
        json!({"spec": {"capacity": {"storage": "2Gi"}}}),
    );
    t.wait_quiet();
    assert_eq!(
        t.get("pvc/data")["status"]["capacity"]["storage"],
        "1Gi",
        "the size is the resizer's to report"
    );
    assert_eq!(t.get(&pv(&t, "idle"))["status"]["phase"], "Available");
}

#[test]
fn a_volume_without_its_claim_is_released_and_never_given_to_a_namesake() {
    let t = Test::new();
    let policy = |volume: Value, policy| {
        volume.with(json!({"spec": {"persistentVolumeReclaimPolicy": policy}}))
    };
    for (name, volume) in [
        ("kept", volume(&t, "kept", "1Gi")),
        ("csi", policy(csi_volume(&t, "csi"), "Delete")),
        (
            "undeletable",
            policy(volume(&t, "undeletable", "1Gi"), "Delete"),
        ),
        (
            "unrecyclable",
            policy(csi_volume(&t, "unrecyclable"), "Recycle"),
        ),
    ] {
        bound(&t, name, volume);
        t.delete(&format!("pvc/{name}"));
    }
    wait_phase(&t, &pv(&t, "kept"), "Released");
    wait_phase(&t, &pv(&t, "csi"), "Released");
    for (name, reason, text) in [
        (
            "undeletable",
            "VolumeFailedDelete",
            "no deletable volume plugin matched",
        ),
        (
            "unrecyclable",
            "VolumeFailedRecycle",
            "No recycler plugin found for the volume!",
        ),
    ] {
        let event = t.wait_event(&pv(&t, name), reason, text);
        t.wait_status(
            &pv(&t, name),
            json!({"phase": "Failed", "message": event["message"]}),
        );
    }

    t.create(claim(&t, "kept", "1Gi"));
    t.wait_event("pvc/kept", "ProvisioningFailed", "not found");
    assert_eq!(t.get("pvc/kept")["status"]["phase"], "Pending");
    t.delete("pvc/kept");
    t.wait_gone("pvc/kept");
    t.patch(&pv(&t, "kept"), json!({"spec": {"claimRef": null}}));
    wait_phase(&t, &pv(&t, "kept"), "Available");
    let left = t.get(&pv(&t, "csi"));
    assert!(left["status"]["phase"] == "Released" && !left.is_terminating());
}

#[test]
fn a_claim_is_lost_with_its_volume_and_found_again_with_it() {
    let t = Test::new();
    let claim = bound(&t, "data", volume(&t, "data", "1Gi"));
    t.delete(&pv(&t, "data"));
    t.patch(&pv(&t, "data"), json!({"metadata": {"finalizers": null}}));
    assert_eq!(
        wait_phase(&t, "pvc/data", "Lost")["status"],
        json!({"phase": "Lost"})
    );
    t.wait_event(
        "pvc/data",
        "ClaimLost",
        "Bound claim has lost its PersistentVolume. Data on the volume is lost!",
    );

    t.create(volume(&t, "data", "1Gi").with(pointing_at(&t, "data", Some(claim.uid()))));
    wait_bound(&t, "data", "data");
}
