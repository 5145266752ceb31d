//! No pod range and no volume is given out twice.

use trimtab_world::{Commit, Object};

use super::{Check, Mirror, require};
use crate::support::text;

pub(super) fn check(commit: &Commit, objects: &Mirror) -> Check {
    let Some(object) = &commit.new else {
        return Ok(());
    };
    let is_only_holder = |pointer: &str| {
        let Some(held) = object.pointer(pointer) else {
            return Ok(());
        };
        let holders = objects
            .all(&commit.resource, "")
            .filter(|it| it.pointer(pointer) == Some(held));
        require(holders.count() == 1, || {
            format!("{held} is given out twice")
        })
    };
    match commit.resource.as_str() {
        "nodes" => is_only_holder("/spec/podCIDR"),
        // Each volume here allows one node.
        "volumeattachments.storage.k8s.io" => is_only_holder("/spec/source/persistentVolumeName"),
        "persistentvolumeclaims" => check_claim(object, objects),
        "persistentvolumes" => commit
            .old
            .as_ref()
            .map_or(Ok(()), |old| check_volume(old, object, objects)),
        _ => Ok(()),
    }
}

fn claim_of(volume: &Object) -> &str {
    text(&volume["spec"]["claimRef"]["uid"])
}

fn check_claim(claim: &Object, objects: &Mirror) -> Check {
    let name = text(&claim["spec"]["volumeName"]);
    let volume = objects
        .all("persistentvolumes", "")
        .find(|volume| volume.name() == name);
    let points_back = volume.is_some_and(|volume| claim_of(volume) == claim.uid());
    match text(&claim["status"]["phase"]) {
        "Lost" => Err("it is lost".into()),
        "Bound" => require(points_back, || {
            format!("its volume {name} does not point back at it")
        }),
        _ => Ok(()),
    }
}

/// A volume that has served a claim holds its data, and is never freed for another.
fn check_volume(old: &Object, new: &Object, objects: &Mirror) -> Check {
    let is_serving = objects
        .by_uid(claim_of(old))
        .is_some_and(|claim| claim["spec"]["volumeName"] == old.name());
    let has_served = is_serving || old["status"]["phase"] == "Released";
    require(!has_served || claim_of(old) == claim_of(new), || {
        "it is taken from the claim that it has served".into()
    })
}
