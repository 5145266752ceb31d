//! A PersistentVolume.

use trimtab_api::{
    Blob, DecodeError, Key, List, Meta, Raw, ResourceVersion, Str, Uid, message,
    quantity::Quantity,
    string_enum,
    wire::{self, Fields, Message, Path, Stored},
};
use trimtab_runtime::view::{Editable, Format, Object, View};

use super::{
    kind,
    volume_claim::{BETA_CLASS, BOUND_BY_CONTROLLER, MIGRATED_TO, VolumeClaim},
};

pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
pub const AZURE_RESOURCE_GROUP: &str = "kubernetes.io/azure-file-resource-group";
pub const PRE_RESIZE_CAPACITY: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";
/// How the names of upstream's own plugins begin.
pub const IN_TREE_PREFIX: &str = "kubernetes.io/";

/// The annotations that a controller reads. The others are only in the stored bytes.
const ANNOTATIONS: &[&str] = &[
    BETA_CLASS,
    BOUND_BY_CONTROLLER,
    PROVISIONED_BY,
    MIGRATED_TO,
    PRE_RESIZE_CAPACITY,
    AZURE_RESOURCE_GROUP,
];

pub const SPEC: Path<Spec> = Path::new("spec", &[2]);
pub const CLAIM_REF: Path<Option<ClaimRef>> = Path::new("spec.claimRef", &[2, 4]);
pub const CLAIM_UID: Path<Uid> = Path::new("spec.claimRef.uid", &[2, 4, 4]);
pub const CSI: Path<Option<Csi>> = Path::new("spec.csi", &[2, 2, 22]);
pub const HOST_PATH: Path<Str> = Path::new("spec.hostPath.path", &[2, 2, 3, 1]);
pub const STATUS: Path<Status> = Path::new("status", &[3]);

/// A PersistentVolume.
#[derive(Debug, Clone)]
pub struct Volume {
    pub spec: Spec,
    pub plugin: Plugin,
    pub csi: Option<Csi>,
    /// The encoded [source](super::volume_source) of an in-tree volume, if a controller reads it.
    pub source: Blob,
    pub phase: Phase,
    stored: Stored,
}

kind!(
    Volume,
    cluster,
    "v1",
    "PersistentVolume",
    "persistentvolumes"
);

string_enum! {
    pub enum Phase { Pending, Available, Bound, Released, Failed }

    pub enum ReclaimPolicy { Retain, Delete, Recycle }

    /// What serves a volume, under upstream's name for it.
    pub enum Plugin {
        Csi = "kubernetes.io/csi",
        HostPath = "kubernetes.io/host-path",
        Local = "kubernetes.io/local-volume",
        Nfs = "kubernetes.io/nfs",
        Iscsi = "kubernetes.io/iscsi",
        FibreChannel = "kubernetes.io/fc",
        Flex = "kubernetes.io/flexvolume",
        Aws = "kubernetes.io/aws-ebs",
        AzureDisk = "kubernetes.io/azure-disk",
        AzureFile = "kubernetes.io/azure-file",
        Cinder = "kubernetes.io/cinder",
        Gce = "kubernetes.io/gce-pd",
        Portworx = "kubernetes.io/portworx-volume",
        Vsphere = "kubernetes.io/vsphere-volume",
    }
}

/// The plugins by their field in a PersistentVolume's source and in a pod's. Zero is no field.
const SOURCES: &[(Plugin, u32, u32)] = &[
    (Plugin::Csi, 22, 28),
    (Plugin::HostPath, 3, 1),
    (Plugin::Local, 20, 0),
    (Plugin::Nfs, 5, 7),
    (Plugin::Iscsi, 7, 8),
    (Plugin::FibreChannel, 10, 17),
    (Plugin::Flex, 12, 12),
    (Plugin::Aws, 2, 4),
    (Plugin::AzureDisk, 16, 22),
    (Plugin::AzureFile, 13, 18),
    (Plugin::Cinder, 8, 13),
    (Plugin::Gce, 1, 3),
    (Plugin::Portworx, 18, 24),
    (Plugin::Vsphere, 14, 20),
];

impl Plugin {
    pub(super) fn of_volume_field(number: u32) -> Self {
        SOURCES
            .iter()
            .find(|(_, in_volume, _)| *in_volume == number)
            .map_or(Self::Other, |(plugin, ..)| *plugin)
    }

    pub(super) fn of_pod_field(number: u32) -> Self {
        SOURCES
            .iter()
            .find(|(_, _, in_pod)| *in_pod == number)
            .map_or(Self::Other, |(plugin, ..)| *plugin)
    }

    /// What a view keeps of a source of this plugin.
    pub(super) fn kept_source(self, source: &[u8]) -> Blob {
        match self {
            Self::Csi | Self::Local | Self::Flex | Self::Unset | Self::Other => Blob::default(),
            _ => Blob::new(source),
        }
    }

    /// Whether upstream translates such volumes for a CSI driver.
    pub fn is_migrated(self) -> bool {
        use Plugin::*;
        matches!(
            self,
            Aws | AzureDisk | AzureFile | Cinder | Gce | Portworx | Vsphere
        )
    }

    /// Whether upstream attaches such volumes with code of its own.
    pub fn has_attacher(self) -> bool {
        matches!(self, Self::Iscsi | Self::FibreChannel | Self::Flex)
    }
}

message! {
    pub struct Spec {
        1 => pub capacity: Vec<(Str, Quantity)>,
        3 => pub access_modes: List<Str>,
        4 => pub claim: Option<ClaimRef>,
        5 => pub reclaim: ReclaimPolicy,
        6 => pub class: Str,
        8 => pub volume_mode: Str,
        10 => pub attributes_class: Option<Str>,
    }

    pub struct ClaimRef {
        1 => pub kind: Str,
        2 => pub namespace: Str,
        3 => pub name: Str,
        /// Empty while the volume is only reserved for the name.
        4 => pub uid: Uid,
        5 => pub api_version: Str,
        6 => pub resource_version: ResourceVersion,
    }

    pub struct Csi {
        1 => pub driver: Str,
        2 => pub handle: Str,
    }

    /// The parts of the status that the binder writes.
    pub struct Status {
        1 => pub phase: Phase,
        2 => pub message: String,
    }
}

impl View for Volume {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        let source = Fields::new(wire::find(object, &[2, 2])?)
            .next()
            .transpose()?;
        let plugin = (source.as_ref())
            .map(|source| Plugin::of_volume_field(source.number()))
            .unwrap_or_default();
        Ok(Self {
            spec: Spec::decode(wire::find(object, &[2])?)?,
            plugin,
            source: match source {
                Some(source) => plugin.kept_source(source.bytes()?),
                None => Blob::default(),
            },
            csi: CSI.get(object)?,
            phase: STATUS.get(object)?.phase,
            stored: Stored::new(object)?,
        })
    }

    fn keeps_annotation(key: &str) -> bool {
        ANNOTATIONS.contains(&key)
    }

    fn stored(&self) -> Option<&Stored> {
        Some(&self.stored)
    }
}

impl Editable for Volume {}

impl ClaimRef {
    pub fn to(claim: &Meta) -> Self {
        Self {
            kind: VolumeClaim::KIND.name().into(),
            namespace: claim.namespace().clone(),
            name: claim.name().clone(),
            uid: claim.uid().clone(),
            api_version: VolumeClaim::KIND.api_version().into(),
            resource_version: claim.resource_version().clone(),
        }
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn has_uid(&self) -> bool {
        self.uid != Uid::default()
    }
}

impl Volume {
    /// Whether its phase says that it has lost its claim.
    pub fn is_released(&self) -> bool {
        matches!(self.phase, Phase::Released | Phase::Failed)
    }

    /// Whether the volume is bound to this very claim.
    pub fn is_bound_to(&self, claim: &Meta) -> bool {
        self.spec
            .claim
            .as_ref()
            .is_some_and(|it| it.uid == *claim.uid() && it.key() == claim.key())
    }

    /// Whether the volume is bound to this claim, or reserved for its name.
    pub fn is_meant_for(&self, claim: &Meta) -> bool {
        self.is_bound_to(claim)
            || self
                .spec
                .claim
                .as_ref()
                .is_some_and(|it| !it.has_uid() && it.key() == claim.key())
    }
}

pub fn class_of(volume: &Object<Volume>) -> &Str {
    volume
        .meta
        .annotations()
        .get(BETA_CLASS)
        .unwrap_or(&volume.spec.class)
}
