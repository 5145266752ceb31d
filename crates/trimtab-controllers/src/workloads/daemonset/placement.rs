//! Which nodes a DaemonSet's template fits.

use trimtab_api::{Map, Str, message, wire::Message};
use trimtab_runtime::view::Object;

use crate::views::{
    affinity::{NodeSelector, REQUIRED_NODES},
    daemonset::DaemonSet,
    node::{NO_EXECUTE, NO_SCHEDULE, Node, Taint, Toleration},
};

/// A daemon is part of its node, so it tolerates the node's troubles for ever.
const TOLERATED: [(&str, &str); 6] = [
    ("node.kubernetes.io/not-ready", NO_EXECUTE),
    ("node.kubernetes.io/unreachable", NO_EXECUTE),
    ("node.kubernetes.io/disk-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/memory-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/pid-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/unschedulable", NO_SCHEDULE),
];
const TOLERATED_ON_HOST_NETWORK: (&str, &str) =
    ("node.kubernetes.io/network-unavailable", NO_SCHEDULE);

/// What a set wants of one node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// The node should have a pod.
    Run,
    /// It gets none, but keeps the one that it has.
    Stay,
    /// Its pod must go.
    Leave,
    /// The node does not exist.
    NoNode,
}

message! {
    /// The parts of a pod's spec that say where it may run, apart from its affinity.
    pub(super) struct Constraints {
        7 => node_selector: Map,
        10 => node_name: Str,
        11 => host_network: bool,
        22 => pub tolerations: Vec<Toleration>,
    }
}

impl Constraints {
    /// The tolerations that every daemon pod is given.
    pub fn automatic_tolerations(&self) -> impl Iterator<Item = Toleration> + use<> {
        let tolerated = TOLERATED
            .into_iter()
            .chain(self.host_network.then_some(TOLERATED_ON_HOST_NETWORK));
        tolerated.map(|(key, effect)| Toleration {
            key: key.into(),
            operator: "Exists".into(),
            effect: effect.into(),
            ..Toleration::default()
        })
    }
}

/// Where a set's pods may run. It holds `None` if the template cannot be read, and then no pod is
/// created or deleted.
pub(super) struct Placement(Option<(Constraints, Option<NodeSelector>)>);

impl Placement {
    pub fn of(set: &DaemonSet) -> Self {
        let spec = &set.spec.template.spec;
        let constraints = Constraints::decode(spec).ok().map(|mut constraints| {
            constraints
                .tolerations
                .extend(constraints.automatic_tolerations());
            constraints
        });
        Self(constraints.zip(REQUIRED_NODES.get(spec).ok()))
    }

    pub fn fit(&self, node: &Object<Node>) -> Fit {
        let Some((constraints, required)) = &self.0 else {
            return Fit::Stay;
        };
        let selected = (constraints.node_name.is_empty()
            || constraints.node_name == *node.meta.name())
            && node.meta.labels().contains_all(&constraints.node_selector)
            && required
                .as_ref()
                .is_none_or(|required| required.matches(&node.meta));
        let is_tolerated = |taint: &Taint| {
            constraints
                .tolerations
                .iter()
                .any(|own| own.tolerates(taint))
        };
        let is_repelled_by = |effect: &str| {
            node.taints
                .iter()
                .any(|taint| taint.effect == effect && !is_tolerated(taint))
        };
        if !selected || is_repelled_by(NO_EXECUTE) {
            Fit::Leave
        } else if is_repelled_by(NO_SCHEDULE) {
            Fit::Stay
        } else {
            Fit::Run
        }
    }
}
