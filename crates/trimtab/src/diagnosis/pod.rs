//! What is read of a pod. Pods are too many for JSON, so this is a view of their protobuf.

use trimtab_api::{Blob, DecodeError, Map, Raw, Str, Time, message, wire::Message};
use trimtab_controllers::views::{affinity::NodeSelector, node::Toleration};
use trimtab_runtime::view::{Format, View};

/// As `message!`. Tests can also write these as JSON.
macro_rules! parts {
    ($($(#[$attribute:meta])* pub struct $name:ident $fields:tt)*) => {
        message! {$(
            $(#[$attribute])*
            #[cfg_attr(test, derive(serde::Deserialize))]
            #[cfg_attr(test, serde(default, rename_all = "camelCase"))]
            pub struct $name $fields
        )*}
    };
}

parts! {
    pub struct Pod {
        2 => pub spec: Spec,
        3 => pub status: Status,
    }

    pub struct Spec {
        1 => pub volumes: Vec<Volume>,
        2 => pub containers: Vec<Container>,
        3 => pub restart_policy: Str,
        7 => pub node_selector: Map,
        10 => pub node_name: Str,
        #[cfg_attr(test, serde(skip))]
        18 => pub affinity: Affinity,
        19 => pub scheduler_name: Str,
        20 => pub init_containers: Vec<Container>,
        #[cfg_attr(test, serde(skip))]
        22 => pub tolerations: Vec<Toleration>,
        28 => pub readiness_gates: Vec<ReadinessGate>,
        38 => pub scheduling_gates: Vec<Named>,
        39 => pub resource_claims: Vec<ResourceClaim>,
    }

    pub struct Named {
        1 => pub name: Str,
    }

    pub struct ReadinessGate {
        1 => pub condition_type: Str,
    }

    pub struct Volume {
        1 => pub name: Str,
        #[cfg_attr(test, serde(flatten))]
        2 => pub source: VolumeSource,
    }

    pub struct VolumeSource {
        10 => pub persistent_volume_claim: Option<ClaimSource>,
        #[cfg_attr(test, serde(skip))]
        29 => pub ephemeral: Option<Blob>,
    }

    pub struct ClaimSource {
        1 => pub claim_name: Str,
    }

    pub struct ResourceClaim {
        1 => pub name: Str,
        3 => pub resource_claim_name: Str,
        4 => pub resource_claim_template_name: Str,
    }

    pub struct Container {
        1 => pub name: Str,
        2 => pub image: Str,
        6 => pub ports: Vec<Named>,
        11 => pub readiness_probe: Probe,
        22 => pub startup_probe: Probe,
    }

    pub struct Probe {
        2 => pub initial_delay_seconds: i32,
        4 => pub period_seconds: i32,
        6 => pub failure_threshold: i32,
    }

    pub struct Status {
        1 => pub phase: Str,
        2 => pub conditions: Vec<Condition>,
        3 => pub message: Str,
        4 => pub reason: Str,
        8 => pub container_statuses: Vec<ContainerStatus>,
        10 => pub init_container_statuses: Vec<ContainerStatus>,
        11 => pub nominated_node_name: Str,
        15 => pub resource_claim_statuses: Vec<ResourceClaimStatus>,
    }

    /// A condition of a pod, or of any other kind.
    pub struct Condition {
        1 => pub r#type: Str,
        2 => pub status: Str,
        4 => pub last_transition_time: Option<Time>,
        5 => pub reason: Str,
        6 => pub message: Str,
        7 => pub observed_generation: Option<i64>,
    }

    pub struct ResourceClaimStatus {
        1 => pub name: Str,
        2 => pub resource_claim_name: Str,
    }

    pub struct ContainerStatus {
        1 => pub name: Str,
        2 => pub state: State,
        3 => pub last_state: State,
        4 => pub ready: bool,
        5 => pub restart_count: i32,
        9 => pub started: Option<bool>,
    }

    pub struct State {
        1 => pub waiting: Option<Waiting>,
        2 => pub running: Option<Running>,
        3 => pub terminated: Option<Terminated>,
    }

    pub struct Waiting {
        1 => pub reason: Str,
        2 => pub message: Str,
    }

    pub struct Running {
        1 => pub started_at: Option<Time>,
    }

    pub struct Terminated {
        1 => pub exit_code: i32,
        3 => pub reason: Str,
        4 => pub message: Str,
        5 => pub started_at: Option<Time>,
        6 => pub finished_at: Option<Time>,
    }
}

message! {
    pub struct Affinity {
        1 => pub nodes: NodeAffinity,
    }

    pub struct NodeAffinity {
        1 => pub required: Option<NodeSelector>,
    }
}

impl View for Pod {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        Message::decode(object.protobuf()?)
    }

    fn keeps_annotation(key: &str) -> bool {
        key == MIRROR
    }
}

/// The annotation of a static pod's copy in the API.
pub const MIRROR: &str = "kubernetes.io/config.mirror";

impl Pod {
    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// The init containers first.
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        let spec = &self.spec;
        spec.init_containers.iter().chain(&spec.containers)
    }

    /// The init containers' first.
    pub fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        let init = self.status.init_container_statuses.iter();
        init.chain(&self.status.container_statuses)
    }

    /// The names of its claims, given its own. Those of ephemeral volumes are marked with `true`.
    pub fn claims(&self, name: &str) -> Vec<(Str, bool)> {
        let claim = |volume: &Volume| match &volume.source.persistent_volume_claim {
            Some(source) => Some((source.claim_name.clone(), false)),
            None if volume.source.ephemeral.is_some() => {
                Some((format!("{name}-{}", volume.name).into(), true))
            }
            None => None,
        };
        self.spec.volumes.iter().filter_map(claim).collect()
    }
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    /// `reason: message`, as far as there are any.
    pub fn account(&self) -> String {
        let parts = [self.reason.as_str(), self.message.as_str()];
        let parts: Vec<_> = parts.into_iter().filter(|it| !it.is_empty()).collect();
        parts.join(": ")
    }
}
