//! The name under which nodes know a volume that has to be attached.

use std::fmt;

use ring::digest;
use trimtab_api::{Key, Str, wire::Message};
use trimtab_runtime::queue::QueueKey;

use crate::views::{
    volume::Plugin,
    volume_source::{FibreChannel, Iscsi},
};

const CSI: &str = "kubernetes.io/csi/";
const ISCSI: &str = "kubernetes.io/iscsi/";
const FIBRE_CHANNEL: &str = "kubernetes.io/fc/";

/// A CSI, iSCSI or Fibre Channel volume as a node's status names it. Several PersistentVolumes and
/// volumes inside pods can stand for the same one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct VolumeId(Str);

impl VolumeId {
    pub fn csi(driver: &str, handle: &str) -> Self {
        Self(format!("{CSI}{driver}^{handle}").into())
    }

    /// The id of an iSCSI or Fibre Channel volume with this source.
    pub fn of_target(plugin: Plugin, source: &[u8]) -> Option<Self> {
        let name = match plugin {
            Plugin::Iscsi => {
                let Iscsi { portal, iqn, lun } = Iscsi::decode(source).ok()?;
                format!("{ISCSI}{portal}:{iqn}:{lun}")
            }
            Plugin::FibreChannel => {
                let target = FibreChannel::decode(source).ok()?;
                match target.lun {
                    Some(lun) if !target.target_wwns.is_empty() => {
                        format!("{FIBRE_CHANNEL}[{}]:{lun}", target.target_wwns.join(" "))
                    }
                    _ if target.wwids.is_empty() => return None,
                    _ => format!("{FIBRE_CHANNEL}[{}]", target.wwids.join(" ")),
                }
            }
            _ => return None,
        };
        Some(Self(name.into()))
    }

    /// `None` for a volume of another plugin.
    pub fn parse(name: &Str) -> Option<Self> {
        let id = Self(name.clone());
        let is_target = name.starts_with(ISCSI) || name.starts_with(FIBRE_CHANNEL);
        (is_target || id.is_csi()).then_some(id)
    }

    pub fn name(&self) -> &Str {
        &self.0
    }

    pub fn is_csi(&self) -> bool {
        self.driver_and_handle().is_some()
    }

    pub fn driver_and_handle(&self) -> Option<(&str, &str)> {
        self.0.strip_prefix(CSI)?.split_once('^')
    }

    pub fn driver(&self) -> Option<Str> {
        self.driver_and_handle().map(|(driver, _)| driver.into())
    }

    /// The VolumeAttachment of a CSI volume for a node. The kubelet computes the same name.
    pub fn attachment(&self, node: &str) -> Option<Key> {
        let (driver, handle) = self.driver_and_handle()?;
        let sum = digest::digest(&digest::SHA256, [handle, driver, node].concat().as_bytes());
        let hex: String = sum
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Some(Key::cluster(format!("csi-{hex}")))
    }
}

impl fmt::Display for VolumeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl QueueKey for VolumeId {}
