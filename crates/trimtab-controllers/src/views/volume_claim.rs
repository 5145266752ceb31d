//! A PersistentVolumeClaim.

use trimtab_api::{
    DecodeError, List, Raw, Selector, Shared, Str, message,
    quantity::Quantity,
    string_enum,
    wire::{self, Message, Path, Stored},
};
use trimtab_runtime::view::{Editable, Format, Object, View};

use super::kind;
use crate::conditions::{self, ConditionStatus, Conditions};

/// The class from before `spec.storageClassName`. It still outranks that, on claims and on volumes.
pub const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
pub const BETA_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
/// The CSI driver that has taken over from the provisioner, on claims and on volumes.
pub const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";
pub const RESIZER: &str = "volume.kubernetes.io/storage-resizer";
pub const STORAGE: &str = "storage";
/// The condition that says whether a pod needs the claim.
pub const UNUSED: &str = "Unused";

/// The annotations that a controller reads. The others are only in the stored bytes.
const ANNOTATIONS: &[&str] = &[
    BETA_CLASS,
    BIND_COMPLETED,
    SELECTED_NODE,
    PROVISIONER,
    BETA_PROVISIONER,
    MIGRATED_TO,
    RESIZER,
];

pub const VOLUME_NAME: Path<Str> = Path::new("spec.volumeName", &[2, 3]);
pub const CLASS: Path<Option<Str>> = Path::new("spec.storageClassName", &[2, 5]);
pub const SPEC: Path<Spec> = Path::new("spec", &[2]);
pub const STATUS: Path<Status> = Path::new("status", &[3]);
pub const CONDITIONS: Path<Vec<Condition>> = Path::new("status.conditions", &[3, 4]);
const ALLOCATED: Path<Amounts> = Path::new("status.allocatedResources", &[3, 5]);
const MODIFY_TARGET: Path<Str> = Path::new(
    "status.modifyVolumeStatus.targetVolumeAttributesClassName",
    &[3, 9, 1],
);

pub type Amounts = List<(Str, Quantity)>;

/// A PersistentVolumeClaim.
#[derive(Debug, Clone)]
pub struct VolumeClaim {
    pub spec: Shared<Spec>,
    pub volume_name: Str,
    pub status: Status,
    /// `status.allocatedResources`.
    pub allocated: Amounts,
    /// The attributes class that the volume is being changed to.
    pub modify_target: Str,
    /// The status of its [`UNUSED`] condition.
    pub unused: ConditionStatus,
    stored: Stored,
}

kind!(
    VolumeClaim,
    namespaced,
    "v1",
    "PersistentVolumeClaim",
    "persistentvolumeclaims"
);

string_enum! {
    pub enum Phase { Pending, Bound, Lost }
}

message! {
    /// The parts of the spec that siblings share.
    #[derive(Eq, Hash)]
    pub struct Spec {
        1 => pub access_modes: List<Str>,
        2 => pub resources: Resources,
        4 => pub selector: Selector,
        5 => pub class: Option<Str>,
        6 => pub volume_mode: Str,
        7 => pub data_source: Option<DataSource>,
        9 => pub attributes_class: Str,
    }

    #[derive(Eq, Hash)]
    pub struct DataSource {
        2 => pub kind: Str,
    }

    #[derive(Eq, Hash)]
    pub struct Resources {
        2 => pub requests: Amounts,
    }

    /// The parts of the status that the binder writes.
    pub struct Status {
        1 => pub phase: Phase,
        2 => pub access_modes: List<Str>,
        3 => pub capacity: Vec<(Str, Quantity)>,
        8 => pub attributes_class: Option<Str>,
    }
}

pub type Condition = conditions::Probed;

impl View for VolumeClaim {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        let conditions = CONDITIONS.get(object)?;
        let unused = conditions.find(UNUSED).map_or("", |it| it.status.as_str());
        Ok(Self {
            unused: ConditionStatus::parse(unused.as_bytes()),
            spec: Shared::new(Spec::decode(wire::find(object, &[2])?)?),
            volume_name: VOLUME_NAME.get(object)?,
            status: STATUS.get(object)?,
            allocated: ALLOCATED.get(object)?,
            modify_target: MODIFY_TARGET.get(object)?,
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

impl Editable for VolumeClaim {}

impl VolumeClaim {
    /// They are seldom needed, and so are only in the stored bytes.
    pub fn conditions(&self) -> Result<Vec<Condition>, DecodeError> {
        CONDITIONS.get(&self.stored.to_vec()?)
    }

    pub fn requested(&self) -> Quantity {
        storage(&self.spec.resources.requests)
    }

    /// The attributes classes that the claim asks for, has, or is on its way to.
    pub fn attributes_classes(&self) -> impl Iterator<Item = &Str> {
        let named = [
            Some(&self.spec.attributes_class),
            self.status.attributes_class.as_ref(),
            Some(&self.modify_target),
        ];
        named.into_iter().flatten().filter(|name| !name.is_empty())
    }
}

/// The amount of `storage`, or zero.
pub fn storage(amounts: &[(Str, Quantity)]) -> Quantity {
    amounts
        .iter()
        .find(|(name, _)| name == STORAGE)
        .map(|(_, amount)| *amount)
        .unwrap_or_default()
}

/// The claim's class. `None` leaves it open, while an empty name asks for a volume without one.
pub fn class_of(claim: &Object<VolumeClaim>) -> Option<&Str> {
    claim
        .meta
        .annotations()
        .get(BETA_CLASS)
        .or(claim.spec.class.as_ref())
}
