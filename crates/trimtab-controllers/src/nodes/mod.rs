//! The controllers that watch over nodes, and over the pods of nodes that have failed.

pub mod device_taints;
pub mod ipam;
pub mod lifecycle;
pub mod pod_gc;
pub mod taint_eviction;
pub mod ttl;

use serde_json::{Value, json};
use trimtab_api::Time;
use trimtab_runtime::{plan::Patch, record::Notice, view::Object};

use crate::{
    conditions::TRUE,
    setup::Start,
    views::{node::Node, pod::Pod},
};

pub(crate) const CONTROLLERS: &[(&str, Start)] = &[
    ("node-lifecycle-controller", lifecycle::start),
    ("taint-eviction-controller", taint_eviction::start),
    ("device-taint-eviction-controller", device_taints::start),
    ("pod-garbage-collector-controller", pod_gc::start),
    ("node-ipam-controller", ipam::start),
    ("ttl-controller", ttl::start),
];

/// The condition that tells a pod's owner that the pod is not to blame for its end.
fn disruption_target(
    pod: &Object<Pod>,
    reason: &str,
    message: &str,
    now: Time,
    tracking: GenerationTracking,
) -> Value {
    json!({
        "type": "DisruptionTarget",
        "status": TRUE,
        "reason": reason,
        "message": message,
        "observedGeneration": tracking.for_disruption(pod),
        "lastTransitionTime": pod.disruption.as_ref().map_or(now, |disruption| disruption.since),
    })
}

/// The gate `PodObservedGenerationTracking`. Even while it is off, an `observedGeneration` that is
/// there already is kept current.
#[derive(Debug, Clone, Copy)]
pub(crate) struct GenerationTracking(pub bool);

impl GenerationTracking {
    /// The `observedGeneration` for a write of the pod's `DisruptionTarget` condition.
    pub(crate) fn for_disruption(self, pod: &Object<Pod>) -> Option<i64> {
        (self.0 || pod.disruption_has_generation).then(|| pod.meta.generation())
    }

    /// Likewise for the status as a whole.
    fn for_status(self, pod: &Object<Pod>) -> Option<i64> {
        (self.0 || pod.status_has_generation).then(|| pod.meta.generation())
    }
}

/// Conditions in `status` are merged by their type.
pub(crate) fn patch_pod_status(pod: &Object<Pod>, status: Value) -> Patch {
    Patch::strategic(Pod::KIND, &pod.meta, json!({"status": status})).subresource("status")
}

fn status_change(node: &Object<Node>, status: &str) -> Notice {
    Notice::normal(
        node,
        status,
        format!("Node {} status is now: {status}", node.meta.name()),
    )
}
