//! Replacing old pods across the nodes, within `maxUnavailable` or `maxSurge`.

use std::time::Duration;

use trimtab_runtime::{plan::Plan, view::Ref};

use super::{NodePods, State, placement::Fit, writes::PodWrites};
use crate::{
    views::{
        daemonset::DaemonSet,
        pod::{Pod, is_active},
        statefulset::UpdateKind,
    },
    workloads::pods,
};

/// `maxSurge` and `maxUnavailable`, in nodes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Budget {
    pub surge: i32,
    pub unavailable: i32,
}

impl Budget {
    /// `None` unless the strategy is a rolling update. Both percentages round up.
    pub fn of(set: &DaemonSet, desired: i32) -> Option<Self> {
        if set.spec.strategy.kind != UpdateKind::RollingUpdate {
            return None;
        }
        let rolling = &set.spec.strategy.rolling;
        let surge = rolling.max_surge.scaled_up(desired.max(1)).ok()?;
        let unavailable = rolling.max_unavailable.scaled_up(desired).ok()?;
        // With both at zero, nothing could ever move.
        let least = if surge == 0 { 1 } else { 0 };
        Some(Self {
            surge,
            unavailable: unavailable.max(least),
        })
    }
}

/// The active pods that a node keeps: at most one outdated and one updated.
pub(super) struct KeptPods<'a> {
    pub node: &'a NodePods,
    pub old: Option<&'a Ref<Pod>>,
    pub new: Option<&'a Ref<Pod>>,
}

/// Adds the next step of the update to `writes`. `desired` is how many nodes should have a pod.
pub(super) fn step<'a>(
    plan: &mut Plan,
    state: &State<'_>,
    kept: &[KeptPods<'a>],
    budget: Option<Budget>,
    desired: i32,
    writes: &mut PodWrites<'a>,
) {
    if kept.iter().all(|pods| pods.old.is_none()) {
        return;
    }
    let Some(budget) = budget else {
        let reason = "somebody to delete its outdated pods, since its strategy is OnDelete";
        let outdated = kept.iter().filter_map(|pods| pods.old);
        return plan.wait(reason, outdated.map(pods::reference));
    };
    if budget.surge == 0 {
        delete_first(plan, state, kept, budget.unavailable, writes);
    } else {
        create_first(plan, state, kept, budget.surge, desired, writes);
    }
}

/// Without a surge, an old pod is deleted, and a later plan finds its node without one.
fn delete_first<'a>(
    plan: &mut Plan,
    state: &State<'_>,
    kept: &[KeptPods<'a>],
    max_unavailable: i32,
    writes: &mut PodWrites<'a>,
) {
    // The nodes that count against the limit, and those whose old pod is available.
    let mut down = Vec::new();
    let mut candidates = Vec::new();
    for &KeptPods { node, old, new } in kept {
        match (old, new) {
            (Some(old), _) if state.is_available(plan, old) => candidates.push((node, old)),
            (Some(old), _) => {
                let reason = "it is outdated, and unavailable anyway";
                writes.outdated.push((old, reason));
                down.push(node);
            }
            (None, Some(new)) if state.is_available(plan, new) => {}
            (None, None) if node.fit != Fit::Run && !has_running_pod(node) => {}
            (None, _) => down.push(node),
        }
    }
    for node in state.nodes {
        if node.fit == Fit::Leave && has_running_pod(node) {
            down.push(node);
        }
    }
    let room = room(
        plan,
        "maxUnavailable",
        max_unavailable,
        &down,
        candidates.len(),
    );
    // A pod that will not be replaced goes last, so that it serves while the others are down.
    candidates.sort_by_key(|(node, _)| node.fit != Fit::Run);
    for (_, old) in candidates.into_iter().take(room) {
        writes.outdated.push((old, "it is outdated"));
    }
}

/// A node that gets no new pod still counts as down until its last pod has ended.
fn has_running_pod(node: &NodePods) -> bool {
    node.pods.iter().any(|pod| !pod.has_ended())
}

/// With a surge, a new pod starts beside the old one, which a later plan finds to be surplus.
fn create_first<'a>(
    plan: &mut Plan,
    state: &State<'_>,
    kept: &[KeptPods<'a>],
    max_surge: i32,
    desired: i32,
    writes: &mut PodWrites<'a>,
) {
    // The nodes that count against the limit.
    let mut surged = Vec::new();
    // The nodes that need a new pod, by whether their old one is ready.
    let mut ready = Vec::new();
    let mut unready = Vec::new();
    // The available old pods on nodes that get no new one.
    let mut leaving = Vec::new();
    let mut available = 0;
    for &KeptPods { node, old, new } in kept {
        let serves = old.or(new).is_some_and(|pod| state.is_available(plan, pod));
        if serves {
            available += node.weight;
        }
        // Until a delete has gone through, the node runs two.
        if node.pods.iter().filter(|pod| is_active(pod)).count() > 1 {
            surged.push(node);
            continue;
        }
        let Some(old) = old else { continue };
        match node.fit {
            Fit::Run if old.is_ready() => ready.push(&node.name),
            Fit::Run => unready.push((&node.name, old)),
            _ if serves => leaving.push(old),
            _ => {
                let reason = "it is outdated, and its node gets no new pod";
                writes.outdated.push((old, reason));
            }
        }
    }

    let room = room(plan, "maxSurge", max_surge, &surged, ready.len());
    let room = room.saturating_sub(state.pending_creates);
    if state.pending_creates > 0 && room < ready.len() {
        let reason = "the outcome of a pod's create, which may use up room in maxSurge";
        plan.wait(reason, []);
        plan.wake_in(Duration::from_secs(1));
    }
    // Nodes whose pod is unready get the room first. Those for which there is none do not wait:
    // their old pod goes before the new one comes.
    writes.swaps = unready.split_off(room.min(unready.len()));
    let in_line = unready.into_iter().map(|(node, _)| node).chain(ready);
    writes.surges.extend(in_line.take(room));

    let spare = usize::try_from(available - desired).unwrap_or(0);
    for old in leaving.into_iter().take(spare) {
        let reason = "it is outdated, and enough others serve";
        writes.outdated.push((old, reason));
    }
}

/// What the nodes in `used` leave of a limit. If that is nothing, the rollout waits for their pods.
fn room(plan: &mut Plan, name: &str, limit: i32, used: &[&NodePods], candidates: usize) -> usize {
    let room = usize::try_from(limit)
        .unwrap_or(0)
        .saturating_sub(used.len());
    if room == 0 && candidates > 0 {
        let unready = used
            .iter()
            .flat_map(|node| &node.pods)
            .filter(|pod| !pod.is_ready() || pod.meta.is_deleting());
        let reason = format!(
            "room in {name}: {} nodes use up the {limit} allowed",
            used.len()
        );
        plan.wait(reason, unready.map(pods::reference));
    }
    room
}
