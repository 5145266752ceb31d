//! A StatefulSet's status: its counts, and its two revisions.

use trimtab_runtime::plan::{Plan, Update};

use super::State;
use crate::{
    views::statefulset::{STATUS, Status},
    workloads,
};

pub(super) fn report(plan: &mut Plan, state: &State<'_>) {
    let State {
        set,
        census,
        current,
        update,
        ..
    } = state;
    let tally = census.tally();
    let count = |pods: usize| i32::try_from(pods).unwrap_or(i32::MAX);
    let mut status = Status {
        observed_generation: set.meta.generation(),
        replicas: count(census.pod_count()),
        ready_replicas: count(tally.ready),
        available_replicas: count(tally.maturing_or_available - state.maturing.len()),
        current_replicas: count(tally.not_deleting(current)),
        updated_replicas: count(tally.not_deleting(&update.name)),
        current_revision: current.clone(),
        update_revision: update.name.clone(),
        collision_count: update.collision_count,
    };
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
