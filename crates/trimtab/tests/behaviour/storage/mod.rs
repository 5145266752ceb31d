//! Volumes are cluster-wide, so each test keeps to a StorageClass that is named after its
//! namespace.

mod attach;
mod binder;
mod flex_volume;
mod migration;
mod plugins;
mod protection;
mod reclaim;
pub mod resource_claim;
mod selinux;
mod takeover;

use crate::support::*;

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
const DRIVER: &str = "csi.example.com";
const ONLY_STORAGE: &str = "--controllers=persistentvolume-binder,attachdetach,\
    persistentvolume-expander,ephemeral-volume,pvc-protection,pv-protection,\
    volumeattributesclass-protection-controller,resourceclaim-controller";

/// The target of a volume made by [`volume`].
fn pv(t: &Test, name: &str) -> String {
    format!("pv/{}", t.unique(name))
}

fn volume(t: &Test, name: &str, size: &str) -> Value {
    object("v1", "PersistentVolume", &t.unique(name)).with(json!({"spec": {
        "capacity": {"storage": size},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": t.namespace,
        "nfs": {"server": "nfs.invalid", "path": "/"},
    }}))
}

/// Its handle is its plain name.
fn csi_volume(t: &Test, name: &str) -> Value {
    volume(t, name, "1Gi")
        .with(json!({"spec": {"nfs": null, "csi": {"driver": DRIVER, "volumeHandle": name}}}))
}

fn claim_spec(t: &Test, size: &str) -> Value {
    json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": t.namespace,
        "resources": {"requests": {"storage": size}},
    })
}

fn claim(t: &Test, name: &str, size: &str) -> Value {
    object("v1", "PersistentVolumeClaim", name).with(json!({"spec": claim_spec(t, size)}))
}

fn class(name: &str, provisioner: &str) -> Value {
    object("storage.k8s.io/v1", "StorageClass", name).with(json!({"provisioner": provisioner}))
}

fn pod_with(name: &str, claim: &str) -> Value {
    pod(name, name).with(json!({"spec": {"volumes": [{
        "name": "data",
        "persistentVolumeClaim": {"claimName": claim},
    }]}}))
}

fn on_node(node: &str) -> Value {
    json!({"spec": {"nodeName": node}})
}

fn unschedulable() -> Value {
    json!({"spec": {"schedulingGates": [{"name": "test"}]}})
}

/// A patch that points a volume at a claim. Without a uid it is only reserved.
fn pointing_at(t: &Test, claim: &str, uid: Option<&str>) -> Value {
    let reference = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "namespace": t.namespace,
        "name": claim,
    });
    json!({"spec": {"claimRef": reference.with(json!({"uid": uid}))}})
}

#[track_caller]
fn wait_phase(t: &Test, target: &str, phase: &str) -> Value {
    t.wait_status(target, json!({"phase": phase}))
}

#[track_caller]
fn offer(t: &Test, volumes: impl IntoIterator<Item = Value>) {
    for volume in volumes
        .into_iter()
        .map(|volume| t.create(volume))
        .collect::<Vec<_>>()
    {
        wait_phase(t, &volume.target(), "Available");
    }
}

/// Returns the claim once both sides are bound to each other.
#[track_caller]
fn wait_bound(t: &Test, claim: &str, volume: &str) -> Value {
    let claim = wait_phase(t, &format!("pvc/{claim}"), "Bound");
    assert_eq!(
        claim["spec"]["volumeName"],
        t.unique(volume),
        "the volume of {}",
        claim.name()
    );
    assert_eq!(claim.annotation(BIND_COMPLETED), "yes");
    wait_phase(t, &pv(t, volume), "Bound").assert_has(pointing_at(
        t,
        claim.name(),
        Some(claim.uid()),
    ));
    claim
}

/// Makes a volume and a claim with the same plain name, and waits until they are bound.
#[track_caller]
fn bound(t: &Test, name: &str, volume: Value) -> Value {
    let volume = t.create(volume.with(pointing_at(t, name, None)));
    t.create(
        claim(t, name, "1Gi").with(json!({"spec": {"accessModes": volume["spec"]["accessModes"]}})),
    );
    wait_bound(t, name, name)
}
