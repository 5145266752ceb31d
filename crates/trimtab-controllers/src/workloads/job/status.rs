use std::time::Duration;

use trimtab_api::Time;
use trimtab_runtime::{
    plan::{Plan, Update, Write},
    record::Notice,
};

use super::{
    is_tracked, metrics,
    tally::Tally,
    verdict::{self, FAILURE_TARGET, SUSPENDED, condition},
};
use crate::{
    conditions::{Conditions, FALSE, TRUE},
    views::{
        job::{COMPLETE, Condition, FAILED, STATUS, Status},
        pod::Pod,
    },
    workloads::{self, pods},
};

pub(super) fn report(
    plan: &mut Plan,
    tally: &Tally<'_>,
    verdict: Option<Condition>,
    may_have_more: bool,
) {
    let job = tally.job;
    let now = plan.now();
    let mut status = Status {
        active: pods::count(&tally.active, |_| true),
        ready: Some(pods::count(&tally.active, |pod| pod.is_ready())),
        terminating: tally.terminating.len().try_into().ok(),
        succeeded: tally.counters.succeeded,
        failed: tally.counters.failed,
        uncounted: Some(tally.uncounted.clone()),
        completed_indexes: tally.succeeded_indexes.to_string().into(),
        failed_indexes: job
            .spec
            .backoff_limit_per_index
            .map(|_| tally.failed_indexes.to_string().into()),
        start_time: job
            .status
            .start_time
            .or((!job.spec.suspend || verdict.is_some()).then_some(now.truncated())),
        ..job.status.clone()
    };
    let notices = match verdict {
        Some(verdict) => conclude(plan, tally, verdict, may_have_more, &mut status),
        None if job.meta.is_deleting() => Vec::new(),
        None => Vec::from_iter(follow_suspension(tally, now, &mut status)),
    };
    if status == job.status {
        return;
    }
    let urgent = status.conditions != job.status.conditions || verdict::recorded(job).is_some();
    let write = |status: Status| -> Write {
        let count = metrics::on_status(job, &status);
        let write = Update::of(job)
            .subresource("status")
            .merge(STATUS, status)
            .because("its pods changed")
            .report(count);
        notices.iter().cloned().fold(write, Write::on_success)
    };
    if job
        .status
        .start_time
        .is_some_and(|start| Some(start) != status.start_time)
    {
        // Some patch releases of the API server refuse the new start time of a resumed Job. So it is tried as a
        // step, whose follow-up can do without.
        let refused = plan.outcomes().iter().any(|it| {
            it.subresource == "status" && it.failure().is_some_and(|it| it.code() == Some(422))
        });
        if !refused {
            return plan.write(write(status));
        }
        status.start_time = job.status.start_time;
    }
    workloads::report(plan, write(status), urgent);
}

fn follow_suspension(
    Tally { job, .. }: &Tally<'_>,
    now: Time,
    status: &mut Status,
) -> Option<Notice> {
    let (holds, reason, message) = match (job.spec.suspend, status.conditions.is_true(SUSPENDED)) {
        (true, false) => (TRUE, "Suspended", "Job suspended"),
        (false, true) => {
            status.start_time = Some(now.truncated());
            (FALSE, "Resumed", "Job resumed")
        }
        _ => return None,
    };
    status.conditions.put(condition(
        SUSPENDED,
        holds,
        &format!("Job{reason}"),
        message,
        now,
    ));
    Some(Notice::normal(*job, reason, message))
}

/// Records the verdict, and makes it final once no pod is left to stop or to count.
fn conclude(
    plan: &mut Plan,
    tally: &Tally<'_>,
    verdict: Condition,
    may_have_more: bool,
    status: &mut Status,
) -> Vec<Notice> {
    let job = tally.job;
    let now = plan.now();
    status.conditions.put(verdict.clone());
    let mut left = tally
        .pods
        .iter()
        .filter(|pod| !pod.has_ended() || is_tracked(pod))
        .peekable();
    if left.peek().is_some() || may_have_more {
        if may_have_more {
            plan.wake_in(Duration::from_secs(1));
        }
        let reason = format!(
            "its last pods to end and be counted; it is over ({})",
            verdict.reason
        );
        plan.wait(reason, left.map(|pod| (Pod::KIND, pod.meta.key())));
        return Vec::new();
    }
    let failed = verdict.kind == FAILURE_TARGET;
    status.conditions.push(condition(
        if failed { FAILED } else { COMPLETE },
        TRUE,
        &verdict.reason,
        &verdict.message,
        now,
    ));
    if failed {
        return vec![Notice::warning(
            job,
            &verdict.reason,
            verdict.message.as_str(),
        )];
    }
    status.completion_time = status.start_time.max(Some(now.truncated()));
    let too_many = job
        .spec
        .completions
        .is_some_and(|completions| status.succeeded > completions)
        .then(|| {
            Notice::warning(
                job,
                "TooManySucceededPods",
                "Too many succeeded pods running after completion count reached",
            )
        });
    too_many
        .into_iter()
        .chain([Notice::normal(job, "Completed", "Job completed")])
        .collect()
}
