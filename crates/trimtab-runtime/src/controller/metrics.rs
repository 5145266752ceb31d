//! A controller's metrics, under the names of client-go's work queue and of controller-runtime.

use std::{sync::LazyLock, time::Duration};

use crate::{
    metrics::{Counters, Gauges, Histograms},
    reconcile::ReconcileResult,
};

const QUEUE_BUCKETS: &[f64] = &[1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0];
const RECONCILE_BUCKETS: &[f64] = &[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
];

struct Families {
    adds: Counters<1>,
    retries: Counters<1>,
    depth: Gauges<1>,
    unfinished: Gauges<1>,
    longest: Gauges<1>,
    waited: Histograms<1>,
    worked: Histograms<1>,
    reconciles: Counters<2>,
    errors: Counters<1>,
    terminal_errors: Counters<1>,
    panics: Counters<1>,
    timeouts: Counters<1>,
    time: Histograms<1>,
    active: Gauges<1>,
    workers: Gauges<1>,
}

static ALL: LazyLock<Families> = LazyLock::new(|| {
    let queue = ["name"];
    let controller = ["controller"];
    let counter =
        |name, help| Counters::reserved(&format!("controller_runtime_{name}"), help, controller);
    Families {
        adds: Counters::reserved("workqueue_adds", "Keys added to the queue.", queue),
        retries: Counters::reserved(
            "workqueue_retries",
            "Keys that were retried after a backoff.",
            queue,
        ),
        depth: Gauges::reserved("workqueue_depth", "Keys that wait for a worker.", queue),
        unfinished: Gauges::reserved(
            "workqueue_unfinished_work_seconds",
            "Time spent on running reconciles.",
            queue,
        ),
        longest: Gauges::reserved(
            "workqueue_longest_running_processor_seconds",
            "Age of the oldest reconcile.",
            queue,
        ),
        waited: Histograms::reserved(
            "workqueue_queue_duration_seconds",
            "Time that keys waited.",
            queue,
            QUEUE_BUCKETS,
        ),
        worked: Histograms::reserved(
            "workqueue_work_duration_seconds",
            "Time that keys took.",
            queue,
            QUEUE_BUCKETS,
        ),
        reconciles: Counters::reserved(
            "controller_runtime_reconcile",
            "Reconciles, by result.",
            ["controller", "result"],
        ),
        errors: counter("reconcile_errors", "Reconciles that failed."),
        terminal_errors: counter(
            "terminal_reconcile_errors",
            "Reconciles that failed for good.",
        ),
        panics: counter("reconcile_panics", "Reconciles that panicked."),
        timeouts: counter("reconcile_timeouts", "Reconciles that timed out."),
        time: Histograms::reserved(
            "controller_runtime_reconcile_time_seconds",
            "Time per reconcile.",
            controller,
            RECONCILE_BUCKETS,
        ),
        active: Gauges::reserved(
            "controller_runtime_active_workers",
            "Reconciles that are running.",
            controller,
        ),
        workers: Gauges::reserved(
            "controller_runtime_max_concurrent_reconciles",
            "Reconciles that may run.",
            controller,
        ),
    }
});

pub(super) fn reconciled(name: &str, ended: &ReconcileResult, waited: Duration, took: Duration) {
    let failed = ended.error.is_some();
    let label = if failed {
        "error"
    } else if ended.requeue.retry {
        "requeue"
    } else if ended.requeue.after.is_some() {
        "requeue_after"
    } else {
        "success"
    };
    ALL.reconciles.add([name, label], 1);
    ALL.waited.observe([name], waited.as_secs_f64());
    ALL.worked.observe([name], took.as_secs_f64());
    ALL.time.observe([name], took.as_secs_f64());
    if ended.requeue.retry {
        ALL.retries.add([name], 1);
    }
    if failed {
        ALL.errors.add([name], 1);
        ALL.terminal_errors
            .add([name], u64::from(!ended.requeue.retry));
    }
}

pub(super) fn panicked(name: &str) {
    ALL.panics.add([name], 1);
}

pub(super) fn timed_out(name: &str) {
    ALL.timeouts.add([name], 1);
}

/// Gauges are computed when they are scraped, and cost nothing in between.
pub(super) fn sample(name: &str, workers: usize, depth: usize, adds: u64, running: &[Duration]) {
    ALL.adds.add([name], adds);
    ALL.depth.set([name], depth as f64);
    ALL.unfinished
        .set([name], running.iter().sum::<Duration>().as_secs_f64());
    ALL.longest.set(
        [name],
        running.iter().max().map_or(0.0, Duration::as_secs_f64),
    );
    ALL.active.set([name], running.len() as f64);
    ALL.workers.set([name], workers as f64);
    for family in [
        &ALL.retries,
        &ALL.errors,
        &ALL.terminal_errors,
        &ALL.panics,
        &ALL.timeouts,
    ] {
        family.add([name], 0);
    }
}
