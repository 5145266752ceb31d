//! The taints that follow from a node's conditions, and the labels that follow from others.

use serde_json::{Map, json};
use trimtab_api::Time;
use trimtab_runtime::{
    plan::{Patch, Plan, Step, Write},
    view::Object,
};

use super::{Facts, monitor::Eviction, zones};
use crate::views::{
    node::{ConditionKind, NO_EXECUTE, NO_SCHEDULE, Node, Taint},
    pod::Truth,
};

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// Each label, and its older name.
const LABELS: [(&str, &str); 2] = [
    ("kubernetes.io/os", "beta.kubernetes.io/os"),
    ("kubernetes.io/arch", "beta.kubernetes.io/arch"),
];

pub fn is_evicting(node: &Node) -> bool {
    node.taints.iter().any(|taint| {
        taint.effect == NO_EXECUTE && (taint.key == NOT_READY || taint.key == UNREACHABLE)
    })
}

/// The key and effect of each taint that is ours to set, and whether the node should have it.
fn wanted(node: &Node, eviction: Eviction) -> Vec<(&'static str, &'static str, bool)> {
    let ready = node.ready();
    let has = |kind| node.status(kind) == Truth::True;
    let readiness = [
        (NOT_READY, ready == Truth::False),
        (UNREACHABLE, ready == Truth::Unknown),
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
    let evicts =
        eviction == Eviction::Granted || (eviction == Eviction::Queued && is_evicting(node));
    let no_execute = readiness
        .iter()
        .filter(|_| ready != Truth::Unset)
        .map(|(key, on)| (*key, NO_EXECUTE, *on && evicts));
    readiness
        .iter()
        .chain(&others)
        .map(|(key, on)| (*key, NO_SCHEDULE, *on))
        .chain(no_execute)
        .collect()
}

pub fn align(Facts { node, verdict, .. }: &Facts, plan: &mut Plan) {
    let is_failed = matches!(node.ready(), Truth::False | Truth::Unknown);
    if is_failed {
        plan.wait("its kubelet to report that it is ready", []);
    }
    let mut write = set_taints(node, verdict.eviction, plan.now());
    if is_failed && verdict.eviction == Eviction::Granted && !is_evicting(node) {
        // The other taints also go by themselves, so that a policy against evictions does not hold them up.
        plan.write(Step::all(set_taints(node, Eviction::Queued, plan.now())));
        write = write.map(|write| counted(write, node));
    }
    plan.write(Step::all(write.or_else(|| mirror_labels(node))));
}

fn set_taints(node: &Object<Node>, eviction: Eviction, now: Time) -> Option<Write> {
    let mut taints = node.taints.to_vec();
    let mut changes = Vec::new();
    for (key, effect, on) in wanted(node, eviction) {
        match (
            taints
                .iter()
                .position(|taint| taint.key == key && taint.effect == effect),
            on,
        ) {
            (Some(position), false) => _ = taints.remove(position),
            (None, true) => taints.push(Taint {
                key: key.into(),
                effect: effect.into(),
                time_added: Some(now),
                ..Taint::default()
            }),
            _ => continue,
        }
        changes.push(format!(
            "{} {key}:{effect}",
            if on { "call for" } else { "no longer call for" }
        ));
    }
    (!changes.is_empty()).then(|| {
        let patch = Patch::merge(Node::KIND, &node.meta, json!({"spec": {"taints": taints}}));
        patch
            .if_unchanged()
            .because(format!("its conditions {}", changes.join(", and ")))
    })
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
    (!copies.is_empty()).then(|| {
        let patch = Patch::merge(
            Node::KIND,
            &node.meta,
            json!({"metadata": {"labels": copies}}),
        );
        patch
            .if_unchanged()
            .because("its beta labels mirror the stable ones")
    })
}
