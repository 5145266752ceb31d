//! A Node, with taints and the tolerations that answer them.

use ipnet::IpNet;
use serde::Serialize;
use trimtab_api::{
    DecodeError, List, Raw, Str, Time, message,
    quantity::Quantity,
    string_enum,
    wire::{self, Message},
};
use trimtab_runtime::view::{Format, View};

use super::kind;
use crate::conditions::ConditionStatus;

pub const TTL: &str = "node.alpha.kubernetes.io/ttl";
pub const CONTROLLER_ATTACHES: &str = "volumes.kubernetes.io/controller-managed-attach-detach";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const NO_SCHEDULE: &str = "NoSchedule";
pub const NO_EXECUTE: &str = "NoExecute";
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// The annotations that a controller reads. The others are not cached.
const ANNOTATIONS: &[&str] = &[TTL, CONTROLLER_ATTACHES];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    pub unschedulable: bool,
    pub taints: List<Taint>,
    pub pod_cidrs: Vec<IpNet>,
    /// Those of the kinds that [`ConditionKind`] names.
    pub conditions: Vec<Condition>,
    pub allocatable_millicpu: i64,
    pub volumes_in_use: List<Str>,
    pub volumes_attached: List<AttachedVolume>,
}

kind!(Node, cluster, "v1", "Node", "nodes");

string_enum! {
    pub enum ConditionKind {
        Ready,
        MemoryPressure,
        DiskPressure,
        PidPressure = "PIDPressure",
        NetworkUnavailable,
    }
}

message! {
    #[derive(Eq, Hash, Serialize)]
    #[serde(rename_all = "camelCase")]
    pub struct Taint {
        1 => pub key: Str,
        2 => pub value: Str,
        3 => pub effect: Str,
        4 => pub time_added: Option<Time>,
    }

    #[derive(Eq, Hash)]
    pub struct Toleration {
        1 => pub key: Str,
        2 => pub operator: Str,
        3 => pub value: Str,
        4 => pub effect: Str,
        5 => pub seconds: Option<i64>,
    }

    pub struct Condition {
        1 => pub kind: ConditionKind,
        2 => pub status: ConditionStatus,
        3 => pub last_heartbeat: Option<Time>,
        4 => pub last_transition: Option<Time>,
    }

    #[derive(Eq, Hash, Serialize)]
    #[serde(rename_all = "camelCase")]
    pub struct AttachedVolume {
        1 => pub name: Str,
        2 => pub device_path: Str,
    }

    struct Spec {
        4 => unschedulable: bool,
        5 => taints: List<Taint>,
        7 => pod_cidrs: Vec<String>,
    }

    struct Status {
        2 => allocatable: Vec<(Str, Quantity)>,
        4 => conditions: Vec<Condition>,
        9 => volumes_in_use: List<Str>,
        10 => volumes_attached: List<AttachedVolume>,
    }
}

impl View for Node {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        let spec = Spec::decode(wire::find(object, &[2])?)?;
        let mut status = Status::decode(wire::find(object, &[3])?)?;
        status
            .conditions
            .retain(|condition| condition.kind != ConditionKind::Other);
        let range = |text: &String| {
            super::ip::parse_range(text)
                .ok_or_else(|| DecodeError::new(format!("spec.podCIDRs: {text:?} is no range")))
        };
        let cpu = status
            .allocatable
            .iter()
            .find(|(resource, _)| resource == "cpu");
        Ok(Self {
            unschedulable: spec.unschedulable,
            taints: spec.taints,
            pod_cidrs: spec.pod_cidrs.iter().map(range).collect::<Result<_, _>>()?,
            allocatable_millicpu: cpu.map_or(0, |(_, cpu)| cpu.milli_value()),
            conditions: status.conditions,
            volumes_in_use: status.volumes_in_use,
            volumes_attached: status.volumes_attached,
        })
    }

    fn keeps_annotation(key: &str) -> bool {
        ANNOTATIONS.contains(&key)
    }
}

impl Node {
    pub fn condition(&self, kind: ConditionKind) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.kind == kind)
    }

    /// The status of a condition, which is `Unset` if it is missing.
    pub fn status(&self, kind: ConditionKind) -> ConditionStatus {
        self.condition(kind)
            .map(|condition| condition.status)
            .unwrap_or_default()
    }

    pub fn ready(&self) -> ConditionStatus {
        self.status(ConditionKind::Ready)
    }

    /// Whether an administrator has declared it shut down, and its kubelet does not say otherwise.
    pub fn is_out_of_service(&self) -> bool {
        self.ready() != ConditionStatus::True
            && self.taints.iter().any(|taint| taint.key == OUT_OF_SERVICE)
    }
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let value_matches = match self.operator.as_str() {
            "" | "Equal" => self.value == taint.value,
            "Exists" => true,
            _ => false,
        };
        value_matches
            && (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
    }
}
