//! The `Delete` policy. The manager itself deletes only hostPath volumes.

use trimtab_api::{DecodeError, wire::Message};
use trimtab_runtime::{
    plan::{Delete, Plan},
    view::{Object, Ref},
};

use super::snapshot::confirm_release;
use crate::{
    options::VolumeBinder,
    storage::{
        binder::{bind::fail, folders, marks::IN_TREE_FINALIZER},
        edit::remove_finalizer,
    },
    views::{
        volume::{IN_TREE_PREFIX, PROVISIONED_BY, Plugin, Volume},
        volume_claim::MIGRATED_TO,
        volume_source::HostPath,
    },
};

const FAILED: &str = "VolumeFailedDelete";

enum Deleter {
    External,
    HostPath,
    /// There is none, for this reason.
    Missing(String),
}

pub fn delete(
    volume: &Ref<Volume>,
    options: &VolumeBinder,
    plan: &mut Plan,
) -> Result<(), DecodeError> {
    match deleter(volume) {
        Deleter::External => plan.wait("its provisioner to delete it", []),
        Deleter::Missing(message) => fail(volume, FAILED, &message, plan),
        Deleter::HostPath if !confirm_release(volume, plan) => {}
        Deleter::HostPath => {
            let path = HostPath::decode(&volume.source)?.path;
            match folders::delete(&path, options, plan) {
                None => {}
                Some(Ok(())) => remove(volume, plan),
                Some(Err(message)) => fail(volume, FAILED, &message, plan),
            }
        }
    }
    Ok(())
}

/// Whoever provisioned a volume deletes it. Only for a hand-made one does its source decide.
fn deleter(volume: &Object<Volume>) -> Deleter {
    let name = volume.meta.name().as_str();
    let is_host_path = volume.plugin == Plugin::HostPath;
    let provisioner = volume.meta.annotations().get(PROVISIONED_BY);
    match provisioner.filter(|it| !it.is_empty()) {
        Some(provisioner) if !provisioner.starts_with(IN_TREE_PREFIX) => Deleter::External,
        Some(provisioner) => match Plugin::parse(provisioner) {
            Plugin::HostPath if is_host_path => Deleter::HostPath,
            Plugin::HostPath => Deleter::Missing(format!(
                "failed to create deleter for volume {name:?}: \
                 spec.PersistentVolumeSource.HostPath is nil"
            )),
            // The volume is about to get its `migrated-to`.
            plugin if plugin.is_migrated() => Deleter::External,
            _ => Deleter::Missing(format!("no volume plugin matched name: {provisioner}")),
        },
        None if volume.csi.is_some() => Deleter::External,
        None if volume.meta.annotations().get(MIGRATED_TO).is_some() => Deleter::External,
        None if is_host_path => Deleter::HostPath,
        None => Deleter::Missing(format!(
            "error getting deleter volume plugin for volume {name:?}: \
             no deletable volume plugin matched"
        )),
    }
}

/// The finalizer goes last. Until the volume is being deleted, it would only be put back.
fn remove(volume: &Ref<Volume>, plan: &mut Plan) {
    let reason = "its claim is gone, and so is its folder";
    if volume.meta.is_deleting() {
        plan.write(remove_finalizer(volume, IN_TREE_FINALIZER).because(reason));
    } else {
        plan.write(Delete::of(Volume::KIND, &volume.meta).because(reason));
    }
}
