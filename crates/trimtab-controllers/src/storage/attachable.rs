//! What attaching needs to know of a PersistentVolume, or of a volume inside a pod.

use trimtab_api::{Meta, Str};
use trimtab_runtime::view::Object;

use super::{
    migration::{self, READ_ONLY_MANY, READ_WRITE_MANY},
    volume_id::VolumeId,
};
use crate::views::{
    pod_claims::{PodVolume, Source},
    storage::AttachmentSource,
    volume::{Plugin, Volume},
    volume_source::{InlineSource, InlineSpec},
};

/// A volume of CSI, of a migrated plugin, of iSCSI or of Fibre Channel.
#[derive(Debug, Clone, PartialEq)]
pub struct Attachable {
    pub id: VolumeId,
    /// What events call it.
    pub name: Str,
    pub plugin: Plugin,
    /// Whether only one node at a time may have it.
    pub is_exclusive: bool,
    /// How a VolumeAttachment refers to it.
    pub source: AttachmentSource,
}

impl Attachable {
    pub fn of_volume(volume: &Object<Volume>) -> Option<Self> {
        let mut access_modes = volume.spec.access_modes.clone();
        let id = if let Some(csi) = &volume.csi {
            VolumeId::csi(&csi.driver, &csi.handle)
        } else if volume.plugin.is_migrated() {
            let migrated = migration::of_volume(volume).ok()?;
            access_modes = migrated.access_modes;
            VolumeId::csi(&migrated.csi.driver, &migrated.csi.handle)
        } else {
            VolumeId::of_target(volume.plugin, &volume.source)?
        };
        Some(Self {
            id,
            name: volume.meta.name().clone(),
            plugin: volume.plugin,
            is_exclusive: is_exclusive(&access_modes),
            source: AttachmentSource {
                volume: volume.meta.name().clone(),
                inline: None,
            },
        })
    }

    pub fn of_inline(volume: &PodVolume, pod: &Meta) -> Option<Self> {
        let Source::InTree(plugin, source) = &volume.source else {
            return None;
        };
        if !plugin.is_migrated() {
            return Some(Self {
                id: VolumeId::of_target(*plugin, source)?,
                name: volume.name.clone(),
                plugin: *plugin,
                // It has no access modes to forbid a second node.
                is_exclusive: false,
                source: AttachmentSource::default(),
            });
        }
        let migrated = migration::of_inline(*plugin, source, &volume.name, pod).ok()?;
        let id = VolumeId::csi(&migrated.csi.driver, &migrated.csi.handle);
        let spec = InlineSpec {
            source: InlineSource { csi: migrated.csi },
            access_modes: migrated.access_modes,
            volume_mode: "Filesystem".into(),
        };
        Some(Self {
            id,
            name: migrated.name,
            plugin: *plugin,
            is_exclusive: is_exclusive(&spec.access_modes),
            source: AttachmentSource {
                volume: Str::default(),
                inline: Some(Box::new(spec)),
            },
        })
    }
}

/// The id of a PersistentVolume that has to be attached.
pub fn id_of(volume: &Object<Volume>) -> Option<VolumeId> {
    Attachable::of_volume(volume).map(|it| it.id)
}

fn is_exclusive(access_modes: &[Str]) -> bool {
    !access_modes
        .iter()
        .any(|mode| mode == READ_WRITE_MANY || mode == READ_ONLY_MANY)
}

/// The CSI driver of a PersistentVolume, be it by migration.
pub fn driver_of(volume: &Object<Volume>) -> Option<Str> {
    match &volume.csi {
        Some(csi) => Some(csi.driver.clone()),
        None => migration::driver(volume.plugin).map(Str::new),
    }
}
