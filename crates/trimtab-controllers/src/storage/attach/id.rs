//! The queue key of the attach/detach controller.

use std::fmt;

use ring::digest;
use trimtab_api::{Key, Str};
use trimtab_runtime::{queue::QueueKey, view::Object};

use crate::views::volume::Volume;

const PREFIX: &str = "kubernetes.io/csi/";

/// A CSI volume as a node's status names it. Several PersistentVolumes can stand for the same one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct VolumeId(Str);

impl VolumeId {
    pub fn of(volume: &Object<Volume>) -> Option<Self> {
        volume
            .csi
            .as_ref()
            .map(|csi| Self(format!("{PREFIX}{}^{}", csi.driver, csi.handle).into()))
    }

    /// `None` for a volume of another plugin.
    pub fn parse(name: &Str) -> Option<Self> {
        let is_csi = name.strip_prefix(PREFIX)?.contains('^');
        is_csi.then(|| Self(name.clone()))
    }

    pub fn name(&self) -> &Str {
        &self.0
    }

    pub fn driver_and_handle(&self) -> (&str, &str) {
        self.0
            .strip_prefix(PREFIX)
            .and_then(|rest| rest.split_once('^'))
            .unwrap_or_default()
    }

    /// Its VolumeAttachment for a node. The kubelet computes the same name.
    pub fn attachment(&self, node: &str) -> Key {
        let (driver, handle) = self.driver_and_handle();
        let sum = digest::digest(&digest::SHA256, [handle, driver, node].concat().as_bytes());
        let hex: String = sum
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Key::cluster(format!("csi-{hex}"))
    }
}

impl fmt::Display for VolumeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl QueueKey for VolumeId {}
