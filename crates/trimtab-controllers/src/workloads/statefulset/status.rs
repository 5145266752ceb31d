use trimtab_runtime::plan::{Plan, Update};

use super::{State, revision_of};
use crate::{
    views::{
        pod::Phase,
        statefulset::{STATUS, Status},
    },
    workloads::{self, pods},
};

pub(super) fn report(
    plan: &mut Plan,
    State {
        set,
        pods,
        current,
        update,
        ..
    }: &State<'_>,
) {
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
    if status.updated_replicas.min(status.ready_replicas) >= set.replicas() {
        status.current_revision = update.name.clone();
        status.current_replicas = status.updated_replicas;
    }
    if status != set.status {
        // Which revision a pod comes back on depends on these, so they do not wait.
        let revisions = |status: &Status| {
            (
                status.current_revision.clone(),
                status.update_revision.clone(),
            )
        };
        let urgent = revisions(&status) != revisions(&set.status)
            || set.spec.strategy.rolling.is_none()
            || [status.replicas, status.available_replicas] == [set.replicas(); 2];
        let update = Update::of(set).subresource("status").merge(STATUS, status);
        workloads::report(
            plan,
            update.because("its pods or revisions changed"),
            urgent,
        );
    }
}
