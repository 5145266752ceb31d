//! The controllers that run pods.
//!
//! Each has a folder of the same shape. Its `mod.rs` says what it watches (`start`) and what it
//! does about it (`decide`), which is a pure function of a `Snapshot` and a `Memory`. Its
//! `planner.rs` fills the snapshot from the caches. The other files each take one part of the
//! decision, and `tests.rs` calls `decide` with hand-made snapshots.

// The controllers.
pub mod cronjob;
pub mod daemonset;
pub mod deployment;
pub mod job;
pub mod pod_group_protection;
pub mod replicaset;
pub mod statefulset;
pub mod ttl_after_finished;

// What several of them share.
mod admission;
mod children;
mod deletion_order;
mod early_start;
mod pod_backoff;
mod pods;
mod refusals;
mod retries;
mod revisions;
mod templates;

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
    (
        "podgroup-protection-controller",
        pod_group_protection::start,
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
/// The same for a Deployment's rollout, while the API server is slow to take our writes.
const STATUS_WINDOW_UNDER_LOAD: Duration = Duration::from_secs(10);

/// Adds a status write. One that only reports progress is coalesced; an `urgent` one, which
/// somebody waits for, is not. Both let an endpoint's removal go first.
pub fn report(plan: &mut Plan, status: Write, urgent: bool) {
    let status = status.after_urgent();
    if urgent {
        plan.status(status);
    } else {
        plan.status(status.coalesced(STATUS_WINDOW));
    }
}

/// As [`report`], for the many statuses of a Deployment's rollout. Here an urgent write also makes
/// the next one wait for its window.
fn report_rollout(plan: &mut Plan, status: Write, urgent: bool) {
    let status = status.after_urgent();
    if urgent {
        plan.status(status.coalesced(Duration::ZERO));
    } else {
        plan.status(
            status
                .coalesced(STATUS_WINDOW)
                .under_load(STATUS_WINDOW_UNDER_LOAD),
        );
    }
}

/// Warns, once per generation, of a field that may be an instruction which we don't follow.
fn warn_of_unknown_field<V: Typed>(
    plan: &mut Plan,
    workload: &Object<V>,
    field: Option<u32>,
    observed_generation: i64,
) {
    if let Some(number) = field
        && observed_generation != workload.meta.generation()
    {
        let message = format!(
            "The spec sets protobuf field {number}, which the release of Kubernetes that trimtab \
             behaves as does not have; it is ignored"
        );
        plan.notice(Notice::warning(workload, "UnknownField", message));
    }
}
