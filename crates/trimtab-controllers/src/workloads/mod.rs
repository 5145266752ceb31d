//! The controllers that run pods.

pub mod children;
pub mod cronjob;
pub mod daemonset;
pub mod deployment;
pub mod job;
mod mutators;
pub mod pods;
mod refusals;
pub mod replicaset;
mod respawn;
mod retries;
mod revisions;
pub mod statefulset;
mod templates;
pub mod ttl_after_finished;

use std::time::Duration;

use trimtab_runtime::{
    internal::WriteExt,
    plan::{Plan, Write},
    record::Notice,
    view::{Object, Typed},
};

use crate::setup::Start;

pub(crate) const CONTROLLERS: &[(&str, Start)] = &[
    ("replicaset-controller", replicaset::start_replica_sets),
    (
        "replicationcontroller-controller",
        replicaset::start_replication_controllers,
    ),
    ("deployment-controller", deployment::start),
    ("statefulset-controller", statefulset::start),
    ("daemonset-controller", daemonset::start),
    ("job-controller", job::start),
    ("cronjob-controller", cronjob::start),
    ("ttl-after-finished-controller", ttl_after_finished::start),
];

/// While a workload is on its way, its status is written at most this often.
const STATUS_WINDOW: Duration = Duration::from_secs(1);
const STATUS_WINDOW_UNDER_STRAIN: Duration = Duration::from_secs(10);

/// Adds a status write. One that only reports progress is coalesced; one that somebody waits for goes at once.
pub fn report(plan: &mut Plan, status: Write, urgent: bool) {
    plan.status(if urgent {
        status
    } else {
        status.coalesced(STATUS_WINDOW)
    });
}

/// As [`report`], for the many statuses of a Deployment's rollout. An urgent one opens the window too.
fn report_rollout(plan: &mut Plan, status: Write, urgent: bool) {
    plan.status(match urgent {
        true => status.coalesced(Duration::ZERO),
        false => status
            .coalesced(STATUS_WINDOW)
            .under_load(STATUS_WINDOW_UNDER_STRAIN),
    });
}

/// Warns, once per generation, of a field that may be an instruction which we don't follow.
pub fn warn_of_unknown_field<V: Typed>(
    plan: &mut Plan,
    workload: &Object<V>,
    field: Option<u32>,
    observed: i64,
) {
    if let Some(number) = field.filter(|_| observed != workload.meta.generation()) {
        let message = format!(
            "The spec sets protobuf field {number}, which Kubernetes 1.34 does not have; it is ignored"
        );
        plan.notice(Notice::warning(workload, "UnknownField", message));
    }
}
