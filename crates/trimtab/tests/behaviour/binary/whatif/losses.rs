//! Data that is lost although the command names no claim and no StatefulSet.

use super::*;

#[test]
#[ignore = "slow: runs the program many times"]
fn slow_an_indirect_loss_of_data_is_foretold() {
    let t = Test::new();
    a_rollout_ends_a_claim_that_was_deleted_earlier(&t.another_namespace());
    a_pod_takes_along_a_claim_that_it_does_not_mount(&t.another_namespace());
    an_ephemeral_volume_is_listed_first_and_is_no_loss(&t.another_namespace());
    an_owner_takes_along_a_namespace_and_a_definition(&t.another_namespace());
    recycling_a_released_volume_is_no_all_clear(&t);
}

fn claim() -> Value {
    object("v1", "PersistentVolumeClaim", "data").with(claim_template("none"))
}

fn web_with(volume: Value) -> Value {
    deployment("web", 1).with(json!({"spec": {"template": {"spec": {"volumes": [volume]}}}}))
}

fn owned_by(owner: &Value) -> Value {
    json!({"metadata": {"ownerReferences": [owner.owner_reference()]}})
}

fn a_rollout_ends_a_claim_that_was_deleted_earlier(t: &Test) {
    t.create(volume_for(&t.create(claim()), "Retain"));
    t.wait_for("pvc/data", json!({"status": {"phase": "Bound"}}));
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let (_file, line) = applying(&[web_with(volume)]);
    t.kubectl(&line);
    t.wait_ready_pods(1);
    t.kubectl("delete pvc data --wait=false");

    let (_file, line) = applying(&[deployment("web", 1)]);
    whatif(t, &line).assert(6, &["/data: it was being deleted already"]);
}

fn a_pod_takes_along_a_claim_that_it_does_not_mount(t: &Test) {
    t.create(deployment("web", 1));
    t.wait_ready_pods(1);
    t.create(claim().with(owned_by(&t.list("pods")[0])));
    whatif(t, "scale deploy/web --replicas=0").assert(6, &["PersistentVolumeClaim", "/data: "]);
}

fn an_ephemeral_volume_is_listed_first_and_is_no_loss(t: &Test) {
    let template = json!({"spec": claim_template("none")["spec"]});
    t.create(web_with(
        json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}),
    ));
    let claim = t.wait_count("pvc", 1).remove(0);
    t.create(volume_for(&claim, "Delete"));
    let bound = json!({"status": {"phase": "Bound"}});
    t.wait_for(&format!("pvc/{}", claim.name()), bound);
    t.wait_ready_pods(1);
    whatif(t, "delete deploy/web").assert(
        0,
        &[
            "Deleted:\n  PersistentVolumeClaim",
            "its data is lost\n  PersistentVolume pvc-",
            "Only ephemeral volumes are lost",
        ],
    );
}

fn an_owner_takes_along_a_namespace_and_a_definition(t: &Test) {
    let name = t.unique("tenant");
    let owner = t.create(object("rbac.authorization.k8s.io/v1", "ClusterRole", &name));
    t.patch(&format!("namespace/{}", t.namespace), owned_by(&owner));
    t.create(widget_definition(&format!("{name}.example.com")).with(owned_by(&owner)));
    t.create(claim());
    whatif(t, &format!("delete clusterrole {name}")).assert(
        6,
        &["/data: its namespace is deleted", "its objects go with it"],
    );
}

fn recycling_a_released_volume_is_no_all_clear(t: &Test) {
    let metadata = json!({"namespace": t.namespace, "uid": t.unique("gone")});
    let gone = claim().with(json!({"metadata": metadata}));
    let volume = t.create(volume_for(&gone, "Retain"));
    t.wait_for(&volume.target(), json!({"status": {"phase": "Released"}}));
    let (_file, line) = applying(&[volume_for(&gone, "Recycle")]);
    whatif(t, &line).assert(5, &["it may be emptied"]);
}
