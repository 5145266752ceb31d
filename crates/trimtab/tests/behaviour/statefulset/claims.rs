use super::*;

fn with_claims(replicas: i64) -> Value {
    let claim = json!({
        "metadata": {"name": "data", "labels": {"tier": "gold"}, "annotations": {"note": "a"}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    let volumes = json!([{"name": "scratch", "emptyDir": {}}, {"name": "data", "emptyDir": {}}]);
    db(replicas, json!({"volumeClaimTemplates": [claim], "template": {"spec": {"volumes": volumes}}}))
}

#[track_caller]
fn wait_owners(t: &Test, claim: &str, owners: &[&Value]) {
    let owners: Vec<_> = owners.iter().map(|owner| owner.owner_reference()).collect();
    t.wait(claim, &format!("owned by {owners:?}"), |claim| claim.items("/metadata/ownerReferences") == owners);
}

#[test]
fn each_pod_gets_its_claims_which_outlive_it() {
    let t = Test::new();
    t.create(with_claims(2));
    wait_rolled_out(&t, "app:1");
    let claims = t.list("pvc");
    assert_eq!(names(&claims), ["data-db-0", "data-db-1"]);
    assert_eq!(claims[1]["metadata"]["labels"], json!({"app": "db", "tier": "gold"}));
    claims[1].assert_has(json!({"metadata": {"annotations": {"note": "a"}, "ownerReferences": []},
                                "spec": {"resources": {"requests": {"storage": "1Gi"}}}}));
    assert_eq!(
        t.get("pod/db-1").items("/spec/volumes")[..2],
        [
            json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-db-1"}}),
            json!({"name": "scratch", "emptyDir": {}})
        ]
    );
    t.wait_event(DB, "SuccessfulCreate", "create Claim data-db-1 Pod db-1 in StatefulSet db success");

    for replicas in [1, 2] {
        t.scale(DB, replicas);
        wait_rolled_out(&t, "app:1");
    }
    assert_eq!(uids(&t.list("pvc")), uids(&claims));
}

#[test]
fn the_retention_policy_decides_who_owns_a_claim() {
    let t = Test::new();
    let policy = |deleted, scaled| json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": deleted, "whenScaled": scaled}}});
    let set = t.create(with_claims(2).with(policy("Delete", "Delete")));
    wait_rolled_out(&t, "app:1");
    wait_owners(&t, "pvc/data-db-1", &[&set]);

    t.script_shutdown(|_| Shutdown::Hold);
    t.scale(DB, 1);
    let condemned = t.wait("pod/db-1", "terminating", Value::is_terminating);
    assert_eq!(t.get("pvc/data-db-1")["metadata"]["ownerReferences"], json!([condemned.owner_reference()]));
    wait_owners(&t, "pvc/data-db-0", &[&set]);

    t.patch(DB, policy("Retain", "Retain"));
    wait_owners(&t, "pvc/data-db-0", &[]);
    wait_owners(&t, "pvc/data-db-1", &[]);

    let keeper = t.create(object("v1", "ConfigMap", "keeper"));
    t.patch("pvc/data-db-0", json!({"metadata": {"ownerReferences": [keeper.owner_reference()]}}));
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
    let old = t.patch("pvc/data-db-0", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    t.delete("pvc/data-db-0");
    t.barrier();
    t.delete("pod/db-0");
    t.wait_event(DB, "FailedCreate", "pvc data-db-0 is being deleted");
    assert!(!t.exists("pod/db-0"));

    t.patch("pvc/data-db-0", json!({"metadata": {"finalizers": null}}));
    wait_rolled_out(&t, "app:1");
    assert_ne!(t.get("pvc/data-db-0").uid(), old.uid());
}
