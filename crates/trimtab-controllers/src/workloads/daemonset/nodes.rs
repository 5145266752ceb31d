//! What each node needs by itself: a pod where there is none, and the removal of those that have
//! ended or are too many.

use trimtab_runtime::{
    plan::Plan,
    record::{Notice, Subject},
    view::Ref,
};

use super::{
    Memory, NodePods, State,
    placement::Fit,
    rolling::{self, Budget, KeptPods},
    writes::PodWrites,
};
use crate::{
    views::pod::{Phase, Pod, is_active},
    workloads::pods,
};

/// Looks after each node, and then takes the next step of an update.
pub(super) fn reconcile(plan: &mut Plan, state: &State<'_>, memory: &mut Memory) {
    memory.failed.forget_expired(&state.set.meta, plan.now());
    memory.succeeded.forget_expired(&state.set.meta, plan.now());
    memory.refused.observe(plan);
    let mut nodes = Vec::from_iter(state.nodes);
    memory.refused.sort(&mut nodes, |node| node.name.clone());

    let desired = nodes
        .iter()
        .filter(|node| node.fit == Fit::Run)
        .map(|node| node.weight)
        .sum();
    let budget = Budget::of(state.set, desired);
    let mut writes = PodWrites::default();
    let mut kept = Vec::new();
    for node in nodes {
        match node.fit {
            Fit::Run | Fit::Stay => {
                delete_ended(plan, state, node, memory);
                kept.push(choose_pods(plan, state, node, budget, &mut writes));
            }
            Fit::Leave | Fit::NoNode => remove_pods(node, &mut writes),
        }
    }
    if state.may_roll {
        rolling::step(plan, state, &kept, budget, desired, &mut writes);
    }
    writes.add_to(plan, state);
    memory.refused.note_planned_creates(plan);
}

/// Removes the pods from a node that should have none.
fn remove_pods<'a>(node: &'a NodePods, writes: &mut PodWrites<'a>) {
    for pod in node.pods.iter().filter(|pod| !pod.meta.is_deleting()) {
        if node.fit == Fit::Leave {
            writes.surplus.push((pod, "its node no longer fits"));
        } else if pod.node.is_empty() && !node.name.is_empty() {
            // Only a pod that still waits to be scheduled there. One that was bound is left to the
            // pod garbage collector, and one that names no node is left alone.
            writes.surplus.push((pod, "its node is gone"));
        }
    }
}

/// Deletes the node's pods that have ended, unless it is backing off.
fn delete_ended(plan: &mut Plan, state: &State<'_>, node: &NodePods, memory: &mut Memory) {
    let set = state.set;
    for pod in &node.pods {
        if !pod.has_ended() || pod.meta.is_deleting() {
            continue;
        }
        let failed = pod.phase == Phase::Failed;
        let is_due = if failed {
            memory
                .failed
                .may_delete(plan, &set.meta, &node.name, &pod.meta)
        } else {
            memory
                .succeeded
                .may_delete(plan, &set.meta, &node.name, &pod.meta)
        };
        if !is_due {
            continue;
        }
        let found = format!("daemon pod {} on node {}", pod.meta.key(), node.name);
        let event = if failed {
            let message = format!("Found failed {found}, will try to kill it");
            Notice::warning(set, "FailedDaemonPod", message)
        } else {
            let message = format!("Found succeeded {found}, will try to delete it");
            Notice::normal(set, "SucceededDaemonPod", message)
        };
        plan.write(pods::delete(&Subject::from(set), pod, "it has ended").on_success(event));
    }
}

/// Brings a node to one pod, or in a surge to one old and one new, and says which those are.
fn choose_pods<'a>(
    plan: &mut Plan,
    state: &State<'_>,
    node: &'a NodePods,
    budget: Option<Budget>,
    writes: &mut PodWrites<'a>,
) -> KeptPods<'a> {
    let surging = budget.is_some_and(|budget| budget.surge > 0);
    // Only a surge may start a pod beside one that is still shutting down.
    let has_made_way = |pod: &Ref<Pod>| pod.meta.is_deleting() && (surging || pod.has_ended());
    if node.fit == Fit::Run && node.pods.iter().all(has_made_way) {
        writes.missing.push(&node.name);
    }

    // The best pod to keep comes first: ready (in a surge), scheduled, and oldest.
    let mut active: Vec<_> = node.pods.iter().filter(|pod| is_active(pod)).collect();
    active.sort_by_key(|pod| {
        let is_unready = surging && !pod.is_ready();
        (
            is_unready,
            pod.node.is_empty(),
            pod.meta.created(),
            pod.meta.name(),
        )
    });
    let mut old = None;
    let mut new = None;
    for pod in active {
        let is_full = !surging && (old.is_some() || new.is_some());
        let place = if state.is_updated(pod) {
            &mut new
        } else {
            &mut old
        };
        if place.is_none() && !is_full {
            *place = Some(pod);
        } else {
            writes.surplus.push((pod, "its node has another pod"));
        }
    }
    if let Some(old) = old
        && let Some(new) = new
        && (!old.is_ready() || state.is_available(plan, new))
    {
        let reason = "the new pod on its node takes over";
        writes.surplus.push((old, reason));
    }
    KeptPods { node, old, new }
}
