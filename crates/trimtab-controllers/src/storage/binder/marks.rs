//! The annotation and the finalizers that say who is to delete a provisioned volume: a CSI driver
//! or the manager.

use trimtab_api::{DecodeError, Map, Str, meta::FINALIZERS};
use trimtab_runtime::{
    plan::Write,
    view::{Object, Ref},
};

use crate::{
    storage::{edit::annotate, migration},
    views::{
        volume::{IN_TREE_PREFIX, PROVISIONED_BY, Plugin, ReclaimPolicy, Volume},
        volume_claim::{BETA_PROVISIONER, MIGRATED_TO, PROVISIONER, VolumeClaim},
    },
};

/// Keeps a volume until the manager has deleted its data.
pub const IN_TREE_FINALIZER: &str = "kubernetes.io/pv-controller";
const EXTERNAL_FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

/// The write that corrects the claim's `migrated-to`, if that is wrong.
pub fn of_claim(claim: &Ref<VolumeClaim>) -> Result<Option<Write>, DecodeError> {
    let annotations = claim.meta.annotations();
    let provisioner = annotations
        .get(PROVISIONER)
        .or(annotations.get(BETA_PROVISIONER));
    let Some(provisioner) = provisioner.filter(|it| !is_marked_right(annotations, it)) else {
        return Ok(None);
    };
    let update = annotate(claim, |all| mark(all, provisioner))?;
    Ok(Some(update.because(reason(provisioner))))
}

/// The write that corrects the volume's `migrated-to` and its finalizers, if any of them is wrong.
pub fn of_volume(volume: &Ref<Volume>) -> Result<Option<Write>, DecodeError> {
    let annotations = volume.meta.annotations();
    let Some(provisioner) = annotations.get(PROVISIONED_BY) else {
        return Ok(None);
    };
    let finalizers = finalizers(volume, provisioner);
    if is_marked_right(annotations, provisioner) && finalizers[..] == volume.meta.finalizers()[..] {
        return Ok(None);
    }
    let update = annotate(volume, |all| mark(all, provisioner))?;
    let update = update.set(FINALIZERS, finalizers.into_iter().collect());
    Ok(Some(update.because(reason(provisioner))))
}

fn driver(provisioner: &Str) -> Option<&'static str> {
    migration::driver(Plugin::parse(provisioner))
}

fn is_marked_right(annotations: &Map, provisioner: &Str) -> bool {
    let marked = annotations.get(MIGRATED_TO).map_or("", Str::as_str);
    marked == driver(provisioner).unwrap_or_default()
}

fn mark(annotations: Map, provisioner: &Str) -> Map {
    match driver(provisioner) {
        Some(driver) => annotations.with(MIGRATED_TO, driver),
        None => annotations.without(MIGRATED_TO),
    }
}

fn reason(provisioner: &Str) -> String {
    match driver(provisioner) {
        Some(driver) => format!("{driver} has taken over from {provisioner}"),
        None => format!("its provisioner {provisioner} is not migrated to CSI"),
    }
}

/// The finalizers that the volume should have.
fn finalizers(volume: &Object<Volume>, provisioner: &Str) -> Vec<Str> {
    let mut finalizers = volume.meta.finalizers().to_vec();
    if driver(provisioner).is_some() {
        finalizers.retain(|it| it != IN_TREE_FINALIZER);
    } else if provisioner.starts_with(IN_TREE_PREFIX) {
        finalizers.retain(|it| it != EXTERNAL_FINALIZER);
        let is_held = finalizers.iter().any(|it| it == IN_TREE_FINALIZER);
        match volume.spec.reclaim {
            // The server refuses a new finalizer on an object that is being deleted.
            ReclaimPolicy::Delete if !is_held && !volume.meta.is_deleting() => {
                finalizers.push(IN_TREE_FINALIZER.into());
            }
            ReclaimPolicy::Retain | ReclaimPolicy::Recycle => {
                finalizers.retain(|it| it != IN_TREE_FINALIZER);
            }
            _ => {}
        }
    }
    finalizers
}
