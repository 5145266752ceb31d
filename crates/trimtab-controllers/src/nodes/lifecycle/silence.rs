//! What follows when a kubelet stops reporting.

use serde_json::json;
use trimtab_runtime::{
    internal::ReadExt,
    internal::WriteExt,
    plan::{Patch, Plan, Read, Step},
    record::Notice,
};

use super::{ObservedNode, monitor::Heartbeat};
use crate::{
    conditions::{ConditionStatus, FALSE, UNKNOWN},
    live,
    nodes::{patch_pod_status, status_change},
    views::{
        lease::Lease,
        node::{ConditionKind, Node},
    },
};

/// The conditions that only the kubelet reports.
const REPORTED: [ConditionKind; 4] = [
    ConditionKind::Ready,
    ConditionKind::MemoryPressure,
    ConditionKind::DiskPressure,
    ConditionKind::PidPressure,
];

/// Whether a live read of the node and its Lease shows nothing after `last`. A watch may merely be
/// behind.
fn is_confirmed(observed: &ObservedNode, last: Option<Heartbeat>, plan: &mut Plan) -> bool {
    if last.is_none_or(|last| observed.heartbeat.follows(&last)) {
        return false;
    }
    let node = &observed.node.meta;
    let reads = [
        Read::catch_up(Node::KIND, node.key()),
        Read::catch_up(Lease::KIND, super::lease_of(node.name())),
    ];
    live::all_succeeded(reads, plan)
}

/// Marks the conditions of a silent node unknown.
pub fn mark_node_unknown(observed: &ObservedNode, plan: &mut Plan) {
    let node = &observed.node;
    let now = plan.now();
    let stale: Vec<_> = REPORTED
        .into_iter()
        .filter(|kind| node.status(*kind) != ConditionStatus::Unknown)
        .collect();
    if stale.is_empty() || !is_confirmed(observed, observed.assessment.expired, plan) {
        return;
    }
    let unknown = |kind: ConditionKind| {
        let mut condition =
            json!({"type": kind.as_str(), "status": UNKNOWN, "lastTransitionTime": now});
        if node.condition(kind).is_some() {
            condition["reason"] = "NodeStatusUnknown".into();
            condition["message"] = "Kubelet stopped posting node status.".into();
        } else {
            condition["lastHeartbeatTime"] = json!(node.meta.created());
            condition["reason"] = "NodeStatusNeverUpdated".into();
            condition["message"] = "Kubelet never posted node status.".into();
        }
        condition
    };
    let patch =
        json!({"status": {"conditions": stale.into_iter().map(unknown).collect::<Vec<_>>()}});
    let patch = Patch::strategic(Node::KIND, &node.meta, patch)
        .subresource("status")
        .if_unchanged();
    let mut write = patch
        .because("its kubelet has been silent for the whole grace period")
        .logged();
    if node.ready() == ConditionStatus::True {
        write = write.on_success(status_change(node, "NodeNotReady"));
    }
    plan.write(write);
}

/// Marks the pods of a silent node not ready. A kubelet that still reports, even that it is not
/// ready, keeps its pods' conditions itself.
pub fn mark_pods_not_ready(observed: &ObservedNode, plan: &mut Plan) {
    if observed.ready_pods.is_empty()
        || !is_confirmed(observed, observed.assessment.abandoned, plan)
    {
        return;
    }
    let not_ready = json!({"type": "Ready", "status": FALSE, "lastTransitionTime": plan.now()});
    let status = json!({"conditions": [not_ready]});
    plan.write(Step::all(observed.ready_pods.iter().map(|pod| {
        patch_pod_status(pod, status.clone())
            .if_unchanged()
            .because(format!("its node {} is unreachable", pod.node))
            .on_success(Notice::warning(pod, "NodeNotReady", "Node is not ready"))
    })));
}
