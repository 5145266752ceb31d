//! The counts of a set's pods, and the condition ReplicaFailure.

use trimtab_runtime::{
    client::Verb,
    plan::{Outcome, Plan, Update},
    view::{Editable, Ref},
};

use crate::{
    conditions::{Condition, Conditions, TRUE},
    views::{
        pod::Pod,
        replicaset::{DESIRED_REPLICAS, Replicated, STATUS, Status},
    },
    workloads::{self, pods},
};

const REPLICA_FAILURE: &str = "ReplicaFailure";

pub(super) fn report<const RC: bool>(
    plan: &mut Plan,
    set: &Ref<Replicated<RC>>,
    active: &[Ref<Pod>],
    terminating: Option<i32>,
) where
    Replicated<RC>: Editable,
{
    let (available, waiting): (Vec<_>, Vec<_>) = active
        .iter()
        .cloned()
        .partition(|pod| pods::is_available(plan, pod, set.spec.min_ready_seconds));
    let status = Status {
        replicas: pods::count(active, |_| true),
        fully_labeled_replicas: pods::count(active, |pod| {
            pod.meta.labels().contains_all(&set.spec.template.labels)
        }),
        ready_replicas: pods::count(active, |pod| pod.is_ready()),
        available_replicas: pods::count(&available, |_| true),
        observed_generation: set.meta.generation(),
        conditions: conditions(plan, &set.status.conditions),
        terminating_replicas: terminating,
    };
    if !waiting.is_empty() {
        let reason = format!(
            "{} of its {} pods to become available",
            waiting.len(),
            active.len()
        );
        plan.wait(reason, waiting.iter().map(pods::reference));
    }
    if let Some(failure) = set.status.conditions.find(REPLICA_FAILURE)
        && status.replicas != set.replicas()
    {
        plan.wait(
            format!("the API server to stop refusing it: {}", failure.message),
            [],
        );
    }
    if status != set.status {
        let settled = status.replicas == set.replicas() && waiting.is_empty();
        let is_last = settled && !is_in_mid_rollout(set) && !is_winding_down(&set.status, &status);
        let urgent = is_last || status.conditions != set.status.conditions;
        let update = Update::of(set).subresource("status").merge(STATUS, status);
        workloads::report_rollout(plan, update.because("its pods changed"), urgent);
    }
}

/// Whether the only news is the number of terminating pods, and more such news will follow.
fn is_winding_down(stored: &Status, new: &Status) -> bool {
    let but_for_that = Status {
        terminating_replicas: stored.terminating_replicas,
        ..new.clone()
    };
    new.terminating_replicas > Some(0) && but_for_that == *stored
}

/// Whether its Deployment has yet to move it to all of the pods, or to none.
fn is_in_mid_rollout<const RC: bool>(set: &Ref<Replicated<RC>>) -> bool {
    let desired = set
        .meta
        .annotations()
        .get(DESIRED_REPLICAS)
        .and_then(|desired| desired.parse().ok());
    desired.is_some_and(|desired| ![0, desired].contains(&set.replicas()))
}

/// ReplicaFailure is set by the first create or delete that fails, and goes once none does.
fn conditions(plan: &Plan, known: &[Condition]) -> Vec<Condition> {
    let mut conditions = known.to_vec();
    let attempts = || {
        plan.outcomes()
            .iter()
            .filter(|outcome| matches!(outcome.verb, Verb::Create | Verb::Delete))
    };
    let first_failure = attempts().find_map(|outcome| Some((outcome.verb, outcome.failure()?)));
    let Some((verb, error)) = first_failure else {
        // Nothing is known of an attempt that was superseded, nor of one that is yet to be made.
        let is_yet_to_try = !plan.is_follow_up() && !plan.steps().is_empty();
        if !is_yet_to_try && !attempts().any(Outcome::is_superseded) {
            conditions.unset(REPLICA_FAILURE);
        }
        return conditions;
    };
    if conditions.find(REPLICA_FAILURE).is_none() {
        let reason = match verb {
            Verb::Create => "FailedCreate",
            _ => "FailedDelete",
        };
        conditions.push(Condition {
            kind: REPLICA_FAILURE.into(),
            status: TRUE.into(),
            last_transition: Some(plan.now().truncated()),
            reason: reason.into(),
            message: error.to_string().into(),
        });
    }
    conditions
}
