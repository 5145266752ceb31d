//! The Job controller's beta and stable metrics, under upstream's names.

use std::{sync::LazyLock, time::Duration};

use trimtab_runtime::{
    client::Verb,
    metrics::{Counters, Histograms},
    plan::Outcome,
    record::Notice,
    source::Event,
    view::Object,
};

use super::{pod_state, policy};
use crate::{
    conditions::{Conditions, TRUE},
    views::{
        job::{COMPLETE, FAILED, Job, Status},
        pod::{Phase, Pod},
    },
};

const SYNC_LABELS: [&str; 3] = ["completion_mode", "result", "action"];

static SYNC_SECONDS: LazyLock<Histograms<3>> = LazyLock::new(|| {
    let buckets: Vec<_> = (0..15).map(|power| 0.004 * f64::from(1 << power)).collect();
    Histograms::new(
        "job_controller_job_sync_duration_seconds",
        "The time of one reconcile of a Job",
        SYNC_LABELS,
        &buckets,
    )
});
static SYNCS: LazyLock<Counters<3>> = LazyLock::new(|| {
    Counters::new(
        "job_controller_job_syncs_total",
        "Reconciles of Jobs",
        SYNC_LABELS,
    )
});
static JOBS_FINISHED: LazyLock<Counters<3>> = LazyLock::new(|| {
    Counters::new(
        "job_controller_jobs_finished_total",
        "Jobs that finished",
        ["completion_mode", "result", "reason"],
    )
});
static PODS_FINISHED: LazyLock<Counters<2>> = LazyLock::new(|| {
    Counters::new(
        "job_controller_job_pods_finished_total",
        "Pods that a Job has counted",
        ["completion_mode", "result"],
    )
});

static HANDLED_FAILURES: LazyLock<Counters<1>> = LazyLock::new(|| {
    Counters::new(
        "job_controller_pod_failures_handled_by_failure_policy_total",
        "Failed pods that matched a rule of their Job's failure policy",
        ["action"],
    )
});
static TRACKED_ENDED_PODS: LazyLock<Counters<1>> = LazyLock::new(|| {
    Counters::new(
        "job_controller_terminated_pods_tracking_finalizer_total",
        "Pods that ended with the tracking finalizer (add), and then lost it (delete)",
        ["event"],
    )
});

fn mode(job: &Job) -> &'static str {
    if job.is_indexed() {
        "Indexed"
    } else {
        "NonIndexed"
    }
}

pub(super) fn synced(job: &Job, outcomes: &[Outcome], failed: bool, took: Duration) {
    let did = |verb| outcomes.iter().any(|outcome| outcome.verb == verb);
    let action = if did(Verb::Delete) {
        "pods_deleted"
    } else if did(Verb::Create) {
        "pods_created"
    } else {
        "tracking"
    };
    let labels = [mode(job), if failed { "error" } else { "success" }, action];
    SYNCS.add(labels, 1);
    SYNC_SECONDS.observe(labels, took.as_secs_f64());
}

/// Counts what `status` adds, once it is written.
pub(super) fn on_status(job: &Job, status: &Status) -> impl Fn(&Outcome) -> Option<Notice> + use<> {
    let mode = mode(job);
    let pods = [
        ("succeeded", status.succeeded - job.status.succeeded),
        ("failed", status.failed - job.status.failed),
    ];
    let end = [(COMPLETE, "succeeded"), (FAILED, "failed")]
        .into_iter()
        .find_map(|(kind, result)| {
            let condition = status.conditions.find(kind)?;
            (condition.status == TRUE).then(|| (result, condition.reason.clone()))
        });
    move |outcome| {
        outcome.result.as_ref().ok()?;
        for (result, more) in pods {
            PODS_FINISHED.add([mode, result], u64::try_from(more).unwrap_or(0));
        }
        if let Some((result, reason)) = &end {
            JOBS_FINISHED.add([mode, result, reason], 1);
        }
        None
    }
}

/// Counts a failure that the Job's policy has a rule for, once the pod has lost its finalizer.
pub(super) fn on_untrack(
    job: &Job,
    pod: &Object<Pod>,
) -> impl Fn(&Outcome) -> Option<Notice> + use<> {
    let action = match pod.phase {
        Phase::Failed => policy::matched(job, pod).map(|(action, _)| action),
        _ => None,
    };
    move |outcome| {
        outcome.result.as_ref().ok()?;
        HANDLED_FAILURES.add([action?.as_str()], 1);
        None
    }
}

/// A growing gap between the two counters shows pods that are stuck with their finalizer.
pub(super) fn pod_changed(event: &Event<Pod>) {
    let is_held = |pod: &Object<Pod>| pod.has_ended() && pod_state::is_tracked(pod);
    let held = match event {
        Event::Delete(_) => (is_held(event.object()), false),
        _ => (
            event.old().is_some_and(|old| is_held(old)),
            is_held(event.object()),
        ),
    };
    match held {
        (false, true) => TRACKED_ENDED_PODS.add(["add"], 1),
        (true, false) => TRACKED_ENDED_PODS.add(["delete"], 1),
        _ => {}
    }
}
