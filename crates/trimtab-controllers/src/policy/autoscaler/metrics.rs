//! The controller's own Prometheus metrics, under upstream's names.

use std::{sync::LazyLock, time::Duration};

use trimtab_api::Time;
use trimtab_runtime::metrics::{Counters, Histograms};

use crate::views::autoscaler::MetricKind;

static RECONCILES: LazyLock<Counters<2>> = LazyLock::new(|| {
    Counters::new(
        "horizontal_pod_autoscaler_controller_reconciliations_total",
        "Reconciles of an autoscaler",
        ["action", "error"],
    )
});
static RECONCILE_SECONDS: LazyLock<Histograms<2>> = LazyLock::new(|| {
    Histograms::new(
        "horizontal_pod_autoscaler_controller_reconciliation_duration_seconds",
        "How long a reconcile of an autoscaler took",
        ["action", "error"],
        &buckets(),
    )
});
static COMPUTATIONS: LazyLock<Counters<3>> = LazyLock::new(|| {
    Counters::new(
        "horizontal_pod_autoscaler_controller_metric_computation_total",
        "Sizes that were worked out from one metric",
        ["action", "error", "metric_type"],
    )
});
static COMPUTATION_SECONDS: LazyLock<Histograms<3>> = LazyLock::new(|| {
    Histograms::new(
        "horizontal_pod_autoscaler_controller_metric_computation_duration_seconds",
        "How long it took to read a metric and to work out a size",
        ["action", "error", "metric_type"],
        &buckets(),
    )
});

/// From a millisecond to 16 s, doubling.
fn buckets() -> Vec<f64> {
    (0..15).map(|step| 0.001 * f64::from(1 << step)).collect()
}

/// The label `action`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    None,
    ScaleUp,
    ScaleDown,
}

impl Action {
    pub fn between(current: i32, wanted: i32) -> Self {
        match wanted.cmp(&current) {
            std::cmp::Ordering::Greater => Self::ScaleUp,
            std::cmp::Ordering::Less => Self::ScaleDown,
            std::cmp::Ordering::Equal => Self::None,
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::ScaleUp => "scale_up",
            Self::ScaleDown => "scale_down",
        }
    }
}

/// The label `error`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ErrorKind {
    #[default]
    None,
    /// The autoscaler's spec is at fault.
    Spec,
    Internal,
}

impl ErrorKind {
    fn label(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Spec => "spec",
            Self::Internal => "internal",
        }
    }
}

/// What came of one metric.
#[derive(Debug, PartialEq)]
pub struct Computation {
    pub metric: MetricKind,
    pub action: Action,
    pub error: ErrorKind,
}

/// What one reconcile has to report. It is planned several times, and must count once.
#[derive(Debug, Default)]
pub struct Report {
    pub action: Action,
    pub error: ErrorKind,
    pub computations: Vec<Computation>,
    /// When the metrics were asked for, and when all had answered. They are read in parallel, so
    /// each counts with the time of the slowest.
    pub asked: Option<Time>,
    pub answered: Time,
}

impl Report {
    /// Keeps the first error.
    pub fn fail(&mut self, error: ErrorKind) {
        if self.error == ErrorKind::None {
            self.error = error;
        }
    }

    pub fn publish(self, took: Duration) {
        let labels = [self.action.label(), self.error.label()];
        RECONCILES.add(labels, 1);
        RECONCILE_SECONDS.observe(labels, took.as_secs_f64());

        let reading = self.answered.since(self.asked.unwrap_or(self.answered));
        for computation in &self.computations {
            let labels = [
                computation.action.label(),
                computation.error.label(),
                computation.metric.as_str(),
            ];
            COMPUTATIONS.add(labels, 1);
            COMPUTATION_SECONDS.observe(labels, reading.as_secs_f64());
        }
    }
}
