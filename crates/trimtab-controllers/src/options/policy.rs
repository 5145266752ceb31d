//! The options of the controllers of quotas and autoscaling.

use std::time::Duration;

/// The ResourceQuota controller.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceQuota {
    /// `--concurrent-resource-quota-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--resource-quota-sync-period`: how often all usage is counted anew.
    pub sync_period: Duration,
}

impl Default for ResourceQuota {
    fn default() -> Self {
        Self {
            workers: 5,
            sync_period: Duration::from_secs(300),
        }
    }
}

/// The HorizontalPodAutoscaler controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler {
    /// `--concurrent-horizontal-pod-autoscaler-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--horizontal-pod-autoscaler-sync-period`.
    pub sync_period: Duration,
    /// `--horizontal-pod-autoscaler-tolerance`.
    pub tolerance: f64,
    /// `--horizontal-pod-autoscaler-downscale-stabilization`.
    pub downscale_stabilization: Duration,
    /// `--horizontal-pod-autoscaler-cpu-initialization-period`.
    pub cpu_initialization_period: Duration,
    /// `--horizontal-pod-autoscaler-initial-readiness-delay`.
    pub initial_readiness_delay: Duration,
}

impl Default for Autoscaler {
    fn default() -> Self {
        Self {
            workers: 5,
            sync_period: Duration::from_secs(15),
            tolerance: 0.1,
            downscale_stabilization: Duration::from_secs(300),
            cpu_initialization_period: Duration::from_secs(300),
            initial_readiness_delay: Duration::from_secs(30),
        }
    }
}
