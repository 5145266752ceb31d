//! Whether a Job has succeeded or failed. The verdict is an interim condition; the final one waits for its pods.

use trimtab_api::{Time, wire::Path};
use trimtab_runtime::plan::Plan;

use super::{is_tracked, policy, tally::Tally};
use crate::{
    conditions::{Conditions, TRUE},
    views::{
        job::{Action, Condition, Job},
        pod::{Phase, RestartPolicy},
    },
};

pub(super) const FAILURE_TARGET: &str = "FailureTarget";
pub(super) const SUCCESS_CRITERIA_MET: &str = "SuccessCriteriaMet";
pub(super) const SUSPENDED: &str = "Suspended";
const RESTART_POLICY: Path<RestartPolicy> = Path::new("restartPolicy", &[3]);

pub(super) fn condition(
    kind: &str,
    status: &str,
    reason: &str,
    message: &str,
    now: Time,
) -> Condition {
    let kind = kind.into();
    let status = status.into();
    let now = Some(now.truncated());
    Condition {
        kind,
        status,
        last_probe: now,
        last_transition: now,
        reason: reason.into(),
        message: message.into(),
    }
}

/// The verdict that the status holds. It is never revised.
pub(super) fn recorded(job: &Job) -> Option<&Condition> {
    let holding = |kind| {
        job.status
            .conditions
            .find(kind)
            .filter(|condition| condition.status == TRUE)
    };
    holding(SUCCESS_CRITERIA_MET).or_else(|| holding(FAILURE_TARGET))
}

/// The recorded verdict, or a new one. Of grounds that arise together, those for failure win.
pub(super) fn reach(plan: &mut Plan, tally: &Tally<'_>) -> Option<Condition> {
    let now = plan.now();
    let as_condition =
        |kind, (reason, message): (&str, String)| condition(kind, TRUE, reason, &message, now);
    (recorded(tally.job).cloned())
        .or_else(|| Some(as_condition(FAILURE_TARGET, failure(plan, tally)?)))
        .or_else(|| Some(as_condition(SUCCESS_CRITERIA_MET, success(tally)?)))
}

fn failure(plan: &mut Plan, tally: &Tally<'_>) -> Option<(&'static str, String)> {
    let Tally {
        job,
        failed_indexes,
        ..
    } = tally;
    let failed = tally
        .pods
        .iter()
        .filter(|pod| pod.phase == Phase::Failed && is_tracked(pod));
    if let Some((_, how)) = failed
        .filter_map(|pod| policy::matched(job, pod))
        .find(|(it, _)| *it == Action::FailJob)
    {
        return Some(("PodFailurePolicy", how));
    }
    let limit = job.spec.backoff_limit.unwrap_or(6);
    let (reason, message) =
        if tally.total.failed > limit || restarts_in_place(tally) >= i64::from(limit.max(1)) {
            (
                "BackoffLimitExceeded",
                "Job has reached the specified backoff limit",
            )
        } else if is_past_deadline(plan, job) {
            (
                "DeadlineExceeded",
                "Job was active longer than specified deadline",
            )
        } else if job
            .spec
            .max_failed_indexes
            .is_some_and(|most| failed_indexes.count() > most)
        {
            (
                "MaxFailedIndexesExceeded",
                "Job has exceeded the specified maximal number of failed indexes",
            )
        } else if failed_indexes.count() > 0
            && Some(failed_indexes.count() + tally.total.succeeded) >= job.spec.completions
        {
            ("FailedIndexes", "Job has failed indexes")
        } else {
            return None;
        };
    Some((reason, message.into()))
}

fn restarts_in_place(Tally { job, pods, .. }: &Tally<'_>) -> i64 {
    let running = pods
        .iter()
        .filter(|pod| matches!(pod.phase, Phase::Running | Phase::Pending));
    let restarts = running.map(|pod| i64::from(pod.all_restarts)).sum();
    if restarts > 0 && RESTART_POLICY.get(&job.spec.template.spec) == Ok(RestartPolicy::OnFailure) {
        restarts
    } else {
        0
    }
}

/// When the Job's present spell of activity began. It begins anew on resuming.
pub(super) fn active_since(job: &Job, now: Time) -> Time {
    let paused = job.status.conditions.find(SUSPENDED);
    let start = job
        .status
        .start_time
        .filter(|_| paused.is_none_or(|it| it.status != TRUE))
        .unwrap_or(now.truncated());
    start.max(
        paused
            .and_then(|resumed| resumed.last_transition)
            .unwrap_or_default(),
    )
}

fn is_past_deadline(plan: &mut Plan, job: &Job) -> bool {
    let Some(seconds) = job
        .spec
        .active_deadline_seconds
        .filter(|_| !job.spec.suspend)
    else {
        return false;
    };
    let deadline = active_since(job, plan.now()).plus_seconds(seconds);
    if deadline > plan.now() {
        plan.wake_at(deadline);
    }
    deadline <= plan.now()
}

fn success(
    Tally {
        job,
        succeeded_indexes,
        total,
        active,
        ..
    }: &Tally<'_>,
) -> Option<(&'static str, String)> {
    if let Some(rule) = policy::success(job, succeeded_indexes) {
        return Some(("SuccessPolicy", format!("Matched rules at index {rule}")));
    }
    (total.succeeded >= job.spec.completions.unwrap_or(1) && active.is_empty()).then(|| {
        (
            "CompletionsReached",
            "Reached expected number of succeeded pods".into(),
        )
    })
}
