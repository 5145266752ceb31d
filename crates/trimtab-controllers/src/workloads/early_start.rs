//! Which workloads are reconciled before the cluster's pods have been listed.
//!
//! Each costs a read of its namespace, so the workload itself has to show that there is work.
//! DaemonSets wait, since their planner learns of changed pods from its handlers. CronJobs read no
//! pods, and so never wait for them.
//!
//! An early reconcile starts a workload's clock, but nothing follows its pods until the list ends.
//! So a workload waits if its deadline might pass meanwhile.

use trimtab_api::Meta;
use trimtab_runtime::{queue::Priority, view::Object};

use crate::views::{
    deployment::Deployment, job::Job, replicaset::Replicated, statefulset::StatefulSet,
};

/// The API's default, which outlasts a list.
const USUAL_PROGRESS_DEADLINE_SECONDS: i32 = 600;

/// A missing pod is for its ReplicaSet to replace.
pub(super) fn deployment(deployment: &Object<Deployment>) -> Option<Priority> {
    let deadline = deployment.spec.progress_deadline_seconds;
    if deadline.is_some_and(|seconds| seconds < USUAL_PROGRESS_DEADLINE_SECONDS) {
        return None;
    }
    urgency(
        &deployment.meta,
        deployment.status.observed_generation,
        false,
    )
}

pub(super) fn replica_set<const RC: bool>(set: &Object<Replicated<RC>>) -> Option<Priority> {
    let lacks_pods = set.status.replicas < set.replicas();
    urgency(&set.meta, set.status.observed_generation, lacks_pods)
}

pub(super) fn stateful_set(set: &Object<StatefulSet>) -> Option<Priority> {
    let lacks_pods = set.status.replicas < set.replicas();
    urgency(&set.meta, set.status.observed_generation, lacks_pods)
}

/// A Job has no observed generation, but one that is new has no start time.
pub(super) fn job(job: &Object<Job>) -> Option<Priority> {
    if job.meta.is_deleting()
        || job.end().is_some()
        || job.spec.suspend
        || job.spec.active_deadline_seconds.is_some()
        || job.names_another_manager()
    {
        None
    } else if job.status.start_time.is_none() {
        Some(Priority::Normal)
    } else {
        (job.status.active == 0).then_some(Priority::Low)
    }
}

/// A changed workload goes first, since one that lacks pods may have lacked them for long.
fn urgency(meta: &Meta, observed_generation: i64, lacks_pods: bool) -> Option<Priority> {
    if meta.is_deleting() {
        None
    } else if observed_generation < meta.generation() {
        Some(Priority::Normal)
    } else {
        lacks_pods.then_some(Priority::Low)
    }
}
