use super::*;

fn with_claims(replicas: i64) -> Value {
    let claim = json!({
        "metadata": {"name": "data", "labels": {"tier": "gold"}, "annotations": {"note": "a"}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    let volumes = json!([{"name": "scratch", "emptyDir": {}}, {"name": "data", "emptyDir": {}}]);
    db(
        replicas,
        json!({"volumeClaimTemplates": [claim], "template": {"spec": {"volumes": volumes}}}),
    )
}

#[track_caller]
fn wait_owners(t: &Test, claim: &str, owners: &[&Value]) {
    let owners: Vec<_> = owners.iter().map(|owner| owner.owner_reference()).collect();
    t.wait(claim, &format!("owned by {owners:?}"), |claim| {
        claim.items("/metadata/ownerReferences") == owners
    });
}

#[test]
fn each_pod_gets_its_claims_which_outlive_it() {
    let t = Test::new();
    t.create(with_claims(2));
    wait_rolled_out(&t, "app:1");
    let claims = t.list("pvc");
    assert_eq!(names(&claims), ["data-db-0", "data-db-1"]);
    assert_eq!(
        claims[1]["metadata"]["labels"],
        json!({"app": "db", "tier": "gold"})
    );
    claims[1].assert_has(
        json!({"metadata": {"annotations": {"note": "a"}, "ownerReferences": []},
                                "spec": {"resources": {"requests": {"storage": "1Gi"}}}}),
    );
    assert_eq!(
        t.get("pod/db-1").items("/spec/volumes")[..2],
        [
            json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-db-1"}}),
            json!({"name": "scratch", "emptyDir": {}})
        ]
    );
    t.wait_event(
        DB,
        "SuccessfulCreate",
        "create Claim data-db-1 Pod db-1 in StatefulSet db success",
    );

    for replicas in [1, 2] {
        t.scale(DB, replicas);
        wait_rolled_out(&t, "app:1");
    }
    assert_eq!(uids(&t.list("pvc")), uids(&claims));
}

#[test]
fn the_retention_policy_decides_who_owns_a_claim() {
    let t = Test::new();
    let set = t.create(with_claims(2).with(policy("Delete", "Delete")));
    wait_rolled_out(&t, "app:1");
    wait_owners(&t, "pvc/data-db-1", &[&set]);

    t.script_shutdown(|_| Shutdown::Hold);
    t.scale(DB, 1);
    let condemned = t.wait("pod/db-1", "terminating", Value::is_terminating);
    assert_eq!(
        t.get("pvc/data-db-1")["metadata"]["ownerReferences"],
        json!([condemned.owner_reference()])
    );
    wait_owners(&t, "pvc/data-db-0", &[&set]);

    t.patch(DB, policy("Retain", "Retain"));
    wait_owners(&t, "pvc/data-db-0", &[]);
    wait_owners(&t, "pvc/data-db-1", &[]);

    let keeper = t.create(object("v1", "ConfigMap", "keeper"));
    t.patch(
        "pvc/data-db-0",
        json!({"metadata": {"ownerReferences": [keeper.owner_reference()]}}),
    );
    t.barrier();
    t.patch(DB, policy("Delete", "Retain"));
    wait_owners(&t, "pvc/data-db-1", &[&set]);
    wait_owners(&t, "pvc/data-db-0", &[&keeper]);
}

#[test]
fn no_pod_starts_on_a_claim_that_is_being_deleted() {
    let t = Test::new();
    t.create(with_claims(1));
    wait_rolled_out(&t, "app:1");
    let old = t.patch(
        "pvc/data-db-0",
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    t.delete("pvc/data-db-0");
    t.barrier();
    t.delete("pod/db-0");
    t.wait_event(DB, "FailedCreate", "pvc data-db-0 is being deleted");
    assert!(!t.exists("pod/db-0"));

    t.patch("pvc/data-db-0", json!({"metadata": {"finalizers": null}}));
    wait_rolled_out(&t, "app:1");
    assert_ne!(t.get("pvc/data-db-0").uid(), old.uid());
}

fn policy(when_deleted: &str, when_scaled: &str) -> Value {
    json!({"spec": {"persistentVolumeClaimRetentionPolicy": {
        "whenDeleted": when_deleted,
        "whenScaled": when_scaled,
    }}})
}

#[test]
fn a_pod_that_is_lost_while_a_scale_down_is_blocked_leaves_its_claim() {
    let t = Test::new();
    t.create(with_claims(3).with(policy("Retain", "Delete")));
    wait_rolled_out(&t, "app:1");
    let claims = t.record("pvc");
    t.set_pod("db-0", PodState::Unready);
    t.wait_status(DB, json!({"readyReplicas": 2}));

    t.scale(DB, 1);
    t.wait_status(DB, json!({"replicas": 3}));
    t.wait_quiet();
    t.delete("pod/db-1");
    t.wait_status(DB, json!({"replicas": 2}));

    t.set_pod("db-0", PodState::Ready);
    t.wait_gone("pvc/data-db-2");
    assert_eq!(names(&claims.deleted()), ["data-db-2"]);
}

#[test]
fn a_change_to_retain_also_saves_the_claims_of_ordinals_without_a_pod() {
    if upstream_differs("it updates only the claims of existing pods") {
        return;
    }
    let t = Test::new();
    let set = t.create(with_claims(2).with(policy("Delete", "Retain")));
    wait_rolled_out(&t, "app:1");
    t.scale(DB, 1);
    wait_rolled_out(&t, "app:1");
    wait_owners(&t, "pvc/data-db-1", &[&set]);
    let claims = t.record("pvc");

    t.patch(DB, policy("Retain", "Retain"));
    t.wait_status(DB, json!({"replicas": 1}));
    t.delete(DB);
    t.wait_count("pods", 0);
    t.wait_quiet();
    assert_eq!(claims.deleted().len(), 0);
    wait_owners(&t, "pvc/data-db-1", &[]);
}

#[test]
fn a_claim_that_is_taken_off_its_set_outlives_it() {
    let t = Test::new();
    let set = t.create(with_claims(2).with(policy("Delete", "Retain")));
    wait_rolled_out(&t, "app:1");
    for claim in ["pvc/data-db-0", "pvc/data-db-1"] {
        wait_owners(&t, claim, &[&set]);
    }
    t.barrier();

    let ownerless = json!({"metadata": {"ownerReferences": null}});
    t.patch("pvc/data-db-0", ownerless);
    t.barrier();
    t.delete(DB);

    t.wait_gone("pvc/data-db-1");
    t.barrier();
    assert!(!t.get("pvc/data-db-0").is_terminating());
}

#[test]
fn a_pending_pods_claim_can_be_deleted_and_restored() {
    let t = Test::new();
    let gated = json!({"spec": {"template": {"spec": {"schedulingGates": [{"name": "held"}]}}}});
    t.create(with_claims(1).with(gated));
    t.wait_status(DB, json!({"replicas": 1}));
    t.barrier();
    let spec = t.get("pvc/data-db-0")["spec"].clone();

    t.delete("pvc/data-db-0");
    t.wait_gone("pvc/data-db-0");
    t.barrier();

    let restored = object("v1", "PersistentVolumeClaim", "data-db-0").with(json!({"spec": spec}));
    assert!(t.try_create(restored).is_ok(), "the name is still free");
}
