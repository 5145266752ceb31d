//! The view that dominates the cache. What comes from the template belongs in the interned [`Traits`].

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use trimtab_api::{
    Blob, DecodeError, List, Raw, Shared, Str, Time, message, string_enum,
    wire::{self, Message},
};
use trimtab_runtime::{
    cache::{Index, Informer},
    view::{Format, Object, View},
};

use super::pod_resources::Standing;
use super::{affinity::REQUIRED_NODES, ending::Ending, ip, kind, node::Toleration};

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

    pub enum RestartPolicy { Always, OnFailure, Never }

    enum ConditionKind { Ready, DisruptionTarget, PodResizePending }

    enum Reason { Evicted, TerminationByKubelet, Infeasible }

    pub enum Truth { True, False, Unknown }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pod {
    pub node: Str,
    pub claims: Option<Shared<super::pod_claims::Claims>>,
    pub traits: Shared<Traits>,
    pub standing: Shared<Standing>,
    /// `status.startTime`, or the epoch until there is one.
    pub started: Time,
    pub phase: Phase,
    /// The status of the `Ready` condition.
    pub ready: Truth,
    /// Its last transition.
    pub ready_changed: Option<Time>,
    /// The most restarts of any container, and of any sidecar.
    pub restarts: (i32, i32),
    /// The restarts of all containers together.
    pub all_restarts: i32,
    /// Until it is scheduled: the one node that its affinity names.
    pub pinned_node: Str,
    pub ending: Option<Box<Ending>>,
    pub hostname: Str,
    pub ipv4: Option<Ipv4Addr>,
    pub ipv6: Option<Ipv6Addr>,
    /// Whether its kubelet ended it for lack of resources.
    pub evicted: bool,
    /// Its `DisruptionTarget` condition, if that is true.
    pub disruption: Option<Box<Disruption>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Disruption {
    pub since: Time,
    /// Whether the kubelet set it. Nobody else may then take it back.
    pub by_kubelet: bool,
}

kind!(Pod, namespaced, "v1", "Pod", "pods");

message! {
    /// The parts of the spec that siblings share.
    #[derive(Eq, Hash)]
    pub struct Traits {
        2 => pub containers: List<Container>,
        5 => pub active_deadline_seconds: Option<i64>,
        17 => pub subdomain: Str,
        20 => pub init_containers: List<Container>,
        22 => pub tolerations: List<Toleration>,
        24 => pub priority_class: Str,
        32 => pub overhead: List<Blob>,
        40 => pub resources: Blob,
    }

    #[derive(Eq, Hash)]
    pub struct Container {
        1 => pub name: Str,
        6 => pub ports: List<Port>,
        8 => pub resources: Blob,
        24 => pub restart_policy: RestartPolicy,
    }

    #[derive(Eq, Hash)]
    pub struct Port {
        1 => pub name: Str,
        3 => pub number: i32,
        4 => pub protocol: Str,
    }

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
    }

    struct Address {
        1 => ip: String,
    }

    struct Condition {
        1 => kind: ConditionKind,
        2 => status: Truth,
        4 => last_transition: Option<Time>,
        5 => reason: Reason,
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
        let status = Status::decode(wire::find(object, &[3])?)?;
        let traits = Shared::new(Traits::decode(spec)?);
        let ready = status
            .conditions
            .iter()
            .find(|condition| condition.kind == ConditionKind::Ready);
        let sidecars = status
            .init_container_statuses
            .iter()
            .filter(|status| traits.is_sidecar(&status.name));
        let mut ipv4 = None;
        let mut ipv6 = None;
        for address in status
            .addresses
            .iter()
            .filter_map(|address| ip::parse(&address.ip))
        {
            match address {
                IpAddr::V4(address) => ipv4 = Some(address),
                IpAddr::V6(address) => ipv6 = Some(address),
            }
        }
        let placement = Placement::decode(spec)?;
        let required = if placement.node_name.is_empty() {
            REQUIRED_NODES.get(spec)?
        } else {
            None
        };
        let ended = matches!(status.phase, Phase::Succeeded | Phase::Failed);
        let containers = status
            .container_statuses
            .iter()
            .chain(&status.init_container_statuses);
        let mut conditions = status.conditions.iter();
        let infeasible = conditions.any(|it| {
            (it.kind, it.reason) == (ConditionKind::PodResizePending, Reason::Infeasible)
        });
        Ok(Self {
            standing: Standing::decode(spec, wire::find(object, &[3])?, infeasible)?,
            started: status.started.unwrap_or_default(),
            all_restarts: containers.fold(0, |sum, container| {
                container.restart_count.saturating_add(sum)
            }),
            pinned_node: required
                .and_then(|required| required.named_node().cloned())
                .unwrap_or_default(),
            ending: if ended {
                Some(Box::new(Ending::decode(wire::find(object, &[3])?)?))
            } else {
                None
            },
            node: placement.node_name,
            hostname: placement.hostname,
            ipv4,
            ipv6,
            evicted: status.reason == Reason::Evicted,
            disruption: status.conditions.iter().find_map(Condition::as_disruption),
            phase: status.phase,
            claims: super::pod_claims::Claims::decode(spec, wire::find(object, &[3])?)?,
            ready: ready.map(|ready| ready.status).unwrap_or_default(),
            ready_changed: ready.and_then(|ready| ready.last_transition),
            restarts: (
                most_restarts(&status.container_statuses),
                most_restarts(sidecars),
            ),
            traits,
        })
    }

    fn keeps_annotation(key: &str) -> bool {
        ANNOTATIONS.contains(&key)
    }
}

impl Condition {
    fn as_disruption(&self) -> Option<Box<Disruption>> {
        (self.kind == ConditionKind::DisruptionTarget && self.status == Truth::True).then(|| {
            let by_kubelet = self.reason == Reason::TerminationByKubelet;
            Box::new(Disruption {
                since: self.last_transition.unwrap_or_default(),
                by_kubelet,
            })
        })
    }
}

fn most_restarts<'a>(statuses: impl IntoIterator<Item = &'a ContainerStatus>) -> i32 {
    statuses
        .into_iter()
        .map(|status| status.restart_count)
        .max()
        .unwrap_or(0)
}

impl Traits {
    /// The number of a port of a container or a sidecar.
    pub fn port(&self, name: &Str, protocol: &Str) -> Option<i32> {
        let sidecars = self
            .init_containers
            .iter()
            .filter(|it| it.restart_policy == RestartPolicy::Always);
        let mut ports = self
            .containers
            .iter()
            .chain(sidecars)
            .flat_map(|container| container.ports.iter());
        ports
            .find(|port| port.name == *name && port.protocol == *protocol)
            .map(|port| port.number)
    }

    fn is_sidecar(&self, name: &Str) -> bool {
        self.init_containers
            .iter()
            .any(|it| it.name == *name && it.restart_policy == RestartPolicy::Always)
    }
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        self.ready == Truth::True
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// When the pod counts as available, if it stays as it is.
    pub fn available_from(&self, min_ready_seconds: i32) -> Option<Time> {
        match (self.is_ready(), min_ready_seconds) {
            (false, _) => None,
            (true, 0) => Some(Time::default()),
            (true, seconds) => Some(self.ready_changed?.plus_seconds(seconds.into())),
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
    use crate::views::fixtures;

    #[test]
    fn pod_fields_have_their_numbers() {
        let (pod, json) = fixtures::view::<Pod>("core.v1.Pod");
        assert_eq!(json!(pod.node), json["spec"]["nodeName"]);
        assert_eq!(
            pod.restarts.0,
            json["status"]["containerStatuses"][0]["restartCount"]
        );
        assert_eq!(
            json!(pod.traits.init_containers[0].name),
            json["spec"]["initContainers"][0]["name"]
        );
        assert_eq!(
            (pod.phase, pod.traits.init_containers[0].restart_policy),
            (Phase::Other, RestartPolicy::Other)
        );
        let status =
            Status::decode(wire::find(&fixtures::load("core.v1.Pod").0, &[3]).unwrap()).unwrap();
        assert_eq!(
            json!(status.conditions[0].last_transition),
            json["status"]["conditions"][0]["lastTransitionTime"]
        );
        assert_eq!(status.init_container_statuses.len(), 1);
    }
}
