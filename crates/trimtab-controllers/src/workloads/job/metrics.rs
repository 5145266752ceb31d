//! The Job controller's stable metrics, under upstream's names.

use std::{sync::LazyLock, time::Duration};

use trimtab_runtime::{
    client::Verb,
    metrics::{Counters, Histograms},
    plan::Outcome,
    record::Notice,
};

use crate::{
    conditions::{Conditions, TRUE},
    views::job::{COMPLETE, FAILED, Job, Status},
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
