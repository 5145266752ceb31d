//! The view of a pod. Pods are most of the cache, so each field here costs memory. What comes from
//! the template belongs in the interned [`SharedSpec`].

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use trimtab_api::{
    DecodeError, Raw, Shared, Str, Time, message, string_enum,
    wire::{self, Message},
};
use trimtab_runtime::{
    cache::{Index, Informer},
    view::{Format, Object, View},
};

use super::{
    affinity::REQUIRED_NODES,
    ip, kind,
    pod_claims::{Claims, PodVolume, Resource},
    pod_resources::ResourceState,
    pod_spec::SharedSpec,
    termination::Termination,
};
use crate::conditions::ConditionStatus;

pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
pub const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
pub const IGNORED_INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";

/// The annotations that a controller reads. The others are not cached.
const ANNOTATIONS: &[&str] = &[
    DELETION_COST,
    COMPLETION_INDEX,
    INDEX_FAILURES,
    IGNORED_INDEX_FAILURES,
];

string_enum! {
    pub enum Phase { Pending, Running, Succeeded, Failed, Unknown }

    enum ConditionKind { Ready, DisruptionTarget, PodResizePending }

    enum Reason { Evicted, TerminationByKubelet, Infeasible }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pod {
    pub node: Str,
    /// `None` for the many pods without persistent volumes or devices.
    pub claims: Option<Shared<Claims>>,
    pub shared_spec: Shared<SharedSpec>,
    pub resource_state: Shared<ResourceState>,
    /// `status.startTime`, or the epoch until there is one.
    pub started: Time,
    pub phase: Phase,
    /// The status of the `Ready` condition.
    pub ready: ConditionStatus,
    /// Its last transition.
    pub ready_changed: Option<Time>,
    /// The most restarts of any container, and of any sidecar.
    pub restarts: (i32, i32),
    /// The restarts of all containers together.
    pub all_restarts: i32,
    /// Until it is scheduled: the one node that its affinity names.
    pub pinned_node: Str,
    /// It is there once the pod has succeeded or failed.
    pub termination: Option<Box<Termination>>,
    pub hostname: Str,
    pub ipv4: Option<Ipv4Addr>,
    pub ipv6: Option<Ipv6Addr>,
    /// Whether its kubelet ended it for lack of resources.
    pub evicted: bool,
    /// Its `DisruptionTarget` condition, if that is true.
    pub disruption: Option<Box<Disruption>>,
    /// Whether its status has an `observedGeneration`.
    pub status_has_generation: bool,
    /// Whether its `DisruptionTarget` condition has one.
    pub disruption_has_generation: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Disruption {
    pub since: Time,
    /// Whether the kubelet set it. Nobody else may then take it back.
    pub by_kubelet: bool,
}

kind!(Pod, namespaced, "v1", "Pod", "pods");

message! {
    struct Placement {
        10 => node_name: Str,
        16 => hostname: Str,
    }

    struct Status {
        1 => phase: Phase,
        2 => conditions: Vec<Condition>,
        4 => reason: Reason,
        7 => started: Option<Time>,
        8 => container_statuses: Vec<ContainerStatus>,
        10 => init_container_statuses: Vec<ContainerStatus>,
        12 => addresses: Vec<Address>,
        17 => observed_generation: i64,
    }

    struct Address {
        1 => ip: String,
    }

    struct Condition {
        1 => kind: ConditionKind,
        2 => status: ConditionStatus,
        4 => last_transition: Option<Time>,
        5 => reason: Reason,
        7 => observed_generation: i64,
    }

    struct ContainerStatus {
        1 => name: Str,
        5 => restart_count: i32,
    }
}

impl View for Pod {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        let spec = wire::find(object, &[2])?;
        let status_bytes = wire::find(object, &[3])?;
        let status = Status::decode(status_bytes)?;
        let shared_spec = Shared::new(SharedSpec::decode(spec)?);
        let placement = Placement::decode(spec)?;
        let pinned_node = if placement.node_name.is_empty() {
            pinned_node(spec)?
        } else {
            Str::default()
        };
        let ready = status
            .conditions
            .iter()
            .find(|condition| condition.kind == ConditionKind::Ready);
        let resize_is_infeasible = status
            .conditions
            .iter()
            .any(Condition::is_infeasible_resize);
        let (ipv4, ipv6) = status.addresses_by_family();
        let sidecars = status
            .init_container_statuses
            .iter()
            .filter(|status| shared_spec.is_sidecar(&status.name));
        Ok(Self {
            resource_state: ResourceState::decode(spec, status_bytes, resize_is_infeasible)?,
            termination: match status.phase {
                Phase::Succeeded | Phase::Failed => {
                    Some(Box::new(Termination::decode(status_bytes)?))
                }
                _ => None,
            },
            claims: Claims::decode(spec, status_bytes)?,
            node: placement.node_name,
            hostname: placement.hostname,
            pinned_node,
            ipv4,
            ipv6,
            phase: status.phase,
            started: status.started.unwrap_or_default(),
            ready: ready.map(|ready| ready.status).unwrap_or_default(),
            ready_changed: ready.and_then(|ready| ready.last_transition),
            evicted: status.reason == Reason::Evicted,
            disruption: status.conditions.iter().find_map(Condition::as_disruption),
            status_has_generation: status.observed_generation != 0,
            disruption_has_generation: status.conditions.iter().any(|condition| {
                condition.kind == ConditionKind::DisruptionTarget
                    && condition.observed_generation != 0
            }),
            restarts: (
                most_restarts(&status.container_statuses),
                most_restarts(sidecars),
            ),
            all_restarts: status.all_restarts(),
            shared_spec,
        })
    }

    fn keeps_annotation(key: &str) -> bool {
        ANNOTATIONS.contains(&key)
    }
}

/// The one node that a spec's affinity names, or an empty name.
fn pinned_node(spec: &[u8]) -> Result<Str, DecodeError> {
    let required = REQUIRED_NODES.get(spec)?;
    let named = required.as_ref().and_then(|nodes| nodes.named_node());
    Ok(named.cloned().unwrap_or_default())
}

impl Status {
    fn addresses_by_family(&self) -> (Option<Ipv4Addr>, Option<Ipv6Addr>) {
        let mut ipv4 = None;
        let mut ipv6 = None;
        for address in &self.addresses {
            match ip::parse(&address.ip) {
                Some(IpAddr::V4(address)) => ipv4 = Some(address),
                Some(IpAddr::V6(address)) => ipv6 = Some(address),
                None => {}
            }
        }
        (ipv4, ipv6)
    }

    fn all_restarts(&self) -> i32 {
        self.container_statuses
            .iter()
            .chain(&self.init_container_statuses)
            .map(|container| container.restart_count)
            .fold(0, i32::saturating_add)
    }
}

impl Condition {
    fn is_infeasible_resize(&self) -> bool {
        self.kind == ConditionKind::PodResizePending && self.reason == Reason::Infeasible
    }

    fn as_disruption(&self) -> Option<Box<Disruption>> {
        if self.kind != ConditionKind::DisruptionTarget || self.status != ConditionStatus::True {
            return None;
        }
        Some(Box::new(Disruption {
            since: self.last_transition.unwrap_or_default(),
            by_kubelet: self.reason == Reason::TerminationByKubelet,
        }))
    }
}

fn most_restarts<'a>(statuses: impl IntoIterator<Item = &'a ContainerStatus>) -> i32 {
    statuses
        .into_iter()
        .map(|status| status.restart_count)
        .max()
        .unwrap_or(0)
}

impl Pod {
    pub fn volumes(&self) -> &[PodVolume] {
        self.claims.as_ref().map_or(&[], |claims| &claims.volumes)
    }

    pub fn resource_claims(&self) -> &[Resource] {
        self.claims.as_ref().map_or(&[], |claims| &claims.resources)
    }

    /// The claim that the scheduler made for its extended resources.
    pub fn extended_resource_claim(&self) -> Option<&Str> {
        let name = &self.claims.as_ref()?.extended;
        (!name.is_empty()).then_some(name)
    }

    pub fn is_ready(&self) -> bool {
        self.ready == ConditionStatus::True
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// When the pod counts as available, if it stays as it is.
    pub fn available_from(&self, min_ready_seconds: i32) -> Option<Time> {
        if !self.is_ready() {
            None
        } else if min_ready_seconds == 0 {
            Some(Time::default())
        } else {
            Some(self.ready_changed?.plus_seconds(min_ready_seconds.into()))
        }
    }
}

/// The pods by the name of their node, which is empty until they are scheduled.
pub fn by_node(pods: &Informer<Pod>) -> Index<Pod, Str> {
    pods.index(|pod| Some(pod.node.clone()))
}

/// Whether the pod has neither ended nor begun to be deleted.
pub fn is_active(pod: &Object<Pod>) -> bool {
    !pod.has_ended() && !pod.meta.is_deleting()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::views::{fixtures, pod_spec::RestartPolicy};

    #[test]
    fn pod_fields_have_their_numbers() {
        let (pod, json) = fixtures::view::<Pod>("core.v1.Pod");
        assert_eq!(json!(pod.node), json["spec"]["nodeName"]);
        assert_eq!(
            pod.restarts.0,
            json["status"]["containerStatuses"][0]["restartCount"]
        );
        assert_eq!(
            json!(pod.shared_spec.init_containers[0].name),
            json["spec"]["initContainers"][0]["name"]
        );
        assert_eq!(
            (pod.phase, pod.shared_spec.init_containers[0].restart_policy),
            (Phase::Other, RestartPolicy::Other)
        );
        let status =
            Status::decode(wire::find(&fixtures::load("core.v1.Pod").0, &[3]).unwrap()).unwrap();
        assert_eq!(
            json!(status.conditions[0].last_transition),
            json["status"]["conditions"][0]["lastTransitionTime"]
        );
        assert_eq!(status.init_container_statuses.len(), 1);
        assert_eq!(
            status.observed_generation,
            json["status"]["observedGeneration"]
        );
        assert_eq!(
            status.conditions[0].observed_generation,
            json["status"]["conditions"][0]["observedGeneration"]
        );
    }
}
