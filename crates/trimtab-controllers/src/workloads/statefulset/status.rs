//! A StatefulSet's status: its counts, and its two revisions.

use trimtab_runtime::plan::{Plan, Update};

use super::{State, history::revision_of};
use crate::{
    views::{
        pod::Phase,
        statefulset::{STATUS, Status},
    },
    workloads::{self, pods},
};

pub(super) fn report(plan: &mut Plan, state: &State<'_>) {
    let State {
        set,
        pods,
        current,
        update,
        ..
    } = state;
    let mut status = Status {
        observed_generation: set.meta.generation(),
        current_revision: current.clone(),
        update_revision: update.name.clone(),
        collision_count: update.collision_count,
        ..Status::default()
    };
    for pod in pods.values() {
        let ready = pod.phase == Phase::Running && pod.is_ready();
        status.replicas += 1;
        status.ready_replicas += i32::from(ready);
        status.available_replicas +=
            i32::from(ready && pods::is_available(plan, pod, set.spec.min_ready_seconds));
        if !pod.meta.is_deleting() {
            status.current_replicas += i32::from(current == revision_of(pod));
            status.updated_replicas += i32::from(update.name == revision_of(pod));
        }
    }
    let waits_for_surplus =
        state.snapshot.completes_without_surplus && status.replicas > set.replicas();
    // The update is complete.
    if status.updated_replicas.min(status.ready_replicas) >= set.replicas() && !waits_for_surplus {
        status.current_revision = update.name.clone();
        status.current_replicas = status.updated_replicas;
    }
    if status == set.status {
        return;
    }
    // The revision on which a pod comes back depends on the revisions in the status and, without a
    // partition, on its counts. So those do not wait.
    let decides_a_revision = status.current_revision != set.status.current_revision
        || status.update_revision != set.status.update_revision
        || set.spec.strategy.rolling.is_none();
    let complete = status.replicas == set.replicas() && status.available_replicas == set.replicas();
    let write = Update::of(set)
        .subresource("status")
        .merge(STATUS, status)
        .because("its pods or revisions changed");
    workloads::report(plan, write, decides_a_revision || complete);
}
