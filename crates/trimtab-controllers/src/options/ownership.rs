//! The options of the controllers that delete what has lost its owner or its namespace.

use std::time::Duration;

/// The garbage collector.
#[derive(Clone, Debug, PartialEq)]
pub struct GarbageCollector {
    /// `--concurrent-gc-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--enable-garbage-collector`.
    pub enabled: bool,
}

impl Default for GarbageCollector {
    fn default() -> Self {
        Self {
            workers: 20,
            enabled: true,
        }
    }
}

/// The namespace controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    /// `--concurrent-namespace-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--namespace-sync-period`.
    pub sync_period: Duration,
}

impl Default for Namespace {
    fn default() -> Self {
        Self {
            workers: 10,
            sync_period: Duration::from_secs(300),
        }
    }
}
