//! What follows when a kubelet stops reporting.

use serde_json::json;
use trimtab_runtime::{
    plan::{Patch, Plan, Read, Step},
    record::Notice,
};

use super::{Facts, monitor::Heartbeat};
use crate::{
    conditions::{FALSE, UNKNOWN},
    nodes::{patch_pod_status, status_change},
    views::{
        lease::Lease,
        node::{ConditionKind, Node},
        pod::Truth,
    },
};

/// The conditions that only the kubelet reports.
const REPORTED: [ConditionKind; 4] = [
    ConditionKind::Ready,
    ConditionKind::MemoryPressure,
    ConditionKind::DiskPressure,
    ConditionKind::PidPressure,
];

/// Whether a live read of the node and its Lease shows nothing after `last`. A watch may merely be behind.
fn is_confirmed(
    Facts {
        node, heartbeat, ..
    }: &Facts,
    last: Option<Heartbeat>,
    plan: &mut Plan,
) -> bool {
    if last.is_none_or(|last| heartbeat.follows(&last)) {
        return false;
    }
    let reads = [
        (Node::KIND, node.meta.key()),
        (Lease::KIND, super::lease_of(node.meta.name())),
    ];
    let answers = reads.map(|(kind, key)| plan.read(Read::catch_up(kind, key)));
    answers.iter().all(|answer| {
        answer
            .as_ref()
            .is_some_and(|answer| answer.objects().is_ok())
    })
}

/// Marks the conditions of a silent node unknown.
pub fn give_up(facts: &Facts, plan: &mut Plan) {
    let node = &facts.node;
    let now = plan.now();
    let stale: Vec<_> = REPORTED
        .into_iter()
        .filter(|kind| node.status(*kind) != Truth::Unknown)
        .collect();
    if stale.is_empty() || !is_confirmed(facts, facts.verdict.expired, plan) {
        return;
    }
    let unknown = |kind: ConditionKind| {
        let mut condition =
            json!({"type": kind.as_str(), "status": UNKNOWN, "lastTransitionTime": now});
        let (reason, message) = match node.condition(kind) {
            Some(_) => ("NodeStatusUnknown", "Kubelet stopped posting node status."),
            None => {
                condition["lastHeartbeatTime"] = json!(node.meta.created());
                (
                    "NodeStatusNeverUpdated",
                    "Kubelet never posted node status.",
                )
            }
        };
        condition["reason"] = reason.into();
        condition["message"] = message.into();
        condition
    };
    let patch =
        json!({"status": {"conditions": stale.into_iter().map(unknown).collect::<Vec<_>>()}});
    let patch = Patch::strategic(Node::KIND, &node.meta, patch)
        .subresource("status")
        .if_unchanged();
    let write = patch.because("its kubelet has been silent for the whole grace period");
    plan.write(if node.ready() == Truth::True {
        write.on_success(status_change(node, "NodeNotReady"))
    } else {
        write
    });
}

/// A kubelet that reports, even that it is not ready, speaks for its pods itself.
pub fn mark_pods(facts: &Facts, plan: &mut Plan) {
    if facts.ready_pods.is_empty() || !is_confirmed(facts, facts.verdict.abandoned, plan) {
        return;
    }
    let status = json!({"conditions": [{"type": "Ready", "status": FALSE, "lastTransitionTime": plan.now()}]});
    plan.write(Step::all(facts.ready_pods.iter().map(|pod| {
        (patch_pod_status(pod, status.clone()).if_unchanged())
            .because(format!("its node {} is unreachable", pod.node))
            .on_success(Notice::warning(pod, "NodeNotReady", "Node is not ready"))
    })));
}
