//! Whether a Job has succeeded or failed.

use trimtab_api::{Time, wire::Path};
use trimtab_runtime::plan::Plan;

use super::{
    conditions::{FAILURE_TARGET, SUCCESS_CRITERIA_MET, SUSPENDED, condition, stored_interim},
    counting::JobPods,
    policy,
};
use crate::{
    conditions::{Conditions, TRUE},
    views::{
        job::{Action, Condition, Job},
        pod::Phase,
        pod_spec::RestartPolicy,
    },
};

const RESTART_POLICY: Path<RestartPolicy> = Path::new("restartPolicy", &[3]);

/// The stored interim condition, or a new one. Of grounds that arise together, those for failure
/// win.
pub(super) fn interim_condition(plan: &mut Plan, pods: &JobPods<'_>) -> Option<Condition> {
    if let Some(stored) = stored_interim(pods.job) {
        return Some(stored.clone());
    }
    failure(plan, pods).or_else(|| success(pods, plan.now()))
}

fn failure(plan: &mut Plan, pods: &JobPods<'_>) -> Option<Condition> {
    let job = pods.job;
    let now = plan.now();
    let failed =
        |reason, message: &str| Some(condition(FAILURE_TARGET, TRUE, reason, message, now));
    for pod in pods.census.held.iter() {
        if pod.phase == Phase::Failed
            && let Some((Action::FailJob, how)) = policy::matched(job, pod)
        {
            return failed("PodFailurePolicy", &how);
        }
    }
    let limit = job.spec.backoff_limit.unwrap_or(6);
    if pods.total.failed > limit || restarts_in_place(pods) >= i64::from(limit.max(1)) {
        let message = "Job has reached the specified backoff limit";
        return failed("BackoffLimitExceeded", message);
    }
    if is_past_deadline(plan, job) {
        let message = "Job was active longer than specified deadline";
        return failed("DeadlineExceeded", message);
    }
    let failed_indexes = pods.failed_indexes.count();
    if job
        .spec
        .max_failed_indexes
        .is_some_and(|most| failed_indexes > most)
    {
        let message = "Job has exceeded the specified maximal number of failed indexes";
        return failed("MaxFailedIndexesExceeded", message);
    }
    if failed_indexes > 0 && Some(failed_indexes + pods.total.succeeded) >= job.spec.completions {
        return failed("FailedIndexes", "Job has failed indexes");
    }
    None
}

/// Under `restartPolicy: OnFailure` a failure restarts the container, and the pod does not fail.
fn restarts_in_place(pods: &JobPods<'_>) -> i64 {
    let restarts = pods.census.restarts;
    let template = &pods.job.spec.template;
    if restarts > 0 && RESTART_POLICY.get(&template.spec) == Ok(RestartPolicy::OnFailure) {
        restarts
    } else {
        0
    }
}

/// When the Job started, or was last resumed.
fn active_since(job: &Job, now: Time) -> Time {
    let suspension = job.status.conditions.find(SUSPENDED);
    let start = match job.status.start_time {
        Some(start) if !job.status.conditions.is_true(SUSPENDED) => start,
        // It is starting or resuming just now.
        _ => now.truncated(),
    };
    // The start time is the old one if the server has refused to change it.
    let resumed = suspension.and_then(|condition| condition.last_transition);
    start.max(resumed.unwrap_or_default())
}

/// If the deadline is yet to come, the key is woken then.
fn is_past_deadline(plan: &mut Plan, job: &Job) -> bool {
    let Some(seconds) = job.spec.active_deadline_seconds else {
        return false;
    };
    if job.spec.suspend {
        return false;
    }
    let deadline = active_since(job, plan.now()).plus_seconds(seconds);
    if deadline > plan.now() {
        plan.wake_at(deadline);
        return false;
    }
    true
}

fn success(pods: &JobPods<'_>, now: Time) -> Option<Condition> {
    let succeeded =
        |reason, message: &str| Some(condition(SUCCESS_CRITERIA_MET, TRUE, reason, message, now));
    if let Some(rule) = policy::success(pods.job, &pods.succeeded_indexes) {
        return succeeded("SuccessPolicy", &format!("Matched rules at index {rule}"));
    }
    if pods.total.succeeded >= pods.job.spec.completions.unwrap_or(1)
        && pods.census.active.is_empty()
    {
        let message = "Reached expected number of succeeded pods";
        return succeeded("CompletionsReached", message);
    }
    None
}
