//! The taints that follow from a node's conditions, and the labels that follow from others.

use serde_json::{Map, json};
use trimtab_api::Time;
use trimtab_runtime::{
    internal::WriteExt,
    plan::{Patch, Plan, Step, Write},
    view::Object,
};

use super::zones;
use crate::{
    conditions::ConditionStatus,
    views::node::{ConditionKind, NO_EXECUTE, NO_SCHEDULE, Node, Taint},
};

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// Each label, and its older name.
const LABELS: [(&str, &str); 2] = [
    ("kubernetes.io/os", "beta.kubernetes.io/os"),
    ("kubernetes.io/arch", "beta.kubernetes.io/arch"),
];

/// Whether a node that is not ready gets its NoExecute taint, which evicts its pods.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Eviction {
    /// Not yet, but one that it has stays.
    #[default]
    Queued,
    /// Yes. If the taint cannot be written, the grant passes to the next node at the zone's rate,
    /// so that the end of such a fault does not empty many nodes at once.
    Granted,
    /// No, and it loses one that it has: no node is ready, so the fault is likely ours or the
    /// network's.
    Lifted,
}

/// A taint that is ours to set, and whether the node should have it.
struct ManagedTaint {
    key: &'static str,
    effect: &'static str,
    wanted: bool,
}

/// Whether the node has a NoExecute taint of ours.
pub fn is_evicting(node: &Node) -> bool {
    node.taints.iter().any(|taint| {
        taint.effect == NO_EXECUTE && (taint.key == NOT_READY || taint.key == UNREACHABLE)
    })
}

fn managed_taints(node: &Node, eviction: Eviction) -> Vec<ManagedTaint> {
    let ready = node.ready();
    let has = |kind| node.status(kind) == ConditionStatus::True;
    let readiness = [
        (NOT_READY, ready == ConditionStatus::False),
        (UNREACHABLE, ready == ConditionStatus::Unknown),
    ];
    let others = [
        (
            "node.kubernetes.io/memory-pressure",
            has(ConditionKind::MemoryPressure),
        ),
        (
            "node.kubernetes.io/disk-pressure",
            has(ConditionKind::DiskPressure),
        ),
        (
            "node.kubernetes.io/pid-pressure",
            has(ConditionKind::PidPressure),
        ),
        (
            "node.kubernetes.io/network-unavailable",
            has(ConditionKind::NetworkUnavailable),
        ),
        ("node.kubernetes.io/unschedulable", node.unschedulable),
    ];
    let mut taints = Vec::new();
    for (key, wanted) in readiness.into_iter().chain(others) {
        taints.push(ManagedTaint {
            key,
            effect: NO_SCHEDULE,
            wanted,
        });
    }
    if ready != ConditionStatus::Unset {
        let evicts =
            eviction == Eviction::Granted || (eviction == Eviction::Queued && is_evicting(node));
        for (key, applies) in readiness {
            taints.push(ManagedTaint {
                key,
                effect: NO_EXECUTE,
                wanted: applies && evicts,
            });
        }
    }
    taints
}

/// Sets the node's taints or, if they are right, its labels.
pub fn sync(node: &Object<Node>, eviction: Eviction, plan: &mut Plan) {
    let is_failed = matches!(
        node.ready(),
        ConditionStatus::False | ConditionStatus::Unknown
    );
    if is_failed {
        plan.wait("its kubelet to report that it is ready", []);
    }
    let mut write = set_taints(node, eviction, plan.now());
    if is_failed && eviction == Eviction::Granted && !is_evicting(node) {
        // The other taints are also sent in a write of their own, so that an admission policy
        // against evictions does not hold them up.
        plan.write(Step::all(set_taints(node, Eviction::Queued, plan.now())));
        write = write.map(|write| counted(write, node));
    }
    plan.write(Step::all(write.or_else(|| mirror_labels(node))));
}

fn set_taints(node: &Object<Node>, eviction: Eviction, now: Time) -> Option<Write> {
    let mut taints = node.taints.to_vec();
    let mut changes = Vec::new();
    for ManagedTaint {
        key,
        effect,
        wanted,
    } in managed_taints(node, eviction)
    {
        let position = taints
            .iter()
            .position(|taint| taint.key == key && taint.effect == effect);
        match position {
            Some(position) if !wanted => {
                taints.remove(position);
                changes.push(format!("no longer call for {key}:{effect}"));
            }
            None if wanted => {
                taints.push(Taint {
                    key: key.into(),
                    effect: effect.into(),
                    time_added: Some(now),
                    ..Taint::default()
                });
                changes.push(format!("call for {key}:{effect}"));
            }
            _ => {}
        }
    }
    if changes.is_empty() {
        return None;
    }
    let patch = Patch::merge(Node::KIND, &node.meta, json!({"spec": {"taints": taints}}));
    let reason = format!("its conditions {}", changes.join(", and "));
    Some(patch.if_unchanged().because(reason).logged())
}

/// Adds the node to its zone's evictions if the write succeeds.
fn counted(write: Write, node: &Object<Node>) -> Write {
    let zone = zones::key(&node.meta);
    write.report(move |outcome| {
        zones::EVICTIONS.add([zone.as_str()], outcome.result.is_ok().into());
        None
    })
}

fn mirror_labels(node: &Object<Node>) -> Option<Write> {
    let labels = node.meta.labels();
    let outdated = LABELS
        .iter()
        .filter(|(name, old)| labels.get(name) != labels.get(old));
    let copies: Map<_, _> = outdated
        .filter_map(|(name, old)| Some(((*old).into(), json!(labels.get(name)?))))
        .collect();
    if copies.is_empty() {
        return None;
    }
    let patch = json!({"metadata": {"labels": copies}});
    let patch = Patch::merge(Node::KIND, &node.meta, patch).if_unchanged();
    Some(patch.because("its beta labels mirror the stable ones"))
}
