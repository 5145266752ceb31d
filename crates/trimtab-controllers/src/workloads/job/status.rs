//! A Job's status: its counts, its suspension, and its end.

use std::time::Duration;

use trimtab_api::Time;
use trimtab_runtime::{
    plan::{Outcome, Plan, Update, Write},
    record::Notice,
    view::Ref,
};

use super::{
    Memory, Snapshot,
    conditions::{FAILURE_TARGET, SUSPENDED, condition, stored_interim},
    counting::JobPods,
    metrics,
    pod_state::is_tracked,
};
use crate::{
    conditions::{Conditions, FALSE, TRUE},
    views::job::{COMPLETE, Condition, FAILED, Job, STATUS, Status},
    workloads::{self, pods},
};

pub(super) fn report(
    plan: &mut Plan,
    snapshot: &Snapshot,
    memory: &mut Memory,
    pods: &JobPods<'_>,
    interim: Option<Condition>,
) {
    let job = pods.job;
    let now = plan.now();
    let mut status = counts(pods, memory);
    if status.start_time.is_none() && (!job.spec.suspend || interim.is_some()) {
        status.start_time = Some(now.truncated());
    }
    let mut events = Vec::new();
    if let Some(interim) = interim {
        if interim.kind == FAILURE_TARGET || pods.gates.announces_success(job) {
            status.conditions.put(interim.clone());
        }
        if !waits_for_last_pods(plan, snapshot, pods, &interim) {
            events = finish(job, &interim, now, &mut status);
        }
    } else if !job.meta.is_deleting() {
        events.extend(follow_suspension(pods, now, &mut status));
    }
    if status == job.status {
        return;
    }

    let stored_start = job.status.start_time;
    if stored_start.is_some()
        && status
            .start_time
            .is_some_and(|start| Some(start) != stored_start)
    {
        // Some patch releases of the API server refuse the new start time of a resumed Job. So it
        // is sent as an ordinary write, which has a follow-up. If it was refused, the follow-up
        // writes the status with the old time.
        if !plan.outcomes().iter().any(is_invalid_status) {
            return plan.write(write(job, status, events));
        }
        status.start_time = stored_start;
    }
    let urgent = status.conditions != job.status.conditions || stored_interim(job).is_some();
    workloads::report(plan, write(job, status, events), urgent);
}

/// The stored status, with the pods as they are now.
fn counts(pods: &JobPods<'_>, memory: &mut Memory) -> Status {
    let census = pods.census;
    let has_limit_per_index = pods.job.spec.backoff_limit_per_index.is_some();
    let terminating = i32::try_from(census.terminating.len()).ok();
    Status {
        active: census.active.len().try_into().unwrap_or(i32::MAX),
        ready: Some(census.ready.try_into().unwrap_or(i32::MAX)),
        terminating: terminating.filter(|_| pods.gates.replacement_policy),
        succeeded: pods.counters.succeeded,
        failed: pods.counters.failed,
        uncounted: Some(pods.uncounted.clone()),
        completed_indexes: memory.completed_indexes.spell(&pods.succeeded_indexes),
        failed_indexes: has_limit_per_index
            .then(|| memory.failed_indexes.spell(&pods.failed_indexes)),
        ..pods.job.status.clone()
    }
}

fn is_invalid_status(outcome: &Outcome) -> bool {
    outcome.subresource == "status"
        && outcome
            .failure()
            .is_some_and(|error| error.code() == Some(422))
}

fn write(job: &Ref<Job>, status: Status, events: Vec<Notice>) -> Write {
    let count = metrics::on_status(job, &status);
    let write = Update::of(job)
        .subresource("status")
        .merge(STATUS, status)
        .because("its pods changed")
        .report(count);
    events.into_iter().fold(write, Write::on_success)
}

/// Brings the condition Suspended in line with the spec, and gives the event for a change.
fn follow_suspension(pods: &JobPods<'_>, now: Time, status: &mut Status) -> Option<Notice> {
    let job = pods.job;
    if job.spec.suspend == status.conditions.is_true(SUSPENDED) {
        return None;
    }
    if job.spec.suspend {
        let message = "Job suspended";
        let suspended = condition(SUSPENDED, TRUE, "JobSuspended", message, now);
        status.conditions.put(suspended);
        if pods.gates.suspension_clears_start {
            status.start_time = None;
        }
        Some(Notice::normal(job, "Suspended", message))
    } else {
        let message = "Job resumed";
        let resumed = condition(SUSPENDED, FALSE, "JobResumed", message, now);
        status.conditions.put(resumed);
        status.start_time = Some(now.truncated());
        Some(Notice::normal(job, "Resumed", message))
    }
}

/// Whether a pod is left to stop or to count, or may yet appear.
fn waits_for_last_pods(
    plan: &mut Plan,
    snapshot: &Snapshot,
    pods: &JobPods<'_>,
    interim: &Condition,
) -> bool {
    let census = pods.census;
    let mut left: Vec<_> = census.active.iter().chain(census.held.iter()).collect();
    if pods.gates.delays_the_end() {
        left.extend(census.terminating.iter().filter(|pod| !is_tracked(pod)));
    }
    left.sort_by_key(|pod| pod.meta.name());
    if snapshot.has_pending_create {
        // A create that fails brings no event.
        plan.wake_in(Duration::from_secs(1));
    } else if left.is_empty() {
        return false;
    }
    let reason = format!(
        "its last pods to end and be counted; it is over ({})",
        interim.reason
    );
    plan.wait(reason, left.into_iter().map(pods::reference));
    true
}

/// Adds the final condition, and gives its events.
fn finish(job: &Ref<Job>, interim: &Condition, now: Time, status: &mut Status) -> Vec<Notice> {
    let Condition {
        reason, message, ..
    } = interim;
    if interim.kind == FAILURE_TARGET {
        status
            .conditions
            .push(condition(FAILED, TRUE, reason, message, now));
        return vec![Notice::warning(job, reason, message.as_str())];
    }
    status
        .conditions
        .push(condition(COMPLETE, TRUE, reason, message, now));
    status.completion_time = status.start_time.max(Some(now.truncated()));
    let mut events = Vec::new();
    if job
        .spec
        .completions
        .is_some_and(|completions| status.succeeded > completions)
    {
        let message = "Too many succeeded pods running after completion count reached";
        events.push(Notice::warning(job, "TooManySucceededPods", message));
    }
    events.push(Notice::normal(job, "Completed", "Job completed"));
    events
}
